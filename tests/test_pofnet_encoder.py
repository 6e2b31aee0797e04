"""The pofnet encoder, and training another."""

import json
import shutil

import cv2
import msgspec
import numpy as np
import pytest
from conftest import labelled_eye, picture
from msgspec.structs import replace

import keras_iris
from keras_iris import index
from keras_iris.datasets import open_datasets
from keras_iris.datasets.synthetic import write_dataset
from keras_iris.encoding.filtering import strip_of
from keras_iris.images import write_image
from keras_iris.networks import ihashnet
from keras_iris.training.pofnet_recipes import starting_encoder, untrained_encoder


def sheet(identity, capture=0, **changes):
    eye = picture(identity, capture, **{"rotation_deg": 0} | changes)
    return keras_iris.normalize(eye.image, labelled_eye(eye), encoder="pofnet")


@pytest.mark.parametrize("degrees", [-20, -8, 0, 3, 14])
def test_a_turned_eye_matches_and_its_turn_is_found(degrees):
    a, b, other = map(keras_iris.encode, (sheet(1), sheet(1, 1, rotation_deg=degrees), sheet(2)))
    found = keras_iris.compare(a, b)
    assert found.match and not keras_iris.compare(other, b)
    assert found.rotation_deg == pytest.approx(degrees, abs=3.5)
    assert keras_iris.compare(b, a).distance == pytest.approx(found.distance)
    assert len(keras_iris.plot(a, found).axes) == 2


def test_the_bar_code_is_the_keras_models_and_an_index_finds_it():
    sheets = [sheet(k, capture) for capture in (0, 1) for k in range(5)]
    codes = np.array([keras_iris.encode(x).bar_code for x in sheets])
    strips = np.array([strip_of(x).planes for x in sheets], np.float32)
    theirs = np.asarray(ihashnet(sheets[0].encoder.network, strips.shape[1:])(strips))
    assert codes.shape == (10, 64) and (np.unpackbits(codes, axis=1) != theirs).mean() < 0.002
    assert index.build(codes[:5]).search(codes[5:])[1].ravel().tolist() == list(range(5))
    with pytest.raises(ValueError, match="no bar code"):
        _ = keras_iris.encode(picture(0).image).bar_code


@pytest.mark.parametrize("fault", ["a quarter shows", "the inner rows show", "blurred"])
def test_different_eyes_with_the_same_fault_do_not_match(fault):
    templates = []
    for k in range(30):
        one = sheet(k)
        if fault == "blurred":
            one.pixels[:] = cv2.GaussianBlur(one.pixels, (0, 0), 2.5)
        else:
            one.mask[np.s_[:, :192] if "quarter" in fault else np.s_[10:]] = False
        templates.append(keras_iris.encode(one))
    assert keras_iris.compare_pairs(templates).min() > templates[0].encoder.threshold(1e-5).distance


def test_real_eyes_are_told_apart(real_val):
    samples = real_val("iitd")[:100]
    distances = keras_iris.compare_all(keras_iris.encode_all((x.path for x in samples), encoder="pofnet"))
    eyes = np.array([x.subject + x.side for x in samples])
    matches = distances < keras_iris.load_encoder("pofnet").threshold(1e-5).distance
    assert matches[eyes[:, None] == eyes].mean() > 0.95 and not matches[eyes[:, None] != eyes].any()


@pytest.mark.parametrize("slant", [0, 1])
def test_real_eyes_under_one_shadow_do_not_match(real_val, slant):
    firsts = {(x.subject, x.side): x.path for x in real_val("casia-interval")}
    y, x = np.ogrid[-140:140, -160:160]
    light = 0.75 + 0.25 * np.tanh((x + slant * y) / 8)
    images = [(cv2.imread(str(path), cv2.IMREAD_GRAYSCALE) * light).astype(np.uint8) for path in firsts.values()]
    distances = keras_iris.compare_pairs(keras_iris.encode_all(images, encoder="pofnet"))
    assert np.nanmin(distances) > keras_iris.load_encoder("pofnet").threshold(1e-5).distance


def test_a_start_keeps_its_projection_unless_another_is_asked_for():
    small = starting_encoder("pofnet", bits=128, seed=5)
    assert starting_encoder(small) == small
    assert (starting_encoder(small, bits=256).network.bits, starting_encoder(small, bits=256).network.seed) == (256, 5)


