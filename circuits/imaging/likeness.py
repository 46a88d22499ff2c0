"""Finds pictures that are nearly the same: one at two contrasts or sizes, or frames of a video.

The **likeness** of two pictures is the correlation of their coarse gradients. Pixels themselves
would not do, since any two landscapes share a bright sky. Their **aligned likeness** is the
greatest that a small shift of one gives.
"""

from collections.abc import Iterator
from functools import lru_cache
from itertools import chain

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
#: A fifth of photographs are simple. If this share of a sample of the pictures is, they were drawn.
_DRAWN, _SAMPLE = 0.8, 2048
#: As shares of the side: the shifts that are tried, and where two pictures are then compared
_SHIFTS, _INTERIOR = np.arange(-8, 9) / 96, np.linspace(0.08, 0.92, 32)
#: Each picture is aligned with so many others, whose likeness once blurred is this or more.
_NEIGHBOURS, _RELATED = 4, 0.4
#: Of each cosine, in half cycles
_FREQUENCIES = np.hypot(*np.indices((_COSINES,) * 2))


def outline(thumbnail: np.ndarray) -> np.ndarray:
    """A unit vector whose product with another's is their likeness. A blank's is 0."""
    down, across = map(_cosines, thumbnail.shape)
    gradient = (down @ thumbnail @ across.T * _FREQUENCIES).ravel()
    norm = np.linalg.norm(gradient)
    return (gradient / (norm if norm > _BLANK else np.inf)).astype(np.float16)


def is_plain(outlines: np.ndarray) -> np.ndarray:
    """Whether a few cosines make each, as they make a grating or a bar and seldom a photograph."""
    return _PLAIN * (outlines.astype(np.float32) ** 4).sum(axis=1) > 1


def are_drawn(outlines: np.ndarray) -> bool:
    """Whether most are simple: plain, or with their gradient in as few places as a spot has."""
    from scipy.fft import idctn

    outlines = outlines[:: 1 + len(outlines) // _SAMPLE]
    spectra = outlines.reshape(-1, _COSINES, _COSINES).astype(np.float32)
    places = idctn(spectra, axes=(1, 2), norm="ortho").reshape(outlines.shape)
    return bool((is_plain(outlines) | is_plain(places)).mean() >= _DRAWN)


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
    # Round-off decides which way round a pair is found.
    pairs = np.sort(np.column_stack([forest.row, forest.col]))
    return pairs[np.argsort(forest.data, kind="stable")]


def copy_links(outlines: np.ndarray, least: float, aligned: float) -> np.ndarray:
    """The `links`, and then enough more to join those with an `aligned` likeness.

    Drawn stimuli are not aligned, since their place is one of their parameters.
    """
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    pairs, count = links(outlines, least), len(outlines)
    if are_drawn(outlines):
        return pairs
    blurred = outlines * np.exp(-((_FREQUENCIES.ravel() / 6) ** 2), dtype=np.float32)
    blurred /= np.linalg.norm(blurred, axis=1, keepdims=True).clip(_BLANK)
    rows = np.arange(count)
    while True:
        graph = coo_array((np.ones(len(pairs)), pairs.T), (count, count))
        sets = connected_components(graph, directed=False)[1]
        tried = rows[_neighbours(blurred[rows], sets[rows])]
        parts = np.array_split(tried, 1 + len(tried) // _PART)
        found = tried[np.concatenate([_aligned(*outlines[part.T]) for part in parts]) >= aligned]
        if not len(found):
            return pairs
        # A picture's nearest copies may have crowded out the others.
        pairs = np.vstack([pairs, found])
        rows = np.unique(pairs)


def _neighbours(blurred: np.ndarray, sets: np.ndarray) -> np.ndarray:
    """(pair, 2): each row with the few most like it that are in other sets."""
    found = []
    for part in chain.from_iterable(_partitions(blurred)):
        likeness = blurred[part] @ blurred[part].T * (sets[part, None] != sets[part])
        best = np.argpartition(-likeness, min(_NEIGHBOURS, len(part) - 1))[:, :_NEIGHBOURS]
        values = np.take_along_axis(likeness, best, axis=1)
        related = values >= _RELATED
        found.append((part[related.nonzero()[0]], part[best[related]], values[related]))
    first, second, likeness = map(np.concatenate, zip(*found, strict=True))
    once = np.unique(first * len(sets) + second, return_index=True)[1]
    order = once[np.lexsort((-likeness[once], first[once]))]
    rank = np.arange(len(order)) - np.searchsorted(first[order], first[order])
    return np.unique(np.sort(np.column_stack([first, second])[order[rank < _NEIGHBOURS]]), axis=0)


def _aligned(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """The aligned likeness of each pair of outlines. The two move by half of a shift each."""
    a, b = (x.reshape(-1, 1, _COSINES, _COSINES).astype(np.float32) for x in (first, second))
    places = _INTERIOR[:, None] + _SHIFTS[:, None, None] / 2
    forth = np.cos(np.pi * places * np.arange(_COSINES), dtype=np.float32)
    forth[..., 0] /= 2
    back = forth[::-1]

    def products(x: np.ndarray, y: np.ndarray, of_x: np.ndarray, of_y: np.ndarray) -> np.ndarray:
        """On (pair, shift down, shift across)."""
        overlaps = of_x.mT @ of_y
        return np.tensordot(x.mT @ overlaps @ y, overlaps, ((2, 3), (1, 2)))

    powers = products(a, a, forth, forth) * products(b, b, back, back)
    return (products(a, b, forth, back) / np.sqrt(powers.clip(_BLANK))).max(axis=(1, 2))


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
