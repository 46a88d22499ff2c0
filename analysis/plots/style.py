"""One look for every figure, with no pyplot and no display."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from io import BytesIO
from pathlib import Path
from typing import Any

import matplotlib
from matplotlib.figure import Figure
from matplotlib.rcsetup import cycler
from matplotlib.ticker import FuncFormatter, NullFormatter

from v1circuits.errors import DataError, unknown
from v1circuits.runtime.files import PathLike, atomic_write

# Okabe & Ito's colours, which stay distinct in the common kinds of colour blindness
BLUE, VERMILION, GREEN, ORANGE = "#0072B2", "#D55E00", "#009E73", "#E69F00"
PURPLE, SKY, BLACK, GREY = "#CC79A7", "#56B4E9", "#222222", "#8A8A8A"
PALETTE = (BLUE, VERMILION, GREEN, ORANGE, PURPLE, SKY, BLACK)
#: Colour maps for rates, and for values of either sign.
SEQUENTIAL, DIVERGING = "viridis", "RdBu_r"
FORMATS = ("png", "svg", "pdf")
#: A journal's single and double column, in inches.
COLUMN, PAGE = 3.5, 7.2

_SETTINGS: dict[Any, Any] = {
    "font.size": 8,
    "axes.titlesize": 9,
    "axes.titlelocation": "left",
    "axes.linewidth": 0.7,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.prop_cycle": cycler(color=PALETTE),
    "figure.titlesize": 10,
    "xtick.labelsize": 7,
    "ytick.labelsize": 7,
    "xtick.major.width": 0.7,
    "ytick.major.width": 0.7,
    "legend.fontsize": 7,
    "legend.frameon": False,
    "lines.linewidth": 1.3,
    "lines.markersize": 3,
    "image.cmap": SEQUENTIAL,
    "image.interpolation": "nearest",
    "text.usetex": False,
    "text.parse_math": True,
    # Text stays editable, and the same figure gives the same bytes.
    "pdf.fonttype": 42,
    "svg.fonttype": "none",
    "svg.hashsalt": "v1circuits",
}
_UNDATED: dict[str, Any] = {"svg": {"Date": None}, "pdf": {"CreationDate": None}}


@contextmanager
def journal() -> Iterator[None]:
    """The style, as a ``with`` block or as the decorator ``@journal()`` on a plot function.

    Yields
    ------
    None
        Matplotlib's settings are the project's until the block ends.
    """
    with matplotlib.rc_context(_SETTINGS):
        yield


@journal()
def new_figure(
    rows: int = 1, columns: int = 1, size: tuple[float, float] | None = None, **options: Any
) -> tuple[Figure, Any]:
    """Make a figure in the project's style, with no pyplot and no display.

    Parameters
    ----------
    rows, columns : int
        The grid of axes.
    size : (width, height), optional
        In inches. By default it is a journal's column wide, or its page for several columns.
    **options
        Those of `matplotlib.figure.Figure.subplots`.

    Returns
    -------
    figure : matplotlib.figure.Figure
        With constrained layout.
    axes : matplotlib.axes.Axes or ndarray of them
        As ``subplots`` gives them.
    """
    size = size or (COLUMN if columns == 1 else PAGE, 2.3 * rows)
    figure = Figure(figsize=size, layout="constrained")
    return figure, figure.subplots(rows, columns, **options)


def literal(text: object) -> str:
    """A user's text, which Matplotlib will neither read as mathematics nor hide from a legend.

    Parameters
    ----------
    text : object
        Anything that can be printed.

    Returns
    -------
    str
        A label that shows as it was typed.
    """
    escaped = str(text).replace("$", r"\$")
    return "\u200b" + escaped if escaped.startswith("_") else escaped


def plain_ticks(axis: Any) -> None:
    """Label a logarithmic axis 0.1, 1, 10.

    Parameters
    ----------
    axis : matplotlib.axis.Axis
        Such as ``ax.xaxis``.
    """
    axis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
    axis.set_minor_formatter(NullFormatter())


@journal()
def render(figure: Figure, kind: str = "png", dpi: int = 200) -> bytes:
    """The figure as the bytes of a PNG, SVG or PDF file.

    Parameters
    ----------
    figure : matplotlib.figure.Figure
        What to write.
    kind : {"png", "svg", "pdf"}
        The format.
    dpi : int
        Dots an inch, for whatever is not drawn as lines and text.

    Returns
    -------
    bytes
        With no date in them, so that the same figure gives the same bytes.
    """
    if kind not in FORMATS:
        raise DataError(unknown("figure format", kind, FORMATS))
    buffer = BytesIO()
    with warnings.catch_warnings():
        # A name in a script that the font lacks is still right in SVG, and a box elsewhere.
        warnings.filterwarnings("ignore", "Glyph .* missing from")
        figure.savefig(buffer, format=kind, dpi=dpi, metadata=_UNDATED.get(kind))
    return buffer.getvalue()


def save_figure(figure: Figure, path: PathLike, dpi: int = 200) -> None:
    """Write a PNG, SVG or PDF file, as the suffix says, whole or not at all.

    Parameters
    ----------
    figure : matplotlib.figure.Figure
        What to write.
    path : path
        The file. One that exists is replaced.
    dpi : int
        Dots an inch, for whatever is not drawn as lines and text.
    """
    content = render(figure, Path(path).suffix.lower().lstrip("."), dpi)
    with atomic_write(path) as file:
        file.write(content)
