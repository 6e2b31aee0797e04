"""IrisParseNet, Table I: iris segmentation.

Methods: RTV-L1, an MFCN-style network, IrisParseNet with ASPP and with PSP, and the bundled Light.
Command: python reproductions/table1.py
Cost: committed scores are checked on 20 images a row, and no GPU is needed. --rerun all measures every image.
Expected: figures/table1.md. On casia-interval, mIOU is 93.8% for ASPP, 91.9% for RTV-L1 and 95.9% for Light.
"""

from functools import partial

from keras_iris.cli.shell import run_app
from keras_iris.experiments.irisparsenet.image_scores import Measurement
from keras_iris.experiments.irisparsenet.methods import ASPP, MFCN, PSP
from keras_iris.experiments.irisparsenet.report import Column, create_table_app
from keras_iris.experiments.irisparsenet.segmentation_tables import TableSpec, measure_segmentation_table
from keras_iris.experiments.provenance import JsonObject


def get_runtimes(measurement: Measurement) -> JsonObject:
    """Return the network's seconds per image, or the total if the method has no network."""
    return {"runtime": measurement.network_seconds or measurement.total_seconds}


TABLE = TableSpec(
    name="table1",
    title="Table I. Iris segmentation",
    label_type="masks",
    methods=(MFCN, ASPP, PSP),
    compared_measures=("e1", "f1_mean", "miou"),
    get_runtimes=get_runtimes,
    columns=(
        Column("e1", "E1 (%)", best="min"),
        Column("e2", "E2 (%)", best="min"),
        Column("f1_mean", "F1 μ (%)", best="max"),
        Column("f1_std", "F1 σ (%)", best="min"),
        Column("miou", "mIOU (%)", best="max"),
        Column("runtime", "Runtime (s)", digits=3, best="min"),
    ),
    detail_columns=(Column("e2_nice", "NICE.I E2 (%)", best="min"),),
    notes=(
        "E2 is the paper's: its errors are divided by all pixels, so it equals E1 / 2. NICE.I's E2 is the mean of the "
        "false-positive and false-negative rates.",
        "Failed images have no iris pixel right. As in the paper, F1 leaves them out; the other columns keep them.",
        "Runtime is for one image: the network's, or all of RTV-L1. Published runtimes of networks are on a TITAN Xp.",
        "MFCN-style follows the little that is published of MFCNs. Tan et al. and Haindl and Krupička are only quoted, "
        "as their sources do not give enough to rebuild them; --predictions takes their output.",
    ),
)

if __name__ == "__main__":
    run_app(create_table_app(TABLE.name, TABLE.title, partial(measure_segmentation_table, TABLE)))
