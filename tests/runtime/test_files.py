import pytest

from v1circuits.errors import DataError
from v1circuits.runtime.files import atomic_write, refuse_existing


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
