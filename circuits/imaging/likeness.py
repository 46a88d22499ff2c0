"""Finds pictures that are nearly the same: one at two contrasts or sizes, or frames of a video.

The **likeness** of two pictures is the correlation of their coarse gradients. Pixels themselves
would not do, since any two landscapes share a bright sky.
"""

from collections.abc import Iterator
from functools import lru_cache

import numpy as np

#: Cosines along each side. The finest has 7.5 cycles.
_COSINES = 16
#: A gradient this faint is round-off.
_BLANK = 1e-5
#: Gratings and bars spread over 1 to 20 cosines, and most photographs over 30 to 90.
_PLAIN = 25
#: Every pair is compared among as many as the first. Among more, those in parts of the second are.
_ALL_PAIRS, _PART = 2048, 256
#: Each cuts the pictures into parts afresh. Among 500,000, a pair with a likeness of 0.95 is
#: together in at least one of them 99 times in 100.
_TREES = 16


def outline(thumbnail: np.ndarray) -> np.ndarray:
    """A unit vector whose product with another's is their likeness. A blank's is 0."""
    down, across = map(_cosines, thumbnail.shape)
    gradient = (down @ thumbnail @ across.T * np.hypot(*np.indices((_COSINES,) * 2))).ravel()
    norm = np.linalg.norm(gradient)
    return (gradient / (norm if norm > _BLANK else np.inf)).astype(np.float16)


def is_plain(outlines: np.ndarray) -> np.ndarray:
    """Whether a few cosines make each, as they make a grating or a bar and seldom a photograph."""
    return _PLAIN * (outlines.astype(np.float32) ** 4).sum(axis=1) > 1


def is_simple(outlines: np.ndarray) -> np.ndarray:
    """Whether each is plain, or has its gradient in as few places, as a vernier or a spot has."""
    from scipy.fft import idctn

    spectra = outlines.reshape(-1, _COSINES, _COSINES).astype(np.float32)
    places = idctn(spectra, axes=(1, 2), norm="ortho").reshape(outlines.shape)
    return is_plain(outlines) | is_plain(places)


@lru_cache(maxsize=256)
def _cosines(side: int) -> np.ndarray:
    return np.cos(np.pi * np.outer(np.arange(_COSINES), np.arange(side) + 0.5) / side) / side


def links(outlines: np.ndarray, least: float) -> np.ndarray:
    """(link, 2): enough pairs to join all with a likeness of `least`, the most alike first."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import minimum_spanning_tree

    count = len(outlines)
    forest = coo_array((count, count))
    for parts in _partitions(outlines):
        found = [(forest.data, forest.row, forest.col)]
        for part in parts:
            own = outlines[part].astype(np.float32)
            likeness = np.triu(own @ own.T, 1)
            if likeness.max() >= least:
                # A distance of 0 would be no link.
                tree = minimum_spanning_tree((2 - likeness) * (likeness >= least)).tocoo()
                found.append((tree.data, part[tree.row], part[tree.col]))
        distance, first, second = map(np.concatenate, zip(*found, strict=True))
        _, once = np.unique(first.astype(np.int64) * count + second, return_index=True)
        graph = coo_array((distance[once], (first[once], second[once])), (count, count))
        forest = minimum_spanning_tree(graph).tocoo()
    return np.column_stack([forest.row, forest.col])[np.argsort(forest.data, kind="stable")]


def _partitions(outlines: np.ndarray) -> Iterator[list[np.ndarray]]:
    """Rows in small parts, by halving them along random directions, which seldom parts a pair."""
    count, rng = len(outlines), np.random.default_rng(0)
    if count <= _ALL_PAIRS:
        yield [np.arange(count)]
        return
    depth = int(np.ceil(np.log2(count / _PART)))
    directions = rng.normal(size=(outlines.shape[1], _TREES * depth)).astype(np.float32)
    places = np.empty((count, _TREES * depth), np.float16)
    for start in range(0, count, _ALL_PAIRS):
        places[start : start + _ALL_PAIRS] = outlines[start : start + _ALL_PAIRS] @ directions
    for tree in np.split(places.T, _TREES):
        parts = [np.arange(count)]
        for along in tree:
            ordered = (part[np.argsort(along[part].astype(np.float32))] for part in parts)
            parts = [half for part in ordered for half in np.array_split(part, 2)]
        yield parts
