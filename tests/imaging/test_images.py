import struct
import zlib

import numpy as np
import pytest
from PIL import Image

from v1circuits.errors import ImageError, LimitError
from v1circuits.imaging.images import find_images, image_shape, load_image

RGB = np.random.default_rng(0).integers(0, 256, (24, 36, 3), dtype=np.uint8)
GREY = RGB[..., 0].copy()


def saved(folder, name, image, **options):
    image = Image.fromarray(image) if isinstance(image, np.ndarray) else image
    image.save(folder / name, **options)
    return folder / name


def png_header(path, width, height):
    """Write a PNG that claims a size and holds no pixels."""

    def chunk(body):
        return struct.pack(">I", len(body) - 4) + body + struct.pack(">I", zlib.crc32(body))

    header = b"IHDR" + struct.pack(">IIBBBBB", width, height, 8, 0, 0, 0, 0)
    path.write_bytes(b"\x89PNG\r\n\x1a\n" + chunk(header) + chunk(b"IDAT") + chunk(b"IEND"))
    return path


@pytest.mark.parametrize("size", [None, 10, 50])
@pytest.mark.parametrize("colour", [False, True])
@pytest.mark.parametrize("pixels", [GREY, RGB], ids=["grey", "rgb"])
def test_every_type_of_one_picture_loads_alike(pixels, colour, size):
    expected = load_image(pixels, colour, size)
    assert expected.dtype == np.float32
    assert expected.ndim == 2 + colour
    wide = pixels.astype(np.uint16) * 257
    for twin in (wide, wide.astype(">u2"), pixels / 255, Image.fromarray(pixels)):
        np.testing.assert_allclose(load_image(twin, colour, size), expected, atol=3e-7)


def test_grey_is_luma_and_survives_being_stored_as_rgb():
    np.testing.assert_allclose(load_image(RGB), RGB @ [0.299, 0.587, 0.114] / 255, atol=2e-7)
    for grey in (GREY, GREY / 255):
        np.testing.assert_array_equal(load_image(np.dstack([grey] * 3)), load_image(grey))


def test_a_jpeg_and_its_decoded_array_are_the_same_image(tmp_path):
    path = saved(tmp_path, "a.jpg", RGB)
    with Image.open(path) as image:
        np.testing.assert_array_equal(load_image(path, size=9), load_image(np.array(image), size=9))


@pytest.mark.parametrize("suffix", ["png", "tif", "pgm"])
def test_a_16_bit_file_equals_its_8_bit_twin(tmp_path, suffix):
    path = saved(tmp_path, f"deep.{suffix}", GREY.astype(np.uint16) * 257)
    np.testing.assert_array_equal(load_image(path), load_image(GREY))


@pytest.mark.parametrize(
    ("name", "mode"),
    [
        *[("a.tif", "CMYK"), ("a.png", "P"), ("a.gif", "P"), ("a.png", "1"), ("a.pbm", "1")],
        *[("a.webp", "RGB"), ("a.bmp", "RGB"), ("a.pgm", "L"), ("a.png", "LA")],
    ],
)
def test_files_give_the_picture_that_a_viewer_shows(tmp_path, name, mode):
    image = Image.fromarray(RGB).convert(mode)
    shown = np.asarray(image.convert("RGB")) / 255
    path = saved(tmp_path, name, image, lossless=True)
    np.testing.assert_allclose(load_image(path, colour=True), shown, atol=1e-6)


def test_a_cmyk_jpeg_is_not_inverted(tmp_path):
    path = saved(tmp_path, "a.jpg", Image.new("RGB", (16, 16), (200, 30, 60)).convert("CMYK"))
    np.testing.assert_allclose(load_image(path, colour=True)[8, 8] * 255, (200, 30, 60), atol=2)


def test_transparent_pixels_are_mid_grey_whatever_they_hide(tmp_path):
    alpha = np.zeros_like(GREY)
    alpha[:, :10] = 255
    rgba = np.dstack([RGB, alpha])
    for source in (rgba, rgba / 255, saved(tmp_path, "a.png", rgba)):
        pixels = load_image(source)
        assert (pixels[:, 10:] == 0.5).all()
        np.testing.assert_allclose(pixels[:, :10], load_image(RGB)[:, :10], atol=1e-6)
    for grey in (GREY, GREY.astype(np.uint16) * 257):
        keyed = saved(tmp_path, "keyed.png", grey, transparency=int(grey[0, 0]))
        assert load_image(keyed)[0, 0] == 0.5


