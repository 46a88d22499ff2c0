"""Train a classifier: its circuit, its readout, its attention and its doubt."""

import hashlib
import platform
from collections.abc import Sequence
from datetime import UTC, datetime
from typing import Any

import numpy as np

from v1circuits.backends.devices import Device, identity_of
from v1circuits.errors import DataError
from v1circuits.learning.groups import validation_keys
from v1circuits.learning.readout import check_readout
from v1circuits.recognition.attention.learning import learn_attention
from v1circuits.recognition.classifier import Classifier
from v1circuits.recognition.holding_out import learn_doubt
from v1circuits.recognition.readouts import learn_readout
from v1circuits.recognition.settings import configured
from v1circuits.recognition.training import learn, training_set
from v1circuits.runtime.checkpoints import resumable
from v1circuits.runtime.files import PathLike
from v1circuits.spec.circuit import Circuit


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
        Also learn the top-down circuit, by which the model attends and locates.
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
        # Copies of one image must not vouch for each other when the strength is chosen.
        keys = validation_keys(data.digests, data.groups, data.labels)
        work: dict[str, Any] = {
            "device": device,
            "n_jobs": n_jobs,
            "scheduler": scheduler,
            "progress": progress,
        }
        weights, rows = learn_readout(fitted, data.images, data.labels, keys, **work)
        cells = frame = None
        if attention and all(source.encoding != "signal" for source in fitted.inputs):
            codes = np.searchsorted(classes, data.labels)
            cells, frame = learn_attention(data.images, codes, weights, seed, n_jobs, progress)
        doubt = None
        if calibrate:
            doubt = learn_doubt(asked, fitted, weights, rows, data, keys, seed, frame, **work)
    provenance = {
        "model": circuit.name,
        "wiring": circuit.fingerprint(),
        "seed": np.asarray(seed).tolist(),
        "images": dict(zip(map(str, classes), counts.tolist(), strict=True)),
        "data": hashlib.sha256("".join(data.digests).encode()).hexdigest(),
        "created": datetime.now(UTC).isoformat(timespec="seconds"),
        "versions": libraries,
    }
    return Classifier(fitted, weights, provenance, cells, doubt, frame)


def versions(device: Device = None) -> dict[str, str]:
    """Give the versions of Python and of the libraries that a result depends on."""
    from importlib.metadata import version

    libraries = "v1circuits", "numpy", "scipy", "numba", "pillow", "scikit-learn"
    return {
        "python": platform.python_version(),
        **{name: version(name) for name in libraries},
        **identity_of(device),
    }
