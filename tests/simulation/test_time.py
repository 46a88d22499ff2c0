"""Time courses and steady states, held to SciPy's integrator and to closed forms."""

import numpy as np
import pytest
from PIL import Image
from scipy.integrate import solve_ivp
from scipy.special import expit

import v1circuits as vc
from v1circuits import Frames, Input, Wiring, divide, excite, inhibit
from v1circuits.backends import BACKENDS, courses
from v1circuits.backends.brian.internals import brian2
from v1circuits.errors import V1CircuitsError, WiringError

FUNCTIONS = {
    "u": lambda u: u,
    "rectify(u)": lambda u: max(u, 0),
    "tanh(u)": np.tanh,
    "sigmoid(u)": expit,
    "sqrt(rectify(u))": lambda u: max(u, 0) ** 0.5,
    "rectify(u) ** 2": lambda u: max(u, 0) ** 2,
}


class Net:
    """tau dr/dt = -r + f(weights @ r + gains * x + biases), as a circuit and for SciPy."""

    def __init__(self, weights, gains, taus, formulas, biases=0):
        self.weights, self.gains, self.taus = map(np.array, (weights, gains, taus))
        self.names = [f"p{k}" for k in range(len(taus))]
        self.formulas = [formulas] * len(taus) if isinstance(formulas, str) else formulas
        self.biases = np.zeros(len(taus)) + biases

    def circuit(self, order=1):
        wiring = Wiring("net", Input("x", "signal"))
        for k in range(len(self.names))[::order]:
            terms = [excite("x", weight=self.gains[k])]
            for source, weight in zip(self.names, self.weights[k], strict=True):
                terms += [(excite if weight > 0 else inhibit)(source, weight=abs(weight))] * bool(
                    weight
                )
            formula = self.formulas[k].replace("u", "(u + b)")
            wiring.add(self.names[k], formula, tau=self.taus[k], u=terms, b=self.biases[k])
        return wiring.circuit()

    def solve(self, times, x=1.0, start=0):
        def slope(_, r):
            totals = self.weights @ r + self.gains * x + self.biases
            drives = [FUNCTIONS[f](u) for f, u in zip(self.formulas, totals, strict=True)]
            return (drives - r) / self.taus

        start, options = np.zeros(len(self.taus)) + start, {"rtol": 1e-10, "atol": 1e-13}
        return solve_ivp(slope, (0, times[-1]), start, "LSODA", times, **options).y

    def assert_follows(self, seen, exact):
        for name, course in zip(self.names, exact, strict=True):
            limit = 1e-3 * np.ptp(course) + 1e-12
            np.testing.assert_allclose(seen[name].ravel(), course, rtol=0, atol=limit)


def feedforward(rng):
    formulas = list(map(str, rng.choice(list(FUNCTIONS), 5)))
    weights = np.tril(rng.normal(0, 1.5, (5, 5)), -1)
    return Net(weights, rng.uniform(0, 1, 5), 10 ** rng.uniform(-2, 2, 5), formulas)


def excitatory_inhibitory(rng):
    weights = rng.uniform(0.5, 1.5, (4, 4)) * [1, 1, -3, -3] * [[1], [1], [2], [2]]
    return Net(weights, [2, 1.5, 0.5, 0.2], rng.uniform(5, 12, 4), "rectify(u)")


def bistable(rng):
    """The slower a cell's source, the later it starts, which can lose it the race."""
    a, b = rng.uniform(1.5, 3, 2)
    weights = [[0, 0, 0], [rng.uniform(1, 1.4), 0, -a], [0, -b, 0]]
    return Net(weights, [1, 0, 1], [10 ** rng.uniform(-1, 1.5), 10, 10], "rectify(u)")


def stiff(rng):
    gain = 10 ** rng.uniform(1, 3)
    weights = [[0.5, -2, 0], [gain, -gain, 0], [1, -1, 0.5]]
    taus = [rng.uniform(10, 30), 10 ** rng.uniform(-3, -1), 5]
    return Net(weights, [1, 0.1, 0], taus, ["tanh(u)", "rectify(u)", "u"])


