"""An RBF's width follows the layer's signal, and never its round-off."""

import numpy as np
import pytest

import v1circuits as vc
from v1circuits.analysis.verification.probes import photograph
from v1circuits.geometry import FilterBank
from v1circuits.learning import ImprintPrototypes, LearnScales, fit

PHOTOS = [photograph("grace_hopper")[y : y + 60, 200:260] for y in (100, 160, 220, 280, 340)]


def assert_c2_is_plain(circuit, image):
    fast, plain = (vc.simulate(circuit, image, b, "c2")["c2"] for b in ("fast", "numpy"))
    np.testing.assert_allclose(fast, plain, atol=1e-3)


def test_a_class_of_blank_images_gets_no_width_of_round_off():
    rules = LearnScales(), ImprintPrototypes("complex", 12, (2, 4))
    images = [*PHOTOS[:4], *[np.full((60, 60), 0.5)] * 2]
    circuit = fit(vc.cell("mi").replace(learning=rules), images, list("aabbzz"))
    assert circuit.population("s2").parameters["sigma"].min() > 1e-4
    assert_c2_is_plain(circuit, PHOTOS[4])


def linear(gain):
    wiring = vc.Wiring("linear", vc.Input())
    wiring.add("c1", "gain * x", x=vc.excite("image", FilterBank(vc.gabor_bank(), 4)), gain=gain)
    return wiring.circuit(learning=ImprintPrototypes(count=4, sizes=(2,)))


@pytest.mark.parametrize("gain", [1, 1e6])
def test_nor_does_a_layer_that_holds_nothing_else(gain):
    circuit = fit(linear(gain), [np.full((60, 60), grey) for grey in (0.3, 0.5, 0.7, 0.9)])
    assert_c2_is_plain(circuit, np.full((60, 60), 0.6))


def test_a_faint_layer_keeps_its_own_scale():
    widths = [fit(linear(gain), PHOTOS).population("s2").parameters["sigma"] for gain in (1, 1e-7)]
    np.testing.assert_allclose(widths[1], 1e-7 * widths[0], rtol=1e-3)
