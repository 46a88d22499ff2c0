"""Score a model on recordings: split the stimuli, read out each layer, and let the folds choose."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np

from v1circuits.analysis.recordings import Recordings, read_recordings
from v1circuits.analysis.scoring.copies import LEAST_FOLDS, held_together
from v1circuits.analysis.scoring.layers import layers_of, model_name, whole
from v1circuits.analysis.scoring.measured import only_rdms
from v1circuits.analysis.scoring.readout import Readout, read_out
from v1circuits.analysis.scoring.scores import Score
from v1circuits.backends.devices import Device
from v1circuits.errors import DataError
from v1circuits.runtime.threads import limit_blas


def score(
    model: Any,
    recordings: Any,
    layer: str | Iterable[str] | None = None,
    *,
    stimuli: Any = None,
    size: int | Iterable[int] | None = None,
    grid: int = 32,
    folds: int = 10,
    seed: int = 0,
    device: Device = None,
    n_jobs: int | None = -1,
    progress: bool = False,
) -> Score:
    """Say how well a layer predicts recorded responses to stimuli that are held out by group.

    Each unit is a ridge regression on the layer's channels under a Gaussian receptive field. The
    field, the penalty and the layer are all chosen within each fold's training stimuli. If the
    recordings give no groups, near copies are held out together.

    Parameters
    ----------
    model : Circuit, str, path, ndarray or mapping
        A circuit, a shipped name, a wiring file or a trained model. Or your own maps, on (image,
        channel, y, x) or (image, feature): an array, a mapping with one for each layer, or a
        ``.npy``, ``.npz`` or ``.mat`` file of those, or a folder of ``.npy`` files.
    recordings : path, mapping or Recordings
        As for `read_recordings`.
    layer : str or iterable of str, optional
        A population, or "S1", "C1", "S2" or "C2". "simple+complex" joins two. Several are each
        scored, and each fold chooses among them. By default, a circuit's outputs joined.
    stimuli : images, optional
        A folder, a list or a table of them, if the recordings do not hold them.
    size : int or iterable of int, optional
        Scale the images' shorter side to this many pixels. Each fold chooses among several.
    grid : int
        Maps are averaged onto at most this many cells a side, and fewer if they would pass 1 GiB.
    folds : int
        The most folds. With more groups than this, each fold holds several.
    seed : int
        Decides which groups share a fold.
    device : str or torch.device, optional
        Run the circuit in PyTorch on this device.
    n_jobs : int, optional
        Threads. -1 is every core.
    progress : bool
        Show progress, on standard error.

    Returns
    -------
    Score
        With ``median_r`` and its ``interval``, and each unit's ``r``, ceiling and field.

    Examples
    --------
    >>> maps = np.random.default_rng(0).normal(size=(100, 3, 4, 4))
    >>> counts = maps[None, :, 0, 1, 2]
    >>> round(score(maps, {"counts": counts}, folds=4).median_r, 1)
    1.0
    """
    if only_rdms(recordings):
        raise DataError(
            "the recordings have no array 'counts', on (unit, image, trial): add one or, if they "
            "hold RDMs, compare those with v1circuits.analysis.scoring.score_rdms"
        )
    data = read_recordings(recordings, stimuli)
    whole("folds", folds, LEAST_FOLDS, 100)
    whole("seed", seed, 0, 2**63)
    layer = layer if layer is None or isinstance(layer, str) else list(layer)
    groups = held_together(data, folds, lambda: next(layers_of(model, data, layer, None, grid))[1])
    fold_of = _folds(groups, np.isfinite(data.means).any(axis=0), folds, seed)
    left_out = _unfit(data, fold_of)
    if len(left_out) == len(data.units):
        raise DataError(f"no unit can be scored: the first {next(iter(left_out.values()))}")
    kept = data.select(~np.isin(data.units, list(left_out)))
    name, found = model_name(model), {}
    work = {"device": device, "n_jobs": n_jobs, "progress": progress}
    for own, maps in layers_of(model, data, layer, size, grid, **work):
        # Its matrices are small, and more threads would only wait for each other.
        with limit_blas(1 if len(groups) < 1000 else n_jobs):
            found[own] = read_out(maps, kept.means, fold_of, kept.sessions, progress)
        aspect = maps.extent[1] / maps.extent[0]
        del maps

    def scored(title: str, readouts: dict[str, Readout]) -> Score:
        return replace(_chosen(title, readouts, kept, groups, fold_of), aspect=aspect)

    layers = {own: scored(f"{name} {own}", {own: found[own]}) for own in found if len(found) > 1}
    return replace(scored(name, found), left_out=left_out, layers=layers)


def _folds(groups: np.ndarray, shown: np.ndarray, most: int, seed: int) -> np.ndarray:
    """Each image's fold: the largest groups go first, each to the fold that has least so far."""
    sizes = np.bincount(groups, shown)
    if (count := int(np.count_nonzero(sizes))) < LEAST_FOLDS:
        raise DataError(
            f"the stimuli form too few groups ({count}): give {LEAST_FOLDS} or more, so that one "
            "can be held out while others choose the readout. Copies of a stimulus count in one"
        )
    order = np.random.default_rng(seed).permutation(len(sizes))
    filled, fold_of = np.zeros(min(most, count)), np.zeros(len(sizes), int)
    for group in order[np.argsort(-sizes[order], kind="stable")]:
        fold_of[group] = filled.argmin()
        filled[fold_of[group]] += sizes[group]
    return fold_of[groups]


