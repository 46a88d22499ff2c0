"""A recognition task that needs no data: shapes in clutter."""

from __future__ import annotations

import numpy as np
from PIL import Image, ImageDraw

from v1circuits.analysis.stimuli.patterns import noise

_TURN = np.linspace(0, 2 * np.pi, 60, endpoint=False)


def _polygon(radii: list[float], repeats: int) -> np.ndarray:
    count = len(radii) * repeats
    return np.tile(radii, repeats) * np.exp(2j * np.pi * (np.arange(count) / count - 0.25))


#: Outlines, as complex points within the unit circle.
SHAPES = {
    "triangle": _polygon([1], 3),
    "diamond": _polygon([1], 4),
    "disc": _polygon([0.8], 60),
    "star": _polygon([1, 0.42], 5),
    "cross": np.outer(1j ** np.arange(4), [0.9 - 0.28j, 0.9 + 0.28j, 0.28 + 0.28j]).ravel(),
    "heart": 0.9 * np.sin(_TURN) ** 3
    - 1j * np.cos(np.outer(_TURN, [1, 2, 3, 4])) @ np.array([13, -5, -2, -1]) / 18,
}


def shapes(count: int, seed: int = 0, size: int = 140) -> tuple[np.ndarray, np.ndarray]:
    """`count` grey images of each of the `SHAPES`, and their labels.

    Each is light or dark, at its own place, size and tilt, under pink noise.
    """
    rng = np.random.default_rng(seed)
    labels = np.repeat(list(SHAPES), count)
    images = np.empty((len(labels), size, size), np.float32)
    for image, label in zip(images, labels, strict=True):
        figure = _figure(label, size, rng)
        clutter = noise(size, contrast=0.5, slope=1, seed=int(rng.integers(2**31)))
        image[:] = np.clip(clutter + figure, 0, 1)
    return images, labels


def shapes_scene(seed: int = 0, size: int = 140) -> tuple[np.ndarray, np.ndarray]:
    """One of each of the `SHAPES` in a field of pink noise, and their labels on (row, column).

    Each lies in a square of the `size` that `shapes` draws, and there are 2 × 3 of those.
    """
    rng = np.random.default_rng([seed, 1])
    labels = rng.permutation(list(SHAPES)).reshape(2, 3)
    figures = np.block([[_figure(label, size, rng) for label in row] for row in labels])
    clutter = noise((2 * size, 3 * size), contrast=0.5, slope=1, seed=int(rng.integers(2**31)))
    return np.clip(clutter + figures, 0, 1).astype(np.float32), labels


def _figure(label: str, size: int, rng: np.random.Generator) -> np.ndarray:
    """What one shape adds to its ground."""
    pose = rng.uniform(0.25, 0.36) * np.exp(1j * np.radians(rng.uniform(-15, 15)))
    outline = 2 * size * (SHAPES[label] * pose + complex(*rng.uniform(0.4, 0.6, 2)))
    canvas = Image.new("L", (2 * size, 2 * size))
    ImageDraw.Draw(canvas).polygon([(point.real, point.imag) for point in outline], fill=255)
    return np.asarray(canvas.reduce(2)) / 255 * rng.choice([-1, 1]) * rng.uniform(0.15, 0.3)
