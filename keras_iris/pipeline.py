"""From images to templates: segmentation, the rubber sheet and the filters in one call."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import cast

import numpy as np

from keras_iris.datasets.sample import Sample, checked_side
from keras_iris.encoding import encoder as encoders
from keras_iris.encoding.encoder import Encoder, EncoderSource, load_encoder
from keras_iris.encoding.filtering import template_of
from keras_iris.encoding.orientation import DEFAULT_ORIENTATION, Orientation
from keras_iris.encoding.quality import Quality, quality_of
from keras_iris.encoding.quality_checks import apply_measures, measure_capture, validate_capture
from keras_iris.encoding.roll import normalize_oriented_iris
from keras_iris.encoding.sheet import Sheet
from keras_iris.encoding.template import Template
from keras_iris.errors import CaptureError
from keras_iris.image_sources import copy_image_sources
from keras_iris.images import ImageSource, read_image
from keras_iris.segmentation.eye import Eye
from keras_iris.segmentation.results import Segment
from keras_iris.segmentation.runtime import Network
from keras_iris.segmentation.segmenter import DEFAULT, attempt_all, eyes_in, load

Segments = Mapping[Path, list[Segment]]

MIN_EYE_SEPARATION = 9  # iris radii, about 53 mm; the mean interpupillary distance of adults is about 63 mm
TILED_ASPECT_RATIO = 2  # from this width over height, an image can be two single-eye images side by side


def normalize(
    image: ImageSource,
    eye: Eye | None = None,
    *,
    side: str = "",
    encoder: EncoderSource = encoders.DEFAULT,
    segmenter: str | Path = DEFAULT,
    precision: str = "auto",
    mirror: bool = False,
    roll_deg: float | None = None,
) -> Sheet:
    """The iris in an image, unrolled, with a mask that leaves out lids, lashes and glare. Arguments are `encode`'s."""
    record = load_encoder(encoder)
    orientation = Orientation(mirror, roll_deg)
    return _normalize_eye(*_one_eye(image, eye, side, segmenter, precision, orientation), record, orientation)


def encode(
    image: ImageSource | Sheet,
    eye: Eye | None = None,
    *,
    side: str = "",
    encoder: EncoderSource = encoders.DEFAULT,
    segmenter: str | Path = DEFAULT,
    precision: str = "auto",
    mirror: bool = False,
    roll_deg: float | None = None,
) -> Template:
    """The template of the eye in an image.

    Args:
        image: a file, a grey or RGB array, or the result of `normalize`, which has its own encoder.
        eye: your own mask and circles, in place of the segmenter's; see `Eye.given`.
        side: "L" or "R", the person's own, if the image shows both eyes.
        encoder: a shipped encoder's name, or a record or its JSON file.
        segmenter, precision: as for `segment`.
        mirror: the camera flips its images left to right. `eye` is in the coordinates of the image as passed.
        roll_deg: the eye's anticlockwise rotation in the image as passed, which is then removed. By default it is
            estimated: a moderate roll is compensated, and a larger one is rejected. 0 encodes the eye as it is.

    Raises:
        CaptureError: the image gives no template. The message has the reason and the value measured.
    """
    orientation = Orientation(mirror, roll_deg)
    if isinstance(image, Sheet):
        orientation.require_default("a normalized iris")
        return _encode_normalized(image)
    record = load_encoder(encoder)
    return encode_eye(*_one_eye(image, eye, side, segmenter, precision, orientation), record, orientation)


def encode_all(
    images: Iterable[ImageSource],
    *,
    side: str = "",
    encoder: EncoderSource = encoders.DEFAULT,
    segmenter: str | Path = DEFAULT,
    precision: str = "auto",
    mirror: bool = False,
    roll_deg: float | None = None,
    scheduler: str | None = None,
) -> list[Template | CaptureError]:
    """For each image, what `encode` returns or the `CaptureError` that it raises.

    It uses every core, or the Dask cluster at the address `scheduler`, whose workers must see the same files.
    """
    record, side = load_encoder(encoder), checked_side(side)
    orientation = Orientation(mirror, roll_deg)
    network = load(segmenter, precision=precision, parallel=True)

    def work(image: ImageSource) -> Template:
        return encode_eye(*_select_eye(read_image(image, side=side), side, network, orientation), record, orientation)

    return list(_attempt_on(scheduler, work, copy_image_sources(images), lambda image: [image]))


