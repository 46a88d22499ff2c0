"""`v1circuits train`: a classifier for the user's own images."""

from pathlib import Path
from typing import Any

import click

from v1circuits.analysis.cli.options import (
    echo_per_class,
    model_options,
    readout_option,
    work_options,
)


@click.command()
@click.argument("data", type=Path)
@click.option("--out", "-o", required=True, type=Path, metavar="FILE", help="The model to write.")
@model_options("multipath")
@readout_option
@click.option(
    "--folds",
    default=5,
    show_default=True,
    type=click.IntRange(0),
    metavar="N",
    help="Of cross-validation, which trains once more for each. 0 skips it.",
)
@work_options
def command(
    data: Path,
    out: Path,
    model: str,
    n_prototypes: int | None,
    c2: str | None,
    folds: int,
    overwrite: bool,
    **options: Any,
) -> None:
    """Train a classifier on a folder with one subfolder a class.

    Cross-validation scores it on images that it has not seen, and the saved model then learns from
    all of them. After an interruption, the same command goes on from where it stopped.

    \b
    Example:
      v1circuits train animals/ -o animals.npz
    """
    from v1circuits.analysis.datasets import load_dataset
    from v1circuits.analysis.protocol import cross_validate
    from v1circuits.learning import configure
    from v1circuits.models.catalogue import get_circuit
    from v1circuits.recognition.classifier import train
    from v1circuits.runtime.checkpoints import resumable
    from v1circuits.runtime.files import refuse_existing

    refuse_existing(out, overwrite)
    circuit = configure(get_circuit(model), n_prototypes, c2)
    dataset = load_dataset(data)
    with resumable():
        score = cross_validate(circuit, dataset, folds, **options) if folds else None
        labels = [dataset.classes[label] for label in dataset.labels]
        classifier = train(dataset.images, labels, circuit, **options)
        if score:
            classifier.provenance["cross_validation"] = {"folds": folds, "accuracy": score.accuracy}
        classifier.save(out)
    if score:
        echo_per_class(dataset.classes, score)
        click.echo(
            f"\nCross-validated accuracy: {score.accuracy:.1f}% (the mean over classes, {folds} "
            f"folds; chance is {100 / len(dataset.classes):.1f}%)"
        )
    click.echo(f"Wrote {out}: {len(dataset.classes)} classes, from {len(labels)} images")
