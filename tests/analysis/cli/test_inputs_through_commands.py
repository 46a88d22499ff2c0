"""Pictures as users save them, through the commands that make maps."""

import numpy as np
import pytest
from PIL import Image

from v1circuits.analysis.cli import main

PIXELS = np.random.default_rng(0).integers(0, 256, (48, 64), np.uint8)
COMMANDS = {
    "simulate": ["simulate", "enll", "--backend", "fast"],
    "saliency": ["saliency", "--method", "nll"],
}


def run(monkeypatch, command, path):
    out = path.parent / f"out {path.name}"
    monkeypatch.setattr(
        "sys.argv", ["v1circuits", *COMMANDS[command], str(path), "--out", str(out)]
    )
    with pytest.raises(SystemExit) as stop:
        main()
    if stop.value.code:
        return None
    if command == "simulate":
        with np.load(out / "responses.npz") as responses:
            return responses["c1"]
    (raw,) = out.glob("*.npy")
    return np.load(raw)


@pytest.mark.parametrize("command", COMMANDS)
def test_twins_of_one_picture_give_the_same_responses(command, tmp_path, monkeypatch):
    picture, turned = Image.fromarray(PIXELS), Image.Exif()
    turned[0x0112] = 6
    picture.save(tmp_path / "plain.png")
    Image.fromarray(PIXELS.astype(np.uint16) * 257).save(tmp_path / "16 bits é.TIF")
    picture.convert("P").save(tmp_path / "$a_b <b>.bmp")
    picture.transpose(Image.Transpose.ROTATE_90).convert("RGBA").save(
        tmp_path / "x.png", exif=turned
    )
    plain, *twins = (
        run(monkeypatch, command, tmp_path / name)
        for name in ("plain.png", "16 bits é.TIF", "$a_b <b>.bmp", "x.png")
    )
    assert np.ptp(plain) > 0
    for twin in twins:
        np.testing.assert_allclose(twin, plain, atol=1e-3 * np.ptp(plain))


@pytest.mark.parametrize("command", COMMANDS)
def test_blank_and_tiny_pictures_give_finite_responses_or_one_line(
    command, tmp_path, monkeypatch, capsys
):
    for name, size in [("black.png", (64, 48)), ("dot.png", (1, 1))]:
        Image.new("L", size).save(tmp_path / name)
        result = run(monkeypatch, command, tmp_path / name)
        if result is None:
            assert size == (1, 1) and "at least" in capsys.readouterr().err
        else:
            assert np.isfinite(result).all()


@pytest.mark.parametrize("command", COMMANDS)
@pytest.mark.parametrize("kept", [0, 0.5])
def test_an_empty_or_truncated_file_is_named(command, kept, tmp_path, monkeypatch, capsys):
    path = tmp_path / "cut.jpg"
    Image.fromarray(PIXELS).save(path)
    path.write_bytes(path.read_bytes()[: int(kept * path.stat().st_size)])
    assert run(monkeypatch, command, path) is None
    error = capsys.readouterr().err
    assert "cut.jpg" in error and "Traceback" not in error
