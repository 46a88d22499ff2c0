"""Prototypes that do not depend on a study's images: frozen, or learned from shipped pictures."""

from collections.abc import Sequence

import numpy as np

from v1circuits.backends.devices import Device
from v1circuits.imaging.images import BACKGROUND, image_digest, load_image
from v1circuits.learning import ImprintPrototypes, LearnScales, SelectPrototypes
from v1circuits.learning.noise_floor import without_noise_floor
from v1circuits.learning.retina import resized
from v1circuits.models.catalogue import MODELS, PUBLISHED, get_circuit
from v1circuits.models.dictionary_files import FOLDER, dictionary_names, frozen_for, load_dictionary
from v1circuits.recognition.settings import has_prototypes
from v1circuits.recognition.training import TrainingSet, learn
from v1circuits.runtime.installation import is_shipped
from v1circuits.spec.circuit import Circuit

#: What a result says of prototypes that are not those of a frozen dictionary.
PICTURES, OWN, MODEL = "shipped pictures", "own images", "model file"
#: How many views each picture gives. Textures look much the same in every view.
_VIEWS = {
    **dict.fromkeys(("astronaut", "camera", "chelsea", "coffee", "grace_hopper"), 8),
    **{"rocket": 3, "horse": 3, "brick": 1, "grass": 1, "gravel": 1, "text": 1},
}
_PRIMES = 2, 3, 5, 7, 11, 13, 17, 19, 23


def is_bottom_up(circuit: Circuit) -> bool:
    """Whether any pictures can teach it what it has yet to learn, with no labels.

    A user's own rule may need anything, so it does not count.
    """
    rules = circuit.learning
    return (
        bool(rules)
        and all(is_shipped(type(rule)) and not isinstance(rule, LearnScales) for rule in rules)
        and not circuit.classes
        and all(source.encoding != "signal" for source in circuit.inputs)
    )


def bottom_up_models() -> list[Circuit]:
    """The shipped networks that have a dictionary, unfitted."""
    return list(filter(is_bottom_up, map(get_circuit, [*MODELS, *PUBLISHED])))


def with_fixed_dictionary(
    circuit: Circuit,
    seed: int = 0,
    n_jobs: int | None = -1,
    progress: bool = False,
    device: Device = None,
) -> tuple[Circuit, str]:
    """Fit a bottom-up circuit without the user's images, and say where its prototypes are from."""
    if seed == 0 and (frozen := frozen_for(circuit)):
        return frozen, frozen.name
    return from_pictures(circuit, seed, n_jobs, progress, device), PICTURES


def dictionary_of(circuit: Circuit) -> str | None:
    """Say where a fitted circuit's prototypes are from. An edited dictionary is not that one."""
    if circuit.name in dictionary_names() and (
        circuit == load_dictionary(circuit.name) or other_size(circuit)
    ):
        return circuit.name
    return MODEL if has_prototypes(circuit) else None


def other_size(circuit: Circuit) -> int | None:
    """Its working size, if that is all that sets it apart from the dictionary of its name."""
    if circuit.name not in dictionary_names():
        return None
    frozen, size = load_dictionary(circuit.name), circuit.inputs[0].size
    if size is None or size == frozen.inputs[0].size:
        return None
    return size if circuit == resized(frozen, size) else None


def from_pictures(
    circuit: Circuit,
    seed: int | Sequence[int] = 0,
    n_jobs: int | None = -1,
    progress: bool = False,
    device: Device = None,
) -> Circuit:
    """Learn from `views`. They have no classes to select by, so only what is kept is imprinted."""
    circuit = without_noise_floor(circuit)  # Half of the views are cut out, on purpose.
    rules = [rule for rule in circuit.learning if not isinstance(rule, SelectPrototypes)]
    for selection in circuit.learning:
        if isinstance(selection, SelectPrototypes):
            rules = [
                r.replace(count=min(r.count, selection.keep))
                if isinstance(r, ImprintPrototypes)
                else r
                for r in rules
            ]
    images = views()
    data = TrainingSet(images, None, list(map(image_digest, images)))
    return learn(circuit.replace(learning=rules), data, seed, n_jobs, progress, device)


def views() -> list[np.ndarray]:
    """Square crops of the shipped pictures, from the whole height to half of it, some mirrored.

    Every other one is cut out on mid grey, as the objects of many experiments are.
    """
    found: list[np.ndarray] = []
    for name, count in _VIEWS.items():
        picture = load_image(FOLDER / "pictures" / f"{name}.jpg", colour=True)
        for turn in range(count):
            # Multiples of irrational numbers stand in for a generator, which NumPy may change.
            draws = len(found) * np.sqrt(_PRIMES) % 1
            side = round(min(picture.shape[:2]) * 0.5 ** (turn / max(count - 1, 1)))
            top, left = (draws[:2] * (np.array(picture.shape[:2]) - side)).astype(int)
            view = picture[top : top + side, left : left + side][:, :: -1 if turn % 4 > 1 else 1]
            found.append(_cut_out(view, draws[2:]) if turn % 2 else np.ascontiguousarray(view))
    return found


def _cut_out(view: np.ndarray, draws: np.ndarray) -> np.ndarray:
    """Keep what lies within a lobed outline, which some numbers on 0..1 shape."""
    y, x = np.meshgrid(*[np.linspace(-1, 1, len(view))] * 2, indexing="ij")
    lobes = enumerate(draws[2:], 2)
    edge = 1 + sum(0.35 / n * np.cos(n * np.arctan2(y, x) + 2 * np.pi * at) for n, at in lobes)
    height, width = 0.45 + 0.4 * draws[:2]
    return np.where((np.hypot(y / height, x / width) < edge)[..., None], view, BACKGROUND)
