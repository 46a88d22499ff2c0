"""What attention does with a saliency map: it picks out proto-objects, and shifts between them."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from v1circuits.errors import LimitError, V1CircuitsError, unknown
from v1circuits.imaging import checks
from v1circuits.imaging.recipes import GRID
from v1circuits.imaging.resample import resize, with_area

MAX_DURATION = 60_000  # ms
_SHEET = 64 * 48  # cells


class Shift(NamedTuple):
    """One move of the focus of attention, to a disc of the map.

    Attributes
    ----------
    time : int
        When it moves, in ms.
    y : int
        The row of the disc's centre, in pixels.
    x : int
        Its column.
    radius : float
        In pixels: a sixth of the map's shorter side.
    """

    time: int
    y: int
    x: int
    radius: float


def shifts_of_attention(
    saliency: ArrayLike, duration: float = 500, form: str = "neural"
) -> list[Shift]:
    """Scan a map by winner-take-all and inhibition of return (Itti, Koch & Niebur 1998).

    Parameters
    ----------
    saliency : array_like, shape (y, x)
        Any method's map. A flat one draws no attention.
    duration : float
        How long to look, in ms, up to 60,000.
    form : {"neural", "event"}
        "neural" simulates leaky integrators that drive integrate-and-fire cells. "event" attends
        every 50 ms to the greatest value outside the discs attended in the last 700 ms.

    Returns
    -------
    list of Shift
        In order of time.

    Examples
    --------
    >>> saliency = np.zeros((30, 30))
    >>> saliency[20, 5], saliency[4, 25] = 1, 0.5
    >>> [shift[:3] for shift in shifts_of_attention(saliency, 100, "event")]
    [(50, 20, 5), (100, 4, 25)]
    """
    forms = {"neural": _neural_shifts, "event": _event_shifts}
    if form not in forms:
        raise V1CircuitsError(unknown("form", form, forms))
    if checks.positive("duration", duration) > MAX_DURATION:
        raise LimitError(f"duration={duration} ms is past the limit of {MAX_DURATION:,} ms")
    values = checks.a_map(saliency)
    if values.min() == values.max():
        return []
    sheet = resize(values - min(values.min(), 0), with_area(values.shape, min(values.size, _SHEET)))
    # Each cell's place in the map's pixels, as y + ix, so that a distance is an absolute value.
    y, x = (_centres(n, m) for n, m in zip(values.shape, sheet.shape, strict=True))
    radius = min(values.shape) / 6
    places = (y[:, None] + 1j * x).ravel()
    winners = forms[form](sheet.ravel() / sheet.max(), places / radius, int(duration))
    return [Shift(t, int(places[i].real), int(places[i].imag), radius) for t, i in winners]


def _neural_shifts(drive: np.ndarray, places: np.ndarray, duration: int) -> Iterator[tuple]:
    sheet, winner_take_all = drive.copy(), np.zeros_like(drive)
    held_until = np.zeros(len(drive), int)
    for time in range(1, duration + 1):
        sheet += (drive - sheet) / 200 * (time > held_until)
        winner_take_all += (4 * sheet - winner_take_all) / 100
        winner = winner_take_all.argmax()
        if winner_take_all[winner] >= 1:
            yield time, winner
            distance = abs(places - places[winner])
            winner_take_all[:] = 0
            sheet[distance <= 1], held_until[distance <= 1] = 0, time + 400
            sheet[distance <= 2] *= 1.05


def _event_shifts(drive: np.ndarray, places: np.ndarray, duration: int) -> Iterator[tuple]:
    held_until = np.zeros(len(drive), int)
    for time in range(50, duration + 1, 50):
        free = drive * (time > held_until)
        winner = free.argmax()
        if free[winner] > 0:
            yield time, winner
            held_until[abs(places - places[winner]) <= 1] = time + 700


def proto_objects(saliency: ArrayLike, quantile: float = 0.95) -> np.ndarray:
    """Label the regions of a map that stand above a quantile (Seo & Milanfar 2009).

    They are found on the model's 64×64 grid, where a 5×5 disc joins neighbouring pixels.

    Parameters
    ----------
    saliency : array_like, shape (y, x)
        Any method's map.
    quantile : float
        The fraction of the map that lies below the threshold, between 0 and 1.

    Returns
    -------
    ndarray of int, shape (y, x)
        0 is the background, 1 the region with the highest peak, 2 the next, and so on.

    Examples
    --------
    >>> saliency = np.zeros((30, 30))
    >>> saliency[20, 5], saliency[4, 25] = 1, 0.5
    >>> proto_objects(saliency)[[20, 4, 0], [5, 25, 0]].tolist()
    [1, 2, 0]
    """
    from scipy import ndimage

    if checks.positive("quantile", quantile) >= 1:
        raise V1CircuitsError(f"quantile={quantile!r}: give a fraction below 1, such as 0.95")
    values = checks.a_map(saliency)
    grid = resize(values - values.min(), np.minimum(values.shape, GRID).tolist())
    # A plateau at the top has nothing above its quantile, and is an object all the same.
    salient = (grid > np.quantile(grid, quantile)) | ((grid == grid.max()) & (grid > 0))
    disc = np.hypot(*np.mgrid[-2:3, -2:3]) < 2.5
    labels, count = ndimage.label(ndimage.binary_dilation(salient, disc), np.ones((3, 3)))
    peaks = ndimage.maximum(grid, labels, np.arange(1, count + 1))
    ranks = np.zeros(count + 1, np.int32)
    ranks[1 + np.argsort(np.negative(peaks), kind="stable")] = np.arange(1, count + 1)
    return ranks[labels][np.ix_(*map(_centres, grid.shape, values.shape))]


def _centres(n: int, m: int) -> np.ndarray:
    """Which of n samples lies under the centre of each of m samples over the same span."""
    return ((np.arange(m) + 0.5) * n / m).astype(int)
