"""What every backend must do, held to answers that are worked out here."""

import subprocess
import sys
from pathlib import Path

import array_api_strict as xp
import numpy as np
import pytest
from click.testing import CliRunner

import v1circuits as vc
from v1circuits import geometry as g
from v1circuits.analysis.cli import main
from v1circuits.analysis.stimuli import grating
from v1circuits.analysis.tuning import Probe
from v1circuits.backends import BACKENDS, Backend, Schedule, get_backend
from v1circuits.backends.arrays.program import ArrayProgram
from v1circuits.errors import LimitError, WiringError

X = np.array([1.0, -2, 0, 4])


@pytest.fixture(params=BACKENDS)
def backend(request):
    return get_backend(request.param)


def normalized():
    wiring = vc.Wiring("normalized", vc.Input("x", "signal"))
    wiring.add("energy", "x ** 2", x=vc.excite("x"))
    wiring.add("pool", "u / count(u) + c", u=vc.excite("energy", g.WholeField()), c=[1, 2])
    wiring.add("tonic", "3")
    terms = [vc.excite("energy", weight=2), vc.inhibit("tonic"), vc.divide("pool")]
    wiring.add("out", "maximum(u, -0.45)", u=terms)
    return wiring.circuit()


def by_hand(x):
    return np.maximum((2 * x**2 - 3) / (np.mean(x**2) + np.array([[1], [2]])), -0.45)


def test_roles_weights_counts_and_broadcasting(backend):
    seen = vc.simulate(normalized(), X, backend)
    assert seen.info["backend"] == backend.name and seen.time is None
    np.testing.assert_allclose(seen.flat("out"), by_hand(X), rtol=1e-6)


def test_a_sweep_gives_chosen_cells_in_the_order_asked(backend):
    signals = X * np.arange(1, 6)[:, None]
    seen = vc.sweep(normalized(), signals, {"out": [7, 0, 7], "tonic": None}, backend)
    np.testing.assert_allclose(seen["out"], [by_hand(x).ravel()[[7, 0, 7]] for x in signals], 1e-6)
    np.testing.assert_array_equal(seen["tonic"], np.full((5, 1), 3))


def test_long_frames_each_reach_their_steady_state(backend):
    seen = vc.simulate(normalized(), vc.Frames([X, 2 * X], 400), backend, "out", sample=400)
    assert list(seen.time[:2]) == [0, 400]
    np.testing.assert_allclose(seen.flat("out")[-2:], [by_hand(X), by_hand(2 * X)], rtol=1e-5)


def test_edits(backend):
    def out(circuit):
        return vc.simulate(circuit, X, backend).flat("out")[0]

    np.testing.assert_allclose(out(normalized().lesion("pool")), np.maximum(2 * X**2 - 3, -0.45))
    np.testing.assert_allclose(out(normalized().cut("tonic->out").clamp("pool", 4)), X**2 / 2)


def test_nan_is_not_pooled_away(backend):
    wiring = vc.Wiring("root", vc.Input("x", "signal"))
    wiring.add("root", "sqrt(x)", x=vc.excite("x"))
    wiring.add("top", "x", x=vc.excite("root", g.Window(2, 2), "max"))
    signal = np.ones((4, 40))
    signal[0, 0] = signal[1, 3] = signal[3, 39] = -1
    seen = vc.simulate(wiring.circuit(), signal, backend, "top", strict=False)["top"][0]
    assert np.argwhere(np.isnan(seen)).tolist() == [[0, 0], [0, 1], [1, 19]]
    with pytest.raises(WiringError, match="'top' has NaN"):
        vc.simulate(wiring.circuit(), signal, backend, "top")


def test_it_runs_time_loops_and_noise_or_says_so_before_it_starts(backend):
    wiring = vc.Wiring("loop", vc.Input("x", "signal"))
    wiring.add("a", "x", x=[vc.excite("x"), vc.excite("a", weight=0.5)])
    loop = wiring.circuit()
    chain = loop.cut("a->a")
    jobs = [
        (loop, {}, 6),
        (chain, {"duration": 10}, 3 - 3 / np.e),
        (chain, {"noise": {"a": 1e-9}}, 3),
    ]
    for circuit, options, expected in jobs:
        if backend.dynamic:
            seen = vc.simulate(circuit, [3.0], backend, **options)["a"]
            assert seen.ravel()[-1] == pytest.approx(expected, rel=1e-4)
        else:
            with pytest.raises(
                vc.V1CircuitsError, match=f"{backend.name} backend.* use the brian2"
            ):
                vc.simulate(circuit, [3.0], backend, **options)


