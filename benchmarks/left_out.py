"""Error rates on a capture device that neither the segmenter nor the encoder was trained or calibrated on.

    keras-iris train segmenter casia-interval iitd rendered --steps 6000 --out segmenter
    keras-iris train encoder casia-interval iitd --init gabor-bank --segmenter segmenter \
        --skip 042 --skip 134 --skip 176 --skip 183 --out encoder
    python benchmarks/left_out.py --segmenter segmenter --encoder encoder
"""

import json
from pathlib import Path
from typing import Annotated

import typer
from accuracy import (
    ERROR_RATE_HEADERS,
    GENERALIZED_RATES_NOTE,
    evaluate_all_pairs,
    format_error_rates,
    format_rate_counts,
)
from timing import write_report

import keras_iris
from keras_iris.datasets import open_datasets
from keras_iris.evaluation.recognition import Evaluation
from keras_iris.evaluation.tables import Table
from keras_iris.segmentation.segmenter import load_segmenter

HELD_OUT_DATASET = "casia-lamp"


def _format_row(split: str, evaluation: Evaluation) -> list[str]:
    operating_point = evaluation.summary.at_thresholds[0]
    error_counts = map(format_rate_counts, (operating_point.generalized_fnmr, operating_point.fmr))
    return [split, *format_error_rates(evaluation), *error_counts]


def main(
    segmenter: Annotated[Path, typer.Option(help=f"A segmenter trained without {HELD_OUT_DATASET}.")],
    encoder: Annotated[Path, typer.Option(help=f"An encoder trained and calibrated without {HELD_OUT_DATASET}.")],
) -> None:
    """Evaluate the val and test splits of the held-out data set, and write benchmarks/left_out.md."""
    network = load_segmenter(segmenter, precision="float32", parallel=True)
    loaded_encoder = keras_iris.load_encoder(encoder)
    if not loaded_encoder.refiner:
        raise ValueError(f"`encoder` must have a refiner. Received: encoder={encoder}")
    refiner_training = json.loads(loaded_encoder.refiner.training)
    if refiner_training["init"] or network.training["init"]:
        raise ValueError(
            "`segmenter` and the refiner of `encoder` must not be initialized from trained models. "
            f"Received: segmenter={segmenter}, encoder={encoder}"
        )
    segmenter_datasets = list(network.training["data"])
    refiner_datasets = [name for name, _ in refiner_training["images"]]
    if HELD_OUT_DATASET in segmenter_datasets + refiner_datasets:
        raise ValueError(
            f"`segmenter` and the refiner of `encoder` must be trained without {HELD_OUT_DATASET}. "
            f"Received: segmenter trained on {segmenter_datasets}, refiner trained on {refiner_datasets}"
        )

    (dataset,) = open_datasets(HELD_OUT_DATASET)
    rows = [
        _format_row(split, evaluate_all_pairs(dataset.split(split), loaded_encoder, network))
        for split in ("val", "test")
    ]
    headers = [
        "Split",
        *ERROR_RATE_HEADERS,
        "False non-matches at\nthe default threshold",
        "False matches at\nthe default threshold",
    ]
    notes = [
        f"All pairs of each split. {GENERALIZED_RATES_NOTE} Intervals are 95% confidence intervals from a bootstrap "
        "over subjects.",
        f"These are not the pretrained models: a segmenter trained for {network.training['recipe']['steps']:,} steps "
        f"on {', '.join(segmenter_datasets)}; and a refiner trained for {refiner_training['recipe']['steps']:,} steps, "
        f"and calibrated, on {', '.join(refiner_datasets)}. The default threshold is from that calibration. The "
        f"configuration is that of the pretrained models, which was selected using {HELD_OUT_DATASET}'s train and val "
        "splits.",
    ]
    table = Table(f"{HELD_OUT_DATASET}, in float32", headers, rows, 1)
    write_report("left_out", "A capture device held out from training", [table], notes, ["openvino", "numpy"])


if __name__ == "__main__":
    typer.run(main)
