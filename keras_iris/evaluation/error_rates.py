"""Recognition error rates over all pairs of a set of images, with intervals from a subject bootstrap.

A pair matches when its distance is below the threshold. A pair with no distance (NaN) is a failed comparison.
The standard FMR and FNMR (ISO/IEC 2382-37) are over the completed comparisons. The generalized rates are over all
pairs, with a failed comparison as a non-match.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from keras_iris.evaluation.distributions import (
    compute_decidability,
    compute_decidability_from_moments,
    compute_equal_error_rate,
    compute_error_curve,
    compute_moments,
    count_matches,
    select_completed,
)
from keras_iris.evaluation.intervals import (
    MAX_INSUFFICIENT_SUBJECT_COUNT,
    Estimate,
    bootstrap_ratio,
    compute_percentile_interval,
    encode_labels,
    estimate_rate,
    resample_subjects,
)

RESAMPLE_COUNT = 1000
# The bootstrap uses this many of the worst pairs of each kind, and random samples of about the same size of the other
# completed pairs and of the failed pairs.
MAX_SAMPLED_PAIRS = 20_000


class Pairs(NamedTuple):
    """A weighted sample of image pairs, in ascending order of distance. Each array has shape (pairs,).

    Attributes:
        distance: The distance, or infinity for a failed comparison.
        first: The index of the first image.
        second: The index of the second image, which is greater than `first`.
        weight: The number of pairs of the full set that the pair represents.
    """

    distance: np.ndarray
    first: np.ndarray
    second: np.ndarray
    weight: np.ndarray

    @classmethod
    def from_parts(cls, parts: Sequence[Pairs]) -> Pairs:
        """Concatenate `parts`, which need not be sorted, and sort the pairs by distance."""
        columns = [np.concatenate(column) for column in zip(*parts, strict=True)]
        order = np.argsort(columns[0], kind="stable")
        return cls(*(column[order] for column in columns))


@dataclass(frozen=True)
class OperatingPoint:
    """The error rates at one threshold.

    Attributes:
        threshold: The distance below which a pair matches.
        fmr: The false-match rate over the completed impostor comparisons.
        fnmr: The false non-match rate over the completed genuine comparisons.
        generalized_fmr: The false-match rate over all impostor pairs.
        generalized_fnmr: The false non-match rate over all genuine pairs.
    """

    threshold: float
    fmr: Estimate
    fnmr: Estimate
    generalized_fmr: Estimate
    generalized_fnmr: Estimate


@dataclass(frozen=True)
class Summary:
    """The recognition metrics of a set. Rates are fractions from 0 to 1.

    Attributes:
        eer: The generalized equal error rate, over all pairs.
        standard_eer: The equal error rate of the completed comparisons.
        at_eer: The error rates at the threshold of `eer`.
        fnmr_at_fmr: For each standard FMR, the minimum standard FNMR at a threshold that does not exceed that FMR.
        generalized_fnmr_at_fmr: The generalized FNMR at the same thresholds, which failed impostor pairs do not affect.
        at_thresholds: The error rates at each requested threshold.
        decidability: Daugman's decidability index of the completed comparisons.
        rank1: The fraction of images whose nearest neighbour is of their own class, among those that have a mate.
        failure_to_acquire: The fraction of images with no template.
    """

    eer: Estimate
    standard_eer: Estimate
    at_eer: OperatingPoint
    fnmr_at_fmr: dict[float, Estimate]
    generalized_fnmr_at_fmr: dict[float, Estimate]
    at_thresholds: list[OperatingPoint]
    decidability: Estimate
    rank1: Estimate
    failure_to_acquire: Estimate


class _MatchCounts(NamedTuple):
    """Counts of one kind of pair: the matches at each threshold, the completed comparisons, and all pairs."""

    matches: np.ndarray
    completed: float
    total: float

    def _normalize_counts(self, counts: np.ndarray, generalized: bool) -> np.ndarray:
        total = self.total if generalized else self.completed
        return counts / total if total else np.full(len(counts), np.nan)

    def compute_match_rates(self, *, generalized: bool = False) -> np.ndarray:
        return self._normalize_counts(self.matches, generalized)

    def compute_non_match_rates(self, *, generalized: bool = False) -> np.ndarray:
        return self._normalize_counts((self.total if generalized else self.completed) - self.matches, generalized)


class Trials:
    """All pairs of a set of images, divided into genuine and impostor pairs.

    A class is a subject and a side. A pair within one class is genuine (mated); any other is an impostor pair.

    Args:
        distances: Floats of shape (n * (n - 1) / 2,), in SciPy's condensed form. NaN is a failed comparison.
        eyes: The (subject, side) of each of the n images.
        seed: The seed of the bootstrap.
        failed: Booleans of shape (n,): whether each image gave no template. Default: whether all its comparisons
            failed.

    Attributes:
        subjects: Each image's subject index, of shape (n,).
        classes: Each image's class index, of shape (n,).
        genuine: All genuine distances, sorted, with infinity for a failed comparison.
        impostors: All impostor distances, in the same form.
        completed_genuine: `genuine` without the failed comparisons.
        completed_impostors: `impostors` without the failed comparisons.
        farthest: The `MAX_SAMPLED_PAIRS` farthest genuine pairs, and weighted random samples of the other completed
            and the failed genuine pairs. In a small set, every genuine pair.
        closest: The same for the closest impostor pairs.

    Raises:
        ValueError: If `distances` has the wrong shape, or the set lacks genuine or impostor pairs.

    Example:
        >>> eyes = [("ann", "L"), ("ann", "L"), ("bob", "L")]
        >>> summary = Trials(np.array([0.21, 0.47, 0.45]), eyes).summarize([0.5], thresholds=[0.46])
        >>> summary.eer.value, summary.at_thresholds[0].fmr.value
        (0.0, 0.5)
    """

    def __init__(
        self, distances: np.ndarray, eyes: Sequence[tuple[str, str]], seed: int = 0, *, failed: np.ndarray | None = None
    ) -> None:
        self.subjects = encode_labels([subject for subject, _ in eyes])
        self.classes = encode_labels(eyes)
        pair_count = len(eyes) * (len(eyes) - 1) // 2
        if distances.shape != (pair_count,):
            raise ValueError(
                f"`distances` must have shape ({pair_count},), one for each pair of {len(eyes)} images. "
                f"Received: distances.shape={distances.shape}"
            )
        check_classes(eyes)
        class_sizes = np.bincount(self.classes)
        self._distances = distances
        self._has_mate = class_sizes[self.classes] > 1

        genuine_count = int((class_sizes * (class_sizes - 1) // 2).sum())
        self.genuine, self.impostors = np.split(np.empty_like(distances), [genuine_count])
        nearest_genuine, nearest_impostor = self._partition_distances()
        self.completed_genuine = select_completed(self.genuine)
        self.completed_impostors = select_completed(self.impostors)
        self._is_rank1_correct = nearest_genuine < nearest_impostor
        has_distance = np.minimum(nearest_genuine, nearest_impostor) < np.inf
        self._is_failed = ~has_distance if failed is None else failed

        rng = np.random.default_rng(seed)
        self.closest = self._sample_pairs(rng, genuine=False)
        self.farthest = self._sample_pairs(rng, genuine=True)
        self._subject_count = int(self.subjects.max()) + 1
        self._multiplicities = resample_subjects(rng, self._subject_count, RESAMPLE_COUNT).astype(np.float32)

    @property
    def failed_pair_count(self) -> int:
        """The number of pairs with no distance. If it is 0, the generalized rates equal the standard ones."""
        return len(self._distances) - len(self.completed_genuine) - len(self.completed_impostors)

    def iter_rows(self) -> Iterator[tuple[int, np.ndarray, np.ndarray]]:
        """Iterate over the rows of the upper triangle of the distance matrix.

        Yields:
            An image's index, its distances to the later images, and whether each of those pairs is genuine. A failed
            comparison has an infinite distance.
        """
        start = 0
        for index in range(len(self.classes) - 1):
            is_genuine = self.classes[index + 1 :] == self.classes[index]
            stop = start + len(is_genuine)
            yield index, np.fmin(self._distances[start:stop], np.inf), is_genuine
            start = stop

    def _partition_distances(self) -> np.ndarray:
        """Fill `genuine` and `impostors`. Return each image's minimum distance of each kind, as (2, images)."""
        outputs = self.genuine, self.impostors
        offsets = [0, 0]
        minima = np.full((2, len(self.classes)), np.inf, self._distances.dtype)
        for index, row, is_genuine in self.iter_rows():
            for kind, is_selected in enumerate([is_genuine, ~is_genuine]):
                selected = row[is_selected]
                outputs[kind][offsets[kind] : offsets[kind] + len(selected)] = selected
                offsets[kind] += len(selected)
                masked_row = np.where(is_selected, row, np.inf)
                minima[kind, index] = min(minima[kind, index], masked_row.min())
                np.minimum(minima[kind, index + 1 :], masked_row, out=minima[kind, index + 1 :])
        self.genuine.sort()
        self.impostors.sort()
        return minima

    def _sample_pairs(self, rng: np.random.Generator, genuine: bool) -> Pairs:
        """Return the worst completed pairs of one kind, and weighted random samples of the other pairs.

        Failed pairs are sampled separately, so that they never displace the worst completed ones.
        """
        worst_first = self.completed_genuine[::-1] if genuine else self.completed_impostors
        failed_count = len(self.genuine if genuine else self.impostors) - len(worst_first)
        cutoff = worst_first[min(MAX_SAMPLED_PAIRS, len(worst_first) - 1)] if len(worst_first) else np.inf
        completed_fraction = min(1, MAX_SAMPLED_PAIRS / max(1, len(worst_first) - MAX_SAMPLED_PAIRS))
        parts = []
        for index, row, is_genuine in self.iter_rows():
            is_selected = is_genuine if genuine else ~is_genuine
            is_worst = row > cutoff if genuine else row < cutoff
            is_completed = is_selected & (row < np.inf)
            parts.append(_select_pairs(index, row, np.flatnonzero(is_completed & is_worst), weight=1))
            parts.append(_draw_pairs(rng, index, row, is_completed & ~is_worst, completed_fraction))
            if failed_count:
                failed_fraction = min(1, MAX_SAMPLED_PAIRS / failed_count)
                parts.append(_draw_pairs(rng, index, row, is_selected & ~is_completed, failed_fraction))
        return Pairs.from_parts(parts)

    def _iter_resampled_weights(self, pairs: Pairs) -> Iterator[np.ndarray]:
        """Yield the weights of `pairs` in each resample: each is multiplied by its subjects' multiplicities."""
        first_subjects = self.subjects[pairs.first]
        second_subjects = self.subjects[pairs.second]
        # A pair within one subject is multiplied only once: its second factor is the 1 that is appended below.
        second_subjects = np.where(first_subjects == second_subjects, self._subject_count, second_subjects)
        for multiplicities in self._multiplicities:
            yield pairs.weight * multiplicities[first_subjects] * np.append(multiplicities, 1)[second_subjects]

    def summarize(self, rates: Sequence[float], thresholds: Sequence[float] = ()) -> Summary:
        """Compute the standard and the generalized error rates, with their intervals.

        Args:
            rates: The standard false-match rates at which to measure the FNMR. A rate below one false match among the
                completed impostor comparisons cannot be measured, and is omitted.
            thresholds: The distances at which to measure both error rates.

        Returns:
            The estimates. A standard rate is NaN if no pair of its kind has a distance.
        """
        rates = [rate for rate in rates if rate * len(self.completed_impostors) >= 1]
        _, eer_threshold = compute_equal_error_rate(self.genuine, self.impostors)
        point_thresholds = [eer_threshold, *thresholds]
        genuine_count = len(self.genuine)
        impostor_count = len(self.impostors)
        completed_genuine_count = len(self.completed_genuine)
        completed_impostor_count = len(self.completed_impostors)

        curve = compute_error_curve(self.genuine, self.impostors)
        values = _compute_curve_rates(
            _MatchCounts(genuine_count - curve.false_non_match_counts, completed_genuine_count, genuine_count),
            _MatchCounts(curve.false_match_counts, completed_impostor_count, impostor_count),
            rates,
        )
        replicates = self._resample_rates(rates, point_thresholds)

        def estimate_fnmrs(name: str, total: int) -> list[Estimate]:
            counts = np.nan_to_num(values[name] * total).round().astype(int).tolist()
            return [estimate_rate(count, total, row) for count, row in zip(counts, replicates[name], strict=True)]

        def estimate_eer(name: str, total: int) -> Estimate:
            (interval,) = estimate_fnmrs(name, total)
            value = values[name].item()
            return Estimate(value, min(value, interval.low), max(value, interval.high))

        def estimate_point(index: int) -> OperatingPoint:
            threshold = np.float64(point_thresholds[index])
            false_match_count = count_matches(self.impostors, threshold)
            true_match_count = count_matches(self.genuine, threshold)
            counts = {
                "fmr": (false_match_count, completed_impostor_count),
                "fnmr": (completed_genuine_count - true_match_count, completed_genuine_count),
                "generalized_fmr": (false_match_count, impostor_count),
                "generalized_fnmr": (genuine_count - true_match_count, genuine_count),
            }
            return OperatingPoint(
                float(threshold), **{name: estimate_rate(*counts[name], replicates[name][index]) for name in counts}
            )

        decidability_replicates = (
            replicates["decidability"][0] if self._subject_count > MAX_INSUFFICIENT_SUBJECT_COUNT else np.empty(0)
        )
        decidability_interval = compute_percentile_interval(decidability_replicates)
        fnmrs = estimate_fnmrs("fnmr_at_fmr", completed_genuine_count)
        generalized_fnmrs = estimate_fnmrs("generalized_fnmr_at_fmr", genuine_count)
        return Summary(
            eer=estimate_eer("eer", genuine_count),
            standard_eer=estimate_eer("standard_eer", completed_genuine_count),
            at_eer=estimate_point(0),
            fnmr_at_fmr=dict(zip(rates, fnmrs, strict=True)),
            generalized_fnmr_at_fmr=dict(zip(rates, generalized_fnmrs, strict=True)),
            at_thresholds=[estimate_point(index) for index in range(1, len(point_thresholds))],
            decidability=Estimate(compute_decidability(self.genuine, self.impostors), *decidability_interval),
            rank1=self._estimate_image_rate(self._is_rank1_correct, self._has_mate),
            failure_to_acquire=self._estimate_image_rate(self._is_failed, np.ones_like(self._is_failed)),
        )

    def _resample_rates(self, rates: Sequence[float], thresholds: Sequence[float]) -> dict[str, np.ndarray]:
        """Return each metric's replicates, as (values, resamples): one value per rate or threshold, or a single one."""
        sampled_pairs = self.farthest, self.closest
        curve_thresholds = compute_error_curve(self.farthest.distance, self.impostors).thresholds
        curve_indexes = [np.searchsorted(pairs.distance, curve_thresholds) for pairs in sampled_pairs]
        point_indexes = [np.searchsorted(pairs.distance, np.array(thresholds)) for pairs in sampled_pairs]
        completed_counts = [len(select_completed(pairs.distance)) for pairs in sampled_pairs]

        replicates = []
        for weights in zip(*map(self._iter_resampled_weights, sampled_pairs), strict=True):
            cumulative_weights = [np.append(0, np.cumsum(kind_weights)) for kind_weights in weights]
            if not all(cumulative[-1] for cumulative in cumulative_weights):  # The resample lacks one kind of pair.
                continue
            curve_genuine, curve_impostors = map(
                _count_weighted_matches, cumulative_weights, curve_indexes, completed_counts, strict=True
            )
            genuine, impostors = map(
                _count_weighted_matches, cumulative_weights, point_indexes, completed_counts, strict=True
            )
            moments = [
                compute_moments(pairs.distance, kind_weights)
                for pairs, kind_weights in zip(sampled_pairs, weights, strict=True)
            ]
            replicates.append(
                {
                    **_compute_curve_rates(curve_genuine, curve_impostors, rates),
                    "fmr": impostors.compute_match_rates(),
                    "fnmr": genuine.compute_non_match_rates(),
                    "generalized_fmr": impostors.compute_match_rates(generalized=True),
                    "generalized_fnmr": genuine.compute_non_match_rates(generalized=True),
                    "decidability": np.array([compute_decidability_from_moments(*moments)]),
                }
            )
        return {name: np.transpose([replicate[name] for replicate in replicates]) for name in replicates[0]}

    def _estimate_image_rate(self, is_event: np.ndarray, is_eligible: np.ndarray) -> Estimate:
        """Estimate the fraction of the eligible images for which `is_event` is true."""
        is_counted = is_event & is_eligible
        replicates = bootstrap_ratio(self._multiplicities, self.subjects, is_counted, is_eligible)
        return estimate_rate(int(is_counted.sum()), int(is_eligible.sum()), replicates)


