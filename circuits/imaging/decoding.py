"""Decode an image file. Pillow reads most of up to 8 bits; imagecodecs and tifffile, the rest."""

import os
import struct
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any, BinaryIO, NamedTuple

import numpy as np
from PIL import Image, ImageOps

from v1circuits.errors import ImageError, LimitError
from v1circuits.imaging.srgb import coded_profile, stated_profile

MAX_PIXELS = 80_000_000

_FORMATS = ("JPEG", "PNG", "BMP", "GIF", "PPM", "TIFF", "WEBP", "JPEG2000", "AVIF")
_TIFF = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
_ORIENTATION, _BITS, _PHOTOMETRIC, _SAMPLE_FORMAT = 274, 258, 262, 339  # TIFF's and EXIF's tags
_WHITE_IS_ZERO, _BLACK_IS_ZERO, _RGB = range(3)
_HEADER_BYTES = 2**16
# What decoders raise for a bad file. imagecodecs' errors are RuntimeErrors.
_DAMAGE = (OSError, SyntaxError, ValueError, EOFError, RuntimeError, IndexError, struct.error)


class Picture(NamedTuple):
    """An image whose header has been read.

    `size` is its width and height as stored. `shape` gives its height and width when upright,
    which can take decoding it. `decode` gives it upright: an image of up to 8 bits, or else an
    array of uint16 or floats on (y, x, grey, RGB or RGBA), in the colours of the ICC `profile`.
    """

    name: str
    size: tuple[int, int]
    shape: Callable[[], tuple[int, int]]
    profile: bytes | None
    decode: Callable[[], Image.Image | np.ndarray]


@contextmanager
def opened(source: str | os.PathLike[str] | Image.Image) -> Iterator[Picture]:
    """Read a header, and name the file in whatever goes wrong while it is decoded."""
    name = "the image" if isinstance(source, Image.Image) else os.path.expanduser(source)
    try:
        if isinstance(source, Image.Image):
            yield _held(source, name)
            return
        with open(name, "rb") as file:
            read = _tiff if file.read(4) in _TIFF else _file
            file.seek(0)
            yield read(file, name)
    except (ImageError, LimitError):
        raise
    except (Image.DecompressionBombError, Image.DecompressionBombWarning):
        raise LimitError(f"{name} is past the limit of {MAX_PIXELS:,} pixels") from None
    except Image.UnidentifiedImageError:
        kinds = ", ".join(_FORMATS).replace("JPEG", "8-bit JPEG", 1)
        cause = f"is damaged, or not one of {kinds}" if os.path.getsize(name) else "is empty"
        raise ImageError(f"{name} {cause}: replace or remove it") from None
    except _DAMAGE as error:
        cause = getattr(error, "strerror", None) or str(error)
        raise ImageError(f"{name} cannot be read: {cause}") from None


def _held(image: Image.Image, name: str) -> Picture:
    """The picture that Pillow gives."""
    tags = getattr(image, "tag_v2", {})
    if tags:
        _check_samples(tags.get(_SAMPLE_FORMAT, (1,))[0], tags.get(_BITS, (1,))[0], name)

    def decode() -> Image.Image | np.ndarray:
        image.load()
        turned = image.getexif().get(_ORIENTATION, 1) != 1
        upright = ImageOps.exif_transpose(image) if turned else image
        if image.mode != "F" and not image.mode.startswith("I"):
            return upright
        samples = np.asarray(upright)  # Pillow's conversions would clip these.
        if image.mode == "I" and samples.min() >= 0 and samples.max() <= 65535:
            samples = samples.astype(np.uint16)
        if samples.dtype.kind == "i":
            raise _unknown_white("32-bit", name)
        if "transparency" in image.info:
            alpha = np.where(samples == image.info["transparency"], 0, 65535).astype(np.uint16)
            samples = np.dstack([samples, alpha])
        inverted = tags.get(_PHOTOMETRIC) == _WHITE_IS_ZERO
        return _deep(samples, 2 ** tags.get(_BITS, (16,))[0] - 1, inverted=inverted)

    def shape() -> tuple[int, int]:
        # Pillow turns a TIFF, and its size, by itself.
        sideways = image.format != "TIFF" and image.getexif().get(_ORIENTATION) in (5, 6, 7, 8)
        return image.size if sideways else (image.height, image.width)

    return Picture(name, image.size, shape, stated_profile(image.info), decode)


