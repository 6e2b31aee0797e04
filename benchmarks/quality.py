"""Error-versus-reject curves, which show how well each quality measure predicts false non-matches."""

import tempfile
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from conditions import DEGRADATIONS
from matplotlib.figure import Figure
from near_infrared import open_near_infrared_datasets
from timing import BENCHMARK_DIRECTORY, write_report

import keras_iris
from keras_iris import CaptureError, Quality, Template
from keras_iris.datasets import Sample
from keras_iris.encoding.quality import MEASURES, Measure
from keras_iris.evaluation.error_rates import Trials
from keras_iris.evaluation.tables import Table
from keras_iris.images import convert_to_grey
from keras_iris.matching.thresholds import VERIFY_FMR
from keras_iris.pipeline import choose_eye
from keras_iris.segmentation.segmenter import load_segmenter, segment_image
from keras_iris.utils.parallel import map_in_threads
from keras_iris.utils.progress import track_progress

REJECTED_FRACTIONS = np.linspace(0, 0.5, 101)  # of the mated pairs
TABULATED_FRACTIONS = 0.05, 0.2
TYPICAL_IRIS_RADIUS = 100  # pixels, in these data sets
CURVE_COLOURS = "#0072b2", "#d55e00"


def _measure_and_encode(job: tuple[Sample, int | None]) -> tuple[Quality | None, Template | CaptureError]:
    """Return a sample's quality and template. If the job has a seed, apply a random degradation first."""
    sample, seed = job
    image = convert_to_grey(keras_iris.read_image(sample.path))
    if seed is not None:
        rng = np.random.default_rng(seed)
        degradation = list(DEGRADATIONS.values())[rng.integers(len(DEGRADATIONS))]
        image = degradation(image, TYPICAL_IRIS_RADIUS, rng)
    quality = None
    try:
        eye = choose_eye(segment_image(load_segmenter(parallel=True), image), sample.side)
        quality = keras_iris.quality(image, eye)
        return quality, keras_iris.encode(image, eye)
    except CaptureError as error:
        return quality, error


def _compute_quality_score(value: float, measure: Measure) -> float:
    """Convert the value of a measure to a score for which higher is better."""
    if measure.minimum is not None and measure.maximum is not None:
        return -abs(value - (measure.minimum + measure.maximum) / 2)
    return value if measure.preference == "higher" else -value


def _compute_quality_scores(quality: Quality | None) -> list[float]:
    """Return a score per measure. They are infinite if no eye was found, so that no measure gets credit for that."""
    if quality is None:
        return [np.inf] * len(MEASURES)
    return [_compute_quality_score(value, MEASURES[name]) for name, value in quality.measures.items()]


def _score_mated_pairs(samples: Sequence[Sample], degrade: bool) -> tuple[np.ndarray, np.ndarray]:
    """Return whether each mated pair is a non-match, and the (pairs, measures) minima of its two images' scores."""
    jobs = [(sample, seed if degrade else None) for seed, sample in enumerate(samples)]
    results = track_progress(map_in_threads(_measure_and_encode, jobs), "Measuring", len(jobs))
    qualities, templates = zip(*results, strict=True)
    instances = [(sample.subject, sample.side) for sample in samples]
    pairs = Trials(keras_iris.compare_pairs(templates), instances).farthest  # At this size, all the mated pairs.
    scores = np.nan_to_num([_compute_quality_scores(quality) for quality in qualities], nan=-np.inf)
    threshold = keras_iris.load_encoder().threshold(VERIFY_FMR).distance
    return pairs.distance >= threshold, np.minimum(scores[pairs.first], scores[pairs.second])


