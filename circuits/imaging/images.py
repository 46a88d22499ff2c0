"""The one path by which images come in."""

import hashlib
import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
from PIL import Image

from v1circuits.errors import ImageError, LimitError
from v1circuits.imaging.decoding import MAX_PIXELS, opened
from v1circuits.imaging.listing import files_below, folder_classes
from v1circuits.imaging.profiles import cubic
from v1circuits.imaging.srgb import array_in_srgb, image_in_srgb
from v1circuits.imaging.stimulus_table import is_table, read_stimuli


class DerivedImage(ABC):
    """An image that is made from `source` only when it is read, and has its name."""

    source: Any

    @abstractmethod
    def made(self) -> "ImageSource":
        """Make it."""

    @abstractmethod
    def recipe(self) -> str:
        """Say all that it depends on, beside the source."""


ImageSource: TypeAlias = str | os.PathLike[str] | np.ndarray | Image.Image | DerivedImage

MAX_ASPECT = 100
BACKGROUND = 0.5  # Mid grey, so that both black and white figures show on it.
LUMA = (0.299, 0.587, 0.114)  # The shares of R, G and B in grey: ITU-R BT.601, as in Pillow

SUFFIXES = frozenset(
    {".jpg", ".jpeg", ".jpe", ".jfif", ".jif", ".mpo", ".png", ".apng", ".bmp", ".gif", ".webp"}
    | {".pbm", ".pgm", ".ppm", ".pnm", ".tif", ".tiff", ".jp2", ".j2k", ".jpf", ".jpx", ".avif"}
    # These cannot be decoded. They are listed so that they are refused, not passed over.
    | {".heic", ".heif", ".jxl", ".tga", ".pcx", ".exr", ".dcm"}
)
_THUMBNAIL = 24
_STRIP_PIXELS = 2**16
_PIECE_BYTES = 2**18
_PRODUCT = 2**17  # Multiplications in one product: too few for BLAS to wake its threads.
_ROUNDING = 1e-4  # How far arithmetic may carry a float image outside 0..1.

_Scaler: TypeAlias = Callable[[Image.Image, tuple[int, int], bool], Sequence[Any]]


class ImagePath(os.PathLike[str]):
    """The path of one image. `find_images` keeps it as it is, so a subclass can carry more."""

    def __init__(self, path: os.PathLike[str]) -> None:
        self.path = os.fspath(path)

    def __fspath__(self) -> str:
        return self.path


def load_image(source: ImageSource, colour: bool = False, size: int | None = None) -> np.ndarray:
    """Read an image as a colour-managed viewer shows it, in sRGB and at its full depth.

    Parameters
    ----------
    source : str, path-like, PIL.Image.Image or ndarray
        An array is on (y, x), (y, x, RGB) or (y, x, RGBA), and is uint8, uint16, bool, or float on
        0..1. Transparent pixels are laid on mid grey.
    colour : bool
        Give RGB rather than grey.
    size : int, optional
        Scale the shorter side to this many pixels (antialiased bicubic), with no cropping.

    Returns
    -------
    ndarray, shape (y, x) or (y, x, 3)
        As float32 on 0..1. It has the last axis with `colour`.

    Examples
    --------
    >>> load_image(np.zeros((40, 60, 3), np.uint8), size=20).shape
    (20, 30)
    """
    return _load(source, colour, size, _bicubic)


def load_input(
    source: ImageSource, colour: bool, size: int | None, by_area: bool = False
) -> np.ndarray:
    """`load_image` by a compiled filter, which is quicker once Numba has been imported.

    With `by_area`, the image gets the area of a square of side `size`.
    """
    return _load(source, colour, size, _compiled_bicubic, by_area)


def thumbnail(source: ImageSource) -> np.ndarray:
    """A quick, small grey copy by which to tell pictures apart. It may alias.

    Training puts images in the order of these, so any change here changes what a seed gives.
    """
    return _load(source, False, _THUMBNAIL, _boxes)


def image_shape(source: ImageSource) -> tuple[int, int]:
    """Give the height and width that `load_image` would, from a file's header where it can."""
    if isinstance(source, DerivedImage):
        return image_shape(source.made())
    if isinstance(source, str | os.PathLike | Image.Image):
        with opened(source) as picture:
            _check_size(*picture.size, None, picture.name)
            return picture.shape()
    return _array_shape(np.asarray(source), None, "the image array")