def test_a_segmenters_folder_is_left_alone(command, manifest, tmp_path):
    (tmp_path / "model.keras").write_text("mine")
    done = command("train", "encoder", manifest, "--out", tmp_path, "--profile", "smoke")
    assert done.returncode == 2 and (tmp_path / "model.keras").read_text() == "mine"


def edited(change):
    record = msgspec.to_builtins(keras_iris.load_encoder("pofnet"))
    change(record)
    return json.dumps(record)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda x: x.pop("network"), "either filters or a network"),
        (lambda x: x["sampling"].update(columns=250), "whole cells"),
        (lambda x: x["network"].update(bits=100), "multiple of 8"),
        (lambda x: x["network"]["layers"][1].update(channels=3), "a weight for each"),
        (lambda x: x["network"]["layers"][0].update(mixing="/" * 84 + "/w=="), "finite"),
    ],
)
def test_a_damaged_record_is_refused(change, message):
    with pytest.raises(ValueError, match=message):
        keras_iris.Encoder.from_json(edited(change))


def test_other_weights_are_another_encoder():
    shipped = keras_iris.load_encoder("pofnet")
    first, *rest = shipped.network.layers
    other = replace(shipped, network=replace(shipped.network, layers=(replace(first, mixing=bytes(64)), *rest)))
    assert other.fingerprint != shipped.fingerprint and not other.is_calibrated
    with pytest.raises(ValueError, match="no weights"):
        keras_iris.encode(picture(0).image, encoder=untrained_encoder())


def test_a_trained_encoder_is_calibrated_and_lives_on_in_its_gallery(command, tmp_path):
    manifest, out = write_dataset(tmp_path / "eyes", subjects=48, captures=2), tmp_path / "mine"
    options = "--init", "pofnet", "--bits", 256, "--m-com", "--profile", "smoke", "--segments", manifest
    done = command("train", "encoder", manifest, "--out", out, *options)
    assert done.returncode in (0, 1) and "Wrote mine" in done.stderr, done.stderr
    mine, shipped = keras_iris.load_encoder(out), keras_iris.load_encoder("pofnet")
    assert mine.is_calibrated and mine.network.bits == 256 and (out / "model.keras").exists()
    assert mine.network.layers != shipped.network.layers
    assert 110 < json.loads(mine.network.training)["images"][0][1] <= 120  # the train split

    again = command("train", "encoder", manifest, "--out", out, *options)
    assert again.returncode == 2 and "already holds" in again.stderr
    with keras_iris.Gallery(tmp_path / "people.db", create=True, encoder=out) as gallery:
        gallery.enroll(picture(0, rotation_deg=0).image, "alice")
    (out / "encoder.json").unlink()
    with keras_iris.Gallery(tmp_path / "people.db") as gallery:
        assert [x.subject for x in gallery.identify(picture(0, 1, rotation_deg=2).image)] == ["alice"]


def test_too_few_images_give_an_encoder_without_thresholds(command, manifest, tmp_path):
    data = shutil.copytree(manifest.parent, tmp_path / "data")
    (path,) = (x.path for x in open_datasets(data)[0].split("val") if x.path.name == "s0-0003_R_00.png")
    write_image(path, np.zeros((240, 320), np.uint8))
    done = command("train", "encoder", data / manifest.name, "--out", tmp_path, "--profile", "smoke")
    assert done.returncode == 1 and "no thresholds" in done.stderr, done.stderr
    assert done.stderr.count("left out") == done.stderr.count("s0-0003_R_00.png: left out: no iris found") == 1
    assert not keras_iris.load_encoder(tmp_path).is_calibrated


@pytest.mark.parametrize(
    ("options", "message"),
    [(("--init", "gabor-bank", "--m-com"), "bank of filters"), (("--bits", 64), "128, 256, 512")],
)
def test_a_wrong_option_is_refused_before_any_work(command, manifest, tmp_path, options, message):
    done = command("train", "encoder", manifest, "--out", tmp_path / "new", *options)
    assert done.returncode == 2 and message in done.stderr and not (tmp_path / "new").exists()