def oscillating(rng):
    weights = np.array([[12, -12], [15, -3]]) * rng.uniform(0.97, 1.03, (2, 2))
    return Net(weights, [0.5, 0], [10, 20], "sigmoid(u)", [-2, -6])


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("kind", [feedforward, excitatory_inhibitory, bistable, stiff, oscillating])
@pytest.mark.usefixtures("each_stepper")
def test_a_random_circuits_time_course_is_within_a_thousandth_of_its_range(kind, seed):
    net = kind(np.random.default_rng(seed))
    dt = [None, 50, None][seed % 3]
    seen = vc.simulate(net.circuit((-1) ** seed), [1.0], duration=200, blank=False, dt=dt)
    net.assert_follows(seen, net.solve(seen.time))


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("kind", [excitatory_inhibitory, bistable, stiff])
@pytest.mark.usefixtures("each_stepper")
def test_a_random_circuits_steady_state_is_where_its_course_ends(kind, seed):
    net = kind(np.random.default_rng(seed))
    seen = vc.simulate(net.circuit((-1) ** seed), [1.0])
    ends = [seen[name].item() for name in net.names]
    np.testing.assert_allclose(ends, net.solve([1e4])[:, 0], rtol=1e-6, atol=1e-9)


@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize("lead", [0.05, 1e-7])
@pytest.mark.usefixtures("each_stepper")
def test_of_two_rivals_the_one_with_more_input_wins(lead, order):
    net = Net([[0, -2], [-2, 0]], [1 + lead, 1], [10, 10], "rectify(u)")
    seen = vc.simulate(net.circuit(order), [1.0], dt=100)
    assert [seen["p0"].item(), seen["p1"].item()] == pytest.approx([1 + lead, 0], abs=1e-8)


@pytest.mark.parametrize(("tau", "winner"), [(0.1, "p1"), (30, "p2")])
@pytest.mark.usefixtures("each_stepper")
def test_a_slow_source_changes_the_winner(tau, winner):
    net = Net([[0, 0, 0], [1.2, 0, -2], [0, -2, 0]], [1, 0, 1], [tau, 10, 10], "rectify(u)")
    assert vc.simulate(net.circuit(), [1.0])[winner].item() > 0.99


@pytest.mark.usefixtures("each_stepper")
def test_a_loop_far_slower_than_its_cells_settles():
    net = Net([[0.9999]], [1], [10], "u")
    assert vc.simulate(net.circuit(), [1.0])["p0"].item() == pytest.approx(1e4, rel=1e-5)


@pytest.mark.usefixtures("each_stepper")
def test_a_strong_loop_rings_down():
    seen = vc.simulate(
        Net([[0, -20], [20, 0]], [1, 0], [10, 10], "u").circuit(), [1.0], duration=60
    )
    exact = ((1 - np.exp(-(1 - 20j) * seen.time / 10)) / (1 - 20j)).real
    np.testing.assert_allclose(seen["p0"].ravel(), exact, atol=1e-3 * np.ptp(exact))


def test_an_oscillator_starts_from_silence_and_has_no_steady_state():
    net = oscillating(np.random.default_rng(0))
    seen = vc.simulate(net.circuit(), [1.0], duration=100)
    net.assert_follows(seen, net.solve(seen.time))
    with pytest.raises(WiringError, match=r"loop p. -> p. .* no steady state.* Give a duration"):
        vc.simulate(net.circuit(), [1.0], blank=False)


@pytest.mark.parametrize(
    ("net", "end"),
    [
        (Net([[1.25, -1], [1, 0]], [10, 0], [10, 39.9], "rectify(u)"), 40 / 3),
        (Net([[1.9999, -2], [2, 0]], [1, 0], [10, 10], "u"), 1 / 3.0001),
    ],
)
def test_a_barely_damped_loop_settles(net, end):
    assert vc.simulate(net.circuit(), [1.0])["p0"].item() == pytest.approx(end, rel=1e-9)


def test_a_barely_damped_loop_rests_at_its_equilibrium():
    net = Net([[1.9999, -2], [2, 0]], [0, 0], [10, 10], "u", [1, 0])
    np.testing.assert_allclose(vc.simulate(net.circuit(), [1.0], duration=5)["p0"], 1 / 3.0001)


def test_an_undamped_loop_has_no_steady_state():
    with pytest.raises(WiringError, match="no steady state"):
        vc.simulate(Net([[2, -2], [2, 0]], [1, 0], [10, 10], "u").circuit(), [1.0])


@pytest.mark.parametrize(("drive", "circles"), [(0.1, False), (3, True)])
def test_a_stable_equilibrium_is_not_taken_for_the_end_of_a_course_that_circles_it(drive, circles):
    """The loop is damped within a swing of about 1, and keeps up a wider one."""
    wiring = Wiring("both", Input("s", "signal"))
    swing = "(x - s) ** 2 + y ** 2"
    gain = f"(0.98 + 0.5 * tanh(rectify({swing} - 1)) - 0.02 * rectify({swing} - 16))"
    loop = {"x": excite("x"), "y": excite("y"), "s": excite("s")}
    wiring.add("x", f"s + {gain} * (x - s) - 2 * y", **loop)
    wiring.add("y", f"{gain} * y + 2 * (x - s)", **loop)
    if circles:
        with pytest.raises(WiringError, match="no steady state"):
            vc.simulate(wiring.circuit(), [drive])
    else:
        assert vc.simulate(wiring.circuit(), [drive])["x"].item() == pytest.approx(drive)


