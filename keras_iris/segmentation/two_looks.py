"""The shipped way to segment: find irises in an overview, then segment each in a close-up at a fixed iris size."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass

import cv2
import numpy as np

from keras_iris.errors import CaptureError
from keras_iris.geometry import Circle
from keras_iris.images import grey
from keras_iris.segmentation.eye import Eye
from keras_iris.segmentation.postprocess import locate
from keras_iris.segmentation.regions import Regions
from keras_iris.segmentation.runtime import Network
from keras_iris.segmentation.views import STRIDE, close_up, cut, standardize

OVERVIEWS = (144, 288, 576)  # the square root of an overview's area; a finer one is taken when the last was too coarse
CLEAR_RADIUS = 14  # in an overview; an iris smaller than this may have a twin that was missed
MIN_PATCH = 4  # samples of an overview's mask
MAX_CANDIDATES = 6  # for each overview
MAX_CLOSE_UPS = 3  # for each candidate
CENTRED = 0.15  # how far, in iris radii, the circle found may be from where the close-up expected it
MIN_RADIUS = 10  # pixels of the image
MIN_CONFIDENCE = 0.85
MIN_VISIBLE = 0.15


@dataclass(frozen=True)
class _CloseUp:
    pupil: Circle
    iris: Circle
    mask: np.ndarray  # probabilities, on the network's grid
    to_image: np.ndarray


def find_eyes(network: Network, image: np.ndarray) -> list[Eye]:
    """Every eye in the image, the one with the largest mask first. Raises `CaptureError` if there is none."""
    image = grey(image)
    eyes: list[Eye] = []
    refusals: list[CaptureError] = []
    largest = 0
    for side in OVERVIEWS:
        scale = side / math.sqrt(image.size)
        for area, guess in _overview(network, image, scale):
            largest = max(largest, area)
            if area >= MIN_PATCH and not _is_known(guess, eyes):
                try:
                    found = _settle(network, image, guess)
                    if not _is_known(found.iris, eyes):
                        eyes.append(_accept(found, image.shape))
                except CaptureError as refusal:
                    refusals.append(refusal)
        if scale >= 1 or (eyes and min(eye.iris.radius for eye in eyes) * scale >= CLEAR_RADIUS):
            break
    if not eyes:
        nothing = CaptureError(f"no iris found: the largest likely patch has {largest} samples, under {MIN_PATCH}")
        raise refusals[0] if refusals else nothing
    return sorted(eyes, key=lambda eye: -np.count_nonzero(eye.mask))


def _is_known(circle: Circle, eyes: list[Eye]) -> bool:
    return any(math.dist(circle[:2], eye.iris[:2]) < max(circle.radius, eye.iris.radius) for eye in eyes)


def _look(
    network: Network, image: np.ndarray, matrix: np.ndarray, **shape: tuple[int, int]
) -> tuple[dict[str, np.ndarray], np.ndarray]:
    """The maps of a view, and the matrix from them to the image."""
    return network(standardize(cut(image, matrix, **shape))), cv2.invertAffineTransform(matrix / STRIDE)


def _overview(network: Network, image: np.ndarray, scale: float) -> Iterator[tuple[int, Circle]]:
    """The largest patches of mask in an overview: the samples in each, and a circle around it in the image."""
    height, width = (16 * math.ceil(side * scale / 16) + 1 for side in image.shape)
    maps, to_image = _look(network, image, scale * np.eye(2, 3), shape=(height, width))
    patches = Regions(_blob(maps), 0.5)
    for index in np.argsort(-patches.areas, kind="stable")[:MAX_CANDIDATES]:
        x, y, radius = patches.circumcircle(index)
        yield int(patches.areas[index]), Circle(x, y, radius + 0.5).moved(to_image)


def _blob(maps: dict[str, np.ndarray]) -> np.ndarray:
    """The mask, joined by the pupil's ring where a lid cuts it in two."""
    return np.maximum(maps["mask"], maps["inner"] - 0.4)


def _settle(network: Network, image: np.ndarray, guess: Circle) -> _CloseUp:
    """Take close-ups until the iris is where the close-up expects it."""
    for _ in range(MAX_CLOSE_UPS):
        maps, to_image = _look(network, image, close_up(guess))
        pupil, iris = (boundary.circle.moved(to_image) for boundary in locate(maps))
        drift = (math.dist(iris[:2], guess[:2]) + abs(iris.radius - guess.radius)) / iris.radius
        if drift <= CENTRED:
            return _CloseUp(pupil, iris, maps["mask"], to_image)
        guess = iris
    raise CaptureError(f"no iris found: the circle still moves by {drift:.2f} radii between looks, over {CENTRED}")


def _accept(found: _CloseUp, shape: tuple[int, ...]) -> Eye:
    """The eye in a close-up, unless it is too small, too doubtful or too hidden to be one."""
    pupil, iris = found.pupil, found.iris
    if iris.radius < MIN_RADIUS:
        raise CaptureError(f"the iris is too small: its radius is {iris.radius:.1f} px, under {MIN_RADIUS}")
    confidence = float(found.mask[found.mask > 0.5].mean())
    if confidence < MIN_CONFIDENCE:
        raise CaptureError(f"no iris found: the mask's mean probability is {confidence:.2f}, under {MIN_CONFIDENCE}")

    left, top, right, bottom = iris.box(1.25, shape)
    mask = np.zeros(shape, bool)
    if right > left and bottom > top:
        to_box = found.to_image - [[0, 0, left], [0, 0, top]]
        mask[top:bottom, left:right] = cv2.warpAffine(found.mask, to_box, (right - left, bottom - top)) > 0.5
    visible = np.count_nonzero(mask) / (math.pi * (iris.radius**2 - pupil.radius**2))
    if visible < MIN_VISIBLE:
        raise CaptureError(f"the iris is hidden: {visible:.0%} of it shows, under {MIN_VISIBLE:.0%}")
    return Eye(mask, pupil, iris)
