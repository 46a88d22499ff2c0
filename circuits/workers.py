"""Spread work over the workers of a Dask cluster."""

from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from typing import Any, TypeVar

from v1circuits.errors import V1CircuitsError
from v1circuits.runtime.installation import releases
from v1circuits.runtime.threads import limit_blas, on_worker

Item = TypeVar("Item")
Result = TypeVar("Result")

_CONNECT_SECONDS = 10


def spread(
    function: Callable[[Item], Result], items: Iterable[Item], scheduler: str | None = None
) -> Iterator[tuple[int, Result]]:
    """Apply a function to many items, here or on the workers of a Dask cluster.

    Parameters
    ----------
    function : callable
        Takes one item. It is sent once, so bind large shared arguments to it with
        ``functools.partial``.
    items : iterable
        They are taken as workers have room for them.
    scheduler : str, optional
        The address of a Dask scheduler. Each item then takes one core of a worker, and is done
        again elsewhere if that worker dies. By default the items are done here, in turn.

    Yields
    ------
    position : int
        The item's place among `items`. On a cluster they come as they are finished, in any order.
    result : object
        ``function(item)``.

    Examples
    --------
    >>> dict(spread(abs, [-3, 4]))
    {0: 3, 1: 4}
    """
    if scheduler is None:
        yield from enumerate(map(function, items))
        return
    with _connect(scheduler) as client:
        import dask
        from distributed import as_completed

        # As a task, not scattered data, so that the scheduler can give it to a new worker.
        with dask.config.set({"distributed.admin.large-graph-warning-threshold": "2 GB"}):
            shared = client.submit(_Parcel(function).open, pure=False)
        waiting, finished = enumerate(items), as_completed(loop=client.loop)
        running: dict[Any, int] = {}
        ours = _Parcel(releases())

        def top_up() -> None:
            room = 3 * max(1, sum(client.nthreads().values())) - len(running)
            for position, item in islice(waiting, max(room, 0)):
                future = client.submit(_on_one_core, shared, _Parcel(item), ours, pure=False)
                running[future.key] = position
                finished.add(future)

        top_up()
        for future in finished:
            yield running.pop(future.key), future.result()
            top_up()


class _Parcel:
    """Keep Dask from looking inside an argument for tasks and keys of its own."""

    def __init__(self, content: Any) -> None:
        self.content = content

    def open(self) -> Any:
        return self.content


def _on_one_core(function: Callable[[Any], Result], item: _Parcel, client: _Parcel) -> Result:
    # Its result would be reported, and cached, as that of the client's code.
    for name, release in releases().items():
        if (wanted := client.open().get(name, release)) != release:
            raise V1CircuitsError(
                f"a worker has another {name} ({release}) than this machine ({wanted}): "
                "install the same on both, and start the workers again"
            )
    token = on_worker.set(True)
    try:
        with limit_blas(1):
            return function(item.open())
    finally:
        on_worker.reset(token)


def _connect(address: str) -> Any:
    try:
        from distributed import Client
    except ImportError:
        raise V1CircuitsError(
            "a scheduler needs Dask: install v1circuits with its [cluster] extra"
        ) from None
    try:
        return Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise V1CircuitsError(f"no Dask scheduler answers at {address!r}: {error}") from None
