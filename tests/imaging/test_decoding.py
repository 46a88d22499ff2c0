import struct
import zlib

import imagecodecs
import numpy as np
import pytest
import tifffile
from PIL import Image, ImageCms, ImageOps

from v1circuits.errors import ImageError
from v1circuits.imaging.images import image_shape, load_image, thumbnail

DEEP = np.random.default_rng(0).integers(0, 2**16, (6, 8, 4), np.uint16)
RGB, GREY, ALPHA = DEEP[..., :3].copy(), DEEP[..., 0].copy(), DEEP[..., 3:] / 65535
RGB8 = (RGB >> 8).astype(np.uint8)
SRGB = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()


def encoded(linear):
    """sRGB's tone curve."""
    return np.where(linear <= 0.0031308, 12.92 * linear, 1.055 * linear ** (1 / 2.4) - 0.055)


def linear_profile():
    profile = bytearray(SRGB)
    at = profile.index(b"para")
    profile[at : at + 16] = b"para" + bytes(4) + struct.pack(">HHI", 0, 0, 65536)
    return bytes(profile)


def assert_shows(path, expected, atol=1e-6):
    expected = np.broadcast_to(np.atleast_3d(expected), (*expected.shape[:2], 3))
    np.testing.assert_allclose(load_image(path, colour=True), expected, atol=atol, rtol=0)
    assert image_shape(path) == expected.shape[:2]


@pytest.fixture
def file(tmp_path):
    def write(data):
        (tmp_path / "a").write_bytes(data)
        return tmp_path / "a"

    return write


@pytest.fixture
def tiff(tmp_path):
    def write(pixels, **options):
        tifffile.imwrite(tmp_path / "a.tif", pixels, **options)
        return tmp_path / "a.tif"

    return write


def png(pixels, *chunks):
    """A PNG with more chunks after its header."""
    data = bytes(imagecodecs.png_encode(np.ascontiguousarray(pixels)))
    extra = [struct.pack(">I", len(c) - 4) + c + struct.pack(">I", zlib.crc32(c)) for c in chunks]
    return data[:33] + b"".join(extra) + data[33:]


def test_deep_colour_keeps_every_bit(file, tiff):
    assert_shows(file(png(RGB)), RGB / 65535)
    assert_shows(file(b"P6 8 6 65535\n" + RGB.astype(">u2").tobytes()), RGB / 65535)
    plain = " ".join(map(str, (RGB >> 6).ravel()))
    assert_shows(file(f"P3 8 6 1023\n{plain}".encode()), (RGB >> 6) / 1023)
    assert_shows(tiff(RGB, compression="lzw", byteorder=">"), RGB / 65535)
    planes = RGB.transpose(2, 0, 1)
    assert_shows(tiff(planes, photometric="rgb", planarconfig="separate"), RGB / 65535)
    for pixels in (RGB >> 4, GREY >> 4):
        jp2 = imagecodecs.jpeg2k_encode(pixels, level=0, bitspersample=12)
        assert_shows(file(jp2), pixels / 4095)
    avif = imagecodecs.avif_encode(RGB >> 6, level=100, bitspersample=10)
    assert_shows(file(avif), imagecodecs.avif_decode(avif) / 1023)


def test_deep_transparency_is_laid_on_grey(file, tiff):
    expected = ALPHA * RGB / 65535 + (1 - ALPHA) / 2
    assert_shows(file(png(DEEP)), expected)
    assert_shows(file(png(DEEP[..., [0, 3]])), expected[..., 0])
    assert_shows(tiff(DEEP, photometric="rgb", extrasamples=["unassalpha"]), expected)
    multiplied = np.dstack([ALPHA * RGB / 65535, ALPHA])
    assert_shows(tiff(multiplied, photometric="rgb", extrasamples=["assocalpha"]), expected)
    keyed = file(png(RGB, b"tRNS" + RGB[0, 0].astype(">u2").tobytes()))
    assert (load_image(keyed, colour=True)[0, 0] == 0.5).all()


def test_a_12_bit_tiff_reaches_white(file):
    tags = {256: 2, 257: 2, 258: 12, 259: 1, 262: 1, 273: 122, 277: 1, 278: 2, 279: 6}
    table = b"".join(struct.pack("<HHIHH", tag, 3, 1, value, 0) for tag, value in tags.items())
    path = file(b"II*\0" + struct.pack("<IH", 8, 9) + table + bytes(4) + b"\0\x0f\xff" * 2)
    assert_shows(path, np.array([[0, 1], [0, 1]]))
    with Image.open(path) as image:
        assert_shows(image, np.array([[0, 1], [0, 1]]))


