"""One cell's full set of curves, their measures, and their file."""

from __future__ import annotations

import math
import zipfile
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from v1circuits.analysis.tuning import measures
from v1circuits.analysis.tuning.curves import Curve, ReceptiveField, unit_of
from v1circuits.analysis.tuning.site import Site
from v1circuits.errors import DataError
from v1circuits.runtime.files import PathLike, atomic_write

if TYPE_CHECKING:
    import pandas as pd
    import xarray as xr

FORMAT_VERSION = 2
#: What a file holds beside its groups.
FIELDS = ("circuit", "backend", "kind", "baseline", "harmonic", "hertz")
#: The stimulus's setting whose unit each measure has. The others have none, or a response's.
_LIKE = {
    "preferred_orientation": "orientation",
    "half_bandwidth": "orientation",
    "half_bandwidth_low": "orientation",
    "preferred_direction": "direction",
    "preferred_frequency": "frequency",
    "preferred_hertz": "hertz",
    "cutoff_hertz": "hertz",
    "summation_diameter": "diameter",
    "preferred_phase_disparity": "phase",
    "preferred_disparity": "disparity",
    "preferred_hue": "hue",
    "orientation_shift": "orientation",
    "orientation": "orientation",
    "frequency": "frequency",
    "phase": "phase",
    "diameter": "diameter",
}


