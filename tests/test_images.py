"""Files and arrays are read as Pillow displays them."""

import io
import struct

import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image, ImageOps

from keras_iris.errors import CaptureError
from keras_iris.geometry import Ellipse
from keras_iris.images import read_image, read_mask, write_image

COLOUR = np.random.default_rng(0).integers(0, 256, (48, 64, 3), dtype=np.uint8)
GREY = COLOUR[..., 0].copy()
GREY_UINT16 = GREY.astype(np.uint16)
DISC = Ellipse(30, 22, 15, 12).draw_mask(GREY.shape)

SAME_AS_GREY = {
    "8 bits in 16": GREY_UINT16,
    "10 bits": GREY_UINT16 << 2,
    "12 bits": GREY_UINT16 << 4,
    "12 bits, full scale": np.rint(GREY * (4095 / 255)).astype(np.uint16),
    "14 bits": GREY_UINT16 << 6,
    "16 bits": GREY_UINT16 * 257,
    "float": (GREY / 255).astype(np.float32),
    "three channels": np.dstack([GREY] * 3),
    "four channels": np.dstack([GREY] * 3 + [np.full_like(GREY, 255)]),
}


@pytest.fixture
def save_image(tmp_path):
    def save_file(image, name="eye.png", **options):
        (image if isinstance(image, Image.Image) else Image.fromarray(image)).save(tmp_path / name, **options)
        return tmp_path / name

    return save_file


def assert_image(actual, expected):
    np.testing.assert_array_equal(actual, expected, strict=True)
    assert actual.flags.c_contiguous


@pytest.mark.parametrize("suffix", [".png", ".bmp", ".tiff"])
@pytest.mark.parametrize("mode", ["RGB", "RGBA", "P", "L"])
def test_colour_modes_match_pillow(save_image, mode, suffix):
    image = Image.fromarray(COLOUR).convert(mode)
    assert_image(read_image(save_image(image, f"eye{suffix}")), np.array(image.convert("L" if mode == "L" else "RGB")))


@pytest.mark.parametrize("mode", ["RGB", "RGBA", "P", "L", "LA", "CMYK"])
def test_a_pillow_image_reads_as_its_file_does(save_image, mode):
    exif = Image.Exif()
    exif[0x0112] = 6
    image = Image.fromarray(COLOUR).convert(mode)
    path = save_image(image.convert("RGB") if mode == "CMYK" else image, exif=exif)
    with Image.open(path) as opened:
        assert_image(read_image(opened.convert(mode)), read_image(path))


@pytest.mark.parametrize("form", SAME_AS_GREY)
def test_every_form_of_a_grey_image_gives_the_same_pixels(save_image, form):
    assert_image(read_image(SAME_AS_GREY[form]), GREY)
    assert_image(read_image(save_image(SAME_AS_GREY[form], "eye.tiff")), GREY)


@pytest.mark.parametrize("bit_depth", [8, 10, 12, 14])
@pytest.mark.parametrize("image", [GREY, COLOUR], ids=["grey", "colour"])
@given(row=st.integers(0, 47), column=st.integers(0, 63), shape=st.sampled_from([(1, 1), (3, 3), (48, 1)]))
def test_defective_pixels_saturate_and_change_no_other_pixel(image, bit_depth, row, column, shape):
    defect = np.s_[row : row + shape[0], column : column + shape[1]]
    pixels = image.astype(np.uint16) << (bit_depth - 8)
    pixels[defect] = 65535
    expected = image.copy()
    expected[defect] = 255
    assert_image(read_image(pixels), expected)


def test_a_specular_reflection_sets_the_scale_of_a_dark_image():
    expected = GREY // 8
    expected[20:25, 30:35] = 255
    assert_image(read_image(expected.astype(np.uint16) * 257), expected)


@pytest.mark.parametrize("max_value", [255, 100, 1000, 1023, 4095, 65535])
def test_a_pgm_is_scaled_by_its_maximum_value_as_a_file_and_in_pillow(max_value):
    samples = np.rint(GREY * (max_value / 255)).astype(">u2" if max_value > 255 else "u1")
    data = b"P5 64 48 %d\n" % max_value + samples.tobytes()
    np.testing.assert_allclose(read_image(data), samples * (255 / max_value), atol=1)
    image = Image.open(io.BytesIO(data))
    image.load()
    assert_image(read_image(image), read_image(data))


