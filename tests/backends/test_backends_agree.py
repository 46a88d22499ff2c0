"""Brian2's explicit synapses against the fast path's array operations."""

import numpy as np
import pytest
from matplotlib.cbook import get_sample_data

import v1circuits as vc
from v1circuits import Input, Wiring, divide, excite, inhibit
from v1circuits import geometry as g
from v1circuits.backends import pruning
from v1circuits.backends.fast import evaluate
from v1circuits.errors import ImageError, WiringError
from v1circuits.learning import configure, fit
from v1circuits.spec.wiring import Afferent

PHOTO = get_sample_data("grace_hopper.jpg", asfileobj=False)
SEEDS = range(40)
SHAPE = (2, 13, 15)


def assert_agree(simulated, fast, names=None):
    for name in names or simulated:
        reach = max(np.ptp(simulated[name]), np.abs(simulated[name]).max() * 1e-2, 1e-6)
        assert simulated[name].shape == fast[name].shape
        assert np.abs(simulated[name] - fast[name]).max() <= 1e-3 * reach, name


def small(name, size=64):
    """A shipped network on a smaller retina."""
    circuit = vc.get_circuit(name)
    pyramid = g.Pyramid(scales=4)
    circuit = circuit.with_projection("image->pyramid", geometry=pyramid)
    return circuit.replace(inputs=[Input(size=size)])


def random_geometry(rng, channels):
    def whole(low, high):
        return int(rng.integers(low, high + 1))

    def bank(filters):
        weights = rng.normal(size=(filters, channels, *rng.integers(1, 4, 2)))
        weights *= rng.random(weights.shape) < 0.7
        return g.FilterBank(weights, whole(1, 2), str(rng.choice(["valid", "mirror"])))

    def prototypes():
        patches = [rng.random((channels, n, n)) for n in rng.integers(1, 4, 2)]
        return g.Prototypes.from_patches(patches, [0, 0], sparse=rng.random() < 0.5)

    def region():
        anchors = np.column_stack([rng.integers(0, 3, channels), rng.random((channels, 2))])
        return g.Region(rng.integers(1, 3, channels), anchors if rng.random() < 0.5 else None)

    makers = [
        g.OneToOne,
        g.AcrossChannels,
        lambda: bank(whole(1, 3)),
        lambda: g.ScaledFilters((bank(2), bank(2))),
        lambda: g.Window(whole(1, 4), whole(1, 2), whole(1, 2), 1, rng.choice(["valid", "same"])),
        lambda: g.Window(whole(2, 5), padding="same"),
        lambda: g.GaussianWindow(rng.uniform(0.5, 2), whole(1, 2)),
        lambda: g.WholeField(str(rng.choice(["all", "each"]))),
        lambda: g.Grid((1, whole(2, 3))),
        lambda: g.Pyramid(whole(2, 3), 1.3),
        lambda: g.SoftGrid(whole(1, 3)),
        lambda: g.Neighbours(2, whole(-1, 1)),
        lambda: g.Repeat(2),
        prototypes,
        region,
    ]
    return makers[rng.integers(len(makers))]()


