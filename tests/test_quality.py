"""The quality measures, against scenes whose values are known."""

import json
import math

import cv2
import numpy as np
import pytest
from conftest import labelled_eye, picture
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage, stats

from keras_iris import CaptureError, Eye, encode, quality
from keras_iris.encoding.quality import LAPLACIAN, MEASURES
from keras_iris.images import write_image

Y, X = np.mgrid[:300, :400]


def drawn(greys=(10, 90, 200), pupil=(200, 150, 40), iris=(200, 150, 100), oval=0.0):
    """Flat discs, and the eye that they make."""
    edge = pupil[2] + oval * np.cos(2 * np.arctan2(Y - pupil[1], X - pupil[0]))
    inner = np.clip(np.hypot(X - pupil[0], Y - pupil[1]) - edge + 0.5, 0, 1)
    outer = np.clip(np.hypot(X - iris[0], Y - iris[1]) - iris[2] + 0.5, 0, 1)
    image = np.rint(greys[0] + inner * (greys[1] - greys[0]) + outer * (greys[2] - greys[1])).astype(np.uint8)
    return image, Eye.given(image, pupil, iris)


@given(st.integers(0, 40), st.integers(45, 150), st.integers(45, 255))
def test_contrasts_follow_their_formulas(pupil, iris, sclera):
    found, weber = quality(*drawn((pupil, iris, sclera))), (iris - pupil) / (20 + pupil)
    assert found.iris_sclera_contrast == pytest.approx(100 * abs(sclera - iris) / (sclera + iris - 2 * pupil))
    assert found.iris_pupil_contrast == pytest.approx(100 * weber / (0.75 + weber))


@given(st.floats(105, 295), st.floats(105, 195), st.floats(20, 60), st.floats(-15, 15))
def test_geometry(x, y, radius, offset):
    found = quality(*drawn(pupil=(x + offset, y, radius), iris=(x, y, 100)))
    assert (found.iris_radius, found.dilation, found.concentricity) == pytest.approx((100, radius, 100 - abs(offset)))
    gaps = (x + 0.5 - 100) / 60, (399.5 - x - 100) / 60, (y + 0.5 - 100) / 20, (299.5 - y - 100) / 20
    assert found.margin == pytest.approx(100 * min(1, *gaps))


@pytest.mark.parametrize("depth", [0, 45, 70, 100])
def test_usable_area_loses_the_segment_under_a_lid(depth):
    image, eye = drawn()
    covered = 100**2 * math.acos(depth / 100) - depth * math.sqrt(100**2 - depth**2) - (depth == 0) * math.pi * 800
    found = quality(image, Eye(eye.mask & (150 - depth < Y), eye.pupil, eye.iris))
    assert found.usable_area == pytest.approx(100 - 100 * covered / (math.pi * 8400), abs=1)


def test_usable_area_loses_glare_and_what_is_outside_the_frame():
    image, eye = drawn()
    glaring = cv2.circle(image.copy(), (200, 220), 15, 255, -1)
    assert 100 * 15**2 / 8400 < quality(image, eye).usable_area - quality(glaring, eye).usable_area < 100 * 21**2 / 8400
    half = quality(*drawn(pupil=(-0.5, 150, 40), iris=(-0.5, 150, 100)))
    assert (half.usable_area, half.margin) == pytest.approx((50, 0), abs=1)


def test_an_oval_pupil_loses_the_power_of_its_harmonic():
    assert quality(*drawn()).pupil_circularity > 99
    assert 100 - quality(*drawn(oval=1.5)).pupil_circularity == pytest.approx(64 * 1.5**2 / 4, rel=0.2)


def test_grey_scale_use_and_sharpness_equal_scipys():
    eye = picture(0)
    found = quality(eye.image, labelled_eye(eye))
    assert found.grey_scale_use == pytest.approx(stats.entropy(np.bincount(eye.image.ravel()), base=2))
    assert (LAPLACIAN.shape, LAPLACIAN.sum(), LAPLACIAN[4, 4]) == ((9, 9), 0, -40)
    power = np.mean(ndimage.convolve(eye.image.astype(float), LAPLACIAN)[4:-4:4, 4:-4:4] ** 2)
    assert found.sharpness == pytest.approx(100 / (1 + (1_800_000 / power) ** 2))


def test_blur_and_a_drooping_lid_lower_the_measures():
    image, eye = picture(2).image, labelled_eye(picture(2))
    clear, blurred = quality(image, eye), quality(cv2.GaussianBlur(image, (0, 0), 2), eye)
    assert blurred.sharpness < clear.sharpness and blurred.independent_bits < clear.independent_bits
    sleepy = quality(picture(2, openness=0.5).image)
    assert sleepy.usable_area < clear.usable_area - 15 and sleepy.independent_bits < clear.independent_bits
    assert "usable_area" in sleepy.outside


def test_an_eye_that_gives_no_template_is_measured_and_says_why():
    found = quality(*drawn())
    with pytest.raises(CaptureError) as refusal:
        encode(*drawn())
    assert (found.refusal, found.independent_bits) == (str(refusal.value), 0)


def test_what_cannot_be_measured_meets_no_limit():
    image, eye = drawn()
    found = quality(image, Eye(eye.mask & (abs(X - 200) < 30), eye.pupil, eye.iris))  # No sclera is known to show.
    assert math.isnan(found.iris_sclera_contrast) and "iris_sclera_contrast" in found.outside


def test_the_command_gives_a_line_for_each_image(command, tmp_path):
    write_image(tmp_path / "a.png", picture(0, iris_radius=60).image)
    write_image(tmp_path / "b.png", np.full((240, 320), 128, np.uint8))
    done = command("quality", tmp_path, "--json")
    eye, blank = map(json.loads, done.stdout.splitlines())
    assert done.returncode == 1 and eye.keys() == blank.keys() == {"path", "status", "outside", *MEASURES}
    assert eye["status"] == "ok" and "iris_radius" in eye["outside"] and eye["iris_radius"] == pytest.approx(60, abs=2)
    assert blank["status"].startswith("no iris found") and blank["sharpness"] is None
    done = command("quality", tmp_path / "a.png")
    assert done.returncode == 0 and "80 or more" in done.stdout and "outside its limit" in done.stdout
