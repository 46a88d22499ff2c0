"""What the cells should compute, from `scipy.stats.gennorm` and numerical integration.

Each quantity follows its definition in Table 1's second column, and never the simplified form in
the third, which is what the circuits are wired from. Nothing here imports the circuits.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy import integrate, optimize, special, stats


class Densities(NamedTuple):
    """The statistics of filter responses. Scales are numbers, or arrays that broadcast to them."""

    beta: float
    alpha: Any = None
    alpha_target: Any = None
    alpha_null: Any = None
    prior: float = 0.5


Quantity = Callable[[Any, Densities], Any]


def surprise(x: Any, alpha: Any, beta: float) -> np.ndarray:
    # `logpdf` wraps this hook, and copies beta to every cell: too slow for a hundred classes.
    with np.errstate(all="ignore"):
        return np.log(alpha) - stats.gennorm._logpdf(np.divide(x, alpha, dtype=float), beta)


def nll(x: Any, densities: Densities) -> np.ndarray:
    return surprise(x, densities.alpha, densities.beta)


def rfd(x: Any, densities: Densities) -> np.ndarray:
    """The posterior of a flat density of 1, against the GGD."""
    return 1 / (1 + stats.gennorm.pdf(x, densities.beta, scale=densities.alpha))


def llr(x: Any, densities: Densities) -> np.ndarray:
    return surprise(x, densities.alpha_null, densities.beta) - surprise(
        x, densities.alpha_target, densities.beta
    )


def _log_posteriors(x: Any, densities: Densities) -> np.ndarray:
    """Bayes's rule, for the null class and then the target."""
    null = np.log1p(-densities.prior) - surprise(x, densities.alpha_null, densities.beta)
    target = np.log(densities.prior) - surprise(x, densities.alpha_target, densities.beta)
    return special.log_softmax(np.broadcast_arrays(null, target), axis=0)


def posterior(x: Any, densities: Densities) -> np.ndarray:
    return np.exp(_log_posteriors(x, densities)[1])


def information(x: Any, densities: Densities) -> np.ndarray:
    """Eq. 4."""
    null, target = np.exp(_log_posteriors(x, densities))
    return special.rel_entr(null, 1 - densities.prior) + special.rel_entr(target, densities.prior)


def llrc(x: Any, densities: Densities) -> np.ndarray:
    """Eq. 5."""
    null, target = _log_posteriors(x, densities)
    return np.where(target >= null, (target - null) / 2, 0.0)


def ic(x: Any, densities: Densities) -> np.ndarray:
    """Eq. 6."""
    null, target = _log_posteriors(x, densities)
    return np.where(target >= null, information(x, densities), 0.0)


SIMPLE: dict[str, Quantity] = {
    f.__name__: f for f in (nll, rfd, llr, posterior, information, llrc, ic)
}
#: What each risk averages.
RISKS = {"enll": "nll", "ellr": "llr", "mi": "information", "ec-llr": "llrc", "ec-mi": "ic"}


def map_scale(total: Any, count: Any, beta: float, eta: float, nu: float) -> np.ndarray:
    """The most probable alpha, given the `total` of |x| ** beta over `count` responses.

    The posterior of alpha ** -beta is a gamma distribution, and this is its mode.
    """
    shape, rate = 1 + (count + eta) / beta, total + nu
    return ((shape - 1) / rate) ** (-1 / beta)


def searched_scale(x: np.ndarray, beta: float, eta: float, nu: float) -> float:
    """The same alpha with no closed form: the peak of likelihood times prior, found by search."""

    def improbability(log_alpha: float) -> float:
        prior = stats.gamma.logpdf(np.exp(-beta * log_alpha), 1 + eta / beta, scale=1 / nu)
        return surprise(x, np.exp(log_alpha), beta).sum() - prior

    return float(np.exp(optimize.minimize_scalar(improbability, (-5, 5), tol=1e-12).x))


def expectation(function: Callable[[np.ndarray], np.ndarray], alpha: float, beta: float) -> float:
    """The mean of an even function of a GGD variable, by Simpson's rule over log |x|."""
    log_x = np.linspace(-25, np.log(60) / beta, 40_001) + np.log(alpha)
    x = np.exp(log_x)
    density = 2 * x * stats.gennorm.pdf(x, beta, scale=alpha)
    return float(integrate.simpson(density * function(x), x=log_x))


def mixture_mean(function: Callable[[np.ndarray], np.ndarray], densities: Densities) -> float:
    """The mean over both classes, each weighed by its prior."""
    target = expectation(function, densities.alpha_target, densities.beta)
    null = expectation(function, densities.alpha_null, densities.beta)
    return densities.prior * target + (1 - densities.prior) * null


def _mixture_surprise(x: np.ndarray, densities: Densities) -> np.ndarray:
    return -np.logaddexp(
        np.log(densities.prior) - surprise(x, densities.alpha_target, densities.beta),
        np.log1p(-densities.prior) - surprise(x, densities.alpha_null, densities.beta),
    )


def risk(name: str, densities: Densities) -> float:
    """What a complex cell should tend to as it pools more responses.

    For "enll" these come from the GGD of `alpha`, and for the others from the two classes' mixture.
    """

    def entropy(alpha: float) -> float:
        return float(stats.gennorm.entropy(densities.beta, scale=alpha))

    def divergence(alpha: float) -> float:
        """Eq. 11, from the mixture to one class."""
        return mixture_mean(
            lambda x: surprise(x, alpha, densities.beta) - _mixture_surprise(x, densities),
            densities,
        )

    if name == "enll":
        return entropy(densities.alpha)
    if name == "ellr":  # eq. 12
        return divergence(densities.alpha_null) - divergence(densities.alpha_target)
    if name == "mi":  # H(X) - H(X | Y)
        whole = mixture_mean(lambda x: _mixture_surprise(x, densities), densities)
        target, null = entropy(densities.alpha_target), entropy(densities.alpha_null)
        return whole - densities.prior * target - (1 - densities.prior) * null
    return mixture_mean(lambda x: SIMPLE[RISKS[name]](x, densities), densities)


def bayes_error(densities: Densities) -> float:
    """The least error rate of any decision from one response."""
    return mixture_mean(lambda x: np.exp(_log_posteriors(x, densities).min(axis=0)), densities)


def draw(
    densities: Densities, shape: Any, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Responses from the two classes' mixture, and whether each came from the target."""
    is_target = rng.random(shape) < densities.prior
    scale = np.where(is_target, densities.alpha_target, densities.alpha_null)
    return scale * stats.gennorm.rvs(densities.beta, size=shape, random_state=rng), is_target