@pytest.mark.parametrize("suffix", [".png", ".tiff", ".ppm"])
@pytest.mark.parametrize("expected", [GREY, COLOUR], ids=["grey", "colour"])
def test_a_pillow_image_of_ten_bits_keeps_its_low_byte(suffix, expected):
    pixels = cv2.cvtColor(expected, cv2.COLOR_GRAY2BGR if expected.ndim == 2 else cv2.COLOR_RGB2BGR)
    image = Image.open(io.BytesIO(cv2.imencode(suffix, pixels.astype(np.uint16) << 2)[1]))
    assert_image(read_image(image), expected)
    assert_image(read_image(image), expected)


def test_a_modified_pillow_image_is_not_read_from_its_file(save_image):
    with Image.open(save_image(COLOUR)) as image:
        image.paste((1, 2, 3), (0, 0, 64, 48))
        assert_image(read_image(image), np.full_like(COLOUR, (1, 2, 3)))


def test_a_truncated_pillow_image_raises_capture_error(save_image):
    with pytest.raises(CaptureError, match="damaged"):
        read_image(Image.open(io.BytesIO(save_image(GREY).read_bytes()[:500])))


def test_an_avif_is_rotated_as_displayed(save_image):
    exif = Image.Exif()
    exif[0x0112] = 6
    upright = read_image(save_image(GREY, "upright.avif"))
    assert_image(read_image(save_image(GREY, "rotated.avif", exif=exif)), np.rot90(upright, -1))


@pytest.mark.parametrize("suffix", [".tiff", ".gif", ".png", ".webp", ".avif"])
def test_a_multi_frame_file_is_rejected_and_a_copied_frame_is_read(save_image, suffix):
    options = {"save_all": True, "append_images": [Image.fromarray(255 - GREY)], "lossless": True}
    path = save_image(GREY, f"eyes{suffix}", **options)
    with Image.open(path) as image:
        for source in path, path.read_bytes(), image:
            with pytest.raises(CaptureError, match="several frames"):
                read_image(source)
        image.seek(1)
        assert np.corrcoef(read_image(image.copy()).ravel(), GREY.ravel())[0, 1] < -0.9


def test_a_multi_page_tiff_that_pillow_cannot_open_is_rejected():
    page = np.float32(COLOUR / 255)
    options = [cv2.IMWRITE_TIFF_COMPRESSION, 1]
    assert_image(read_image(cv2.imencodemulti(".tiff", [page], options)[1].tobytes()), COLOUR[..., ::-1])
    with pytest.raises(CaptureError, match="several frames"):
        read_image(cv2.imencodemulti(".tiff", [page, page], options)[1].tobytes())


def test_a_thumbnail_is_not_a_frame(save_image):
    thumbnail = Image.fromarray(GREY[::4, ::4])
    jpeg_path = save_image(GREY, "eye.mpo", save_all=True, append_images=[thumbnail])
    assert_image(read_image(jpeg_path), read_image(save_image(GREY, "eye.jpg")))
    thumbnail = thumbnail.copy()  # without the JPEG encoder's settings
    thumbnail.encoderinfo = {"tiffinfo": {254: 1}}  # NewSubfileType: reduced resolution
    assert_image(read_image(save_image(GREY, "eye.tiff", save_all=True, append_images=[thumbnail])), GREY)


@pytest.mark.parametrize(
    ("header", "name"),
    [
        (struct.pack(">I", 24) + b"ftypheic\0\0\0\0mif1heic", "HEIC"),
        (struct.pack(">I", 24) + b"ftypmif1\0\0\0\0mif1heic", "HEIC"),
        (b"\0\0\0\x0cJXL \r\n\x87\n", "JPEG XL"),
    ],
)
def test_an_unsupported_format_is_named(header, name):
    with pytest.raises(CaptureError, match=f"{name} is not supported; convert"):
        read_image(header + bytes(100))


def test_arrays_keep_their_channel_order_and_become_contiguous():
    assert_image(read_image(COLOUR[::-1, ::2] / 255), COLOUR[::-1, ::2])
    assert_image(read_image(GREY.T[..., None]), GREY.T)
    assert_image(read_image((GREY_UINT16 << 8).astype(">u2")), GREY)


