"""`keras-iris evaluate` and `keras-iris calibrate`: the commands that compare all pairs of a labelled data set."""

from collections.abc import Sequence
from importlib.metadata import version
from pathlib import Path
from typing import Annotated

import typer
from msgspec.structs import replace

from keras_iris.cli import options
from keras_iris.cli.shell import EXIT_PARTIAL_FAILURE, pluralize, print_result
from keras_iris.datasets import Sample
from keras_iris.datasets.identities import read_identities
from keras_iris.datasets.sample import parse_side
from keras_iris.encoding import encoder as encoders
from keras_iris.encoding.orientation import Orientation
from keras_iris.evaluation.label_audit import LabelAudit
from keras_iris.evaluation.recognition import REPORTED_FMRS
from keras_iris.evaluation.tables import Report, Table
from keras_iris.evaluation.workflows import (
    ImplausibleLabelsError,
    calibrate_on_datasets,
    evaluate_samples,
    require_multiple_subjects,
)
from keras_iris.matching.thresholds import VERIFY_FMR, validate_fmr
from keras_iris.segmentation.segmenter import DEFAULT_SEGMENTER, load_segmenter
from keras_iris.utils.progress import console

MAX_LISTED_FILES = 20


def run_evaluation(
    inputs: options.Inputs,
    output_directory: Annotated[
        Path, typer.Option("--out", help="The output directory for report.html, summary.json and scores.npz.")
    ],
    split: options.Split = None,
    fmr: Annotated[
        float, typer.Option(help="Also count the errors at the threshold for this false match rate.")
    ] = VERIFY_FMR,
    side: options.SelectedSide = "",
    force: Annotated[
        bool, typer.Option("--force", help="Report the error rates even if the labels are implausible.")
    ] = False,
    as_json: options.Json = False,
    encoder: options.EncoderName = encoders.DEFAULT_ENCODER,
    segmenter: options.SegmenterOption = DEFAULT_SEGMENTER,
    segments_path: options.SegmentsPath = None,
    precision: options.Precision = "auto",
    mirror: options.Mirror = False,
    roll_deg: options.Roll = None,
    scheduler: options.Scheduler = None,
) -> None:
    """Compare all pairs of images whose subjects are known, and report the error rates.

    Exits 0 if every image gave a template, 1 if some did not, and 2 on an error, such as implausible labels.

    Example: keras-iris evaluate subjects/ --out report
    """
    orientation = Orientation(mirror, roll_deg)
    loaded_encoder = encoders.load_encoder(encoder)
    side = parse_side(side)
    fmr = validate_fmr(fmr)
    samples = [sample.apply_default_side(side) for sample in read_identities(inputs, split, report=console.print)]
    console.print(f"Found {_describe_samples(samples)}.")
    options.validate_labelled_inputs(samples)
    metadata = {
        "inputs": inputs,
        "split": split,
        "segmenter": str(segments_path or segmenter),
        "version": version("keras-iris"),
    }
    try:
        if not force:
            require_multiple_subjects(samples)
        resolved_segmenter = options.resolve_segmenter(samples, segments_path, segmenter, precision)
        options.validate_cluster_inputs(samples, scheduler)
        result, audit, summary = evaluate_samples(
            samples,
            loaded_encoder,
            resolved_segmenter,
            orientation,
            output_directory,
            fmr=fmr,
            metadata=metadata,
            force=force,
            scheduler=scheduler,
            progress=True,
        )
    except ImplausibleLabelsError as error:
        raise ValueError(f"{error}. If the labels are right, pass --force") from error
    if as_json:
        print_result(summary)
    else:
        table = Table(
            _describe_samples(samples), ["Measure", "Value", "95% interval", "Counts"], result.format_metric_rows(), 1
        )
        notes = [result.describe_rates(), *_describe_label_errors(audit), f"Report: {output_directory / 'report.html'}"]
        Report(f"Recognition with {loaded_encoder.name}", [table], notes).print()
    if result.failed.count:
        raise typer.Exit(EXIT_PARTIAL_FAILURE)


def _describe_samples(samples: Sequence[Sample]) -> str:
    labels = {(sample.subject, sample.side) for sample in samples if sample.subject}
    subjects = {subject for subject, _ in labels}
    return f"{pluralize(len(samples), 'image')} of {pluralize(len(labels), 'eye')} of {pluralize(len(subjects), 'subject')}"


def _describe_label_errors(audit: LabelAudit) -> list[str]:
    files = audit.misplaced_files
    notes = [f"{file.path} is labelled {file.eye} but matches {file.matches}." for file in files[:MAX_LISTED_FILES]]
    if len(files) > MAX_LISTED_FILES:
        notes.append(f"The report lists all {len(files):,} misplaced files.")
    for (first, second), false_match_count in audit.duplicate_classes.items():
        notes.append(f"{first} and {second} are probably one eye: {false_match_count} false matches.")
    return notes


def run_calibration(
    inputs: options.DatasetInputs,
    output_path: Annotated[
        Path, typer.Option("--out", help="The new encoder's JSON file. Its stem is the encoder's name.")
    ],
    skip: options.ExcludedSubjects = None,
    as_json: options.Json = False,
    encoder: options.EncoderName = encoders.DEFAULT_ENCODER,
    segmenter: options.SegmenterOption = DEFAULT_SEGMENTER,
    precision: options.Precision = "auto",
    mirror: options.Mirror = False,
    roll_deg: options.Roll = None,
) -> None:
    """Measure an encoder's thresholds on your own images, and save it as a new encoder. `test` splits are not used.

    Example: keras-iris calibrate subjects/ --out my-camera.json
    """
    orientation = Orientation(mirror, roll_deg)
    base_encoder = encoders.load_encoder(encoder)
    if output_path.suffix.lower() != ".json" or not output_path.parent.is_dir():
        raise ValueError(f"`--out` must be a .json file in an existing directory. Received: {output_path}")
    renamed_encoder = replace(base_encoder, name=output_path.stem)
    datasets = options.read_dataset_inputs(inputs, skip)
    loaded_segmenter = load_segmenter(segmenter, precision=precision, parallel=True)
    new_encoder = calibrate_on_datasets(renamed_encoder, datasets, loaded_segmenter, orientation, progress=True)
    output_path.write_text(new_encoder.to_json(), encoding="utf-8")
    default_threshold = new_encoder.threshold(1e-5).distance
    console.print(f"Wrote {new_encoder} to {output_path}. Its threshold for 1e-5 is {default_threshold:.4f}.")
    if as_json:
        print_result(
            {
                "path": str(output_path),
                "name": new_encoder.name,
                "fingerprint": new_encoder.fingerprint,
                "thresholds": {f"{fmr:.0e}": new_encoder.threshold(fmr).distance for fmr in REPORTED_FMRS},
            }
        )
