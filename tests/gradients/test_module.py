"""`to_torch` gives the circuit's own rates, and gradients that differences confirm."""

import copy
import io

import numpy as np
import pytest

import v1circuits as vc
from v1circuits import geometry as g
from v1circuits.errors import ImageError, WiringError
from v1circuits.models.catalogue import CIRCUITS
from v1circuits.models.multipath import multipath
from v1circuits.spec.numbers import Numbers

torch = pytest.importorskip("torch")

RNG = np.random.default_rng(0)
IMAGES = RNG.random((4, 40, 52, 3))


def batch(images, dtype=torch.float32):
    return torch.tensor(np.moveaxis(images, -1, 1), dtype=dtype)


@pytest.fixture(scope="module")
def circuits(small_model):
    def fitted(circuit):
        return vc.learning.fit(circuit, IMAGES, [0, 1, 2, 2])

    hmax = vc.get_circuit("hmax").with_projection("image->pyramid", geometry=g.Pyramid(3))
    rule = hmax.learning[0].replace(count=10, sizes=(1, 3), c2="global")
    return {
        "v1": vc.v1(4),
        "ec-llr": fitted(small_model),
        "hmax": fitted(hmax.replace(inputs=[vc.Input(size=32)], learning=rule)),
        "multipath": fitted(multipath(size=32, prototypes=96)),
    }


NAMES = ["v1", "ec-llr", "hmax", "multipath"]


@pytest.mark.parametrize("name", NAMES)
def test_it_gives_the_features_of_the_image_as_it_is_given(name, circuits):
    images = np.random.default_rng(1).random((2, 45, 38, 3))
    expected = vc.extract(circuits[name], images, grid="native")
    module = vc.to_torch(circuits[name])
    np.testing.assert_allclose(module(batch(images)), expected, atol=1e-3 * expected.max())
    eight = (255 * images).astype(np.uint8)
    np.testing.assert_allclose(
        module(batch(eight, torch.uint8)), module(batch(eight / 255)), atol=1e-3
    )


@pytest.mark.parametrize("name", NAMES)
def test_gradients_are_those_of_the_plain_backend(name, circuits):
    """Each number is moved, put back into a circuit, and run in NumPy."""
    rng = np.random.default_rng(2)
    image = circuits[name].encode(0.25 + rng.random((36, 36, 3)) / 2)["image"].astype(float)
    signal = circuits[name].replace(inputs=[vc.Input("image", "signal", channels=len(image))])
    module = vc.to_torch(signal, trainable=True).double()
    numbers = Numbers(signal, signal.upstream(signal.outputs))
    x = torch.tensor(image[None], requires_grad=True)
    mix = rng.normal(size=module(x).shape[1])
    (module(x)[0] @ torch.tensor(mix)).backward()

    def plain(circuit, stimulus):
        seen = vc.sweep(circuit, [stimulus], circuit.outputs, "numpy")
        return np.concatenate([seen[output][0] for output in circuit.outputs]) @ mix

    step = 1e-9 * rng.normal(size=image.shape)
    change = (plain(signal, image + step) - plain(signal, image - step)) / 2
    assert (x.grad.numpy() * step).sum() == pytest.approx(change, rel=1e-4)

    # Prototypes are stored in float32. The others stand at a kink: so does a rectified odd filter,
    # since it gives 0 on a mirrored border.
    kinks = "values", "is_edge", "sign", "light.geometry.weights", "_drive.geometry.weights"
    names = [n for n in numbers if not n.endswith(kinks)]
    for key in [names[k] for k in rng.permutation(len(names))[:12]]:
        step = 1e-8 * rng.normal(size=numbers[key].shape) * np.abs(numbers[key]).max()
        up, down = (plain(numbers.applied({key: numbers[key] + s}), image) for s in (step, -step))
        slope = (module.numbers[key].grad.numpy() * step).sum()
        assert slope == pytest.approx((up - down) / 2, rel=5e-3, abs=1e-12), key


@pytest.mark.parametrize("reduction", ["max", "mean"])
def test_gradients_reach_the_prototypes(reduction, circuits):
    circuit = circuits["hmax"].with_projection("s2->c2", reduction=reduction)
    module, x = vc.to_torch(circuit).double(), batch(RNG.random((2, 32, 32, 1)), torch.float64)
    values = module.numbers["c1->s2.geometry.values"].clone().requires_grad_()

    def respond(values):
        return torch.func.functional_call(module, {"c1->s2:geometry:values": values}, x)

    assert torch.autograd.gradcheck(respond, values, fast_mode=True)


