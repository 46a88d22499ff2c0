"""Options that the recognition commands share."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import click


def _together(*options: Callable[[Any], Any]) -> Callable[[Any], Any]:
    def decorate(function: Any) -> Any:
        for option in reversed(options):
            function = option(function)
        return function

    return decorate


learning_options = _together(
    click.option(
        "--prototypes",
        "n_prototypes",
        type=click.IntRange(1),
        metavar="N",
        help="How many prototypes to learn, instead of the model's own number.",
    ),
    click.option(
        "--c2",
        type=click.Choice(["limited", "global"]),
        help="Where C2 pools, instead of the model's own choice.",
    ),
    click.option("--seed", default=0, show_default=True, type=click.IntRange(0), metavar="N"),
)


def model_options(default: str) -> Callable[[Any], Any]:
    return _together(
        click.option(
            "--model",
            "-m",
            default=default,
            show_default=True,
            metavar="M",
            help="A model's name (`v1circuits wiring` lists them), or a wiring file.",
        ),
        learning_options,
    )


readout_option = click.option(
    "--readout",
    type=click.Choice(["ridge", "svm", "svm-pairs"]),
    help="The classifier, instead of the model's own. That is ridge, but for published networks.",
)


def _found(context: click.Context, option: click.Parameter, device: str | None) -> str | None:
    """Refuse a device that is missing before the work, not in it."""
    from v1circuits.backends.devices import identity_of

    identity_of(device)
    return device


device_option = click.option(
    "--device", metavar="NAME", callback=_found, help="Run in PyTorch on this device, such as cuda."
)
local_options = _together(
    click.option(
        "--jobs", "-j", "n_jobs", default=-1, metavar="N", help="Cores to use. By default, all."
    ),
    click.option("--progress/--no-progress", default=True, help="Show the time left."),
    click.option("--overwrite", is_flag=True, help="Replace outputs that exist."),
)
work_options = _together(
    device_option,
    click.option("--scheduler", metavar="ADDRESS", help="Spread the work over this Dask cluster."),
    local_options,
)


table_options = _together(
    click.option("--sheet", metavar="NAME", help="Of a workbook with several tables of stimuli."),
    click.option("--encoding", metavar="NAME", help="Of a table not in UTF-8, UTF-16 or cp1252."),
)


def column_roles(context: click.Context, option: click.Parameter, given: tuple[str, ...]) -> Any:
    columns = dict(pair.partition("=")[::2] for pair in given)
    if len(columns) < len(given) or not all(columns.values()):
        raise click.BadParameter("give ROLE=NAME, once for each role, as in stimulus=Picture")
    return columns or None


#: Those of `read_recordings`, under its names.
recording_options = _together(
    click.option(
        "--stimuli", type=Path, metavar="PATH", help="A folder or table of them, if kept elsewhere."
    ),
    click.option(
        "--column",
        "columns",
        multiple=True,
        callback=column_roles,
        metavar="ROLE=NAME",
        help="The table's column for unit, stimulus, count, trial, group, session or duration.",
    ),
    click.option(
        "--pixels-per-degree",
        type=click.FloatRange(0, min_open=True),
        metavar="N",
        help="Of the images, instead of what the file says.",
    ),
    click.option("--sheet", metavar="NAME", help="Which sheet of a workbook."),
    click.option(
        "--decimal", metavar="MARK", help="The decimal mark, if the table leaves it open."
    ),
    click.option("--encoding", metavar="NAME", help="Of a table not in UTF-8, UTF-16 or cp1252."),
)


def opened(source: Any, sheet: str | None, encoding: str | None) -> Any:
    """An argument, or a tuple of them, with each table of stimuli read as those options say."""
    from v1circuits.imaging.stimulus_table import is_table, read_stimuli

    if isinstance(source, tuple):
        return tuple(opened(item, sheet, encoding) for item in source)
    return read_stimuli(source, sheet=sheet, encoding=encoding) if is_table(source) else source


def figure_path(context: click.Context, option: click.Parameter, path: Path | None) -> Path | None:
    """Refuse a kind of figure that cannot be written before the work, not after it."""
    if path is not None and path.suffix.lower() not in (".png", ".svg", ".pdf"):
        raise click.BadParameter(f"{path}: give a name that ends in .png, .svg or .pdf")
    return path


def echo_per_class(classes: tuple[str, ...], score: Any) -> None:
    """Print each class's accuracy, and the class that it is most often taken for."""
    from v1circuits.analysis.reporting.tables import terminal_table

    rows = [("class", "tests", "correct", "most often taken for")]
    for index, (name, counts) in enumerate(zip(classes, score.confusion, strict=True)):
        wrong = counts.copy()
        wrong[index] = 0
        other = classes[wrong.argmax()] if wrong.any() else ""
        rows.append((name, str(counts.sum()), f"{score.per_class[index]:.1f}%", other))
    click.echo(terminal_table(rows, right=(1, 2)), nl=False)
