"""Roll compensation: it keeps any two images of an eye within the matcher's search range, or rejects one of them."""

import math
from dataclasses import replace

import numpy as np

from keras_iris.encoding.encoder import Encoder
from keras_iris.encoding.normalization import NormalizedIris, normalize_iris
from keras_iris.encoding.orientation import Orientation
from keras_iris.encoding.roll_estimator import ANGLES_DEG, load_roll_estimator, sample_polar_planes
from keras_iris.errors import CaptureError
from keras_iris.geometry import wrap_degrees
from keras_iris.segmentation.eye import Eye

# Fractions of the encoder's search range.
TOLERATED_FRACTION = 0.4  # A roll within this is not compensated.
RESIDUAL_FRACTION = 0.2  # A larger roll is reduced to this.
MAX_SHIFT_FRACTION = 0.85  # The result stays in range of an uncompensated template from the same camera.
LIMIT_FRACTION = 1.2  # A roll beyond this is rejected.
MIN_RANGE_DEG = 30  # The limits of a narrower range would be within the spread of upright eyes' estimates.
REJECTION_PROBABILITY = 0.9  # that the roll is beyond the limit; a tight crop can make an upright eye look inverted
OBLIQUE_REJECTION_PROBABILITY = 0.5  # that it is between the limit and twice the limit


def normalize_oriented_iris(image: np.ndarray, eye: Eye, encoder: Encoder, orientation: Orientation) -> NormalizedIris:
    """Normalize an iris, and shift it by whole columns to compensate its roll.

    Args:
        image: Uint8, grey or RGB, after `orientation.transform_image`.
        eye: Its mask and circles, after `orientation.transform_eye`.
        encoder: Sets the grid and the search range.
        orientation: A stated roll is removed entirely. Without one, the roll is estimated.

    Returns:
        The normalized iris, whose `roll_deg` is the total rotation removed.

    Raises:
        CaptureError: The iris cannot be normalized, or its estimated roll is beyond the limit.
    """
    normalized = normalize_iris(image, eye, encoder)
    image_rotation_deg = 90 * orientation.rot90_count
    if orientation.roll_deg is None:
        shift_deg = estimate_compensation(image, eye, encoder, orientation.mirror)
    else:
        shift_deg = orientation.unmirrored_roll_deg - image_rotation_deg
    column_deg = 360 / encoder.sampling.columns
    shift = round(shift_deg / column_deg)
    return replace(
        normalized,
        pixels=np.roll(normalized.pixels, -shift, axis=1),
        mask=np.roll(normalized.mask, -shift, axis=1),
        between_lids=np.roll(normalized.between_lids, -shift, axis=1),
        roll_deg=wrap_degrees(image_rotation_deg + shift * column_deg),
    )


def estimate_compensation(image: np.ndarray, eye: Eye, encoder: Encoder, mirror: bool) -> float:
    """Estimate an eye's roll, and decide how much of it to remove.

    Args:
        image: Uint8, grey or RGB.
        eye: Its mask and circles.
        encoder: Sets the search range.
        mirror: Whether the input image was mirrored. The error message describes the input image.

    Returns:
        The anticlockwise roll to remove, in degrees.

    Raises:
        CaptureError: The roll is beyond the limit.
    """
    probabilities = load_roll_estimator().predict_probabilities(sample_polar_planes(image, eye.iris))
    search_range_deg = encoder.turns * encoder.degrees_per_column
    range_deg = max(search_range_deg, MIN_RANGE_DEG)
    limit_deg = LIMIT_FRACTION * range_deg
    is_beyond_limit = np.abs(ANGLES_DEG) > limit_deg
    is_oblique = is_beyond_limit & (np.abs(ANGLES_DEG) <= 2 * limit_deg)
    if (
        probabilities[is_beyond_limit].sum() > REJECTION_PROBABILITY
        or probabilities[is_oblique].sum() > OBLIQUE_REJECTION_PROBABILITY
    ):
        peak_deg = ANGLES_DEG[(probabilities * is_beyond_limit).argmax()]
        roll_deg = _compute_mean_angle(probabilities, peak_deg, 20)
        raise CaptureError(_describe_rejection(-roll_deg if mirror else roll_deg, limit_deg))
    roll_deg = _compute_mean_angle(probabilities, 0, 2 * limit_deg)
    if abs(roll_deg) <= TOLERATED_FRACTION * range_deg:
        return 0.0
    shift_deg = min(abs(roll_deg) - RESIDUAL_FRACTION * search_range_deg, MAX_SHIFT_FRACTION * range_deg)
    return math.copysign(shift_deg, roll_deg)


def _compute_mean_angle(probabilities: np.ndarray, centre_deg: float, half_width_deg: float) -> float:
    """Return the circular mean of the angles within `half_width_deg` of `centre_deg`."""
    is_in_window = np.abs(wrap_degrees(ANGLES_DEG - centre_deg)) <= half_width_deg
    return float(np.angle((probabilities * is_in_window) @ np.exp(1j * np.radians(ANGLES_DEG)), deg=True))


def _describe_rejection(roll_deg: float, limit_deg: float) -> str:
    angle = 5 * max(round(abs(roll_deg) / 5), math.ceil(limit_deg / 5))
    direction, opposite = ("anticlockwise", "clockwise") if roll_deg > 0 else ("clockwise", "anticlockwise")
    return (
        f"the eye is rotated by about {angle}° {direction}, over {limit_deg:.0f}°: rotate the image {angle}° "
        f"{opposite}. If it is upright, or the eye was enrolled at this rotation, pass roll_deg=0 (--roll 0)"
    )
