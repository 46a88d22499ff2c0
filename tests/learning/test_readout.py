import numpy as np
import pytest
from sklearn.linear_model import Ridge
from sklearn.svm import SVC

from v1circuits.errors import DataError, LimitError
from v1circuits.learning import design
from v1circuits.learning.readout import check_readout, fit_readout
from v1circuits.learning.strengths import STRENGTHS


def clusters(d, counts=(14, 9, 19), seed=0):
    rng = np.random.default_rng(seed)
    labels = np.repeat(np.arange(len(counts)), counts)
    rows = rng.normal(size=(len(counts), d))[labels] * 1.5 / d**0.4 + rng.normal(
        size=(len(labels), d)
    )
    return (rows * rng.uniform(0.1, 10, d) + 3).astype(np.float32), labels


def problem(fitted, rows, labels):
    """The same problem, as scikit-learn would be given it."""
    share = len(labels) / 3 / np.bincount(labels)[labels]
    return (rows - fitted.mean) * fitted.gain, 2.0 * np.eye(3)[labels] - 1, share


@pytest.mark.parametrize("d", [8, 90], ids=["primal", "dual"])
@pytest.mark.parametrize("small", [0, 1000], ids=["single", "double"])
def test_ridge_equals_scikit_learn_however_it_is_blocked(d, small, monkeypatch):
    monkeypatch.setattr(design, "_BLOCK", 100)
    monkeypatch.setattr(design, "SMALL", small)
    rows, labels = clusters(d)
    fitted = fit_readout(rows, labels, level=False)
    x, y, share = problem(fitted, rows, labels)
    expected = Ridge(fitted.strength).fit(x, y, share).predict(x)
    np.testing.assert_allclose(fitted.scores(rows), expected, atol=1e-4)
    np.testing.assert_allclose(np.average(x**2, axis=0, weights=share), 1 / d, rtol=1e-4)


@pytest.mark.parametrize("d", [8, 90], ids=["primal", "dual"])
@pytest.mark.parametrize("groups", [np.arange(42), np.arange(42) // 4], ids=["single", "grouped"])
def test_closed_form_validation_equals_refitting_without_each_group(d, groups):
    rows, labels = clusters(d)
    fitted = fit_readout(rows, labels, groups=groups, strength=0.2)
    x, y, share = problem(fitted, rows, labels)
    expected = np.empty_like(y)
    for out in groups == np.unique(groups)[:, None]:
        expected[out] = Ridge(0.2).fit(x[~out], y[~out], share[~out]).predict(x[out])
    gains = expected.std(axis=0) ** -0.5
    gains /= gains.mean()
    plain = fit_readout(rows, labels, groups=groups, strength=0.2, level=False)
    np.testing.assert_allclose(fitted.weights, plain.weights * gains, rtol=1e-3)
    np.testing.assert_allclose(plain.held_out.scores, expected, atol=1e-4)
    levelled = (expected - fitted.bias) * gains + fitted.bias
    np.testing.assert_allclose(fitted.held_out.scores, levelled, atol=1e-4)
    right = levelled.argmax(axis=1) == labels
    assert fitted.validation == pytest.approx(100 * np.average(right, weights=share))


@pytest.mark.parametrize("kind", ["ridge", "svm"])
def test_twins_cannot_vouch_for_each_other(kind):
    noise = np.random.default_rng(0).normal(size=(62, 200))
    rows, labels = np.tile(noise, (2, 1)), np.tile(np.arange(62) % 2, 2)
    assert fit_readout(rows, labels, kind).validation > 90
    assert fit_readout(rows, labels, kind, groups=np.tile(np.arange(62), 2)).validation < 70


@pytest.mark.parametrize("kind", ["ridge", "svm", "svm-pairs"])
def test_the_held_out_scores_are_those_behind_the_validation(kind):
    rows, labels = clusters(30)
    fitted = fit_readout(rows, labels, kind)
    numbers, codes, scores = fitted.held_out
    np.testing.assert_array_equal(codes, labels[numbers])
    right = [np.mean(scores[codes == code].argmax(axis=1) == code) for code in range(3)]
    assert fitted.validation == pytest.approx(100 * np.mean(right))


def test_svm_weights_equal_a_linear_svm():
    rows, labels = clusters(30)
    fitted = fit_readout(rows, labels, "svm")
    x, y, share = problem(fitted, rows, labels)
    machine = SVC(C=1 / fitted.strength, kernel="linear").fit(x, y[:, 1], share)
    np.testing.assert_allclose(fitted.scores(rows)[:, 1], machine.decision_function(x), atol=5e-3)


def test_the_chosen_strength_is_the_best_on_the_grid():
    rows, labels = clusters(40)
    scores = [fit_readout(rows, labels, strength=s).validation for s in STRENGTHS]
    assert fit_readout(rows, labels).validation == max(scores) > min(scores)


def test_unstandardized_features_keep_their_relative_scales():
    rows, labels = clusters(20)
    assert np.ptp(fit_readout(rows, labels, standardize=False).gain) == 0


def test_missing_features_take_their_mean_and_constant_ones_are_ignored():
    rows, labels = clusters(20, counts=(9, 9, 9))
    rows[:, 0], rows[:, 1], rows[::2, 2] = 7.1, np.nan, np.nan
    fitted = fit_readout(rows, labels)
    filled = rows.copy()
    filled[:, :2], filled[::2, 2] = 1e6, rows[1::2, 2].mean()
    np.testing.assert_allclose(fitted.scores(rows), fitted.scores(filled), atol=1e-5)


def test_evidence_adds_up_to_the_score():
    rows, labels = clusters(20)
    fitted = fit_readout(rows, labels)
    total = fitted.evidence(rows[3], 2).sum() + fitted.bias[2]
    assert total == pytest.approx(fitted.scores(rows)[3, 2], abs=1e-5)


def test_unusable_problems_are_refused_by_cause():
    rows, labels = clusters(5)
    with pytest.raises(DataError, match="two classes"):
        fit_readout(rows, labels * 0)
    with pytest.raises(DataError, match="did you mean 'ridge'"):
        fit_readout(rows, labels, "rigde")
    with pytest.raises(DataError, match="same features"):
        fit_readout(rows * 0, labels)
    with pytest.raises(LimitError, match="30,000"):
        check_readout("svm", 40_000)
