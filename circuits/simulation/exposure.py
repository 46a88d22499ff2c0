"""Learns the two scales of an LLR cell by showing images to its learning circuit, in Brian2."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from v1circuits.errors import DataError, WiringError
from v1circuits.imaging.images import find_images
from v1circuits.learning.exposure import CLASSES, learning_circuit, scales_rule, settling_step
from v1circuits.models.catalogue import get_circuit
from v1circuits.simulation.frames import Frames
from v1circuits.simulation.jobs import simulate
from v1circuits.spec.circuit import Circuit
from v1circuits.spec.parts import Input

_READING_STEPS = 3


class Exposure(NamedTuple):
    """What exposure taught a circuit.

    Attributes
    ----------
    circuit : Circuit
        The circuit with the learned rates in its two pools.
    alpha_target : ndarray, shape (channel,)
        The target class's scales.
    alpha_null : ndarray, shape (channel,)
        The null class's scales.
    history : ndarray, shape (image, 2, channel)
        Those two after each image. Images of one size are shown together, target and null in turn.
    """

    circuit: Circuit
    alpha_target: np.ndarray
    alpha_null: np.ndarray
    history: np.ndarray


def learn_by_exposure(circuit: Any, target: Iterable[Any], null: Iterable[Any]) -> Exposure:
    """Learn a top-down circuit's two scales by showing it images, in Brian2.

    The wiring that learns is `v1circuits.learning.exposure.learning_circuit`. It reaches eq. 2.

    Parameters
    ----------
    circuit : Circuit, str or path-like
        A top-down cell or network, such as "llr" or "ec-llr".
    target, null : images
        Each class's images, of any sizes, as for `find_images`. For a circuit that takes a signal,
        lists of signals.

    Returns
    -------
    Exposure
        The taught circuit, its scales, and their history.
    """
    circuit = get_circuit(circuit)
    rule = scales_rule(circuit)
    front = circuit.up_to(rule.source)
    if len(front.inputs) > 1 or front.loop():
        raise WiringError(f"exposure needs {rule.source!r} to be fed forward from a single input")
    source, step = front.inputs[0], settling_step(front)
    # The gate stays shut until the new image has reached the integrators.
    wait = max(len(front.names) + 1, _READING_STEPS)

    def frame(image: Any, gate: str | None = None) -> dict[str, Any]:
        return {source.name: image, **{f"{c}_gate": float(c == gate) for c in CLASSES}}

    priors: dict[str, np.ndarray] = {}
    history = []
    for lessons in _by_size(source, target, null):
        frames = []
        for label, image in lessons:
            frames += [frame(image)] * wait + [frame(image, label)]
        frames += [frame(lessons[-1][1])] * _READING_STEPS
        learner = learning_circuit(circuit, priors)
        record = [name for name in learner.names if name.startswith(CLASSES)]
        seen = simulate(
            learner, Frames(frames, step), record=record, dt=step, sample=step, blank=False
        )
        pools = np.stack([seen.flat(name)[..., 0] for name in learner.outputs], axis=1)
        history.append(pools[wait + 1 + _READING_STEPS :: wait + 1])
        # Another size needs another network. What this one has learned is the next one's prior.
        for label in CLASSES:
            for kind, prior in ("sum", "nu"), ("count", "eta"):
                learned = seen[f"{label}_{kind}"][-1] + seen[f"{label}_{prior}"][-1]
                priors[f"{label}_{prior}"] = learned.ravel()

    rates = np.concatenate(history)
    taught = circuit.replace(learning=[r for r in circuit.learning if r is not rule])
    for pool, rate in zip((rule.target, rule.null), rates[-1], strict=True):
        taught = taught.with_parameters(pool, a=rate)
    alphas = rates ** (1 / rule.beta)
    return Exposure(taught, alphas[-1, 0], alphas[-1, 1], alphas)


def _by_size(source: Input, *classes: Iterable[Any]) -> list[list[tuple[str, Any]]]:
    lessons = []
    for label, given in zip(CLASSES, classes, strict=True):
        images = list(given) if source.encoding == "signal" else find_images(given)
        if not images:
            raise DataError(f"exposure needs one {label} stimulus or more")
        lessons += [(turn, label, image) for turn, image in enumerate(images)]
    sizes: dict[tuple[int, ...], list[tuple[str, Any]]] = {}
    for _, label, image in sorted(lessons, key=lambda lesson: lesson[0]):
        sizes.setdefault(source.encode(image).shape, []).append((label, image))
    return list(sizes.values())