def check_classes(eyes: Sequence[tuple[str, str]]) -> None:
    """Check that a set of images has both genuine and impostor pairs.

    Args:
        eyes: The (subject, side) of each image.

    Raises:
        ValueError: If there are fewer than two classes, or no class has two images.
    """
    class_count = len(set(eyes))
    if not 1 < class_count < len(eyes):
        raise ValueError(
            f"error rates need two eyes, one of them in two images. Received: {len(eyes)} images of {class_count} eyes"
        )


def _select_pairs(row_index: int, row: np.ndarray, offsets: np.ndarray, weight: float) -> Pairs:
    """Return the pairs at `offsets` in one row of `Trials.iter_rows`, unsorted."""
    count = len(offsets)
    return Pairs(row[offsets], np.full(count, row_index), row_index + 1 + offsets, np.full(count, float(weight)))


def _draw_pairs(
    rng: np.random.Generator, row_index: int, row: np.ndarray, is_eligible: np.ndarray, fraction: float
) -> Pairs:
    """Select each eligible pair of one row with probability `fraction`, and weight it by the inverse."""
    offsets = rng.choice(len(row), rng.binomial(len(row), fraction), replace=False, shuffle=False)
    return _select_pairs(row_index, row, offsets[is_eligible[offsets]], weight=1 / fraction)


