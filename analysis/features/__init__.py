"""Any layer's responses to a set of stimuli, and their dissimilarity matrix."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from v1circuits.analysis.reporting.text import printable
from v1circuits.errors import DataError, LimitError, unknown
from v1circuits.imaging.images import find_images, folder_labels, image_name
from v1circuits.learning import configure
from v1circuits.models.catalogue import get_circuit
from v1circuits.recognition.extraction import extract, naming
from v1circuits.recognition.layers import Grid, LayerReader, find_layers, rules_for
from v1circuits.recognition.training import learn, training_set
from v1circuits.runtime.checkpoints import resumable, version
from v1circuits.runtime.files import PathLike, atomic_write
from v1circuits.spec.circuit import Circuit

FORMAT_VERSION = 1
METRICS = ("correlation", "cosine", "euclidean")
MAX_RDM_IMAGES = 20_000
MAX_MAT_BYTES = 2**31 - 1024  # For one variable, in the format that SciPy writes
_BLOCK = 2**23


@dataclass(frozen=True, eq=False)
class Features:
    """One row of `values` for each of `files`.

    Attributes
    ----------
    blocks : the population, scale, channels, height and width of each run of columns, in order.
    circuit : the wiring, with the weights that it learned from these images.
    labels : the classes, if any were given.
    rdm : the dissimilarity of each pair of rows under `metric`, if that was asked for.
    """

    values: np.ndarray
    files: list[str]
    blocks: list[tuple[str, int, int, int, int]]
    circuit: Circuit
    labels: np.ndarray | None = None
    rdm: np.ndarray | None = None
    metric: str | None = None

    def save(self, path: PathLike) -> None:
        """Write a ``.npz`` or ``.mat`` file, whole or not at all."""
        _check_output(path, self.values.nbytes)
        fields = {
            "format": "v1circuits-features",
            "version": FORMAT_VERSION,
            "features": self.values,
            "files": np.array(self.files),
            "labels": self.labels,
            "block_layers": np.array([block[0] for block in self.blocks]),
            "block_shapes": np.array([block[1:] for block in self.blocks]),
            "rdm": self.rdm,
            "metric": self.metric,
            "model": self.circuit.name,
            "wiring": self.circuit.fingerprint(),
            "v1circuits": version(),
        }
        stored: dict[str, Any] = {key: value for key, value in fields.items() if value is not None}
        with atomic_write(path) as file:
            if Path(path).suffix.lower() == ".npz":
                np.savez(file, **stored)
                return
            from scipy.io import savemat

            # As cell arrays, since MATLAB pads the rows of a character matrix with spaces.
            for key, value in stored.items():
                if isinstance(value, np.ndarray) and value.dtype.kind == "U":
                    stored[key] = np.array([printable(text) for text in value.tolist()], object)
            savemat(file, stored, oned_as="column")


def features(
    images: Any,
    model: Circuit | PathLike = "hmax",
    layer: str | Iterable[str] | None = None,
    *,
    labels: Any = None,
    grid: Grid = None,
    rdm: str | None = None,
    out: PathLike | None = None,
    n_prototypes: int | None = None,
    c2: str | None = None,
    seed: int = 0,
    n_jobs: int | None = -1,
    scheduler: str | None = None,
    progress: bool = False,
) -> Features:
    """Give a layer's responses. Whatever the model has yet to learn, it learns from `images`.

    Parameters
    ----------
    layer
        "S1", "C1", "S2", "C2" or a population's name. By default, the model's output.
    labels
        Only top-down models need them. A folder of classes gives its own.
    grid
        How sheets are made one size for images of any shape: see `LayerReader`.
    rdm
        Also give the dissimilarity matrix, under this metric of `dissimilarity`.
    out
        Also save the result to this ``.npz`` or ``.mat`` file.
    """
    circuit = configure(get_circuit(model), n_prototypes, c2)
    names = None if layer is None else find_layers(circuit, layer)
    circuit = circuit if names is None else rules_for(circuit, names)
    found = find_images(images)
    labels = folder_labels(images, found) if labels is None else np.asarray(labels)
    if rdm is not None:
        _check_rdm(rdm, len(found))
    _check_output(out, 4 * len(found) ** 2 * (rdm is not None))
    with resumable():
        if circuit.learning:
            data = training_set(circuit, found, labels, n_jobs, progress)
            circuit = learn(circuit, data, seed, n_jobs, progress)
        with naming(found[0], 0):
            row, blocks = LayerReader(circuit, names, grid)(found[0])
        _check_output(out, row.nbytes * len(found))
        values = extract(
            circuit, found, names, grid=grid, n_jobs=n_jobs, scheduler=scheduler, progress=progress
        )
        files = [image_name(image, index) for index, image in enumerate(found)]
        matrix = None if rdm is None else dissimilarity(values, rdm)
        result = Features(values, files, blocks, circuit, labels, matrix, rdm)
        if out is not None:
            result.save(out)
    return result


def dissimilarity(rows: np.ndarray, metric: str = "correlation") -> np.ndarray:
    """Give the representational dissimilarity matrix of (images, features) responses.

    "correlation" is one less Pearson's r, and "cosine" one less the cosine. Under either, a row
    with no pattern (a blank image's) is at 0 from another such, and at 1 from all the rest.
    """
    _check_rdm(metric, len(rows))
    centre = rows.mean(axis=1, keepdims=True, dtype=float) if metric == "correlation" else 0.0
    dots = np.zeros((len(rows), len(rows)))
    step = max(1024, _BLOCK // len(rows))
    for start in range(0, rows.shape[1], step):
        block = rows[:, start : start + step].astype(float) - centre
        if metric == "euclidean":  # The distances stay the same, and lose less to rounding.
            block -= block.mean(axis=0)
        dots += block @ block.T
    squares = dots.diagonal().copy()
    if metric == "euclidean":
        matrix = np.sqrt(np.maximum(squares[:, None] + squares - 2 * dots, 0))
    else:
        flat = squares <= 1e-24 * rows.shape[1] * np.ravel(centre) ** 2
        scale = ~flat / np.sqrt(np.where(flat, 1, squares))
        dots *= np.outer(scale, scale)
        matrix = np.clip(np.subtract(1, dots, out=dots), 0, 2, out=dots)
        matrix[np.ix_(flat, flat)] = 0
    np.fill_diagonal(matrix, 0)
    return matrix.astype(np.float32)


def _check_rdm(metric: str, n_images: int) -> None:
    if metric not in METRICS:
        raise DataError(unknown("metric", metric, METRICS))
    if n_images > MAX_RDM_IMAGES:
        raise LimitError(
            f"{n_images:,} images are past a dissimilarity matrix's limit of {MAX_RDM_IMAGES:,}"
        )


def _check_output(path: PathLike | None, size: int) -> None:
    suffix = ".npz" if path is None else Path(path).suffix.lower()
    if suffix not in (".npz", ".mat"):
        raise DataError(f"{path}: give a name that ends in .npz or .mat")
    if suffix == ".mat" and size > MAX_MAT_BYTES:
        raise LimitError(
            f"{path} would hold a matrix of {size / 1e9:.1f} GB, past a .mat file's limit of 2 GB: "
            "use .npz, or a coarser grid"
        )
