"""Neighbourhood operations on a normalized iris, whose columns wrap around and whose rows do not."""

import math

import cv2
import numpy as np


def compute_local_mean(values: np.ndarray, mask: np.ndarray, sigmas: tuple[float, float], prior: float) -> np.ndarray:
    """Compute the Gaussian-weighted mean of the unmasked samples around each sample.

    Args:
        values: Float32 (rows, columns).
        mask: Booleans of the same shape, true for the samples to include.
        sigmas: The Gaussian's σ, in rows and columns.
        prior: The weight of a prior mean of 0, which dominates where few samples are unmasked.

    Returns:
        Float32 (rows, columns).
    """
    weights = mask.astype(np.float32)
    return _blur_circularly(values * weights, sigmas) / (_blur_circularly(weights, sigmas) + prior)


def dilate_mask(mask: np.ndarray, radius: int) -> np.ndarray:
    """Return the boolean (rows, columns) `mask` dilated by a disc of `radius` samples."""
    if not radius:
        return mask
    disc = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (2 * radius + 1, 2 * radius + 1))
    return cv2.dilate(_pad_circularly(mask.view(np.uint8), radius), disc)[:, radius:-radius] > 0


def measure_texture(pixels: np.ndarray, mask: np.ndarray) -> float:
    """Measure the amplitude of the angular texture. Smooth shading and concentric rings have none.

    Args:
        pixels: Float32 grey levels (rows, columns).
        mask: Booleans of the same shape, true for the samples to include.

    Returns:
        The median absolute difference, in grey levels, between a sample and the mean of the two samples 5.6° to
        either side; or 0 if no three such samples are unmasked.
    """
    step = max(1, pixels.shape[1] // 64)
    second_difference = pixels - (np.roll(pixels, step, axis=1) + np.roll(pixels, -step, axis=1)) / 2
    valid_mask = mask & np.roll(mask, step, axis=1) & np.roll(mask, -step, axis=1)
    return float(np.median(np.abs(second_difference[valid_mask]))) if valid_mask.any() else 0.0


def _blur_circularly(values: np.ndarray, sigmas: tuple[float, float]) -> np.ndarray:
    """Apply a Gaussian of `sigmas` (rows, columns), with zeros beyond the first and last rows."""
    row_radius, column_radius = (math.ceil(3 * sigma) for sigma in sigmas)
    kernel_size = 2 * column_radius + 1, 2 * row_radius + 1
    padded = _pad_circularly(values, column_radius)
    blurred = cv2.GaussianBlur(padded, kernel_size, sigmas[1], None, sigmas[0], cv2.BORDER_CONSTANT)
    return blurred[:, column_radius:-column_radius]


def _pad_circularly(values: np.ndarray, column_count: int) -> np.ndarray:
    return cv2.copyMakeBorder(values, 0, 0, column_count, column_count, cv2.BORDER_WRAP)
