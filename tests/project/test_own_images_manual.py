import re
import shutil
from pathlib import Path

import numpy as np

import v1circuits as vc

DOCS = Path(__file__).resolve().parents[2] / "docs"


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (DOCS / page).read_text("utf-8"), re.DOTALL)


def test_the_python_on_the_page_runs(make_classes, tmp_path, monkeypatch):
    make_classes(tmp_path / "animals", ["cat", "dog"], count=4)
    make_classes(tmp_path / "new", ["a", "b"], count=1, seed=1)
    monkeypatch.chdir(tmp_path)
    names = {}
    for block in blocks("own-images.md", "python"):
        exec(block, names)
        assert names["classes"].tolist() == ["cat", "dog"]


def test_the_python_on_doubt_runs(class_folder, small_model, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    vc.train(class_folder, model=small_model).save("animals.npz")
    shutil.copytree(class_folder / "flat", "new")
    names = {}
    exec("\n".join(blocks("doubt.md", "python")), names)
    assert names["sure"].shape == (6, 3)
    assert names["model"].predict(names["blank"], none=-1).tolist() == [-1]


def test_the_wiring_on_the_page_loads_and_runs(tmp_path):
    (tmp_path / "page.json").write_text(blocks("formats.md", "json")[0])
    np.testing.assert_allclose(vc.extract(tmp_path / "page.json", np.full((9, 9), 0.25)), 0.25)
