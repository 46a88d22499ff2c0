import numpy as np
import pytest
from scipy.spatial.distance import pdist, squareform

import v1circuits as vc
from v1circuits.analysis.features import dissimilarity, features

RNG = np.random.default_rng(0)


def test_a_row_of_round_off_has_no_pattern():
    noise = RNG.normal(0, 1e-8, (4, 50)) + np.array([[0], [0], [0.1], [0.1]])
    rows = np.vstack([noise, RNG.random(50)]).astype(np.float32)
    matrix = dissimilarity(rows)
    assert not matrix[:4, :4].any() and (matrix[4, :4] == 1).all()
    assert dissimilarity(rows, "cosine")[0].tolist() == [0, 0, 1, 1, 1]


@pytest.mark.parametrize("gain", [1e-12, 1, 1e9])
@pytest.mark.parametrize("metric", ["correlation", "cosine", "euclidean"])
def test_a_layer_that_is_blind_to_grey_does_not_tell_grey_images_apart(gain, metric):
    kernel = vc.gabor_bank(1, 11, 8, 2.5, 1)
    opponent = vc.geometry.FilterBank(np.concatenate([kernel, -0.3 * kernel, -0.7 * kernel], 1))
    wiring = vc.Wiring("opponent", vc.Input("image", "rgb"))
    wiring.add("cell", "gain * abs(x)", x=vc.excite("image", opponent), gain=gain)
    grey, coloured = RNG.random((3, 24, 24)), RNG.random((2, 24, 24, 3))
    assert not features(list(grey), wiring.circuit(), rdm=metric).rdm.any()
    mixed = features([*grey, *coloured], wiring.circuit(), rdm=metric)
    assert not mixed.rdm[:3, :3].any()
    expected = squareform(pdist(mixed.values[3:].astype(float), metric))
    np.testing.assert_allclose(mixed.rdm[3:, 3:], expected, rtol=1e-5)
