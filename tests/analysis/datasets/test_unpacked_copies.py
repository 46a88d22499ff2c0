import shutil
from pathlib import Path

from v1circuits.analysis.datasets import load_dataset


def test_an_unpacked_copy_that_has_lost_or_changed_a_file_is_made_again(class_folder, tmp_path):
    archive = Path(shutil.make_archive(tmp_path / "data", "zip", class_folder))
    data = load_dataset(archive)
    whole = data.fingerprint
    data.images[0].unlink()
    assert load_dataset(archive).fingerprint == whole
    shutil.copy(data.images[1], data.images[0])
    assert load_dataset(archive).fingerprint == whole
