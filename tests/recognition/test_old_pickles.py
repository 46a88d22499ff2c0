"""What version 0.1.0 stored opens, and gives the results that it gave."""

import pickle
import sys
from pathlib import Path

import numpy as np
import pytest

import v1circuits as vc

STORED = Path(__file__).parents[1] / "stored"
IMAGES = np.random.default_rng(0).random((4, 12, 12))
# scikit-learn warns of any pickle from another of its versions.
pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")


@pytest.fixture
def stored():
    before = sys.modules.get("v1circuits.spec")
    with vc.old_pickles():
        found = pickle.loads((STORED / "pickle-0.1.0.pkl").read_bytes())
    assert "v1circuits.hmax" not in sys.modules and before in (None, sys.modules["v1circuits.spec"])
    return pickle.loads(pickle.dumps(found))


def test_pickles_give_the_same_features_and_scores(stored):
    np.testing.assert_allclose(stored["hmax"].transform(IMAGES), stored["features"], atol=1e-5)
    np.testing.assert_allclose(stored["classifier"].scores(IMAGES), stored["scores"], atol=1e-4)


def test_responses_open_and_still_name_their_circuit(stored):
    circuit, saved = stored["hmax"].circuit_, vc.Responses.load(STORED / "responses-v1.npz")
    assert saved.info["fingerprint"] == circuit.fingerprint()
    assert list(saved.time) == [0, 1, 2] and saved["c1"].shape == (3, 6, 3, 3)
    steady = vc.simulate(circuit, IMAGES[0], record=["c1", "c2"])
    for name in steady:
        np.testing.assert_allclose(steady[name], stored["steady"][name], rtol=1e-9)
