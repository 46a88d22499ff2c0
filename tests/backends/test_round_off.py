"""Round-off is never taken for signal, and faint contrast is never taken for round-off."""

import numpy as np
import pytest
from scipy.signal import correlate2d

import v1circuits as vc
from v1circuits.backends.guards import guards_of
from v1circuits.errors import V1CircuitsError
from v1circuits.geometry import AcrossChannels, FilterBank, GaussianWindow, Margins, Pyramid, Window
from v1circuits.models.catalogue import CIRCUITS

BACKENDS = ["brian2", "numpy", "fast", "torch"]
GABORS = vc.gabor_bank()
LEVEL = 1 / 65535


def wired(front: str = "gabor", cell: str = "x**2", pool: str | None = "e", weights=GABORS):
    """A front end, a cell, and that cell divided by its pool."""
    wiring, x = vc.Wiring("mine", vc.Input("image")), vc.excite("image", FilterBank(weights))
    centre, surround = GaussianWindow(1), GaussianWindow(2)
    if front == "pyramid":
        wiring.add("pyramid", "x", x=vc.excite("image", Pyramid(2, 1.2)))
        x = vc.excite("pyramid", FilterBank(weights, padding="mirror"))
    elif front == "two projections":
        x = [vc.excite("image", centre), vc.inhibit("image", surround)]
    elif front == "counted":
        nine = vc.inhibit("image", Window(3, padding="same"), "mean", 9)
        x = [vc.excite("image", weight=9), nine]
    elif front == "a formula":
        parts = {"c": vc.excite("image", centre), "s": vc.excite("image", surround)}
        x = vc.excite(wiring.add("opponent", "c - s", **parts))
    elif front == "less grey":
        x = vc.excite(wiring.add("contrast", "x - 0.5", x=vc.excite("image", surround)))
    wiring.add("cell", cell, x=x)
    if pool:
        region = AcrossChannels() if front in ("gabor", "pyramid") else Window(3, padding="same")
        wiring.add("pool", pool, e=vc.excite("cell", region, "mean"))
        wiring.add("ratio", "e", e=[vc.excite("cell"), vc.divide("pool")])
    return wiring.circuit()


def rates(circuit, image, backend, **options):
    (output,) = circuit.outputs
    return vc.sweep(circuit, [image], [output], backend, **options)[output][0]


def exact_ratio(levels: np.ndarray) -> np.ndarray:
    """From whole numbers, less one of them, so that a uniform part gives exactly 0."""
    energy = np.array([correlate2d(levels - levels[0, 0], w[0], "valid") for w in GABORS]) ** 2
    pool = energy.mean(axis=0)
    return (energy / np.where(pool == 0, 1, pool)).ravel()


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize(
    "front", ["gabor", "pyramid", "two projections", "counted", "a formula", "less grey"]
)
def test_a_pool_with_no_constant_is_silent_on_a_blank(front, backend):
    grey = 0.5 if front == "less grey" else 0.3
    assert not rates(wired(front), np.full((14, 15), grey), backend).any()


@pytest.mark.parametrize("backend", BACKENDS[1:])
@pytest.mark.parametrize(
    ("cell", "pool", "expected"),
    [
        ("abs(x) ** 0.5", None, 0),
        ("sqrt(rectify(x))", None, 0),
        ("step(x)", None, 1),
        ("log(abs(x) + 1e-9)", None, np.log(1e-9)),
        ("x**2", "e + 1e-12", 0),
        ("abs(x)", "e + 1e-7", 0),
    ],
)
def test_other_amplifiers_see_exactly_0(cell, pool, expected, backend):
    found = rates(wired("pyramid", cell, pool), np.full((30, 31), 0.7), backend)
    np.testing.assert_allclose(found, expected, rtol=1e-6)


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("grey", [300, 32768, 65534])
def test_a_bar_of_one_level_in_16_bits_is_seen_and_the_field_beside_it_is_not(grey, backend):
    levels = np.full((11, 30), grey)
    levels[:, 20:23] += 1
    expected = exact_ratio(levels)
    assert expected.max() > 3 and (expected == 0).mean() > 0.4
    found = rates(wired(), levels.astype(np.uint16), backend)
    np.testing.assert_allclose(found, expected, atol=0.02)
    assert not found[expected == 0].any()


@pytest.mark.parametrize("backend", BACKENDS)
def test_filters_that_are_orthogonal_to_a_grating_or_a_ramp_are_silent(backend):
    x = np.arange(24) + np.zeros((11, 1))
    odd_and_horizontal = vc.gabor_bank(phase=90)[:1]
    grating = 0.5 + 0.4 * np.sin(1.1 * x)
    assert not rates(wired(weights=odd_and_horizontal), grating, backend).any()
    assert not rates(wired(), (40 + 7 * x).astype(np.uint8), backend).any()


