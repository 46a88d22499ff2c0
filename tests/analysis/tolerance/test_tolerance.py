import json
import shutil

import numpy as np
import pytest
from click.testing import CliRunner
from scipy.stats import binomtest

import v1circuits as vc
from v1circuits.analysis.cli import main
from v1circuits.analysis.datasets import Dataset, load_dataset
from v1circuits.analysis.tolerance import (
    CONDITIONS,
    Condition,
    Tolerance,
    dead_leaves,
    display,
    display_of_four,
    experiment,
    tolerance,
)
from v1circuits.errors import DataError, ImageError
from v1circuits.models.dictionary_files import FOLDER
from v1circuits.models.storage import save_wiring

WHITE = np.ones((30, 70))
SMALL = {"n_train": 3, "n_test": 3, "n_jobs": 1}


def result_of(clean, moved, labels=None, units=None):
    labels = np.arange(len(clean)) % 2 if labels is None else np.array(labels)
    answers = np.where([clean, moved], labels, 1 - labels)
    units = np.arange(len(clean)) if units is None else units
    shown = Condition(), CONDITIONS["moved"]
    return Tolerance("m", ("a", "b"), shown, {"intact": answers}, labels, units, {})


def test_a_disc_has_its_size_and_moves_to_any_corner():
    for size in 70, 100:
        assert np.count_nonzero((display(WHITE, Condition(size=size)) > 0.5).any(axis=0)) == size
    centres = set()
    for seed in range(20):
        y, x = np.nonzero(display(WHITE, CONDITIONS["moved"], seed) > 0.5)
        centres.add((y.mean() - 99.5, x.mean() - 99.5))
    assert centres == {(45, 45), (45, -45), (-45, 45), (-45, -45)}


def test_noise_has_its_deviation_and_clutter_its_contrast():
    grey = np.full((9, 9), 0.5)
    assert display(grey, CONDITIONS["noisy"]).std() == pytest.approx(0.05, 0.02)
    shown = display(WHITE, Condition(clutter=0.5), clutter=[np.zeros((300, 400))])
    assert (shown[0, 0], shown[100, 100]) == (0.25, 1)


def test_four_objects_lie_in_reading_order():
    shown = display_of_four([WHITE * level for level in (0, 0.25, 0.75, 1)])
    np.testing.assert_allclose(shown[50::100, 50::100], [[0, 0.25], [0.75, 1]], atol=1e-6)


@pytest.mark.parametrize("wrong", [{"shift": 51}, {"size": 140, "shift": 45}, {"noise": np.nan}])
def test_a_condition_that_cannot_be_drawn_is_refused(wrong):
    with pytest.raises(ImageError):
        Condition(**wrong)


@pytest.mark.parametrize("right", [0, 13, 40])
def test_an_accuracy_has_wilsons_interval(right):
    correct = np.arange(40) < right
    wilson = binomtest(right, 40).proportion_ci(method="wilson")
    found = result_of(correct, correct).accuracy()
    np.testing.assert_allclose(found, 100 * np.array([right / 40, *wilson]), atol=1e-4)


def test_classes_weigh_the_same_and_repeated_trials_count_once():
    assert result_of([1, 1, 1, 0], [0] * 4, labels=[0, 0, 0, 1]).accuracy().value == 50
    once = np.arange(20) < 15
    twice = result_of(np.tile(once, 2), np.tile(once, 2), units=np.arange(40) % 20)
    assert twice.accuracy() == pytest.approx(result_of(once, once).accuracy())
    assert result_of([0] * 4, [1] * 4).kept("moved") is None


@pytest.mark.parametrize(("clean", "moved"), [(0.92, 0.44), (0.9, 0.85), (0.3, 0.1)])
def test_the_interval_of_the_share_kept_covers_the_truth(clean, moved):
    rng, covered = np.random.default_rng(0), []
    for _ in range(400):
        ease = rng.random(200)
        other = np.where(rng.random(200) < 0.7, ease, rng.random(200))
        kept = result_of(ease < clean, other < moved).kept("moved")
        covered.append(kept.low <= 100 * moved / clean <= kept.high)
    assert 0.92 < np.mean(covered) < 0.985


