"""The backend that runs array code as it is written."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from typing import TYPE_CHECKING, ClassVar

import numpy as np

from v1circuits.backends.arrays.program import ArrayProgram
from v1circuits.backends.base import Backend, Request
from v1circuits.backends.schedule import Schedule, Stage
from v1circuits.backends.time import Inputs

if TYPE_CHECKING:
    from v1circuits.backends.periodic import Evaluator
    from v1circuits.backends.pruning import Pruning
    from v1circuits.backends.systems import Subject

_BATCH_CELLS = 1 << 20


class ArrayBackend(Backend):
    """NumPy and float64, in batches, with nothing compiled or fused."""

    name: ClassVar[str] = "numpy"
    dynamic = settles_frames = True
    #: How it computes a projection in time, for `schedule`
    _stepped_by: ClassVar[str] = "array code"

    def _program(self, request: Request) -> ArrayProgram:
        return ArrayProgram(request.circuit, request.wanted)

    def _batch_size(self, request: Request) -> int:
        cells = sum(request.layouts[name].size for name in request.circuit.upstream(request.wanted))
        return 1 + _BATCH_CELLS // cells

    def _rates(self, program: ArrayProgram, frames: Sequence[Inputs]) -> dict[str, np.ndarray]:
        return program.run({name: np.stack([f[name] for f in frames]) for name in frames[0]})

    def _subject(self, request: Request, copies: int) -> Subject:
        from v1circuits.backends.arrays.subject import ArraySubject

        return ArraySubject(request.circuit, request.layouts, request.wanted, copies)

    def _evaluator(self, pruning: Pruning) -> AbstractContextManager[Evaluator | None]:
        from v1circuits.backends.periodic import InTurns

        layouts, request = (
            pruning.layouts,
            Request(pruning.circuit, pruning.layouts, (), pruning.wanted),
        )
        copies = min(64, 1 + _BATCH_CELLS // sum(layouts[name].size for name in pruning.order))
        subject = self._subject(request, copies)
        return nullcontext(InTurns(subject, lambda name: np.arange(layouts[name].size)))

    def run(self, request: Request) -> dict[str, np.ndarray]:
        if request.stepped:
            results = request.results(self.timing(request), np.float64)
            self._step(request, results)
            return results
        program, size = self._program(request), self._batch_size(request)
        results = request.results(None, program.like.dtype)
        for first in range(0, len(request.movies), size):
            frames = [movie.frames[0] for movie in request.movies[first : first + size]]
            for name, rates in self._rates(program, frames).items():
                cells, flat = request.wanted[name], rates.reshape(len(frames), -1)
                results[name][first : first + size, 0] = flat if cells is None else flat[:, cells]
        return results

    def _step(self, request: Request, results: dict[str, np.ndarray]) -> None:
        from v1circuits.backends.courses import step

        step(request, self.timing(request), partial(self._subject, request), results)

    def schedule(self, request: Request) -> Schedule:
        if not request.stepped:
            return self._program(request).schedule(
                request.movies[0].frames[0], self._title(request)
            )
        circuit = request.circuit
        stages = [
            Stage(
                name,
                request.layouts[name].size,
                "stepped in time",
                {p.name: self._stepped_by for p in circuit.afferents(name)},
            )
            for name in circuit.upstream(request.wanted)
            if name not in [source.name for source in circuit.inputs]
        ]
        return Schedule(self._title(request), tuple(stages))
