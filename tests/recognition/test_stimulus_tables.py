import os
import unicodedata
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner

import v1circuits as vc
from v1circuits.analysis.cli import main
from v1circuits.analysis.datasets import Dataset, load_dataset, read_stimuli
from v1circuits.analysis.features import features
from v1circuits.analysis.protocol import benchmark, cross_validate, folds
from v1circuits.analysis.protocol.scores import Score
from v1circuits.errors import DataError
from v1circuits.learning.groups import validation_keys
from v1circuits.learning.readout import fit_readout
from v1circuits.recognition import readouts


@pytest.fixture
def rows(make_classes, tmp_path, monkeypatch):
    """File, label and group, shuffled. The labels are not the folders', and groups span them."""
    make_classes(tmp_path / "study" / "img", ["a", "b"])
    monkeypatch.chdir(tmp_path)
    found = [
        (f"img/{folder}/{k:02}.png", label, f"p{k // 2}")
        for folder, label in [("a", "flat"), ("b", "steep")]
        for k in range(6)
    ]
    return [found[k] for k in np.random.default_rng(0).permutation(12)]


def write(rows, name="t.csv", header="file,label,group"):
    path = Path("study", name)
    path.write_text("\n".join([header, *map(",".join, rows)]), "utf-8")
    return path


def run(*arguments):
    return CliRunner().invoke(main, list(map(str, arguments)))


def test_rows_keep_the_order_of_the_table(rows):
    files, labels, groups = map(list, zip(*rows, strict=True))
    result = features(write(rows), "llr", grid=2)
    assert result.files == [str(Path("study", file)) for file in files]
    assert (result.labels.tolist(), result.groups.tolist()) == (labels, groups)
    np.testing.assert_array_equal(result.values, vc.extract("llr", result.files, grid=2))
    halves = features([write(rows[:5]), write(rows[5:], "u.csv")], "llr", grid=2)
    assert (halves.files, halves.labels.tolist()) == (result.files, labels)


def test_labels_match_by_file(rows):
    result = features("study/img", "llr", labels=write(rows), grid=1)
    assert result.labels.tolist() == ["flat"] * 6 + ["steep"] * 6
    assert result.groups.tolist() == ["p0", "p0", "p1", "p1", "p2", "p2"] * 2
    with pytest.raises(DataError, match="has no row in"):
        features("study/img", "llr", labels=write(rows[1:]))


def test_a_table_from_a_spreadsheet_on_windows_is_the_same(rows):
    os.rename("study/img/a/00.png", "study/img/a/" + unicodedata.normalize("NFD", "é.png"))
    rows = [(file.replace("a/00", "a/é"), *rest) for file, *rest in rows]
    lines = [f"{g} ;{f.replace('/', chr(92))};0,5;{label}" for f, label, g in rows]
    text = "\r\n".join(["My study;;;", ";;;", "Group;File Name;RT;Category", *lines, ";;;"])
    Path("study/excel.CSV").write_text(text, "cp1252", newline="")
    clean, saved = read_stimuli(write(rows)), read_stimuli("study/excel.CSV")
    assert saved.files == clean.files
    assert (saved.labels == clean.labels).all() and (saved.groups == clean.groups).all()


@pytest.mark.parametrize(
    ("row", "message"),
    [
        (("img/a/05.jpg", "flat", "p9"), r"line 4: there is no file .* did you mean 05\.png"),
        (("img/b/../a/00.png", "flat", "p9"), "line 4: 00.png is the same file as in .* line 2"),
        (("img/a", "flat", "p9"), "line 4: .* is a folder"),
        (("", "flat", "p9"), "line 4: the row names no file"),
        (("img/a/05.png", "", "p9"), "line 4: the label is empty"),
        (("img/a/05.png", "NA", "p9"), "line 4: the label is 'NA'"),
        (("img/a/05.png", "#REF!", "p9"), "line 4: the label is '#REF!'"),
        (("img/a/05.png", "flat.", "p9"), "line 4: the label 'flat.' is nearly the 'flat'"),
        (("img/a/05.png", "flat", ""), "line 4: the group is empty"),
        (("img/a/05.png", "flat", "P1"), "line 4: the group 'P1' is nearly the 'p1' of .* line 3"),
    ],
)
def test_a_bad_row_is_named(rows, row, message):
    table = write([("img/a/00.png", "flat", "p0"), ("img/b/00.png", "steep", "p1"), row])
    for job in load_dataset, vc.train, features:
        with pytest.raises(DataError, match=message):
            job(table)


