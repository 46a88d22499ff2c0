"""``v1circuits tuning``"""

import json
import math
from pathlib import Path
from typing import Any

import click

from v1circuits.analysis.cli.distributions import compare_distributions
from v1circuits.analysis.cli.inputs import refuse_inputs


def _number_or_name(text: str) -> float | str:
    try:
        return float(text)
    except ValueError:
        return text.strip()


def _channel(context: click.Context, option: click.Parameter, text: str) -> int | dict[str, Any]:
    """A number, or labels such as ``orientation=45,phase=0``."""

    if "=" not in text:
        return click.INT(text, option, context)
    pairs = [pair.partition("=") for pair in text.split(",")]
    if not all(value for _, _, value in pairs):
        raise click.BadParameter("give a number, or labels such as orientation=22.5,phase=0")
    return {name.strip(): _number_or_name(value) for name, _, value in pairs}


@click.command()
@click.argument("circuits", metavar="CIRCUIT...", nargs=-1, required=True)
@click.option("--out", type=click.Path(file_okay=False, path_type=Path), help="Folder for results.")
@click.option(
    "-p",
    "--population",
    "populations",
    multiple=True,
    help="A population to record from; repeat for more.  [default: the circuit's outputs]",
)
@click.option(
    "--channel",
    default="0",
    show_default=True,
    callback=_channel,
    metavar="NUMBER|LABELS",
    help="The cell's channel: its number, or labels such as orientation=45,phase=0.",
)
@click.option("--scale", default=0, show_default=True, help="The cell's sheet; 0 is the finest.")
@click.option(
    "--position", type=(int, int), metavar="ROW COLUMN", help="On that sheet.  [default: middle]"
)
@click.option(
    "--backend",
    type=click.Choice(["fast", "brian2"]),
    default="fast",
    show_default=True,
    help="What runs the circuit. Both give the same curves.",
)
@click.option(
    "--pixels-per-degree",
    type=float,
    help="Give curves in degrees and cycles a degree.  [default: the circuit's, or pixels]",
)
@click.option(
    "--spikes-per-second",
    type=float,
    help="Give responses in spikes a second: a rate of 1 is this.",
)
@click.option(
    "--hertz",
    default=4.0,
    show_default=True,
    help="The rate of drift. 0 is the limit of slow drift.",
)
@click.option(
    "--duration",
    type=float,
    metavar="MS",
    help="Average each response over this time from its onset.  [default: the steady response]",
)
@click.option(
    "--eye", type=click.Choice(["left", "right"]), help="Show stimuli to one eye.  [default: both]"
)
@click.option(
    "--colour",
    type=_number_or_name,
    metavar="NAME|HUE",
    help="Of the stimuli: red-green, blue-yellow, or a hue in degrees.  [default: grey]",
)
@click.option(
    "--adapt", type=float, metavar="MS", help="Also record after adapting to the best grating."
)
@click.option(
    "--adapt-angle", default=0.0, metavar="DEGREES", help="Turn the adapter anticlockwise by this."
)
@click.option("--size", type=int, help="The screen's side in pixels.  [default: to fit the cell]")
@click.option(
    "--kind",
    type=click.Choice(["simple", "complex"]),
    help="What F1/F0 should show.  [default: its label, or complex if it pools]",
)
@click.option(
    "--format",
    "formats",
    type=click.Choice(["png", "svg", "pdf"]),
    multiple=True,
    default=["png"],
    show_default=True,
    help="Of the figures; repeat for more.",
)
@click.option(
    "--distributions",
    is_flag=True,
    help="Compare all the cells in the middle with 15 published histograms, in place of one "
    "cell's curves. --out gets distributions.json and its figure.",
)
@click.option("--overwrite", is_flag=True, help="Replace results that exist.")
def command(
    circuits: tuple[str, ...],
    out: Path | None,
    populations: tuple[str, ...],
    kind: str | None,
    adapt: float | None,
    adapt_angle: float,
    formats: tuple[str, ...],
    distributions: bool,
    overwrite: bool,
    **cell: Any,
) -> None:
    """Record tuning curves, and score them against macaque V1.

    CIRCUIT is a shipped circuit's name or a wiring file. The scorecard and each cell's
    preferences are printed. --out also gets each cell's curves (a figure and an .npz), the
    scorecard's figure, and scorecard.json.

    \b
    Examples:
      v1circuits tuning v1 nll --out tuning
      v1circuits tuning v1 -p complex --channel orientation=45 --pixels-per-degree 32 --hertz 8
      v1circuits tuning cortex --distributions
    """
    if distributions:
        return compare_distributions(click.get_current_context())
    from tqdm import tqdm

    from v1circuits.analysis.tuning import Probe, measure_tuning, preference_table, scorecard_table
    from v1circuits.models.catalogue import get_circuit
    from v1circuits.runtime.files import refuse_existing

    cells = []
    for source in dict.fromkeys(circuits):
        circuit = get_circuit(source)
        for population in dict.fromkeys(populations or circuit.outputs):
            # A wrong cell is refused before any work is done.
            Probe(circuit, population, **cell)._recorder.screen.require_pictures()
            # An edited circuit keeps its name, so one from a file goes by the file's.
            cells.append((circuit.replace(name=Path(source).stem), population))
    stems = [f"{circuit.name}-{population}" for circuit, population in cells]
    formats = tuple(dict.fromkeys(formats))
    if out:
        names = [f"{stem}.{suffix}" for stem in stems for suffix in (*formats, "npz")]
        names += [f"scorecard.{suffix}" for suffix in (*formats, "json")]
        refuse_inputs(out / name for name in names)
        refuse_existing([out / name for name in names], overwrite)

    progress = tqdm(cells, desc="Recording", unit="cell", leave=False, disable=None)
    options = {"kind": kind, "adapt": adapt, "adapt_angle": adapt_angle, **cell}
    tunings = [measure_tuning(circuit, name, **options) for circuit, name in progress]
    click.echo(f"{scorecard_table(tunings)}\n\n{preference_table(tunings)}")
    if out:
        _write(out, dict(zip(stems, tunings, strict=True)), formats)
        click.echo(f"Wrote {len(names)} files to {out}", err=True)


