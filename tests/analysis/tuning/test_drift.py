"""Drift in real time, against closed forms."""

import math

import numpy as np
import pytest

import v1circuits as vc
from v1circuits.analysis import stimuli
from v1circuits.analysis.stimuli import grating
from v1circuits.analysis.tuning import (
    Adapter,
    Probe,
    Protocol,
    measure_tuning,
    measures,
    preference_table,
)
from v1circuits.errors import DataError, LimitError, WiringError
from v1circuits.geometry import FilterBank, GaussianWindow, Window
from v1circuits.models.classics import ring_input, ssn_ring

#: The contrast at the middle of three pixels, and at the one on its right.
HERE, NEXT = (FilterBank(np.eye(3)[k].reshape(1, 1, 1, 3)) for k in (1, 2))
HERTZ = np.array([0.5, 4, 30])
OMEGA = 2e-3j * np.pi * HERTZ


def wiring():
    return vc.Wiring("test", vc.Input("image", "signal"))


def probe(own, name=None, **options):
    return Probe(own.circuit(), name, size=9, **options)


@pytest.mark.parametrize("backend", ["fast", "brian2", "numpy", "torch"])
def test_a_rectifier_between_two_lags_has_their_f0_and_f1(backend):
    if backend == "torch":
        pytest.importorskip("torch")
    own = wiring()
    own.add("linear", "x", tau=5000, x=vc.excite("image", HERE, delay=900))
    own.add("half", "rectify(x)", tau=30, x=vc.excite("linear"))
    for hertz, omega in zip(HERTZ, OMEGA, strict=True):
        curve = probe(own, backend=backend, hertz=hertz).curve(grating, "contrast", [0.5])
        amplitude = 0.5 / abs(1 + 5000 * omega)
        assert curve.responses == pytest.approx(amplitude / math.pi, rel=2e-3)
        assert curve.modulation == pytest.approx(amplitude / 2 / abs(1 + 30 * omega), rel=2e-3)


def reichardt():
    """The product of one pixel, 20 ms ago, and its neighbour on the right."""
    own = wiring()
    own.add("cell", "a * b + 1", a=vc.excite("image", HERE, delay=20), b=vc.excite("image", NEXT))
    return own


@pytest.mark.parametrize("backend", ["fast", "brian2"])
def test_a_delay_gives_a_cell_its_direction(backend):
    directions = np.arange(0, 360, 30)
    curve = probe(reichardt(), backend=backend).curve(grating, "direction", directions, hertz=10)
    expected = np.cos(2 * np.pi * (np.cos(np.radians(directions)) / 8 - 10 * 0.020)) / 2
    np.testing.assert_allclose(curve.responses, expected, atol=1e-6)


def test_the_full_set_finds_a_direction_and_a_rate_and_slow_drift_finds_none():
    own = wiring()
    own.add("a", "x", tau=1e-3, x=vc.excite("image", HERE))
    own.add("b", "x", tau=1e-3, x=vc.excite("image", NEXT))
    own.add("slow_a", "x", tau=25, x=vc.excite("a"))
    own.add("slow_b", "x", tau=25, x=vc.excite("b"))
    inputs = {name: vc.excite(name) for name in ("a", "b", "slow_a", "slow_b")}
    own.add("cell", "slow_b * a - slow_a * b", **inputs)
    found = measure_tuning(own.circuit(), size=9).measures
    assert 90 < found["preferred_direction"] < 270
    assert found["direction_index"] == pytest.approx(2, abs=1e-3)
    # omega tau / (1 + (omega tau)**2) peaks at 1, and is half that at 2 + sqrt(3).
    best = 1000 / 25 / 2 / math.pi
    assert found["preferred_hertz"] == pytest.approx(best, rel=0.01)
    assert found["cutoff_hertz"] == pytest.approx(
        best * (2 + 3**0.5), rel=0.02
    )  # Half-octave steps
    assert not probe(own, hertz=0).curve(grating, "direction", [0, 180]).responses.any()


def test_each_cell_lags_by_its_own_tau():
    own = wiring()
    own.add("cell", "x", tau=[5, 80], x=vc.excite("image", HERE))
    for channel, tau in enumerate([5, 80]):
        curve = probe(own, channel=channel).curve(grating, "hertz", HERTZ)
        np.testing.assert_allclose(curve.modulation, 1 / abs(1 + OMEGA * tau), rtol=1e-5)


@pytest.mark.parametrize(
    ("backend", "weight", "delay", "hertz"),
    [("fast", 0.995, 0, 4), ("fast", 0.6, 700, 0.5), ("fast", 0.5, 3, 30), ("brian2", 0.3, 15, 4)],
)
def test_a_loop_is_measured_once_its_onset_has_gone(backend, weight, delay, hertz):
    own = wiring()
    back = vc.excite("cell", weight=weight, delay=delay)
    own.add(
        "cell", "x + y**2 / 100", x=[vc.excite("image", HERE), back], y=vc.excite("image", HERE)
    )
    curve = probe(own, backend=backend, hertz=hertz).curve(grating, "contrast", [1])
    omega = 2e-3j * np.pi * hertz
    gain = 1 / abs(1 + 10 * omega - weight * np.exp(-omega * delay))
    np.testing.assert_allclose(curve.modulation, gain, rtol=2e-3)
    np.testing.assert_allclose(curve.responses, 0.005 / (1 - weight), atol=5e-4 * gain)


