"""The stimuli of a fit: encoded once, and each distinct one run once."""

from __future__ import annotations

import hashlib
import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from v1circuits.analysis.fitting.electrodes import Cells
from v1circuits.analysis.scoring.copies import alike
from v1circuits.backends.base import Backend, Request
from v1circuits.backends.catalogue import get_backend
from v1circuits.backends.time import Movie
from v1circuits.errors import DataError, ImageError, WiringError
from v1circuits.imaging.images import find_images, thumbnail
from v1circuits.imaging.likeness import outline
from v1circuits.simulation.frames import Frames
from v1circuits.simulation.requests import make_request
from v1circuits.spec.circuit import Circuit


@dataclass(frozen=True, eq=False)
class Shown:
    """A request for the distinct stimuli. `which` has each given one's place among them."""

    backend: Backend
    request: Request
    which: np.ndarray
    bins: np.ndarray | None
    blank: Any

    @property
    def shapes(self) -> dict[str, tuple[int, ...]]:
        return {name: x.shape for name, x in self.request.movies[0].frames[0].items()}

    def asking(self, circuit: Circuit, cells: Cells) -> Request:
        layouts = circuit.layouts(self.shapes)
        request = replace(self.request, circuit=circuit, layouts=layouts, wanted=cells)
        self.backend.check(request)
        return request

    def near_copies(self) -> np.ndarray | None:
        """A group for each stimulus, if some are near copies of one photograph or texture."""
        (source, *others), movies = self.request.circuit.inputs, self.request.movies
        if others or source.encoding not in ("grey", "rgb") or any(m.interval for m in movies):
            return None
        pictures = (m.frames[0][source.name].mean(axis=0).clip(0, 1) for m in movies)
        # Gratings stay apart: a fit to those is meant to predict the steps between them.
        groups = alike(np.array([outline(thumbnail(own)) for own in pictures]), len(movies))
        return groups[self.which] if groups.max() + 1 < len(movies) else None

    def levels(self) -> tuple[np.ndarray | None, str | None]:
        """The number that each stimulus is, if they differ in just one, and its input's name."""
        movies = self.request.movies
        if any(len(m.frames) > 1 for m in movies) or sum(map(np.prod, self.shapes.values())) > 64:
            return None, None
        table = np.array([np.concatenate([*m.frames[0].values()], None) for m in movies])
        varied = np.flatnonzero(np.ptp(table, axis=0))
        names = [name for name, shape in self.shapes.items() for _ in range(np.prod(shape))]
        return (
            (table[self.which, varied[0]], names[varied[0]]) if len(varied) == 1 else (None, None)
        )


def listed(stimuli: Any) -> list[Any]:
    if isinstance(stimuli, str | os.PathLike):
        return find_images(stimuli)
    if isinstance(stimuli, Frames | Mapping) or not isinstance(stimuli, Iterable):
        raise ImageError(f"give a list of stimuli, one for each row of responses: {stimuli!r:.60}")
    return list(stimuli.to_numpy() if hasattr(stimuli, "to_numpy") else stimuli)


def show(
    circuit: Circuit,
    stimuli: list[Any],
    backend: str | Backend | None,
    bins: np.ndarray | None,
    duration: Any = None,
    blank: Any = None,
) -> Shown:
    """Frames that come with no bins are given one, in which their mean rate is taken."""
    if circuit.learning:
        raise WiringError(f"{circuit._label()} has not learned its weights yet: train it first")
    runner, first = get_backend(backend or "numpy"), {circuit.inputs[0].name: None}
    request = make_request(runner, circuit, stimuli, first, None, blank=blank, steady=False)
    if bins is None and request.duration:
        own = [movie.length for movie in request.movies if movie.interval]
        lengths = np.ravel(own if duration is None else duration)
        if np.nanmin(lengths) != np.nanmax(lengths):
            raise DataError(
                "these stimuli change in time, and last unequally long: give bins= for the time in "
                "which spikes were counted"
            )
        bins = np.array([0.0, np.nanmax(lengths)])
    if backend is None and (bins is not None or circuit.loop()):
        runner = get_backend("fast")
    if bins is not None:
        if not runner.dynamic:
            raise WiringError(f"the {runner.name} backend has no time: use the fast backend")
        request = replace(request, duration=bins[-1], sample=min(1.0, np.diff(bins).min() / 4))
    places: dict[bytes, int] = {}
    which = np.array([places.setdefault(_digest(m), len(places)) for m in request.movies])
    firsts = np.unique(which, return_index=True)[1]
    blanks = request.blanks and [request.blanks[k] for k in firsts]
    request = replace(request, movies=[request.movies[k] for k in firsts], blanks=blanks)
    return Shown(runner, request, which, bins, blank)


def _digest(movie: Movie) -> bytes:
    digest = hashlib.sha256(repr(movie[1:]).encode())
    for frame in movie.frames:
        for rates in frame.values():
            digest.update(rates.tobytes())
    return digest.digest()
