"""Share images out among threads, processes, a device or a cluster, and yield their rows."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import closing
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

from v1circuits.backends.devices import Device
from v1circuits.backends.fast.spreading import in_processes, needs_processes, parts, proportions
from v1circuits.backends.shown import Shown
from v1circuits.backends.streams import responses
from v1circuits.errors import V1CircuitsError
from v1circuits.recognition import rows
from v1circuits.recognition.layers import LayerReader
from v1circuits.recognition.rows import Job, Jobs, Result, Results, Row
from v1circuits.runtime.processes import Processes
from v1circuits.runtime.threads import count_threads, counted, thread_map, thread_pool
from v1circuits.workers import spread

_TASK_IMAGES = 32
_GROUP, _GROUPED_BYTES = 8, 2**16
_TASK_BYTES = 2**25

Finish = Callable[[Iterable[Result]], Iterable[Result]]


class Work(NamedTuple):
    """Where rows are computed, as `extract` takes it."""

    device: Device = None
    n_jobs: int | None = -1
    scheduler: str | None = None
    progress: bool = False


def shared_out(
    reader: LayerReader,
    jobs: Jobs,
    sample: Job,
    row_bytes: int,
    work: Work,
    *,
    finish: Finish = iter,
    batch: int = _GROUP,
    by_shape: bool = True,
) -> Results:
    """Yield each image's number and row, by the quickest means.

    A process must first reproduce the row of the readable `sample`. All rows pass through `finish`,
    which is given `batch` of them on each process's thread. With `by_shape`, images of like shape
    may go together. Without it, rows come in nearly the order of `jobs`.
    """
    device, n_jobs, scheduler, progress = work
    read = partial(rows.read_one, reader)
    if scheduler is not None:
        results = _on_cluster(reader, jobs, row_bytes, scheduler, progress)
    elif device is not None:
        results = _on_device(reader, _by_shape(jobs, n_jobs) if by_shape else jobs, work)
    elif needs_processes(reader.circuit, read, jobs, n_jobs):
        # Finishing every row would keep this thread busier than the others.
        size = _task_size(batch, row_bytes)
        results = in_processes(read, sample, jobs, size, finish, n_jobs, progress, by_shape)
        finish = iter
    elif _are_many(reader, jobs, row_bytes, n_jobs):
        results = _in_groups(reader, jobs, n_jobs, progress)
    else:
        results = _here(reader, jobs, n_jobs, progress)
    with closing(results):
        yield from finish(results)


def _task_size(most: int, row_bytes: int) -> int:
    return max(1, min(most, _TASK_BYTES // row_bytes))


def _here(
    reader: LayerReader,
    jobs: Sequence[Job],
    n_jobs: int | None,
    progress: bool,
    elsewhere: Callable[[Job], Any] = lambda job: None,
) -> Results:
    """`elsewhere` may encode an image in another process."""
    numbers = {}

    def show(place: int) -> Shown | V1CircuitsError:
        job = jobs[place]
        numbers[place] = job[0]
        return rows.show(reader, job, elsewhere(job))

    if places := range(len(jobs)):
        read = partial(rows.row_of, reader)
        found = responses(
            reader.program, show, read, places, "Extracting", n_jobs=n_jobs, progress=progress
        )
        with closing(found):
            yield from ((numbers.pop(place), row) for place, row in enumerate(found))


def _by_shape(jobs: Jobs, n_jobs: int | None) -> Jobs:
    """A device prepares each size once for each batch that has it."""
    shapes = list(thread_map(proportions, jobs, n_jobs=n_jobs))
    return Jobs(jobs.images, [n for _, n in sorted(zip(shapes, jobs.numbers, strict=True))])


def _on_device(reader: LayerReader, jobs: Jobs, work: Work) -> Results:
    circuit, readable_first = reader.program.circuit, jobs[::-1]
    here = partial(_here, reader, jobs, work.n_jobs, work.progress)
    # Decoding on threads stops scaling at a few cores, and would keep a GPU waiting.
    files = all(isinstance(image, Path) for _, image in jobs)
    encode = partial(rows.encoded, circuit.inputs)
    if files and needs_processes(circuit, encode, readable_first, work.n_jobs):
        with Processes(circuit.inputs, len) as processes:
            yield from here(partial(processes, rows.encoded))
    else:
        yield from here()


def _are_many(reader: LayerReader, jobs: Jobs, row_bytes: int, n_jobs: int | None) -> bool:
    """Whether groups of them are small, in memory and as a share of the run."""
    small = all(i.size for i in reader.circuit.inputs) and row_bytes <= _GROUPED_BYTES
    return small and len(jobs) >= 16 * _GROUP * count_threads(n_jobs)


def _in_groups(reader: LayerReader, jobs: Jobs, n_jobs: int | None, progress: bool) -> Results:
    """Decode a few images in a row, since the kernels push the code for that out of the cache."""

    def read(group: Sequence[Job]) -> list[Result]:
        shown = [(job[0], rows.show(reader, job)) for job in group]
        return [(index, rows.read_shown(reader, own)) for index, own in shown]

    with thread_pool(n_jobs) as pool:
        results = chain.from_iterable(pool(read, parts(jobs, _GROUP)))
        yield from counted(results, len(jobs), "Extracting", progress)


def _on_cluster(
    reader: LayerReader, jobs: Jobs, row_bytes: int, scheduler: str, progress: bool
) -> Results:
    tasks = (
        [(i, image.absolute() if isinstance(image, Path) else image) for i, image in part]
        for part in parts(jobs, _task_size(_TASK_IMAGES, row_bytes))
    )
    done = (task for _, task in spread(partial(_read_all, reader), tasks, scheduler))
    yield from counted(chain.from_iterable(done), len(jobs), "Extracting", progress)


def _read_all(reader: LayerReader, jobs: Sequence[Job]) -> list[tuple[int, Row | V1CircuitsError]]:
    return list(_here(reader, jobs, None, False))
