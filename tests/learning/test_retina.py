import numpy as np
import pytest

import v1circuits as vc
from v1circuits.learning.retina import fit_retina
from v1circuits.models.multipath import multipath
from v1circuits.recognition.sizes import at_size


def retina(shapes, encoding="grey-area", magnification=4):
    wiring = vc.Wiring("retina", vc.Input("image", encoding, 160))
    wiring.add("cells", "x", x=vc.excite("image"))
    images = [np.zeros(shape) for shape in shapes]
    return fit_retina(wiring.circuit(), images, magnification).inputs[0].size


@pytest.mark.parametrize(("side", "size"), [(8, 48), (32, 128), (40, 160), (500, 160)])
def test_small_images_shrink_the_retina_and_large_ones_leave_it(side, size):
    assert retina([(side, side)]) == size
    assert retina([(side, side)], magnification=None) == 160


def test_it_follows_the_median_of_the_side_that_is_scaled():
    shapes = [(16, 64), (16, 64), (900, 900)]
    assert (retina(shapes), retina(shapes, "grey")) == (128, 64)


def test_it_stays_large_enough_for_the_filters():
    wiring = vc.Wiring("wide", vc.Input("image", "grey", 160))
    wiring.add("cells", "x", x=vc.excite("image", vc.geometry.FilterBank(np.ones((1, 1, 61, 61)))))
    assert fit_retina(wiring.circuit(), [np.zeros((8, 8))], 4).inputs[0].size == 61


def test_multipath_follows_small_images_unless_it_is_given_a_size():
    images, own = np.random.default_rng(0).random((4, 8, 8)), multipath(prototypes=8)
    circuits = own, multipath(size=60, prototypes=8), at_size(own, 70)
    assert [vc.learning.fit(c, images).inputs[0].size for c in circuits] == [48, 60, 70]
