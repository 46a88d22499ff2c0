"""Drives that rise and fall between the instants that a step evaluates."""

import numpy as np
import pytest
from scipy.integrate import trapezoid

import v1circuits as vc
from v1circuits import Input, Wiring, excite, inhibit
from v1circuits.backends import flashes
from v1circuits.core.formula import FUNCTIONS, parse

BANDS = [
    "rectify(1 - abs(x - 0.61) / w)",
    "0.001 + exp(-((x - 0.61) / w) ** 2)",
    "step(x - 0.61) * step(0.61 + w - x)",
    "sigmoid((x - 0.61) / w) - sigmoid((x - 0.61) / w - 3)",
    "1 - tanh(((x - 0.61) / w) ** 4)",
]


def band(formula, width):
    wiring = Wiring("band", Input("s", "signal"))
    wiring.add("u", "x", x=excite("s"), tau=50)
    wiring.add("n", formula, x=excite("u"), tau=1, w=width)
    return wiring


def assert_filters(seen, tau, times, drive):
    """The rate of n is that of a drive which is at its first value except during `times`."""
    exact = drive[0] + np.array(
        [
            trapezoid(((drive - drive[0]) * np.exp((times - t) / tau))[done], times[done]) / tau
            for t in seen.time
            for done in [times <= t]
        ]
    )
    np.testing.assert_allclose(seen["n"].ravel(), exact, rtol=0, atol=1e-3 * np.ptp(exact))


@pytest.mark.parametrize("width", [2e-4, 1e-8])
@pytest.mark.parametrize("formula", BANDS)
def test_a_band_of_any_width_is_seen(formula, width):
    seen = vc.simulate(band(formula, width).circuit(), [1.0], duration=60)
    x = 0.61 + width * np.linspace(-50, 50, 100_000)
    assert_filters(seen, 1, -50 * np.log1p(-x), parse(formula).evaluate({"x": x, "w": width}))


def test_a_band_on_a_slope_is_seen():
    seen, slope, alone = (
        vc.simulate(band(formula, 0.005).circuit(), [1.0], duration=60)["n"]
        for formula in (f"x + 0.1 * {BANDS[0]}", "x + 0 * w", BANDS[0])
    )
    np.testing.assert_allclose(seen, slope + 0.1 * alone, atol=1e-3 * np.ptp(seen))


@pytest.mark.parametrize("duration", [None, 100])
@pytest.mark.parametrize("formula", BANDS[:3])
def test_a_latch_behind_a_band_is_set(formula, duration):
    wiring = band(formula, 5e-4)
    wiring.add("m", "sigmoid(40 * (x - 0.5))", x=[excite("n", weight=200), excite("m")], tau=5)
    assert vc.simulate(wiring.circuit(), [1.0], duration=duration)["m"].ravel()[-1] > 0.999


@pytest.mark.parametrize("margin", [1e-5, 1e-8, -1e-8])
@pytest.mark.parametrize("duration", [23, 40, 100])
def test_a_threshold_that_is_only_just_crossed(margin, duration):
    wiring = Wiring("graze", Input("s", "signal"))
    wiring.add("u", "x", x=excite("s"), tau=10)
    wiring.add("v", "x", x=excite("s"), tau=20)
    wiring.add("n", "1e5 * rectify(x - c)", x=[excite("u"), inhibit("v")], tau=5, c=0.25 - margin)
    seen = vc.simulate(wiring.circuit(), [1.0], duration=duration)
    t = np.linspace(13, 15, 100_000)
    assert_filters(seen, 5, t, 1e5 * (np.exp(-t / 20) - np.exp(-t / 10) - 0.25 + margin).clip(0))


def test_terms_that_cancel_do_not_stall_the_search():
    assert not vc.simulate(band("w * (abs(x) - x)", 1).circuit(), [1.0], duration=60)["n"].any()


@pytest.mark.parametrize(
    "text",
    [f"{f}(x)" for f in FUNCTIONS if f not in ("count", "maximum", "minimum")]
    + ["maximum(x, y)", "minimum(x, y)", "x * y", "x * x", "x / y", "-x - y", "-2 * x", "x / -2"]
    + ["abs(x) ** y", "x ** 2", "x ** 3", "x ** -1", "x ** -2", "x ** 0.7", "step(log(x))"],
)
def test_a_bound_holds_every_value(text):
    rng, formula = np.random.default_rng(0), parse(text)
    points = {name: np.sort(rng.normal(0, 2, (6, 500)) * rng.random(500), 0) for name in "xy"}
    points = {name: x + rng.normal(0, 2, 500) for name, x in points.items()}
    with np.errstate(all="ignore"):
        low, high = flashes._bound(formula.tree, {n: (x[0], x[-1]) for n, x in points.items()})
    values = formula.evaluate({name: rng.permuted(x, axis=0) for name, x in points.items()})
    inside = np.isfinite(values) & ((points["x"] > 0) | (text != "step(log(x))"))
    assert ((low - 1e-9 <= values) & (values <= high + 1e-9))[inside].all()
