"""Quality measures of an eye image: the ten single-image measures of ISO/IEC 29794-6:2015, and two of our own.

The formulas and limits are those that open implementations of the standard share; docs/quality.md names them and says
what is left open. Nothing here has been tested for conformance.
"""

import math
from dataclasses import dataclass, field, fields
from typing import Any, NamedTuple

import cv2
import numpy as np

from keras_iris.encoding.capture_measures import estimate_blur
from keras_iris.encoding.encoder import Encoder
from keras_iris.encoding.normalization import (
    EDGE_RAY_COUNT,
    IrisRegion,
    NormalizedIris,
    crop_iris_region,
    fit_pupil_outline,
    normalize_iris,
)
from keras_iris.encoding.polar import get_directions, sample_image
from keras_iris.encoding.template import Template
from keras_iris.errors import CaptureError
from keras_iris.geometry import Circle
from keras_iris.images import convert_to_grey
from keras_iris.segmentation.eye import Eye

ANNULUS_ANGLE_COUNT = 180  # of the samples from which a median intensity is computed
ANNULUS_RADIUS_COUNT = 12
CIRCULARITY_HARMONIC_COUNT = 16
HALF_SHARPNESS_POWER = 1_800_000  # the power at which sharpness is 50
_QUADRANT = [[0, 1, 1, 2, 2], [1, 2, 4, 5, 5], [1, 4, 5, 3, 0], [2, 5, 3, -12, -24], [2, 5, 0, -24, -40]]
LAPLACIAN = np.pad(np.array(_QUADRANT, np.float32), (0, 4), mode="reflect")


class Measure(NamedTuple):
    """The unit and the limits of a quality measure.

    Attributes:
        unit: The unit, or the scale, as text.
        minimum: The lowest acceptable value, if there is one.
        maximum: The highest acceptable value, if there is one.
    """

    unit: str
    minimum: float | None = None
    maximum: float | None = None

    def is_within_limits(self, value: float) -> bool:
        """Return whether `value` is acceptable. NaN, a value that could not be measured, meets no limit."""
        return (self.minimum is None or value >= self.minimum) and (self.maximum is None or value <= self.maximum)

    @property
    def preference(self) -> str:
        """Which values are better: "higher", "lower" or "between"."""
        if self.maximum is None:
            return "higher"
        return "lower" if self.minimum is None else "between"

    @property
    def limit(self) -> str:
        """The acceptable range as text, such as "20 to 70"."""
        if self.minimum is None:
            return "none" if self.maximum is None else f"{self.maximum:g} or less"
        return f"{self.minimum:g} or more" if self.maximum is None else f"{self.minimum:g} to {self.maximum:g}"


def _define_measure(unit: str, minimum: float | None = None, maximum: float | None = None) -> Any:
    return field(metadata={"measure": Measure(unit, minimum, maximum)})


@dataclass(frozen=True)
class Quality:
    """The quality of one eye in one image, as `quality` returns it. A value that cannot be measured is NaN.

    Attributes:
        usable_area: The percentage of the iris that is not occluded.
        iris_sclera_contrast: From 0 to 100.
        iris_pupil_contrast: From 0 to 100.
        pupil_circularity: From 0 to 100, for a perfect circle.
        grey_scale_use: The entropy of the image's histogram, in bits.
        iris_radius: In pixels.
        dilation: The pupil's radius as a percentage of the iris's.
        concentricity: From 0 to 100, for a pupil and an iris with the same centre.
        margin: From 0 to 100, for an iris with the full margin to every border of the image.
        sharpness: From 0 to 100, from the power of the image's Laplacian of Gaussian.
        blur: The σ of the pupil's edge, as a percentage of the iris's radius.
        independent_bits: The template's valid bits over its redundancy, or 0 if there is no template.
        refusal: The reason why `encode` rejects the capture, or "" if it does not.
    """

    usable_area: float = _define_measure("%", 70)
    iris_sclera_contrast: float = _define_measure("0-100", 5)
    iris_pupil_contrast: float = _define_measure("0-100", 30)
    pupil_circularity: float = _define_measure("0-100")
    grey_scale_use: float = _define_measure("bits", 6)
    iris_radius: float = _define_measure("px", 80)
    dilation: float = _define_measure("%", 20, 70)
    concentricity: float = _define_measure("0-100", 90)
    margin: float = _define_measure("0-100", 80)
    sharpness: float = _define_measure("0-100")
    blur: float = _define_measure("%", maximum=3.5)
    independent_bits: float = _define_measure("bits")
    refusal: str = ""

    @property
    def measures(self) -> dict[str, float]:
        """The values by name, without `refusal`."""
        return {name: getattr(self, name) for name in MEASURES}

    @property
    def outside(self) -> list[str]:
        """The names of the measures that are outside their limits."""
        return [name for name, value in self.measures.items() if not MEASURES[name].is_within_limits(value)]


