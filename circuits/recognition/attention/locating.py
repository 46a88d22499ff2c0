"""Find a class in a picture: as a map of saliency, or as boxes that the classifier confirms."""

from collections.abc import Iterable
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from v1circuits.errors import DataError, LimitError
from v1circuits.imaging.images import ImageSource, image_name, image_shape, load_image
from v1circuits.imaging.resample import spread
from v1circuits.learning.readout import Readout, leads
from v1circuits.recognition.attention.cells import RATIO, WINDOW
from v1circuits.recognition.attention.frame import Frame
from v1circuits.recognition.attention.peaks import Maps
from v1circuits.recognition.attention.tiles import respond
from v1circuits.recognition.layers import LayerReader
from v1circuits.recognition.rows import SCORED_ROWS
from v1circuits.runtime.threads import thread_map
from v1circuits.spec.circuit import Circuit

#: Where the null scores 0, and a typical object 1
THRESHOLD = 0.6
#: Of the picture, once it is scaled so that the least size fills a template
MAX_PIXELS = 16_000_000
#: The least size by default: this much of the learned one, or of the picture's side if that is less
_OF_LEARNED, _OF_PICTURE = 0.7, 0.25
#: The classifier is asked about windows that are more salient than this.
_CANDIDATE = 0.3
#: The weights in a box's score: of its class's saliency, that of any object, and the class's lead
_CLASS, _OBJECT, _LEAD = 0.35, 0.55, 0.3
#: Windows are one if they share this much of their union, or of the smaller.
_SAME, _RIVAL, _WITHIN = 0.45, 0.3, 0.6

Sizes = tuple[float, float] | None


class Box(NamedTuple):
    """Where an object is, in the pixels of its picture. It may pass the picture's edge.

    Attributes
    ----------
    top, left, height, width : float
        It has the proportions of its class's training images.
    score : float
        About 1 for a typical object of the class, and about 0 for most else.
    label : object
        The class.
    """

    top: float
    left: float
    height: float
    width: float
    score: float
    label: Any


def search(
    cells: Circuit, frame: Frame, image: ImageSource, code: int | None, sizes: Sizes
) -> Maps:
    """Run the top-down circuit once, over every place and size."""
    shape = image_shape(image)
    side = (shape[0] * shape[1]) ** 0.5
    learned = frame.objects.prod(axis=1) ** 0.5
    if code is not None:
        learned = learned[[code]]
    finest = side * WINDOW / MAX_PIXELS**0.5
    if sizes is None:
        least, most = min(_OF_LEARNED * learned.min(), _OF_PICTURE * side), side
        # Far below the learned size, an object has too few pixels to be told.
        # In a large picture the search gives up small sizes, but never the learned one.
        least = min(max(least, min(learned.min(), max(WINDOW / 2, finest))), most)
    else:
        least, most = _checked(sizes) * [learned.min(), learned.max()]
        most = max(least, min(most, 2 * side))
    if least < finest:
        fewest = finest / learned.min()
        raise LimitError(
            f"{image_name(image, 0)} is {shape[1]}×{shape[0]} pixels, and a search of it for "
            f"objects of {least:.0f} passes the limit of {MAX_PIXELS**0.5 / WINDOW:.0f} of them a "
            f"side: give sizes from {np.ceil(100 * fewest) / 100:g} up, or cut it into parts"
        )
    scales = int(np.ceil(np.log(most / least) / np.log(RATIO) - 0.25)) + 1
    picture = load_image(image, True, max(1, round(min(shape) * WINDOW / least)))
    # The last sheet keeps a pixel.
    scales = min(scales, int(np.log(min(picture.shape[:2])) / np.log(RATIO)) + 1)
    return Maps(respond(cells, picture, scales))


def saliency_map(maps: Maps, code: int, shape: tuple[int, ...]) -> np.ndarray:
    """At each pixel, the greatest saliency of the windows that are centred there."""
    layout, found = maps.layout, np.zeros(shape[:2], np.float32)
    for sheet, rates in zip(layout.sheets, layout.split(maps.saliency[code]), strict=True):
        np.maximum(found, spread(rates, sheet, layout.field, shape[:2]), out=found)
    return found


def find_boxes(
    reader: LayerReader,
    readout: Readout,
    frame: Frame,
    maps: Maps,
    image: ImageSource,
    code: int | None,
    threshold: float,
    n_jobs: int | None,
) -> list[Box]:
    """Score each salient window by its saliency and by the class's lead in a glimpse of it."""
    if not isinstance(threshold, Real) or np.isnan(threshold):
        raise DataError(f"threshold is {threshold!r}: give a number, such as {THRESHOLD}")
    picture = load_image(image, colour=True)
    # Of two classes, one is often the background, and then nothing is shared by all objects.
    shared = _OBJECT * (1 - 2 / len(readout.classes))
    evidence = _CLASS * maps.saliency + shared * maps.object
    rates = (evidence.max(axis=0) if code is None else evidence[code]) / (_CLASS + shared)
    typical = _CLASS + shared + _LEAD * frame.lead
    # The most salient is always asked about, so that a low threshold gives a box.
    peaks = list(maps.peaks(rates, min(_CANDIDATE, 0.999 * float(rates.max()))))
    codes = [maps.saliency[:, at].argmax() if code is None else code for _, at in peaks]
    places = [
        frame.box(peak.window, c, picture.shape) for peak, c in zip(peaks, codes, strict=True)
    ]
    asked = _apart(places, _SAME, np.inf)

    def glimpse(k: int) -> np.ndarray:
        return reader(frame.routed(picture, peaks[k].window, codes[k]))[0]

    boxes = []
    for first in range(0, len(asked), SCORED_ROWS):
        batch = asked[first : first + SCORED_ROWS]
        rows = np.stack(list(thread_map(glimpse, batch, n_jobs=n_jobs)))
        for k, lead in zip(batch, leads(readout.scores(rows)), strict=True):
            window, position = peaks[k]
            scores = (evidence[:, position] + _LEAD * np.minimum(lead, 1.5 * frame.lead)) / typical
            own = int(scores.argmax()) if code is None else code
            place = frame.box(window, own, picture.shape).tolist()
            boxes.append(Box._make([*place, float(scores[own]), readout.classes.tolist()[own]]))
    boxes = sorted((box for box in boxes if box.score >= threshold), key=lambda box: -box.score)
    return [boxes[k] for k in _apart([box[:4] for box in boxes], _RIVAL, _WITHIN)]


def _apart(places: Iterable[Any], of_union: float, of_smaller: float) -> list[int]:
    """Keep each box in turn, unless it overlaps one that is kept."""
    boxes = np.reshape(list(places), (-1, 4))
    kept: list[int] = []
    starts, ends, areas = boxes[:, :2], boxes[:, :2] + boxes[:, 2:], boxes[:, 2:].prod(axis=1)
    for k, area in enumerate(areas):
        sides = np.minimum(ends[kept], ends[k]) - np.maximum(starts[kept], starts[k])
        shared = sides.clip(0).prod(axis=1)
        union, smaller = areas[kept] + area - shared, np.minimum(areas[kept], area)
        if not ((shared > of_union * union) | (shared > of_smaller * smaller)).any():
            kept.append(k)
    return kept


def _checked(sizes: Any) -> np.ndarray:
    pair = np.asarray(sizes)
    if pair.shape != (2,) or pair.dtype.kind not in "iuf" or not 0 < pair[0] <= pair[1]:
        raise DataError(
            f"sizes is {sizes!r}: give the least and the greatest, as multiples of the size in "
            "training, such as (0.5, 2)"
        )
    return pair.astype(float)
