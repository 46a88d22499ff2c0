"""Learns a target's and a null class's statistics, and ranks features by discriminant power."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, TypedDict

import numpy as np

from v1circuits.backends.fast import Program
from v1circuits.core.ggd import BETA, METHODS, fit_ggd
from v1circuits.errors import DataError, unknown
from v1circuits.geometry import WholeField
from v1circuits.imaging.images import find_images
from v1circuits.models.cells import BOTTOM_UP, RISKS, cell
from v1circuits.recognition.rows import naming
from v1circuits.runtime.threads import thread_map
from v1circuits.spec.circuit import Circuit
from v1circuits.spec.parts import Input

CRITERIA = tuple(risk for risk in RISKS if risk not in BOTTOM_UP)
#: The most responses of one class that are kept for its scales, and that the shape is fitted to.
SAMPLES, _SHAPE_SAMPLES = 4_000_000, 100_000
_ROUNDS = 20


class Statistics(TypedDict):
    """The arguments of `cell` that `learn_statistics` gives, as a dict.

    Attributes
    ----------
    filters : "gabor" or ndarray
        The filters whose responses were fitted. Weights are on (filter, 1, y, x).
    beta : float
        The one shape of both classes and all filters.
    alpha_target : ndarray, shape (filter,)
        The target class's scales.
    alpha_null : ndarray, shape (filter,)
        The null class's scales.
    """

    filters: Any
    beta: float
    alpha_target: np.ndarray
    alpha_null: np.ndarray


class Ranking(NamedTuple):
    """How well each filter tells two classes apart.

    Attributes
    ----------
    power : ndarray, shape (filter,)
        Each filter's discriminant power, in nats.
    total : float
        Their sum, by eq. 13.
    statistics : Statistics
        What the cells were tuned with.
    """

    power: np.ndarray
    total: float
    statistics: Statistics

    @property
    def order(self) -> np.ndarray:
        """The filters' indices, the most discriminant first."""
        return np.argsort(-self.power, kind="stable")


def learn_statistics(
    target: Any,
    null: Any,
    filters: Any = "gabor",
    *,
    method: str = "map",
    beta: float | None = None,
    size: int | None = None,
    seed: int = 0,
    progress: bool = False,
) -> Statistics:
    """Fit GGDs to two classes' filter responses.

    Parameters
    ----------
    target, null : images
        Each a folder, a file, an array, or a list of those.
    filters : "gabor" or ndarray
        Weights are on (filter, y, x) or (filter, 1, y, x).
    method : {"map", "moments", "likelihood"}
        As for `fit_ggd`.
    beta : float, optional
        A shape to keep fixed, as for `fit_ggd`. A cell has one beta, so all classes and channels
        share it.
    size : int, optional
        Scale each image's shorter side to this many pixels. Show the cells images of the same
        scale.
    seed : int
        For the samples: a class's scales come from at most 4 million responses, and the shape from
        about 100,000.
    progress : bool
        Show progress and the time left, on standard error.

    Returns
    -------
    Statistics
        A dict for ``cell(operation, **statistics)``.

    Examples
    --------
    >>> noise = np.random.default_rng(0).random((32, 32))
    >>> statistics = learn_statistics(noise, noise / 2)
    >>> (statistics["alpha_target"] / statistics["alpha_null"]).round(1).tolist()
    [2.0, 2.0, 2.0, 2.0]
    """
    if method not in METHODS:
        raise DataError(unknown("method", method, METHODS))
    filters = _bank(filters)
    rng = np.random.default_rng(seed)
    samples = {
        name: sample_magnitudes(images, filters, size, seed, progress)
        for name, images in (("target", target), ("null", null))
    }
    for name, sample in samples.items():
        if method != "map" and not sample.any(axis=1).all():
            raise DataError(
                f"filter {sample.any(axis=1).argmin()} is silent on every {name} image, so "
                f"{method!r} finds no scale: use 'map'"
            )
    if beta is None:
        groups = [row for sample in samples.values() for row in sample]
        beta = BETA if method == "map" else _shared_shape(groups, method, rng)
    alpha_target, alpha_null = (
        np.array([fit_ggd(row, method, beta).alpha for row in sample])
        for sample in samples.values()
    )
    return Statistics(filters=filters, beta=beta, alpha_target=alpha_target, alpha_null=alpha_null)