def _write(out: Path, tunings: dict[str, Any], formats: tuple[str, ...]) -> None:
    from v1circuits.analysis.plots.style import save_figure
    from v1circuits.analysis.plots.tuning import scorecard_figure, tuning_figure
    from v1circuits.analysis.tuning.result import FORMAT_VERSION
    from v1circuits.runtime.files import atomic_write

    figures = {"scorecard": scorecard_figure(list(tunings.values()))}
    for stem, tuning in tunings.items():
        tuning.save(out / f"{stem}.npz")
        figures[stem] = tuning_figure(tuning)
    for stem, figure in figures.items():
        for suffix in formats:
            save_figure(figure, out / f"{stem}.{suffix}")
    summary = {"version": FORMAT_VERSION, "cells": [_summary(t) for t in tunings.values()]}
    with atomic_write(out / "scorecard.json") as file:
        file.write(json.dumps(summary, indent=2, allow_nan=False).encode() + b"\n")


def _summary(tuning: Any) -> dict[str, Any]:
    from v1circuits.analysis.tuning import scorecard
    from v1circuits.analysis.tuning.result import FIELDS

    def finite(value: float) -> float | None:
        return value if math.isfinite(value) else None

    return {
        **{name: getattr(tuning, name) for name in FIELDS},
        "conditions": tuning.conditions,
        "units": tuning.units,
        "preferred": {name: finite(value) for name, value in tuning.preferred.items()},
        "site": tuning.site._asdict(),
        "measures": {name: finite(value) for name, value in tuning.measures.items()},
        "scores": [{**s._asdict(), "value": finite(s.value)} for s in scorecard(tuning)],
    }
