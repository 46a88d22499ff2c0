import csv
import io
import json
from dataclasses import replace

import numpy as np
import pytest
from click.testing import CliRunner
from PIL import Image, ImageDraw

import v1circuits as vc
from v1circuits.analysis.cli import main
from v1circuits.analysis.tolerance import dead_leaves
from v1circuits.errors import DataError
from v1circuits.learning import SelectPrototypes
from v1circuits.learning.readout import fit_readout
from v1circuits.models.multipath import multipath
from v1circuits.recognition.holding_out import learn_doubt
from v1circuits.recognition.training import TrainingSet

Y, X = np.mgrid[:64, :64]


def shapes(count, seed, corners=(3, 4, 40)):
    rng, images = np.random.default_rng(seed), []
    for sides in np.repeat(corners, count).tolist():
        image = Image.new("L", (64, 64), 128)
        circle = *rng.uniform(29, 35, 2), rng.uniform(20, 26)
        grey = int(rng.choice([20, 50, 210, 240]))
        ImageDraw.Draw(image).regular_polygon(circle, sides, rng.uniform(-8, 8), grey)
        images.append(np.asarray(image))
    return images, np.repeat(corners, count)


def nothings(count, seed):
    rng = np.random.default_rng(seed)
    blanks = [np.full((64, 64), rng.random()) for _ in range(count)]
    noises = [rng.uniform(0.2, 0.8, (64, 64)) for _ in range(count)]
    gratings = [0.5 + 0.3 * np.sin(X * rng.uniform(0.8, 1) + rng.uniform(0, 6)) for _ in blanks]
    return blanks + noises + gratings, np.repeat(["blank", "noise", "grating"], count)


@pytest.fixture(scope="module")
def circuit(small_model):
    return vc.learning.configure(small_model, 80)


@pytest.fixture(scope="module")
def model(circuit):
    return vc.train(*shapes(10, 0), circuit)


def test_blanks_noise_and_gratings_are_none_of_these_and_the_classes_are_not(model):
    nulls, (images, labels) = nothings(3, 1)[0], shapes(8, 1)
    assert set(model.predict(nulls, refuse=0.02)) == {"none of these"}
    np.testing.assert_allclose(model.probabilities(nulls), 1 / 3, atol=1e-3)
    assert np.mean(model.predict(images, none=-1) == labels) > 0.85
    found = model.probabilities(images)
    np.testing.assert_allclose(found.sum(axis=1), 1)
    assert np.median(found.max(axis=1)) > 0.8


def test_predict_refuses_only_when_it_is_asked_to_and_keeps_the_labels_type(model):
    images = [np.zeros((64, 64)), shapes(1, 2)[0][0]]
    forced = model.predict(images)
    assert forced.dtype == model.predict(images, none=-1).dtype == model.classes.dtype
    assert model.predict(images, none=-1).tolist() == [-1, 3]
    assert model.predict(images, none="?").tolist() == ["?", 3]
    assert model.predict(images, refuse=0).tolist() == forced.tolist()
    assert model.classes[model.probabilities(images).argmax(axis=1)].tolist() == forced.tolist()
    for rate in 5, -0.1, True, "0.1", np.nan:
        with pytest.raises(DataError, match="share of real images"):
            model.predict(images, refuse=rate)


def test_drawn_shapes_are_not_refused_in_mild_noise_or_clutter_or_on_a_darker_ground():
    def drawn(count, seed, noise=0.0, ground=128):
        rng, images, labels = np.random.default_rng(seed), [], np.repeat([3, 4], count)
        for sides in labels.tolist():
            image = Image.new("L", (192, 192), ground or 0)
            if ground is None:
                image.paste(Image.fromarray((160 * dead_leaves(rng)).astype(np.uint8) + 40))
            circle = *rng.normal(96, 4, 2), rng.uniform(35, 42)
            ImageDraw.Draw(image).regular_polygon(circle, sides, rng.uniform(-12, 12), 220)
            images.append(np.asarray(image.reduce(4)) / 255 + rng.normal(0, noise, (48, 48)))
        return [image.clip(0, 1) for image in images], labels

    model = vc.train(*drawn(25, 0), multipath(size=96), n_prototypes=16)
    for change in {"noise": 0.06}, {"ground": 120}, {"ground": None}:
        images, labels = drawn(5, 1, **change)
        assert np.mean(model.predict(images, none=-1) == labels) >= 0.9, change
        assert np.median(model.probabilities(images).max(axis=1)) > 0.9, change
    assert set(model.predict(nothings(2, 1)[0], none=-1)) == {-1}


