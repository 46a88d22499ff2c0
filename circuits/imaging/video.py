"""Read and write video a frame at a time. Video files need the `video` extra, which is PyAV."""

import os
from collections.abc import Generator, Iterable, Iterator
from fractions import Fraction
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np
from PIL import Image

from v1circuits.errors import ImageError, LimitError
from v1circuits.imaging.images import MAX_PIXELS, ImageSource, find_images
from v1circuits.imaging.listing import visible_entries
from v1circuits.runtime.files import PathLike, atomic_write

MAX_FRAMES = 200_000  # Nearly two hours at 30 a second.
DEFAULT_RATE = Fraction(25)

SUFFIXES = frozenset(
    {".mp4", ".m4v", ".mov", ".avi", ".mkv", ".webm", ".mpg", ".mpeg", ".wmv", ".ogv", ".mts"}
)
# Containers only. A playlist saved under a video's name would have FFmpeg open other addresses.
_CONTAINERS = "mov,avi,matroska,mpeg,mpegvideo,mpegts,asf,ogg,gif"


def is_video(path: PathLike) -> bool:
    """Whether a path names a video file or an animated GIF."""
    suffix = Path(path).suffix.lower()
    if suffix == ".gif":
        try:
            with Image.open(path) as image:
                return getattr(image, "is_animated", False)
        except (OSError, Image.DecompressionBombError):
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


def frame_rate(path: PathLike) -> Fraction:
    """A video file's mean frames a second. A folder of frames has the default rate."""
    if os.path.isdir(path):
        return DEFAULT_RATE
    with _open(Path(path)) as container:
        stream = container.streams.video[0]
        return stream.average_rate or stream.guessed_rate or DEFAULT_RATE


def frame_durations(path: PathLike) -> list[float]:
    """How long a player shows each frame of `read_frames(path)`, in ms.

    A folder of frames has the default rate.
    """
    path = Path(path).expanduser()
    if path.is_dir():
        return [float(1000 / DEFAULT_RATE)] * len(_frame_files(path))
    # Frames, not packets: a packet may hold half a frame, or one that an edit hides.
    with _open(path) as container:
        stream = container.streams.video[0]
        usual = 1 / (stream.guessed_rate or stream.average_rate or DEFAULT_RATE)
        tick, lengths, starts = stream.time_base, {}, []
        for packet, frames in _packets(container, path):
            lengths[packet.pts] = packet.duration
            starts += [frame.pts for frame in frames]
            _check_length(len(starts))
        if container.format.name == "avi" and None not in starts:
            starts.sort()  # AVI stamps frames in the order in which they are stored.
    if not starts:
        raise ImageError(f"{path} has no frames")
    seconds = []
    for start, end in zip(starts, [*starts[1:], None], strict=True):
        if start is not None and end is not None and end > start:
            seconds.append((end - start) * tick)
        else:
            seconds.append((lengths.get(start) or 0) * tick or usual)
    return [float(1000 * length) for length in seconds]


def write_video(
    path: PathLike, frames: Iterable[np.ndarray], rate: float | Fraction = DEFAULT_RATE
) -> None:
    """Write uint8 RGB frames as H.264 in MP4. An odd side gains a pixel, as players require."""
    av = require_av()
    with atomic_write(path) as file, av.open(file, "w", format="mp4") as container:
        stream = container.add_stream(
            "libx264", Fraction(rate).limit_denominator(1001), {"crf": "18", "preset": "veryfast"}
        )
        stream.pix_fmt = "yuv420p"
        for number, frame in enumerate(frames):
            even = np.pad(frame, [(0, frame.shape[0] % 2), (0, frame.shape[1] % 2), (0, 0)], "edge")
            if number == 0:
                stream.height, stream.width = even.shape[:2]
            container.mux(stream.encode(av.VideoFrame.from_ndarray(even, format="rgb24")))
        container.mux(stream.encode())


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
    try:
        # An absolute path cannot be taken for a URL.
        container = av.open(
            str(path.resolve()),
            container_options={"format_whitelist": _CONTAINERS},
            metadata_errors="replace",
        )
    except av.FFmpegError:
        raise ImageError(f"{path} is empty, damaged or not a video: replace it") from None
    if not container.streams.video:
        container.close()
        raise ImageError(f"{path} has no pictures in it: give a video")
    return container


def _packets(container: Any, path: Path) -> Iterator[tuple[Any, list[Any]]]:
    """Give each packet of the pictures, with the frames that it completes."""
    damaged = ImageError(f"{path} is damaged or cut short: replace it")
    stream = container.streams.video[0]
    _check_length(stream.frames)
    if stream.width * stream.height > MAX_PIXELS:
        raise LimitError(f"{path} is past the limit of {MAX_PIXELS:,} pixels: scale it down")
    try:
        for packet in container.demux(stream):
            if packet.is_corrupt:
                raise damaged
            yield packet, packet.decode()
    except require_av().FFmpegError:
        raise damaged from None


def _decode(path: Path) -> Iterator[np.ndarray]:
    with _open(path) as container:
        for _, frames in _packets(container, path):
            for frame in frames:
                # Phones store the sensor's picture, with a tag that turns it upright.
                yield np.rot90(frame.to_ndarray(format="rgb24"), round(frame.rotation / 90))
