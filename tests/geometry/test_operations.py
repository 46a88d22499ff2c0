"""Any chain of operations means one thing as synapses, as array code and as kernels."""

import array_api_strict as xp
import numpy as np
import pytest

from v1circuits import geometry as g
from v1circuits.backends.fast.graph import Preparations
from v1circuits.backends.fast.kernels.choice import compiled
from v1circuits.errors import WiringError


def random_profile(rng, cells, size, weighted):
    start = rng.integers(size, size=cells)
    stop = np.minimum(start + rng.integers(1, 6, cells), size)
    weights = rng.normal(size=(cells, 5)) * (rng.random((cells, 5)) < 0.8)
    return g.Profile(start, stop, weights if weighted and rng.random() < 0.7 else None)


def random_operation(rng, source, weighted, first):
    sheets, channels = len(source.sheets), source.channels

    def gather():
        copies, picks, separable = int(rng.integers(1, 3)), [], rng.random() < 0.7
        for sheet in rng.integers(sheets, size=rng.integers(1, 3)):
            (height, width), (rows, columns) = source.sides[sheet], rng.integers(1, 40, 2)
            y = rng.integers(-1, height + 1, (copies, rows, 1 if separable else columns))
            x = rng.integers(-3, 2, (copies, 1, 1)) + np.arange(columns)
            picks.append(g.Pick(sheet, y, x % width if rng.random() < 0.5 else x))
        read = rng.integers(channels, size=rng.integers(1, 5))
        weights = rng.integers(-2, 3, len(read)) * 1.0 if weighted else None
        return g.Gather(picks if rng.random() < 0.8 else None, read, weights)

    def separable():
        links = []
        for target in range(rng.integers(1, 3)):
            shape = rng.integers(1, 40, 2)
            for sheet in rng.integers(sheets, size=rng.integers(1, 3)):
                pairs = zip(shape, source.sides[sheet], strict=True)
                links.append(
                    g.Link(target, sheet, *(random_profile(rng, *p, weighted) for p in pairs))
                )
        return g.SeparableReduce([links[k] for k in rng.permutation(len(links))])

    def ragged():
        sheet = rng.integers(sheets, size=(channels, 2))
        sides = source.shapes[sheet]
        corner = rng.integers(sides)
        size = rng.integers(1, sides - corner + 1)
        columns = sheet, corner[..., 0], size[..., 0], corner[..., 1], size[..., 1]
        return g.RaggedReduce(np.stack(columns, axis=-1))

    def convolve():
        field = [rng.integers(1, min(3, n) + 1) for n in source.shapes.min(axis=0)]
        weights = rng.normal(size=(rng.integers(1, 10), channels, *field))
        return g.Convolve(weights * (rng.random(weights.shape) < 0.7), int(rng.integers(1, 3)))

    def distance():
        sizes = rng.integers(1, 4, 3)
        sparse = rng.integers(channels, size=(sizes**2).sum()) if rng.random() < 0.5 else None
        patches = g.Patches(sizes, [0, 0, 0], channels, sparse)
        return g.PatchDistance(patches, rng.normal(size=patches.starts[-1]))

    def stack():
        return g.Stack([g.Lowering([separable()], source), g.Lowering([], source)])

    def across():
        return g.ChannelReduce(int(rng.choice([n for n in range(1, 10) if channels % n == 0])))

    makers = [gather, gather, separable, ragged, stack, across]
    makers += [convolve] * 2 * weighted + [distance] * (weighted and first)
    return makers[rng.integers(len(makers))]()


def random_lowering(seed):
    rng = np.random.default_rng(seed)
    sides = tuple(map(tuple, rng.integers(3, 40, (rng.integers(1, 3), 2)).tolist()))
    source, operations = g.Layout.of_shapes(int(rng.integers(1, 5)), sides), []
    for k in range(rng.integers(1, 4)):
        last = g.Lowering(operations, source).layouts[-1]
        operations.append(random_operation(rng, last, weighted=seed % 2, first=not k))
    rates = rng.normal(size=(2, source.channels, source.positions))
    rates.flags.writeable = False
    return g.Lowering(operations, source), rates, "sum" if seed % 2 or seed % 3 == 0 else "max"


def test_the_random_chains_cover_every_operation():
    used = {type(o) for seed in range(90) for o in random_lowering(seed)[0].operations}
    assert used == set(g.Operation.__subclasses__())


