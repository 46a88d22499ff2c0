"""How much memory a job may take."""

from pathlib import Path


def available_memory() -> int:
    """The bytes that this process may still take, within its container's limit if it has one."""
    import psutil

    free = psutil.virtual_memory().available
    limit = Path("/sys/fs/cgroup/memory.max")
    if limit.is_file() and (text := limit.read_text().strip()).isdigit():
        free = min(free, int(text) - psutil.Process().memory_info().rss)
    return free