@dataclass(frozen=True, eq=False)
class Tuning:
    """What `measure_tuning` found.

    Attributes
    ----------
    circuit : str
        The circuit's name.
    site : Site
        Which cell was recorded, and where on the screen it looks.
    backend : str
        What ran it.
    kind : {"simple", "complex"}
        What the cell is wired to be, and so what F1/F0 should show.
    baseline : float
        Its rate before a blank screen, which has been taken off every response.
    preferred : dict of str to float
        The "orientation", "frequency" and "phase" of its best grating, in `units`. Each is NaN if
        the cell has no preference in it.
    harmonic : {"F0", "F1"}
        What its curves to drifting gratings hold: F1 for a nearly linear cell.
    curves : dict of str to Curve
        By name, such as "orientation", "direction" and "contrast".
    receptive_field : ReceptiveField
        Its responses to bright and dark spots.
    hertz : float
        The rate at which gratings drifted. 0 is the limit of slow drift.
    conditions : dict of str to float or str
        Whichever of "duration", "eye", "colour", "adapt" and "adapt_angle" it was recorded with,
        and the gratings' "diameter" if they did not fill the screen.
    """

    circuit: str
    site: Site
    backend: str
    kind: str
    baseline: float
    preferred: dict[str, float]
    harmonic: str
    curves: dict[str, Curve]
    receptive_field: ReceptiveField
    hertz: float = 0.0
    conditions: dict[str, Any] = field(default_factory=dict)

    @property
    def label(self) -> str:
        """The circuit's name, and the population's where that differs."""
        name = self.site.population
        return name if name == self.circuit else f"{self.circuit} {name}"

    @cached_property
    def contrast_fit(self) -> measures.NakaRushton:
        """The Naka–Rushton fit to the contrast curve."""
        return measures.fit_naka_rushton(*self._points("contrast"))

    @cached_property
    def measures(self) -> dict[str, float]:
        """Its measures by name: NaN where a curve gives none, and absent if it was not run."""
        m, curves = measures, self.curves
        high, low = self._points("orientation"), self._points("orientation_low")
        found = {
            "preferred_orientation": m.preferred_orientation(*high),
            "circular_variance": m.circular_variance(*high),
            "circular_variance_low": m.circular_variance(*low),
            "shape_change": m.shape_change(high[1], low[1]),
            "half_bandwidth": m.half_bandwidth(*high),
            "half_bandwidth_low": m.half_bandwidth(*low),
            "orthogonal_ratio": m.orthogonal_ratio(*high),
            "preferred_frequency": m.peak_frequency(*self._points("frequency")),
            "octave_bandwidth": m.octave_bandwidth(*self._points("frequency")),
            **self.contrast_fit._asdict(),
            "plaid_ratio": m.plaid_ratio(*(curves[n].responses[-1] for n in ("test", "plaid"))),
            "surround_index": m.surround_index(*self._points("size")),
            "summation_diameter": m.summation_diameter(*self._points("size")),
            "modulation_ratio": m.modulation_ratio(curves.get("drift", curves["phase"]).responses),
        }
        if math.isnan(self.preferred["orientation"]):
            found["preferred_orientation"] = math.nan
        if "onset" in curves:
            found["transient_ratio"] = m.transient_ratio(curves["onset"].responses)
        return found | self._in_time() | self._of_eyes_and_colour() | self._adapted()

    def _in_time(self) -> dict[str, float]:
        found = {}
        if "direction" in self.curves:
            directions, responses = self._points("direction")
            index = found["direction_index"] = measures.direction_index(directions, responses)
            best = float(directions[responses.argmax()])
            found["preferred_direction"] = best if index >= measures.FLAT else math.nan
        if "temporal_frequency" in self.curves:
            points = self._points("temporal_frequency")
            found["preferred_hertz"] = measures.peak_frequency(*points)
            found["cutoff_hertz"] = measures.cutoff_frequency(*points)
        return found

    def _of_eyes_and_colour(self) -> dict[str, float]:
        found = {}
        if "phase_disparity" in self.curves:
            phase, depth = measures.circular_tuning(*self._points("phase_disparity"))
            found["preferred_phase_disparity"] = 180 - (180 - phase) % 360
            found["binocular_interaction"] = depth
        if "disparity" in self.curves:
            # The curve spans one period of the grating.
            values, responses = self._points("disparity")
            period = len(values) * (values[1] - values[0])
            phase = measures.circular_tuning(360 * values / period, responses)[0]
            found["preferred_disparity"] = float((0.5 - (0.5 - phase / 360) % 1) * period)
        if "colour" in self.curves:
            hues, responses = self._points("colour")
            found["preferred_hue"] = measures.circular_tuning(hues, responses, 180)[0]
        if "colour" in self.curves and "colour" not in self.conditions:
            colour, grey = (max(self._points(n)[1].max(), 0) for n in ("colour", "frequency"))
            found["colour_index"] = float(colour / (colour + grey)) if colour + grey else math.nan
        return found

    def _adapted(self) -> dict[str, float]:
        if "contrast_adapted" not in self.curves:
            return {}
        before, after = (self._points(f"contrast_{state}")[1] for state in ("control", "adapted"))
        first, last = (
            measures.preferred_orientation(*self._points(f"orientation_{state}"))
            for state in ("control", "adapted")
        )
        return {
            "adaptation_ratio": measures.plaid_ratio(before[-1], after[-1]),
            "orientation_shift": (last - first + 90) % 180 - 90,
        }

    @property
    def units(self) -> dict[str, str]:
        """The unit of each of its `measures`, `preferred` values and `conditions` that has one."""
        degrees = self.site.pixels_per_degree is not None
        names = [*self.measures, *self.preferred, *self.conditions]
        units = {name: unit_of(_LIKE.get(name, ""), degrees) for name in names}
        units |= dict.fromkeys(("r_max", "baseline"), self.curves["contrast"].response_unit)
        return {
            name: unit for name, unit in (units | {"octave_bandwidth": "octaves"}).items() if unit
        }

    def to_pandas(self) -> pd.DataFrame:
        """Give all of its curves as one long table.

        Returns
        -------
        pandas.DataFrame
            A row for each point, with the columns "curve", "parameter", "value", "unit",
            "response", "modulation" and "response_unit".
        """
        import pandas as pd

        tables = [
            curve.to_pandas()
            .rename(columns={curve.parameter: "value"})
            .assign(curve=name, parameter=curve.parameter)
            for name, curve in self.curves.items()
        ]
        columns = ["curve", "parameter", "value", "unit", "response", "modulation", "response_unit"]
        return pd.concat(tables, ignore_index=True)[columns]

    def to_xarray(self) -> xr.DataTree:
        """Give its curves and its receptive field as a tree of labelled arrays.

        Returns
        -------
        xarray.DataTree
            A node for each, by name. The root holds the measures, each with its ``units``.
        """
        import xarray as xr

        units = {name: {"units": unit} for name, unit in self.units.items()}
        numbers = {name: ((), value, units.get(name)) for name, value in self.measures.items()}
        attributes = {name: getattr(self, name) for name in FIELDS} | self.conditions
        root = xr.Dataset(numbers, attrs={**attributes, "population": self.site.population})
        parts: dict[str, Any] = {**self.curves, "receptive_field": self.receptive_field}
        return xr.DataTree.from_dict({"/": root, **{n: p.to_xarray() for n, p in parts.items()}})

    def save(self, path: PathLike) -> None:
        """Write it for `load` or `numpy.load`, as "contrast/values" and so on.

        Parameters
        ----------
        path : path
            The ``.npz`` file, which is written whole or not at all.
        """
        groups: dict[str, Any] = {name: curve._asdict() for name, curve in self.curves.items()}
        groups["receptive_field"] = self.receptive_field._asdict()
        groups |= {"site": {**self.site._asdict(), "labels": None}, "labels": self.site.labels}
        groups |= {name: getattr(self, name) for name in ("preferred", "measures", "units")}
        groups["conditions"] = self.conditions
        arrays = {
            f"{g}/{k}": v for g, own in groups.items() for k, v in own.items() if v is not None
        }
        arrays |= {name: getattr(self, name) for name in FIELDS}
        with atomic_write(path) as file:
            np.savez(file, version=FORMAT_VERSION, **arrays)

    @classmethod
    def load(cls, path: PathLike) -> Tuning:
        """Open a file that `save` wrote. Its measures are found again from its curves.

        Parameters
        ----------
        path : path
            Of format version 1 or 2. The curves of version 1 are in pixels, at 0 Hz.

        Returns
        -------
        Tuning
        """
        groups: dict[str, dict[str, Any]] = {}
        try:
            with open(path, "rb") as stream, np.load(stream) as file:
                for key, array in file.items():
                    group, _, name = key.rpartition("/")
                    groups.setdefault(group, {})[name] = array if array.ndim else array.item()
            fields, site, spots = groups.pop(""), groups.pop("site"), groups.pop("receptive_field")
            version = fields.pop("version")
        except (KeyError, ValueError, TypeError, EOFError, zipfile.BadZipFile):
            raise DataError(f"{path} is not a whole file of tuning curves") from None
        if version > FORMAT_VERSION:
            raise DataError(f"{path} has format version {version}: upgrade v1circuits to open it")
        site |= {name: tuple(site[name].tolist()) for name in ("position", "centre")}
        curves = {
            name: Curve(**{"unit": unit_of(own["parameter"], False), **own})
            for name, own in groups.items()
            if "responses" in own
        }
        return cls(
            site=Site(**site, labels=groups.get("labels", {})),
            preferred=groups["preferred"],
            curves=curves,
            receptive_field=ReceptiveField(**spots),
            conditions=groups.get("conditions", {}),
            **fields,
        )

    def _points(self, name: str) -> tuple[np.ndarray, np.ndarray]:
        return self.curves[name].values, self.curves[name].responses
