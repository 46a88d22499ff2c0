"""``v1circuits simulate``"""

from pathlib import Path
from typing import Any

import click

from v1circuits.analysis.cli.inputs import refuse_inputs
from v1circuits.analysis.cli.options import device_option
from v1circuits.errors import ImageError

_PATTERNS = ("grating", "drifting-grating", "plaid", "centre-surround", "bar", "spot", "noise")


def _repeated(*names: str, **options: Any) -> Any:
    return click.option(*names, multiple=True, **options)


@click.command()
@click.argument("circuit")
@click.argument("image", required=False, type=Path)
@click.option(
    "--out", "-o", type=click.Path(file_okay=False, path_type=Path), help="Folder for results."
)
@click.option(
    "--backend",
    type=click.Choice(["brian2", "fast", "numpy", "torch"]),
    help="Fast is far the quickest.  [default: brian2]",
)
@device_option
@_repeated("--record", "-r", metavar="POPULATION", help="Keep only this; repeat for more.")
@click.option("--duration", type=float, metavar="MS", help="Record a time course this long.")
@click.option("--dt", type=float, metavar="MS", help="The longest step.  [default: no limit]")
@click.option("--sample", type=float, metavar="MS", help="The time between samples.  [default: 1]")
@click.option("--interval", type=float, metavar="MS", help="How long each frame is shown.")
@click.option("--steady", is_flag=True, help="Give each frame's steady state, and no time course.")
@_repeated(
    "--input", "inputs", type=(str, Path), metavar="NAME FILE", help="One input's own stimulus."
)
@click.option("--pattern", type=click.Choice(_PATTERNS), help="Show this in place of an IMAGE.")
@click.option("--size", type=click.IntRange(1, 4096), help="Scale the shorter side to this.")
@click.option("--tuned-to", metavar="CLASS", help="One class's first layer, of a fitted network.")
@_repeated("--lesion", metavar="POPULATION", help="Silence it.")
@_repeated("--clamp", type=(str, float), metavar="POPULATION RATE", help="Hold it at a rate.")
@_repeated("--tau", type=(str, float), metavar="POPULATION MS", help="Set its time constant.")
@_repeated("--delay", type=(str, float), metavar="PROJECTION MS", help="Set its delay.")
@_repeated("--cut", metavar="PROJECTION", help="Cut it. Name it as 'source->target'.")
@_repeated("--scale", type=(str, float), metavar="PROJECTION FACTOR", help="Scale its weight.")
@_repeated(
    "--reaim",
    type=(str, click.Choice(["source", "target", "input"]), str),
    metavar="PROJECTION END NAME",
    help="Give it another source, target or input.",
)
@_repeated("--noise", type=(str, float), metavar="POPULATION SD", help="Add noise to its rates.")
@click.option("--trials", type=click.IntRange(1), help="Run this often, each with its own noise.")
@click.option("--seed", type=click.IntRange(0), help="For noise.  [default: a fresh one]")
@click.option("--estimate", is_flag=True, help="Only count Brian2's cells, synapses and memory.")
@_repeated(
    "--format",
    "formats",
    type=click.Choice(["png", "svg", "pdf"]),
    default=["png"],
    show_default=True,
    help="Of the figures; repeat for more.",
)
@click.option("--overwrite", is_flag=True, help="Replace results that exist.")
def command(
    circuit: str,
    image: Path | None,
    out: Path | None,
    backend: str | None,
    device: str | None,
    estimate: bool,
    formats: tuple[str, ...],
    overwrite: bool,
    **given: Any,
) -> None:
    """Simulate responses and time courses, on any backend.

    CIRCUIT is a shipped circuit's name or a wiring file. IMAGE is a picture, a video, a folder of
    frames or a .npy array; with none, a grating is shown. --out gets responses.npz, a figure of the
    maps and, if there is time, one of the time courses.

    \b
    Examples:
      v1circuits simulate ec-llr photo.jpg --out maps
      v1circuits simulate v1 --duration 200 --cut 'surround->pool' --out onset
      v1circuits simulate ec-llr photo.jpg --estimate
    """
    from v1circuits.runtime.files import refuse_existing
    from v1circuits.simulation import jobs as simulation

    if out is None and not estimate:
        raise click.UsageError("give --out DIR for the results, or --estimate")
    wiring = _edited(circuit, given)
    stimuli = _stimuli(wiring, image, given)
    stimulus = stimuli if given["inputs"] else stimuli[wiring.inputs[0].name]
    options = {name: given[name] for name in ("duration", "dt", "sample", "seed", "trials")}
    options["steady"] = given["steady"] or None
    options |= {"record": given["record"] or None, "noise": dict(given["noise"])}
    if out is None or estimate:
        census = simulation.estimate(wiring, stimulus, **options)
        for kind, counts in ("cells", census.cells), ("synapses", census.synapses):
            for name, count in counts.items():
                click.echo(f"{count:>15,} {kind:<9}{name}")
        click.echo(f"In all, {census}")
        return

    timed = any(isinstance(stimulus, simulation.Frames) for stimulus in stimuli.values())
    timed = timed or (given["duration"] is not None and not given["steady"])
    stems = ["maps", "time-courses"][: 1 + timed]
    paths = [out / f"{stem}.{suffix}" for stem in stems for suffix in dict.fromkeys(formats)]
    saved = out / "responses.npz"
    refuse_inputs([saved, *paths])
    refuse_existing([saved, *paths], overwrite)
    responses = simulation.simulate(wiring, stimulus, backend, device=device, **options)
    responses.save(saved)

    from v1circuits.analysis.plots.responses import response_figure, time_course_figure
    from v1circuits.analysis.plots.style import save_figure

    for path in paths:
        save_figure(
            (response_figure if path.stem == "maps" else time_course_figure)(responses), path
        )
    width = max(map(len, responses))
    for name, rates in responses.items():
        axes = ", ".join(map("{} {}".format, responses.axes(name), rates.shape))
        click.echo(f"{name:<{width}} {rates.min():>10.3g} to {rates.max():<10.3g} on ({axes})")
    if responses.info["noise"] and given["seed"] is None:
        click.echo(f"To repeat this noise, give --seed {responses.info['seed']}", err=True)
    click.echo(f"Wrote {', '.join(path.name for path in (saved, *paths))} to {out}", err=True)


