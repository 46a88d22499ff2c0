"""Images that show nothing: blank fields, noise and gratings. A model learns to tell them."""

from itertools import chain, cycle

import numpy as np

from v1circuits.recognition.attention.lessons import photograph

_BLANKS, _NOISES, _GRATINGS = 6, 24, 18
_MILD = 0.08
#: Changes of a blank ground, and the contrast below which it shows through an object
_GROUNDS, _FAINT = (-0.03, 0.03, -0.12, 0.12), 0.02
#: Of each noise's amplitude spectrum, in turn. Half is pink, which is the most like a photograph.
#: None is blurred, as a small image of white noise is once it is enlarged.
_SLOPES = 0.0, 1.0, 1.5, 1.0, None, 1.0, 0.0, 1.0


def null_images(shape: tuple[int, int]) -> tuple[list[np.ndarray], np.ndarray]:
    """Give the same few images at one size, and each one's kind: 1, 2 or 3, as in `NULLS`."""
    rng = np.random.default_rng(0)
    colours = [*np.linspace(0, 1, _BLANKS - 2), [0.8, 0.3, 0.2], [0.2, 0.5, 0.8]]
    drawn = chain(
        (np.full((*shape, 3), colour) for colour in colours),
        (_noise(shape, turn, rng) for turn in range(_NOISES)),
        (_grating(shape, turn, rng) for turn in range(_GRATINGS)),
    )
    images = [np.round(255 * image.clip(0, 1)).astype(np.uint8) for image in drawn]
    return images, np.repeat([1, 2, 3], [_BLANKS, _NOISES, _GRATINGS])


def noisy(images: list[np.ndarray]) -> list[np.ndarray]:
    """Add noise that leaves each picture plain to see, and so leaves a blank as it is."""
    rng, made = np.random.default_rng(0), []
    for image, strength in zip(images, cycle((1.0, 0.3, 0.6))):
        deviation = strength * min(float(image.std(axis=(0, 1)).mean()), _MILD)
        noise = rng.standard_normal((*image.shape[:2], 1), np.float32)
        made.append((image + deviation * noise).clip(0, 1))
    return made


def on_grounds(images: list[np.ndarray], ground: np.ndarray) -> list[np.ndarray]:
    """Move objects off their blank `ground`: to darker and lighter ones, then to photographs."""
    rng, made = np.random.default_rng(0), []
    blanks = [ground + step for step in np.resize(_GROUNDS, len(images)).tolist()]
    photographs = [photograph(image.shape[:2], rng) for image in images]
    for image, other in zip(2 * images, blanks + photographs, strict=True):
        opacity = np.abs(image - ground).max(axis=2, keepdims=True) / _FAINT
        behind = 1 - opacity.clip(0, 1)
        made.append((image + behind * (other - ground)).clip(0, 1).astype(np.float32))
    return made


def _noise(shape: tuple[int, int], turn: int, rng: np.random.Generator) -> np.ndarray:
    """White, pink or brown, from faint to clipped. Some is in colour, and some is blurred."""
    channels = 3 if turn % 5 == 1 else 1
    cycles = np.hypot(np.fft.fftfreq(shape[0])[:, None], np.fft.rfftfreq(shape[1])) * min(shape)
    if (slope := _SLOPES[turn % len(_SLOPES)]) is None:
        amplitude = np.exp(-((cycles / (turn + 12)) ** 2))
    else:
        amplitude = np.maximum(cycles, 1) ** -slope
    white = rng.standard_normal((channels, *shape))
    noise = np.fft.irfft2(np.fft.rfft2(white) * amplitude, shape)
    contrast = 0.01 + 0.35 * (1 - (turn + 1) / _NOISES) ** 1.5
    noise = rng.uniform(0.4, 0.6) + noise * contrast / max(noise.std(), 1e-9)
    return noise[0] if channels == 1 else np.moveaxis(noise, 0, -1)


def _grating(shape: tuple[int, int], turn: int, rng: np.random.Generator) -> np.ndarray:
    """From 2 to 40 cycles, at six orientations. Some are square waves, and some are in a window."""
    y, x = (np.indices(shape) - np.reshape(shape, (2, 1, 1)) / 2) / min(shape)
    angle, cycles = np.radians((0, 90, 45, 135, 20, 110)[turn % 6]), 2 * 20 ** (turn / _GRATINGS)
    wave = np.sin(2 * np.pi * (cycles * (x * np.cos(angle) + y * np.sin(angle)) + rng.random()))
    if turn % 5 == 0:
        wave = np.sign(wave)
    elif turn % 5 == 3:
        wave *= np.exp(-(x**2 + y**2) / (2 * 0.17**2))
    return 0.5 + rng.uniform(0.1, 0.5) * wave
