"""Checksums of the files in a directory of results, which distinguish generated files from edited ones."""

import json
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from keras_iris.utils.hashing import compute_file_digest

CHECKSUM_FILE = ".checksums.json"


def find_modified_files(directory: Path, paths: Iterable[Path]) -> Iterator[Path]:
    """Yield each of `paths` below `directory` that exists and does not have its recorded checksum."""
    checksums = _read_checksums(directory)
    for path in paths:
        if path.is_file() and checksums.get(path.relative_to(directory).as_posix()) != compute_file_digest(path):
            yield path


@contextmanager
def record_checksums(directory: Path, paths: Sequence[Path]) -> Iterator[None]:
    """On exit, record the checksums of the files that are then in `paths`, also after an error or an interrupt."""
    try:
        yield
    finally:
        checksums = _read_checksums(directory)
        checksums |= {path.relative_to(directory).as_posix(): compute_file_digest(path) for path in paths}
        (directory / CHECKSUM_FILE).write_text(json.dumps(checksums, indent=1) + "\n", encoding="utf-8")


def _read_checksums(directory: Path) -> dict[str, str]:
    try:
        return dict(json.loads((directory / CHECKSUM_FILE).read_bytes()))
    except FileNotFoundError, ValueError, TypeError:  # Every file then counts as modified.
        return {}
