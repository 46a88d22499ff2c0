"""Every kind of circuit and of number: units' own values, pictures, loops, time and gradients."""

import numpy as np
import pytest
from scipy.integrate import solve_ivp

import v1circuits as vc
from v1circuits.analysis.stimuli import grating
from v1circuits.backends.arrays.backend import ArrayBackend
from v1circuits.errors import WiringError
from v1circuits.geometry import AcrossChannels, FilterBank, GaussianWindow

EXACT = {"loss": "squared", "folds": 0, "starts": 2, "profile": False}


@pytest.mark.parametrize("name", ["pool.c50", "drive->pool.weight"])
def test_each_unit_has_its_own_values_beside_the_shared_ones(curve, name):
    own, gains = np.array([0.1, 0.3, 0.6]), np.array([2.0, 0.5, 1.0])
    driven = curve.contrasts[:, None] ** 2.5
    pool = driven + own**2 if name == "pool.c50" else own * driven + 0.25
    rates = gains * (10 * driven / pool + 1)
    free = {name: (0.01, 1), "gain": (0.1, 10), "drive.n": (0.5, 6)}
    fit = vc.fit(curve.wire(), curve.contrasts, rates, free, each=[name, "gain"], **EXACT)
    assert fit.values[name] == pytest.approx(own, rel=1e-4)
    assert fit.values["drive.n"] == pytest.approx(2.5, rel=1e-4)
    assert fit.predict(curve.contrasts) == pytest.approx(rates, rel=1e-4)
    if name == "pool.c50":
        cells = vc.sweep(fit.circuit, curve.contrasts, fit.cells, "numpy")["cell"]
        assert cells * gains == pytest.approx(rates, rel=1e-4)
    else:
        assert [c.projection("drive->pool").weight for c in fit.circuits] == pytest.approx(
            own, 1e-4
        )
        with pytest.raises(WiringError, match=r"circuits\[k\]"):
            _ = fit.circuit


def test_units_that_share_nothing_fit_as_they_do_alone(curve, fitted):
    counts = np.concatenate(
        [np.zeros((12, 1, 10)), curve.counts(), np.full((12, 1, 10), np.nan)], 1
    )
    fit = vc.fit(curve.wire(), curve.contrasts, counts, curve.free, each=True, folds=0)
    for name, interval in fitted.intervals.items():
        assert np.array(fit.intervals[name])[:, 1] == pytest.approx(interval)
    assert {label[-2] for label in fit.undetermined} == {"0", "2"}
    assert len([label for label in fit.undetermined if label.endswith("[2]")]) == 4


def ring(preferred, pooled):
    wiring = vc.Wiring("ring", vc.Input("angle", "signal"))
    formula = "exp(sharpness * (cos(a - preferred) - 1))"
    wiring.add("tuned", formula, a=vc.excite("angle"), preferred=preferred, sharpness=30.0)
    pool = vc.excite("tuned", AcrossChannels()) if pooled else vc.excite("tuned")
    wiring.add("pool", "e + 0.5", e=pool)
    wiring.add("cell", "u", u=[vc.excite("tuned"), vc.divide("pool")])
    return wiring.circuit()


def test_every_unit_escapes_its_own_local_minima():
    angles, preferred = np.linspace(0, 6.2, 40), np.array([0.5, 5.5, 2, 4, 3])
    rates = vc.sweep(ring(preferred, False), angles, "cell", "numpy")["cell"]
    free = {"tuned.preferred": (0, 6.3), "tuned.sharpness": (20, 99)}
    fit = vc.fit(ring(np.full(5, 3.0), False), angles, rates, free, **EXACT)
    assert fit.values["tuned.preferred"] == pytest.approx(preferred, rel=1e-4)


def test_units_that_share_a_pool_stay_in_one_circuit():
    angles, preferred = np.linspace(0, 2, 20), np.array([0.8, 1, 1.2])
    truth = ring(preferred, True).with_parameters("tuned", sharpness=[10, 40, 20])
    rates = vc.sweep(truth, angles, "cell", "numpy")["cell"]
    free = {"tuned.sharpness": (1, 99)}
    fit = vc.fit(ring(preferred, True), angles, rates, free, each=True, **EXACT)
    found = fit.circuit.population("tuned").parameters["sharpness"]
    assert found == pytest.approx([10, 40, 20], rel=1e-4)


