import numpy as np
import pytest

import v1circuits as vc
from v1circuits.analysis.explanation import explain


def patch(rng, upright, corner):
    """A grating in one corner of a faintly noisy field."""
    image = rng.normal(0.5, 0.01, (96, 128))
    wave = 0.4 * np.sin(np.arange(40) * 0.75 + rng.uniform(0, 6)) * np.ones((40, 1))
    image[corner[0] : corner[0] + 40, corner[1] : corner[1] + 40] += wave if upright else wave.T
    return image


@pytest.fixture(scope="module")
def training():
    rng = np.random.default_rng(0)
    labels = [True, False] * 6
    return [patch(rng, upright, rng.integers(5, 50, 2)) for upright in labels], labels


def test_saliency_and_matches_point_at_the_object(small_model, training):
    model = vc.train(*training, small_model, c2="global", n_prototypes=60)
    why = explain(model, patch(np.random.default_rng(1), True, (48, 80)), top=20)
    assert why.label == "True" and why.uses_saliency
    y, x = np.divide(
        np.unravel_index(why.saliency.argmax(), why.saliency.shape), why.saliency.shape
    )
    assert 0.5 < y < 0.92 and 0.62 < x < 0.94
    _, _, bottom, right = next(match for match in why.matches if match.present).box
    assert bottom > 0.55 and right > 0.65
    evidence = [match.evidence for match in why.matches]
    assert evidence == sorted(evidence, reverse=True) and evidence[-1] > 0


def test_a_bottom_up_model_carries_cells_for_the_map_and_says_they_are_unused(training, tmp_path):
    vc.train(*training, "hmax", n_prototypes=12).save(tmp_path / "model.npz")
    why = explain(vc.load_model(tmp_path / "model.npz"), training[0][0], label=False)
    assert why.label == "False" and not why.uses_saliency
    assert why.saliency.shape == why.picture.shape[:2]


def test_second_order_features_are_traced_to_their_prototypes_on_the_object(training):
    images, labels = training
    model = vc.train(images[:6], labels[:6], "multipath", n_prototypes=8)
    why = explain(model, patch(np.random.default_rng(1), True, (30, 40)))
    top, left, bottom, right = why.matches[0].box
    assert top < 70 / 96 and bottom > 30 / 96 and left < 80 / 128 and right > 40 / 128
    assert bottom - top < 0.7 and all(match.prototype < 2 for match in why.matches)
