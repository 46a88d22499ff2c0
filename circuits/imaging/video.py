"""Read and write video a frame at a time. Video files need the `video` extra, which is PyAV."""

import os
import re
import struct
from collections.abc import Generator, Iterable, Iterator, Sequence
from contextlib import suppress
from fractions import Fraction
from functools import lru_cache, partial
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np
from PIL import Image

from v1circuits.errors import ImageError, LimitError
from v1circuits.imaging.containers import is_cut, is_open_ended, states_duration
from v1circuits.imaging.display import Display
from v1circuits.imaging.endings import Ending
from v1circuits.imaging.images import MAX_PIXELS, ImageSource, find_images
from v1circuits.imaging.listing import visible_entries
from v1circuits.runtime.files import PathLike, atomic_write, file_digest

MAX_FRAMES = 200_000  # Nearly two hours at 30 a second.
DEFAULT_RATE = Fraction(25)
_TICK = Fraction(1, 90_000)  # Of a second. The frames of every usual rate last a whole number.
_ATTACHED_PICTURE = 0x400

SUFFIXES = frozenset(
    {".mp4", ".m4v", ".mov", ".avi", ".mkv", ".webm", ".mpg", ".mpeg", ".wmv", ".ogv", ".mts"}
)
# Containers only. A playlist saved under a video's name would have FFmpeg open other addresses.
_CONTAINERS = "mov,avi,matroska,mpeg,mpegvideo,mpegts,asf,ogg,gif"
_SUPPORTED = "MP4, MOV, AVI, MKV, WebM, MPEG, MTS, WMV, Ogg or GIF"
_UNSUPPORTED = {"WebP": rb"RIFF....WEBP", "PNG or APNG": rb"\x89PNG", "FLV": rb"FLV\x01"}


def is_video(path: PathLike) -> bool:
    """Whether a path names a video file or an animated GIF."""
    path = Path(path).expanduser()
    suffix = path.suffix.lower()
    if suffix == ".gif":
        try:
            with Image.open(path) as image:
                # An animation that was cut after one frame is no still.
                cut = "duration" in image.info and is_cut(path, "gif")
                return cut or getattr(image, "is_animated", False)
        except (OSError, IndexError, struct.error, Image.DecompressionBombError):
            return False  # load_image says what is wrong with it.
    return suffix in SUFFIXES and not os.path.isdir(path)


def read_frames(source: Any) -> Generator[ImageSource, None, None]:
    """Give the frames of a clip in order, each as something that `load_image` reads.

    The source is a video file, a folder of frames (frame2 comes before frame10), an array on
    (t, y, x) or (t, y, x, RGB), or any iterable of images.
    """
    if isinstance(source, str | os.PathLike):
        path = Path(source).expanduser()
        source = _frame_files(path) if path.is_dir() else _decode(path)
    elif not isinstance(source, Iterable) or getattr(source, "ndim", 3) < 3:
        raise ImageError("a clip is a video file, a folder of frames, or a sequence of images")
    if hasattr(source, "__len__"):
        _check_length(len(source))
    count = 0
    for count, frame in enumerate(source, 1):
        _check_length(count)
        yield frame
    if count == 0:
        raise ImageError("the clip has no frames")


def frame_durations(path: PathLike) -> list[float]:
    """How long a player shows each frame of `read_frames(path)`, in ms.

    A folder of frames has the default rate.
    """
    path = Path(path).expanduser()
    if path.is_dir():
        return [float(1000 / DEFAULT_RATE)] * len(_frame_files(path))
    digest = None
    with suppress(OSError):  # `_open` says what is wrong.
        digest = file_digest(path) if path.is_file() else None
    return list(_durations(path, digest or object()))


@lru_cache(maxsize=16)
def _durations(path: Path, _content: object) -> tuple[float, ...]:
    """Kept by the file's content, since a clip's maps and its overlay both need them."""
    # Frames, not packets: a packet may hold half a frame, or one that an edit hides.
    with _open(path) as container:
        stream = _pictures(container)
        # AVI has no times of showing, so players take those of decoding.
        stamp = "dts" if container.format.name == "avi" else "pts"
        rate = stream.guessed_rate if stamp == "pts" else None
        usual = 1 / (rate or stream.average_rate or DEFAULT_RATE)
        tick, lengths, starts = stream.time_base, {}, []
        for packet, frames in _packets(container, path):
            if stamp == "pts" and packet.pts is not None:
                lengths[packet.pts] = packet.duration
            starts += [getattr(frame, stamp) for frame in frames]
            _check_length(len(starts))
    if not starts:
        raise ImageError(f"{path} has no frames")
    seconds = []
    for start, end in zip(starts, [*starts[1:], None], strict=True):
        if start is not None and end is not None and end > start:
            seconds.append((end - start) * tick)
        else:
            seconds.append((lengths.get(start) or 0) * tick or usual)
    return tuple(float(1000 * length) for length in seconds)


