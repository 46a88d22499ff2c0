"""Applies a circuit's learning rules."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from v1circuits.errors import DataError
from v1circuits.learning.rule import Rule, Training
from v1circuits.runtime.threads import thread_map
from v1circuits.spec.circuit import Circuit


def configure(circuit: Circuit, n_prototypes: int | None = None, c2: str | None = None) -> Circuit:
    """Change how many prototypes a circuit will learn, or its C2. None keeps the circuit's own."""
    rules = circuit.learning
    if n_prototypes is not None:
        own = next((n for rule in reversed(rules) if (n := rule.prototypes())), None)
        rules = tuple(rule.scaled(n_prototypes, own) for rule in rules) if own else rules
    if c2 is not None:
        if not any("c2" in rule.fields() for rule in rules):
            raise DataError(
                f"c2={c2!r} does not apply to {circuit.name!r}, which imprints no prototypes"
            )
        rules = tuple(rule.replace(c2=c2) if "c2" in rule.fields() else rule for rule in rules)
    return circuit.replace(learning=rules)


def fit(
    circuit: Circuit,
    images: Sequence[Any],
    labels: Any = None,
    *,
    seed: Any = 0,
    n_jobs: int | None = -1,
    progress: bool = False,
) -> Circuit:
    """The circuit with its learned weights, and no rules left. It runs on either backend."""
    if not len(images):
        raise DataError("there are no images to learn from")
    if labels is not None and len(labels) != len(images):
        raise DataError(f"{len(images)} images have {len(labels)} labels: give one for each")
    training = Training(
        images,
        None if labels is None else np.asarray(labels),
        np.random.default_rng(seed),
        partial(thread_map, n_jobs=n_jobs, progress=progress),
    )
    rules, circuit = circuit.learning, circuit.replace(learning=())
    for rule in rules:
        assert isinstance(rule, Rule)
        circuit = rule.apply(circuit, training)
    return circuit
