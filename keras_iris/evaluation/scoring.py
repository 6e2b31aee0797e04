"""Scoring of one image's predicted segmentation against its labels."""

from typing import NamedTuple

import numpy as np

from keras_iris.datasets import Sample
from keras_iris.errors import CaptureError
from keras_iris.evaluation.predictions import Prediction
from keras_iris.evaluation.segmentation import ConfusionCounts, compute_hausdorff_distance, count_pixels
from keras_iris.images import read_image


class ImageScore(NamedTuple):
    """The segmentation errors of one image.

    Attributes:
        counts: The confusion counts of the mask; None if no mask is labelled.
        distances: The Hausdorff distances of the pupil and the iris boundary, in pixels; None if they are unlabelled.
    """

    counts: ConfusionCounts | None
    distances: tuple[float, float] | None


def score_prediction(sample: Sample, prediction: Prediction) -> ImageScore:
    """Compare a prediction with a sample's labels.

    Args:
        sample: The labelled image.
        prediction: A method's output. A missing mask or circle is scored as an empty region, so failures are counted.

    Returns:
        The image's errors.

    Raises:
        ValueError: If a label or the image cannot be read, or the masks differ in shape.
    """
    ground_truth = sample.labels().mask
    counts = None if ground_truth is None else _count_mask_pixels(sample, ground_truth, prediction.mask)
    if not sample.has_boundaries:
        return ImageScore(counts, None)
    shape = _read_image_shape(sample) if ground_truth is None else ground_truth.shape
    empty_region = np.zeros(shape, bool)
    labelled_regions = [empty_region if region is None else region for region in sample.read_regions(shape)]
    circles = prediction.pupil, prediction.iris
    predicted_regions = [circle.as_ellipse().draw_mask(shape) if circle else empty_region for circle in circles]
    inner, outer = map(compute_hausdorff_distance, labelled_regions, predicted_regions, strict=True)
    return ImageScore(counts, (inner, outer))


def _count_mask_pixels(sample: Sample, ground_truth: np.ndarray, predicted: np.ndarray | None) -> ConfusionCounts:
    try:
        return count_pixels(ground_truth, np.zeros_like(ground_truth) if predicted is None else predicted)
    except ValueError as error:
        raise ValueError(f"the label and the prediction for {sample.path}: {error}") from error


def _read_image_shape(sample: Sample) -> tuple[int, ...]:
    try:
        return read_image(sample.path).shape[:2]
    except CaptureError as error:
        raise ValueError(f"{sample.path}: {error}") from error
