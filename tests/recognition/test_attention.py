"""Attention, top-down saliency and `locate`, on drawn objects whose places are known."""

import pickle
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image, ImageDraw
from scipy.ndimage import correlate

import v1circuits as vc
from v1circuits.analysis.explanation import explain
from v1circuits.analysis.stimuli.shapes import SHAPES
from v1circuits.analysis.tolerance.displays import dead_leaves
from v1circuits.backends.fast import evaluate
from v1circuits.errors import DataError, ImageError, LimitError
from v1circuits.models.multipath import multipath
from v1circuits.recognition.attention import locating, tiles
from v1circuits.recognition.attention.frame import Window, learn_frame

NAMES = ["cross", "heart", "star"]
SMALL = multipath(colour=False, size=64, prototypes=16).replace(attends=True)


def drawn(*objects, shape=(96, 96), behind=None, seed=0):
    """Each object is a name, the y and x of its centre, and its radius."""
    rng = np.random.default_rng(seed)
    ground = np.full(shape, 0.5) if behind is None else behind[: shape[0], : shape[1]]
    canvas = Image.fromarray(ground.astype(np.float32))
    for name, y, x, radius in objects:
        pen = ImageDraw.Draw(canvas)
        pen.circle((x, y), 1.1 * radius, fill=0.3)
        outline = SHAPES[name] * radius * np.exp(1j * rng.uniform(-0.15, 0.15)) + complex(x, y)
        pen.polygon([(p.real, p.imag) for p in outline], fill=rng.uniform(0.7, 0.9))
    return np.asarray(canvas)


def trained(images, labels):
    groups = np.arange(len(images))
    return vc.train(images, labels, SMALL, groups=groups, calibrate=False, n_jobs=1)


@pytest.fixture(scope="module")
def model():
    labels = np.repeat(NAMES, 6)
    return trained([drawn((name, 48, 48, 20), seed=k) for k, name in enumerate(labels)], labels)


def test_an_image_like_those_of_training_is_scored_as_it_lies(model):
    images = [drawn((name, 48, 48, 20), seed=99) for name in NAMES]
    assert model.predict(images).tolist() == NAMES
    assert np.array_equal(model.scores(images), model.scores(images, attend=False))
    assert not model.glimpse(images[0]).shifted


def test_attention_names_objects_that_are_moved_smaller_or_in_clutter(model):
    leaves = dead_leaves(3)
    poses = [(26, 70, 20, None), (70, 26, 15, None), (48, 48, 20, leaves), (68, 68, 20, leaves)]
    images = [drawn((name, *pose), behind=behind) for *pose, behind in poses for name in NAMES]
    assert model.predict(images).tolist() == NAMES * 4
    assert model.predict(images, attend=False).tolist() != NAMES * 4


def test_faint_noise_on_the_ground_is_kept_out(model):
    image = drawn(("star", 48, 48, 20)) + np.random.default_rng(0).normal(0, 0.3 / 255, (96, 96))
    assert np.ptp(model.glimpse(image).picture[:15]) == 0


def test_the_scores_and_the_explanation_are_those_of_the_glimpse(model):
    image = drawn(("heart", 28, 66, 20))
    seen, scores = model.glimpse(image), model.scores(image)
    assert seen.shifted
    assert (seen.top + seen.height / 2, seen.left + seen.width / 2) == pytest.approx(
        (28, 66), abs=3
    )
    np.testing.assert_allclose(model.scores(seen.picture, attend=False), scores, atol=1e-4)
    why = explain(model, image)
    np.testing.assert_allclose(list(why.scores.values()), scores[0], atol=1e-4)
    assert why.glimpse[1:] == seen[1:]


@pytest.mark.parametrize(
    ("first", "second"), [((48, 30, 14), (48, 66, 14)), ((48, 48, 15), (48, 48, 22))]
)
def test_classes_that_differ_only_by_place_or_size_are_left_where_they_are(first, second):
    images = [drawn(("star", *pose), seed=k) for pose in (first, second) for k in range(4)]
    own = trained(images, np.repeat([0, 1], 4))
    between = [drawn(("star", *pose)) for pose in np.linspace(first, second, 5)]
    between.append(between[2] + np.random.default_rng(0).normal(0, 0.02, (96, 96)))
    assert own.frame.anchored.all()
    assert np.array_equal(own.scores(between), own.scores(between, attend=False))


def test_a_guess_at_an_empty_home_does_not_stop_the_search(model):
    for code, name in enumerate(NAMES):
        own = replace(model, frame=replace(model.frame, anchored=np.arange(3) != code))
        assert own.predict(drawn((name, 24, 72, 20))).tolist() == [name]


@pytest.mark.parametrize("ground", [0.1, 1.0])
def test_a_plain_ground_of_another_shade_gets_no_halo(model, ground):
    seen = model.glimpse(drawn(("star", 28, 66, 20), behind=np.full((96, 96), ground)))
    assert seen.shifted
    np.testing.assert_allclose(seen.picture[:15], ground, atol=1e-5)


def test_the_spotlight_spares_the_tails_of_a_gaussian_but_not_noise():
    radius = np.hypot(*np.mgrid[-64:64, -64:64])
    images = [0.5 + 0.4 * np.exp(-(radius**2) / (2 * sigma**2)) for sigma in (9, 14)]
    frame = learn_frame(images, np.array([0, 1]), 1)
    assert all(frame.routed(image, None) is image for image in images)
    noisy = images[1] + np.random.default_rng(0).normal(0, 1 / 255, radius.shape)
    assert np.ptp(frame.routed(noisy, None)[:10]) == 0


