"""Which cells a simulation needs, and what they cost. Nothing here builds anything."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from v1circuits.core.layout import Layout
from v1circuits.errors import LimitError
from v1circuits.spec.circuit import Circuit
from v1circuits.spec.parts import Projection

#: Sorted cell indices for each population, or None for all of its cells.
Cells = Mapping[str, np.ndarray | None]

#: Synapses are listed, and put in Brian2 objects, this many at a time, to keep temporaries small.
BLOCK = 1 << 20
#: The inputs of each cell in a max tree.
ARITY = 4
_MAX_INDEX = 2**31 - 1  # Brian2's indices are int32.
_MAX_LISTED = 10**9
_BYTES_PER_SYNAPSE = {"sum": 18, "mean": 10, "max": 56}
_BYTES_PER_CELL = 48
_BYTES_PER_AFFERENT = 24
_BYTES_PER_LISTED = 80


@dataclass(frozen=True)
class Census:
    """The size of a Brian2 network.

    Attributes
    ----------
    cells, synapses : how many, by population and by projection. The relay cells of max trees are
        not counted, but their memory is.
    bytes : an estimate of the peak memory, recordings included.
    exact : False if the network is so large that some counts are those of whole populations.
    """

    cells: Mapping[str, int]
    synapses: Mapping[str, int]
    bytes: int
    exact: bool = True

    @property
    def n_cells(self) -> int:
        return sum(self.cells.values())

    @property
    def n_synapses(self) -> int:
        return sum(self.synapses.values())

    def __str__(self) -> str:
        bound = "" if self.exact else "up to "
        return (
            f"{bound}{self.n_cells:,} cells and {self.n_synapses:,} synapses, "
            f"in about {_size(self.bytes)}"
        )

    def refuse_beyond(self, limit: float, name: str) -> None:
        if self.bytes > limit:
            problem = f"{_size(limit)} is available"
        elif max(self.cells.values()) > _MAX_INDEX:
            problem = f"Brian2's limit is {_MAX_INDEX:,} cells in a group"
        else:
            return
        raise LimitError(
            f"circuit {name!r} needs {self}, but {problem}: record fewer populations or samples, "
            "or use a smaller stimulus or the fast backend"
        )


def _size(count: float) -> str:
    return f"{count / 1e9:,.1f} GB" if count >= 1e9 else f"{count / 1e6:,.1f} MB"


class Reach(NamedTuple):
    """The cells of a projection's own layout that some target cells read.

    Attributes
    ----------
    fan_in : the number of synapses on each.
    spread : for each target cell, its place in `cells`, where several share a pooled one.
    """

    cells: np.ndarray
    fan_in: np.ndarray
    spread: np.ndarray | None

    def blocks(self, copies: int = 1) -> Iterator[slice]:
        """Runs of cells that have about `BLOCK` synapses."""
        totals = np.cumsum(self.fan_in) * copies
        edges = np.searchsorted(totals, np.arange(BLOCK, totals[-1], BLOCK), side="right")
        edges = np.unique([0, *edges, len(totals)]).tolist()
        return map(slice, edges[:-1], edges[1:])


class Plan:
    """The recorded cells, and those that they depend on, found by walking the synapses back.

    Attributes
    ----------
    order : the populations to build, sources first.
    """

    def __init__(
        self, circuit: Circuit, layouts: Mapping[str, Layout], wanted: Cells, limit: float
    ) -> None:
        self.circuit, self.layouts, self.wanted = circuit, layouts, wanted
        self.order = circuit.upstream(wanted)
        self._needed = {name: _distinct(cells) for name, cells in wanted.items()}
        self._budget = min(limit / min(_BYTES_PER_SYNAPSE.values()), _MAX_LISTED)
        self._exact = True
        fresh = dict(self._needed)
        while fresh:  # More than one pass only if there is a loop.
            for name in reversed(self.order):
                if name in fresh:
                    cells = fresh.pop(name)
                    for projection in circuit.afferents(name):
                        self._follow(projection, cells, fresh)
        self.order = [name for name in self.order if name in self._needed]

    def _follow(
        self, projection: Projection, cells: np.ndarray | None, fresh: dict[str, np.ndarray | None]
    ) -> None:
        """Add the cells that these read to those needed, and the new ones to `fresh`."""
        name, source = projection.source, self.layouts[projection.source]
        known = self._needed.get(name, np.zeros(0, int))
        if known is None:
            return
        self._budget -= self._synapses(projection, cells)
        if self._budget < 0 or source.size > 8 * _MAX_LISTED:
            self._exact = False
            self._needed[name] = fresh[name] = None
            return
        read = np.zeros(source.size, bool)
        reach = self.reach(projection, cells)
        for block in reach.blocks():
            read[projection.geometry.synapses(source, reach.cells[block]).pre] = True
        read[0] |= not read.any()  # Brian2 has no empty groups.
        read[known] = True
        if np.count_nonzero(read) == source.size:
            if len(known) < source.size:
                self._needed[name] = fresh[name] = None
            return
        self._needed[name] = np.flatnonzero(read)
        read[known] = False
        if read.any():
            read[fresh.get(name, known[:0])] = True
            fresh[name] = np.flatnonzero(read)

    def size(self, name: str) -> int:
        cells = self._needed[name]
        return self.layouts[name].size if cells is None else len(cells)

    def cells(self, name: str) -> np.ndarray:
        """The cells of a population that are built, in order."""
        cells = self._needed[name]
        return np.arange(self.layouts[name].size) if cells is None else cells

    def places(self, name: str) -> np.ndarray | None:
        """For each cell of a population, its place among those built. None if all are."""
        cells = self._needed[name]
        if cells is None:
            return None
        places = np.zeros(self.layouts[name].size, np.int32)
        places[cells] = np.arange(len(cells))
        return places

    def reach(self, projection: Projection, cells: np.ndarray | None = None) -> Reach:
        """For these cells of its target, or by default for those that are built."""
        target, source = self.layouts[projection.target], self.layouts[projection.source]
        part = projection.geometry.layout(source)
        cells = self.cells(projection.target) if cells is None else cells
        cells, spread = target.broadcast_index(cells, part), None
        counts = projection.geometry.fan_in(source)
        if counts.max() > 1 and part.size < target.size:
            shared, places = np.unique(cells, return_inverse=True)
            cells, spread = (shared, places) if len(shared) < len(cells) else (cells, None)
        if counts.size == 1:
            return Reach(cells, np.broadcast_to(counts.item(), cells.shape), spread)
        counts = np.broadcast_to(counts, (part.channels, part.positions))
        return Reach(cells, counts[np.divmod(cells, part.positions)], spread)

    def _synapses(self, projection: Projection, cells: np.ndarray | None) -> int:
        if cells is not None:
            reach = self.reach(projection, cells)
            return int(reach.fan_in.sum()) + (0 if reach.spread is None else len(cells))
        target, source = self.layouts[projection.target], self.layouts[projection.source]
        part, counts = projection.geometry.layout(source), projection.geometry.fan_in(source)
        pooled = int(counts.sum()) * (part.size // counts.size)
        if part.size == target.size:
            return pooled
        return target.size + (pooled if counts.max() > 1 else 0)

    def census(self, copies: int = 1, samples: int = 1) -> Census:
        """For `copies` of the network side by side, and `samples` values of each recorded cell."""
        cells = {name: self.size(name) * copies for name in self.order}
        synapses, total = {}, 0
        for name in self.order:
            afferents = self.circuit.afferents(name)
            total += cells[name] * (_BYTES_PER_CELL + _BYTES_PER_AFFERENT * len(afferents))
            for projection in afferents:
                count = self._synapses(projection, self._needed[name]) * copies
                synapses[projection.name] = count
                total += count * _BYTES_PER_SYNAPSE[projection.reduction]
        total += min(max(synapses.values(), default=0), BLOCK) * _BYTES_PER_LISTED
        for name, wanted in self.wanted.items():
            total += 8 * samples * (self.layouts[name].size if wanted is None else len(wanted))
        return Census(cells, synapses, total, self._exact)


def _distinct(cells: np.ndarray | None) -> np.ndarray | None:
    return None if cells is None else np.unique(cells)
