import re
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


def test_the_wiring_on_the_page_loads_and_runs(tmp_path):
    (tmp_path / "page.json").write_text(blocks("formats.md", "json")[0])
    np.testing.assert_allclose(vc.extract(tmp_path / "page.json", np.full((9, 9), 0.25)), 0.25)
