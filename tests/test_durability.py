"""A gallery loses nothing that was acknowledged, and no stored file is ever run."""

import json
import os
import pickle
import shutil
import sqlite3
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import numpy as np
import pytest
from conftest import ROOT, labelled_eye, picture, random_template

import keras_iris
from keras_iris import Gallery, Template
from keras_iris.datasets import Sample, write_manifest
from keras_iris.images import write_image

posix = pytest.mark.skipif(os.name != "posix", reason="needs signals and resource limits")

FULL_DISK = """
import resource, sys
import keras_iris.cli
resource.setrlimit(resource.RLIMIT_FSIZE, (int(sys.argv.pop(1)),) * 2)
keras_iris.cli.main()"""
WRITER = """
import sys, numpy as np, keras_iris
rng = np.random.default_rng(int(sys.argv[2]))
with keras_iris.Gallery(sys.argv[1], create=True) as gallery:
    for k in range(60):
        bits = rng.random((2, *gallery.encoder.shape)) < 0.5
        assert gallery.enroll(keras_iris.Template.from_bits(gallery.encoder, *bits), f"{sys.argv[2]}-{k:02}")"""


@pytest.fixture(scope="module")
def eyes(tmp_path_factory):
    """A manifest of 24 subjects with circles, whose images are 0.png and so on. They share two eyes."""
    folder, samples = tmp_path_factory.mktemp("eyes"), []
    for k in range(24):
        rendered, x_offset = picture(k % 2), k // 2
        write_image(folder / f"{k}.png", np.roll(rendered.image, x_offset, axis=1))
        eye = labelled_eye(rendered)
        pupil, iris = (circle._replace(x=circle.x + x_offset) for circle in (eye.pupil, eye.iris))
        samples.append(Sample(folder / f"{k}.png", f"s{k}", pupil=pupil, iris=iris))
    write_manifest(folder / "eyes.csv", samples)
    return folder / "eyes.csv"


@posix
def test_200_kills_during_enroll(python, eyes, tmp_path):
    done = python(ROOT / "tests/kill_enrolments.py", tmp_path, eyes, *(eyes.with_name(f"{k}.png") for k in (0, 1)))
    assert done.returncode == 0, done.stderr
    counts = json.loads(done.stdout.splitlines()[-1])
    assert counts["kills"] == 200 and counts["acknowledged"] and counts["during_a_write"], counts


@posix
@pytest.mark.parametrize("room", [1000, 100_000, None])
def test_a_full_disk_is_an_error_that_loses_nothing(python, command, eyes, tmp_path, room):
    enroll = "enroll", (path := tmp_path / "people.db"), eyes, "--segments", eyes, "--force", "--json"
    with Gallery(path, create=True) as gallery:
        gallery.enroll(first := random_template(np.random.default_rng(0)), "first")
    done = python("-c", FULL_DISK, room or path.stat().st_size, *enroll)
    assert (done.returncode, done.stdout) == (2, "") and done.stderr.startswith(f"Error: {path}: ")
    assert "disk" in done.stderr and done.stderr.count("\n") == 1
    assert json.loads(command(*enroll).stdout)["templates"] == 25
    with Gallery(path) as gallery:
        assert [match.subject for match in gallery.identify(first)] == ["first"]


def test_two_writers_and_a_reader(python, tmp_path):
    path, seen = tmp_path / "people.db", []
    with ThreadPoolExecutor() as pool, Gallery(path, create=True) as reader:
        reader.enroll(first := random_template(np.random.default_rng(9)), "first")
        reader.identify(first)
        writers = [pool.submit(python, "-c", WRITER, path, seed) for seed in (1, 2)]
        while not all(writer.done() for writer in writers):
            assert [match.subject for match in reader.identify(first)] == ["first"]
            seen.append(len(reader))
        assert [writer.result().stderr for writer in writers] == ["", ""]
        assert [eye.subject for eye in reader.eyes()] == [*(f"{a}-{b:02}" for a in "12" for b in range(60)), "first"]
    assert seen == sorted(seen) and len(set(seen)) > 2


@posix
def test_an_interrupted_batch_resumes_without_encoding_again(command, eyes, tmp_path):
    enroll = "enroll", tmp_path / "people.db", eyes, "--force", "--json"
    interrupted = """
import os, signal, sys, keras_iris.cli
signal.signal(signal.SIGINT, signal.default_int_handler)  # A shell's background job inherits SIG_IGN.
sys.modules["keras_iris.cli.enroll"].SAVE_EVERY, add = 0, keras_iris.Gallery.add
keras_iris.Gallery.add = lambda self, new: add(self, new) if len(self) < 10 else os.kill(os.getpid(), signal.SIGINT)
keras_iris.cli.main()"""
    done = subprocess.run([sys.executable, "-c", interrupted, *enroll, "--segments", eyes], capture_output=True)
    assert (done.returncode, done.stdout, done.stderr) == (130, b"", b"")
    rows = eyes.read_text().splitlines()
    (rest := eyes.with_name("rest.csv")).write_text("\n".join(rows[:1] + rows[11:]))  # The first ten would now fail.
    counts = json.loads(command(*enroll, "--segments", rest).stdout)
    assert counts == {"images": 24, "added": 14, "already_enrolled": 10, "templates": 24, "failures": []}


@pytest.mark.parametrize("stored", [None, "format-1-gabor-bank.db"])
def test_a_file_is_enrolled_once_whatever_its_name_or_segmenter(command, eyes, tmp_path, stored):
    path, image = tmp_path / "people.db", shutil.copy(eyes.with_name("0.png"), tmp_path / "capture.png")
    if stored:
        shutil.copy(ROOT / "tests/stored" / stored, path)
    options = "--subject", "ann", "--segments", eyes, "--force"  # The stored gallery has this eye.
    assert command("enroll", path, eyes.with_name("0.png"), *options).returncode == 0
    with Gallery(path) as gallery:
        assert not gallery.enroll(image, "ann") and gallery.enroll(image, "bob", force=True)
        write_image(image, picture(0, 1).image)  # A camera writes each capture to one name.
        assert gallery.enroll(image, "ann", force=True) and len(gallery) == 3 + 5 * bool(stored)


class Payload:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return os.mkdir, (str(self.path),)


@pytest.mark.parametrize(
    "load",
    [
        lambda path: Template.from_bytes(path.read_bytes()),
        Gallery,
        keras_iris.load_encoder,
        lambda path: keras_iris.segment(picture(0).image, segmenter=path),
    ],
)
def test_a_pickle_is_refused_and_not_run(load, tmp_path):
    (path := tmp_path / "file").write_bytes(pickle.dumps(Payload(tmp_path / "ran"), protocol=0))
    with pytest.raises(ValueError, match=r"no template|not a|not an"):
        load(path)
    assert not (tmp_path / "ran").exists()
    pickle.loads(path.read_bytes())
    assert (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    "program",
    [
        "CREATE TRIGGER wipe AFTER INSERT ON templates BEGIN DELETE FROM templates; END",
        "ALTER TABLE encoder RENAME TO kept; CREATE VIEW encoder AS SELECT * FROM kept",
    ],
)
def test_sql_in_a_gallery_is_not_run(program, tmp_path):
    shutil.copy(ROOT / "tests/stored/format-1-gabor-bank.db", path := tmp_path / "people.db")
    with closing(sqlite3.connect(path)) as database:
        database.executescript(program)
    before = path.read_bytes()
    with pytest.raises(ValueError, match="a trigger or a view"), Gallery(path) as gallery:
        gallery.enroll(picture(5).image, "ann")
    assert path.read_bytes() == before
