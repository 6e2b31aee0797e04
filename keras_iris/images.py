"""Image input and output. An image is a uint8 array, (H, W) for grey and (H, W, 3) RGB for colour."""

import io
import os
import re
import struct
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import cv2
import numpy as np
from PIL import ExifTags, Image, ImageFile, ImageOps, ImageSequence

from keras_iris import iso_record
from keras_iris.errors import CaptureError
from keras_iris.image_sources import STANDARD_INPUT, EncodedImage, is_encoded_image, read_bytes
from keras_iris.utils.fork import create_fork_safe_lock, register_fork_hooks
from keras_iris.utils.hashing import compute_file_digest
from keras_iris.utils.paths import open_private_file

type ImageSource = EncodedImage | np.ndarray | Image.Image

MAX_SIDE = 32_000  # OpenCV warps with 16-bit coordinates
MAX_PIXELS = 80_000_000
_DIGEST_LENGTH = 32  # hexadecimal digits; galleries store it
_SENSOR_BITS = (8, 10, 12, 14, 16)
_HOT_PIXEL_FILTER_SIZE = 5  # its median removes a demosaiced hot pixel, 3×3, and a defective column
_FORMATS = "JPEG", "PNG", "BMP", "PPM", "TIFF", "WEBP", "JPEG2000", "GIF", "AVIF"
_DEEP_COLOUR_FORMATS = "PNG", "PPM", "TIFF", "JPEG2000"  # Pillow loads only the high byte of their 16-bit colour
_PILLOW_ERRORS = OSError, ValueError, SyntaxError, EOFError, TypeError, LookupError, RuntimeError, struct.error
_CORRUPT_FILE = "the file is damaged, or is not an image in a supported format"
_UNSUPPORTED_SIGNATURES = {"HEIC": rb"(?s).{4}ftyp(he[iv][cxms]|m[is]f1)", "JPEG XL": rb"(?s)\xff\x0a|.{4}JXL "}

RECORD_SUFFIXES = {".iir", ".iso"}
# Unsupported formats are listed too, so that such a file in a directory is reported as a failure and not skipped.
RASTER_SUFFIXES = {
    *(".avif", ".bmp", ".dib", ".gif", ".png", ".apng", ".tif", ".tiff", ".webp", ".pbm", ".pgm", ".pnm", ".ppm"),
    *(".jpg", ".jpeg", ".jpe", ".jfif", ".jif", ".pjpeg", ".mpo", ".jp2", ".j2c", ".j2k", ".jpc", ".jpf", ".jpx"),
    *(".heic", ".heif", ".hif", ".jxl", ".pcx", ".qoi", ".tga"),
}
IMAGE_SUFFIXES = RASTER_SUFFIXES | RECORD_SUFFIXES

# A forked child has none of OpenCV's threads, and may inherit their locks. 0 bypasses the pool; 1 would join it.
register_fork_hooks(after_in_child=lambda: cv2.setNumThreads(0))

_log_level_lock = create_fork_safe_lock()
_saved_log_levels: list[int] = []  # one for each active `_suppress_opencv_logs` block; the first is the application's


def read_image(source: ImageSource, *, side: str = "") -> np.ndarray:
    """Read an image as displayed: its stored orientation is applied and transparency is dropped.

    Args:
        source: An image file or ISO/IEC 19794-6:2011 record, as a path, bytes or a binary stream; a Pillow image; or
            a grey, RGB or RGBA array of uint8, uint16 or floats from 0 to 1.
        side: "L" or "R", the eye to take from a record. Other sources ignore it.

    Returns:
        A uint8 array, (H, W) for grey or three equal channels, and (H, W, 3) RGB for colour.

    Raises:
        CaptureError: If `source` is unreadable, has several frames, exceeds the size limits, or lacks the eye `side`.
        ValueError: If `source` is a text stream or an array that is not an image, or if `side` is invalid.

    Example:
        >>> image = read_image(np.full((480, 640, 3), 0.5))
        >>> image.shape, image.dtype.name
        ((480, 640), 'uint8')
    """
    if side not in ("", "L", "R"):
        raise ValueError(f'`side` must be "L", "R" or "". Received: side={side!r}')
    if isinstance(source, CaptureError):  # from `copy_image_source`
        raise source
    if isinstance(source, Image.Image):
        return _read_pillow_image(source)
    if not is_encoded_image(source):
        return _standardize_pixels(np.asarray(source))
    data = read_bytes(source)
    if not data.startswith(iso_record.SIGNATURE):
        return _decode_image(data)
    representation = iso_record.select_representation(iso_record.parse_record(data), side)
    image = representation.image
    pixels = _decode_image(image) if isinstance(image, bytes) else _standardize_pixels(image)
    return np.flip(pixels, representation.flipped_axes).copy()