def find_images(source: Any) -> list[Any]:
    """List the images in a folder, a table, a file, an array, a stack or a list.

    Parameters
    ----------
    source : str, path-like, PIL.Image.Image, ndarray or an iterable of those
        A folder is searched with those below it. Hidden files and other kinds of file are passed
        over. A 3-D array whose last axis has 1, 3 or 4 entries is one image, and any other is a
        stack of grey images. A CSV file or a workbook gives those in its column "file", in order.

    Returns
    -------
    list
        One image or more, each as `load_image` takes it. Files come as paths, and are not opened.
        A folder's are in the order of their names, with numbers by value: 2.png before 10.png.

    Examples
    --------
    >>> len(find_images(np.zeros((5, 20, 20)))), len(find_images(np.zeros((20, 20, 3))))
    (5, 1)
    """
    found = list(_expand(source))
    if not found:
        where = f" in {source}" if isinstance(source, str | os.PathLike) else ""
        raise ImageError(f"no images{where}: give image files (JPEG, PNG, TIFF, ...) or arrays")
    return found


def one_image(source: Any) -> Any:
    """Give the image that `source` is, and refuse a folder or a stack of several."""
    first, *others = find_images(source)
    if others:
        raise ImageError(f"this takes one image at a time, and was given {len(others) + 1}")
    return first


def given_folder(source: Any) -> Path | None:
    """Give the path that `source` is, alone or as the only item of a list."""
    if isinstance(source, list | tuple) and len(source) == 1:
        source = source[0]
    return Path(source).expanduser() if isinstance(source, str | os.PathLike) else None


def folder_labels(source: Any, images: Sequence[Any]) -> np.ndarray | None:
    """Give the class of each of `find_images(source)`, if `source` is a folder of classes."""
    root = given_folder(source)
    classes = folder_classes(root, images) if root and root.is_dir() else None
    return None if classes is None else np.array(classes)


def image_name(image: ImageSource, index: int) -> str:
    """Name one of many images: by its path, or else by its place."""
    image = image.source if isinstance(image, DerivedImage) else image
    return os.fspath(image) if isinstance(image, str | os.PathLike) else f"image {index}"


def image_digest(source: ImageSource) -> str:
    """Digest the bytes of an image's file or array, so that a changed image is never mistaken."""
    if isinstance(source, DerivedImage):
        return hashlib.sha256(
            f"{image_digest(source.source)}{source.recipe()}".encode()
        ).hexdigest()
    if isinstance(source, str | os.PathLike):
        try:
            # `file_digest` clears a buffer first, which takes longer than a small file does.
            with open(source, "rb", buffering=0) as file:
                digest = hashlib.sha256()
                while piece := file.read(_PIECE_BYTES):
                    digest.update(piece)
                return digest.hexdigest()
        except OSError as error:
            raise ImageError(f"{source} cannot be read: {error.strerror}") from None
    pixels = load_image(source, colour=True) if isinstance(source, Image.Image) else source
    digest = hashlib.sha256(f"{pixels.dtype.str}{pixels.shape}".encode())
    digest.update(np.ascontiguousarray(pixels).data)
    return digest.hexdigest()


def _expand(source: Any) -> Iterator[Any]:
    if isinstance(source, str | os.PathLike):
        path = Path(source).expanduser()
        if path.is_dir():
            yield from files_below(path, SUFFIXES)
        elif is_table(path):
            yield from read_stimuli(path)
        elif path.exists():
            yield source if isinstance(source, ImagePath) else path
        else:
            raise ImageError(f"{path}: no such file or folder")
    elif isinstance(source, Image.Image | DerivedImage):
        yield source
    elif hasattr(source, "__array__"):
        array = np.asarray(source)
        if array.dtype.kind in "OUT":
            yield from _expand(array.ravel().tolist())
        elif _is_one_image(array):
            yield array
        elif array.ndim in (3, 4):
            yield from array
        else:
            raise ImageError(f"an array of shape {array.shape} is neither an image nor a stack")
    elif isinstance(source, Iterable):
        for item in source:
            yield from _expand(item)
    else:
        raise ImageError(f"{source!r} is not an image: give a path, a folder or a NumPy array")


def _is_one_image(array: np.ndarray) -> bool:
    return array.ndim == 2 or (array.ndim == 3 and array.shape[2] in (1, 3, 4))


