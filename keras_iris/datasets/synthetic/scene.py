"""The geometry of one capture. Rendering and labelling share it, so the labels are exact.

Points are complex. Pixels are x + iy. Face coordinates u + iv are in iris radii, from the centre of an iris that
looks straight ahead, with u towards the nose and v towards the chin.
"""

import cmath
import math

import numpy as np

from keras_iris.datasets.labels import Labels
from keras_iris.datasets.synthetic.capture import Capture
from keras_iris.datasets.synthetic.identity import Identity
from keras_iris.geometry import Ellipse

_PIVOT_DEPTH = 1.7  # from the iris plane to the eyeball's centre of rotation, in iris radii


class Scene:
    """An identity in a pose, projected into an image. Each array has the image's shape, (height, width).

    Args:
        identity: The eye and the face.
        capture: The pose.
        size: The image's (width, height), in pixels.
        colour: Whether the image is in visible light instead of near infrared.

    Attributes:
        palette: The identity's reflectances in the image's spectral band.
        shape: (height, width).
        radius: The iris radius, in pixels.
        centre: The iris centre, in pixels.
        rotation: The unit complex number that rotates the face into the image.
        iris_position: The iris centre in face coordinates, which depends on the gaze.
        unrotated: Each pixel's offset from the iris centre, in iris radii, with the rotation undone.
        u: Each pixel's horizontal face coordinate.
        v: Each pixel's vertical face coordinate.
        upper_eyelid_distance: Each pixel's signed distance above the upper eyelid's edge, in iris radii.
        lower_eyelid_distance: Each pixel's signed distance below the lower eyelid's edge, in iris radii.
        eyelid_distance: The greater of those two, which is negative between the eyelids.
    """

    def __init__(self, identity: Identity, capture: Capture, size: tuple[int, int], colour: bool) -> None:
        self.identity = identity
        self.capture = capture
        self.colour = colour
        self.palette = identity.visible if colour else identity.infrared
        self.shape = size[1], size[0]
        self.radius = capture.iris_radius
        self.centre = complex(*capture.centre)
        self.rotation = cmath.exp(-1j * math.radians(capture.rotation_deg))

        yaw, pitch = map(math.radians, capture.gaze)
        gaze_vector = complex(math.sin(yaw) * math.cos(pitch), -math.sin(pitch))
        self._tilt_axis = cmath.exp(1j * cmath.phase(gaze_vector))
        self._foreshortening = math.sqrt(1 - abs(gaze_vector) ** 2)
        self.iris_position = _PIVOT_DEPTH * complex(gaze_vector.real * identity.nasal_sign, gaze_vector.imag)

        dx = np.arange(size[0], dtype=np.float32) - self.centre.real
        dy = np.arange(size[1], dtype=np.float32)[:, None] - self.centre.imag
        self.unrotated = (dx + 1j * dy) * (1 / (self.rotation * self.radius))
        self.u = self.unrotated.real * identity.nasal_sign + self.iris_position.real
        self.v = self.unrotated.imag + self.iris_position.imag
        upper, lower = self.compute_eyelid_edges(self.u)
        self.upper_eyelid_distance = upper - self.v
        self.lower_eyelid_distance = self.v - lower
        self.eyelid_distance = np.maximum(self.upper_eyelid_distance, self.lower_eyelid_distance)

    def compute_eyelid_edges(self, u: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Compute the edges of both eyelids. They cross at the corners, and follow the vertical gaze.

        Args:
            u: Horizontal face coordinates, of any shape.

        Returns:
            The v coordinates of the upper and of the lower edge, each of the shape of `u`.
        """
        identity = self.identity
        openness = self.capture.openness
        normalized_u = np.clip(u / identity.half_width, -1.6, 1.6)
        arch = (1 - normalized_u * normalized_u) * (1 + identity.roundness * normalized_u * normalized_u)
        corners = identity.corner_offset + identity.corner_tilt * normalized_u
        top = identity.upper_eyelid_height + identity.corner_offset - 0.8 * self.iris_position.imag
        bottom = identity.lower_eyelid_depth - identity.corner_offset + 0.4 * self.iris_position.imag
        upper = -top * arch * (1 + identity.skews[0] * normalized_u)
        lower = bottom * arch * (1 + identity.skews[1] * normalized_u)
        closed_position = 0.5 * lower
        upper_edge = corners + closed_position + openness * (upper - closed_position)
        lower_edge = corners + closed_position + openness * (lower - closed_position)
        return upper_edge, lower_edge

    def to_pixels(self, points: np.ndarray) -> np.ndarray:
        """Convert complex face coordinates, of any shape, to complex pixel positions."""
        offset = points - self.iris_position
        return self.centre + (offset.real * self.identity.nasal_sign + 1j * offset.imag) * self.rotation * self.radius

    def to_iris_plane(self, points: np.ndarray) -> np.ndarray:
        """Undo the foreshortening of points from `unrotated`, so that the limbus is the unit circle."""
        aligned = points / self._tilt_axis
        return (aligned.real / self._foreshortening + 1j * aligned.imag) * self._tilt_axis

    def compute_labels(self) -> Labels:
        """Return the exact mask and boundaries. If no iris pixel is visible, the boundaries are None."""
        iris = self._project_circle(0j, 1)
        pupil = self._project_circle(self.identity.pupil_offset, self.capture.dilation)
        mask = iris.draw_mask(self.shape) & ~pupil.draw_mask(self.shape) & (self.eyelid_distance < 0)
        return Labels(mask, pupil, iris) if mask.any() else Labels(mask)

    def _project_circle(self, centre: complex, radius: float) -> Ellipse:
        """Project a circle in the iris plane, in iris radii, to an ellipse in pixels."""
        aligned = centre / self._tilt_axis
        axis = self._tilt_axis * self.rotation
        point = self.centre + complex(aligned.real * self._foreshortening, aligned.imag) * axis * self.radius
        semi_major_axis = radius * self.radius
        return Ellipse(
            point.real,
            point.imag,
            semi_major_axis,
            semi_major_axis * self._foreshortening,
            cmath.phase(axis * 1j) % math.pi,
        )
