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
from v1circuits.simulation.jobs import simulate, sweep
from v1circuits.spec.circuit import Circuit
from v1circuits.spec.parts import Input

_TOTALS = ("field_sum", "field_count")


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
    learner = learning_circuit(circuit)
    # A gate opens only once an image's responses have settled, so their steady state is all that
    # the integrators ever see.
    frames = []
    for lessons in _by_size(front.inputs[0], target, null):
        shown = [_gated({front.inputs[0].name: image}) for _, image in lessons]
        settled = sweep(learner, shown, _TOTALS)
        for k, (label, _) in enumerate(lessons):
            totals = {name: settled[name][k].reshape(-1, 1, 1) for name in _TOTALS}
            frames += [_gated(totals, label), _gated(totals)]
    step = settling_step(front)
    seen = simulate(
        _integrators(learner), Frames(frames, step), record=learner.outputs, sample=2 * step
    )
    rates = np.stack([seen.flat(name)[1:, :, 0] for name in learner.outputs], axis=1)
    taught = circuit.replace(learning=[r for r in circuit.learning if r is not rule])
    for pool, rate in zip((rule.target, rule.null), rates[-1], strict=True):
        taught = taught.with_parameters(pool, a=rate)
    alphas = rates ** (1 / rule.beta)
    return Exposure(taught, alphas[-1, 0], alphas[-1, 1], alphas)


def _gated(inputs: dict[str, Any], label: str | None = None) -> dict[str, Any]:
    return {**inputs, **{f"{c}_gate": float(c == label) for c in CLASSES}}


def _integrators(learner: Circuit) -> Circuit:
    """The part that learns, with an image's totals as inputs, so that it serves every size."""
    front = set(learner.upstream(_TOTALS))
    totals = [Input(name, "signal", channels=learner.channels[name]) for name in _TOTALS]
    kept = [name for name in learner.upstream(learner.outputs) if name not in front]
    return learner.replace(
        inputs=[*totals, *(i for i in learner.inputs if i.name in kept)],
        populations=[p for p in learner.populations if p.name in kept],
        projections=[p for p in learner.projections if p.target in kept],
    )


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