def read_record_side(source: object) -> str:
    """Read the eye label of an ISO/IEC 19794-6:2011 record.

    Args:
        source: A path or bytes. A path with the suffix of an ordinary image is not opened, nor is a named pipe.

    Returns:
        "L" or "R" if `source` is a valid record of that eye alone, and otherwise "".
    """
    if isinstance(source, str | os.PathLike):
        path = Path(source)
        if path.suffix.lower() in RASTER_SUFFIXES or not (path == STANDARD_INPUT or path.is_file()):
            return ""
    elif not isinstance(source, bytes):
        return ""
    with suppress(CaptureError):  # `read_image` reports it.
        data = read_bytes(source)
        if data.startswith(iso_record.SIGNATURE):
            return iso_record.select_representation(iso_record.parse_record(data), "").side
    return ""


def compute_image_digest(path: str | os.PathLike[str]) -> str:
    """Compute the digest that identifies an image file by its contents.

    Args:
        path: The file, or `STANDARD_INPUT`.

    Returns:
        The first 32 hexadecimal digits of its SHA-256 digest, or "" if the file is unreadable, empty or too large.
    """
    with suppress(CaptureError):
        return compute_file_digest(read_bytes(path), _DIGEST_LENGTH)
    return ""


@contextmanager
def _suppress_opencv_logs() -> Iterator[None]:
    """Silence OpenCV while any thread is in such a block. Codec failures are reported as exceptions."""
    with _log_level_lock:
        _saved_log_levels.append(cv2.utils.logging.setLogLevel(cv2.utils.logging.LOG_LEVEL_SILENT))
    try:
        yield
    finally:
        with _log_level_lock:
            cv2.utils.logging.setLogLevel(_saved_log_levels.pop())


@_suppress_opencv_logs()
def _decode_image(data: bytes) -> np.ndarray:
    header = _read_header(data)
    if header is not None:
        _validate_single_frame(header)
        # OpenCV ignores an AVIF's rotation and a PGM's maximum value.
        if header.format == "AVIF" or (header.format == "PPM" and header.mode in ("L", "I")):
            return _convert_pillow_image(header)
    buffer = np.frombuffer(data, np.uint8)
    flags = cv2.IMREAD_ANYCOLOR | cv2.IMREAD_ANYDEPTH
    try:
        pixels = cv2.imdecode(buffer, flags)
        if pixels is None:
            raise CaptureError(_describe_decoding_failure(data))
        if header is None and cv2.imdecodemulti(buffer, flags, range=(1, 2))[0]:
            raise _create_multi_frame_error()
        return _standardize_pixels(_swap_red_and_blue(pixels))
    except (cv2.error, ValueError) as error:
        raise CaptureError(f"cannot decode the image: {getattr(error, 'err', error)}") from error


def _describe_decoding_failure(data: bytes) -> str:
    for name, signature in _UNSUPPORTED_SIGNATURES.items():
        if re.match(signature, data):
            return f"cannot decode the image: {name} is not supported; convert the file to PNG or JPEG"
    return _CORRUPT_FILE


def _read_header(data: bytes) -> Image.Image | None:
    """Open the image lazily and check its size, which OpenCV reports only after decoding."""
    try:
        header = Image.open(io.BytesIO(data), formats=_FORMATS)
    except (Image.DecompressionBombError, Image.DecompressionBombWarning) as error:
        raise CaptureError(f"the image is too large: it has over {MAX_PIXELS // 10**6} megapixels") from error
    except _PILLOW_ERRORS:  # OpenCV decodes some files that Pillow cannot open, such as a TIFF of colour floats.
        return None
    _check_size(*header.size)
    return header