@pytest.mark.parametrize("backend", BACKENDS[1:])
def test_backends_agree_where_a_patch_fades_into_the_field(backend):
    y, x = np.indices((15, 60)) - 7
    patch = 0.5 + 0.5 * np.exp(-(x**2 + y**2) / 72) * np.cos(x + 0.3 * y)
    expected = rates(wired(), patch, "brian2")
    assert 0.1 < (expected == 0).mean() < 0.6
    np.testing.assert_allclose(rates(wired(), patch, backend), expected, atol=1e-5)


def test_a_second_filter_on_a_uniform_texture_is_silent():
    wiring = vc.Wiring("second-order", vc.Input("image"))
    wiring.add("energy", "x**2", x=vc.excite("image", FilterBank(GABORS[2:3])))
    wiring.add("second", "x**2", x=vc.excite("energy", FilterBank(vc.gabor_bank(1, 7, phase=90))))
    wiring.add("pool", "e", e=vc.excite("second", Window(3, padding="same"), "mean"))
    wiring.add("ratio", "e", e=[vc.excite("second"), vc.divide("pool")])
    grating = 0.5 + 0.4 * np.sin(1.1 * np.arange(24) + np.zeros((20, 1)))
    assert not rates(wiring.circuit(), grating, "fast").any()


def test_what_follows_a_guard_is_still_fused_and_equals_plain_evaluation():
    wiring = vc.Wiring("copies", wired("pyramid", "x", None))
    wiring.add("root", "sqrt(gain * abs(x))", x=vc.excite("cell"), gain=np.repeat([1, 2, 3], 4))
    wiring.add("c1", "x", x=vc.excite("root", Window(10, 5), "max"))
    circuit, image = wiring.circuit(), np.full((90, 90), 0.3)
    image[60:, 60:] = np.random.default_rng(0).random((30, 30))
    assert "root" in vc.schedule(circuit).fused and "float64" in str(vc.schedule(circuit))
    expected = rates(circuit, image, "numpy")
    assert 0 < (expected == 0).mean() < 1
    np.testing.assert_allclose(rates(circuit, image, "fast"), expected, rtol=1e-4)


@pytest.mark.parametrize("backend", BACKENDS)
def test_a_time_course_stays_at_0_where_the_field_is_uniform(backend):
    image = np.full((11, 26), 0.3)
    image[:, 20:23] = 0.9
    wiring = vc.Wiring("late", vc.Input("image"))
    wiring.add("retina", "x", x=vc.excite("image"), tau=3)
    wiring.add("root", "abs(x) ** 0.5", x=vc.excite("retina", FilterBank(GABORS)))
    found = vc.sweep(wiring.circuit(), [image], ["root"], backend, duration=40, sample=10)
    # The filter rises as 1 - exp(-t / 3), and the root follows that with a tau of 10 ms.
    final = np.sqrt(np.abs([correlate2d(image - 0.3, w[0], "valid") for w in GABORS])).ravel()
    t = np.linspace(0, found.time, 20001)
    course = np.trapezoid(np.sqrt(-np.expm1(-t / 3)) * np.exp((t - t[-1]) / 10) / 10, t, axis=0)
    np.testing.assert_allclose(found["root"][0], np.outer(course, final), atol=1e-3)
    assert not found["root"][0][:, final == 0].any()


@pytest.mark.parametrize("backend", BACKENDS[:3])
def test_a_loop_settles_on_a_difference_that_vanishes(backend):
    wiring = vc.Wiring("predictive", vc.Input("x", "signal"))
    wiring.add("error", "x", x=[vc.excite("x"), vc.inhibit("prediction")], tau=2)
    wiring.add("prediction", "p + e", p=vc.excite("prediction"), e=vc.excite("error"))
    wiring.add("surprise", "abs(e) ** 0.5", e=vc.excite("error"))
    circuit = wiring.circuit()
    assert set(guards_of(circuit)) == {"error"}
    found = vc.simulate(circuit, [0.3, 0.7], backend)
    np.testing.assert_allclose(found["prediction"].ravel(), [0.3, 0.7], rtol=1e-6)
    assert found["surprise"].max() < 1e-4


def test_a_module_is_silent_on_a_blank_and_keeps_the_slope_of_its_filters():
    torch = pytest.importorskip("torch")

    images = torch.full((2, 1, 11, 11), 0.3, requires_grad=True)
    found = vc.to_torch(wired())(images)
    assert found.dtype == torch.float32 and not found.any()
    wiring = vc.Wiring("both", wired(cell="x", pool=None))
    wiring.add("root", "abs(x) ** 0.5", x=vc.excite("cell"))
    linear = vc.to_torch(wiring.circuit(), "cell")(images)
    linear[0, 1].backward()
    assert not linear.any()
    np.testing.assert_allclose(images.grad[0], GABORS[1], atol=1e-7)


