"""The saliency models in plain NumPy and float64, straight from their definitions.

They share no code with the package. The tests use them as oracles, and the benchmark as baselines.
"""

import itertools

import numpy as np
from scipy import ndimage

SIDE, CORNER = 0.4566114775, 0.0787866859
DISC = np.array([[CORNER, SIDE, CORNER], [SIDE, 1, SIDE], [CORNER, SIDE, CORNER]])


def lab(rgb):
    linear = ((rgb + 0.099) / 1.099) ** (1 / 0.45)
    linear = np.where(linear < 0.018, rgb / 4.5138, linear)
    matrix = [
        [3.240479, -1.53715, -0.498535],
        [-0.969256, 1.875992, 0.041556],
        [0.055648, -0.204043, 1.057311],
    ]
    xyz = linear @ np.linalg.inv(matrix).T / [0.950456, 1, 1.088754]
    x, y, z = np.where(xyz < 0.008856, 841 / 108 * xyz + 4 / 29, np.cbrt(xyz)).transpose(2, 0, 1)
    return np.stack([116 * y - 16, 500 * (x - y), 200 * (y - z)])


def resize(x, shape):
    def matrix(n, m):
        sources = np.arange(-n, 2 * n)
        centres = (np.arange(m)[:, None] + 0.5) * n / m - 0.5
        before, inside, after = np.split(
            np.maximum(0, 1 - abs(sources - centres) / max(1, n / m)), 3, axis=1
        )
        weights = inside + before[:, ::-1] + after[:, ::-1]
        return weights / weights.sum(1, keepdims=True)

    return matrix(x.shape[-2], shape[0]) @ x @ matrix(x.shape[-1], shape[1]).T


def stretch(x):
    return (x - x.min()) / np.ptp(x)


