"""Many copies of a cell, pooled without being held, against plain evaluation in float64."""

import numpy as np
import pytest
from scipy.ndimage import gaussian_filter

import v1circuits as vc
from v1circuits import Input, Wiring, divide, excite
from v1circuits import geometry as g
from v1circuits.backends.fast import Program

RNG = np.random.default_rng(0)
SIGNAL = (4 * gaussian_filter(RNG.normal(size=(2, 37, 45)), (0, 1, 1))).astype(np.float32)
WINDOW = g.Window(6, 3, scales=2), "mean"


def layer(formula, count=5, pool=WINDOW, **terms):
    """`count` copies of each of two channels, on two scales."""
    wiring = Wiring("copies", Input("x", "signal", channels=2))
    wiring.add("u", "x", x=excite("x", g.Pyramid(2, 1.5)))
    wiring.add("local", "0.5 + abs(x)", x=excite("u", g.GaussianWindow(2)))
    wiring.add(
        "field", "x * k", x=excite("local", g.WholeField(), "mean"), k=np.arange(1, 2 * count + 1)
    )
    mu = np.linspace(-0.9, 0.9, 2 * count).astype(np.float32)
    wiring.add("cell", formula, **{"x": excite("u"), "mu": mu, **terms})
    wiring.add("out", "x", x=excite("cell", *pool))
    return wiring.circuit()


def assert_fused_and_right(circuit, signal=SIGNAL, how="", source="u"):
    """From the same source rates, every cell is within the bound for its own channel."""
    schedule = vc.schedule(circuit, signal)
    assert "cell" in schedule.fused and how in str(schedule)
    inputs, given = circuit.encode(signal), Program(circuit, [source])(signal)
    plain = Program(circuit, dtype=float, given=(source,))
    exact = plain.run(inputs, {source: given[source].astype(float)})["out"]
    errors = np.abs(Program(circuit)(signal)["out"] - exact)
    assert np.abs(exact).max() > 0
    assert (errors <= 1e-4 * np.abs(exact).max(axis=1, keepdims=True)).all()


@pytest.mark.parametrize("reduction", ["mean", "max"])
@pytest.mark.parametrize(
    ("formula", "how"),
    [
        ("rectify(x - mu)", "compiled formula"),
        ("step(sigmoid(x - mu) - 0.5) * (x - mu) / 2", "compiled formula"),
        ("step(x - mu)", "compiled formula"),
        ("tanh(3 * x + mu)", "tables"),
        ("step(sigmoid(x + mu) - 0.6) * exp(x)", "tables"),
        ("exp(-((x - mu) / 0.002) ** 2) + 1e-6", "tables"),
        ("exp(12 * mu * x)", "tables"),
        ("sin(40 * x + mu)", "tables"),
        ("abs(x - mu) ** 0.3", "tables"),
        ("log(abs(x - mu))", "tables"),
        ("softplus(x * mu) * 10 ** (9 * mu)", "tables"),
        ("mu * exp(x)", "compiled formula"),
    ],
)
def test_any_formula(formula, how, reduction):
    assert_fused_and_right(layer(formula, pool=(WINDOW[0], reduction)), how=how)


class Wrapped(g.OneToOne):
    """A gather before the pool, and a weight after it."""

    def operations(self, source):
        picks, links = [], []
        for s, sides in enumerate(source.sides):
            y, x = (np.arange(n + 2) % n for n in sides)
            picks.append(g.Pick(s, y[:, None], x))
            links.append(g.Link(s, s, *(g.Profile(np.arange(n), np.arange(n) + 3) for n in sides)))
        weights = np.arange(1.0, source.channels + 1)
        return [g.Gather(picks), g.SeparableReduce(links), g.Gather(weights=weights)]


@pytest.mark.parametrize("formula", ["rectify(x - mu)", "sigmoid(4 * x + mu)"])
@pytest.mark.parametrize("count", [3, 40, 120])
@pytest.mark.parametrize(
    "pool",
    [
        (g.Window(2, 7), "max"),
        (g.Window(5, 2, padding="same"), "sum"),
        (g.GaussianWindow(1.5, 2), "sum"),
        (g.WholeField("each"), "mean"),
        (g.Grid((1, 3)), "max"),
        (g.SoftGrid(3), "sum"),
        (Wrapped(), "mean"),
    ],
    ids=lambda pool: type(pool[0]).__name__,
)
def test_any_pooling_of_any_number_of_copies(formula, count, pool):
    assert_fused_and_right(layer(formula, count, pool))