@pytest.mark.parametrize("name", sorted({*CIRCUITS, *(f"fitted {name}" for name in NAMES[1:])}))
def test_gradients_are_finite_on_blank_fields(name, circuits):
    circuit = circuits[name[7:]] if name.startswith("fitted") else vc.get_circuit(name)
    if any(i.encoding[:3] not in ("gre", "rgb") for i in circuit.inputs):
        pytest.skip("no gradient passes through its encoding")
    module = vc.to_torch(circuit, circuit.outputs, trainable=True)
    x = torch.tensor([0, 0.5, 1, 0])[:, None, None, None].repeat(1, 1, 40, 40)
    x[3, 0, 20, 20] = 1
    module(x.requires_grad_()).sum().backward()
    assert x.grad.isfinite().all()
    assert [
        n for n, p in module.numbers.items() if p.grad is not None and not p.grad.isfinite().all()
    ] == []


@pytest.mark.parametrize(
    ("formula", "slope"),
    [
        ("rectify(x) - rectify(-x)", [1, 1, 1]),
        ("tanh(exp(x))", [0, 1 - np.tanh(1) ** 2, 0]),
        ("softplus(x)", [0, 0.5, 1]),
        ("sqrt(rectify(x)) + rectify(x) ** 0.5", [0, 0, 0.05]),
        ("x ** 1", [1, 1, 1]),
    ],
)
def test_slopes_at_kinks_roots_and_overflows(formula, slope):
    wiring = vc.Wiring("one", vc.Input("x", "signal"))
    wiring.add("out", formula, x=vc.excite("x"))
    x = torch.tensor([[[[-400.0, 0, 400]]]], requires_grad=True)
    vc.to_torch(wiring.circuit())(x).sum().backward()
    np.testing.assert_allclose(x.grad.ravel(), slope, atol=1e-7)


def test_trained_numbers_go_back_into_a_circuit(tmp_path):
    circuit, x = vc.v1(4), batch(IMAGES)
    chosen = ["pool.c50", "image->filter.geometry.weights", "surround->pool.weight"]
    module = vc.to_torch(circuit, trainable=chosen)
    assert module.to_circuit() == circuit
    optimizer = torch.optim.Adam(module.parameters(), 0.01)
    module(x).mean().backward()
    optimizer.step()
    vc.save_wiring(module.to_circuit(), tmp_path / "trained.json")
    trained = vc.load_wiring(tmp_path / "trained.json")
    assert trained.population("pool").parameters["c50"] == pytest.approx(0.16)
    assert (
        trained.population("pool").parameters["gain"]
        == circuit.population("pool").parameters["gain"]
    )
    np.testing.assert_allclose(vc.extract(trained, IMAGES), module(x).detach(), atol=1e-4)

    module.numbers["surround->pool.weight"].data.fill_(-0.01)
    assert module.to_circuit().projection("surround->pool").role == "inhibitory"
    np.testing.assert_allclose(
        vc.extract(module.to_circuit(), IMAGES), module(x).detach(), atol=1e-3
    )


def test_a_width_that_training_turns_over_is_no_longer_searched_for_its_nearest(circuits):
    circuit = circuits["hmax"].with_population("s2", formula="exp(-k * d)", parameters={"k": 1})
    module = vc.to_torch(circuit)
    module(batch(IMAGES))
    module.numbers["s2.k"].data.fill_(-1)
    np.testing.assert_allclose(
        module(batch(IMAGES)), vc.extract(module.to_circuit(), IMAGES), rtol=1e-3
    )


def test_it_is_copied_saved_and_nested_as_any_module(circuits):
    module, x, file = vc.to_torch(circuits["hmax"]), batch(IMAGES), io.BytesIO()
    with torch.inference_mode():
        before = module(x)
    module.requires_grad_()(x).sum().backward()
    torch.save(module, file)
    file.seek(0)
    for other in copy.deepcopy(module), torch.load(file, weights_only=False):
        other.numbers["image->pyramid.weight"].data.mul_(2)
        other.numbers["pyramid->filter.geometry.weights"].data.mul_(2)
        assert not torch.allclose(other(x), before)
        other.load_state_dict(module.state_dict())
        torch.testing.assert_close(other(x), before)
    maps = vc.to_torch("v1", "complex", flatten=False)
    assert torch.nn.Sequential(maps, torch.nn.Conv2d(8, 5, 3))(x).shape == (4, 5, 5, 8)


def test_it_moves_to_another_device(circuits, other_device):
    module, x = vc.to_torch(circuits["ec-llr"]), batch(IMAGES)
    moved = {
        name: p.to(other_device)
        for name, p in (*module.named_parameters(), *module.named_buffers())
    }
    seen = torch.func.functional_call(module, moved, x.to(other_device))
    torch.testing.assert_close(seen.cpu(), module(x))
    with pytest.raises(ImageError, match="the images are on 'meta' and the module on 'cpu'"):
        module(x.to(other_device))


