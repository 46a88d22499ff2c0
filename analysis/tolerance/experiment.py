"""Train on centred, clean displays, and test on others."""

import hashlib
from collections.abc import Callable, Iterable, Sequence
from dataclasses import astuple, dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np

from v1circuits.analysis.datasets import Dataset, load_dataset
from v1circuits.analysis.protocol.copies import grouped
from v1circuits.analysis.tolerance.displays import CLEAN, CONDITIONS, Condition, display, reduced
from v1circuits.analysis.tolerance.result import (
    INTACT,
    LESIONED,
    Tolerance,
    curve_conditions,
    named,
)
from v1circuits.backends.devices import Device
from v1circuits.errors import DataError, LimitError, unknown
from v1circuits.imaging.images import find_images, image_digest, image_name
from v1circuits.models.dictionary_files import FOLDER
from v1circuits.recognition.classifier import Classifier
from v1circuits.recognition.settings import configured
from v1circuits.recognition.trainer import train, versions
from v1circuits.recognition.training import survey
from v1circuits.runtime.checkpoints import Checkpoint, resumable
from v1circuits.runtime.files import PathLike
from v1circuits.runtime.threads import thread_map
from v1circuits.spec.circuit import Circuit

#: In one split. Each takes about 0.4 MB.
MAX_DISPLAYS = 10_000


def tolerance(
    model: Circuit | PathLike,
    data: Dataset | PathLike,
    *,
    classes: Iterable[str] | None = None,
    clutter: Any = None,
    conditions: Iterable[Condition | str] | None = None,
    lesions: bool = False,
    n_train: int = 30,
    n_test: int = 20,
    runs: int = 1,
    seed: int = 0,
    readout: str | None = None,
    n_prototypes: int | None = None,
    c2: str | None = None,
    device: Device = None,
    n_jobs: int | None = -1,
    scheduler: str | None = None,
    progress: bool = False,
) -> Tolerance:
    """Train a model on centred, clean objects, and test it on others that are shown otherwise.

    After an interruption, the same call goes on from where it stopped.

    Parameters
    ----------
    model : Circuit, str or path
        A circuit, a shipped model's name or a wiring file. A trained model keeps its features,
        and learns a new readout.
    data : Dataset or path
        A folder of classes or a table, as for `~v1circuits.analysis.datasets.load_dataset`.
    classes : iterable of str, optional
        Those to use. By default, all.
    clutter : images, optional
        Photographs that show none of the classes. By default, `dead_leaves`.
    conditions : iterable of Condition or str, optional
        What to test beside the clean display. By default, the 16 other points of five curves.
    lesions : bool
        Also test the model without its attention, as ``predict(images, attend=False)``.
    n_train : int
        Training images a class.
    n_test : int
        The most test images a class.
    runs : int
        How many random splits, whose trials are pooled.
    seed : int
        Decides the splits, the displays, and what learning samples.
    readout, n_prototypes, c2, device, n_jobs, scheduler, progress
        As for `~v1circuits.train`.

    Returns
    -------
    Tolerance
        Every answer, with the accuracies and their intervals.
    """
    from tqdm import tqdm

    for name, value in {"n_train": n_train, "n_test": n_test, "runs": runs}.items():
        if value < 1:
            raise DataError(f"{name} is {value}: give 1 or more")
    circuit = configured(model, n_prototypes, c2)
    circuit = circuit.replace(readout=readout or circuit.readout)
    if lesions and not circuit.attends:
        raise DataError(f"{circuit.name!r} does not attend, so it has no attention to lesion")
    variants = (INTACT, LESIONED) if lesions else (INTACT,)
    asked = (*CONDITIONS.values(), *curve_conditions()) if conditions is None else conditions
    shown = tuple(dict.fromkeys((CLEAN, *map(named, _several(asked)))))
    data = _some_classes(load_dataset(data), classes)
    if data.name != "Caltech101":  # As in `benchmark`
        data = grouped(data, n_jobs, progress).data
    splits = [data.split(n_train, n_test, seed, run) for run in range(runs)]
    if (count := max(len(seen) + len(unseen) for seen, unseen in splits)) > MAX_DISPLAYS:
        raise LimitError(
            f"{count:,} images in a split pass the limit of {MAX_DISPLAYS:,}: take fewer classes"
        )
    survey(data.take(np.unique(np.concatenate(sum(splits, ()))))[0], n_jobs, progress)
    photographs, digest = None, None
    if clutter is not None:
        photographs, digest = _photographs(clutter, data, n_jobs, progress)
    settings = {
        "train": int(n_train),
        "test": int(n_test),
        "runs": int(runs),
        "seed": int(seed),
        "readout": circuit.readout,
        "wiring": circuit.fingerprint(),
        "data": {"name": data.name, "fingerprint": data.fingerprint},
        "clutter": photographs and {"images": len(photographs), "fingerprint": digest},
        "versions": versions(device),
    }
    work = {"device": device, "n_jobs": n_jobs, "scheduler": scheduler, "progress": progress}
    answers = []
    with resumable():
        for run, split in enumerate(splits):
            session = _Session(circuit, data, *split, photographs, (seed, run), work)
            rows = [
                Checkpoint(circuit, settings, run, astuple(condition), variants).recall(
                    partial(session.answers, condition, variants)
                )
                for condition in tqdm(shown, "Conditions", delay=1, disable=not progress)
            ]
            answers.append(np.stack(rows, axis=1))
    tested = np.concatenate([unseen for _, unseen in splits])
    units = tested if data.groups is None else np.asarray(data.groups)[tested]
    return Tolerance(
        circuit.name,
        data.classes,
        shown,
        dict(zip(variants, np.concatenate(answers, axis=2), strict=True)),
        data.labels[tested],
        np.unique(units, return_inverse=True)[1],
        settings,
    )


