"""`keras-iris enroll`."""

from dataclasses import replace
from typing import Annotated

import typer

from keras_iris.cli import options
from keras_iris.cli.shell import EXIT_PARTIAL_FAILURE, pluralize, print_result
from keras_iris.datasets import Sample
from keras_iris.datasets.identities import read_identities, require_subjects
from keras_iris.datasets.sample import parse_side
from keras_iris.encoding.orientation import Orientation
from keras_iris.gallery import EnrolmentConflictError, Gallery
from keras_iris.gallery.batch_enrolment import EnrolmentFailure, enroll_samples
from keras_iris.gallery.store import normalize_subject
from keras_iris.segmentation.segmenter import DEFAULT_SEGMENTER
from keras_iris.utils.progress import console


def enroll_images(
    gallery_path: options.GalleryPath,
    inputs: options.Inputs,
    subject: Annotated[
        str | None, typer.Option(help="The subject's name. Default: from the manifest or the path.")
    ] = None,
    side: Annotated[str, typer.Option(help="L or R, the subject's own. Default: from the manifest or the path.")] = "",
    force: Annotated[bool, typer.Option("--force", help="Also store images that conflict with the gallery.")] = False,
    split: options.Split = None,
    as_json: options.Json = False,
    encoder: options.GalleryEncoder = None,
    segmenter: options.SegmenterOption = DEFAULT_SEGMENTER,
    segments_path: options.SegmentsPath = None,
    precision: options.Precision = "auto",
    mirror: options.Mirror = False,
    roll_deg: options.Roll = None,
    scheduler: options.Scheduler = None,
) -> None:
    """Add eyes to a gallery, creating it if necessary. Enrolled files are skipped, so running it again resumes.

    An image that matches another enrolled eye, or contradicts its own subject's templates, is rejected.

    Exits 0 if every image is enrolled, 1 if some were rejected or gave no template, and 2 on an error.

    Example: keras-iris enroll gallery.db alice1.png alice2.png --subject alice --side L
    """
    orientation = Orientation(mirror, roll_deg)
    samples = _read_labelled_samples(inputs, split, subject, parse_side(side))
    resolved_segmenter = options.resolve_segmenter(samples, segments_path, segmenter, precision)
    options.validate_cluster_inputs(samples, scheduler)
    with Gallery(gallery_path, create=True, encoder=encoder) as gallery:
        summary = enroll_samples(
            gallery,
            samples,
            resolved_segmenter,
            orientation,
            on_failure=lambda path, error: console.print(f"{path}: {_format_failure(error)}"),
            force=force,
            scheduler=scheduler,
            progress=True,
        )
        template_count = len(gallery)
    if as_json:
        print_result(
            {
                "images": len(samples),
                "added": summary.added_count,
                "already_enrolled": summary.already_enrolled_count,
                "templates": template_count,
                "failures": [{"path": path, "reason": _format_failure(error)} for path, error in summary.failures],
            }
        )
    else:
        skipped_note = f" ({summary.already_enrolled_count} already there)" if summary.already_enrolled_count else ""
        print_result(
            f"Added {summary.added_count} of {pluralize(len(samples), 'image')}{skipped_note}. "
            f"{gallery_path} holds {pluralize(template_count, 'template')}."
        )
    if summary.failures:
        raise typer.Exit(EXIT_PARTIAL_FAILURE)


def _format_failure(error: EnrolmentFailure) -> str:
    if isinstance(error, EnrolmentConflictError):
        return f"{error}. Check its label and quality, or pass --force"
    return str(error)


def _read_labelled_samples(inputs: list[str], split: str | None, subject: str | None, side: str) -> list[Sample]:
    """Read the inputs and apply `--subject` and `--side`, which must not merge labels that the inputs distinguish."""
    samples = read_identities(inputs, split, report=console.print if subject is None else None)
    if subject is not None:
        input_subjects = sorted({sample.subject for sample in samples} - {""})
        if len(input_subjects) > 1:
            raise ValueError(
                f"`--subject` names one subject, but the inputs name {len(input_subjects)}, such as "
                f"{input_subjects[0]!r}. Omit it; or, for one subject, pass each directory or file as an input"
            )
        samples = [replace(sample, subject=normalize_subject(subject)) for sample in samples]
    if side:
        if {"L", "R"} <= {sample.side for sample in samples}:
            raise ValueError("`--side` names one eye, but the inputs name both; omit it")
        samples = [replace(sample, side=side) for sample in samples]
    require_subjects(samples, "Pass --subject, or give")
    return [replace(sample, subject=normalize_subject(sample.subject)) for sample in samples]
