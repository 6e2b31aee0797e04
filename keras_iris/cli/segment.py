"""`keras-iris segment`."""

from pathlib import Path
from typing import Annotated

import typer

from keras_iris.cli import options
from keras_iris.cli.shell import EXIT_PARTIAL_FAILURE, print_result
from keras_iris.datasets import read_samples
from keras_iris.segmentation.segmenter import DEFAULT_SEGMENTER, load_segmenter
from keras_iris.segmentation.segments_csv import SEGMENTS_FILE_NAME, STATUS_OK, write_segments
from keras_iris.utils.progress import console, track_progress

MAX_PRINTED_FAILURES = 10


def segment_images(
    inputs: options.Inputs,
    output_directory: Annotated[
        Path, typer.Option("--out", help="The output directory for segments.csv and the masks.")
    ],
    overlay: Annotated[bool, typer.Option("--overlay", help="Also draw each result on its image.")] = False,
    force: Annotated[bool, typer.Option("--force", help="Also overwrite results that have been edited.")] = False,
    split: options.Split = None,
    as_json: options.Json = False,
    segmenter: options.SegmenterOption = DEFAULT_SEGMENTER,
    precision: options.Precision = "auto",
) -> None:
    """Find each eye's iris mask, pupil circle and iris circle.

    Exits 0 if every image gave an eye, 1 if some did not, and 2 on an error.

    Example: keras-iris segment photos/ --out results --overlay
    """
    paths = list(dict.fromkeys(sample.path for source in inputs for sample in read_samples(source, split)))
    loaded_segmenter = load_segmenter(segmenter, precision=precision, parallel=len(paths) > 1)
    failures = []
    results = write_segments(loaded_segmenter, paths, output_directory, overlays=overlay, force=force)
    for first_row, *_ in track_progress(results, "Segmenting", len(paths)):
        if first_row.status != STATUS_OK:
            failures.append({"path": str(first_row.path), "reason": first_row.status})
            if len(failures) <= MAX_PRINTED_FAILURES:
                console.print(f"{first_row.path}: {first_row.status}")
    table_path = output_directory / SEGMENTS_FILE_NAME
    console.print(f"Found an eye in {len(paths) - len(failures)} of {len(paths)} images. Results: {table_path}")
    if as_json:
        print_result({"images": len(paths), "table": str(table_path), "failures": failures})
    if failures:
        raise typer.Exit(EXIT_PARTIAL_FAILURE)