@pytest.mark.parametrize(
    ("pixels", "white"), [(GREY, 65535), (RGB8[..., 0], 255), (GREY / 65535, 1), (GREY > 3e4, 1)]
)
def test_a_tiff_of_any_depth_and_polarity(tiff, pixels, white):
    assert_shows(tiff(pixels, photometric="minisblack"), pixels / white)
    assert_shows(tiff(pixels, photometric="miniswhite"), 1 - pixels / white)


@pytest.mark.parametrize("orientation", range(1, 9))
def test_deep_files_are_turned_upright(file, tiff, orientation):
    image = Image.fromarray(RGB8)
    image.getexif()[274] = orientation
    upright, deep = np.asarray(ImageOps.exif_transpose(image)) / 255, RGB8 * np.uint16(257)
    assert_shows(tiff(deep, extratags=[(274, "H", 1, orientation)]), upright)
    assert_shows(file(png(deep, b"eXIf" + image.getexif().tobytes()[6:])), upright)


@pytest.mark.parametrize("pixels", [RGB, RGB8], ids=["16-bit", "8-bit"])
@pytest.mark.parametrize("step", [1, -1], ids=["after", "before"])
def test_a_tiffs_thumbnail_is_passed_over(tmp_path, pixels, step):
    with tifffile.TiffWriter(tmp_path / "a.tif") as writer:
        for page, kind in [(pixels, 0), (RGB8[::2, ::2], 1)][::step]:
            writer.write(page, subfiletype=kind)
    assert_shows(tmp_path / "a.tif", pixels / np.iinfo(pixels.dtype).max)


@pytest.mark.parametrize(
    ("pixels", "options", "cause"),
    [
        (RGB8[..., 0].astype(np.int8), {}, "signed"),
        ((GREY >> 1).astype(np.int16), {}, "signed"),
        (GREY.astype(np.uint32), {}, "32-bit"),
        (GREY / 257, {}, "divide by 255"),
        (DEEP, {"photometric": "separated"}, "16-bit SEPARATED"),
        (RGB, {"photometric": "minisblack", "planarconfig": "contig"}, "3 channels"),
        (np.stack([GREY] * 2), {"imagej": True, "truncate": True}, "several frames"),
    ],
)
def test_a_tiff_whose_look_is_a_guess_is_refused(tiff, pixels, options, cause):
    with pytest.raises(ImageError, match=rf"a\.tif .*{cause}"):
        load_image(tiff(pixels, **options))


def test_a_cut_deep_file_is_refused(file, tiff):
    for data in (png(RGB), tiff(RGB).read_bytes(), imagecodecs.jpeg2k_encode(RGB, level=0)):
        for length in (6, 30, len(data) - 60):
            with pytest.raises(ImageError):
                load_image(file(data[:length]))


@pytest.mark.parametrize("suffix", ["png", "tif", "webp"])
def test_a_profile_is_applied(tmp_path, suffix):
    path = tmp_path / f"a.{suffix}"
    Image.fromarray(RGB8).save(path, icc_profile=linear_profile(), lossless=True)
    assert_shows(path, encoded(RGB8 / 255), atol=1 / 255)
    with Image.open(path) as image:
        assert_shows(image, encoded(RGB8 / 255), atol=1 / 255)


def test_a_profile_is_applied_at_full_depth_and_before_transparency(file, tiff):
    assert_shows(tiff(RGB, iccprofile=linear_profile()), encoded(RGB / 65535), atol=2e-4)
    grey = imagecodecs.cms_profile("gray", gamma=1.0)
    assert_shows(tiff(GREY, iccprofile=grey), encoded(GREY / 65535), atol=2e-4)
    assert_shows(tiff(RGB8[..., 0], iccprofile=grey), encoded(RGB8[..., 0] / 255), atol=1 / 255)
    chunk = b"iCCPa\0\0" + zlib.compress(linear_profile())
    for pixels, white, atol in [(DEEP, 65535, 2e-4), ((DEEP >> 8).astype(np.uint8), 255, 1 / 255)]:
        alpha = pixels[..., 3:] / white
        expected = alpha * encoded(pixels[..., :3] / white) + (1 - alpha) / 2
        assert_shows(file(png(pixels, chunk)), expected, atol)


