"""Keep a command from writing over what it reads, even with --overwrite."""

import copy
import functools
import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import click

from v1circuits.errors import V1CircuitsError
from v1circuits.runtime import files

# Options that name what a command writes. Any other path is something that it reads.
OUTPUTS = frozenset(
    {"--out", "--json", "--confusion", "--figure", "--plot", "--save", "--save-wiring"}
    | {"--why", "--pictures"}
)
# Parameters that take a path as text, since it may be a shipped circuit's name.
_TEXT = frozenset({"circuit", "circuits", "model", "images"})


def guarded(command: click.Command) -> click.Command:
    """A copy of a command that first checks the outputs that its options name."""
    run = command.callback
    assert run is not None

    @functools.wraps(run)
    def checked(**given: Any) -> Any:
        refuse_inputs(_paths(written=True))
        return run(**given)

    command = copy.copy(command)
    command.callback = checked
    return command


def refuse_inputs(outputs: Iterable[Path], inputs: Iterable[Path] | None = None) -> None:
    """Refuse an output that is an input, under any name. By default, of the running command.

    A command that writes into a folder calls this with the files that it will put there.
    """
    given = _paths(written=False) if inputs is None else inputs
    files.refuse_inputs(
        outputs, (file for path in given for file in _files_read(path.expanduser()))
    )


def _paths(written: bool) -> Iterator[Path]:
    context = click.get_current_context()
    for parameter in context.command.params:
        if OUTPUTS.isdisjoint(parameter.opts) == written:
            continue
        given = context.params.get(parameter.name or "")
        for value in given if isinstance(given, tuple) else [given]:
            if isinstance(value, os.PathLike):
                yield Path(value)
            elif isinstance(value, str) and (written or parameter.name in _TEXT):
                from v1circuits.models.catalogue import CIRCUITS

                if written or parameter.name == "images" or value not in CIRCUITS:
                    yield Path(value)


def _listed(path: Path) -> Iterator[Path]:
    """The images in a table of stimuli. Any other table is for its own command to judge."""
    from v1circuits.imaging.stimulus_table import is_table, read_stimuli

    context = click.get_current_context()
    if is_table(path) and context.info_name != "gaze":  # Its tables are long, and of fixations.
        with suppress(V1CircuitsError):
            given = context.params
            yield from read_stimuli(path, sheet=given.get("sheet"), encoding=given.get("encoding"))


def _files_read(path: Path) -> Iterator[Path]:
    from v1circuits.imaging.images import SUFFIXES
    from v1circuits.imaging.listing import files_below

    if not path.is_dir():
        yield path
        yield from _listed(path)
        return
    yield from files_below(path, SUFFIXES | {".zip", ".gz"})
    if click.get_current_context().info_name == "gaze":
        yield from files_below(path, {".mat"})  # The fixations
