"""Find the files that a study reads, and identify each by its bytes."""

import functools
from dataclasses import dataclass
from pathlib import Path

from divcore.data.public import public_file
from divcore.errors import InputError
from divcore.store.checksums import file_checksum
from divcore.study.schema import FileDataset


class Unavailable(InputError):
    """A file is absent, as opposed to wrong. For an optional data set, that is no error."""

    def __init__(self, name: str, message: str) -> None:
        super().__init__(message)
        self.name = name


@dataclass(frozen=True)
class InputFile:
    """`name` is a public file's name or else a bare file name, so it can be shown in a shared report."""

    name: str
    path: Path
    checksum: str
    public: bool


class Inputs:
    """The files of one study. Public ones are downloaded here, on the submitting machine, before any job."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._find = functools.cache(lambda name, public: self._public(name) if public else self._own(name))

    def of(self, dataset: FileDataset) -> list[InputFile]:
        """The data set's file, then its test files, which are public if it is."""
        names = [dataset.public or str(dataset.file), *dataset.test]
        return [self._find(name, bool(dataset.public)) for name in names]

    def _own(self, name: str) -> InputFile:
        try:
            path = (self._folder / Path(name).expanduser()).absolute()
            if not path.is_file():
                raise Unavailable(path.name, f"there is no file {path}. Check the path.")
            return InputFile(path.name, path, file_checksum(path), public=False)
        except (OSError, RuntimeError) as error:
            raise InputError(f"cannot read {name}: {error}. Check the path.") from error

    def _public(self, name: str) -> InputFile:
        file = public_file(name)
        path = file.find()
        try:
            path = path or file.fetch()
        except InputError as error:
            raise Unavailable(name, str(error)) from error
        return InputFile(name, path.absolute(), file_checksum(path), public=True)
