"""Tell a video file that was cut short, which FFmpeg reads as a whole, shorter one."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import BinaryIO

_SEGMENT = b"\x18\x53\x80\x67"
_ASF_PROPERTIES = bytes.fromhex("a1dcab8c47a9cf118ee400c00c205365")
_OGG_PAGE = 65_307  # The most bytes in one


def is_cut(path: Path, container: str) -> bool:
    """Whether a file ends before its own structure does. `container` is FFmpeg's name for it."""
    check = _CHECKS.get(container.split(",")[0])
    with open(path, "rb") as file:
        return check is not None and check(file, os.fstat(file.fileno()).st_size)


def _read(file: BinaryIO, start: int, count: int) -> bytes:
    file.seek(start)
    return file.read(count)


def _matroska(file: BinaryIO, size: int) -> bool:
    at = 0
    while at < size:
        head = _read(file, at, 12).ljust(12, b"\x80")
        named = 9 - head[0].bit_length()
        if named > 4:
            return True
        width = 9 - head[named].bit_length()
        unknown = 2 ** (7 * width) - 1
        length = int.from_bytes(head[named : named + width]) & unknown
        at += named + width
        # A live recording states no length, so the elements inside are walked instead.
        if length != unknown:
            at += length
            if head[:named] == _SEGMENT:
                break
    return at > size


def _mov(file: BinaryIO, size: int) -> bool:
    at, kind = 0, b""
    while at + 8 <= size:
        head = _read(file, at, 16)
        length, kind = int.from_bytes(head[:4]), head[4:8]
        length = int.from_bytes(head[8:]) if length == 1 else length
        if length < 8 or not kind.isalnum():  # It runs to the end, or a camera's trailer follows.
            return False
        at += length
    return kind == b"moof" or (at > size and kind in (b"mdat", b"moov"))


def _avi(file: BinaryIO, size: int) -> bool:
    at = 0
    while (head := _read(file, at, 8)).startswith(b"RIFF"):
        length = int.from_bytes(head[4:], "little")
        if length in (0, 2**32 - 1):  # It was written to a pipe.
            return False
        at += 8 + length
    return at > size


def _asf(file: BinaryIO, size: int) -> bool:
    properties = file.read(2**16).partition(_ASF_PROPERTIES)[2]
    live = properties[72:73] and properties[72] & 1
    return not live and int.from_bytes(properties[24:32], "little") > size


def _ogg(file: BinaryIO, size: int) -> bool:
    page = _read(file, max(0, size - _OGG_PAGE), _OGG_PAGE).rpartition(b"OggS\0")[2]
    if len(page) < 22:
        return True
    last, table = page[0] & 4, page[22 : 22 + page[21]]
    return not last or len(page) < 22 + page[21] + sum(table)


def _mpegts(file: BinaryIO, size: int) -> bool:
    """It states no length, but its packets have one size and start with one byte."""
    tail = _read(file, max(0, size - 408), 408)
    return not any(
        tail[-last::-step][:2] == b"GG" for last, step in ((188, 188), (188, 192), (204, 204))
    )


def _gif(file: BinaryIO, size: int) -> bool:
    def skip_header(length: int, flags_at: int) -> None:
        flags = file.read(length).ljust(length, b"\0")[flags_at]
        file.seek((flags >> 7) * (6 << (flags & 7)), os.SEEK_CUR)  # A table of colours

    skip_header(13, 10)
    while (kind := file.read(1)) not in (b";", b""):
        if kind == b",":
            skip_header(9, 8)
        if kind in b",!":
            file.read(1)
            while length := int.from_bytes(file.read(1)):
                file.seek(length, os.SEEK_CUR)
    return not kind


_CHECKS: dict[str, Callable[[BinaryIO, int], bool]] = {
    "matroska": _matroska,
    "mov": _mov,
    "avi": _avi,
    "asf": _asf,
    "ogg": _ogg,
    "mpegts": _mpegts,
    "gif": _gif,
}
