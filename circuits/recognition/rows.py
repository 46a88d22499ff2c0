"""One image's row of features, or the error that stands in its place."""

from collections.abc import Generator, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from v1circuits.backends.devices import Device
from v1circuits.backends.shown import Response, Shown
from v1circuits.backends.streams import respond
from v1circuits.errors import DataError, ImageError, LimitError, V1CircuitsError, WiringError
from v1circuits.imaging.images import image_digest, image_name
from v1circuits.learning.readout import Readout
from v1circuits.recognition.layers import Blocks, LayerReader
from v1circuits.spec.parts import Input

SCORED_ROWS = 32


class Row(NamedTuple):
    digest: str
    values: np.ndarray
    blocks: Blocks


#: An image's number, and the image
Job = tuple[int, Any]
Result = tuple[int, Row | V1CircuitsError]
Results = Generator[Result, None, None]


class Jobs(Sequence[Job]):
    """Some of the images, with their numbers. Each is taken only when it is asked for."""

    def __init__(self, images: Sequence[Any], numbers: Sequence[int]) -> None:
        self.images, self.numbers = images, numbers

    def __len__(self) -> int:
        return len(self.numbers)

    def __getitem__(self, place: Any) -> Any:
        number: Any = self.numbers[place]
        if isinstance(place, slice):
            return Jobs(self.images, number)
        return number, self.images[number]


@contextmanager
def naming(image: Any, index: int) -> Iterator[None]:
    """Say which of many images an error is about."""
    try:
        yield
    except (ImageError, LimitError) as error:
        name = image_name(image, index)
        raise (error if name in str(error) else type(error)(f"{name}: {error}")) from None


def encoded(inputs: Sequence[Input], job: Job) -> Shown | V1CircuitsError:
    """With no program, which another process need not then load."""
    index, image = job
    try:
        with naming(image, index):
            label = image_name(image, index), image_digest(image)
            return Shown({source.name: source.encode(image) for source in inputs}, None, label)
    except (ImageError, LimitError) as error:
        return error


def show(reader: LayerReader, job: Job, known: Any = None) -> Shown | V1CircuitsError:
    """`known` is what another process made of it. An error is for this one to find."""
    index, image = job
    try:
        with naming(image, index):
            if not isinstance(known, Shown):
                label = image_name(image, index), image_digest(image)
                known = Shown(reader.program.encode(image), None, label)
            reader.program.layouts(known.inputs)  # It may be too small.
    except (ImageError, LimitError) as error:
        return error
    return known


def row_of(reader: LayerReader, response: Response) -> Row:
    (name, digest), (values, blocks) = response.label, reader.row(response)
    if not np.isfinite(values).all():
        raise WiringError(
            f"{reader.program.circuit.name!r} gives NaN or infinity for {name}: check its formulas"
        )
    return Row(digest, values, blocks)


def read_shown(reader: LayerReader, shown: Shown | V1CircuitsError) -> Row | V1CircuitsError:
    return respond(reader.program, partial(row_of, reader), shown)


def read_one(reader: LayerReader, job: Job) -> Row | V1CircuitsError:
    return read_shown(reader, show(reader, job))


def check_alike(images: Sequence[Any], first: tuple[int, Row], other: tuple[int, Row]) -> None:
    """Refuse two numbered rows whose columns would mean different cells."""
    if first[1].blocks != other[1].blocks:
        pair = " and ".join(image_name(images[i], i) for i, _ in (first, other))
        raise ImageError(
            f"{pair} differ in shape, and so would their rows: "
            "give a grid (--grid 8) to average them onto"
        )


def scored(readout: Readout, device: Device, results: Iterable[Result]) -> Results:
    """Replace rows by their scores, in batches: a large readout is slow to read for each row."""
    batch: dict[int, Row] = {}
    for index, row in results:
        if isinstance(row, Row):
            batch[index] = row
        if len(batch) == SCORED_ROWS or not isinstance(row, Row):
            yield from zip(batch, scores_of(readout, list(batch.values()), device), strict=True)
            batch = {}
        if not isinstance(row, Row):
            yield index, row
    yield from zip(batch, scores_of(readout, list(batch.values()), device), strict=True)


def scores_of(readout: Readout, rows: list[Row], device: Device) -> list[Row]:
    if not rows:
        return []
    # Always a full batch, so that an image's scores do not depend on how many came with it.
    padded = np.zeros((SCORED_ROWS, len(readout.mean)), np.float32)
    for i, row in enumerate(rows):
        if len(row.values) != len(readout.mean):
            raise DataError(
                f"an image gives {len(row.values):,} features, but the model takes "
                f"{len(readout.mean):,}: give images of the size that it was trained on"
            )
        padded[i] = row.values
    return [
        r._replace(values=v) for r, v in zip(rows, readout.scores(padded, device), strict=False)
    ]
