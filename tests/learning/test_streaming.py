"""The streaming readout against the exact one, on problems that are made to count as large."""

import shutil
from types import SimpleNamespace

import numpy as np
import pytest

import v1circuits as vc
from v1circuits.errors import DataError, LimitError
from v1circuits.learning import descent, readout, spool
from v1circuits.learning.readout import fit_readout, streams
from v1circuits.recognition.layers import LayerReader
from v1circuits.recognition.readouts import learn_readout
from v1circuits.runtime import checkpoints


@pytest.fixture
def streamed(monkeypatch):
    monkeypatch.setattr(readout, "EXACT_SIDES", (10, 10))
    monkeypatch.setattr(spool, "_BATCH", 40)
    monkeypatch.setattr(descent, "_AXES", 8)
    return monkeypatch


def clusters(n, d):
    """Uneven classes, a few strong axes, and features of unlike scales far from 0."""
    rng = np.random.default_rng(0)
    labels = rng.choice(3, n, p=[0.6, 0.3, 0.1])
    rows = rng.normal(size=(n, d)) + 2 * rng.normal(size=(3, d))[labels] / d**0.5
    rows += rng.normal(size=(n, 3)) @ rng.normal(size=(3, d))
    return ((rows + 50) * 10 ** rng.uniform(-2, 2, d)).astype(np.float32), labels


def distance(first, second):
    return np.sqrt(np.mean((first - second) ** 2))


@pytest.mark.parametrize("shape", [(200, 300), (400, 40)], ids=["wide", "tall"])
def test_it_scores_new_rows_as_the_exact_solver_does(shape, streamed):
    rows, labels = clusters(shape[0] + 100, shape[1])
    rows[::7, 0], rows[:, 1] = np.nan, 3
    fitted = fit_readout(rows[100:], labels[100:], level=False)
    streamed.undo()
    exact = fit_readout(rows[100:], labels[100:], level=False, strength=fitted.strength)
    assert len(fitted.held_out.rows) < len(exact.held_out.rows)
    assert distance(fitted.scores(rows), exact.scores(rows)) < 0.01
    np.testing.assert_allclose(fitted.gain, exact.gain, rtol=3e-3)


def test_rows_that_bytes_hold_exactly_are_solved_within_the_tolerance(streamed):
    rng = np.random.default_rng(0)
    rows = (rng.normal(size=(240, 1)) + rng.normal(size=(240, 300)) > 0).astype(np.float32)
    labels = np.arange(240) % 2
    fitted = fit_readout(rows, labels, level=False, strength=0.1)
    streamed.undo()
    exact = fit_readout(rows, labels, level=False, strength=0.1)
    assert 0 < distance(fitted.scores(rows), exact.scores(rows)) < descent.TOLERANCE


def test_whole_groups_of_every_class_are_held_out_and_not_learned(streamed):
    rows, labels = np.random.default_rng(0).normal(size=(150, 300)), np.arange(150) % 2
    labels[:2], groups = 2, np.tile(np.arange(150), 2)
    twins = np.tile(rows, (2, 1)), np.tile(labels, 2)
    held = fit_readout(*twins, groups=groups, strength=0.3).held_out
    assert set(np.bincount(groups[held.rows])) == {0, 2}
    assert np.bincount(held.codes).tolist() == [30, 30, 2]
    assert np.mean(held.scores.argmax(axis=1) == held.codes) < 0.75
    leaky = fit_readout(*twins, strength=0.3).held_out
    assert np.mean(leaky.scores.argmax(axis=1) == leaky.codes) > 0.8


def test_the_search_gives_up_strengths_that_are_slow_to_settle(streamed):
    rows, labels = clusters(200, 50)
    labels = np.random.default_rng(1).permutation(labels)
    assert fit_readout(rows, labels).strength != pytest.approx(10**-0.5)
    streamed.setattr(descent, "_PATIENCE", 1)
    assert fit_readout(rows, labels).strength == pytest.approx(10**-0.5)


def test_what_cannot_be_done_is_refused_by_cause(streamed):
    rows, labels = clusters(200, 50)
    with pytest.raises(DataError, match="none can be held out"):
        fit_readout(rows, labels, groups=labels)
    streamed.setattr(descent, "MAX_PASSES", 2)
    with pytest.raises(DataError, match="did not converge"):
        fit_readout(rows, labels, strength=1e-3)
    streamed.setattr(spool, "available_memory", lambda: 10_000)
    with pytest.raises(LimitError, match="free memory"):
        fit_readout(rows, labels)


def test_only_problems_that_are_large_both_ways_stream():
    assert streams("ridge", 50_000, 221_184, 10)
    assert not streams("ridge", 500_000, 4_075, 10)
    assert not streams("ridge", 9_144, 221_184, 102)


@pytest.fixture
def job():
    wiring = vc.Wiring("pixels", vc.Input(size=18))
    wiring.add("retina", "x", x=vc.excite("image"))
    images, labels = np.random.default_rng(0).random((150, 18, 18)), np.arange(150) % 3
    images[np.arange(150), labels] /= 2
    return wiring.circuit(), images, labels


@pytest.fixture
def reads(monkeypatch):
    seen, row = [], LayerReader.row
    monkeypatch.setattr(LayerReader, "row", lambda s, own: seen.append(own.label) or row(s, own))
    return seen


def test_images_give_one_readout_on_any_number_of_threads(job, streamed):
    circuit, images, labels = job
    one, rows = learn_readout(*job, n_jobs=1)
    assert rows is None and one.validation > 90
    assert learn_readout(*job, n_jobs=3)[0].digest == one.digest
    assert fit_readout(vc.extract(circuit, images), labels).digest == one.digest


def test_a_full_disk_is_found_before_the_images_are_run(job, streamed, reads):
    streamed.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=100))
    with pytest.raises(LimitError, match=r"150 rows of 324 features need .* V1CIRCUITS_CACHE"):
        learn_readout(*job)
    assert len(reads) == 1


def test_a_stopped_job_goes_on_to_the_same_result(job, streamed, reads, cache):
    streamed.setattr(checkpoints, "INTERVAL", 0)
    sweeps, sweep = [], descent.Descent._sweep

    def counted(*arguments):
        sweeps.append(1)
        if len(sweeps) == stop:
            raise KeyboardInterrupt
        return sweep(*arguments)

    streamed.setattr(descent.Descent, "_sweep", counted)
    stop = 0
    expected, whole = learn_readout(*job)[0].digest, len(sweeps)
    stop = 2 * whole - 1
    with pytest.raises(KeyboardInterrupt):
        learn_readout(*job)
    (kept,) = cache.rglob("*.bin")
    kept.write_bytes(kept.read_bytes()[:-9000])  # As if it had been killed in the last batch
    reads.clear()
    assert learn_readout(*job)[0].digest == expected
    assert len(reads) == 1 + 40 and len(sweeps) == stop + 2
    assert not list((cache / "unfinished").iterdir())
