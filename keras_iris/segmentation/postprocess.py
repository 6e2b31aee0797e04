"""IrisParseNet's post-processing (Section III-C): from four probability maps to two circles.

The maps are float32 arrays of shape (height, width), named "centre", "mask", "inner" and "outer".
"""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass

import cv2
import numpy as np

from keras_iris.errors import CaptureError
from keras_iris.geometry import Circle, fit_circle
from keras_iris.segmentation.regions import Regions
from keras_iris.segmentation.viterbi import IRIS_SECTORS, PUPIL_SECTORS, trace_contour

MASK_THRESHOLD = 200 / 255
CENTRE_THRESHOLD = 150 / 255
# The paper does not specify these; docs/differences.md gives the reasons for the values.
EDGE_THRESHOLD = 0.5
OUTER_RADIUS_TOLERANCE = 0.15  # as a fraction of the enclosing circle's radius
MIN_SUPPORT = 0.25
MAX_CENTRE_CANDIDATES = 8  # without a mask
MIN_RING_RADIUS = 10  # without a mask, in pixels

type Point = tuple[float, float]
type RadiusRange = tuple[float, float]
type MapPredictor = Callable[[np.ndarray], dict[str, np.ndarray]]


@dataclass(frozen=True)
class Boundary:
    """A located pupil or iris boundary.

    Attributes:
        circle: The fitted circle, in map coordinates.
        contour: The points (x, y) that the circle was fitted to, of shape (n, 2).
        support: The fraction of the traced contour's points that lie on an edge, and so are in `contour`.
    """

    circle: Circle
    contour: np.ndarray
    support: float


def locate_boundaries(maps: Mapping[str, np.ndarray]) -> tuple[Boundary, Boundary]:
    """Locate the pupil and iris boundaries.

    Args:
        maps: The probability maps. "mask" is optional.

    Returns:
        The inner and the outer boundary, in map coordinates.

    Raises:
        CaptureError: If either boundary is not found, or the inner circle is not inside the outer one.
    """
    estimate = find_enclosing_circle(maps) if "mask" in maps else find_strongest_ring(maps)
    radius_ranges = compute_radius_ranges(estimate.radius)
    inner = _fit_boundary("inner", maps["inner"], estimate[:2], radius_ranges["inner"])
    outer = _fit_boundary("outer", maps["outer"], estimate[:2], radius_ranges["outer"])
    inner_extent = (math.dist(inner.circle[:2], outer.circle[:2]) + inner.circle.radius) / outer.circle.radius
    if inner_extent >= 1:
        raise CaptureError(f"no iris found: the inner circle reaches {inner_extent:.2f} of the outer one's radius")
    return inner, outer


def find_enclosing_circle(maps: Mapping[str, np.ndarray]) -> Circle:
    """Find the smallest circle about the pupil centre that encloses the mask's largest region.

    The pupil centre is the centroid of the candidate nearest to the centre of that region's circumcircle (Figure 7).

    Args:
        maps: The "mask" and "centre" maps.

    Returns:
        The circle, in map coordinates.

    Raises:
        CaptureError: If no mask probability reaches `MASK_THRESHOLD`.
    """
    mask_regions = Regions(maps["mask"], MASK_THRESHOLD)
    if not mask_regions:
        raise CaptureError(
            f"no iris found: mask probability peaks at {maps['mask'].max():.2f}, under {MASK_THRESHOLD:.2f}"
        )
    largest_index = int(mask_regions.areas.argmax())
    candidates = find_centre_candidates(maps["centre"])
    min_distances, _ = candidates.measure_distance_ranges(mask_regions.compute_circumcircle(largest_index)[:2])
    centre = candidates.compute_centroid(int(min_distances.argmin()))
    _, max_distances = mask_regions.measure_distance_ranges(centre)
    return Circle(*centre, float(max_distances[largest_index]))


def find_strongest_ring(maps: Mapping[str, np.ndarray]) -> Circle:
    """Estimate the outer circle without a mask, a case that the paper does not describe.

    Args:
        maps: The "centre" and "outer" maps.

    Returns:
        Of the circles about the largest centre candidates, the one with the highest mean outer-boundary probability.
    """
    candidates = find_centre_candidates(maps["centre"])
    outer = np.ascontiguousarray(maps["outer"])
    max_radius = max(outer.shape) // 2 + 1
    scored_rings = []
    for index in np.argsort(-candidates.areas, kind="stable")[:MAX_CENTRE_CANDIDATES]:
        centre = candidates.compute_centroid(index)
        polar = cv2.warpPolar(outer, (max_radius, 90), centre, max_radius, cv2.INTER_LINEAR | cv2.WARP_FILL_OUTLIERS)
        means = polar.mean(axis=0)
        means[:MIN_RING_RADIUS] = 0
        scored_rings.append((means.max(), Circle(*centre, float(means.argmax()))))
    return max(scored_rings)[1]


def find_centre_candidates(probability: np.ndarray) -> Regions:
    """Find the candidate regions for the pupil centre.

    Args:
        probability: The "centre" map.

    Returns:
        At least one region. If no probability exceeds `CENTRE_THRESHOLD`, the threshold is scaled by the maximum.
    """
    peak = float(probability.max())
    return Regions(probability, CENTRE_THRESHOLD * (1 if peak > CENTRE_THRESHOLD else peak))


def compute_radius_ranges(enclosing_radius: float) -> dict[str, RadiusRange]:
    """Compute the distances from the centre at which each boundary may lie.

    Args:
        enclosing_radius: The radius of the enclosing circle, in pixels.

    Returns:
        (minimum, maximum) in pixels, for "inner" and for "outer".
    """
    return {
        "inner": (0, enclosing_radius),
        "outer": (enclosing_radius * (1 - OUTER_RADIUS_TOLERANCE), enclosing_radius * (1 + OUTER_RADIUS_TOLERANCE)),
    }


def denoise_edges(
    probability: np.ndarray, centre: Point, radius_range: RadiusRange
) -> tuple[np.ndarray, RadiusRange | None]:
    """Erase the edges that lie entirely outside a range of distances from a point (Figure 8).

    Args:
        probability: The "inner" or "outer" map, which is not modified.
        centre: The point (x, y).
        radius_range: The minimum and maximum distance, in pixels.

    Returns:
        The denoised map, and the minimum and maximum distance to the remaining edges, or None if none remain.
    """
    edges = Regions(probability, EDGE_THRESHOLD)
    min_distances, max_distances = edges.measure_distance_ranges(centre)
    is_noise = (max_distances < radius_range[0]) | (min_distances > radius_range[1])
    if is_noise.any():
        probability = probability.copy()
        probability[edges.get_pixel_indexes(is_noise)] = 0
    if is_noise.all():
        return probability, None
    return probability, (float(min_distances[~is_noise].min()), float(max_distances[~is_noise].max()))


def _fit_boundary(name: str, probability: np.ndarray, centre: Point, radius_range: RadiusRange) -> Boundary:
    denoised, edge_radius_range = denoise_edges(probability, centre, radius_range)
    support = 0.0
    if edge_radius_range:
        sectors = PUPIL_SECTORS if name == "inner" else IRIS_SECTORS
        points, probabilities = trace_contour(denoised, centre, edge_radius_range, sectors, EDGE_THRESHOLD)
        is_on_edge = probabilities > EDGE_THRESHOLD
        support = float(is_on_edge.mean())
        if support >= MIN_SUPPORT:
            return Boundary(fit_circle(points[is_on_edge]), points[is_on_edge], support)
    raise CaptureError(f"no iris found: {support:.0%} of the {name} boundary is visible, under {MIN_SUPPORT:.0%}")
