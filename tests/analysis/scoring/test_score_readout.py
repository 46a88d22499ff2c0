"""The readout finds what is there, finds nothing where nothing is, and never sees its test."""

import numpy as np
import pytest
from scipy.stats import pearsonr
from sklearn.linear_model import Ridge

import v1circuits as vc
from v1circuits.analysis.scoring import fields, load_score, ridge, save_score
from v1circuits.analysis.scoring.intervals import Estimate, drawn_sessions, drawn_units
from v1circuits.analysis.stimuli import grating
from v1circuits.errors import DataError, LimitError


def noise(*shape, seed=0):
    return np.random.default_rng(seed).normal(size=shape)


@pytest.mark.parametrize("kind", [ridge.Primal, ridge.Dual])
def test_leaving_rows_out_equals_fitting_without_them(kind):
    x, y = noise(40, 7) + 0.3, noise(40, 2, seed=1) + 1
    folds, gaps = [np.arange(k, 40, 4) for k in range(4)], np.array([1, 2, 7])
    y[folds[0]] = 0

    def fitted(*left_out):
        rows = np.setdiff1d(np.arange(40), np.concatenate(left_out))
        return Ridge(3).fit(x[rows], y[rows])

    model = kind(x, folds)
    inner, outer = model.predict(3, y, 0, [1, 2])
    expected = fitted(folds[0], folds[2]).predict(x[folds[2]])
    np.testing.assert_allclose(inner[folds[2]], expected, atol=2e-4)
    np.testing.assert_allclose(outer, x[folds[0]] @ fitted(folds[0]).coef_.T, atol=2e-4)
    y[gaps] = 0
    expected = x[folds[0]] @ fitted(folds[0], gaps).coef_.T
    np.testing.assert_allclose(model.without(3, y, 0, gaps), expected, atol=2e-4)


@pytest.mark.parametrize("session", [None, ["a"] * 4])
def test_each_unit_finds_its_own_small_field_in_noise(session):
    maps, places = noise(120, 3, 12, 12), [(2, 9), (2, 9), (2, 8), (10, 1)]
    counts = [maps[:, k % 3, y, x] for k, (y, x) in enumerate(places)] + 0.3 * noise(4, 120, seed=1)
    score = vc.score(maps, {"counts": counts, "session": session}, folds=4)
    assert score.r.min() > 0.9
    np.testing.assert_allclose(12 * score.fields[:, :2] - 0.5, places, atol=0.51)
    np.testing.assert_allclose(score.r, pearsonr(score.predictions, counts, axis=1)[0])


def test_a_fold_s_responses_have_no_say_in_its_predictions():
    maps = {"a": noise(60, 2, 3, 3), "b": noise(60, 20, 3, 3, seed=1)}
    counts, groups = noise(5, 60, seed=2) + maps["a"][:, 0, 1, 1], np.arange(60) % 4
    counts[0, :9] = np.nan
    changed = np.where(groups == 2, 50 * maps["b"][:, 3, 0, 2] + 9, counts)
    one, other = (vc.score(maps, {"counts": own, "groups": groups}) for own in (counts, changed))
    moved, held = np.abs(one.plain_predictions - other.plain_predictions), groups == 2
    assert moved[:, held].max() < 1e-6 < 1 < moved[:, ~held].max()
    alike = pearsonr(one.predictions[:, held], other.predictions[:, held], axis=1)[0]
    np.testing.assert_allclose(alike, 1)


def test_unrelated_responses_score_zero_where_the_plain_r_is_far_below():
    groups = np.arange(100) // 10
    maps = noise(10, 6)[groups] + noise(100, 6, seed=1)
    counts = noise(250, 10, seed=2)[:, groups] + noise(250, 100, seed=3)
    score = vc.score(maps, {"counts": counts, "groups": groups})
    assert abs(score.median_r) < 0.05
    assert np.median(score.plain_r) < -0.25
    assert score.interval[0] < 0 < score.interval[1]


