"""Bring colours to sRGB, as a colour-managed viewer does. Little CMS does the arithmetic."""

import io
from functools import lru_cache
from typing import Any

import numpy as np
from PIL import Image

from v1circuits.errors import ImageError

# The x and y of white, red, green and blue.
_SRGB = (0.3127, 0.329, 0.64, 0.33, 0.3, 0.6, 0.15, 0.06)
# By their codes in ITU-T H.273. Players show television's other codes as they do sRGB.
_WIDE_GAMUTS = {
    9: (0.3127, 0.329, 0.708, 0.292, 0.17, 0.797, 0.131, 0.046),
    11: (0.314, 0.351, 0.68, 0.32, 0.265, 0.69, 0.15, 0.06),
    12: (0.3127, 0.329, 0.68, 0.32, 0.265, 0.69, 0.15, 0.06),
}
_GAMMAS = {5: 2.8, 8: 1.0, 17: 2.6}
_NEEDS_GRADING = {9: "logarithmic", 10: "logarithmic", 16: "HDR (PQ)", 18: "HDR (HLG)"}


def coded_profile(primaries: int, transfer: int, name: str) -> bytes | None:
    """The ICC profile that H.273's codes stand for, as in video and AVIF. None is sRGB."""
    if transfer in _NEEDS_GRADING:
        raise ImageError(
            f"{name} is {_NEEDS_GRADING[transfer]}, whose look depends on the screen: "
            "export it in standard dynamic range"
        )
    return _profile(_WIDE_GAMUTS.get(primaries, _SRGB), _GAMMAS.get(transfer))


def stated_profile(info: dict[Any, Any]) -> bytes | None:
    """The ICC profile in Pillow's `info`, or that of a PNG's gamma and primaries. None is sRGB."""
    if info.get("icc_profile") or "srgb" in info:
        return info.get("icc_profile")
    gamma = 1 / info["gamma"] if info.get("gamma") else None
    points = info.get("chromaticity")
    # Writers put 2.2 and rounded primaries for sRGB, and viewers take them so.
    usual = not points or len(points) != 8 or np.allclose(points, _SRGB, atol=0.002)
    return _profile(
        _SRGB if usual else points, gamma if gamma and abs(gamma - 2.2) > 0.03 else None
    )


def image_in_srgb(image: Image.Image, profile: bytes | None, name: str) -> Image.Image:
    """Convert an 8-bit image. One that is in sRGB already is returned as it is."""
    if not profile:
        return image
    mode = _mode(profile, Image.getmodebase(image.mode) == "L", image.mode == "CMYK", name)
    if mode is None:
        return image
    layers = image.convert("RGBA") if image.has_transparency_data else image
    shown = layers if layers.mode == mode else layers.convert(mode)
    if mode == "L":  # A table of 256 is quicker than the exact transform.
        ramp = Image.frombytes("L", (256, 1), bytes(range(256)))
        shown = shown.point(list(_transform(profile, mode).apply(ramp).getchannel("G").tobytes()))
    else:
        shown = _transform(profile, mode).apply(shown)
    if layers.mode == "RGBA":
        shown.putalpha(layers.getchannel("A"))
    return shown


def array_in_srgb(pixels: np.ndarray, profile: bytes | None, name: str) -> np.ndarray:
    """Convert uint16, or floats on 0..1, on (y, x, grey, RGB or RGBA), keeping their depth."""
    if not profile:
        return pixels
    mode = _mode(profile, bool((pixels[..., 1:3] == pixels[..., :1]).all()), False, name)
    if mode is None:
        return pixels
    import imagecodecs

    values = np.divide(pixels, 65535 if pixels.dtype.kind == "u" else 1, dtype=np.float32)
    given = (
        values[..., 0] if mode == "L" else np.broadcast_to(values[..., :3], (*values.shape[:2], 3))
    )
    shown = imagecodecs.cms_transform(
        np.ascontiguousarray(given),
        profile,
        imagecodecs.cms_profile("srgb"),
        colorspace="gray" if mode == "L" else "rgb",
        outcolorspace="rgb",
    )
    return np.dstack([shown.clip(0, 1), values[..., 3:]])


def _mode(profile: bytes, grey: bool, inks: bool, name: str) -> str | None:
    """The mode in which to apply a profile, or None if it changes nothing."""
    from PIL import ImageCms

    mode = {b"GRAY": "L", b"RGB ": "RGB", b"CMYK": "CMYK"}.get(profile[16:20])
    if profile[36:40] == b"acsp" and (
        mode is None or inks != (mode == "CMYK") or (mode == "L" and not grey)
    ):
        return None  # It is left from before a conversion, and viewers pass it over.
    try:
        return None if _is_srgb(profile, mode or "RGB") else mode
    except (ImageCms.PyCMSError, OSError):
        raise ImageError(f"{name} has a damaged colour profile: save it as sRGB") from None


@lru_cache(16)
def _transform(profile: bytes, mode: str) -> Any:
    from PIL import ImageCms

    screen = ImageCms.createProfile("sRGB")
    # Without its cache of one pixel, threads can share it. Its shortcut for grey is coarse.
    flags = ImageCms.Flags.NOCACHE | (ImageCms.Flags.NOOPTIMIZE if mode == "L" else 0)
    return ImageCms.buildTransform(
        io.BytesIO(profile), screen, mode, "RGB", flags=ImageCms.Flags(flags)
    )


@lru_cache(16)
def _is_srgb(profile: bytes, mode: str) -> bool:
    """sRGB has many profiles, which differ by rounding. Applying one would only add noise."""
    levels = np.arange(0, 256, 15, dtype=np.uint8)
    colours = np.stack(np.meshgrid(levels, levels, levels), axis=-1).reshape(1, -1, 3)
    probe = Image.fromarray(colours).convert(mode)
    shown = np.asarray(_transform(profile, mode).apply(probe), int)
    error = np.abs(shown - np.asarray(probe.convert("RGB")))
    # Beside a saturated channel, the rounding of the primaries moves a dark one by a few levels.
    return mode != "CMYK" and error.mean() < 0.5 and error.max() <= (1 if mode == "L" else 8)


@lru_cache(16)
def _profile(points: tuple[float, ...], gamma: float | None) -> bytes | None:
    if points == _SRGB and gamma is None:
        return None
    import imagecodecs

    x = np.linspace(0, 1, 4096, dtype=np.float32)
    curve = np.where(x < 0.04045, x / 12.92, ((x + 0.055) / 1.055) ** 2.4)
    white, *primaries = ([*points[i : i + 2], 1.0] for i in range(0, 8, 2))
    return imagecodecs.cms_profile(
        "rgb",
        whitepoint=white,
        primaries=[value for point in primaries for value in point],
        gamma=gamma,
        transferfunction=None if gamma else np.rint(curve * 65535).astype(np.uint16),
    )
