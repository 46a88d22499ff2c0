"""A fitted circuit with its readout: train it, predict with it, save it to one file."""

import hashlib
import platform
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

import numpy as np

from v1circuits.backends.devices import Device, identity_of
from v1circuits.errors import DataError
from v1circuits.learning import fit
from v1circuits.learning.groups import validation_keys
from v1circuits.learning.readout import Readout, check_readout, fit_readout
from v1circuits.models import storage
from v1circuits.models.catalogue import get_circuit
from v1circuits.recognition.doubt import Doubt, checked_rate, required
from v1circuits.recognition.extraction import extract
from v1circuits.recognition.holding_out import learn_doubt
from v1circuits.recognition.layers import LayerReader, rules_for
from v1circuits.recognition.settings import configured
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
    """A fitted circuit with its linear readout, as `train` and `load_model` give it.

    Attributes
    ----------
    circuit : Circuit
        From an image to its features, with the learned weights.
    readout : Readout
        From those features to the classes' scores.
    provenance : dict
        The model's name and fingerprint, the seed, the number of images in each class, a digest of
        the data, the date and the libraries' versions.
    attention : Circuit or None
        Top-down cells, for a circuit that has none of its own. They only draw the saliency map of
        `explain`, and play no part in the scores.
    doubt : Doubt or None
        What `probabilities` and "none of these" rest on. Older model files have none.
    """

    circuit: Circuit
    readout: Readout
    provenance: dict[str, Any]
    attention: Circuit | None = None
    doubt: Doubt | None = None

    @property
    def classes(self) -> np.ndarray:
        """The labels, sorted, in the order of the columns of `scores`."""
        return self.readout.classes

    def scores(self, images: Any, **options: Any) -> np.ndarray:
        """Score images for every class.

        Parameters
        ----------
        images : images
            A folder, a table, a file, an array, a stack or a list, as for `find_images`.
        **options
            The ``device``, ``n_jobs``, ``scheduler`` and ``progress`` of `extract`.

        Returns
        -------
        ndarray, shape (image, class)
            As float32, near +1 for a sure yes and -1 for a sure no. With the readout
            "svm-pairs" they count the pairs won, and say nothing of how sure it is.
        """
        return extract(self.circuit, images, readout=self.readout, **options)

    def readings(self, images: Any, **options: Any) -> np.ndarray:
        """Give what the methods of `doubt` take, so that one pass over the images serves them all.

        Parameters
        ----------
        images : images
            A folder, a table, a file, an array, a stack or a list, as for `find_images`.
        **options
            As for `scores`.

        Returns
        -------
        ndarray, shape (image, class + 4)
            The `scores`, and then four measures of how strange the image is.
        """
        return extract(self.circuit, images, readout=required(self.doubt).gauge, **options)

    def probabilities(self, images: Any, **options: Any) -> np.ndarray:
        """Give each class's probability, if all are equally likely beforehand.

        Parameters
        ----------
        images : images
            A folder, a table, a file, an array, a stack or a list, as for `find_images`.
        **options
            As for `scores`.

        Returns
        -------
        ndarray, shape (image, class)
            Rows sum to 1. They are even for an image that is unlike every class, such as a blank.
        """
        return required(self.doubt).probabilities(self.readings(images, **options))

    def predict(
        self, images: Any, *, refuse: float | None = None, none: Any = None, **options: Any
    ) -> np.ndarray:
        """Classify images. With `refuse` or `none`, it may answer "none of these".

        Parameters
        ----------
        images : images
            A folder, a table, a file, an array, a stack or a list, as for `find_images`.
        refuse : float, optional
            The share of the classes' own images that may be refused. With `none` alone, 0.02.
        none : str or number, optional
            The answer for a refused image, in place of "none of these", such as -1.
        **options
            The ``device``, ``n_jobs``, ``scheduler`` and ``progress`` of `extract`.

        Returns
        -------
        ndarray, shape (image,)
            The label with the highest score, unless the image is refused.
        """
        if refuse is None and none is None:
            return self.classes[self.scores(images, **options).argmax(axis=1)]
        rate = checked_rate(refuse)
        return required(self.doubt).labels(self.readings(images, **options), none, rate)

    def save(self, path: PathLike) -> None:
        """Write the wiring, weights, classes and provenance to one file, for `load_model`.

        Parameters
        ----------
        path : str or path-like
            It is written whole or not at all, and replaces any file of that name.
        """
        settings = {name: getattr(self.readout, name) for name in _SETTINGS}
        members = storage.pack(
            self.circuit, readout=settings, provenance=self.provenance, attention=self.attention
        )
        members.update({name: getattr(self.readout, name) for name in _ARRAYS})
        members.update(self.doubt.arrays() if self.doubt else {})
        storage.write_archive(members, path)


