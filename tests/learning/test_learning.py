import numpy as np
import pytest
from scipy.ndimage import gaussian_filter

from v1circuits import train
from v1circuits.backends.fast import Program, evaluate
from v1circuits.errors import DataError
from v1circuits.learning import configure, fit, selection
from v1circuits.learning.strengths import STRENGTHS
from v1circuits.models import networks

LABELS = np.array(list("abcabc"))


@pytest.fixture(scope="module")
def images():
    noise = np.random.default_rng(0).random((6, 140, 150))
    return [gaussian_filter(image, (0.5 + i % 3, 1)) for i, image in enumerate(noise)]


def test_each_class_learns_eq_2_and_its_null_is_every_other_class(images):
    circuit = fit(configure(networks.saliency_network(), 4), images, LABELS)
    x = [evaluate(circuit, image, ["filter"], dtype=np.float64)["filter"] for image in images]
    for pool, members in (("target_pool", LABELS == "b"), ("null_pool", LABELS != "b")):
        sample = np.hstack([x[i] for i in np.flatnonzero(members)])
        expected = (np.sqrt(np.abs(sample)).sum(axis=1) + 1e-3) / ((sample.shape[1] + 1) / 0.5)
        np.testing.assert_allclose(circuit.population(pool).parameters["a"][1], expected, rtol=3e-3)


@pytest.mark.parametrize("c2", ["limited", "global"])
def test_each_prototype_matches_the_image_and_class_that_it_came_from(images, c2):
    circuit = fit(configure(networks.saliency_network(), 24, c2), images, LABELS)
    features = np.array([Program(circuit).features(image) for image in images])
    prototypes = circuit.projection("c1->s2").geometry
    assert features.max(axis=0).min() > 0.999
    np.testing.assert_array_equal(features.argmax(axis=0) % 3, prototypes.groups)
    assert np.bincount(prototypes.groups).tolist() == [8, 8, 8]
    assert np.unique(prototypes.sizes, return_counts=True)[1].tolist() == [6, 6, 6, 6]


def test_the_rbf_width_follows_the_layers_scale(images):
    plain = configure(networks.hmax(), 8)
    louder = plain.scale("s1->c1", 1000)
    first, second = (Program(fit(c, images[:5])).features(images[5]) for c in (plain, louder))
    np.testing.assert_allclose(first, second, rtol=1e-3)


def test_selection_keeps_some_candidates_unchanged(images):
    circuit = configure(networks.hmax(select=True), 10)
    candidates = fit(circuit.replace(learning=circuit.learning[:1]), images, LABELS)
    every, kept = (
        Program(c).features(images[0][::-1]) for c in (candidates, fit(circuit, images, LABELS))
    )
    assert (len(every), len(kept)) == (29, 10) and np.isin(kept, every).all()


def test_the_strength_after_selection_is_chosen_on_all_the_candidates(images):
    circuit = configure(networks.hmax(select=True), 10)
    selected = train(images, LABELS, circuit, attention=False)
    every = train(images, LABELS, circuit.replace(learning=circuit.learning[:1]), attention=False)
    assert selected.readout.strength == pytest.approx(every.readout.strength * 29 / 10)
    # Its features are fixed for other images, whose held-out scores are then fair.
    again = train(images, LABELS[::-1], selected.circuit, attention=False)
    assert again.readout.strength in STRENGTHS


def test_selection_holds_copies_and_groups_out_together(images, monkeypatch):
    held, fit_readout = [], selection.fit_readout
    monkeypatch.setattr(
        selection, "fit_readout", lambda *a, **k: held.append(k["groups"]) or fit_readout(*a, **k)
    )
    circuit = configure(networks.hmax(select=True), 4)
    train([*images, images[0]], [*LABELS, "a"], circuit, attention=False, calibrate=False)
    train(images, LABELS, circuit, groups=[0, 0, 0, 1, 1, 1], attention=False, calibrate=False)
    assert [len(set(keys)) for keys in (held[0], held[-1])] == [6, 2]


def test_inhibition_silences_orientations_below_the_midpoint(images):
    rates = evaluate(networks.hmax(inhibition=True), images[0], ["c1_pooled", "c1"])
    before = rates["c1_pooled"]
    level = (before.min(axis=0) + before.max(axis=0)) / 2
    np.testing.assert_array_equal(rates["c1"], np.where(before >= level, before, 0))


@pytest.mark.parametrize(
    ("labels", "message"), [(None, "needs labelled"), (["a"] * 6, "two classes")]
)
def test_a_top_down_model_needs_classes(images, labels, message):
    with pytest.raises(DataError, match=message):
        fit(networks.saliency_network(), images, labels)