def test_mistakes_are_named():
    module, x = vc.to_torch("v1"), batch(IMAGES)
    for bad, words in [(x * 255, "divide by 255"), (x[0], "batch, channel"), (x * np.nan, "NaN")]:
        with pytest.raises(ImageError, match=words):
            module(bad)
    with pytest.raises(ImageError, match="too small"):
        module(x[..., :5])
    with pytest.raises(WiringError, match=r"did you mean 'pool\.c50'"):
        vc.to_torch("v1", trainable="pool.c5")
    with pytest.raises(WiringError, match="has not learned"):
        vc.to_torch("hmax")
    with pytest.raises(WiringError, match="do not stack"):
        vc.to_torch("hmax", "C1", flatten=False)(x)
    with pytest.raises(ImageError, match="no gradient passes"):
        vc.to_torch("local-resemblance")(x.requires_grad_())


def test_gradients_pass_through_a_loops_steady_state():
    """The loop settles on u / (sigma² + mean(u)), which is differentiated here with no loop."""
    circuit = vc.recurrent_normalization(3)
    module = vc.to_torch(circuit, trainable="pool.sigma").double()
    x = batch(RNG.random((2, 12, 13, 1)), torch.float64).requires_grad_()
    sigma, mix = module.numbers["pool.sigma"], torch.tensor(RNG.normal(size=(2, 18)))
    u = vc.to_torch(circuit, "magnitude", flatten=False).double()(x)
    expected, seen = (u / (sigma**2 + u.mean(1, keepdim=True))).flatten(1), module(x)
    torch.testing.assert_close(seen, expected, rtol=1e-7, atol=1e-9)
    slopes = [torch.autograd.grad((own * mix).sum(), [x, sigma]) for own in (seen, expected)]
    torch.testing.assert_close(*slopes, rtol=1e-6, atol=1e-9)


def test_a_loop_that_plain_iteration_would_leave_has_its_gradient():
    wiring = vc.Wiring("strong", vc.Input("x", "signal"))
    wiring.add("a", "x", x=[vc.excite("x"), vc.inhibit("a", weight=9)])
    x = torch.full((1, 1, 1, 2), 5.0, requires_grad=True)
    module = vc.to_torch(wiring.circuit(), trainable="a->a.weight")
    (rates := module(x)).sum().backward()
    assert rates.tolist() == [[0.5, 0.5]] and x.grad.ravel().tolist() == pytest.approx([0.1, 0.1])
    assert module.numbers["a->a.weight"].grad.item() == pytest.approx(-0.1)


def feedback(weight):
    wiring = vc.Wiring("feedback", vc.Input("x", "signal"))
    wiring.add("r", "tanh(x)", x=[vc.excite("x"), vc.excite("r", weight=weight)])
    return vc.to_torch(wiring.circuit()).double()


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_what_a_loop_cannot_differentiate_is_an_error():
    x, forward = torch.full((1, 1, 1, 1), 0.1, dtype=torch.float64), torch.autograd.forward_ad
    with pytest.raises(WiringError, match="first derivatives only"):
        torch.autograd.functional.jvp(feedback(0.5), x, x)
    with pytest.raises(WiringError, match="first derivatives only"), forward.dual_level():
        feedback(0.5)(forward.make_dual(x, x))
    with pytest.raises(WiringError, match="balanced between outcomes"):
        feedback(2)((0 * x).requires_grad_()).backward()


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_forward_mode_agrees_with_backward():
    module, x = vc.to_torch("nll").double(), batch(IMAGES[:1, :14, :14], torch.float64)
    _, tangent = torch.func.jvp(module, (x,), (x**2,))
    torch.testing.assert_close(tangent, torch.autograd.functional.jvp(module, x, x**2)[1])


@pytest.mark.parametrize("name", NAMES)
def test_it_trains_after_a_first_call_in_inference_mode(name, circuits):
    module, x = vc.to_torch(circuits[name], trainable=True), batch(IMAGES)
    with torch.inference_mode():
        before = module(x + 0)
    module(x.requires_grad_()).sum().backward()
    assert x.grad.abs().max() > 0 and not before.requires_grad


def test_synapses_that_a_formula_counts_do_not_grow():
    wiring = vc.Wiring("counted", vc.Input())
    wiring.add("out", "x / count(x)", x=vc.excite("image", g.FilterBank(vc.gabor_bank())))
    module, x = vc.to_torch(wiring.circuit(), trainable=True), batch(IMAGES)
    module(x).mean().backward()
    torch.optim.SGD(module.parameters(), 1).step()
    np.testing.assert_allclose(
        vc.extract(module.to_circuit(), IMAGES), module(x).detach(), atol=1e-6
    )


def test_float64_has_all_the_digits():
    assert vc.to_torch("v1").double().numbers["pool.c50"].item() == 0.15
