import numpy as np
import pytest
from PIL import Image

import v1circuits as vc
from v1circuits.analysis.features import features
from v1circuits.errors import DataError
from v1circuits.recognition.extraction import extract

IMAGES = np.random.default_rng(0).integers(0, 256, (4, 60, 60), np.uint8)


def test_the_model_is_not_written_over(tmp_path):
    path = tmp_path / "m.npz"
    vc.save_wiring(vc.get_circuit("llr"), path)
    before = path.read_bytes()
    (tmp_path / "link.npy").symlink_to(path)
    with pytest.raises(DataError, match="is one of the inputs"):
        features(IMAGES, str(path), out=path)
    with pytest.raises(DataError, match="is one of the inputs"):
        extract(path, IMAGES, out=tmp_path / "link.npy")
    assert path.read_bytes() == before


def test_a_mapped_stack_is_not_written_over(tmp_path):
    path = tmp_path / "stack.npy"
    np.save(path, IMAGES)
    with pytest.raises(DataError, match="is one of the inputs"):
        extract("llr", np.load(path, mmap_mode="r")[1:], out=path)
    assert len(extract("llr", np.load(path), out=path)) == 4


def test_a_loose_image_does_not_cost_the_labels_in_silence(tmp_path):
    for name, image in zip(["a/1.png", "b/1.png", "loose.png"], IMAGES, strict=False):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        Image.fromarray(image).save(tmp_path / name)
    with pytest.raises(DataError, match=r"loose\.png lies beside the class folders"):
        features(tmp_path, "llr")
    assert features(vc.find_images(tmp_path), "llr").labels is None
    assert features(tmp_path, "llr", labels=[0, 1, 1]).labels.tolist() == [0, 1, 1]
    (tmp_path / "loose.png").unlink()
    assert features(tmp_path, "llr").labels.tolist() == ["a", "b"]
