"""Learn a classifier's top-down circuit, in closed form."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np

from v1circuits.backends.fast import Program
from v1circuits.imaging.images import image_shape, load_image
from v1circuits.learning.algebra import Algebra
from v1circuits.learning.readout import Readout, leads
from v1circuits.recognition.attention import cells
from v1circuits.recognition.attention.frame import Frame, learn_frame
from v1circuits.recognition.attention.lessons import NULL, Lesson, Lessons
from v1circuits.recognition.attention.peaks import Maps
from v1circuits.runtime.threads import limit_blas, thread_map
from v1circuits.spec.circuit import Circuit

#: Objects that are shown in all, unless that leaves fewer than two a class
_OBJECTS = 3_100
#: With fewer objects than this, each is shown on up to three grounds.
_VIEWS = 900
_NULLS, _WINDOWS, _SAMPLED = 3_000, 20, 16
_STRENGTH = 1.5
#: A template that tells new objects from the null by less is not magnified to make up for it.
_LEAST_CONTRAST, _LEAST_LEAD = 0.15, 0.2
#: Sizes that a search tries, as multiples of the learned one, and the least pixels a side
_SMALLEST, _LARGEST, _LEAST_PIXELS = 0.5, 1.42, 32
_MOST_WINDOWS = 4.2  # Across an image
#: A window is mistaken for another class if it has these shares of the image's rates at home: in
#: the cell for any object, in that class's saliency, and in what that gains by the move.
_WHOLE, _LIKE, _GAIN = 0.6, 0.6, 0.3


def learn_attention(
    images: Sequence[Any],
    codes: np.ndarray,
    readout: Readout,
    seed: Any,
    n_jobs: int | None,
    progress: bool,
) -> tuple[Circuit, Frame]:
    """From images, the numbers of their classes, and a readout that has just been fitted."""
    frame, rng = learn_frame(images, codes, n_jobs), np.random.default_rng(seed)
    members = [rng.permutation(np.flatnonzero(codes == code)) for code in range(codes.max() + 1)]
    chosen = np.concatenate([own[: max(2, _OBJECTS // len(members))] for own in members])
    lessons = Lessons(images, codes, frame, seed)
    views = int(np.clip(_VIEWS // len(chosen), 1, 3))
    objects = [partial(lessons.of_object, i, turn) for i in chosen for turn in range(views)]
    count = max(8, min(_NULLS, 4 * len(objects)) // _WINDOWS)
    nulls = [partial(lessons.of_null, turn, _WINDOWS) for turn in range(count)]

    with limit_blas(n_jobs):
        few = [images[i] for own in members for i in own[:2]]
        colour = any(map(_has_colour, few))
        sample = [objects[i] for i in rng.permutation(len(objects))[: 4 * _SAMPLED]]
        pictures = [draw().picture for draw in sample + nulls[:_SAMPLED]]
        circuit = cells.first_layers(colour, pictures, seed, n_jobs)
        responses = thread_map(Program(circuit), pictures, n_jobs=n_jobs)
        circuit = cells.with_form(circuit, np.hstack([rates["c2"] for rates in responses]))

        read = partial(_windows, Program(circuit), lessons.cells)
        every = [*objects, *nulls, lessons.blank]
        found = list(thread_map(read, every, "Learning saliency", n_jobs=n_jobs, progress=progress))
        labels = np.concatenate([[code] * len(rows) for rows, code in found])
        weights, bias = _templates(np.vstack([rows for rows, _ in found]), labels, views)
    templates = weights.T.reshape(len(bias), -1, *lessons.cells)
    circuit = cells.searching(cells.with_templates(circuit, templates, bias), *_sizes(frame))
    anchored = _anchored(circuit, frame, [[images[i] for i in own[:3]] for own in members], n_jobs)
    held_out = readout.held_out
    assert held_out is not None
    own = leads(held_out.scores)[np.arange(len(held_out.codes)), held_out.codes]
    return circuit, replace(frame, anchored=anchored, lead=max(float(np.median(own)), _LEAST_LEAD))


def _has_colour(image: Any) -> bool:
    return bool(np.ptp(load_image(image, True, min(*image_shape(image), 32)), axis=2).max() > 0.02)


def _windows(
    program: Program, sides: np.ndarray, draw: Callable[[], Lesson]
) -> tuple[np.ndarray, int]:
    picture, corners, code = draw()
    responses = program(picture)
    rates = np.vstack([responses[name] for name in cells.FEATURES])
    sheet = rates.reshape(len(rates), picture.shape[0] // cells.CELL + 1, -1)
    return np.array(
        [sheet[:, y : y + sides[0], x : x + sides[1]].ravel() for y, x in corners]
    ), code


def _templates(rows: np.ndarray, codes: np.ndarray, views: int) -> tuple[np.ndarray, np.ndarray]:
    """Fit each class against all else, and last all classes against the null, by ridge regression.

    The objects come first, in runs of `views`. The weights are scaled so that the null gives 0,
    and a typical object that was held out gives 1.
    """
    mean = rows.mean(axis=0)
    rows -= mean
    targets = np.column_stack([codes[:, None] == np.arange(codes.max() + 1), codes != NULL])
    targets = targets.astype(np.float32)
    centred, algebra = targets - targets.mean(axis=0), Algebra()
    kernel = algebra.gram(iter([rows]), len(rows), double=False)
    inverse = algebra.inverse_root(kernel, _STRENGTH * float(kernel.diagonal().mean()))
    duals = inverse.T @ (inverse @ centred)
    weights = rows.T @ duals
    null = (rows[codes == NULL] @ weights).mean(axis=0)

    count = np.count_nonzero(codes != NULL)
    runs = inverse.T[:count].reshape(-1, views, len(rows))
    missed = np.linalg.solve(
        runs @ runs.swapaxes(1, 2), duals[:count].reshape(len(runs), views, -1)
    )
    held_out = centred[:count] - missed.reshape(count, -1) - null
    own = (held_out * targets[:count]).sum(axis=0) / targets.sum(axis=0)
    # Half shared, or the noise of a class that is hard to tell would outshine the others.
    own[:-1] = (own[:-1] + own[:-1].mean()) / 2
    contrast = np.maximum(own, _LEAST_CONTRAST)
    return weights / contrast, -(mean @ weights + null) / contrast


def _sizes(frame: Frame) -> tuple[int, int]:
    """The side to which a search scales an image, and how many sizes it tries."""
    pixels = np.median(frame.objects.prod(axis=1)) ** 0.5
    least = max(_SMALLEST, _LEAST_PIXELS / pixels, 1 / (_MOST_WINDOWS * frame.home.size))
    most = min(_LARGEST, 1.2 / frame.home.size)
    below, above = (max(0, int(np.log(z) / np.log(cells.RATIO) + 1e-6)) for z in (1 / least, most))
    return round(cells.WINDOW * cells.RATIO**below / frame.home.size), below + above + 1


def _anchored(
    circuit: Circuit, frame: Frame, examples: list[list[Any]], n_jobs: int | None
) -> np.ndarray:
    """Find the classes whose images look like another's once they are moved or scaled."""
    program = Program(circuit)

    def mistaken(job: tuple[int, Any]) -> np.ndarray:
        code, maps = job[0], Maps.of(program, job[1])
        near = maps.near(frame.home)
        home, anywhere = maps.saliency[:, near].max(axis=1), maps.saliency.max(axis=1)
        # A part of it may be like another class, as a W holds a V, but that is no whole object.
        whole = maps.object[maps.saliency.argmax(axis=1)] > _WHOLE * maps.object[near].max()
        return whole & (anywhere > _LIKE * home[code]) & (anywhere - home > _GAIN * home[code])

    jobs = [(code, image) for code, own in enumerate(examples) for image in own]
    found = np.array(list(thread_map(mistaken, jobs, n_jobs=n_jobs)))
    edges = np.cumsum([0, *map(len, examples)])
    pairs = np.array([found[first:last].all(axis=0) for first, last in pairwise(edges)])
    np.fill_diagonal(pairs, False)
    return np.asarray((pairs | pairs.T).any(axis=1))
