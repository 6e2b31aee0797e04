"""The arguments and options that several commands share, and the functions that resolve and validate them."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

import typer

from keras_iris.datasets import Sample
from keras_iris.datasets.csv_table import make_absolute
from keras_iris.evaluation.predictions import group_segments_by_image
from keras_iris.evaluation.workflows import read_development_samples, validate_all_pairs
from keras_iris.image_sources import STANDARD_INPUT
from keras_iris.segmentation.segmenter import Segmenter, load_segmenter
from keras_iris.segmentation.segments_csv import PrecomputedSegmenter, read_segments
from keras_iris.utils.system import get_available_memory

Inputs = Annotated[list[str], typer.Argument(metavar="INPUT...", help="Images, directories, manifests or - (stdin).")]
DatasetInputs = Annotated[
    list[str],
    typer.Argument(metavar="INPUT...", help="A directory, manifest or data set name for each capture device."),
]
ExcludedSubjects = Annotated[list[str] | None, typer.Option("--skip", help="Exclude this subject. Repeatable.")]
Shortlist = Annotated[
    bool | None,
    typer.Option(help="Compare only pre-selected candidates in full. Default: in large galleries of Gabor codes."),
]
GalleryPath = Annotated[Path, typer.Argument(metavar="GALLERY", help="The gallery file.")]
Split = Annotated[str | None, typer.Option(help="Use only this split: train, val or test.")]
SegmenterOption = Annotated[str, typer.Option(help="A bundled model's name, or a trained model's path.")]
Precision = Annotated[str, typer.Option(help="auto, or float32 for the same results on any CPU.")]
SegmentsPath = Annotated[
    Path | None, typer.Option("--segments", help="Precomputed circles and masks: a segments.csv or a manifest.")
]
EncoderName = Annotated[
    str, typer.Option(help="A bundled encoder's name, an encoder's JSON file, or a trained encoder's directory.")
]
GalleryEncoder = Annotated[
    str | None, typer.Option(help="The encoder of a new gallery. An existing gallery keeps its own.")
]
SelectedSide = Annotated[str, typer.Option(help="L or R: the subject's eye to select where an image shows both.")]
Mirror = Annotated[bool, typer.Option("--mirror", help="The capture device flips every image left to right.")]
Roll = Annotated[
    float | None,
    typer.Option("--roll", metavar="DEGREES", help="Every eye's anticlockwise rotation. Default: estimated for each."),
]
Scheduler = Annotated[
    str | None,
    typer.Option(metavar="ADDRESS", help="Run on the Dask cluster at this address, such as tcp://HOST:8786."),
]
Json = Annotated[bool, typer.Option("--json", help="Print JSON.")]


def validate_labelled_inputs(samples: list[Sample]) -> list[Sample]:
    """Validate the inputs of a command that compares all pairs on this host.

    Args:
        samples: the labelled images.

    Returns:
        `samples`.

    Raises:
        ValueError: the distances would not fit in memory, a sample has no subject, or the samples lack either mated or
            non-mated pairs.
    """
    validate_all_pairs(samples, get_available_memory())
    return samples


def validate_cluster_inputs(samples: Sequence[Sample], scheduler: str | None) -> None:
    """Check that the inputs can be combined with `--scheduler`.

    Args:
        samples: the images.
        scheduler: the value of `--scheduler`.

    Raises:
        ValueError: `scheduler` is set, and an image is standard input.
    """
    if scheduler is not None and any(sample.path == STANDARD_INPUT for sample in samples):
        raise ValueError("`INPUT` must be files that the workers can read when `--scheduler` is given. Received: -")


def read_dataset_inputs(inputs: Sequence[str], skip: Sequence[str] | None) -> list[tuple[str, list[Sample]]]:
    """Read and validate the data sets of a calibration or training command.

    Args:
        inputs: a directory, a manifest or a data set's name for each data set.
        skip: the subjects to exclude.

    Returns:
        Each input's name, and its samples outside the `test` split.

    Raises:
        ValueError: an input cannot be read, or fails `validate_labelled_inputs`.
    """
    return [
        (make_absolute(source).name, validate_labelled_inputs(read_development_samples(source, skip or ())))
        for source in inputs
    ]


def resolve_segmenter(
    samples: Sequence[Sample], segments_path: Path | None, segmenter: str, precision: str
) -> Segmenter:
    """Resolve `--segments`, `--segmenter` and `--precision`.

    Args:
        samples: the images to segment.
        segments_path: a segments.csv or a manifest with precomputed segmentations, or None.
        segmenter: the name or path of the model to load if `segments_path` is None.
        precision: that model's inference precision.

    Returns:
        The precomputed segmentations by image path, or else the loaded segmenter.

    Raises:
        ValueError: the model cannot be loaded, or `segments_path` has no circles for any sample.
    """
    if segments_path is None:
        return load_segmenter(segmenter, precision=precision, parallel=len(samples) > 1)
    segmentations = group_segments_by_image(read_segments(segments_path), samples)
    if not segmentations:
        raise ValueError(f"{segments_path} has no circles for any of the images")
    return PrecomputedSegmenter(segmentations)
