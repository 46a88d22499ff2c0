"""What a user's own cell, or own pooling, costs beside the shipped ones, with 102 classes.

python benchmarks/cells.py CALTECH101
"""

import sys
import time

import numpy as np
from measure import row, table

import v1circuits as vc
from v1circuits.analysis.datasets import load_dataset
from v1circuits.backends.fast import Program
from v1circuits.geometry import GaussianWindow, Grid, SoftGrid, WholeField, Window
from v1circuits.learning import ImprintPrototypes

#: Each takes the place of `ec-llr`'s simple cell, in which p is the posterior and g the LLR.
FORMULAS = {
    "A smooth cell": "p * tanh(softplus(g + log_odds))",
    "A cell with a jump": "step(p - 0.6 + log_odds) * g",
    "Three jumps": "step(p - 0.4) + step(p - 0.6) + step(g + log_odds - 2)",
    "A narrow tuning curve": "rectify(1 - abs(g + log_odds - 0.3) / 0.01) * p",
    "A power": "rectify(g + log_odds) ** 1.7 * p",
    "A periodic cell": "sin(6 * g + log_odds) * p",
    "A long formula": "sqrt(softplus(g) + xlogx(p) ** 2) * cos(tanh(g)) + log1p(exp(log_odds - p))",
}
#: These also read s, a second map of the image.
SECOND_MAPS = {
    "A smooth cell, times a second map": "tanh(softplus(g)) * s",
    "A rectified sum with a second map": "rectify(g + s)",
    "A sigmoid of that sum": "sigmoid(g + s)",
    "A long formula of that sum": "xlogx(sigmoid(g + s)) + xlogx(sigmoid(-g - s))",
}
POOLINGS = {
    "Max": (Window(10, 5, scales=2), "max"),
    "Gaussian, σ = 2.5": (GaussianWindow(2.5, 5), "sum"),
    "Gaussian, σ = 5": (GaussianWindow(5, 5), "sum"),
    "A grid of 1, 4 and 16": (Grid((1, 2, 4)), "max"),
    "A soft grid of 16": (SoftGrid(4), "sum"),
    "The whole field": (WholeField(), "mean"),
}


def cases(shipped: vc.Circuit) -> dict[str, vc.Circuit]:
    def pooled(circuit: vc.Circuit, name: str) -> vc.Circuit:
        geometry, reduction = POOLINGS[name]
        return circuit.with_projection("llrc->c1", geometry=geometry, reduction=reduction)

    own = {name: shipped.with_population("llrc", formula=text) for name, text in FORMULAS.items()}
    found = {"The shipped cell": shipped, **own}
    found |= {name: pooled(shipped, name) for name in POOLINGS}
    for name in ("A cell with a jump", "A long formula"):
        found[f"{name}, Gaussian, σ = 2.5"] = pooled(own[name], "Gaussian, σ = 2.5")
    for name, formula in SECOND_MAPS.items():
        wiring = vc.Wiring("two-maps", shipped.up_to("llr"))
        wiring.add("cell", formula, g=vc.excite("llr"), s=vc.excite("pyramid"))
        wiring.add("c1", "x", x=vc.excite("cell", Window(10, 5, scales=2), "mean"))
        found[name] = wiring.circuit()
    return found


def seconds(circuit: vc.Circuit, images: list) -> float:
    """For an image, on one core: the least of three passes."""
    program, passes = Program(circuit), []
    for _ in range(4):
        start = time.perf_counter()
        for image in images:
            program(image)
        passes.append((time.perf_counter() - start) / len(images))
    return min(passes[1:])


def main(data: str) -> None:
    dataset = load_dataset(data)
    seen, unseen = dataset.split(2, 1)
    fitted = vc.HMAX("ec-llr").fit(*dataset.take(seen)).circuit_
    images = dataset.take(np.random.default_rng(0).choice(unseen, 30))[0]
    firsts: dict[str, float] = {}

    def timed(column: str, circuit: vc.Circuit | None) -> tuple[str, str]:
        if circuit is None:
            return "", ""
        each = seconds(circuit, images)
        return f"{1000 * each:.1f}", f"{each / firsts.setdefault(column, each):.2f}"

    table("Case", "To C1 (ms)", "Ratio", "To C2 (ms)", "Ratio")
    for name, front in cases(fitted.up_to("c1")).items():
        whole = None
        if isinstance(front.afferents("c1")[0].geometry, Window | GaussianWindow):
            whole = vc.HMAX(front.replace(learning=ImprintPrototypes())).fit(*dataset.take(seen))
        row(name, *timed("c1", front), *timed("c2", whole and whole.circuit_))
    for name, circuit in {
        "C2 takes the mean": fitted.with_projection("s2->c2", reduction="mean"),
        "S2 is not monotone": fitted.with_population("s2", formula="cos(d / sigma**2)"),
    }.items():
        row(name, "", "", *timed("c2", circuit))


if __name__ == "__main__":
    main(*sys.argv[1:])
