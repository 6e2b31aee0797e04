"""Rendering of one synthetic eye image from an identity number and a capture number."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from keras_iris.datasets.labels import Labels
from keras_iris.datasets.synthetic.camera import apply_illumination, paint_glasses, simulate_sensor
from keras_iris.datasets.synthetic.capture import Capture, sample_capture
from keras_iris.datasets.synthetic.eyeball import paint_eyeball, paint_specular_reflections
from keras_iris.datasets.synthetic.hair import paint_background, paint_eyebrow, paint_eyelashes, paint_hair_strands
from keras_iris.datasets.synthetic.identity import generate_identity
from keras_iris.datasets.synthetic.scene import Scene
from keras_iris.datasets.synthetic.skin import render_skin
from keras_iris.utils.validation import validate_integer

MIN_IMAGE_SIZE = 16  # pixels, in each dimension


@dataclass(frozen=True)
class SyntheticEye:
    """A rendered image with its exact labels.

    Attributes:
        image: uint8 of shape (height, width) in near infrared, or RGB of shape (height, width, 3) in colour.
        labels: The mask and the boundaries. If no iris is visible, the mask is all false and the boundaries are None.
        capture: The parameters that the image was rendered with.
    """

    image: np.ndarray
    labels: Labels
    capture: Capture


def render(
    identity: int, capture: int = 0, *, size: tuple[int, int] = (640, 480), colour: bool = False, **overrides: Any
) -> SyntheticEye:
    """Render a synthetic eye. The same arguments give the same image.

    Args:
        identity: A non-negative integer that determines the iris texture and the face. Even numbers are left eyes.
        capture: A non-negative integer that determines the pose, the illumination and the noise.
        size: The image's (width, height), each at least 16 pixels.
        colour: Whether to render in visible light, as RGB, instead of in near infrared.
        **overrides: Values for fields of `Capture`. The other fields are drawn at random from the two numbers.

    Returns:
        The image, its labels and its capture parameters.

    Raises:
        ValueError: If an argument is outside its range, or an override is unknown.

    Example:
        >>> eye = render(7, capture=2, size=(320, 240), iris_radius=80)
        >>> eye.image.shape, eye.labels.iris.a
        ((240, 320), 80.0)
    """
    validate_integer("identity", identity, 0)
    validate_integer("capture", capture, 0)
    if np.shape(size) != (2,):
        raise ValueError(f"`size` must be (width, height). Received: size={size!r}")
    for axis, length in enumerate(size):
        validate_integer(f"size[{axis}]", length, MIN_IMAGE_SIZE)

    # Each step has its own generator, so that an override affects no other step.
    generators = np.random.default_rng([2, identity, capture]).spawn(8)
    pose_rng, skin_rng, eyeball_rng, reflection_rng, hair_rng, glasses_rng, light_rng, sensor_rng = generators
    scene = Scene(generate_identity(int(identity)), sample_capture(pose_rng, size, overrides), size, colour)
    canvas = render_skin(scene, skin_rng)
    paint_background(canvas, scene, skin_rng)
    paint_eyebrow(canvas, scene)
    paint_eyeball(canvas, scene, eyeball_rng)
    paint_specular_reflections(canvas, scene, reflection_rng)
    paint_eyelashes(canvas, scene)
    if scene.capture.glasses:
        paint_glasses(canvas, scene, glasses_rng)
    paint_hair_strands(canvas, scene, hair_rng)
    apply_illumination(canvas, scene, light_rng)
    return SyntheticEye(simulate_sensor(canvas, scene, sensor_rng), scene.compute_labels(), scene.capture)
