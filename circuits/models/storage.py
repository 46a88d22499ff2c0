"""The two stored formats: a wiring as readable JSON, and a trained model as one archive.

Neither holds code. Loading only calls the constructors of records, which check every field.
"""

import dataclasses
import inspect
import json
import os
import zipfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import numpy as np

import v1circuits.geometry
import v1circuits.learning  # noqa: F401  Importing a record is what registers it.
from v1circuits.core.records import Record, is_shipped
from v1circuits.errors import DataError, LimitError, V1CircuitsError, unknown
from v1circuits.models.undeclared import declare_by_name
from v1circuits.models.upgrades import (
    all_in_turn,
    stored_circuit,
    stored_input,
    with_shipped_labels,
)
from v1circuits.runtime.files import PathLike, atomic_write
from v1circuits.spec.circuit import Circuit
from v1circuits.spec.declarations import Declaration

WIRING, MODEL = "v1circuits-wiring", "v1circuits-model"
VERSIONS = {WIRING: 4, MODEL: 4}
MAX_WIRING_BYTES = 256 * 10**6
MAX_MODEL_BYTES = 4 * 10**9
_TYPE, _ARRAY = "@type", "@array"
_WIDTH = 100
_UPGRADED: dict[str, Any] = {"Input": stored_input, "Circuit": stored_circuit}


def save_wiring(circuit: Circuit, path: PathLike) -> None:
    """Write a circuit, with any weights that it has learned, as JSON that can be edited.

    Parameters
    ----------
    circuit : Circuit
        Its text may take up to 256 MB.
    path : str or path-like
        It is written whole or not at all, and replaces any file of that name.

    Examples
    --------
    >>> import tempfile
    >>> import v1circuits as vc
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     save_wiring(vc.cell("llr"), f"{folder}/llr.json")
    ...     load_wiring(f"{folder}/llr.json") == vc.cell("llr")
    True
    """
    content = wiring_text(circuit).encode()
    _check_size(f"the wiring {circuit.name!r}", len(content), MAX_WIRING_BYTES)
    with atomic_write(path) as file:
        file.write(content)


def wiring_text(circuit: Circuit) -> str:
    """Give what `save_wiring` writes."""
    document = {"format": WIRING, "version": VERSIONS[WIRING], "circuit": _encode(circuit, None)}
    return _pretty(document, "") + "\n"


def load_wiring(path: PathLike) -> Circuit:
    """Read the circuit in a wiring file, or in a trained model.

    No code in the file is run.

    Parameters
    ----------
    path : str or path-like
        What `save_wiring` or `Classifier.save` wrote.

    Returns
    -------
    Circuit
        With every field checked.
    """
    with reading(path) as name, open(name, "rb") as file:
        if file.read(2) == b"PK":
            return unpack(read_archive(name))
        _check_size("the file", os.path.getsize(name), MAX_WIRING_BYTES)
        file.seek(0)
        return _circuit(_document(file.read(MAX_WIRING_BYTES), WIRING), {}, "circuit")


def pack(circuit: Circuit, **header: Any) -> dict[str, Any]:
    """Give the members of a model archive: a JSON header, and the arrays that it refers to."""
    arrays: dict[str, np.ndarray] = {}
    document = {"format": MODEL, "version": VERSIONS[MODEL], **header, "circuit": circuit}
    text = json.dumps(_encode(document, arrays))
    return {"header": np.frombuffer(text.encode(), np.uint8), **arrays}


def unpack(members: Mapping[str, np.ndarray], key: str = "circuit") -> Circuit:
    """Give a circuit that `pack` stored."""
    return _circuit(header_of(members), members, key)


def header_of(members: Mapping[str, np.ndarray]) -> dict[str, Any]:
    """Give a model archive's header, once its format and version are checked."""
    if "header" not in members:
        raise DataError("it is not a trained model: make one with `v1circuits train`")
    _check_size("its header", members["header"].nbytes, MAX_WIRING_BYTES)
    return _document(members["header"].tobytes(), MODEL)


def write_archive(members: Mapping[str, Any], path: PathLike) -> None:
    """Write the members as NumPy's ``.npz``, with no pickle."""
    _check_size("the model", sum(array.nbytes for array in members.values()), MAX_MODEL_BYTES)
    with atomic_write(path) as file:
        np.savez(file, **members)


def read_archive(path: PathLike) -> dict[str, np.ndarray]:
    """Read every member of a model archive. The zip format's checksums reveal damage."""
    with open(path, "rb") as file:
        if file.read(2) != b"PK":
            raise DataError("it is not a trained model: make one with `v1circuits train`")
        try:
            with zipfile.ZipFile(file) as archive:
                members, arrays = archive.infolist(), {}
                _check_size("the model", sum(m.file_size for m in members), MAX_MODEL_BYTES)
                for member in members:
                    with archive.open(member) as stream:
                        array = np.lib.format.read_array(stream, allow_pickle=False)
                        if stream.read(1):  # The checksum is compared only at a member's end.
                            raise ValueError(f"{member.filename} is longer than its array")
                    arrays[member.filename.removesuffix(".npy")] = array
                return arrays
        except LimitError:
            raise
        except Exception as error:  # Damage surfaces as a dozen kinds, from zipfile and NumPy.
            raise DataError(f"it is damaged ({error!s:.80}): copy or train it again") from None


@contextmanager
def reading(path: PathLike) -> Iterator[str]:
    """Name the file in whatever goes wrong while it is read."""
    name = os.path.expanduser(path)
    try:
        yield name
    except V1CircuitsError as error:
        raise type(error)(f"{name}: {error}") from None
    except OSError as error:
        raise DataError(f"{name}: {error.strerror}") from None
    except RecursionError:
        raise DataError(f"{name}: it is nested too deeply") from None


