"""Time courses, loops, noise, learning, limits, and Brian2's objects."""

import gc
import subprocess
import sys

import numpy as np
import pytest
from PIL import Image
from scipy.integrate import solve_ivp

import v1circuits as vc
from v1circuits import Frames, Input, Wiring, divide, excite, inhibit
from v1circuits import geometry as g
from v1circuits.analysis.stimuli import grating, noise
from v1circuits.backends import BACKENDS, pruning
from v1circuits.backends.brian.internals import brian2
from v1circuits.backends.fast import evaluate
from v1circuits.errors import ImageError, LimitError, V1CircuitsError, WiringError
from v1circuits.models.cells import THRESHOLD


def chain(*taus):
    wiring, last = Wiring("chain", Input("x", "signal")), "x"
    for name, tau in zip("abc", taus, strict=False):
        last = wiring.add(name, "u", tau=tau, u=excite(last))
    return wiring.circuit()


def loop(formula, **terms):
    wiring = Wiring("loop", Input("x", "signal"))
    wiring.add("a", formula, x=excite("x"), **terms)
    return wiring.circuit()


def test_each_population_follows_its_own_time_constant():
    seen = vc.simulate(chain(10, 25), [2.0], duration=100)
    t = seen.time
    np.testing.assert_array_equal(t, np.arange(101))
    np.testing.assert_allclose(seen["a"].ravel(), 2 - 2 * np.exp(-t / 10), atol=1e-12)
    second = 2 - 2 * (25 * np.exp(-t / 25) - 10 * np.exp(-t / 10)) / 15
    np.testing.assert_allclose(seen["b"].ravel(), second, atol=1e-3)


def test_a_time_course_starts_at_rest_and_ends_at_the_steady_state():
    circuit, image = vc.cell("ec-llr", pooling="max"), grating(26)
    seen = vc.simulate(circuit, image, duration=400, sample=100)
    rest, steady = vc.simulate(circuit, np.full((26, 26), 0.5)), vc.simulate(circuit, image)
    assert seen.axes("llr") == ("time", "channel", "y", "x")
    for name in seen:
        np.testing.assert_allclose(seen[name][0], rest[name], atol=1e-12)
        np.testing.assert_allclose(seen[name][-1], steady[name], atol=1e-6)


def test_max_pooling_is_exact_and_adds_no_lag():
    wiring = Wiring("max", Input("x", "signal"))
    wiring.add("top", "u", u=excite("x", g.WholeField(), "max"))
    x = -np.random.default_rng(0).uniform(1, 2, 1001)
    assert vc.simulate(wiring.circuit(), x)["top"].item() == x.max()
    seen = vc.simulate(wiring.circuit(), x, duration=20)
    np.testing.assert_allclose(seen["top"].ravel(), x.max() * -np.expm1(-seen.time / 10))


def test_frames_are_shown_in_turn_and_then_hold_or_loop():
    frames = [[1.0], [3.0], [-2.0]]
    assert vc.simulate(chain(10), Frames(frames, 5)).time[-1] == 15
    for repeat, last in (False, [-2, -2]), (True, [1, 3]):
        movie, expected = Frames(frames, 5, repeat), [0.0]
        for level in [1, 3, -2, *last]:
            expected.append(level + (expected[-1] - level) * np.exp(-0.5))
        seen = vc.simulate(chain(10), movie, duration=25, sample=5)
        np.testing.assert_allclose(seen["a"].ravel(), expected)
        fast = vc.simulate(chain(10), movie, "fast", steady=True, duration=25)
        assert fast["a"].ravel().tolist() == [1, 3, -2, *last]
        assert fast.time.tolist() == [0, 5, 10, 15, 20]


@pytest.mark.parametrize(("blank", "start"), [(None, 1), ("first", 4), ([5.0], 6), (False, 0)])
def test_the_state_before_onset_can_be_chosen(blank, start):
    circuit = chain(10).with_population("a", formula="u + 1")
    assert vc.simulate(circuit, [3.0], duration=2, blank=blank)["a"][0].item() == start