def test_profiles_that_pillow_does_not_read_are_applied(file):
    profile, expected = linear_profile(), encoded(RGB8 / 255)
    rows = RGB8[::-1, :, ::-1].tobytes()
    header = struct.pack(
        "<IiiHH40x4s52xII4x", 124, 8, 6, 1, 24, b"DEBM", 124 + len(rows), len(profile)
    )
    assert_shows(
        file(b"BM" + struct.pack("<8xI", 138) + header + rows + profile), expected, 1 / 255
    )
    data = bytearray(imagecodecs.jpeg2k_encode(RGB8, level=0, codecformat="jp2"))
    at, box = data.index(b"colr") - 4, data.index(b"jp2h") - 4
    data[at : at + 15] = struct.pack(">I", 11 + len(profile)) + b"colr\2\0\0" + profile
    data[box : box + 4] = struct.pack(">I", int.from_bytes(data[box : box + 4]) + len(profile) - 4)
    assert_shows(file(data), expected, 1 / 255)


def test_a_pngs_gamma_and_primaries_are_applied(file):
    linear = b"gAMA" + struct.pack(">I", 100_000)
    assert_shows(file(png(RGB8, linear)), encoded(RGB8 / 255), atol=1 / 255)
    assert_shows(file(png(GREY, linear)), encoded(GREY / 65535), atol=2e-4)
    # Display P3's (0.8, 0.4, 0.2), through the published matrix to sRGB.
    colour = np.uint8([[[204, 102, 51]]])
    matrix = [[1.2249, -0.2249, 0], [-0.0421, 1.0421, 0], [-0.0196, -0.0786, 1.0983]]
    expected = encoded(((colour / 255 + 0.055) / 1.055) ** 2.4 @ np.transpose(matrix))
    points = struct.pack(">8I", 31270, 32900, 68000, 32000, 26500, 69000, 15000, 6000)
    for chunk in (b"cHRM" + points, b"cICP\x0c\x0d\0\1"):
        assert_shows(file(png(colour, chunk)), expected, atol=1 / 255)
    with pytest.raises(ImageError, match="HDR"):
        load_image(file(png(RGB, b"cICP\x09\x10\0\1")))


def test_a_file_that_says_it_is_srgb_keeps_its_pixels(file):
    gamma = b"gAMA" + struct.pack(">I", 45455)
    for chunk in (gamma, b"sRGB\0", b"iCCPa\0\0" + zlib.compress(SRGB)):
        np.testing.assert_array_equal(load_image(file(png(RGB8, chunk))), load_image(RGB8))


def test_a_damaged_profile_is_named(file):
    with pytest.raises(ImageError, match="damaged colour profile"):
        load_image(file(png(RGB8, b"iCCPa\0\0" + zlib.compress(linear_profile()[:100]))))


@pytest.mark.parametrize(("side", "period"), [(840, 2.3), (1680, 4.6), (3000, 8)])
def test_fine_stripes_leave_no_alias(side, period):
    row = 0.5 + 0.5 * np.cos(2 * np.pi * np.arange(side, dtype=np.float32) / period)
    stripes = np.tile(row, (side, 1))
    for image in (stripes, np.rint(stripes.T * 255).astype(np.uint8)):
        assert np.abs(load_image(image, size=140)[5:-5, 5:-5] - 0.5).max() < 0.005


def test_thumbnails_keep_the_box_averages_on_which_a_seeds_result_rests():
    large = np.random.default_rng(0).integers(0, 256, (200, 300), np.uint8)
    boxed = Image.fromarray(large).convert("F").resize((36, 24), reducing_gap=3.0)
    np.testing.assert_allclose(thumbnail(large) * 255, boxed, atol=1e-3)


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
@pytest.mark.parametrize("photometric", ["minisblack", "miniswhite"])
@pytest.mark.parametrize("kind", ["assocalpha", "unassalpha"])
def test_a_grey_tiff_with_alpha_is_laid_on_mid_grey(tmp_path, dtype, photometric, kind):
    grey, alpha = np.meshgrid([0, 1 / 3, 1], [0, 0.2, 0.6, 1])
    stored = grey if photometric == "minisblack" else 1 - grey
    samples = np.dstack([stored * alpha if kind == "assocalpha" else stored, alpha])
    samples = np.round(samples * np.iinfo(dtype).max).astype(dtype)
    tifffile.imwrite(tmp_path / "a.tif", samples, photometric=photometric, extrasamples=[kind])
    expected = alpha * grey + (1 - alpha) / 2
    np.testing.assert_allclose(load_image(tmp_path / "a.tif"), expected, atol=1e-6)
