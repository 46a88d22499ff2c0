"""Figures 1 to 5 and 12: what the cells of Table 1 make of a photograph."""

from __future__ import annotations

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter

from v1circuits.analysis.article.items import Options
from v1circuits.analysis.article.panels import ORIENTATIONS, plot_picture, plot_rates
from v1circuits.analysis.article.scenes import Scene, scene, shipped_photographs, unseen_scene
from v1circuits.analysis.discriminant import (
    Statistics,
    learn_statistics,
    rank_features,
    sample_magnitudes,
)
from v1circuits.analysis.plots.boxes import plot_boxes
from v1circuits.analysis.plots.style import (
    BLACK,
    BLUE,
    GREY,
    PAGE,
    VERMILION,
    journal,
    new_figure,
)
from v1circuits.core.ggd import GGD, fit_ggd
from v1circuits.errors import ImageError
from v1circuits.geometry import Window
from v1circuits.imaging.images import find_images
from v1circuits.models.cells import cell
from v1circuits.models.networks import RETINA
from v1circuits.recognition.attention.locating import THRESHOLD
from v1circuits.recognition.trainer import train
from v1circuits.simulation.jobs import simulate

_BINS, _POOL, _PROTOTYPES = 60, 10, 64


def _rates(operation: str, image: Any, population: str = "", **options: Any) -> np.ndarray:
    population = population or operation
    return simulate(cell(operation, **options), image, "fast", population)[population]


def _size(image: np.ndarray, rows: int, columns: int, share: float = 0.8) -> tuple[float, float]:
    """A page's width, and the height for panels that each take this `share` of a column."""
    aspect = np.clip(image.shape[0] / image.shape[1], 0.4, 1.6)
    return PAGE, rows * (share * PAGE / columns * aspect + 0.3) + 0.35


