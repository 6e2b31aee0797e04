"""Measures of a capture that decide whether it can be compared. `quality_checks` has their thresholds.

The functions take a float32 grey image from 0 to 255 around the iris, its float32 mask from 0 to 1, and circles in
its coordinates.
"""

import math
from typing import NamedTuple

import cv2
import numpy as np

from keras_iris.encoding.polar import get_directions, sample_image
from keras_iris.geometry import Circle

FINE_SIGMA = 1.0  # in pixels, of the gradients that `measure_gradient_ratio` compares
COARSE_SIGMA = 2.3
GRADIENT_RADII = 48, 96  # of the iris: noise exceeds the texture at 96 px, and fine furrows resemble noise at 48
EDGE_SIGMAS = 0.016, 0.05  # in iris radii, of the gradients that `estimate_blur` compares
EDGE_OFFSETS = np.linspace(-0.24, 0.24, 61)  # in iris radii, from the pupil's boundary
EDGE_SECTOR_COUNT = 24


class CaptureMeasures(NamedTuple):
    """The measures of one eye in one image.

    Attributes:
        orientation_coherence: From 0 to 1, the extent to which the iris's fine edges share one direction.
        gradient_ratio: The ratio of coarse to fine tangential gradients. White noise gives about 1.3.
        blur: The σ of the pupil's edge, as a fraction of the iris's radius; NaN if that edge is occluded.
        overlay_fraction: The estimated fraction of the texture's energy that does not belong to the iris.
        colour_pupil_contrast: The pupil's contrast-to-noise ratio for a small, dark iris in colour; otherwise NaN.
    """

    orientation_coherence: float = 0.0
    gradient_ratio: float = math.nan
    blur: float = math.nan
    overlay_fraction: float = 0.0
    colour_pupil_contrast: float = math.nan


def measure_orientation_coherence(pixels: np.ndarray, mask: np.ndarray, iris: Circle) -> float:
    """Measure the extent to which the fine edges share one direction.

    Args:
        pixels: Float32 grey levels (height, width).
        mask: The float32 iris mask, of the same shape.
        iris: The outer boundary.

    Returns:
        The length of their mean doubled direction, from 0 to 1. An iris's texture gives almost 0.
    """
    pixels, interior = _resize_iris(pixels, mask, 64 / iris.radius)
    band = cv2.GaussianBlur(pixels, (0, 0), 1) - cv2.GaussianBlur(pixels, (0, 0), 2.5)
    gradients = _compute_gradients(band, interior)
    doubled_directions = gradients**2 / (np.abs(gradients) ** 2 + 0.01)
    return float(abs(np.sum(doubled_directions))) / (len(gradients) + 100)  # Few samples shrink it towards 0.


def measure_gradient_ratio(pixels: np.ndarray, mask: np.ndarray, iris: Circle, sufficient_ratio: float) -> float:
    """Measure the ratio of coarse to fine tangential gradients, which is low for noise.

    Args:
        pixels: Float32 grey levels (height, width).
        mask: The float32 iris mask, of the same shape.
        iris: The outer boundary.
        sufficient_ratio: The value at which the remaining scales are skipped.

    Returns:
        The highest ratio over `GRADIENT_RADII`, or the first that reaches `sufficient_ratio`.
    """
    ratio = 0.0
    for radius in GRADIENT_RADII:
        ratio = max(ratio, _measure_gradient_ratio_at(pixels, mask, iris, radius))
        if ratio >= sufficient_ratio:
            break
    return ratio


def estimate_blur(pixels: np.ndarray, mask: np.ndarray, pupil: Circle, iris: Circle) -> float:
    """Estimate the defocus from the pupil's edge.

    A step that is blurred by σ has, under a Gaussian of s, a peak gradient proportional to 1 / √(σ² + s²). The ratio
    of the peaks at two values of s therefore gives σ, whatever the contrast.

    Args:
        pixels: Float32 grey levels (height, width).
        mask: The float32 iris mask, of the same shape.
        pupil: The inner boundary.
        iris: The outer boundary.

    Returns:
        The σ of the edge in iris radii, or NaN if the edge is occluded.
    """
    radii = np.maximum(pupil.radius + EDGE_OFFSETS * iris.radius, 0)
    points = complex(pupil.x, pupil.y) + radii[:, None] * get_directions(4 * EDGE_SECTOR_COUNT)
    is_visible = (
        (sample_image(mask, points[42:43]) > 0.5).reshape(EDGE_SECTOR_COUNT, -1).all(axis=1)
    )  # at 0.1 iris radii
    if not is_visible.any():
        return math.nan
    rays = sample_image(pixels, points)
    rays = np.minimum(rays, 1.3 * np.median(rays[40:50]))  # A specular reflection is not the edge.
    profiles = np.median(rays.reshape(len(rays), EDGE_SECTOR_COUNT, -1), axis=2)[:, is_visible]

    centres = EDGE_OFFSETS[np.abs(EDGE_OFFSETS) < 0.085]
    peaks = []
    for sigma in EDGE_SIGMAS:
        offsets = (EDGE_OFFSETS - centres[:, None]) / sigma
        kernels = offsets * np.exp(-(offsets**2) / 2) / sigma**2
        peaks.append((kernels @ (profiles - profiles.mean(axis=0))).max(axis=0).clip(1e-3))
    fine_sigma, coarse_sigma = EDGE_SIGMAS
    ratio = max(float(np.median(peaks[0] / peaks[1])), 1.01)
    return math.sqrt(max(coarse_sigma**2 - (ratio * fine_sigma) ** 2, 0) / (ratio**2 - 1))