def test_an_unreadable_image_has_no_probabilities_and_no_class(model, tmp_path):
    (tmp_path / "empty.png").touch()
    images, options = [tmp_path / "empty.png", shapes(1, 2)[0][0]], {"on_error": lambda *_: None}
    assert np.isnan(model.probabilities(images, **options)).all(axis=1).tolist() == [True, False]
    assert model.predict(images, none=-1, **options).tolist() == [-1, 3]


def test_classes_may_be_blanks_noise_and_gratings(circuit):
    images, labels = nothings(8, 0)
    model = vc.train(images + shapes(8, 0, [3])[0], [*labels, *["shape"] * 8], circuit)
    images, labels = nothings(4, 1)
    assert model.predict(images, refuse=0.02).tolist() == labels.tolist()
    assert model.probabilities(images).max(axis=1).min() > 0.7


def test_no_training_image_is_taken_for_the_noisy_grating_that_it_is(small_model, class_folder):
    model = vc.train(class_folder, model=small_model, attention=False)
    assert model.probabilities(class_folder).max(axis=1).min() > 0.8


def test_a_class_of_copies_of_one_blank_is_not_refused(circuit):
    images, labels = shapes(5, 0)
    blank = np.full((64, 64), 0.5)
    model = vc.train(images + [blank] * 5, [*labels, *[0] * 5], circuit)
    assert model.predict(blank, none=-1).tolist() == [0]


@pytest.mark.parametrize(
    ("readout", "count"), [("ridge", 1), ("ridge", 2), ("svm", 2), ("svm-pairs", 3)]
)
def test_a_few_images_never_give_certainty(circuit, readout, count):
    model = vc.train(*shapes(count, 0, [3, 4]), circuit, readout=readout)
    images = shapes(3, 1, [3, 4])[0] + nothings(1, 0)[0]
    found = model.probabilities(images)
    assert found.max() < (0.51 if count == 1 else 0.94) and found[-3].max() < 0.55
    np.testing.assert_array_equal(found.argmax(axis=1), model.scores(images).argmax(axis=1))


def of_rows(rows, labels, keys, kind="ridge", standardize=True, kept=True):
    """Doubt for a circuit whose features are its input."""
    wiring = vc.Wiring("rows", vc.Input("x", "signal"))
    wiring.add("out", "u", u=vc.excite("x"))
    circuit = wiring.circuit().replace(standardize=standardize)
    readout = fit_readout(rows, labels, kind, standardize=standardize, groups=keys)
    data = TrainingSet(list(rows[:, None]), labels, [])
    return learn_doubt(circuit, circuit, readout, rows if kept else None, data, keys)


def clouds(count, seed, n_classes=4, gap=2.0):
    labels = np.repeat(np.arange(n_classes), count)
    rows = np.random.default_rng(seed).normal(size=(len(labels), 12)).astype(np.float32)
    rows[np.arange(len(labels)), labels] += gap
    return rows, labels


@pytest.mark.parametrize(
    "settings",
    [{}, {"kind": "svm"}, {"kind": "svm-pairs"}, {"standardize": False, "kept": False}],
    ids=str,
)
def test_confidence_matches_accuracy_and_refusals_match_the_rate(settings):
    rows, labels = clouds(100, 0)
    doubt = of_rows(rows, labels, np.arange(len(rows)), **settings)
    rows, labels = clouds(1000, 1)
    readings = doubt.gauge.scores(rows)
    found = doubt.probabilities(readings)
    sure, right = found.max(axis=1), found.argmax(axis=1) == labels
    assert sure.mean() == pytest.approx(right.mean(), abs=0.04)
    unfaded = doubt.typicality(readings) >= 0.05
    for half in sure < np.median(sure), sure >= np.median(sure):
        assert sure[half & unfaded].mean() == pytest.approx(right[half & unfaded].mean(), abs=0.05)
    assert doubt.refuses(readings, 0.2).mean() == pytest.approx(0.2, abs=0.05)
    assert doubt.refuses(doubt.gauge.scores(rows + np.float32(30) * (np.arange(12) > 3))).all()


