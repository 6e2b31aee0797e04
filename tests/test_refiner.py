"""The refiner: its two implementations, its loss against the matcher, its record and its training."""

import json
from contextlib import suppress

import cv2
import keras
import numpy as np
import pytest
from conftest import labelled_eye, picture
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

import keras_iris
from keras_iris import CaptureError, Encoder, Template, compare_all, encode, load_encoder
from keras_iris.datasets import read_samples
from keras_iris.datasets.synthetic import write_dataset
from keras_iris.encoding.filtering import planes_of, refiner_inputs, template_of
from keras_iris.encoding.refiner import refined
from keras_iris.encoding.sheet import unroll
from keras_iris.networks.refiner import MatchingLoss, evidence, refiner_model, with_weights
from keras_iris.training.recapture import recapture
from keras_iris.training.refiner_fitting import Batches, fit_refiner
from keras_iris.training.refiner_recipes import RefinerRecipe, Sheets, with_refiner

NET, BANK = load_encoder("gabor-net"), load_encoder("gabor-bank")


def sheet(identity, capture=0, encoder=NET):
    eye = picture(identity, capture)
    return keras_iris.normalize(eye.image, labelled_eye(eye), encoder=encoder)


def model_of(encoder):
    return refiner_model(encoder.refiner, encoder.sampling.rows, *encoder.shape[1:])


def test_numpy_and_keras_give_the_same_values(tmp_path):
    planes, responses, usable = inputs = refiner_inputs(planes_of(sheet(0)), NET)
    model_of(NET).save(tmp_path / "model.keras")
    model = keras.saving.load_model(tmp_path / "model.keras", safe_mode=True)
    expected = np.asarray(model([x.swapaxes(1, 2)[None].astype("f") for x in inputs]))[0].swapaxes(1, 2)
    np.testing.assert_allclose(refined(NET.refiner, planes, responses) * usable, expected, rtol=1e-3, atol=1e-3)
    assert with_weights(NET.refiner, model) == NET.refiner


def test_before_training_it_leaves_the_banks_bits_alone():
    fresh = with_refiner(BANK)
    with pytest.raises(ValueError, match="no weights"):
        encode(sheet(0, encoder=fresh))
    fresh = replace(fresh, refiner=with_weights(fresh.refiner, model_of(fresh)))
    a, b = (encode(sheet(0, encoder=x)) for x in (fresh, BANK))
    assert np.array_equal(a.code[a.mask & b.mask], b.code[a.mask & b.mask]) and (a.mask & b.mask).mean() > 0.4


