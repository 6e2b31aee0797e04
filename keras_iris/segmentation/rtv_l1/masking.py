"""The iris mask within the circles: thresholds by sector, parabolic eyelids, and removal of eyelashes and shadow."""

import cv2
import numpy as np

from keras_iris.geometry import Circle
from keras_iris.segmentation.rtv_l1.circles import detect_canny_edges
from keras_iris.segmentation.rtv_l1.settings import Masking
from keras_iris.segmentation.rtv_l1.smoothing import create_disc_kernel
from keras_iris.utils.simd import compile_kernel

MIN_RETAINED_FRACTION = 0.2  # of a sector; a threshold that retains less is ignored
PARABOLA_GRID_SHAPE = 40, 20, 30  # the number of values of an eyelid's vertex x, vertex y and curvature
EDGE_TOLERANCE = 3  # in pixels


def compute_iris_mask(
    enhanced: np.ndarray, structure: np.ndarray, pupil: Circle, iris: Circle, settings: Masking
) -> np.ndarray:
    """Compute the mask of the unoccluded iris.

    Args:
        enhanced: The enhanced image from `prepare_image`, of shape (height, width).
        structure: The structure image from `prepare_image`, of the same shape.
        pupil: The inner boundary, in pixels.
        iris: The outer boundary, in pixels.
        settings: The thresholds and kernel sizes.

    Returns:
        Booleans of shape (height, width), true on the iris.
    """
    left, top, right, bottom = iris.get_bounding_box(max(settings.ring[1], 1.1), enhanced.shape)
    window = np.s_[top:bottom, left:right]
    radius = iris.radius
    full_mask = np.zeros(enhanced.shape, bool)
    if not full_mask[window].size:
        return full_mask
    image = enhanced[window]
    rows, columns = np.mgrid[window].astype(np.float32)
    pupil_distance = cv2.magnitude(columns - pupil.x, rows - pupil.y) - pupil.radius
    x = columns - iris.x
    y = rows - iris.y
    distance = cv2.magnitude(x, y)

    mask = _threshold_sectors(image, x, y, distance / radius, pupil_distance > 0, settings)
    edges = detect_canny_edges(structure[window], settings.lid_edges) > 0
    edges &= (pupil_distance > EDGE_TOLERANCE) & (np.abs(distance - radius) > EDGE_TOLERANCE) & (np.abs(x) <= radius)
    upper_eyelid_distance = _measure_eyelid_distance(edges, x, y, radius, settings.lid_votes)
    lower_eyelid_distance = _measure_eyelid_distance(edges, x, -y, radius, settings.lid_votes)
    mask &= (upper_eyelid_distance >= 0) & (lower_eyelid_distance >= 0)
    lower_half_levels = image[mask & (y > 0)]
    if lower_half_levels.size:
        low, high = np.percentile(lower_half_levels, settings.percentiles)
        mask &= (upper_eyelid_distance >= settings.band * radius) | ((low <= image) & (image <= high))
    full_mask[window] = _keep_largest_region(mask, settings)
    return full_mask


def _threshold_sectors(
    image: np.ndarray,
    x: np.ndarray,
    y: np.ndarray,
    relative_distance: np.ndarray,
    is_outside_pupil: np.ndarray,
    settings: Masking,
) -> np.ndarray:
    """Select the pixels darker than the sclera. Each upper quadrant reuses the threshold of the sector below it."""
    sectors = np.where(y > np.abs(x), 1, np.where(x < 0, 0, 2))
    is_in_ring = (y >= 0) & (settings.ring[0] <= relative_distance) & (relative_distance <= settings.ring[1])
    is_in_iris = (relative_distance <= 1) & is_outside_pupil
    thresholds = np.array(
        [_compute_otsu_threshold(image[is_in_ring & (sectors == sector)]) + settings.margin for sector in range(3)]
    )
    is_dark = image <= thresholds[sectors]
    for sector in range(3):
        is_in_sector = is_in_iris & (sectors == sector)
        is_in_lower_part = is_in_sector & (y >= 0)
        if np.count_nonzero(is_dark & is_in_lower_part) < MIN_RETAINED_FRACTION * np.count_nonzero(is_in_lower_part):
            is_dark |= is_in_sector
    reflections = cv2.dilate((image > thresholds.max()).view(np.uint8), create_disc_kernel(2))
    return is_in_iris & is_dark & (reflections == 0)


def _compute_otsu_threshold(values: np.ndarray) -> float:
    levels = np.rint(255 * values).astype(np.uint8)
    return (cv2.threshold(levels, 0, 1, cv2.THRESH_OTSU)[0] + 0.5) / 255 if levels.size else 1.0


def _measure_eyelid_distance(
    edges: np.ndarray, x: np.ndarray, y: np.ndarray, radius: float, min_votes: float
) -> np.ndarray:
    """Fit the eyelid at negative y, and return each pixel's signed vertical distance from it, positive on the iris.

    `x` and `y` are relative to the iris centre, and `min_votes` is in units of `radius`.
    """
    is_candidate = edges & (-radius <= y) & (y <= -0.3 * radius)
    limits = (-radius, radius), (-1.25 * radius, -0.3 * radius), (0, 1 / radius)
    axes = [np.linspace(*ends, count) for ends, count in zip(limits, PARABOLA_GRID_SHAPE, strict=True)]
    votes = _vote_for_parabolas(x[is_candidate], y[is_candidate], *axes)
    best_indexes = np.unravel_index(votes.argmax(), PARABOLA_GRID_SHAPE)
    vertex_x, vertex_y, curvature = (axis[index] for axis, index in zip(axes, best_indexes, strict=True))
    if votes.max() < min_votes * radius:
        vertex_x = 0
        vertex_y = -radius
        curvature = 0.25 / radius
    return y - float(vertex_y) - float(curvature) * (x - float(vertex_x)) ** 2


@compile_kernel
def _vote_for_parabolas(
    x: np.ndarray, y: np.ndarray, vertex_xs: np.ndarray, vertex_ys: np.ndarray, curvatures: np.ndarray
) -> np.ndarray:
    votes = np.zeros((len(vertex_xs), len(vertex_ys), len(curvatures)), np.int32)
    scale = 1 / (vertex_ys[1] - vertex_ys[0])
    for x_index in range(len(vertex_xs)):
        for i in range(len(x)):
            for curvature_index in range(len(curvatures)):
                vertex_y = y[i] - curvatures[curvature_index] * (x[i] - vertex_xs[x_index]) ** 2
                position = (vertex_y - vertex_ys[0]) * scale
                first = np.ceil(position - EDGE_TOLERANCE * scale)
                last = np.floor(position + EDGE_TOLERANCE * scale)
                for y_index in range(max(int(first), 0), min(int(last) + 1, len(vertex_ys))):
                    votes[x_index, y_index, curvature_index] += 1
    return votes


def _keep_largest_region(mask: np.ndarray, settings: Masking) -> np.ndarray:
    """Erode the mask, and dilate its largest connected region."""
    eroded = cv2.erode(mask.view(np.uint8), create_disc_kernel(settings.erosion))
    label_count, labels, stats, _ = cv2.connectedComponentsWithStats(eroded)
    largest_label = 1 + stats[1:, cv2.CC_STAT_AREA].argmax() if label_count > 1 else -1
    return cv2.dilate((labels == largest_label).view(np.uint8), create_disc_kernel(settings.dilation)).view(bool)
