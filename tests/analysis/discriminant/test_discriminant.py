import numpy as np
import pytest
from scipy import stats

import v1circuits as vc
from v1circuits.analysis import discriminant
from v1circuits.analysis.discriminant import learn_statistics, rank_features
from v1circuits.analysis.stimuli import grating
from v1circuits.analysis.verification import oracles

# Each filter reads one pixel less mid grey, so that an image's noise is its response.
PIXEL = np.array([[[1.0, -1.0]], [[0.5, -0.5]]])


def ggd_image(alpha, beta, seed, rows=30_000):
    x = stats.gennorm.rvs(beta, scale=alpha, size=rows, random_state=seed)
    return np.stack([0.5 + x.clip(-0.5, 0.5), np.full(rows, 0.5)], axis=1)


@pytest.fixture(scope="module")
def classes():
    return [ggd_image(0.012, 0.8, seed) for seed in (0, 1)], [ggd_image(0.003, 0.8, 2)]


@pytest.mark.parametrize("method", ["moments", "likelihood"])
def test_each_class_and_channel_gets_its_own_scale_and_all_share_the_shape(classes, method):
    learned = learn_statistics(*classes, PIXEL, method=method)
    assert learned["beta"] == pytest.approx(0.8, abs=0.03)
    assert learned["alpha_target"] == pytest.approx([0.012, 0.006], rel=0.08)
    assert learned["alpha_null"] == pytest.approx([0.003, 0.0015], rel=0.08)


def test_eq_2_gives_the_scales_that_a_network_learns():
    rng = np.random.default_rng(0)
    images = [rng.random((30, 40)), rng.random((25, 25)), rng.random((30, 30)) / 4]
    circuit = vc.cell("llr").replace(learning=[vc.learning.LearnScales()])
    tuned = vc.learning.fit(circuit, images, ["target", "target", "null"]).tuned_to("target")
    learned = vc.cell("llr", **learn_statistics(images[:2], images[2:]))
    ours, theirs = (vc.simulate(c, images[0], "fast")["llr"] for c in (learned, tuned))
    np.testing.assert_allclose(ours, theirs, atol=1e-4)


@pytest.mark.parametrize("criterion", ["mi", "ec-llr", "ec-mi"])
def test_power_is_the_risk_found_by_integration(classes, criterion):
    ranking = rank_features(*classes, PIXEL, criterion=criterion, prior=0.3, beta=0.8)
    wanted = oracles.risk(criterion, oracles.Densities(0.8, None, 0.012, 0.003, 0.3))
    assert ranking.power == pytest.approx([wanted, wanted], rel=0.05)
    assert ranking.total == pytest.approx(ranking.power.sum(), rel=1e-5)


def test_the_expected_llr_is_the_divergence_from_target_to_null(classes):
    model = oracles.Densities(0.8, None, 0.012, 0.003)
    wanted = oracles.expectation(lambda x: oracles.llr(x, model), 0.012, 0.8)
    power = rank_features(*classes, PIXEL, criterion="ellr", beta=0.8).power
    assert power[0] == pytest.approx(wanted, rel=0.05)


@pytest.mark.parametrize("channel", [0, 3, 5])
def test_the_orientation_that_only_the_target_has_ranks_first(channel):
    noise = np.random.default_rng(0).normal(0, 0.03, (2, 48, 48))
    target = grating(48, 22.5 * channel, 0.18, contrast=0.3) + noise[0]
    assert rank_features(target, 0.5 + noise[1], vc.gabor_bank(8)).order[0] == channel


def test_a_large_class_is_sampled_whatever_the_order_of_its_images(classes, monkeypatch):
    whole = learn_statistics(*classes, PIXEL)
    monkeypatch.setattr(discriminant, "SAMPLES", 20_000)
    target, null = classes
    assert discriminant.sample_magnitudes(target, PIXEL).size == 20_000
    first, second = (learn_statistics(t, null, PIXEL) for t in (target, target[::-1]))
    assert first["alpha_target"] == pytest.approx(second["alpha_target"], rel=1e-9)
    assert first["alpha_target"] == pytest.approx(whole["alpha_target"], rel=0.05)


def test_blank_margins_do_not_drag_the_shape_down(classes):
    blank = np.full((30_000, 2), 0.5)
    learned = learn_statistics([*classes[0], blank], classes[1], PIXEL, method="likelihood")
    assert learned["beta"] == pytest.approx(0.8, abs=0.03)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"criterion": "enll"}, "unknown criterion 'enll'"),
        ({"method": "moment"}, "did you mean 'moments'"),
        ({"filters": np.ones((3, 3))}, r"not of the shape \(3, 3\)"),
        ({"method": "likelihood"}, "silent on every null image"),
        ({"prior": 1}, "prior must lie between 0 and 1"),
    ],
)
def test_a_mistake_is_named(options, message):
    with pytest.raises(vc.V1CircuitsError, match=message):
        rank_features(np.random.default_rng(0).random((20, 20)), np.zeros((20, 20)), **options)
