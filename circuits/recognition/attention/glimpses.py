"""Classify an image by the best of a few glimpses, at the places that top-down saliency picks."""

from collections.abc import Callable, Sequence
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from v1circuits.backends.devices import Device
from v1circuits.backends.shown import Response
from v1circuits.errors import V1CircuitsError
from v1circuits.imaging.images import DerivedImage, ImageSource, image_shape, load_image
from v1circuits.learning.readout import Readout, leads
from v1circuits.recognition.attention.frame import Frame, Window
from v1circuits.recognition.attention.peaks import Maps
from v1circuits.recognition.extraction import gather
from v1circuits.recognition.layers import Blocks, LayerReader
from v1circuits.recognition.sharing import Work
from v1circuits.runtime.checkpoints import resumable
from v1circuits.spec.circuit import Circuit

#: Besides the one at home
GLIMPSES = 3
#: A window gets a glimpse if its priority is this far above home's, and within this of the best.
_ABOVE, _WITHIN = 0.1, 0.25
#: On a blank, an object that has moved gains far more than that. Scattered dots at home do not.
_ABOVE_ON_BLANK = 0.2
#: What priority counts for beside a glimpse's score, and what home is given. An object that was
#: learned on a blank has a sure outline, while a photograph's best window is less certain.
_ON_BLANK, _IN_PHOTOGRAPHS = (2.0, 0.2), (0.5, 0.25)


class Glimpse(NamedTuple):
    """What a classifier that attends looked at.

    Attributes
    ----------
    picture : ndarray, shape (y, x, RGB)
        The view that was classified: the object, moved to where those of training lay.
    top, left, height, width : float
        Where that object is, in the pixels of the image.
    shifted : bool
        Whether attention left the place and size at which objects were learned.
    """

    picture: np.ndarray
    top: float
    left: float
    height: float
    width: float
    shifted: bool


class Routed(DerivedImage):
    """A window of an image, in the frame of a class's training images. No window is home."""

    def __init__(
        self, frame: Frame, source: ImageSource, window: Window | None = None, code: int = 0
    ) -> None:
        self.frame, self.source, self.window, self.code = frame, source, window, code

    def made(self) -> ImageSource:
        return self.frame.routed(self.source, self.window, self.code)

    def recipe(self) -> str:
        return f"{self.frame.digest} {self.window} {self.code}"


class _Chooser(LayerReader):
    """An image's row has a window, its class and its priority above home's, for each glimpse."""

    def __init__(self, cells: Circuit, frame: Frame, device: Device) -> None:
        super().__init__(cells, grid="native", device=device)
        self.home, self.above = frame.home, _ABOVE if frame.filled else _ABOVE_ON_BLANK

    def row(self, response: Response) -> tuple[np.ndarray, Blocks]:
        maps, chosen = Maps(response), np.zeros((GLIMPSES, 5), np.float32)
        at_home = maps.priority[maps.near(self.home)].max()
        floor = max(at_home + self.above, maps.priority.max() - _WITHIN)
        for k, (window, position) in enumerate(islice(maps.peaks(maps.priority, floor), GLIMPSES)):
            chosen[k] = (
                *window,
                maps.saliency[:, position].argmax(),
                maps.priority[position] - at_home,
            )
        # Checkpoints are keyed by this, and so by where home is.
        return chosen.ravel(), [(repr(self.home), 0, *chosen.shape, 1)]


def attended(
    reader: LayerReader,
    readout: Readout,
    cells: Circuit,
    frame: Frame,
    images: Sequence[Any],
    work: Work,
    on_error: Callable[[int, V1CircuitsError], None] | None = None,
) -> tuple[np.ndarray, list[Any]]:
    """Give the readout's row for each image's best glimpse, and those glimpses."""
    count = len(readout.classes)
    if work.scheduler is not None:  # Its workers may be in another folder.
        images = [image.absolute() if isinstance(image, Path) else image for image in images]
    with resumable():
        seen: list[Any] = list(images)
        if not frame.filled:
            seen = [Routed(frame, image) for image in images]
        rows = gather(reader, seen, work, readout, on_error=on_error)
        usable = np.flatnonzero(np.isfinite(rows[:, 0]))

        weight, bonus = _IN_PHOTOGRAPHS if frame.filled else _ON_BLANK
        merit, at_home = rows[:, :count].max(axis=1) + bonus, rows[usable, :count]
        # A photograph that is surely known needs no search. A spotlight on nothing can score high.
        sure = frame.filled & (leads(at_home).max(axis=1) > frame.lead)
        free = usable[~(sure | frame.anchored.all())]
        anchored = frame.anchored[rows[:, :count].argmax(axis=1)]
        if len(free):
            chosen = gather(_Chooser(cells, frame, work.device), [images[i] for i in free], work)
            glimpses = [
                (index, Routed(frame, images[index], Window(y, x, size), int(code)), above)
                for index, own in zip(free, chosen.reshape(len(free), -1, 5).tolist(), strict=True)
                for y, x, size, code, above in own
                if size
            ]
            found: Any = gather(reader, [g[1] for g in glimpses], work, readout) if glimpses else []
            for (index, glimpse, above), row in zip(glimpses, found, strict=True):
                # A move would turn one such class into another. But home may be empty, and its
                # class a guess, so an object of any other class is still found.
                if anchored[index] and frame.anchored[row[:count].argmax()]:
                    continue
                if (own := row[:count].max() + weight * above) > merit[index]:
                    merit[index], rows[index], seen[index] = own, row, glimpse
    return rows, seen


def described(seen: Any, frame: Frame) -> Glimpse:
    """From one of the glimpses that `attended` gives."""
    own = seen if isinstance(seen, Routed) else Routed(frame, seen)
    shape = image_shape(own.source)
    box = frame.home_box(shape) if own.window is None else frame.box(own.window, own.code, shape)
    return Glimpse._make([load_image(own, colour=True), *box.tolist(), own.window is not None])
