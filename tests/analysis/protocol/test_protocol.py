import json

import numpy as np
import pytest

import v1circuits as vc
from v1circuits.analysis import protocol
from v1circuits.analysis.datasets import Dataset, load_dataset
from v1circuits.analysis.protocol import Score, Split, benchmark, cross_validate, score_splits
from v1circuits.errors import DataError, ImageError
from v1circuits.runtime import checkpoints


@pytest.fixture(scope="module")
def data(class_folder):
    return load_dataset(class_folder)


@pytest.fixture
def trained(monkeypatch):
    """Every classifier that the protocol trains."""
    made, train = [], protocol.scores.train
    monkeypatch.setattr(
        protocol.scores, "train", lambda *a, **k: made.append(train(*a, **k)) or made[-1]
    )
    return made


def with_noise(data, indices):
    rng, images = np.random.default_rng(0), list(data.images)
    for index in indices:
        images[index] = rng.random((64, 64))
    return Dataset(data.name, data.classes, images, data.labels)


@pytest.mark.parametrize("readout", ["ridge", "svm"])
def test_no_test_image_or_label_reaches_the_scales_prototypes_or_readout(
    small_model, data, trained, readout, monkeypatch
):
    seen, unseen = data.split(3)
    monkeypatch.setattr(Split, "indices", lambda _: (seen, unseen))
    labels = data.labels.copy()
    labels[unseen] = (labels[unseen] + 1) % 3
    relabelled = Dataset(data.name, data.classes, data.images, labels)
    variants = data, with_noise(data, unseen), relabelled, with_noise(data, seen[:1])
    scores = [Split(small_model, variant, readout=readout).compute() for variant in variants]
    learned = [(model.circuit.fingerprint(), model.readout.digest) for model in trained]
    assert learned[0] == learned[1] == learned[2]
    assert not set(learned[0]) & set(learned[3])  # One training image does change both.
    # The predictions stay as they were, so the false labels score nothing.
    np.testing.assert_array_equal(scores[2].confusion, np.roll(scores[0].confusion, 1, axis=0))
    assert (scores[0].accuracy, scores[2].accuracy) == (100, 0)


def test_the_score_is_the_mean_over_classes_not_images():
    assert Score(np.array([[90, 0], [5, 5]])).accuracy == 75


def test_finished_splits_are_reused_and_stale_ones_never(small_model, data, trained, monkeypatch):
    first = benchmark(small_model, data, n_train=3, runs=1)
    longer = benchmark(small_model, data, n_train=3, runs=2)
    assert len(trained) == 2 and longer.scores[0].seconds == first.scores[0].seconds
    kept = first.splits[0]
    changes = [
        {"circuit": small_model.scale("on->magnitude", 2)},
        {"data": with_noise(data, [0])},
        *({field: 2} for field in ("n_train", "n_test", "seed", "run")),
        {"readout": "svm"},
    ]
    assert kept.recall() and not any(Split(**vars(kept) | change).recall() for change in changes)
    score_splits([kept], fresh=True)
    assert len(trained) == 3
    monkeypatch.setattr(checkpoints, "identity", lambda _: "other code")
    assert kept.recall() is None


def test_a_score_is_not_recalled_once_an_image_has_changed_in_place(small_model, data):
    data = with_noise(data, [0])
    split = Split(small_model, data)
    split.keep(Score(np.eye(2)))
    data.images[0][0, 0] /= 2
    assert split.recall() is None


def test_a_kept_score_outlasts_its_job_until_it_is_replaced_or_damaged(small_model, data, cache):
    split, counts = Split(small_model, data), np.array([[3, 1], [0, 4]])
    with checkpoints.resumable():
        split.keep(Score(counts, 0.1, None, 2.5))
    kept = split.recall()
    assert kept.confusion.tolist() == counts.tolist()
    assert json.dumps([kept.strength, kept.validation, kept.seconds]) == "[0.1, null, 2.5]"
    split.keep(Score(counts.T))
    assert split.recall().confusion.tolist() == counts.T.tolist()
    [file] = cache.glob("splits/*/*")
    file.write_bytes(file.read_bytes()[:100])
    assert split.recall() is None


def test_a_closed_cache_loses_only_the_kept_score(small_model, data, cache):
    (cache / "splits").touch()
    result = benchmark(small_model, data, n_train=3, runs=1)
    assert result.accuracy == 100 and result.splits[0].recall() is None


def test_a_bad_image_is_found_before_any_split_is_spent(small_model, data, trained):
    images = list(data.images)
    images[data.split(3)[1][-1]] = np.full((9, 9), np.nan)
    with pytest.raises(ImageError, match="NaN"):
        benchmark(small_model, Dataset("bad", data.classes, images, data.labels), n_train=3)
    assert not trained


def test_cross_validation_tests_each_image_once_and_keeps_copies_together(
    small_model, data, monkeypatch
):
    folds, test = [], protocol.folds.train_and_test
    monkeypatch.setattr(
        protocol.folds, "train_and_test", lambda *args: folds.append(args[2:4]) or test(*args)
    )
    twice = Dataset("twice", data.classes, data.images * 2, np.tile(data.labels, 2))
    assert cross_validate(small_model, twice, 3).confusion.tolist() == (12 * np.eye(3)).tolist()
    assert sorted(np.concatenate([unseen for _, unseen in folds])) == list(range(36))
    assert not any(set(seen % 18) & set(unseen % 18) for seen, unseen in folds)


def test_training_ignores_the_order_of_the_files_and_the_number_of_threads(small_model, data):
    forward = vc.train(data.images, data.labels, small_model, n_jobs=1)
    backward = vc.train(data.images[::-1], data.labels[::-1], small_model, n_jobs=2)
    assert forward.readout.digest == backward.readout.digest


def test_training_without_two_classes_is_refused(class_folder):
    with pytest.raises(DataError, match="needs labels"):
        vc.train(class_folder / "flat", model="hmax")
    with pytest.raises(DataError, match="single class, 'x'"):
        vc.train(class_folder / "flat", ["x"] * 6, "hmax")


def test_an_images_scores_do_not_depend_on_its_batch(small_model, data):
    model = vc.train(data.images, data.labels, small_model)
    alone = np.vstack([model.scores(image) for image in data.images])
    np.testing.assert_array_equal(model.scores(data.images * 3), np.tile(alone, (3, 1)))
