"""Learn a classifier's doubt, from readings of training images that are as new images' would be."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from v1circuits.core.records import is_shipped
from v1circuits.errors import DataError, WiringError
from v1circuits.imaging.images import image_shape, load_image
from v1circuits.learning import ImprintPrototypes, SelectPrototypes
from v1circuits.learning.calibration import class_shares
from v1circuits.learning.design import blocks
from v1circuits.learning.gauge import MEASURES, Gauge, contrasts
from v1circuits.learning.groups import class_counts, deal
from v1circuits.learning.readout import Readout, fit_readout
from v1circuits.recognition.attention.frame import Frame
from v1circuits.recognition.doubt import Doubt, accepting, fit_doubt, forgiving
from v1circuits.recognition.extraction import extract
from v1circuits.recognition.nulls import noisy, null_images, on_grounds
from v1circuits.recognition.training import TrainingSet, learn
from v1circuits.runtime.threads import limit_blas
from v1circuits.spec.circuit import Circuit

_EXAMPLES = 128  # Training images that are set against the nulls
_NULL_STRENGTH = 0.1
_LARGEST_NULL = 256
_VARIED = 12  # Training images that are also shown in noise, and on other grounds
_EASY = 0.98  # The share of held-out images that are right, from which such changes are forgiven
_FOLDS, _RELEARNED_FOLDS = 10, 3
_ENOUGH = 1_000  # Held-out images, past which no more folds are fitted or images read again
_CHEAP = 2**24  # Features in all, up to which fitting folds costs little


def learn_doubt(
    circuit: Circuit,
    fitted: Circuit,
    readout: Readout,
    rows: np.ndarray | None,
    data: TrainingSet,
    keys: Any,
    seed: int | Sequence[int] = 0,
    frame: Frame | None = None,
    **options: Any,
) -> Doubt:
    """Calibrate a `readout` that was just fitted to `rows`, and learn what to refuse.

    `circuit` has its rules still, and `fitted` has learned from `data`. Images with one of the
    `keys` are held out together. `rows` is None if they were too many to keep. `frame` is that of a
    classifier that can attend. The `options` are those of `extract`.
    """
    assert data.labels is not None
    codes = np.unique(data.labels, return_inverse=True)[1]
    # By their first rows, so that groups' names have no bearing on the result.
    _, firsts, numbers = np.unique(keys, return_index=True, return_inverse=True)
    keys = np.unique(firsts[numbers], return_inverse=True)[1]
    job = _Job(fitted, rows, data, codes, keys, frame, options)
    # A class that is all one group cannot be learned without it.
    present = class_counts(keys, codes) > 0
    unseen = present[:, present.sum(axis=0) == 1].sum(axis=1)[keys] == 0
    with limit_blas(options.get("n_jobs", -1)):
        nulls = job.null_rows(fitted)
        examples = job.examples(np.arange(len(codes)))
        shown = job.take(examples)
        gauge = Gauge.of(readout, job.fit_nulls(shown, keys[examples], nulls))
        own = gauge.scores(shown)
        rules = circuit.learning
        # Selection fits the features to the labels, and a user's rule may.
        relearn = any(isinstance(r, SelectPrototypes) or not is_shipped(type(r)) for r in rules)
        imprints = any(isinstance(rule, ImprintPrototypes) for rule in rules)
        if relearn:
            parts = job.folds(readout, unseen, _RELEARNED_FOLDS, job.relearning(circuit, seed))
        elif rows is not None and (imprints or (fitted.standardize and rows.size <= _CHEAP)):
            parts = job.folds(readout, unseen, _FOLDS, _forgetting(rows, nulls))
        else:
            parts = job.left_out(gauge, examples, unseen)
        found = list(parts)
        held = sum(len(part) for part, _ in found)
        seen = job.examples(np.flatnonzero(~unseen) if held else np.arange(len(codes)))
        if len(seen):
            found.append((seen, gauge.scores(job.take(seen))))
    order, readings = map(np.concatenate, zip(*found, strict=True))
    doubt = fit_doubt(gauge, readings, codes[order], keys[order], np.arange(len(order)) < held)
    right = readings[:, :-MEASURES].argmax(axis=1) == codes[order]
    if nulls is not None and fitted.attends and right.mean() >= _EASY:
        # Drawn stimuli are so alike that mild noise, or another ground, sets one apart from all
        # the rest. On a blank, the first run is not as attention shows it.
        runs = np.flatnonzero(nulls.kinds == 0).reshape(-1, len(job.varied))
        on_blank = frame is not None and not frame.filled
        for run in runs[1:] if on_blank else runs:
            doubt = forgiving(doubt, gauge.scores(nulls.rows[run]), codes[job.varied], on_blank)
    return accepting(doubt, own)


class _Nulls(NamedTuple):
    """Rows of the nulls, and of varied training images, which are of kind 0 and keep their keys."""

    rows: np.ndarray
    kinds: np.ndarray
    keys: np.ndarray


#: From the images that a fold learns from, to every image's row and the nulls' rows.
_Features = Callable[[np.ndarray], tuple[np.ndarray, _Nulls | None]]
#: Images' numbers, with their readings
_Parts = Iterator[tuple[np.ndarray, np.ndarray]]


@dataclass
class _Job:
    fitted: Circuit
    rows: np.ndarray | None
    data: TrainingSet
    codes: np.ndarray
    keys: np.ndarray
    frame: Frame | None
    options: dict[str, Any]

    @property
    def _here(self) -> dict[str, Any]:
        return {name: value for name, value in self.options.items() if name != "scheduler"}

    @property
    def varied(self) -> np.ndarray:
        return self.examples(np.arange(len(self.codes)), _VARIED)[:_VARIED]

    def take(self, chosen: np.ndarray) -> np.ndarray:
        if self.rows is not None:
            return self.rows[chosen]
        return extract(self.fitted, [self.data.images[i] for i in chosen], **self.options)

    def examples(self, among: np.ndarray, most: int = _EXAMPLES) -> np.ndarray:
        """A sample in which the classes take turns."""
        among = np.random.default_rng(0).permutation(among)
        among = among[np.argsort(self.codes[among], kind="stable")]
        turns = np.arange(len(among)) - np.searchsorted(self.codes[among], self.codes[among])
        return np.sort(among[np.argsort(turns, kind="stable")[: max(most, np.sum(turns == 0))]])

    def null_rows(self, circuit: Circuit) -> _Nulls | None:
        if any(source.encoding == "signal" for source in circuit.inputs):
            return None
        chosen = self.varied
        sized = all(source.size for source in circuit.inputs)
        images = [self.data.images[i] for i in chosen]
        images = [
            load_image(image, True, min(*image_shape(image), _LARGEST_NULL) if sized else None)
            for image in images
        ]
        shapes = sorted((image.shape[:2] for image in images), key=math.prod)
        shown, kinds = null_images(shapes[len(shapes) // 2])
        keys = np.r_[-1 - np.arange(len(kinds)), self.keys[chosen]]
        shown, kinds = shown + noisy(images), np.r_[kinds, np.zeros(len(images), int)]
        if (frame := self.frame) is not None and not frame.filled:
            others = on_grounds(images, frame.ground)
            # Through the spotlight, anything has the outline of an object.
            shown += [load_image(frame.routed(image, None), True) for image in shown + others]
            kinds = np.r_[kinds, kinds, np.zeros(len(others), int)]
            keys = np.r_[keys, keys, self.keys[chosen], self.keys[chosen]]
        try:
            rows = extract(circuit, shown, **self._here)
        except WiringError:  # A user's formula divides by a blank's 0, and so answers none.
            return None
        return _Nulls(rows, kinds, keys)

    def fit_nulls(self, rows: np.ndarray, keys: np.ndarray, nulls: _Nulls | None) -> Readout | None:
        if nulls is None:
            return None
        return fit_readout(
            np.vstack([rows, nulls.rows]),
            np.r_[np.zeros(len(rows), int), nulls.kinds],
            standardize=self.fitted.standardize,
            groups=np.r_[keys, nulls.keys],
            strength=_NULL_STRENGTH,
            level=False,
        )

    def left_out(self, gauge: Gauge, examples: np.ndarray, unseen: np.ndarray) -> _Parts:
        """By the readout's own held-out scores, for features that remember no image."""
        assert gauge.held_out is not None
        held, _, scores = gauge.held_out
        kept = unseen[held]
        if self.rows is None:
            kept &= np.isin(held, self.examples(held[kept], _ENOUGH))
        held, scores = held[kept], scores[kept]
        measures = np.empty((len(held), MEASURES), np.float32)
        for part in blocks(len(held), len(gauge.mean)):
            measures[part] = gauge.measures(self.take(held[part]))
        if gauge.nulls is not None and gauge.nulls.held_out is not None:
            tested = gauge.nulls.held_out
            own = tested.rows < len(examples)
            _, here, there = np.intersect1d(held, examples[tested.rows[own]], return_indices=True)
            measures[here, :-1] = contrasts(tested.scores[own][there])
        # Without its own group, the mean row is further from an image.
        shares = np.bincount(self.keys, class_shares(self.codes))[self.keys[held]]
        measures[:, -1] /= (1 - shares) ** 2
        yield held, np.hstack([scores, measures])

    def folds(self, readout: Readout, unseen: np.ndarray, most: int, features: _Features) -> _Parts:
        """By fitting again without each fold in turn."""
        codes, keys = self.codes, self.keys
        groups = np.count_nonzero(class_counts(keys, codes), axis=0)
        # With no more folds than a class has groups, the classes stay in balance.
        count = int(np.clip(np.median(groups), 2, most))
        fold_of = deal(keys, codes, count, np.random.default_rng(0).random(keys.max() + 1))
        done = 0
        for fold in range(count):
            out = (fold_of == fold) & unseen
            held, known = np.flatnonzero(out), np.flatnonzero(~out)
            if done >= _ENOUGH or not len(held) or len(np.unique(codes[known])) < len(groups):
                continue
            try:
                rows, nulls = features(known)
                refitted = self._refit(readout, rows, known)
            except DataError:  # The images that are left are too few, or all alike.
                continue
            examples = self.examples(known)
            if nulls is not None:
                nulls = _Nulls(*(part[~np.isin(nulls.keys, keys[held])] for part in nulls))
            gauge = Gauge.of(refitted, self.fit_nulls(rows[examples], keys[examples], nulls))
            done += len(held)
            yield held, gauge.scores(rows[held])

    def relearning(self, circuit: Circuit, seed: int | Sequence[int]) -> _Features:
        def features(known: np.ndarray) -> tuple[np.ndarray, _Nulls | None]:
            data = self.data
            assert data.labels is not None
            part = data._replace(
                images=[data.images[i] for i in known],
                labels=data.labels[known],
                digests=[data.digests[i] for i in known],
                groups=self.keys[known],
            )
            fitted = learn(circuit, part, seed, **self._here)
            return extract(fitted, data.images, **self.options), self.null_rows(fitted)

        return features

    def _refit(self, readout: Readout, rows: np.ndarray, known: np.ndarray) -> Readout:
        ridge, strength = readout.kind == "ridge", readout.strength
        if not ridge and np.bincount(self.codes[known]).min() < 2:
            # An SVM wants two rows of each class. This is the same problem.
            known, strength = np.tile(known, 2), 2 * strength
        return fit_readout(
            rows[known],
            self.codes[known],
            readout.kind,
            standardize=self.fitted.standardize,
            groups=self.keys[known] if ridge else None,
            strength=strength,
            device=self.options.get("device"),
        )


def _forgetting(rows: np.ndarray, nulls: _Nulls | None) -> _Features:
    """Leave out the prototypes that were cut from a fold's images, which only those match fully."""
    exact = np.concatenate([abs(rows[part] - 1) < 1e-4 for part in blocks(*rows.shape)])

    def features(known: np.ndarray) -> tuple[np.ndarray, _Nulls | None]:
        kept = exact[known].any(axis=0) | ~exact.any(axis=0)
        return rows[:, kept], nulls and nulls._replace(rows=nulls.rows[:, kept])

    return features