def random_circuit(seed):
    """Five populations of positive rates, so that no divisor is near zero by chance."""
    rng = np.random.default_rng(seed)
    circuit = Wiring("random", Input("x", "signal", channels=SHAPE[0]))
    circuit.add("p0", "0.2 + abs(u)", u=excite("x"))
    circuit = circuit.circuit()
    formulas = [
        "0.1 + softplus(k * u)",
        "0.1 + sigmoid(u - k)",
        "sqrt(k + u ** 2)",
        "0.2 + rectify(u) ** k / (1 + count(u))",
        "1.2 + tanh(minimum(u, k)) * exp(-abs(u))",
    ]
    while len(circuit.populations) < 5:
        afferents = []
        for role in rng.choice(["excitatory", "inhibitory", "divisive"], rng.integers(1, 4)):
            source = str(rng.choice(circuit.names[1:]))
            geometry = random_geometry(rng, circuit.channels[source])
            if role != "divisive" or not isinstance(geometry, g.FilterBank | g.ScaledFilters):
                reduction, weight = rng.choice(geometry.reductions), rng.choice([1, 1, 0.6, 2, 0])
                afferents.append(Afferent(str(role), source, geometry, str(reduction), weight))
        k = rng.uniform(1, 2, rng.choice([1, 2]))
        wiring = Wiring("random", circuit)
        try:
            wiring.add(f"p{len(circuit.populations)}", str(rng.choice(formulas)), u=afferents, k=k)
            grown = wiring.circuit()
            if grown.layouts({"x": SHAPE})[grown.outputs[0]].size < 5000:
                circuit = grown
        except (WiringError, ImageError):
            continue  # Its parts do not fit together.
    return circuit.clamp("p2", 0.7) if rng.random() < 0.1 else circuit


@pytest.fixture(scope="module")
def wirings():
    return [random_circuit(seed) for seed in SEEDS]


def test_the_random_wirings_cover_every_geometry_role_and_reduction(wirings):
    live = [p for circuit in wirings for name in circuit.names for p in circuit.afferents(name)]
    assert {type(p.geometry).__name__ for p in live} >= {
        *("OneToOne", "AcrossChannels", "FilterBank", "ScaledFilters", "Window", "GaussianWindow"),
        *("WholeField", "Grid", "Pyramid", "SoftGrid", "Neighbours", "Repeat"),
        *("Prototypes", "Region"),
    }
    assert len({(p.role, p.reduction) for p in live}) == 9