def _file(file: BinaryIO, name: str) -> Picture:
    image = Image.open(file, formats=_FORMATS)
    # The later frames of a camera's MPO file are previews of the first.
    if image.format != "MPO" and getattr(image, "is_animated", False):
        raise _several_frames(name)
    picture = _held(image, name)
    if image.format == "JPEG":
        return picture
    place = file.tell()
    file.seek(0)
    head = file.read(_HEADER_BYTES)
    white, decoder = _depth(image, head, name)
    picture = picture._replace(profile=_unread_profile(image, file, head, name) or picture.profile)
    file.seek(place)
    if decoder is None:
        return picture

    def decode() -> np.ndarray:
        orientation = image.getexif().get(_ORIENTATION, 1)
        file.seek(0)
        return _deep(decoder(file.read()), white, orientation)

    return picture._replace(decode=decode)


def _depth(image: Any, head: bytes, name: str) -> tuple[int, Callable[[bytes], np.ndarray] | None]:
    """A file's white, and its decoder if Pillow would lose some of its bits."""
    if image.format == "PNG" and head[24] == 16 and image.mode in ("RGB", "RGBA"):
        return 65535, partial(_codec, "png")
    if image.format == "AVIF" and (at := head.find(b"av1C")) > 0 and head[at + 6] & 0x40:
        return 4095 if head[at + 6] & 0x20 else 1023, partial(_codec, "avif")
    if image.format == "JPEG2000" and (at := head.find(b"\xff\x4f\xff\x51")) >= 0:
        signed, bits = head[at + 42] >> 7, (head[at + 42] & 0x7F) + 1
        _check_samples(1 + signed, bits, name)
        if bits != 8 and image.mode not in ("P", "PA", "CMYK"):
            return 2**bits - 1, partial(_codec, "jpeg2k")
    if image.format == "PPM" and image.mode == "RGB":
        _, _, start, arguments = image.tile[0]
        if isinstance(white := arguments[-1], int) and white > 255:
            return white, partial(_ppm, start, (image.height, image.width, 3))
    return 255, None


def _codec(kind: str, data: bytes) -> np.ndarray:
    import imagecodecs

    return getattr(imagecodecs, f"{kind}_decode")(data)


def _ppm(start: int, shape: tuple[int, int, int], data: bytes) -> np.ndarray:
    if data.startswith(b"P3"):
        return np.array(data[start:].split()).astype(np.uint16).reshape(shape)
    return np.frombuffer(data, ">u2", int(np.prod(shape)), start).reshape(shape)


def _unread_profile(image: Image.Image, file: BinaryIO, head: bytes, name: str) -> bytes | None:
    """The colour space that a header states where Pillow does not look."""
    if image.format == "PNG" and (at := head.partition(b"IDAT")[0].find(b"\0\0\0\4cICP")) > 0:
        return coded_profile(head[at + 8], head[at + 9], name)
    if image.format == "AVIF" and (at := head.find(b"colrnclx")) > 0:
        codes = struct.unpack_from(">HH", head, at + 8)
        return None if image.info.get("icc_profile") else coded_profile(codes[0], codes[1], name)
    if image.format == "JPEG2000" and (at := head.partition(b"jp2c")[0].find(b"colr\2")) > 0:
        start, length = at + 7, int.from_bytes(head[at - 4 : at]) - 11
    elif image.format == "BMP" and head[14] == 124 and head[70:74] == b"DEBM":
        start, length = struct.unpack_from("<II", head, 126)
        start += 14
    else:
        return None
    file.seek(start)
    return file.read(length)