@pytest.mark.parametrize("suffix", ["jpg", "png", "tif", "webp"])
def test_exif_orientation_is_applied(tmp_path, suffix):
    exif = Image.Exif()
    exif[0x0112] = 6
    plain = load_image(saved(tmp_path, f"plain.{suffix}", RGB))
    turned = load_image(saved(tmp_path, f"turned.{suffix}", RGB, exif=exif))
    np.testing.assert_array_equal(turned, np.rot90(plain, -1))
    assert image_shape(tmp_path / f"turned.{suffix}") == turned.shape
    with Image.open(tmp_path / f"turned.{suffix}") as image:
        np.testing.assert_array_equal(load_image(image), turned)


@pytest.mark.parametrize(
    ("shape", "scaled"),
    [((1, 1), (14, 14)), ((20, 600), (14, 420)), ((900, 700), (18, 14))],
)
def test_scaling_keeps_the_whole_picture_and_a_uniform_field_uniform(shape, scaled):
    pixels = load_image(np.full(shape, 77, np.uint8), size=14)
    assert pixels.shape == scaled
    assert (pixels == np.float32(77 / 255)).all()


def test_shrinking_does_not_alias():
    stripes = np.tile([0.0, 1.0], (300, 150))
    assert np.abs(load_image(stripes, size=41)[:, 2:-2] - 0.5).max() < 0.01


@pytest.mark.parametrize(
    ("array", "cause"),
    [
        (GREY.astype(float), "divide by 255"),
        (GREY / 255 - 0.5, "not on 0..1"),
        (np.full((4, 4), np.nan), "NaN"),
        (GREY.astype(np.int64), "int64"),
        (np.zeros((0, 4)), "least size"),
        (np.zeros(4), "shape"),
    ],
)
def test_an_array_whose_meaning_is_unclear_is_refused(array, cause):
    with pytest.raises(ImageError, match=cause):
        load_image(array)


def test_an_unreadable_file_is_named_with_the_cause(tmp_path):
    whole = saved(tmp_path, "whole.jpg", RGB).read_bytes()
    cases = {"is empty": b"", "is damaged": b"<html>", "cannot be read.*truncated": whole[:-200]}
    for cause, content in cases.items():
        (tmp_path / "bad.jpg").write_bytes(content)
        with pytest.raises(ImageError, match=f"bad.jpg {cause}"):
            load_image(tmp_path / "bad.jpg")


def test_no_frame_of_a_stack_file_is_silently_dropped(tmp_path):
    path = saved(tmp_path, "a.tif", RGB, save_all=True, append_images=[Image.fromarray(GREY)])
    with pytest.raises(ImageError, match="several frames"):
        load_image(path)


@pytest.mark.parametrize(
    ("width", "height", "limit"),
    [*((side, side, "80,000,000") for side in (9000, 11_000, 10**6)), (5000, 4, "100:1")],
)
def test_a_size_past_the_limits_is_refused_from_the_header(tmp_path, width, height, limit):
    with pytest.raises(LimitError, match=limit):
        load_image(png_header(tmp_path / "huge.png", width, height), size=140)


def test_folders_give_their_images_in_name_order_and_pass_over_the_rest(tmp_path):
    wanted = ["A.JPG", "b c.jpeg", "sub/x.png", "été.png"]
    junk = [".DS_Store", "Thumbs.db", "__MACOSX/A.JPG", "._A.JPG", "README", "sub/notes.txt"]
    for name in reversed(wanted + junk):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    (tmp_path / "sub" / "loop").symlink_to(tmp_path)
    assert find_images(tmp_path) == [tmp_path / name for name in wanted]


def test_paths_lists_arrays_and_stacks_are_all_images(class_folder):
    first = class_folder / "flat" / "00.png"
    assert find_images(str(first)) == find_images(np.array([str(first)])) == [first]
    assert len(find_images([class_folder, RGB, first])) == 20
    for array, count in [(GREY, 1), (RGB, 1), (np.stack([GREY] * 5), 5), (np.stack([RGB] * 3), 3)]:
        assert len(find_images(array)) == count


def test_finding_nothing_is_an_error(tmp_path):
    with pytest.raises(ImageError, match="no images in"):
        find_images(tmp_path)
    with pytest.raises(ImageError, match="no such file"):
        find_images(tmp_path / "typo")


def test_a_large_image_shrinks_in_strips_as_it_would_in_one_piece():
    large = np.random.default_rng(0).integers(0, 256, (1201, 923, 3), dtype=np.uint8)
    green = Image.fromarray(large[..., 1]).convert("F")
    whole = green.resize((20, 26), Image.Resampling.BICUBIC)
    np.testing.assert_allclose(load_image(large, True, 20)[..., 1] * 255, whole, atol=1e-3)