def quality(
    image: ImageSource,
    eye: Eye | None = None,
    *,
    side: str = "",
    encoder: EncoderSource = encoders.DEFAULT,
    segmenter: str | Path = DEFAULT,
    precision: str = "auto",
    mirror: bool = False,
    roll_deg: float | None = None,
) -> Quality:
    """The measures of ISO/IEC 29794-6, and how much a template would hold. Arguments are `encode`'s.

    Raises `CaptureError` if no eye is found. An eye that gives no template is measured, and has a `refusal`.
    """
    record = load_encoder(encoder)
    orientation = Orientation(mirror, roll_deg)
    return measure_eye_quality(*_one_eye(image, eye, side, segmenter, precision, orientation), record, orientation)


def encode_eye(
    image: np.ndarray, eye: Eye, encoder: Encoder, orientation: Orientation = DEFAULT_ORIENTATION
) -> Template:
    """Return the template of a segmented eye, after the quality checks. Arguments are `normalize_oriented_iris`'s.

    Raises:
        CaptureError: the capture is rejected.
    """
    return _encode_normalized(_normalize_eye(image, eye, encoder, orientation))


def _normalize_eye(image: np.ndarray, eye: Eye, encoder: Encoder, orientation: Orientation) -> Sheet:
    normalized = normalize_oriented_iris(image, eye, encoder, orientation)
    return replace(normalized, measures=measure_capture(image, eye, normalized))


def _encode_normalized(normalized: Sheet) -> Template:
    template = template_of(normalized)
    validate_capture(normalized.measures)
    return replace(apply_measures(template, normalized.measures), roll_deg=normalized.roll_deg)


def measure_eye_quality(image: np.ndarray, eye: Eye, encoder: Encoder, orientation: Orientation) -> Quality:
    """Return the quality of a segmented eye, with the `refusal` that `encode_eye` raises for these arguments."""
    try:
        template = encode_eye(image, eye, encoder, orientation)
    except CaptureError as error:
        return quality_of(image, eye, encoder, error)
    return quality_of(image, eye, encoder, template)


def encode_samples(
    samples: Iterable[Sample],
    encoder: Encoder,
    eyes: Network | Segments,
    scheduler: str | None = None,
    orientation: Orientation = DEFAULT_ORIENTATION,
) -> Iterator[Template | CaptureError]:
    """`encode_all`, lazily, for samples that each have their side. `eyes` is a segmenter, or its results by path."""
    encode_sample = partial(encode_eye, encoder=encoder, orientation=orientation)
    return map_eyes(encode_sample, samples, eyes, scheduler, orientation)


def map_eyes[T](
    function: Callable[[np.ndarray, Eye], T],
    samples: Iterable[Sample],
    eyes: Network | Segments,
    scheduler: str | None = None,
    orientation: Orientation = DEFAULT_ORIENTATION,
) -> Iterator[T | CaptureError]:
    """`function` of each sample's image and its eye, on every core; or the `CaptureError` on the way to it.

    Both are transformed by `orientation` first.
    """

    def work(sample: Sample) -> T:
        pixels = read_image(sample.path, side=sample.side)
        source = eyes if isinstance(eyes, Network) else eyes_of(sample.path, pixels, eyes)
        return function(*_select_eye(pixels, sample.side, source, orientation))

    def files(sample: Sample) -> list[Path | None]:
        return [sample.path, *(() if isinstance(eyes, Network) else (x.mask for x in eyes.get(sample.path, ())))]

    return _attempt_on(scheduler, work, samples, files)


