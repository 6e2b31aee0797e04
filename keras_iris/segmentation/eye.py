"""The result of segmentation."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from keras_iris.geometry import Circle
from keras_iris.image_sources import is_encoded_image
from keras_iris.images import ImageSource, read_image, read_mask


@dataclass(frozen=True, eq=False)
class Eye:
    """The segmentation of one eye, in the coordinates of the image as displayed.

    Attributes:
        mask: Booleans of shape (height, width), true on the iris between the eyelids. It includes eyelashes and
            specular reflections.
        pupil: The inner boundary (x, y, radius), in pixels.
        iris: The outer boundary, as a complete circle even where the eyelids occlude it.
    """

    mask: np.ndarray = field(repr=False)
    pupil: Circle
    iris: Circle

    @classmethod
    def given(
        cls, image: ImageSource, pupil: Sequence[float], iris: Sequence[float], mask: ImageSource | None = None
    ) -> Eye:
        """Create a segmentation from precomputed circles and an optional mask.

        Args:
            image: The image that they describe. Only its size is used.
            pupil: The inner boundary (x, y, radius), in pixels.
            iris: The outer boundary (x, y, radius), in pixels.
            mask: A mask file, or an array of shape (height, width) that is non-zero on the iris. The default is the
                entire annulus between the circles.

        Returns:
            The segmentation.

        Raises:
            CaptureError: If `image` or `mask` cannot be read.
            ValueError: If a circle is invalid, or the sizes of `mask` and `image` differ.

        Example:
            >>> eye = Eye.given(np.zeros((240, 320), np.uint8), pupil=(160, 120, 30), iris=(160, 120, 90))
            >>> eye.iris.radius, eye.mask.shape
            (90.0, (240, 320))
        """
        shape = read_image(image).shape[:2]
        inner = _parse_circle("pupil", pupil)
        outer = _parse_circle("iris", iris)
        if mask is None:
            mask = outer.as_ellipse().draw_mask(shape) & ~inner.as_ellipse().draw_mask(shape)
        mask = read_mask(mask) if is_encoded_image(mask) else np.asarray(mask) != 0
        if mask.shape != shape:
            raise ValueError(f"`mask` must have the image's height and width, {shape}. Received: shape={mask.shape}")
        return cls(mask, inner, outer)


def _parse_circle(name: str, circle: Sequence[float]) -> Circle:
    if np.shape(circle) != (3,) or not np.isfinite(circle).all() or circle[2] <= 0:
        raise ValueError(f"`{name}` must be a circle (x, y, radius), with a radius over 0. Received: {name}={circle}")
    return Circle(*map(float, circle))