def _check_size(width: int, height: int, size: int | None, name: str) -> None:
    shape = f"{name} is {width}×{height} pixels"
    if min(width, height) == 0:
        raise ImageError(f"{shape}: the least size is 1×1")
    if width * height > MAX_PIXELS:
        raise LimitError(f"{shape}, past the limit of {MAX_PIXELS:,} pixels: scale it down")
    # Scaling the shorter side of a sliver would blow the longer one up.
    if size is not None and max(width, height) > MAX_ASPECT * min(width, height):
        raise LimitError(f"{shape}, past the aspect ratio limit of {MAX_ASPECT}:1: crop it")


def side_for_area(shape: tuple[int, int], square: int | None) -> int | None:
    """The shorter side of a picture of these proportions, with this square's area."""
    return square and max(1, round(square * (min(shape) / max(shape)) ** 0.5))


def _load(
    source: ImageSource, colour: bool, size: int | None, scale: _Scaler, by_area: bool = False
) -> np.ndarray:
    source = source.made() if isinstance(source, DerivedImage) else source
    if not isinstance(source, str | os.PathLike | Image.Image):
        size = side_for_area(image_shape(source), size) if by_area else size
        return _from_array(np.asarray(source), colour, size, scale, "the image array")
    with opened(source) as picture:
        name = picture.name
        _check_size(*picture.size, size, name)
        size = side_for_area(picture.size, size) if by_area else size
        pixels = picture.decode()
        if isinstance(pixels, Image.Image):
            return _from_pillow(image_in_srgb(pixels, picture.profile, name), colour, size, scale)
        if picture.profile:
            _white(pixels, name)  # The conversion would clip what is out of range.
        return _from_array(array_in_srgb(pixels, picture.profile, name), colour, size, scale, name)


def _from_pillow(image: Image.Image, colour: bool, size: int | None, scale: _Scaler) -> np.ndarray:
    if image.has_transparency_data:
        return _from_array(np.asarray(image.convert("RGBA")), colour, size, scale, "the image")
    if image.mode not in ("L", "RGB"):
        image = image.convert("RGB")
    if colour and size is None and image.mode == "RGB":
        return _normalized(np.asarray(image), 255)
    return _from_planes([image], 255, colour, size, scale)


def _from_array(
    array: np.ndarray, colour: bool, size: int | None, scale: _Scaler, name: str
) -> np.ndarray:
    shape = _array_shape(array, size, name)
    white = _white(array, name)
    if size in (None, min(shape)) and array.shape[2:] == ((3,) if colour else ()):
        return _normalized(array, white)
    array = np.atleast_3d(array)
    if white == 255 and array.shape[2] == 3:
        return _from_pillow(Image.fromarray(array), colour, size, scale)
    planes: list[np.ndarray] = [array[..., i].astype(np.float32) for i in range(array.shape[2])]
    if white == 65535:  # 257 times an 8-bit value comes back exactly.
        planes, white = [plane / 257 for plane in planes], 255
    if len(planes) == 4:
        alpha = planes.pop() / white
        backdrop = (1 - alpha) * (BACKGROUND * white)
        planes = [alpha * plane + backdrop for plane in planes]
    if len(planes) == 3 and not colour:  # In this form, grey stored as RGB comes back exactly.
        red, green, blue = planes
        planes = [green + LUMA[0] * (red - green) + LUMA[2] * (blue - green)]
    return _from_planes([Image.fromarray(plane) for plane in planes], white, colour, size, scale)


def _array_shape(array: np.ndarray, size: int | None, name: str) -> tuple[int, int]:
    if not _is_one_image(array):
        raise ImageError(f"{name} has shape {array.shape}: give (H, W), (H, W, 3) or (H, W, 4)")
    _check_size(array.shape[1], array.shape[0], size, name)
    return array.shape[0], array.shape[1]