def test_only_the_sums_that_are_amplified_are_guarded():
    assert set(guards_of(wired("pyramid"))) == {"cell"}
    assert set(guards_of(wired("a formula"))) == {"opponent"}
    for cell, pool in ("x**2", "e + 0.01"), ("sqrt(x**2)", None), ("tanh(10 * x)", None):
        assert not guards_of(wired(cell=cell, pool=pool))


@pytest.mark.parametrize("name", [*CIRCUITS, "multipath@1", "multipath@2", "serre2007@1", "itti@1"])
def test_no_shipped_circuit_pays_for_a_guard(name):
    assert not guards_of(vc.get_circuit(name))


@pytest.mark.parametrize("prior", [0.5, 0.3])
@pytest.mark.parametrize("name", ["information", "complex"])
def test_information_keeps_its_digits_when_the_two_scales_nearly_agree(name, prior):
    circuit = vc.cell("mi", alpha_target=np.repeat([0.01001, 0.0101, 0.04], 4), prior=prior)
    image = np.random.default_rng(0).uniform(0.4, 0.5, (100, 100))
    found, expected = (
        vc.sweep(circuit, [image], [name], backend)[name].reshape(12, -1)
        for backend in ("fast", "numpy")
    )
    assert (np.abs(found - expected).max(axis=1) < 2e-3 * expected.max(axis=1)).all()


@pytest.mark.parametrize("encoding", ["grey", "rgb-area", "lab-area"])
def test_a_uniform_picture_is_still_uniform_when_it_is_scaled(encoding):
    for shape, grey in ((50, 77, 3), 0.3), ((333, 251, 3), 0.02):
        encoded = vc.Input("image", encoding, 90).encode(np.full(shape, grey))
        assert not np.ptp(encoded, axis=(1, 2)).any()


@pytest.mark.parametrize("backend", ["numpy", "fast"])
def test_the_onset_of_a_pool_with_no_constant_is_an_error(backend):
    """Its pool lags the cells that it divides, so the quotient starts as 1 / t."""
    grating = 0.5 + 0.3 * np.sin(np.arange(11) + np.zeros((11, 1)))
    with pytest.raises(V1CircuitsError, match="divides by a rate that reaches 0"):
        vc.simulate(wired(), grating, backend, duration=5)


@pytest.mark.parametrize("backend", BACKENDS)
def test_a_signal_keeps_the_digits_of_float64(backend):
    wiring = vc.Wiring("deviation", vc.Input("x", "signal"))
    x = [vc.excite("x"), vc.inhibit("x", Window(3, padding="same"), "mean")]
    wiring.add("root", "abs(x) ** 0.5", x=x)
    found = rates(wiring.circuit(), [0.1, 0.1, 0.1, 0.1, 0.1 + 3e-10], backend)
    np.testing.assert_allclose(found, [0, 0, 0, 1e-5, 1.5**0.5 * 1e-5], rtol=1e-5)


def normalized(wiring: vc.Wiring, name: str):
    wiring.add("energy", "x**2", x=vc.excite(name))
    wiring.add("pool", "sqrt(e)", e=vc.excite("energy", Window(3, padding="same"), "mean"))
    wiring.add("ratio", "x", x=[vc.excite(name), vc.divide("pool")])
    return wiring.circuit()


def everywhere(circuit, levels: np.ndarray, top: int):
    """The output on each backend, in `extract` and in a module."""
    torch = pytest.importorskip("torch")
    image = (levels / top).astype(np.float32)
    yield from (rates(circuit, image, backend) for backend in BACKENDS)
    yield vc.extract(circuit, [image], grid="native", n_jobs=None)[0]
    yield vc.to_torch(circuit)(torch.tensor(image)[None, None])[0].numpy()


def patches(levels: np.ndarray, side: int) -> np.ndarray:
    return np.lib.stride_tricks.sliding_window_view(levels, (side, side))


@pytest.mark.parametrize(
    ("formula", "reduction"), [("x - 1", "mean"), ("log(x)", "mean"), ("x - 1 / 49", "sum")]
)
def test_weber_contrast_is_0_where_the_field_is_uniform(formula, reduction):
    wiring = vc.Wiring("weber", vc.Input("image"))
    wiring.add("light", "x", x=vc.excite("image", Window(7), reduction))
    wiring.add("weber", formula, x=[vc.excite("image", Margins(-3, -3)), vc.divide("light")])
    levels = np.full((7, 26), 187)
    levels[3, 19] += 1
    contrast = (49 * levels[3, 3:-3] - patches(levels, 7).sum(axis=(2, 3))[0]).astype(float)
    pool = np.convolve(contrast**2, [1, 1, 1], "same") / np.convolve([1] * 20, [1, 1, 1], "same")
    expected = contrast / np.sqrt(np.where(pool == 0, 1, pool))
    for found in everywhere(normalized(wiring, "weber"), levels, 255):
        np.testing.assert_allclose(found, expected, rtol=0.02)