MEASURES: dict[str, Measure] = {item.name: item.metadata["measure"] for item in fields(Quality) if item.metadata}


def measure_quality(image: np.ndarray, eye: Eye, encoder: Encoder, result: Template | CaptureError) -> Quality:
    """Compute all quality measures of a segmented eye.

    Args:
        image: Uint8, grey or RGB.
        eye: Its mask and circles.
        encoder: Sets the occlusion thresholds for the usable area.
        result: The eye's template, or the error that encoding it raised.

    Returns:
        The measures.

    Raises:
        CaptureError: The iris cannot be normalized.
    """
    normalized = normalize_iris(image, eye, encoder)
    image = convert_to_grey(image)
    region = crop_iris_region(image, eye)
    pupil, iris = eye.pupil, eye.iris
    sclera_contrast, pupil_contrast = _measure_contrasts(region)
    outline = fit_pupil_outline(region, CIRCULARITY_HARMONIC_COUNT, EDGE_RAY_COUNT)
    independent_bits = int(np.count_nonzero(result.mask)) / result.redundancy if isinstance(result, Template) else 0.0
    return Quality(
        usable_area=_measure_usable_area(eye, normalized),
        iris_sclera_contrast=sclera_contrast,
        iris_pupil_contrast=pupil_contrast,
        pupil_circularity=_measure_circularity(outline * iris.radius / region.iris.radius),
        grey_scale_use=_measure_entropy(image),
        iris_radius=iris.radius,
        dilation=100 * pupil.radius / iris.radius,
        concentricity=100 * max(0, 1 - math.dist(pupil[:2], iris[:2]) / iris.radius),
        margin=_measure_margin(iris, image.shape),
        sharpness=_measure_sharpness(image),
        blur=100 * estimate_blur(*region),
        independent_bits=independent_bits,
        refusal="" if isinstance(result, Template) else str(result),
    )


def _measure_usable_area(eye: Eye, normalized: NormalizedIris) -> float:
    """Return the percentage of the annulus that is in the mask, reduced by the eyelashes and reflections within it."""
    left, top, right, bottom = eye.iris.get_bounding_box(1.05, eye.mask.shape)
    mask = eye.mask[top:bottom, left:right]
    translation = np.array([[1, 0, -left], [0, 1, -top]])
    pupil_disc, iris_disc = (
        x.apply_transform(translation).as_ellipse().draw_mask(mask.shape) for x in (eye.pupil, eye.iris)
    )
    annulus_area = math.pi * (eye.iris.radius**2 - eye.pupil.radius**2)
    segmented_fraction = np.count_nonzero(mask & iris_disc & ~pupil_disc) / annulus_area
    sampling = normalized.encoder.sampling
    row_edges = np.interp(np.linspace(0, 1, sampling.rows + 1) ** sampling.radial_exponent, (0, 1), sampling.span)
    row_areas = np.diff(np.interp(row_edges, (0, 1), (eye.pupil.radius, eye.iris.radius)) ** 2)
    valid_area = row_areas @ normalized.mask.sum(axis=1)
    segmented_area = row_areas @ normalized.between_lids.sum(axis=1)
    return float(100 * min(segmented_fraction, 1) * valid_area / (segmented_area or 1))


