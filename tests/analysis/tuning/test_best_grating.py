"""The best grating is the cell's own, and not the one that escapes its surround."""

import numpy as np
import pytest

import v1circuits as vc
from v1circuits.analysis.stimuli import grating
from v1circuits.analysis.tuning import Probe, Tuning, measure_tuning, preference_table
from v1circuits.geometry import AcrossChannels, FilterBank


def surrounded(strength: float, tuned: bool):
    """An energy cell for horizontal bars of 8 pixels a cycle, less the output of a ring."""
    y, x = np.indices((33, 33)) - 16
    distance = np.hypot(y, x)
    centre, ring = np.exp(-(distance**2) / 18), 1.0 * ((distance > 9) & (distance < 16))
    wave = np.stack([np.cos(np.pi * y / 4), np.sin(np.pi * y / 4)])[:, None]
    wiring = vc.Wiring("surrounded", vc.Input("image"))
    wiring.add("contrast", "2 * x - 1", x=vc.excite("image"))
    wiring.add("power", "x**2", x=vc.excite("contrast"))
    for name, window in ("centre", centre), ("ring", ring):
        wiring.add(name, "x**2", x=vc.excite("contrast", FilterBank(wave * window / window.sum())))
    untuned = "power", FilterBank(ring[None, None] / ring.sum())
    surround = vc.inhibit(*(("ring", AcrossChannels()) if tuned else untuned), weight=strength)
    wiring.add("cell", "rectify(x)", x=[vc.excite("centre", AcrossChannels()), surround])
    return wiring.circuit(outputs=["cell"])


@pytest.mark.parametrize("tuned", [True, False])
def test_a_surround_that_turns_or_silences_the_full_field_is_measured(tuned, tmp_path):
    circuit = surrounded(0.7, tuned)
    tuning = measure_tuning(circuit, hertz=0)
    assert tuning.preferred["orientation"] == 0
    assert tuning.measures["preferred_frequency"] == pytest.approx(1 / 8, rel=0.05)
    assert 12 < tuning.conditions["diameter"] < 22
    assert tuning.measures["surround_index"] > 0.5
    full = Probe(circuit, hertz=0).curve(grating, "orientation", [0, 15], frequency=1 / 8).responses
    assert full[0] < full[1] if tuned else not full.any()
    tuning.save(tmp_path / "cell.npz")
    assert "in a disc" in preference_table([Tuning.load(tmp_path / "cell.npz")])


def test_gratings_fill_the_screen_where_that_hides_nothing():
    assert not measure_tuning(surrounded(0.02, True), hertz=0).conditions
