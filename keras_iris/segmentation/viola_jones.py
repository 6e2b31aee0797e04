"""Eye crops from faces with OpenCV's Viola-Jones detector, as in the IrisParseNet paper (Section V-C3)."""

import math
import threading
from itertools import combinations
from pathlib import Path

import cv2
import numpy as np

from keras_iris.images import convert_to_grey

EYE_CROP_SIZE = 400  # the side of a crop, in pixels
MAX_DETECTION_SIZE = 600  # the square root of the area to which an image is downsampled for detection
_thread_state = threading.local()  # A detector is not thread-safe.

type _Square = tuple[int, int, int]  # left, top, side


def crop_eyes(image: np.ndarray, sides: str) -> dict[str, np.ndarray]:
    """Detect and crop the eyes of a face.

    In a pair, the subject's left eye is on the image's right. If only one of two eyes is detected, the half of the
    image that contains it determines its side.

    Args:
        image: A result of `read_image`.
        sides: The subject's eyes that are in the image: "L", "R" or "LR".

    Returns:
        A 400×400 crop of each detected eye, by side.
    """
    boxes = _detect_eyes(image)
    if len(sides) == 1 or not boxes:
        boxes_by_side = dict(zip(sides, boxes, strict=False))
    elif eye_pair := next((pair for pair in combinations(boxes, 2) if _is_horizontal_pair(*pair)), None):
        boxes_by_side = dict(zip("RL", sorted(eye_pair), strict=True))
    else:
        left, _, size = boxes[0]
        is_in_left_half = 2 * left + size < image.shape[1]
        boxes_by_side = {"R" if is_in_left_half else "L": boxes[0]}
    return {
        side: cv2.resize(
            image[y : y + size, x : x + size], (EYE_CROP_SIZE, EYE_CROP_SIZE), interpolation=cv2.INTER_AREA
        )
        for side, (x, y, size) in boxes_by_side.items()
    }


def _detect_eyes(image: np.ndarray) -> list[_Square]:
    """Return the detected squares, in descending order of the number of overlapping detections."""
    if not hasattr(_thread_state, "detector"):
        cascade_path = Path(cv2.data.haarcascades, "haarcascade_eye.xml")  # type: ignore[attr-defined]
        _thread_state.detector = cv2.CascadeClassifier(str(cascade_path))
    scale = min(1, MAX_DETECTION_SIZE / math.sqrt(image.shape[0] * image.shape[1]))
    downsampled = cv2.resize(convert_to_grey(image), None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
    min_side = min(downsampled.shape) // 6  # A smaller window detects the pupil within its iris as an eye.
    boxes, votes = _thread_state.detector.detectMultiScale2(
        downsampled, scaleFactor=1.1, minNeighbors=2, minSize=(min_side, min_side)
    )
    ranked = sorted(zip(votes, np.reshape(boxes, (-1, 4)).tolist(), strict=True), reverse=True)
    return [(int(x / scale), int(y / scale), int(size / scale)) for _, (x, y, size, _) in ranked]


def _is_horizontal_pair(first: _Square, second: _Square) -> bool:
    dx, dy = (abs(first[axis] + first[2] / 2 - second[axis] - second[2] / 2) for axis in (0, 1))
    return dx > max(first[2], second[2]) and dy < dx / 2
