"""Near copies are found, and nothing else is."""

import io
from itertools import product

import numpy as np
from PIL import Image
from scipy.ndimage import gaussian_filter

from v1circuits.analysis.scoring.copies import alike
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


def groups_of(images, labels):
    return near_copies(outlines(images), labels)[0]


def test_a_picture_goes_with_its_dimmed_resized_and_compressed_copies():
    pictures, file = scenes(12).clip(0, 1), io.BytesIO()
    small = Image.fromarray((255 * pictures[1]).astype(np.uint8)).resize((50, 41))
    small.save(file, "JPEG", quality=60)
    images = [*pictures, 0.2 + 0.1 * pictures[0], Image.open(file)]
    assert groups_of(images, np.arange(14) % 2).tolist() == [*range(12), 0, 1]
    assert np.corrcoef(pictures.reshape(12, -1)).min() > 0.8
    assert groups_of(pictures, np.arange(12) % 2) is None


def test_jittered_copies_are_one_set_however_many_repeats_each_has():
    rng = np.random.default_rng(1)
    clouds = 0.5 + gaussian_filter(rng.normal(size=(10, 110, 110)), (0, 2, 2)) / 2
    corners = [(0, 0), (6, 1), (1, 6), (7, 7)]
    crops = [own[y : y + 96, x : x + 96] for own in clouds.clip(0, 1) for y, x in corners]
    assert len(links(outlines(crops), 0.95)) == 0
    for repeats in 1, 6:
        originals = np.arange(40 * repeats) // (4 * repeats)
        found = groups_of(np.repeat(crops, repeats, axis=0), originals % 2)
        assert found.tolist() == originals.tolist()
    assert alike(outlines(crops), 5).tolist() == (np.arange(40) // 4).tolist()


def test_contrasts_of_many_drawn_stimuli_go_together_and_those_of_a_few_are_counted():
    def found(count):
        angles = np.arange(count) * 180 / count
        images = [grating(32, angle, contrast=c) for angle in angles for c in (0.2, 0.5)]
        return near_copies(outlines(images), np.arange(2 * count) // 2 % 2)

    groups, apart = found(14)
    assert groups.tolist() == (np.arange(28) // 2).tolist() and not apart
    assert found(6) == (None, 12)


def test_blanks_are_like_nothing():
    assert not len(links(outlines(np.full((3, 9, 9), 0.3)), 0.5))


def test_a_class_that_is_one_pattern_stays_apart():
    images = [grating(32, o, contrast=c) for o in (0, 90) for c in (0.2, 0.4, 0.6, 0.8)]
    assert groups_of(images, [0] * 4 + [1] * 4) is None
    frames = np.repeat(scenes(2).clip(0, 1), 4, axis=0)
    assert groups_of(frames, [0] * 4 + [1] * 4) is None
    assert groups_of(frames, [0, 1] * 4).tolist() == [0] * 4 + [1] * 4


def test_trials_of_a_few_drawn_conditions_stay_apart_and_frames_of_a_few_videos_do_not():
    rng, verniers = np.random.default_rng(0), np.full((6, 24, 24), 0.5)
    for image, (offset, x) in zip(verniers, product((-1, 1), (7, 11, 15)), strict=True):
        image[3:11, x : x + 2] = image[13:21, x + offset : x + offset + 2] = 0.9
    gratings = [grating(32, o, contrast=0.6) for o in (0, 60, 120, 10, 70, 130)]

    def groups(pictures):
        trials = np.repeat(pictures, 5, axis=0)
        trials = (trials + rng.normal(0, 0.005, trials.shape)).clip(0, 1)
        return groups_of(trials, np.arange(30) // 15)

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
