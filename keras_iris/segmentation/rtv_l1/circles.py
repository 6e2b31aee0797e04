"""Circle detection in the structure image: a vote by the lower arcs of its edges, then a local search."""

import math

import cv2
import numpy as np

from keras_iris.errors import CaptureError
from keras_iris.geometry import Circle
from keras_iris.segmentation.rtv_l1.settings import Search
from keras_iris.utils.simd import compile_kernel

MIN_CONTOUR_LENGTH = 30  # in points; shorter contours do not vote
CHORD_HALF_LENGTH = 10  # in points, of the chord that estimates a contour's direction
MIN_NORMAL_X = 0.15  # the horizontal component of a unit normal that votes
MAX_FIRST_CENTRE_OFFSET = 10  # in pixels on each axis, from the peak of the votes


def find_circles(structure: np.ndarray, settings: Search) -> tuple[Circle, Circle]:
    """Find the pupil and iris circles.

    Args:
        structure: The structure image from `prepare_image`, of shape (height, width).
        settings: The search ranges and edge thresholds.

    Returns:
        The pupil and the iris, at integer pixel coordinates.

    Raises:
        CaptureError: If no edges support one of the circles.
    """
    min_ratio, max_ratio = settings.ratio
    edges = _detect_sobel_edges(structure, settings.first_edges)
    radius_range = settings.pupil if settings.pupil_first else settings.iris
    centre = _vote_for_centre(edges, radius_range, settings.vote_blur)
    first = _search_circle(edges, centre, MAX_FIRST_CENTRE_OFFSET, radius_range, settings.above)

    def search_second_circle(edges: np.ndarray, radius_range: tuple[int, int]) -> Circle:
        return _search_circle(edges, first[:2], settings.drift, radius_range, settings.above, divide_by_radius=True)

    if settings.pupil_first:
        edges = _detect_sobel_edges(structure, settings.second_edges, vertical_only=True)
        radius_range = _clamp_range(settings.iris, min_ratio * first.radius, max_ratio * first.radius)
        return first, search_second_circle(edges, radius_range)
    edges = detect_canny_edges(structure, settings.second_edges)
    radius_range = _clamp_range(settings.pupil, first.radius / max_ratio, first.radius / min_ratio)
    try:
        return search_second_circle(edges, radius_range), first
    except CaptureError:  # The pupil of a dark iris has no visible edge.
        return first._replace(radius=sum(radius_range) / 2), first


def detect_canny_edges(image: np.ndarray, relative_threshold: float) -> np.ndarray:
    """Detect edges with Canny's method.

    Args:
        image: Float32 grey levels from 0 to 1, of shape (height, width).
        relative_threshold: The upper threshold, as a fraction of the largest gradient. The lower is 0.4 times that.

    Returns:
        A uint8 array of the same shape, non-zero on edges.
    """
    dx, dy = _compute_gradient(cv2.GaussianBlur(image, (0, 0), math.sqrt(2)))
    threshold = relative_threshold * float(cv2.magnitude(dx.astype(np.float32), dy.astype(np.float32)).max())
    return cv2.Canny(dx, dy, 0.4 * threshold, threshold, L2gradient=True)


def _detect_sobel_edges(image: np.ndarray, factor: float, *, vertical_only: bool = False) -> np.ndarray:
    """Return thinned edges where the gradient exceeds `factor` times its root mean square."""
    dx, dy = _compute_gradient(image)
    if vertical_only:
        dy[:] = 0
    threshold = factor * math.hypot(cv2.norm(dx), cv2.norm(dy)) / math.sqrt(image.size)
    return cv2.Canny(dx, dy, threshold, threshold, L2gradient=True)


