"""A long run on many cores goes to processes, and gives what threads give."""

from dataclasses import dataclass

import numpy as np
import psutil
import pytest
from PIL import Image

import v1circuits as vc
from v1circuits.backends.fast import spreading
from v1circuits.errors import ImageError
from v1circuits.recognition import rows as reading


@pytest.fixture(autouse=True)
def any_run_is_long(monkeypatch):
    monkeypatch.setattr(spreading, "LEAST_THREADS", 2)
    monkeypatch.setattr(spreading, "LEAST_SECONDS", 0)
    monkeypatch.setattr(spreading, "available_memory", lambda: 2**40)


@pytest.fixture
def read_here(monkeypatch):
    """The numbers of the images that this process reads."""
    numbers, show = set(), reading.show
    monkeypatch.setattr(reading, "show", lambda r, job, *a: numbers.add(job[0]) or show(r, job, *a))
    return numbers


@pytest.fixture
def files(tmp_path):
    rng = np.random.default_rng(0)
    paths = [tmp_path / f"{i}.png" for i in range(20)]
    for i, path in enumerate(paths):
        Image.fromarray(rng.integers(0, 256, (40, 40 + 7 * i % 3), np.uint8)).save(path)
    return paths


def test_rows_and_errors_are_those_of_one_thread(files, read_here):
    files[7].write_bytes(b"no picture")
    images, errors = [*files, np.full((40, 50), 0.5)], {}
    before = set(psutil.Process().children())
    many = vc.extract("llr", images, grid=3, n_jobs=2, on_error=errors.__setitem__)
    assert read_here == {0, 1, 7}
    assert list(errors) == [7] and isinstance(errors[7], ImageError)
    assert set(psutil.Process().children()) <= before
    one = vc.extract("llr", images, grid=3, n_jobs=1, on_error=errors.__setitem__)
    np.testing.assert_array_equal(many, one)


def test_scores_are_those_of_one_thread(files, read_here):
    model = vc.train(files, np.arange(20) % 2, "hmax", n_prototypes=8, attention=False, n_jobs=1)
    read_here.clear()
    many = model.scores(files, n_jobs=2)
    assert read_here == {0, 1}
    np.testing.assert_array_equal(many, model.scores(files, n_jobs=1))


def test_a_users_own_class_stays_in_this_process(files, read_here):
    @dataclass(frozen=True, eq=False)
    class Own(vc.geometry.WholeField):
        pass

    wiring = vc.Wiring("own", vc.Input("image", "grey"))
    wiring.add("out", "x", x=vc.excite("image", Own()))
    assert vc.extract(wiring.circuit(), files, n_jobs=2).shape == (20, 1)
    assert read_here == set(range(20))


def test_a_long_run_on_threads_keeps_each_row_in_its_place(files):
    wiring = vc.Wiring("scaled", vc.Input("image", "grey", 20))
    wiring.add("out", "x", x=vc.excite("image", vc.geometry.Grid((2,))))
    files[7].write_bytes(b"no picture")
    errors = []
    many, few = (
        vc.extract(wiring.circuit(), images, n_jobs=1, on_error=lambda i, _: errors.append(i))
        for images in (files * 7, files)
    )
    np.testing.assert_array_equal(many, np.tile(few, (7, 1)))
    assert errors == [*range(7, 140, 20), 7]


def test_for_pytorch_files_are_decoded_in_processes(files, monkeypatch):
    pytest.importorskip("torch")
    files[7].write_bytes(b"no picture")
    expected, errors = vc.extract("llr", files, grid=3, n_jobs=1, on_error=lambda *_: None), {}
    here, encode = set(), vc.Input.encode
    monkeypatch.setattr(vc.Input, "encode", lambda s, image: here.add(image) or encode(s, image))
    rows = vc.extract("llr", files, grid=3, device="cpu", n_jobs=2, on_error=errors.__setitem__)
    np.testing.assert_allclose(rows, expected, atol=1e-4)
    assert list(errors) == [7] and len(here) == 3
