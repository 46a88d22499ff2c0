"""The table of gaze scores."""

from typing import Any

import numpy as np

from v1circuits.analysis.gaze.methods import REFERENCE
from v1circuits.analysis.gaze.trials import METRICS, Gaze
from v1circuits.analysis.reporting.tables import markdown_table


def summarize(scores: dict[str, np.ndarray], gaze: Gaze) -> dict[str, Any]:
    """Each method's means and standard errors, and its paired gain over the reference row."""

    def estimate(name: str, values: np.ndarray) -> dict[str, float]:
        error = values.std(ddof=1) / np.sqrt(len(values))
        return {name: round(float(values.mean()), 5), f"{name}_error": round(float(error), 5)}

    scored = ~np.isnan(next(iter(scores.values()))[:, 0])
    scores = {name: table[scored] for name, table in scores.items()}
    rows: dict[str, dict[str, float]] = {name: {} for name in scores}
    for name, table in scores.items():
        for metric, values in zip(METRICS, table.T, strict=True):
            rows[name] |= estimate(metric, values)
        if REFERENCE in scores and name != REFERENCE:
            rows[name] |= estimate("gain", table[:, 0] - scores[REFERENCE][:, 0])
    return {
        "version": 2,
        "images": int(scored.sum()),
        "first": gaze.trials[0].path.stem,
        "last": gaze.trials[-1].path.stem,
        "fixations": gaze.kept,
        "left_out": gaze.given - gaze.kept,
        "methods": rows,
    }


def markdown(table: dict[str, Any]) -> str:
    """A summary as a Markdown table."""
    columns = dict(METRICS)
    if any("gain" in row for row in table["methods"].values()):
        columns["gain"] = "Shuffled AUC above blurred spectral residual"
    lines = []
    for name, row in table["methods"].items():
        cells = [f"{row[c]:.3f} ± {row[c + '_error']:.3f}" if c in row else "" for c in columns]
        lines.append([name, *cells])
    caption = "OSIE {first}–{last}: the mean of {images} images ± its standard error\n"
    if table.get("left_out"):
        caption += "Fixations left out as missing or off their image: {left_out:,}\n"
    return caption.format(**table) + "\n" + markdown_table(["Method", *columns.values()], lines)
