"""Groups of images that must not vouch for each other: copies, or views of one object."""

from typing import Any

import numpy as np

from v1circuits.imaging.likeness import are_drawn, copy_links

#: The likeness of near copies. Below it, handwritten digits of one class begin to join up.
NEAR = 0.95
#: The aligned likeness of near copies, which resampling lowers a little
_ALIGNED = 0.92
#: Images that make up this much of a class are what the class looks like.
_MOST_OF_A_CLASS = 0.8
#: Drawn pictures that make up this much of a class are trials of one of its few conditions.
#: Seven conditions or more are enough to hold some out.
_CONDITION = 0.15


def joined(first: Any, second: Any) -> np.ndarray:
    """Number the groups in which rows that share either key are together."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    a, b = (np.unique(keys, return_inverse=True)[1] for keys in (first, second))
    links = coo_array((np.ones(len(a)), (a, len(a) + b)), shape=(2 * len(a), 2 * len(a)))
    return np.unique(connected_components(links, directed=False)[1][a], return_inverse=True)[1]


def chains(count: int, pairs: np.ndarray, most: Any = np.inf) -> np.ndarray:
    """Number the groups that `pairs` of rows join in turn, while a group has at most `most`.

    That is one number, or one for each pair.
    """
    from scipy.cluster.hierarchy import DisjointSet

    linked = np.unique(pairs).tolist()
    sets, first = DisjointSet(linked), np.arange(count)
    for (a, b), limit in zip(pairs.tolist(), np.broadcast_to(most, len(pairs)), strict=True):
        if sets.subset_size(a) + sets.subset_size(b) <= limit:
            sets.merge(a, b)
    for members in sets.subsets():
        first[list(members)] = min(members)
    return np.unique(first, return_inverse=True)[1]


def near_copies(outlines: Any, labels: Any) -> tuple[np.ndarray | None, int]:
    """Group labelled pictures with their near copies, or give None. Count those that stay apart.

    Where most of a class would be one group, as gratings of one orientation are, its pictures
    stay apart. Their likeness is then the very thing to be learned. So it is with drawn stimuli in
    a few conditions, such as verniers at three places, since new trials repeat those conditions.
    """
    outlines = np.asarray(outlines)
    groups = chains(len(labels), copy_links(outlines, NEAR, _ALIGNED))
    share = _CONDITION if are_drawn(outlines) else _MOST_OF_A_CLASS
    typical = np.isin(groups, _holding(groups, labels, share)) & (np.bincount(groups)[groups] > 1)
    apart = np.where(typical, len(groups) + np.arange(len(groups)), groups)
    groups = np.unique(apart, return_inverse=True)[1]
    return groups if groups.max() + 1 < len(groups) else None, int(typical.sum())


def _holding(groups: np.ndarray, labels: Any, share: float) -> np.ndarray:
    """The groups that hold at least this share of some class."""
    classes = np.unique(labels, return_inverse=True)[1]
    (group, own), counts = np.unique([groups, classes], axis=1, return_counts=True)
    return group[counts >= share * np.bincount(classes)[own]]


def class_counts(groups: np.ndarray, classes: np.ndarray) -> np.ndarray:
    """Count the rows on (group, class). Both are numbered from 0."""
    counts = np.zeros((groups.max() + 1, classes.max() + 1), int)
    np.add.at(counts, (groups, classes), 1)
    return counts


def deal(groups: np.ndarray, classes: np.ndarray, folds: int, lots: np.ndarray) -> np.ndarray:
    """Give each row a fold, with groups whole and each class spread as evenly as they allow.

    `lots` has a number for each group, which orders those that are alike.
    """
    counts = class_counts(groups, classes)
    shares, spread = counts / counts.sum(axis=0), np.count_nonzero(counts, axis=0)
    rarest = np.where(counts > 0, spread, len(counts)).min(axis=1)
    held, fold_of = np.zeros((folds, counts.shape[1])), np.zeros(len(counts), int)
    # Classes with few groups go first, while every fold is still open to them.
    for group in np.lexsort((lots, -counts.sum(axis=1), rarest)):
        fold_of[group] = np.lexsort((held.sum(axis=1), held @ (shares[group] / spread)))[0]
        held[fold_of[group]] += shares[group]
    return fold_of[groups]


def validation_keys(copies: Any, groups: np.ndarray | None, labels: np.ndarray) -> Any:
    """What a readout holds out together while it chooses its strength.

    A group that holds all of a class cannot be held out, since nothing would be left to learn
    that class from. There, only copies go together.
    """
    if groups is None:
        return copies
    keys = joined(copies, groups)
    sole = np.isin(keys, _holding(keys, labels, 1))
    return np.where(sole, keys.max() + 1 + np.unique(copies, return_inverse=True)[1], keys)
