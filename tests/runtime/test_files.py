import signal
import subprocess
import sys
import tempfile

import pytest

from v1circuits.errors import DataError
from v1circuits.runtime.files import atomic_write, cache_dir, refuse_existing


def test_an_interrupted_write_leaves_the_old_file_and_nothing_else(tmp_path):
    (tmp_path / "a").write_bytes(b"old")
    with pytest.raises(KeyboardInterrupt), atomic_write(tmp_path / "a") as file:
        file.write(b"half")
        raise KeyboardInterrupt
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [b"old"]


def test_outputs_that_would_be_lost_are_refused_before_the_work(tmp_path):
    (tmp_path / "a").touch()
    refuse_existing([tmp_path / "a", tmp_path / "new" / "b", None], overwrite=True)
    with pytest.raises(DataError, match="already exists"):
        refuse_existing(tmp_path / "a", overwrite=False)
    with pytest.raises(DataError, match="two results"):
        refuse_existing([tmp_path / "b", tmp_path / "b"], overwrite=True)
    with pytest.raises(DataError, match="not a folder"):
        refuse_existing(tmp_path / "a" / "b", overwrite=True)


TERMINATED = """
import signal, sys
from v1circuits.runtime.files import atomic_write
with atomic_write(sys.argv[1]) as file:
    file.write(b"half")
    signal.raise_signal(signal.SIGTERM)
"""


@pytest.mark.skipif(sys.platform == "win32", reason="Windows sends no SIGTERM")
def test_sigterm_leaves_no_part_file_and_still_ends_the_process(tmp_path):
    ended = subprocess.run([sys.executable, "-c", TERMINATED, tmp_path / "a"])
    assert ended.returncode == -signal.SIGTERM and not list(tmp_path.iterdir())
    before = signal.getsignal(signal.SIGTERM)
    with atomic_write(tmp_path / "a"):
        pass
    assert signal.getsignal(signal.SIGTERM) is before


def test_a_temporary_cache_stands_in_for_a_home_that_cannot_be_written(tmp_path, monkeypatch):
    (tmp_path / "home").touch()
    monkeypatch.delenv("V1CIRCUITS_CACHE")
    monkeypatch.setattr("platformdirs.user_cache_dir", lambda name: tmp_path / "home" / name)
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    (cache_dir() / "a").touch()
    assert cache_dir().parent == tmp_path and (cache_dir() / "a").exists()
