"""Roll compensation on the val splits: its effect on clean images, and the decisions on rotated mated pairs."""

from collections import Counter
from collections.abc import Sequence
from functools import cache
from itertools import batched, groupby

import cv2
import numpy as np
from timing import write_report

from keras_iris import CaptureError, Eye, Template, compare, encode, encode_all, load_encoder, read_image
from keras_iris.cli.shell import create_app, run_app
from keras_iris.datasets import Sample, open_datasets
from keras_iris.evaluation.recognition import Evaluation
from keras_iris.evaluation.tables import Table
from keras_iris.pipeline import map_eyes
from keras_iris.segmentation.segmenter import load_segmenter, map_captures

DATASET_NAMES = "casia-interval", "iitd", "casia-lamp", "ubiris"
ROLL_PAIRS_DEG = (0, 0), (0, 30), (-20, 20), (0, 40), (-30, 30), (0, -60), (0, 90), (0, 180)
PAIRS_PER_DATASET = 60
app = create_app()


def _encode_with_and_without_compensation(image: np.ndarray, eye: Eye) -> list[Template | CaptureError]:
    """Return the results with the roll estimated, and with a stated roll of 0."""
    return list(map_captures(lambda roll_deg: encode(image, eye, roll_deg=roll_deg), [None, 0]))


def _measure_clean_images(samples: Sequence[Sample]) -> list[str]:
    """Return the counts of images, rejections and shifts, then the errors without and with compensation."""
    results = map_eyes(_encode_with_and_without_compensation, samples, load_segmenter(parallel=True))
    pairs = [[result] * 2 if isinstance(result, CaptureError) else result for result in results]
    rejected_count = sum(
        isinstance(compensated, CaptureError) and isinstance(baseline, Template) for compensated, baseline in pairs
    )
    shifted_count = sum(isinstance(compensated, Template) and compensated.roll_deg != 0 for compensated, _ in pairs)
    cells = [f"{count:,}" for count in (len(samples), rejected_count, shifted_count)]
    compensated_results, baseline_results = zip(*pairs, strict=True)
    for templates in baseline_results, compensated_results:
        operating_point = Evaluation(samples, templates, load_encoder()).summary.at_thresholds[0]
        cells.append(f"{operating_point.fnmr.count:,} / {operating_point.fmr.count:,}")
    return cells


def _read_rotated_image(sample: Sample, roll_deg: int) -> np.ndarray:
    """Return the sample's image, rotated anticlockwise. An oblique rotation keeps the frame and reflects its edges."""
    image = read_image(sample.path)
    if roll_deg % 90 == 0:
        return np.rot90(image, roll_deg // 90)
    height, width = image.shape[:2]
    matrix = cv2.getRotationMatrix2D((width / 2, height / 2), roll_deg, 1)
    return cv2.warpAffine(image, matrix, (width, height), borderMode=cv2.BORDER_REFLECT)


@cache
def _encode_rotated_images(samples: tuple[Sample, ...], roll_deg: int) -> list[Template | CaptureError]:
    """Return the result of each sample's image, rotated by `roll_deg`."""
    return encode_all(_read_rotated_image(sample, roll_deg) for sample in samples)


def _select_mated_pairs(samples: Sequence[Sample]) -> list[tuple[Sample, ...]]:
    """Return `PAIRS_PER_DATASET` disjoint pairs of consecutive images of one eye, spread evenly over `samples`."""
    instances = groupby(samples, key=lambda sample: (sample.subject, sample.side))
    pairs = [pair for _, images in instances for pair in batched(images, 2, strict=False) if len(pair) == 2]
    return [pairs[index] for index in np.linspace(0, len(pairs) - 1, PAIRS_PER_DATASET, dtype=int)]


def _count_decisions(pairs: Sequence[tuple[Sample, ...]], rolls_deg: tuple[int, int]) -> str:
    """Return the counts of matches, rejections and non-matches among `pairs`, rotated by `rolls_deg`."""
    first_samples, second_samples = zip(*pairs, strict=True)
    first_results = _encode_rotated_images(first_samples, rolls_deg[0])
    second_results = _encode_rotated_images(second_samples, rolls_deg[1])
    decisions = Counter(
        compare(first, second).match if isinstance(first, Template) and isinstance(second, Template) else None
        for first, second in zip(first_results, second_results, strict=True)
    )
    return f"{decisions[True]} / {decisions[None]} / {decisions[False]}"


@app.command()
def main() -> None:
    """Measure the default encoder on the val splits, and write benchmarks/roll.md."""
    splits = {name: open_datasets(name)[0].split("val") for name in DATASET_NAMES}
    clean_rows = [[name, *_measure_clean_images(samples)] for name, samples in splits.items()]
    clean_headers = [
        "Data set",
        "Images",
        "Rejected for roll",
        "Shifted",
        "Errors with roll_deg=0",
        "Errors by default",
    ]
    mated_pairs = [_select_mated_pairs(samples) for samples in splits.values()]
    rotated_rows = [
        ["{}° and {}°".format(*rolls_deg), *(_count_decisions(pairs, rolls_deg) for pairs in mated_pairs)]
        for rolls_deg in ROLL_PAIRS_DEG
    ]
    tables = [
        Table("Clean images", clean_headers, clean_rows, 1),
        Table("Rotated mated pairs: match / rejected / non-match", ["Rotations", *DATASET_NAMES], rotated_rows, 1),
    ]
    notes = [
        "Errors are false non-matches / false matches among all pairs, at the default threshold.",
        "The roll estimator was not trained on UBIRIS or on any val image. Most UBIRIS pairs do not match even without "
        "rotation.",
    ]
    write_report("roll", "Roll compensation", tables, notes, ["openvino"])


if __name__ == "__main__":
    run_app(app)
