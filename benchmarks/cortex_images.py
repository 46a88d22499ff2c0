"""Score `cortex` and its lesions on V1's responses to natural images.

python benchmarks/cortex_images.py henaff2021_v1.npz [--against SCORE.npz] [--figure FILE]
"""

import argparse
import time

import numpy as np
from measure import row, table

import v1circuits as vc
from v1circuits.analysis.plots.scoring import plot_units
from v1circuits.analysis.plots.style import BLUE, GREY, PAGE, journal, new_figure, save_figure
from v1circuits.analysis.scoring import load_score


def lesions(circuit: vc.Circuit) -> dict[str, vc.Circuit]:
    labels, gain = circuit.labels("cells"), circuit.population("cells").parameters["gain"]

    def without(silenced: np.ndarray) -> vc.Circuit:
        return circuit.with_parameters("cells", gain=gain * ~silenced)

    return {
        **{
            f"{kind} cells": without(labels["kind"] == kind)
            for kind in ("blob", "simple", "complex")
        },
        "untuned pool": circuit.lesion("untuned_pool"),
        "tuned pool": circuit.lesion("tuned_pool"),
        "surround": circuit.lesion("surround"),
        "all three pools": circuit.lesion("pool"),
    }


def shown(estimate: tuple[float, float, float], sign: str = "+") -> str:
    return "{:{s}.3f} ({:{s}.3f} to {:{s}.3f})".format(*estimate, s=sign)


def report(score, against) -> None:
    """All units, those that the design saw, and the last recording, which it did not."""
    last = score.sessions == max(score.sessions)
    print(f"For new recordings: {shown((score.median_r, *score.interval), '')}")
    if against:
        print(f"and less the other model: {shown(score.compare(against).median_r)}")
    table("Units", "Median r", "Plain r", *["Other model", "Difference", "Plain"] * bool(against))
    for label, units in [("All", last | ~last), ("First two", ~last), ("Kept aside", last)]:
        own = score.select(units).in_these_sessions
        plain = np.median(own.plain_r)
        cells = [shown((own.median_r, *own.interval), ""), f"{plain:.3f}"]
        if against:
            other = against.select(units)
            cells += [f"{other.median_r:.3f}", shown(own.compare(other).median_r)]
            cells += [f"{plain - np.median(other.plain_r):+.3f}"]
        row(f"{label}: {units.sum()}", *cells)


@journal()
def draw(score, against, changes, path: str) -> None:
    figure, (left, right) = new_figure(1, 2, (PAGE, 3.0))
    plot_units(score, left, against)
    value, low, high = np.transpose([change.mean_r for change in changes.values()])
    right.axvline(0, color=GREY, linewidth=0.7)
    right.errorbar(value, list(changes), xerr=[value - low, high - value], fmt="o", color=BLUE)
    right.set(title="Without", xlabel="Mean change in r, and its 95% interval")
    right.locator_params("x", nbins=5)
    right.invert_yaxis()
    save_figure(figure, path)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("recordings")
    parser.add_argument("--against", type=load_score, help="another model's saved score")
    parser.add_argument("--figure")
    options = parser.parse_args()
    circuit, start = vc.cortex(), time.perf_counter()
    score = vc.score(circuit, options.recordings)
    print(f"Scored in {time.perf_counter() - start:.0f} s")
    report(score, options.against)
    table("Without", "Median r", "Change in the median", "Mean change", "For new recordings")
    changes = {}
    for name, lesioned in lesions(circuit).items():
        own = vc.score(lesioned, options.recordings)
        changes[name] = change = own.in_these_sessions.compare(score)
        gaps = change.median_r, change.mean_r, own.compare(score).mean_r
        row(name, f"{own.median_r:.3f}", *map(shown, gaps))
    if options.figure:
        draw(score, options.against, changes, options.figure)


if __name__ == "__main__":
    main()
