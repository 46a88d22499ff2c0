"""Oracles for `multipath` and its second-order pathways, in the form that `layers` gives."""

from __future__ import annotations

import numpy as np

from v1circuits.analysis.verification.layers import Cells, by_name, guard, quotient

_ROUND_OFF = 1e-6


def _contour_energy(cells: Cells, source: str) -> np.ndarray:
    """An edge is the length of its opponent responses. A bar answers one sign of luminance."""
    banks = {p.input: p.geometry for p in cells.projections}
    light, *colours = (cells.evidence.gather(source, bank) for bank in banks.values())
    edges = np.linalg.norm([light, *colours], axis=0)
    return np.where(cells.number("is_edge") == 1, edges, light.clip(0))


def _cross_orientation(cells: Cells, source: str, *, inhibition: float) -> np.ndarray:
    drive = cells.rates(source)
    return (drive - inhibition * drive.mean(axis=0) - guard(cells.number("theta"))).clip(0)


def _centred(cells: Cells, source: str) -> np.ndarray:
    return cells.number("gain") * (cells.gather(source) - cells.number("grey"))


def _patch_norm(cells: Cells, squares: str) -> np.ndarray:
    return np.sqrt(cells.gather(squares)) + cells.number("sigma")


def _components(cells: Cells, source: str, norm: str) -> np.ndarray:
    return quotient(cells.gather(source), cells.rates(norm)) - cells.number("mean")


def _squared_length(cells: Cells, source: str) -> np.ndarray:
    return (np.linalg.norm(cells.rates(source), axis=0)[None] + cells.number("sigma")) ** 2


def _competition(cells: Cells, source: str, pool: str, *, inhibition: float) -> np.ndarray:
    match = cells.rates(source)
    return quotient((match - inhibition * match.max(axis=0)).clip(0), cells.rates(pool))


def _calm(cells: Cells, activity: str) -> np.ndarray:
    return -cells.gather(activity)


def _least_energy(cells: Cells, calm: str) -> np.ndarray:
    return cells.gather(calm, "max") ** 2


def _above_floor(cells: Cells, squares: str, floor: str, *, weight: float) -> np.ndarray:
    """Each sheet has a floor of its own."""
    counts = [np.prod(sheet.shape) for sheet in cells.evidence.layouts[cells.name].sheets]
    energy, noise = cells.gather(squares), weight * cells.rates(floor).repeat(counts, axis=1)
    return energy - np.minimum(noise, (1 - cells.number("leak")) * energy)


def _salient_competition(
    cells: Cells, source: str, pool: str, saliency: str, *, inhibition: float
) -> np.ndarray:
    return cells.rates(saliency) * _competition(cells, source, pool, inhibition=inhibition)


def _with_magnitudes(cells: Cells, source: str) -> np.ndarray:
    rates = cells.rates(source)
    return np.vstack([rates, np.abs(rates)])[: len(cells.rates(cells.name))]


def _products(cells: Cells, gates: str, source: str) -> np.ndarray:
    outer = np.einsum("gp,cp->gcp", cells.rates(gates), cells.rates(source))
    return outer.reshape(-1, outer.shape[2])


def _weighted(cells: Cells, source: str) -> np.ndarray:
    return cells.number("u") * cells.gather(source)


def _signed_root(cells: Cells, source: str) -> np.ndarray:
    return _root_of(cells, cells.gather(source))


def _adapted_root(cells: Cells, source: str, expected: str, *, adaptation: float) -> np.ndarray:
    return _root_of(cells, cells.rates(source) - adaptation * cells.rates(expected))


def _root_of(cells: Cells, total: np.ndarray) -> np.ndarray:
    # The root's slope is infinite at 0, so a sum that float32 cannot tell from 0 has no one root.
    tie = _ROUND_OFF * np.abs(total).max()
    unsure = (np.abs(total) < tie) & (cells.rates(cells.name) ** 2 < 2 * tie)
    return np.ma.masked_array(np.sign(total) * np.sqrt(np.abs(total)), unsure)


def _run_normalized(cells: Cells, source: str, norms: str, level: str) -> np.ndarray:
    """Each run of channels, over its own norm plus half of the mean norm."""
    rates, pools = cells.rates(source), cells.rates(norms) + cells.rates(level).mean() / 2
    return quotient(rates, np.repeat(pools, len(rates) // len(pools), axis=0))


def _mirror_pooled(cells: Cells, source: str, *, mirroring: float) -> np.ndarray:
    return cells.number("gain") * (cells.rates(source) + mirroring * cells.gather(source))


STAGES = by_name(
    *(_contour_energy, _cross_orientation, _centred, _patch_norm, _components, _squared_length),
    *(_competition, _products, _signed_root, _run_normalized, _mirror_pooled),
    *(_calm, _least_energy, _above_floor, _salient_competition, _with_magnitudes),
    *(_weighted, _adapted_root),
)