def _validate_single_frame(image: Image.Image) -> None:
    """A TIFF's thumbnails are not frames, nor are the previews and gain maps that follow a JPEG's primary image."""
    try:
        is_multi_frame = image.format != "MPO" and getattr(image, "is_animated", False)
        if is_multi_frame and image.format == "TIFF":
            frame_index = image.tell()
            pages = ImageSequence.Iterator(image)
            is_thumbnail = [page.tag_v2.get(ExifTags.Base.NewSubfileType, 0) & 1 for page in pages]  # type: ignore[attr-defined]
            is_multi_frame = not all(is_thumbnail[1:])
            image.seek(frame_index)
    except _PILLOW_ERRORS as error:
        raise CaptureError(_CORRUPT_FILE) from error
    if is_multi_frame:
        raise _create_multi_frame_error()


def _create_multi_frame_error() -> CaptureError:
    return CaptureError("the image has several frames or pages; save each as its own file, or pass one as an array")


def _read_pillow_image(image: Image.Image) -> np.ndarray:
    _check_size(*image.size)
    _validate_single_frame(image)
    is_deep_colour = image.format in _DEEP_COLOUR_FORMATS and image.mode in ("RGB", "RGBA")
    if is_deep_colour and isinstance(image, ImageFile.ImageFile) and image.tile and image.fp:  # not loaded yet
        image.fp.seek(0)
        return _decode_image(read_bytes(image.fp))
    return _convert_pillow_image(image)


def _convert_pillow_image(image: Image.Image) -> np.ndarray:
    try:
        upright = ImageOps.exif_transpose(image)
    except _PILLOW_ERRORS as error:
        raise CaptureError(_CORRUPT_FILE) from error
    # The array of any other mode would hold palette indices or another colour space.
    pixels = np.array(upright if upright.mode == "L" or upright.mode[0] in "IF" else upright.convert("RGB"))
    if upright.mode == "I" and pixels.min() >= 0 and pixels.max() < 2**16:  # Pillow opens a 16-bit PGM as int32.
        pixels = pixels.astype(np.uint16)
    return _standardize_pixels(pixels)


def _check_size(height: int, width: int) -> None:
    longest_side = max(height, width)
    if longest_side > MAX_SIDE:
        raise CaptureError(f"the image is too long: a side has {longest_side:,} px, over {MAX_SIDE:,}")
    pixel_count = height * width
    if pixel_count > MAX_PIXELS:
        raise CaptureError(
            f"the image is too large: it has {pixel_count / 1e6:.1f} megapixels, over {MAX_PIXELS // 10**6}"
        )


def read_mask(source: ImageSource) -> np.ndarray:
    """Read a binary label image of either polarity.

    The brighter value is the iris, unless it covers at least three corners and most of the image border. No iris does
    that, however large, so the image is then a NICE.I mask, in which the iris is black.

    Args:
        source: Any source that `read_image` accepts.

    Returns:
        Booleans of shape (H, W), true on the iris. A constant image gives an empty mask.

    Raises:
        CaptureError: If `source` cannot be read.
    """
    image = read_image(source)
    levels = image if image.ndim == 2 else cv2.cvtColor(image, cv2.COLOR_RGB2GRAY)
    is_bright = levels > (int(levels.min()) + int(levels.max())) // 2
    corners = is_bright[[0, 0, -1, -1], [0, -1, 0, -1]]
    border = np.concatenate([is_bright[0], is_bright[-1], is_bright[:, 0], is_bright[:, -1]])
    is_inverted = corners.sum() >= 3 and border.mean() > 0.5
    return ~is_bright if is_inverted else is_bright


def write_image(path: str | os.PathLike[str], array: np.ndarray) -> None:
    """Save an image in a file that only its owner may read.

    Args:
        path: The file, whose suffix selects the format.
        array: A grey (H, W), RGB (H, W, 3) or boolean (H, W) image. Booleans are saved as 0 and 255.

    Raises:
        OSError: If the file cannot be written, or the format cannot store `array`.

    Example:
        >>> from tempfile import TemporaryDirectory
        >>> with TemporaryDirectory() as directory:
        ...     write_image(f"{directory}/mask.png", np.eye(2, dtype=bool))
        ...     read_image(f"{directory}/mask.png").tolist()
        [[255, 0], [0, 255]]
    """
    path = Path(path)
    if not (data := encode_image(array, path.suffix)):
        raise OSError(f"{path}: cannot save this image as {path.suffix!r}; use .png")
    with open_private_file(path) as file:
        file.write(data)