def _check_size(what: str, size: int, limit: int) -> None:
    if size > limit:
        raise LimitError(
            f"{what} takes {size / 1e6:,.0f} MB, past the limit of {limit / 1e6:,.0f} MB"
        )


def _document(content: bytes, kind: str) -> dict[str, Any]:
    try:
        document = json.loads(content, object_pairs_hook=_without_repeats)
    except json.JSONDecodeError as error:
        place = f"line {error.lineno}, column {error.colno}"
        raise DataError(f"it is not valid JSON at {place}: {error.msg}") from None
    except UnicodeDecodeError:
        raise DataError("it is not UTF-8 text: save it again in that encoding") from None
    except ValueError as error:
        raise DataError(str(error)) from None
    if not isinstance(document, dict) or document.get("format") != kind:
        raise DataError(f'it lacks "format": "{kind}": start from `v1circuits wiring NAME`')
    version = document.get("version")
    if type(version) is not int or version < 1:
        raise DataError(f'"version" must be a whole number from 1, not {version!r:.40}')
    if version > VERSIONS[kind]:
        raise DataError(
            f"it has format version {version}, and this release reads up to {VERSIONS[kind]}: "
            "upgrade v1circuits"
        )
    return document


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    mapping: dict[str, Any] = {}
    for key, value in pairs:
        if key in mapping:
            raise DataError(f"the key {key!r} appears twice in one object: keep one")
        mapping[key] = value
    return mapping


def _encode(value: Any, arrays: dict[str, np.ndarray] | None) -> Any:
    if isinstance(value, Record):
        kind, fields = type(value), value.fields()
        named = Record.registry[kind.__name__]
        if named is not kind and is_shipped(named):
            raise DataError(
                f"your class {kind.__name__} has a shipped one's name, and a file would be read as "
                "that: give it another"
            )
        if isinstance(value, Declaration):
            # In capitals, so that replacing a population's name throughout leaves it alone.
            fields["quantity"] = value.quantity.upper()
        return {_TYPE: type(value).__name__, **_encode(fields, arrays)}
    if isinstance(value, Mapping):
        return {key: _encode(item, arrays) for key, item in value.items()}
    if isinstance(value, tuple):
        return [_encode(item, arrays) for item in value]
    if isinstance(value, np.ndarray) and arrays is not None:
        key = f"circuit_{len(arrays)}"
        arrays[key] = value
        return {_ARRAY: key}
    return value


def _pretty(value: Any, indent: str) -> str:
    """Give JSON with each array, and each short object, on one line."""
    if isinstance(value, np.ndarray):
        return json.dumps(value.tolist())
    if not isinstance(value, dict | list):
        return json.dumps(value, ensure_ascii=not str(value).isprintable())
    inner = indent + "  "
    if isinstance(value, dict):
        ends, items = "{}", [f'"{key}": {_pretty(item, inner)}' for key, item in value.items()]
    else:
        ends, items = "[]", [_pretty(item, inner) for item in value]
    if len(inner) + sum(len(item) + 2 for item in items) <= _WIDTH - 12:
        return ends[0] + ", ".join(items) + ends[1]
    return f"{ends[0]}\n{inner}" + f",\n{inner}".join(items) + f"\n{indent}{ends[1]}"


def _circuit(document: dict[str, Any], arrays: Mapping[str, np.ndarray], key: str) -> Circuit:
    stored, unlabelled = document.get(key), document["version"] < 3
    circuit = _decode(all_in_turn(stored) if unlabelled else stored, arrays, key)
    if not isinstance(circuit, Circuit):
        raise DataError(f'"{key}" must be an object with "{_TYPE}": "Circuit"')
    circuit = with_shipped_labels(circuit) if unlabelled else circuit
    return declare_by_name(circuit) if document["version"] == 1 else circuit


def _decode(value: Any, arrays: Mapping[str, np.ndarray], where: str) -> Any:
    if isinstance(value, list):
        if not any(isinstance(item, dict) for item in value):
            return value
        return [_decode(item, arrays, f"{where}[{i}]") for i, item in enumerate(value)]
    if not isinstance(value, dict):
        return value
    if _ARRAY in value:
        if str(value[_ARRAY]) not in arrays:
            raise DataError(f"{where}: the array {value[_ARRAY]!r:.40} is not in the file")
        return arrays[str(value[_ARRAY])]
    fields = {k: _decode(v, arrays, f"{where}.{k}") for k, v in value.items() if k != _TYPE}
    if _TYPE not in value:
        if not where.endswith((".parameters", ".labels")):
            raise DataError(f'{where}: it needs a "{_TYPE}", such as "Population" or "Window"')
        return fields
    try:
        return _record(str(value[_TYPE]), fields)
    except V1CircuitsError as error:
        raise type(error)(f"{where}: {error}") from None


def _record(name: str, fields: dict[str, Any]) -> Record:
    kinds = {
        key: kind
        for key, kind in Record.registry.items()
        if dataclasses.is_dataclass(kind) and not inspect.isabstract(kind)
    }
    if name not in kinds:
        raise DataError(
            f"{unknown('type', name, kinds)} (define a class of your own before loading)"
        )
    expected = inspect.signature(kinds[name]).parameters
    for field in fields.keys() - expected:
        raise DataError(f"{name} has an {unknown('field', field, expected)}")
    for field, parameter in expected.items():
        if field not in fields and parameter.default is parameter.empty:
            raise DataError(f"{name} needs the field {field!r}")
    return _UPGRADED.get(name, kinds[name])(**fields)