def _from_planes(
    images: Sequence[Image.Image], white: float, colour: bool, size: int | None, scale: _Scaler
) -> np.ndarray:
    (width, height), shorter = images[0].size, min(images[0].size)
    if size is None or size == shorter:
        planes: list[Any] = [plane for image in images for plane in _planes(image, colour)]
    else:
        target = round(width * size / shorter), round(height * size / shorter)
        planes = [plane for image in images for plane in scale(image, target, colour)]
    scaled = [np.asarray(plane) for plane in planes]
    pixels = np.stack(scaled * (3 // len(scaled)), axis=-1) if colour else scaled[0]
    return _normalized(pixels, white)


def _normalized(array: np.ndarray, white: float) -> np.ndarray:
    if array.dtype.kind != "f":
        return np.divide(array, white, dtype=np.float32, order="C")
    pixels = np.clip(array, 0, white, dtype=np.float32, order="C")
    return pixels if white == 1 else np.divide(pixels, white, out=pixels)


def _white(array: np.ndarray, name: str) -> float:
    """Give the value of white, and refuse an array whose scale would be a guess."""
    if array.dtype.kind == "u" and array.itemsize <= 2:
        return np.iinfo(array.dtype).max
    if array.dtype.kind not in "bf":
        raise ImageError(
            f"{name} has type {array.dtype}, whose white is unknown: "
            "give uint8, uint16, or floats on 0..1"
        )
    low, high = float(array.min()), float(array.max())
    if not np.isfinite([low, high]).all():
        raise ImageError(f"{name} holds NaN or infinity: fill in those pixels")
    if low < -_ROUNDING or high > 1 + _ROUNDING:
        fix = "if they are on 0..255, divide by 255" if low >= 0 and high > 2 else "rescale or clip"
        raise ImageError(f"{name} holds floats from {low:g} to {high:g}, not on 0..1: {fix}")
    return 1


def _planes(image: Image.Image, colour: bool) -> list[Image.Image]:
    """Give planes in floating point, so that scaling does not round faint contrast to 8 bits."""
    bands = image.split() if colour and image.mode == "RGB" else [image]
    return [band if band.mode == "F" else band.convert("F") for band in bands]


def _strips(image: Image.Image, rows: int) -> Iterator[tuple[int, Image.Image]]:
    """Cut strips that stay in the processor's cache, each a multiple of `rows`, with their tops."""
    width, height = image.size
    step = rows * max(1, _STRIP_PIXELS // (width * rows))
    for top in range(0, height, step):
        yield top, image.crop((0, top, width, min(top + step, height)))


def _bicubic(image: Image.Image, target: tuple[int, int], colour: bool) -> list[Image.Image]:
    """One filter does it all, since box averages first would fold fine stripes into coarse."""
    planes = _ready(image, target[1], colour)
    return [plane.resize(target, Image.Resampling.BICUBIC) for plane in planes]


def _compiled_bicubic(
    image: Image.Image, target: tuple[int, int], colour: bool
) -> list[np.ndarray]:
    from v1circuits.imaging.bicubic import resized

    return [resized(np.asarray(plane), *target[::-1]) for plane in _ready(image, target[1], colour)]


def _ready(image: Image.Image, rows: int, colour: bool) -> list[Image.Image]:
    """Its planes, with only this many rows already if it has far more."""
    return _fewer_rows(image, rows, colour) if image.height >= 6 * rows else _planes(image, colour)


def _fewer_rows(image: Image.Image, rows: int, colour: bool) -> list[Image.Image]:
    """Pillow's bicubic filter down the columns, as products of matrices, which are far quicker."""
    ratio, bands = image.height / rows, 3 if colour and image.mode == "RGB" else 1
    # In double precision, so that a uniform area comes back exactly.
    sums, totals = np.zeros((rows, image.width * bands)), np.zeros((rows, 1))
    for top, strip in _strips(image, 16):
        places = (np.arange(top, top + strip.height) + 0.5) / ratio
        first, last = max(0, int(places[0]) - 2), min(rows, int(places[-1]) + 3)
        weights = cubic(np.arange(first, last)[:, None] + 0.5 - places)
        pixels = np.asarray(strip.convert("F") if strip.mode == "RGB" and bands == 1 else strip)
        pixels, step = pixels.reshape(strip.height, -1), max(1, _PRODUCT // weights.size)
        for left in range(0, pixels.shape[1], step):
            block = slice(left, left + step)
            sums[first:last, block] += weights @ pixels[:, block].astype(float)
        totals[first:last] += weights.sum(axis=1, keepdims=True)
    sums /= totals
    return [Image.fromarray(sums[:, band::bands].astype(np.float32)) for band in range(bands)]


def _boxes(image: Image.Image, target: tuple[int, int], colour: bool) -> list[Image.Image]:
    """Box averages take a large image most of the way."""
    width, height = image.size
    across, down = int(width / target[0] / 3) or 1, int(height / target[1] / 3) or 1
    if across == down == 1:
        return _bicubic(image, target, colour)
    strips = [
        [np.asarray(plane.reduce((across, down))) for plane in _planes(strip, colour)]
        for _, strip in _strips(image, down)
    ]
    return [
        Image.fromarray(np.vstack(parts)).resize(
            target, Image.Resampling.BICUBIC, (0, 0, width / across, height / down)
        )
        for parts in zip(*strips, strict=True)
    ]