def _attempt_on[S, T](
    scheduler: str | None, work: Callable[[S], T], items: Iterable[S], files: Callable[[S], Sequence[object]]
) -> Iterator[T | CaptureError]:
    """`attempt_all`. A worker that does not see an item's `files` as this machine does stops the job: that is a fault
    of the cluster, and must not be counted as a bad capture."""
    if scheduler is None:
        return attempt_all(work, items)

    def sizes(item: S) -> dict[str, int | None]:
        paths = (Path(x) for x in files(item) if isinstance(x, str | os.PathLike))
        return {str(x): x.stat().st_size if os.access(x, os.R_OK) else None for x in paths}

    def checked(job: tuple[S, dict[str, int | None]]) -> T:
        item, expected = job
        if differing := [path for path, size in sizes(item).items() if size != expected[path]]:
            raise OSError(f"a worker does not see {differing[0]} as this machine does; mount it at the same path")
        return work(item)

    placed = (cast("S", Path(x).absolute()) if isinstance(x, str | os.PathLike) else x for x in items)
    return attempt_all(checked, ((item, sizes(item)) for item in placed), scheduler)


def eyes_of(path: Path, image: np.ndarray, eyes: Network | Segments) -> list[Eye]:
    """At least one eye in the image that was read from `path`, or `CaptureError`."""
    if isinstance(eyes, Network):
        return eyes_in(eyes, image)
    if not (rows := eyes.get(path)):
        raise CaptureError("the given segments have no row for this image")
    return [row.eye(image) for row in rows]


def _select_eye(
    pixels: np.ndarray, side: str, source: Network | list[Eye], orientation: Orientation
) -> tuple[np.ndarray, Eye]:
    """Return the transformed image, and its eye of `side`. `source` is a segmenter, or the eyes in `pixels`."""
    pixels = orientation.transform_image(pixels)
    if not isinstance(source, Network):
        return pixels, chosen_eye([orientation.transform_eye(eye) for eye in source], side)
    try:
        eyes = eyes_in(source, pixels)
    except CaptureError as error:
        raise CaptureError(f"{error}; if the eye is sideways or upside down, rotate the image upright") from error
    return pixels, chosen_eye(eyes, side)


def _one_eye(
    image: ImageSource, eye: Eye | None, side: str, segmenter: str | Path, precision: str, orientation: Orientation
) -> tuple[np.ndarray, Eye]:
    side = checked_side(side)
    if eye:
        return _select_eye(read_image(image), "", [eye], orientation)
    return _select_eye(read_image(image, side=side), side, load(segmenter, precision=precision), orientation)


def chosen_eye(eyes: list[Eye], side: str) -> Eye:
    """The one eye, or the one of `side`. A person who faces the camera has their left eye on the picture's right."""
    if len(eyes) > 2:
        raise CaptureError(f"the image shows {len(eyes)} eyes; crop it to one person")
    if len(eyes) == 2 and not side:
        raise CaptureError("the image shows 2 eyes; say which side to take, L or R")
    if len(eyes) == 1 and side:
        _validate_single_eye(eyes[0], side)
    return sorted(eyes, key=lambda eye: eye.iris.x)[0 if side == "R" else -1]


def _validate_single_eye(eye: Eye, side: str) -> None:
    """Raise `CaptureError` if the only eye found could be the opposite one, with the eye of `side` occluded."""
    height, width = eye.mask.shape
    margin = width - eye.iris.x if side == "L" else eye.iris.x  # in the direction of the requested eye
    has_space_for_second_eye = margin >= MIN_EYE_SEPARATION * eye.iris.radius
    is_in_opposite_tile = width >= TILED_ASPECT_RATIO * height and margin > width / 2 + eye.iris.radius
    if has_space_for_second_eye or is_in_opposite_tile:
        raise CaptureError(
            f"the eye of side {side} may be occluded: the only eye found is {margin / eye.iris.radius:.1f} iris radii "
            f"from the image's {'right' if side == 'L' else 'left'} edge, so it could be the other eye; "
            "capture both eyes, or crop the image to the requested one"
        )
