"""Download Caltech101."""

import os
from pathlib import Path

from v1circuits.errors import DataError
from v1circuits.runtime.files import cache_dir, preferred_cache_dir

CALTECH_URL = "https://data.caltech.edu/records/mzrjq-6wc02/files/caltech-101.zip"
CALTECH_SHA256 = "331234750fc7f77520e50d9565e8b6907b03565e30320da1401130db08c61f91"
CALTECH_DOI = "10.22002/D1.20086"


def download_caltech101(url: str | None = None, sha256: str | None = None) -> Path:
    """Download Caltech101 into the cache, unless a sound copy is there.

    Parameters
    ----------
    url : str, optional
        A mirror of ``caltech-101.zip``. By default, CaltechDATA's copy.
    sha256 : str, optional
        The checksum that the file must have. By default, that of CaltechDATA's copy.

    Returns
    -------
    Path
        The zip file.
    """
    import pooch

    url, sha256 = url or CALTECH_URL, sha256 or CALTECH_SHA256
    target = preferred_cache_dir() / "caltech-101.zip"
    if not os.path.isfile(target):
        target = cache_dir() / target.name
    try:
        pooch.retrieve(url, f"sha256:{sha256}", target.name, target.parent, progressbar=True)
    except (OSError, ValueError) as error:
        cause = "the checksum was wrong" if type(error) is ValueError else type(error).__name__
        raise DataError(
            f"Caltech101 could not be downloaded from {url} ({cause}). Try again, or get "
            f"caltech-101.zip from https://doi.org/{CALTECH_DOI} and put it at {target}"
        ) from error
    return target