def _edited(source: str, given: dict[str, Any]) -> Any:
    from v1circuits.models.catalogue import get_circuit

    circuit = get_circuit(source)
    if given["tuned_to"] is not None:
        circuit = _first_layer(circuit).tuned_to(given["tuned_to"])
    if given["size"]:
        circuit = circuit.replace(inputs=[i.replace(size=given["size"]) for i in circuit.inputs])
    for projection, end, name in given["reaim"]:
        circuit = circuit.reaim(projection, **{end: name})
    for projection, factor in [*given["scale"], *((name, 0) for name in given["cut"])]:
        circuit = circuit.scale(projection, factor)
    for projection, delay in given["delay"]:
        circuit = circuit.with_projection(projection, delay=delay)
    for population, tau in given["tau"]:
        circuit = circuit.with_population(population, tau=tau)
    for population, rate in [*given["clamp"], *((name, 0) for name in given["lesion"])]:
        circuit = circuit.clamp(population, rate)
    return circuit


def _first_layer(circuit: Any) -> Any:
    """Without the prototypes and what follows them, which read every class's channels."""
    from v1circuits.geometry import Prototypes

    matching = {p.target for p in circuit.projections if isinstance(p.geometry, Prototypes)}
    early = [name for name in circuit.names if matching.isdisjoint(circuit.upstream([name]))]
    outputs = [p.source for p in circuit.projections if p.target in matching and p.source in early]
    return circuit.up_to(*dict.fromkeys(outputs)) if outputs else circuit


def _stimuli(circuit: Any, image: Path | None, given: dict[str, Any]) -> dict[str, Any]:
    """For each input that has one of its own, or else the first input's, which serves them all."""
    sources, files = {source.name: source for source in circuit.inputs}, dict(given["inputs"])
    if not files:
        return {circuit.inputs[0].name: _stimulus(circuit, circuit.inputs[0], image, given)}
    if (
        image is not None
        or given["pattern"]
        or sorted(n for n, _ in given["inputs"]) != sorted(sources)
    ):
        raise click.UsageError(
            f"give --input once for each of {', '.join(sources)}, with no IMAGE or --pattern"
        )
    return {name: _stimulus(circuit, sources[name], path, given) for name, path in files.items()}


def _stimulus(circuit: Any, source: Any, image: Path | None, given: dict[str, Any]) -> Any:
    import numpy as np

    from v1circuits.analysis import stimuli
    from v1circuits.simulation.frames import Frames, as_frames

    pattern, interval = given["pattern"], given["interval"]
    if image is not None and pattern:
        raise click.UsageError("give an IMAGE or a --pattern, not both")
    stimulus: Any = image and image.expanduser()
    if image is not None and image.suffix.lower() == ".npy":
        try:
            stimulus = np.load(stimulus, allow_pickle=False)
        except (ValueError, EOFError):
            raise ImageError(f"{image} is damaged, or is not a NumPy array of numbers") from None
    if source.encoding == "signal":
        if not isinstance(stimulus, np.ndarray):
            raise ImageError(f"{circuit.name!r} takes a signal: give it as a .npy file")
        return stimulus if interval is None else Frames(stimulus, interval)
    size = source.size or circuit.fixed_side or 64
    if pattern == "drifting-grating":
        cycle = stimuli.drifting(stimuli.grating, size, 32)
        return Frames(cycle, 250 / 32 if interval is None else interval, loop=True)  # 4 Hz
    if image is None and pattern is None:
        stimulus = stimuli.grating(size, diameter=0.7 * size)
    elif pattern == "centre-surround":
        stimulus = stimuli.centre_surround(size, diameter=size / 3, surround_angle=90)
    elif pattern:
        stimulus = getattr(stimuli, pattern)(size)
    stimulus = as_frames(stimulus)
    if interval is None:
        return stimulus
    if not isinstance(stimulus, Frames):
        if given["inputs"]:  # A still, beside another input's frames
            return stimulus
        raise click.UsageError("--interval is for a video, a folder of frames or a stack")
    return Frames(stimulus.frames, interval)
