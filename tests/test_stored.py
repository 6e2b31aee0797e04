"""Galleries and templates of every released format open whole, and new probes are found in them."""

import shutil

import pytest
from conftest import ROOT, picture

import keras_iris
from keras_iris.encoding.encoder import ENCODERS
from keras_iris.segmentation.results import read_segments

STORED = ROOT / "tests/stored"


@pytest.mark.parametrize("file", sorted(STORED.glob("*.db")), ids=lambda file: file.name)
def test_new_probes_are_found_in_a_stored_gallery(file, tmp_path):
    with keras_iris.Gallery(shutil.copy(file, tmp_path)) as gallery:
        assert [eye[:3] for eye in gallery.eyes()] == [(f"synthetic-{k}", "LR"[k % 2], 1) for k in range(5)]
        fmr = 1e-2 if gallery.encoder.network else 1e-3  # At 1e-3, pofnet barely finds the dark eye in colour.
        for k in range(6):
            for probe in STORED / f"probe-{k}.jpg", picture(k, 2, rotation_deg=-4, colour=k == 4).image:
                assert [match.subject for match in gallery.identify(probe, fmr=fmr)] == [f"synthetic-{k}"] * (k < 5)
        gallery.enroll(picture(5).image, "newcomer")
        assert [match.subject for match in gallery.identify(STORED / "probe-5.jpg")] == ["newcomer"]


@pytest.mark.parametrize("file", sorted(STORED.glob("*.json")), ids=lambda file: file.name)
def test_a_stored_encoder_still_gives_the_stored_bits(file):
    stored, (row,) = keras_iris.Template.from_bytes(file.read_bytes()), read_segments(STORED)
    fresh = keras_iris.encode(row.path, row.eye(keras_iris.read_image(row.path)), encoder=stored.encoder)
    assert (fresh.code != stored.code).mean() + (fresh.mask != stored.mask).mean() < 0.005  # rounding, at most
    assert fresh.redundancy == pytest.approx(stored.redundancy, rel=0.01)


@pytest.mark.parametrize("name", [file.stem for file in ENCODERS.glob("*.json")])
def test_a_shipped_name_keeps_its_meaning(name):
    stored = keras_iris.Template.from_bytes(next(STORED.glob(f"format-*-{name}.json")).read_bytes())
    assert keras_iris.load_encoder(name).fingerprint == stored.fingerprint
