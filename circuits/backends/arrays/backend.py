"""The backend that runs array code as it is written."""

from __future__ import annotations

from collections.abc import Sequence
from typing import ClassVar

import numpy as np

from v1circuits.backends.arrays.program import ArrayProgram
from v1circuits.backends.base import Backend, Request
from v1circuits.backends.schedule import Schedule
from v1circuits.backends.time import Inputs

_BATCH_CELLS = 1 << 20


class ArrayBackend(Backend):
    """Steady states in NumPy and float64, in batches, with nothing compiled or fused."""

    name: ClassVar[str] = "numpy"

    def _program(self, request: Request) -> ArrayProgram:
        return ArrayProgram(request.circuit, request.wanted)

    def _batch_size(self, request: Request) -> int:
        cells = sum(request.layouts[name].size for name in request.circuit.upstream(request.wanted))
        return 1 + _BATCH_CELLS // cells

    def _rates(self, program: ArrayProgram, frames: Sequence[Inputs]) -> dict[str, np.ndarray]:
        return program.run({name: np.stack([f[name] for f in frames]) for name in frames[0]})

    def run(self, request: Request) -> dict[str, np.ndarray]:
        program, timing = self._program(request), self.timing(request)
        results, times = request.results(timing, program.like.dtype), [0.0]
        if timing:
            times = timing.times.tolist()
        samples: dict[tuple[int, int], list[int]] = {}
        for number, movie in enumerate(request.movies):
            for sample, time in enumerate(times):
                samples.setdefault((number, movie.frame_at(time * (1 + 2e-11) + 1e-11)), []).append(
                    sample
                )
        shown, size = list(samples), self._batch_size(request)
        for first in range(0, len(shown), size):
            batch = shown[first : first + size]
            frames = [request.movies[number].frames[frame] for number, frame in batch]
            for name, rates in self._rates(program, frames).items():
                cells = request.wanted[name]
                for key, flat in zip(batch, rates.reshape(len(batch), -1), strict=True):
                    results[name][key[0], samples[key]] = flat if cells is None else flat[cells]
        return results

    def schedule(self, request: Request) -> Schedule:
        return self._program(request).schedule(request.movies[0].frames[0], self._title(request))
