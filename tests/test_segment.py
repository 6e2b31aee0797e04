"""The shipped segmenters, through the library."""

import cv2
import numpy as np
import pytest
from conftest import summarized
from PIL import Image

import keras_iris
from keras_iris import CaptureError
from keras_iris.datasets.synthetic import render
from keras_iris.segmentation.segmenter import load

UNSEEN = 5_000_000  # training draws identities below a million
EYE = render(UNSEEN, iris_radius=100, openness=0.9, glasses=False)
RNG = np.random.default_rng(0)


def assert_near(eye, labels, tolerance=0.05):
    expected = np.array([labels.pupil.as_circle(), labels.iris.as_circle()])
    assert np.array([eye.pupil, eye.iris]) == pytest.approx(expected, abs=tolerance * labels.iris.a)
    assert (eye.mask & labels.mask).sum() / (eye.mask | labels.mask).sum() > 1 - 2 * tolerance


@pytest.mark.parametrize("colour", [False, True])
@pytest.mark.parametrize(
    ("size", "radius"), [((160, 120), 40), ((320, 240), 105), ((640, 480), 30), ((1000, 250), 70), ((400, 900), 150)]
)
def test_any_framing(size, radius, colour, request):
    if (radius, colour) == (150, False):
        request.applymarker(pytest.mark.xfail(reason="a sclera as dark as the iris pulls the outer circle outwards"))
    eye = render(
        UNSEEN + radius, size=size, colour=colour, iris_radius=radius, openness=0.9, gaze=(0, 0), glasses=False
    )
    assert_near(keras_iris.segment(eye.image), eye.labels, 0.08)


@pytest.mark.parametrize(
    ("segmenter", "tolerance", "rounding"),
    # One grey level of noise moves the cpu checkpoints' circles by up to 3 px, so 16-bit rounding may too.
    [("light", 0.08, 0.5), ("irisparsenet-aspp", 0.2, 6), ("irisparsenet-psp", 0.2, 6)],
)
def test_each_shipped_model_in_each_precision(segmenter, tolerance, rounding):
    eye = render(UNSEEN, size=(320, 240), iris_radius=85, openness=0.9, gaze=(0, 0), glasses=False)
    fast, exact = (keras_iris.segment(eye.image, segmenter=segmenter, precision=x) for x in ("auto", "float32"))
    assert_near(exact, eye.labels, tolerance)
    assert np.array([fast.pupil, fast.iris]) == pytest.approx(np.array([exact.pupil, exact.iris]), abs=rounding)


def test_coordinates_have_no_offset_in_a_large_image():
    small, large = (keras_iris.segment(cv2.resize(EYE.image, None, fx=k, fy=k)) for k in (1, 8))
    assert large.mask.shape == (3840, 5120)
    for a, b in (small.pupil, large.pupil), (small.iris, large.iris):
        assert (np.array(b) - (3.5, 3.5, 0)) / 8 == pytest.approx(tuple(a), abs=1)


def test_a_small_eye_in_a_large_frame():
    eye = render(UNSEEN, size=(400, 300), iris_radius=35, openness=0.9, glasses=False)
    found = keras_iris.segment(cv2.copyMakeBorder(eye.image, 500, 700, 1100, 500, cv2.BORDER_CONSTANT, value=90))
    assert np.array(found.iris) - (1100, 500, 0) == pytest.approx(tuple(eye.labels.iris.as_circle()), abs=2)


def test_an_iris_cut_by_the_frame():
    left = round(EYE.labels.iris.x - 60)
    found = keras_iris.segment(EYE.image[:, left:])
    assert np.add(found.iris, (left, 0, 0)) == pytest.approx(tuple(EYE.labels.iris.as_circle()), abs=8)


def test_two_eyes_give_two_results_the_larger_first():
    a, b = (render(UNSEEN + r, size=(400, 300), iris_radius=r, openness=0.9, glasses=False) for r in (45, 60))
    first, second = keras_iris.find_eyes(np.hstack([a.image, b.image]))
    assert first.iris[:2] == pytest.approx((b.labels.iris.x + 400, b.labels.iris.y), abs=3)
    assert second.iris[:2] == pytest.approx(a.labels.iris[:2], abs=3)
    assert not (first.mask & second.mask).any()


