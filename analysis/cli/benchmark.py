"""`v1circuits benchmark`: the article's protocol."""

import json
from pathlib import Path
from typing import Any

import click

from v1circuits.analysis.cli.options import (
    echo_per_class,
    figure_path,
    model_options,
    opened,
    readout_option,
    table_options,
    work_options,
)

_COUNT: dict[str, Any] = {"type": click.IntRange(1), "show_default": True, "metavar": "N"}


@click.command()
@click.argument("data", required=False, type=Path)
@model_options("ec-llr")
@readout_option
@click.option("--train", "n_train", default=30, help="Training images a class.", **_COUNT)
@click.option("--test", "n_test", default=50, help="The most test images a class.", **_COUNT)
@click.option("--runs", default=5, help="Random splits.", **_COUNT)
@click.option("--json", "record", type=Path, metavar="FILE", help="Write every score and setting.")
@click.option(
    "--confusion",
    type=Path,
    metavar="FILE",
    callback=figure_path,
    help="Plot the confusion matrix, as PNG, SVG or PDF.",
)
@click.option("--fresh", is_flag=True, help="Compute again the splits that the cache holds.")
@table_options
@work_options
def command(
    data: Path | None,
    record: Path | None,
    confusion: Path | None,
    sheet: str | None,
    encoding: str | None,
    overwrite: bool,
    **options: Any,
) -> None:
    """Score a model over random splits of a folder of classes, or of a table.

    A table has the columns file and label, and optionally group. Splits keep each group whole.
    With no groups they keep near copies together, except on Caltech101, whose protocol does not.

    With no DATA, Caltech101 is downloaded into the cache. The score is the mean of the classes'
    accuracies. After an interruption, the same command goes on from where it stopped.

    \b
    Examples:
      v1circuits benchmark --model ec-llr --json ec-llr.json
      v1circuits benchmark animals/ --train 10 --confusion confusion.png
    """
    from v1circuits.analysis.protocol import benchmark
    from v1circuits.analysis.reporting.text import printable
    from v1circuits.runtime.files import atomic_write, refuse_existing

    refuse_existing([record, confusion], overwrite)
    result = benchmark(data=opened(data, sheet, encoding), **options)
    first = result.splits[0]
    spread = "" if result.deviation is None else f" ± {result.deviation:.1f}"
    headline = printable(
        f"{first.circuit.name} on {first.data.name} ({len(result.classes)} classes, "
        f"{first.n_train} training images each): {result.accuracy:.1f}{spread}%"
    )
    if record:
        with atomic_write(record) as file:
            file.write(json.dumps(result.as_dict(), indent=1).encode() + b"\n")
    if confusion:
        from v1circuits.analysis.plots.recognition import matrix_figure, plot_confusion
        from v1circuits.analysis.plots.style import save_figure

        figure, ax = matrix_figure(len(result.classes), headline.replace(" (", "\n(", 1))
        plot_confusion(result.total.confusion, result.classes, ax)
        save_figure(figure, confusion)
    echo_per_class(result.classes, result.total)
    if first.data.groups is not None:
        click.echo(f"\nKept whole: {len(set(first.data.groups)):,} groups, or sets of near copies")
    click.echo(f"\nSplits: {', '.join(f'{run:.1f}' for run in result.accuracies)}\n{headline}")
