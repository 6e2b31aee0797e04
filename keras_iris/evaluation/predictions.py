"""Segmentation predictions to score: computed by a method, or read from any system's segments.csv."""

import time
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from keras_iris.datasets import Sample
from keras_iris.errors import CaptureError
from keras_iris.geometry import Circle
from keras_iris.images import ImageSource, read_image, read_mask
from keras_iris.segmentation import coarse_to_fine, rtv_l1, single_pass
from keras_iris.segmentation.postprocess import locate_boundaries
from keras_iris.segmentation.runtime import Network
from keras_iris.segmentation.segments_csv import Segment
from keras_iris.utils.paths import strip_common_directory

Method = Network | rtv_l1.Settings


@dataclass(frozen=True)
class Prediction:
    """A method's segmentation of one image. A field is None if the method gave no result for it.

    Attributes:
        mask: The iris mask, boolean of shape (height, width).
        pupil: The pupil boundary, in pixels.
        iris: The iris boundary, in pixels.
    """

    mask: np.ndarray | None = None
    pupil: Circle | None = None
    iris: Circle | None = None


def predict_segmentation(method: Method, image: ImageSource, *, use_mask: bool = True) -> Prediction:
    """Segment one image for scoring. A failure gives an empty or partial prediction instead of a `CaptureError`.

    Args:
        method: A network, or the settings of RTV-L1.
        image: An image file, stream or array.
        use_mask: If False, IrisParseNet's mask is discarded, and its circles are located without it.

    Returns:
        The prediction.
    """
    prediction = Prediction()
    with suppress(CaptureError):
        pixels = read_image(image)
        if isinstance(method, rtv_l1.Settings):
            return Prediction(**vars(rtv_l1.segment(pixels, method)))
        if method.architecture.is_lightweight:
            return Prediction(**vars(coarse_to_fine.find_eyes(method, pixels)[0]))
        maps = single_pass.predict_maps(method, pixels)
        if not use_mask:
            del maps["mask"]
        if "mask" in maps:
            # The paper scores the mask even where no circle is found.
            prediction = Prediction(single_pass.binarize_mask(maps))
        if "outer" in maps:
            inner, outer = locate_boundaries(maps)
            prediction = Prediction(prediction.mask, inner.circle, outer.circle)
    return prediction


def time_prediction(
    method: Method, image: np.ndarray, *, use_mask: bool = True
) -> tuple[Prediction, float | None, float]:
    """Run `predict_segmentation` and time it.

    Args:
        method: A network, or the settings of RTV-L1.
        image: The decoded image, uint8 of shape (height, width) or (height, width, 3).
        use_mask: As for `predict_segmentation`.

    Returns:
        The prediction, the inference time in seconds (None for RTV-L1), and the total time in seconds.
    """
    seconds_before = method.seconds if isinstance(method, Network) else 0
    start_time = time.perf_counter()
    prediction = predict_segmentation(method, image, use_mask=use_mask)
    total_seconds = time.perf_counter() - start_time
    network_seconds = method.seconds - seconds_before if isinstance(method, Network) else None
    return prediction, network_seconds, total_seconds


def match_segments(segments: Sequence[Segment], samples: Sequence[Sample]) -> list[Segment | None]:
    """Find each sample's first row of a segments.csv.

    A row whose file does not exist on this host is matched by its path relative to the data set.

    Args:
        segments: The rows.
        samples: The images to find rows for.

    Returns:
        A row for each sample, or None where there is none.

    Raises:
        ValueError: If rows with different paths match one sample.
    """
    relative_paths = strip_common_directory([sample.path for sample in samples])
    rows_by_file_name = defaultdict(list)
    for segment in segments:
        rows_by_file_name[segment.path.name].append(segment)

    def find_row(sample: Sample, path_suffix: tuple[str, ...]) -> Segment | None:
        rows = [
            row for row in rows_by_file_name[sample.path.name] if row.path.parts[-len(path_suffix) :] == path_suffix
        ]
        exact_rows = [row for row in rows if row.path.resolve() == sample.path.resolve()]
        rows = exact_rows or [row for row in rows if not row.path.exists()]
        if len({row.path for row in rows}) > 1 and not exact_rows:
            raise ValueError(f"both {rows[0].path} and {rows[-1].path} could be the prediction for {sample.path}")
        return rows[0] if rows else None

    return [find_row(sample, path.parts) for sample, path in zip(samples, relative_paths, strict=True)]


def group_segments_by_image(segments: Sequence[Segment], samples: Sequence[Sample]) -> dict[Path, list[Segment]]:
    """Group the distinct rows of a segments.csv by sample, matching paths as `match_segments` does.

    Args:
        segments: The rows, one for each eye.
        samples: The images to find rows for.

    Returns:
        The rows of each sample that has any, by its path. Empty if no matched row has both circles.

    Raises:
        ValueError: If rows with different paths match one sample.
    """
    rows_by_path: dict[Path, dict[Segment, None]] = defaultdict(dict)
    for segment in segments:
        rows_by_path[segment.path][segment] = None
    first_rows = match_segments(segments, samples)
    rows_by_image = {
        sample.path: list(rows_by_path[first.path]) for sample, first in zip(samples, first_rows, strict=True) if first
    }
    has_circles = any(row.pupil and row.iris for image_rows in rows_by_image.values() for row in image_rows)
    return rows_by_image if has_circles else {}


def read_prediction(segment: Segment | None) -> Prediction:
    """Load the prediction that a row of a segments.csv describes.

    Args:
        segment: The row, or None for an image that has none.

    Returns:
        The row's mask and circles. Empty if `segment` is None.

    Raises:
        ValueError: If the mask file cannot be read.
    """
    if segment is None:
        return Prediction()
    try:
        return Prediction(read_mask(segment.mask) if segment.mask else None, segment.pupil, segment.iris)
    except CaptureError as error:
        raise ValueError(f"{segment.mask}: {error}") from error