def test_coordinates_are_those_after_exif_rotation(tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.fromarray(np.rot90(EYE.image)).save(tmp_path / "phone.jpg", exif=exif, quality=95)
    assert_near(keras_iris.segment(tmp_path / "phone.jpg"), EYE.labels)


def drawn_ring():
    image = cv2.circle(np.full((480, 640), 200, np.uint8), (320, 240), 110, 110, -1)
    return cv2.circle(image, (320, 240), 40, 10, -1)


NO_IRIS = {
    "black": np.zeros((480, 640), np.uint8),
    "white": np.full((480, 640, 3), 255, np.uint8),
    "noise": RNG.integers(0, 256, (480, 640), np.uint8),
    "clouds": cv2.resize(RNG.integers(0, 256, (12, 16), np.uint8), (640, 480), interpolation=cv2.INTER_CUBIC),
    "text": cv2.putText(np.full((240, 640), 255, np.uint8), "O o 0 @", (20, 160), 0, 4, 0, 12),
    "a drawn ring": drawn_ring(),
    "closed": render(UNSEEN, openness=0).image,
    "closed, in colour": render(UNSEEN + 1, openness=0, colour=True).image,
    "one pixel": np.zeros((1, 1), np.uint8),
    "one row": RNG.integers(0, 256, (1, 32_000), np.uint8),
}


@pytest.mark.parametrize("name", NO_IRIS)
def test_no_iris_is_refused_with_a_measured_value(name):
    with pytest.raises(CaptureError, match=r"iris.*\d"):
        keras_iris.segment(NO_IRIS[name])


@pytest.mark.parametrize("segmenter", ["light", "irisparsenet-aspp"])
def test_an_overlong_image_is_refused(segmenter):
    with pytest.raises(CaptureError, match="40,000 px"):
        keras_iris.segment(np.zeros((20, 40_000), np.uint8), segmenter=segmenter)


def test_a_batch_keeps_order_and_goes_on(tmp_path):
    images = [EYE.image, tmp_path / "gone.png", NO_IRIS["black"], EYE.image[:, ::-1]] * 4
    for image, result in zip(images, keras_iris.segment_all(images), strict=True):
        if isinstance(result, CaptureError):
            with pytest.raises(CaptureError, match=str(result)):
                keras_iris.segment(image)
        else:
            assert result[0].iris == pytest.approx(keras_iris.segment(image).iris, abs=0.2)


def test_threads_that_all_make_the_first_call_do_not_deadlock(python):
    program = """
import faulthandler, sys, threading, numpy as np
from concurrent.futures import ThreadPoolExecutor
from keras_iris.segmentation.segmenter import load
faulthandler.dump_traceback_later(60, exit=True)
sys.setswitchinterval(1e-6)
network, start = load(parallel=True), threading.Barrier(16)
def work(_):
    start.wait()
    return network(np.zeros((17, 17, 1), "f"))
print(len(list(ThreadPoolExecutor(16).map(work, range(16)))))"""
    for _ in range(5):
        done = python("-c", program)
        assert done.stdout.strip() == "16", done.stderr


def test_bad_arguments(tmp_path):
    (tmp_path / "model.onnx").write_bytes(b"not a model")
    for options, message in [
        ({"segmenter": "unet"}, "light.*unet"),
        ({"segmenter": tmp_path}, "damaged"),
        ({"precision": "int4"}, "int4"),
    ]:
        with pytest.raises(ValueError, match=message):
            keras_iris.segment(EYE.image, **options)
    with pytest.raises(ValueError, match="one path"):
        keras_iris.segment_all("eye.png")


def test_segmenting_loads_no_framework_and_no_telemetry(python, manifest):
    program = """
import sys, keras_iris
keras_iris.segment(sys.argv[1])
print([name for name in sys.modules if name in ("keras", "tensorflow") or "telemetry" in name or ".ovc" in name])"""
    done = python("-c", program, next(manifest.parent.glob("images/*")))
    assert (done.stdout.strip(), done.stderr) == ("[]", "")


@pytest.mark.parametrize(("name", "iou"), [("casia-interval", 0.955), ("iitd", 0.945)])
def test_real_eyes(real_val, name, iou):
    masks, circles = summarized(load(), real_val(name))
    assert masks.miou >= iou
    if circles:
        assert circles.inner <= 3
        assert circles.outer <= 6
        assert circles.failures == 0