def _tiff(file: BinaryIO, name: str) -> Picture:
    import tifffile

    tiff: Any = tifffile.TiffFile(file)
    # Thumbnails and masks say that they are not pictures of their own.
    pages = (page for page in tiff.pages if not page.subfiletype & 0b101)
    page = next(pages, None) or tiff.pages[0]
    if (
        next(pages, None)
        or page.imagedepth > 1
        or (tiff.imagej_metadata or {}).get("images", 1) > 1
    ):
        raise _several_frames(name)
    if page.subfiletype & 1 and page.subifds:
        raise ImageError(f"{name} is a preview with raw data behind it: export it as a plain TIFF")
    bits, kind = int(np.max(page.bitspersample)), page.photometric
    _check_samples(page.sampleformat, bits, name)
    ends = map(sum, zip(page.dataoffsets, page.databytecounts, strict=False))
    if max(ends, default=0) > tiff.filehandle.size:
        raise ImageError(f"{name} cannot be read: the file is truncated")
    colours = 3 if kind == _RGB else 1
    alpha = tuple(page.extrasamples[:1]) in ((1,), (2,))
    if kind in (_WHITE_IS_ZERO, _BLACK_IS_ZERO) and page.samplesperpixel > 1 + alpha:
        raise ImageError(f"{name} holds {page.samplesperpixel} channels: save it as grey or RGB")
    premultiplied = alpha and page.extrasamples[0] == 1
    inverted = kind == _WHITE_IS_ZERO
    # Of grey with alpha, Pillow knows only the plainest kind.
    if bits <= 8 and not ((alpha and inverted) or (premultiplied and kind == _BLACK_IS_ZERO)):
        file.seek(0)
        image = Image.open(file, formats=["TIFF"])
        image.seek(page.index)
        return _held(image, name)
    if kind not in (_WHITE_IS_ZERO, _BLACK_IS_ZERO, _RGB):
        space = getattr(kind, "name", kind)
        raise ImageError(f"{name} holds {bits}-bit {space} colour: save it as grey or RGB")
    orientation = int(page.tags.valueof(_ORIENTATION, 1))

    def decode() -> np.ndarray:
        samples = page.asarray(squeeze=False, maxworkers=1)[:, 0]  # (plane, y, x, sample)
        samples = np.concatenate(list(samples), axis=-1)[..., : colours + alpha]
        if not premultiplied:
            return _deep(samples, 2**bits - 1, orientation, inverted)
        pixels = _unmultiplied(_deep(samples, 2**bits - 1, orientation))
        if inverted:  # Only now, since alpha multiplied the stored values.
            pixels[..., :3] = 1 - pixels[..., :3]
        return pixels

    size = page.imagewidth, page.imagelength
    shape = size if orientation in (5, 6, 7, 8) else size[::-1]
    return Picture(name, size, lambda: shape, page.iccprofile, decode)


def _deep(
    samples: np.ndarray, white: int, orientation: int = 1, inverted: bool = False
) -> np.ndarray:
    """Lay out samples as a `Picture` gives them. `white` is that of integers."""
    pixels = np.atleast_3d(samples)
    if pixels.dtype.kind == "f":
        white = 1
    elif white != 65535:
        pixels, white = np.divide(pixels, white, dtype=np.float32), 1
    if inverted:
        pixels = np.dstack([white - pixels[..., :1], pixels[..., 1:]])
    if pixels.shape[2] == 2:
        pixels = pixels[..., [0, 0, 0, 1]]
    if orientation in (5, 6, 7, 8):
        pixels = pixels.swapaxes(0, 1)
    down, across = orientation in (3, 4, 7, 8), orientation in (2, 3, 6, 7)
    return pixels[:: -1 if down else 1, :: -1 if across else 1]


def _unmultiplied(pixels: np.ndarray) -> np.ndarray:
    values = np.divide(pixels, 65535 if pixels.dtype.kind == "u" else 1, dtype=np.float32)
    colour, alpha = values[..., :3], values[..., 3:]
    np.divide(colour, np.maximum(alpha, colour), out=colour, where=alpha > 0)
    return values


def _check_samples(sample_format: int, bits: int, name: str) -> None:
    """TIFF's sample formats are 1 for unsigned, 2 for signed and 3 for floats."""
    if sample_format not in (1, 3):
        raise _unknown_white("signed" if sample_format == 2 else "complex or untyped", name)
    if sample_format == 1 and bits > 16:
        raise _unknown_white(f"{bits}-bit", name)


def _unknown_white(kind: str, name: str) -> ImageError:
    return ImageError(
        f"{name} holds {kind} samples, whose black and white are unknown: "
        "save it with 8 or 16 unsigned bits, or as floats on 0..1"
    )


def _several_frames(name: str) -> ImageError:
    return ImageError(f"{name} holds several frames: save each as an image of its own")
