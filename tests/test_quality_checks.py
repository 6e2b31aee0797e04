"""Shared patterns, defocus and dark colour irises: a capture is rejected or down-weighted, and a usable one is not."""

from dataclasses import replace

import cv2
import numpy as np
import pytest
from conftest import labelled_eye, picture, random_template
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import erf, expit

import keras_iris
from keras_iris import CaptureError, compare, compare_pairs, encode
from keras_iris.encoding.capture_measures import estimate_blur
from keras_iris.encoding.filtering import template_of
from keras_iris.encoding.overlay_detector import compute_inputs, predict_map
from keras_iris.encoding.sheet import unroll
from keras_iris.geometry import Circle

ENCODER = keras_iris.load_encoder()
Y, X = np.indices((240, 320), np.float32)
DOTS = cv2.GaussianBlur((np.random.default_rng(0).random(X.shape) < 0.02).astype(np.float32), (0, 0), 1.6)
PATTERNS = {
    "dots": lambda image: image * (1 - 5 * DOTS),
    "moire": lambda image: image + 14 * np.sin((X + 0.6 * Y) / 2.5 + 4 * np.sin(Y / 30) + 3 * np.sin(X / 25)),
    "tiles": lambda image: image * np.random.default_rng(1).normal(1, 0.15, (24, 32)).repeat(10, 0).repeat(10, 1),
}


def encode_or_return_error(image, eye):
    try:
        return encode(image, eye, roll_deg=0)
    except CaptureError as error:
        return error


@pytest.mark.parametrize("name", PATTERNS)
def test_different_eyes_under_one_pattern_match_only_without_the_checks(name):
    rendered = [picture(identity, centre=(160, 120), dilation=0.4) for identity in range(8)]
    captures = [(np.clip(PATTERNS[name](x.image), 0, 255).astype(np.uint8), labelled_eye(x)) for x in rendered]
    threshold = ENCODER.threshold(1e-5).distance
    assert np.any(compare_pairs(template_of(unroll(*x, ENCODER)) for x in captures) < threshold)
    assert not np.any(compare_pairs(encode_or_return_error(*x) for x in captures) < threshold)


@given(st.floats(0.015, 0.06), st.floats(20, 150), st.floats(70, 110))
def test_the_blur_estimate_is_the_sigma_of_the_pupils_edge(sigma, contrast, radius):
    distance = np.hypot(X - 160, Y - 120) / radius
    pixels = (20 + contrast * (1 + erf((distance - 0.4) / sigma / np.sqrt(2))) / 2).astype(np.float32)
    mask = (distance > 0.4).astype(np.float32)
    estimate = estimate_blur(pixels, mask, Circle(160, 120, 0.4 * radius), Circle(160, 120, radius))
    assert estimate == pytest.approx(sigma, rel=0.12)


@pytest.mark.parametrize("identity", range(3))
def test_a_defocused_eye_is_rejected_and_fails_quality(identity):
    rendered = picture(identity, blur=5)
    measured = keras_iris.quality(rendered.image, labelled_eye(rendered))
    assert "blur" in measured.outside
    assert "out of focus" in measured.refusal
    assert "blur" not in keras_iris.quality(picture(identity).image).outside


def test_a_dark_colour_iris_is_rejected_at_a_distance_and_matches_in_a_close_up():
    distant = picture(4, colour=True, iris_radius=45, noise=0.02)
    with pytest.raises(CaptureError, match="use near infrared"):
        encode(distant.image, labelled_eye(distant))
    assert compare(*(encode(picture(4, k, colour=True, iris_radius=100).image) for k in (0, 1)))


@given(st.floats(0.2, 1), st.sampled_from(["gabor-net", "log-gabor"]))
def test_a_weight_scales_the_distance_from_a_half(weight, name):
    rng = np.random.default_rng(0)
    templates = [random_template(rng, name, 0.1) for _ in range(2)]
    weighted = compare(*(x.apply_weight(weight) for x in templates))
    assert 0.5 - weighted.distance == pytest.approx(weight * (0.5 - compare(*templates).distance), abs=1e-6)


@given(st.integers(0, 99), st.floats(0.001, 0.3), st.floats(0.001, 0.3), st.sampled_from(["gabor-net", "log-gabor"]))
def test_the_inner_ring_check_equals_its_formula(seed, first_fraction, second_fraction, name):
    rng = np.random.default_rng(seed)
    first = random_template(rng, name)
    encoder = first.encoder
    inner_ring_count = -(-3 * encoder.rings // 8)
    flip_rates = np.where(np.arange(encoder.rings) < inner_ring_count, rng.uniform(0.3, 0.55), 0.1)
    code = first.code ^ (rng.random(encoder.shape) < flip_rates[:, None])
    mask = rng.random(encoder.shape) < 0.8
    second = keras_iris.Template.from_bits(encoder, np.roll(code, 3, 2), np.roll(mask, 3, 2))
    is_differing = (first.code != code)[:, :inner_ring_count][(first.mask & mask)[:, :inner_ring_count]]
    redundancy = (first.redundancy * second.redundancy) ** (encoder.caution / 2)
    scale = np.sqrt(is_differing.size / encoder.typical_bits / redundancy)
    gain = 3.6 * (first_fraction * second_fraction) ** 0.3
    expected = max(compare(first, second).distance, 0.5 - max(0.5 - is_differing.mean(), 0) * scale / gain)
    checked = replace(first, overlay_fraction=first_fraction), replace(second, overlay_fraction=second_fraction)
    assert compare(*checked).distance == pytest.approx(expected, abs=1e-5)
    assert compare(*checked[::-1]).distance == pytest.approx(expected, abs=1e-5)
    assert compare(checked[0], second).distance == compare(first, second).distance


def test_codes_that_agree_only_in_the_outer_rings_match_through_no_interface(tmp_path):
    rng = np.random.default_rng(0)
    first, other = (random_template(rng) for _ in range(2))
    code = np.where(np.arange(ENCODER.rings)[:, None] < 3, other.code, first.code)
    second = keras_iris.Template.from_bits(ENCODER, code, first.mask)
    assert compare(first, second)
    first, second = (replace(x, overlay_fraction=0.05) for x in (first, second))
    assert not compare(keras_iris.Template.from_bytes(first.to_bytes()), second)
    assert compare_pairs([first, second])[0] > ENCODER.threshold(1e-5).distance
    with keras_iris.Gallery(tmp_path / "gallery.db", create=True) as gallery:
        gallery.enroll(first, "first")
    with keras_iris.Gallery(tmp_path / "gallery.db") as gallery:
        assert gallery.identify(second) == []
        assert [match.subject for match in gallery.identify(first)] == ["first"]
        gallery.enroll(second, "second")
        assert not list(gallery.duplicates())


def test_the_numpy_network_equals_the_trained_keras_model():
    from keras_iris.training.overlay_detector import export_weights, render_crop, train_detector

    model = train_detector([render_crop(0)], steps=2, overlay_count=30)
    rng = np.random.default_rng(0)
    inputs = np.array([compute_inputs(*rng.random((2, 128, 128), np.float32)) for _ in range(2)])
    actual = [predict_map(x, export_weights(model)) for x in inputs]
    np.testing.assert_allclose(actual, expit(np.asarray(model(inputs))[..., 0]), atol=1e-4)
