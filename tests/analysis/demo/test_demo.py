"""The demo's page is whole, self-contained and true to what was measured."""

import re
from dataclasses import replace
from functools import partial

import numpy as np
import pytest
from click.testing import CliRunner

from v1circuits.analysis import demo
from v1circuits.analysis.cli import main
from v1circuits.analysis.demo import steps
from v1circuits.analysis.stimuli.shapes import shapes
from v1circuits.analysis.verification import Check


@pytest.fixture(scope="module")
def sections():
    """The real steps, on smaller jobs."""
    return {
        "simulate": steps.simulation(size=32, duration=20),
        "tune": steps.tuning("fast"),
        "verify": steps.verification(backend="fast", parts=["statistics", "images"]),
        "recognise": steps.recognition(n_train=8, n_test=6, n_prototypes=120),
    }


@pytest.fixture
def run(monkeypatch, tmp_path):
    def invoke(sections, *options):
        monkeypatch.setattr(demo, "STEPS", {n: partial(dict, s) for n, s in sections.items()})
        return CliRunner().invoke(main, ["demo", "--out", str(tmp_path / "out"), *options])

    return invoke


def test_the_page_holds_every_section_and_fetches_nothing(sections, run, tmp_path):
    assert list(sections) == list(demo.STEPS)
    assert run(sections).exit_code == 0
    page = (tmp_path / "out" / "report.html").read_text(encoding="utf-8")
    addresses = re.findall(r'(?:src|href)="([^"]*)"', page)
    assert sum(address.startswith("data:image/") for address in addresses) == 7
    assert all(a.startswith("data:") or f'id="{a[1:]}"' in page for a in addresses)
    assert "<script" not in page
    assert f"{sections['recognise']['right']['ec-llr']} of 36" in page
    assert "already exists" in run(sections).output


def test_what_it_measures_is_right(sections):
    assert sections["simulate"]["gap"] < 1e-3
    assert sections["verify"]["broken"].first_departure == "llr"
    assert sections["recognise"]["scores"]["ec-llr"] > 2 * 100 / 6


def test_a_failed_check_is_shown_as_text_and_fails_the_command(sections, run, tmp_path):
    failed = replace(sections["verify"]["result"], checks=(Check("<b>x", 2, 1, "algebra"),))
    assert run({**sections, "verify": {**sections["verify"], "result": failed}}).exit_code == 1
    assert "&lt;b&gt;x: error 2" in (tmp_path / "out" / "report.html").read_text(encoding="utf-8")


def test_shapes_are_seeded_and_all_differ():
    first, again, other = (shapes(2, seed, size=32)[0] for seed in (1, 1, 2))
    np.testing.assert_array_equal(first, again)
    assert len(np.unique(np.concatenate([first, other]), axis=0)) == 24
