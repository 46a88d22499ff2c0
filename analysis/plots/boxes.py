"""The boxes that `Classifier.locate` gives, on their image."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle

from v1circuits.analysis.plots.style import PAGE, PALETTE, journal, literal, new_figure
from v1circuits.analysis.reporting.text import printable
from v1circuits.imaging.images import ImageSource, image_shape, load_image
from v1circuits.recognition.attention.locating import Box

__all__ = ["boxes_figure", "plot_boxes"]

#: An image is drawn with at most this many pixels on its shorter side.
_SIDE = 800


@journal()
def plot_boxes(image: ImageSource, boxes: Sequence[Box], ax: Axes) -> Axes:
    """Draw boxes on an image, each with its label and score. The axes count the image's pixels.

    Parameters
    ----------
    image : path or ndarray
        As `load_image` takes it.
    boxes : sequence of Box
        From `Classifier.locate`, best first.
    ax : matplotlib.axes.Axes
        Where to draw.

    Returns
    -------
    matplotlib.axes.Axes
        The same axes.
    """
    height, width = image_shape(image)
    pixels = load_image(image, colour=True, size=_SIDE if min(height, width) > _SIDE else None)
    ax.imshow(pixels, extent=(0, width, height, 0), interpolation="antialiased")
    labels = sorted({str(box.label) for box in boxes})
    for box in reversed(boxes):
        colour = PALETTE[labels.index(str(box.label)) % len(PALETTE)]
        for line, thickness in ("white", 2.4), (colour, 1.2):
            corner = box.left, box.top
            ax.add_patch(
                Rectangle(corner, box.width, box.height, fill=False, ec=line, lw=thickness)
            )
        ax.annotate(
            f"{literal(printable(box.label))} {box.score:+.2f}",
            (max(box.left, 0), max(box.top, 0)),
            (1, -1),
            textcoords="offset points",
            color="white",
            va="top",
            bbox={"facecolor": colour, "linewidth": 0, "pad": 1},
            in_layout=False,
        )
    ax.set(xlim=(0, width), ylim=(height, 0))
    return ax


@journal()
def boxes_figure(image: ImageSource, boxes: Sequence[Box], title: str = "") -> Figure:
    """Draw `plot_boxes` as a figure of the image's shape.

    Parameters
    ----------
    image : path or ndarray
        As `load_image` takes it.
    boxes : sequence of Box
        From `Classifier.locate`, best first.
    title : str
        Such as the file's name.

    Returns
    -------
    matplotlib.figure.Figure
        With one pair of axes.
    """
    height, width = image_shape(image)
    size = np.maximum(PAGE * np.array([width, height]) / max(height, width), 1.5)
    figure, ax = new_figure(size=(size[0], size[1] + 0.3))
    plot_boxes(image, boxes, ax).set_title(literal(printable(title)))
    return figure
