"""`fit`: from a circuit, stimuli and responses to fitted values."""

from __future__ import annotations

import hashlib
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from importlib.util import find_spec
from typing import Any

import numpy as np

from v1circuits.analysis.fitting.electrodes import chosen_cells
from v1circuits.analysis.fitting.estimation import Estimate, Estimator
from v1circuits.analysis.fitting.gradients import TorchGradients, obstacle
from v1circuits.analysis.fitting.losses import LOSSES
from v1circuits.analysis.fitting.model import Model, build_model
from v1circuits.analysis.fitting.parameters import Adjustable
from v1circuits.analysis.fitting.result import SILENT, Fit
from v1circuits.analysis.fitting.stimuli import listed, show
from v1circuits.analysis.fitting.trials import Trials, checked_bins, checked_trials
from v1circuits.analysis.fitting.validation import HeldOut, explained, split, validate
from v1circuits.analysis.recordings import Recordings, read_recordings
from v1circuits.backends.base import Backend
from v1circuits.errors import DataError, LimitError, V1CircuitsError, WiringError
from v1circuits.models.catalogue import get_circuit
from v1circuits.spec.circuit import Circuit

#: The most free values, and the most slopes of a rate against one of them: 2 GB.
MAX_VALUES, MAX_SLOPES = 5000, 250_000_000
#: Past this many values that need a run each, PyTorch's gradients are quicker.
_MANY = 100