def _unfit(data: Recordings, fold_of: np.ndarray) -> dict[str, str]:
    reasons = {}
    for name, repeats, silent in zip(data.units.tolist(), data.repeats, data.silent, strict=True):
        if not repeats.any():
            reasons[name] = "has no trials"
        elif len(set(fold_of[repeats > 0].tolist())) < LEAST_FOLDS:
            reasons[name] = f"has trials in fewer than {LEAST_FOLDS} folds"
        elif silent:
            reasons[name] = "is silent, or responds alike to every stimulus"
    return reasons


def _chosen(
    name: str, found: dict[str, Readout], data: Recordings, groups: np.ndarray, fold_of: np.ndarray
) -> Score:
    """Each fold takes the layer that left least unexplained in its training stimuli, on average."""
    readouts = list(found.values())
    best = np.nansum([own.errors for own in readouts], axis=2).argmin(axis=0)
    deviations = np.zeros_like(data.means)
    for fold, layer in enumerate(best):
        deviations[:, fold_of == fold] = readouts[layer].deviations[:, fold_of == fold]
    fields = np.ma.masked_invalid([readouts[layer].fields[fold] for fold, layer in enumerate(best)])
    spreads = np.transpose([readouts[layer].spreads[fold] for fold, layer in enumerate(best)])
    return Score(
        *(name, data.units, data.sessions, groups, data.means),
        predictions=_levelled(deviations, spreads, fold_of, data.means),
        plain_predictions=deviations + readouts[0].intercepts,
        ceilings=np.sqrt(data.reliability),
        fields=np.ma.median(fields, axis=0).filled(np.nan),
        chosen=tuple(list(found)[layer] for layer in best),
    )


def _levelled(
    deviations: np.ndarray, spreads: np.ndarray, fold_of: np.ndarray, means: np.ndarray
) -> np.ndarray:
    """Give every fold one intercept and one spread, to which Pearson's r is blind.

    A fold's own intercept is high when its held-out responses are low, and its own spread is wide
    when they contradict the rest. Either makes r negative where there is nothing to predict.
    """
    typical = np.nanmean(spreads, axis=1, keepdims=True)
    gains = typical / np.where(spreads > 0, spreads, np.inf)
    return np.nanmean(means, axis=1, keepdims=True) + deviations * gains[:, fold_of]
