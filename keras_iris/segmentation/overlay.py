"""Drawing a segmentation on its image."""

from collections.abc import Iterable

import cv2
import numpy as np

from keras_iris.images import ImageSource, convert_to_rgb, read_image
from keras_iris.segmentation.eye import Eye

MASK_COLOUR = (0, 220, 220)
PUPIL_COLOUR = (255, 210, 0)
IRIS_COLOUR = (255, 60, 60)
_FRACTIONAL_BITS = 4  # of OpenCV's fixed-point drawing coordinates


def overlay(image: ImageSource, eyes: Eye | Iterable[Eye]) -> np.ndarray:
    """Draw segmentations on a copy of an image: the mask in aqua, the pupil circle in yellow, the iris circle in red.

    Args:
        image: Any source that `read_image` accepts.
        eyes: One or more segmentations of `image`.

    Returns:
        A uint8 RGB array of shape (height, width, 3).

    Raises:
        CaptureError: If `image` cannot be read.

    Example:
        >>> image = np.zeros((240, 320), np.uint8)
        >>> overlay(image, Eye.given(image, pupil=(160, 120, 30), iris=(160, 120, 90))).shape
        (240, 320, 3)
    """
    canvas = convert_to_rgb(read_image(image)).copy()
    tint_matrix = np.column_stack([0.8 * np.eye(3), 0.2 * np.array(MASK_COLOUR)])
    for eye in [eyes] if isinstance(eyes, Eye) else eyes:
        cv2.copyTo(cv2.transform(canvas, tint_matrix), eye.mask.view(np.uint8), canvas)
        thickness = max(1, round(eye.iris.radius / 80))
        for circle, colour in (eye.pupil, PUPIL_COLOUR), (eye.iris, IRIS_COLOUR):
            x, y, radius = (round(2**_FRACTIONAL_BITS * value) for value in circle)
            cv2.circle(canvas, (x, y), radius, colour, thickness, cv2.LINE_AA, shift=_FRACTIONAL_BITS)
    return canvas
