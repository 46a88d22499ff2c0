import pytest

from v1circuits.analysis.reporting.tables import (
    csv_table,
    markdown_row,
    markdown_table,
    tabbed_table,
    terminal_table,
)
from v1circuits.analysis.reporting.text import printable


def test_markdown_is_compact_or_aligned():
    header, rows = ["Cell", "r"], [["v1", 0.25]]
    assert markdown_table(header, rows) == "| Cell | r |\n| --- | --- |\n| v1 | 0.25 |\n"
    assert markdown_table(header, rows, aligned=True).splitlines() == [
        "| Cell | r    |",
        "| ---- | ---- |",
        "| v1   | 0.25 |",
    ]


def test_a_terminals_numbers_align_to_the_right():
    rows = [("class", "tests", "note"), ("aardvark", 7, "")]
    assert terminal_table(rows, right=[1]) == "class     tests  note\naardvark      7\n"


def test_a_name_cannot_add_a_column():
    assert markdown_row(["a|b", 1]) == r"| a\|b | 1 |"
    assert tabbed_table([["a\tb", 1]]) == "a\\tb\t1\n"


def test_a_spreadsheet_runs_no_name_as_a_formula():
    assert csv_table([["@x", " =1", "+3", -1.5, "a,b"]]) == "'@x,' =1,+3,-1.5,\"a,b\"\n"


@pytest.mark.parametrize(
    "write", [csv_table, tabbed_table, terminal_table, lambda rows: markdown_table(["h"], rows)]
)
def test_line_breaks_and_control_codes_are_spelled_out(write):
    name, spelled = "é\n\x1b\udcff", r"é\n\x1b\udcff"
    assert printable(name) == spelled and spelled in write([[name]])
