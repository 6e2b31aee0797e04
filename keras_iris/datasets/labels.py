"""Ground-truth segmentation labels."""

from dataclasses import dataclass

import numpy as np

from keras_iris.geometry import Ellipse


@dataclass(frozen=True)
class Labels:
    """The ground truth of one image, in its own pixel coordinates. A field is None if it is unlabelled.

    An all-false mask with no boundaries means that the image contains no iris.

    Attributes:
        mask: Boolean, of shape (height, width): the iris between the eyelids, including eyelashes and reflections.
        pupil: The pupil boundary.
        iris: The iris boundary.
    """

    mask: np.ndarray | None = None
    pupil: Ellipse | None = None
    iris: Ellipse | None = None
