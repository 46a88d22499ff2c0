"""`v1circuits tolerance`: accuracy against an object's place and size, noise and clutter."""

import json
from pathlib import Path
from typing import Any

import click

from v1circuits.analysis.cli.options import (
    figure_path,
    learning_options,
    opened,
    readout_option,
    table_options,
    work_options,
)

_COUNT: dict[str, Any] = {"type": click.IntRange(1), "show_default": True, "metavar": "N"}


@click.command()
@click.argument("model")
@click.argument("data", metavar="IMAGES", type=Path)
@click.option(
    "--class", "classes", multiple=True, metavar="NAME", help="Use this class. By default, all."
)
@click.option(
    "--clutter",
    type=Path,
    metavar="DIR",
    help="Photographs that show none of the classes. By default, clutter is drawn.",
)
@click.option("--lesions", is_flag=True, help="Also test the model without its attention.")
@click.option("--quick", is_flag=True, help="Test only the six named conditions, not all 17.")
@click.option("--train", "n_train", default=30, help="Training images a class.", **_COUNT)
@click.option("--test", "n_test", default=20, help="The most test images a class.", **_COUNT)
@click.option("--runs", default=1, help="Random splits.", **_COUNT)
@click.option("--json", "record", type=Path, metavar="FILE", help="Write every score and setting.")
@click.option(
    "--figure",
    type=Path,
    metavar="FILE",
    callback=figure_path,
    help="Plot the curves, as PNG, SVG or PDF.",
)
@learning_options
@readout_option
@table_options
@work_options
def command(
    data: Path,
    classes: tuple[str, ...],
    clutter: Path | None,
    quick: bool,
    record: Path | None,
    figure: Path | None,
    sheet: str | None,
    encoding: str | None,
    overwrite: bool,
    **options: Any,
) -> None:
    """Score a model on objects that are moved, resized, noisy or in clutter.

    MODEL is a name, a wiring file, or a trained model, which keeps its features and learns a new
    readout. IMAGES is a folder with one subfolder a class, or a table. Each image is squeezed into
    a disc of 100 pixels in a grey field of 200. The model learns from centred, clean discs, and is
    tested on other images. After an interruption, the same command goes on from where it stopped.

    \b
    Examples:
      v1circuits tolerance ec-llr animals/ --figure curves.png --json curves.json
      v1circuits tolerance multipath animals/ --clutter scenes/ --lesions --quick
    """
    from v1circuits.analysis.reporting.text import printable
    from v1circuits.analysis.tolerance import CONDITIONS, tolerance
    from v1circuits.runtime.checkpoints import resumable
    from v1circuits.runtime.files import atomic_write, refuse_existing

    refuse_existing([record, figure], overwrite)
    with resumable():
        result = tolerance(
            data=opened(data, sheet, encoding),
            classes=classes or None,
            clutter=clutter,
            conditions=CONDITIONS if quick else None,
            **options,
        )
        if record:
            with atomic_write(record) as file:
                file.write(json.dumps(result.as_dict(), indent=1).encode() + b"\n")
        if figure:
            from v1circuits.analysis.plots.style import save_figure
            from v1circuits.analysis.plots.tolerance import tolerance_figure

            save_figure(tolerance_figure(result), figure)
    count, behind = len(result.classes), clutter or "dead leaves"
    click.echo(result.table())
    click.echo(
        printable(
            f"{result.model} on {result.settings['data']['name']}: {count} classes (chance is "
            f"{100 / count:.1f}%), {len(result.labels)} trials a row, clutter from {behind}."
        )
    )
    click.echo("Kept is the share of the clean score. Brackets hold 95% intervals.")
