"""Simulate any circuit on any stimulus, on any backend."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any, cast

import numpy as np

from v1circuits.backends.base import Backend, Request
from v1circuits.backends.catalogue import get_backend
from v1circuits.backends.devices import Device
from v1circuits.backends.schedule import Schedule
from v1circuits.backends.systems import NoSolution
from v1circuits.backends.time import Movie, Timing
from v1circuits.errors import ImageError, V1CircuitsError, WiringError, unknown
from v1circuits.models.catalogue import get_circuit
from v1circuits.simulation.frames import Frames
from v1circuits.simulation.requests import Names, make_request
from v1circuits.simulation.responses import Responses, Sweep

if TYPE_CHECKING:
    from v1circuits.backends.brian.backend import BrianBackend
    from v1circuits.backends.brian.census import Census
    from v1circuits.backends.brian.network import BrianCircuit

#: The side of the stimulus that `schedule` takes for an input that has no size of its own.
_USUAL_SIDE = 255


def simulate(
    circuit: Any,
    stimulus: Any,
    backend: str | Backend | None = None,
    record: Names = None,
    duration: float | None = None,
    *,
    device: Device = None,
    **options: Any,
) -> Responses:
    """Give the steady state or the time course of a circuit's populations.

    Parameters
    ----------
    circuit : Circuit, str or path
        A circuit, the name of a shipped one, or a wiring file.
    stimulus : image, signal, Frames or mapping
        Several pictures are frames of 40 ms. A mapping gives each input its own, by its name.
    backend : {"brian2", "fast", "numpy", "torch"} or Backend, optional
        By default "brian2". "fast" is far the quickest. For frames, see ``steady``.
    record : str or list of str, optional
        The populations to keep. Only what these depend on is computed. By default all but S2, or
        the outputs alone if that would be more than 100 million rates.
    duration : float, optional
        Run for this many ms from the stimulus's onset. Frames run to their end by default.
    device : str or torch.device, optional
        Run in PyTorch on this device, such as "cuda".
    **options
        ``dt``
            The longest step in ms. Steps are always as short as it takes to keep a time course
            within 0.1% of each population's range.
        ``sample``
            The time between samples, 1 ms by default.
        ``noise``
            Standard deviations by population name, of Gaussian noise in each cell's rate.
        ``seed``
            For the noise. By default a fresh one is drawn, and kept in the result's ``info``.
        ``trials``
            Run this many times, each with its own noise, along a leading axis.
        ``steady``
            With True, frames give their steady states. With False, they give a time course. That is
            the default, but on "fast" and "numpy" where nothing speaks of time: no `duration`,
            ``sample`` or noise, and no loop, delay, kernel or second time constant.
        ``blank``
            The stimulus that it rests on before the onset: by default mid grey, or a zero signal.
            "first" is its own first frame. With False, every rate starts at 0.
        ``max_memory``
            In bytes. A larger job is refused. By default, what is free.
        ``strict``
            With False, NaN and infinite rates are returned rather than refused.

    Returns
    -------
    Responses
        Each recorded population's rates, on ([trial,] [time,] channel, y, x).

    Examples
    --------
    >>> from v1circuits import cell
    >>> llr = cell("llr", filters=None, alpha_target=4, alpha_null=1)
    >>> simulate(llr, [0, 16])["llr"].round(3)
    array([[[-1.386,  0.614]]])
    """
    backend, strict = get_backend(backend, device), options.pop("strict", True)
    request = make_request(backend, circuit, [stimulus], record, duration, **options)
    rates, timing, circuit = (
        _run(backend, request, strict),
        backend.timing(request),
        request.circuit,
    )
    info = {
        "circuit": circuit.name,
        "fingerprint": circuit.fingerprint(),
        "backend": backend.name,
        "pictures": [i.name for i in circuit.inputs if i.encoding in ("grey", "rgb")],
        "dt": request.dt if request.stepped else None,
        "steady": request.steady,
        "noise": request.noise,
        "seed": request.seed,
    }
    times = timing.times if timing else None
    return Responses(rates, request.layouts, times, info, options.get("trials"), circuit)


def sweep(
    circuit: Any,
    stimuli: Iterable[Any],
    cells: Mapping[str, Any] | Names = None,
    backend: str | Backend | None = None,
    duration: float | None = None,
    *,
    device: Device = None,
    **options: Any,
) -> Sweep:
    """Give the responses of chosen cells to many stimuli, from one network.

    Parameters
    ----------
    circuit : Circuit, str or path
        A circuit, the name of a shipped one, or a wiring file.
    stimuli : iterable
        Images, signals, `Frames` or mappings of those, all of one size.
    cells : mapping, str or list of str, optional
        Maps a population's name to its cells' indices (see `Layout.index`), or to None for all of
        them. Names alone are as `simulate`'s `record`.
    backend : {"brian2", "fast", "numpy", "torch"} or Backend, optional
        As for `simulate`.
    duration : float, optional
        In ms, as for `simulate`.
    device : str or torch.device, optional
        As for `simulate`.
    **options
        Those of `simulate`.

    Returns
    -------
    Sweep
        Maps each population to an array on (stimulus, [trial,] [time,] cell), with the times in
        its ``time``. Its ``seed`` repeats the noise.

    Examples
    --------
    >>> from v1circuits import cell
    >>> nll = cell("nll", filters=None)
    >>> sweep(nll, [[1, 2], [3, 4], [5, 6]], {"nll": [0]}, "fast")["nll"].shape
    (3, 1)
    """
    if isinstance(stimuli, str | Frames | Mapping) or not isinstance(stimuli, Iterable):
        raise ImageError(f"a sweep takes a list of stimuli, not {stimuli!r:.60}")
    backend, strict = get_backend(backend, device), options.pop("strict", True)
    request = make_request(backend, circuit, stimuli, cells, duration, **options)
    try:
        rates, timing = _run(backend, request, strict), backend.timing(request)
    except NoSolution as error:
        number = error.stimulus // (options.get("trials") or 1)
        raise NoSolution(f"for stimulus {number}, {error}", error.names) from None
    times, trials = timing.times if timing else None, options.get("trials")
    axes = ([trials] if trials else []) + ([timing.samples] if timing else [])
    rates = {name: x.reshape(-1, *axes, x.shape[-1]) for name, x in rates.items()}
    described = request.circuit, request.layouts, request.wanted
    return Sweep(rates, times, request.seed, trials, *described, request.steady)


def _run(backend: Backend, request: Request, strict: bool) -> dict[str, np.ndarray]:
    timing = backend.timing(request)
    results = _each_frame(backend, request, timing) if request.steady else backend.run(request)
    for name in request.circuit.upstream(results) if strict else ():
        if name in results and not np.isfinite([results[name].min(), results[name].max()]).all():
            raise WiringError(
                f"population {name!r} has NaN or infinite rates: its formula, or one before "
                "it, overflows or is given a value outside its domain. To see them, pass "
                "strict=False"
            )
    return results


def _each_frame(backend: Backend, request: Request, timing: Timing | None) -> dict[str, np.ndarray]:
    """The steady state of the frame that each stimulus shows at each sample."""
    if timing is None:
        return backend.run(replace(request, duration=None))
    times, stills = (timing.times * (1 + 2e-11) + 1e-11).tolist(), {}  # type: ignore[var-annotated]
    shown = [
        [stills.setdefault((number, movie.frame_at(time)), len(stills)) for time in times]
        for number, movie in enumerate(request.movies)
    ]
    request.refuse_beyond_memory(timing, np.float32)
    movies = [Movie([request.movies[number].frames[frame]]) for number, frame in stills]
    blanks = request.blanks and [request.blanks[number] for number, _ in stills]
    try:
        found = backend.run(replace(request, movies=movies, blanks=blanks, duration=None))
    except NoSolution as error:
        error.stimulus = list(stills)[error.stimulus][0]
        raise
    if len(stills) == np.size(shown):
        return {name: x.reshape(*np.shape(shown), -1) for name, x in found.items()}
    return {name: x[shown, 0] for name, x in found.items()}


def schedule(
    circuit: Any, stimulus: Any = None, backend: str | Backend = "fast", record: Names = None
) -> Schedule:
    """Say how a circuit would run, and what would be fused. No rate is computed.

    Parameters
    ----------
    circuit : Circuit, str or path
        A circuit, the name of a shipped one, or a wiring file or trained model.
    stimulus : image or signal, optional
        Only its size matters. By default, a square of each input's own size, or of 255 pixels.
    backend : {"fast", "numpy", "torch", "brian2"} or Backend
        The one that would run it.
    record : str or list of str, optional
        The populations to keep, which are then never fused. By default the outputs, as in
        `extract` and `HMAX`.

    Returns
    -------
    Schedule
        Print it, or read its ``fused``, ``held`` and ``stages``.

    Examples
    --------
    >>> from v1circuits import cell
    >>> classes = cell("ellr", alpha_target=np.repeat([0.02, 0.04, 0.08], 4))
    >>> "llr" in schedule(classes).fused
    True
    """
    backend, circuit = get_backend(backend), get_circuit(circuit)
    if stimulus is None:
        stimulus, side = {}, circuit.fixed_side or _USUAL_SIDE
        for source in circuit.inputs:
            channels = [source.channels or 1] * (source.encoding == "signal")
            stimulus[source.name] = np.zeros((*channels, *[source.size or side] * 2))
    record = circuit.outputs if record is None else record
    return backend.schedule(make_request(backend, circuit, [stimulus], record, None))


def estimate(
    circuit: Any,
    stimulus: Any,
    record: Names = None,
    duration: float | None = None,
    **options: Any,
) -> Census:
    """Count what `simulate` would build in Brian2. Nothing is built.

    Parameters
    ----------
    circuit : Circuit, str or path
        A circuit, the name of a shipped one, or a wiring file.
    stimulus : image, signal or Frames
        As for `simulate`.
    record : str or list of str, optional
        As for `simulate`.
    duration : float, optional
        In ms. Its samples count towards the memory.
    **options
        Those of `simulate`.

    Returns
    -------
    Census
        Its ``cells``, ``synapses`` and ``bytes``.
    """
    backend = cast("BrianBackend", get_backend("brian2"))
    options.pop("strict", None)
    return backend.census(make_request(backend, circuit, [stimulus], record, duration, **options))


def build(
    circuit: Any,
    stimulus: Any,
    record: Mapping[str, Any] | Names = None,
    *,
    dt: float = 0.1,
    name: str | None = None,
    **options: Any,
) -> BrianCircuit:
    """Give a circuit's Brian2 objects for a Network of your own.

    Parameters
    ----------
    circuit : Circuit, str or path
        A circuit, the name of a shipped one, or a wiring file.
    stimulus : image or signal
        One frame.
    record : mapping, str or list of str, optional
        Only what these cells depend on is built. As `sweep`'s `cells`.
    dt : float
        The clock's step, in ms. Within it, the rates take as many steps as their accuracy needs.
    name : str, optional
        Starts each object's name. By default it is new for each call.
    **options
        ``blank`` and ``max_memory``, as for `simulate`.

    Returns
    -------
    BrianCircuit
        At rest, with the stimulus just on.
    """
    for option in options.keys() - {"blank", "max_memory"}:
        raise V1CircuitsError(unknown("option", option, ("dt", "name", "blank", "max_memory")))
    backend = cast("BrianBackend", get_backend("brian2"))
    request = make_request(backend, circuit, [stimulus], record, None, dt=dt, **options)
    if request.duration:
        raise ImageError("build takes one frame: show the others with its present method")
    return backend.build(request, name)
