"""Near copies are found, and nothing else is."""

import io
from itertools import product

import numpy as np
from PIL import Image
from scipy.ndimage import gaussian_filter

from v1circuits.analysis.stimuli import grating
from v1circuits.imaging.images import thumbnail
from v1circuits.imaging.likeness import links, outline
from v1circuits.learning.groups import chains, near_copies


def scenes(count: int) -> np.ndarray:
    """Each has a bright sky, and its own clouds."""
    clouds = gaussian_filter(np.random.default_rng(0).normal(size=(count, 60, 80)), (0, 2, 2))
    return 0.4 * clouds + np.linspace(0.75, 0.25, 60)[:, None]


def outlines(images) -> np.ndarray:
    return np.array([outline(thumbnail(image)) for image in images])


def test_a_picture_goes_with_its_dimmed_resized_and_compressed_copies():
    pictures, file = scenes(12).clip(0, 1), io.BytesIO()
    small = Image.fromarray((255 * pictures[1]).astype(np.uint8)).resize((50, 41))
    small.save(file, "JPEG", quality=60)
    images = [*pictures, 0.2 + 0.1 * pictures[0], Image.open(file)]
    assert near_copies(outlines(images), np.arange(14) % 2).tolist() == [*range(12), 0, 1]
    assert np.corrcoef(pictures.reshape(12, -1)).min() > 0.8
    assert near_copies(outlines(pictures), np.arange(12) % 2) is None


def test_blanks_are_like_nothing():
    assert not len(links(outlines(np.full((3, 9, 9), 0.3)), 0.5))


def test_a_class_that_is_one_pattern_stays_apart():
    images = [grating(32, o, contrast=c) for o in (0, 90) for c in (0.2, 0.4, 0.6, 0.8)]
    assert near_copies(outlines(images), [0] * 4 + [1] * 4) is None
    frames = np.repeat(scenes(2).clip(0, 1), 4, axis=0)
    assert near_copies(outlines(frames), [0] * 4 + [1] * 4) is None
    assert near_copies(outlines(frames), [0, 1] * 4).tolist() == [0] * 4 + [1] * 4


def test_trials_of_a_few_drawn_conditions_stay_apart_and_frames_of_a_few_videos_do_not():
    rng, verniers = np.random.default_rng(0), np.full((6, 24, 24), 0.5)
    for image, (offset, x) in zip(verniers, product((-1, 1), (7, 11, 15)), strict=True):
        image[3:11, x : x + 2] = image[13:21, x + offset : x + offset + 2] = 0.9
    gratings = [grating(32, o, contrast=0.6) for o in (0, 60, 120, 10, 70, 130)]

    def groups(pictures):
        trials = np.repeat(pictures, 5, axis=0)
        trials = (trials + rng.normal(0, 0.005, trials.shape)).clip(0, 1)
        return near_copies(outlines(trials), np.arange(30) // 15)

    assert groups(verniers) is None and groups(gratings) is None
    assert groups(scenes(6)).tolist() == (np.arange(30) // 5).tolist()


def test_pairs_are_found_among_too_many_to_compare_them_all():
    rng = np.random.default_rng(0)
    rows = rng.normal(size=(2500, 64))
    rows[-100:] = rows[:100] + 0.2 * rng.normal(size=(100, 64))
    rows /= np.linalg.norm(rows, axis=1, keepdims=True)
    assert sorted(links(rows, 0.95).tolist()) == [[k, 2400 + k] for k in range(100)]


def test_a_chain_is_cut_at_its_weakest_links():
    angles = np.cumsum([0, 0.1, 0.12, 0.3, 0.11, 0.13])
    pairs = links(np.column_stack([np.cos(angles), np.sin(angles)]), 0.9)
    assert not chains(6, pairs).any()
    assert chains(6, pairs, most=4).tolist() == [0, 0, 0, 1, 1, 1]
