import csv
import io
import json
import shutil
import signal
import subprocess
import sys

import numpy as np
import pytest
from click.testing import CliRunner
from PIL import Image
from scipy.io import loadmat

import v1circuits as vc
from v1circuits.analysis.cli import COMMANDS, main
from v1circuits.recognition.layers import LayerReader

AWKWARD = ["$a_b^$", "-45", "=1+1"] + ["<b>x"] * (sys.platform != "win32")


def run(*arguments, status=0):
    result = CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result


@pytest.fixture(scope="module")
def home(tmp_path_factory, make_classes, small_model):
    """A user's folder: classes with awkward names and litter, a wiring, and a trained model."""
    folder = tmp_path_factory.mktemp("home")
    data = make_classes(folder / "mes données", AWKWARD, count=4)
    for litter in (".DS_Store", "README.txt", "-45/Thumbs.db", "-45/._00.png", "__MACOSX/a.png"):
        (data / litter).parent.mkdir(exist_ok=True)
        (data / litter).write_text("litter")
    vc.save_wiring(small_model, folder / "small.json")
    result = run("train", data, "-m", folder / "small.json", "-o", folder / "m.npz", "--folds", 2)
    (folder / "train.txt").write_text(result.stdout, "utf-8")
    return folder


@pytest.fixture(autouse=True)
def _at_home(home, monkeypatch):
    monkeypatch.chdir(home)


def test_train_reports_and_stores_a_cross_validated_score(home):
    score = vc.load_model("m.npz").provenance["cross_validation"]["accuracy"]
    assert score > 70
    assert f"Cross-validated accuracy: {score:.1f}%" in (home / "train.txt").read_text("utf-8")


def test_predict_why_goes_on_from_where_it_was_stopped(tmp_path, monkeypatch):
    from v1circuits.analysis.plots import recognition, style

    folder, drawn = shutil.copytree("mes données/=1+1", tmp_path / "in"), []

    def save(title, path, dpi):
        drawn.append(title)
        if len(drawn) == 3:
            raise KeyboardInterrupt
        path.write_text(title)

    monkeypatch.setattr(recognition, "explanation_figure", lambda why, title, *answer: title)
    monkeypatch.setattr(style, "save_figure", save)
    arguments = "predict", "m.npz", folder, "--why", folder / "why"
    run(*arguments, status=1)
    (folder / "why" / "01.png.why.png").write_text("damaged")
    assert len(run(*arguments).stdout.splitlines()) == 4
    assert drawn[3:] == ["01.png", "02.png", "03.png"]
    assert len(list((folder / "why").iterdir())) == 4
    assert "already exists" in run(*arguments, status=1).output


def test_predict_gives_the_same_answers_as_text_csv_and_json(tmp_path):
    lines = [
        line.split("\t") for line in run("predict", "m.npz", "mes données").stdout.splitlines()
    ]
    assert [name for _, name, _, _ in lines] == np.repeat(sorted(AWKWARD), 4).tolist()
    run("predict", "m.npz", "mes données", "-o", tmp_path / "p.json")
    records = json.loads((tmp_path / "p.json").read_text())["predictions"]
    assert [[r["file"], r["class"]] for r in records] == [line[:2] for line in lines]
    table = run("predict", "m.npz", "mes données", "--format", "csv").stdout
    rows = list(csv.DictReader(io.StringIO(table)))
    assert [float(row["score"]) for row in rows] == [record["score"] for record in records]
    assert {"'=1+1", "-45"} <= {row["class"] for row in rows}


def test_predict_names_a_bad_file_and_classifies_the_rest(home, tmp_path):
    folder = shutil.copytree(home / "mes données" / "-45", tmp_path / "new")
    (folder / "00.png").write_bytes(b"")
    result = run("predict", "m.npz", folder, status=1)
    assert len(result.stdout.splitlines()) == 3 and "00.png is empty" in result.stderr


def test_two_images_of_one_name_each_get_their_picture_of_why(tmp_path):
    images = [f"mes données/{name}/00.png" for name in AWKWARD[:2]]
    run("predict", "m.npz", *images, "--why", tmp_path)
    assert len({path.read_bytes() for path in tmp_path.iterdir()}) == 2


def test_benchmark_records_every_split_and_plots_any_names(tmp_path):
    outputs = "--json", tmp_path / "b.json", "--confusion", tmp_path / "c.svg"
    run("benchmark", "mes données", "-m", "small.json", "--train", 2, "--runs", 2, *outputs)
    record = json.loads((tmp_path / "b.json").read_text())
    assert len(record["runs"]) == 2 and record["accuracy"] == np.mean(record["runs"])
    assert (record["n_classes"], record["seed"], record["settings"]["train"]) == (
        len(AWKWARD),
        0,
        2,
    )
    assert list(record["per_class"]) == sorted(AWKWARD) and "numpy" in record["versions"]
    svg = (tmp_path / "c.svg").read_text("utf-8")
    assert ">$a_b^$<" in svg and "<b>" not in svg


def test_features_need_no_labels_and_are_the_same_in_npz_and_mat(tmp_path):
    flat, wiring = "mes données/-45", tmp_path / "kept.json"
    run(
        "features",
        flat,
        "--prototypes",
        8,
        "--rdm",
        "-o",
        tmp_path / "f.npz",
        "--save-wiring",
        wiring,
    )
    run("features", flat, "-m", wiring, "--plot", tmp_path / "f.png", "-o", tmp_path / "f.mat")
    matlab = loadmat(tmp_path / "f.mat", squeeze_me=True)
    with np.load(tmp_path / "f.npz") as saved:
        assert saved["files"].tolist() == list(map(str, vc.find_images(flat)))
        assert (saved["features"].shape, saved["rdm"].shape) == ((4, 8), (4, 4))
        for key in ("features", "rdm", "files"):
            assert saved[key].tolist() == matlab[key].tolist()


