"""Rates and thresholds, against distributions whose tails are known."""

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace
from scipy import stats

import keras_iris
from keras_iris.evaluation.recognition import Evaluation
from keras_iris.matching.thresholds import calibrate, rate_for_each

DEFAULT = keras_iris.load_encoder()


@pytest.mark.parametrize("tail", [stats.norm(0.46, 0.01), stats.gumbel_l(0.47, 0.005)], ids=["gaussian", "exponential"])
def test_a_calibration_holds_within_and_far_beyond_its_pairs(tail):
    easier = stats.norm(0.48, 0.005)
    sets = [np.sort(x.rvs(2_000_000, random_state=0)) for x in (tail, easier)]
    calibration = calibrate(sets, "", "")
    for fmr in 0.1, 3e-3, 1e-4, 1e-5, 2e-6, 1e-8:
        threshold = calibration.threshold(fmr)
        assert threshold.extrapolated == (fmr < 1e-5)
        assert tail.cdf(threshold.distance) <= fmr
        assert threshold.extrapolated or tail.cdf(threshold.distance) > fmr / 4


def test_too_few_pairs_give_no_calibration():
    with pytest.raises(ValueError, match=r"needs 10,000 pairs.*got 9,999"):
        calibrate([np.linspace(0.4, 0.5, 9999)], "", "")


@given(st.floats(1e-9, 0.1), st.integers(1, 10**9))
def test_a_search_tightens_with_every_template(fmr, count):
    each = rate_for_each(fmr, count)
    assert each * count <= fmr
    assert DEFAULT.threshold(rate_for_each(fmr, count + 1)).distance < DEFAULT.threshold(each).distance
    assert DEFAULT.threshold(rate_for_each(1e-3, count)).distance <= DEFAULT.threshold(1e-5).distance


@pytest.mark.parametrize("fmr", [0, -1, 0.41, 1, 5, float("nan"), 1e-300])
def test_a_distance_or_nonsense_is_not_taken_for_a_rate(fmr):
    with pytest.raises(ValueError, match="false-match rate"):
        DEFAULT.threshold(fmr)


def test_changing_a_setting_voids_the_calibration_and_renaming_does_not():
    with pytest.raises(ValueError, match="keras-iris calibrate"):
        replace(DEFAULT, turns=40).threshold(1e-5)
    renamed = replace(DEFAULT, name="mine")
    assert (renamed.fingerprint, renamed.threshold(1e-5)) == (DEFAULT.fingerprint, DEFAULT.threshold(1e-5))


@pytest.mark.parametrize(("name", "most"), [("casia-interval", 0.0056), ("iitd", 0.0043), ("casia-lamp", 0.02)])
def test_real_val_eyes_are_recognized_and_strangers_pass_at_the_stated_rate(real_val, name, most):
    samples = [x for x in real_val(name) if (name, x.subject) != ("iitd", "183")]  # 053 again
    result = Evaluation(samples, keras_iris.encode_all(x.path for x in samples), DEFAULT, fmr=1e-3)
    assert result.summary.eer.value <= most
    assert result.summary.at_thresholds[0].fmr.value <= 1e-3
    assert not result.suspects()


def test_blurred_strangers_pass_at_the_stated_rate_and_not_far_under_it(real_val):
    samples = real_val("casia-lamp")[::3]
    images = (cv2.GaussianBlur(keras_iris.read_image(x.path), (0, 0), 2.5) for x in samples)
    result = Evaluation(samples, keras_iris.encode_all(images), DEFAULT, fmr=1e-2)
    assert 1e-3 < result.summary.at_thresholds[0].fmr.value <= 1e-2
