import numpy as np
import pytest

import v1circuits as vc
from v1circuits.analysis.tolerance import dead_leaves, display
from v1circuits.analysis.verification import verify
from v1circuits.errors import WiringError
from v1circuits.learning import ImprintPrototypes, configure, fit
from v1circuits.learning.noise_floor import without_noise_floor

TEXTURES = [dead_leaves(seed) for seed in range(4)]
DISPLAYS = np.array([display(texture) for texture in TEXTURES])
LABELS = ["a", "a", "b", "b"]


def fitted(model, images):
    return fit(configure(vc.get_circuit(model), 16), images, LABELS, n_jobs=1)


def threshold(circuit):
    return circuit.population("off").parameters["threshold"]


@pytest.mark.parametrize("name", ["ec-llr", "enll"])
def test_one_grey_level_of_noise_on_a_blank_field_hardly_changes_c2(name):
    noisy = DISPLAYS + np.random.default_rng(0).normal(0, 1 / 255, DISPLAYS.shape)

    def change(model):
        circuit = fitted(model, DISPLAYS)
        return np.abs(vc.extract(circuit, noisy) - vc.extract(circuit, DISPLAYS)).mean()

    assert change(name) < min(0.02, change(without_noise_floor(vc.get_circuit(name))) / 3)


def test_pictures_that_fill_the_field_give_the_network_that_has_no_floor():
    plain = without_noise_floor(vc.get_circuit("ec-llr"))
    assert fitted("ec-llr", TEXTURES) == fitted(plain, TEXTURES)


def test_a_published_network_has_no_floor():
    assert threshold(fitted("ec-llr-published", DISPLAYS)) == 1e-5


def test_the_faintest_training_image_stays_visible_and_a_blank_one_does_not_count():
    faint = 0.5 + (DISPLAYS[0] - 0.5) / 200
    circuit = fitted("hmax", [*DISPLAYS[:2], faint, np.full((200, 200), 0.5)])
    peak = np.abs(vc.simulate("hmax", faint, "fast", "filter").flat("filter")).max()
    assert threshold(circuit) == pytest.approx(peak / 10, 0.01)
    assert threshold(fitted("hmax", np.full((4, 200, 200), 0.5))) == 1e-5


@pytest.mark.parametrize("name", ["ec-llr", "hmax"])
def test_a_network_with_a_floor_verifies(name):
    circuit = fitted(name, DISPLAYS)
    assert threshold(circuit) == 0.0314
    assert verify(circuit.up_to("c1"), backend="fast").passed


def test_a_floor_needs_on_and_off_cells():
    wiring = vc.Wiring("bare", vc.Input())
    wiring.add("c1", "x", x=vc.excite("image"))
    with pytest.raises(WiringError, match="noise floor needs ON and OFF"):
        fit(wiring.circuit(learning=[ImprintPrototypes(count=4, noise_floor=True)]), DISPLAYS)
