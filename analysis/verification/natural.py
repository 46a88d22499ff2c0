"""How well the GGD fits the Gabor responses of real images, with beta estimated."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy import stats

from v1circuits.analysis.verification.checks import Check
from v1circuits.backends.fast import Program
from v1circuits.core.ggd import BETA, GGD, fit_ggd
from v1circuits.errors import ImageError
from v1circuits.models.cells import THRESHOLD, cell
from v1circuits.spec.parts import Input

_SAMPLES, _SIZE = 5000, 140


class ImageFit(NamedTuple):
    """One image's responses, at 140 pixels and four orientations, and the GGDs that fit them.

    Attributes
    ----------
    name : str
        The image's name.
    responses : ndarray (sample,)
        A sample of those that are not blank.
    blank : float
        The share of responses that are 0 but for round-off. No density can fit these.
    fits : dict of str to GGD
        The most likely GGD with beta "estimated", at the "article"'s 0.5, and "gaussian".
    distances : dict of str to float
        For each fit, the largest gap between its distribution function and the sample's.
    """

    name: str
    responses: np.ndarray
    blank: float
    fits: dict[str, GGD]
    distances: dict[str, float]


def fit_images(images: Iterable[tuple[str, Any]], seed: int = 0) -> list[ImageFit]:
    """Fit each of some (name, image) pairs."""
    filters = Program(cell("nll").replace(inputs=[Input(size=_SIZE)]), ["filter"])
    results = []
    for name, image in images:
        x = filters.features(image).astype(float)
        driven = x[np.abs(x) > THRESHOLD]
        if len(driven) < 100:
            raise ImageError(f"{name} is blank, so no GGD can be fitted to it")
        sample = np.random.default_rng(seed).permutation(driven)[:_SAMPLES]
        shapes = {"estimated": None, "article": BETA, "gaussian": 2.0}
        fits = {kind: fit_ggd(sample, "likelihood", beta) for kind, beta in shapes.items()}
        distances = {
            kind: float(
                stats.kstest(sample, stats.gennorm(fit.beta, scale=fit.alpha).cdf).statistic
            )
            for kind, fit in fits.items()
        }
        results.append(ImageFit(name, sample, 1 - len(driven) / len(x), fits, distances))
    return results


def describe(fits: Sequence[ImageFit]) -> str:
    """How well the GGD fits, over all of the images."""
    low, beta, high = np.quantile([fit.fits["estimated"].beta for fit in fits], [0.25, 0.5, 0.75])
    distance = {kind: np.median([fit.distances[kind] for fit in fits]) for kind in fits[0].fits}
    return (
        f"the median beta of {len(fits)} image{'s' * (len(fits) > 1)} is {beta:.2f} (quartiles "
        f"{low:.2f} and {high:.2f}), and the median {_distances(distance)}"
    )


def _distances(distance: Mapping[str, Any]) -> str:
    return (
        f"Kolmogorov-Smirnov distance is {distance['estimated']:.3f}, against "
        f"{distance['article']:.3f} at beta 0.5 and {distance['gaussian']:.3f} for a Gaussian"
    )


def check_fit(fit: ImageFit) -> Check:
    """That SciPy's own search finds no more likely GGD. How well it fits is only reported."""
    ours = fit.fits["estimated"]
    beta, _, alpha = stats.gennorm.fit(fit.responses, 1.0, floc=0, scale=fit.responses.std())
    best, found = (
        stats.gennorm.logpdf(fit.responses, b, scale=a).mean() for a, b in ((alpha, beta), ours)
    )
    name = f"the GGD of {fit.name} is the most likely one"
    detail = f"beta is {ours.beta:.2f}, and the {_distances(fit.distances)}"
    return Check(name, max(best - found, 0.0), 1e-6, "images", detail=detail)