def _measure_contrasts(region: IrisRegion) -> tuple[float, float]:
    """Return the iris-sclera and the iris-pupil contrast, from the median intensities of four annuli."""
    pixels, mask, pupil, iris = region
    frame = np.ones_like(mask)

    def is_inside(area: np.ndarray, points: np.ndarray) -> np.ndarray:
        return sample_image(area, points, cv2.BORDER_CONSTANT) > 0.99

    def compute_median(points: np.ndarray, area: np.ndarray, is_selected: np.ndarray | bool = True) -> float:
        is_valid = is_inside(area, points) & is_selected
        return float(np.median(sample_image(pixels, points)[is_valid])) if is_valid.any() else math.nan

    has_sclera = is_inside(mask, _build_annulus(iris, 0.9 * iris.radius, 0.95 * iris.radius)).all(axis=0)
    # Above and below, the eyelids begin where the iris ends.
    has_sclera &= np.abs(get_directions(ANNULUS_ANGLE_COUNT).imag) < 0.5
    middle_radius = (pupil.radius + iris.radius) / 2
    pupil_level = compute_median(_build_annulus(pupil, 0, 0.8 * pupil.radius), frame)
    inner_level = compute_median(_build_annulus(pupil, 1.1 * pupil.radius, middle_radius), mask)
    outer_level = compute_median(_build_annulus(iris, middle_radius, 0.9 * iris.radius), mask)
    sclera_level = compute_median(_build_annulus(iris, 1.1 * iris.radius, 1.2 * iris.radius), frame, has_sclera)

    weber_ratio = abs(inner_level - pupil_level) / (20 + pupil_level)
    if pupil_level >= outer_level or pupil_level >= sclera_level:
        sclera_contrast = 0.0
    else:
        sclera_contrast = abs(sclera_level - outer_level) / (sclera_level + outer_level - 2 * pupil_level)
    return 100 * sclera_contrast, 100 * weber_ratio / (0.75 + weber_ratio)


def _build_annulus(circle: Circle, inner_radius: float, outer_radius: float) -> np.ndarray:
    """Return points x + iy around the centre of `circle`, each of which represents an equal area."""
    radii = np.sqrt(np.linspace(inner_radius**2, outer_radius**2, ANNULUS_RADIUS_COUNT))
    return complex(circle.x, circle.y) + radii[:, None] * get_directions(ANNULUS_ANGLE_COUNT)


def _measure_circularity(radii: np.ndarray) -> float:
    harmonics = np.fft.fft(radii)[1 : CIRCULARITY_HARMONIC_COUNT + 1]
    return max(0.0, 100 - float(np.sum(np.abs(harmonics) ** 2)) / len(radii))


def _measure_entropy(image: np.ndarray) -> float:
    counts = cv2.calcHist([image], [0], None, [256], [0, 256]).astype(float)
    probabilities = counts[counts > 0] / counts.sum()
    return float(probabilities @ np.log2(1 / probabilities))


def _measure_margin(iris: Circle, shape: tuple[int, ...]) -> float:
    """Return the smallest margin as a percentage of the required one: 0.6 radii horizontally, and 0.2 vertically."""
    centre = np.add(iris[:2], 0.5)
    size = np.array(shape[1::-1])
    margins = (np.minimum(centre, size - centre) / iris.radius - 1) / (0.6, 0.2)
    return 100 * float(np.clip(margins.min(), 0, 1))


def _measure_sharpness(image: np.ndarray) -> float:
    """Use the mean square of the Laplacian of Gaussian, at every fourth pixel whose neighbourhood is in the image."""
    responses = cv2.filter2D(image, cv2.CV_32F, LAPLACIAN)[4:-4:4, 4:-4:4]
    power = float(np.mean(np.square(responses), dtype=float)) if responses.size else math.nan
    return 100 * power**2 / (power**2 + HALF_SHARPNESS_POWER**2)