def encode_image(array: np.ndarray, suffix: str) -> bytes:
    """Encode an image in memory.

    Args:
        array: An image, as for `write_image`.
        suffix: The file suffix that selects the format, such as ".png".

    Returns:
        The encoded image, or empty bytes if the format is unknown or cannot store `array`.
    """
    pixels = _standardize_pixels(array.astype(np.uint8) * 255 if array.dtype == bool else array)
    try:
        with _suppress_opencv_logs():
            is_encoded, data = cv2.imencode(suffix, _swap_red_and_blue(pixels))
    except cv2.error:
        return b""
    return data.tobytes() if is_encoded else b""


def _swap_red_and_blue(pixels: np.ndarray) -> np.ndarray:
    return pixels if pixels.ndim == 2 else cv2.cvtColor(pixels, cv2.COLOR_BGR2RGB)


def _standardize_pixels(pixels: np.ndarray) -> np.ndarray:
    if not pixels.size or not (pixels.ndim == 2 or (pixels.ndim == 3 and pixels.shape[2] in (1, 3, 4))):
        raise ValueError(f"`image` must have shape (H, W), (H, W, 3) or (H, W, 4). Received: shape={pixels.shape}")
    _check_size(*pixels.shape[:2])
    if pixels.ndim == 3:
        pixels = pixels[..., :3]
        if _is_grey(pixels[::16, ::16]) and _is_grey(pixels):  # The subsample rules out most colour images.
            pixels = pixels[..., 0]
    return np.ascontiguousarray(_convert_to_uint8(pixels))


def _is_grey(pixels: np.ndarray) -> bool:
    return all(np.array_equal(pixels[..., 0], pixels[..., channel]) for channel in range(1, pixels.shape[2]))


def _estimate_bit_depth(pixels: np.ndarray) -> int:
    """Return the smallest sensor bit depth that fits a uint16 image, ignoring hot pixels."""
    filtered = cv2.medianBlur(np.ascontiguousarray(pixels, np.uint16), _HOT_PIXEL_FILTER_SIZE)
    margin = _HOT_PIXEL_FILTER_SIZE // 2  # There the filter replicates the border, and with it a hot pixel.
    interior = filtered[margin:-margin, margin:-margin]
    used_bits = int((interior if interior.size else pixels).max()).bit_length()
    return next(bits for bits in _SENSOR_BITS if bits >= used_bits)


def _convert_to_uint8(pixels: np.ndarray) -> np.ndarray:
    if pixels.dtype == np.uint8:
        return pixels
    if pixels.dtype.type is np.uint16:  # Cameras put 10 or 12 bits in 16-bit files without scaling them.
        return np.minimum(pixels >> (_estimate_bit_depth(pixels) - 8), 255).astype(np.uint8)
    if pixels.dtype.kind != "f":
        raise ValueError(f"`image` must be uint8, uint16 or floats from 0 to 1. Received: dtype={pixels.dtype}")
    levels = np.rint(pixels * np.float32(255))
    if not 0 <= levels.min() <= levels.max() <= 255:  # NaN fails this too.
        raise ValueError(
            f"a float `image` must have values from 0 to 1. Received: {pixels.min():g} to {pixels.max():g}"
        )
    return levels.astype(np.uint8)


def convert_to_rgb(image: np.ndarray) -> np.ndarray:
    """Convert an image to three channels.

    Args:
        image: A result of `read_image`.

    Returns:
        An array of shape (H, W, 3). A grey channel is repeated, and a colour image is returned unchanged.
    """
    return cv2.cvtColor(image, cv2.COLOR_GRAY2RGB) if image.ndim == 2 else image


def convert_to_grey(image: np.ndarray) -> np.ndarray:
    """Convert an image to grey by taking the maximum over the channels.

    In a photograph of an eye the maximum is mostly the red channel, in which a brown iris has the most contrast.

    Args:
        image: A result of `read_image`.

    Returns:
        An array of shape (H, W). A grey image is returned unchanged.
    """
    if image.ndim == 2:
        return image
    red, green, blue = cv2.split(image)
    return cv2.max(cv2.max(red, green), blue)
