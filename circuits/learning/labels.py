"""Check the labels that come with training images."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from v1circuits.errors import DataError


class NoClasses(DataError):
    """A rule asked for each image's class, and there are none."""


def checked_labels(labels: Any, images: Sequence[Any]) -> np.ndarray:
    """Give the labels as an array with a row for each image, and name any that is missing.

    Rows of several values, such as an encoding model's voxels, are no classes, and go unchecked.
    """
    if isinstance(labels, Sequence) and any(label is np.ma.masked for label in labels):
        # NumPy would turn these into numbers.
        labels = [None if label is np.ma.masked else label for label in labels]
    array = np.asarray(labels)
    if array.shape[:1] != (len(images),):
        raise DataError(
            f"{len(images)} images have labels of shape {array.shape}: give one for each"
        )
    if array.ndim > 1:
        return array
    # As objects, since NumPy writes a NaN among names as "nan", and forgets a mask.
    items = labels.tolist() if np.ma.isMaskedArray(labels) else np.asarray(labels, object).tolist()
    missing = [row for row, label in enumerate(items) if _is_missing(label, images[row])]
    if missing:
        row, image = missing[0], images[missing[0]]
        file = f", {os.fspath(image)}" if isinstance(image, str | os.PathLike) else ""
        raise DataError(
            f"some labels are missing ({len(missing)} of {len(items)}), first in row {row} "
            f"(counting from 0{file}), which holds {items[row]!r}: give each a name or a number"
        )
    array = np.array(array.tolist())  # Columns of Python objects become text.
    if array.dtype.kind == "O" or array.ndim > 1:
        raise DataError(f"labels must be names or numbers, not such as {items[0]!r:.60}")
    return array


def _is_missing(label: Any, image: Any) -> bool:
    if isinstance(label, bytes):
        label = label.decode(errors="replace")
    if isinstance(label, str):
        if label in ("nan", "<NA>"):  # A gap that was turned into text, unless a folder bears it.
            return not (isinstance(image, str | os.PathLike) and label in Path(image).parts)
        return not label.strip()
    try:
        return label is None or label is np.ma.masked or bool(np.any(label != label))
    except TypeError:  # pandas' NA is neither true nor false.
        return True
