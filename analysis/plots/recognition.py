"""Plots of recognition: confusions, dissimilarities, and the picture of why."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle

from v1circuits.analysis.explanation import Explanation
from v1circuits.analysis.plots.style import BLUE, GREY, PAGE, PALETTE, journal, literal, new_figure
from v1circuits.analysis.reporting.text import printable
from v1circuits.errors import DataError
from v1circuits.recognition.doubt import NONE_OF_THESE

_MOST_LABELS = 120
_MOST_COUNTS = 15


def _label(name: object, width: int = 28) -> str:
    text = printable(name)
    return literal(text if len(text) <= width else f"{text[: width - 1]}…")


def _label_matrix(ax: Axes, matrix: np.ndarray, names: Sequence[str]) -> None:
    if np.shape(matrix) != (len(names),) * 2:
        raise DataError(f"{len(names)} names do not fit a matrix of shape {np.shape(matrix)}")
    if len(names) <= _MOST_LABELS:
        labels, size = [_label(name) for name in names], min(7, 480 / len(names))
        ax.set_xticks(range(len(names)), labels, rotation=90, fontsize=size)
        ax.set_yticks(range(len(names)), labels, fontsize=size)
        ax.tick_params(length=0)


@journal()
def plot_confusion(confusion: np.ndarray, classes: Sequence[str], ax: Axes) -> Axes:
    """Draw (true, predicted) counts as each row's percentages.

    Parameters
    ----------
    confusion : ndarray (true class, predicted class)
        Counts of test images.
    classes : sequence of str
        The classes' names.
    ax : matplotlib.axes.Axes
        Where to draw.

    Returns
    -------
    matplotlib.axes.Axes
        The same axes.
    """
    percent = 100 * confusion / confusion.sum(axis=1, keepdims=True)
    shown = ax.imshow(percent, cmap="Blues", vmin=0, vmax=100)
    ax.figure.colorbar(shown, ax=ax, label="Share of the true class's images (%)", shrink=0.7)
    _label_matrix(ax, confusion, classes)
    if len(classes) <= _MOST_COUNTS:
        for (row, column), value in np.ndenumerate(percent):
            colour, text = "white" if value > 55 else "black", f"{value:.0f}" * bool(value)
            ax.text(column, row, text, ha="center", va="center", color=colour, fontsize=7)
    ax.set(xlabel="Predicted class", ylabel="True class")
    return ax


@journal()
def plot_dissimilarity(rdm: np.ndarray, names: Sequence[str], metric: str, ax: Axes) -> Axes:
    """Draw a dissimilarity matrix.

    Parameters
    ----------
    rdm : ndarray (image, image)
        From `~v1circuits.analysis.features.dissimilarity`.
    names : sequence of str
        The images' names. Past 120, they are left out.
    metric : str
        For the colour bar's label.
    ax : matplotlib.axes.Axes
        Where to draw.

    Returns
    -------
    matplotlib.axes.Axes
        The same axes.
    """
    shown = ax.imshow(rdm, interpolation="antialiased")
    ax.figure.colorbar(shown, ax=ax, label=f"{metric.capitalize()} distance", shrink=0.7)
    _label_matrix(ax, rdm, names)
    return ax


@journal()
def matrix_figure(n: int, title: str) -> tuple[Figure, Axes]:
    """An empty figure with room for the labels of an n × n matrix.

    Parameters
    ----------
    n : int
        The matrix's rows.
    title : str
        Shown above it.

    Returns
    -------
    figure : matplotlib.figure.Figure
        From 4 to 10 inches tall.
    ax : matplotlib.axes.Axes
        Its one panel.
    """
    side = float(np.clip(3.2 + 0.12 * n, 4, 10))
    figure, ax = new_figure(size=(side + 0.8, side))
    ax.set_title(literal(title))
    return figure, ax


@journal()
def explanation_figure(
    why: Explanation, title: str = "", probability: float | None = None, refused: bool = False
) -> Figure:
    """The image with its best matches, the saliency map and the scores, then each match.

    Parameters
    ----------
    why : Explanation
        From `~v1circuits.analysis.explanation.explain`.
    title : str
        Shown before the class, such as the image's name.
    probability : float, optional
        The class's, which is shown after it.
    refused : bool
        Say that the answer is "none of these", and that the class is only the best of them.

    Returns
    -------
    matplotlib.figure.Figure
        A page wide.
    """
    figure = Figure(figsize=(PAGE, 4.8 if why.matches else 2.6), layout="constrained")
    answer = f"{NONE_OF_THESE}. The best is " * refused + _label(why.label)
    answer += "" if probability is None else f", with probability {probability:.3f}"
    figure.suptitle(f"{_label(title, 60)}: " * bool(title) + answer, x=0.01, ha="left")
    rows: Any = figure.subfigures(2, 1, height_ratios=[4, 3]) if why.matches else [figure]
    picture, saliency, scores = rows[0].subplots(1, 3, width_ratios=[3, 3, 2])
    height, width, _ = why.picture.shape
    picture.imshow(why.picture, extent=(0, width, height, 0))
    whence = ""
    if (seen := why.glimpse) is not None and seen.shifted:
        y, x = seen.top + seen.height / 2, seen.left + seen.width / 2
        whence = f"\n(in a glimpse at row {y:.0f}, column {x:.0f})"
    picture.set_title(f"Where prototypes fit best{whence}")
    if why.saliency is not None:
        saliency.imshow(why.picture.mean(axis=2), cmap="gray", vmin=0, vmax=1)
        heat = saliency.imshow(why.saliency, cmap="inferno", alpha=0.7)
        figure.colorbar(heat, cax=saliency.inset_axes((0, -0.08, 1, 0.04)), location="bottom")
        aside = "" if why.uses_saliency else "\n(the scores do not use it)"
        saliency.set_title(f"Top-down saliency{aside}")
    picture.set_axis_off()
    saliency.set_axis_off()

    best = sorted(why.scores, key=why.scores.__getitem__)[-5:]
    colours = [BLUE if name == why.label else GREY for name in best]
    scores.barh(range(len(best)), [why.scores[name] + 1 for name in best], left=-1, color=colours)
    scores.set_yticks(range(len(best)), [_label(name, 16) for name in best])
    scores.set(title="Scores", xlabel="−1: no, +1: yes")
    scores.update_datalim([(-1, 0), (1, 0)])
    scores.autoscale_view()

    if why.matches:
        rows[1].suptitle("The prototypes that added most to the score", x=0.01, ha="left", size=9)
        patches = rows[1].subplots(1, len(why.matches), squeeze=False)[0]
        for rank, (match, ax) in enumerate(zip(why.matches, patches, strict=True)):
            colour = PALETTE[rank % len(PALETTE)]
            top, left, bottom, right = np.multiply(match.box, (height, width, height, width))
            frame = Rectangle((left, top), right - left, bottom - top, fill=False, color=colour)
            picture.add_patch(frame)
            tag = {"facecolor": colour, "edgecolor": "none", "pad": 1}
            along = left + (right - left) * rank / len(why.matches)  # Boxes often coincide.
            picture.text(along, top, rank + 1, color="white", size=6, va="top", bbox=tag)
            ax.imshow(why.picture, extent=(0, width, height, 0), interpolation="bicubic")
            ax.set(xlim=(left, right), ylim=(bottom, top), xticks=[], yticks=[])
            ax.spines[:].set(visible=True, color=colour, linewidth=2)
            quality = {True: "\ngood match", False: "\npoor match", None: ""}[match.present]
            ax.set_title(f"{rank + 1}: {match.evidence:+.2g}{quality}", size=8)
            origin = "" if match.origin is None else f"\nfrom {_label(match.origin, 14)}"
            ax.set_xlabel(f"{match.population} no. {match.prototype}{origin}", size=7)
    return figure
