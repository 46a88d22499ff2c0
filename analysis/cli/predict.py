"""`v1circuits predict`: classify images with a trained model."""

import atexit
import gc
import json
from pathlib import Path
from typing import Any

import click

from v1circuits.analysis.cli.batches import (
    Failures,
    FigureFolder,
    format_option,
    out_option,
    write_table,
)
from v1circuits.analysis.cli.options import opened, table_options, work_options

FORMAT_VERSION = 2


@click.command()
@click.argument("model", type=Path)
@click.argument("inputs", nargs=-1, required=True, type=Path)
@format_option
@out_option
@click.option(
    "--refuse",
    type=float,
    metavar="RATE",
    help="The share of the classes' own images that may be refused. By default 0.02. With 0, "
    "every image gets a class.",
)
@click.option(
    "--attend/--no-attend",
    default=None,
    help="Look for the object at other places and sizes, or see each image whole. By default as "
    "the model does.",
)
@click.option("--why", type=Path, metavar="DIR", help="Draw the reasons for each image's class.")
@table_options
@work_options
def command(
    model: Path,
    inputs: tuple[Path, ...],
    kind: str | None,
    out: Path | None,
    refuse: float | None,
    attend: bool | None,
    why: Path | None,
    sheet: str | None,
    encoding: str | None,
    overwrite: bool,
    **options: Any,
) -> None:
    """Give the class, score and probability of images, folders and tables of files.

    An image that is unlike every class, such as a blank, gets "none of these". The score and the
    probability are then those of the best class. A score only ranks the classes: the probability
    says how sure it is, if all were equally likely beforehand. An image that cannot be read is
    named, the others are classified, and the command exits with 1.

    \b
    Examples:
      v1circuits predict animals.npz photo.jpg --why reasons
      v1circuits predict animals.npz new/ -o classes.csv
    """
    # Most of a short run goes to importing Numba, whose objects the collector would scan again
    # and again, and once more on the way out.
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)
    from v1circuits.analysis.reporting.text import printable
    from v1circuits.imaging.images import find_images
    from v1circuits.recognition.classifier import load_model
    from v1circuits.recognition.doubt import checked_rate, required
    from v1circuits.runtime.checkpoints import resumable
    from v1circuits.runtime.files import refuse_existing

    refuse_existing(out, overwrite)
    rate = checked_rate(refuse)
    classifier, images = load_model(model), find_images(opened(inputs, sheet, encoding))
    if refuse:
        required(classifier.doubt)
    settings = overwrite, rate, attend
    figures = None if why is None else FigureFolder(why, "why", model, images, *settings)
    images = images if figures is None else figures.images
    failed = Failures(len(images))

    def reasons(i: int) -> Any:
        from v1circuits.analysis.explanation import explain
        from v1circuits.analysis.plots.recognition import explanation_figure

        chance, refused = answers[i].get("probability"), answers[i]["class"] is None
        case = explain(classifier, images[i], attend=attend)
        return explanation_figure(case, images[i].name, chance, refused)

    with resumable():
        read = classifier.scores if classifier.doubt is None else classifier.readings
        readings = read(images, attend=attend, on_error=failed.report, **options)
        readable = [i for i in range(len(images)) if i not in failed]
        found = _predictions(classifier, readings[readable], rate)
        answers = dict(zip(readable, found, strict=True))
        if figures:
            figures.draw(reasons, failed, options["progress"])
        results = [{"file": str(images[i]), **answer} for i, answer in answers.items()]
        write_table(lambda own: _table(own, classifier, rate, results), kind, out)
    if classifier.doubt is None and options["progress"]:
        note = 'has no calibration: for probabilities and "none of these", train it again'
        click.echo(f"Note: {printable(model)} {note}", err=True)
    if figures:
        figures.journal.finish()
    if failed:
        raise SystemExit(1)


def _predictions(classifier: Any, readings: Any, rate: float) -> list[dict[str, Any]]:
    """Each image's answer, as the JSON has it. A model with no doubt gives scores alone."""
    classes, doubt = classifier.classes.tolist(), classifier.doubt
    scores = readings[:, : len(classes)]
    best = scores.argmax(axis=1).tolist()
    found = [
        {"class": classes[k], "score": round(row[k], 4), "scores": [round(s, 4) for s in row]}
        for k, row in zip(best, scores.tolist(), strict=True)
    ]
    if doubt is not None:
        chances, refused = doubt.probabilities(readings).round(6), doubt.refuses(readings, rate)
        for answer, k, row, none in zip(found, best, chances.tolist(), refused, strict=True):
            answer["class"] = None if none else classes[k]
            answer |= {"best": classes[k], "probability": round(row[k], 4), "probabilities": row}
    return found


def _table(kind: str, classifier: Any, rate: float, predictions: list[dict[str, Any]]) -> str:
    from v1circuits.analysis.reporting.tables import csv_table, tabbed_table
    from v1circuits.recognition.doubt import NONE_OF_THESE

    calibrated = classifier.doubt is not None
    if kind == "json":
        header = {"format": "v1circuits-predictions", "version": FORMAT_VERSION}
        header |= {"classes": classifier.classes.tolist(), "refuse": rate if calibrated else 0}
        return json.dumps({**header, "predictions": predictions}) + "\n"
    rows = [own | {"class": NONE_OF_THESE} if own["class"] is None else own for own in predictions]
    if kind == "csv":
        columns = ["file", "class", "score"] + ["probability", "best"] * calibrated
        return csv_table([columns, *([row[name] for name in columns] for row in rows)])
    forms = {"file": "", "class": "", "score": "+.3f"}
    if calibrated:
        forms["probability"] = ".3f"
    return tabbed_table([format(row[name], form) for name, form in forms.items()] for row in rows)
