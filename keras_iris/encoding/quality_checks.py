"""The rules that reject a capture, or reduce the weight of its bits. The papers' own pipelines apply none of them."""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from keras_iris.encoding.capture_measures import (
    CaptureMeasures,
    estimate_blur,
    measure_gradient_ratio,
    measure_pupil_contrast,
    measure_relative_brightness,
)
from keras_iris.encoding.overlay_detector import estimate_overlay_fraction
from keras_iris.encoding.sheet import Sheet, cut_out
from keras_iris.encoding.template import Template
from keras_iris.errors import CaptureError
from keras_iris.segmentation.eye import Eye

MIN_GRADIENT_RATIO = 1.7
MAX_BLUR = 0.045
MAX_OVERLAY_FRACTION = 0.3
CLOSE_UP_RADIUS = 75  # pixels. A colour iris of this radius or more is accepted however dark it is.
MAX_DARK_BRIGHTNESS = 0.45  # relative to skin and sclera

# A measure's values, and the weight of the template's bits at each. Weights between them are interpolated.
OVERLAY_WEIGHTS = (0.02, 0.05, 0.12, MAX_OVERLAY_FRACTION), (1.0, 0.8, 0.5, 0.35)
BLUR_WEIGHTS = (0.03, MAX_BLUR), (1.0, 0.8)


class RejectionRule(NamedTuple):
    """The accepted range of the field `measure` of `CaptureMeasures`. `message` formats its value and the limit."""

    measure: str
    message: str
    minimum: float = -math.inf
    maximum: float = math.inf


REJECTION_RULES = (
    RejectionRule(
        "colour_pupil_contrast",
        "the iris is too dark for a colour image: its pupil's contrast is {:.0f} times the noise, under {:.0f}; "
        f"use near infrared, or a close-up with an iris radius of {CLOSE_UP_RADIUS} px or more",
        minimum=60,
    ),
    RejectionRule(
        "orientation_coherence",
        "the iris is smeared or striped: its edges are {:.1%} parallel, over {:.0%}; use a shorter exposure",
        maximum=0.4,
    ),
    RejectionRule(
        "blur",
        "the iris is out of focus: its blur is {:.1%} of its radius, over {:.1%}; focus on the iris",
        maximum=MAX_BLUR,
    ),
    RejectionRule(
        "gradient_ratio",
        "the iris shows only noise: its coarse gradients are {:.2f} times its fine ones, under {}; add light",
        minimum=MIN_GRADIENT_RATIO,
    ),
    RejectionRule(
        "overlay_fraction",
        "a pattern covers the iris: it is about {:.0%} of the texture, over {:.0%}; "
        "remove any printed lens, glasses, shadow or watermark, and use the camera's original image",
        maximum=MAX_OVERLAY_FRACTION,
    ),
)


def measure_capture(image: np.ndarray, eye: Eye, normalized: Sheet) -> CaptureMeasures:
    """Return all the measures of `eye` in the grey or RGB `image`, given its normalized iris."""
    pixels, mask, pupil, iris = cut_out(image, eye)
    is_distant_colour = image.ndim == 3 and eye.iris.radius < CLOSE_UP_RADIUS and mask.max() > 0.5
    is_dark = is_distant_colour and measure_relative_brightness(pixels, mask) < MAX_DARK_BRIGHTNESS
    return normalized.measures._replace(
        gradient_ratio=measure_gradient_ratio(pixels, mask, iris, MIN_GRADIENT_RATIO),
        blur=estimate_blur(pixels, mask, pupil, iris),
        overlay_fraction=estimate_overlay_fraction(pixels, mask, iris),
        colour_pupil_contrast=measure_pupil_contrast(pixels, mask, pupil) if is_dark else math.nan,
    )


def validate_capture(measures: CaptureMeasures) -> None:
    """Raise `CaptureError` for the first of `REJECTION_RULES` that `measures` violate. NaN violates none."""
    for rule in REJECTION_RULES:
        value = getattr(measures, rule.measure)
        if value < rule.minimum:
            raise CaptureError(rule.message.format(value, rule.minimum))
        if value > rule.maximum:
            raise CaptureError(rule.message.format(value, rule.maximum))


def apply_measures(template: Template, measures: CaptureMeasures) -> Template:
    """Return a copy of `template` that needs more agreement for a match, the more blur and overlay `measures` show.

    Agreement that an overlay or the sensor could have caused is weaker evidence. A code with rings records its overlay
    fraction, for the matcher's check of the inner rings. A bar code has no rings, so all its bits get a lower weight.
    """
    weight = float(np.interp(np.nan_to_num(measures.blur), *BLUR_WEIGHTS))
    if template.encoder.network:
        return template.apply_weight(weight * float(np.interp(measures.overlay_fraction, *OVERLAY_WEIGHTS)))
    overlay_fraction = round(float(np.nan_to_num(measures.overlay_fraction)), 4)
    return replace(template.apply_weight(weight), overlay_fraction=overlay_fraction)
