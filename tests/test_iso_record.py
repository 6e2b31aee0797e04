"""ISO/IEC 19794-6:2011 records, written field by field, give their images and sides."""

import io
from itertools import combinations

import cv2
import numpy as np
import pytest
from conftest import render_eye
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from keras_iris import CaptureError, Gallery, compare, encode, read_image

UNDEFINED, RIGHT, LEFT = 0, 1, 2
FORMAT_CODES = {"raw": 2, "JPEG2000": 10, "PNG": 14}
IMAGES = np.random.default_rng(0).integers(0, 256, (3, 12, 16), dtype=np.uint8)


def build_representation(pixels, eye_label=LEFT, image_format="PNG", quality=(), properties=0, image_type=1, **options):
    """`quality` has a (score, algorithm identifier) for each block. `options` go to Pillow's encoder."""
    if image_format == "raw":
        data = pixels.astype(pixels.dtype.newbyteorder(">")).tobytes()
    else:
        Image.fromarray(pixels).save(buffer := io.BytesIO(), image_format, **options)
        data = buffer.getvalue()
    fields = [
        b"\xff" * 9,  # capture date and time
        bytes(5),  # device technology, vendor and type
        len(quality).to_bytes(1),
        *(score.to_bytes(1) + (257).to_bytes(2) + algorithm.to_bytes(2) for score, algorithm in quality),
        (1).to_bytes(2),  # representation number
        bytes([eye_label, image_type, FORMAT_CODES[image_format], properties]),
        pixels.shape[1].to_bytes(2),
        pixels.shape[0].to_bytes(2),
        (8 * pixels.itemsize).to_bytes(1),
        bytes(2),  # range
        b"\xff" * 4,  # roll angle and its uncertainty
        bytes(12),  # bounds on the iris centre and diameter
        len(data).to_bytes(4),
        data,
    ]
    body = b"".join(fields)
    return (4 + len(body)).to_bytes(4) + body


def build_record(*representations):
    body = b"".join(representations)
    return b"IIR\x00020\x00" + (16 + len(body)).to_bytes(4) + len(representations).to_bytes(2) + b"\0\1" + body


def assert_pixels(record, expected, side=""):
    np.testing.assert_array_equal(read_image(record, side=side), expected, strict=True)


@pytest.mark.parametrize("image_format", FORMAT_CODES)
@pytest.mark.parametrize("block_count", [0, 1, 255])
@pytest.mark.parametrize("pixels", [IMAGES[0], IMAGES[0].astype(np.uint16) << 4], ids=["8 bits", "12 bits"])
def test_each_format_gives_its_pixels(image_format, block_count, pixels):
    quality = [(50, algorithm) for algorithm in range(block_count)]
    assert_pixels(build_record(build_representation(pixels, LEFT, image_format, quality)), IMAGES[0])


@pytest.mark.parametrize(("properties", "axes"), [(0x05, ()), (0x86, (1,)), (0x49, (0,)), (0x0A, (0, 1))])
def test_a_flip_is_undone(properties, axes):
    assert_pixels(build_record(build_representation(np.flip(IMAGES[0], axes), properties=properties)), IMAGES[0])


def test_the_side_selects_the_eye():
    record = build_record(build_representation(IMAGES[0], RIGHT), build_representation(IMAGES[1], LEFT))
    assert_pixels(record, IMAGES[0], "R")
    assert_pixels(record, IMAGES[1], "L")
    assert_pixels(build_record(build_representation(IMAGES[0], UNDEFINED)), IMAGES[0], "L")
    with pytest.raises(ValueError, match="`side` must be"):
        read_image(record, side="both")


@pytest.mark.parametrize(
    ("eye_labels", "side", "reason"),
    [
        ([RIGHT, LEFT], "", "has 2 eyes"),
        ([RIGHT], "L", "no eye of side L: its eye label is R"),
        ([LEFT, LEFT], "R", "no eye of side R"),
        ([UNDEFINED, UNDEFINED], "", "undefined eye label"),
        ([UNDEFINED, UNDEFINED], "L", "undefined eye label"),
        ([LEFT, UNDEFINED], "", "undefined eye label"),
        ([LEFT, UNDEFINED], "R", "undefined eye label"),
    ],
)
def test_an_ambiguous_or_absent_eye_is_rejected(eye_labels, side, reason):
    with pytest.raises(CaptureError, match=reason):
        encode(build_record(*(build_representation(IMAGES[0], label) for label in eye_labels)), side=side)