def test_a_stack_a_list_and_a_folder_of_pictures_are_the_same_frames(tmp_path):
    stack = np.random.default_rng(0).integers(256, size=(11, 12, 14), dtype=np.uint8)
    for number, frame in enumerate(stack):
        Image.fromarray(frame).save(tmp_path / f"frame{number}.png")
    for stimulus in (stack, list(stack), tmp_path):
        seen = vc.simulate("llr", stimulus, "fast", "image")
        np.testing.assert_allclose(seen["image"][:, 0], stack / 255, atol=1e-6)
        assert seen.time[1] == 40


@pytest.mark.parametrize("duration", [None, 12])
def test_a_sweep_in_batches_equals_separate_simulations(monkeypatch, duration):
    circuit = vc.cell("enll", filters=None, pooling="max")
    signals = np.random.default_rng(0).normal(size=(5, 20))
    runs, options = [], {"duration": duration, "dt": 0.1}  # A batch shares its steps.
    run = brian2.Network.run
    monkeypatch.setattr(brian2.Network, "run", lambda *a, **k: runs.append(run(*a, **k)))
    monkeypatch.setattr(
        "v1circuits.backends.brian.backend._BATCH_SYNAPSES", 700
    )  # Two copies, so three rounds
    swept = vc.sweep(circuit, signals, {"nll": [7, 3, 7], "complex": None}, **options)
    assert len(runs) == 1
    for k, x in enumerate(signals):
        alone = vc.simulate(circuit, x, **options)
        np.testing.assert_allclose(swept["nll"][k], alone.flat("nll")[..., 0, [7, 3, 7]])
        np.testing.assert_allclose(swept["complex"][k], alone.flat("complex")[..., 0])


def test_recurrent_normalization_settles_on_heegers_equation():
    seen = vc.simulate("recurrent-normalization", noise(16))
    u = seen["magnitude"]
    np.testing.assert_allclose(seen["simple"], u / (0.3**2 + u.mean(axis=0)), rtol=1e-7)


def test_a_loops_time_course_matches_an_ode_solver():
    seen = vc.simulate("recurrent-normalization", grating(11, phase=45), duration=120, sample=2)

    def slope(_, state):
        filtered, squared, u, simple, pool = *state[:16].reshape(4, 4), state[16]
        drives = [target, filtered**2, squared, u / pool, [0.09 + pool * simple.mean()]]
        return (np.concatenate(drives) - state) / 10

    target = vc.simulate("recurrent-normalization", grating(11, phase=45), "fast", "filter")
    target = target["filter"].ravel()
    exact = solve_ivp(slope, (0, 120), [0] * 16 + [0.09], t_eval=seen.time, rtol=1e-8).y[12:16].T
    assert exact.max() > 1.3 * exact[-1].max()  # an onset transient
    np.testing.assert_allclose(seen.flat("simple")[..., 0], exact, atol=1e-3 * exact.max())


def test_pruning_follows_a_loop_as_far_as_it_spreads():
    circuit = loop("x + 0.8 * s", s=excite("a", g.Window(3, padding="same"), "mean"))
    x = np.random.default_rng(0).normal(size=9)
    near = np.abs(np.subtract.outer(range(9), range(9))) <= 1
    exact = np.linalg.solve(np.eye(9) - 0.8 * near / near.sum(axis=1, keepdims=True), x)
    np.testing.assert_allclose(
        vc.sweep(circuit, [x, 2 * x], {"a": [0]})["a"].T, [exact[0] * np.array([1, 2])]
    )


def test_a_loop_with_no_steady_state_is_refused_by_name():
    with pytest.raises(WiringError, match=r"loop a -> a .* 'a' run away"):
        vc.simulate(loop("x + s ** 2", s=excite("a")), [1.0])
    with pytest.raises(WiringError, match="switch back and forth without end"):
        vc.simulate(loop("x - step(s - 0.5)", s=excite("a")), [1.0], dt=10)
    with pytest.raises(WiringError, match="still changing after"):
        vc.simulate(loop("x + s", s=excite("a")), [1.0])


