"""Table 1: each operation on both backends, beside its oracle."""

from __future__ import annotations

import numpy as np

from v1circuits.analysis.article.items import Options
from v1circuits.analysis.reporting.tables import markdown_table
from v1circuits.analysis.verification import oracles
from v1circuits.analysis.verification.algebra import BACKENDS, TOLERANCES
from v1circuits.analysis.verification.table1 import SETTINGS, all_cells, check_settings
from v1circuits.geometry import WholeField
from v1circuits.simulation.jobs import simulate

#: Each operation's name in the article.
NAMES = {
    "nll": "Negative log-likelihood",
    "llr": "Log-likelihood ratio",
    "posterior": "Target posterior",
    "information": "Information",
    "llrc": "LLR confidence",
    "ic": "Information confidence",
    "enll": "Expected NLL",
    "ellr": "Expected LLR",
    "mi": "Mutual information",
    "ec-llr": "Expected confidence (LLR)",
    "ec-mi": "Expected confidence (MI)",
    "rfd": "Rare feature detector",
}
EXAMPLE = oracles.Densities(beta=0.5, alpha=0.02, alpha_target=0.04, alpha_null=0.01)
_RESPONSE, _SAMPLE = 0.25, (20, 50)


def worked_example(seed: int = 0) -> dict[str, list[float]]:
    """Each operation's value by its oracle, and then on each of `BACKENDS`."""
    x, _ = oracles.draw(EXAMPLE, _SAMPLE, np.random.default_rng(seed))
    x[0, 0] = _RESPONSE
    circuit, _ = all_cells(EXAMPLE._asdict(), WholeField())
    signal = np.broadcast_to(x, (circuit.channels["x"], *x.shape))
    runs = [simulate(circuit, signal, backend, circuit.outputs) for backend in BACKENDS]
    values = {}
    for operation in NAMES:
        if operation in oracles.RISKS:
            wanted = oracles.SIMPLE[oracles.RISKS[operation]](x, EXAMPLE).mean()
            population = f"{operation.replace('-', '_')}_sum"
        else:
            wanted, population = oracles.SIMPLE[operation](_RESPONSE, EXAMPLE), operation
        values[operation] = [float(wanted), *(float(run[population].flat[0]) for run in runs)]
    return values


def table1(options: Options) -> str:
    """The worked example, and the worst errors that verification finds, as Markdown."""
    from tqdm import tqdm

    checks = [
        check
        for label in tqdm(SETTINGS, "Table 1", disable=not options.progress)
        for check in check_settings(label, BACKENDS, options.seed)
    ]
    lines = []
    for operation, values in worked_example(options.seed).items():
        name = operation.replace("-", "_")
        own = [c for c in checks if c.population in (name, f"{name}_sum", f"{name}_max")]
        lines.append(
            [
                NAMES[operation],
                f"`{operation}`",
                *(f"{value:.6f}" for value in values),
                *(f"{max(c.error for c in own if c.backend == b):.0e}" for b in BACKENDS),
                f"{sum(c.passed for c in own)} of {len(own)}",
            ]
        )
    errors = "Worst error, Brian2", "Worst error, fast", "Checks passed"
    table = markdown_table(["Operation", "Cell", "SciPy", "Brian2", "Fast", *errors], lines)
    return f"""\
# Table 1: the operations of statistical inference

The values are of one example, with β = {EXAMPLE.beta}, α = {EXAMPLE.alpha}, \
α₁ = {EXAMPLE.alpha_target}, α₀ = {EXAMPLE.alpha_null} and even priors.
Simple cells see the response x = {_RESPONSE}. Risks pool it with {np.prod(_SAMPLE) - 1} more, drawn
from the two classes. SciPy computes each from its definition, with no circuit.

The errors are the worst over six decades of contrast, extreme responses and a blank field, as a
share of the layer's range. They cover sum and max pooling, over the whole field and windows in
turn, under {len(SETTINGS)} sets of statistics:
{"; ".join(SETTINGS)}.
The tolerances are {TOLERANCES["brian2"]:g} in Brian2 and {TOLERANCES["fast"]:g} on the fast path.

{table}
Made by `v1circuits reproduce table1 --seed {options.seed}`.
"""