def test_one_coloured_pixel_keeps_an_image_in_colour():
    image = np.dstack([GREY] * 3)
    image[5, 7] = 1, 2, 3
    assert_image(read_image(image), image)


@pytest.mark.parametrize("orientation", range(1, 9))
def test_exif_rotation_matches_pillow(save_image, orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    path = save_image(GREY, "eye.jpg", exif=exif)
    with Image.open(path) as image:
        np.testing.assert_allclose(read_image(path), np.array(ImageOps.exif_transpose(image), float), atol=2)


@pytest.mark.parametrize("suffix", [".png", ".jpg", ".bmp", ".tiff"])
@pytest.mark.parametrize("retained_fraction", [0.01, 0.5, 0.9])
def test_a_truncated_file_raises_capture_error(save_image, capfd, suffix, retained_fraction):
    path = save_image(COLOUR, f"eye{suffix}")
    path.write_bytes(path.read_bytes()[: int(retained_fraction * path.stat().st_size)])
    with pytest.raises(CaptureError, match="damaged"):
        read_image(path)
    assert suffix == ".png" or not capfd.readouterr().err  # libpng writes its own line, past OpenCV's logger.


def test_the_opencv_log_level_survives_importing_and_reading(python):
    program = """
import cv2
cv2.utils.logging.setLogLevel(3)
from keras_iris.images import encode_image, read_image
read_image(encode_image(read_image([[0.0]]), ".png"))
print(cv2.utils.logging.getLogLevel())"""
    process = python("-c", program)
    assert process.stdout.strip() == "3", process.stderr


def test_other_bad_files_give_their_reason(tmp_path):
    (tmp_path / "empty.png").touch()
    (tmp_path / "text.png").write_text("not an image")
    for name, reason in [
        ("empty.png", "empty"),
        ("text.png", "not an image"),
        ("missing.png", "no such"),
        ("", "read"),
    ]:
        with pytest.raises(CaptureError, match=reason):
            read_image(tmp_path / name)


@pytest.mark.parametrize(
    "array",
    [GREY[0], GREY[:0], COLOUR[None], COLOUR.T, COLOUR[..., :2], DISC, GREY.astype(int), GREY * 1.0, GREY * np.nan],
)
def test_an_array_that_is_not_an_image_raises_value_error(array):
    with pytest.raises(ValueError, match="`image` must"):
        read_image(array)


@pytest.mark.parametrize(("array", "expected"), [(COLOUR, COLOUR), (GREY, GREY), (DISC, DISC * np.uint8(255))])
def test_pillow_reads_what_is_written(tmp_path, array, expected):
    path = tmp_path / "虹膜 é.png"
    write_image(path, array)
    with Image.open(path) as image:
        assert_image(np.array(image), expected)
    assert_image(read_image(str(path)), expected)


@pytest.mark.parametrize("name", ["missing/eye.png", "eye.text", "eye"])
def test_a_failed_write_raises(tmp_path, name):
    with pytest.raises(OSError, match="eye"):
        write_image(tmp_path / name, GREY)


def test_every_form_of_a_mask_gives_the_same_booleans(save_image):
    ones = DISC.astype(np.uint8)
    palette = Image.fromarray(ones)
    palette.putpalette([0, 0, 0, 128, 0, 0])
    for image in [DISC, ones, ones * 255, np.dstack([ones * 255] * 3), palette, 255 - ones * 255]:
        assert_image(read_mask(save_image(image)), DISC)
    assert_image(read_mask(save_image(ones * 255, "mask.jpg", quality=90)), DISC)


@pytest.mark.parametrize("value", [0, 255])
def test_a_mask_of_one_value_is_empty(save_image, value):
    assert not read_mask(save_image(np.full_like(GREY, value))).any()


@settings(max_examples=60, derandomize=True, deadline=None, database=None)
@given(x=st.floats(0, 63), y=st.floats(0, 47), radius=st.floats(3, 30))
def test_either_polarity_gives_the_iris_wherever_it_lies(tmp_path_factory, x, y, radius):
    path = tmp_path_factory.getbasetemp() / "polarity.png"
    iris = Ellipse(x, y, radius, radius * 0.75).draw_mask(GREY.shape)  # Up to 69% of the frame.
    for stored in (iris, ~iris):
        write_image(path, stored)
        assert_image(read_mask(path), iris)