def test_a_jump_in_the_drive_gets_enough_phases():
    own = wiring()
    own.add("cell", "step(x - 0.3)", x=vc.excite("image", HERE))
    contrasts = np.linspace(0.35, 1, 8)
    curve, angle = probe(own).curve(grating, "contrast", contrasts), np.arccos(0.3 / contrasts)
    np.testing.assert_allclose(curve.responses, angle / np.pi, atol=3e-3)


def test_a_root_of_a_rate_that_falls_near_0_is_what_steps_give():
    own = wiring()
    own.add("half", "rectify(x)", tau=3, x=vc.excite("image", HERE))
    own.add("cell", "sqrt(x)", x=vc.excite("half", delay=7.3))
    cell = probe(own)
    movie = stimuli.movie(grating, 9, frames=1000)
    signal = vc.Frames([2 * frame - 1 for frame in movie.frames], movie.interval, loop=True)
    rates = vc.sweep(own.circuit(), [signal], {"cell": [cell.site.cell]}, "fast", 750, sample=0.25)
    course = rates["cell"][0, -1001:, 0]
    assert cell.curve(grating, "contrast", [1]).responses == pytest.approx(course[1:].mean(), 2e-3)
    cycle = cell.drift()
    expected = np.interp(cycle.values, np.linspace(0, 250, 1001), course)
    np.testing.assert_allclose(cycle.responses, expected, atol=5e-3)


@pytest.mark.parametrize(
    ("name", "channel"), [("v1", 3), ("nll", 2), ("ec-llr", 1), ("cortex", 40)]
)
def test_very_slow_drift_is_a_row_of_steady_states(name, channel):
    cell = Probe(name, channel=channel, size=53 if name == "cortex" else None)
    settings = {"orientation": 40, "contrast": 0.6, "colour": (1, 0.5, 0)}
    (curve,) = cell.curves([Protocol(grating, "hertz", [0, 0.01], settings, 16)])
    assert curve.responses[0] and curve.responses[1] == pytest.approx(curve.responses[0], rel=2e-3)


def test_a_mask_is_followed_until_it_is_back_in_step():
    own = wiring()
    own.add("linear", "x", x=vc.excite("image", HERE))
    own.add("square", "x**2", x=vc.excite("linear"))
    curve = probe(own).curve(stimuli.plaid, "mask_speed", [0.5, 1.25, 3])
    powers = [sum(0.125 / abs(1 + 10 * OMEGA[1] * s) ** 2 for s in (1, v)) for v in curve.values]
    np.testing.assert_allclose(curve.responses, powers, rtol=1e-5)


def test_a_stimulus_of_ones_own_may_hold_any_harmonics():
    def square(size, phase=0.0, contrast=1.0):
        return np.full((size, size), 0.5 + contrast * (0.5 if phase % 360 < 180 else -0.5))

    own = wiring()
    own.add("linear", "x", x=vc.excite("image", HERE))
    curve = probe(own).curve(square, "contrast", [1])
    assert curve.modulation == pytest.approx(4 / math.pi / abs(1 + 10 * OMEGA[1]), rel=2e-3)


def test_a_loop_that_never_repeats_is_named_and_takes_a_duration():
    own = wiring()
    own.add("cell", "x**2 + y", x=vc.excite("image", HERE), y=vc.excite("cell"))
    with pytest.raises(WiringError, match=r"does not settle into a cycle.*Give a duration"):
        probe(own).curve(grating, "contrast", [1])
    curve = probe(own, duration=1000).curve(grating, "contrast", [1])
    assert curve.responses == pytest.approx(1000 / 10 / 4, rel=2e-3)


@pytest.mark.parametrize("backend", ["fast", "brian2"])
def test_an_adapter_leaves_what_a_slow_pool_holds(backend):
    own = wiring()
    own.add("pool", "x", tau=400, x=vc.excite("image", HERE))
    adapter = Adapter(600, {"contrast": 1}, stimuli.spot, pause=100)
    curve = probe(own, backend=backend).curve(
        stimuli.spot, "adapter_duration", [0, 200, 600], adapter=adapter, contrast=0, duration=200
    )
    left = -np.expm1(-curve.values / 400) * math.exp(-100 / 400)
    np.testing.assert_allclose(curve.responses, left * 2 * -math.expm1(-0.5), atol=1e-3)
    assert curve.unit == "ms"


def test_adaptation_lowers_the_response_and_repels_the_peak():
    own = vc.Wiring("adapting", vc.Input())
    own.add("u", "x**2", x=vc.excite("image", FilterBank(vc.gabor_bank(6, 7, 5, 1.5), 2)))
    own.add("pool", "0.1 + u", tau=1000, u=vc.excite("u"))
    own.add("adapted", "u", u=[vc.excite("u"), vc.divide("pool")])
    mix = np.array([[1, 0.7, 0, 0, 0, 0.7]])
    own.add("cell", "u", u=vc.excite("adapted", vc.geometry.WeightMatrix(mix)))
    tuning = measure_tuning(own.circuit(), size=9, adapt=1000, adapt_angle=20)
    assert tuning.measures["adaptation_ratio"] < 0.8 and tuning.measures["orientation_shift"] < -2