def test_views_of_one_object_do_not_vouch_for_each_other():
    objects, labels = clouds(4, 0, n_classes=2, gap=0)
    keys = np.repeat(np.arange(8), 6)
    rows = objects[keys] + np.float32(0.01) * clouds(24, 1, n_classes=2, gap=0)[0]
    grouped, apart = (of_rows(rows, labels[keys], k) for k in (keys, np.arange(48)))
    assert apart.probabilities(apart.gauge.scores(rows)).max(axis=1).mean() > 0.9
    assert grouped.probabilities(grouped.gauge.scores(rows)).max() < 0.8


def test_features_that_were_selected_by_their_labels_do_not_flatter_the_probabilities(small_model):
    scales, imprint = small_model.learning
    circuit = small_model.replace(
        learning=[scales, imprint.replace(count=1000), SelectPrototypes(keep=20, rounds=3)]
    )
    images = list(np.random.default_rng(0).random((44, 64, 64)))
    model = vc.train(images[:24], [0, 1] * 12, circuit)
    assert model.readout.validation > 85  # Though the labels mean nothing
    assert model.probabilities(images[24:]).max(axis=1).mean() < 0.65


def test_doubt_is_saved_and_a_model_without_it_says_to_train_again(model, tmp_path):
    images = shapes(1, 3)[0] + nothings(1, 3)[0]
    model.save(tmp_path / "new.npz")
    loaded = vc.load_model(tmp_path / "new.npz")
    np.testing.assert_array_equal(loaded.probabilities(images), model.probabilities(images))
    replace(model, doubt=None).save(tmp_path / "old.npz")
    old = vc.load_model(tmp_path / "old.npz")
    np.testing.assert_array_equal(old.scores(images), model.scores(images))
    for ask in old.probabilities, lambda images: old.predict(images, none=-1):
        with pytest.raises(DataError, match="train it again"):
            ask(images)
    with np.load(tmp_path / "new.npz") as saved:
        np.savez(tmp_path / "cut.npz", **{k: saved[k] for k in saved if k != "doubt_gain"})
    with pytest.raises(DataError, match="damaged"):
        vc.load_model(tmp_path / "cut.npz")


def test_the_command_says_none_of_these_in_every_form(model, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    model.save("m.npz")
    replace(model, doubt=None).save("old.npz")
    Image.new("L", (64, 64), 90).save("blank.png")
    Image.fromarray(shapes(1, 2)[0][0]).save("shape.png")

    def run(name, *options):
        return CliRunner().invoke(main, ["predict", name, "blank.png", "shape.png", *options])

    blank, shape = (line.split("\t") for line in run("m.npz").stdout.splitlines())
    assert (blank[1], blank[3], shape[1]) == ("none of these", "0.333", "3")
    assert float(shape[3]) == pytest.approx(model.probabilities("shape.png").max(), abs=1e-3)
    row = next(csv.DictReader(io.StringIO(run("m.npz", "--format", "csv").stdout)))
    assert (row["class"], row["best"]) == ("none of these", str(model.predict("blank.png")[0]))
    records = json.loads(run("m.npz", "--format", "json").stdout)["predictions"]
    assert [record["class"] for record in records] == [None, 3]
    forced = [line.rsplit("\t", 1)[0] for line in run("m.npz", "--refuse", "0").stdout.splitlines()]
    assert forced == run("old.npz").stdout.splitlines()
    assert "train it again" in run("old.npz", "--refuse", "0.1").stderr
    for flag, attend in ("--attend", True), ("--no-attend", False):
        record = json.loads(run("m.npz", flag, "--format", "json").stdout)["predictions"][0]
        np.testing.assert_allclose(
            record["scores"], model.scores("blank.png", attend=attend)[0], atol=1e-4
        )
