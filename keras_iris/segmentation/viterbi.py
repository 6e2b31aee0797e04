"""Contour tracing with the Viterbi algorithm (Section III-C2; Sutra, Garcia-Salicetti and Dorizzi, 2012)."""

import math

import cv2
import numpy as np

# (start in degrees, end in degrees, steps between samples), anticlockwise from the right. Sampling is sparse where
# eyelids usually occlude the boundary.
PUPIL_SECTORS = ((0, 45, 2), (45, 135, 4), (135, 360, 2))
IRIS_SECTORS = ((0, 180, 3), (180, 225, 1), (225, 315, 3), (315, 360, 1))


def find_best_path(scores: np.ndarray) -> np.ndarray:
    """Find the path with the greatest sum that moves by at most one radius index per angle.

    Backtracking starts from the best end, and is constrained towards that end's radius as the remaining steps run out,
    so that the contour closes.

    Args:
        scores: A polar map of shape (angles, radii).

    Returns:
        The radius index at each angle, of shape (angles,).
    """
    totals = np.full((len(scores), scores.shape[1] + 2), -np.inf, np.float32)
    totals[:, 1:-1] = scores
    previous = totals[0]
    for row in totals[1:]:
        row[1:-1] += np.maximum(np.maximum(previous[:-2], previous[2:]), previous[1:-1])
        previous = row

    end_index = int(previous.argmax())
    index = end_index
    path = [index]
    for angle_index in range(len(scores) - 2, -1, -1):
        index += int(totals[angle_index, index - 1 : index + 2].argmax()) - 1
        index = min(max(index, end_index - angle_index - 1), end_index + angle_index + 1)
        path.append(index)
    return np.array(path[::-1]) - 1


def trace_contour(
    probability: np.ndarray,
    centre: tuple[float, float],
    radius_range: tuple[float, float],
    sectors: tuple[tuple[int, int, int], ...],
    threshold: float,
) -> tuple[np.ndarray, np.ndarray]:
    """Trace a closed ridge in a probability map.

    The best path has integer radii on a ridge several pixels wide, so each point is then moved along its ray to the
    ridge's centroid.

    Args:
        probability: A float32 map of shape (height, width).
        centre: A point (x, y) inside the contour.
        radius_range: The minimum and maximum distance of the ridge from `centre`, in pixels.
        sectors: `PUPIL_SECTORS` or `IRIS_SECTORS`.
        threshold: The probability above which a pixel belongs to a ridge.

    Returns:
        A point (x, y) for each sampled angle, of shape (n, 2), and the probability on the path there, of shape (n,).
    """
    min_radius, max_radius = radius_range
    step_deg = min(360 / (math.pi * max(min_radius, 1)), 4)  # two pixels of arc
    sector_angles = [np.arange(start, end, step_deg * stride, dtype=np.float32) for start, end, stride in sectors]
    angles = np.radians(np.concatenate(sector_angles))
    rays = np.column_stack([np.cos(angles), -np.sin(angles)])
    radii = np.arange(max(min_radius - 2, 0), max_radius + 3, dtype=np.float32)
    grid = np.array(centre, np.float32) + rays[:, None] * radii[:, None]
    polar = cv2.remap(probability, grid, None, cv2.INTER_LINEAR)  # type: ignore[call-overload]

    rows = np.arange(len(polar))
    path = find_best_path(polar)
    ridge_labels = np.cumsum(polar <= threshold, axis=1)
    weights = np.maximum(polar - threshold, 0) * (ridge_labels == ridge_labels[rows, path][:, None])
    weights[rows, path] += 1e-6
    distances = weights @ radii / weights.sum(axis=1)
    return centre + rays * distances[:, None], polar[rows, path]
