"""Checks what a user asks to simulate, and words it for a backend."""

from __future__ import annotations

import math
import secrets
from collections.abc import Iterable, Mapping
from dataclasses import replace
from numbers import Real
from typing import Any

import numpy as np

from v1circuits.backends.base import Backend, Request
from v1circuits.backends.time import Inputs, blank_field, check_shapes, is_timeless
from v1circuits.errors import ImageError, V1CircuitsError, WiringError, unknown
from v1circuits.geometry import Prototypes, Region
from v1circuits.models.catalogue import get_circuit
from v1circuits.runtime.memory import available_memory
from v1circuits.simulation.frames import encode_all, positive
from v1circuits.spec.circuit import Circuit

#: With no `record`, only the outputs are kept if the other populations have this many rates.
RECORD_ALL_BELOW = 10**8
MAX_TRIALS = 10**7

Names = str | Iterable[str] | None


def make_request(
    backend: Backend,
    circuit: Any,
    stimuli: Iterable[Any],
    cells: Mapping[str, Any] | Names,
    duration: float | None,
    *,
    dt: float | None = None,
    sample: float | None = None,
    noise: Mapping[str, float] | None = None,
    seed: int | None = None,
    blank: Any = None,
    max_memory: float | None = None,
    steady: bool | None = None,
    trials: int | None = None,
    **others: Any,
) -> Request:
    """A request that the backend has passed."""
    for option in others:
        options = (
            "dt",
            "sample",
            "noise",
            "seed",
            "blank",
            "max_memory",
            "strict",
            "steady",
            "trials",
        )
        raise V1CircuitsError(unknown("option", option, (*options, "duration", "record", "device")))
    if seed is not None and (not isinstance(seed, int | np.integer) or seed < 0):
        raise V1CircuitsError(f"seed must be a whole number, 0 or more, not {seed!r:.60}")
    if max_memory is not None and not (isinstance(max_memory, Real) and float(max_memory) > 0):
        raise V1CircuitsError(f"max_memory must be a number of bytes, not {max_memory!r:.60}")
    if trials is not None and not (
        isinstance(trials, int | np.integer) and 0 < trials <= MAX_TRIALS
    ):
        raise V1CircuitsError(
            f"trials must be a whole number from 1 to {MAX_TRIALS:,}, not {trials!r:.60}"
        )
    circuit = get_circuit(circuit)
    noise = _noise(circuit, {} if noise is None else noise)
    if seed is None:  # Few enough bits to pass through any reader of JSON
        seed = secrets.randbits(53) if noise else 0
    if trials and not noise:
        raise V1CircuitsError(
            "trials with no noise would all be the same: give noise=, or draw spikes from one "
            "run's rates with v1circuits.analysis.trials"
        )
    if steady is None:
        untimed = duration is None and sample is None and dt is None and not noise
        steady = (
            untimed and (backend.settles_frames or not backend.dynamic) and is_timeless(circuit)
        )
    movies = encode_all(circuit, stimuli, duration)
    if not movies:
        raise ImageError("a sweep needs one stimulus or more")
    layouts = circuit.layouts({name: a.shape for name, a in movies[0].frames[0].items()})
    shapes = [a.shape for a in movies[0].frames[0].values()]
    for number, movie in enumerate(movies):
        for k, frame in enumerate(movie.frames):
            if [a.shape for a in frame.values()] != shapes:
                label = f"frame {k} of " * bool(movie.interval) + f"stimulus {number}"
                check_shapes(frame, layouts, label)
    length = max(movie.length for movie in movies)
    request = Request(
        circuit,
        layouts,
        [movie for movie in movies for _ in range(trials or 1)],
        wanted={},
        duration=(length or None) if duration is None else positive("duration", duration),
        dt=None if dt is None else positive("dt", dt),
        sample=None if sample is None else positive("sample", sample),
        noise=noise,
        seed=int(seed),
        memory=available_memory() if max_memory is None else max_memory,
        steady=bool(steady),
    )
    wanted = _wanted(request, _default_record(backend, request) if cells is None else cells)
    request = replace(request, wanted=wanted, blanks=_blanks(request, blank))
    backend.check(request)
    return request


def _noise(circuit: Circuit, noise: Mapping[str, float]) -> dict[str, float]:
    if not isinstance(noise, Mapping):
        raise V1CircuitsError(
            f"noise maps populations to standard deviations, as in "
            f"{{{circuit.outputs[0]!r}: 0.1}}, not {noise!r:.60}"
        )
    circuit.check_names(noise, "noise")
    for name, deviation in noise.items():
        if not isinstance(deviation, Real) or not 0 <= float(deviation) < math.inf:
            raise V1CircuitsError(f"the noise of {name!r} must be 0 or more, not {deviation!r}")
    return {name: float(noise[name]) for name in circuit.names if noise.get(name)}


def _wanted(request: Request, cells: Iterable[str]) -> dict[str, np.ndarray | None]:
    if not isinstance(cells, Mapping):
        cells = dict.fromkeys([cells] if isinstance(cells, str) else cells)
    if not cells:
        raise WiringError("record names no population: leave it out to record them all")
    request.circuit.check_names(cells, "record")
    wanted: dict[str, np.ndarray | None] = dict.fromkeys(cells)
    for name, given in cells.items():
        if given is not None:
            index, size = np.ravel(given), request.layouts[name].size
            whole = index.size and index.dtype.kind in "iu"
            if not whole or index.min() < 0 or index.max() >= size:
                raise WiringError(
                    f"the cells of {name!r} are whole numbers from 0 to {size - 1}, "
                    f"not {given!r:.60}"
                )
            wanted[name] = index.astype(np.int64)
    return wanted


def _default_record(backend: Backend, request: Request) -> Iterable[str]:
    circuit, timing = request.circuit, backend.timing(request)
    # Limited C2 reads few of S2's cells, and all of them would be billions of synapses.
    s2 = {p.target for p in circuit.projections if isinstance(p.geometry, Prototypes)}
    s2 &= {p.source for p in circuit.projections if isinstance(p.geometry, Region)}
    names = [name for name in circuit.names if name not in s2 or name in circuit.outputs]
    rates = sum(request.layouts[name].size for name in names) * len(request.movies)
    return (
        names if rates * (timing.samples if timing else 1) < RECORD_ALL_BELOW else circuit.outputs
    )


def _blanks(request: Request, blank: Any) -> list[Inputs] | None:
    """What precedes each stimulus."""
    if blank is False:
        return None
    if isinstance(blank, str) and blank == "first":
        return [movie.frames[0] for movie in request.movies]
    if blank is None:
        blank = blank_field(request.circuit, request.movies[0].frames[0])
    else:
        blank = request.circuit.encode(blank)
        check_shapes(blank, request.layouts, "the blank")
    return [blank] * len(request.movies)
