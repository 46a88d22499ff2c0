"""A fitted circuit with its readout: train it, predict with it, save it to one file."""

import hashlib
import platform
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

import numpy as np

from v1circuits.errors import DataError
from v1circuits.learning import configure, fit
from v1circuits.learning.readout import Readout, check_readout, fit_readout
from v1circuits.models import storage
from v1circuits.models.catalogue import get_circuit
from v1circuits.recognition.extraction import extract
from v1circuits.recognition.layers import LayerReader, rules_for
from v1circuits.recognition.training import learn, training_set
from v1circuits.runtime.checkpoints import resumable
from v1circuits.runtime.files import PathLike
from v1circuits.runtime.threads import limit_blas
from v1circuits.spec.circuit import Circuit

_ATTENTION_IMAGES = 30
_ARRAYS = ("classes", "mean", "gain", "weights", "bias")
_SETTINGS = {"kind": str, "strength": float, "validation": float}


@dataclass(frozen=True, eq=False)
class Classifier:
    """A fitted `circuit`, its linear `readout`, and the `provenance` of both.

    A circuit with no top-down cells of its own may carry some in `attention`. They only draw the
    saliency map of `explain`, and play no part in the scores.
    """

    circuit: Circuit
    readout: Readout
    provenance: dict[str, Any]
    attention: Circuit | None = None

    @property
    def classes(self) -> np.ndarray:
        return self.readout.classes

    def scores(self, images: Any, **options: Any) -> np.ndarray:
        """Give (images, classes) scores, near +1 for a sure yes and -1 for a sure no.

        `options` are the `n_jobs`, `scheduler` and `progress` of `extract`.
        """
        return extract(self.circuit, images, readout=self.readout, **options)

    def predict(self, images: Any, **options: Any) -> np.ndarray:
        """Give each image's class."""
        return self.classes[self.scores(images, **options).argmax(axis=1)]

    def save(self, path: PathLike) -> None:
        """Write the wiring, weights, classes and provenance to one file, whole or not at all."""
        settings = {name: getattr(self.readout, name) for name in _SETTINGS}
        members = storage.pack(
            self.circuit, readout=settings, provenance=self.provenance, attention=self.attention
        )
        members.update({name: getattr(self.readout, name) for name in _ARRAYS})
        storage.write_archive(members, path)


def train(
    images: Any,
    labels: Any = None,
    model: Circuit | PathLike = "multipath",
    *,
    n_prototypes: int | None = None,
    c2: str | None = None,
    readout: str = "ridge",
    seed: int | Sequence[int] = 0,
    attention: bool = True,
    n_jobs: int | None = -1,
    scheduler: str | None = None,
    progress: bool = False,
) -> Classifier:
    """Fit a model and its readout to a folder of classes, or to images and their `labels`.

    Parameters
    ----------
    model
        A shipped model's name, a wiring file or a circuit.
    n_prototypes, c2
        Override the model's own number of prototypes, and its "limited" or "global" C2.
    readout
        "ridge" or "svm".
    attention
        Also learn top-down cells for `explain`, if the model has none.
    """
    circuit = configure(get_circuit(model), n_prototypes, c2)
    check_readout(readout, 1)
    data = training_set(circuit, images, labels, n_jobs, progress)
    if data.labels is None:
        raise DataError("training needs labels: give them, or a folder with a subfolder a class")
    classes, counts = np.unique(data.labels, return_counts=True)
    if len(classes) < 2:
        raise DataError(
            f"training needs two classes or more, but has a single class, '{classes[0]}'"
        )
    check_readout(readout, len(data.images))
    with resumable():
        fitted = learn(circuit, data, seed, n_jobs, progress)
        check_readout(readout, len(data.images), len(LayerReader(fitted)(data.images[0])[0]))
        rows = extract(fitted, data.images, n_jobs=n_jobs, scheduler=scheduler, progress=progress)
        # Copies of one image must not vouch for each other when the strength is chosen.
        with limit_blas(n_jobs):
            weights = fit_readout(
                rows, data.labels, readout, standardize=fitted.standardize, groups=data.digests
            )
        cells = None
        if attention and not fitted.classes and all(i.encoding != "signal" for i in fitted.inputs):
            few = [i for c in classes for i in np.flatnonzero(data.labels == c)[:_ATTENTION_IMAGES]]
            first_layer = rules_for(get_circuit("ec-llr"), ["c1"])
            cells = fit(first_layer, [data.images[i] for i in few], data.labels[few], n_jobs=n_jobs)
    provenance = {
        "model": circuit.name,
        "wiring": circuit.fingerprint(),
        "seed": np.asarray(seed).tolist(),
        "images": dict(zip(map(str, classes), counts.tolist(), strict=True)),
        "data": hashlib.sha256("".join(data.digests).encode()).hexdigest(),
        "created": datetime.now(UTC).isoformat(timespec="seconds"),
        "versions": versions(),
    }
    return Classifier(fitted, weights, provenance, cells)


def load_model(path: PathLike) -> Classifier:
    """Read what `Classifier.save` or ``v1circuits train`` wrote. No code in the file is run."""
    with storage.reading(path) as name:
        members = storage.read_archive(name)
        header = storage.header_of(members)
        settings, provenance = header.get("readout"), header.get("provenance")
        if not (
            isinstance(settings, dict)
            and {key: type(value) for key, value in settings.items()} == _SETTINGS
            and isinstance(provenance, dict)
            and members.keys() >= set(_ARRAYS)
        ):
            raise DataError("it is damaged (its readout is incomplete): copy or train it again")
        fields: dict[str, Any] = settings | {key: members[key] for key in _ARRAYS}
        readout = Readout(**fields)
        attention = storage.unpack(members, "attention") if header.get("attention") else None
        return Classifier(storage.unpack(members), readout, provenance, attention)


def versions() -> dict[str, str]:
    """Give the versions of Python and of the libraries that a result depends on."""
    from importlib.metadata import version

    libraries = "v1circuits", "numpy", "scipy", "numba", "pillow", "scikit-learn"
    return {"python": platform.python_version(), **{name: version(name) for name in libraries}}