@pytest.mark.parametrize("seed", range(90))
def test_a_chain_has_one_meaning(seed):
    lowering, rates, reduction = random_lowering(seed)
    target, plain = lowering.layouts[-1], lowering.apply(rates, reduction)
    assert plain.shape == (2, target.channels, target.positions)
    scale = max(np.abs(plain).max(), 1)

    cells = np.random.default_rng(seed).integers(target.size, size=30)
    post, pre, weight, centre = lowering.synapses(cells)
    rate = rates[1].ravel()[pre]
    carried = weight * (rate if centre is None else (rate - centre) ** 2)
    reduce = max if reduction == "max" else sum
    listed = [reduce(carried[post == i].tolist() or [0]) for i in range(len(cells))]
    np.testing.assert_allclose(listed, plain[1].ravel()[cells], atol=1e-12 * scale)
    fan_in = np.broadcast_to(lowering.fan_in, plain.shape[1:]).ravel()
    np.testing.assert_array_equal(np.bincount(post, minlength=len(cells)), fan_in[cells])

    standard = lowering.apply(xp.asarray(rates), reduction)
    np.testing.assert_allclose(np.asarray(standard), plain, atol=1e-12 * scale)

    pool, _ = compiled(lowering, reduction, Preparations())
    quick = lowering.silenced(pool(rates[0].astype(np.float32)), reduction)
    assert quick.dtype == np.float32
    np.testing.assert_allclose(quick, plain[0], atol=1e-5 * scale)


def test_other_weights_bind_to_the_same_structure():
    rng = np.random.default_rng(0)
    source, (old, new) = g.Layout.of_input((1, 9, 9)), rng.normal(size=(2, 2, 3, 1, 3, 3))
    first, second = (
        g.ScaledFilters([g.FilterBank(w, padding="mirror") for w in banks]) for banks in (old, new)
    )
    rates, lowering = rng.normal(size=(1, 81)), first.lower(source)
    bound = lowering.bind([xp.asarray(weights) for weights in new])
    np.testing.assert_allclose(
        np.asarray(bound.apply(xp.asarray(rates))), second.apply(rates, source)
    )
    with pytest.raises(WiringError, match="shapes"):
        lowering.bind(new[:1])


def test_array_code_checks_what_it_is_given():
    lowering = g.GaussianWindow(1).lower(g.Layout.of_input((1, 5, 5)))
    np.testing.assert_allclose(lowering.apply(np.full((1, 25), 3)), 3)
    for reduction in ("mean", "max"):
        with pytest.raises(WiringError, match="take the reduction 'sum'"):
            lowering.apply(np.ones((1, 25)), reduction)
    with pytest.raises(WiringError, match=r"on \(..., 1, 25\)"):
        lowering.apply(np.ones((1, 36)))


def test_a_profiles_zero_weight_passes_no_nan():
    holes = g.Profile.of_matrix([[1, 0, 2]])
    links = [g.Link(0, 0, holes, holes)]
    lowering = g.Lowering([g.SeparableReduce(links)], g.Layout.of_input((1, 3, 3)))
    rates = np.array([[1, 1, 1, 1, np.nan, 1, 1, np.inf, 1]], np.float32)
    assert lowering.apply(rates) == compiled(lowering, "sum", Preparations())[0](rates) == 9


WHOLE = g.Profile([0], [4])


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: g.Gather([g.Pick(1, [[0]], [0])]), "sheets, 0 to 0"),
        (lambda: g.Gather([g.Pick(0, [[0.5]], [0])]), "whole numbers"),
        (lambda: g.Gather([g.Pick(0, [0, 1], [0, 1, 2])]), "do not broadcast"),
        (lambda: g.Gather(channels=[2]), "not among"),
        (lambda: g.Gather(weights=[1]), "needs 2 weights"),
        (lambda: g.Convolve(np.ones((1, 1, 2, 2))), r"\(filter, 2, y, x\)"),
        (lambda: g.Convolve(np.ones((1, 2, 5, 2))), "do not fit"),
        (lambda: g.ChannelReduce(3), "divides 2"),
        (lambda: g.SeparableReduce([g.Link(0, 0, WHOLE, g.Profile([0], [5]))]), "past the edge"),
        (lambda: g.SeparableReduce([g.Link(1, 0, WHOLE, WHOLE)]), "numbered from 0"),
        (lambda: g.SeparableReduce([g.Link(0, 0, WHOLE, g.Profile([-1], [2]))]), "0 <= start"),
        (lambda: g.RaggedReduce([[[0, 2, 3, 0, 1]]] * 2), "does not lie"),
        (lambda: g.RaggedReduce([[[0, 2, 0, 0, 1]]] * 2), "not empty"),
        (lambda: g.PatchDistance(g.Patches([2], [1], 2), np.zeros(8)), "reads 4 channels"),
        (lambda: g.Gather(g.Pick(0, [[0]], [0])), "list of Pick"),
        (lambda: g.Gather(weights=2.0), "array of real weights"),
        (lambda: g.Convolve(np.ones((1, 2, 1, 1), complex)), "array of real weights"),
        (lambda: g.SeparableReduce([g.Link(0, 0, np.eye(4), np.eye(4))]), "needs a Profile"),
        (lambda: g.Stack([g.Window(3)]), r"geometry.lower\(source\)"),
        (lambda: g.Pick(0, [[0]], [0]), "not an operation"),
        (lambda: "Gather", "not an operation"),
    ],
)
def test_an_operation_that_does_not_fit_its_source_is_refused(make, message):
    with pytest.raises(WiringError, match=message):
        g.Lowering([make()], g.Layout.of_input((2, 4, 4)))
