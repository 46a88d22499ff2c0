"""Time the Brian2 backend, and watch its memory: python benchmarks/simulation.py"""

import time
from collections.abc import Callable
from typing import Any

import numpy as np
import psutil
from measure import row, table
from sklearn.datasets import load_sample_image

import v1circuits as vc
from v1circuits.analysis.stimuli import grating
from v1circuits.backends.brian.internals import brian2

SETTLING = 250  # ms: 25 time constants


def timed(call: Callable[[], Any]) -> tuple[float, Any]:
    start = time.perf_counter()
    result = call()
    return time.perf_counter() - start, result


def first_layer() -> None:
    image = load_sample_image("china.jpg")
    for name in ("ec-llr", "enll"):
        seconds = np.median([timed(lambda: vc.simulate(name, image))[0] for _ in range(3)])  # noqa: B023
        millions = vc.estimate(name, image).n_synapses / 1e6
        case = f"`{name}` steady state, 210×140 pixels to C1, {millions:.0f} million synapses"
        row(f"{case}, build included", f"{seconds:.2f} s", "2 s")


def usual_script(circuit: vc.Circuit, stimuli: list[np.ndarray], cells: dict) -> np.ndarray:
    """The same cells and synapses, with one run for each stimulus at Brian2's default dt."""
    built = vc.build(circuit, stimuli[0], cells, dt=0.1)
    network = brian2.Network(built.objects)
    network.store()
    rates = []
    for stimulus in stimuli:
        network.restore()
        built.present(stimulus)
        network.run(SETTLING * brian2.ms)
        rates.append(built.groups["complex"].r[0])
    return np.array(rates)


def sweep() -> None:
    circuit, cells = vc.cell("ec-llr"), {"complex": [0]}
    stimuli = [grating(20, orientation) for orientation in range(0, 180, 15)]
    vc.sweep(circuit, stimuli, cells)
    usual, expected = timed(lambda: usual_script(circuit, stimuli, cells))
    row(
        f"12 gratings by store and restore, {SETTLING} ms each at dt = 0.1 ms", f"{usual:.1f} s", ""
    )
    for case, duration in ("steady states", None), (f"{SETTLING} ms time courses", SETTLING):
        seconds, swept = timed(lambda: vc.sweep(circuit, stimuli, cells, duration=duration))  # noqa: B023
        np.testing.assert_allclose(swept["complex"].reshape(12, -1)[:, -1], expected, atol=1e-4)
        row(
            f"The same by `sweep`: {case}", f"{seconds:.2f} s, {usual / seconds:.0f}× faster", "20×"
        )


def memory() -> None:
    circuit, resident = vc.cell("enll"), []
    start = time.perf_counter()
    for number in range(200):
        vc.simulate(circuit, grating(32, number))
        resident.append(psutil.Process().memory_info().rss / 1e6)
    row(
        "One complex cell's circuit on 32×32 pixels",
        f"{(time.perf_counter() - start) / 200:.3f} s",
        "",
    )
    levels = ", ".join(f"{resident[n - 1]:.0f}" for n in (1, 50, 100, 200))
    row("Resident memory after 1, 50, 100 and 200 of those", f"{levels} MB", "flat")


if __name__ == "__main__":
    table("Brian2, NumPy target", "Measured", "Target")
    vc.simulate("llr", grating(16))  # Imports are not timed.
    memory()
    sweep()
    first_layer()
