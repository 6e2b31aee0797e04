"""Circle fitting, and circles fitted to masks."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import least_squares

from keras_iris.geometry import Circle, Ellipse, fit_circle
from keras_iris.training.segmenter.mask_circles import fit_circles_to_mask

circles = st.builds(Circle, st.floats(-500, 500), st.floats(-500, 500), st.floats(2, 300))


@given(circles, st.integers(20, 180))
def test_any_arc_gives_its_circle(circle, count):
    assert fit_circle(circle.as_ellipse().sample_outline()[:count]) == pytest.approx(circle, abs=1e-5)


def test_fit_minimizes_the_algebraic_error():
    points = Ellipse(40, 30, 22, 18).sample_outline()[:120] + np.random.default_rng(0).normal(size=(120, 2))
    best = least_squares(lambda c: ((points - c[:2]) ** 2).sum(axis=1) - c[2] ** 2, [40, 30, 20], xtol=1e-14).x
    assert fit_circle(points) == pytest.approx(best, abs=1e-5)


@given(circles, st.floats(0.1, 10), st.floats(-3, 3))
def test_a_transformed_circle_fits_its_transformed_points(circle, scale, angle):
    cos, sin = scale * np.cos(angle), scale * np.sin(angle)
    matrix = np.array([[cos, -sin, 7], [sin, cos, -3]])
    points = circle.as_ellipse().sample_outline() @ matrix[:, :2].T + matrix[:, 2]
    assert circle.apply_transform(matrix) == pytest.approx(fit_circle(points), abs=1e-5)


@given(st.floats(25, 50), st.floats(-4, 4), st.floats(25, 110), st.floats(75, 110))
def test_circles_are_recovered_from_an_annulus_occluded_by_eyelids(pupil_radius, offset, above, below):
    pupil, iris = Circle(160 + offset, 120 - offset, pupil_radius), Circle(160.3, 120.6, 100)
    y, x = np.mgrid[-120:120, -160:160]
    is_between_eyelids = (y > x**2 / 900 - above) & (y < below - x**2 / 900)
    mask = iris.as_ellipse().draw_mask(y.shape) & ~pupil.as_ellipse().draw_mask(y.shape) & is_between_eyelids
    if above > 45:
        assert fit_circles_to_mask(mask)
    if actual := fit_circles_to_mask(mask):
        assert np.array(actual) == pytest.approx(np.array([pupil, iris]), abs=1.2)


def test_masks_that_are_not_an_annulus_give_no_circles():
    shape = (240, 320)
    frame = np.zeros(shape, bool)
    frame[20:220, 60:260] = True
    frame[90:150, 130:190] = False
    for mask in np.zeros(shape, bool), Ellipse(160, 120, 80, 80).draw_mask(shape), frame:
        assert fit_circles_to_mask(mask) is None
