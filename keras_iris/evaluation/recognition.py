"""Evaluation of recognition accuracy on a labelled set: all pair distances, and the metrics computed from them."""

import json
import math
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, cast

import numpy as np

from keras_iris.datasets.sample import Sample, format_eye_name
from keras_iris.encoding.encoder import Encoder
from keras_iris.encoding.template import Template
from keras_iris.errors import CaptureError
from keras_iris.evaluation.error_rates import OperatingPoint, Trials
from keras_iris.evaluation.intervals import Estimate
from keras_iris.matching.comparison import compare_pairs
from keras_iris.matching.thresholds import VERIFY_FMR

REPORTED_FMRS = (1e-2, 1e-3, 1e-4, 1e-5, 1e-6)
NEGLIGIBLE_FMR = 1e-12  # At this FMR's threshold, no impostor pair is expected to match in any data set.


class Evaluation:
    """Compares every pair of a labelled set of images, and computes the error rates.

    Args:
        samples: The n images, with their subjects and sides.
        templates: Each sample's template or `CaptureError`, in the same order. If `distances` is passed, a template
            may be None.
        encoder: The encoder that computed the templates.
        distances: Precomputed distances, in the form of the attribute. If passed, nothing is compared.
        fmr: The false-match rate of the decision threshold.
        corrected: As for `compare_pairs`: whether to use corrected distances.
        scheduler: As for `compare_pairs`: the address of a Dask scheduler.
        progress: Whether to show a progress bar while the pairs are compared.

    Attributes:
        samples: The images.
        templates: The templates, as a list.
        encoder: The encoder.
        distances: float32 of shape (n * (n - 1) / 2,), in SciPy's condensed form; NaN where an image has no template.
        threshold: The encoder's threshold for `fmr`; None if it is not calibrated, or `corrected` is False.
        trials: The genuine and impostor pairs.
        summary: The metrics, with their 95% intervals.
        failed: The failure-to-acquire rate, as in `summary`.

    Raises:
        ValueError: If the set lacks genuine or impostor pairs, or `distances` has the wrong shape.

    Example:
        >>> import tempfile
        >>> from keras_iris import encode_all, load_encoder
        >>> from keras_iris.datasets import read_samples
        >>> from keras_iris.datasets.synthetic import write_dataset
        >>> with tempfile.TemporaryDirectory() as directory:
        ...     samples = read_samples(write_dataset(directory, subjects=1, captures=2))
        ...     evaluation = Evaluation(samples, encode_all(sample.path for sample in samples), load_encoder())
        >>> len(evaluation.trials.genuine), len(evaluation.trials.impostors)
        (2, 4)
    """

    def __init__(
        self,
        samples: Sequence[Sample],
        templates: Iterable[Template | CaptureError | None],
        encoder: Encoder,
        *,
        distances: np.ndarray | None = None,
        fmr: float = VERIFY_FMR,
        corrected: bool = True,
        scheduler: str | None = None,
        progress: bool = False,
    ) -> None:
        self.threshold = encoder.threshold(fmr) if corrected and encoder.is_calibrated else None
        self.samples = samples
        self.templates = list(templates)
        self.encoder = encoder
        if distances is None:
            compared = cast(list[Template | CaptureError], self.templates)  # `compare_pairs` rejects None.
            distances = compare_pairs(compared, corrected=corrected, scheduler=scheduler, progress=progress)
        self.distances = distances
        failed = np.array([isinstance(template, CaptureError) for template in self.templates])
        self.trials = Trials(self.distances, [(sample.subject, sample.side) for sample in samples], failed=failed)
        self.summary = self.trials.summarize(REPORTED_FMRS, [self.threshold.distance] if self.threshold else [])
        self.failed = self.summary.failure_to_acquire

    def list_failures(self) -> list[tuple[Path, str]]:
        """Return the path and the reason of each failure to acquire."""
        return [
            (sample.path, str(template))
            for sample, template in zip(self.samples, self.templates, strict=True)
            if isinstance(template, CaptureError)
        ]

    def find_suspected_label_errors(self) -> dict[tuple[str, str], int]:
        """Find pairs of classes that are probably one eye under two names. They stay in every metric.

        Returns:
            The number of false matches between two classes, by their sorted names, for each pair of classes with a
            distance below the threshold for `NEGLIGIBLE_FMR`. Empty if there is no `threshold`.
        """
        if not self.threshold:
            return {}
        closest = self.trials.closest
        duplicate_threshold = self.encoder.threshold(NEGLIGIBLE_FMR).distance
        false_match_counts: dict[tuple[str, str], int] = {}
        for distance, first_index, second_index in zip(
            closest.distance.tolist(), closest.first, closest.second, strict=True
        ):
            if distance >= max(self.threshold.distance, duplicate_threshold):
                break
            pair = self.samples[first_index], self.samples[second_index]
            first_name, second_name = sorted(format_eye_name(sample.subject, sample.side) for sample in pair)
            if distance < duplicate_threshold or (first_name, second_name) in false_match_counts:
                is_false_match = distance < self.threshold.distance
                false_match_counts[first_name, second_name] = false_match_counts.get(
                    (first_name, second_name), 0
                ) + int(is_false_match)
        return false_match_counts

    def record(self) -> dict[str, Any]:
        """Serialize the metrics.

        Returns:
            The content of summary.json. Rates are fractions, not percentages, and an undefined value is None.
        """
        summary = self.summary
        trials = self.trials
        estimates = {
            "eer": summary.eer,
            "standard_eer": summary.standard_eer,
            "decidability": summary.decidability,
            "rank1": summary.rank1,
            "failure_to_acquire": self.failed,
            "failure_to_enrol": self.failed,
        }
        intervals: dict[str, Any] = {name: [estimate.low, estimate.high] for name, estimate in estimates.items()}
        at_fmr: dict[str, Any] = {}
        for prefix, fnmrs in ("", summary.fnmr_at_fmr), ("generalized_", summary.generalized_fnmr_at_fmr):
            by_rate = {f"{rate:.0e}": estimate for rate, estimate in fnmrs.items()}
            at_fmr[f"{prefix}fnmr_at_fmr"] = {rate: estimate.value for rate, estimate in by_rate.items()}
            at_fmr[f"{prefix}false_non_matches_at_fmr"] = {rate: estimate.count for rate, estimate in by_rate.items()}
            intervals[f"{prefix}fnmr_at_fmr"] = {
                rate: [estimate.low, estimate.high] for rate, estimate in by_rate.items()
            }
        decision = None
        if self.threshold:
            stated = {"stated_fmr": self.threshold.fmr, "extrapolated": self.threshold.extrapolated}
            decision = stated | _serialize_operating_point(summary.at_thresholds[0])
        metrics = {
            "encoder": {"name": self.encoder.name, "fingerprint": self.encoder.fingerprint},
            "images": len(self.samples),
            "subjects": int(trials.subjects.max()) + 1,
            "classes": int(trials.classes.max()) + 1,
            "genuine_pairs": len(trials.genuine),
            "impostor_pairs": len(trials.impostors),
            "completed_genuine_pairs": len(trials.completed_genuine),
            "completed_impostor_pairs": len(trials.completed_impostors),
            **{name: estimate.value for name, estimate in estimates.items()},
            **at_fmr,
            "intervals": intervals,
            "at_eer": _serialize_operating_point(summary.at_eer),
            "at_threshold": decision,
            "suspected_label_errors": [
                {"eyes": list(pair), "false_matches": count}
                for pair, count in self.find_suspected_label_errors().items()
            ],
            "failures": [{"path": str(path), "reason": reason} for path, reason in self.list_failures()],
        }
        return dict(json.loads(json.dumps(metrics), parse_constant=lambda _: None))  # JSON has no NaN or infinity.

    def format_metric_rows(self) -> list[tuple[str, str, str, str]]:
        """Format the metrics for display.

        Returns:
            Rows of the metric's name, its value, its 95% interval and its counts. If any comparison failed, each
            standard rate is followed by its generalized rate.
        """
        summary = self.summary
        point = self.summary.at_eer
        has_failed_pairs = self.trials.failed_pair_count > 0
        eer_counts = f"{point.generalized_fnmr.count:,} missed, {point.generalized_fmr.count:,} false"
        rows = [_format_row("Generalized EER", summary.eer, eer_counts)]
        if has_failed_pairs:
            rows.append(_format_row("Standard EER", summary.standard_eer, "completed pairs only"))
        rows.append(_format_row("Failure to acquire", self.failed))

        rates = [
            (f"FNMR at FMR {rate:.0e}", fnmr, summary.generalized_fnmr_at_fmr[rate])
            for rate, fnmr in summary.fnmr_at_fmr.items()
        ]
        if self.threshold:
            (decision,) = summary.at_thresholds
            label_suffix = f"at the threshold for {self.threshold.fmr:.3g}"
            if self.threshold.extrapolated:
                label_suffix += " (extrapolated)"
            rates.append((f"FMR {label_suffix}", decision.fmr, decision.generalized_fmr))
            rates.append((f"FNMR {label_suffix}", decision.fnmr, decision.generalized_fnmr))
        for name, standard, generalized in rates:
            rows.append(_format_row(name, standard))
            if has_failed_pairs:
                rows.append(_format_row(f"Generalized {name}", generalized))

        rows.append(_format_row("Rank-1 identification", summary.rank1))
        decidability = summary.decidability
        if not math.isnan(decidability.value):
            interval = "" if math.isnan(decidability.low) else f"{decidability.low:.2f} – {decidability.high:.2f}"
            rows.append(("Decidability", f"{decidability.value:.2f}", interval, ""))
        return rows

    def describe_rates(self) -> str:
        """Return a note on which pairs the standard and the generalized rates count."""
        if not self.trials.failed_pair_count:
            return "Every pair was compared, so the standard and the generalized rates are equal."
        return (
            f"{self.trials.failed_pair_count:,} of {len(self.distances):,} pairs could not be compared. The standard "
            "FMR and FNMR leave them out. The generalized rates and rank-1 count them as non-matches."
        )