def _plot_histogram(ax: Axes, magnitudes: np.ndarray, reach: float, **style: Any) -> np.ndarray:
    """The density of x, folded at 0 and drawn on both sides. Gives the bins' edges."""
    counts, edges = np.histogram(magnitudes, _BINS // 2, (0, reach))
    density = counts / len(magnitudes) / np.diff(edges) / 2
    edges = np.concatenate([-edges[:0:-1], edges])
    ax.stairs(np.concatenate([density[::-1], density]), edges, fill=True, linewidth=0, **style)
    ax.set(yscale="log", xlabel="Gabor response $x$", ylabel="Probability density")
    ax.yaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
    return edges


def _plot_density(ax: Axes, ggd: GGD, edges: np.ndarray, *line: str, **style: Any) -> None:
    x = np.linspace(edges[0], edges[-1], 801)
    ax.plot(x, np.exp(ggd.log_density(x)), *line, **style)


@journal()
def figure1(options: Options) -> Figure:
    """The histogram of Gabor responses to all of the images given, and the GGDs that fit it."""
    given = [i for i in (options.image, options.target, options.null) if i is not None]
    images = [image for part in given for image in find_images(part)] or shipped_photographs()
    x = sample_magnitudes(images, "gabor", RETINA.size, options.seed, options.progress).ravel()
    x = x[x > 0]
    if not len(x):
        raise ImageError("the images are blank, so no GGD can be fitted to them")
    figure, ax = new_figure(size=(5.2, 3.4))
    edges = _plot_histogram(ax, x, np.quantile(x, 0.999), color="#D0D0D0", label="Responses")
    floor = ax.get_ylim()[0]
    for label, ggd, line, colour in (
        ("MAP (eq. 2)", fit_ggd(x), "-", VERMILION),
        ("Maximum likelihood", fit_ggd(x, "likelihood"), "--", BLUE),
        ("Gaussian", fit_ggd(x, "likelihood", 2.0), ":", BLACK),
    ):
        label = f"{label}\nβ = {ggd.beta:.2g}, α = {ggd.alpha:.2g}"
        _plot_density(ax, ggd, edges, line, color=colour, label=label)
    count = f"{len(images)} image{'s' * (len(images) > 1)}"
    ax.set(ylim=(floor / 3, None), title=f"Gabor responses to {count}, and their GGD")
    ax.legend(loc="upper right")
    return figure


def _plot_classes(ax: Axes, shown: Scene, statistics: Statistics, channel: int) -> None:
    samples = [sample_magnitudes(images)[channel] for images in (shown.target, shown.null)]
    reach = max(1e-3, *(np.quantile(sample, 0.995) for sample in samples))
    scales = statistics["alpha_target"][channel], statistics["alpha_null"][channel]
    for name, sample, alpha, colour in zip(
        ("Target", "Null"), samples, scales, (VERMILION, BLUE), strict=True
    ):
        edges = _plot_histogram(ax, sample, reach, color=colour, alpha=0.25)
        ggd = GGD(alpha, statistics["beta"])
        _plot_density(
            ax, ggd, edges, color=colour, label=f"{name}, α = {alpha:.2g}, β = {ggd.beta:.2g}"
        )
    ax.set(ylim=(1e-3 / reach, 1e3 / reach), ylabel="Density")
    ax.set_title(f"GGDs at {ORIENTATIONS[channel]}")
    ax.legend(loc="upper left", borderaxespad=0, handlelength=1)


@journal()
def figure2(options: Options) -> Figure:
    """Detection in a new image: learning, then the article's LLR, then our top-down saliency."""
    shown = unseen_scene(options)
    labels = ["target"] * len(shown.target) + ["null"] * len(shown.null)
    work: dict[str, Any] = {"seed": options.seed, "progress": options.progress}
    # Drawn noise is Gaussian, so the shape that the article fixes for photographs would not fit.
    method = "map" if options.has_images else "likelihood"
    ranking = rank_features(shown.target, shown.null, method=method, **work)
    examples = [*shown.target, *shown.null]
    model = train(examples, labels, n_prototypes=_PROTOTYPES, calibrate=False, **work)

    row = _size(shown.image, 1, 3, 0.85)[1] - 0.35
    figure, _ = new_figure(size=(PAGE, 2.2 + 2 * row))
    figure.clear()
    parts: Any = figure.subfigures(2, height_ratios=(1.9, 2 * row))
    target, null, classes = parts[0].subplots(1, 3)
    (image, ratio, pooled), (found, saliency, salient) = parts[1].subplots(2, 3)
    plot_picture(target, shown.target[0], "A target example")
    plot_picture(null, max(shown.null, key=np.size), "A null example")
    _plot_classes(classes, shown, ranking.statistics, ranking.order[0])

    summed = {"combine": True, **ranking.statistics}
    ellr = _rates("ellr", shown.image, "combined", region=Window(_POOL), **summed)
    plot_picture(image, shown.image, "Image", shown.box)
    plot_rates([ratio], _rates("llr", shown.image, "combined", **summed), ["LLR of Gabor cells"])
    plot_picture(pooled, ellr[0] > 0, f"Its {_POOL}×{_POOL} mean > 0")

    top_down = model.saliency(shown.image, "target")
    plot_picture(found, shown.image, "Located")
    plot_boxes(shown.image, model.locate(shown.image, "target"), found)
    plot_rates([saliency], [top_down], ["Top-down saliency"])
    plot_picture(salient, top_down > THRESHOLD, f"Saliency > {THRESHOLD}")
    figure.suptitle(f"Detection. {shown.source}.", fontsize=9)
    return figure


@journal()
def figure3(options: Options) -> Figure:
    """The information and the two confidences against the posterior, as the cells give them."""
    # With beta = 1 the LLR rises linearly with x, here from -9.2 to 9.2.
    x = np.linspace(0, 18.4, 2001)
    statistics: dict[str, Any] = {"beta": 1, "alpha_target": 1e4, "alpha_null": 1}
    figure, axes = new_figure(1, 3, (PAGE, 2.3))
    titles = {
        "information": r"Information, $\xi$",
        "llrc": r"LLRC, $\bar\psi$",
        "ic": r"IC, $\bar\xi$",
    }
    for ax, (operation, title) in zip(axes, titles.items(), strict=True):
        rates = simulate(cell(operation, filters=None, **statistics), x, "fast")
        ax.axvline(0.5, color=GREY, linewidth=0.5, linestyle=":")
        ax.plot(rates["posterior"].ravel(), rates[operation].ravel())
        ax.set(title=title, xlabel="Target posterior $P(1|x)$", ylabel="Nats")
    return figure


@journal()
def _operations_figure(shown: Scene, options: Options) -> Figure:
    ranking = rank_features(
        shown.target, shown.null, criterion="ec-llr", seed=options.seed, progress=options.progress
    )
    channel = ranking.order[0]
    maps = {
        "(b) Magnitude $|x|$": _rates("nll", shown.image, "magnitude", beta=1.0),
        "(c) NLL": _rates("nll", shown.image),
    }
    titles = "(d) LLR", "(e) Posterior", "(f) Information", "(g) LLRC", "(h) IC"
    for title in titles:
        maps[title] = _rates(title[4:].lower(), shown.image, **ranking.statistics)
    figure, axes = new_figure(2, 4, _size(shown.image, 2, 4, 0.72))
    plot_picture(axes[0, 0], shown.image, "(a) Image", shown.box)
    for ax, (title, rates) in zip(axes.flat[1:], maps.items(), strict=True):
        plot_rates([ax], [rates[channel]], [title])
    figure.suptitle(f"The channel at {ORIENTATIONS[channel]}. {shown.source}.", fontsize=9)
    return figure


def figure4(options: Options) -> Figure:
    """Each single-observation operation, in the channel of most expected confidence."""
    return _operations_figure(scene(options, "china"), options)


def figure5(options: Options) -> Figure:
    """As `figure4`, with another photograph by default."""
    return _operations_figure(scene(options, "flower"), options)


@journal()
def figure12(options: Options) -> Figure:
    """Gabor magnitudes, bottom-up NLL and top-down LLR, at four orientations."""
    shown = scene(options, "china")
    statistics = learn_statistics(
        shown.target, shown.null, seed=options.seed, progress=options.progress
    )
    rows = {
        "Magnitude $|x|$": _rates("nll", shown.image, "magnitude", beta=1.0),
        "NLL": _rates("nll", shown.image),
        "LLR": _rates("llr", shown.image, **statistics),
    }
    figure, axes = new_figure(3, 5, _size(shown.image, 3, 5, 0.7))
    plot_picture(axes[0, 0], shown.image, "Image", shown.box)
    for ax in axes[1:, 0]:
        ax.set_axis_off()
    for row, (label, maps) in enumerate(rows.items()):
        plot_rates(axes[row, 1:], maps, () if row else ORIENTATIONS)[0].set_ylabel(label)
    figure.suptitle(f"Bottom-up and top-down saliency. {shown.source}.", fontsize=9)
    return figure
