"""Keep users' names as text, in a terminal and in a spreadsheet."""

import csv
import io
import re
from collections.abc import Iterable
from typing import Any


def printable(text: object) -> str:
    """Spell out line breaks, control codes and bytes that are not text."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in str(text))


def csv_text(rows: Iterable[Iterable[Any]]) -> str:
    """Give CSV in which an apostrophe guards any text that a spreadsheet would run as a formula."""

    def guard(cell: Any) -> Any:
        if not isinstance(cell, str) or re.fullmatch(r"[+-]?\d+(\.\d+)?", cell):
            return cell
        return "'" * cell.lstrip().startswith(("=", "+", "-", "@")) + printable(cell)

    buffer = io.StringIO()
    csv.writer(buffer, lineterminator="\n").writerows(map(guard, row) for row in rows)
    return buffer.getvalue()