def fit(
    circuit: Any,
    stimuli: Any,
    responses: Any = None,
    free: Mapping[str, Any] | None = None,
    loss: str = "poisson",
    *,
    each: str | Iterable[str] | bool = (),
    duration: Any = None,
    bins: Any = None,
    population: str | Sequence[str] | None = None,
    channel: Any = None,
    cells: Any = None,
    groups: Any = None,
    hold_out: str | None = None,
    folds: int | None = None,
    starts: int | None = None,
    seed: int = 0,
    profile: bool | None = None,
    gradients: bool | None = None,
    backend: str | Backend | None = None,
    blank: Any = None,
    progress: bool = False,
) -> Fit:
    """Fit named numbers of a circuit to recorded responses.

    Parameters
    ----------
    circuit : Circuit, str or path
        A circuit, the name of a shipped one, or a wiring file. Its own values are the first start.
    stimuli : iterable, or recordings
        Images, signals or `Frames`, as `sweep` takes them. With no `responses`, anything that
        `read_recordings` takes.
    responses : array_like (stimulus, [bin,] unit, [trial]), optional
        Spike counts, or any numbers for the squared loss. NaN marks a missing trial.
    free : mapping of str to (low, high)
        The numbers to fit, with their bounds: "pool.c50", "energy->pool.weight", "pool.tau".
        "gain" and "baseline" scale and shift the recorded cells' rates.
    loss : {"poisson", "negative-binomial", "squared"}
        How responses scatter about the rates.
    each : str, iterable of str, or True
        The free names of which each unit has its own value. True is all. The rest are shared.
    duration : float or array_like, optional
        The ms in which each count was taken, so that rates are in spikes/s. By default 1000.
    bins : array_like, optional
        Edges in ms from the onset, for responses in time.
    population : str or list of str, optional
        The one that is recorded, or several whose cells follow in turn. By default, the outputs.
    channel : int or list of int, optional
        Record the middle cell of this channel, or of one for each unit. By default, all cells.
    cells : int or list of int, optional
        Record these cells instead, by their indices, as in `sweep`.
    groups : array_like (stimulus,), optional
        Stimuli of one group are held out together.
    hold_out : {"groups", "stimuli", "trials"}, optional
        By default groups if there are any, or else stimuli if there are five, or else trials.
        With no `groups`, near copies of a photograph count as one.
    folds : int, optional
        By default 5, or one for each of up to 10 groups. 0 gives no held-out score.
    starts : int, optional
        The most descents in one search: by default 12, or 2 with PyTorch's gradients.
    seed : int
        For the starts and the folds.
    profile : bool, optional
        Whether intervals follow the profile likelihood, or its curvature at the best values. By
        default the profile, for up to 24 values that are fitted together.
    gradients : bool, optional
        Whether to descend by PyTorch's gradients. By default for over 100 values, if it is there.
    backend : str or Backend, optional
        What runs the circuit. By default "fast" for loops and time, and otherwise "numpy".
    blank : image or signal, optional
        What a circuit with dynamics rests on before each stimulus, as for `simulate`.
    progress : bool
        Show how many fits are left.

    Returns
    -------
    Fit
        With its ``circuit``, ``values``, ``intervals``, ``undetermined`` and ``held_out``.

    Examples
    --------
    >>> import v1circuits as vc
    >>> wiring = vc.Wiring("line", vc.Input("c", "signal"))
    >>> _ = wiring.add("cell", "slope * x", x=vc.excite("c"), slope=1.0)
    >>> found = fit(wiring.circuit(), [1, 2, 3, 4], [5, 7, 13, 15], {"cell.slope": (0.1, 100)})
    >>> round(found.values["cell.slope"], 2), np.round(found.intervals["cell.slope"], 1).tolist()
    (4.0, [2.9, 5.4])
    """
    if not isinstance(free, Mapping) or not free:
        raise WiringError('free must map names to bounds, as in free={"pool.c50": (0.01, 1)}')
    for name, value, least in ("starts", starts, 1), ("seed", seed, 0):
        if (name, value) != ("starts", None) and not (
            isinstance(value, int | np.integer) and value >= least
        ):
            raise V1CircuitsError(f"{name} must be a whole number from {least}, not {value!r:.60}")
    given = circuit
    circuit, edges, units = get_circuit(circuit), checked_bins(bins), None
    if responses is None or isinstance(responses, Recordings):
        found = _recordings(circuit, stimuli, responses, edges)
        circuit = at_scale_of(found, circuit, given)
        stimuli = found.images if responses is None else stimuli
        responses, units = found.counts.transpose(1, 0, 2), found.units.tolist()
        groups = found.groups if groups is None else groups
        if found.durations is not None:
            if duration is not None:
                raise DataError("the recordings have their own durations: give no other")
            duration = found.durations.transpose(1, 0, 2)
    stimuli = listed(stimuli)
    trials = checked_trials(responses, len(stimuli), loss, duration, edges)
    units = units or [str(k) for k in range(trials.y.shape[2])]
    shown = show(circuit, stimuli, backend, edges, duration, blank)
    recorded = chosen_cells(circuit, shown.request.layouts, len(units), population, channel, cells)
    own = free if each is True else [each] if isinstance(each, str) else each or ()
    model = build_model(Adjustable(circuit, recorded, free), free, own, shown, recorded, len(units))
    if groups is None and hold_out is None and folds != 0:
        groups = shown.near_copies()
    parts = split(trials, shown.which, groups, hold_out, folds, seed)
    estimator = _estimator(model, trials, starts, seed, gradients)
    with estimator.counting(1 + (parts.folds.max() + 1 if parts else 0), progress):
        estimate = estimator.estimate(trials, units, profile)
        held_out = parts and validate(trials, parts, estimator.refit)
    return _result(
        model, trials, estimate, held_out, units, timed=edges is not None and len(edges) > 2
    )


def signals_of(circuit: Circuit) -> list[str]:
    """The names of its inputs, if it is shown numbers and no picture."""
    return [i.name for i in circuit.inputs] * all(i.encoding == "signal" for i in circuit.inputs)


def at_scale_of(recordings: Recordings, circuit: Circuit, given: Any) -> Circuit:
    own, theirs = circuit.pixels_per_degree, recordings.pixels_per_degree
    if not own or not theirs or np.isclose(own, theirs):
        return circuit
    if isinstance(given, str) and given == "cortex":
        from v1circuits.models.cortex import cortex

        return cortex(theirs)
    raise DataError(
        f"the images have {theirs:g} pixels a degree, but {circuit.name!r} is wired for {own:g}: "
        "wire it for theirs"
    )


