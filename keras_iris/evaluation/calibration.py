"""Calibration of an encoder's decision thresholds on labelled data sets."""

from collections.abc import Iterable, Sequence

from msgspec.structs import replace

from keras_iris.datasets import Sample
from keras_iris.encoding.encoder import Encoder, load_encoder
from keras_iris.encoding.template import Template
from keras_iris.errors import CaptureError
from keras_iris.evaluation.error_rates import Trials
from keras_iris.matching.comparison import compare_pairs
from keras_iris.matching.thresholds import fit_calibration


def calibrate_encoder(
    encoder: Encoder,
    datasets: Iterable[tuple[str, Sequence[Sample], Iterable[Template | CaptureError]]],
    *,
    progress: bool = False,
) -> Encoder:
    """Calibrate an encoder's thresholds, so that each one meets its false-match rate on every data set.

    Args:
        encoder: The encoder that computed the templates.
        datasets: Each data set's name, its samples, and their templates in the same order.
        progress: Whether to show a progress bar while the pairs are compared.

    Returns:
        A copy of `encoder` with the new calibration.

    Raises:
        ValueError: If a data set lacks genuine pairs, or has too few impostor pairs.
    """
    impostors = []
    descriptions = []
    for name, samples, templates in datasets:
        distances = compare_pairs(templates, progress=progress)
        trials = Trials(distances, [(sample.subject, sample.side) for sample in samples])
        impostors.append(trials.completed_impostors)  # Failed comparisons would raise the thresholds.
        descriptions.append(f"{name}: {len(trials.completed_impostors):,} pairs")
    calibration = fit_calibration(impostors, encoder.config_hash, "; ".join(descriptions))
    return load_encoder(replace(encoder, calibration=calibration))
