"""A backend's account of how it would run a circuit."""

from __future__ import annotations

import textwrap
from dataclasses import dataclass
from typing import NamedTuple


class Stage(NamedTuple):
    """How one population is computed and held.

    Attributes
    ----------
    population : str
        Its name.
    cells : int
        How many of its cells are computed.
    method : str
        How its formula runs, in words.
    inputs : dict of str to str
        How each projection or population that it reads arrives: by which kernel, array code or
        synapses.
    fused : tuple of str
        The populations that are computed on the way, without their rates being held.
    """

    population: str
    cells: int
    method: str
    inputs: dict[str, str]
    fused: tuple[str, ...] = ()


@dataclass(frozen=True, repr=False)
class Schedule:
    """How a backend would run a circuit. Print it to read it.

    Parameters
    ----------
    title : str
        The circuit, the backend and the stimulus's size.
    stages : tuple of Stage
        In the order of work.
    """

    title: str
    stages: tuple[Stage, ...]

    @property
    def held(self) -> tuple[str, ...]:
        """The populations whose rates are computed and held."""
        return tuple(stage.population for stage in self.stages)

    @property
    def fused(self) -> tuple[str, ...]:
        """The populations that are computed inside another's kernel, and never held."""
        inside = (name for stage in self.stages for name in stage.fused)
        return tuple(name for name in dict.fromkeys(inside) if name not in self.held)

    def __repr__(self) -> str:
        lines = [self.title]
        for name, cells, method, inputs, fused in self.stages:
            lines.append(f"{name}: {cells:,} cell{'s' * (cells != 1)}; formula: {method}")
            details = [f"{source}: {how}" for source, how in inputs.items()]
            for text in details + [f"fused: {', '.join(dict.fromkeys(fused))}"] * bool(fused):
                lines += textwrap.wrap(text, 96, initial_indent="  ", subsequent_indent=" " * 6)
        return "\n".join(lines)
