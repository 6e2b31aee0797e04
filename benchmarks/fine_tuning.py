"""The effect of fine-tuning the pretrained segmenter on a few labelled images from a camera rotated by 90°."""

import tempfile
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from timing import measure_process, write_report

from keras_iris.datasets import Sample, open_datasets, write_manifest
from keras_iris.evaluation.predictions import predict_segmentation
from keras_iris.evaluation.scoring import score_prediction
from keras_iris.evaluation.segmentation import compute_mask_scores
from keras_iris.evaluation.tables import Table
from keras_iris.images import read_image, write_image
from keras_iris.segmentation.segmenter import load_segmenter
from keras_iris.utils.parallel import map_in_threads

DATASET_NAME = "iitd"
TRAINING_IMAGE_COUNT = 20
TRAINING_OPTIONS = "--init", "light", "--steps", "200", "--rate", "2e-4", "--synthetic", "0"


def _write_rotated_samples(samples: Sequence[Sample], output_directory: Path) -> list[Sample]:
    """Write each image and its mask rotated by 90°, and return the new samples."""
    output_directory.mkdir()
    rotated_samples = []
    for index, sample in enumerate(samples):
        image_path = output_directory / f"{index}.png"
        mask_path = output_directory / f"{index}-mask.png"
        write_image(image_path, np.rot90(read_image(sample.path)))
        write_image(mask_path, np.rot90(np.asarray(sample.labels().mask)))
        rotated_samples.append(Sample(image_path, mask=mask_path))
    return rotated_samples


def _measure_mean_iou(segmenter: str | Path, samples: Sequence[Sample]) -> list[str]:
    """Return the cells for the mean IoU and for the number of images that give no mask."""
    network = load_segmenter(segmenter, precision="float32", parallel=True)
    pixel_counts = map_in_threads(
        lambda sample: score_prediction(sample, predict_segmentation(network, sample.path))[0], samples
    )
    scores = compute_mask_scores([counts for counts in pixel_counts if counts is not None])
    return [f"{100 * scores.miou:.2f}%", f"{scores.failures} of {scores.images}"]


def main() -> None:
    """Fine-tune and score the segmenter, and write benchmarks/fine_tuning.md."""
    dataset = open_datasets(DATASET_NAME)[0]
    train_split = dataset.split("train")
    stride = len(train_split) // TRAINING_IMAGE_COUNT
    training_samples = train_split[::stride][:TRAINING_IMAGE_COUNT]
    original_samples = dataset.split("val")
    with tempfile.TemporaryDirectory() as directory:
        manifest_path = Path(directory, "train.csv")
        model_directory = Path(directory, "fine-tuned")
        rotated_samples = _write_rotated_samples(original_samples, Path(directory, "val"))
        write_manifest(manifest_path, _write_rotated_samples(training_samples, Path(directory, "train")))
        arguments = ["train", "segmenter", manifest_path, *TRAINING_OPTIONS, "--out", model_directory]
        measure_process("-m", "keras_iris", *arguments)
        segmenters: dict[str, str | Path] = {
            "light": "light",
            f"Fine-tuned on {TRAINING_IMAGE_COUNT} rotated images": model_directory,
        }
        rows = [
            [name, *_measure_mean_iou(segmenter, rotated_samples), *_measure_mean_iou(segmenter, original_samples)]
            for name, segmenter in segmenters.items()
        ]
    headers = ["Segmenter", "Rotated: mean IoU", "No mask", "Unrotated: mean IoU", "No mask"]
    notes = [
        f"One run of keras-iris train segmenter {' '.join(TRAINING_OPTIONS)}, on masks of the train split. The light "
        "segmenter was pretrained on that split without rotation, so only the orientation is new to it."
    ]
    table = Table(f"The val split of {DATASET_NAME}, rotated by 90° and unrotated", headers, rows, label_column_count=1)
    write_report("fine_tuning", "Fine-tuning the segmenter", [table], notes, ["keras", "tensorflow", "openvino"])


if __name__ == "__main__":
    main()
