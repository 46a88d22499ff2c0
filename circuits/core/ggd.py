"""The generalized Gaussian distribution (eq. 1), and estimates of its scale and shape."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from v1circuits.core.formula import count_of, parse
from v1circuits.errors import DataError, unknown

#: The article's shape, and the hyper-parameters of its prior on the scale.
BETA, ETA, NU = 0.5, 1.0, 1e-3
#: Eq. 2, for a pool whose input u sums ``|x| ** beta``.
MAP_POOL = "beta * (u + nu) / (count(u) + eta)"
METHODS = ("map", "moments", "likelihood")
_SHAPES = (0.05, 20.0)


class GGD(NamedTuple):
    """A generalized Gaussian, whose density falls as ``exp(-(|x| / alpha) ** beta)`` (eq. 1).

    Attributes
    ----------
    alpha : float
        The scale, in the units of x.
    beta : float
        The shape: 2 is Gaussian, 1 is Laplacian, and the default is the article's 0.5.
    """

    alpha: float
    beta: float = BETA

    def log_density(self, x: ArrayLike) -> np.ndarray:
        """Give the natural logarithm of the density.

        Parameters
        ----------
        x : array_like
            Filter responses.

        Returns
        -------
        ndarray
            Of the same shape as `x`.

        Examples
        --------
        >>> round(float(np.exp(GGD(alpha=1, beta=1).log_density(0))), 6)
        0.5
        """
        constant = math.log(2 * self.alpha / self.beta) + math.lgamma(1 / self.beta)
        return -((np.abs(x) / self.alpha) ** self.beta) - constant


def tally(u: np.ndarray) -> np.ndarray:
    """All that eq. 2 needs of some responses. The tallies of several images add up.

    Parameters
    ----------
    u : ndarray, shape (..., response)
        ``|x| ** beta``.

    Returns
    -------
    ndarray, shape (..., 2)
        Their total and their count.
    """
    return np.stack(np.broadcast_arrays(u.sum(axis=-1), u.shape[-1]), axis=-1, dtype=float)


def map_pool(tallies: np.ndarray, beta: float, eta: float = ETA, nu: float = NU) -> Any:
    """Eq. 2: ``alpha ** beta``, for each of the `tallies` that `tally` gave."""
    total, count = np.moveaxis(tallies, -1, 0)
    values = {"u": total, count_of("u"): count, "beta": beta, "eta": eta, "nu": nu}
    return parse(MAP_POOL).evaluate(values)


def fit_ggd(x: ArrayLike, method: str = "map", beta: float | None = None) -> GGD:
    """Fit a GGD to filter responses.

    Parameters
    ----------
    x : array_like
        Finite responses of any shape, taken as one sample.
    method : {"map", "moments", "likelihood"}
        "map" is eq. 2, "moments" matches the means of ``|x|`` and of ``x ** 2``, and "likelihood"
        is maximum likelihood.
    beta : float, optional
        A shape to keep fixed, from 0.05 to 20. By default "map" takes the article's 0.5, and the
        others estimate it within that range.

    Returns
    -------
    GGD
        The scale and the shape.

    Examples
    --------
    >>> x = np.random.default_rng(0).laplace(scale=2, size=100_000)
    >>> [round(value, 1) for value in fit_ggd(x, "likelihood")]
    [2.0, 1.0]
    """
    if method not in METHODS:
        raise DataError(unknown("method", method, METHODS))
    size = np.abs(np.asarray(x, dtype=float)).ravel()
    if size.size == 0 or not np.isfinite(size).all():
        raise DataError("a GGD is fitted to one finite response or more")
    if beta is not None and not _SHAPES[0] <= beta <= _SHAPES[1]:
        raise DataError(f"beta must lie between {_SHAPES[0]} and {_SHAPES[1]}, not {beta!r}")
    if method == "map":
        beta = beta or BETA
        return GGD(float(map_pool(tally(size**beta), beta) ** (1 / beta)), beta)
    unit = size.mean()
    if unit == 0:
        raise DataError(f"every response is 0, so {method!r} finds no scale: use 'map'")
    size = size / unit
    log_power = math.log(np.mean(size**2))

    def fitted(shape: float) -> GGD:
        if method == "moments":
            return GGD(math.exp(math.lgamma(1 / shape) - math.lgamma(2 / shape)), shape)
        return GGD(map_pool(tally(size**shape), shape, 0, 0) ** (1 / shape), shape)

    def misfit(log_shape: float) -> float:
        b = math.exp(log_shape)
        if method == "moments":
            return (
                math.lgamma(1 / b) + math.lgamma(3 / b) - 2 * math.lgamma(2 / b) - log_power
            ) ** 2
        return 1 / b - float(fitted(b).log_density(0.0))

    if beta is None:
        from scipy.optimize import minimize_scalar

        beta = math.exp(minimize_scalar(misfit, bounds=np.log(_SHAPES), method="bounded").x)
    return GGD(float(fitted(beta).alpha * unit), beta)
