"""Why a classifier chose a class: top-down saliency, and the prototypes that weighed most."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from v1circuits.backends.fast import evaluate
from v1circuits.core.layout import Axis, Layout
from v1circuits.errors import DataError, unknown
from v1circuits.geometry import FilterBank, Prototypes
from v1circuits.imaging.images import ImageSource, load_image
from v1circuits.recognition.classifier import Classifier
from v1circuits.recognition.layers import LayerReader, find_layers
from v1circuits.spec.circuit import Circuit
from v1circuits.spec.parts import Projection

_SHOWN_SIDE = 280
_TUNED = FilterBank, Prototypes

#: Top, left, bottom and right, as fractions of the image.
Box = tuple[float, float, float, float]


class Match(NamedTuple):
    """A prototype's `evidence` for the class, and the `box` where it matched best.

    It is `present` if it matched better than in the average training image: a poor match to
    another class's prototype is evidence too. That is None where C2 says how patches differ from
    a prototype, not how well they match. `origin` is the class that it was sampled from.
    """

    population: str
    prototype: int
    evidence: float
    present: bool | None
    box: Box
    origin: str | None


@dataclass(frozen=True, eq=False)
class Explanation:
    """The case for one class in one image.

    Attributes
    ----------
    picture : the image in RGB, scaled for display.
    saliency : the top-down saliency for `label`, at that size. None if the model carries none.
    uses_saliency : whether the scores were computed from those cells.
    matches : the prototypes that added most to the score, the strongest first.
    """

    picture: np.ndarray
    label: str
    scores: dict[str, float]
    saliency: np.ndarray | None
    uses_saliency: bool
    matches: list[Match]


def explain(
    classifier: Classifier, image: ImageSource, label: Any = None, top: int = 6
) -> Explanation:
    """Make the case for `label`, which by default is the predicted class."""
    circuit, readout = classifier.circuit, classifier.readout
    row, blocks = LayerReader(circuit)(image)
    names = [str(name) for name in readout.classes]
    scores = readout.scores(row[None])[0]
    label = names[scores.argmax()] if label is None else str(label)
    if label not in names:
        raise DataError(unknown("class", label, names))

    picture = load_image(image, colour=True, size=_SHOWN_SIDE)
    cells = circuit if circuit.classes else classifier.attention
    saliency = None if cells is None else _saliency(cells, label, image, picture.shape)
    matches = _matches(
        circuit,
        image,
        np.stack([readout.evidence(row, names.index(label)), row - readout.mean]),
        blocks,
        top,
    )
    by_class = dict(zip(names, scores.tolist(), strict=True))
    return Explanation(picture, label, by_class, saliency, bool(circuit.classes), matches)


def _layouts(circuit: Circuit, image: ImageSource) -> dict[str, Layout]:
    return circuit.layouts({name: rates.shape for name, rates in circuit.encode(image).items()})


def _saliency(cells: Circuit, label: str, image: ImageSource, shape: tuple[int, ...]) -> np.ndarray:
    """Sum C1 over its channels (eq. 13), and average its scales."""

    def spread(axis: Axis, extent: int, pixels: int) -> np.ndarray:
        at = (np.arange(pixels) + 0.5) * extent / pixels - 0.5
        return np.array([np.interp(at, axis.centres, one) for one in np.eye(axis.size)])

    # Its prototypes read every class's channels, which a circuit tuned to one does not have.
    tuned = cells.up_to(*find_layers(cells, "C1")).tuned_to(label)
    layouts, maps = _layouts(tuned, image), []
    for name, rates in evaluate(tuned, image, tuned.outputs).items():
        layout = layouts[name]
        for sheet, values in zip(layout.sheets, layout.split(rates.sum(axis=0)), strict=True):
            down, across = map(spread, sheet, layout.field, shape)
            maps.append(down.T @ values @ across)
    return np.mean(maps, axis=0)


def _matches(
    circuit: Circuit, image: ImageSource, columns: np.ndarray, blocks: list[Any], top: int
) -> list[Match]:
    """`columns` holds each feature's evidence, and its excess over its training mean."""
    by_output: dict[str, list[np.ndarray]] = {}
    ends = np.cumsum([np.prod(block[2:]) for block in blocks])
    for (name, _, channels, *_), part in zip(blocks, np.split(columns, ends[:-1], 1), strict=True):
        by_output.setdefault(name, []).append(part.reshape(2, channels, -1))
    layouts, ranked = _layouts(circuit, image), []
    for name, parts in by_output.items():
        cells, excess = np.concatenate(parts, axis=2)
        if cells.size != layouts[name].size:  # Resampled, so its columns are not single cells.
            continue
        # A prototype may have a run of channels, as in second-order C2.
        tuned = (p.target for p in _chain(circuit, name) if isinstance(p.geometry, _TUNED))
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
        Match(name, prototype, total, present, *_trace(circuit, layouts, rates, name, cell))
        for total, name, prototype, cell, present in sorted(ranked, reverse=True)[:top]
        if total > 0
    ]


def _chain(circuit: Circuit, name: str) -> Iterator[Projection]:
    """Go back from a population by the first excitatory projection onto each."""
    while inputs := [p for p in circuit.afferents(name) if p.role == "excitatory"]:
        yield inputs[0]
        name = inputs[0].source


def _trace(
    circuit: Circuit,
    layouts: dict[str, Layout],
    rates: Callable[[str], np.ndarray],
    name: str,
    cell: int,
) -> tuple[Box, str | None]:
    """Follow a cell's excitation back: through the winner of each pool, to the patch it read."""
    for projection in _chain(circuit, name):
        geometry, source = projection.geometry, layouts[projection.source]
        part = geometry.layout(source)
        own = layouts[name].broadcast_index(np.array([cell]), part)
        _, pre, weight, _ = geometry.synapses(source, own)
        if not len(pre):
            break
        if len(np.unique(pre % source.positions)) == 1:
            cell = pre[0]
        elif isinstance(geometry, _TUNED):
            origin = None
            if isinstance(geometry, Prototypes) and circuit.classes:
                origin = circuit.classes[geometry.groups[own[0] // part.positions]]
            return _box(source, pre), origin
        else:
            drive = weight * rates(projection.source)[pre]
            cell = pre[(drive if projection.reduction == "max" else np.abs(drive)).argmax()]
        name = projection.source
    return _box(layouts[name], np.array([cell])), None


def _box(layout: Layout, cells: np.ndarray) -> Box:
    _, sheets, *places = layout.locate(cells)
    edges = []
    for axis, place, extent in zip(layout.sheets[sheets[0]], places, layout.field, strict=True):
        centres = axis.centres[place[sheets == sheets[0]]] + 0.5
        edges.append(np.array([centres.min() - axis.step, centres.max() + axis.step]) / extent)
    top, left, bottom, right = np.clip(np.transpose(edges), 0, 1).ravel().tolist()
    return top, left, bottom, right
