"""Default false-match rates (FMR), their conversion for searches, and the fitting of a calibration."""

import math
from collections.abc import Sequence

import numpy as np

from keras_iris.encoding.calibration import Calibration, Threshold, validate_fmr

__all__ = ["SEARCH_FMR", "VERIFY_FMR", "Threshold", "compute_comparison_fmr", "fit_calibration", "validate_fmr"]

VERIFY_FMR = 1e-5  # per comparison
SEARCH_FMR = 1e-3  # per search
SAFETY_FACTOR = 2  # On every calibration data set, a threshold's measured FMR is this many times below its nominal FMR.
MIN_FALSE_MATCH_COUNT = 5  # that a data set must have at a threshold to have measured it
MIN_MEASURED_DECADES = 3


def compute_comparison_fmr(fmr: float, comparisons: int) -> float:
    """Convert the false-positive rate of a search to the false-match rate of each of its comparisons.

    The sum of the comparisons' rates bounds the search's, however they depend on each other. Adding 99 comparisons
    keeps a search of a very small gallery as strict as a verification, at their default rates.

    Args:
        fmr: The maximum probability that any comparison is a false match.
        comparisons: The number of comparisons.

    Returns:
        The false-match rate per comparison.

    Raises:
        ValueError: `fmr` is not above 0 and at most 0.1.
    """
    return validate_fmr(fmr) / (max(comparisons, 1) + round(SEARCH_FMR / VERIFY_FMR) - 1)


def fit_calibration(impostor_distances: Sequence[np.ndarray], config_hash: str, data: str) -> Calibration:
    """Fit the thresholds that hold on each of several data sets.

    Beyond the last rate that a data set can measure, the rate is assumed to fall exponentially with the distance, as
    slowly as over that data set's last two decades. Sums of many bits have Gaussian tails, which fall faster.

    Args:
        impostor_distances: For each data set, the distances of its non-mated pairs in ascending order.
        config_hash: The encoder's `config_hash`.
        data: A description of the data sets.

    Returns:
        The calibration.

    Raises:
        ValueError: A data set has under 10,000 pairs, or its lowest distances are 0 or all equal.
    """
    curves = [_measure_thresholds(distances) for distances in impostor_distances]
    step = max(curve[-3] - curve[-1] for curve in curves) / 2
    measured_decades = min(map(len, curves))
    thresholds = np.min([curve[:measured_decades] for curve in curves], axis=0)
    if thresholds[-1] <= 0 or step <= 0:
        raise ValueError("different eyes have equal distances, or distances of 0: are the same images under two names?")
    rounded_thresholds = tuple(math.floor(threshold * 1e4) / 1e4 for threshold in thresholds)
    return Calibration(rounded_thresholds, math.ceil(step * 1e4) / 1e4, config_hash, data)


def _measure_thresholds(distances: np.ndarray) -> list[float]:
    """Return the thresholds for rates of 1e-1, 1e-2 and so on, as far as the sorted `distances` can measure them."""
    pair_count = len(distances)
    decades = math.floor(math.log10(max(pair_count, 1) / (SAFETY_FACTOR * MIN_FALSE_MATCH_COUNT)))
    if decades < MIN_MEASURED_DECADES:
        required_count = SAFETY_FACTOR * MIN_FALSE_MATCH_COUNT * 10**MIN_MEASURED_DECADES
        raise ValueError(
            f"calibration needs {required_count:,} pairs of different eyes in each data set. Received: {pair_count:,}"
        )
    return [float(distances[pair_count // (SAFETY_FACTOR * 10**decade)]) for decade in range(1, decades + 1)]
