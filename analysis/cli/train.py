"""`v1circuits train`: a classifier for the user's own images."""

from pathlib import Path
from typing import Any

import click

from v1circuits.analysis.cli.options import (
    echo_per_class,
    model_options,
    opened,
    readout_option,
    table_options,
    work_options,
)

_FOLDS, _MOST_FOLDED = 5, 10_000


@click.command()
@click.argument("data", type=Path)
@click.option("--out", "-o", required=True, type=Path, metavar="FILE", help="The model to write.")
@model_options("multipath")
@readout_option
@click.option(
    "--folds",
    type=click.IntRange(0),
    metavar="N",
    help=f"Of cross-validation, which trains once more for each. 0 skips it. By default {_FOLDS}, "
    f"or 0 past {_MOST_FOLDED:,} images.",
)
@table_options
@work_options
def command(
    data: Path,
    out: Path,
    model: str,
    n_prototypes: int | None,
    c2: str | None,
    folds: int | None,
    sheet: str | None,
    encoding: str | None,
    overwrite: bool,
    **options: Any,
) -> None:
    """Train a classifier on a folder with one subfolder a class, or on a table.

    A table has the columns file and label, and optionally group. Folds keep each group whole, or
    with no groups, each set of near copies.

    Cross-validation scores it on images that it has not seen, and the saved model then learns from
    all of them. After an interruption, the same command goes on from where it stopped.

    \b
    Examples:
      v1circuits train animals/ -o animals.npz
      v1circuits train stimuli.csv -o animals.npz
    """
    from v1circuits.analysis.datasets import load_dataset
    from v1circuits.analysis.protocol import cross_validate
    from v1circuits.analysis.protocol.copies import grouped
    from v1circuits.recognition.settings import configured
    from v1circuits.recognition.trainer import train
    from v1circuits.runtime.checkpoints import resumable
    from v1circuits.runtime.files import refuse_existing

    refuse_existing(out, overwrite)
    circuit = configured(model, n_prototypes, c2)
    dataset = load_dataset(opened(data, sheet, encoding))
    skipped = folds is None and len(dataset.images) > _MOST_FOLDED
    if folds is None:
        folds = 0 if skipped else _FOLDS
    ungrouped, apart = dataset.groups is None, 0
    if folds:
        dataset, apart = grouped(dataset, options["n_jobs"], options["progress"])
    groups = 0 if dataset.groups is None else len(set(dataset.groups))
    folds = min(folds, groups) if groups > 1 else folds
    with resumable():
        score = cross_validate(circuit, dataset, folds, **options) if folds else None
        labels = [dataset.classes[label] for label in dataset.labels]
        classifier = train(dataset.images, labels, circuit, groups=dataset.groups, **options)
        if score:
            classifier.provenance["cross_validation"] = {"folds": folds, "accuracy": score.accuracy}
        classifier.save(out)
    if score:
        kept = f" that keep {groups} groups whole" if groups and not ungrouped else ""
        echo_per_class(dataset.classes, score)
        click.echo(
            f"\nCross-validated accuracy: {score.accuracy:.1f}% (the mean over classes, {folds} "
            f"folds{kept}; chance is {100 / len(dataset.classes):.1f}%)"
        )
    if groups and ungrouped:
        click.echo(
            f"Near copies stayed in one fold, so the {len(labels)} images count as {groups}. If "
            "they are separate trials, give each a group of its own in a table."
        )
    if apart:
        click.echo(
            f"{apart} images are near copies of so much of their class that they were scored as "
            "separate trials. The score speaks for more such trials, and not for new stimuli."
        )
    if skipped:
        click.echo(f"So many images are not cross-validated unless you ask: give --folds {_FOLDS}")
    click.echo(f"Wrote {out}: {len(dataset.classes)} classes, from {len(labels)} images")
