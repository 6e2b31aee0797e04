"""The manifest: a CSV file with one row for each image. docs/datasets.md describes its columns."""

import csv
from collections.abc import Iterable
from pathlib import Path

from keras_iris.datasets.csv_table import (
    Row,
    annotate_parse_errors,
    escape_text_cell,
    make_absolute,
    parse_circle_cells,
    parse_path_cell,
    parse_text_cell,
    read_table,
)
from keras_iris.datasets.sample import SIDES, SPLITS, Sample

CIRCLE_COLUMNS = ("pupil_x", "pupil_y", "pupil_r", "iris_x", "iris_y", "iris_r")
_STANDARD_COLUMNS = ("path", "subject", "side", "split", "mask", *CIRCLE_COLUMNS)
_OPTIONAL_COLUMNS = ("pupil_region", "iris_region", "params")
_SPLIT_SPELLINGS = {split: split for split in SPLITS} | {"training": "train", "validation": "val", "testing": "test"}


def read_manifest(path: str | Path) -> list[Sample]:
    """Read a manifest. The files that it lists need not exist.

    Args:
        path: The CSV or TSV file. Relative paths in it start from its directory.

    Returns:
        A sample for each row, in order.

    Raises:
        ValueError: If the file cannot be read or a cell is invalid. The message names the line.
    """
    directory = make_absolute(path).parent
    samples = []
    for line_number, row in read_table(path):
        with annotate_parse_errors(path, line_number):
            samples.append(_parse_sample(row, directory))
    return samples


def write_manifest(path: str | Path, samples: Iterable[Sample]) -> None:
    """Write a manifest. Paths below its directory are written as relative paths, so that the directory can be moved.

    Args:
        path: The CSV file to create or overwrite.
        samples: The rows.

    Raises:
        OSError: If the file cannot be written.

    Example:
        >>> import tempfile
        >>> with tempfile.TemporaryDirectory() as directory:
        ...     path = Path(directory, "manifest.csv")
        ...     write_manifest(path, [Sample(Path(directory, "1.png"), "alice", "L", "test")])
        ...     print(path.read_text().splitlines()[1])
        1.png,alice,L,test,,,,,,,
    """
    path = make_absolute(path)
    samples = list(samples)
    columns = [
        *_STANDARD_COLUMNS,
        *(name for name in _OPTIONAL_COLUMNS if any(getattr(sample, name) for sample in samples)),
    ]
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.DictWriter(file, columns, extrasaction="ignore", lineterminator="\n")
        writer.writeheader()
        writer.writerows(_format_row(sample, path.parent) for sample in samples)


def _parse_sample(row: Row, directory: Path) -> Sample:
    image_path = parse_path_cell(row, "path", directory)
    if image_path is None:
        raise ValueError(f"path is empty in a row that contains {next(filter(None, row.values()))!r}")
    if not image_path.suffix and not image_path.is_file():  # A row of totals, a note or a directory.
        raise ValueError(f"path must name an image file, with its extension. Received: {row['path']!r}")
    return Sample(
        path=image_path,
        subject=parse_text_cell(row, "subject"),
        side=_parse_choice(row, "side", SIDES),
        split=_parse_choice(row, "split", _SPLIT_SPELLINGS),
        pupil=parse_circle_cells(row, "pupil"),
        iris=parse_circle_cells(row, "iris"),
        **{name: parse_path_cell(row, name, directory) for name in ("mask", *_OPTIONAL_COLUMNS)},
    )


def _parse_choice(row: Row, column: str, spellings: dict[str, str]) -> str:
    cell = row.get(column, "")
    if cell and cell.lower() not in spellings:
        choices = ", ".join(dict.fromkeys(spellings.values()))
        raise ValueError(f"{column} must be {choices} or empty. Received: {cell!r}")
    return spellings.get(cell.lower(), "")


def _format_row(sample: Sample, directory: Path) -> dict[str, object]:
    no_circle = ("", "", "")
    circle_cells = [*(sample.pupil or no_circle), *(sample.iris or no_circle)]
    row = vars(sample) | dict(zip(CIRCLE_COLUMNS, circle_cells, strict=True))
    path_cells = {column: _format_path(value, directory) for column, value in row.items() if isinstance(value, Path)}
    return row | path_cells | {"subject": escape_text_cell(sample.subject)}


def _format_path(path: Path, directory: Path) -> str:
    """Return `path` relative to `directory` if it is below it. A "./" prefix keeps it from reading as a formula."""
    path = make_absolute(path)
    cell = (path.relative_to(directory) if path.is_relative_to(directory) else path).as_posix()
    return cell if escape_text_cell(cell) == cell else f"./{cell}"