def test_a_divisor_that_starts_near_zero_keeps_its_onset():
    wiring = Wiring("onset", Input("x", "signal"))
    wiring.add("u", "x", x=excite("x"))
    wiring.add("pool", "u + 1e-6", u=excite("u"))
    wiring.add("ratio", "u", u=[excite("u"), divide("pool")])
    seen = vc.simulate(wiring.circuit(), [1.0], duration=30)

    def slope(_, r):
        return (np.array([1, r[0] + 1e-6, r[0] / r[1]]) - r) / 10

    exact = solve_ivp(slope, (0, 30), [0, 1e-6, 0], t_eval=seen.time, rtol=1e-10, atol=1e-15).y[2]
    np.testing.assert_allclose(seen["ratio"].ravel(), exact, atol=1e-3 * np.ptp(exact))


def test_a_threshold_that_magnifies_its_sources_error_is_crossed_on_time():
    wiring = Wiring("late", Input("x", "signal"))
    wiring.add("a", "x", x=excite("x"))
    wiring.add("b", "a ** 2", a=excite("a"))
    wiring.add("c", "step(b - 0.9999)", tau=2, b=excite("b"))
    seen = vc.simulate(wiring.circuit(), [1.0], record="c", duration=150)
    s = np.linspace(10, 15, 500_001)
    crossing = 10 * np.interp(0.9999, 1 - 2 * s * np.exp(-s) - np.exp(-2 * s), s)
    exact = -np.expm1(-np.maximum(seen.time - crossing, 0) / 2)
    np.testing.assert_allclose(seen["c"].ravel(), exact, atol=1e-3)


@pytest.mark.parametrize("low", [0.3, 0.55, 0.8])
def test_a_cell_tuned_to_a_narrow_band_sees_its_source_pass(low):
    wiring = Wiring("band", Input("x", "signal"))
    wiring.add("a", "x", x=excite("x"))
    wiring.add("b", "step(a - low) * step(low + 0.015 - a)", a=excite("a"), low=low)
    seen = vc.simulate(wiring.circuit(), [1.0], duration=60)
    since = np.maximum(seen.time[:, None] + 10 * np.log([1 - low, 0.985 - low]), 0)
    exact = np.expm1(-since / 10) @ [-1, 1]
    np.testing.assert_allclose(seen["b"].ravel(), exact, atol=1e-3 * exact.max())


def test_a_chaotic_course_is_refused_once_it_cannot_be_known(monkeypatch):
    monkeypatch.setattr(courses, "_TOLERANCES", courses._TOLERANCES[:2])  # to give up sooner
    wiring = Wiring("lorenz", Input("s", "signal"))
    x, y, z = map(excite, "xyz")
    wiring.add("x", "y + s", tau=1, y=y, s=excite("s"))
    wiring.add("y", "x * (28 - z)", tau=10, x=x, z=z)
    wiring.add("z", "x * y * 3 / 8", tau=3.75, x=x, y=y)
    with pytest.raises(WiringError, match=r"cannot be found to within 0\.1%"):
        vc.simulate(wiring.circuit(), [0.01], duration=400)


def relay(length=1):
    wiring, last = Wiring("relay", Input("x", "signal")), "x"
    for k in range(length):
        last = wiring.add(f"p{k}", "u", u=excite(last))
    return wiring.circuit()


@pytest.mark.parametrize("backend", BACKENDS)
def test_the_longest_chain_runs(backend):
    assert vc.simulate(relay(500), [2.0], backend, "p499")["p499"].item() == 2


@pytest.mark.parametrize("loop", [False, True])
def test_each_frame_is_shown_for_its_own_time(loop):
    movie = Frames([[1.0], [5.0], [-2.0]], [7.5, 0.25, 2.25], loop)
    times, levels = [0, 7.5, 7.75, 10, 17.5, 17.75], [1, 5, -2, 1, 5, -2]
    if not loop:
        times, levels = times[:3], levels[:3]
    assert vc.simulate(relay(), movie).time[-1] == 10
    seen = vc.simulate(relay(), movie, duration=20)
    since = np.maximum(seen.time[:, None] - times, 0)
    np.testing.assert_allclose(seen["p0"].ravel(), -np.expm1(-since / 10) @ np.diff([0, *levels]))
    for backend in ("fast", "numpy"):
        seen = vc.simulate(
            relay(), movie, backend, duration=20 if loop else None, steady=loop or None
        )
        assert (seen.time.tolist(), seen["p0"].ravel().tolist()) == (times, levels)


