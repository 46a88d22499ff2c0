import numpy as np
import pytest
from scipy.special import softmax

from v1circuits.learning.calibration import calibrate


def drawn(counts, gap, seed=0):
    """Gaussian scores, whose true posterior for even classes is the softmax of gap × score."""
    codes = np.repeat(np.arange(len(counts)), counts)
    scores = np.random.default_rng(seed).normal(size=(len(codes), len(counts)))
    scores[np.arange(len(codes)), codes] += gap
    return scores, codes


@pytest.mark.parametrize("counts", [[2000] * 2, [400] * 10, [6000, 600, 600]])
def test_it_finds_the_true_posterior_for_even_classes_however_many_each_had(counts):
    scores, codes = drawn(counts, 1.5)
    fitted = calibrate(0.01 * scores - 1, codes, len(codes))
    new = drawn([100] * len(counts), 1.5, seed=1)[0]
    found = fitted.probabilities(0.01 * new - 1)
    assert np.abs(found - softmax(1.5 * new, axis=1)).max(axis=1).mean() < 0.02
    np.testing.assert_allclose(found.sum(axis=1), 1)
    np.testing.assert_array_equal(found.argsort(axis=1), new.argsort(axis=1))


@pytest.mark.parametrize("n", [4, 10, 100])
def test_scores_that_part_the_classes_give_the_rule_of_succession_and_never_certainty(n):
    codes = np.arange(n) % 2
    scores = np.where(codes[:, None] == [0, 1], 1.0, -1.0)
    usual, extreme = calibrate(scores, codes, n).probabilities(np.array([[1.0, -1], [99, -99]]))
    assert usual[0] == pytest.approx((n + 1) / (n + 2), abs=0.015)
    assert extreme[0] == pytest.approx(1 - 1 / (2 * n + 4))


def test_scores_that_know_nothing_give_even_probabilities():
    scores, codes = drawn([300] * 3, 0)
    assert calibrate(scores, codes, len(codes)).probabilities(scores).max() < 0.42
    assert calibrate(scores[:0], codes[:0], 0).probabilities(scores).max() < 0.34
