"""Each input may have its own stimulus, with its own times."""

import numpy as np
import pytest

import v1circuits as vc
from v1circuits.errors import ImageError, V1CircuitsError


def eyes(encoding="signal"):
    wiring = vc.Wiring("eyes", vc.Input("left", encoding), vc.Input("right", encoding))
    wiring.add("both", "u", u=[vc.excite("left"), vc.inhibit("right")], tau=4)
    return wiring.circuit()


def filtered(time, onsets, levels):
    """A leaky cell's response to some steps."""
    since = np.maximum(time[:, None] - onsets, 0)
    return (1 - np.exp(-since / 4)) @ np.diff(levels, prepend=0)


@pytest.mark.parametrize("backend", ["brian2", "numpy", "fast", "torch"])
def test_each_input_keeps_its_own_rate_and_its_own_loop(backend):
    left = vc.Frames(np.array([1.0, 3.0]), rate=300, loop=True)
    right = vc.Frames([2, 0, 1], [1.5, 7, 2])
    found = vc.simulate(eyes(), {"right": right, "left": left}, backend, duration=25)
    expected = filtered(found.time, np.arange(8) / 0.3, [1, 3] * 4)
    expected -= filtered(found.time, [0, 1.5, 8.5], [2, 0, 1])
    np.testing.assert_allclose(found["both"].ravel(), expected, atol=3e-3)


def test_a_sweep_runs_to_the_end_of_its_longest_stimulus():
    stimuli = [
        {"left": vc.Frames([1, 2], 10, loop=True), "right": vc.Frames([0, 5], 15)},
        {"left": 7, "right": vc.Frames(np.arange(5), 10)},
    ]
    found = vc.sweep(eyes(), stimuli, "both", "numpy")
    assert found.steady and found.to_xarray("both").attrs["steady"] == 1
    assert found.time.tolist() == [0, 10, 15, 20, 30, 40, 45]
    assert found["both"][..., 0].tolist() == [[1, 2, -3, -4, -3, -4, -4], [7, 6, 6, 5, 4, 3, 3]]


def test_one_eye_may_see_a_still_while_the_other_sees_pictures_in_turn():
    pictures = np.linspace(0, 1, 2 * 5 * 6).reshape(2, 5, 6)
    found = vc.simulate(eyes("grey"), {"left": pictures, "right": pictures[0]}, "numpy")
    np.testing.assert_allclose(found["both"][:, 0], pictures - pictures[0], atol=1e-6)


def test_an_array_of_signals_is_taken_as_a_list_of_them_is():
    wiring = vc.Wiring("ring", vc.Input("h", "signal", channels=3))
    wiring.add("r", "u", u=vc.excite("h"))
    signals = np.arange(12).reshape(4, 3)
    for frames in signals, signals.tolist(), signals[..., None, None]:
        found = vc.simulate(wiring.circuit(), vc.Frames(frames, rate=50), "numpy")
        assert np.array_equal(found["r"][..., 0, 0], signals) and found.time[1] == 20
    with pytest.raises(ImageError, match="NaN"):
        vc.simulate(wiring.circuit(), vc.Frames(np.where(signals == 7, np.nan, 0)), "numpy")


def test_mistakes_are_named():
    with pytest.raises(ImageError, match="has the inputs"):
        vc.simulate(eyes(), {"left": vc.Frames([1, 2])}, "numpy")
    for options, message in ({"rate": 0}, "Hz"), ({"rate": 60, "interval": 5}, "not both"):
        with pytest.raises(V1CircuitsError, match=message):
            vc.Frames([1, 2], **options)
