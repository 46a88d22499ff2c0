"""Note which output files a command has finished, so that the same command goes on from there."""

import hashlib
import secrets
from collections.abc import Sequence
from pathlib import Path

from v1circuits.runtime.checkpoints import key_of
from v1circuits.runtime.files import file_digest


class Journal:
    """A file beside the outputs, which lasts until `finish`.

    A task is named by the content of its input. It counts as done only under the same code and
    settings, and while its outputs hold what it wrote.
    """

    def __init__(self, path: Path, *depends_on: object) -> None:
        self._path, self._job = path, key_of(*depends_on) or secrets.token_hex()
        text = path.read_text(errors="replace") if path.is_file() else ""
        self._lines = set(text.splitlines())

    def has_begun(self, task: str) -> bool:
        """Whether any outputs of it that exist are an earlier run's own, and so may be replaced."""
        return self._line("begun", task) in self._lines

    def has_done(self, task: str, outputs: Sequence[Path]) -> bool:
        whole = self.has_begun(task) and all(path.is_file() for path in outputs)
        return whole and self._line("done", task, outputs) in self._lines

    def begin(self, task: str) -> None:
        self._note(self._line("begun", task))

    def end(self, task: str, outputs: Sequence[Path]) -> None:
        self._note(self._line("done", task, outputs))

    def finish(self) -> None:
        self._path.unlink(missing_ok=True)

    def _line(self, state: str, task: str, outputs: Sequence[Path] = ()) -> str:
        facts = self._job, task, list(map(file_digest, outputs))
        return f"{state} {hashlib.sha256(ascii(facts).encode()).hexdigest()}"

    def _note(self, line: str) -> None:
        self._path.parent.mkdir(parents=True, exist_ok=True)
        with self._path.open("a") as file:
            print(line, file=file)
