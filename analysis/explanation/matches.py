"""The prototypes that added most to a class's score."""

from functools import cache
from typing import Any, NamedTuple

import numpy as np

from v1circuits.analysis.explanation.tracing import (
    TUNED,
    Box,
    excitatory_chain,
    image_layouts,
    trace,
)
from v1circuits.backends.fast import evaluate
from v1circuits.imaging.images import ImageSource
from v1circuits.spec.circuit import Circuit


class Match(NamedTuple):
    """A prototype that spoke for the class, and where it matched best.

    Attributes
    ----------
    population : str
        The output population that holds its features.
    prototype : int
        Its index there.
    evidence : float
        What it added to the class's score.
    present : bool or None
        Whether it matched better than in the average training image: a poor match to another
        class's prototype is evidence too. None where C2 says how patches differ from a prototype,
        not how well they match.
    box : (top, left, bottom, right)
        The patch that it read, as fractions of the image.
    origin : str or None
        The class that it was sampled from, in a top-down model.
    """

    population: str
    prototype: int
    evidence: float
    present: bool | None
    box: Box
    origin: str | None


def best_matches(
    circuit: Circuit, image: ImageSource, columns: np.ndarray, blocks: list[Any], top: int
) -> list[Match]:
    """`columns` holds each feature's evidence, and its excess over its training mean."""
    by_output: dict[str, list[np.ndarray]] = {}
    ends = np.cumsum([np.prod(block[2:]) for block in blocks])
    for (name, _, channels, *_), part in zip(blocks, np.split(columns, ends[:-1], 1), strict=True):
        by_output.setdefault(name, []).append(part.reshape(2, channels, -1))
    layouts, ranked = image_layouts(circuit, image), []
    for name, parts in by_output.items():
        cells, excess = np.concatenate(parts, axis=2)
        if cells.size != layouts[name].size:  # Resampled, so its columns are not single cells.
            continue
        # A prototype may have a run of channels, as in second-order C2.
        tuned = (p.target for p in excitatory_chain(circuit, name) if isinstance(p.geometry, TUNED))
        count = circuit.channels[next(tuned, name)]
        second_order = count < len(cells) and len(cells) % count == 0
        cells = cells.reshape(count, -1) if second_order else cells
        totals = cells.sum(axis=1)
        for prototype in np.argsort(-totals, kind="stable")[:top].tolist():
            cell = prototype * cells.shape[1] + int(cells[prototype].argmax())
            present = None if second_order else bool(excess.flat[cell] > 0)
            ranked.append((float(totals[prototype]), name, prototype, cell, present))

    rates = cache(lambda name: evaluate(circuit, image, [name])[name].ravel())
    return [
        Match(name, prototype, total, present, *trace(circuit, layouts, rates, name, cell))
        for total, name, prototype, cell, present in sorted(ranked, reverse=True)[:top]
        if total > 0
    ]
