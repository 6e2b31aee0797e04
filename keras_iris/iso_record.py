"""Iris image records of ISO/IEC 19794-6:2011: a general header, then a header and an image for each representation."""

import io
import struct
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from keras_iris.errors import CaptureError

SIGNATURE = b"IIR\0"
_VERSION = b"020\0"
_SIDES = {0: "", 1: "R", 2: "L"}
_RAW_FORMAT = 2
_COMPRESSED_FORMATS = {6, 8, 10, 12, 14, 16}  # JPEG, JPEG 2000 and PNG, each in grey and in colour
_FLIPPED = 2
_MAX_QUALITY_SCORE = 100  # 255 means that the quality algorithm failed

# Big-endian; "x" skips a byte.
_GENERAL_HEADER = struct.Struct(">4x4sIH2x")  # version, record length, representation count
_CAPTURE_HEADER = struct.Struct(">I14xB")  # representation length, quality block count; skips the date and the device
_QUALITY_BLOCK = struct.Struct(">BI")  # score, vendor and algorithm identifier
# Eye label, image format, properties, width, height, bit depth, image length. It skips the representation number,
# the image type, the range, the roll angle and the bounds on the iris centre and diameter.
_IMAGE_HEADER = struct.Struct(">2xBxBBHHB18xI")


@dataclass(frozen=True)
class Representation:
    """One image of a record.

    Attributes:
        side: "L" or "R", the subject's own, or "" if the eye label is undefined.
        quality_scores: Scores from 0 to 100, by vendor and algorithm identifier.
        flipped_axes: The array axes along which the stored image is mirrored.
        image: A compressed image, or the pixels of a raw one.
    """

    side: str
    quality_scores: dict[int, int]
    flipped_axes: tuple[int, ...]
    image: bytes | np.ndarray = field(repr=False)


def parse_record(data: bytes) -> list[Representation]:
    """Parse a record without decompressing its images.

    Args:
        data: The complete record, which starts with `SIGNATURE`.

    Returns:
        At least one representation, in the record's order.

    Raises:
        CaptureError: If the record is corrupt, or has an unsupported version or image format.
    """
    stream = io.BytesIO(data)
    version, record_length, representation_count = _unpack_fields(_GENERAL_HEADER, stream)
    if version != _VERSION:
        raise CaptureError(
            f"the record is not supported: its version must be {_VERSION!r}, ISO/IEC 19794-6:2011. "
            f"Received: {version!r}"
        )
    _validate_length("record length", record_length, len(data))
    if not representation_count:
        raise CaptureError("the record is corrupt: its representation count must be at least 1. Received: 0")
    representations = [_parse_representation(stream) for _ in range(representation_count)]
    _validate_length("record length", record_length, stream.tell())
    return representations


def select_representation(representations: Sequence[Representation], side: str) -> Representation:
    """Select the representation of one eye.

    Args:
        representations: The result of `parse_record`.
        side: "L" or "R", or "" if the record has only one eye.

    Returns:
        The eye's representation with the highest mean score under the quality algorithms that scored all of them,
        and the first of those that tie.

    Raises:
        CaptureError: If the record has no such eye, or its eye labels and `side` do not determine one eye.
    """
    if len(representations) == 1 and not representations[0].side:
        return representations[0]
    candidates = [candidate for candidate in representations if candidate.side == side] if side else representations
    sides = {candidate.side for candidate in candidates or representations}
    if "" in sides:
        raise CaptureError(
            f"the record has {len(representations)} representations, and an undefined eye label; "
            "label each, or store one in each record"
        )
    if not candidates:
        raise CaptureError(f"the record has no eye of side {side}: its eye label is {sides.pop()}")
    if len(sides) > 1:
        raise CaptureError("the record has 2 eyes; `side` must be L or R")
    algorithms = set.intersection(*(set(candidate.quality_scores) for candidate in candidates))
    return max(candidates, key=lambda candidate: sum(candidate.quality_scores[key] for key in algorithms))


def _parse_representation(stream: io.BytesIO) -> Representation:
    start = stream.tell()
    length, quality_block_count = _unpack_fields(_CAPTURE_HEADER, stream)
    quality_blocks = [_unpack_fields(_QUALITY_BLOCK, stream) for _ in range(quality_block_count)]
    eye_label, image_format, properties, width, height, bit_depth, image_length = _unpack_fields(_IMAGE_HEADER, stream)
    _validate_length("representation length", length, stream.tell() - start + image_length)
    data = stream.read(image_length)
    _validate_length("image length", image_length, len(data))
    if eye_label not in _SIDES:
        raise CaptureError(f"the record is corrupt: its eye label must be 0, 1 or 2. Received: {eye_label}")
    if image_format != _RAW_FORMAT and image_format not in _COMPRESSED_FORMATS:
        raise CaptureError(
            "the record is not supported: its image format must be raw grey, JPEG, JPEG 2000 or PNG. "
            f"Received: code {image_format}"
        )
    vertical_orientation = properties >> 2 & 3
    horizontal_orientation = properties & 3
    orientations = enumerate([vertical_orientation, horizontal_orientation])
    return Representation(
        side=_SIDES[eye_label],
        quality_scores={algorithm: score for score, algorithm in quality_blocks if score <= _MAX_QUALITY_SCORE},
        flipped_axes=tuple(axis for axis, orientation in orientations if orientation == _FLIPPED),
        image=_parse_raw_image(data, height, width, bit_depth) if image_format == _RAW_FORMAT else data,
    )


def _parse_raw_image(data: bytes, height: int, width: int, bit_depth: int) -> np.ndarray:
    if not (8 <= bit_depth <= 16 and height and width):
        raise CaptureError(
            "the record is corrupt: a raw image must have at least 1 pixel, of 8 to 16 bits. "
            f"Received: {width}×{height} pixels of {bit_depth} bits"
        )
    dtype = np.dtype("u1" if bit_depth == 8 else ">u2")
    _validate_length("image length", len(data), height * width * dtype.itemsize)
    return np.frombuffer(data, dtype).reshape(height, width)


def _unpack_fields(layout: struct.Struct, stream: io.BytesIO) -> tuple:
    try:
        return layout.unpack(stream.read(layout.size))
    except struct.error as error:
        raise CaptureError(f"the record is corrupt: it ends inside a header, at byte {stream.tell():,}") from error


def _validate_length(name: str, declared: int, expected: int) -> None:
    if declared != expected:
        raise CaptureError(f"the record is corrupt: its {name} must be {expected:,} bytes. Received: {declared:,}")