@pytest.mark.parametrize("groups", [None, np.arange(120) // 10])
@pytest.mark.parametrize("shown", [True, False])
def test_copies_of_a_stimulus_are_held_out_together(groups, shown):
    images = np.tile(np.random.default_rng(0).random((40, 5, 5)), (3, 1, 1)) if shown else None
    maps, counts = np.tile(noise(40, 200), (3, 1)), np.tile(noise(30, 40, seed=1), 3)
    score = vc.score(maps, {"images": images, "counts": counts, "groups": groups})
    assert abs(score.median_r) < 0.15


@pytest.mark.parametrize("shown", [True, False])
def test_near_copies_are_held_out_together_unless_groups_part_them(shown):
    images = np.tile(0.5 + 0.1 * noise(30, 12, 12), (3, 1, 1)) + 0.01 * noise(90, 12, 12, seed=2)
    maps, counts = images.reshape(90, -1), np.tile(noise(20, 30, seed=1), 3)
    recordings = {"images": images if shown else None, "counts": counts}
    score = vc.score(maps, recordings)
    assert score.groups.tolist() == [*range(30)] * 3 and abs(score.median_r) < 0.15
    assert vc.score(maps, {**recordings, "groups": np.arange(90)}).median_r > 0.7


def test_a_long_movie_stays_whole_and_a_series_of_gratings_does_not():
    steps = np.cumsum(noise(3, 20, 12, 12), axis=1) + 8 * noise(3, 1, 12, 12, seed=1)
    movies = 0.5 + 0.01 * steps.reshape(60, 12, 12)
    score = vc.score(noise(60, 2), {"images": movies, "counts": noise(1, 60)})
    assert score.groups.tolist() == np.repeat([0, 1, 2], 20).tolist()
    contrasts = np.linspace(0.1, 1, 30)
    gratings = [grating(24, contrast=c) for c in contrasts]
    score = vc.score(contrasts[:, None], {"images": gratings, "counts": contrasts[None]})
    assert np.bincount(score.groups).max() <= 3 and score.median_r > 0.95


@pytest.mark.parametrize(("sessions", "shared"), [(2, 0.3), (3, 0.3), (8, 0.3), (60, 0.3)])
def test_intervals_hold_the_truth_when_a_session_s_units_are_alike(sessions, shared):
    rng, session, held = np.random.default_rng(0), np.arange(60) % sessions, 0
    for _ in range(200):
        r = rng.normal(0, shared**0.5, sessions)[session] + rng.normal(0, (1 - shared) ** 0.5, 60)
        draws = r[drawn_units(60)].mean(axis=1) + drawn_sessions(r, session)
        _, low, high = Estimate.of(r.mean(), draws)
        held += low < 0 < high
    assert 178 <= held <= 198


def test_a_lead_in_one_session_of_three_is_not_certain():
    maps, session = noise(100, 3), np.arange(30) % 3
    recordings = {"counts": maps.T[session] + noise(30, 100, seed=1), "session": session}
    whole, less = (vc.score(own, recordings, folds=3) for own in (maps, maps[:, :2]))
    assert whole.compare(less).mean_r.low < 0 and less.interval[0] < 0.3
    assert whole.in_these_sessions.compare(less).mean_r.low > 0.1


def test_stimuli_that_share_a_code_are_no_copies():
    kinds = np.arange(60) % 4
    assert vc.score(np.eye(4)[kinds], {"counts": kinds[None]}).median_r > 0.99


@pytest.mark.parametrize("tall", [False, True])
def test_fields_are_round_on_an_image_that_is_not_square(tall, tmp_path):
    maps, (y, x) = noise(120, 2, 6, 24), np.mgrid[:6, :24] + 0.5
    counts = (maps[:, 0] * np.exp(-((y - 3.75) ** 2 + (x - 17.25) ** 2) / 4.5)).sum(axis=(1, 2))
    images = np.random.default_rng(0).random((120, 6, 24))
    if tall:
        maps, images = maps.mT, images.mT
    score = vc.score(maps, {"images": images, "counts": counts[None]}, folds=4)
    assert score.median_r > 0.98
    np.testing.assert_allclose(score.fields[0, [+tall, 1 - tall, 2]], [5 / 8, 17.25 / 24, 1 / 16])
    save_score(score.select([0]), tmp_path / "score.npz")
    assert load_score(tmp_path / "score.npz").aspect == (1 / 4 if tall else 4)


def test_channels_that_come_last_are_refused_though_they_nearly_fit_the_image():
    with pytest.raises(DataError, match="channels came last"):
        vc.score(noise(9, 28, 28, 32), {"images": noise(9, 8, 8) ** 2, "counts": noise(1, 9)})


def test_missing_trials_and_silent_units_leave_the_others_right():
    rng, maps = np.random.default_rng(0), noise(150, 4)
    rates = 12 + 3 * maps.T[[0, 1, 2, 3, 0, 0, 0]].clip(-3, 3)
    counts = rng.poisson(rates[..., None], (7, 150, 20)).astype(float)
    counts[0, :, 1:] = counts[1, ::2] = counts[3, :70] = counts[5] = counts[6, 2:] = np.nan
    counts[4] = 0
    score = vc.score(maps, {"counts": counts, "session": list("aaabccc")}, folds=5)
    assert list(score.left_out) == ["4", "5", "6"]
    assert "silent" in score.left_out["4"]
    assert np.isnan(score.ceilings[0])
    np.testing.assert_allclose(score.r[1:], score.ceilings[1:], atol=0.03)
    unseen = score.predictions[1, ::2]
    assert np.polyfit(rates[1, ::2], unseen, 1)[0] == pytest.approx(1, abs=0.12)


def test_the_folds_choose_the_layer_and_a_dead_one_scores_zero():
    maps = {
        "dead": np.full((80, 2, 2, 2), 0.1),
        "noise": noise(80, 3),
        "true": noise(80, 3, seed=1),
    }
    score = vc.score(maps, {"counts": maps["true"].T + 0.5 * noise(3, 80, seed=2)}, folds=4)
    assert score.chosen == ("true",) * 4
    assert score.layers["dead"].r.tolist() == [0, 0, 0]
    gap = score.compare(score.layers["noise"])
    assert gap.median_r.value == score.median_r - score.layers["noise"].median_r
    assert 0 < gap.median_r.low < gap.median_r.value < gap.median_r.high
    assert gap.better == 3
    assert score.compare(score.layers["true"]).median_r == (0, 0, 0)


def test_the_interval_covers_the_true_correlation():
    x = noise(200, 1)
    score = vc.score(x, {"counts": x.T + noise(200, 200, seed=1)}, folds=5)
    low, high = score.intervals.T
    truth = np.sqrt(x.var() / (x.var() + 1))
    assert 0.9 < np.mean((low < truth) & (truth < high)) < 0.995


def test_many_stimuli_go_through_principal_components(monkeypatch):
    monkeypatch.setattr(ridge, "MOST_ROWS", 50)
    monkeypatch.setattr(ridge, "COMPONENTS", 10)
    causes = noise(100, 4)
    assert vc.score(causes @ noise(4, 300, seed=1), {"counts": causes.T}, folds=4).r.min() > 0.98


def test_maps_keep_within_the_limit_of_memory(monkeypatch):
    monkeypatch.setattr(fields, "MAX_BYTES", 4 * 100 * 10 * 25)
    assert fields.grid_for([(10, 64, 64)], 100, 32) == 5
    with pytest.raises(LimitError, match="fewer"):
        fields.grid_for([(1000, 64, 64)], 100, 32)


@pytest.mark.parametrize(
    ("maps", "more", "message"),
    [
        (noise(29, 3), {}, r"\(29, 3\) and type float64, and the recordings have 30 images"),
        (noise(30, 4, 4, 9), {}, "channels came last"),
        (noise(30, 4, 90), {}, "no map of the images"),
        (np.where(np.arange(30) == 7, np.nan, 1), {}, "NaN or infinity for image 7"),
        (noise(30, 3), {"groups": np.arange(30) % 2}, r"groups \(2\): give 3 or more"),
        (noise(30, 3), {"counts": np.zeros((2, 30))}, "no unit can be scored"),
        ("v1", {}, "no images"),
    ],
)
def test_what_cannot_be_scored_is_named(maps, more, message):
    with pytest.raises(DataError, match=message):
        vc.score(maps, {"counts": noise(2, 30)} | more)


def test_maps_of_any_shape_are_taken_when_no_image_shows_what_to_expect():
    assert vc.score(noise(9, 5, 6, 12), {"counts": noise(1, 9)}, folds=3).aspect == 2