def test_no_frame_of_a_sweep_falls_between_samples():
    swept = vc.sweep(relay(), [Frames([[1], [2], [3]], 4), Frames([[4], [5]], 6)], "p0", "numpy")
    assert swept.time.tolist() == [0, 4, 6, 8]
    assert swept["p0"][..., 0].tolist() == [[1, 2, 2, 3], [4, 4, 5, 5]]


def test_a_files_frames_keep_their_own_times(tmp_path):
    first, *others = (Image.new("L", (12, 12), level) for level in (128, 255, 0))
    first.save(tmp_path / "a.gif", save_all=True, append_images=others, duration=[400, 40, 100])
    seen = vc.simulate("llr", tmp_path / "a.gif", "numpy", "image", steady=True)
    assert seen.time.tolist() == [0, 400, 440]


@pytest.mark.parametrize(("times", "message"), [([5], "2 frames, but 1"), ([5, 0], "positive")])
def test_wrong_times_are_refused(times, message):
    with pytest.raises(V1CircuitsError, match=message):
        vc.simulate(relay(), Frames([[1.0], [2.0]], times))


def test_a_call_with_no_seed_gets_fresh_noise_and_records_its_seed():
    options = {"noise": {"p0": 1, "x": 1}, "duration": 3}
    first, second = (vc.simulate(relay(), [1.0], **options) for _ in range(2))
    assert first["p0"][-1] != second["p0"][-1]
    again = vc.simulate(relay(), [1.0], seed=first.info["seed"], **options)
    np.testing.assert_array_equal(again["p0"], first["p0"])
    first, second = (vc.sweep(relay(), [[1.0]] * 2, noise={"p0": 1}) for _ in range(2))
    assert len({*first["p0"].ravel(), *second["p0"].ravel()}) == 4
    again = vc.sweep(relay(), [[1.0]] * 2, noise={"p0": 1}, seed=first.seed)
    np.testing.assert_array_equal(again["p0"], first["p0"])


def test_a_loop_in_a_users_own_network_is_accurate_at_any_clock():
    net = Net([[0, -20], [20, 0]], [1, 0], [10, 10], "u")
    built = vc.build(net.circuit(), [1.0], dt=2)
    options = {"record": True, "codeobj_class": brian2.NumpyCodeObject}
    monitors = {name: brian2.StateMonitor(built.groups[name], "r", **options) for name in net.names}
    brian2.Network(built.objects, *monitors.values()).run(30 * brian2.ms)
    net.assert_follows({n: m.r[0] for n, m in monitors.items()}, net.solve(np.arange(0, 30, 2)))


def test_built_objects_run_whole_or_not_at_all():
    some = vc.build(relay(2), [1.0]).groups.values()
    monitor = brian2.StateMonitor([*some][-1], "r", True, codeobj_class=brian2.NumpyCodeObject)
    for part in (some, [monitor]):
        with pytest.raises(ValueError, match="has been included in the network but not"):
            brian2.Network(*part).run(brian2.ms)
    brian2.start_scope()
    built = vc.build(relay(), [1.0], dt=1)
    brian2.run(10 * brian2.ms)
    assert built.groups["p0"].r[0] == pytest.approx(1 - np.exp(-1))


@pytest.mark.parametrize("joined", [0, 1e-9], ids=["in series", "one loop"])
def test_a_damped_loop_that_another_drives_at_resonance_is_at_rest_before_the_onset(joined):
    wiring, gain = Wiring("areas", Input("x", "signal")), 1.97
    for k, source in (1, "x"), (2, "e1"):
        own = [excite(f"e{k}", weight=gain), inhibit(f"i{k}", weight=2), excite(source)]
        back = [excite("e2", weight=joined)] * (k == 1)
        wiring.add(f"e{k}", f"u + {2 - k}", u=own + back)
        wiring.add(f"i{k}", "u", u=excite(f"e{k}", weight=2))
    seen = vc.simulate(wiring.circuit(), [0.0], duration=20)["e2"]
    np.testing.assert_allclose(seen, (5 - gain) ** -2, rtol=1e-6)
