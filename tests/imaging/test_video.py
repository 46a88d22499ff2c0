from fractions import Fraction

import numpy as np
import pytest
from PIL import Image

from v1circuits.imaging import video

av = pytest.importorskip("av")

GREYS = [np.full((16, 16, 3), 100 + k, np.uint8) for k in range(5)]


def written(path, frames, codec="libx264", pixels="yuv420p", starts=None, setup=None, **options):
    """Write RGB or RGBA frames, which start at the given multiples of 40 ms."""
    with av.open(str(path), "w", options=options) as file:
        stream = file.add_stream(codec, 25)
        stream.height, stream.width = frames[0].shape[:2]
        stream.pix_fmt = pixels
        if setup:
            setup(stream)
        for k, array in enumerate(frames):
            given = "rgb48le" if array.itemsize == 2 else "rgba" if array.shape[2] == 4 else "rgb24"
            frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(array), format=given)
            frame.pts, frame.time_base = starts[k] if starts else k, Fraction(1, 25)
            file.mux(stream.encode(frame))
        file.mux(stream.encode())
    return path


@pytest.mark.parametrize(
    ("name", "codec"),
    [("a.mp4", "libx264"), ("a.mkv", "libx264"), ("a.webm", "libvpx-vp9"), ("a.avi", "mpeg4")],
)
def test_each_frame_has_its_own_length(tmp_path, name, codec):
    path = written(tmp_path / name, GREYS, codec, starts=[0, 12, 13, 15, 16])
    assert video.frame_durations(path) == [480, 40, 80, 40, 40]


def test_a_gif_and_a_folder_have_a_length_for_each_frame(tmp_path):
    first, *rest = map(Image.fromarray, GREYS[:3])
    first.save(tmp_path / "a.gif", save_all=True, append_images=rest, duration=[400, 40, 360])
    assert video.frame_durations(tmp_path / "a.gif") == [400, 40, 360]
    (tmp_path / "frames").mkdir()
    for k in range(2):
        first.save(tmp_path / "frames" / f"{k}.png")
    assert video.frame_durations(tmp_path / "frames") == [40, 40]
