"""`keras-iris identify`."""

from collections.abc import Sequence
from typing import Annotated

import typer

from keras_iris.cli import options
from keras_iris.cli.shell import EXIT_NO_MATCH, print_result
from keras_iris.datasets import Sample, read_samples
from keras_iris.datasets.sample import format_eye_name, parse_side
from keras_iris.encoding.orientation import Orientation
from keras_iris.errors import CaptureError
from keras_iris.gallery import Gallery, Match
from keras_iris.matching.thresholds import SEARCH_FMR
from keras_iris.pipeline import encode_samples
from keras_iris.segmentation.segmenter import DEFAULT_SEGMENTER
from keras_iris.segmentation.segments_csv import STATUS_OK
from keras_iris.utils.progress import console, track_progress


def identify_images(
    gallery_path: options.GalleryPath,
    inputs: options.Inputs,
    fmr: Annotated[
        float, typer.Option(help="The maximum fraction of unenrolled eyes that get a match (FPIR).")
    ] = SEARCH_FMR,
    side: options.SelectedSide = "",
    shortlist: options.Shortlist = None,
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
    """Search a gallery for the eye in each image, and print its matches. An unenrolled eye gets none.

    Exits 0 if every image matched, 1 if some had no match or gave no template, and 2 on an error.

    Example: keras-iris identify gallery.db visitor.png
    """
    orientation = Orientation(mirror, roll_deg)
    sides = {
        sample.path: parse_side(side) or sample.side for source in inputs for sample in read_samples(source, split)
    }
    samples = [Sample(path, side=side) for path, side in sides.items()]
    options.validate_cluster_inputs(samples, scheduler)
    matched_count = 0
    with Gallery(gallery_path, encoder=encoder) as gallery:
        resolved_segmenter = options.resolve_segmenter(samples, segments_path, segmenter, precision)
        if not len(gallery):
            console.print(f"{gallery_path} is empty, so no image can match. Add eyes with `keras-iris enroll`.")
        threshold = gallery.threshold(fmr)
        if threshold.extrapolated and not as_json:
            console.print(
                f"Threshold {threshold.distance:.3f}, extrapolated, for a false-match rate of {fmr:.3g} a search."
            )
        results = encode_samples(samples, gallery.encoder, resolved_segmenter, scheduler, orientation)
        for sample, result in zip(samples, track_progress(results, "Encoding", len(samples)), strict=True):
            if isinstance(result, CaptureError):
                status = str(result)
                matches = []
            else:
                status = STATUS_OK
                matches = gallery.identify(result, fmr=fmr, shortlist=shortlist)
                threshold = gallery.threshold(fmr)  # Another process may have changed the gallery's size.
            matched_count += bool(matches)
            if as_json:
                print_result(
                    {
                        "path": str(sample.path),
                        "status": status,
                        "matches": [match._asdict() for match in matches],
                        "threshold": threshold.distance,
                        "fmr": fmr,
                        "extrapolated": threshold.extrapolated,
                    }
                )
            else:
                print_result(f"{sample.path}: {_format_matches(status, matches)}")
    if matched_count < len(samples):
        raise typer.Exit(EXIT_NO_MATCH)


def _format_matches(status: str, matches: Sequence[Match]) -> str:
    if status != STATUS_OK:
        return f"no answer: {status}"
    descriptions = (
        f"{format_eye_name(match.subject, match.side)} (distance {match.distance:.3f})" for match in matches
    )
    return ", ".join(descriptions) or "no match"
