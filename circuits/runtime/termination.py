"""Let SIGTERM, which a batch system sends when time is up, tidy up as Ctrl-C does."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

#: Files that any thread is still writing, and that must not outlast the process.
unfinished: set[Path] = set()


@contextmanager
def orderly_termination() -> Iterator[None]:
    """On SIGTERM, unwind this block, and only then die of that signal.

    A program that handles the signal itself is left to do so.
    """
    main = threading.current_thread() is threading.main_thread()
    if not main or signal.getsignal(signal.SIGTERM) is not signal.SIG_DFL:
        yield
        return
    received = False

    def unwind(number: int, _: object) -> None:
        nonlocal received
        if not received:
            received = True
            raise SystemExit(128 + number)

    try:
        signal.signal(signal.SIGTERM, unwind)
        yield
    finally:
        if received:
            for path in list(unfinished):
                with suppress(OSError):
                    path.unlink()
        if signal.getsignal(signal.SIGTERM) is unwind:
            signal.signal(signal.SIGTERM, signal.SIG_DFL)
        if received:
            signal.raise_signal(signal.SIGTERM)