def test_a_job_past_the_memory_is_refused(backend):
    with pytest.raises(LimitError):
        vc.simulate(normalized(), np.ones(1000), backend, max_memory=1000)


def test_its_schedule_holds_what_is_recorded_and_skips_what_is_not_needed(backend):
    schedule = vc.schedule(normalized(), X, backend, "pool")
    assert schedule.held == ("energy", "pool") and not schedule.fused
    assert "energy->pool.u" in str(schedule) and f"{backend.name} backend" in str(schedule)


def test_a_probe_records_what_a_simulation_gives(backend):
    probe = Probe("v1", "complex", channel=1, backend=backend)
    image = grating(probe.site.size, orientation=20)
    expected = vc.simulate("v1", image, "numpy", "complex")["complex"].flat[probe.site.cell]
    assert expected > 0.1 and probe.rates([image]) == pytest.approx([expected], rel=1e-5)


class Standard(Backend):
    """A backend from outside, on an array library that offers only the standard."""

    name = "standard"

    def run(self, request):
        program = ArrayProgram(request.circuit, request.wanted, like=xp.asarray(0.0))
        frames = [movie.frames[0] for movie in request.movies]
        rates = program.run({name: np.stack([f[name] for f in frames]) for name in frames[0]})
        return {name: np.asarray(r).reshape(len(frames), 1, -1) for name, r in rates.items()}

    def schedule(self, request):
        return Schedule(self.name, ())


@pytest.mark.parametrize("name", ["v1", "ec-mi", "mutch-lowe", "multipath", "local-resemblance"])
def test_whole_circuits_run_in_batches_on_another_array_library(name):
    circuit = vc.get_circuit(name)
    images = np.random.default_rng(0).random((2, 40, 40))
    seen = vc.sweep(circuit, images, circuit.outputs, Standard())
    for output in circuit.outputs:
        alone = vc.simulate(circuit, images[1], "numpy", output)[output].ravel()
        np.testing.assert_allclose(seen[output][1], alone, atol=1e-9 * np.abs(alone).max())


def test_the_schedule_command_names_what_is_fused():
    assert "on, off, magnitude" in CliRunner().invoke(main, ["schedule", "hmax"]).output
    recorded = CliRunner().invoke(main, ["schedule", "hmax", "--record", "on", "--record", "c1"])
    assert "\non: " in recorded.output and "off, magnitude" in recorded.output


def test_the_fast_path_loads_nothing_of_brian2():
    code = """
import sys, numpy as np, v1circuits as vc
vc.simulate("hmax", np.zeros((30, 30)), "fast")
assert not [name for name in sys.modules if "brian" in name], "Brian2 was imported"
"""
    subprocess.run([sys.executable, "-c", code], check=True)


def test_brian2s_internals_are_used_in_one_file_and_no_mock_in_any():
    root = Path(vc.__file__).resolve().parent
    sources = {path: path.read_text("utf-8") for path in root.rglob("*.py")}
    assert not [path for path, text in sources.items() if "unittest" in text]
    marks = (
        ".variables",
        "summed_updaters",
        "before_run",
        "sorted_objects",
        "all_devices",
        "codegen",
    )
    brian = {p.name: text for p, text in sources.items() if p.parent.name == "brian"}
    assert {name for name, text in brian.items() for m in marks if m in text} == {"internals.py"}


@pytest.mark.parametrize("backend", ["brian2", "numpy", "fast", "torch"])
def test_a_step_may_read_a_quotient_and_another_step(backend):
    wiring = vc.Wiring("steps", vc.Input("x", "signal"))
    wiring.add("pool", "a", a=2.0)
    wiring.add("cell", "step(x * step(x) - 1)", x=[vc.excite("x"), vc.divide("pool")])
    found = vc.simulate(wiring.circuit(), [-3, 0, 1, 2, 3], backend)["cell"]
    assert found.ravel().tolist() == [0, 0, 0, 1, 1]