@pytest.mark.parametrize("layer", ["S1", "C1", "S2", "C2"])
def test_every_layer_is_the_same_for_every_way_of_saving_a_picture(tmp_path, layer):
    with Image.open("mes données/-45/00.png") as image:
        image.save(tmp_path / "a é.PNG")
        image.convert("CMYK").save(tmp_path / "b.tif")
        Image.fromarray(np.asarray(image) * np.uint16(257)).save(tmp_path / "c.png")
        image.convert("RGBA").save(tmp_path / "d.webp", lossless=True)
        exif = Image.Exif()
        exif[0x0112] = 6
        image.rotate(90, expand=True).save(tmp_path / "e.png", exif=exif)
        image.resize((600, 20)).save(tmp_path / "f.bmp")
    run("features", tmp_path, "-m", "m.npz", "--layer", layer, "-o", tmp_path / "f.npz")
    with np.load(tmp_path / "f.npz") as saved:
        rows = saved["features"]
    np.testing.assert_allclose(rows[1:5], rows[[0] * 4], atol=1e-5)
    assert np.isfinite(rows).all() and not np.allclose(rows[5], rows[0])


def test_an_exported_wiring_can_be_edited_and_handed_back(tmp_path):
    assert "ec-llr" in run("wiring").stdout
    document = json.loads(run("wiring", "hmax").stdout)
    document["circuit"]["learning"][0]["count"] = 5
    (tmp_path / "mine.json").write_text(json.dumps(document))
    result = run(
        "features", "mes données/-45/00.png", "-m", tmp_path / "mine.json", "-o", tmp_path / "f.npz"
    )
    assert "1 × 5 responses" in result.stdout


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("trian", "did you mean 'train'"),
        ("train DATA", "Missing option '--out'"),
        ("train DATA -o m.npz", "already exists"),
        ("train DATA -o new.npz -m ecllr", "did you mean 'ec-llr'"),
        ("train DATA/-45 -o new.npz", "one subfolder for each class"),
        ("train DATA -o small.json/new.npz", "not a folder"),
        ("benchmark DATA", "too few images (4)"),
        ("benchmark DATA --confusion c.jpg", ".png, .svg or .pdf"),
        ("benchmark nowhere", "no such file"),
        ("predict small.json DATA", "not a trained model"),
        ("predict m.npz small.json", "small.json is damaged, or not one of"),
        ("predict m.npz DATA -o small.json", "already exists"),
        ("predict m.npz DATA -j 0", "n_jobs is 0"),
        ("features DATA/-45 -m ec-llr -o new.npz", "needs labelled images"),
        ("features DATA -l c11 -o new.npz", "did you mean 'c1'"),
        ("features DATA -o new.csv", ".npz or .mat"),
        ("features DATA -l C1 --grid fine -o new.npz", "'native' or a number"),
        ("wiring hmax -o small.json", "already exists"),
    ],
)
def test_a_mistake_prints_one_line_and_changes_nothing(home, arguments, message):
    before = {path: path.stat().st_mtime_ns for path in home.iterdir()}
    result = CliRunner().invoke(main, [a.replace("DATA", "mes données") for a in arguments.split()])
    assert isinstance(result.exception, SystemExit) and result.exit_code != 0
    # A progress bar that was under way has wiped itself with carriage returns.
    assert message in result.stderr.split("\r")[-1] and result.stderr.count("\n") == 1
    assert {path: path.stat().st_mtime_ns for path in home.iterdir()} == before


@pytest.mark.parametrize("name", COMMANDS)
def test_every_command_has_an_example(name):
    assert f"v1circuits {name}" in run(name, "--help").stdout.split("Example", 1)[1]


def loaded_by(*arguments):
    script = "import sys; from v1circuits.analysis.cli import main\n"
    script += "main(standalone_mode=False); print(*sys.modules)"
    command = [sys.executable, "-c", script, *arguments]
    return set(subprocess.run(command, check=True, capture_output=True).stdout.decode().split())


def test_help_and_predict_load_only_what_they_need():
    assert not loaded_by("--help") & {"numpy", "PIL"}
    assert not loaded_by("predict", "m.npz", "mes données/-45") & {
        "sklearn",
        "matplotlib",
        "brian2",
    }


KILLED = """
import os, signal
from v1circuits.runtime import checkpoints
from v1circuits.recognition import layers
from v1circuits.analysis.cli import main

checkpoints.INTERVAL, save, saved = 0, checkpoints.Checkpoint.save, []

def save_then_die(self, **arrays):
    save(self, **arrays)
    saved.append(1)
    if len(saved) == 8:
        os.kill(os.getpid(), signal.SIGKILL)

checkpoints.Checkpoint.save = save_then_die
main()
"""


@pytest.mark.skipif(sys.platform == "win32", reason="needs SIGKILL")
def test_after_a_kill_the_same_command_goes_on_from_where_it_stopped(tmp_path, monkeypatch):
    arguments = ["features", "mes données", "-m", "small.json", "-o", tmp_path / "f.npz"]
    assert subprocess.run([sys.executable, "-c", KILLED, *arguments]).returncode == -signal.SIGKILL
    assert not list(tmp_path.iterdir())
    reads, row = [], LayerReader.row
    monkeypatch.setattr(LayerReader, "row", lambda s, own: reads.append(1) or row(s, own))
    run(*arguments)
    resumed = len(reads)
    run(*arguments[:-1], tmp_path / "whole.npz")
    assert len(reads) - resumed == resumed + 7
    with np.load(tmp_path / "f.npz") as first, np.load(tmp_path / "whole.npz") as second:
        np.testing.assert_array_equal(first["features"], second["features"])
