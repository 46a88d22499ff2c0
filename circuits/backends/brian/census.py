"""What a Brian2 network would cost. Nothing here builds anything."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

from v1circuits.backends.pruning import BLOCK, Pruning
from v1circuits.errors import LimitError

_MAX_INDEX = 2**31 - 1  # Brian2's indices are int32.
_BYTES_PER_SYNAPSE = {"sum": 18, "mean": 10, "max": 56}
_BYTES_PER_CELL = 48
_BYTES_PER_STEPPED_CELL = 160
_BYTES_PER_AFFERENT = 24
_BYTES_PER_LISTED = 80


@dataclass(frozen=True)
class Census:
    """The size of a Brian2 network.

    Parameters
    ----------
    cells, synapses : mapping of str to int
        How many, by population and by projection. The relay cells of max trees are not counted,
        but their memory is.
    bytes : int
        An estimate of the peak memory, recordings included.
    exact : bool
        False if the network is so large that some counts are those of whole populations.
    """

    cells: Mapping[str, int]
    synapses: Mapping[str, int]
    bytes: int
    exact: bool = True

    @property
    def n_cells(self) -> int:
        """The number of cells in all."""
        return sum(self.cells.values())

    @property
    def n_synapses(self) -> int:
        """The number of synapses in all."""
        return sum(self.synapses.values())

    def __str__(self) -> str:
        bound = "" if self.exact else "up to "
        return (
            f"{bound}{self.n_cells:,} cells and {self.n_synapses:,} synapses, "
            f"in about {_size(self.bytes)}"
        )

    def refuse_beyond(self, limit: float, name: str) -> None:
        """Refuse a network that is too large to build.

        Parameters
        ----------
        limit : float
            In bytes.
        name : str
            The circuit's, for the message.
        """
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


def census_of(pruning: Pruning, copies: int = 1, samples: int = 1) -> Census:
    """For `copies` of the network side by side, and `samples` values of each recorded cell."""
    cells = {name: pruning.size(name) * copies for name in pruning.order}
    synapses = {name: count * copies for name, count in pruning.synapses().items()}
    total = min(max(synapses.values(), default=0), BLOCK) * _BYTES_PER_LISTED
    for name in pruning.order:
        afferents = pruning.circuit.afferents(name)
        total += cells[name] * (_BYTES_PER_CELL + _BYTES_PER_AFFERENT * len(afferents))
        total += sum(synapses[p.name] * _BYTES_PER_SYNAPSE[p.reduction] for p in afferents)
    if samples > copies or pruning.circuit.loop(pruning.order):
        total += sum(cells.values()) * _BYTES_PER_STEPPED_CELL
    for name, wanted in pruning.wanted.items():
        total += 8 * samples * (pruning.layouts[name].size if wanted is None else len(wanted))
    return Census(cells, synapses, total, pruning.exact)