def train(
    images: Any,
    labels: Any = None,
    model: Circuit | PathLike = "multipath",
    *,
    groups: Any = None,
    n_prototypes: int | None = None,
    c2: str | None = None,
    readout: str | None = None,
    seed: int | Sequence[int] = 0,
    attention: bool = True,
    calibrate: bool = True,
    device: Device = None,
    n_jobs: int | None = -1,
    scheduler: str | None = None,
    progress: bool = False,
) -> Classifier:
    """Fit a model and its readout to labelled images.

    Parameters
    ----------
    images : images
        A folder, a table, a file, an array, a stack or a list, as for `find_images`.
    labels : array_like, shape (image,), or path, optional
        Each image's class, or a table of stimuli that is matched by file. By default `images` is
        such a table, or a folder with a subfolder for each class.
    model : str, path-like or Circuit
        A shipped model's name, a wiring file or a circuit.
    groups : array_like, shape (image,), optional
        Images of one group, such as views of one object, are held out together when the readout
        chooses its strength. By default, the table's column "group".
    n_prototypes : int, optional
        By default the model's own: 4,075 for the article's networks, and 512 for "multipath".
    c2 : {"limited", "global"}, optional
        Whether C2 pools near where a prototype was sampled, or everywhere. By default the model's
        own. It does not apply to "multipath".
    readout : {"ridge", "svm", "svm-pairs"}, optional
        The kind of linear classifier. By default the model's own.
    seed : int or sequence of int
        One seed gives one result, whatever the order of the images.
    attention : bool
        Also learn top-down cells for `explain`, if the model has none.
    calibrate : bool
        Also learn what `Classifier.probabilities` and "none of these" need.
    device : str or torch.device, optional
        Run in PyTorch on this device, such as "cuda". By default, on the CPU's fast path. The
        model predicts on any other.
    n_jobs : int or None
        The number of threads. -1 is every core, and None is one.
    scheduler : str, optional
        The address of a Dask scheduler, over whose workers the features are computed.
    progress : bool
        Show progress and the time left, on standard error.

    Returns
    -------
    Classifier
        Ready to predict, and to be saved.

    Examples
    --------
    >>> images = np.random.default_rng(0).random((4, 60, 80))
    >>> model = train(images, ["a", "a", "b", "b"], "ec-llr", n_prototypes=20)
    >>> model.classes.tolist(), model.scores(images).shape
    (['a', 'b'], (4, 2))
    """
    circuit = configured(model, n_prototypes, c2)
    readout = readout or circuit.readout
    check_readout(readout, 1)
    libraries = versions(device)
    data = training_set(circuit, images, labels, n_jobs, progress, groups)
    if data.unlabelled:
        raise DataError(f"training needs labels, but {data.unlabelled}")
    if data.labels is None:
        raise DataError(
            "training needs labels: give them, or a folder with a subfolder a class, or a table "
            "with a column 'label'"
        )
    classes, counts = np.unique(data.labels, return_counts=True)
    if len(classes) < 2:
        raise DataError(
            f"training needs two classes or more, but has a single class, '{classes[0]}'"
        )
    check_readout(readout, len(data.images), n_classes=len(classes))
    asked = circuit.replace(readout=readout, strength=None)
    with resumable():
        fitted = learn(asked, data, seed, n_jobs, progress, device)
        check_readout(
            readout, len(data.images), len(LayerReader(fitted, device=device)(data.images[0])[0])
        )
        rows = extract(
            fitted,
            data.images,
            device=device,
            n_jobs=n_jobs,
            scheduler=scheduler,
            progress=progress,
        )
        # Copies of one image must not vouch for each other when the strength is chosen.
        keys = validation_keys(data.digests, data.groups, data.labels)
        with limit_blas(n_jobs):
            weights = fit_readout(
                rows,
                data.labels,
                readout,
                standardize=fitted.standardize,
                strength=fitted.strength,
                groups=keys,
                device=device,
            )
        work = {"device": device, "n_jobs": n_jobs, "scheduler": scheduler, "progress": progress}
        doubt = (
            learn_doubt(asked, fitted, weights, rows, data, keys, seed, **work)
            if calibrate
            else None
        )
        cells = None
        if attention and not fitted.classes and all(i.encoding != "signal" for i in fitted.inputs):
            few = [i for c in classes for i in np.flatnonzero(data.labels == c)[:_ATTENTION_IMAGES]]
            first_layer = rules_for(get_circuit("ec-llr"), ["c1"])
            cells = fit(
                first_layer,
                [data.images[i] for i in few],
                data.labels[few],
                device=device,
                n_jobs=n_jobs,
            )
    provenance = {
        "model": circuit.name,
        "wiring": circuit.fingerprint(),
        "seed": np.asarray(seed).tolist(),
        "images": dict(zip(map(str, classes), counts.tolist(), strict=True)),
        "data": hashlib.sha256("".join(data.digests).encode()).hexdigest(),
        "created": datetime.now(UTC).isoformat(timespec="seconds"),
        "versions": libraries,
    }
    return Classifier(fitted, weights, provenance, cells, doubt)


def load_model(path: PathLike) -> Classifier:
    """Read a trained model.

    No code in the file is run.

    Parameters
    ----------
    path : str or path-like
        What `Classifier.save` or ``v1circuits train`` wrote.

    Returns
    -------
    Classifier
        With the weights that were saved.
    """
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
        doubt = Doubt.from_arrays(readout, members)
        return Classifier(storage.unpack(members), readout, provenance, attention, doubt)


def versions(device: Device = None) -> dict[str, str]:
    """Give the versions of Python and of the libraries that a result depends on."""
    from importlib.metadata import version

    libraries = "v1circuits", "numpy", "scipy", "numba", "pillow", "scikit-learn"
    return {
        "python": platform.python_version(),
        **{name: version(name) for name in libraries},
        **identity_of(device),
    }