def test_a_group_that_lost_its_leading_zero_is_not_a_new_one(rows):
    table = write([("img/a/00.png", "flat", "01"), ("img/b/00.png", "steep", "1")])
    with pytest.raises(DataError, match="line 3: the group '1' is nearly the '01'"):
        load_dataset(table)


def test_missing_and_doubtful_columns_are_named(rows):
    with pytest.raises(DataError, match="has no column 'file'"):
        vc.find_images(write(rows, header="picture,label,group"))
    with pytest.raises(DataError, match="has no labels"):
        load_dataset(write(rows, header="file,colour,group"))
    with pytest.raises(DataError, match="name one of them 'label'"):
        load_dataset(write(rows, header="file,class,category"))


def test_a_table_in_any_order_gives_the_splits_of_its_folder(rows):
    table = load_dataset(write([row[:2] for row in rows], header="file,label"))
    folder = load_dataset("study/img")
    for ours, theirs in zip(table.split(3, 2, 5), folder.split(3, 2, 5), strict=True):
        assert table.take(ours)[0] == folder.take(theirs)[0]
    assert load_dataset(write(rows)).fingerprint == load_dataset(write(rows[::-1])).fingerprint
    assert load_dataset(write(rows)).fingerprint != table.fingerprint


@pytest.mark.parametrize("spanning", [False, True])
def test_splits_and_folds_keep_groups_whole(spanning, monkeypatch):
    rng = np.random.default_rng(1)
    labels = rng.integers(0, 3, 90)
    groups = rng.integers(0, 6, 90) + (0 if spanning else 10 * labels)
    data = Dataset("d", ("a", "b", "c"), list(rng.random((90, 4, 4))), labels, groups)
    for number in range(10):
        seen, unseen = data.split(8, 50, 0, number)
        assert np.bincount(labels[seen]).tolist() == [8] * 3 and len(set(labels[unseen])) == 3
        assert set(groups[seen]).isdisjoint(groups[unseen])
    tested = []

    def record(circuit, data, seen, unseen, *_):
        assert set(groups[seen]).isdisjoint(groups[unseen]) and len(set(labels[unseen])) == 3
        tested.extend(unseen)
        return Score(np.eye(3, dtype=int))

    monkeypatch.setattr(folds, "train_and_test", record)
    cross_validate("hmax", data, 4)
    assert sorted(tested) == list(range(90))


def test_a_class_in_one_group_cannot_be_scored(rows):
    table = write([(file, label, label) for file, label, _ in rows])
    with pytest.raises(DataError, match="falls in one fold"):
        cross_validate("hmax", table)
    with pytest.raises(DataError, match="6 images in 1 group"):
        benchmark("hmax", table, n_train=2)


def test_copies_join_groups_and_a_class_is_never_held_out_whole():
    labels, groups = np.array(list("aaaaaabb")), np.array([0, 0, 1, 1, 2, 2, 3, 3])
    keys = validation_keys(list("stuvvwxy"), groups, labels)
    assert np.unique(keys, return_inverse=True)[1].tolist() == [0, 0, 1, 1, 1, 1, 2, 3]


def test_the_svm_shares_out_groups_that_hold_several_classes():
    labels, groups = np.array([0, 0, 1, 1, 1, 1]), np.array([0, 3, 0, 1, 2, 3])
    rows = labels[:, None] + np.random.default_rng(0).normal(0, 0.01, (6, 3))
    assert (fit_readout(rows, labels, "svm", groups=groups).predict(rows) == labels).all()


def test_the_commands_take_a_table(rows, small_model, monkeypatch):
    held, fit = [], readouts.fit_readout
    monkeypatch.setattr(
        readouts,
        "fit_readout",
        lambda *a, **k: held.append(len(set(k["groups"]))) or fit(*a, **k),
    )
    vc.save_wiring(small_model, "small.json")
    table = write(rows)
    trained = run("train", table, "-m", "small.json", "-o", "m.npz")
    assert "3 folds that keep 3 groups whole" in trained.stdout
    assert held == [2, 2, 2, 3]
    lines = run("predict", "m.npz", table).stdout.splitlines()
    expected = [[str(Path("study", file)), label] for file, label, _ in rows]
    assert [line.split("\t")[:2] for line in lines] == expected
    scored = run("benchmark", table, "-m", "small.json", "--train", 4, "--runs", 1)
    assert "small on t (2 classes" in scored.stdout and held[-1] == 2


def test_neither_a_table_nor_its_images_are_written_over(rows):
    table = write(rows)
    for outputs in ["--plot", "study/img/a/00.png"], ["--save-wiring", table]:
        result = run("features", table, "-o", "f.npz", *outputs, "--overwrite")
        assert "is one of the inputs" in result.stderr