def mirror(x, sides):
    return np.pad(
        x, [(s // 2, s // 2) for s in sides] + [(0, 0)] * (x.ndim - len(sides)), "reflect"
    )


def shifts(x, sides):
    """Each offset of a window, with the view of x that lies there."""
    for corner in itertools.product(*map(range, sides)):
        view = tuple(
            slice(c, n - s + 1 + c) for c, n, s in zip(corner, x.shape, sides, strict=False)
        )
        yield corner, x[view]


def kernels(x, recipe):
    """Steering kernels on (y, x, 9) or (y, x, t, 27), for P = 3."""
    n, released = x.ndim, recipe == "released"
    window = (3,) * n
    w = np.ones(window)
    if released:
        w = DISC if n == 2 else DISC[:, :, None] * DISC[:, None] * DISC / DISC[1] ** 2
    g = mirror(np.stack(np.gradient(x), -1), window)
    outer = g[..., :, None] * g[..., None, :]
    squares, v = np.linalg.eigh(sum(w[d] ** 2 * part for d, part in shifts(outer, window)))
    s = np.sqrt(np.maximum(squares, 0))
    others = s[..., ::-1] if n == 2 else np.sqrt(np.roll(s, 1, -1) * np.roll(s, 2, -1))
    a = ((s + 1) / (others + 1)) ** (1 if released else 2)
    gamma = ((s.prod(-1) + 1e-7) / w.sum()) ** (0.42 if released else 0.008)
    c = gamma[..., None, None] * (v * a[..., None, :]) @ v.swapaxes(-1, -2)
    crossed, h = (True, 0.2) if released and n == 2 else (False, 1)
    values = []
    for corner, there in shifts(mirror(c, window), window):
        d = np.subtract(corner[::-1] if crossed else corner, 1)
        value = np.exp(-np.einsum("...ij,i,j->...", there, d, d) / (2 * h**2))
        values.append(value if released else value * np.sqrt(np.linalg.det(there)) / h**2)
    k = np.stack(values, -1)
    return k if released else k / k.sum(-1, keepdims=True)


def still_kernels(x, recipe):
    return np.concatenate([kernels(c, recipe) for c in np.atleast_3d(x).transpose(2, 0, 1)], -1)


def local(field, patch, surround, sigma):
    def box(values):
        for axis in range(values.ndim):
            sides = [patch if i == axis else 1 for i in range(values.ndim)]
            values = sum(part for _, part in shifts(values, sides))
        return values

    centre = mirror(field, (patch,) * len(surround))
    wide = mirror(centre, surround)
    norms = dict(shifts(np.sqrt(box((wide**2).sum(-1))), surround))
    own, total = norms[tuple(s // 2 for s in surround)], 0
    for corner, there in shifts(wide, surround):
        rho = box(np.einsum("...f,...f->...", centre, there)) / (own * norms[corner])
        total = total + np.exp((rho - 1) / sigma**2)
    return 1 / total


def whole(field, patch, sigma):
    window = (patch, patch)
    f = np.concatenate([part for _, part in shifts(mirror(field, window), window)], -1)
    f = f.reshape(-1, f.shape[-1])
    f /= np.linalg.norm(f, axis=1, keepdims=True)
    return 1 / np.exp((f @ f.T - 1) / sigma**2).sum(1).reshape(field.shape[:2])


def resemblance_map(rgb, everywhere=False):
    """The released recipe, from RGB on 0..1 to a map of its size."""
    x = np.stack([stretch(channel) for channel in resize(lab(rgb), (64, 64))], -1)
    field = still_kernels(x, "released")
    s = whole(field, 7, 0.07) if everywhere else local(field, 9, (7, 7), 0.07)
    return resize(stretch(s), rgb.shape[:2])


def space_time(x, recipe="released"):
    surround, sigma = ((3, 3, 3), 0.7) if recipe == "released" else ((3, 3, 7), 0.07)
    return local(kernels(x, recipe), 1, surround, sigma)


def halve(x):
    taps = np.array([1, 4, 6, 4, 1]) / 16
    x = ndimage.correlate1d(x, taps, 0, mode="mirror")[::2]
    return ndimage.correlate1d(x, taps, 1, mode="mirror")[:, ::2]


def enlarge(x, factor, shape):
    def matrix(n, m):
        return np.maximum(0, 1 - abs(np.minimum(np.arange(m) / factor, n - 1)[:, None] - range(n)))

    return matrix(x.shape[0], shape[0]) @ x @ matrix(x.shape[1], shape[1]).T


def normalize(x):
    if np.ptp(x) < 1e-6:
        return np.zeros_like(x)
    x = stretch(x)
    inner = x[1:-1, 1:-1]
    around = np.maximum.reduce([x[:-2, 1:-1], x[2:, 1:-1], x[1:-1, :-2], x[1:-1, 2:]])
    peaks = np.sort(inner[(inner >= around) & (inner > 0.1)])
    peaks = peaks[:-1] if len(peaks) and peaks[-1] == 1 else peaks
    return x * (1 - (peaks.mean() if len(peaks) else 0)) ** 2


def itti(rgb, printed=False):
    """S at level 4."""

    def pyramid(x):
        return list(itertools.accumulate(range(8), lambda level, _: halve(level), initial=x))

    def gabor(x, theta):
        dy, dx = np.mgrid[-4:5, -4:5]
        wave = np.exp(2j * np.pi * (dx * np.cos(theta) + dy * np.sin(theta)) / 7)
        f = np.exp(-(dx**2 + dy**2) / (2 * (7 / 3) ** 2)) * wave
        parts = [(p - p.mean()) / np.linalg.norm(p - p.mean()) for p in (f.real, f.imag)]
        return np.hypot(*(ndimage.correlate(x, p, mode="mirror") for p in parts))

    def across_scales(levels, sign=1):
        total = 0
        for c, gap in itertools.product((2, 3, 4), (3, 4)):
            x = normalize(abs(levels[c] - sign * enlarge(levels[c + gap], 2**gap, levels[c].shape)))
            for _ in range(4 - c):
                x = halve(x)
            total = total + x
        return total

    i = rgb.mean(2)
    r, g, b = np.where(i > i.max() / 10, rgb.transpose(2, 0, 1) / np.maximum(i, 1e-12), 0)
    broad = r - (g + b) / 2, g - (r + b) / 2, b - (r + g) / 2, (r + g) / 2 - abs(r - g) / 2 - b
    red, green, blue, yellow = np.maximum(broad, 0)
    grey, sign = pyramid(i), -1 if printed else 1
    colour = across_scales(pyramid(red - green), sign) + across_scales(pyramid(blue - yellow), sign)
    orientation = sum(
        normalize(across_scales({k: gabor(grey[k], theta) for k in range(2, 9)}))
        for theta in np.radians([0, 45, 90, 135])
    )
    return (normalize(across_scales(grey)) + normalize(colour) + normalize(orientation)) / 3
