"""Folders of classes, their random splits, and Caltech101 in the forms in which it comes."""

import hashlib
import os
import tarfile
import tempfile
import unicodedata
import zipfile
import zlib
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path, PurePosixPath

import numpy as np

from v1circuits.errors import DataError, LimitError
from v1circuits.imaging.images import image_digest, images_below, visible_entries
from v1circuits.runtime.files import PathLike, cache_dir

CALTECH_URL = "https://data.caltech.edu/records/mzrjq-6wc02/files/caltech-101.zip"
CALTECH_SHA256 = "331234750fc7f77520e50d9565e8b6907b03565e30320da1401130db08c61f91"
CALTECH_DOI = "10.22002/D1.20086"
MAX_UNPACKED_BYTES = 20 * 10**9
_CALTECH = "101_ObjectCategories"


@dataclass(frozen=True, eq=False)
class Dataset:
    """Images (paths or arrays), with `labels` that index `classes`."""

    name: str
    classes: tuple[str, ...]
    images: list
    labels: np.ndarray

    @cached_property
    def fingerprint(self) -> str:
        """A digest of the classes and of every image's content, wherever the files are."""
        digest = hashlib.sha256(ascii((self.classes, self.labels.tolist())).encode())
        for image in self.images:
            digest.update(image_digest(image).encode())
        return digest.hexdigest()

    def split(
        self, n_train: int = 30, n_test: int = 50, seed: int = 0, run: int = 0
    ) -> tuple[np.ndarray, np.ndarray]:
        """Give the indices of `n_train` random images a class, and of up to `n_test` others."""
        self.require(n_train + 1, f"training on {n_train} and testing on the rest")
        rng = np.random.default_rng([seed, run])
        train, test = [], []
        for label in range(len(self.classes)):
            members = np.flatnonzero(self.labels == label)
            members = members[rng.permutation(len(members))]
            train.append(members[:n_train])
            test.append(members[n_train : n_train + n_test])
        return np.concatenate(train), np.concatenate(test)

    def take(self, indices: Iterable[int]) -> tuple[list, np.ndarray]:
        """Give those images and their labels."""
        chosen = list(indices)
        return [self.images[index] for index in chosen], self.labels[chosen]

    def require(self, least: int, purpose: str) -> None:
        """Refuse the data if a class has fewer than `least` images."""
        counts = np.bincount(self.labels, minlength=len(self.classes))
        if counts.min() < least:
            others = np.count_nonzero(counts < least) - 1
            raise DataError(
                f"class {self.classes[counts.argmin()]!r} has too few images ({counts.min()})"
                + (f", as do {others} more" if others else "")
                + f": {purpose} needs {least} in each class"
            )


def load_dataset(source: PathLike | Dataset | None = None) -> Dataset:
    """Open a folder, zip or tar file that holds one folder of images for each class.

    Caltech101 may be given as its zip, its tar.gz, its folder or a folder above that. With no
    `source`, it is downloaded into the cache.
    """
    if isinstance(source, Dataset):
        return source
    path = download_caltech101() if source is None else Path(source).expanduser()
    if not path.exists():
        raise DataError(f"{path}: no such file or folder")
    root = _class_root(path.absolute())  # A cluster's workers start in other folders.
    folders = {folder.name: list(images_below(folder)) for folder in _subfolders(root)}
    # A folder with no images, such as one of notes, is not a class.
    found = {unicodedata.normalize("NFC", name): files for name, files in folders.items() if files}
    if len(found) < 2:
        held = f"a single class, {next(iter(found))!r}" if found else "no folders of images"
        raise DataError(f"{path} holds {held}: give a folder with one subfolder for each class")
    labels = np.repeat(np.arange(len(found)), [len(files) for files in found.values()])
    images = [file for files in found.values() for file in files]
    name = "Caltech101" if root.name == _CALTECH else path.resolve().name
    return Dataset(name, tuple(found), images, labels)


def download_caltech101(url: str | None = None, sha256: str | None = None) -> Path:
    """Give the path of Caltech101's zip in the cache, after downloading and checking it."""
    import pooch

    url, sha256 = url or CALTECH_URL, sha256 or CALTECH_SHA256
    target = cache_dir() / "caltech-101.zip"
    try:
        pooch.retrieve(url, f"sha256:{sha256}", target.name, target.parent, progressbar=True)
    except (OSError, ValueError) as error:
        cause = "the checksum was wrong" if type(error) is ValueError else type(error).__name__
        raise DataError(
            f"Caltech101 could not be downloaded from {url} ({cause}). Try again, or get "
            f"caltech-101.zip from https://doi.org/{CALTECH_DOI} and put it at {target}"
        ) from error
    return target


def _subfolders(folder: Path) -> list[Path]:
    return [folder / entry.name for entry in visible_entries(folder) if entry.is_dir()]


def _class_root(path: Path) -> Path:
    if path.is_file():
        path = _unpack(path)
        inner = _subfolders(path)
        if len(inner) == 1 and _subfolders(inner[0]):  # Archives often add a folder of their own.
            path = inner[0]
    if path.name == _CALTECH:
        return path
    nearby = [path, *_subfolders(path)]
    nearby += [below for folder in nearby[1:] for below in _subfolders(folder)]
    for name in (_CALTECH, f"{_CALTECH}.tar.gz", "caltech-101.zip"):
        for folder in nearby:
            if (folder / name).exists():
                return _class_root(folder / name)
    return path


def _unpack(archive: Path) -> Path:
    """Unpack into the cache, under a digest of the archive, whole or not at all."""
    with open(archive, "rb") as file:
        folder = cache_dir() / "unpacked" / hashlib.file_digest(file, "sha256").hexdigest()[:20]
    if folder.is_dir():
        return folder
    folder.parent.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder.parent, prefix=".") as scratch:
        partial = Path(scratch, "files")
        partial.mkdir()
        try:
            _extract(archive, partial)
        except (tarfile.TarError, zipfile.BadZipFile, zlib.error, EOFError, RuntimeError):
            raise DataError(f"{archive} is not a folder, nor a sound zip or tar file") from None
        try:
            os.rename(partial, folder)
        except OSError:
            if not folder.is_dir():  # Otherwise another process has just unpacked it.
                raise
    return folder


def _extract(archive: Path, folder: Path) -> None:
    if zipfile.is_zipfile(archive):
        with zipfile.ZipFile(archive) as zipped:
            _check_members(archive, ((m.filename, m.file_size, True) for m in zipped.infolist()))
            zipped.extractall(folder)
    else:
        with tarfile.open(archive) as tar:
            _check_members(archive, ((m.name, m.size, m.isfile() or m.isdir()) for m in tar))
            tar.extractall(folder, filter="data")


def _check_members(archive: Path, members: Iterable[tuple[str, int, bool]]) -> None:
    total = 0
    for name, size, plain in members:
        path = PurePosixPath(name.replace("\\", "/"))
        if path.is_absolute() or ".." in path.parts:
            raise DataError(f"{archive} is refused: its member {name!r} points outside its folder")
        if not plain:
            raise DataError(f"{archive} is refused: its member {name!r} is a link or a device")
        total += size
        if total > MAX_UNPACKED_BYTES:
            raise LimitError(
                f"{archive} unpacks past the limit of {MAX_UNPACKED_BYTES / 1e9:g} GB: "
                "unpack it yourself and give the folder"
            )
