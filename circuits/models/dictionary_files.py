"""The files of the fixed dictionaries. Each is a whole fitted circuit, such as "hmax@1".

Thousands of prototypes overlap on a few sheets of C1. So a file keeps those sheets' cells once, as
levels, and where each prototype lies on them. Reading only looks values up, and so is exact.
"""

import json
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from v1circuits.errors import WiringError, unknown
from v1circuits.learning.noise_floor import without_noise_floor
from v1circuits.models import storage
from v1circuits.spec.circuit import Circuit

FOLDER = Path(__file__).with_name("dictionaries")


def dictionary_names() -> list[str]:
    """Every shipped dictionary, with each model's newest last."""
    parts = (path.stem.rpartition("@") for path in FOLDER.glob("*@*.npz"))
    return [f"{model}@{version}" for model, version in sorted((m, int(v)) for m, _, v in parts)]


@cache
def load_dictionary(name: str) -> Circuit:
    """A shipped one, by its name."""
    if name not in (names := dictionary_names()):
        raise WiringError(unknown("dictionary", name, names))
    return read_dictionary(FOLDER / f"{name}.npz")


def frozen_for(circuit: Circuit) -> Circuit | None:
    """The newest dictionary that was made for exactly this unfitted circuit."""
    for name in reversed(dictionary_names()):
        if name.rpartition("@")[0] == circuit.name:
            with np.load(FOLDER / f"{name}.npz") as members:
                if storage.header_of(members)["made_for"] == made_for(circuit):
                    return load_dictionary(name)
    return None


def made_for(circuit: Circuit) -> str:
    """What a dictionary records of its unfitted circuit. Its pictures teach no noise floor."""
    return without_noise_floor(circuit).fingerprint()


def read_dictionary(path: Path) -> Circuit:
    with storage.reading(path) as name:
        members = storage.read_archive(name)
        if "cells" in members:
            keys = json.loads(members["keys"].item())
            index = patch_cells(members["corners"], members["widths"], members["sides"])
            members[keys["values"]] = members["levels"][members["cells"][index]].ravel()
            if "channels" in keys:
                members[keys["channels"]] = members["channels"][index]
        return storage.unpack(members)


def patch_cells(corners: Any, widths: Any, sides: Any) -> np.ndarray:
    """The cells of square patches, row by row, on sheets that lie end to end."""
    counts = np.asarray(sides, int) ** 2
    own = np.repeat(np.arange(len(counts)), counts)
    y, x = np.divmod(np.arange(len(own)) - (np.cumsum(counts) - counts)[own], np.take(sides, own))
    return np.take(corners, own) + y * np.take(widths, own) + x
