"""What is no eye gives no template, and so matches nothing."""

import cv2
import numpy as np
import pytest
from conftest import labelled_eye, picture
from hypothesis import given
from hypothesis import strategies as st

from keras_iris import CaptureError, Eye, compare_all, encode, encode_all, read_image, segment
from keras_iris.images import encode_image, write_image

Y, X = np.mgrid[:240, :320]


def photographed(scene, noise, seed, jpeg=False):
    image = np.clip(scene + np.random.default_rng(seed).normal(0, noise, scene.shape), 0, 255).astype(np.uint8)
    return cv2.imdecode(np.frombuffer(encode_image(image, ".jpg"), np.uint8), 0) if jpeg else image


def ring(radius, lids=True, slope=0.0):
    distance = np.hypot(X - 160, Y - 120) / radius
    scene = np.select([distance < 0.4, distance < 1], [15, 100], 210)
    hidden = lids & (np.hypot((X - 160) / 2.1, (Y - 120) / 0.9) > radius)
    return np.where(hidden, 160, scene) * (1 + slope * (X - 160))


def non_eyes():
    rng = np.random.default_rng(0)
    yield from (picture(k, openness=0, colour=k == 1).image for k in range(3))
    yield from (picture(k, size=(640, 480), centre=(320, 90)).image[240:] for k in range(2))  # skin
    yield from (np.full((240, 320), grey, np.uint8) for grey in (0, 128, 255))
    yield from (rng.integers(0, 256, shape, np.uint8) for shape in [(480, 640), (240, 320, 3)])
    yield photographed(np.full((240, 320), 40), 5, 0)
    for noise in 0, 2, 8, 20:
        yield from (photographed(ring(radius, radius > 60), noise, 0, radius > 70) for radius in (50, 70, 90))


def test_none_gives_a_template_and_no_two_have_a_distance():
    results = encode_all(non_eyes())
    assert [k for k, x in enumerate(results) if not isinstance(x, CaptureError)] == []
    assert np.isnan(compare_all(results)).all()


@pytest.mark.parametrize("encoder", ["gabor-net", "gabor-bank", "log-gabor", "pofnet"])
@given(st.floats(50, 110), st.floats(0, 25), st.integers(0, 99), st.booleans(), st.floats(0, 5e-4))
def test_a_drawn_ring_is_refused_even_with_its_circles_given(encoder, radius, noise, seed, jpeg, slope):
    image = photographed(ring(radius, lids=False, slope=slope), noise, seed, jpeg)
    with pytest.raises(CaptureError, match=r"\d"):
        encode(image, Eye.given(image, (160, 120, 0.4 * radius), (160, 120, radius)), encoder=encoder)


def test_a_noisy_iris_is_not_taken_for_noise():
    assert encode(photographed(picture(0).image, 8, 0), labelled_eye(picture(0))).mask.any()


def test_verify_gives_no_answer_for_one_drawing_twice(command, tmp_path):
    write_image(path := tmp_path / "ring.png", photographed(ring(80), 10, 0))
    done = command("verify", path, path)
    assert (done.returncode, done.stdout) == (2, "") and "No answer" in done.stderr


def test_real_skin_gives_no_template(real_val):
    images = [read_image(x.path) for x in real_val("casia-lamp")[::15]]
    irises = [segment(image).iris for image in images]
    crops = [image[:, : int(x.x - 1.2 * x.radius)] for image, x in zip(images, irises, strict=True)]
    crops += [image[: max(int(x.y - x.radius), 20)] for image, x in zip(images, irises, strict=True)]
    assert all(isinstance(x, CaptureError) for x in encode_all(x for x in crops if x.size))


def test_real_irises_with_only_fine_furrows_are_not_taken_for_noise(real_val):
    folder = real_val("iitd")[0].path.parents[1]
    images = [folder / name for name in ("024/09_R.bmp", "062/07_R.bmp", "101/05_L.bmp")]
    assert not [x for x in encode_all(images) if isinstance(x, CaptureError)]