@pytest.mark.parametrize("cell", ["1 - exp(-x**2)", "sqrt(x**2 + 0.01) - 0.1", "log(1 + x**2)"])
def test_a_cell_that_takes_its_own_rest_away_keeps_faint_contrast(cell):
    levels = np.full((11, 30), 30000)
    levels[:, 20:23] += 4
    for found in everywhere(wired(cell=cell), levels, 65535):
        np.testing.assert_allclose(found, exact_ratio(levels), atol=0.02)


@pytest.mark.parametrize(("top", "mean"), [(255, ("sum", 1 / 225)), (65535, ("mean", 1))])
def test_a_variance_of_one_level_is_kept_and_that_of_a_uniform_field_is_0(top, mean):
    wiring, window = vc.Wiring("deviation", vc.Input("image")), Window(15)
    wiring.add("square", "x**2", x=vc.excite("image"))
    moments = {"a": vc.excite("square", window, *mean), "b": vc.excite("image", window, *mean)}
    wiring.add("deviation", "sqrt(a - b**2)", **moments)
    levels = np.full((15, 22), top - top // 16)
    levels[7, 18] += 1
    expected = patches(levels, 15).std(axis=(2, 3)).ravel() / top
    for found in everywhere(wiring.circuit(), levels, top):
        np.testing.assert_allclose(found, expected, rtol=0.01)


@pytest.mark.parametrize("sigma", [np.inf, 3])
def test_a_variance_through_a_filter_in_float32_keeps_a_dot_of_one_level(sigma):
    weights = np.exp(-((np.indices((15, 15)) - 7) ** 2).sum(axis=0) / (2 * sigma**2))
    weights /= weights.sum()
    mean = FilterBank(weights[None, None].astype(np.float32))
    assert np.array_equal(mean.replace().weights, mean.weights)
    wiring = vc.Wiring("deviation", vc.Input("image"))
    wiring.add("square", "x**2", x=vc.excite("image"))
    moments = {"a": vc.excite("square", mean), "b": vc.excite("image", mean)}
    wiring.add("deviation", "sqrt(a - b**2)", **moments)
    levels = np.full((15, 22), 240)
    levels[7, 18] += 1
    share = correlate2d(levels - 240, weights, "valid").ravel()
    for found in everywhere(wiring.circuit(), levels, 255):
        np.testing.assert_allclose(found, np.sqrt(share * (1 - share)) / 255, rtol=0.01)


@pytest.mark.parametrize("in_formula", [False, True])
def test_mirror_images_both_win_where_they_tie(in_formula):
    wiring = vc.Wiring("winner", wired(pool=None, weights=GABORS[1::2]))
    wiring.add("best", "x", x=vc.excite("cell", AcrossChannels(), "max"))
    if in_formula:
        wiring.add("won", "step(a - b)", a=vc.excite("cell"), b=vc.excite("best"))
    else:
        wiring.add("won", "step(x)", x=[vc.excite("cell"), vc.inhibit("best")])
    bars = np.tile(np.random.default_rng(0).integers(0, 256, 40), (11, 1))
    for found in everywhere(wiring.circuit(), bars, 255):
        assert found.all()


def test_a_sum_less_its_count_in_a_formula_is_0_on_a_blank():
    wiring = vc.Wiring("counted", vc.Input("image"))
    parts = {"s": vc.excite("image", Window(7)), "c": vc.excite("image", Margins(-3, -3))}
    wiring.add("root", "abs(s - 49 * c) ** 0.5", **parts)
    for found in everywhere(wiring.circuit(), np.full((9, 9), 187), 255):
        assert not found.any()


@pytest.mark.parametrize("backend", ["brian2", "numpy", "fast", "torch"])
@pytest.mark.parametrize(("size", "duration"), [(3, None), (3, 2), (40_000, None)])
def test_a_step_hides_no_nan(backend, size, duration):
    wiring = vc.Wiring("gate", vc.Input("s", "signal"))
    wiring.add("gate", "step(log(x))", x=vc.excite("s"))
    wiring.add("out", "2 * x", x=vc.excite("gate"))
    signal = np.resize([2.0, 0.5, 0.0], size)
    found = vc.simulate(wiring.circuit(), signal, backend, "out", duration, blank="first")["out"]
    np.testing.assert_array_equal(found.ravel()[:3], [2, 0, 0])
    with pytest.raises(vc.V1CircuitsError, match=r"NaN|domain"):
        vc.simulate(wiring.circuit(), -signal, backend, "out", duration, blank="first")