def _count_weighted_matches(cumulative_weights: np.ndarray, indexes: np.ndarray, completed_count: int) -> _MatchCounts:
    return _MatchCounts(cumulative_weights[indexes], cumulative_weights[completed_count], cumulative_weights[-1])


def _compute_curve_rates(
    genuine: _MatchCounts, impostors: _MatchCounts, rates: Sequence[float]
) -> dict[str, np.ndarray]:
    """Return the equal error rates and the FNMRs at `rates`, from the counts at an `ErrorCurve`'s thresholds."""
    fmr = impostors.compute_match_rates()
    fnmr = genuine.compute_non_match_rates()
    generalized_fmr = impostors.compute_match_rates(generalized=True)
    generalized_fnmr = genuine.compute_non_match_rates(generalized=True)
    indexes = np.maximum(np.searchsorted(fmr, rates, "right") - 1, 0)  # the highest threshold within each rate
    is_defined = impostors.completed > 0
    return {
        "eer": np.maximum(generalized_fmr, generalized_fnmr).min(keepdims=True),
        "standard_eer": np.maximum(fmr, fnmr).min(keepdims=True),
        "fnmr_at_fmr": np.where(is_defined, fnmr[indexes], np.nan),
        "generalized_fnmr_at_fmr": np.where(is_defined, generalized_fnmr[indexes], np.nan),
    }
