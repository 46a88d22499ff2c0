"""No held-out score is raised by near copies."""

import numpy as np
import pytest
from scipy.ndimage import gaussian_filter

import v1circuits as vc
from v1circuits.analysis.datasets import Dataset
from v1circuits.analysis.protocol import benchmark, cross_validate
from v1circuits.analysis.stimuli import grating


@pytest.fixture(scope="module")
def pixels():
    wiring = vc.Wiring("pixels", vc.Input("image", size=16))
    wiring.add("retina", "x", x=vc.excite("image"))
    return wiring.circuit()


def takes(**options) -> Dataset:
    """Four takes of each of 40 pictures, whose classes mean nothing."""
    rng = np.random.default_rng(0)
    pictures = 0.5 + 0.3 * gaussian_filter(rng.normal(size=(40, 16, 16)), (0, 1, 1))
    images = (pictures.repeat(4, axis=0) + rng.normal(0, 0.003, (160, 16, 16))).clip(0, 1)
    return Dataset("takes", ("a", "b"), list(images), np.arange(160) // 80, **options)


def test_folds_score_chance_unless_each_take_is_given_a_group_of_its_own(pixels):
    assert cross_validate(pixels, takes()).accuracy < 70
    assert cross_validate(pixels, takes(groups=np.arange(160))).accuracy > 95


def test_splits_keep_takes_together(pixels):
    result = benchmark(pixels, takes(), n_train=40, runs=1)
    train, test = result.splits[0].indices()
    assert not set(train // 4) & set(test // 4) and result.accuracy < 75


def test_the_readout_is_validated_without_them(pixels):
    data = takes()
    assert vc.train(data.images, data.labels, pixels, attention=False).readout.validation < 70


def test_classes_of_gratings_are_still_learned(pixels):
    images = [grating(16, o, contrast=c) for o in (0, 90) for c in np.linspace(0.3, 1, 10)]
    data = Dataset("gratings", ("flat", "upright"), images, np.arange(20) // 10)
    assert cross_validate(pixels, data).accuracy == 100
