"""Public data sets by name: found in the package, in DIVCORE_DATA or in the cache, or else downloaded.

A name is the file's path inside DIVCORE_DATA. Every copy is verified before use. Importing this is cheap.
"""

import csv
import difflib
import functools
import hashlib
import os
import tempfile
from dataclasses import dataclass
from pathlib import Path

from divcore.errors import InputError

SHIPPED = Path(__file__).with_name("shipped")
_GITHUB = "https://raw.githubusercontent.com"
# A name's first part, and the address that replaces it. Each is pinned to a commit.
_ADDRESSES = {
    "div-paper": f"{_GITHUB}/aholovchak/DIV/73750265969be58df8e223bad4a19c456cc3ea44/data",
    "maketable4.dta": (
        f"{_GITHUB}/QuantEcon/data-lectures/07079042d1a86d77c71ef935d9fad12a02f85e91/lectures/maketable4.dta"
    ),
}
_TIMEOUT_SECONDS = 30


@dataclass(frozen=True)
class PublicFile:
    """`checksum` is "sha256:HEX", or "git-blob:HEX" where only git's id of the content is known."""

    name: str
    checksum: str
    address: str | None

    def matches(self, path: Path) -> bool:
        algorithm, _, expected = self.checksum.partition(":")
        blob_header = f"blob {path.stat().st_size}\0".encode()
        start = hashlib.sha256() if algorithm == "sha256" else hashlib.sha1(blob_header)
        with path.open("rb") as stream:
            return hashlib.file_digest(stream, lambda: start).hexdigest() == expected

    def find(self) -> Path | None:
        """A verified copy on this machine. Never downloads."""
        for folder in filter(None, (str(SHIPPED), os.environ.get("DIVCORE_DATA"))):
            path = Path(folder).expanduser().absolute() / self.name
            if path.is_file():
                if not self.matches(path):
                    raise InputError(
                        f"{path} does not have the checksum {self.checksum}. Replace or remove it."
                    )
                return path
        cached = cache_folder() / self.name
        return cached if cached.is_file() and self.matches(cached) else None

    def fetch(self) -> Path:
        """A verified copy, downloaded into the cache if there is none."""
        if path := self.find():
            return path
        if self.address is None:
            raise self._unavailable("it has no public address")
        if os.environ.get("DIVCORE_OFFLINE"):
            raise self._unavailable("DIVCORE_OFFLINE forbids downloading it")
        import pooch

        cached = cache_folder() / self.name
        try:
            cached.parent.mkdir(parents=True, exist_ok=True)
            with tempfile.TemporaryDirectory(dir=cached.parent) as scratch:
                download = Path(scratch, "download")
                pooch.HTTPDownloader(timeout=_TIMEOUT_SECONDS)(self.address, str(download), None)
                if not self.matches(download):
                    raise self._unavailable(f"the download from {self.address} is truncated or altered")
                download.replace(cached)
        except OSError as error:
            raise self._unavailable(f"downloading {self.address} failed ({type(error).__name__})") from error
        return cached

    def _unavailable(self, reason: str) -> InputError:
        return InputError(
            f"There is no copy of {self.name}, and {reason}. Put the file at $DIVCORE_DATA/{self.name}, "
            f"where DIVCORE_DATA names any folder. Its checksum must be {self.checksum}."
        )


def public_file(name: str) -> PublicFile:
    checksums = _checksums()
    if name not in checksums:
        nearest = difflib.get_close_matches(name, checksums, n=1, cutoff=0)[0]
        raise InputError(f"unknown public file {name!r}. Did you mean {nearest!r}?")
    first, slash, rest = name.partition("/")
    return PublicFile(
        name, checksums[name], _ADDRESSES[first] + slash + rest if first in _ADDRESSES else None
    )


def cache_folder() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "divcore"


@functools.cache
def _checksums() -> dict[str, str]:
    with Path(__file__).with_name("public_checksums.csv").open(newline="") as stream:
        return {row["name"]: row["checksum"] for row in csv.DictReader(stream)}
