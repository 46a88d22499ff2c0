"""What cells prefer, as a table that names its units."""

from __future__ import annotations

import math
from collections.abc import Sequence

from v1circuits.analysis.reporting.tables import markdown_table
from v1circuits.analysis.tuning.result import Tuning

#: The measures that the scorecard leaves out, and the best grating's orientation.
_ROWS = {
    "orientation": "Orientation",
    "preferred_frequency": "Spatial frequency",
    "octave_bandwidth": "Its bandwidth",
    "diameter": "Gratings shown in a disc of",
    "summation_diameter": "Summation diameter",
    "r_max": "Saturated response",
    "preferred_direction": "Direction",
    "direction_index": "Direction index",
    "preferred_hertz": "Temporal frequency",
    "cutoff_hertz": "Its cut-off",
    "preferred_disparity": "Disparity",
    "preferred_phase_disparity": "Phase disparity",
    "binocular_interaction": "Binocular interaction",
    "preferred_hue": "Hue",
    "colour_index": "Colour index",
    "adaptation_ratio": "Adapted / control",
    "orientation_shift": "Shift on adapting",
}


def preference_table(tunings: Sequence[Tuning]) -> str:
    """What several cells prefer, side by side, as a Markdown table.

    Parameters
    ----------
    tunings : sequence of Tuning
        One for each column.

    Returns
    -------
    str
        The table. Each value has its unit, and one that was not measured is left blank.
    """

    def shown(tuning: Tuning, name: str) -> str:
        values = {**tuning.conditions, **tuning.measures, **tuning.preferred}
        value, unit = values.get(name), tuning.units.get(name)
        if value is None or math.isnan(value):
            return "" if value is None else "none"
        if unit is None and name != "r_max":
            return f"{round(value, 2) + 0.0:.2f}"
        if name.endswith(("orientation", "direction", "hue", "phase_disparity", "shift")):
            return f"{round(value, 1) + 0.0:g} {unit}"
        value = round(value, 4) if name == "preferred_disparity" else value
        return f"{float(f'{value:.3g}') + 0.0:g} {unit or ''}".rstrip()

    rows = [[title, *(shown(tuning, name) for tuning in tunings)] for name, title in _ROWS.items()]
    header = ["Preference", *(" ".join(tuning.label.split()) for tuning in tunings)]
    return markdown_table(header, [row for row in rows if any(row[1:])], aligned=True).rstrip()
