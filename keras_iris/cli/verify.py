"""`keras-iris verify`."""

import math
from itertools import groupby
from operator import itemgetter
from typing import Annotated

import typer

from keras_iris.cli import options
from keras_iris.cli.shell import EXIT_ERROR, EXIT_NO_MATCH, print_result
from keras_iris.datasets.csv_table import make_absolute
from keras_iris.datasets.sample import Sample, parse_side
from keras_iris.encoding import encoder as encoders
from keras_iris.encoding.orientation import Orientation
from keras_iris.encoding.template import Template
from keras_iris.errors import CaptureError
from keras_iris.image_sources import STANDARD_INPUT
from keras_iris.matching.comparison import Comparison, compare
from keras_iris.matching.thresholds import VERIFY_FMR
from keras_iris.pipeline import encode_samples
from keras_iris.segmentation.segmenter import DEFAULT_SEGMENTER
from keras_iris.segmentation.segments_csv import STATUS_OK
from keras_iris.utils.progress import console

ImageArgument = Annotated[str, typer.Argument(help="An image of an eye, or - for standard input.")]


def verify_images(
    a: ImageArgument,
    b: ImageArgument,
    fmr: Annotated[float, typer.Option(help="The maximum false match rate.")] = VERIFY_FMR,
    side: options.SelectedSide = "",
    as_json: options.Json = False,
    encoder: options.EncoderName = encoders.DEFAULT_ENCODER,
    segmenter: options.SegmenterOption = DEFAULT_SEGMENTER,
    segments_path: options.SegmentsPath = None,
    precision: options.Precision = "auto",
    mirror: options.Mirror = False,
    mirror_b: Annotated[bool, typer.Option("--mirror-b", help="Only B is flipped left to right.")] = False,
    roll_deg: options.Roll = None,
) -> None:
    """Decide whether two images show the same eye.

    Exits 0 for a match, 1 for a non-match, and 2 on an error or if an image gives no template.

    Example: keras-iris verify monday.png friday.png
    """
    if mirror and mirror_b:
        raise ValueError("at most one of `--mirror` and `--mirror-b` must be passed. Received: both")
    orientations = [Orientation(mirror, roll_deg), Orientation(mirror or mirror_b, roll_deg)]
    loaded_encoder = encoders.load_encoder(encoder)
    threshold = loaded_encoder.threshold(fmr)
    paths = [STANDARD_INPUT if name == "-" else make_absolute(name) for name in (a, b)]
    if paths == [STANDARD_INPUT, STANDARD_INPUT]:
        raise ValueError(f"at most one of `A` and `B` must be standard input. Received: {a} {b}")
    samples = [Sample(path, side=parse_side(side)) for path in paths]
    resolved_segmenter = options.resolve_segmenter(samples, segments_path, segmenter, precision)

    results: list[Template | CaptureError] = []
    for orientation, group in groupby(zip(samples, orientations, strict=True), key=itemgetter(1)):
        group_samples = [sample for sample, _ in group]  # Images of one orientation are encoded in parallel.
        results += encode_samples(group_samples, loaded_encoder, resolved_segmenter, orientation=orientation)

    threshold_fields = {"threshold": threshold.distance, "fmr": fmr, "extrapolated": threshold.extrapolated}
    reasons = [
        f"{name}: {result}" for name, result in zip((a, b), results, strict=True) if isinstance(result, CaptureError)
    ]
    if reasons:
        console.print(*(f"No answer. {reason}" for reason in reasons), sep="\n")
        if as_json:
            null_fields = dict.fromkeys(["match", "distance", "rotation_deg"])
            print_result(null_fields | threshold_fields | {"status": "; ".join(reasons)})
        raise typer.Exit(EXIT_ERROR)

    comparison = compare(*(result for result in results if isinstance(result, Template)), fmr=fmr)
    comparison_fields = {
        "match": comparison.match,
        "distance": comparison.distance,
        "rotation_deg": comparison.rotation_deg,
        "bits": comparison.bits,
        "hamming": None if math.isnan(comparison.hamming) else comparison.hamming,
    }
    print_result(
        comparison_fields | threshold_fields | {"status": STATUS_OK} if as_json else format_comparison(comparison)
    )
    if not comparison:
        raise typer.Exit(EXIT_NO_MATCH)


def format_comparison(comparison: Comparison) -> str:
    """Format a comparison as one line of text.

    Args:
        comparison: the result of `compare`.

    Returns:
        The decision, the distance, the rotation of a match, and the threshold with its false match rate.
    """
    decision = "Match" if comparison else "No match"
    rotation = f", turned {comparison.rotation_deg:.1f}°" if comparison else ""
    note = ", extrapolated" if comparison.extrapolated else ""
    return (
        f"{decision}: distance {comparison.distance:.3f}{rotation} "
        f"(threshold {comparison.threshold:.3f}, for a false-match rate of {comparison.fmr:.3g}{note})"
    )