@pytest.mark.parametrize("duration", [None, 80])
@pytest.mark.parametrize("name", ["x", "a", "b"])
def test_noise_has_the_stated_deviation(name, duration):
    seen = vc.simulate(chain(10, 5), np.ones(4000), duration=duration, noise={name: 0.2})
    rates = seen[name] if duration is None else seen[name][-1]
    assert rates.std() == pytest.approx(0.2, rel=0.05)
    assert rates.mean() == pytest.approx(1, abs=0.02)


def test_noise_is_seeded_and_leaves_the_global_generator_alone():
    state = np.random.get_state()[1].copy()  # noqa: NPY002
    first, again, other = (
        vc.simulate(chain(10), [1.0], duration=5, noise={"a": 1}, seed=seed)["a"]
        for seed in (1, 1, 2)
    )
    assert (first == again).all()
    assert (first != other).any()
    assert (np.random.get_state()[1] == state).all()  # noqa: NPY002


def test_exposure_reaches_the_estimate_of_eq_2():
    sizes = [(24, 24), (24, 24), (20, 27)]
    target = [noise(size, seed=k) for k, size in enumerate(sizes)]
    null = [noise(size, 0.2, slope=1, seed=k) for k, size in enumerate(sizes[1:])]
    learned = vc.learn_by_exposure("llr", target, null)
    assert learned.history.shape == (5, 2, 4)
    for images, alpha in (target, learned.alpha_target), (null, learned.alpha_null):
        x = np.hstack([evaluate(vc.cell("llr"), i, dtype=float)["filter"] for i in images])
        u = np.sqrt(np.maximum(np.abs(x) - THRESHOLD, 0))
        a = 0.5 * (u.sum(axis=1) + 1e-3) / (x.shape[1] + 1)
        np.testing.assert_allclose(alpha, a**2, rtol=1e-4)
    pool = vc.simulate(learned.circuit, target[0], "fast")["target_pool"].ravel()
    np.testing.assert_allclose(pool**2, learned.alpha_target, rtol=1e-5)


def test_exposure_weighs_the_prior_rightly_for_a_few_responses():
    circuit = vc.cell("llr", filters=None, beta=1.5)
    learned = vc.learn_by_exposure(circuit, [[0.01, -0.02], [0.005]], [[0.0, 0.0]])
    expected = [vc.fit_ggd(x, beta=1.5).alpha for x in ([0.01, -0.02, 0.005], [0, 0])]
    np.testing.assert_allclose(learned.history[-1, :, 0], expected, rtol=1e-6)
    with pytest.raises(WiringError, match="two pools"):
        vc.learn_by_exposure("nll", [noise(16)], [noise(16)])


def test_the_objects_run_in_a_users_own_network():
    built, other = vc.build(chain(10, 25), [2.0, 4.0]), vc.build(chain(10, 25), [1.0, 1.0])
    options = {"codeobj_class": brian2.NumpyCodeObject}
    reader = brian2.NeuronGroup(1, "total : 1", order=1000, **options)
    axons = brian2.Synapses(built.groups["a"], reader, "total_post = r_pre : 1 (summed)", **options)
    axons.connect(i=[0, 1], j=0)
    network = brian2.Network(built.objects, other.objects, reader, axons)
    network.run(10 * brian2.ms)
    assert reader.total[0] == pytest.approx(6 * (1 - np.exp(-1)))
    built.present([0, 0])
    network.run(10 * brian2.ms)
    assert reader.total[0] == pytest.approx(6 * (1 - np.exp(-1)) * np.exp(-1))
    with pytest.raises(ImageError, match="one size"):
        built.present([0, 0, 0])


@pytest.mark.parametrize("record", [None, {"complex": [1]}])
def test_the_counts_are_those_of_the_objects_built(record):
    circuit, image = vc.cell("enll"), grating(30)
    census, built = vc.estimate(circuit, image, record), vc.build(circuit, image, record)
    assert census.cells == {name: len(group) for name, group in built.groups.items()}
    assert census.synapses == {name: sum(map(len, s)) for name, s in built.synapses.items()}
    assert census.cells["nll"] == (100 if record else 4 * 20 * 20)
    gabor = built.synapses["image->filter.x"][0]
    assert gabor.N_incoming_post.sum() == len(gabor.w[:]) == len(gabor.i[:])


