import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

import v1circuits as vc
from v1circuits.backends.fast import Program
from v1circuits.core.layout import Layout
from v1circuits.errors import WiringError
from v1circuits.geometry import Border, Grid, Mirror, Pyramid, Repeat, SoftGrid, WholeField
from v1circuits.learning import LearnPathways, Pathway, configure, fit
from v1circuits.learning.competition import compete, decorrelate, expect
from v1circuits.models.multipath import multipath
from v1circuits.spec.wiring import Wiring, excite


def reduced(colour=True, size=20, **changes):
    """The same wiring, with a small retina, few prototypes and few components."""
    circuit = multipath(colour, size=size, prototypes=16)
    (rule,) = circuit.learning
    pathways = [pathway.replace(depth=4, magnitudes=2, **changes) for pathway in rule.pathways]
    return circuit.replace(learning=rule.replace(pathways=pathways))


@pytest.fixture(scope="module")
def crops():
    from sklearn.datasets import load_sample_image

    china = load_sample_image("china.jpg")
    return [china[y : y + 60, x : x + 80] for y in (120, 240) for x in (60, 180, 300)]


@pytest.fixture(scope="module")
def fitted(crops):
    return fit(reduced(), crops[1:])


def test_a_reduced_copy_gives_the_same_c2_in_brian2(fitted, crops):
    fast = Program(fitted)(crops[0])
    simulated = vc.simulate(fitted, crops[0], backend="brian2", record=fitted.outputs)
    assert len(fast) == 4
    for name, rates in fast.items():
        assert rates.std() > 0.05
        np.testing.assert_allclose(simulated.flat(name), rates, atol=1e-3)


def test_the_tuned_path_equals_plain_evaluation(fitted, crops):
    plain = Program(fitted, dtype=np.float64).features(crops[0])
    np.testing.assert_allclose(Program(fitted).features(crops[0]), plain, atol=1e-3)


def test_s2_is_fused_in_every_pathway(fitted):
    for output in fitted.outputs:
        assert output.replace("_c2", "_s2") in vc.schedule(fitted).fused


def test_it_tells_apart_colours_of_one_luminance_and_its_grey_copy_cannot():
    stripes = np.indices((30, 30))[1, ..., None] // 5 % 2
    red, green = np.array([0.5 + 0.587 / 2, 0.5 - 0.299 / 2, 0.5]), np.full(3, 0.5)
    pictures = [np.where(stripes, red, green), np.where(stripes, red, green).swapaxes(0, 1)]
    training = list(np.random.default_rng(0).random((3, 30, 30, 3)))
    colour, grey = (Program(fit(reduced(c), training)) for c in (True, False))
    assert np.abs(np.subtract(*map(colour.features, pictures))).max() > 0.3
    assert np.abs(np.subtract(*map(grey.features, pictures))).max() < 0.02


@pytest.mark.parametrize("shape", [(1, 1), (3, 290), (290, 3), (50, 70, 3)])
def test_any_shape_gives_as_many_finite_features(shape, crops):
    program = Program(fit(reduced(size=200), crops[:1]))
    features = program.features(np.random.default_rng(0).random(shape))
    assert features.shape == (16 * 6 * 9,) and np.isfinite(features).all()


def test_a_grating_that_fills_the_image_is_not_taken_for_noise(fitted):
    grating = 0.5 + 0.4 * np.sin(np.indices((20, 20))[1] * 1.2)
    assert all(rates.std() > 0.05 for rates in Program(fitted)(grating).values())


def test_noise_round_an_object_moves_c2_less_for_its_saliency_and_noise_floor(crops):
    clean = np.full((120, 120, 3), 0.5)
    clean[30:90, 30:90] = crops[0][:, :60] / 255
    noisy = (clean + np.random.default_rng(0).normal(0, 0.05, (120, 120, 1))).clip(0, 1)
    moves = []
    for changes in {"salient": False, "noise": 0}, {"salient": True, "noise": 0}, {}:
        program = Program(fit(reduced(size=120, **changes), crops), ["shape_c2"])
        moves.append(np.linalg.norm(program.features(noisy) - program.features(clean)))
    assert moves[0] > moves[1] > moves[2]


