"""A small network that estimates an eye's roll, its in-plane rotation, from the eyelids and skin around the iris.

It convolves a polar grid circularly, so rotating the image shifts its output and no angle is preferred. It runs in
NumPy; `keras_iris.networks.roll_estimator` builds the same network for training.
"""

from functools import cache
from pathlib import Path

import cv2
import msgspec
import numpy as np

from keras_iris.encoding.polar import get_directions, sample_image
from keras_iris.encoding.record import Record
from keras_iris.encoding.refiner import Convolution, apply_convolution, apply_rectified_convolution
from keras_iris.geometry import Circle, wrap_degrees
from keras_iris.images import convert_to_grey

WEIGHTS_PATH = Path(__file__).parents[1] / "weights" / "roll.json"
RING_COUNT = 16
ANGLE_COUNT = 64
PLANE_COUNT = 4  # brightness, radial gradient, angular gradient, and the fraction inside the frame
ANGLES_DEG = wrap_degrees(np.arange(ANGLE_COUNT) * 360 / ANGLE_COUNT)  # of the outputs, anticlockwise
RADIAL_SPAN = 0.6, 2.2  # in iris radii; the pupil's reflections are left out, since they depend on the camera
OVERSAMPLING = 3  # samples in a cell of the grid, along each axis
MAX_SAMPLED_RADIUS = 48  # pixels; a larger iris is halved until it fits, against aliasing


class RollEstimator(Record, frozen=True):
    """The network. Each layer but the head has a ReLU.

    Attributes:
        stem: Reduces the rings to one row.
        blocks: Residual layers.
        head: Outputs one logit for each angle.
        training: The training data and settings.
    """

    stem: tuple[Convolution, ...]
    blocks: tuple[Convolution, ...]
    head: Convolution
    training: str = ""

    @property
    def layers(self) -> list[Convolution]:
        """All layers, in order."""
        return [*self.stem, *self.blocks, self.head]

    def predict_probabilities(self, planes: np.ndarray) -> np.ndarray:
        """Return the probability of each roll in `ANGLES_DEG`, given the result of `sample_polar_planes`."""
        x = planes
        for layer in self.stem:
            x = apply_rectified_convolution(layer, x)
        for layer in self.blocks:
            x += apply_rectified_convolution(layer, x)
        logits = apply_convolution(self.head, x).ravel()
        odds = np.exp(logits - logits.max())
        return odds / odds.sum()


@cache
def load_roll_estimator(path: Path = WEIGHTS_PATH) -> RollEstimator:
    """Return the estimator in the JSON file `path`, by default the pretrained one."""
    return msgspec.json.decode(path.read_bytes(), type=RollEstimator)


def sample_polar_planes(image: np.ndarray, iris: Circle) -> np.ndarray:
    """Sample the estimator's input around an iris.

    Args:
        image: Uint8, grey or RGB.
        iris: The outer boundary, which must overlap `image`.

    Returns:
        Float32 (RING_COUNT, PLANE_COUNT, ANGLE_COUNT), 0 outside the image.
    """
    left, top, right, bottom = iris.get_bounding_box(RADIAL_SPAN[1] + 0.1, image.shape)
    crop = convert_to_grey(image[top:bottom, left:right])
    centre = complex(iris.x - left, iris.y - top)
    radius = iris.radius
    while radius > MAX_SAMPLED_RADIUS:
        crop = cv2.pyrDown(crop)
        centre /= 2
        radius /= 2
    points = centre + radius * _build_unit_grid()
    pixels = sample_image(crop.astype(np.float32), points)
    is_inside = sample_image(np.ones(crop.shape, np.float32), points, cv2.BORDER_CONSTANT)
    radial_gradient = np.abs(np.diff(pixels, axis=0, append=pixels[-1:]))
    angular_gradient = np.abs(pixels - np.roll(pixels, 1, axis=1))
    weights = _average_cells(is_inside)
    total_weight = weights.sum() + 1e-3
    brightness = _average_cells(pixels)
    brightness -= (brightness * weights).sum() / total_weight
    brightness /= np.sqrt((brightness**2 * weights).sum() / total_weight) + 1
    gradients = np.stack([_average_cells(radial_gradient), _average_cells(angular_gradient)])
    gradients /= (gradients * weights).sum() / (2 * total_weight) + 0.1
    planes = np.stack([brightness, *(2 * np.log1p(gradients) - 1), np.ones_like(weights)], axis=1)
    return planes * weights[:, None]


@cache
def _build_unit_grid() -> np.ndarray:
    radii = np.linspace(*RADIAL_SPAN, RING_COUNT * OVERSAMPLING, dtype=np.float32)
    return radii[:, None] * get_directions(ANGLE_COUNT * OVERSAMPLING)


def _average_cells(samples: np.ndarray) -> np.ndarray:
    return cv2.resize(samples, (ANGLE_COUNT, RING_COUNT), interpolation=cv2.INTER_AREA)