def format_percentage(fraction: float) -> str:
    """Format a fraction as a percentage.

    Args:
        fraction: A value from 0 to 1.

    Returns:
        Text such as "1.50%" or "0.0012%": two decimals, or as many as two significant digits need. Zero is "0%".
    """
    percentage = 100 * fraction
    decimal_count = max(2, 1 - math.floor(math.log10(percentage))) if fraction > 0 else 0
    return f"{percentage:.{decimal_count}f}%"


def _format_row(name: str, estimate: Estimate, counts: str = "") -> tuple[str, str, str, str]:
    counts = counts or f"{estimate.count:,} of {estimate.total:,}"
    if math.isnan(estimate.value):
        return name, "undefined", "", counts
    return (
        name,
        format_percentage(estimate.value),
        f"{format_percentage(estimate.low)} – {format_percentage(estimate.high)}",
        counts,
    )


def _serialize_operating_point(point: OperatingPoint) -> dict[str, Any]:
    rates = {
        "fmr": point.fmr,
        "fnmr": point.fnmr,
        "generalized_fmr": point.generalized_fmr,
        "generalized_fnmr": point.generalized_fnmr,
    }
    return {
        "threshold": point.threshold,
        "false_matches": point.fmr.count,
        "false_non_matches": point.fnmr.count,
        "generalized_false_non_matches": point.generalized_fnmr.count,
        **{name: estimate.value for name, estimate in rates.items()},
        "intervals": {name: [estimate.low, estimate.high] for name, estimate in rates.items()},
    }
