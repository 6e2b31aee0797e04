"""Sampling of an image along rays."""

from functools import cache

import cv2
import numpy as np


@cache
def get_directions(count: int) -> np.ndarray:
    """Return `count` evenly spaced unit vectors x + iy, complex64, anticlockwise from 3 o'clock as displayed."""
    return np.exp(-2j * np.pi * np.arange(count) / count).astype(np.complex64)


def sample_image(image: np.ndarray, points: np.ndarray, border: int = cv2.BORDER_REPLICATE) -> np.ndarray:
    """Interpolate an image bilinearly.

    Args:
        image: (height, width).
        points: A two-dimensional array of pixel coordinates x + iy.
        border: OpenCV's border mode.

    Returns:
        An array with the shape of `points` and the dtype of `image`.
    """
    coordinates = np.ascontiguousarray(points, np.complex64).view(np.float32).reshape(*points.shape, 2)
    return cv2.remap(image, coordinates, None, cv2.INTER_LINEAR, borderMode=border)  # type: ignore[call-overload]
