"""How much memory a job may take, and how it keeps what it has had."""

import os
import re
from collections.abc import Iterator
from functools import cache, lru_cache
from pathlib import Path, PurePosixPath
from typing import NamedTuple

import numpy as np

_PROC = Path("/proc/self")
_UNLIMITED = 2**62  # Version 1 writes "no limit" as a number just below 2**63.


class _Names(NamedTuple):
    """What one version of cgroups calls a group's figures."""

    limit: str
    usage: str
    cache: tuple[str, str]


_V1 = _Names(
    "memory.limit_in_bytes", "memory.usage_in_bytes", ("total_active_file", "total_inactive_file")
)
_V2 = _Names("memory.max", "memory.current", ("active_file", "inactive_file"))


def available_memory() -> int:
    """The bytes that this process may still take.

    That is the least of what the machine has free, and of what is left under the limit of the
    process's cgroup and of each one above it. Containers and SLURM set those limits.
    """
    import psutil

    free = psutil.virtual_memory().available
    for folders, names in _cgroups(_PROC, _read(_PROC / "cgroup")):
        free = min([free, *_room(folders, names)])
    return max(free, 0)


@cache
def keep_freed_pages() -> None:
    """Spare a run over many images the cost of faulting each layer's arrays in again.

    glibc hands freed memory back to the system until it has seen a block this large. No page of
    this one is ever touched.
    """
    np.empty(31 << 20, np.uint8)


def _room(folders: list[Path], names: _Names) -> Iterator[int]:
    """What is left in each group that has a limit, from the process's own upwards."""
    for folder in folders:
        limit = _number(folder / names.limit, _UNLIMITED)
        own = folder == folders[0]
        if own and names is _V1:
            # It also tells of the limits above a container, whose folders are out of sight.
            limit = min(limit, _statistics(folder).get("hierarchical_memory_limit", limit))
        # In version 1, a group can opt out of binding those below it.
        if limit < _UNLIMITED and (own or _number(folder / "memory.use_hierarchy", 1)):
            # Usage counts cached files, which the kernel drops before it refuses memory.
            statistics = _statistics(folder)
            cache = sum(statistics.get(name, 0) for name in names.cache)
            yield limit - max(_number(folder / names.usage, 0) - cache, 0)


@lru_cache(maxsize=1)
def _cgroups(proc: Path, memberships: str) -> list[tuple[list[Path], _Names]]:
    """In each mounted hierarchy, the folders of the process's cgroup and of its ancestors."""
    own = {}
    for number, controllers, path in re.findall(r"^(\d+):([^:\n]*):(.*)$", memberships, re.M):
        if "memory" in controllers.split(","):
            own[_V1] = PurePosixPath(path)
        elif number == "0":
            own[_V2] = PurePosixPath(path)
    found = []
    for names, root, point in _mounts(proc):
        # A container mounts only its own branch, which is then the root.
        if names in own and own[names].is_relative_to(root):
            below = own[names].relative_to(root)
            if ".." not in below.parts:
                found.append(([Path(point, part) for part in (below, *below.parents)], names))
    return found


def _mounts(proc: Path) -> Iterator[tuple[_Names, str, str]]:
    """The version, root and mount point of each hierarchy that can limit memory."""
    line = r"^(?:\S+ ){3}(\S+) (\S+) .* - (cgroup2?) \S* (\S+)$"
    for root, point, kind, options in re.findall(line, _read(proc / "mountinfo"), re.M):
        if kind == "cgroup2" or "memory" in options.split(","):
            yield _V2 if kind == "cgroup2" else _V1, _unescaped(root), _unescaped(point)


def _unescaped(path: str) -> str:
    return re.sub(r"\\([0-7]{3})", lambda match: chr(int(match[1], 8)), path)


def _statistics(folder: Path) -> dict[str, int]:
    pairs = re.findall(r"^(\w+) (\d+)$", _read(folder / "memory.stat"), re.M)
    return {name: int(value) for name, value in pairs}


def _number(path: Path, default: int) -> int:
    text = _read(path).strip()
    return int(text) if text.isdigit() else default


def _read(path: Path) -> str:
    """A file's text, or none where there is no such file, as on other systems than Linux."""
    try:
        return os.fsdecode(path.read_bytes())
    except OSError:
        return ""