def test_direction_and_frequency_measures_match_curves_drawn_by_hand():
    assert measures.direction_index([0, 90, 180, 270], [1, 4, 0, -1]) == 1.25
    rates = np.geomspace(0.5, 64, 29)
    band = np.exp(-(np.log2(rates / 5) ** 2) / 2)
    assert measures.peak_frequency(rates, band) == pytest.approx(5, rel=0.01)
    assert measures.cutoff_frequency(rates, band) == pytest.approx(5 * 2**1.1774, rel=0.01)
    assert math.isnan(measures.peak_frequency(rates, 1 / rates))


def test_the_screen_fits_a_map_of_time_constants():
    own, taus = wiring(), np.linspace(5, 60, 24).reshape(1, 2, 12)
    own.add("cell", "x", tau=taus, x=vc.excite("image", HERE))
    curve = Probe(own.circuit(), position=(1, 9)).curve(grating, "hertz", HERTZ)
    np.testing.assert_allclose(curve.modulation, 1 / abs(1 + OMEGA * taus[0, 1, 9]), rtol=1e-5)


def test_a_ring_takes_its_own_signals():
    ring, angles = ssn_ring(18), [0, 30, 90]
    cell = Probe(ring, "E", channel={"orientation": 30})
    curve = cell.curve(lambda size, angle=0: ring_input(angle, 20, 18), "angle", angles)
    expected = [vc.simulate(ring, ring_input(a, 20, 18), "fast")["E"][3, 0, 0] for a in angles]
    np.testing.assert_allclose(curve.responses, expected, rtol=1e-5, atol=1e-8)


@pytest.mark.parametrize("reduction", ["mean", "max"])
def test_a_cell_with_too_many_synapses_to_list_drifts_by_whole_layers(monkeypatch, reduction):
    own = wiring()
    own.add("half", "rectify(x)", x=vc.excite("image", HERE))
    own.add("pooled", "x**2", x=vc.excite("half", Window(2), reduction, delay=7), tau=30)
    own.add("cell", "x", x=vc.excite("pooled", Window(3)))

    def record():
        return probe(own).curve(grating, "direction", [0, 50, 180], diameter=5)

    listed = record()
    monkeypatch.setattr("v1circuits.backends.periodic.MAX_SYNAPSES", 20)
    monkeypatch.setattr("v1circuits.backends.fast.cone._MANY", 0)
    assert probe(own)._recorder.vast
    whole = record()
    assert listed.responses.min() > 0
    np.testing.assert_allclose(whole.responses, listed.responses, rtol=1e-9)
    np.testing.assert_allclose(whole.modulation, listed.modulation, rtol=1e-9)


def test_a_wide_surround_is_not_cut_off_by_the_screen():
    cell = Probe("cortex", hertz=0)
    protocol = Protocol(grating, "diameter", [2, 12], {"frequency": 0.84}, 4)
    centre, full = cell.curves([protocol])[0].responses
    assert cell.site.size == 513 and full < 0.85 * centre


def test_the_screen_holds_all_of_a_pool_or_the_cell_is_refused():
    def pooled(sigma):
        wiring = vc.Wiring("wide", vc.Input("image"))
        wiring.add("cell", "x", x=vc.excite("image", GaussianWindow(sigma, padding="zero")))
        return wiring.circuit()

    cell = Probe(pooled(100), hertz=0)
    lit = vc.simulate(cell.circuit, np.ones((cell.site.size,) * 2), "fast")["cell"]
    assert lit.max() == pytest.approx(1, abs=1e-4)
    with pytest.raises(LimitError, match="widest screen"):
        Probe(pooled(200))
    assert Probe(pooled(200), size=101).site.size == 101


@pytest.mark.parametrize("name", ["ssn-ring", "attention"])
def test_the_full_set_is_refused_where_channels_stand_for_features(name):
    with pytest.raises(DataError, match="sees no picture"):
        measure_tuning(name)


@pytest.mark.parametrize("weights", [[-0.5, 0, 1, 0, -0.5], [0, 0.25, 0.5, 0.25, 0]])
def test_the_printed_frequency_is_the_peak_and_not_a_point_of_the_grid(weights):
    own = wiring()
    weights = np.outer([1, 4, 6, 4, 1], weights)
    own.add("cell", "rectify(x)", x=vc.excite("image", FilterBank(weights[None, None])))
    tuning = measure_tuning(own.circuit(), size=15, hertz=0)
    (row,) = (row for row in preference_table([tuning]).splitlines() if "Spatial" in row)
    if weights.sum():  # A low-pass cell has no peak in the range.
        assert "none" in row
    else:
        assert tuning.measures["preferred_frequency"] == pytest.approx(0.25, rel=5e-3)
        assert f"{tuning.measures['preferred_frequency']:.3g} cycles/pixel" in row
