import numpy as np
import pytest

from v1circuits.core.layout import Layout
from v1circuits.errors import WiringError

LAYOUT = Layout.of_shapes(2, ((20, 30), (3, 3)))


def test_index_is_the_inverse_of_locate_whatever_the_type_of_integer():
    cells = np.arange(LAYOUT.size)
    places = [place.astype(np.uint8) for place in LAYOUT.locate(cells)]
    np.testing.assert_array_equal(LAYOUT.index(*places), cells)
    assert LAYOUT.index(1, 1, 2, 2) == LAYOUT.size - 1


@pytest.mark.parametrize(
    ("place", "message"),
    [
        ((0, 1, 5, 0), "y must be from 0 to 2, not 5"),
        ((0, [0, 1], 0, 3), "x must be from 0 to 2, not 3"),
        ((0, 0, 0, -1), "x must be from 0 to 29, not -1"),
        ((2, 0, 0, 0), "channel must be from 0 to 1"),
        ((0, -1, 0, 0), "sheet must be from 0 to 1"),
        ((0, 0, 0.5, 0), "y must be a whole number"),
    ],
)
def test_a_place_off_the_sheet_is_refused(place, message):
    with pytest.raises(WiringError, match=message):
        LAYOUT.index(*place)


@pytest.mark.parametrize("cell", [-1, LAYOUT.size])
def test_a_cell_that_there_is_not_is_refused(cell):
    with pytest.raises(WiringError, match="cell must be from 0 to 1217"):
        LAYOUT.locate(np.array([0, cell]))
