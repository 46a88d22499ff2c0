"""Figures 9 and 10: the layers of the networks that section 3.2 trains."""

from __future__ import annotations

from typing import Any

import numpy as np
from matplotlib.figure import Figure

from v1circuits.analysis.article.items import Options
from v1circuits.analysis.article.panels import ORIENTATIONS, plot_picture, plot_rates
from v1circuits.analysis.article.underlined import (
    NETWORKS,
    TARGET,
    TRUTH,
    Trial,
    prototypes_of,
    run_trial,
)
from v1circuits.analysis.plots.style import PAGE, journal, new_figure
from v1circuits.simulation.jobs import simulate

_KINDS = "Underlined", "Plain"


@journal()
def figure9(options: Options) -> Figure:
    """The stimuli, and each network's C1 at its finest scale, summed over orientation."""
    trials = {model: run_trial(model, (options.seed, 0)) for model in reversed(NETWORKS)}
    figure, axes = new_figure(2, 5, (PAGE, 2.9))
    stimuli = trials["hmax"]
    for row, kind in enumerate(_KINDS):
        plot_picture(axes[row, 0], stimuli.train[row], "" if row else "Training").set_ylabel(kind)
        plot_picture(axes[row, 1], stimuli.test[row], "" if row else "Test")
    for column, (model, trial) in zip(axes.T[2:], trials.items(), strict=True):
        layer = trial.circuit.up_to("c1")
        layer = layer.tuned_to(TARGET) if layer.classes else layer
        maps = [simulate(layer, y, "fast", "c1").sheets("c1")[0].sum(0) for y in trial.test[:2]]
        plot_rates(column, maps, [NETWORKS[model][0]])
    figure.suptitle("The first layer's response to the test images, summed over orientation")
    return figure


def _most_discriminant(trial: Trial) -> int:
    """The prototype that the underlined Ys drive furthest above the plain ones.

    The article takes the one of most weight, but two training images give them all the same.
    """
    return int(np.argmax(trial.features[TRUTH].mean(axis=0) - trial.features[~TRUTH].mean(axis=0)))


@journal()
def figure10(options: Options) -> Figure:
    """The most discriminant prototype of HMAX and of HMAX + EC, and its S2 cells' responses."""
    figure, axes = new_figure(2, 6, (PAGE, 3.0))
    for row, model in zip(axes, ("hmax", "ec-llr"), strict=True):
        trial = run_trial(model, (options.seed, 0))
        best = _most_discriminant(trial)
        plot_rates(row[:4], prototypes_of(trial.circuit).patch(best), ORIENTATIONS)
        layers = [simulate(trial.circuit, y, "fast", "s2").sheets("s2") for y in trial.test[:2]]
        region: Any = trial.circuit.afferents("c2")[0].geometry
        scale = int(region.anchors[best, 0])
        plot_rates(row[4:], [s2[scale][best] for s2 in layers], [f"{k} Y" for k in _KINDS])
        row[0].set_ylabel(NETWORKS[model][0])
    figure.suptitle("The most discriminant prototype (left), and the response of its S2 cells")
    return figure