def rank_features(
    target: Any,
    null: Any,
    filters: Any = "gabor",
    *,
    criterion: str = "mi",
    prior: float = 0.5,
    size: int | None = None,
    progress: bool = False,
    **learning: Any,
) -> Ranking:
    """Find how well each filter tells the target's images from the null's, as complex cells do.

    Parameters
    ----------
    target, null : images
        Each a folder, a file, an array, or a list of those.
    filters : "gabor" or ndarray
        Weights are on (filter, y, x) or (filter, 1, y, x).
    criterion : {"mi", "ec-llr", "ec-mi", "ellr"}
        The risk that the cells pool over each image. The first three are averaged over both
        classes, weighed by `prior`. "ellr" is averaged over the target alone, where it is the KL
        divergence from the target to the null.
    prior : float
        The probability of the target class.
    size : int, optional
        Scale each image's shorter side to this many pixels. Show the cells images of the same
        scale.
    progress : bool
        Show progress and the time left, on standard error.
    **learning
        The ``method``, ``beta`` and ``seed`` of `learn_statistics`.

    Returns
    -------
    Ranking
        Each filter's power, their order and their total.

    Examples
    --------
    >>> from v1circuits.analysis.stimuli import grating, noise
    >>> null = noise(32, contrast=0.2)
    >>> int(rank_features((null + grating(32, 90, 0.18)) / 2, (null + 0.5) / 2).order[0])
    2
    """
    if criterion not in CRITERIA:
        raise DataError(unknown("criterion", criterion, CRITERIA))
    classes = find_images(target), find_images(null)
    statistics = learn_statistics(*classes, filters, size=size, progress=progress, **learning)
    circuit = cell(criterion, region=WholeField(), combine=True, prior=prior, **statistics)
    program = _program(circuit, size, "complex", "combined")
    shares = (1.0, 0.0) if criterion == "ellr" else (prior, 1 - prior)
    risks = np.sum(
        [
            share * np.mean(list(_each(program.features, images, progress)), axis=0, dtype=float)
            for share, images in zip(shares, classes, strict=True)
            if share
        ],
        axis=0,
    )
    return Ranking(risks[:-1], float(risks[-1]), statistics)


def sample_magnitudes(
    images: Any,
    filters: Any = "gabor",
    size: int | None = None,
    seed: int = 0,
    progress: bool = False,
) -> np.ndarray:
    """Collect the magnitudes of the filters' responses to some images.

    Parameters
    ----------
    images : images
        A folder, a file, an array, a stack or a list, as for `find_images`.
    filters : "gabor" or ndarray
        Weights are on (filter, y, x) or (filter, 1, y, x).
    size : int, optional
        Scale each image's shorter side to this many pixels.
    seed : int
        Past 4 million responses in all, each image gives an equal share, drawn with this seed.
    progress : bool
        Show progress and the time left, on standard error.

    Returns
    -------
    ndarray, shape (filter, response)
        ``|x|``, as float32.
    """
    images = find_images(images)
    program = _program(cell("nll", filters=_bank(filters), beta=1.0), size, "magnitude")

    def sample(image: Any) -> np.ndarray:
        rates = program(image)["magnitude"]
        share = max(1, SAMPLES // (len(images) * len(rates)))
        if rates.shape[1] <= share:
            return rates
        # Seeded by the picture, so that the order of the images does not matter.
        rng = np.random.default_rng([seed, int(rates.max().view(np.uint32))])
        return rates[:, rng.choice(rates.shape[1], share, replace=False)]

    return np.hstack(list(_each(sample, images, progress)))


def _bank(filters: Any) -> Any:
    if isinstance(filters, str):
        return filters
    shape = np.shape(filters)
    if len(shape) != 3 and (len(shape) != 4 or shape[1] != 1):
        raise DataError(
            f"filters must be 'gabor', or weights on (filter, y, x) or (filter, 1, y, x), "
            f"not of the shape {shape}"
        )
    return np.reshape(filters, (shape[0], 1, *shape[-2:]))


def _program(circuit: Circuit, size: int | None, *record: str) -> Program:
    return Program(circuit.replace(inputs=[Input(size=size)]), record)


def _each(function: Callable[[Any], np.ndarray], images: list[Any], progress: bool) -> Iterator:
    def named(index: int) -> np.ndarray:
        with naming(images[index], index):
            return function(images[index])

    return thread_map(named, range(len(images)), "Filtering", progress=progress)


def _shared_shape(groups: list[np.ndarray], method: str, rng: np.random.Generator) -> float:
    """The one beta that best fits several samples, each at its own scale.

    Blank responses are left out: a mass at 0 has no density, and would drive beta to its bound.
    """
    share = max(100, _SHAPE_SAMPLES // len(groups))
    groups = [rng.permutation(np.sort(group[group > 0]))[:share] for group in groups]
    beta = BETA
    for _ in range(_ROUNDS):
        scaled = [group / fit_ggd(group, method, beta).alpha for group in groups]
        before, beta = beta, fit_ggd(np.concatenate(scaled), method).beta
        if abs(beta - before) < 1e-3:
            break
    return beta
