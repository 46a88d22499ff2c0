"""Tuning curves, receptive fields and scorecards."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from string import ascii_lowercase
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle
from matplotlib.ticker import LogLocator, MaxNLocator, MultipleLocator

from v1circuits.analysis.plots import style
from v1circuits.analysis.plots.style import journal, literal, new_figure, plain_ticks
from v1circuits.analysis.tuning import Curve, ReceptiveField, Tuning, scorecard, tally
from v1circuits.analysis.tuning.battery import LOW_CONTRAST, MASK_CONTRAST
from v1circuits.analysis.tuning.macaque import CRITERIA

_NAMES = {"inner": "Inner diameter", "hertz": "Temporal frequency", "colour": "Hue"}
_LOGARITHMIC = ("frequency", "hertz", "contrast", "diameter", "inner")
_TICKS = {"orientation": 45, "colour": 45, "direction": 90, "phase": 90, "phase_disparity": 90}
_BACKENDS = {"brian2": "Brian2", "fast": "the fast path", "numpy": "NumPy", "torch": "PyTorch"}
_VERDICTS = {True: ("#DCEBF5", style.BLACK), False: ("#B84A00", "white"), None: ("#EEE", "#555")}


def _label(name: str, unit: str) -> str:
    unit = "°" if unit == "degrees" else unit
    return literal(f"{name} ({unit})" if unit else name)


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
    numbers = curve.values.ndim == 1 and curve.values.dtype.kind in "iuf"
    values = curve.values if numbers else [literal(value) for value in curve.values.tolist()]
    ax.plot(values, curve.responses, label=label and literal(label), **line)
    name = _NAMES.get(curve.parameter, curve.parameter.replace("_", " ").capitalize())
    ax.set(xlabel=_label(name, curve.unit), ylabel=_label("Response", curve.response_unit))
    ax.update_datalim([(0, 0)], updatex=False)
    ax.autoscale_view()
    if (
        numbers
        and curve.parameter in _LOGARITHMIC
        and 0 < 10 * curve.values.min() < curve.values.max()
    ):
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
    top = math.copysign(edge, field.y[0])
    extent = (-edge, edge, -top, top)
    ax.imshow(responses, cmap=style.DIVERGING, vmin=-limit, vmax=limit, extent=extent)
    for axis in (ax.xaxis, ax.yaxis):
        axis.set_major_locator(MaxNLocator(4, integer=field.unit == "pixels"))
    ax.spines[:].set_visible(True)
    ax.set(xlabel=_label("x", field.unit), ylabel=_label("y", field.unit))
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
        shown = Curve("orientation", values, responses, unit=curve.unit)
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
        A page wide, with a panel for each kind of curve that was recorded.
    """
    panels = list(_panels(tuning))
    rows = math.ceil(len(panels) / 3)
    figure, grid = new_figure(rows, 3, (style.PAGE, 0.4 + 2 * rows))
    for ax in grid.flat[len(panels) :]:
        ax.remove()
    for letter, ax, (title, draw) in zip(ascii_lowercase, grid.flat, panels, strict=False):
        draw(ax)
        ax.set_title(f"{letter}  {title}", fontsize=8)
    site, unit = tuning.site, tuning.receptive_field.response_unit
    drift = f"at {tuning.hertz:g} Hz" if tuning.hertz else "endlessly slowly"
    read = f", read by {tuning.harmonic}"
    if "duration" in tuning.conditions:
        read += f" over {tuning.conditions['duration']:g} ms"
    eye = f", {tuning.conditions['eye']} eye" if "eye" in tuning.conditions else ""
    if "colour" in tuning.conditions:
        eye += f", colour {tuning.conditions['colour']}"
    if "diameter" in tuning.conditions:
        eye += f", discs of {tuning.conditions['diameter']:.3g} {tuning.curves['size'].unit}"
    rest = round(tuning.baseline, 15) + 0.0
    figure.suptitle(
        f"{literal(tuning.label)}: channel {site.channel}, scale {site.scale}{eye}, on "
        f"{literal(_BACKENDS.get(tuning.backend, tuning.backend))}\nGratings drift {drift}{read}. "
        f"Responses are above the blank screen's {rest:.3g} {unit}".rstrip(),
        fontsize=9,
    )
    return figure


