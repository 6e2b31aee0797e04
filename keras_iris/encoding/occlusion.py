"""Detection of the eyelashes and specular reflections that remain in a segmentation's mask."""

import cv2
import numpy as np

from keras_iris.encoding.settings import Occlusion
from keras_iris.encoding.smoothing import compute_local_mean, dilate_mask

MIN_REFERENCE_SAMPLE_COUNT = 50  # With fewer samples in the lower iris, the whole iris is the reference.


def compute_valid_mask(pixels: np.ndarray, between_lids: np.ndarray, settings: Occlusion) -> np.ndarray:
    """Remove eyelashes, reflections and dark occlusions from the mask of a normalized iris.

    The lower iris, which eyelashes seldom cover, is the reference for the intensity and its standard deviation.

    Args:
        pixels: Float32 grey levels (rows, columns).
        between_lids: Booleans of the same shape: the normalized segmentation mask.
        settings: The thresholds and margins.

    Returns:
        Booleans (rows, columns), true where the iris is visible.
    """
    row_count, column_count = pixels.shape
    eyelid_margin, reflection_margin, eyelash_margin = settings.margins
    mask = ~dilate_mask(~between_lids, eyelid_margin)
    reference = np.zeros_like(mask)
    reference[:, column_count * 9 // 16 : column_count * 15 // 16] = True
    reference &= mask
    if np.count_nonzero(reference) < MIN_REFERENCE_SAMPLE_COUNT:
        reference = mask
    if not reference.any():
        return mask

    baseline = _estimate_row_baseline(pixels, reference)
    residuals = pixels - baseline
    inliers = mask & (np.abs(residuals) < 3 * _estimate_robust_deviation(residuals[reference]))
    z_scores = residuals - compute_local_mean(residuals, inliers, (row_count / 6, column_count / 16), prior=0.02)
    z_scores /= _estimate_robust_deviation(z_scores[reference])

    is_dark = mask & ((z_scores < -settings.eyelash_threshold) | (residuals < -settings.shadow_threshold * baseline))
    eyelashes = _find_eyelashes_connected_to_eyelid(is_dark, ~mask)  # Crypts are as dark, but are not connected.
    dark_occlusions = mask & (residuals < -settings.dark_occlusion_threshold * baseline)
    reflections = dilate_mask(z_scores > settings.reflection_threshold, reflection_margin)
    return mask & ~reflections & ~dilate_mask(eyelashes | dark_occlusions, eyelash_margin)


def _estimate_row_baseline(pixels: np.ndarray, reference: np.ndarray) -> np.ndarray:
    """Return the mean intensity of the `reference` samples in and near each row, as float32 (rows, 1)."""
    rows = np.arange(len(pixels))
    row_weights = np.exp(-0.5 * (16 * np.subtract.outer(rows, rows) / len(pixels)) ** 2)
    totals = row_weights @ (pixels * reference).sum(axis=1)
    counts = row_weights @ reference.sum(axis=1)
    return ((totals + 0.01 * pixels[reference].mean()) / (counts + 0.01)).astype(np.float32)[:, None]


def _estimate_robust_deviation(residuals: np.ndarray) -> float:
    """Return the standard deviation from the median absolute value, plus half a grey level."""
    return 1.48 * float(np.median(np.abs(residuals))) + 0.5


def _find_eyelashes_connected_to_eyelid(is_dark: np.ndarray, is_occluded: np.ndarray) -> np.ndarray:
    row_count, column_count = is_dark.shape
    upper_eyelid = np.zeros_like(is_occluded)
    upper_half = np.s_[1 + row_count // 32 :, : column_count // 2]  # The pupil can occlude the first rows.
    upper_eyelid[upper_half] = is_occluded[upper_half]
    shift = column_count // 4  # moves the seam to 6 o'clock
    label_count, labels = cv2.connectedComponents(np.roll(is_dark | upper_eyelid, shift, axis=1).view(np.uint8))
    labels = np.roll(labels, -shift, axis=1)
    is_connected = np.zeros(label_count, bool)
    is_connected[labels[upper_eyelid]] = True
    return is_dark & is_connected[labels]
