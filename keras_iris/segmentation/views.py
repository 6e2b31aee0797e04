"""What the light network sees: grey, standardized views of an image at a chosen scale.

Training and inference both cut their views here.
"""

from __future__ import annotations

import math

import cv2
import numpy as np

from keras_iris.geometry import Circle

SIDE = 193  # of a close-up, in pixels
RADIUS = 68  # of the iris in a close-up
STRIDE = 2  # view pixels between two samples of the network's maps


def close_up(iris: Circle) -> np.ndarray:
    """The 2×3 matrix from image to view that puts `iris` in the middle of a close-up."""
    scale, middle = RADIUS / iris.radius, (SIDE - 1) / 2
    return np.array([[scale, 0, middle - scale * iris.x], [0, scale, middle - scale * iris.y]])


def cut(image: np.ndarray, matrix: np.ndarray, shape: tuple[int, int] = (SIDE, SIDE)) -> np.ndarray:
    """Warp `image` by `matrix` into a view of `shape`, without aliasing. The image's edge is repeated beyond it."""
    while math.sqrt(abs(np.linalg.det(matrix[:, :2]))) < 0.45:
        image, matrix = cv2.pyrDown(image), matrix * (2, 2, 1)
    return cv2.warpAffine(image, matrix, shape[::-1], flags=cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)


def standardize(view: np.ndarray) -> np.ndarray:
    """Float32 of shape (height, width, 1), with mean 0 and deviation near 1. A flat view stays flat."""
    mean, deviation = (value.item() for value in cv2.meanStdDev(view))
    return ((view.astype(np.float32) - mean) / (deviation + 2))[..., None]