def test_the_retina_follows_small_images_unless_its_size_is_given():
    small = list(np.random.default_rng(0).random((2, 32, 32)))
    sizes = [fit(reduced(size=size), small).inputs[0].size for size in (None, 100)]
    assert sizes == [128, 100]


def test_a_prototype_expects_the_signals_that_open_its_gate_and_their_mirror_images():
    matches, signals = np.array([[1, 0.5], [0, 1]]), np.array([[3.0, 0], [0, -4]])
    patterns = expect(matches, 0.6, signals, np.array([1, -1]))
    np.testing.assert_allclose(patterns, [[0.6, 0.8], [0.6, -0.8]])


def test_blank_training_images_give_finite_weights(crops):
    assert np.isfinite(Program(fit(reduced(), [np.zeros((9, 9))])).features(crops[0])).all()


def test_the_retina_keeps_the_shape_and_fixes_the_area(tmp_path):
    Image.new("RGB", (400, 100)).save(tmp_path / "wide.png")
    assert multipath().encode(tmp_path / "wide.png")["image"].shape == (3, 100, 400)
    assert multipath(colour=False).encode(np.zeros((8, 2)))["image"].shape == (1, 400, 100)


def test_it_is_the_default_for_training_and_survives_saving(class_folder, make_classes, tmp_path):
    classifier = vc.train(class_folder, n_prototypes=8, attention=False)
    assert classifier.circuit.name == "multipath"
    classifier.save(tmp_path / "model")
    unseen = sorted(make_classes(tmp_path / "new", count=2, seed=1).glob("*/*"))
    assert list(vc.load_model(tmp_path / "model").predict(unseen)) == [
        path.parent.name for path in unseen
    ]


def test_the_rule_adds_what_it_declares_and_shares_out_the_prototypes(crops):
    circuit = configure(reduced(), n_prototypes=20)
    learned = fit(circuit, crops[:2])
    assert learned.names == circuit.names + circuit.learning[0].adds()
    assert learned.channels["shape_gate"] == learned.channels["surface_gate"] == 6


def test_one_seed_gives_one_circuit_on_any_number_of_threads(crops):
    one, two = (fit(reduced(), crops, seed=3, n_jobs=n) for n in (1, 2))
    assert one == two != fit(reduced(), crops, seed=4)


def test_components_are_those_of_pca_on_the_patches_and_their_mirror_images():
    from sklearn.decomposition import PCA

    rng = np.random.default_rng(0)
    patches, mirrored = rng.random((500, 6)) @ rng.random((6, 6)), np.array([2, 1, 0, 5, 4, 3])
    filters, mean, signs = decorrelate(patches, mirrored, 4, power=0.5, floor=1e-12)
    both = np.vstack([patches, patches[:, mirrored]])
    expected = PCA(4, whiten=True).fit_transform(both) / 2
    responses = both @ filters.T - mean
    np.testing.assert_allclose(np.abs(responses), np.abs(expected), rtol=1e-3, atol=1e-9)
    np.testing.assert_allclose(responses[500:], responses[:500] * signs, atol=1e-9)


def test_competition_finds_a_cluster_and_its_mirror_image():
    rng = np.random.default_rng(0)
    samples = rng.normal([0.6, 0.8], 0.1, (2000, 2))
    prototypes = compete(samples, np.array([1, -1]), 1, rng)
    np.testing.assert_allclose(prototypes, [[0.6, 0.8], [0.6, -0.8]], atol=0.01)


SHAPES = st.tuples(st.integers(2, 14), st.integers(2, 14))
GRIDS = st.builds(SoftGrid, st.integers(1, 5), st.floats(0.2, 1.5))


@given(
    GRIDS
    | st.builds(Border, st.integers(0, 2))
    | st.builds(Repeat, st.integers(1, 3))
    | st.just(Mirror([1, 2, 0], [1, -1, -1])),
    SHAPES,
)
def test_synapses_and_array_operation_agree(geometry, shape):
    source = Pyramid(2, 2).layout(Layout.of_input((3, *shape)))
    target = geometry.layout(source)
    rates = np.random.default_rng(0).normal(size=(3, source.positions))
    post, pre, weight, _ = geometry.synapses(source, np.arange(target.size))
    expected = np.bincount(post, weight * rates.ravel()[pre], target.size)
    np.testing.assert_allclose(geometry.apply(rates, source, "sum").ravel(), expected, atol=1e-12)
    counts = np.bincount(post, minlength=target.size).reshape(target.channels, -1)
    assert (counts == geometry.fan_in(source)).all()


