"""The full set of curves for one cell, at the grating that it likes best."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from copy import copy
from numbers import Real
from typing import Any

import numpy as np

from v1circuits.analysis.stimuli import Stimulus, dichoptic, grating, plaid, spot
from v1circuits.analysis.tuning import measures
from v1circuits.analysis.tuning.curves import Adapter, Curve, Protocol, ReceptiveField, unit_of
from v1circuits.analysis.tuning.probe import Probe
from v1circuits.analysis.tuning.result import Tuning
from v1circuits.analysis.tuning.site import Site
from v1circuits.errors import DataError, WiringError, unknown
from v1circuits.geometry import AcrossChannels, GaussianWindow, Grid, Region, WholeField, Window
from v1circuits.runtime.files import PathLike
from v1circuits.simulation.frames import positive
from v1circuits.spec.circuit import Circuit

KINDS = ("simple", "complex")
LOW_CONTRAST, MASK_CONTRAST = 0.05, 0.5

#: In this order their orientations rise from 0, and the first of equals is the one that is taken.
_DIRECTIONS = (np.arange(0, 360, 7.5) - 90) % 360
_HERTZ = np.geomspace(0.25, 64, 17)
_CONTRASTS = np.geomspace(0.01, 1, 13)
_TEST_CONTRASTS = MASK_CONTRAST / 2.0 ** np.arange(5, -1, -1)
_PHASES = np.arange(0, 360, 11.25)
_PHASE_DISPARITIES = np.arange(-180, 180, 22.5)
_HUES = np.arange(0, 180, 15.0)
_MAP_SIDE = 15
#: A disc takes the full field's place if that hid this much of the surround index, or a grating
#: that does this many times as well.
_HIDDEN, _STRONGER = 0.05, 1.1
#: A full field that leaves only this share of a disc's response says nothing of what is best.
_SILENCED = 0.2
#: The most rounds of the search for that disc, and the phases that each of its gratings gets
_ROUNDS, _ROUGH = 3, 8
#: In ms, for the response to an adapter to fade, so that it is not counted with the test's.
_PAUSE = 100.0
_POOLINGS = AcrossChannels, GaussianWindow, Grid, Region, WholeField, Window


def measure_tuning(
    circuit: Circuit | PathLike,
    population: str | None = None,
    *,
    kind: str | None = None,
    adapt: float | None = None,
    adapt_angle: float = 0.0,
    **cell: Any,
) -> Tuning:
    """Find a cell's best grating, and then record every curve.

    Parameters
    ----------
    circuit : Circuit, str or path
        A circuit, a shipped circuit's name or a wiring file.
    population : str, optional
        By default, the circuit's first output.
    kind : {"simple", "complex"}, optional
        By default its "kind" label says, or else it is complex if it pools its excitation.
    adapt : float, optional
        Also record orientation and contrast curves after so many ms of the best grating.
    adapt_angle : float
        Turn that adapter anticlockwise by so many degrees.
    **cell
        The other arguments of `Probe`, such as ``channel``, ``pixels_per_degree`` and ``hertz``.

    Returns
    -------
    Tuning
        The curves, and their measures.

    Examples
    --------
    >>> tuning = measure_tuning("v1", "complex", channel={"orientation": 90})
    >>> tuning.preferred["orientation"], tuning.kind
    (90.0, 'complex')
    """
    if kind is not None and kind not in KINDS:
        raise WiringError(unknown("kind", kind, KINDS))
    probe = Probe(circuit, population, **cell)
    probe._recorder.screen.require_pictures()
    conditions = {"duration": probe.duration, "eye": cell.get("eye")}
    if (colour := cell.get("colour")) is not None:
        conditions["colour"] = (
            colour if isinstance(colour, str) else str(np.asarray(colour).tolist())
        )
    if adapt is not None or adapt_angle:
        if adapt is None or not probe.hertz or not isinstance(adapt_angle, Real):
            raise DataError(
                "adaptation needs adapt in ms, adapt_angle in degrees, and hertz above 0"
            )
        conditions |= {"adapt": positive("adapt", adapt), "adapt_angle": float(adapt_angle)}

    with probe._recorder.session():
        battery = _Battery(probe)
        battery.gratings()
        field = battery.spots()
        if probe._recorder.backend.dynamic and (probe.hertz or not probe._recorder.vast):
            battery.in_time()
        if probe._recorder.screen.eyes and not cell.get("eye"):
            battery.disparity()
        if probe._recorder.screen.coloured:
            battery.colour()
        if adapt is not None:
            battery.adaptation(adapt, adapt_angle)
    return Tuning(
        probe.circuit.name,
        probe.site,
        probe.backend,
        kind or _wired_kind(probe.circuit, probe.site),
        probe.baseline,
        battery.preferred(),
        battery.harmonic,
        battery.curves,
        field,
        probe.hertz,
        {name: value for name, value in conditions.items() if value is not None} | battery.disc,
    )


class _Battery:
    """Its methods add to `curves`, with the `best` grating unless they vary it."""

    def __init__(self, probe: Probe) -> None:
        self.probe, self.site, self.curves = probe, probe.site, dict[str, Curve]()
        #: Pixels in the curves' unit of length
        self.scale = self.site.pixels_per_degree or 1.0
        longest = min(self.site.size, max(128, 4 * (probe.circuit.pixels_per_degree or 0)))
        self.frequencies = self.scale * np.geomspace(1 / longest, 0.45, 19)
        # In the limit of slow drift, opposite directions are alike.
        self.directions = _DIRECTIONS if probe.hertz else _DIRECTIONS[: len(_DIRECTIONS) // 2]
        self.diameters = np.geomspace(2, 1 + 2 * _farthest_corner(self.site), 15) / self.scale
        self.best, self.harmonic = self._search(grating, [{}])

    def _search(
        self, stimulus: Stimulus, variants: Sequence[Mapping[str, Any]]
    ) -> tuple[dict[str, Any], str]:
        """The best of a coarse grid of gratings, and the harmonic that carries the response."""
        directions = self.directions[::3]
        grid = [{"frequency": float(f), **own} for own in variants for f in self.frequencies[1::2]]
        phases = 8 if self.probe.hertz else 4
        rows = self.probe.curves(
            [Protocol(stimulus, "direction", directions, own, phases) for own in grid]
        )
        f0 = np.array([row.responses for row in rows])
        f1 = np.array([0 * f0[0] if row.modulation is None else row.modulation for row in rows])
        # A rate that only rises from its baseline has F1 below 2 F0, so this one swings both ways.
        linear = f1.max() > 3 * np.abs(f0).max()
        row, column = np.unravel_index(_first_best(f1 if linear else f0), f0.shape)
        best = {"direction": float(directions[column])}
        best |= {name: grid[row][name] for name in ("frequency", "diameter") if name in grid[row]}
        return best, "F1" if linear else "F0"

    def _record(self, harmonic: str | None = None, /, **protocols: Protocol) -> None:
        for name, curve in zip(protocols, self.probe.curves([*protocols.values()]), strict=True):
            if (harmonic or self.harmonic) == "F1" and curve.modulation is not None:
                curve = curve._replace(responses=curve.modulation)
            self.curves[name] = curve

    def _across(
        self, parameter: str, values: Any, stimulus: Stimulus = grating, **settings: Any
    ) -> Protocol:
        held = {
            name: value for name, value in {**self.best, **settings}.items() if name != parameter
        }
        return Protocol(stimulus, parameter, values, held)

    def _refine(self, phases: int | None = None) -> None:
        """Move `best` to the peaks of frequency and then direction, and find its size tuning."""
        for name, values in ("frequency", self.frequencies), ("direction", self.directions):
            self._record(**{name: self._across(name, values)._replace(phases=phases)})
            self.best[name] = _peak(self.curves[name])
        self._record(size=self._across("diameter", self.diameters)._replace(phases=phases))

    def _better_disc(self) -> dict[str, Any] | None:
        """The best disc of grating, if the surround hid it from the search on the full field.

        That search finds whatever escapes a tuned surround, and so shows no suppression. A disc
        that just fills the receptive field leaves the surround out.
        """
        trial = copy(self)
        trial.best, trial.curves = dict(self.best), {}
        trial._record(size=self._across("diameter", self.diameters)._replace(phases=_ROUGH))
        first = size = trial.curves["size"]
        if first.responses[-1] <= _SILENCED * max(first.responses.max(), 0):
            discs = [{"diameter": float(d)} for d in self.diameters[4:11:3]]
            trial.best, _ = self._search(grating, discs)
        found = None
        for turn in range(_ROUNDS):
            height = max(size.responses.max(), 0)
            if turn or "diameter" not in trial.best:
                trial.best["diameter"] = measures.summation_diameter(size.values, size.responses)
            trial._refine(_ROUGH)
            size = trial.curves["size"]
            # Less than half a cycle is no grating, but a spot that flickers.
            flickers = _peak(size) * trial.best["frequency"] < 0.5
            if flickers or size.responses.max() <= (1 + 1e-3) * height:
                break
            stronger = size.responses.max() > _STRONGER * first.responses.max()
            if stronger or _suppression(size) > _suppression(first) + _HIDDEN:
                found = {**trial.best, "diameter": _peak(size)}
        return found

    def gratings(self) -> None:
        across, curves, first = self._across, self.curves, self.best["direction"]
        self._refine()
        if disc := self._better_disc():
            self.best, first = disc, disc["direction"]
            self._refine()
        best = self.best
        again = {"frequency": across("frequency", self.frequencies)}
        self._record(
            orientation_low=across("direction", self.directions, contrast=LOW_CONTRAST),
            phase=across("phase", _PHASES, **self._still()),
            contrast=across("contrast", _CONTRASTS),
            annulus=across("inner", self.diameters[::2], diameter=math.inf),
            test=across("contrast", _TEST_CONTRASTS),
            # A mask that drifts at another speed meets the test in every relative phase.
            plaid=across(
                "contrast", _TEST_CONTRASTS, plaid, mask_contrast=MASK_CONTRAST, mask_speed=3
            ),
            **({} if best["direction"] == first else again),
        )
        direction = curves.pop("direction")
        curves["orientation"] = _folded(direction)
        curves["orientation_low"] = _folded(curves["orientation_low"])
        if self.probe.hertz:
            curves["direction"] = _picked(direction, np.argsort(direction.values)[None])

    @property
    def disc(self) -> dict[str, float]:
        """The gratings' diameter, unless they fill the screen."""
        return {name: value for name, value in self.best.items() if name == "diameter"}

    def _still(self) -> dict[str, Any]:
        """A still grating has an orientation below 180, from which its phase is measured."""
        return {"direction": (self.best["direction"] + 90) % 180 - 90}

    def spots(self) -> ReceptiveField:
        """A grid of bright and of dark spots that covers the receptive field, with a margin."""
        site = self.site
        step = math.ceil((site.width + 2) / _MAP_SIDE)
        half = math.ceil(min(site.width + 1, site.size - 1) / 2 / step)
        offsets = step * np.arange(-half, half + 1.0)
        centres = [(site.centre[0] + y, site.centre[1] + x) for y in offsets for x in offsets]
        held = {"diameter": step, "pixels_per_degree": None}
        both = [Protocol(spot, "centre", centres, {**held, "contrast": sign}) for sign in (1, -1)]
        bright, dark = (own.responses.reshape(len(offsets), -1) for own in self.probe.curves(both))
        unit = unit_of("offset", site.pixels_per_degree is not None)
        return ReceptiveField(offsets / self.scale, bright, dark, unit, self.probe.response_unit)

    def in_time(self) -> None:
        probe, still = self.probe, {**self.best, **self._still()}
        self.curves["onset"] = probe.onset(grating, probe.duration, **still, phase=self._phase())
        # A trial that holds no whole cycle has no F1.
        slowest = 1000 / (probe.duration or math.inf)
        if probe.hertz and len(rates := _HERTZ[slowest <= _HERTZ]) >= 3:
            self._record(temporal_frequency=self._across("hertz", rates))
        if probe.hertz and probe.hertz >= slowest:
            self.curves["drift"] = probe.drift(grating, **self.best)

    def disparity(self) -> None:
        best, harmonic = self.best, self.harmonic
        if self.curves["frequency"].responses.max() <= 0:
            # A cell that subtracts the eyes is silent while they agree.
            best, harmonic = self._search(dichoptic, [{"phase_disparity": 180}])
        # Phase is measured from the orientation below 180, whichever way the grating drifts.
        sign = 1 if (best["direction"] + 90) % 360 < 180 else -1
        values = {"phase_disparity": sign * _PHASE_DISPARITIES}
        # Bars that are nearly horizontal hardly show a horizontal shift.
        if (across := abs(math.cos(math.radians(best["direction"])))) > 0.1:
            values["disparity"] = _PHASE_DISPARITIES / 360 / (best["frequency"] * across)
        self._record(harmonic, **{n: Protocol(dichoptic, n, v, best) for n, v in values.items()})
        curve = self.curves["phase_disparity"]
        self.curves["phase_disparity"] = curve._replace(values=_PHASE_DISPARITIES)

    def colour(self) -> None:
        best, harmonic = self._search(grating, [{"colour": hue, **self.disc} for hue in (0, 90)])
        self._record(harmonic, colour=Protocol(grating, "colour", _HUES, best))

    def adaptation(self, duration: float, angle: float) -> None:
        turned = {**self.best, "direction": self.best["direction"] + angle}
        adapter = Adapter(duration, turned, pause=_PAUSE)
        half = self.best["direction"] + np.arange(-90, 90, 7.5)
        for state, shown in (("control", adapter._replace(duration=0)), ("adapted", adapter)):
            names = f"orientation_{state}", f"contrast_{state}"
            protocols = (
                self._across("direction", half, adapter=shown),
                self._across("contrast", _CONTRASTS, adapter=shown),
            )
            self._record(None, **dict(zip(names, protocols, strict=True)))
            self.curves[names[0]] = _folded(self.curves[names[0]])

    def _phase(self) -> float:
        return _peak(self.curves["phase"])

    def preferred(self) -> dict[str, float]:
        orientation = self._still()["direction"] + 90
        found = {"orientation": orientation, "frequency": self.best["frequency"]}
        found["phase"] = self._phase()
        for name in found:
            if _ties(self.curves[name].responses, 1e-4 if name == "phase" else measures.FLAT).all():
                found[name] = math.nan
        curve = self.curves["orientation"]
        if math.isnan(measures.circular_tuning(curve.values, curve.responses, 180)[0]):
            found["orientation"] = math.nan
        return found


