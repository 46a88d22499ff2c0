"""Walk folders in one order on every system: by name, with numbers by their value."""

import os
import re
import unicodedata
from collections.abc import Collection, Iterator, Sequence
from decimal import Decimal
from functools import cache
from pathlib import Path

from v1circuits.errors import DataError, ImageError

# A hyphen is a sign only where it joins nothing, and the dots of 2024.1.10 are not decimal points.
_NUMBER = re.compile(r"((?:(?<![^_=])-)?(?:(?<!\d\.)\d+\.\d+(?!\.?\d)|\d+))")


def name_order(name: str) -> tuple[list[str | Decimal], str, str]:
    """A key that puts 2 before 10, 0.25 before 0.5, and run1 before Run3.

    Names with no number go by their characters' codes, on which Caltech101's splits depend.
    """
    text = unicodedata.normalize("NFC", name)
    parts = _NUMBER.split(text.casefold() if _NUMBER.search(text) else text)
    # The "0" places a number among other characters where a digit would be.
    key = [Decimal(part) if i % 2 else part + "0" for i, part in enumerate(parts[:-1])]
    return [*key, parts[-1]], text, name


def visible_entries(folder: Path) -> list[os.DirEntry[str]]:
    """List a folder, less what operating systems leave there."""
    with os.scandir(folder) as entries:
        kept = [e for e in entries if not e.name.startswith(".") and e.name != "__MACOSX"]
    return sorted(kept, key=lambda entry: name_order(entry.name))


def files_below(
    folder: Path, suffixes: Collection[str], above: tuple[Path, ...] = ()
) -> Iterator[Path]:
    """Walk a folder for files, following links but not those that lead back up."""
    real = folder.resolve()
    if any(inner.is_relative_to(real) for inner in above):
        return
    for entry in visible_entries(folder):
        path, suffix = folder / entry.name, os.path.splitext(entry.name)[1].lower()
        if entry.is_dir():
            yield from files_below(path, suffixes, (*above, real))
        elif suffix in suffixes:
            yield path
        elif not suffix and entry.is_symlink() and not path.exists():
            # It may be a whole class, on a disk that is not mounted.
            raise ImageError(f"{path} is a link that leads nowhere: mend or remove it")


def loose_files(root: Path, files: Sequence[Path]) -> str | None:
    """Say which files lie beside a folder's subfolders, if it holds files in both places."""
    loose = [file for file in files if file.parent == root]
    if len(loose) in (0, len(files)):
        return None
    more = f" (one of {len(loose)})" * (len(loose) > 1)
    return f"{loose[0]}{more} lies beside the class folders: move it into one, or out of {root}"


def folder_classes(root: Path, files: Sequence[Path]) -> list[str] | None:
    """Name the subfolder that holds each file, or give None if any is in none."""
    depth = len(root.parts)
    if any(len(file.parts) < depth + 2 for file in files):
        return None
    classes = [unicodedata.normalize("NFC", file.parts[depth]) for file in files]
    real_folder = cache(os.path.realpath)
    seen: dict[str, int] = {}
    for index, file in enumerate(files):
        folder, name = os.path.split(os.path.realpath(file) if file.is_symlink() else file)
        first = seen.setdefault(os.path.join(real_folder(folder), name), index)
        if classes[first] != classes[index]:
            raise DataError(f"{files[first]} and {file} are one file in two classes: remove a link")
    return classes