@pytest.mark.parametrize("seed", SEEDS)
def test_backends_agree_on_random_wirings(wirings, seed, monkeypatch):
    circuit, rng = wirings[seed], np.random.default_rng(seed)
    signals = rng.normal(size=(3, *SHAPE))
    exact = [evaluate(circuit, x, dtype=np.float64) for x in signals]
    if seed % 2:  # Projections are split, as those of a large network are.
        monkeypatch.setattr(pruning, "BLOCK", vc.estimate(circuit, signals[0]).n_synapses // 6)
    simulated = vc.simulate(circuit, signals[0], record=circuit.names)
    assert_agree(simulated, vc.simulate(circuit, signals[0], "fast", circuit.names))
    assert_agree(simulated, vc.simulate(circuit, signals[0], "fast", "p4"), ["p4"])
    for name in circuit.names:
        np.testing.assert_allclose(simulated.flat(name), exact[0][name], rtol=1e-9)

    # A few cells, from a network that is pruned and copied
    cells = {name: rng.integers(exact[0][name].size, size=3) for name in ("p4", "p3")}
    for name, rates in vc.sweep(circuit, signals, cells).items():
        np.testing.assert_allclose(rates, [e[name].ravel()[cells[name]] for e in exact], rtol=1e-9)


@pytest.mark.parametrize("name", ["ec-llr", "enll", "hmax"])
def test_backends_agree_on_a_photograph_layer_by_layer(name):
    circuit = small(name)
    simulated = vc.simulate(circuit, PHOTO)
    assert set(simulated) == set(circuit.names)
    assert np.ptp(simulated["c1"]) > 0.1
    assert_agree(simulated, vc.simulate(circuit, PHOTO, "fast"))


def test_split_projections_run_before_their_cells_deep_in_a_circuit(monkeypatch):
    monkeypatch.setattr(pruning, "BLOCK", 40)
    wiring, last = Wiring("chain", Input("x", "signal")), "x"
    for depth in range(12):
        last = wiring.add(f"p{depth}", "u + 1", u=excite(last))
    assert len(vc.build(wiring.circuit(), np.arange(100)).synapses["p10->p11.u"]) == 3
    rates = vc.simulate(wiring.circuit(), np.arange(100))[last]
    np.testing.assert_allclose(rates.ravel(), np.arange(100) + 12)


def test_a_cell_defined_here_runs_on_both_backends():
    # Its names are ones that Brian2 reserves.
    wiring = Wiring("end-stopped", Input("t", "signal"))
    wiring.add("xi", "abs(e) ** dt", e=excite("t"), dt=1.5)
    wiring.add("N", "i + tau_", i=excite("xi", g.Window(3, padding="same"), "max"), tau_=0.25)
    wiring.add("r", "tanh(r_pre)", r_pre=[excite("xi", weight=3), inhibit("t"), divide("N")])
    x = np.array([0.5, -2, 0, 1, 3])
    u = np.abs(x) ** 1.5
    expected = np.tanh((3 * u - x) / (u[[1, 1, 1, 4, 4]] + 0.25))
    for backend in ("brian2", "fast"):
        rates = vc.simulate(wiring.circuit(), x, backend)["r"]
        np.testing.assert_allclose(rates.ravel(), expected, rtol=1e-5)


@pytest.mark.parametrize(
    "edit",
    [
        lambda c: c.cut("off->magnitude"),
        lambda c: c.cut("target_pool->llr"),
        lambda c: c.scale("null_pool->llr", 0.5),
        lambda c: c.reaim("magnitude->llr.null", source="on"),
        lambda c: c.lesion("target_pool"),
        lambda c: c.clamp("posterior", 1),
    ],
    ids=["cut", "cut divisive", "scale", "re-aim", "lesion", "clamp"],
)
def test_an_edit_of_ec_llr_changes_both_backends_alike(edit):
    circuit = small("ec-llr", 40)
    intact = vc.simulate(circuit, PHOTO, "fast", "c1")
    simulated = vc.simulate(edit(circuit), PHOTO, record="c1")
    assert np.abs(simulated["c1"] - intact["c1"]).max() > 0.05
    assert_agree(simulated, vc.simulate(edit(circuit), PHOTO, "fast", "c1"))


@pytest.mark.parametrize("backend", ["brian2", "fast"])
@pytest.mark.parametrize("name", ["ec-llr", "enll", "hmax"])
def test_uniform_grey_drives_nothing(name, backend):
    fields = [np.full((40, 47), level) for level in (0.0, 0.37, 1.0)]
    rates = vc.sweep(small(name, 40), fields, ["magnitude", "c1"], backend)
    assert not rates["magnitude"].any()
    assert (rates["c1"] == rates["c1"][0]).all()
    assert name == "enll" or not rates["c1"].any()  # The NLL keeps its constant K.


@pytest.mark.parametrize("c2", ["limited", "global"])
def test_a_fitted_network_gives_the_same_c2_on_both_backends(class_folder, c2):
    images = sorted(class_folder.glob("*/0[01].png"))
    circuit = configure(small("ec-llr", 56), 12, c2)
    circuit = circuit.replace(
        learning=[circuit.learning[0], circuit.learning[1].replace(sizes=[4])]
    )
    circuit = fit(circuit, images, [path.parent.name for path in images], n_jobs=1)
    simulated = vc.simulate(circuit, images[0])
    assert "s2" not in simulated
    assert np.ptp(simulated["c2"]) > 0.1
    assert_agree(simulated, vc.simulate(circuit, images[0], "fast", "c2"), ["c2"])


def test_the_whole_network_runs_in_brian2_on_a_caltech101_image(shared):
    root = shared / "data/caltech101/101_ObjectCategories"
    images = [root / c / f"image_{n:04}.jpg" for c in ("Faces", "lotus") for n in range(1, 5)]
    labels = [path.parent.name for path in images]
    circuit = fit(configure(vc.get_circuit("ec-llr"), 200), images, labels, n_jobs=1)
    image = root / "lotus/image_0020.jpg"
    simulated = vc.simulate(circuit, image, record="c2")
    assert simulated["c2"].size == 200
    assert np.ptp(simulated["c2"]) > 0.1
    assert_agree(simulated, vc.simulate(circuit, image, "fast", "c2"))
