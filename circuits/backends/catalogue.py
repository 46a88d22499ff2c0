"""The shipped backends, by name."""

from __future__ import annotations

from pkgutil import resolve_name

from v1circuits.backends.base import Backend
from v1circuits.backends.devices import Device
from v1circuits.errors import V1CircuitsError, unknown

#: Each shipped backend's name, and its class, which is imported on first use.
BACKENDS = {
    "brian2": "v1circuits.backends.brian.backend:BrianBackend",
    "fast": "v1circuits.backends.fast.backend:FastBackend",
    "numpy": "v1circuits.backends.arrays.backend:ArrayBackend",
    "torch": "v1circuits.backends.torch.backend:TorchBackend",
}


def get_backend(backend: str | Backend | None, device: Device = None) -> Backend:
    """Give a shipped backend by its name.

    Parameters
    ----------
    backend : {"brian2", "fast", "numpy", "torch"}, Backend or None
        An object is given back as it is. None is "brian2", unless there is a device.
    device : str or torch.device, optional
        Run in PyTorch on this device, such as "cuda". That also takes the fast path's place.

    Returns
    -------
    Backend

    Examples
    --------
    >>> get_backend("fast").name
    'fast'
    """
    if device is not None:
        if backend not in (None, "fast", "torch"):
            name = getattr(backend, "name", backend)
            raise V1CircuitsError(
                f"the backend {name!r} takes no device: leave one of the two out, or use 'torch'"
            )
        return resolve_name(BACKENDS["torch"])(device, settles_frames=backend == "fast")
    backend = "brian2" if backend is None else backend
    if isinstance(backend, Backend):
        return backend
    if not isinstance(backend, str) or backend not in BACKENDS:
        raise V1CircuitsError(unknown("backend", backend, BACKENDS))
    return resolve_name(BACKENDS[backend])()