class Rounded(ArrayBackend):
    name = "float32"

    def run(self, request):
        return {name: rates.astype(np.float32) for name, rates in super().run(request).items()}


@pytest.mark.parametrize(
    ("backend", "free"),
    [
        ("numpy", {"pool.c50": (0.01, 1), "surround->pool.weight": (0, 2)}),
        (Rounded(), {"pool.c50": (0.01, 1), "energy->surround.geometry.sigma": (0.5, 3)}),
    ],
)
def test_a_cell_of_v1_is_fitted_to_gratings(backend, free):
    images = [grating(45, contrast=c, diameter=d) for c in (0.1, 0.6) for d in (9, 17, 45)]
    truth = vc.v1(4).with_parameters("pool", c50=0.3)
    start = vc.v1(4).with_projection("energy->surround", geometry=GaussianWindow(1.4))
    start = vc.v1(4).cut("surround->pool") if backend == "numpy" else start
    rates = [30 * vc.simulate(truth, x, "numpy")["complex"][0, 4, 4] for x in images]
    options = {**EXACT, "starts": 1, "population": "complex", "channel": 0, "backend": backend}
    fit = vc.fit(start, images, rates, {**free, "gain": (1, 99)}, **options)
    expected = [0.3, 0.4 if backend == "numpy" else 1.5, 30]
    assert list(fit.values.values()) == pytest.approx(expected, rel=1e-3)


def loop(weight=0.2, tau=10.0):
    wiring = vc.Wiring("loop", vc.Input("h", "signal"))
    wiring.add("cell", "x", x=[vc.excite("h"), vc.excite("cell", weight=weight)], tau=tau)
    return wiring.circuit()


def test_a_loop_is_fitted_though_it_runs_away_within_the_bounds():
    levels = np.array([1.0, 2, 3])
    fit = vc.fit(loop(1.05), levels, levels / 0.3, {"cell->cell.weight": (0, 1.1)}, **EXACT)
    assert fit.values["cell->cell.weight"] == pytest.approx(0.7, rel=1e-4)


def pair(ee=1.0, ie=1.0):
    wiring = vc.Wiring("pair", vc.Input("c", "signal"))
    for name, e, i, tau in ("E", ee, ie, 20), ("I", 1.2, 0.5, 10):
        into = [vc.excite("c"), vc.excite("E", weight=e), vc.inhibit("I", weight=i)]
        wiring.add(name, "0.04 * rectify(x) ** 2", x=into, tau=tau)
    return wiring.circuit()


def test_two_populations_of_a_loop_are_fitted_with_no_run_for_a_slope(monkeypatch):
    levels, runs, run = np.array([0, 5, 12, 30, 60.0]), [], ArrayBackend.run

    def steady(ee, ie):
        def slope(t, rates):
            drive = levels + np.array([[ee, -ie], [1.2, -0.5]]) @ rates.reshape(2, -1)
            return (0.04 * drive.clip(0).ravel() ** 2 - rates) / np.repeat([20, 10], 5)

        course = solve_ivp(slope, (0, 3000), np.zeros(10), "LSODA", rtol=1e-10, atol=1e-10)
        return course.y[:, -1].reshape(2, -1).T

    monkeypatch.setattr(ArrayBackend, "run", lambda *given: runs.append(1) or run(*given))
    rates, truth = steady(1.1, 0.8), np.array([1.1, 0.8])
    counts = (1e4 * rates).round()
    free = {"E->E.weight": (0.1, 3), "I->E.weight": (0.1, 3)}
    quick = {"folds": 0, "starts": 1, "profile": False}
    fit = vc.fit(pair(), levels, counts, free, duration=1e7, population=["E", "I"], **quick)
    assert list(fit.values.values()) == pytest.approx(truth, rel=1e-4)
    assert 0 < len(runs) < 20 and fit.predict(levels) == pytest.approx(fit.rates)
    slopes = np.array(
        [(steady(*truth + step) - rates)[1:].ravel() / 1e-5 for step in 1e-5 * np.eye(2)]
    )
    errors = np.sqrt(np.diag(np.linalg.inv(1e4 * slopes / rates[1:].ravel() @ slopes.T)))
    assert np.diff(list(fit.intervals.values())).ravel() == pytest.approx(3.92 * errors, rel=0.01)


