"""`v1circuits locate`: find a trained model's classes in larger images."""

import json
from collections.abc import Callable
from functools import partial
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
from v1circuits.analysis.cli.options import local_options, opened, table_options
from v1circuits.errors import ImageError, LimitError

FORMAT_VERSION = 1
_COLUMNS = "label", "score", "top", "left", "height", "width"


@click.command()
@click.argument("model", type=Path)
@click.argument("inputs", nargs=-1, required=True, type=Path)
@click.option("--label", "-l", metavar="CLASS", help="What to look for. By default, every class.")
@click.option(
    "--threshold",
    type=float,
    metavar="SCORE",
    help="The least score of a box. A typical object's is 1.",
)
@click.option(
    "--sizes",
    type=click.FloatRange(0, min_open=True),
    nargs=2,
    metavar="LEAST MOST",
    help="Of the objects, where the training crops are 1.",
)
@click.option("--best", type=click.IntRange(1), metavar="N", help="The most boxes in an image.")
@format_option
@out_option
@click.option("--pictures", type=Path, metavar="DIR", help="Draw each image with its boxes.")
@table_options
@local_options
def command(
    model: Path,
    inputs: tuple[Path, ...],
    best: int | None,
    kind: str | None,
    out: Path | None,
    pictures: Path | None,
    sheet: str | None,
    encoding: str | None,
    n_jobs: int,
    progress: bool,
    overwrite: bool,
    **search: Any,
) -> None:
    """Find objects in images, with a model that was trained on crops of them.

    Each row is a box: the file, class and score, and then its top, left, height and width in the
    image's pixels. An image that cannot be read is named, the others are searched, and the command
    exits with 1. After an interruption, the same command goes on from where it stopped.

    \b
    Examples:
      v1circuits locate cars.npz street.jpg --label car --pictures found
      v1circuits locate cars.npz streets/ --label car --sizes 0.8 2 -o boxes.csv
    """
    from v1circuits.imaging.images import find_images
    from v1circuits.recognition.classifier import load_model
    from v1circuits.runtime.checkpoints import Checkpoint, resumable
    from v1circuits.runtime.files import file_digest, refuse_existing

    refuse_existing(out, overwrite)
    classifier, images = load_model(model), find_images(opened(inputs, sheet, encoding))
    search = {name: value for name, value in search.items() if value is not None}
    folder = pictures and FigureFolder(pictures, "boxes", model, images, overwrite, search, best)
    images = folder.images if folder else images
    failed = Failures(len(images))

    def locate(image: Path) -> list[Any]:
        # Several images keep the cores busy among them.
        return classifier.locate(image, **search, n_jobs=1 if len(images) > 1 else n_jobs)[:best]

    def figure(index: int) -> Any:
        from v1circuits.analysis.plots.boxes import boxes_figure

        return boxes_figure(images[index], found[index], images[index].name)

    with resumable():
        checkpoint = Checkpoint(file_digest(model), search, best, list(map(str, images)))
        found = _search(locate, images, checkpoint, failed, n_jobs, progress)
        if folder:
            folder.draw(figure, failed, progress)
        write_table(partial(_table, [(images[i], boxes) for i, boxes in found.items()]), kind, out)
    if folder:
        folder.journal.finish()
    if empty := sum(not boxes for boxes in found.values()):
        click.echo(f"No box passed the threshold in {empty} of {len(found)} images", err=True)
    if failed:
        raise SystemExit(1)


def _search(
    locate: Callable[[Path], list[Any]],
    images: list[Path],
    checkpoint: Any,
    failed: Failures,
    n_jobs: int,
    progress: bool,
) -> dict[int, list[Any]]:
    """The boxes of each image that can be read. They are kept by the image's content."""
    from v1circuits.imaging.images import image_digest
    from v1circuits.recognition.attention.locating import Box
    from v1circuits.recognition.rows import naming
    from v1circuits.runtime.threads import thread_map

    kept: dict[str, Any] = {}
    for piece in checkpoint.pieces():
        kept |= json.loads(piece["boxes"].item())

    def one(index: int) -> tuple[str, list[Any]] | ValueError:
        try:
            with naming(images[index], index):
                if (digest := image_digest(images[index])) in kept:
                    return digest, [Box(*values) for values in kept[digest]]
                return digest, locate(images[index])
        except (ImageError, LimitError) as error:
            return error

    found: dict[int, list[Any]] = {}
    new: dict[str, list[Any]] = {}
    results = thread_map(one, range(len(images)), "Searching", n_jobs=n_jobs, progress=progress)
    try:
        for index, result in enumerate(results):
            if isinstance(result, ValueError):
                failed.report(index, result)
                continue
            new[result[0]] = found[index] = result[1]
            if checkpoint.due:
                checkpoint.save(boxes=json.dumps(new))
                new.clear()
    finally:
        if new:
            checkpoint.save(boxes=json.dumps(new))
    return found


def _cells(box: Any) -> tuple[Any, ...]:
    return box.label, round(box.score, 4), *(round(getattr(box, name), 1) for name in _COLUMNS[2:])


def _table(results: list[tuple[Path, list[Any]]], kind: str) -> str:
    from v1circuits.analysis.reporting.tables import csv_table, tabbed_table

    if kind == "json":
        images = [
            {
                "file": str(image),
                "boxes": [dict(zip(_COLUMNS, _cells(box), strict=True)) for box in boxes],
            }
            for image, boxes in results
        ]
        header = {"format": "v1circuits-boxes", "version": FORMAT_VERSION}
        return json.dumps({**header, "images": images}) + "\n"
    rows = [(str(image), *_cells(box)) for image, boxes in results for box in boxes]
    if kind == "csv":
        return csv_table([("file", *_COLUMNS), *rows])
    return tabbed_table((file, label, f"{score:+.3f}", *box) for file, label, score, *box in rows)
