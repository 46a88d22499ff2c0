"""The shipped backends, by name."""

from __future__ import annotations

from pkgutil import resolve_name

from v1circuits.backends.base import Backend
from v1circuits.errors import V1CircuitsError, unknown

#: Each shipped backend's name, and its class, which is imported on first use.
BACKENDS = {
    "brian2": "v1circuits.backends.brian.backend:BrianBackend",
    "fast": "v1circuits.backends.fast.backend:FastBackend",
    "numpy": "v1circuits.backends.arrays.backend:ArrayBackend",
}


def get_backend(backend: str | Backend) -> Backend:
    """Give a shipped backend by its name.

    Parameters
    ----------
    backend : {"brian2", "fast", "numpy"} or Backend
        An object is given back as it is.

    Returns
    -------
    Backend

    Examples
    --------
    >>> get_backend("fast").dynamic
    False
    """
    if isinstance(backend, Backend):
        return backend
    if not isinstance(backend, str) or backend not in BACKENDS:
        raise V1CircuitsError(unknown("backend", backend, BACKENDS))
    return resolve_name(BACKENDS[backend])()
