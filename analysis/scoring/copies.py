"""The groups in which stimuli are held out, so that none is predicted from a copy of itself."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from v1circuits.analysis.recordings import Recordings
from v1circuits.analysis.scoring.fields import Maps
from v1circuits.errors import ImageError, LimitError
from v1circuits.imaging.images import image_digest, thumbnail
from v1circuits.imaging.likeness import copy_links, is_plain, links, outline
from v1circuits.learning.groups import NEAR, chains

MAX_STIMULI = 30_000
#: One fold to test on, one to validate on and one to train on.
LEAST_FOLDS = 3
#: Looser than a classifier's, since a neuron's response outlasts larger changes, and pictures
#: that are joined by mistake have no class to take with them.
_ALIKE, _ALIGNED = 0.7, 0.85
#: Different stimuli may well agree in this many numbers, such as a code for their class.
_FEW = 16
#: Maps are compared in this many sums of their values, if they have a quarter as many.
_SUMS = 256


def group_numbers(data: Recordings, keys: Sequence[Any] | None = None) -> np.ndarray:
    """Numbered from 0 as they first come. Copies of a stimulus all join the group of the first.

    Copies are known by their images, or else by being equal in `keys`.
    """
    count = _counted(data)
    keys = [_digest(stimulus) for stimulus in data.images] or keys or range(count)
    names = range(count) if data.groups is None else data.groups
    first: dict[Any, Any] = {}
    numbers: dict[Any, int] = {}
    joined = (first.setdefault(key, name) for key, name in zip(keys, names, strict=True))
    return np.array([numbers.setdefault(name, len(numbers)) for name in joined])


def held_together(data: Recordings, folds: int, maps: Callable[[], Maps]) -> np.ndarray:
    """The user's groups or, with none, sets of near copies. With no pictures, `maps` show those."""
    if not data.images:
        return _by_maps(data, maps(), folds)
    groups = group_numbers(data)
    if data.groups is not None:
        return groups
    firsts = np.unique(groups, return_index=True)[1]
    found = [_outline(data.images[k]) for k in firsts]
    if any(own is None for own in found):
        return _by_maps(data, maps(), folds)
    return alike(np.array(found), folds)[groups]


def alike(outlines: np.ndarray, folds: int) -> np.ndarray:
    """Number the sets of near copies. One of plain patterns is no larger than a fold."""
    pairs = copy_links(outlines, _ALIKE, _ALIGNED)
    # Gratings or spots in fine steps are one chain, and a third of a tuning curve is too much to
    # predict from the rest.
    parts = np.where(is_plain(outlines)[pairs].any(axis=1), folds, LEAST_FOLDS)
    return chains(len(outlines), pairs, len(outlines) / parts)


def _by_maps(data: Recordings, maps: Maps, folds: int) -> np.ndarray:
    keys, sums = [], np.zeros((_counted(data), _SUMS))
    width = sum(own.values[0].size for own in maps.maps)
    signs = np.random.default_rng(0).choice([-1.0, 1.0], width)
    for k in range(len(maps)):
        row = np.concatenate([own.values[k].ravel() for own in maps.maps])
        keys.append(_digest(row) if len(np.unique(row)) > _FEW else k)
        if isinstance(keys[-1], str):
            sums[k] = np.bincount(np.arange(width) % _SUMS, signs * (row - row.mean()), _SUMS)
    groups = group_numbers(data, keys)
    if data.groups is not None or 4 * width < _SUMS:
        return groups
    sums = sums[np.unique(groups, return_index=True)[1]]
    varied = sums.any(axis=1, keepdims=True)
    sums = varied * (sums - sums.sum(axis=0) / max(varied.sum(), 1))
    norms = np.linalg.norm(sums, axis=1, keepdims=True)
    pairs = links(sums / np.where(norms > 0, norms, 1), NEAR)
    return chains(len(sums), pairs, len(sums) / folds)[groups]


def _counted(data: Recordings) -> int:
    if (count := data.counts.shape[1]) > MAX_STIMULI:
        raise LimitError(f"{count:,} stimuli are past a score's limit of {MAX_STIMULI:,}")
    return count


def _outline(stimulus: Any) -> np.ndarray | None:
    """None for signals, which may be any numbers in any shape."""
    if isinstance(stimulus, Mapping):
        return None
    try:
        return outline(thumbnail(stimulus))
    except (ImageError, LimitError):
        if isinstance(stimulus, np.ndarray):
            return None
        raise


def _digest(stimulus: Any) -> Any:
    if isinstance(stimulus, Mapping):  # A signal for each input
        return tuple(image_digest(np.asarray(signal)) for signal in stimulus.values())
    return image_digest(stimulus)
