"""False matches and false non-matches when all images share a pattern, with and without the quality checks."""

import tempfile
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path

import numpy as np
from held_out_patterns import HELD_OUT_PATTERNS, Pattern
from near_infrared import open_near_infrared_datasets, select_validation_samples
from scipy.spatial.distance import pdist
from timing import write_report

import keras_iris
from keras_iris import CaptureError, Template
from keras_iris.datasets import Sample
from keras_iris.encoding.extraction import compute_template
from keras_iris.encoding.normalization import normalize_iris
from keras_iris.evaluation.intervals import encode_labels
from keras_iris.evaluation.tables import Table
from keras_iris.images import convert_to_grey
from keras_iris.matching.thresholds import VERIFY_FMR
from keras_iris.segmentation.segmenter import load_segmenter, segment_image
from keras_iris.utils.parallel import map_in_threads
from keras_iris.utils.progress import track_progress

PATTERN_IMAGE_STRIDE = 4  # Without a pattern, every image is used.
COUNT_HEADERS = ["Rejected images", "False matches", "Mated pairs\nthat match", "False\nnon-matches"]


def _encode_sample(pattern: Pattern | None, sample: Sample) -> list[Template | CaptureError]:
    """Return the result without the quality checks, and the result by default."""
    results: list[Template | CaptureError] = [CaptureError("rejected")] * 2
    network = load_segmenter(parallel=True)
    image = convert_to_grey(keras_iris.read_image(sample.path))
    with suppress(CaptureError):
        if pattern:
            pixels = pattern(image.astype(np.float32), segment_image(network, image)[0])
            image = np.clip(np.rint(pixels), 0, 255).astype(np.uint8)
        eye = segment_image(network, image)[0]
        results[0] = compute_template(normalize_iris(image, eye, keras_iris.load_encoder()))
        results[1] = keras_iris.encode(image, eye)
    return results


def _count_outcomes(samples: Sequence[Sample], results: Sequence[Template | CaptureError]) -> list[int]:
    """Count images, rejections, compared non-mated pairs, false matches, mated pairs, matches and non-matches."""
    pair_distances = keras_iris.compare_pairs(results)
    instance_labels = encode_labels([(sample.subject, sample.side) for sample in samples])
    is_mated = pdist(instance_labels[:, None]) == 0
    is_compared = ~np.isnan(pair_distances)
    is_match = pair_distances < keras_iris.load_encoder().threshold(VERIFY_FMR).distance
    pair_masks = [
        ~is_mated & is_compared,
        ~is_mated & is_match,
        is_mated,
        is_mated & is_match,
        is_mated & is_compared & ~is_match,
    ]
    rejected_count = sum(isinstance(result, CaptureError) for result in results)
    return [len(results), rejected_count, *(int(mask.sum()) for mask in pair_masks)]


def _measure_pattern(name: str, pattern: Pattern | None, datasets: Sequence[Sequence[Sample]]) -> list[list[str]]:
    """Return the table's two rows for one pattern."""
    totals = np.zeros((2, 7), int)
    stride = PATTERN_IMAGE_STRIDE if pattern else 1
    for all_samples in datasets:
        samples = all_samples[::stride]
        results_by_setting = zip(*map_in_threads(partial(_encode_sample, pattern), samples), strict=True)
        totals += [_count_outcomes(samples, results) for results in results_by_setting]
    rows = []
    for checks, counts in zip(("Off", "Default"), totals.tolist(), strict=True):
        images, rejected, non_mated, false_matches, mated, matches, non_matches = counts
        fractions = (rejected, images), (false_matches, non_mated), (matches, mated)
        rows.append([name, checks, *(f"{count:,} of {total:,}" for count, total in fractions), f"{non_matches:,}"])
    return rows


def main() -> None:
    """Evaluate the val splits with each held-out pattern, and write benchmarks/shared_patterns.md."""
    with tempfile.TemporaryDirectory() as directory:
        datasets = [select_validation_samples(dataset) for dataset in open_near_infrared_datasets(Path(directory))]
        patterns = {"None": None} | HELD_OUT_PATTERNS
        rows = [
            row
            for name in track_progress(patterns, "Patterns")
            for row in _measure_pattern(name, patterns[name], datasets)
        ]
    notes = [
        "All pairs within each near-infrared val split, summed; with a pattern, of every "
        f"{PATTERN_IMAGE_STRIDE}th image. Images are segmented after the pattern is added. Decisions are at the "
        "default threshold, whose nominal FMR is 1e-5.",
        "False matches and false non-matches are among the pairs that were compared. Off is the encoder alone, "
        "without the quality checks and roll compensation.",
        "The patterns are in held_out_patterns.py. Neither the overlay detector nor its thresholds were tuned on them.",
    ]
    table = Table("Shared patterns", ["Pattern", "Checks", *COUNT_HEADERS], rows, 2)
    write_report("shared_patterns", "Different eyes with a shared pattern", [table], notes, ["openvino", "numpy"])


if __name__ == "__main__":
    main()
