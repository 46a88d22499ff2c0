"""Run a circuit over many images, into a matrix with one row for each."""

import shutil
import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from v1circuits.backends.devices import Device, identity_of
from v1circuits.errors import DataError, ImageError, LimitError, V1CircuitsError, WiringError
from v1circuits.imaging.images import find_images, image_digest
from v1circuits.learning.readout import Readout
from v1circuits.models.catalogue import get_circuit
from v1circuits.models.dictionary_files import frozen_for
from v1circuits.recognition.layers import Blocks, LayerReader, Resolution, find_layers
from v1circuits.recognition.rows import (
    SCORED_ROWS,
    Jobs,
    Result,
    Results,
    Row,
    check_alike,
    read_one,
    scored,
    scores_of,
)
from v1circuits.recognition.sharing import Work, shared_out
from v1circuits.runtime.checkpoints import Checkpoint, resumable
from v1circuits.runtime.files import PathLike, atomic_write, refuse_inputs
from v1circuits.runtime.memory import available_memory
from v1circuits.runtime.rows import RowFile, spill_folder
from v1circuits.runtime.termination import orderly_termination
from v1circuits.spec.circuit import Circuit

_PIECE_BYTES = 2**27

_Rows = np.ndarray | RowFile


def extract(
    circuit: Circuit | PathLike,
    images: Any,
    layers: str | Iterable[str] | None = None,
    *,
    grid: Resolution = None,
    readout: Readout | None = None,
    out: PathLike | None = None,
    on_error: Callable[[int, V1CircuitsError], None] | None = None,
    device: Device = None,
    n_jobs: int | None = -1,
    scheduler: str | None = None,
    progress: bool = False,
) -> np.ndarray:
    """Give a fitted circuit's responses to many images, one row each.

    Images are read as they are needed. If the call fails or is stopped, the finished rows wait in
    the cache for the next call.

    Parameters
    ----------
    circuit : Circuit, str or path-like
        A circuit, a shipped name or a saved file. Before it is fitted, it gives only the `layers`
        that it already has.
    images : images
        A folder, a file, an array, a stack or a list, as for `find_images`.
    layers : str or iterable of str, optional
        The populations that a row holds, end to end: each sheet in turn, on (channel, y, x). "S1",
        "C1", "S2" and "C2" mean that stage of every pathway. By default, the circuit's outputs.
    grid : int or "native", optional
        How a sheet is made the same size for images of any shape. A number n averages it by area
        onto n × n cells at most, and "native" leaves it as it is. By default, a circuit that scales
        its images averages it onto the cells that a square image has.
    readout : Readout, optional
        Keep only its scores of each row, so that wide rows never pile up.
    out : str or path-like, optional
        Write the rows to this ``.npy`` file as they come, and return a memory map of it. Rows that
        would fill half of the free memory go to a temporary file in any case. It may not be
        one of the inputs.
    on_error : callable, optional
        Called with the index and error of each unusable image, whose row is then NaN. By default
        the error is raised.
    device : str or torch.device, optional
        Run in PyTorch on this device, such as "cuda". By default, on the CPU's fast path.
    n_jobs : int or None
        The number of cores. -1 is every core, and None is one. On four or more, a long run starts
        a process for each, and then meets unusable images in any order.
    scheduler : str, optional
        The address of a Dask scheduler, whose workers see the images at the same paths.
    progress : bool
        Show progress and the time left, on standard error.

    Returns
    -------
    ndarray, shape (image, feature)
        As float32, in the order of ``find_images(images)``. With `readout`, columns are classes.

    Examples
    --------
    >>> extract("llr", np.zeros((3, 20, 30)), grid=2).shape
    (3, 16)
    """
    source, circuit = circuit, get_circuit(circuit)
    names = circuit.outputs if layers is None else find_layers(circuit, layers)
    if circuit.learning and (layers is None or not set(names) <= set(circuit.names)):
        fixed = f", or give {frozen.name!r}" if (frozen := frozen_for(circuit)) else ""
        raise WiringError(f"{circuit.name!r} has not learned its weights yet: fit it first{fixed}")
    images = find_images(images)
    refuse_inputs([out], [source, *images])
    reader, work = (
        LayerReader(circuit, names, grid, device),
        Work(device, n_jobs, scheduler, progress),
    )
    return gather(reader, images, work, readout, out, on_error)


