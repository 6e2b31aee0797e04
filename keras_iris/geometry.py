"""Circles and ellipses. x is the column and y the row; pixel centres have integer coordinates, from 0."""

import math
from typing import NamedTuple

import numpy as np


class Circle(NamedTuple):
    """A circle in image coordinates.

    Attributes:
        x: The column of the centre, in pixels.
        y: The row of the centre, in pixels.
        radius: The radius, in pixels.
    """

    x: float
    y: float
    radius: float

    def apply_transform(self, matrix: np.ndarray) -> Circle:
        """Transform the circle.

        Args:
            matrix: A similarity transform of shape (2, 3).

        Returns:
            The transformed circle.
        """
        x, y = matrix @ (self.x, self.y, 1)
        return Circle(float(x), float(y), self.radius * math.hypot(matrix[0, 0], matrix[1, 0]))

    def get_bounding_box(self, radii: float, shape: tuple[int, ...]) -> tuple[int, int, int, int]:
        """Return a square around the centre, clipped to an image.

        Args:
            radii: Half of the square's side, in radii.
            shape: The image's shape, (height, width, ...).

        Returns:
            (left, top, right, bottom) in pixels. `right` and `bottom` are exclusive.
        """
        centre = np.array(self[:2])
        half_side = radii * self.radius
        corners = np.clip([centre - half_side, centre + half_side], 0, shape[1::-1])
        (left, top), (right, bottom) = corners.astype(int).tolist()
        return left, top, right, bottom

    def as_ellipse(self) -> Ellipse:
        """Return the same curve as an `Ellipse`."""
        return Ellipse(self.x, self.y, self.radius, self.radius)


class Ellipse(NamedTuple):
    """An ellipse in image coordinates.

    Attributes:
        x: The column of the centre, in pixels.
        y: The row of the centre, in pixels.
        a: The first semi-axis, in pixels.
        b: The second semi-axis, in pixels.
        angle: The direction of `a`, in radians from +x towards +y.
    """

    x: float
    y: float
    a: float
    b: float
    angle: float = 0.0

    def sample_outline(self, count: int = 180) -> np.ndarray:
        """Sample points on the ellipse, at equal steps of the parametric angle.

        Args:
            count: The number of points.

        Returns:
            Points (x, y) of shape (count, 2).
        """
        angles = np.linspace(0, 2 * np.pi, count, endpoint=False)
        points = (self.a * np.cos(angles) + 1j * self.b * np.sin(angles)) * np.exp(1j * self.angle)
        return np.column_stack([self.x + points.real, self.y + points.imag])

    def draw_mask(self, shape: tuple[int, ...]) -> np.ndarray:
        """Rasterize the ellipse's interior.

        Args:
            shape: The image's shape, (height, width, ...).

        Returns:
            Booleans of shape (height, width), true where the pixel's centre lies in the ellipse.
        """
        dy = np.arange(shape[0])[:, None] - self.y
        dx = np.arange(shape[1]) - self.x
        cos, sin = math.cos(self.angle), math.sin(self.angle)
        return ((dx * cos + dy * sin) * self.b) ** 2 + ((dy * cos - dx * sin) * self.a) ** 2 <= (self.a * self.b) ** 2

    def as_circle(self) -> Circle:
        """Return the concentric circle whose radius is the mean of the semi-axes."""
        return Circle(self.x, self.y, (self.a + self.b) / 2)


def wrap_degrees[T: (float, np.ndarray)](angle: T) -> T:
    """Return the equivalent of `angle` from -180 up to, but not including, 180 degrees."""
    return angle - 360 * ((angle + 180) // 360)


def find_edge_points(mask: np.ndarray) -> np.ndarray:
    """Find the points halfway between neighbouring pixels that differ.

    Unlike a traced contour, they are not half a pixel inside the region, and the image border gives none.

    Args:
        mask: Booleans of shape (height, width).

    Returns:
        Points (x, y) of shape (n, 2).
    """
    between_columns = np.argwhere(mask[:, 1:] != mask[:, :-1]) + np.array([0, 0.5])
    between_rows = np.argwhere(mask[1:] != mask[:-1]) + np.array([0.5, 0])
    return np.concatenate([between_columns, between_rows])[:, ::-1]


def fit_circle(points: np.ndarray) -> Circle:
    """Fit a circle by algebraic least squares (Bullock, 2006).

    Args:
        points: Points (x, y) of shape (n, 2), n ≥ 3.

    Returns:
        The circle that minimizes the sum of (squared distance from the centre - squared radius)².
    """
    mean = points.mean(axis=0)
    centred = points - mean
    squares = (centred**2).sum(axis=1)
    centre = np.linalg.lstsq(centred.T @ centred, centred.T @ squares / 2)[0]
    x, y = mean + centre
    return Circle(float(x), float(y), math.sqrt(centre @ centre + squares.mean()))
