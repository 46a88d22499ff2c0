"""v1circuits demo"""

from pathlib import Path

import click


@click.command()
@click.option(
    "--out",
    type=click.Path(file_okay=False, path_type=Path),
    default="demo",
    show_default=True,
    help="The folder for report.html.",
)
@click.option("--overwrite", is_flag=True, help="Replace an existing report.")
def command(out: Path, overwrite: bool) -> None:
    """Simulate, tune, verify and recognise, and write it up as one web page.

    It needs no data and no network. It exits with 1 if a check of the wiring fails.

    \b
    Example:
      v1circuits demo --out demo
    """
    from v1circuits.runtime.files import atomic_write, refuse_existing

    path = out / "report.html"
    refuse_existing(path, overwrite)

    from v1circuits.analysis.demo import STEPS, report

    sections = {}
    for number, (name, step) in enumerate(STEPS.items(), 1):
        click.echo(f"{number}/{len(STEPS)} {name:<10}", nl=False)
        sections[name] = step()
        click.echo(sections[name]["summary"])
    with atomic_write(path) as file:
        file.write(report(sections).encode())
    click.echo(f"Open {path}")
    if not sections["verify"]["result"].passed:
        raise click.ClickException("the wiring failed some checks, which the report lists")
