"""A long run over images, on many cores.

Decoding, preparing each size and calling the kernels hold the GIL for a part of each image's time,
so threads alone stop scaling at a few cores.
"""

from __future__ import annotations

import os
import time
from collections.abc import Callable, Generator, Iterable, Sequence
from functools import partial
from itertools import chain
from typing import Any

import numpy as np

from v1circuits.errors import ImageError, LimitError
from v1circuits.imaging.images import DerivedImage, ImagePath, image_shape
from v1circuits.runtime.digests import stamp
from v1circuits.runtime.memory import available_memory
from v1circuits.runtime.processes import Processes, can_start
from v1circuits.runtime.threads import count_threads, counted, thread_pool
from v1circuits.spec.circuit import Circuit

#: With fewer threads, or less work for one core, processes would not repay their start.
LEAST_THREADS, LEAST_SECONDS = 4, 8.0
#: More than a process takes with any shipped network
_PROCESS_BYTES = 400_000_000
_HEADERS = 128

#: An image's number, and the image
Job = tuple[int, Any]
#: It gives a tuple with the image's `values`, or else an error.
Read = Callable[[Job], Any]


def needs_processes(circuit: Circuit, read: Read, jobs: Sequence[Job], n_jobs: int | None) -> bool:
    """Whether they would be quicker, and are sure to do the same. It may read one image.

    Another process might not have a user's classes as they now stand, so those keep to threads.
    """
    threads = count_threads(n_jobs)
    if not (
        LEAST_THREADS <= threads <= len(jobs)
        and can_start()
        and stamp(circuit) is None
        and all(_can_send(image) for _, image in jobs)
        and threads * _PROCESS_BYTES < available_memory() / 2
    ):
        return False
    read(_sent(jobs[0]))  # The first time prepares its size.
    start = time.thread_time()
    read(_sent(jobs[0]))
    return (time.thread_time() - start) * len(jobs) >= LEAST_SECONDS


def in_processes(
    read: Read,
    sample: Job,
    jobs: Sequence[Job],
    size: int,
    finish: Callable[[Iterable[tuple[int, Any]]], Iterable[tuple[int, Any]]],
    n_jobs: int | None,
    progress: bool,
    by_shape: bool,
) -> Generator[tuple[int, Any], None, None]:
    """Yield each image's number and result, in order or else `by_shape`.

    A process must first give the same values for the `sample`. It then reads `size` images at a
    time, and its thread hands those to `finish`.
    """
    with (
        Processes(read, partial(_values, _sent(sample))) as processes,
        thread_pool(n_jobs) as pool,
    ):

        def run(places: Sequence[int]) -> list[tuple[int, Any]]:
            task = [jobs[place] for place in places]
            results = processes(_read_all, [_sent(job) for job in task])
            # An error is for this process to find, with its own settings and files.
            found = (
                (job[0], read(job) if isinstance(result, Exception) else result)
                for job, result in zip(task, results, strict=True)
            )
            return list(finish(found))

        def measure(part: Sequence[Job]) -> list[tuple[float, int]]:
            files = all(isinstance(image, os.PathLike) for _, image in part)
            return processes(_shapes, list(map(_sent, part))) if files else _shapes(read, part)

        order = list(range(len(jobs)))
        if by_shape:  # So each size is prepared in one process or two, rather than in all.
            headers = parts(jobs, min(_HEADERS, len(jobs) // count_threads(n_jobs) or 1))
            order.sort(key=list(chain.from_iterable(pool(measure, headers))).__getitem__)
        results = chain.from_iterable(pool(run, parts(order, size)))
        yield from counted(results, len(jobs), "Extracting", progress)


def parts(jobs: Sequence[Any], size: int) -> list[Sequence[Any]]:
    return [jobs[start : start + size] for start in range(0, len(jobs), size)]


def _can_send(image: Any) -> bool:
    if isinstance(image, DerivedImage):
        return not isinstance(image.source, ImagePath) and _can_send(image.source)
    return isinstance(image, os.PathLike) or type(image) is np.ndarray


def _sent(job: Job) -> Job:
    """Without the work that a path may carry."""
    return job[0], job[1].path if isinstance(job[1], ImagePath) else job[1]


def _values(job: Job, read: Read) -> bytes | None:
    result = read(job)
    return None if isinstance(result, Exception) else result.values.tobytes()


def _read_all(read: Read, jobs: Sequence[Job]) -> list[Any]:
    return list(map(read, jobs))


def _shapes(_: Read, jobs: Sequence[Job]) -> list[tuple[float, int]]:
    return list(map(proportions, jobs))


def proportions(job: Job) -> tuple[float, int]:
    """In the order of these, images of one size lie together, after any that cannot be opened."""
    try:
        height, width = image_shape(job[1])
    except (ImageError, LimitError):
        return 0, 0
    return width / height, height