def _panels(tuning: Tuning) -> Iterator[tuple[str, Callable[[Axes], Any]]]:
    """Each panel's title, and what draws it."""
    curves, field = tuning.curves, tuning.receptive_field

    def notes(**templates: str) -> str:
        values = {name: tuning.measures.get(name, math.nan) for name in templates}
        # Adding 0 turns -0 into 0.
        known = {name: round(v, 4) + 0.0 for name, v in values.items() if not math.isnan(v)}
        return "\n" + ", ".join(templates[name].format(value) for name, value in known.items())

    def lines(ax: Axes, /, axis: str = "", **labels: str) -> None:
        for (name, label), line, marker in zip(labels.items(), ("-", "--"), "os", strict=False):
            curve = curves[name]
            marker *= curve.parameter != "time"
            plot_curve(ax, curve, label or None, linestyle=line, marker=marker)
        if axis:
            ax.set_xlabel(_label(axis, curve.unit))
        if curve.parameter in _TICKS:
            ax.xaxis.set_major_locator(MultipleLocator(_TICKS[curve.parameter]))
        if len(labels) > 1:
            _legend(ax)

    def dark(ax: Axes) -> None:
        plot_receptive_field(ax, field, "dark")
        label = _label("Response", field.response_unit)
        ax.figure.colorbar(ax.images[0], ax=ax, shrink=0.8, label=label)

    yield (
        "Orientation" + notes(circular_variance="CV {:.2f}", half_bandwidth="half-width {:.0f}°"),
        partial(plot_orientation, tuning=tuning),
    )
    title = "Spatial frequency" + notes(octave_bandwidth="bandwidth {:.1f} octaves")
    yield title, partial(lines, frequency="")
    title = "Contrast" + notes(exponent="exponent {:.2f}", c50="c50 {:.2g}")
    yield title, partial(plot_contrast, tuning=tuning)
    title = "Size" + notes(surround_index="surround index {:.2f}")
    yield title, partial(lines, axis="Disc or hole diameter", size="Disc", annulus="Annulus")
    title = "Cross-orientation" + notes(plaid_ratio="plaid / grating {:.2f}")
    mask = f"{MASK_CONTRAST:.0%} mask"
    yield title, partial(lines, axis="Test contrast", test="Alone", plaid=mask)
    ratio = notes(modulation_ratio="F1/F0 {:.2f}")
    yield "Still gratings" + ("\n" if "drift" in curves else ratio), partial(lines, phase="")
    for name, title in {
        "direction": "Direction" + notes(direction_index="direction index {:.2f}"),
        "temporal_frequency": "Rate of drift"
        + notes(preferred_hertz="peak {:.2g} Hz", cutoff_hertz="half at {:.2g} Hz"),
        "drift": "One cycle" + ratio,
        "onset": "Onset" + notes(transient_ratio="peak / steady {:.2f}"),
    }.items():
        if name in curves:
            yield title, partial(lines, **{name: ""})
    yield "Receptive field\nbright spots", partial(plot_receptive_field, field=field)
    yield "Receptive field\ndark spots", dark
    for name, title in {
        "phase_disparity": "Two eyes" + notes(binocular_interaction="interaction {:.2f}"),
        "disparity": "Horizontal disparity" + notes(preferred_disparity="peak at {:.2g}"),
        "colour": "Isoluminant gratings" + notes(colour_index="colour index {:.2f}"),
    }.items():
        if name in curves:
            yield title, partial(lines, **{name: ""})
    if "adapt" in tuning.conditions:
        after = f"After {tuning.conditions['adapt']:g} ms"
        for name, note in (
            ("orientation", notes(orientation_shift="shift {:.1f}°")),
            ("contrast", notes(adaptation_ratio="after / before {:.2f}")),
        ):
            labels = {f"{name}_control": "Before", f"{name}_adapted": after}
            yield "Adaptation" + note, partial(lines, **labels)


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
