"""Compiled formulas against NumPy, and the proved bounds against the formulas themselves."""

import numpy as np
import pytest

import v1circuits as vc
from v1circuits.backends.fast import Program
from v1circuits.backends.fast.chains.enclosures import enclose
from v1circuits.backends.fast.chains.tables import SQUARE_BITS, TOLERANCE, tabulate
from v1circuits.backends.fast.compiler.terms import Terms
from v1circuits.core.formula import FUNCTIONS, parse
from v1circuits.runtime.simd import LANES

SPECIAL = [0, 1, -1, 2, -2, 3, -3, 0.5, -0.5, 1e-42, 1e-38, 88, 89, -104, 3e38, -3e38]
SPECIAL += [np.inf, -np.inf, np.nan]
BINARY = ["maximum(x, y)", "minimum(x, y)", "maximum(x, 0)", "minimum(1, y)", "x ** y", "x * y"]
UNARY = [f"{name}(x)" for name in FUNCTIONS if name not in ("count", "maximum", "minimum")]


def compiled(formula, x, y):
    """By the kernel for one population. Two changes of sign make its formula long enough."""
    wiring = vc.Wiring("one", vc.Input("x", "signal"), vc.Input("y", "signal"))
    inputs = {name: vc.excite(name) for name in parse(formula).names}
    wiring.add("cell", f"-(-({formula}))", **inputs)
    wiring.add("out", "r", r=vc.excite("cell"))
    program, inputs = Program(wiring.circuit()), {"x": x[None, None], "y": y[None, None]}
    assert program.schedule(inputs).stages[0].method == "compiled into one pass"
    return program.run(inputs)["out"][0]


@pytest.mark.parametrize("formula", UNARY + BINARY)
def test_each_function_is_numpys_to_rounding_and_at_its_edges(formula):
    rng = np.random.default_rng(0)
    x = rng.normal(size=40_001) * 10 ** rng.uniform(-8, 3, 40_001)
    y = np.where(rng.random(len(x)) < 0.5, rng.integers(-3, 4, len(x)), rng.normal(size=len(x)))
    pairs = np.array(np.meshgrid(SPECIAL, SPECIAL)).reshape(2, -1)
    if formula in ("sin(x)", "cos(x)"):  # Float32's own spacing is many turns there.
        pairs = pairs[:, np.abs(pairs[0]) != 3e38]
    x, y = np.hstack([[x, y], pairs]).astype(np.float32)
    with np.errstate(all="ignore"):
        exact = parse(formula).evaluate({"x": x * np.float64(1), "y": y * np.float64(1)})
        exact = exact.astype(np.float32)
    # A power's error grows with its logarithm, as its sensitivity to rounding does.
    close = {"rtol": 1e-5 if "**" in formula else 5e-7, "atol": 1e-37}
    np.testing.assert_allclose(compiled(formula, x, y), exact, **close)


def random_formula(rng, depth):
    if not depth or rng.random() < 0.1:
        return str(rng.choice(["x", "x", "(a * x)", "(x - a)", "(9 * x + b)", "b", "0.3"]))
    one, other = (random_formula(rng, depth - 1) for _ in range(2))
    forms = [f"{one} + {other}", f"{one} - {other}", f"{one} * {other}", f"{one} / {other}"]
    forms += [f"maximum({one}, {other})", f"minimum({one}, {other})", f"abs({one}) ** {other}"]
    forms += [f"{one} ** {power}" for power in (2, 5, -2, 1.5)]
    forms += [text.replace("(x)", f"({one})") for text in UNARY]
    return f"({rng.choice(forms)})"


def random_term(seed, copies):
    """A term of x for some copies, and the float64 function on (rate, copy) that it stands for."""
    rng = np.random.default_rng(seed)
    while True:
        formula, terms = parse(random_formula(rng, 3)), Terms(finite=True)
        a, b = (terms.constant(rng.normal(size=(1, copies))) for _ in range(2))
        term = terms.formula(formula.tree, {"x": terms.leaf("cell", 0), "a": a, "b": b})
        if term.varies and term.operands:
            return term, lambda x, term=term: term.evaluate([x.astype(float)[:, None]])


@pytest.mark.parametrize("seed", range(150))
def test_a_formula_stays_within_its_enclosure(seed):
    (term, exact), rng = random_term(seed, 1), np.random.default_rng(seed)
    centres, reach = rng.normal(size=300), 10 ** rng.uniform(-4, 0, 300)
    coefficients, radius, low, high = enclose(term, centres, reach, lambda p: float(p.value))
    t = np.linspace(-1, 1, 41)[:, None]
    values = exact((centres + reach * t).ravel()).reshape(len(t), -1)
    proved = ~np.isnan(radius)
    polynomial = np.polynomial.polynomial.polyval(t, coefficients, tensor=False)
    with np.errstate(all="ignore"):
        slack = 1e-11 * (1 + np.abs(values))  # For the rounding of the rates that sample it
        assert (np.abs(values - polynomial) <= radius + slack)[:, proved].all()
        assert ((low - slack <= values) & (values <= high + slack))[:, proved].all()


def looked_up(seed):
    """A random term's table as a kernel reads it: the rates, the values, and which it has."""
    term, exact = random_term(seed, 3)
    (table,) = tabulate(term, (1, 3), LANES, (-2.0, 2.0), 0)
    x = np.append(np.random.default_rng(seed).uniform(-2, 2, 30_000), np.arange(-64, 65) / 32)
    x = x.astype(np.float32)
    k = table.intervals[(x * table.scale + table.offset).astype(int)]
    t = ((x - table.maps[k, 0]) * table.maps[k, 1])[:, None]
    level, slope = table.coefficients[0, k, 0, :3], table.coefficients[0, k, 1, :3]
    bend = (slope.view(np.uint32) << np.uint32(32 - SQUARE_BITS)).view(np.float32)
    with np.errstate(all="ignore"):
        rounding = term.rounding(x.astype(float)[:, None] + np.zeros(3), lambda part: part.value)
    return (bend * t + slope) * t + level, exact(x), rounding, table.unproved[0, k] == 0


def test_a_table_is_within_its_tolerance_of_each_value():
    shares = []
    for seed in range(40):
        values, exact, rounding, proved = looked_up(seed)
        allowed = TOLERANCE * np.abs(exact) + rounding + 2.0**-150
        assert (np.abs(values - exact) <= allowed)[proved].all(), seed
        shares.append(proved.mean())
    assert np.median(shares) > 0.9
