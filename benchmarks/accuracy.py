"""Error rates of the default models on the test splits, compared with open-iris and between two precisions."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import combinations

import numpy as np
from near_infrared import NEAR_INFRARED_DATASET_NAMES
from timing import write_report

import keras_iris
from keras_iris import Encoder, Template
from keras_iris.datasets import Sample, open_datasets
from keras_iris.evaluation.intervals import Estimate, compute_wilson_interval
from keras_iris.evaluation.recognition import Evaluation, format_percentage
from keras_iris.evaluation.tables import Table
from keras_iris.pipeline import encode_samples
from keras_iris.segmentation.runtime import Network
from keras_iris.segmentation.segmenter import load_segmenter
from keras_iris.utils.progress import track_progress

TARGET_FMR = 1e-4
# The EER, and the number of false non-matches at TARGET_FMR. The report's notes give their source.
OPEN_IRIS_RESULTS = {"casia-interval": ("0.56%", 23), "iitd": ("0.43%", 5)}
ERROR_RATE_HEADERS = [
    "Failures to\nacquire",
    "Generalized\nEER",
    "Interval",
    "False non-matches\nat FMR 1e-4",
    "Generalized\nFNMR",
    "Interval",
]
GENERALIZED_RATES_NOTE = (
    "EER, FNMR and false non-matches are generalized: a failure to acquire counts as a non-match in all its pairs. "
    "False matches and FMR are over the completed comparisons."
)


def evaluate_all_pairs(samples: Sequence[Sample], encoder: Encoder, segmenter: Network) -> Evaluation:
    """Encode the samples, with a progress bar, and compare all pairs.

    Args:
        samples: Images with their subjects and sides.
        encoder: The encoder to evaluate.
        segmenter: The segmentation network.

    Returns:
        The templates, distances and error rates.
    """
    results = track_progress(encode_samples(samples, encoder, segmenter), "Encoding", len(samples))
    return Evaluation(samples, results, encoder)


def format_rate_counts(rate: Estimate) -> str:
    """Format the numerator and the denominator of a rate.

    Args:
        rate: An estimate that has `count` and `total`.

    Returns:
        Text such as "4 of 2,521".
    """
    return f"{rate.count:,} of {rate.total:,}"


def format_error_rates(evaluation: Evaluation) -> list[str]:
    """Format the failures to acquire, the EER, and the FNMR at `TARGET_FMR`.

    Args:
        evaluation: The result for one split.

    Returns:
        The cells for `ERROR_RATE_HEADERS`.
    """
    fnmr = evaluation.summary.generalized_fnmr_at_fmr[TARGET_FMR]
    eer_cells = _format_rate_and_interval(evaluation.summary.eer)
    return [
        format_rate_counts(evaluation.failed),
        *eer_cells,
        format_rate_counts(fnmr),
        *_format_rate_and_interval(fnmr),
    ]


def _format_rate_and_interval(rate: Estimate) -> list[str]:
    return [format_percentage(rate.value), f"{format_percentage(rate.low)} – {format_percentage(rate.high)}"]


def _format_image_name(sample: Sample) -> str:
    """Return the image's parent directory and file name."""
    return "/".join(sample.path.parts[-2:])


def _build_open_iris_table(evaluations: dict[str, Evaluation]) -> Table:
    """Tabulate each data set, then the pooled FNMR of those that have open-iris results."""
    rows = []
    for name, evaluation in evaluations.items():
        open_iris_cells = map(str, OPEN_IRIS_RESULTS.get(name, ("", "")))
        rows.append([name, *format_error_rates(evaluation), *open_iris_cells])

    fnmrs = [evaluations[name].summary.generalized_fnmr_at_fmr[TARGET_FMR] for name in OPEN_IRIS_RESULTS]
    error_count = sum(fnmr.count or 0 for fnmr in fnmrs)
    pair_count = sum(fnmr.total or 0 for fnmr in fnmrs)
    pooled_fnmr = Estimate(
        error_count / pair_count, *compute_wilson_interval(error_count, pair_count), error_count, pair_count
    )
    pooled_cells = [format_rate_counts(pooled_fnmr), *_format_rate_and_interval(pooled_fnmr)]
    open_iris_error_count = sum(count for _, count in OPEN_IRIS_RESULTS.values())
    rows.append([" and ".join(OPEN_IRIS_RESULTS), "", "", "", *pooled_cells, "", str(open_iris_error_count)])
    headers = ["Data set", *ERROR_RATE_HEADERS, "Quoted:\nopen-iris's EER", "Quoted: its false\nnon-matches"]
    return Table("Default models, in float32", headers, rows, 1)


