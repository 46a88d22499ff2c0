"""Tables, as Markdown, as CSV and for a terminal. A user's text stays text in each."""

import csv
import io
import re
from collections.abc import Container, Iterable, Sequence

from v1circuits.analysis.reporting.text import printable

Cells = Sequence[object]


def markdown_table(header: Cells, rows: Iterable[Cells], aligned: bool = False) -> str:
    """Give a Markdown table. An `aligned` one is padded, so that it reads well as plain text."""
    lines = [_escaped(row) for row in (header, *rows)]
    if aligned:
        lines = _padded(lines)
    lines.insert(1, ["-" * (len(cell) if aligned else 3) for cell in lines[0]])
    return "".join(f"{_barred(line)}\n" for line in lines)


def markdown_row(cells: Cells) -> str:
    """Give one more line of a Markdown table, for rows that are printed as they are measured."""
    return _barred(_escaped(cells))


def csv_table(rows: Iterable[Cells]) -> str:
    """Give CSV in which an apostrophe guards any text that a spreadsheet would run as a formula."""

    def guard(cell: object) -> object:
        if not isinstance(cell, str) or re.fullmatch(r"[+-]?\d+(\.\d+)?", cell):
            return cell
        return "'" * cell.lstrip().startswith(("=", "+", "-", "@")) + printable(cell)

    buffer = io.StringIO()
    csv.writer(buffer, lineterminator="\n").writerows(map(guard, row) for row in rows)
    return buffer.getvalue()


def tabbed_table(rows: Iterable[Cells]) -> str:
    """Give one line a row, with tabs between its cells, for a pipe."""
    return "".join("\t".join(map(printable, row)) + "\n" for row in rows)


def terminal_table(rows: Iterable[Cells], right: Container[int] = ()) -> str:
    """Give columns two spaces apart. Those numbered in `right` are aligned to the right."""
    lines = _padded([list(map(printable, row)) for row in rows], right)
    return "".join("  ".join(line).rstrip() + "\n" for line in lines)


def _escaped(cells: Cells) -> list[str]:
    return [printable(cell).replace("|", r"\|") for cell in cells]


def _barred(cells: list[str]) -> str:
    return f"| {' | '.join(cells)} |"


def _padded(lines: list[list[str]], right: Container[int] = ()) -> list[list[str]]:
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    return [
        [(cell.rjust if k in right else cell.ljust)(widths[k]) for k, cell in enumerate(line)]
        for line in lines
    ]
