"""What a simulation gives: rates by population name, with their axes and coordinates."""

from __future__ import annotations

import json
import zipfile
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from v1circuits.core.layout import Axis, Layout, Sheet
from v1circuits.errors import DataError, V1CircuitsError, unknown
from v1circuits.runtime.files import PathLike, atomic_write

FORMAT, VERSION = "v1circuits responses", 1


class NotRecorded(V1CircuitsError, KeyError):
    """A population is asked for that the results do not hold."""

    __str__ = Exception.__str__  # KeyError's would quote the message.


class Responses(Mapping[str, np.ndarray]):
    """Each recorded population's rates, as a NumPy array.

    A population on one sheet is on (channel, y, x). One with several scales is on (channel,
    position), and `sheets` splits it. A time course has a time axis before those.

    Attributes
    ----------
    time : the time of each sample in ms, or None for a steady state.
    layouts : each population's `Layout`.
    info : how they were made: the circuit's name and fingerprint, the backend and the settings.
    """

    def __init__(
        self,
        rates: Mapping[str, np.ndarray],
        layouts: Mapping[str, Layout],
        time: np.ndarray | None = None,
        info: Mapping[str, Any] | None = None,
    ) -> None:
        self.time, self.info = time, dict(info or {})
        self.layouts = {name: layouts[name] for name in rates}
        self._lead = () if time is None else (len(time),)
        self._rates = {}
        for name, layout in self.layouts.items():
            space = layout.sheets[0].shape if len(layout.sheets) == 1 else (layout.positions,)
            self._rates[name] = rates[name].reshape(*self._lead, layout.channels, *space)

    def __getitem__(self, name: str) -> np.ndarray:
        if name not in self._rates:
            problem = unknown("population", name, self._rates)
            raise NotRecorded(f"{problem} (only those that were recorded are here)")
        return self._rates[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._rates)

    def __len__(self) -> int:
        return len(self._rates)

    def __repr__(self) -> str:
        shapes = ", ".join(f"{name} {rates.shape}" for name, rates in self.items())
        return f"<Responses: {shapes}>"

    def axes(self, name: str) -> tuple[str, ...]:
        """The names of a population's axes."""
        space = ("y", "x") if self[name].ndim - len(self._lead) == 3 else ("position",)
        return ("time",) * len(self._lead) + ("channel", *space)

    def coords(self, name: str) -> dict[str, np.ndarray]:
        """The time in ms, the channel, and each cell's centre in pixels of the input.

        Where there is a position axis, "scale", "y" and "x" all run along it.
        """
        axes, layout = self.axes(name), self.layouts[name]
        coords = {} if self.time is None else {"time": self.time}
        coords["channel"] = np.arange(layout.channels)
        if "position" not in axes:
            return {**coords, "y": layout.sheets[0].y.centres, "x": layout.sheets[0].x.centres}
        return {
            **coords,
            "scale": np.arange(len(layout.sheets)).repeat(np.diff(layout.starts)),
            "y": np.concatenate([y.centres.repeat(x.size) for y, x in layout.sheets]),
            "x": np.concatenate([np.tile(x.centres, y.size) for y, x in layout.sheets]),
        }

    def flat(self, name: str) -> np.ndarray:
        """Its rates on ([time,] channel, position), however many scales it has."""
        return self[name].reshape(*self._lead, self.layouts[name].channels, -1)

    def sheets(self, name: str) -> list[np.ndarray]:
        """Its rates on ([time,] channel, y, x), for each scale."""
        rates = self.flat(name)
        return self.layouts[name].split(rates)

    def save(self, path: PathLike) -> None:
        """Write an .npz that ``numpy.load`` opens.

        It holds each population under its name, ``NAME.axes``, each coordinate as ``NAME.x`` and so
        on, and ``_header``: JSON with the format's version, `info` and the layouts.
        """
        layouts = {n: [v.channels, v.sheets, v.field] for n, v in self.layouts.items()}
        header = {"format": FORMAT, "version": VERSION, "info": self.info, "layouts": layouts}
        arrays = {"_header": np.array(json.dumps(header, default=lambda number: number.item()))}
        for name, rates in self.items():
            arrays |= {name: rates, f"{name}.axes": np.array(self.axes(name))}
            arrays |= {f"{name}.{axis}": values for axis, values in self.coords(name).items()}
        # Not numpy.savez, whose own arguments would clash with a population called "file".
        with atomic_write(path) as file, zipfile.ZipFile(file, "w") as archive:
            for key, array in arrays.items():
                with archive.open(f"{key}.npy", "w", force_zip64=True) as member:
                    np.save(member, array, allow_pickle=False)

    @classmethod
    def load(cls, path: PathLike) -> Responses:
        """Read what `save` wrote."""
        with open(Path(path).expanduser(), "rb") as file:
            try:
                arrays = np.load(file, allow_pickle=False)
                header = json.loads(arrays["_header"].item())
                if (header["format"], header["version"]) == (FORMAT, VERSION):
                    layouts = {
                        name: Layout(n, tuple(Sheet(Axis(*y), Axis(*x)) for y, x in on), (*field,))
                        for name, (n, on, field) in header["layouts"].items()
                    }
                    time = arrays.get(f"{next(iter(layouts))}.time")
                    return cls({n: arrays[n] for n in layouts}, layouts, time, header["info"])
            except (ValueError, LookupError, TypeError, EOFError, zipfile.BadZipFile):
                raise DataError(f"{path} is damaged, or is not a file of responses") from None
        raise DataError(
            f"{path} holds {header['format']!r} version {header['version']}, but this reads "
            f"{FORMAT!r} version {VERSION}: update v1circuits"
        )


class Sweep(dict[str, np.ndarray]):
    """Rates by population name, each on (stimulus, [time,] cell). `time` is in ms, or None."""

    def __init__(self, rates: Mapping[str, np.ndarray], time: np.ndarray | None = None) -> None:
        super().__init__(rates)
        self.time = time
