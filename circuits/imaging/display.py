"""Show a decoded video frame as a player does: its colours, its pixels' shape and its turn."""

import struct
from typing import Any

import numpy as np
from PIL import Image

from v1circuits.errors import ImageError, LimitError
from v1circuits.imaging.images import MAX_PIXELS, load_image
from v1circuits.imaging.srgb import array_in_srgb, coded_profile

_FULL_RANGE = 2  # FFmpeg's code


class Display:
    """Turns the frames of one PyAV stream into arrays that `load_image` reads."""

    def __init__(self, stream: Any, name: str) -> None:
        context = stream.codec_context
        self._name, self._aspect = name, stream.sample_aspect_ratio or 1
        self._profile = coded_profile(context.color_primaries, context.color_trc, name)
        self._graphs: dict[tuple[Any, ...], Any] = {}

    def __call__(self, frame: Any) -> np.ndarray:
        from av.sidedata.sidedata import SideDataContainer

        # `frame.side_data` would tie each frame into a cycle, and so keep its memory.
        extras: Any = SideDataContainer(frame)  # type: ignore[call-arg]
        icc, matrix = extras.get("ICC_PROFILE"), extras.get("DISPLAYMATRIX")
        pixels = self._rgb(frame)
        profile = self._profile if icc is None else bytes(icc)
        if profile:
            white = 255 if pixels.dtype == np.uint8 else 1
            pixels = array_in_srgb(np.divide(pixels, white, dtype=np.float32), profile, self._name)
        if self._aspect != 1:
            pixels = self._with_square_pixels(pixels)
        return pixels if matrix is None else self._turned(pixels, bytes(matrix))

    def _rgb(self, frame: Any) -> np.ndarray:
        """RGB, or RGBA if any of it is transparent. Past 8 bits it is in floats on 0..1."""
        parts = frame.format.components
        bits = max(part.bits for part in parts)
        alpha = frame.format.has_palette or len(parts) in (2, 4)
        pixels = self._converted(frame, bits > 8, alpha)
        if bits > 8:
            # FFmpeg widens all but RGB by a shift, which leaves white short of 65,535.
            full = 65535 if frame.format.is_rgb else 2**16 - 2 ** max(16 - bits, 0)
            studio = not frame.format.is_rgb and len(parts) > 2 and frame.color_range != _FULL_RANGE
            white = [255 * 256 if studio else full] * 3 + [full] * alpha
            pixels = np.divide(pixels, white, dtype=np.float32).clip(0, 1)
        opaque = alpha and pixels[..., 3].min() == (1 if bits > 8 else 255)
        return pixels[..., :3] if opaque else pixels

    def _converted(self, frame: Any, deep: bool, alpha: bool) -> np.ndarray:
        """Filters heed a frame's matrix and range in every PyAV, which `reformat` does not."""
        from av.filter import Graph

        key = frame.width, frame.height, frame.format.name, frame.colorspace, frame.color_range
        if key not in self._graphs:
            graph = Graph()
            source = "video_size={}x{}:pix_fmt={}:colorspace={}:range={}:time_base=1".format(*key)
            layout = (("rgb24", "rgba"), ("rgb48le", "rgba64le"))[deep][alpha]
            graph.link_nodes(
                graph.add("buffer", source),
                graph.add("scale", "flags=bicubic+accurate_rnd+full_chroma_int"),
                graph.add("format", layout),
                graph.add("buffersink"),
            ).configure()
            self._graphs = {key: graph}
        self._graphs[key].push(frame)
        return self._graphs[key].pull().to_ndarray()

    def _with_square_pixels(self, pixels: np.ndarray) -> np.ndarray:
        """Stretch one side, so that no detail is lost."""
        height, width = pixels.shape[:2]
        size = round(width * max(self._aspect, 1)), round(height / min(self._aspect, 1))
        if size[0] * size[1] > MAX_PIXELS:
            raise LimitError(f"{self._name} is shown past the limit of {MAX_PIXELS:,} pixels")
        planes = load_image(pixels, colour=True).transpose(2, 0, 1)
        wide = [Image.fromarray(plane).resize(size, Image.Resampling.BICUBIC) for plane in planes]
        return np.dstack([np.asarray(plane) for plane in wide]).clip(0, 1)

    def _turned(self, pixels: np.ndarray, matrix: bytes) -> np.ndarray:
        """Phones store the sensor's picture, with a matrix that turns or mirrors it."""
        # The stored (x, y) is shown at (ax + cy, bx + dy).
        a, b, _, c, d = struct.unpack_from("5i", matrix)
        if abs(b) > abs(a):
            pixels, a, b, c, d = pixels.swapaxes(0, 1), c, d, a, b
        if max(abs(b), abs(c)) > 0.01 * max(abs(a), abs(d)):
            raise ImageError(f"{self._name} is to be shown at a slant: export it upright")
        return pixels[:: -1 if d < 0 else 1, :: -1 if a < 0 else 1]
