import struct
from fractions import Fraction

import numpy as np
import pytest
from PIL import Image

from v1circuits.errors import ImageError
from v1circuits.imaging import video
from v1circuits.imaging.images import load_image

av = pytest.importorskip("av")

GREYS = [np.full((16, 16, 3), 100 + k, np.uint8) for k in range(5)]


def written(path, frames, codec="libx264", pixels="yuv420p", starts=None, setup=None, **options):
    """Write RGB or RGBA frames, which start at the given multiples of 40 ms."""
    with av.open(str(path), "w", options=options) as file:
        stream = file.add_stream(codec, 25)
        stream.codec_context.height, stream.codec_context.width = frames[0].shape[:2]
        stream.codec_context.pix_fmt = pixels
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
    [
        ("a.mp4", "libx264"),
        ("a.mkv", "libx264"),
        ("a.webm", "libvpx-vp9"),
        ("a.avi", "mpeg4"),
        ("a.avi", "libx264"),
        ("a.mts", "libx264"),
    ],
)
def test_each_frame_has_its_own_length(tmp_path, name, codec):
    path = written(tmp_path / name, GREYS, codec, starts=[0, 12, 14, 15, 16])
    assert video.frame_durations(path) == [480, 80, 40, 40, 40]


def test_a_gif_and_a_folder_have_a_length_for_each_frame(tmp_path):
    first, *rest = map(Image.fromarray, GREYS[:3])
    first.save(tmp_path / "a.gif", save_all=True, append_images=rest, duration=[400, 40, 360])
    assert video.frame_durations(tmp_path / "a.gif") == [400, 40, 360]
    (tmp_path / "frames").mkdir()
    for k in range(2):
        first.save(tmp_path / "frames" / f"{k}.png")
    assert video.frame_durations(tmp_path / "frames") == [40, 40]


def shown(path):
    return np.stack([load_image(frame, colour=True) for frame in video.read_frames(path)])


def test_written_video_keeps_each_frames_length_and_its_colours(tmp_path):
    durations = [500, 40, 1001 / 30, 20, 360]
    frames = np.broadcast_to(np.uint8([200, 30, 60]), (5, 16, 16, 3))
    video.write_video(tmp_path / "a.mp4", frames, durations=durations)
    assert video.frame_durations(tmp_path / "a.mp4") == pytest.approx(durations)
    np.testing.assert_allclose(shown(tmp_path / "a.mp4") * 255, frames, atol=2)


def with_matrix(path, a, b, c, d):
    data = bytearray(path.read_bytes())
    at = data.index(b"tkhd") + 44
    data[at : at + 20] = struct.pack(">5i", *(round(v * 2**16) for v in (a, b, 0, c, d)))
    path.write_bytes(data)
    return path


@pytest.mark.parametrize(
    ("matrix", "turn"),
    [
        ((-1, 0, 0, 1), np.fliplr),
        ((1, 0, 0, -1), np.flipud),
        ((-1, 0, 0, -1), lambda x: np.rot90(x, 2)),
        ((0, 1, -1, 0), lambda x: np.rot90(x, -1)),
        ((0, -1, 1, 0), np.rot90),
        ((0, 1, 1, 0), lambda x: x.swapaxes(0, 1)),
        ((0, -1, -1, 0), lambda x: np.rot90(x, 2).swapaxes(0, 1)),
    ],
)
def test_turns_and_mirrors_are_applied(tmp_path, matrix, turn):
    frame = np.random.default_rng(0).integers(0, 256, (16, 24, 3), np.uint8)
    path = with_matrix(written(tmp_path / "a.mov", [frame], "png", "rgb24"), *matrix)
    np.testing.assert_array_equal(next(video.read_frames(path)), turn(frame))


def test_a_slant_is_refused(tmp_path):
    with pytest.raises(ImageError, match="slant"):
        shown(with_matrix(written(tmp_path / "a.mp4", GREYS), 0.8, 0.6, -0.6, 0.8))


def tagged(**tags):
    def setup(stream):
        for name, value in tags.items():
            setattr(stream.codec_context, name, value)

    return setup


@pytest.mark.parametrize(("aspect", "shape"), [(Fraction(2), (16, 32)), (Fraction(2, 3), (24, 16))])
def test_pixels_are_made_square(tmp_path, aspect, shape):
    path = written(tmp_path / "a.mp4", GREYS, setup=tagged(sample_aspect_ratio=aspect))
    assert shown(path).shape == (5, *shape, 3)


