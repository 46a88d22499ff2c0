"""From the gradients' second moments at each sample to the shape of its steering kernel."""

import numba
import numpy as np

from v1circuits.imaging.loops import compiled

# The entries of a symmetric matrix, in the order in which they are stored.
PAIRS = {2: [(0, 0), (1, 1), (0, 1)], 3: [(0, 0), (1, 1), (0, 1), (2, 2), (0, 2), (1, 2)]}

# Jacobi's method on a block of matrices at once. The block is one flat array with rows at fixed
# places, which lets the compiler vectorize across matrices. V0, V1, V2 each start three rows.
_N = 128
_A00, _A11, _A01, _A22, _A02, _A12, _V0, _, _, _V1, _, _, _V2 = range(0, 13 * _N, _N)
_VOLUME, _SHAPE = 15 * _N, 16 * _N
_SWEEPS = 4  # reaches round-off for 3×3; one rotation is exact for 2×2

_inlined = numba.njit(inline="always", error_model="numpy")


@_inlined
def _rotate(b: np.ndarray, pp: int, qq: int, pq: int, rp: int, rq: int, vp: int, vq: int) -> None:
    for i in range(_N):
        off, gap = b[pq + i], b[qq + i] - b[pp + i]
        t = 2 * off / np.copysign(abs(gap) + np.sqrt(gap * gap + 4 * off * off) + 1e-150, gap)
        c = 1 / np.sqrt(1 + t * t)
        s = t * c
        b[pp + i] -= t * off
        b[qq + i] += t * off
        b[pq + i] = 0
        _turn(b, rp + i, rq + i, c, s)
        _turn(b, vp + i, vq + i, c, s)
        _turn(b, vp + _N + i, vq + _N + i, c, s)
        _turn(b, vp + 2 * _N + i, vq + 2 * _N + i, c, s)


@_inlined
def _turn(b: np.ndarray, p: int, q: int, c: float, s: float) -> None:
    b[p], b[q] = c * b[p] - s * b[q], s * b[p] + c * b[q]


@_inlined
def _entry(b: np.ndarray, j: int, k: int, a0: float, a1: float, a2: float) -> float:
    return (
        a0 * b[_V0 + j] * b[_V0 + k] + a1 * b[_V1 + j] * b[_V1 + k] + a2 * b[_V2 + j] * b[_V2 + k]
    )


@_inlined
def _recompose(b: np.ndarray, solid: bool, squared: bool) -> None:
    for i in range(_N):
        s0 = np.sqrt(max(b[_A00 + i], 0.0))
        s1 = np.sqrt(max(b[_A11 + i], 0.0))
        s2 = np.sqrt(max(b[_A22 + i], 0.0))
        a0 = (s0 + 1) / ((np.sqrt(s1 * s2) if solid else s1) + 1)
        a1 = (s1 + 1) / ((np.sqrt(s0 * s2) if solid else s0) + 1)
        a2 = (s2 + 1) / (np.sqrt(s0 * s1) + 1) if solid else 1.0
        if squared:
            a0, a1, a2 = a0 * a0, a1 * a1, a2 * a2
        b[_VOLUME + i] = s0 * s1 * (s2 if solid else 1.0)
        b[_SHAPE + i] = a0 * a1 * a2
        j, k = i + _N, i + 2 * _N
        b[_A00 + i], b[_A11 + i] = _entry(b, i, i, a0, a1, a2), _entry(b, j, j, a0, a1, a2)
        b[_A01 + i], b[_A22 + i] = _entry(b, i, j, a0, a1, a2), _entry(b, k, k, a0, a1, a2)
        b[_A02 + i], b[_A12 + i] = _entry(b, i, k, a0, a1, a2), _entry(b, j, k, a0, a1, a2)


@compiled
def ellipses(moments: np.ndarray, squared: bool, out: np.ndarray) -> None:
    """Turn each JᵀJ, on (entry, sample), into Σ aᵉvvᵀ, followed by its determinant and Πs.

    s are the singular values of J and v its right singular vectors. Each a is s + 1 over the
    geometric mean of the other s, plus 1.
    """
    entries, n = moments.shape
    solid = entries == 6
    b = np.empty(17 * _N)
    for start in range(0, n, _N):
        count = min(_N, n - start)
        b[:_VOLUME] = 0
        for row in (_V0, _V1 + _N, _V2 + 2 * _N):
            b[row : row + _N] = 1
        for e in range(entries):
            source, target = moments[e, start:], b[e * _N :]
            for i in range(count):
                target[i] = source[i]
        for _ in range(_SWEEPS if solid else 1):
            _rotate(b, _A00, _A11, _A01, _A02, _A12, _V0, _V1)
            if solid:
                _rotate(b, _A00, _A22, _A02, _A01, _A12, _V0, _V2)
                _rotate(b, _A11, _A22, _A12, _A01, _A02, _V1, _V2)
        _recompose(b, solid, squared)
        for e in range(entries + 2):
            result = b[e * _N if e < entries else _SHAPE if e == entries else _VOLUME :]
            place = out[e, start:]
            for i in range(count):
                place[i] = result[i]
