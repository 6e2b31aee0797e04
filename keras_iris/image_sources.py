"""Reading the bytes of an encoded image from a path, a buffer, a binary stream or standard input."""

import io
import os
import sys
from collections.abc import Iterable, Iterator
from functools import cache
from pathlib import Path
from typing import IO, Any, TypeIs

from keras_iris.errors import CaptureError

type EncodedImage = str | os.PathLike[str] | bytes | bytearray | memoryview | IO[bytes]

MAX_BYTES = 500_000_000  # `images.MAX_PIXELS`, in colour at 16 bits
STANDARD_INPUT = Path("/dev/stdin").absolute()  # the path that a command's "-" stands for, on every platform
_CHUNK_BYTES = 1 << 20


def is_encoded_image(source: object) -> TypeIs[EncodedImage]:
    """Return whether `source` is a path, a buffer or a stream, and not pixels or a collection of images."""
    return isinstance(source, str | os.PathLike | bytes | bytearray | memoryview) or hasattr(source, "read")


def read_bytes(source: EncodedImage) -> bytes:
    """Read an encoded image without decoding it.

    Args:
        source: A path, a buffer, or a binary stream, which is read from its current position. A seekable stream is
            rewound to that position, so that several stages can read it.

    Returns:
        From 1 to `MAX_BYTES` bytes.

    Raises:
        CaptureError: If `source` is unreadable, empty or too large.
        ValueError: If `source` is a text stream or is closed.
    """
    try:
        if isinstance(source, str | os.PathLike):
            data = _read_path(Path(source))
        elif isinstance(source, bytes | bytearray | memoryview):
            data = bytes(source)
        else:
            data = _read_stream(source)
    except OSError as error:
        raise CaptureError(f"cannot read the file: {(error.strerror or str(error)).lower()}") from error
    if not data:
        hint = ": the stream is at its end" if hasattr(source, "read") else ""
        raise CaptureError(f"the file is empty{hint}")
    if len(data) > MAX_BYTES:
        raise CaptureError(f"the file is too large: it has over {MAX_BYTES // 10**6} MB")
    return data


def copy_image_source[T](source: T) -> T | bytes | CaptureError:
    """Copy a stream or a mutable buffer, so that it can be decoded later, repeatedly, or in another process.

    Args:
        source: Any image source.

    Returns:
        The bytes of a stream or buffer, or the `CaptureError` from reading them, which `read_image` raises.
        Any other `source` is returned unchanged.

    Raises:
        ValueError: If `source` is a text stream or is closed.
    """
    if isinstance(source, str | os.PathLike) or not is_encoded_image(source):
        return source
    try:
        return read_bytes(source)
    except CaptureError as error:
        return error


def copy_image_sources(images: Iterable[Any]) -> Iterator[Any]:
    """Apply `copy_image_source` lazily: a generator may close a stream, or reuse a buffer, before a worker reads it.

    Args:
        images: A batch of image sources.

    Returns:
        The buffered sources, in order.

    Raises:
        ValueError: If `images` is a single encoded image.
    """
    if is_encoded_image(images):
        received = f"one path: {images}" if isinstance(images, str | os.PathLike) else f"one {type(images).__name__}"
        raise ValueError(f"`images` must be a list of images. Received {received}")
    return map(copy_image_source, images)


def _read_path(path: Path) -> bytes:
    if path == STANDARD_INPUT:
        return _read_standard_input()
    if (size := path.stat().st_size) > MAX_BYTES:
        raise CaptureError(f"the file is too large: it has {size / 1e6:,.0f} MB, over {MAX_BYTES // 10**6}")
    with path.open("rb") as file:
        return _read_stream(file)


@cache
def _read_standard_input() -> bytes:
    """Cached, because a command reads an image once for its checksum and again for its pixels."""
    if sys.stdin is None or sys.stdin.isatty():
        raise CaptureError("cannot read the file: standard input must be a pipe or a file")
    return _read_stream(sys.stdin.buffer)


def _read_stream(stream: IO[bytes]) -> bytes:
    """Read in chunks: `read` may return fewer bytes than requested, and a stream may never end."""
    if isinstance(stream, io.TextIOBase):
        raise ValueError(f'`source` must be a binary stream, opened with "rb". Received: {type(stream).__name__}')
    start = stream.tell() if hasattr(stream, "seekable") and stream.seekable() else None
    buffer = io.BytesIO()
    while buffer.tell() <= MAX_BYTES and (chunk := stream.read(_CHUNK_BYTES)):
        buffer.write(chunk)
    if start is not None:
        stream.seek(start)
    return buffer.getvalue()
