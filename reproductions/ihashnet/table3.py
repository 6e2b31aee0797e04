"""IHashNet, Table 3: recognition with real-valued features and with bar codes.

Methods: POFNet's embedding, and its bar codes of 512, 256 and 128 bits.
Command: python reproductions/ihashnet/table3.py
Cost: the first of IHashNet's scripts segments every image, which takes minutes on a CPU; the others use its cache.
Expected: figures/ihashnet/table3.md. On casia-interval, the EER is 0.30% for the embedding and 0.85% at 512 bits.
"""

from keras_iris.cli.shell import run_app
from keras_iris.experiments.ihashnet import recognition
from keras_iris.experiments.ihashnet.report import IHashNetExperiment, build_protocol_panels, create_app
from keras_iris.experiments.ihashnet.trials import PROTOCOL_NOTES
from keras_iris.experiments.provenance import JsonObject
from keras_iris.experiments.tables import Row
from keras_iris.training.encoder.pofnet_recipes import BITS

TITLE = "Table 3. Recognition with real-valued and binary features"


def write_table(experiment: IHashNetExperiment) -> None:
    """Print the table, and write its files."""
    rows: list[JsonObject] = []
    for trial in experiment.trials:
        real = recognition.measure_recognition(trial, recognition.compute_angular_distances)
        rows.append({**real, "features": "real", "eer_change": None})
        for bits in reversed(BITS):
            row = recognition.measure_recognition(trial, recognition.create_hamming_metric(bits))
            rows.append({**row, "features": f"{bits} bits", "eer_change": row["eer"] - real["eer"]})
    headers = ["Features", *recognition.HEADERS, "Binarizing moves\nthe EER (points)"]
    panels = build_protocol_panels("Measured", headers, rows, _format_row, recognition.BEST)
    experiment.write_table(
        3, TITLE, {"measured": rows}, panels, [*recognition.list_notes(experiment.datasets), *PROTOCOL_NOTES]
    )


def _format_row(row: Row) -> list[str]:
    change = "" if row["eer_change"] is None else f"{100 * row['eer_change']:+.2f}"
    return [row["features"], *recognition.format_cells(row), change]


if __name__ == "__main__":
    run_app(create_app(TITLE, write_table))
