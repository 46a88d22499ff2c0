"""A circuit is checked, immutable data."""

import dataclasses
import pickle

import numpy as np
import pytest

from v1circuits import Circuit, Input, Population, Projection, Wiring, cell, divide, excite, inhibit
from v1circuits import geometry as g
from v1circuits.backends.fast import evaluate
from v1circuits.core.formula import parse
from v1circuits.errors import ImageError, WiringError
from v1circuits.models.catalogue import get_circuit

SIGNAL = Input("x", "signal")


def one_cell(formula, **terms):
    wiring = Wiring("one", SIGNAL)
    wiring.add("out", formula, **terms)
    return wiring.circuit()


@pytest.mark.parametrize(
    ("declare", "message"),
    [
        (lambda: Population("a", "sigmod(x)"), "unknown function 'sigmod'.*'sigmoid'"),
        (lambda: Population("a", "x.real"), "may not contain 'x.real'"),
        (lambda: Population("a", "x +"), "not an arithmetic expression"),
        (lambda: Population("a", "maximum(x)"), "takes 2"),
        (lambda: Population("a", "x+" * 600 + "x"), "past the limit"),
        (lambda: Population("a", "softplus(" * 30 + "x" + ")" * 30), "expands past the limit"),
        (lambda: Population("a", "x / (1 + pool)"), "divides by its input 'pool'"),
        (lambda: Population("a", "x * pool ** n", {"n": -1}), "divides by its input 'pool'"),
        (lambda: Population("a", "x", tau=0), "'a': tau must be .* above 0, not 0"),
        (lambda: Population("a", "x", {"gain": 1}), "'gain', which 'x' does not use"),
        (lambda: Population("a", "x * k", {"k": [1, np.nan]}), "parameter 'k' must be finite"),
        (lambda: Population("a b", "x"), "name must be"),
        (lambda: Projection("a", "b", "x", "divisve"), "unknown role.*'divisive'"),
        (lambda: Projection("a", "b", "x", weight=-1), "weight must be 0 or more"),
        (lambda: Projection("a", "b", "x", "divisive", g.Pyramid(), "max"), "sum for Pyramid"),
        (lambda: g.Window(0), "size must be a whole number"),
        (lambda: g.FilterBank(np.ones((3, 3))), "must have 4 axes"),
        (lambda: one_cell("u", u=excite("xx")), "unknown population 'xx'"),
        (lambda: one_cell("u + v", u=excite("x")), "reads 'v', which no projection"),
        (lambda: one_cell("u", u=excite("x"), w=excite("x")), "unknown input 'w'"),
        (lambda: one_cell("u", u=excite("out")), "a loop that nothing drives"),
        (lambda: one_cell("u", u=[excite("x"), excite("x", g.Window(3))]), "do not fit"),
        (lambda: one_cell("a * b", a=[1, 2], b=[1, 2, 3]), "parameter 'b'.* do not fit"),
        (lambda: one_cell("u", u=excite("x", g.FilterBank(np.ones((1, 2, 1, 1))))), "read 2 chan"),
        (lambda: cell("nll", alpha=g.GaussianWindow(2)), "GaussianWindow weighs them"),
        (lambda: Circuit("c", [SIGNAL], [Population("x", "1")], []), "has 2 named 'x'"),
        (lambda: cell("nll").cut("pool->nl"), "did you mean 'pool->nll.u'"),
        (lambda: cell("nll").reaim("on->magnitude", target="image"), "is an Input"),
        (lambda: get_circuit("ec_llr"), "did you mean 'ec-llr'"),
    ],
)  # fmt: skip
def test_an_invalid_wiring_is_refused_when_declared_with_its_cause(declare, message):
    with pytest.raises(WiringError, match=message):
        declare()


def test_a_circuit_cannot_be_changed_even_through_the_arrays_it_was_given():
    gains = np.array([1.0, 2.0])
    circuit = one_cell("u * k", u=excite("x"), k=gains)
    gains[0] = 9
    for copy in (circuit, pickle.loads(pickle.dumps(circuit))):
        assert copy == one_cell("u * k", u=excite("x"), k=[1, 2]) != copy.scale("x->out", 2)
        with pytest.raises(ValueError, match="read-only"):
            copy.population("out").parameters["k"][0] = 9
        with pytest.raises(dataclasses.FrozenInstanceError):
            copy.name = "other"


def test_an_input_is_excitation_less_inhibition_over_the_divisor():
    field = g.WholeField()
    terms = [excite("x", weight=3), inhibit("x", field, "mean"), divide("x", field, "max")]
    circuit = one_cell("u", u=terms)
    np.testing.assert_allclose(evaluate(circuit, [1, 2, 6])["out"], [[0, 0.5, 2.5]])
    np.testing.assert_allclose(evaluate(circuit.cut("x->out.u#3"), [1, 2, 6])["out"], [[0, 3, 15]])
    np.testing.assert_allclose(evaluate(circuit, [0, -3, 0])["out"], [[1, -8, 1]])


def test_too_small_a_stimulus_is_told_the_least_size():
    with pytest.raises(ImageError, match=r"8x8 is too small .* at least 20x20"):
        evaluate(cell("enll"), np.zeros((8, 8)))
    assert evaluate(cell("enll"), np.zeros((20, 20)))["complex"].shape == (4, 1)


@pytest.mark.parametrize("model", ["ec-llr", "enll", "hmax", "serre2007"])
@pytest.mark.parametrize("level", [0, 0.37, 1])
def test_a_uniform_field_drives_nothing(model, level):
    rates = evaluate(get_circuit(model), np.full((90, 111), float(level)), ["on", "off"])
    assert not rates["on"].any() and not rates["off"].any()


@pytest.mark.parametrize(
    ("text", "trend"),
    [
        ("exp(-d / (2 * s**2))", -1),
        ("1 - sqrt(d) * s", -1),
        ("d * (0 - s) - d", -1),
        ("sigmoid(d)", 1),
        ("s", 0),
        ("d * mixed", None),
        ("d - sqrt(d)", None),
        ("-abs(d - 1)", None),
    ],
)
def test_a_formula_is_called_monotone_only_when_it_is(text, trend):
    assert parse(text).trend("d", {"s": np.array([1, 2]), "mixed": np.array([1, -1])}) == trend