def measure_relative_brightness(pixels: np.ndarray, mask: np.ndarray) -> float:
    """Measure the brightness of the iris relative to skin and sclera.

    Args:
        pixels: Float32 grey levels (height, width).
        mask: The float32 iris mask, of the same shape.

    Returns:
        The iris's median intensity over the 90th percentile of `pixels`.
    """
    return float(np.median(pixels[mask > 0.5]) / (np.quantile(pixels, 0.9) + 1e-6))


def measure_pupil_contrast(pixels: np.ndarray, mask: np.ndarray, pupil: Circle) -> float:
    """Measure the contrast-to-noise ratio of the pupil.

    Args:
        pixels: Float32 grey levels (height, width).
        mask: The float32 iris mask, of the same shape.
        pupil: The inner boundary.

    Returns:
        The intensity difference of iris and pupil, over the median amplitude of the iris's finest detail.
    """
    radii = np.linspace(0.2, 0.8, 6) * pupil.radius
    pupil_pixels = sample_image(pixels, complex(pupil.x, pupil.y) + radii[:, None] * get_directions(64))
    difference = np.median(pixels[mask > 0.5]) - np.quantile(pupil_pixels, 0.25)  # Reflections can cover the rest.
    _, interior = _resize_iris(pixels, mask, 1)
    detail = cv2.GaussianBlur(pixels, (0, 0), 0.6) - cv2.GaussianBlur(pixels, (0, 0), 1.2)
    return float(difference / (np.median(np.abs(detail[interior])) + 1e-3)) if interior.any() else 0.0


def _resize_iris(pixels: np.ndarray, mask: np.ndarray, scale: float) -> tuple[np.ndarray, np.ndarray]:
    """Return the image at `scale`, and the boolean part of its mask that is 3 px or more from the mask's border."""
    pixels, mask = (cv2.resize(x, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA) for x in (pixels, mask))
    return pixels, cv2.erode(mask, np.ones((7, 7), np.uint8)) > 0.99


def _compute_gradients(pixels: np.ndarray, selection: np.ndarray) -> np.ndarray:
    return cv2.Scharr(pixels, -1, 1, 0)[selection] + 1j * cv2.Scharr(pixels, -1, 0, 1)[selection]


def _measure_gradient_ratio_at(pixels: np.ndarray, mask: np.ndarray, iris: Circle, radius: float) -> float:
    """Under a Gaussian of σ, the gradients of white noise fall with σ². Those of a texture fall more slowly.

    Only the tangential component counts, so that rings have none. The mean gradient is illumination, and is removed.
    """
    scale = min(1, radius / iris.radius)
    pixels, interior = _resize_iris(pixels, mask, scale)
    weights = cv2.dilate(interior.astype(np.float32), np.ones((3, 3), np.uint8))  # excludes the boundaries
    interior[::2] = False  # Neighbouring gradients are correlated.
    y, x = np.nonzero(interior)
    if len(x) < 50:
        return math.inf
    radial = (x + 0.5) / scale - 0.5 - iris.x + 1j * ((y + 0.5) / scale - 0.5 - iris.y)
    inverse_rotation = np.conj(radial) / (np.abs(radial) + 1e-6)

    def measure_tangential_gradient(sigma: float) -> float:
        total, weight = (cv2.GaussianBlur(x, (0, 0), sigma) for x in (pixels * weights, weights))
        gradients = _compute_gradients(total / (weight + 1e-6), interior)
        tangential = ((gradients - gradients.mean()) * inverse_rotation).imag
        return sigma**2 * float(np.median(np.abs(tangential))) + 1e-6

    return measure_tangential_gradient(COARSE_SIGMA) / measure_tangential_gradient(FINE_SIGMA)
