"""The connected regions of a probability map."""

import cv2
import numpy as np

from keras_iris.geometry import Circle


class Regions:
    """The 8-connected regions of a thresholded map, indexed from 0.

    They are run-length encoded along rows, so measuring them is cheap however large or numerous they are.

    Args:
        probability: A map of shape (height, width).
        threshold: The minimum value of a region's pixels.

    Attributes:
        areas: The pixel count of each region, of shape (region_count,).
    """

    def __init__(self, probability: np.ndarray, threshold: float) -> None:
        binary = np.zeros((probability.shape[0], probability.shape[1] + 2), bool)  # The padding terminates every run.
        np.greater_equal(probability, threshold, out=binary[:, 1:-1])
        flat = binary.ravel()
        rows, columns = np.divmod(np.flatnonzero(flat[1:] != flat[:-1]), binary.shape[1])
        # Each of these arrays has one element per run.
        self._y = rows[::2]
        self._left = columns[::2]
        self._right = columns[1::2] - 1
        self._lengths = self._right - self._left + 1
        self._labels = np.zeros(0, int)
        if len(columns):
            top = self._y[0]
            left = columns.min()
            crop = binary[top : self._y[-1] + 1, left + 1 : columns.max() + 1].view(np.uint8)
            self._labels = cv2.connectedComponents(crop)[1][self._y - top, self._left - left] - 1
        self.areas = np.bincount(self._labels, self._lengths).astype(int)

    def __len__(self) -> int:
        return len(self.areas)

    def measure_distance_ranges(self, point: tuple[float, float]) -> tuple[np.ndarray, np.ndarray]:
        """Measure the distances from a point to the pixels of each region.

        Args:
            point: (x, y), in pixels.

        Returns:
            The minimum and the maximum distances, each of shape (region_count,).
        """
        x = point[0]
        dy = self._y - point[1]
        min_squares = np.full(len(self), np.inf)
        max_squares = np.zeros(len(self))
        np.minimum.at(min_squares, self._labels, (np.clip(round(x), self._left, self._right) - x) ** 2 + dy**2)
        np.maximum.at(max_squares, self._labels, np.maximum(x - self._left, self._right - x) ** 2 + dy**2)
        return np.sqrt(min_squares), np.sqrt(max_squares)

    def compute_centroid(self, index: int) -> tuple[float, float]:
        """Return the centroid (x, y) of region `index`."""
        weights = self._lengths * (self._labels == index) / self.areas[index]
        return float(weights @ (self._left + self._right)) / 2, float(weights @ self._y)

    def compute_circumcircle(self, index: int) -> Circle:
        """Return the smallest circle that encloses the pixel centres of region `index`."""
        endpoints = np.column_stack([self._left, self._y, self._right, self._y])[self._labels == index]
        (x, y), radius = cv2.minEnclosingCircle(endpoints.reshape(-1, 2).astype(np.int32))
        return Circle(x, y, radius)

    def get_pixel_indexes(self, is_selected: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """List the pixels of some regions.

        Args:
            is_selected: Booleans of shape (region_count,).

        Returns:
            The row and the column indexes of the selected regions' pixels, as from `np.nonzero`.
        """
        lengths = self._lengths * is_selected[self._labels]
        columns = np.arange(lengths.sum()) + np.repeat(self._right + 1 - np.cumsum(lengths), lengths)
        return np.repeat(self._y, lengths), columns
