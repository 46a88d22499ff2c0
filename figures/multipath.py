"""Rebuild multipath_wiring.png and multipath_speed.png: python figures/multipath.py

The second takes its times from docs/performance.md, and its scores from beside this file.
"""

import json
import re
from itertools import cycle
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

import v1circuits as vc
from v1circuits.analysis.plots import style
from v1circuits.learning.noise_floor import without_noise_floor
from v1circuits.models.catalogue import MODELS

HERE = Path(__file__).parent


@style.journal()
def wiring() -> Figure:
    circuit = vc.get_circuit("multipath")
    (rule,) = circuit.learning
    figure, ax = style.new_figure(size=(style.PAGE, 7))
    ax.set(xlim=(-0.45, 4), ylim=(11, -0.5))
    ax.set_axis_off()

    def box(x, width, y, text, colour, above=()):
        left, size = (x - width / 2 + 0.05, y - 0.34), (width - 0.1, 0.68)
        ax.bar(left[0], size[1], size[0], left[1], align="edge", color=colour, alpha=0.18)
        ax.text(x, y, text, ha="center", va="center", size=7.5, linespacing=1.3)
        for at, source in above:
            arrow = {"arrowstyle": "-|>", "color": style.GREY, "shrinkA": 0, "shrinkB": 0}
            ax.annotate("", (at, y - 0.34), (at, source + 0.34), arrowprops=arrow)

    def columns(y):
        return [(k + 0.5, y) for k in range(4)]

    side = circuit.inputs[0].size
    retina = f"The image, at the area of {side}×{side}\nLuminance, red–green and yellow–blue"
    box(2, 4, 0, retina, style.GREY)
    contour = "Edge energy in all three channels; ON and OFF bars\nInhibition across orientations"
    box(1, 2, 1, contour, style.BLUE, [(1, 0)])
    box(2.5, 1, 1, "ON and OFF edges, bars\nThe same inhibition", style.BLUE, [(2.5, 0)])
    (rivals,) = {pathway.inhibition for pathway in rule.pathways}
    for k, pathway in enumerate(rule.pathways):
        (pool,) = circuit.afferents(pathway.source)
        stride = getattr(pool.geometry, "stride", None)
        c1 = (
            f"Gaussian pool, step {stride}\nSquare root"
            if stride
            else "The three channels,\nreduced"
        )
        box(k + 0.5, 1, 2, c1, style.GREEN, [(k + 0.5, 1 if stride else 0)])
        patch = f"Patches of {pathway.size}×{pathway.size} cells"
        box(k + 0.5, 1, 3, f"$\\bf{{{pathway.name}}}$\n{patch}", style.ORANGE, [(k + 0.5, 2)])
    first, count = rule.pathways[0], rule.count // len(rule.pathways)
    depths, regions = [pathway.depth for pathway in rule.pathways], first.regions.size
    stages = [
        f"Divide each patch by its norm, and take {min(depths)} to {max(depths)} decorrelated "
        "components x (learned)",
        f"Match x to {count} prototypes (learned)\n"
        f"Gate g: each match less {rivals} of the best, rectified and normalized",
        "Weigh g by saliency, the patch's energy above the noise floor (but not in surface)\n"
        "Every gate times every component, g · x, and times the first ones' magnitudes, g · |x|",
        f"Sum over scales, into {regions}×{regions} overlapping regions",
        f"Take away {first.adaptation} of each prototype's usual pattern (learned)\n"
        "Signed square root",
        "Divide by the norm of each prototype's cells, plus half of the mean norm\n"
        f"Add {first.mirroring} of the cell that sees the mirror image",
    ]
    for y, text in enumerate(stages, 4):
        box(2, 4, y, text, style.ORANGE if y < 7 else style.VERMILION, columns(y - 1))
    cells = count * regions**2 * sum(p.depth + p.magnitudes for p in rule.pathways)
    box(2, 4, 10, f"Linear readout of {cells:,} cells", style.GREY, columns(9))
    for y, layer in [(1, "S1"), (2, "C1"), (4.5, "S2"), (8, "C2")]:
        ax.text(-0.25, y, layer, weight="bold", size=10, ha="center", va="center")
    ax.text(
        2,
        10.75,
        "S2 and C2 are wired alike in the four pathways, each with its own weights.",
        ha="center",
    )
    return figure


@style.journal()
def speed() -> Figure:
    """Models are matched to scores by their wiring, so a stale score is never drawn."""

    def read(name):
        return json.loads((HERE / f"{name}.json").read_text())

    serre = read("serre2007")
    rows = [*read("article/table2")["rows"], *read("article/table3")["rows"]]
    rows += [read("multipath_accuracy")["30"], {**serre["settings"], "runs": serre["runs"]}]
    runs = {row["wiring"]: row["runs"] for row in rows if row.get("train", 30) == 30}
    page = (HERE.parent / "docs" / "performance.md").read_text("utf-8")
    times = dict(re.findall(r"^\| `([\w-]+)` \| 500 \| ([\d.]+) \|", page, re.MULTILINE))
    scores = {}
    for name in MODELS:
        # Caltech101 raises no noise floor, so a score without that rule is the same.
        wirings = (circuit := vc.get_circuit(name)), without_noise_floor(circuit)
        scores[name] = next(filter(None, (runs.get(own.fingerprint()) for own in wirings)), None)
    points = sorted((np.mean(own), float(times[name]), name) for name, own in scores.items() if own)
    figure, ax = style.new_figure(size=(5.2, 3.8))
    for (accuracy, time, name), marker, colour in zip(
        points[::-1], cycle("*osD^v"), cycle(style.PALETTE), strict=False
    ):
        ax.plot(
            time, accuracy, marker, color=colour, markersize=9 if marker == "*" else 5, label=name
        )
    ax.set(xlim=(0, None), xlabel="Time from JPEG to C2, on two cores (ms an image)")
    ax.set(ylabel="Mean per-class accuracy (%)", title="Caltech101, 30 training images a class")
    figure.legend(loc="outside right center")
    return figure


if __name__ == "__main__":
    style.save_figure(wiring(), HERE / "multipath_wiring.png")
    style.save_figure(speed(), HERE / "multipath_speed.png")
