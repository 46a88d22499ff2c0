import csv
import json

import numpy as np
import pytest
from click.testing import CliRunner
from PIL import Image

import v1circuits as vc
from v1circuits.analysis.cli import main
from v1circuits.analysis.plots.boxes import boxes_figure
from v1circuits.recognition.attention.locating import Box
from v1circuits.recognition.classifier import Classifier

#: The top left corner of the patch of upright stripes in each scene
PLACES = {"a.png": (10, 120), "b.png": (50, 20)}


def stripes(rng, upright):
    y, x = np.indices((64, 64))
    return 0.5 + 0.3 * np.cos(0.8 * (x if upright else y) + rng.uniform(0, 6))


def noisy(rng, image):
    return (255 * (image + rng.normal(0, 0.03, image.shape))).clip(0, 255).astype(np.uint8)


@pytest.fixture(scope="module")
def model(small_model, tmp_path_factory):
    rng, path = np.random.default_rng(0), tmp_path_factory.mktemp("locate") / "model.npz"
    crops = [noisy(rng, stripes(rng, k % 2)) for k in range(12)]
    vc.train(crops, ["flat", "=up"] * 6, small_model, calibrate=False).save(path)
    return path


@pytest.fixture
def locate(model, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "in").mkdir()
    rng = np.random.default_rng(1)
    for name, (top, left) in PLACES.items():
        scene = np.full((130, 200), 0.5)
        scene[top : top + 64, left : left + 64] = stripes(rng, True)
        Image.fromarray(noisy(rng, scene)).save(f"in/{name}")
    return lambda line: CliRunner().invoke(main, ["locate", str(model), *line.split()])


def test_each_format_gives_the_box_where_the_object_is(locate, tmp_path):
    search = "in --label =up --sizes 1 1 --best 1"
    rows = [line.split("\t") for line in locate(search).stdout.splitlines()]
    assert [row[:2] for row in rows] == [["in/a.png", "=up"], ["in/b.png", "=up"]]
    numbers = np.array([row[2:] for row in rows], float)
    np.testing.assert_allclose(numbers[:, 1:], [(*p, 64, 64) for p in PLACES.values()], atol=10)
    assert locate(f"{search} -o boxes.csv").exit_code == 0
    header, first, _ = csv.reader((tmp_path / "boxes.csv").read_text().splitlines())
    stored = json.loads(locate(f"{search} --format json").stdout)
    box = stored["images"][0]["boxes"][0]
    assert (stored["version"], header, first[1]) == (1, ["file", *box], "'=up")
    for given in first[2:], list(box.values())[1:]:
        np.testing.assert_allclose(np.array(given, float), numbers[0], atol=1e-3)


def test_a_bad_file_is_named_and_an_empty_image_is_listed(locate, tmp_path):
    (tmp_path / "in" / "cut.png").write_bytes(b"\x89PNG")
    run = locate("in --threshold 9 --sizes 1 1 --format json")
    assert run.exit_code == 1 and "cut.png" in run.stderr and "in 2 of 2 images" in run.stderr
    assert [image["boxes"] for image in json.loads(run.stdout)["images"]] == [[], []]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("in --label flt", "did you mean 'flat'"),
        ("in --sizes 2 1", "the least and the greatest"),
        ("in --sizes 1 1 --threshold nan", "give a number"),
        ("in/a.png --sizes 0.01 1", "give sizes from"),
        ("in -o in/a.png --overwrite", "one of the inputs"),
    ],
)
def test_a_mistake_gets_one_line(locate, line, message):
    run = locate(line)
    assert run.exit_code == 1 and message in run.stderr and len(run.stderr.splitlines()) == 1


def test_a_stopped_search_goes_on_and_sees_a_changed_image(locate, tmp_path, monkeypatch):
    searched, stops = [], {"c.png"}

    def stopping(self, image, **options):
        searched.append(image.name)
        if image.name in stops:
            raise KeyboardInterrupt
        return [Box(1, 2, 30, 40, len(searched), "flat")]

    monkeypatch.setattr(Classifier, "locate", stopping)
    Image.new("L", (90, 90)).save("in/c.png")
    assert locate("in -j 1 --pictures in").exit_code == 1
    stops.clear()
    Image.new("L", (90, 90), 9).save("in/b.png")
    run = locate("in -j 1 --pictures in")
    assert searched == ["a.png", "b.png", "c.png", "b.png", "c.png"]
    assert [float(line.split("\t")[2]) for line in run.stdout.splitlines()] == [1, 4, 5]
    assert len(list(tmp_path.glob("in/*.boxes.png"))) == 3
    assert "already exists" in locate("in --pictures in").stderr


def test_a_box_is_drawn_in_the_pixels_of_a_large_image():
    (ax,) = boxes_figure(np.zeros((1000, 1500)), [Box(100, 900, 200, 400, 1, "$a_b")], "$").axes
    assert ax.images[0].get_extent() == [0, 1500, 1000, 0]
    assert ax.patches[-1].get_bbox().bounds == (900, 100, 400, 200)
    assert ax.texts[0].get_text() == r"\$a_b +1.00"