def write_video(
    path: PathLike,
    frames: Iterable[np.ndarray],
    rate: float | Fraction = DEFAULT_RATE,
    durations: Sequence[float] | None = None,
) -> None:
    """Write uint8 RGB frames as H.264 in MP4. An odd side gains a pixel, as players require.

    `durations` gives each frame its own length in ms, in place of `rate`.
    """
    av = require_av()
    if durations is not None:
        rate = 1000 / float(np.median(durations))
    # With no B-frames, the file's length is the sum of its frames'.
    options = {"crf": "18", "preset": "veryfast", "bf": "0"}
    with atomic_write(path) as file, av.open(file, "w", format="mp4") as container:
        stream = container.add_stream("libx264", Fraction(rate).limit_denominator(1001), options)
        encoder = stream.codec_context
        encoder.pix_fmt, encoder.time_base, stream.time_base = "yuv420p", _TICK, _TICK
        # BT.601 in television's range, as PyAV converts. Untold, players guess by the size.
        encoder.colorspace, encoder.color_range = 6, 1
        now = 0.0
        lengths: dict[int, int] = {}

        def send(frame: Any) -> None:
            for packet in stream.encode(frame):
                packet.duration = lengths.pop(packet.pts)
                container.mux(packet)

        for number, pixels in enumerate(frames):
            padding = [(0, pixels.shape[0] % 2), (0, pixels.shape[1] % 2), (0, 0)]
            frame = av.VideoFrame.from_ndarray(np.pad(pixels, padding, "edge"), format="rgb24")
            if number == 0:
                encoder.height, encoder.width = frame.height, frame.width
            frame.pts, frame.time_base = round(now), _TICK
            now += max(1, (1 / rate if durations is None else durations[number] / 1000) / _TICK)
            lengths[frame.pts] = round(now) - frame.pts
            send(frame)
        send(None)


def require_av() -> ModuleType:
    """Import PyAV, or say how to get it."""
    try:
        import av
    except ImportError:
        raise ImageError('video files need PyAV: pip install "v1circuits[video]"') from None
    return av


def _check_length(count: int) -> None:
    if count > MAX_FRAMES:
        raise LimitError(f"the clip is past the limit of {MAX_FRAMES:,} frames: cut it into parts")


def _frame_files(folder: Path) -> list[Path]:
    files = find_images(folder)
    if len({file.parent for file in files}) > 1:
        inner = next(entry.name for entry in visible_entries(folder) if entry.is_dir())
        raise ImageError(f"{folder} holds folders, such as {inner}: give one folder for each clip")
    return files


def _open(path: Path) -> Any:
    av = require_av()
    if not path.is_file():
        raise ImageError(f"{path}: no such file or folder")
    # An absolute path cannot be taken for a URL.
    opened = partial(
        av.open, str(path.resolve()), container_options={"format_whitelist": _CONTAINERS}
    )
    try:
        try:
            container = opened()
        except UnicodeDecodeError:  # Before 19, PyAV must be told to pass tags that are not UTF-8.
            container = opened(metadata_errors="replace")
    except av.FFmpegError:
        raise _unopened(path) from None
    if _pictures(container) is None:
        container.close()
        raise ImageError(f"{path} has no pictures in it: give a video")
    if is_cut(path, container.format.name):
        container.close()
        raise _damaged(path)
    return container


def _unopened(path: Path) -> ImageError:
    head = b""
    with suppress(OSError), open(path, "rb") as file:
        head = file.read(12)
    for name, signature in _UNSUPPORTED.items():
        if re.match(signature, head, re.DOTALL):
            return ImageError(
                f"{path} is {name}, which is not supported for clips: "
                f"give a folder of its frames, or convert it to {_SUPPORTED}"
            )
    return ImageError(
        f"{path} is empty, damaged or not a video in a supported format: give {_SUPPORTED}"
    )


def _pictures(container: Any) -> Any:
    """The first video stream that is not a cover."""
    for stream in container.streams.video:
        if not getattr(stream.disposition, "value", stream.disposition) & _ATTACHED_PICTURE:
            return stream
    return None


def _damaged(path: Path) -> ImageError:
    return ImageError(f"{path} is damaged or cut short: replace it")


def _packets(container: Any, path: Path) -> Iterator[tuple[Any, list[Any]]]:
    """Give each packet of the pictures, with the frames that it completes."""
    av, stream = require_av(), _pictures(container)
    decoder = stream.codec_context
    if decoder is None:
        raise ImageError(f"{path} is in a codec that PyAV cannot decode: export it as H.264")
    _check_length(stream.frames)
    if decoder.width * decoder.height > MAX_PIXELS:
        raise LimitError(f"{path} is past the limit of {MAX_PIXELS:,} pixels: scale it down")
    tags = {key.lower(): value for key, value in stream.metadata.items()}
    if tags.get("alpha_mode") == "1" and decoder.name in ("vp8", "vp9"):
        # FFmpeg's own decoders drop WebM's transparency.
        decoder = av.CodecContext.create("libvpx" if decoder.name == "vp8" else "libvpx-vp9", "r")
    ending, kind = None, container.format.name
    if is_open_ended(path, kind):
        stated = states_duration(path, kind) and container.duration
        ending = Ending(av, stream, stated / av.time_base if stated else None)
    try:
        # A stated duration is that of the longest stream, which may be the sound.
        for packet in container.demux() if ending and stated else container.demux(stream):
            frames = decoder.decode(packet) if packet.stream is stream else []
            if ending:
                ending.note(packet, frames)
            if packet.is_corrupt or any(frame.is_corrupt for frame in frames):
                raise _damaged(path)
            if packet.stream is stream:
                yield packet, frames
        if ending and ending.is_cut():
            raise _damaged(path)
    except av.FFmpegError:
        raise _damaged(path) from None


def _decode(path: Path) -> Iterator[np.ndarray]:
    with _open(path) as container:
        display = None
        for _, frames in _packets(container, path):
            display = display or Display(_pictures(container), str(path))
            yield from map(display, frames)
