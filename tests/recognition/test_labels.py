import shutil

import numpy as np
import pytest
from PIL import Image

import v1circuits as vc
from v1circuits.analysis.datasets import load_dataset
from v1circuits.errors import DataError
from v1circuits.recognition.training import training_set

IMAGES = np.random.default_rng(0).random((4, 60, 60))


class NotAvailable:
    """As pandas' NA."""

    def __ne__(self, other):
        return self

    def __bool__(self):
        raise TypeError


@pytest.mark.parametrize(
    "labels",
    [
        *(["a", "b", gap, "b"] for gap in (np.nan, None, "", " ", NotAvailable())),
        np.array(["a", "b", np.nan, "b"], object),
        np.array(["a", "b", np.nan, "b"]),
        [0, 1, np.nan, 1],
        np.ma.array([0, 1, 0, 1], mask=[0, 0, 1, 0]),
    ],
)
def test_a_missing_label_is_named_by_its_row(small_model, labels):
    for fit in (
        vc.train,
        vc.HMAX(small_model).fit,
        lambda *data: vc.learning.fit(small_model, *data),
    ):
        with pytest.raises(DataError, match=r"labels are missing .* row 2"):
            fit(IMAGES, labels)


def test_a_folder_may_be_called_nan(make_classes, small_model, tmp_path):
    images = vc.find_images(make_classes(tmp_path, ["nan", "roti"], 1))
    assert set(training_set(small_model, images, ["nan", "roti"]).labels) == {"nan", "roti"}


def test_a_2d_y_is_ignored_unless_classes_are_needed(small_model):
    voxels = np.full((4, 3), np.nan)
    model = vc.HMAX("hmax", n_prototypes=8)
    assert model.fit(IMAGES, voxels).circuit_ == vc.HMAX("hmax", 8).fit(IMAGES).circuit_
    for fit in (
        vc.train,
        vc.HMAX(small_model).fit,
        lambda *data: vc.learning.fit(small_model, *data),
    ):
        with pytest.raises(DataError, match=r"shape \(4, 3\)"):
            fit(IMAGES, voxels)


def test_a_loose_image_is_named(class_folder, small_model, tmp_path):
    root = shutil.copytree(class_folder, tmp_path / "data")
    Image.new("L", (60, 60)).save(root / "stray.png")
    zipped = shutil.make_archive(tmp_path / "zipped", "zip", root)
    for use, source in [
        (load_dataset, root),
        (load_dataset, zipped),
        (vc.train, root),
        (vc.HMAX(small_model).fit, root),
    ]:
        with pytest.raises(DataError, match=r"stray\.png lies beside"):
            use(source)


def test_a_link_gives_no_image_a_second_class(class_folder, tmp_path):
    root = shutil.copytree(class_folder, tmp_path / "data")
    (root / "flat" / "up").symlink_to(root)
    (root / "above").symlink_to(tmp_path)
    assert load_dataset(root).fingerprint == load_dataset(class_folder).fingerprint
    for target in (root / "upright", root / "upright" / "00.png"):
        link = root / "flat" / f"link{target.suffix}"
        link.symlink_to(target)
        for use in (load_dataset, vc.train):
            with pytest.raises(DataError, match="one file in two classes"):
                use(root)
        link.unlink()


def test_numbered_classes_come_in_numeric_order(make_classes, tmp_path):
    assert load_dataset(make_classes(tmp_path, ["10", "2", "1"], 1)).classes == ("1", "2", "10")


@pytest.mark.parametrize("values", [[0, 0, 1, 1], list("aabb")])
@pytest.mark.parametrize("row", range(4))
def test_a_masked_label_in_a_list_is_named_by_its_row(values, row):
    labels = list(np.ma.array(values, mask=np.arange(4) == row))
    with pytest.raises(DataError, match=f"first in row {row} "):
        vc.train(IMAGES, labels, model="hmax", n_prototypes=4)