def _compute_gradient(image: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the Sobel derivatives as int16, which `cv2.Canny` requires."""
    dx = cv2.Sobel(image, cv2.CV_32F, 1, 0, scale=4000)
    dy = cv2.Sobel(image, cv2.CV_32F, 0, 1, scale=4000)
    return dx.astype(np.int16), dy.astype(np.int16)


def _vote_for_centre(edges: np.ndarray, radius_range: tuple[int, int], blur_size: int) -> tuple[float, float]:
    """Return the point with the most votes from lower arcs on both sides, which eyelids and eyelashes do not give."""
    accumulators = np.zeros((2, *edges.shape), np.float32)
    for contour in cv2.findContours(edges, cv2.RETR_LIST, cv2.CHAIN_APPROX_NONE)[0]:
        if len(contour) >= 2 * MIN_CONTOUR_LENGTH:  # A thin line is traced along both its sides.
            _cast_votes(contour[:, 0], radius_range[0], radius_range[1], accumulators)
    left_votes, right_votes = (cv2.blur(accumulator, (blur_size, blur_size)) for accumulator in accumulators)
    _, peak, _, centre = cv2.minMaxLoc(left_votes * right_votes)
    if peak < 1e-6:
        raise CaptureError("no iris found: no edge curves around a centre from both sides")
    return centre[0], centre[1]


@compile_kernel
def _cast_votes(points: np.ndarray, min_radius: int, max_radius: int, accumulators: np.ndarray) -> None:
    for i in range(len(points)):
        x, y = points[i]
        start_x, start_y = points[i - CHORD_HALF_LENGTH]
        end_x, end_y = points[(i + CHORD_HALF_LENGTH) % len(points)]
        chord_length = math.hypot(end_x - start_x, end_y - start_y)
        if chord_length < CHORD_HALF_LENGTH:  # The contour reverses here.
            continue
        normal_x = (start_y - end_y) / chord_length
        normal_y = (end_x - start_x) / chord_length
        if normal_y > 0:
            normal_x, normal_y = -normal_x, -normal_y
        is_lower_arc = normal_x * (start_x - x) + normal_y * (start_y - y) >= 0  # The chord lies above the point.
        if is_lower_arc and abs(normal_x) >= MIN_NORMAL_X:
            for radius in range(min_radius, max_radius + 1):
                column = round(x + radius * normal_x)
                row = round(y + radius * normal_y)
                if row >= 0 and 0 <= column < accumulators.shape[2]:
                    accumulators[int(normal_x < 0), row, column] += 1


def _search_circle(
    edges: np.ndarray,
    centre: tuple[float, float],
    max_offset: int,
    radius_range: tuple[int, int],
    max_height: int,
    *,
    divide_by_radius: bool = False,
) -> Circle:
    """Return the circle with the most edge points, centred within `max_offset` of `centre` on each axis.

    Edge points more than `max_height` above `centre` are ignored.
    """
    min_radius, max_radius = radius_range
    rows, columns = np.nonzero(edges)
    dx = columns - int(centre[0])
    dy = rows - int(centre[1])
    is_in_range = (dy >= -max_height) & (np.hypot(dx, dy) <= max_radius + 2 * max_offset + 2)
    counts = _count_distances(dx[is_in_range], dy[is_in_range], max_offset, max_radius + 2)
    radii = np.arange(min_radius, max_radius + 1)
    # The weight of 1.01 breaks a tie in favour of the middle bin.
    scores = counts[..., radii - 1] + 1.01 * counts[..., radii] + counts[..., radii + 1]
    if divide_by_radius:
        scores = scores / radii
    if not scores.any():
        raise CaptureError(f"no iris found: no edge lies {min_radius} to {max_radius} px from the centre")
    y, x, radius_index = np.unravel_index(scores.argmax(), scores.shape)
    return Circle(float(centre[0] + x - max_offset), float(centre[1] + y - max_offset), float(radii[radius_index]))


@compile_kernel
def _count_distances(dx: np.ndarray, dy: np.ndarray, max_offset: int, last_bin: int) -> np.ndarray:
    """Return, for each centre offset (y, x), the histogram of the rounded distances to the points."""
    counts = np.zeros((2 * max_offset + 1, 2 * max_offset + 1, last_bin + 1))
    for y in range(-max_offset, max_offset + 1):
        for x in range(-max_offset, max_offset + 1):
            for i in range(len(dx)):
                distance = int(math.sqrt((dx[i] - x) ** 2 + (dy[i] - y) ** 2) + 0.5)
                counts[y + max_offset, x + max_offset, min(distance, last_bin)] += 1
    return counts


def _clamp_range(radius_range: tuple[int, int], minimum: float, maximum: float) -> tuple[int, int]:
    """Clamp both ends of `radius_range`, and round them to integers of at least 1."""
    low, high = (max(1, round(min(max(radius, minimum), maximum))) for radius in radius_range)
    return low, high
