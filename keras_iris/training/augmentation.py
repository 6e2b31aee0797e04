"""The paper's training targets (Section IV-B) and augmentation (Section V-A), in the order of the authors' code."""

from __future__ import annotations

import cv2
import numpy as np

from keras_iris.architecture import MAPS
from keras_iris.datasets.labels import Labels

IGNORE = -1
MEAN_COLOUR = (124, 116, 104)
SCALES = (0.5, 0.75, 1, 1.25, 1.5, 1.75, 2)
DISC = (np.hypot(*np.mgrid[-3:4, -3:4]) <= 3).astype(np.uint8)


def target_maps(labels: Labels, shape: tuple[int, ...]) -> np.ndarray:
    """Int8 targets (height, width, 4) in the order of `MAPS`: 0, 1, or IGNORE where the label is missing.

    The pupil centre and the one-pixel boundaries are dilated by a disc of radius 3.
    """

    def dilated(points: np.ndarray) -> np.ndarray:
        thin = np.zeros(shape[:2], np.uint8)
        cv2.polylines(thin, [np.rint(points).astype(np.int32)], True, (1,))
        return cv2.dilate(thin, DISC)

    no_iris = labels.mask is not None and not labels.mask.any()
    maps = dict.fromkeys(MAPS, np.full(shape[:2], 0 if no_iris else IGNORE))
    if labels.mask is not None:
        maps["mask"] = labels.mask
    if labels.pupil:
        maps["centre"], maps["inner"] = dilated(np.array([labels.pupil[:2]])), dilated(labels.pupil.outline())
    if labels.iris:
        maps["outer"] = dilated(labels.iris.outline())
    return np.dstack([maps[name].astype(np.int8) for name in MAPS])


def blur(image: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """One of the paper's five filters."""
    size = int(rng.choice((1, 3, 5)))
    filters = (
        lambda: cv2.blur(image, (size, size)),
        lambda: cv2.GaussianBlur(image, (size, size), 0),
        lambda: cv2.medianBlur(image, size),
        lambda: cv2.bilateralFilter(image, size, 2 * size, size / 2),
        lambda: cv2.blur(image, (2 * size, 2 * size)),
    )
    return filters[rng.integers(len(filters))]()


def augment(
    image: np.ndarray, targets: np.ndarray, rng: np.random.Generator, crop: int = 321
) -> tuple[np.ndarray, np.ndarray]:
    """Scale, blur, shift, rotate, crop and flip an RGB image with its `target_maps`.

    Pixels that come from outside the image get the mean colour and IGNORE.
    """
    scale = rng.choice(SCALES)
    size = round(image.shape[1] * scale), round(image.shape[0] * scale)
    image = cv2.resize(image, size, interpolation=cv2.INTER_LINEAR)
    codes = cv2.resize((targets - IGNORE).view(np.uint8), size, interpolation=cv2.INTER_NEAREST_EXACT)
    if rng.random() < 0.5:
        image = blur(image, rng)

    shift = np.column_stack([np.eye(2), rng.integers(-30, 31, 2).astype(float)])

    middle = (np.array(size) - 1) / 2
    turn = cv2.getRotationMatrix2D(tuple(middle), int(rng.integers(-60, 61)), 1)
    canvas = np.rint(np.abs(turn[:, :2]) @ size).astype(int)  # holds the whole rotated image
    corner = rng.integers(np.maximum(canvas - crop, 0) + 1)
    turn[:, 2] += (canvas - 1) / 2 - middle - corner

    for matrix, result in (shift, size), (turn, (crop, crop)):
        image = cv2.warpAffine(image, matrix, result, borderValue=MEAN_COLOUR)
        codes = cv2.warpAffine(codes, matrix, result, flags=cv2.INTER_NEAREST)
    step = rng.choice((1, -1))
    return image[:, ::step], codes[:, ::step].view(np.int8) + IGNORE
