"""v1circuits diagram"""

from pathlib import Path

import click


@click.command()
@click.argument("circuit")
@click.option(
    "-o",
    "--out",
    "outputs",
    type=click.Path(dir_okay=False, path_type=Path),
    multiple=True,
    required=True,
    help="A .png, .svg or .pdf file. May be repeated.",
)
@click.option("--formulas/--no-formulas", default=True, help="Show each population's drive.")
@click.option("--overwrite", is_flag=True, help="Replace existing files.")
def command(circuit: str, outputs: tuple[Path, ...], formulas: bool, overwrite: bool) -> None:
    """Draw a circuit's wiring.

    CIRCUIT is the name of a shipped circuit, a wiring file or a trained model.

    \b
    Example:
      v1circuits diagram posterior -o posterior.svg
    """
    from v1circuits.analysis.plots.style import FORMATS, save_figure
    from v1circuits.analysis.plots.wiring import plot_wiring
    from v1circuits.runtime.files import refuse_existing

    for path in outputs:
        if path.suffix.lower().lstrip(".") not in FORMATS:
            raise click.UsageError(f"{path} must end in .png, .svg or .pdf")
    refuse_existing(outputs, overwrite)
    figure = plot_wiring(circuit, formulas=formulas).figure.figure
    for path in outputs:
        save_figure(figure, path)
        click.echo(f"Wrote {path}")