def _describe_false_non_matches(dataset_name: str, evaluation: Evaluation) -> str:
    """Return a note that lists the mated pairs that do not match at `TARGET_FMR`."""
    mated_pairs = evaluation.trials.farthest
    non_mated_distances = evaluation.trials.completed_impostors
    threshold = non_mated_distances[int(TARGET_FMR * len(non_mated_distances))]
    is_non_match = mated_pairs.distance >= threshold
    index_pairs = zip(mated_pairs.first[is_non_match], mated_pairs.second[is_non_match], strict=True)
    names = [" with ".join(_format_image_name(evaluation.samples[index]) for index in pair) for pair in index_pairs]
    return f"False non-matches in {dataset_name} at FMR 1e-4: {'; '.join(names) or 'none'}."


def _compare_precisions(reference: Evaluation, reduced: Evaluation) -> list[str]:
    """Return the cells that compare the same images segmented in float32 (`reference`) and in reduced precision."""
    comparisons = [
        keras_iris.compare(first, second)
        for first, second in zip(reference.templates, reduced.templates, strict=True)
        if isinstance(first, Template) and isinstance(second, Template)
    ]
    same_image_distances = [comparison.distance for comparison in comparisons]
    distance_changes = np.abs(reference.distances - reduced.distances)
    values = np.median(same_image_distances), max(same_image_distances), *np.nanquantile(distance_changes, [0.5, 0.999])
    return [
        f"{sum(map(bool, comparisons))} of {len(reference.samples)}",
        *(f"{value:.4f}" for value in values),
        format_percentage(reduced.summary.eer.value),
        format_rate_counts(reduced.summary.generalized_fnmr_at_fmr[TARGET_FMR]),
    ]


def _describe_label_agreement(samples: Sequence[Sample]) -> str:
    """Return a note on the IoU between the separately labelled masks of IIT Delhi's duplicate images."""
    samples_by_pixels = defaultdict(list)
    for sample in samples:
        samples_by_pixels[keras_iris.read_image(sample.path).tobytes()].append(sample)
    pairs = [pair for duplicates in samples_by_pixels.values() for pair in combinations(duplicates, 2)]
    mask_pairs = [[np.asarray(sample.labels().mask) for sample in pair] for pair in pairs]
    ious = [100 * (first & second).sum() / (first | second).sum() for first, second in mask_pairs]
    names = "; ".join(" and ".join(map(_format_image_name, pair)) for pair in pairs)
    return (
        f"IIT Delhi has {len(pairs)} pairs of identical images, whose two masks have a mean IoU of "
        f"{np.mean(ious):.2f}% ({min(ious):.2f}% to {max(ious):.2f}%): {names}."
    )


def main() -> None:
    """Evaluate the test splits, and write benchmarks/accuracy.md."""
    datasets = {name: open_datasets(name)[0] for name in NEAR_INFRARED_DATASET_NAMES}
    splits = {name: dataset.split("test") for name, dataset in datasets.items()}
    encoder = keras_iris.load_encoder()
    float32_segmenter = load_segmenter(precision="float32", parallel=True)
    reduced_segmenter = load_segmenter(precision="auto", parallel=True)
    reference = {name: evaluate_all_pairs(samples, encoder, float32_segmenter) for name, samples in splits.items()}
    reduced = {name: evaluate_all_pairs(samples, encoder, reduced_segmenter) for name, samples in splits.items()}

    precision_headers = [
        "Data set",
        "Match their\nfloat32 template",
        "Distance to it,\nmedian",
        "Maximum",
        "Change in a pair's\ndistance, median",
        "99.9th\npercentile",
        "Generalized\nEER",
        "False non-matches\nat FMR 1e-4",
    ]
    precision_rows = [[name, *_compare_precisions(reference[name], reduced[name])] for name in datasets]
    tables = [
        _build_open_iris_table(reference),
        Table(f"Segmented in {reduced_segmenter.precision}, against float32", precision_headers, precision_rows, 1),
    ]
    notes = [
        f"All pairs of each test split. {GENERALIZED_RATES_NOTE} Intervals are 95% confidence intervals from a "
        "bootstrap over subjects. The pooled one is a Wilson interval, which assumes independent pairs and so is too "
        "narrow.",
        "The results of open-iris 1.11.2 are quoted from an earlier run on the same splits, not measured by this "
        "script. Ground-truth masks replaced its network, its quality checks were disabled, and images were upsampled "
        "1.5 times.",
        *(_describe_false_non_matches(name, reference[name]) for name in OPEN_IRIS_RESULTS),
        _describe_label_agreement(datasets["iitd"].samples),
    ]
    write_report("accuracy", f"Accuracy of {encoder.name}", tables, notes, ["openvino", "numpy"])


if __name__ == "__main__":
    main()