def gather(
    reader: LayerReader,
    images: Sequence[Any],
    work: Work,
    readout: Readout | None = None,
    out: PathLike | None = None,
    on_error: Callable[[int, V1CircuitsError], None] | None = None,
) -> np.ndarray:
    """As `extract`, for a sequence that may make each image only when it is asked for."""
    reject, device = on_error or _raise, work.device
    # The first row gives the length of the others.
    for start, image in enumerate(images):
        if isinstance(first := read_one(reader, (start, image)), Row):
            break
        reject(start, first)
    else:
        raise ImageError("no image could be read")
    row_bytes = first.values.nbytes
    if readout:
        first = scores_of(readout, [first], device)[0]
    shape = len(images), len(first.values)
    with resumable(), orderly_termination(), _matrix(shape, out) as rows:
        rows[list(range(start))], rows[start] = np.nan, first.values
        weights = readout.digest if readout and len(images) > 1 else None
        layers = tuple(reader.program.record), reader.grid, first.blocks
        checkpoint = Checkpoint(reader.circuit, *layers, weights, identity_of(device))
        todo = Jobs(images, [i for i in _restore(checkpoint, images, rows) if i > start])
        share = partial(shared_out, reader, todo, (start, image), row_bytes, work)
        if readout:
            results = share(finish=partial(scored, readout, device), batch=SCORED_ROWS)
        else:
            results = share(finish=partial(_stored, rows, first.blocks))
        unsaved = {first.digest: start}
        try:
            with closing(results):
                for index, row in results:
                    if not isinstance(row, Row):
                        reject(index, row)
                        rows[index] = np.nan
                        continue
                    check_alike(images, (start, first), (index, row))
                    rows[index], unsaved[row.digest] = row.values, index
                    if checkpoint.due:
                        _save(checkpoint, rows, unsaved)
        except BaseException:
            _save(checkpoint, rows, unsaved)
            raise
    if out is not None:
        return np.load(Path(out).expanduser(), mmap_mode="r")
    assert isinstance(rows, np.ndarray)
    return rows


def _raise(index: int, error: V1CircuitsError) -> None:
    raise error


def _stored(rows: _Rows, blocks: Blocks, results: Iterable[Result]) -> Results:
    """Put rows in their places already, if those are in memory."""
    for index, row in results:
        if isinstance(rows, np.ndarray) and isinstance(row, Row) and row.blocks == blocks:
            rows[index] = row.values
            row = row._replace(values=rows[index])
        yield index, row


@contextmanager
def _matrix(shape: tuple[int, int], out: PathLike | None) -> Iterator[_Rows]:
    needed = 4 * shape[0] * shape[1]
    if out is None and needed < available_memory() / 2:
        yield np.empty(shape, np.float32)
        return
    if out is not None and Path(out).suffix != ".npy":
        raise DataError(f"out is {out}: give a name that ends in .npy")
    folder = spill_folder() if out is None else Path(out).expanduser().parent
    with tempfile.TemporaryFile(dir=folder) if out is None else atomic_write(out) as file:
        if needed > (free := shutil.disk_usage(folder).free):
            raise LimitError(
                f"{shape[0]:,} rows of {shape[1]:,} features take {needed / 1e9:.1f} GB, past the "
                f"limit of {free / 1e9:.1f} GB free in {folder}: use fewer images or a coarser grid"
            )
        yield (
            np.memmap(file, np.float32, "w+", shape=shape) if out is None else RowFile(file, shape)
        )


def _restore(checkpoint: Checkpoint, images: Sequence[Any], rows: _Rows) -> Iterable[int]:
    """Fill in the rows that an earlier call finished, and give the indices of the others."""
    waiting: dict[str, list[int]] | None = None
    for piece in checkpoint.pieces():
        if waiting is None:
            waiting = {}
            for index, image in enumerate(images):
                waiting.setdefault(image_digest(image), []).append(index)
        for digest, row in zip(piece["digests"], piece["rows"], strict=True):
            rows[waiting.pop(digest, [])] = row
    if waiting is None:
        return range(len(images))
    return sorted(index for indices in waiting.values() for index in indices)


def _save(checkpoint: Checkpoint, rows: _Rows, unsaved: dict[str, int]) -> None:
    digests, size = list(unsaved), max(1, _PIECE_BYTES // (4 * rows.shape[1]))
    for start in range(0, len(digests), size):
        piece = digests[start : start + size]
        checkpoint.save(digests=piece, rows=rows[[unsaved[digest] for digest in piece]])
    unsaved.clear()
