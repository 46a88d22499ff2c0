"""`v1circuits gaze`: score saliency methods against human fixations."""

from pathlib import Path

import click


@click.command()
@click.argument("data", type=Path)
@click.option("--first", default=1101, show_default=True, help="The first image to score.")
@click.option("--last", default=1200, show_default=True, help="The last image to score.")
@click.option("--method", "-m", multiple=True, metavar="M", help="A row to score. By default, all.")
@click.option("--json", "json_file", type=Path, metavar="FILE", help="Also write the scores here.")
@click.option("--overwrite", is_flag=True, help="Replace FILE if it exists.")
def command(
    data: Path,
    first: int,
    last: int,
    method: tuple[str, ...],
    json_file: Path | None,
    overwrite: bool,
) -> None:
    """Score saliency methods against human gaze on OSIE.

    DATA holds stimuli/ and eye/fixations.mat. The default method's settings were chosen on images
    1001 to 1100, so judge it on others. Spectral residual needs opencv-contrib-python-headless.

    \b
    Example:
      v1circuits gaze predicting-human-gaze-beyond-pixels/data --json gaze.json
    """
    import json

    from tqdm import tqdm

    from v1circuits.analysis.gaze import load_osie
    from v1circuits.analysis.gaze.methods import find_rows
    from v1circuits.analysis.gaze.table import markdown, summarize
    from v1circuits.analysis.gaze.trials import Gaze
    from v1circuits.runtime.files import atomic_write, refuse_existing

    refuse_existing(json_file, overwrite)
    rows, gaze = find_rows(method), Gaze(load_osie(data, first, last))
    progress = tqdm(rows.items(), unit="method", disable=None, leave=False)
    table = summarize({name: gaze.score(row) for name, row in progress}, gaze)
    click.echo(markdown(table), nl=False)
    if json_file:
        with atomic_write(json_file) as file:
            file.write(json.dumps(table, indent=1).encode() + b"\n")
