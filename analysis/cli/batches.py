"""What the commands share that take a trained model through many images."""

from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from v1circuits.analysis.cli.inputs import refuse_inputs

format_option = click.option(
    "--format",
    "kind",
    type=click.Choice(["text", "csv", "json"]),
    help="By default as the name of --out says, or else text.",
)
out_option = click.option(
    "--out", "-o", type=Path, metavar="FILE", help="Write here, not to the screen."
)


def write_table(table: Callable[[str], str], kind: str | None, out: Path | None) -> None:
    """Write or print what `table` gives for the format that those two options ask for."""
    from v1circuits.runtime.files import atomic_write

    text = table(kind or (out.suffix.lower().lstrip(".") if out else "text"))
    if out:
        with atomic_write(out) as file:
            file.write(text.encode())
    else:
        click.echo(text, nl=False)


class Failures(set[int]):
    """The numbers of the images that could not be used. A lone image's error ends the command."""

    def __init__(self, count: int) -> None:
        self._count = count

    def report(self, index: int, error: Exception) -> None:
        from v1circuits.analysis.reporting.text import printable

        if self._count == 1:
            raise error
        self.add(index)
        click.echo(f"Error: {printable(error)}", err=True)


class FigureFolder:
    """A NAME.`kind`.png for each image, less those that a run which was stopped has drawn."""

    def __init__(
        self, out: Path, kind: str, model: Path, images: list[Path], overwrite: bool, *settings: Any
    ) -> None:
        import matplotlib

        from v1circuits.runtime.files import file_digest, refuse_existing
        from v1circuits.runtime.journal import Journal

        out, ending = out.expanduser(), f".{kind}.png"
        # The folder may lie among the inputs, and its figures are not images to work on.
        self.images = [
            image
            for image in images
            if not (image.name.endswith(ending) and image.parent.resolve() == out.resolve())
        ]
        self.journal = Journal(out / f".{kind}-journal", file_digest(model), matplotlib, *settings)
        seen: Counter[str] = Counter()
        self.paths = []
        for image in self.images:
            seen[key := image.name.casefold()] += 1
            self.paths.append(out / f"{image.name}{f'.{seen[key]}' * (seen[key] > 1)}{ending}")
        refuse_inputs(self.paths, [model, *self.images])
        refuse_existing(self.paths, overwrite=True)
        existing = [(i, path) for i, path in enumerate(self.paths) if path.exists()]
        others = [path for i, path in existing if not self.journal.has_begun(self._task(i))]
        refuse_existing(others, overwrite)

    def draw(self, figure_of: Callable[[int], Any], failed: set[int], progress: bool) -> None:
        """`figure_of` takes an image's number."""
        from tqdm import tqdm

        from v1circuits.analysis.plots.style import save_figure

        readable = [i for i in range(len(self.images)) if i not in failed]
        for i in tqdm(readable, "Drawing", delay=1, disable=not progress):
            path, task = self.paths[i], self._task(i)
            if not self.journal.has_done(task, [path]):
                figure = figure_of(i)
                self.journal.begin(task)
                save_figure(figure, path, dpi=150)
                self.journal.end(task, [path])

    def _task(self, index: int) -> str:
        from v1circuits.imaging.images import image_digest

        return f"{self.paths[index].name} {image_digest(self.images[index])}"