@given(GRIDS, SHAPES)
def test_a_soft_grid_shares_out_each_source_exactly_once(grid, shape):
    source = Layout.of_input((1, *shape))
    _, pre, weight, _ = grid.synapses(source, np.arange(grid.size**2))
    np.testing.assert_allclose(np.bincount(pre, weight, source.size), 1)


def test_a_focused_grid_weighs_each_source_by_its_distance_from_the_centre():
    source = Layout.of_input((1, 1, 4))
    _, pre, weight, _ = SoftGrid(2, focus=1).synapses(source, np.arange(4))
    expected = np.exp(-(np.array([-0.75, -0.25, 0.25, 0.75]) ** 2))
    np.testing.assert_allclose(np.bincount(pre, weight), expected)


@settings(max_examples=30)
@given(
    st.tuples(GRIDS, st.just("sum"))
    | st.tuples(st.sampled_from([Grid((1, 2)), WholeField()]), st.sampled_from(["sum", "mean"])),
    st.integers(1, 20),
    SHAPES,
    st.booleans(),
)
def test_fused_products_equal_plain_ones(pool, depth, shape, one_gate_for_all):
    wiring = Wiring("gated", vc.Input("g", "signal", None, 3), vc.Input("x", "signal", None, depth))
    wiring.add("product", "x * g", g=excite("g", Repeat(depth)), x=excite("x"))
    wiring.add("pooled", "x", x=excite("product", *pool))
    circuit, rng = wiring.circuit(), np.random.default_rng(0)
    gates = rng.integers(-1, 3, (3, 1, 1) if one_gate_for_all else (3, *shape))
    stimulus = {"g": gates, "x": rng.normal(size=(depth, *shape))}
    assert vc.schedule(circuit, stimulus).fused == ("product",)
    plain = Program(circuit, dtype=np.float64).features(stimulus)
    np.testing.assert_allclose(Program(circuit).features(stimulus), plain, atol=1e-4)


@pytest.mark.parametrize(
    "edit",
    [
        lambda circuit: circuit.lesion("shape_gate"),
        lambda circuit: circuit.lesion("shape_s2"),
        lambda circuit: circuit.with_population("shape_s2", formula="g + x"),
        lambda circuit: circuit.with_projection("shape_gate->shape_s2", role="inhibitory"),
        lambda circuit: circuit.reaim("shape_gate->shape_s2", source="shape_match"),
    ],
)
def test_an_edited_wiring_changes_the_tuned_path_as_it_does_the_plain_one(edit, fitted, crops):
    tuned, plain, intact = (
        Program(circuit, ["shape_c2"], tuned=tuned).features(crops[0])
        for circuit, tuned in [(edit(fitted), True), (edit(fitted), False), (fitted, True)]
    )
    np.testing.assert_allclose(tuned, plain, atol=1e-3)
    assert np.abs(tuned - intact).max() > 0.05


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: Pathway("p", "c1", (1, 2, 0)), "partners must be channel numbers"),
        (lambda: Pathway("p", "c1", (0,), inhibition=2), "inhibition must be from 0 to 1"),
        (lambda: Pathway("p", "c1", (0,), noise=1), "noise must be 0, or above it if salient"),
        (lambda: SoftGrid(3, focus=-1), "focus must be from 0 to 10"),
        (lambda: LearnPathways([Pathway("p", "c1", (0,))] * 2), "of different names"),
        (lambda: fit(reduced(partners=(0,)), [np.zeros((9, 9))]), "partners must be 16 numbers"),
        (lambda: Mirror([0, 0], [1, 1]), "each channel's number, once"),
        (lambda: Mirror([1, 0], [1, 0]), "signs must be 1 or -1"),
        (lambda: SoftGrid(3, span=0), "span must be"),
    ],
)
def test_a_wrong_setting_is_named(make, message):
    with pytest.raises(WiringError, match=message):
        make()
