"""IHashNet, Table 4: POFNet and other iris codes under one protocol.

Methods: POFNet's embedding and 512-bit bar code, and the encoders log-gabor and gabor-bank.
Command: python reproductions/ihashnet/table4.py
Cost: the first of IHashNet's scripts segments every image, which takes minutes on a CPU; the others use its cache.
Expected: figures/ihashnet/table4.md. POFNet's rows equal those of Table 3.
"""

from keras_iris.cli.shell import run_app
from keras_iris.experiments.ihashnet import recognition
from keras_iris.experiments.ihashnet.data import FILTER_BANKS
from keras_iris.experiments.ihashnet.report import IHashNetExperiment, build_protocol_panels, create_app
from keras_iris.experiments.ihashnet.trials import PROTOCOL_NOTES
from keras_iris.experiments.provenance import JsonObject
from keras_iris.experiments.tables import Row

TITLE = "Table 4. Recognition beside other codes"
METHODS = {
    "POFNet, real": recognition.compute_angular_distances,
    "POFNet, 512 bits": recognition.create_hamming_metric(512),
}
METHODS |= {bank: recognition.create_filter_bank_metric(bank) for bank in FILTER_BANKS}
NOTE = (
    "The method that the paper compares with is not rebuilt. In its place are this project's two banks of filters, "
    "which have 16 times the bits or more, masks, and a search over rotations. gabor-bank's settings were chosen on "
    "the train and val splits, which hold most of the seen subjects."
)


def write_table(experiment: IHashNetExperiment) -> None:
    """Print the table, and write its files."""
    rows: list[JsonObject] = [
        {**recognition.measure_recognition(trial, metric), "method": method}
        for trial in experiment.trials
        for method, metric in METHODS.items()
    ]
    panels = build_protocol_panels("Measured", ["Method", *recognition.HEADERS], rows, _format_row, recognition.BEST)
    experiment.write_table(
        4, TITLE, {"measured": rows}, panels, [NOTE, *recognition.list_notes(experiment.datasets), *PROTOCOL_NOTES]
    )


def _format_row(row: Row) -> list[str]:
    return [row["method"], *recognition.format_cells(row)]


if __name__ == "__main__":
    run_app(create_app(TITLE, write_table))