@dataclass
class _Session:
    """One split. It trains only when an answer is wanted that no checkpoint holds."""

    circuit: Circuit
    data: Dataset
    seen: np.ndarray
    unseen: np.ndarray
    clutter: list[Any] | None
    seed: tuple[int, int]
    work: dict[str, Any]

    def answers(self, condition: Condition, variants: Sequence[str]) -> np.ndarray:
        """Each test image's class, on (variant, trial)."""
        displays = self._map(
            lambda k: display(self._objects[k], condition, [*self.seed, 2, k], self.clutter),
            range(len(self.unseen)),
        )
        work = self.work | {"progress": False}
        names = [
            self._model.predict(displays, attend=False if variant == LESIONED else None, **work)
            for variant in variants
        ]
        return np.vectorize(self.data.classes.index)(np.array(names))

    @cached_property
    def _objects(self) -> list[np.ndarray]:
        return self._map(reduced, self.data.take(self.unseen)[0])

    @cached_property
    def _model(self) -> Classifier:
        images, labels = self.data.take(self.seen)
        return train(
            self._map(display, images),
            np.array(self.data.classes)[labels],
            self.circuit,
            groups=None if self.data.groups is None else np.asarray(self.data.groups)[self.seen],
            seed=[*self.seed, 1],
            attention=self.circuit.attends,
            calibrate=False,
            **self.work,
        )

    def _map(self, function: Callable[[Any], np.ndarray], items: Sequence[Any]) -> list[np.ndarray]:
        return list(thread_map(function, items, n_jobs=self.work["n_jobs"]))


def _several(given: Any) -> list[Any]:
    return [given] if isinstance(given, str | Condition) else list(given)


def _some_classes(data: Dataset, names: Iterable[str] | None) -> Dataset:
    """A copy with these classes, in the data's own order."""
    wanted = set(data.classes if names is None else _several(names))
    for name in sorted(wanted.difference(data.classes), key=str):
        raise DataError(unknown("class", name, data.classes))
    if len(wanted) < 2:
        raise DataError(f"recognition needs two classes or more, not {sorted(wanted)}")
    codes = [k for k, name in enumerate(data.classes) if name in wanted]
    order = np.arange(len(data.images)) if data.order is None else data.order
    chosen = order[np.isin(data.labels[order], codes)]
    images, labels = data.take(chosen)
    groups = None if data.groups is None else np.asarray(data.groups)[chosen]
    classes = tuple(data.classes[k] for k in codes)
    return Dataset(data.name, classes, images, np.searchsorted(codes, labels), groups)


def _photographs(
    clutter: Any, data: Dataset, n_jobs: int | None, progress: bool
) -> tuple[list[Any], str]:
    """The pictures and their digest. None may be one that the model knows."""
    photographs = find_images(clutter)
    digests = [key[1] for key in survey(photographs, n_jobs, progress)]
    known = dict.fromkeys(map(image_digest, data.images), "is also among the classes' images")
    for picture in find_images(FOLDER / "pictures"):
        known[image_digest(picture)] = "is a shipped picture, from which models learn"
    for index, digest in enumerate(digests):
        if digest in known:
            name = image_name(photographs[index], index)
            raise DataError(f"the clutter's {name} {known[digest]}: give other photographs")
    return photographs, hashlib.sha256("".join(digests).encode()).hexdigest()
