"""From a fitted circuit and any number of images to its readout."""

from collections.abc import Generator, Sequence
from contextlib import closing
from typing import Any

import numpy as np

from v1circuits.backends.devices import Device, identity_of
from v1circuits.imaging.images import image_digest
from v1circuits.learning.readout import (
    Readout,
    check_readout,
    fit_readout,
    fit_spooled,
    numbered,
    streams,
)
from v1circuits.learning.spool import Spool
from v1circuits.recognition.extraction import gather
from v1circuits.recognition.layers import LayerReader
from v1circuits.recognition.rows import Jobs, Row, check_alike, read_one
from v1circuits.recognition.sharing import Work, shared_out
from v1circuits.runtime.checkpoints import Checkpoint, resumable
from v1circuits.runtime.threads import limit_blas, thread_map
from v1circuits.spec.circuit import Circuit


def learn_readout(
    circuit: Circuit,
    images: Sequence[Any],
    labels: np.ndarray,
    keys: Any = None,
    *,
    device: Device = None,
    n_jobs: int | None = -1,
    scheduler: str | None = None,
    progress: bool = False,
) -> tuple[Readout, np.ndarray | None]:
    """Fit a circuit's own kind of readout to its rows for any number of images.

    `images` may make each one only when it is asked for. Those with one of the `keys` are held
    out together. The rows are given too, unless they were so many that they were streamed.
    """
    classes, codes, keys = numbered(labels, keys)
    check_readout(circuit.readout, len(codes), n_classes=len(classes))
    reader, work = LayerReader(circuit, device=device), Work(device, n_jobs, scheduler, progress)
    if not isinstance(first := read_one(reader, (0, images[0])), Row):
        raise first
    with resumable():
        if streams(circuit.readout, len(codes), len(first.values), len(classes)):
            spool = Spool(codes, keys, len(first.values))
            return _streamed(reader, images, first, spool, classes, work), None
        rows = gather(reader, images, work)
        with limit_blas(n_jobs):
            readout = fit_readout(
                rows,
                labels,
                circuit.readout,
                standardize=circuit.standardize,
                groups=keys,
                strength=circuit.strength,
                device=device,
            )
    return readout, rows


def _streamed(
    reader: LayerReader,
    images: Sequence[Any],
    first: Row,
    spool: Spool,
    classes: np.ndarray,
    work: Work,
) -> Readout:
    circuit, numbers = reader.circuit, range(len(images))
    digests = list(thread_map(lambda i: image_digest(images[i]), numbers, n_jobs=work.n_jobs))
    checkpoint = Checkpoint(circuit, digests, spool.codes, spool.keys, identity_of(work.device))
    with spool.opened(checkpoint):
        todo = Jobs(images, [i for batch in spool.missing() for i in batch.tolist()])
        with closing(_in_order(reader, todo, first, work)) as rows:
            spool.fill(rows)
        return fit_spooled(
            spool,
            classes,
            circuit.standardize,
            circuit.strength,
            checkpoint=checkpoint,
            n_jobs=work.n_jobs,
            progress=work.progress,
        )


def _in_order(
    reader: LayerReader, jobs: Jobs, first: Row, work: Work
) -> Generator[tuple[int, np.ndarray], None, None]:
    sample, size = (0, jobs.images[0]), first.values.nbytes
    with closing(shared_out(reader, jobs, sample, size, work, by_shape=False)) as results:
        for index, row in results:
            if not isinstance(row, Row):
                raise row
            check_alike(jobs.images, (0, first), (index, row))
            yield index, row.values
