"""The stated orientation of a capture device: whether it mirrors its images, and by how much it rotates them."""

from dataclasses import dataclass
from numbers import Real

import numpy as np

from keras_iris.segmentation.eye import Eye


@dataclass(frozen=True)
class Orientation:
    """The orientation of the input images.

    Attributes:
        mirror: Whether the images are flipped left to right.
        roll_deg: The eyes' anticlockwise rotation in the images as displayed, or None to estimate it for each eye.
    """

    mirror: bool = False
    roll_deg: float | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.mirror, bool | np.bool_):
            raise ValueError(f"`mirror` must be True or False. Received: mirror={self.mirror!r}")
        if self.roll_deg is not None and not (isinstance(self.roll_deg, Real) and abs(self.roll_deg) <= 360):
            raise ValueError(f"`roll_deg` must be a number from -360 to 360. Received: roll_deg={self.roll_deg!r}")

    @property
    def unmirrored_roll_deg(self) -> float:
        """The stated roll after the mirroring is undone, or 0 if none is stated."""
        roll_deg = float(self.roll_deg or 0)
        return -roll_deg if self.mirror else roll_deg

    @property
    def rot90_count(self) -> int:
        """The number of clockwise 90° rotations that `transform_image` applies."""
        return round(self.unmirrored_roll_deg / 90)

    def require_default(self, input_kind: str) -> None:
        """Raise `ValueError` if anything is stated for `input_kind`, an input that is past normalization."""
        if self != DEFAULT_ORIENTATION:
            raise ValueError(
                f"`mirror` and `roll_deg` must be passed with the image, not with {input_kind}. "
                f"Received: mirror={self.mirror}, roll_deg={self.roll_deg}"
            )

    def transform_image(self, image: np.ndarray) -> np.ndarray:
        """Return `image` without its mirroring, and without the multiple of 90° that is nearest to its stated roll."""
        unmirrored = image[:, ::-1] if self.mirror else image
        return np.ascontiguousarray(np.rot90(unmirrored, -self.rot90_count))

    def transform_eye(self, eye: Eye) -> Eye:
        """Return `eye`, given in an input image's coordinates, in those of the result of `transform_image`."""
        height, width = eye.mask.shape
        pupil, iris = eye.pupil, eye.iris
        if self.mirror:
            pupil, iris = (circle._replace(x=width - 1 - circle.x) for circle in (pupil, iris))
        for _ in range(self.rot90_count % 4):
            pupil, iris = (circle._replace(x=height - 1 - circle.y, y=circle.x) for circle in (pupil, iris))
            height, width = width, height
        return Eye(self.transform_image(eye.mask), pupil, iris)


DEFAULT_ORIENTATION = Orientation()
