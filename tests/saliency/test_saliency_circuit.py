import numpy as np
import plain_saliency as plain
import pytest
from sklearn.datasets import load_sample_image

import v1circuits as vc
from v1circuits.backends.fast import evaluate
from v1circuits.core.layout import Layout
from v1circuits.geometry import Neighbours, Pyramid
from v1circuits.models.catalogue import get_circuit
from v1circuits.models.resemblance import local_resemblance
from v1circuits.saliency import self_resemblance


@pytest.fixture(scope="module")
def photo():
    return load_sample_image("china.jpg")


@pytest.mark.parametrize(("size", "margin"), [(1, 4), (3, 0), (2, 1), (1, -1), (3, -1)])
def test_neighbours_synapses_and_array_operation_agree(size, margin):
    geometry, source = Neighbours(size, margin), Pyramid(2, 1.5).layout(Layout.of_input((2, 9, 12)))
    rates = np.random.default_rng(0).random((source.channels, source.positions))
    synapses = geometry.synapses(source, np.arange(geometry.layout(source).size))
    carried = np.bincount(synapses.post, synapses.weight * rates.ravel()[synapses.pre])
    np.testing.assert_array_equal(carried, geometry.apply(rates, source, "sum").ravel())


@pytest.mark.parametrize(("patch", "surround"), [(9, 7), (3, 5), (1, 3)])
def test_the_circuit_computes_self_resemblance_on_the_fast_path(photo, patch, surround):
    grey = photo[100:112, 100:117, 1]
    circuit = local_resemblance(patch, surround, size=None)
    expected = self_resemblance(plain.stretch(grey * 1.0), patch=patch, surround=surround)
    for tuned in (True, False):
        result = evaluate(circuit, grey, ["saliency"], tuned=tuned)["saliency"]
        np.testing.assert_allclose(result.reshape(grey.shape), expected, rtol=1e-3)


def test_the_circuit_settles_to_the_definition_in_brian2():
    kernels = plain.still_kernels(np.random.default_rng(0).random((6, 7, 3)) / 4, "released")
    circuit = local_resemblance(patch=3, surround=5, channels=27)
    responses = vc.simulate(circuit, kernels.transpose(2, 0, 1), backend="brian2")
    expected = plain.local(kernels, 3, (5, 5), 0.07)
    np.testing.assert_allclose(np.reshape(responses["saliency"], (6, 7)), expected, rtol=1e-6)


@pytest.mark.parametrize(
    "edit",
    [
        lambda circuit: circuit.scale("centre->match", 0.99),
        lambda circuit: circuit.with_population("match", formula="minimum(p, q) * q"),
        lambda circuit: circuit.cut("likeness->saliency"),
    ],
)
def test_rewiring_changes_the_fused_and_the_plain_result_alike(photo, edit):
    shipped = local_resemblance(3, 3, size=10)
    before, fused, unfused = (
        evaluate(circuit, photo, ["saliency"], tuned=tuned)["saliency"]
        for circuit, tuned in [(shipped, True), (edit(shipped), True), (edit(shipped), False)]
    )
    np.testing.assert_allclose(fused, unfused, rtol=1e-3)
    assert not np.allclose(fused, before, rtol=0.1)


@pytest.mark.parametrize("model", ["self-resemblance", "itti"])
def test_a_gated_first_layer_is_silent_without_contrast_or_without_its_gate(photo, model):
    circuit = get_circuit(model)
    assert evaluate(circuit, photo, ["c1"])["c1"].mean() > 0.01
    assert not evaluate(circuit, np.full((60, 80), 0.4), ["c1"])["c1"].any()
    assert not evaluate(circuit.lesion("gate"), photo, ["c1"])["c1"].any()
