"""`keras-iris quality`."""

import math
import statistics
from functools import partial
from typing import Any

import typer

from keras_iris.cli import options
from keras_iris.cli.shell import EXIT_PARTIAL_FAILURE, pluralize, print_result
from keras_iris.datasets import read_samples
from keras_iris.datasets.sample import parse_side
from keras_iris.encoding import encoder as encoders
from keras_iris.encoding.orientation import Orientation
from keras_iris.encoding.quality import MEASURES, Quality
from keras_iris.errors import CaptureError
from keras_iris.evaluation.tables import Report, Table
from keras_iris.pipeline import map_eyes, measure_eye_quality
from keras_iris.segmentation.segmenter import DEFAULT_SEGMENTER
from keras_iris.segmentation.segments_csv import STATUS_OK
from keras_iris.utils.progress import console, track_progress


def report_quality(
    inputs: options.Inputs,
    split: options.Split = None,
    side: options.SelectedSide = "",
    as_json: options.Json = False,
    encoder: options.EncoderName = encoders.DEFAULT_ENCODER,
    segmenter: options.SegmenterOption = DEFAULT_SEGMENTER,
    segments_path: options.SegmentsPath = None,
    precision: options.Precision = "auto",
    mirror: options.Mirror = False,
    roll_deg: options.Roll = None,
) -> None:
    """Measure each image's quality, after ISO/IEC 29794-6, and list the measures that are outside their limits.

    Exits 0 if every image gives a template, 1 if some do not, and 2 on an error. The limits do not affect the status.

    Example: keras-iris quality photos/ --json
    """
    orientation = Orientation(mirror, roll_deg)
    loaded_encoder = encoders.load_encoder(encoder)
    side = parse_side(side)
    samples = [sample.apply_default_side(side) for source in inputs for sample in read_samples(source, split)]
    resolved_segmenter = options.resolve_segmenter(samples, segments_path, segmenter, precision)
    measure_sample = partial(measure_eye_quality, encoder=loaded_encoder, orientation=orientation)
    results = map_eyes(measure_sample, samples, resolved_segmenter, orientation=orientation)
    failure_count = 0
    qualities = []
    for sample, result in zip(samples, track_progress(results, "Measuring", len(samples)), strict=True):
        json_fields = {"path": str(sample.path)} | _get_json_fields(result)
        print_result(json_fields if as_json else f"{sample.path}: {_format_quality(result)}")
        failure_count += json_fields["status"] != STATUS_OK
        if isinstance(result, Quality):
            qualities.append(result)
    if qualities and not as_json:
        _build_summary(qualities).print()
    if failure_count:
        console.print(f"{failure_count} of {pluralize(len(samples), 'image')} gave no template.")
        raise typer.Exit(EXIT_PARTIAL_FAILURE)


def _get_json_fields(result: Quality | CaptureError) -> dict[str, Any]:
    if isinstance(result, CaptureError):
        return {"status": str(result), **dict.fromkeys(MEASURES), "outside": None}
    measures = {name: None if math.isnan(value) else round(value, 2) for name, value in result.measures.items()}
    return {"status": result.refusal or STATUS_OK, **measures, "outside": result.outside}


def _format_quality(result: Quality | CaptureError) -> str:
    if isinstance(result, CaptureError):
        return str(result)
    violations = ", ".join(f"{name} {_format_value(result.measures[name])}" for name in result.outside)
    description = f"outside its limit: {violations}" if violations else "within the limits"
    return f"{result.refusal}; {description}" if result.refusal else description


def _format_value(value: float) -> str:
    return "not measurable" if math.isnan(value) else f"{value:.1f}"


def _build_summary(qualities: list[Quality]) -> Report:
    """Tabulate each measure's limit, its range over the images, and the number of images outside the limit."""
    is_batch = len(qualities) > 1
    rows = []
    for name, measure in MEASURES.items():
        all_values = (quality.measures[name] for quality in qualities)
        values = sorted(value for value in all_values if not math.isnan(value)) or [math.nan]
        summary_values = [values[0], statistics.median(values), values[-1]] if is_batch else values
        outside_count = sum(name in quality.outside for quality in qualities)
        outside_cell = "" if measure.limit == "none" else f"{outside_count:,}"
        value_cells = map(_format_value, summary_values)
        rows.append([name, measure.unit, measure.preference, measure.limit, *value_cells, outside_cell])
    value_headers = ["Lowest", "Median", "Highest"] if is_batch else ["Value"]
    headers = ["Measure", "Unit", "Better", "Limit", *value_headers, "Outside"]
    notes = ["The limits are advice for capture; many images that miss them still match."]
    return Report("", [Table(pluralize(len(qualities), "eye"), headers, rows, 4)], notes)
