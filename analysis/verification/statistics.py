"""Checks that the cells are right as statistics, on responses drawn from known distributions."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from scipy import stats

from v1circuits.analysis.verification import oracles
from v1circuits.analysis.verification.algebra import run
from v1circuits.analysis.verification.checks import Check
from v1circuits.analysis.verification.oracles import Densities
from v1circuits.models.cells import cell
from v1circuits.spec.circuit import Circuit

DENSITIES = (Densities(0.5, 1.0, 4.0, 1.0), Densities(1.0, 0.3, 0.1, 0.5, prior=0.2))
LIMITS = {
    "enll": "the entropy",
    "ellr": "the KL difference",
    "mi": "the mutual information",
    "ec-llr": "the integral of LLRC",
    "ec-mi": "the integral of IC",
}
POOL_SIZES = (16, 64, 256, 1024, 4096)
TRIALS, SAMPLES = 200, 200_000
#: In standard errors. A right circuit exceeds it once in 16,000 comparisons.
SIGMAS = 4.0
#: The slope's own standard error is about 0.012 with these trials.
SLOPE_TOLERANCE = 0.05


class Convergence(NamedTuple):
    """A complex cell's RMS error against pool size, and the error that theory gives."""

    risk: str
    densities: Densities
    limit: float
    mean: float
    sizes: tuple[int, ...]
    errors: np.ndarray
    predicted: np.ndarray


class Calibration(NamedTuple):
    """In each bin of the posterior cell's rate, its mean and the share of targets."""

    densities: Densities
    rates: np.ndarray
    shares: np.ndarray
    standard_errors: np.ndarray
    error_rate: float
    bayes_error: float


def describe(densities: Densities) -> str:
    return f"beta {densities.beta:g}, prior {densities.prior:g}"


def cell_for(operation: str, densities: Densities, channels: int = 1) -> Circuit:
    """The shipped cell for these statistics. The NLL's pool is left to estimate its own scale."""
    known = {name: getattr(densities, name) for name in ("alpha_target", "alpha_null", "prior")}
    return cell(operation, filters=None, channels=channels, beta=densities.beta, **known)


def _rates(circuit: Circuit, x: np.ndarray, population: str, backend: str) -> np.ndarray:
    return run(circuit, [x], backend, [population])[0][population].ravel().astype(float)


def convergence(
    circuits: dict[str, Circuit], densities: Densities, rng: np.random.Generator
) -> tuple[list[Check], list[Convergence]]:
    """That each risk's cell, with `TRIALS` channels, nears its limit as 1 / sqrt(n)."""
    single = densities._replace(alpha_target=densities.alpha, alpha_null=densities.alpha)
    samples = {
        source: [oracles.draw(source, (TRIALS, 1, n), rng)[0] for n in POOL_SIZES]
        for source in (single, densities)
    }
    checks, records = [], []
    for risk, circuit in circuits.items():
        source = single if risk == "enll" else densities
        simple = oracles.SIMPLE[oracles.RISKS[risk]]
        limit = oracles.risk(risk, densities)
        deviation = np.sqrt(
            oracles.mixture_mean(lambda x: (simple(x, densities) - limit) ** 2, source)  # noqa: B023
        )
        rates = np.array([_rates(circuit, x, "complex", "fast") for x in samples[source]])
        errors = np.sqrt(np.mean((rates - limit) ** 2, axis=1))
        predicted = deviation / np.sqrt(POOL_SIZES)
        slope = stats.linregress(np.log(POOL_SIZES), np.log(errors)).slope
        mean = rates[-1].mean()
        checks += [
            Check(
                f"{risk} converges on {LIMITS[risk]}, {describe(densities)}",
                abs(mean - limit) / (predicted[-1] / np.sqrt(TRIALS)),
                SIGMAS,
                "statistics",
                detail=f"in standard errors: {mean:.4f} against {limit:.4f}",
            ),
            Check(
                f"{risk} converges as 1/sqrt(n), {describe(densities)}",
                abs(slope + 0.5),
                SLOPE_TOLERANCE,
                "statistics",
                detail=f"slope {slope:.3f}",
            ),
        ]
        records.append(Convergence(risk, densities, limit, mean, POOL_SIZES, errors, predicted))
    return checks, records


def calibration(
    circuit: Circuit, densities: Densities, rng: np.random.Generator, backend: str = "fast"
) -> tuple[list[Check], Calibration]:
    """That targets are as frequent as the posterior says, and that its decision is the best."""
    x, is_target = oracles.draw(densities, SAMPLES, rng)
    p = _rates(circuit, x, "posterior", backend)
    bins = np.minimum(10 * np.nan_to_num(p).clip(0), 9).astype(int)
    counts, totals, targets, variances = (
        np.bincount(bins, weights) for weights in (None, p, is_target, p * (1 - p))
    )
    # The normal approximation needs a well-filled bin.
    full = counts >= 200
    rates, shares, noise = (v[full] / counts[full] for v in (totals, targets, np.sqrt(variances)))
    wrong, least = float(np.mean((p >= 0.5) != is_target)), oracles.bayes_error(densities)
    checks = [
        Check(
            f"the posterior is calibrated on {backend}, {describe(densities)}",
            np.max(np.abs(shares - rates) / np.maximum(noise, 1e-12)),
            SIGMAS,
            "statistics",
            detail=f"in standard errors: at most {np.abs(shares - rates).max():.4f} off",
        ),
        Check(
            f"the decision has the Bayes error on {backend}, {describe(densities)}",
            abs(wrong - least) / np.sqrt(least * (1 - least) / SAMPLES),
            SIGMAS,
            "statistics",
            detail=f"in standard errors: {wrong:.4f} against {least:.4f}",
        ),
    ]
    return checks, Calibration(densities, rates, shares, noise, wrong, least)


def most_probable_scale(densities: Densities, rng: np.random.Generator, backend: str) -> Check:
    """That a pool's rate is the peak of the posterior. So few responses leave the prior its say."""
    x = stats.gennorm.rvs(densities.beta, scale=1e-3, size=9, random_state=rng)
    found = _rates(cell_for("nll", densities), x, "pool", backend)[0]
    peak = oracles.searched_scale(x, densities.beta, eta=1, nu=1e-3) ** densities.beta
    name = f"the pool is the most probable scale on {backend}, beta {densities.beta:g}"
    return Check(name, abs(found / peak - 1), 1e-6, "statistics", detail="against a search")


def check_statistics(
    backends: tuple[str, ...], seed: int = 0
) -> tuple[list[Check], dict[str, list]]:
    checks: list[Check] = []
    evidence: dict[str, list] = {"convergence": [], "calibration": []}
    for index, densities in enumerate(DENSITIES):
        rng = np.random.default_rng([seed, index])
        found, records = convergence(
            {r: cell_for(r, densities, TRIALS) for r in LIMITS}, densities, rng
        )
        checks += found
        evidence["convergence"] += records
        # The backends take turns, since the algebra has shown that they are equal.
        backend = backends[index % len(backends)]
        found, record = calibration(cell_for("posterior", densities), densities, rng, backend)
        checks += [*found, most_probable_scale(densities, rng, backend)]
        evidence["calibration"].append(record)
    return checks, evidence
