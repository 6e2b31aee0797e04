"""An eye as a worse camera might have taken it, and as the segmenter might then have found it."""

from __future__ import annotations

import cv2
import numpy as np

from keras_iris.geometry import Circle
from keras_iris.images import grey
from keras_iris.segmentation.eye import Eye
from keras_iris.segmentation.views import cut
from keras_iris.training.view_augmentation import degrade

RADII = 50, 120  # of the iris, in pixels


def recapture(image: np.ndarray, eye: Eye, rng: np.random.Generator) -> tuple[np.ndarray, Eye]:
    """A random grey square around the iris, and the eye in it."""
    radius = min(eye.iris.radius, np.exp(rng.uniform(*np.log(RADII))))
    side = round(2.4 * radius)
    matrix = cv2.getRotationMatrix2D(eye.iris[:2], rng.normal(0, 3), radius / eye.iris.radius)
    matrix[:, 2] += side / 2 - np.array(eye.iris[:2])
    view = cut(grey(image), matrix, (side, side)).astype(np.float32)
    mask = cv2.warpAffine(eye.mask * np.uint8(255), matrix, (side, side)) > 127

    down, across = np.indices(view.shape, np.float32) - side / 2
    angle = rng.uniform(0, 2 * np.pi) if rng.random() < 0.6 else rng.integers(4) * np.pi / 2
    along = across * np.cos(angle) + down * np.sin(angle) - rng.uniform(-0.3, 0.9) * radius
    beyond, artefact = 0.5 + 0.5 * np.tanh(along / np.exp(rng.uniform(-0.5, 2))), rng.random()
    if artefact < 0.15:  # a shadow
        view *= 1 + beyond * rng.uniform(-0.4, 0.2)
    elif artefact < 0.22:  # a cover that the segmenter took for iris
        view += beyond * (view[mask].mean() * rng.uniform(0.6, 1.3) - view)
    elif artefact < 0.27:  # interference
        view += rng.uniform(0.5, 3) * np.sin(along / rng.uniform(0.6, 4))

    def jittered(circle: Circle, deviation: float) -> Circle:
        return Circle(*(circle.moved(matrix) + rng.normal(0, deviation * radius, 3)).tolist())

    return degrade(view, rng), Eye(mask, jittered(eye.pupil, 0.004), jittered(eye.iris, 0.01))