def _recordings(
    circuit: Circuit, stimuli: Any, responses: Recordings | None, bins: np.ndarray | None
) -> Recordings:
    if responses is None and isinstance(stimuli, list | tuple | np.ndarray):
        raise DataError("give the responses after the stimuli, or recordings that hold both")
    found = responses or read_recordings(stimuli, signals=signals_of(circuit))
    if responses is None and not found.images:
        raise DataError("the recordings hold no stimuli: name them, as --stimuli or stimuli=")
    if bins is not None and len(bins) > 2:
        raise DataError("recordings hold one count for each trial: give two edges, or an array")
    return found


def _estimator(
    model: Model, trials: Trials, starts: int | None, seed: int, gradients: bool | None
) -> Estimator:
    together = model.of_unit(0) if model.apart else model
    size = together.box.size
    if size > MAX_VALUES or size * trials.means.size // model.units * together.units > MAX_SLOPES:
        raise LimitError(
            f"{size:,} values are fitted together to {trials.means.size:,} rates, past the limit "
            f"of {MAX_VALUES:,} values or {MAX_SLOPES:,} for their product: free fewer"
        )
    why_not = obstacle(model)
    if gradients and why_not:
        raise WiringError(f"this fit cannot use PyTorch's gradients: {why_not}")
    if gradients is None:
        gradients = len(model.columns_of(0)) > _MANY and not why_not and bool(find_spec("torch"))
    by_torch = TorchGradients(model) if gradients else None
    return Estimator(model, starts or (2 if gradients else 12), seed, by_torch)


def _silenced(trials: Trials, held_out: HeldOut) -> bool:
    """Whether a spike was held out from a fit that then gave it next to no chance."""
    return trials.loss.counts and bool(
        ((held_out.rates < 100 * trials.floor) & (trials.means > 0)).any()
    )


def _result(
    model: Model,
    trials: Trials,
    estimate: Estimate,
    held_out: HeldOut | None,
    units: list[str],
    timed: bool,
) -> Fit:
    box, shown, rates = model.box, model.shown, model.at(estimate.point)
    labels = box.labels(units)

    def named(flat: np.ndarray) -> dict[str, Any]:
        return {name: x if x.ndim else float(x) for name, x in box.named(flat).items()}

    def pairs(low: np.ndarray, high: np.ndarray) -> dict[str, tuple[Any, Any]]:
        return {
            name: (x, y)
            for (name, x), y in zip(named(low).items(), named(high).values(), strict=True)
        }

    def shaped(values: np.ndarray) -> np.ndarray:
        return np.array(values if timed else values[:, 0])

    levels, varied = shown.levels()
    setup = {
        "backend": shown.backend,
        "shapes": {name: list(shape) for name, shape in shown.shapes.items()},
        "blank": shown.blank is not None,
        "varied": varied,
        "per_second": bool((trials.seconds != 1).any()),
    }
    digest = hashlib.sha256(repr(trials.y.shape).encode())
    for part in trials.y, trials.seconds, trials.seen:
        digest.update(part.tobytes())
    return Fit(
        circuits=model.circuits(estimate.point),
        values=named(box.flat(estimate.point)),
        intervals=pairs(box.flat(estimate.low), box.flat(estimate.high)),
        undetermined={n: why for n, why in zip(labels, estimate.reasons, strict=True) if why},
        notes=[*estimate.notes, *[SILENT] * bool(held_out and _silenced(trials, held_out))],
        held_out=held_out and replace(held_out, rates=shaped(held_out.rates)),
        loss=next(name for name, loss in LOSSES.items() if loss is trials.loss),
        log_likelihood=float(trials.log_likelihood(rates, estimate.spread).sum()),
        dispersion=estimate.dispersion,
        rates=shaped(rates),
        observed=shaped(np.where(trials.exposure, trials.means, np.nan)),
        errors=shaped(trials.errors()),
        r2=explained(trials.means, trials.exposure > 0, rates),
        units=units,
        cells=dict(model.cells),
        labels={name: [labels[k] for k in columns] for name, columns in box.columns.items()},
        bounds=pairs(box.low, box.high),
        bins=shown.bins,
        levels=levels,
        data=digest.hexdigest(),
        setup=setup,
    )
