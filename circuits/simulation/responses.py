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
    """Each recorded population's rates, as a mapping from its name to a NumPy array.

    A population on one sheet is on (channel, y, x). One with several scales is on (channel,
    position), and `sheets` splits it. A time course has a time axis before those.

    Parameters
    ----------
    rates : mapping of str to ndarray
        Each population's rates, on ([time,] channel, position).
    layouts : mapping of str to Layout
        Where each population's cells lie.
    time : ndarray, shape (time,), optional
        The time of each sample, in ms.
    info : mapping, optional
        How the rates were made.

    Attributes
    ----------
    time : ndarray or None
        The time of each sample in ms, or None for a steady state.
    layouts : dict of str to Layout
        Each recorded population's layout.
    info : dict
        The circuit's name and fingerprint, the backend and the settings.

    Examples
    --------
    >>> import v1circuits as vc
    >>> responses = vc.simulate("llr", np.zeros((20, 30)), "fast")
    >>> responses["llr"].shape, responses.axes("llr")
    ((4, 10, 20), ('channel', 'y', 'x'))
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
        """Name the axes of a population's rates.

        Parameters
        ----------
        name : str
            A recorded population.

        Returns
        -------
        tuple of str
            "time" for a time course, "channel", and then either "y" and "x" or "position".
        """
        space = ("y", "x") if self[name].ndim - len(self._lead) == 3 else ("position",)
        return ("time",) * len(self._lead) + ("channel", *space)

    def coords(self, name: str) -> dict[str, np.ndarray]:
        """Give the coordinates along a population's axes.

        Parameters
        ----------
        name : str
            A recorded population.

        Returns
        -------
        dict of str to ndarray
            "time" in ms for a time course, "channel", and each cell's centre as "y" and "x", in
            pixels of the input. Where there is a position axis, "scale", "y" and "x" all run along
            it.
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
        """Give a population's rates with one axis of space, however many scales it has.

        Parameters
        ----------
        name : str
            A recorded population.

        Returns
        -------
        ndarray, shape ([time,] channel, position)
            Each scale in turn, row by row.
        """
        return self[name].reshape(*self._lead, self.layouts[name].channels, -1)

    def sheets(self, name: str) -> list[np.ndarray]:
        """Split a population's rates by scale.

        Parameters
        ----------
        name : str
            A recorded population.

        Returns
        -------
        list of ndarray
            For each scale, its rates on ([time,] channel, y, x).
        """
        rates = self.flat(name)
        return self.layouts[name].split(rates)

    def save(self, path: PathLike) -> None:
        """Write an ``.npz`` file that ``numpy.load`` opens.

        It holds each population under its name, ``NAME.axes``, each coordinate as ``NAME.x`` and so
        on, and ``_header``: JSON with the format's version, `info` and the layouts.

        Parameters
        ----------
        path : str or path-like
            It is written whole or not at all, and replaces any file of that name.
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
        """Read what `save` wrote.

        Parameters
        ----------
        path : str or path-like
            The ``.npz`` file.

        Returns
        -------
        Responses
            The rates, with their times, layouts and `info`.
        """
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
    """What `sweep` gives: a dict of rates by population name.

    Parameters
    ----------
    rates : mapping of str to ndarray
        Each population's rates, on (stimulus, [time,] cell).
    time : ndarray, shape (time,), optional
        The time of each sample, in ms.
    seed : int, optional
        That of the noise.

    Attributes
    ----------
    time : ndarray or None
        The time of each sample in ms, or None for steady states.
    seed : int or None
        The seed that repeats its noise.
    """

    def __init__(
        self,
        rates: Mapping[str, np.ndarray],
        time: np.ndarray | None = None,
        seed: int | None = None,
    ) -> None:
        super().__init__(rates)
        self.time, self.seed = time, seed
