"""Fit a circuit to a user's images, with one result for one seed in whatever order they come."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from v1circuits.backends.devices import Device, identity_of
from v1circuits.errors import DataError, ImageError, LimitError
from v1circuits.imaging.images import image_digest, thumbnail
from v1circuits.imaging.likeness import outline
from v1circuits.learning import fit
from v1circuits.learning.groups import near_copies, validation_keys
from v1circuits.learning.labels import NoClasses
from v1circuits.models.storage import pack, unpack
from v1circuits.recognition.rows import naming
from v1circuits.recognition.stimuli import find_stimuli
from v1circuits.runtime.checkpoints import Checkpoint, resumable
from v1circuits.runtime.threads import thread_map
from v1circuits.spec.circuit import Circuit

_NAMED = 3
_REMEMBERED = 200_000
# Of images already seen, by digest: folds and splits meet the same ones again and again.
_looks: dict[str, tuple[float, Any]] = {}


class TrainingSet(NamedTuple):
    """Readable images and their labels, in an order that depends only on what they show.

    `unlabelled` says why what was given makes no labels, for whatever turns out to need them.
    """

    images: list[Any]
    labels: np.ndarray | None
    digests: list[str]
    unlabelled: str | None = None
    groups: np.ndarray | None = None


def survey(
    images: Sequence[Any], n_jobs: int | None = -1, progress: bool = False, pictures: bool = True
) -> list[tuple[float, str, Any]]:
    """Read every image once, so that bad ones are named before any work is spent.

    Gives each a signature, which is the same for a file and its decoded twins, its digest, and
    its `outline`.
    """

    def inspect(index: int) -> tuple[float, str, Any] | ValueError:
        image, digest = images[index], image_digest(images[index])
        look = _looks.get(digest) if pictures else (0.0, None)
        if look is None:
            try:
                with naming(image, index):
                    pixels = thumbnail(image)
            except (ImageError, LimitError) as error:
                return error
            signature = float(pixels.ravel() @ np.sin(np.arange(pixels.size) ** 2))
            look = _looks[digest] = signature, outline(pixels)
        return look[0], digest, look[1]

    if len(_looks) > _REMEMBERED:
        _looks.clear()
    indices = range(len(images))
    found = list(thread_map(inspect, indices, "Checking images", n_jobs=n_jobs, progress=progress))
    if errors := [item for item in found if isinstance(item, ValueError)]:
        more = f"; and {len(errors) - _NAMED} more images" * (len(errors) > _NAMED)
        raise type(errors[0])("; ".join(map(str, errors[:_NAMED])) + more)
    return found


def training_set(
    circuit: Circuit,
    source: Any,
    labels: Any,
    n_jobs: int | None = -1,
    progress: bool = False,
    groups: Any = None,
) -> TrainingSet:
    """Find, check and order the images. With no `labels`, a folder or a table gives its own."""
    images, labels, groups, unlabelled = find_stimuli(source, labels, groups)
    if labels is not None and labels.ndim > 1:
        unlabelled = f"{len(images)} images have labels of shape {labels.shape}: give one for each"
        labels = None
    pictures = all(i.encoding != "signal" for i in circuit.inputs)
    keys = survey(images, n_jobs, progress, pictures)
    order = sorted(range(len(images)), key=lambda i: (keys[i][:2], labels is None or labels[i]))
    labels, groups = (None if column is None else column[order] for column in (labels, groups))
    if pictures and labels is not None and groups is None:
        groups, _ = near_copies([keys[i][2] for i in order], labels)
    digests = [keys[i][1] for i in order]
    return TrainingSet([images[i] for i in order], labels, digests, unlabelled, groups)


def learn(
    circuit: Circuit,
    data: TrainingSet,
    seed: int | Sequence[int],
    n_jobs: int | None = -1,
    progress: bool = False,
    device: Device = None,
) -> Circuit:
    """Apply the circuit's learning rules, or take their result from an interrupted job."""
    if not circuit.learning:
        return circuit
    with resumable():
        labels = groups = None
        if data.labels is not None:
            labels = data.labels.tolist()
            groups = np.asarray(validation_keys(data.digests, data.groups, data.labels)).tolist()
        checkpoint = Checkpoint(circuit, data.digests, labels, groups, seed, identity_of(device))
        for piece in checkpoint.pieces():
            return unpack(piece)
        try:
            fitted = fit(
                circuit,
                data.images,
                data.labels,
                groups=groups,
                seed=seed,
                device=device,
                n_jobs=n_jobs,
                progress=progress,
            )
        except NoClasses:
            if data.unlabelled:
                raise DataError(f"{circuit.name!r} needs labels, but {data.unlabelled}") from None
            raise
        if checkpoint.due:
            checkpoint.save(**pack(fitted))
        return fitted