def test_a_large_picture_is_searched_down_to_the_learned_size(model, monkeypatch):
    scene = drawn(("star", 50, 60, 20), shape=(140, 230))
    learned = np.prod(model.frame.objects[2]) ** 0.5
    needed = scene.size * (locating.WINDOW / learned) ** 2
    monkeypatch.setattr(locating, "MAX_PIXELS", 1.05 * needed)
    assert len(model.locate(scene, "star")) == 1
    monkeypatch.setattr(locating, "MAX_PIXELS", 0.95 * needed)
    with pytest.raises(LimitError, match="give sizes from"):
        model.locate(scene, "star")


def test_tiles_give_the_rates_of_the_whole_picture(model, monkeypatch):
    picture = drawn(
        ("star", 130, 140, 30), shape=(291, 326), behind=np.tile(dead_leaves(3), (2, 2))
    )
    whole = tiles.respond(model.attention, picture, 2).rates
    monkeypatch.setattr(tiles, "TILE", 19)
    for name, rates in tiles.respond(model.attention, picture, 2).rates.items():
        assert rates.max() > 0.3
        np.testing.assert_allclose(rates, whole[name], atol=1e-3)


def test_locate_boxes_each_object_at_its_own_size(model):
    objects = [("star", 50, 60, 20), ("cross", 90, 170, 31)]
    scene = drawn(*objects, shape=(140, 230))
    assert sorted(box.label for box in model.locate(scene)) == ["cross", "star"]
    for name, y, x, radius in objects:
        (box,) = model.locate(scene, name)
        assert (box.top + box.height / 2, box.left + box.width / 2) == pytest.approx((y, x), abs=4)
        assert box.width == pytest.approx(2.2 * radius, rel=0.2)
        saliency = model.saliency(scene, name)
        assert np.unravel_index(saliency.argmax(), scene.shape) == pytest.approx((y, x), abs=6)
    assert model.locate(scene, "heart") == model.locate(np.full((100, 100), 0.5)) == []
    assert model.locate(scene, "cross", sizes=(0.6, 0.7)) == []


def test_saliency_cells_are_templates_on_the_layers_below(model):
    cells = model.attention
    rates = evaluate(cells, drawn(("star", 40, 50, 20)), ["form", "surface", "saliency"])
    layout = cells.layouts({"image": (1, *[cells.inputs[0].size] * 2)})["saliency"]
    expected = cells.population("saliency").parameters["bias"][2]
    for projection in cells.afferents("saliency"):
        sheets = layout.split(rates[projection.source])[-1].astype(float)
        for sheet, weights in zip(sheets, projection.geometry.weights[2], strict=True):
            expected = expected + correlate(sheet, weights, mode="constant")
    assert expected.max() > 0.1
    np.testing.assert_allclose(layout.split(rates["saliency"][2])[-1], expected.clip(0), atol=1e-4)


def test_attention_survives_a_file_and_a_pickle(model, tmp_path):
    image = drawn(("heart", 28, 66, 20))
    model.save(tmp_path / "model.npz")
    for copy in vc.load_model(tmp_path / "model.npz"), pickle.loads(pickle.dumps(model)):
        assert np.array_equal(copy.scores(image), model.scores(image))
        assert copy.locate(image) == model.locate(image)


def test_an_unreadable_image_is_named_and_the_others_are_scored(model, tmp_path):
    (tmp_path / "bad.png").write_text("no picture")
    images, errors = [tmp_path / "bad.png", drawn(("star", 28, 66, 20))], []
    scores = model.scores(images, on_error=lambda index, error: errors.append((index, str(error))))
    assert [index for index, text in errors if "bad.png" in text] == [0]
    assert np.isnan(scores[0]).all()
    assert scores[1].argmax() == 2


@pytest.mark.parametrize("shape", [(1, 1), (3, 200), (500, 9)])
def test_a_sliver_holds_no_object(model, shape):
    assert model.locate(np.full(shape, 0.5)) == []
    assert model.saliency(np.full(shape, 0.5), "star").shape == shape


def test_mistakes_are_named(model):
    image = np.full((96, 96), 0.5)
    with pytest.raises(DataError, match="'star'"):
        model.locate(image, "stra")
    with pytest.raises(DataError, match="sizes is"):
        model.locate(image, sizes=(2, 1))
    with pytest.raises(LimitError, match="give sizes from"):
        model.locate(image, sizes=(0.01, 1))
    with pytest.raises(ImageError, match="one image"):
        model.locate([image, image])
    with pytest.raises(DataError, match="train it again"):
        vc.Classifier(model.circuit, model.readout, {}).locate(image)


def test_the_frame_holds_every_training_object_and_routes_a_window_to_it():
    images = np.full((2, 96, 192), 1.0)
    images[0, 24:48, 48:96], images[1, 48:72, 96:144] = 0, 0.99
    frame = learn_frame(list(images), np.array([0, 1]), 1)
    assert frame.home == pytest.approx((0.5, 0.5, 0.5))
    moved = np.roll(images[0], (-20, 30), (0, 1))
    view = frame.routed(moved, Window(0.5 - 20 / 96, 0.5 + 30 / 192, 0.5))
    assert np.array_equal(view[..., 0], images[0])
    photographs = list(np.random.default_rng(0).random((2, 20, 20)))
    assert learn_frame(photographs, np.array([0, 1]), 1).filled
