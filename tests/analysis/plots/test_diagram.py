"""The wiring diagram shows the whole spec, legibly."""

from itertools import combinations
from xml.etree import ElementTree

import pytest
from click.testing import CliRunner
from matplotlib.colors import to_hex
from matplotlib.patches import FancyBboxPatch

import v1circuits as vc
from v1circuits.analysis.cli import main
from v1circuits.analysis.plots.style import new_figure, render
from v1circuits.analysis.plots.wiring import plot_wiring
from v1circuits.analysis.verification.miniature import miniature


def synapses(ax):
    return {patch.get_gid(): patch for patch in ax.patches if patch.get_gid()}


@pytest.mark.parametrize("name", ["ec-llr", "v1", "recurrent-normalization", "self-resemblance"])
def test_everything_is_drawn_and_nothing_overlaps(name):
    circuit = miniature(vc.get_circuit(name))[0]
    ax = plot_wiring(circuit)
    assert set(synapses(ax)) == {projection.name for projection in circuit.projections}
    assert set(circuit.names) <= {text.get_text() for text in ax.texts}
    boxes = [patch.get_window_extent() for patch in ax.patches if type(patch) is FancyBboxPatch]
    assert len(boxes) == len(circuit.names)
    words = [text.get_window_extent().padded(-1) for text in ax.texts]
    for extents in (boxes, words):
        assert not any(a.overlaps(b) for a, b in combinations(extents, 2))
        assert all(ax.bbox.contains(*corner) for a in extents for corner in a.corners())
    # Each curve starts on its source's box and ends on its target's.
    placed = dict(zip(circuit.names, boxes, strict=True))
    for projection in circuit.projections:
        points = ax.transData.transform(synapses(ax)[projection.name].get_path().vertices)
        assert placed[projection.source].padded(1).contains(*points[0])
        assert placed[projection.target].padded(6).contains(*points[-1])


def test_roles_and_cuts_are_told_apart():
    circuit = vc.cell("llr").cut("on->magnitude")
    ax, looks = plot_wiring(circuit), {}
    for projection in circuit.projections:
        patch = synapses(ax)[projection.name]
        kind = projection.role if projection.weight else "cut"
        looks.setdefault(kind, set()).add(to_hex(patch.get_edgecolor()))
    assert [len(colours) for colours in looks.values()] == [1] * 4
    assert len(set.union(*looks.values())) == 4
    assert {line.get_marker() for line in ax.lines} >= {"v", "_", "o"}


def test_it_fits_given_axes_and_a_name_stays_text():
    figure, ax = new_figure(size=(2, 2))
    assert plot_wiring(vc.cell("nll").replace(name=r"$a_\b$ <b>"), ax) is ax
    assert max(text.get_fontsize() for text in ax.texts) < 6
    assert r"$a_\b$ <b>" in ElementTree.fromstring(render(figure, "svg")).itertext()


def test_the_command_writes_each_format_and_replaces_nothing(tmp_path):
    starts = {"png": b"\x89PNG", "svg": b"<?xml", "pdf": b"%PDF"}
    arguments = ["diagram", "nll", *(f"--out={tmp_path}/w.{kind}" for kind in starts)]
    assert CliRunner().invoke(main, arguments).exit_code == 0
    assert all((tmp_path / f"w.{k}").read_bytes().startswith(v) for k, v in starts.items())
    assert "already exists" in CliRunner().invoke(main, arguments).output
    assert "must end in" in CliRunner().invoke(main, ["diagram", "nll", "-o", "w.gif"]).output
