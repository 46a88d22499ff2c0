"""A layer's responses, and the files that hold them."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from v1circuits.analysis.reporting.text import printable
from v1circuits.errors import DataError, LimitError
from v1circuits.runtime.checkpoints import version
from v1circuits.runtime.files import PathLike, atomic_write
from v1circuits.spec.circuit import Circuit

FORMAT_VERSION = 1
MAX_MAT_BYTES = 2**31 - 1024  # For one variable, in the format that SciPy writes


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
        check_output(path, self.values.nbytes)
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


def check_output(path: PathLike | None, size: int) -> None:
    suffix = ".npz" if path is None else Path(path).suffix.lower()
    if suffix not in (".npz", ".mat"):
        raise DataError(f"{path}: give a name that ends in .npz or .mat")
    if suffix == ".mat" and size > MAX_MAT_BYTES:
        raise LimitError(
            f"{path} would hold a matrix of {size / 1e9:.1f} GB, past a .mat file's limit of 2 GB: "
            "use .npz, or a coarser grid"
        )
