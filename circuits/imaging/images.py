"""The one path by which images come in."""

import hashlib
import io
import os
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
from PIL import Image, ImageOps

from v1circuits.errors import ImageError, LimitError

ImageSource: TypeAlias = str | os.PathLike[str] | np.ndarray | Image.Image

MAX_PIXELS = 80_000_000
MAX_ASPECT = 100
BACKGROUND = 0.5  # Mid grey, so that both black and white figures show on it.
LUMA = (0.299, 0.587, 0.114)  # The shares of R, G and B in grey: ITU-R BT.601, as in Pillow

_FORMATS = ("JPEG", "PNG", "BMP", "GIF", "PPM", "TIFF", "WEBP", "JPEG2000", "AVIF")
# HEIC cannot be decoded. It is listed so that a phone's photographs are refused, not passed over.
SUFFIXES = frozenset(
    {".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".bmp", ".gif", ".pbm", ".pgm", ".ppm", ".pnm"}
    | {".tif", ".tiff", ".webp", ".jp2", ".avif", ".heic", ".heif"}
)
_ORIENTATION = 0x0112  # The EXIF tag
_STRIP_PIXELS = 2**16
_ROUNDING = 1e-4  # How far arithmetic may carry a float image outside 0..1.


class ImagePath(os.PathLike[str]):
    """The path of one image. `find_images` keeps it as it is, so a subclass can carry more."""

    def __init__(self, path: os.PathLike[str]) -> None:
        self.path = os.fspath(path)

    def __fspath__(self) -> str:
        return self.path


def load_image(source: ImageSource, colour: bool = False, size: int | None = None) -> np.ndarray:
    """Read an image as a viewer shows it.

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
    if isinstance(source, str | os.PathLike):
        with _opened(source, size) as (image, name):
            ImageOps.exif_transpose(image, in_place=True)
            return _from_pillow(image, colour, size, name)
    if isinstance(source, Image.Image):
        turned = source.getexif().get(_ORIENTATION, 1) != 1
        image = ImageOps.exif_transpose(source) if turned else source
        return _from_pillow(image, colour, size, "the image")
    return _from_array(np.asarray(source), colour, size, "the image array")


def image_shape(source: ImageSource) -> tuple[int, int]:
    """Give the height and width that `load_image` would, from a file's header where it can."""
    if isinstance(source, str | os.PathLike):
        with _opened(source, None) as (image, _):
            return image_shape(image)
    if isinstance(source, Image.Image):
        # Pillow turns a TIFF, and its size, by itself.
        sideways = source.format != "TIFF" and source.getexif().get(_ORIENTATION) in (5, 6, 7, 8)
        return source.size if sideways else (source.height, source.width)
    return _array_shape(np.asarray(source), None, "the image array")


def find_images(source: Any) -> list[Any]:
    """List the images in a folder, a file, an array, a stack or a list.

    Parameters
    ----------
    source : str, path-like, PIL.Image.Image, ndarray or an iterable of those
        A folder is searched with those below it. Hidden files and other kinds of file are passed
        over. A 3-D array whose last axis has 1, 3 or 4 entries is one image, and any other is a
        stack of grey images.

    Returns
    -------
    list
        One image or more, each as `load_image` takes it. Files come as paths, sorted by name within
        a folder, and are not opened.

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


def folder_labels(source: Any, images: Sequence[Any]) -> np.ndarray | None:
    """Give the class of each of `find_images(source)`, if `source` is a folder of classes."""
    if isinstance(source, list | tuple) and len(source) == 1:
        source = source[0]
    if not isinstance(source, str | os.PathLike):
        return None
    parts = [image.relative_to(Path(source).expanduser()).parts for image in images]
    if min(map(len, parts)) < 2:
        return None
    return np.array([unicodedata.normalize("NFC", part[0]) for part in parts])


def image_name(image: ImageSource, index: int) -> str:
    """Name one of many images: by its path, or else by its place."""
    return os.fspath(image) if isinstance(image, str | os.PathLike) else f"image {index}"


def image_digest(source: ImageSource) -> str:
    """Digest the bytes of an image's file or array, so that a changed image is never mistaken."""
    if isinstance(source, str | os.PathLike):
        try:
            with open(source, "rb") as file:
                return hashlib.file_digest(file, "sha256").hexdigest()
        except OSError as error:
            raise ImageError(f"{source} cannot be read: {error.strerror}") from None
    pixels = load_image(source, colour=True) if isinstance(source, Image.Image) else source
    digest = hashlib.sha256(f"{pixels.dtype.str}{pixels.shape}".encode())
    digest.update(np.ascontiguousarray(pixels).data)
    return digest.hexdigest()


def visible_entries(folder: Path) -> list[os.DirEntry[str]]:
    """List a folder, less what operating systems leave there, in one order on all of them."""
    with os.scandir(folder) as entries:
        kept = [e for e in entries if not e.name.startswith(".") and e.name != "__MACOSX"]
    return sorted(kept, key=lambda entry: unicodedata.normalize("NFC", entry.name))


def images_below(folder: Path, above: tuple[Path, ...] = ()) -> Iterator[Path]:
    """Walk a folder for image files, following links but not those that lead back up."""
    real = folder.resolve()
    if real in above:
        return
    for entry in visible_entries(folder):
        if entry.is_dir():
            yield from images_below(folder / entry.name, (*above, real))
        elif os.path.splitext(entry.name)[1].lower() in SUFFIXES:
            yield folder / entry.name


def _expand(source: Any) -> Iterator[Any]:
    if isinstance(source, str | os.PathLike):
        path = Path(source).expanduser()
        if path.is_dir():
            yield from images_below(path)
        elif path.exists():
            yield source if isinstance(source, ImagePath) else path
        else:
            raise ImageError(f"{path}: no such file or folder")
    elif isinstance(source, Image.Image):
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


@contextmanager
def _opened(path: Any, size: int | None) -> Iterator[tuple[Image.Image, str]]:
    """Check a file's header, and name the file in whatever goes wrong while it is decoded."""
    name = os.path.expanduser(path)
    try:
        with open(name, "rb") as file:
            image = Image.open(file, formats=_FORMATS)
            _check_size(*image.size, size, name)
            # The later frames of a camera's MPO file are previews of the first.
            if image.format != "MPO" and getattr(image, "is_animated", False):
                raise ImageError(f"{name} holds several frames: save each as an image of its own")
            yield image, name
    except (ImageError, LimitError):
        raise
    except (Image.DecompressionBombError, Image.DecompressionBombWarning):
        raise LimitError(f"{name} is past the limit of {MAX_PIXELS:,} pixels") from None
    except Image.UnidentifiedImageError:
        kinds = ", ".join(_FORMATS)
        cause = f"is damaged, or not one of {kinds}" if os.path.getsize(name) else "is empty"
        raise ImageError(f"{name} {cause}: replace or remove it") from None
    except (OSError, SyntaxError, ValueError, EOFError) as error:  # Decoders raise all four.
        cause = getattr(error, "strerror", None) or str(error)
        raise ImageError(f"{name} cannot be read: {cause}") from None


def _from_pillow(image: Image.Image, colour: bool, size: int | None, name: str) -> np.ndarray:
    _check_size(*image.size, size, name)
    if image.mode == "F" or image.mode.startswith("I"):  # Pillow's conversions would clip these.
        array = np.asarray(image)
        if image.mode == "I" and array.min() >= 0 and array.max() <= 65535:
            array = array.astype(np.uint16)
        if "transparency" in image.info:
            array = np.where(array == image.info["transparency"], BACKGROUND, array / 65535)
        return _from_array(array, colour, size, name)
    if image.has_transparency_data:
        return _from_array(np.asarray(image.convert("RGBA")), colour, size, name)
    if image.mode == "CMYK" and image.info.get("icc_profile"):
        image = _through_profile(image, name)
    if image.mode not in ("L", "RGB"):
        image = image.convert("RGB")
    if colour and size is None and image.mode == "RGB":
        return _normalized(np.asarray(image), 255)
    return _from_planes([image], 255, colour, size)


def _through_profile(image: Image.Image, name: str) -> Image.Image:
    from PIL import ImageCms

    inks, screen = io.BytesIO(image.info["icc_profile"]), ImageCms.createProfile("sRGB")
    try:
        return ImageCms.profileToProfile(image, inks, screen, outputMode="RGB") or image
    except ImageCms.PyCMSError:
        raise ImageError(f"{name} has a damaged colour profile: save it as RGB") from None


def _from_array(array: np.ndarray, colour: bool, size: int | None, name: str) -> np.ndarray:
    shape = _array_shape(array, size, name)
    white = _white(array, name)
    if size in (None, min(shape)) and array.shape[2:] == ((3,) if colour else ()):
        return _normalized(array, white)
    array = np.atleast_3d(array)
    if white == 255 and array.shape[2] == 3:
        return _from_pillow(Image.fromarray(array), colour, size, name)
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
    return _from_planes([Image.fromarray(plane) for plane in planes], white, colour, size)


def _array_shape(array: np.ndarray, size: int | None, name: str) -> tuple[int, int]:
    if not _is_one_image(array):
        raise ImageError(f"{name} has shape {array.shape}: give (H, W), (H, W, 3) or (H, W, 4)")
    _check_size(array.shape[1], array.shape[0], size, name)
    return array.shape[0], array.shape[1]


def _from_planes(
    images: Sequence[Image.Image], white: float, colour: bool, size: int | None
) -> np.ndarray:
    scaled = [np.asarray(plane) for image in images for plane in _rescale(image, size, colour)]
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


def _rescale(image: Image.Image, size: int | None, colour: bool) -> list[Image.Image]:
    """Give scaled planes in floating point, so that faint contrast is not rounded to 8 bits."""

    def planes(part: Image.Image) -> list[Image.Image]:
        bands = part.split() if colour and part.mode == "RGB" else [part]
        return [band if band.mode == "F" else band.convert("F") for band in bands]

    if size is None or size == min(image.size):
        return planes(image)
    width, height = image.size
    scaled = round(width * size / min(image.size)), round(height * size / min(image.size))
    # Box averages take a large image most of the way, in strips that stay in the processor's cache.
    across, down = int(width / scaled[0] / 3) or 1, int(height / scaled[1] / 3) or 1
    if across == down == 1:
        return [plane.resize(scaled, Image.Resampling.BICUBIC) for plane in planes(image)]
    step = down * max(1, _STRIP_PIXELS // (width * down))
    strips = [
        [np.asarray(plane.reduce((across, down))) for plane in planes(image.crop(box))]
        for box in ((0, top, width, min(top + step, height)) for top in range(0, height, step))
    ]
    return [
        Image.fromarray(np.vstack(parts)).resize(
            scaled, Image.Resampling.BICUBIC, (0, 0, width / across, height / down)
        )
        for parts in zip(*strips, strict=True)
    ]
