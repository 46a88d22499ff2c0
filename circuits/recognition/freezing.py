"""Build the file of a fixed dictionary, from the shipped pictures."""

import json
from typing import Any

import numpy as np

from v1circuits.backends.fast import Program
from v1circuits.errors import WiringError
from v1circuits.geometry import Prototypes
from v1circuits.models import storage
from v1circuits.models.dictionary_files import made_for, patch_cells
from v1circuits.recognition.dictionaries import from_pictures, is_bottom_up, views
from v1circuits.runtime.files import PathLike, atomic_write
from v1circuits.spec.circuit import Circuit

_LEVELS = 64


def write_dictionary(circuit: Circuit, version: int, path: PathLike) -> None:
    """Fit a bottom-up circuit to the shipped pictures, and write what `read_dictionary` reads."""
    if not is_bottom_up(circuit):
        raise WiringError(f"{circuit.name!r} is no bottom-up network, so it has no dictionary")
    fitted = from_pictures(circuit).replace(name=f"{circuit.name}@{version}")
    members = storage.pack(fitted, made_for=made_for(circuit))
    for projection in fitted.projections:
        if isinstance(prototypes := projection.geometry, Prototypes):
            fields = {"values": prototypes.values, "channels": prototypes.channels}
            keys = {f: key for key, array in members.items() for f in fields if array is fields[f]}
            members = {key: array for key, array in members.items() if key not in keys.values()}
            members |= _on_sheets(fitted, projection.source, prototypes)
            members["keys"] = np.array(json.dumps(keys))
    with atomic_write(path) as file:
        np.savez_compressed(file, **members)


def _on_sheets(circuit: Circuit, source: str, prototypes: Prototypes) -> dict[str, Any]:
    """Find each prototype on the sheets that it was cut from."""
    program, sheets = Program(circuit, [source]), []
    for view in views():
        inputs = program.encode(view)
        sheets += program.layouts(inputs)[source].split(program.run(inputs)[source])
    cells = np.concatenate([sheet.reshape(len(sheet), -1).T for sheet in sheets])
    widths = np.concatenate([np.full(sheet[0].size, sheet.shape[2]) for sheet in sheets])
    members: dict[str, Any] = {"sides": prototypes.sizes}
    if prototypes.channels is not None:
        members["channels"] = cells.argmax(axis=1).astype(np.int16)
        cells = cells.max(axis=1, keepdims=True)
    places: dict[bytes, list[int]] = {}
    for place, cell in enumerate(cells):
        places.setdefault(cell.tobytes(), []).append(place)
    rows = prototypes.values.reshape(-1, cells.shape[1])
    patches = np.split(rows, np.cumsum(prototypes.sizes.astype(int) ** 2)[:-1])
    corners = np.array([_corner(patch, cells, widths, places) for patch in patches], np.int32)
    index = patch_cells(corners, widths[corners], prototypes.sizes)
    if (
        prototypes.channels is not None
        and (members["channels"][index] != prototypes.channels).any()
    ):
        raise WiringError(f"the prototypes of {circuit.name!r} are not patches of {source!r}")
    used = np.bincount(index, minlength=len(cells)) > 0
    # Even steps of the square root give the many weak rates their share of the levels.
    roots = np.sign(cells) * np.sqrt(np.abs(cells))
    grid = np.linspace(roots[used].min(), roots[used].max(), _LEVELS)
    codes = np.searchsorted((grid[1:] + grid[:-1]) / 2, roots) * used[:, None]
    levels = (grid * np.abs(grid)).astype(np.float32)
    coded = {"cells": codes.astype(np.uint8), "levels": levels}
    return members | coded | {"corners": corners, "widths": widths[corners].astype(np.int16)}


def _corner(
    patch: np.ndarray, cells: np.ndarray, widths: np.ndarray, places: dict[bytes, list[int]]
) -> int:
    side = round(len(patch) ** 0.5)
    matches = [places.get(cell.tobytes(), []) for cell in patch]
    rarest = int(np.argmin(list(map(len, matches))))
    for place in matches[rarest]:
        corner = place - rarest // side * widths[place] - rarest % side
        index = patch_cells([corner], [widths[place]], [side])
        inside = corner >= 0 and index[-1] < len(cells) and widths[corner] == widths[place]
        if inside and np.array_equal(cells[index], patch):
            return corner
    raise WiringError("a prototype is no patch of the shipped pictures, so it cannot be stored")