def test_a_network_too_large_is_refused_with_its_figures_before_it_is_built(monkeypatch):
    monkeypatch.delattr(brian2, "NeuronGroup")
    census = vc.estimate("nll", grating(64))
    figures = f"{census.n_cells:,} cells and {census.n_synapses:,} synapses.* MB, but 1.0 MB"
    with pytest.raises(LimitError, match=figures):
        vc.simulate("nll", grating(64), max_memory=1e6)
    wiring = Wiring("vast", Input())
    wiring.add("wide", "u", u=excite("image", g.GaussianWindow(100)))
    with pytest.raises(LimitError, match=r"[\d,]{15} synapses, in about [\d,.]+ GB"):
        vc.simulate(wiring.circuit(), np.zeros((1000, 1000)))


def test_a_finished_simulation_frees_its_arrays_without_a_garbage_collection(monkeypatch):
    monkeypatch.setattr(pruning, "BLOCK", 20_000)
    arrays = brian2.get_device().arrays
    vc.simulate("nll", grating(24))
    gc.disable()
    try:
        before = sum(array.size for array in arrays.values() if isinstance(array, np.ndarray))
        vc.simulate("nll", grating(24))
        after = sum(array.size for array in arrays.values() if isinstance(array, np.ndarray))
    finally:
        gc.enable()
    assert after - before < 100


def test_a_run_that_brian2_stops_early_gives_no_result(monkeypatch):
    monkeypatch.setattr(brian2.Network, "run", lambda *_, **__: None)
    with pytest.raises(KeyboardInterrupt):
        vc.simulate(chain(10), [1.0])


def test_a_zero_divisor_divides_by_one_and_nan_is_refused():
    wiring = Wiring("edge", Input("x", "signal"))
    wiring.add("ratio", "u", u=[excite("x"), inhibit("x", g.WholeField()), divide("x")])
    wiring.add("root", "sqrt(u)", u=excite("ratio"))
    for backend in BACKENDS.keys() - {"torch"}:
        seen = vc.simulate(wiring.circuit(), [0, 2, 6], backend, strict=False)
        np.testing.assert_allclose(seen["ratio"].ravel(), [-8, -3, -1 / 3])
        assert np.isnan(seen["root"]).all()
        with pytest.raises(WiringError, match="'root' has NaN"):
            vc.simulate(wiring.circuit(), [0, 2, 6], backend)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"backend": "brian"}, "did you mean 'brian2'"),
        ({"record": "aa"}, "did you mean 'a'"),
        ({"record": {"a": [2]}}, "from 0 to 1"),
        ({"record": []}, "no population"),
        ({"duration": -1}, "duration must be a positive"),
        ({"duration": 1e12}, "limit of 10,000,000 steps"),
        ({"durration": 5}, "did you mean 'duration'"),
        ({"noise": 0.1}, "maps populations"),
        ({"noise": {"a": -1}}, "0 or more"),
        ({"stimulus": Frames([[1.0], [1.0, 2.0]])}, "frame 1 of stimulus 0 is 2x1"),
        ({"stimulus": Frames([])}, "no frames"),
    ],
)
def test_a_wrong_request_names_its_cause(options, message):
    with pytest.raises(V1CircuitsError, match=message):
        vc.simulate(chain(10), **{"stimulus": [1.0, 2.0], **options})


def test_brian2_loads_only_when_used_and_leaves_the_process_as_it_was(tmp_path, monkeypatch):
    script = """
import os, signal, sys, threading, warnings
import v1circuits as vc
def state():
    return signal.getsignal(signal.SIGINT), sys.excepthook, warnings.showwarning
before, cell = state(), vc.cell("enll", filters=None)
vc.estimate(cell, [1, 2])
assert "brian2" not in sys.modules
worker = threading.Thread(target=vc.simulate, args=(cell, [1, 2]))
worker.start(), worker.join()
vc.build(cell, [1, 2])
import brian2
assert state() == before and brian2.prefs.codegen.target == "auto"
assert sys.modules["brian2.devices.device"]._auto_target is None  # It never looked for a compiler.
assert not os.listdir(os.environ["TMPDIR"])
"""
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert (done.returncode, done.stdout, done.stderr) == (0, "", "")