@pytest.mark.parametrize(
    ("name", "codec", "pixels"),
    [("a.mov", "png", "rgba"), ("a.webm", "libvpx-vp9", "yuva420p"), ("a.gif", None, None)],
)
def test_transparent_pixels_are_mid_grey(tmp_path, name, codec, pixels):
    frames = np.zeros((2, 32, 32, 4), np.uint8)
    frames[:, :16] = 255
    frames[1, :16, :, :3] = 0
    if codec:
        written(tmp_path / name, frames, codec, pixels)
    else:
        first, second = map(Image.fromarray, frames)
        first.save(tmp_path / name, save_all=True, append_images=[second], disposal=2)
    seen = shown(tmp_path / name)
    np.testing.assert_allclose(seen[:, 24:], 0.5, atol=0.01)
    np.testing.assert_allclose(seen[:, 4, 4, 0], [1, 0], atol=0.02)


def yuv_clip(path, yuv, pixels, **tags):
    """One frame of exactly these Y, U and V."""
    with av.open(str(path), "w") as file:
        stream = file.add_stream("ffv1", 25)
        encoder = stream.codec_context
        encoder.height, encoder.width, encoder.pix_fmt = 16, 16, pixels
        tagged(**tags)(stream)
        frame = av.VideoFrame(16, 16, pixels)
        kind = np.dtype("<u2" if "10" in pixels else "u1")
        for plane, value in zip(frame.planes, yuv, strict=True):
            plane.update(np.full(plane.buffer_size // kind.itemsize, value, kind).tobytes())
        file.mux(stream.encode(frame))
        file.mux(stream.encode())
    return path


@pytest.mark.parametrize(
    ("yuv", "tags", "rgb"),
    [
        ((81, 90, 240), {"colorspace": 6}, (1, 0, 0)),
        ((63, 102, 240), {"colorspace": 1}, (1, 0, 0)),
        ((16, 128, 128), {"color_range": 2}, [16 / 255] * 3),
        ((16, 128, 128), {"color_range": 1}, (0, 0, 0)),
        ((55, 128, 128), {"color_range": 2, "color_trc": 8}, [128 / 255] * 3),
    ],
    ids=["BT.601", "BT.709", "full range", "television's range", "linear light"],
)
def test_colours_follow_the_files_tags(tmp_path, yuv, tags, rgb):
    path = yuv_clip(tmp_path / "a.mkv", yuv, "yuv420p", **tags)
    np.testing.assert_allclose(shown(path)[0, 8, 8], rgb, atol=0.006)


def test_ten_bits_are_kept_and_hdr_is_refused(tmp_path):
    low, high, white = (
        shown(yuv_clip(tmp_path / "a.mkv", (y, 512, 512), "yuv420p10le")).mean()
        for y in (500, 501, 940)
    )
    assert high - low == pytest.approx(1 / 876, rel=0.05)
    assert white == pytest.approx(1, abs=1e-3)
    with pytest.raises(ImageError, match="HDR"):
        shown(yuv_clip(tmp_path / "a.mkv", (500, 512, 512), "yuv420p10le", color_trc=16))


@pytest.mark.parametrize(
    ("name", "codec", "options"),
    [
        ("a.mkv", "libx264", {}),
        ("a.webm", "libvpx", {}),
        ("live.webm", "libvpx", {"live": "1"}),
        ("a.mp4", "libx264", {"movflags": "faststart"}),
        ("fragments.mp4", "libx264", {"movflags": "frag_keyframe+empty_moov"}),
        ("a.avi", "mpeg4", {}),
        ("a.wmv", "wmv2", {}),
        ("a.ogv", "libvpx", {}),
        ("a.mts", "libx264", {}),
        ("a.mpg", "mpeg2video", {}),
        ("a.gif", "gif", {}),
    ],
)
def test_a_cut_file_is_refused(tmp_path, name, codec, options):
    noise = np.random.default_rng(0).integers(0, 256, (20, 48, 48, 3), np.uint8)
    pixels = "rgb8" if codec == "gif" else "yuv420p"
    path = written(tmp_path / name, noise, codec, pixels, **options)
    assert len(shown(path)) == len(video.frame_durations(path)) == 20
    data = path.read_bytes()
    with av.open(str(path)) as file:
        places = [packet.pos for packet in file.demux() if packet.pos]
    cuts = [len(data) // 2 + 1, len(data) * 3 // 4 + 1]
    if name not in ("a.mts", "a.mpg", "live.webm"):  # These state no length.
        cuts.append(places[-1])
    for cut in cuts:
        path.write_bytes(data[:cut])
        for read in (shown, video.frame_durations):
            with pytest.raises(ImageError, match="damaged"):
                read(path)


SCENE = np.random.default_rng(0).integers(0, 128, (64, 96, 3), np.uint8)
PAN = [SCENE[:, 2 * k : 2 * k + 64] for k in range(14)]


@pytest.mark.parametrize("codec", ["libx264", "libx265"])
def test_a_stream_cut_between_packets_is_refused_or_is_the_start_of_the_clip(tmp_path, codec):
    path = written(tmp_path / "a.mts", PAN, codec)
    whole, data, refused = shown(path), path.read_bytes(), 0
    for cut in range(6 * 192, len(data), 192):
        path.write_bytes(data[:cut])
        try:
            frames = shown(path)
        except ImageError:
            refused += 1
        else:
            np.testing.assert_array_equal(frames, whole[: len(frames)])
    assert len(whole) == 14 and refused > 10


@pytest.mark.parametrize("count", [1, 2, 3, 9])
@pytest.mark.parametrize("name", ["a.mts", "a.mpg"])
def test_a_whole_stream_is_not_taken_for_a_cut_one(tmp_path, name, count):
    assert len(shown(written(tmp_path / name, PAN[:count]))) == count


@pytest.mark.parametrize("name", ["a.mts", "a.mpg"])
def test_a_stream_cut_in_its_sound_is_refused(tmp_path, name):
    path = tmp_path / name
    with av.open(str(path), "w") as file:
        pictures, sound = file.add_stream("mpeg2video", 25), file.add_stream("mp2", 48_000)
        pictures.codec_context.height = pictures.codec_context.width = 64
        for array in PAN:
            file.mux(pictures.encode(av.VideoFrame.from_ndarray(array.copy(), format="rgb24")))
        file.mux(pictures.encode())
        silence = av.AudioFrame.from_ndarray(np.zeros((1, 96_000), np.int16), layout="stereo")
        silence.sample_rate, silence.pts = 48_000, 0
        file.mux([*sound.encode(silence), *sound.encode()])
    assert len(shown(path)) == 14
    path.write_bytes(path.read_bytes()[: -40 * 192])
    with pytest.raises(ImageError, match="cut short"):
        shown(path)


def test_a_live_recording_that_ends_before_its_stated_duration_is_refused(tmp_path):
    path = written(tmp_path / "a.webm", PAN * 2, "libvpx", cluster_time_limit="200")
    data = path.read_bytes()
    at = data.index(b"\x18\x53\x80\x67") + 4
    path.write_bytes(data := data[:at] + b"\x01" + b"\xff" * 7 + data[at + 8 :])
    assert len(shown(path)) == 28
    path.write_bytes(data[: data.index(b"\x1f\x43\xb6\x75", len(data) // 3)])
    with pytest.raises(ImageError, match="cut short"):
        shown(path)


@pytest.mark.parametrize("name", ["a.webp", "a.png", "a.flv"])
def test_a_whole_clip_in_another_format_is_not_called_damaged(tmp_path, name):
    if name == "a.flv":
        written(tmp_path / name, GREYS, "flv")
    else:
        first, *rest = map(Image.fromarray, GREYS)
        first.save(tmp_path / name, save_all=True, append_images=rest)
    with pytest.raises(ImageError, match="not supported for clips"):
        list(video.read_frames(tmp_path / name))


def test_a_file_that_is_replaced_gets_its_own_durations(tmp_path):
    for lengths in [40.0, 80.0, 40.0], [80.0, 40.0, 40.0]:
        video.write_video(tmp_path / "clip.mp4", GREYS[:3], durations=lengths)
        video.frame_durations(tmp_path / "clip.mp4").clear()
        assert video.frame_durations(tmp_path / "clip.mp4") == lengths


def test_a_title_that_is_not_utf8_does_no_harm(tmp_path):
    path = tmp_path / "a.avi"
    with av.open(path, "w") as file:
        file.metadata["title"] = "cafXe"
        stream = file.add_stream("mpeg4", 25)
        stream.codec_context.height = stream.codec_context.width = 32
        frame = av.VideoFrame.from_ndarray(np.zeros((32, 32, 3), np.uint8), format="rgb24")
        file.mux([*stream.encode(frame), *stream.encode()])
    content = path.read_bytes()
    assert b"cafXe" in content
    path.write_bytes(content.replace(b"cafXe", b"caf\xe9e"))
    assert [frame.shape for frame in video.read_frames(path)] == [(32, 32, 3)]
