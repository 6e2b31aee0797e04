"""Error rates on degraded val images, and false matches when every image has the same pattern."""

import tempfile
from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Annotated

import numpy as np
import typer
from conditions import DEGRADATIONS, SHARED_PATTERNS, Condition
from near_infrared import IITD_DUPLICATE_SUBJECTS, open_near_infrared_datasets, select_validation_samples
from timing import write_report

import keras_iris
from keras_iris import CaptureError, Encoder, Template
from keras_iris.datasets import Sample
from keras_iris.encoding.encoder import DEFAULT_ENCODER
from keras_iris.evaluation.intervals import Estimate
from keras_iris.evaluation.recognition import Evaluation, format_percentage
from keras_iris.evaluation.tables import Table
from keras_iris.images import convert_to_grey
from keras_iris.pipeline import choose_eye
from keras_iris.segmentation.segmenter import load_segmenter, segment_image
from keras_iris.utils.parallel import map_in_threads
from keras_iris.utils.progress import track_progress

SHARED_PATTERN_IMAGE_STRIDE = 2

type ConditionResults = dict[str, list[Evaluation]]  # for each condition's name, one evaluation per encoder


def _encode_under_condition(
    encoders: Sequence[Encoder], condition: Condition, job: tuple[int, np.ndarray, float]
) -> list[Template | CaptureError]:
    """Apply `condition` to the job's image, segment it once, and return one result per encoder."""
    seed, image, iris_radius = job
    image = condition(image, iris_radius, np.random.default_rng(seed))
    results: list[Template | CaptureError] = [CaptureError("rejected")] * len(encoders)
    with suppress(CaptureError):
        eye = choose_eye(segment_image(load_segmenter(parallel=True), image), "")
        for index, encoder in enumerate(encoders):
            results[index] = keras_iris.encode(image, eye, encoder=encoder)
    return results


def _measure_iris_radii(images: Sequence[np.ndarray]) -> np.ndarray:
    """Return each image's iris radius in pixels, or the median radius where segmentation fails."""
    radii = [
        np.nan if isinstance(result, CaptureError) else result[0].iris.radius
        for result in keras_iris.segment_all(images)
    ]
    return np.nan_to_num(radii, nan=np.nanmedian(radii))


def _evaluate_conditions(samples: Sequence[Sample], encoders: Sequence[Encoder]) -> ConditionResults:
    images = [convert_to_grey(keras_iris.read_image(sample.path)) for sample in samples]
    jobs = list(zip(range(len(images)), images, _measure_iris_radii(images), strict=True))
    evaluations = {}
    for name, condition in track_progress((DEGRADATIONS | SHARED_PATTERNS).items(), "Conditions"):
        stride = SHARED_PATTERN_IMAGE_STRIDE if name in SHARED_PATTERNS else 1
        results_by_image = map_in_threads(partial(_encode_under_condition, encoders, condition), jobs[::stride])
        results_by_encoder = zip(*results_by_image, strict=True)
        evaluations[name] = [
            Evaluation(samples[::stride], results, encoder)
            for results, encoder in zip(results_by_encoder, encoders, strict=True)
        ]
    return evaluations


def _format_pooled_counts(rates: Sequence[Estimate]) -> str:
    return f"{sum(rate.count or 0 for rate in rates):,} of {sum(rate.total or 0 for rate in rates):,}"


def _format_row(condition_name: str, evaluations: Sequence[Evaluation]) -> list[str]:
    """Return the row of one condition and one encoder, from its evaluation on each data set."""
    operating_points = [evaluation.summary.at_thresholds[0] for evaluation in evaluations]
    return [
        condition_name,
        evaluations[0].encoder.name,
        *(format_percentage(evaluation.summary.eer.value) for evaluation in evaluations),
        _format_pooled_counts([evaluation.failed for evaluation in evaluations]),
        _format_pooled_counts([point.generalized_fnmr for point in operating_points]),
        _format_pooled_counts([point.fmr for point in operating_points]),
    ]


def _build_condition_table(
    title: str, condition_names: Iterable[str], results_by_dataset: dict[str, ConditionResults]
) -> Table:
    eer_headers = [f"Generalized EER,\n{name}" for name in results_by_dataset]
    headers = ["Images", "Encoder", *eer_headers, "Failures to\nacquire", "False\nnon-matches", "False matches"]
    rows = []
    for name in condition_names:
        evaluations_by_dataset = [results[name] for results in results_by_dataset.values()]
        rows += [_format_row(name, evaluations) for evaluations in zip(*evaluations_by_dataset, strict=True)]
    return Table(title, headers, rows)


def main(
    encoder: Annotated[
        list[str] | None, typer.Option(help="The encoders to evaluate, instead of the default one and gabor-bank.")
    ] = None,
) -> None:
    """Evaluate the val splits under each condition, and write benchmarks/robustness.md."""
    encoders = [keras_iris.load_encoder(name) for name in dict.fromkeys(encoder or [DEFAULT_ENCODER, "gabor-bank"])]
    with tempfile.TemporaryDirectory() as directory:
        results_by_dataset = {
            dataset.name: _evaluate_conditions(select_validation_samples(dataset), encoders)
            for dataset in open_near_infrared_datasets(Path(directory))
        }
    tables = [
        _build_condition_table("Degraded", DEGRADATIONS, results_by_dataset),
        _build_condition_table("With a shared pattern, every second image", SHARED_PATTERNS, results_by_dataset),
    ]
    notes = [
        "All pairs within each val split, with both images modified and then segmented. A failure to acquire counts as "
        "a non-match in all its pairs. Counts are summed over the data sets, at the default threshold, whose nominal "
        "FMR is 1e-5.",
        "No network was trained on these subjects, but their unmodified images, and for gabor-net the blurred ones, "
        "are in the calibration data of the thresholds. Training augmentation included most of these kinds of change.",
        f"IIT Delhi's subjects {', '.join(sorted(IITD_DUPLICATE_SUBJECTS))} are excluded: it also has their eyes under "
        "other subject IDs.",
    ]
    write_report("robustness", "Recognition on degraded images", tables, notes, ["openvino", "numpy"])


if __name__ == "__main__":
    typer.run(main)
