"""The paper's measures of segmentation and localization (Section V-B), as its authors' code computes them.

Every measure is taken for each image, then averaged. The authors leave failed images out of the F1 and Hausdorff
means, so each summary here also counts them.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np

THRESHOLDS = tuple(range(16))  # pixels, of the success curves


class Counts(NamedTuple):
    """The pixels of one image: true and false positives, false and true negatives."""

    tp: int
    fp: int
    fn: int
    tn: int


@dataclass(frozen=True)
class MaskScores:
    """Shares from 0 to 1.

    Attributes:
        e1: the share e of wrong pixels (Eq. 14), taken as min(e, 1 - e).
        e2: the paper's E2 (Eq. 15). Its errors are divided by all pixels, so it is e / 2.
        e2_nice: NICE.I's E2, the mean of the false-positive rate and the false-negative rate.
        f1_mean, f1_std: over the images whose F1 is above 0; the deviation is the sample's.
        f1_mean_all: over all images.
        miou: of the iris class, over all images. Two empty masks score 1.
        failures: the images where an iris is labelled or predicted, and no pixel of it is right.
    """

    images: int
    e1: float
    e2: float
    e2_nice: float
    f1_mean: float
    f1_std: float
    f1_mean_all: float
    miou: float
    failures: int


@dataclass(frozen=True)
class CircleScores:
    """Mean Hausdorff distances in pixels, over the images where they are finite.

    Attributes:
        overall: the mean of `inner` and `outer`.
        failures: the images with an infinite distance.
        inner_success, outer_success: the share of all images within each of `THRESHOLDS`.
    """

    images: int
    inner: float
    outer: float
    overall: float
    failures: int
    inner_success: tuple[float, ...]
    outer_success: tuple[float, ...]


def count_pixels(truth: np.ndarray, predicted: np.ndarray) -> Counts:
    """Compare two boolean masks."""
    if truth.shape != predicted.shape:
        raise ValueError(f"masks must have one shape. Received: {truth.shape} and {predicted.shape}")
    tp, labelled, found = (int(np.count_nonzero(x)) for x in (truth & predicted, truth, predicted))
    return Counts(tp, found - tp, labelled - tp, truth.size - found - labelled + tp)


def mask_measures(counts: Sequence[Counts]) -> dict[str, np.ndarray]:
    """Each image's part in the means of `MaskScores`, by their names. It is NaN where a mean leaves the image out."""
    tp, fp, fn, tn = np.array(counts, float).T
    wrong = (fp + fn) / (tp + fp + fn + tn)
    f1 = 2 * tp / np.maximum(2 * tp + fp + fn, 1)
    return {
        "e1": np.minimum(wrong, 1 - wrong),
        "e2": wrong / 2,
        "e2_nice": (fp / np.maximum(fp + tn, 1) + fn / np.maximum(fn + tp, 1)) / 2,
        "f1_mean": np.where(f1 > 0, f1, np.nan),
        "f1_mean_all": f1,
        "miou": np.where(tp + fp + fn == 0, 1, tp / np.maximum(tp + fp + fn, 1)),
    }


def mask_scores(counts: Sequence[Counts]) -> MaskScores:
    values = {name: x[~np.isnan(x)] for name, x in mask_measures(counts).items()}
    return MaskScores(
        images=len(counts),
        f1_std=float(values["f1_mean"].std(ddof=1)) if len(values["f1_mean"]) > 1 else math.nan,
        failures=int(np.count_nonzero(values["miou"] == 0)),
        **{name: _mean(x) for name, x in values.items()},
    )


def hausdorff(a: np.ndarray, b: np.ndarray) -> float:
    """The Hausdorff distance (Eq. 16) between two filled boolean shapes: 0 if both are empty, infinite if one is."""
    if not (a.any() and b.any()):
        return math.inf if a.any() or b.any() else 0.0
    x, y, width, height = cv2.boundingRect((a | b).view(np.uint8))
    a, b = a[y : y + height, x : x + width], b[y : y + height, x : x + width]
    return max(
        float(cv2.distanceTransform((~to).view(np.uint8), cv2.DIST_L2, cv2.DIST_MASK_PRECISE)[start].max())
        for start, to in ((a, b), (b, a))
    )


def success_curve(distances: np.ndarray, thresholds: Sequence[float] = THRESHOLDS) -> tuple[float, ...]:
    """The share of `distances` at or under each threshold. Failures stay in the denominator."""
    return tuple(_mean(distances <= threshold) for threshold in thresholds)


def circle_scores(distances: Sequence[tuple[float, float]]) -> CircleScores:
    """Summarize each image's (inner, outer) Hausdorff distances."""
    inner, outer = np.array(distances, float).T
    near, far = (_mean(x[np.isfinite(x)]) for x in (inner, outer))
    failures = int(np.count_nonzero(np.isinf(inner + outer)))
    return CircleScores(len(inner), near, far, (near + far) / 2, failures, success_curve(inner), success_curve(outer))


def _mean(values: np.ndarray) -> float:
    return float(values.mean()) if len(values) else math.nan