def test_the_losss_evidence_is_the_matchers():
    unscaled = replace(NET, typical_bits=1e4, smear=0.0)  # Every distance is then linear in the evidence.
    templates = [template_of(sheet(k // 2, k % 2, unscaled)) for k in range(4)]
    code, mask = (
        np.array([getattr(x, name) for x in templates], "f").transpose(0, 2, 3, 1) for name in ("code", "mask")
    )
    found = np.asarray(evidence(2 * code - mask, mask, NET.turns, NET.caution))
    np.testing.assert_allclose(found, 200 * (0.5 - compare_all(templates)), rtol=0.01)


def test_training_lowers_the_loss_on_other_batches():
    start, recipe = with_refiner(BANK), RefinerRecipe("test", 30, eyes=4, sheets=2, recaptures=1)
    pictures = [picture(k // 2, k % 2, blur=2.0) for k in range(8)]
    images = [Sheets.of(x.image, labelled_eye(x), start, recipe).planes for x in pictures]
    names = [(0, str(k // 2), "L") for k in range(8)]
    trained = replace(start, refiner=fit_refiner(start, images, names, recipe))
    batches, loss = Batches(images, names, start, recipe), MatchingLoss(NET.turns, NET.caution)

    def mean_loss(model):
        return np.mean([loss(eyes, model(list(x))) for x, eyes in (batches[k] for k in range(100, 106))])

    assert mean_loss(model_of(trained)) < 0.7 * mean_loss(model_of(start))


@given(st.integers(0, 2**32))
def test_a_recaptured_eye_keeps_its_mask_between_its_circles(seed):
    image, eye = recapture(picture(0).image, labelled_eye(picture(0)), np.random.default_rng(seed))
    ring = keras_iris.Eye.given(image, eye.pupil, eye.iris).mask
    assert image.dtype == np.uint8 and ring[eye.mask].mean() > 0.9 and eye.mask[ring].mean() > 0.6


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda x: x["refiner"]["stem"][0].update(stride=4), "rows down to the 8 rings"),
        (lambda x: x["refiner"]["merge"].update(kernel=[1, 2]), "cannot be centred"),
        (lambda x: x["refiner"]["merge"].update(kernel=[1, 5]), "finite weights"),
        (lambda x: x["refiner"]["head"].update(weights="/" * 704), "finite weights"),
        (lambda x: x["refiner"]["head"].update(channels=4), "two for each filter"),
        (lambda x: x.update(fragile=0.1), "neither floor nor fragile"),
    ],
)
def test_a_damaged_record_is_refused(change, message):
    change(record := json.loads(NET.to_json()))
    with pytest.raises(ValueError, match=message):
        Encoder.from_json(json.dumps(record))


def test_a_saved_template_names_a_shipped_refiner_and_holds_any_other(tmp_path):
    named, whole = (encode(sheet(0, encoder=x)) for x in (NET, replace(NET, turns=5)))
    assert len(named.to_bytes()) < 3000 < 50_000 < len(whole.to_bytes())
    for template in named, whole:
        assert (loaded := Template.from_bytes(template.to_bytes())) == template and loaded.encoder == template.encoder
    (tmp_path / "net.json").write_text(NET.to_json())
    with pytest.raises(ValueError, match="newer keras-iris"):  # A template never makes it open a file.
        Template.from_bytes(json.dumps(json.loads(named.to_bytes()) | {"encoder": str(tmp_path / "net.json")}).encode())


def test_the_command_fine_tunes_and_calibrates(command, tmp_path):
    manifest, out = write_dataset(tmp_path / "eyes", subjects=48, captures=2), tmp_path / "mine"
    options = "--init", "gabor-net", "--profile", "smoke", "--segments", manifest, "--out", out
    done = command("train", "encoder", manifest, *options)
    assert done.returncode in (0, 1) and "Wrote mine" in done.stderr, done.stderr
    mine = load_encoder(out)
    assert mine.is_calibrated and mine.refiner.head != NET.refiner.head and (out / "model.keras").exists()
    assert json.loads(mine.refiner.training)["init"] == NET.fingerprint
    assert keras_iris.compare(*(encode(sheet(0, k, mine)) for k in (0, 1)))

    def blurred(sample):
        eye = keras_iris.Eye(sample.labels().mask, sample.pupil, sample.iris)
        with suppress(CaptureError):
            image = cv2.GaussianBlur(keras_iris.read_image(sample.path), (0, 0), sample.iris.radius / 40)
            return sample.subject + sample.side, encode(image, eye, encoder=mine)

    samples = [x for x in read_samples(manifest) if x.split != "test"]
    eyes, templates = zip(*filter(None, map(blurred, samples)), strict=True)
    strangers = compare_all(templates)[np.array(eyes)[:, None] != eyes]
    assert np.mean(strangers < mine.threshold(1e-2).distance) < 0.6e-2  # Calibration has a margin of two.


@pytest.mark.parametrize("name", ["casia-interval", "casia-lamp"])
def test_it_misses_fewer_noisy_real_pairs_than_its_bank(real_val, name):
    samples, rng = real_val(name)[:120], np.random.default_rng(0)
    images = [keras_iris.read_image(x.path) for x in samples]
    images = [np.clip(x + rng.normal(0, 14, x.shape), 0, 255).astype(np.uint8) for x in images]
    eyes = np.array([x.subject + x.side for x in samples])
    found = [x[0] for x in keras_iris.segment_all(images)]

    def missed(encoder):
        distances = compare_all(template_of(unroll(*x, encoder)) for x in zip(images, found, strict=True))
        return np.sum(distances[eyes[:, None] == eyes] >= encoder.threshold(1e-7).distance)

    assert missed(NET) < 0.8 * missed(BANK)
