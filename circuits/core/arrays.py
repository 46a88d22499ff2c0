"""What lets one text of array code serve NumPy and any library of the array API standard."""

from __future__ import annotations

from typing import Any, TypeAlias

import numpy as np

#: An array of any such library.
Array: TypeAlias = Any
_NUMPY = np.ndarray, np.generic, float, int


def namespace(array: Array) -> Any:
    """The module whose functions take `array`."""
    if isinstance(array, _NUMPY):
        return np
    from array_api_compat import array_namespace

    return array_namespace(array)


def beside(like: Array, values: Any, dtype: Any = None) -> Array:
    """`values` as an array of `like`'s library and device, and by default of its dtype.

    One that is of that library already keeps its gradient.
    """
    dtype = like.dtype if dtype is None else dtype
    if isinstance(like, _NUMPY):
        return np.asarray(values, dtype)
    xp = namespace(like)
    if isinstance(values, _NUMPY):
        return xp.asarray(np.array(values), dtype=dtype, device=like.device)
    return xp.astype(values, dtype, copy=False)


def take(array: Array, indices: np.ndarray, axis: int) -> Array:
    """The entries along an axis that a flat NumPy array names."""
    xp = namespace(array)
    return xp.take(array, beside(array, indices, xp.int64), axis=axis % array.ndim)


def where(mask: np.ndarray, array: Array, other: float) -> Array:
    """`array` where a NumPy mask is set, and the number `other` elsewhere."""
    xp = namespace(array)
    return xp.where(beside(array, mask, xp.bool), array, beside(array, other))


def reshaped(array: Array, axes: int, *shape: int) -> Array:
    """`array` with its last `axes` axes given another `shape`. Batch axes stay."""
    shape = (*array.shape[: array.ndim - axes], *shape)
    return (
        array.reshape(shape)
        if type(array) is np.ndarray
        else namespace(array).reshape(array, shape)
    )