@pytest.mark.parametrize("reduction", ["mean", "max"])
@pytest.mark.parametrize(
    ("formula", "terms", "how"),
    [
        ("tanh(x - mu)", {"x": [excite("u"), divide("local")]}, "tables"),
        ("tanh(x - mu) * s / 2", {"s": excite("local")}, "tables"),
        ("sigmoid(x - mu) * s", {"s": excite("u", g.Mirror([0, 1], [1, 1]))}, "tables"),
        ("tanh(x * mu - s)", {"s": excite("local")}, "compiled"),
        ("tanh(x - mu)", {"x": [excite("u"), divide("field")]}, "compiled"),
        ("tanh(x - mu)", {"x": excite("u", g.Repeat(5))}, "tables"),
        ("tanh(x * mu + s)", {"s": excite("local", g.WholeField("each"), "mean")}, "compiled"),
        ("tanh(x / count(x) - mu)", {"x": excite("u", g.AcrossChannels())}, "tables"),
    ],
)
def test_cells_that_read_more_than_one_rate(formula, terms, how, reduction):
    assert_fused_and_right(layer(formula, pool=(WINDOW[0], reduction), **terms), how=how)


def test_copies_may_normalize_across_their_own_channels():
    wiring = Wiring("across", layer("softplus(x - mu)").up_to("cell"))
    wiring.add("pool", "0.1 + x", x=excite("cell", g.AcrossChannels(2), "mean"))
    wiring.add("simple", "x", x=[excite("cell"), divide("pool", g.Repeat(2))])
    wiring.add("out", "x", x=excite("simple", *WINDOW))
    assert_fused_and_right(wiring.circuit())


def test_a_tie_falls_as_in_plain_evaluation():
    wiring = Wiring("tie", Input("x", "signal"))
    wiring.add("cell", "step(x / a - 1) * exp(x / a)", x=excite("x"), a=np.arange(1, 50))
    wiring.add("out", "x", x=excite("cell", g.Window(2, 2), "max"))
    assert_fused_and_right(wiring.circuit(), RNG.integers(0, 50, (20, 20)), "tables", "x")


@pytest.mark.parametrize("reduction", ["mean", "max"])
@pytest.mark.parametrize(
    "formula", ["sqrt(x - mu + 1.5)", "tanh(log(x + 2) * mu)", "log(x + mu + 2)"]
)
def test_nan_is_where_plain_evaluation_has_it(formula, reduction):
    circuit = layer(formula, pool=(WINDOW[0], reduction))
    exact = Program(circuit, dtype=float)(SIGNAL)["out"]
    assert 0 < np.isnan(exact).mean() < 0.9 and "cell" in vc.schedule(circuit, SIGNAL).fused
    np.testing.assert_allclose(Program(circuit)(SIGNAL)["out"], exact, atol=1e-3)


@pytest.mark.parametrize(
    "formula",
    [
        "tanh(x * mu) ** 4",
        "sigmoid(20 * (x - mu)) ** 1.5",
        "step(x - mu) * exp(x)",
        "exp(-((x - mu) * 2) ** 2)",
    ],
)
def test_small_rates_keep_their_precision_and_zeros_stay_zero(formula):
    """What follows a pool may be a root, a logarithm or a division."""
    circuit, signal = layer(formula), SIGNAL.copy()
    signal[:, :20, :20] = 0
    assert "tables" in str(vc.schedule(circuit, signal))
    plain = Program(circuit, ["cell", "out"])(signal)["out"]
    assert np.abs(plain).min() < 1e-4 * np.abs(plain).max()
    np.testing.assert_allclose(Program(circuit)(signal)["out"], plain, rtol=1e-4, atol=1e-37)


def test_a_rate_that_cancels_to_zero_is_zero_and_so_divides_by_one():
    circuit, signal = layer("exp(-mu * x) * sigmoid(x) - 0.5"), SIGNAL.copy()
    signal[:, :20, :20] = 0
    assert "tables" in str(vc.schedule(circuit, signal))
    silent = Program(circuit, dtype=float)(signal)["out"] == 0
    assert silent.any() and not Program(circuit)(signal)["out"][silent].any()


def test_no_result_depends_on_the_stimuli_before_it():
    circuit = layer("tanh(3 * x + mu)")
    program = Program(circuit)
    for other in (SIGNAL * 100, SIGNAL[:, :20] / 100, SIGNAL * 0):
        program(other)
    np.testing.assert_array_equal(program(SIGNAL)["out"], Program(circuit)(SIGNAL)["out"])
