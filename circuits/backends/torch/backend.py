"""PyTorch as a backend."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np

from v1circuits.backends.arrays.backend import ArrayBackend
from v1circuits.backends.base import Request
from v1circuits.backends.devices import Device, find_device
from v1circuits.backends.shown import Shown
from v1circuits.backends.time import Inputs

_BATCH_CELLS = 1 << 26


class TorchBackend(ArrayBackend):
    """On any of PyTorch's devices: steady states in float32, and time, loops and noise in float64.

    Parameters
    ----------
    device : str or torch.device
        Such as "cuda".
    settles_frames : bool
        As on the fast path, whose place it then takes.
    """

    name: ClassVar[str] = "torch"
    _stepped_by: ClassVar[str] = "PyTorch"

    def __init__(self, device: Device = "cpu", settles_frames: bool = False) -> None:
        self.device, self.settles_frames = find_device(device), settles_frames

    def _subject(self, request: Request, copies: int) -> Any:
        from v1circuits.backends.torch.subject import TorchSubject

        return TorchSubject(request.circuit, request.layouts, request.wanted, copies, self.device)

    def _step(self, request: Request, results: dict[str, np.ndarray]) -> None:
        from v1circuits.backends.torch.tensors import within_memory

        job = f"{request.circuit.name!r} in time"
        with within_memory(job, self.device, "use a smaller stimulus"):
            super()._step(request, results)

    def _program(self, request: Request) -> Any:
        from v1circuits.backends.torch.streaming import DeviceProgram

        return DeviceProgram(request.circuit, request.wanted, self.device)

    def _batch_size(self, request: Request) -> int:
        names = *request.wanted, *(source.name for source in request.circuit.inputs)
        return 1 + _BATCH_CELLS // sum(request.layouts[name].size for name in names)

    def _rates(self, program: Any, frames: Sequence[Inputs]) -> dict[str, np.ndarray]:
        responses = program.run_all([Shown(frame) for frame in frames])
        return {name: np.stack([own.rates[name] for own in responses]) for name in program.record}
