"""Removal of the banding that flickering light and sensor amplifiers cause. It makes different eyes similar."""

import cv2
import numpy as np

from keras_iris.encoding.smoothing import measure_texture

CORRELATION_RANGE = 0.35, 0.55  # the split-half correlations at which the removal begins, and is complete
MAX_RESIDUAL_TEXTURE_RATIO = 0.97  # of the texture after the removal to that before it


def remove_banding(pixels: np.ndarray, valid_mask: np.ndarray, points: np.ndarray, max_sigma: float) -> np.ndarray:
    """Remove the image's horizontal and vertical bands from a normalized iris.

    Subtracting each image line's mean also removes some texture. It is therefore done only to the extent that the two
    halves of the lines are correlated, which bands cause and an iris does not. A motion-blurred pupil or a straight
    mark also causes correlation, and would be spread along its lines in every such image. So the result is used only
    if the median texture amplitude falls.

    Args:
        pixels: Float32 grey levels (rows, columns).
        valid_mask: Booleans of the same shape, true where the iris is visible. At least one must be true.
        points: The image coordinates x + iy of the samples.
        max_sigma: The width (σ) of the widest band to remove, in pixels.

    Returns:
        Float32 (rows, columns).
    """
    weights = valid_mask.astype(np.float32)
    row_means = (pixels * weights).sum(axis=1, keepdims=True) / (weights.sum(axis=1, keepdims=True) + 1e-6)
    for line_coordinates, positions in (points.imag, points.real), (points.real, points.imag):
        lines = np.rint(line_coordinates - line_coordinates.min()).astype(np.intp)
        residuals = (pixels - row_means)[valid_mask]
        totals, counts = _sum_half_lines(residuals, lines[valid_mask], positions[valid_mask], lines.max() + 1)
        smoothed_totals, smoothed_counts = (
            cv2.GaussianBlur(values, (0, 1), max_sigma, borderType=cv2.BORDER_CONSTANT) for values in (totals, counts)
        )
        totals -= counts * smoothed_totals / (smoothed_counts + 1e-6)
        first_half, second_half = totals / np.sqrt(counts + 1)
        norm = np.sqrt((first_half @ first_half) * (second_half @ second_half) + 1e-6)
        strength = np.interp(first_half @ second_half / norm, CORRELATION_RANGE, (0, 1))
        if not strength:
            continue
        line_offsets = strength * totals.sum(axis=0) / (counts.sum(axis=0) + 0.5)
        corrected = pixels - line_offsets.astype(np.float32)[lines]
        if measure_texture(corrected, valid_mask) < MAX_RESIDUAL_TEXTURE_RATIO * measure_texture(pixels, valid_mask):
            pixels = corrected
    return pixels


def _sum_half_lines(
    values: np.ndarray, lines: np.ndarray, positions: np.ndarray, line_count: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return the sums and counts of `values`, float64 (2, line_count), on either side of each line's mean position."""
    is_second_half = positions * np.bincount(lines)[lines] > np.bincount(lines, positions)[lines]
    bins = lines + line_count * is_second_half
    totals = np.bincount(bins, values, 2 * line_count)
    counts = np.bincount(bins, None, 2 * line_count)
    return totals.reshape(2, line_count).astype(float), counts.reshape(2, line_count).astype(float)
