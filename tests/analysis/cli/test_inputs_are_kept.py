import shutil

import click
import pytest
from click.testing import CliRunner
from PIL import Image

import v1circuits as vc
from v1circuits.analysis.cli import COMMANDS, main
from v1circuits.analysis.cli.inputs import OUTPUTS


@pytest.fixture
def here(class_folder, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(class_folder, "data")
    shutil.make_archive("data", "zip", "data")
    for name in ("a.png", "a.overlay.png"):
        shutil.copy("data/flat/00.png", name)
    for name in ("mine.json", "scorecard.json"):
        vc.save_wiring(vc.get_circuit("v1"), name)
    (tmp_path / "link.json").symlink_to("mine.json")
    (tmp_path / "data" / "fixations.mat").touch()
    return tmp_path


@pytest.mark.parametrize(
    "line",
    [
        "wiring mine.json -o ./data/../mine.json",
        "wiring mine.json -o link.json",
        "diagram a.png -o a.png",
        "train data.zip -o data.zip",
        "train data -m mine.json -o mine.json",
        "benchmark data --confusion data/flat/00.png",
        "features data -o c2.npz --plot data/flat/01.png",
        "features a.png -m mine.json -o c2.npz --save-wiring mine.json",
        "predict mine.json a.png -o a.png",
        "verify mine.json --json mine.json",
        "verify nll --images data --figure data/flat/00.png",
        "gaze data --json data/fixations.mat",
        "saliency a.png a.overlay.png -o .",
        "tuning scorecard.json --backend fast --out .",
    ],
)
def test_an_output_that_is_an_input_is_refused(here, line):
    before = {path: path.read_bytes() for path in here.rglob("*") if path.is_file()}
    result = CliRunner().invoke(main, [*line.split(), "--overwrite"])
    assert result.exit_code == 1
    assert "is one of the inputs" in result.output
    assert {path: path.read_bytes() for path in here.rglob("*") if path.is_file()} == before


def test_outputs_may_lie_among_the_inputs(here):
    for _ in range(2):
        result = CliRunner().invoke(
            main, ["saliency", "data/flat", "-o", "data/flat", "--overwrite"]
        )
        assert "6 inputs" in result.output


def test_a_users_own_overlay_is_an_input(here):
    shutil.copy("a.png", "data/flat/mask.overlay.png")
    assert "7 inputs" in CliRunner().invoke(main, ["saliency", "data/flat", "-o", "maps"]).output


def test_an_overlay_keeps_its_clips_times(here):
    pytest.importorskip("av")
    from v1circuits.imaging.video import frame_durations

    first, *rest = (Image.new("L", (32, 32), level) for level in (0, 100, 200))
    first.save("a.gif", save_all=True, append_images=rest, duration=[400, 40, 360])
    assert CliRunner().invoke(main, ["saliency", "a.gif", "-o", "maps"]).exit_code == 0
    assert frame_durations("maps/a.overlay.mp4") == [400, 40, 360]


def test_every_option_that_takes_a_path_is_known_to_be_read_or_written():
    read = {"--target", "--null", "--fixations", "--maps", "--data", "--image"}
    read |= {"--stimuli", "--against", "--clutter"}
    for name in COMMANDS:
        for option in main.get_command(None, name).params:
            if isinstance(option, click.Option) and option.type.name.lower() in (
                "path",
                "file",
                "directory",
            ):
                assert (OUTPUTS | read) & set(option.opts), (name, option.opts)
