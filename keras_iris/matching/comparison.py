"""Comparison of two templates, or of many."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

import numpy as np

from keras_iris.encoding.template import Template, validate_template
from keras_iris.errors import CaptureError
from keras_iris.matching.template_batch import TemplateBatch, compute_distances, iter_alignments, iter_condensed_rows
from keras_iris.matching.thresholds import VERIFY_FMR


@dataclass(frozen=True)
class Comparison:
    """The result of `compare`. Its truth value is `match`.

    Attributes:
        match: Whether the templates are of the same eye: `distance` is below `threshold`.
        distance: The fractional Hamming distance, corrected for the number of independent bits compared. From 0 to
            0.5; lower is more similar.
        threshold: The decision threshold.
        rotation_deg: The second eye's anticlockwise rotation from the first, as displayed.
        bits: The number of bits compared at that rotation.
        hamming: The uncorrected fraction of them that differ, or NaN if `bits` is 0.
        fmr: The false-match rate of the threshold.
        extrapolated: Whether `fmr` is lower than the calibration could measure.
        templates: The two templates.
    """

    match: bool
    distance: float
    threshold: float
    rotation_deg: float
    bits: int
    hamming: float
    fmr: float
    extrapolated: bool
    templates: tuple[Template, Template] = field(repr=False, compare=False)

    def __bool__(self) -> bool:
        return self.match


def compare(a: Template, b: Template, *, fmr: float = VERIFY_FMR) -> Comparison:
    """Decide whether two templates are of the same eye.

    Args:
        a: A template from `encode`.
        b: Another template of the same encoder.
        fmr: The maximum rate at which different eyes match, above 0 and at most 0.1.

    Returns:
        The decision, with the distance and the rotation at the best alignment.

    Raises:
        ValueError: An argument is not a template, the encoders differ, the encoder is not calibrated, or `fmr` is out
            of range.

    Example:
        >>> import keras_iris
        >>> from keras_iris.datasets.synthetic import render
        >>> first, second, other = (
        ...     keras_iris.encode(render(eye, capture, iris_radius=110, rotation_deg=0).image)
        ...     for eye, capture in [(7, 0), (7, 1), (8, 0)]
        ... )
        >>> keras_iris.compare(first, second).match
        True
        >>> keras_iris.compare(first, other, fmr=1e-6).match
        False
    """
    encoder = validate_template(a).encoder
    threshold = encoder.threshold(fmr)
    (alignment,) = iter_alignments(
        TemplateBatch.from_templates([a], encoder), TemplateBatch.from_templates([validate_template(b)], encoder)
    )
    return Comparison(
        match=alignment.distance < threshold.distance,
        distance=alignment.distance,
        threshold=threshold.distance,
        rotation_deg=alignment.rotation_deg,
        bits=alignment.compared_bits,
        hamming=alignment.differing_bits / alignment.compared_bits if alignment.compared_bits else math.nan,
        fmr=fmr,
        extrapolated=threshold.extrapolated,
        templates=(a, b),
    )


def compare_all(
    templates: Iterable[Template | CaptureError],
    others: Iterable[Template | CaptureError] | None = None,
    *,
    corrected: bool = True,
) -> np.ndarray:
    """Compute the distance matrix of two lists of templates, on all CPUs.

    Args:
        templates: The templates of the rows. A `CaptureError` in place of one, as `encode_all` returns it, gives
            distances of NaN, which are below no threshold.
        others: The templates of the columns. The default is `templates`.
        corrected: If false, a distance is the plain fractional Hamming distance, to which thresholds do not apply.

    Returns:
        Float32 (len(templates), len(others)).

    Raises:
        ValueError: An item is neither a template nor a `CaptureError`, or the encoders differ.

    Example:
        >>> import keras_iris
        >>> from keras_iris.datasets.synthetic import render
        >>> images = [render(eye, k, iris_radius=110, rotation_deg=0).image for k in (0, 1) for eye in (7, 8)]
        >>> templates = keras_iris.encode_all(images)
        >>> distances = keras_iris.compare_all(templates[:2], templates[2:])
        >>> (distances < keras_iris.load_encoder().threshold(1e-5).distance).tolist()
        [[True, False], [False, True]]
    """
    rows = _validate_templates(templates)
    columns = rows if others is None else _validate_templates(others)
    shape = len(rows), len(columns)
    probes, row_indices = _select_templates(rows)
    references, column_indices = _select_templates(columns)
    if not (probes and references):
        return np.full(shape, np.nan, np.float32)
    encoder = probes[0].encoder
    matrix = compute_distances(
        TemplateBatch.from_templates(probes, encoder),
        TemplateBatch.from_templates(references, encoder),
        corrected=corrected,
    )
    if matrix.shape == shape:
        return matrix
    result = np.full(shape, np.nan, np.float32)
    result[np.ix_(row_indices, column_indices)] = matrix
    return result


def compare_pairs(
    templates: Iterable[Template | CaptureError],
    *,
    corrected: bool = True,
    scheduler: str | None = None,
    progress: bool = False,
) -> np.ndarray:
    """Compute the distance of each unordered pair: the upper triangle of `compare_all`, in half the time.

    Args:
        templates: n templates. A `CaptureError` in place of one gives distances of NaN.
        corrected: If false, a distance is the plain fractional Hamming distance, to which thresholds do not apply.
        scheduler: The address of a Dask scheduler, or None to use the local CPUs.
        progress: Whether to show a progress bar on standard error.

    Returns:
        Float32 (n × (n - 1) / 2,), in the condensed order of `scipy.spatial.distance.pdist`.

    Raises:
        ValueError: An item is neither a template nor a `CaptureError`, or the encoders differ.

    Example:
        >>> import keras_iris
        >>> from keras_iris.datasets.synthetic import render
        >>> images = [render(eye, iris_radius=110, rotation_deg=0).image for eye in (7, 8, 7)]
        >>> distances = keras_iris.compare_pairs(keras_iris.encode_all(images))  # (0, 1), (0, 2), (1, 2)
        >>> int(distances.argmin())
        1
    """
    results = _validate_templates(templates)
    valid_templates, indices = _select_templates(results)
    count = len(results)
    condensed = np.full(count * (count - 1) // 2, np.nan, np.float32)
    if not valid_templates:
        return condensed
    batch = TemplateBatch.from_templates(valid_templates, valid_templates[0].encoder)
    rows = iter_condensed_rows(batch, corrected=corrected, scheduler=scheduler)
    if progress:
        from keras_iris.utils.progress import (
            track_progress,  # Rich is slow to import, and `import keras_iris` does not need it.
        )

        rows = track_progress(rows, "Comparing", len(batch))
    for rank, row in enumerate(rows):
        row_index = indices[rank]
        row_offset = row_index * (2 * count - row_index - 3) // 2 - 1  # The pair (row_index, j) is at row_offset + j.
        condensed[row_offset + indices[rank + 1 :]] = row
    return condensed


def _validate_templates(templates: Iterable[Template | CaptureError]) -> list[Template | CaptureError]:
    if isinstance(templates, Template):
        raise ValueError("`templates` must be an iterable of templates. Received one template; pass [template]")
    return [item if isinstance(item, CaptureError) else validate_template(item) for item in templates]


def _select_templates(results: Sequence[Template | CaptureError]) -> tuple[list[Template], np.ndarray]:
    """Return the items that are templates, and their indices."""
    indices = np.flatnonzero([isinstance(result, Template) for result in results])
    return [result for result in results if isinstance(result, Template)], indices