def _folded(curve: Curve) -> Curve:
    """A curve against direction as one against orientation, where opposites are averaged."""
    orientations = (curve.values + 90) % 180
    points = np.argsort(orientations).reshape(len(set(orientations)), -1).T
    return _picked(curve._replace(parameter="orientation", values=orientations), points)


def _picked(curve: Curve, points: np.ndarray) -> Curve:
    """The mean of each column of these points."""
    arrays = {"values": curve.values, "responses": curve.responses, "modulation": curve.modulation}
    means: Any = {name: own[points].mean(axis=0) for name, own in arrays.items() if own is not None}
    return curve._replace(**means)


def _first_best(responses: np.ndarray) -> int:
    """Of responses that tie but for round-off, the first, so that both backends choose alike."""
    return int(np.argmax(_ties(responses)))


def _ties(responses: np.ndarray, within: float = 1e-4) -> np.ndarray:
    return responses >= responses.max() - within * np.abs(responses).max()


def _peak(curve: Curve) -> float:
    return float(curve.values[_first_best(curve.responses)])


def _suppression(size: Curve) -> float:
    return float(np.nan_to_num(measures.surround_index(size.values, size.responses)))


def _farthest_corner(site: Site) -> float:
    return math.hypot(*(max(c, site.size - 1 - c) for c in site.centre))


def _wired_kind(circuit: Circuit, site: Site) -> str:
    if site.labels.get("kind") in KINDS:
        return str(site.labels["kind"])
    geometries = [p.geometry for p in circuit.afferents(site.population) if p.role == "excitatory"]
    return "complex" if any(isinstance(g, _POOLINGS) for g in geometries) else "simple"
