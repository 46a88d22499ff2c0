"""Our saliency methods, and the baselines that they are set beside."""

from collections.abc import Callable, Sequence
from functools import partial
from importlib.util import find_spec
from typing import Any

import numpy as np

from v1circuits.errors import DataError, unknown
from v1circuits.imaging.resample import blur
from v1circuits.saliency import saliency_map

Method = Callable[[np.ndarray], np.ndarray]

REFERENCE = "spectral-residual-blurred"
_BLUR = 24  # pixels, about a degree in OSIE


def spectral_residual(image: np.ndarray) -> np.ndarray:
    """OpenCV's spectral residual (Hou & Zhang 2007), from RGB on 0..1."""
    bgr = (image[..., ::-1] * 255).round().astype(np.uint8)
    return _opencv_saliency().StaticSaliencySpectralResidual_create().computeSaliency(bgr)[1]


def centred_gaussian(image: np.ndarray) -> np.ndarray:
    """The bias to the centre alone, with σ a quarter of each side."""
    y, x = (np.exp(-8 * np.linspace(-0.5, 0.5, side) ** 2) for side in image.shape[:2])
    return np.outer(y, x)


def _ours(method: str, **options: Any) -> Method:
    return partial(saliency_map, method=method, **options)


ROWS: dict[str, Method] = {
    "rarity": _ours("rarity"),
    "self-resemblance": _ours("self-resemblance"),
    "self-resemblance-global": _ours("self-resemblance", surround=None),
    "self-resemblance-paper": _ours("self-resemblance", recipe="paper"),
    **{name: _ours(name) for name in ("itti", "nll", "rfd", "entropy")},
    "spectral-residual": spectral_residual,
    REFERENCE: lambda image: blur(spectral_residual(image), _BLUR),
    "centre": centred_gaussian,
}


def find_rows(names: Sequence[str] = ()) -> dict[str, Method]:
    """The rows of these names. By default, all that can run with what is installed."""
    for name in names:
        if name not in ROWS:
            raise DataError(unknown("method", name, ROWS))
        if _needs_opencv(name):
            _opencv_saliency()
    names = names or [name for name in ROWS if not _needs_opencv(name) or _has_opencv()]
    return {name: ROWS[name] for name in names}


def _needs_opencv(name: str) -> bool:
    return name.startswith("spectral-residual")


def _has_opencv() -> bool:
    """Whether OpenCV is installed with its contrib modules."""
    return bool(find_spec("cv2")) and hasattr(__import__("cv2"), "saliency")


def _opencv_saliency() -> Any:
    if not _has_opencv():
        raise DataError("spectral residual needs: pip install opencv-contrib-python-headless")
    return __import__("cv2").saliency