@pytest.mark.parametrize(
    ("qualities", "expected_index"),
    [
        ([[(40, 1)], [(90, 1)], [(60, 1)]], 1),
        ([[(40, 1), (100, 2)], [(50, 1)], [(60, 1)]], 2),  # Algorithm 2 did not score the others.
        ([[(60, 1), (10, 2)], [(50, 1), (255, 2)], [(40, 1), (10, 2)]], 0),  # 255 is a failure.
        ([[], [], []], 0),
    ],
)
def test_the_best_representation_of_an_eye_is_selected(qualities, expected_index):
    pairs = zip(IMAGES, qualities, strict=True)
    representations = [build_representation(image, quality=quality) for image, quality in pairs]
    assert_pixels(build_record(*representations), IMAGES[expected_index])


RAW_RECORD = build_record(build_representation(IMAGES[0], LEFT, "raw", [(50, 1)]))


def test_every_truncation_and_concatenation_is_rejected():
    for data in [RAW_RECORD * 2, *(RAW_RECORD[:length] for length in range(4, len(RAW_RECORD)))]:
        with pytest.raises(CaptureError, match="the record is corrupt"):
            read_image(data)


@settings(max_examples=400)
@given(offset=st.integers(0, 72), value=st.integers(0, 255))
def test_a_changed_header_byte_gives_the_image_or_a_capture_error(offset, value):
    data = bytearray(RAW_RECORD)
    data[offset] = value
    try:
        pixels = read_image(data)
    except CaptureError:
        return
    assert any(np.array_equal(np.flip(pixels, axes), IMAGES[0]) for axes in [(), 0, 1, (0, 1)])


def test_the_2005_edition_is_named():
    with pytest.raises(CaptureError, match=r"19794-6:2011\. Received: b'010"):
        read_image(RAW_RECORD.replace(b"020", b"010", 1))


def crop_and_mask(eye):
    """Image type 7: eyelids of 128 and a sclera of 200, with smoothed edges, and margins of 0.6 and 0.2 radii."""
    x, y, radius = eye.labels.iris.as_circle()
    is_visible = eye.labels.mask | eye.labels.pupil.draw_mask(eye.image.shape)
    is_sclera = is_visible.any(axis=1, keepdims=True) & ~eye.labels.iris.draw_mask(eye.image.shape)
    pixels = np.where(is_visible, eye.image, np.where(is_sclera, 200, 128)).astype(np.uint8)
    is_interior = cv2.erode(is_visible.astype(np.uint8), np.ones((7, 7))) > 0
    pixels = np.where(is_interior, pixels, cv2.GaussianBlur(pixels, (7, 7), 1.2))
    return cv2.getRectSubPix(pixels, (int(3.2 * radius) | 1, int(2.4 * radius) | 1), (round(x), round(y)))


def test_cropped_and_masked_images_match_only_their_own_eye():
    options = {"image_format": "JPEG2000", "image_type": 7, "irreversible": True, "quality_layers": [10]}
    records = [build_record(build_representation(crop_and_mask(render_eye(k, 1)), **options)) for k in range(4)]
    templates = [encode(record) for record in records]
    assert all(compare(template, encode(render_eye(k).image)) for k, template in enumerate(templates))
    assert not any(compare(a, b) for a, b in combinations(templates, 2))


def test_enrolment_takes_the_side_from_the_record(command, tmp_path):
    eye_labels = [RIGHT, LEFT, RIGHT]
    records = [build_record(build_representation(render_eye(k).image, label)) for k, label in enumerate(eye_labels)]
    (tmp_path / "input/s0").mkdir(parents=True)
    (tmp_path / "input/s0/1.iso").write_bytes(records[0])
    (tmp_path / "input/s0/2.iir").write_bytes(records[1])
    assert command("enroll", tmp_path / "gallery.db", tmp_path / "input").returncode == 0
    with Gallery(tmp_path / "gallery.db") as gallery:
        with pytest.raises(CaptureError, match="its eye label is R"):
            gallery.enroll(records[2], "s1", "L")
        gallery.enroll(io.BytesIO(records[2]), "s1")
        matches = [match for k in range(3) for match in gallery.identify(render_eye(k, 1).image)]
    assert [(match.subject, match.side) for match in matches] == [("s0", "R"), ("s0", "L"), ("s1", "R")]