def _compute_error_reject_curve(is_non_match: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """Return the FNMR of the remaining pairs at each of `REJECTED_FRACTIONS`. Ties are rejected proportionally."""
    _, group_indexes, group_sizes = np.unique(scores, return_inverse=True, return_counts=True)
    cumulative_fractions = np.append(0, group_sizes.cumsum()) / len(scores)
    cumulative_errors = np.append(0, np.bincount(group_indexes, is_non_match).cumsum())
    rejected_errors = np.interp(REJECTED_FRACTIONS, cumulative_fractions, cumulative_errors)
    return (is_non_match.sum() - rejected_errors) / (len(scores) * (1 - REJECTED_FRACTIONS))


def _build_fnmr_table(title: str, is_non_match: np.ndarray, curves: Sequence[np.ndarray]) -> Table:
    rows = []
    for name, curve in zip(MEASURES, curves, strict=True):
        fnmrs = np.interp(TABULATED_FRACTIONS, REJECTED_FRACTIONS, curve)
        rows.append([name, *(f"{100 * fnmr:.2f}%" for fnmr in fnmrs)])
    headers = ["Measure", *(f"FNMR after\nrejecting {fraction:.0%}" for fraction in TABULATED_FRACTIONS)]
    summary = f"{is_non_match.sum():,} of {len(is_non_match):,} false non-matches, {is_non_match.mean():.2%}"
    return Table(f"{title}: {summary}", headers, rows, 1)


def _plot_curves(curves_by_title: dict[str, list[np.ndarray]], path: Path) -> None:
    """Save a figure with one subplot per measure. Each curve is relative to its FNMR without rejection."""
    figure = Figure((11, 5.2), layout="constrained")
    all_axes = list(figure.subplots(3, 4, sharex=True, sharey=True).flat)
    for (title, curves), colour in zip(curves_by_title.items(), CURVE_COLOURS, strict=True):
        for axes, name, curve in zip(all_axes, MEASURES, curves, strict=True):
            axes.plot(100 * REJECTED_FRACTIONS, 100 * curve / max(curve[0], 1e-12), color=colour, label=title)
            axes.set(title=name, xlim=(0, 50), ylim=(-2, 130))
            axes.axhline(100, color="grey", linestyle=":", linewidth=0.8)
    figure.supxlabel("Genuine pairs rejected, the worst by that measure first (%)")
    figure.supylabel("Miss rate left (% of the rate with none rejected)")
    figure.legend(*all_axes[0].get_legend_handles_labels(), loc="outside upper center", ncols=2, frameon=False)
    figure.savefig(path, dpi=110)


def main() -> None:
    """Compute the curves, and write benchmarks/quality.md and benchmarks/quality.png."""
    with tempfile.TemporaryDirectory() as directory:
        datasets = open_near_infrared_datasets(Path(directory))
        hardest_dataset = next((dataset for dataset in datasets if dataset.name == "casia-lamp"), datasets[0])
        degraded_results = [_score_mated_pairs(dataset.split("val"), degrade=True) for dataset in datasets]
        results = {
            f"{hardest_dataset.name}, test, as taken": _score_mated_pairs(hardest_dataset.split("test"), degrade=False),
            "All val splits, degraded at random": tuple(map(np.concatenate, zip(*degraded_results, strict=True))),
        }
    tables = []
    curves_by_title = {}
    for title, (is_non_match, scores) in results.items():
        curves_by_title[title] = [_compute_error_reject_curve(is_non_match, column) for column in scores.T]
        tables.append(_build_fnmr_table(title, is_non_match, curves_by_title[title]))
    _plot_curves(curves_by_title, BENCHMARK_DIRECTORY / "quality.png")
    notes = [
        "quality.png shows the complete error-versus-reject curves. Decisions are at the default threshold, and a pair "
        "has the quality of its worse image. Dilation is ranked by its distance from the middle of its accepted range. "
        "A measure with no predictive power leaves the FNMR unchanged.",
        "Each degraded image has one of the seven degradations of robustness.md. An image with no template is still "
        "counted; if no eye was found in it, no measure rejects it.",
    ]
    write_report("quality", "Quality measures and false non-matches", tables, notes, ["openvino", "numpy"])


if __name__ == "__main__":
    main()
