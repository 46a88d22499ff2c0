"""Which cells a simulation needs, and how many synapses join them."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np

from v1circuits.core.layout import Layout
from v1circuits.spec.circuit import Circuit
from v1circuits.spec.parts import Projection

#: Sorted cell indices for each population, or None for all of its cells.
Cells = Mapping[str, np.ndarray | None]

#: Synapses are listed this many at a time, to keep temporaries small.
BLOCK = 1 << 20
_MAX_LISTED = 10**9


class Reach(NamedTuple):
    """The cells of a projection's own layout that some target cells read.

    Attributes
    ----------
    cells : ndarray of int
    fan_in : ndarray of int
        The number of synapses on each.
    spread : ndarray of int, or None
        For each target cell, its place in `cells`, where several share a pooled one.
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


class Pruning:
    """The recorded cells, and those that they depend on, found by walking the synapses back.

    Attributes
    ----------
    order : list of str
        The populations to build, sources first.
    exact : bool
        False if more than `limit` synapses would have had to be listed. Some populations are
        then kept whole.
    """

    def __init__(
        self, circuit: Circuit, layouts: Mapping[str, Layout], wanted: Cells, limit: float
    ) -> None:
        self.circuit, self.layouts, self.wanted = circuit, layouts, wanted
        self.order = circuit.upstream(wanted)
        self._needed = {name: _distinct(cells) for name, cells in wanted.items()}
        self._budget = min(limit, _MAX_LISTED)
        self.exact = True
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
            self.exact = False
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
        lowering = projection.lower(source)
        part, counts = lowering.layouts[-1], lowering.fan_in
        cells = self.cells(projection.target) if cells is None else cells
        cells, spread = target.broadcast_index(cells, part), None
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
        lowering = projection.lower(source)
        part, counts = lowering.layouts[-1], lowering.fan_in
        pooled = int(counts.sum()) * (part.size // counts.size)
        if part.size == target.size:
            return pooled
        return target.size + (pooled if counts.max() > 1 else 0)

    def synapses(self) -> dict[str, int]:
        """How many each projection has among the cells that are kept."""
        return {
            projection.name: self._synapses(projection, self._needed[name])
            for name in self.order
            for projection in self.circuit.afferents(name)
        }


def _distinct(cells: np.ndarray | None) -> np.ndarray | None:
    return None if cells is None else np.unique(cells)
