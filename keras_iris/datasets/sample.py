"""One image of a data set, and the readers of its label files."""

import configparser
from dataclasses import dataclass, replace
from pathlib import Path

import cv2
import numpy as np

from keras_iris.datasets.labels import Labels
from keras_iris.errors import CaptureError
from keras_iris.geometry import Circle, Ellipse, find_edge_points
from keras_iris.images import read_mask

SPLITS = ("train", "val", "test")
SIDES = {"l": "L", "r": "R", "left": "L", "right": "R"}
_MIN_ELLIPSE_POINTS = 6  # One more than an ellipse has parameters.


def parse_side(side: str) -> str:
    """Normalize the name of a subject's own left or right eye.

    Args:
        side: "L", "R", "left" or "right" in any letter case, or "" if the side is unknown.

    Returns:
        "L", "R" or "".

    Raises:
        ValueError: If `side` is anything else.
    """
    if side != "" and str(side).lower() not in SIDES:
        raise ValueError(f"`side` must be L or R (or left or right). Received: side={side!r}")
    return SIDES.get(side.lower(), "")


def format_eye_name(subject: str, side: str) -> str:
    """Format the display name of a biometric instance.

    Args:
        subject: The subject's name.
        side: "L", "R", or "" if unknown.

    Returns:
        A name such as "alice L", or the subject alone if `side` is empty.
    """
    return f"{subject} {side}".strip()


@dataclass(frozen=True)
class Sample:
    """An image file with its identity and label files. Paths are absolute, and an unknown field is "" or None.

    Attributes:
        path: The image file.
        subject: The subject's name.
        side: "L" or "R": the subject's own left or right eye.
        split: One of `SPLITS`.
        mask: An image of the iris mask.
        pupil: The pupil boundary, in pixels.
        iris: The iris boundary, in pixels.
        pupil_region: An image of the filled pupil boundary, as in the IrisParseNet authors' data sets.
        iris_region: An image of the filled iris boundary.
        params: An .ini file with the parameters of both boundaries, as in the same data sets.
    """

    path: Path
    subject: str = ""
    side: str = ""
    split: str = ""
    mask: Path | None = None
    pupil: Circle | None = None
    iris: Circle | None = None
    pupil_region: Path | None = None
    iris_region: Path | None = None
    params: Path | None = None

    @property
    def has_mask(self) -> bool:
        """Whether a mask is labelled. No file is read."""
        return self.mask is not None

    @property
    def has_boundaries(self) -> bool:
        """Whether both boundaries are labelled. No file is read, so the label may still state that there is no iris."""
        return bool(self.params or ((self.pupil_region or self.pupil) and (self.iris_region or self.iris)))

    def apply_default_side(self, side: str) -> Sample:
        """Return a copy with `side`, unless the sample already has a side."""
        return replace(self, side=self.side or side)

    def labels(self) -> Labels:
        """Read the mask and the boundaries.

        Returns:
            The labels. Each boundary comes from the first source that exists: its filled region, `params`, its circle.

        Raises:
            ValueError: If a label file cannot be read. The message names the file.

        Example:
            >>> sample = Sample(Path("eye.png"), iris=Circle(160, 120, 80))
            >>> sample.labels().iris.a, sample.labels().mask
            (80, None)
        """
        return Labels(
            mask=_read_label(self.mask) if self.mask else None,
            pupil=self._read_boundary("pupil", self.pupil_region, self.pupil),
            iris=self._read_boundary("iris", self.iris_region, self.iris),
        )

    def read_regions(self, shape: tuple[int, ...]) -> tuple[np.ndarray | None, np.ndarray | None]:
        """Read the filled pupil and iris regions: from their image files if there are any, else from the boundaries.

        Args:
            shape: The image's shape, starting with (height, width).

        Returns:
            The pupil and the iris region, each boolean of shape (height, width), or None if it is unlabelled.

        Raises:
            ValueError: If a label file cannot be read, or has another shape.
        """

        def read_region(name: str, region_path: Path | None, circle: Circle | None) -> np.ndarray | None:
            if region_path is None:
                boundary = self._read_boundary(name, None, circle)
                return boundary.draw_mask(shape) if boundary else None
            pixels = _read_label(region_path)
            if pixels.shape != tuple(shape[:2]):
                raise ValueError(
                    f"{region_path}: a label must have its image's shape, {tuple(shape[:2])}. Received: {pixels.shape}"
                )
            return pixels

        return read_region("pupil", self.pupil_region, self.pupil), read_region("iris", self.iris_region, self.iris)

    def _read_boundary(self, name: str, region_path: Path | None, circle: Circle | None) -> Ellipse | None:
        if region_path:
            return _fit_ellipse(_read_label(region_path))
        if self.params:
            return _read_params(self.params, name)
        return circle.as_ellipse() if circle else None


def _read_label(path: Path) -> np.ndarray:
    try:
        return read_mask(path)
    except CaptureError as error:
        raise ValueError(f"{path}: {error}") from error


def _fit_ellipse(region: np.ndarray) -> Ellipse | None:
    """Fit an ellipse to the edge of a filled region. Return None if the region is empty."""
    points = find_edge_points(region)
    if len(points) < _MIN_ELLIPSE_POINTS:
        return None
    (x, y), (width, height), angle_degrees = cv2.fitEllipseDirect(np.ascontiguousarray(points, np.float32))
    return Ellipse(x, y, width / 2, height / 2, float(np.radians(angle_degrees)))


def _read_params(path: Path, section: str) -> Ellipse | None:
    """Read the circle or ellipse in one section of an .ini file. Return None if it does not exist."""
    parser = configparser.ConfigParser(interpolation=None)
    try:
        parser.read_string(path.read_text(encoding="utf-8-sig"), path.name)
        if not parser.has_section(section) or not parser.getboolean(section, "exist", fallback=True):
            return None
        shape_keys = ("radius", "radius") if "radius" in parser[section] else ("long_radius", "short_radius", "rad_phi")
        return Ellipse(*(parser.getfloat(section, key) for key in ("center_x", "center_y", *shape_keys)))
    except (OSError, ValueError, configparser.Error) as error:
        raise ValueError(f"{path}: {error}") from error
