"""Opens pickles of version 0.1.0, which name classes by the modules that they were in."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module

_MOVED = {
    "circuit": "spec.circuit",
    "spec": "spec.parts",
    "records": "core.records",
    "layout": "core.layout",
    "formula": "core.formula",
    "ggd": "core.ggd",
    "geometry.border": "geometry.shifts",
    "geometry.mirror": "geometry.shifts",
    "geometry.neighbours": "geometry.shifts",
    "geometry.repeat": "geometry.channels",
    "geometry.soft_grid": "geometry.pooling",
    "readout": "learning.readout",
    "responses": "simulation.responses",
    "hmax": "recognition.hmax",
    "classifier": "recognition.classifier",
}


@contextmanager
def old_pickles() -> Iterator[None]:
    """Let `pickle` and joblib load what version 0.1.0 pickled, within a ``with`` block.

    That may be an `HMAX`, a pipeline that holds one, a `Classifier`, a `Circuit` or `Responses`.
    Dump it again after the block, and it needs this no more.

    Yields
    ------
    None

    Examples
    --------
    >>> import pickle
    >>> with old_pickles():
    ...     pickle.loads(b"cv1circuits.circuit\\nCircuit\\n.")
    <class 'v1circuits.spec.circuit.Circuit'>
    """
    modules = {
        f"v1circuits.{old}": import_module(f"v1circuits.{new}") for old, new in _MOVED.items()
    }
    present = {name: sys.modules[name] for name in modules if name in sys.modules}
    sys.modules.update(modules)
    try:
        yield
    finally:
        for name in modules:
            del sys.modules[name]
        sys.modules.update(present)