def test_the_answers_are_those_of_a_model_trained_on_clean_displays(small_model, class_folder):
    hard = Condition(shift=30, noise=0.1)
    result = tolerance(small_model, class_folder, conditions=hard, runs=2, seed=4, **SMALL)
    data = load_dataset(class_folder)
    (seen, labels), (unseen, _) = map(data.take, data.split(3, 3, seed=4, run=1))
    names = np.array(data.classes)
    model = vc.train(
        list(map(display, seen)), names[labels], small_model, seed=[4, 1, 1], attention=False
    )
    shown = [display(image, hard, [4, 1, 2, k]) for k, image in enumerate(unseen)]
    assert names[result.answers["intact"][1, 9:]].tolist() == model.predict(shown).tolist()
    assert result.accuracy().value > 80


def test_the_lesion_answers_as_a_model_that_never_had_attention(small_model, class_folder):
    options = {"conditions": "moved", "classes": ["flat", "upright"], **SMALL}
    result = tolerance(small_model.replace(attends=True), class_folder, lesions=True, **options)
    plain = tolerance(small_model, class_folder, **options)
    np.testing.assert_array_equal(result.answers["without attention"], plain.answers["intact"])
    assert result.accuracy("moved").value > result.accuracy("moved", "without attention").value


def test_a_stopped_run_goes_on_from_its_last_condition(small_model, class_folder, monkeypatch):
    shown, answers = [], experiment._Session.answers

    def stopping(self, condition, variants):
        shown.append(condition)
        if len(shown) == 2:
            raise KeyboardInterrupt
        return answers(self, condition, variants)

    monkeypatch.setattr(experiment._Session, "answers", stopping)
    with pytest.raises(KeyboardInterrupt):
        tolerance(small_model, class_folder, conditions="moved", **SMALL)
    tolerance(small_model, class_folder, conditions="moved", **SMALL)
    assert shown == [Condition(), *[CONDITIONS["moved"]] * 2]


def test_a_group_is_one_unit(small_model, class_folder):
    data = load_dataset(class_folder)
    pairs = Dataset("pairs", data.classes, data.images, data.labels, np.arange(18) // 2)
    result = tolerance(small_model, pairs, conditions=(), n_train=2, n_jobs=1)
    assert np.bincount(result.units).tolist() == [2] * 6


def test_a_picture_that_is_saved_twice_is_one_unit(small_model):
    pictures = [dead_leaves(k // 2) for k in range(16)]
    twins = Dataset("twins", ("a", "b"), pictures, np.arange(16) // 8)
    result = tolerance(small_model, twins, conditions=(), n_train=4, n_jobs=1)
    assert np.bincount(result.units).tolist() == [2] * 4


def test_mistakes_are_named_before_any_work(class_folder, tmp_path):
    (tmp_path / "cut.png").write_bytes(b"\x89PNG")
    for options, message in [
        ({"clutter": class_folder / "flat"}, "also among the classes"),
        ({"clutter": FOLDER / "pictures"}, "a shipped picture"),
        ({"clutter": tmp_path}, "cut.png"),
        ({"classes": ["flat", "falt"]}, "did you mean 'flat'"),
        ({"classes": "flat"}, "two classes"),
        ({"conditions": ["move"]}, "did you mean 'moved'"),
        ({"lesions": True}, "does not attend"),
        ({"n_train": 6}, "too few images"),
    ]:
        with pytest.raises((DataError, ImageError), match=message):
            tolerance("hmax", class_folder, **SMALL | options)


def test_the_command_gives_a_table_a_record_and_a_figure(small_model, class_folder, tmp_path):
    save_wiring(small_model, tmp_path / "small.json")
    data = shutil.copytree(class_folder, tmp_path / "$a_b")
    first, second, third = sorted(path.name for path in data.iterdir())
    record, figure = tmp_path / "t.json", tmp_path / "t.svg"
    line = (
        f"tolerance {tmp_path / 'small.json'} {data} --train 4 --class {second} --class {first} "
        f"--clutter {data / third} --json {record} --figure {figure} -j 1"
    )
    run = CliRunner().invoke(main, line.split(), catch_exceptions=False)
    assert run.exit_code == 0, run.output
    stored = json.loads(record.read_text())
    assert (stored["version"], stored["classes"], stored["trials"]) == (1, [first, second], [2, 2])
    assert len(stored["points"]) == 17 and stored["settings"]["clutter"]["images"] == 6
    for point, row in zip(stored["points"], run.stdout.splitlines()[1:], strict=False):
        assert point["accuracy"]["value"] == 25 * sum(point["correct"])
        assert row.startswith(point["name"] or " ") and f"{25 * sum(point['correct'])}.0%" in row
    assert [point["name"] for point in stored["points"][:6]] == list(CONDITIONS)
    assert "$a_b" in figure.read_text()
    assert "exists" in CliRunner().invoke(main, line.split()).stderr
