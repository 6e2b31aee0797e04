"""Bytes, streams and standard input give the result of the file that they contain."""

import io
import json
import subprocess
import sys

import numpy as np
import pytest
from conftest import SUBPROCESS_TIMEOUT_SECONDS, render_eye
from PIL import Image

from keras_iris import CaptureError, Eye, Gallery, encode, encode_all, image_sources, read_image, segment, segment_all
from keras_iris.images import encode_image

PIXELS = render_eye(0).image
PNG_DATA = encode_image(PIXELS, ".png")


class ShortReadStream(io.RawIOBase):
    """Like a socket: it cannot seek, and returns fewer bytes than requested."""

    def __init__(self, data):
        self.buffer = io.BytesIO(data)

    def read(self, size=-1):
        return self.buffer.read(100)


class FailingStream(io.RawIOBase):
    def read(self, size=-1):
        raise ConnectionResetError(104, "Connection reset by peer")


class EndlessStream(io.RawIOBase):
    def read(self, size=-1):
        return bytes(size)


def run_with_stdin(data, *arguments):
    command = [sys.executable, "-m", "keras_iris", *map(str, arguments)]
    return subprocess.run(command, input=data, capture_output=True, timeout=SUBPROCESS_TIMEOUT_SECONDS)


@pytest.mark.parametrize("wrap", [bytes, bytearray, memoryview, io.BytesIO, ShortReadStream])
def test_each_source_gives_the_template_of_its_pixels(wrap):
    np.testing.assert_array_equal(read_image(wrap(PNG_DATA)), PIXELS, strict=True)
    assert encode(wrap(PNG_DATA)) == encode(PIXELS)


def test_a_stream_is_read_from_its_position_by_each_stage():
    stream = io.BytesIO(b"prefix" + PNG_DATA)
    stream.seek(6)
    eye = segment(stream)
    supplied_eye = Eye.given(stream, eye.pupil, eye.iris, io.BytesIO(encode_image(eye.mask, ".png")))
    assert encode(stream, supplied_eye) == encode(PIXELS)


def test_a_batch_reads_each_stream_before_its_generator_closes_it():
    def generate_streams():
        for _ in range(4):
            with io.BytesIO(PNG_DATA) as stream:
                yield stream
        yield FailingStream()

    *templates, failure = encode_all(generate_streams())
    assert templates == encode_all([PIXELS] * 4)
    assert str(failure) == "cannot read the file: connection reset by peer"
    assert [type(result) for result in segment_all(generate_streams())] == [list] * 4 + [CaptureError]


@pytest.mark.parametrize("function", [encode_all, segment_all])
@pytest.mark.parametrize("image", [PNG_DATA, io.BytesIO(PNG_DATA), "eye.png"], ids=["bytes", "stream", "path"])
def test_a_single_image_is_not_a_batch(function, image):
    with pytest.raises(ValueError, match="`images` must be a list"):
        function(image)


def test_bad_sources_are_rejected_with_their_cause(monkeypatch):
    monkeypatch.setattr(image_sources, "MAX_BYTES", 3_000_000)
    for source, reason in [(b"", "empty"), (io.BytesIO(), "at its end"), (EndlessStream(), "over 3 MB")]:
        with pytest.raises(CaptureError, match=reason):
            read_image(source)
    with pytest.raises(ValueError, match="binary stream"):
        read_image(io.StringIO("P2 1 1 255 0"))


def test_commands_read_standard_input(tmp_path):
    gallery_path = tmp_path / "gallery.db"
    probe_path = tmp_path / "probe.png"
    probe_path.write_bytes(encode_image(render_eye(0, 1).image, ".png"))
    assert run_with_stdin(PNG_DATA, "verify", probe_path, "-").returncode == 0
    assert run_with_stdin(PNG_DATA, "enroll", gallery_path, "-", "--subject", "s0").returncode == 0
    process = run_with_stdin(probe_path.read_bytes(), "identify", gallery_path, "-", "--json")
    assert [match["subject"] for match in json.loads(process.stdout)["matches"]] == ["s0"]
    assert run_with_stdin(PNG_DATA, "segment", "-", "--out", tmp_path / "output").returncode == 0
    assert (tmp_path / "output/predicted_masks/stdin.png").is_file()
    process = run_with_stdin(PNG_DATA, "identify", gallery_path, "-", "--scheduler", "")
    assert process.returncode == 2
    assert b"files that the workers can read" in process.stderr


def test_standard_input_is_not_compared_with_itself():
    process = run_with_stdin(PNG_DATA, "verify", "-", "-")
    assert process.returncode == 2
    assert b"at most one" in process.stderr


def test_every_image_in_a_directory_is_enrolled_or_reported(command, tmp_path):
    formats = {"jfif": "JPEG", "avif": "AVIF", "gif": "GIF", "j2k": "JPEG2000"}
    for subject in [*formats, "heic"]:
        (tmp_path / "input" / subject).mkdir(parents=True)
    for identity, (suffix, name) in enumerate(formats.items()):
        Image.fromarray(render_eye(identity).image).save(tmp_path / f"input/{suffix}/1.{suffix}", name, quality=90)
    (tmp_path / "input/heic/1.HEIC").write_bytes(b"\0\0\0\x18ftypheic" + bytes(100))
    process = command("enroll", tmp_path / "gallery.db", tmp_path / "input")
    assert process.returncode == 1
    assert "1.HEIC: cannot decode the image: HEIC is not supported" in process.stderr
    with Gallery(tmp_path / "gallery.db") as gallery:
        for identity, subject in enumerate(formats):
            assert [match.subject for match in gallery.identify(render_eye(identity, 1).image)] == [subject]
