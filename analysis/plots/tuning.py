"""Tuning curves, receptive fields and scorecards."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle
from matplotlib.ticker import LogLocator, MaxNLocator

from v1circuits.analysis.plots import style
from v1circuits.analysis.plots.style import journal, literal, new_figure, plain_ticks
from v1circuits.analysis.tuning import Curve, ReceptiveField, Tuning, scorecard, tally
from v1circuits.analysis.tuning.battery import LOW_CONTRAST, MASK_CONTRAST
from v1circuits.analysis.tuning.macaque import CRITERIA

_AXES = {
    "orientation": "Orientation (°)",
    "frequency": "Frequency (cycles/pixel)",
    "phase": "Phase (°)",
    "contrast": "Contrast",
    "diameter": "Diameter (pixels)",
    "inner": "Inner diameter (pixels)",
    "time": "Time (ms)",
}
_LOGARITHMIC = ("frequency", "contrast", "diameter", "inner")
_VERDICTS = {True: ("#DCEBF5", style.BLACK), False: ("#B84A00", "white"), None: ("#EEE", "#555")}


@journal()
def plot_curve(ax: Axes, curve: Curve, label: str | None = None, **line: Any) -> Axes:
    """Draw any tuning curve or time course.

    Parameters
    ----------
    ax : matplotlib.axes.Axes
        Where to draw.
    curve : Curve
        From a `~v1circuits.analysis.tuning.Probe`, or one of a tuning's ``curves``.
    label : str, optional
        For a legend.
    **line
        Options of `matplotlib.axes.Axes.plot`.

    Returns
    -------
    matplotlib.axes.Axes
        The same axes.
    """
    line.setdefault("marker", "" if curve.parameter == "time" else "o")
    ax.plot(curve.values, curve.responses, label=label and literal(label), **line)
    ax.set(xlabel=literal(_AXES.get(curve.parameter, curve.parameter)), ylabel="Response")
    ax.update_datalim([(curve.values[0], 0)])
    ax.autoscale_view()
    if curve.parameter in _LOGARITHMIC and 0 < 10 * curve.values.min() < curve.values.max():
        ax.set_xscale("log")
        if curve.values.max() < 50 * curve.values.min():
            ax.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
        plain_ticks(ax.xaxis)
    return ax


def _legend(ax: Axes) -> None:
    """In a strip of its own above the curves."""
    low, high = ax.get_ylim()
    ax.set_ylim(low, high + 0.16 * (high - low))
    ax.legend(loc="upper center", ncols=2, handlelength=1.6, columnspacing=1, borderaxespad=0)


@journal()
def plot_receptive_field(ax: Axes, field: ReceptiveField, polarity: str = "bright") -> Axes:
    """Draw the map of a cell's responses to spots.

    Parameters
    ----------
    ax : matplotlib.axes.Axes
        Where to draw.
    field : ReceptiveField
        A tuning's ``receptive_field``.
    polarity : {"bright", "dark"}
        Which spots. The two maps share one colour scale.

    Returns
    -------
    matplotlib.axes.Axes
        The same axes.
    """
    limit = float(np.abs([field.bright, field.dark]).max()) or 1.0
    edge = field.offsets[-1] + (field.offsets[1] - field.offsets[0]) / 2
    responses = {"bright": field.bright, "dark": field.dark}[polarity]
    extent = (-edge, edge, edge, -edge)
    ax.imshow(responses, cmap=style.DIVERGING, vmin=-limit, vmax=limit, extent=extent)
    ax.xaxis.set_major_locator(MaxNLocator(4, integer=True))
    ax.yaxis.set_major_locator(MaxNLocator(4, integer=True))
    ax.spines[:].set_visible(True)
    ax.set(xlabel="x (pixels)", ylabel="y (pixels)")
    return ax


@journal()
def plot_orientation(ax: Axes, tuning: Tuning) -> Axes:
    """Draw orientation tuning at high and low contrast, centred on the peak and scaled to 1.

    Parameters
    ----------
    ax : matplotlib.axes.Axes
        Where to draw.
    tuning : Tuning
        From `~v1circuits.analysis.tuning.measure_tuning`.

    Returns
    -------
    matplotlib.axes.Axes
        The same axes.
    """
    best = float(np.nan_to_num(tuning.preferred["orientation"]))
    for name, contrast, line in (("orientation", 1, "-"), ("orientation_low", LOW_CONTRAST, "--")):
        curve = tuning.curves[name]
        values = best + np.linspace(-90, 90, len(curve.values) + 1)
        responses = np.interp(values, curve.values, curve.responses, period=180)
        responses /= np.abs(responses).max() or 1
        shown = Curve("orientation", values, responses)
        plot_curve(
            ax,
            shown,
            f"{contrast:.0%}" + " contrast" * (contrast < 1),
            linestyle=line,
            marker="o" * (contrast == 1),
        )
    ax.set(xticks=best + np.arange(-90, 91, 45), ylabel="Response / peak")
    _legend(ax)
    return ax


@journal()
def plot_contrast(ax: Axes, tuning: Tuning) -> Axes:
    """The contrast response, and its Naka–Rushton fit.

    Parameters
    ----------
    ax : matplotlib.axes.Axes
        Where to draw.
    tuning : Tuning
        From `~v1circuits.analysis.tuning.measure_tuning`.

    Returns
    -------
    matplotlib.axes.Axes
        The same axes.
    """
    curve = tuning.curves["contrast"]
    plot_curve(ax, curve, "Measured", linestyle="", zorder=3)
    if not math.isnan(tuning.contrast_fit.c50):
        contrasts = np.geomspace(curve.values[0], curve.values[-1], 100)
        ax.plot(contrasts, tuning.contrast_fit(contrasts), color=style.GREY, label="Fit")
        _legend(ax)
    return ax


@journal()
def tuning_figure(tuning: Tuning) -> Figure:
    """Every curve of one cell, on one page.

    Parameters
    ----------
    tuning : Tuning
        From `~v1circuits.analysis.tuning.measure_tuning`.

    Returns
    -------
    matplotlib.figure.Figure
        Nine panels, a page wide.
    """
    figure, grid = new_figure(3, 3, (style.PAGE, 6.4))
    axes, curves = list(grid.flat), tuning.curves
    plot_orientation(axes[0], tuning)
    plot_curve(axes[1], curves["frequency"])
    plot_contrast(axes[2], tuning)
    plot_curve(axes[3], curves["size"], "Disc")
    plot_curve(axes[3], curves["annulus"], "Annulus", linestyle="--", marker="s")
    plot_curve(axes[4], curves["test"], "Alone")
    plot_curve(axes[4], curves["plaid"], f"{MASK_CONTRAST:.0%} mask", linestyle="--", marker="s")
    axes[3].set_xlabel("Disc or hole diameter (pixels)")
    axes[4].set_xlabel("Test contrast")
    plot_curve(axes[5], curves["phase"], "Static")
    axes[5].set_xticks(range(0, 361, 90))
    if "onset" in curves:
        times = curves["drift"].values
        period = len(times) * (times[1] - times[0])
        cycle = Curve("phase", 360 * times / period, curves["drift"].responses)
        plot_curve(axes[5], cycle, f"{1000 / period:.3g} Hz", linestyle="--", marker="")
        plot_curve(axes[6], curves["onset"])
    else:
        note = "The fast path has no time.\nUse the brian2 backend."
        axes[6].text(0.5, 0.5, note, ha="center", va="center", color=style.GREY)
        axes[6].set_axis_off()
    for ax in axes[3:6]:
        _legend(ax)
    for ax in axes[1:5]:
        ax.set_ylabel(f"Response ({tuning.harmonic})")
    plot_receptive_field(axes[7], tuning.receptive_field, "bright")
    plot_receptive_field(axes[8], tuning.receptive_field, "dark")
    figure.colorbar(axes[8].images[0], ax=axes[8], shrink=0.8, label="Response")
    for letter, ax, title in zip("abcdefghi", axes, _titles(tuning), strict=True):
        ax.set_title(f"{letter}  {title}", fontsize=8)
    site, backend = tuning.site, "Brian2" if tuning.backend == "brian2" else "the fast path"
    figure.suptitle(
        f"{literal(tuning.label)}: channel {site.channel}, scale {site.scale}, on {backend}\n"
        f"Responses are rates above the blank screen's {tuning.baseline:.3g}",
        fontsize=9,
    )
    return figure


def _titles(tuning: Tuning) -> list[str]:
    def note(template: str, *names: str) -> str:
        values = [tuning.measures.get(name, math.nan) for name in names]
        return "\n" + ("" if np.isnan(values).any() else template.format(*values))

    return [
        "Orientation"
        + note("CV {:.2f}, half-width {:.0f}°", "circular_variance", "half_bandwidth"),
        "Spatial frequency" + note("bandwidth {:.1f} octaves", "octave_bandwidth"),
        "Contrast" + note("exponent {:.2f}", "exponent") + note(", c50 {:.2g}", "c50")[1:],
        "Size" + note("surround index {:.2f}", "surround_index"),
        "Cross-orientation" + note("plaid / grating {:.2f}", "plaid_ratio"),
        "Phase" + note("F1/F0 {:.2f}", "modulation_ratio"),
        "Onset" + note("peak / steady {:.2f}", "transient_ratio"),
        "Receptive field\nbright spots",
        "Receptive field\ndark spots",
    ]


@journal()
def plot_scorecard(ax: Axes, tunings: Sequence[Tuning]) -> Axes:
    """A column for each cell, beside the macaque's ranges. Failures are dark, and say so.

    Parameters
    ----------
    ax : matplotlib.axes.Axes
        Where to draw.
    tunings : sequence of Tuning
        One for each column.

    Returns
    -------
    matplotlib.axes.Axes
        The same axes.
    """
    for row, criterion in enumerate(CRITERIA):
        ax.text(-2.75, row, criterion.name, va="center")
        ax.text(-1.25, row, criterion.target, va="center", color="#555")
    ax.text(-1.25, -0.7, "Macaque V1", weight="bold")
    for column, tuning in enumerate(tunings):
        scores, middle = scorecard(tuning), column + 0.5
        name = tuning.circuit if len(tuning.circuit) < 15 else tuning.circuit[:13] + "…"
        name += f"\n{tuning.site.population}" * (tuning.site.population != tuning.circuit)
        ax.text(middle, -0.7, literal(name), ha="center", weight="bold")
        for row, score in enumerate(scores):
            face, ink = _VERDICTS[score.passed]
            ax.add_patch(Rectangle((column + 0.02, row - 0.45), 0.96, 0.9, facecolor=face))
            ax.text(middle, row, str(score), ha="center", va="center", color=ink, fontsize=7.5)
        total = tally(scores).replace(", ", "\n")
        ax.text(
            middle, len(scores) - 0.3, total, ha="center", va="top", weight="bold", fontsize=7.5
        )
    ax.set(xlim=(-2.75, len(tunings)), ylim=(len(CRITERIA) + 0.8, -1.8))
    ax.set_axis_off()
    return ax


def scorecard_figure(tunings: Sequence[Tuning]) -> Figure:
    """`plot_scorecard`, on a figure of the right size.

    Parameters
    ----------
    tunings : sequence of Tuning
        One for each column.

    Returns
    -------
    matplotlib.figure.Figure
        It widens with the number of cells.
    """
    figure, ax = new_figure(size=(1.12 * (2.75 + len(tunings)), 3.0))
    plot_scorecard(ax, tunings)
    return figure
