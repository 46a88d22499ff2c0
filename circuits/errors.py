"""The errors that a user's mistake raises."""

from collections.abc import Iterable
from difflib import get_close_matches


class V1CircuitsError(ValueError):
    """A mistake that the user can mend.

    It is a ``ValueError``, and the base of the package's other errors. The command line prints it
    as one line.
    """


class WiringError(V1CircuitsError):
    """A circuit is declared wrongly, or cannot run as asked."""


class ImageError(V1CircuitsError):
    """An image or stimulus cannot be read or used."""


class DataError(V1CircuitsError):
    """A data set, its labels or a saved file cannot be used."""


class LimitError(V1CircuitsError):
    """The job is past a stated size limit."""


def unknown(kind: str, name: object, valid: Iterable[str]) -> str:
    """Word the message for a misspelt name, with the nearest valid ones."""
    names = sorted(valid)
    near = get_close_matches(str(name), names, n=3, cutoff=0.5)
    hint = f"did you mean {' or '.join(map(repr, near))}?" if near else f"choose from {names}"
    return f"unknown {kind} {name!r}: {hint}"
