import re

import numpy as np
import plain_saliency as plain
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.datasets import load_sample_image

from v1circuits.errors import ImageError, LimitError, V1CircuitsError
from v1circuits.saliency import (
    saliency_map,
    self_resemblance,
    space_time_resemblance,
    steering_kernels,
)

STILLS = ["osie1001", "osie1003_48x64", "osie1005_grey_24x32", "pattern1", "pattern5"]
PRECISIONS = [(np.float64, 1e-7), (np.float32, 1e-3)]
RECIPES = st.sampled_from(["released", "paper"])
SIDES = st.sampled_from([1, 3, 5, 9])


@pytest.mark.parametrize(("dtype", "tolerance"), PRECISIONS)
@pytest.mark.parametrize("name", STILLS)
def test_stills_match_the_released_program(shared, name, dtype, tolerance):
    with np.load(shared / "reference" / "self_resemblance" / f"{name}.npz") as file:
        reference = dict(file)
    x = reference.pop("x").astype(dtype)
    for key, expected in reference.items():
        if key.startswith("kernels"):
            result = steering_kernels(x, size=int(key[-1]))
        else:
            patch, side, sigma = re.fullmatch(r"\w+?_L(\d)(?:_N(\d))?_s0(\d+)", key).groups()
            result = self_resemblance(
                x, patch=int(patch), surround=side and int(side), sigma=float(f"0.{sigma}")
            )
        assert result.dtype == dtype
        np.testing.assert_allclose(result, expected, rtol=tolerance)


@pytest.mark.parametrize(("dtype", "tolerance"), PRECISIONS)
def test_video_matches_the_released_program(shared, dtype, tolerance):
    with np.load(shared / "reference" / "self_resemblance" / "video_crop.npz") as file:
        x, s, kernels = file["x"].astype(dtype), file["S"], file["kernels_frame3"]
    np.testing.assert_allclose(space_time_resemblance(x), s, rtol=tolerance)
    np.testing.assert_allclose(steering_kernels(x)[:, :, 3], kernels, rtol=tolerance)


@settings(max_examples=25)
@given(st.tuples(st.integers(2, 14), st.integers(2, 14), st.integers(1, 3)), RECIPES, SIDES, SIDES)
def test_local_and_global_forms_follow_the_definition(shape, recipe, patch, surround):
    x = np.random.default_rng(shape).random(shape)
    field = plain.still_kernels(x, recipe)
    np.testing.assert_allclose(
        self_resemblance(x, recipe, patch, surround, 0.1),
        plain.local(field, patch, (surround, surround), 0.1),
        rtol=1e-6,
    )
    np.testing.assert_allclose(
        self_resemblance(x, recipe, patch, None, 0.1), plain.whole(field, patch, 0.1), rtol=1e-6
    )


def test_an_image_of_many_tiles_follows_the_definition():
    x = np.random.default_rng(0).random((150, 40))
    expected = plain.local(plain.still_kernels(x, "released"), 3, (5, 5), 0.07)
    np.testing.assert_allclose(self_resemblance(x, patch=3, surround=5), expected, rtol=1e-6)


@settings(max_examples=12)
@given(st.tuples(*[st.integers(3, 15)] * 3), RECIPES, st.sampled_from([0.1, 1, 10]))
def test_space_time_follows_the_definition(shape, recipe, contrast):
    x = contrast * np.random.default_rng(shape).random(shape)
    np.testing.assert_allclose(
        space_time_resemblance(x, recipe), plain.space_time(x, recipe), rtol=1e-6
    )


@pytest.mark.parametrize("surround", [7, None])
def test_the_map_of_a_photograph_follows_the_definition(surround):
    photo = load_sample_image("china.jpg")[100:300, :290]
    expected = plain.resemblance_map(photo / 255, everywhere=surround is None)
    result = saliency_map(photo, "self-resemblance", surround=surround)
    np.testing.assert_allclose(result, expected, atol=2e-3)


@pytest.mark.parametrize("recipe", ["released", "paper"])
def test_everything_resembles_everything_in_a_constant_image(recipe):
    x = np.full((6, 9, 2), 0.3)
    np.testing.assert_allclose(self_resemblance(x, recipe, surround=5), 1 / 25)
    np.testing.assert_allclose(self_resemblance(x, recipe, surround=None), 1 / 54)


@pytest.mark.parametrize("surround", [7, None])
def test_a_tiny_sigma_does_not_magnify_round_off_past_the_bounds(surround):
    x = np.random.default_rng(0).random((12, 12), np.float32)
    np.testing.assert_allclose(self_resemblance(x, surround=surround, sigma=1e-5), 1)


@pytest.mark.parametrize(
    ("x", "options", "error", "message"),
    [
        (np.zeros(5), {}, ImageError, r"shape \(5,\)"),
        (np.full((4, 4), np.nan), {}, ImageError, "NaN"),
        (np.zeros((4, 4)), {"patch": 4}, V1CircuitsError, "patch=4: give an odd"),
        (np.zeros((4, 4)), {"surround": -1}, V1CircuitsError, "surround=-1"),
        (np.zeros((4, 4)), {"sigma": 0}, V1CircuitsError, "sigma=0"),
        (np.zeros((4, 4)), {"recipe": "papre"}, V1CircuitsError, "did you mean 'paper'"),
        (np.zeros((4, 300)), {"surround": None}, LimitError, "256 pixels a side"),
        (np.broadcast_to(0.0, (5000, 5000)), {}, LimitError, "limit"),
    ],
)
def test_a_mistake_is_named(x, options, error, message):
    with pytest.raises(error, match=message):
        self_resemblance(x, **options)