def test_cells_that_tie_for_a_maximum_in_a_loop_are_fitted():
    wiring = vc.Wiring("tied", vc.Input("c", "signal", channels=3))
    most = vc.inhibit("cell", AcrossChannels(), "max", weight=0.2)
    wiring.add("cell", "x", x=[vc.excite("c"), most])
    levels = np.array([[1.0] * 3, [2.0] * 3])
    fit = vc.fit(wiring.circuit(), levels, levels / 3, {"cell->cell.weight": (0, 5)}, **EXACT)
    assert fit.values["cell->cell.weight"] == pytest.approx(2, rel=1e-4)


def test_a_time_constant_is_fitted_to_counts_in_bins():
    edges, levels = np.array([-20, 0, 10, 25, 60, 100]), np.array([3e5, 8e5])
    times = np.maximum(edges, 0)
    spikes = solve_ivp(
        lambda t, y: [(1 - y[0] / 2) / 15, y[0]],
        (0, 100),
        [0, 0],
        t_eval=times[1:],
        rtol=1e-9,
        atol=1e-12,
    )
    counts = (levels[:, None] * np.diff([0, *spikes.y[1]]) / 1000).round()
    free = {"cell.tau": (2, 50), "cell->cell.weight": (0, 0.9)}
    fit = vc.fit(loop(), levels, counts, free, bins=edges, folds=0, starts=1, profile=False)
    assert list(fit.values.values()) == pytest.approx([15, 0.5], rel=5e-3)
    assert fit.rates.shape == (2, 5, 1) and fit.predict(levels) == pytest.approx(fit.rates)


def test_a_count_during_frames_is_their_mean_rate():
    stimuli = [vc.Frames([[level], [0.0]], 50) for level in (10.0, 20)]
    mean = (50 - 10 * (1 - np.exp(-5)) * np.exp(-5)) / 100
    fit = vc.fit(loop(0), stimuli, 3 * mean * np.array([10, 20]), {"gain": (0, 9)}, **EXACT)
    assert fit.values["gain"] == pytest.approx(3, rel=2e-3)


def test_gradients_and_differences_find_the_same_receptive_field():
    pytest.importorskip("torch")
    rng = np.random.default_rng(0)
    field, noise = rng.normal(0, 0.5, (1, 1, 3, 3)), rng.normal(size=(200, 3, 3))
    wiring = vc.Wiring("field", vc.Input("s", "signal"))
    wiring.add("cell", "softplus(x)", x=vc.excite("s", FilterBank(np.full(field.shape, 0.01))))
    counts = rng.poisson(20 * np.logaddexp(0, (noise * field[0]).sum((1, 2))))
    free = {"s->cell.geometry.weights": (-3, 3), "gain": (1, 99)}
    by_torch, plain = (
        vc.fit(wiring.circuit(), noise, counts, free, folds=0, starts=1, profile=False, gradients=g)
        for g in (True, False)
    )
    assert by_torch.log_likelihood == pytest.approx(plain.log_likelihood, abs=1e-3)
    assert by_torch.circuit.projection("s->cell").geometry.weights == pytest.approx(field, abs=0.1)


def test_near_copies_of_a_picture_are_left_out_together_and_gratings_singly():
    wiring, rng = vc.Wiring("light", vc.Input("image")), np.random.default_rng(0)
    wiring.add("cell", "x", x=vc.excite("image", vc.geometry.WholeField(), "mean"))
    takes = rng.uniform(0.1, 0.9, (6, 16, 16)).repeat(2, axis=0) + rng.normal(0, 0.01, (12, 16, 16))
    gratings = [grating(16, contrast=c) for c in np.linspace(0.1, 1, 12)]
    for stimuli, blocks in (takes, np.arange(12) // 2), (gratings, np.arange(12)):
        fit = vc.fit(wiring.circuit(), stimuli, rng.poisson(9, 12), {"gain": (1, 99)}, starts=1)
        assert fit.held_out.blocks.ravel().tolist() == blocks.tolist()
