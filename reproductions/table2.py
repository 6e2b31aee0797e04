"""IrisParseNet, Table II: localization of the inner and outer circles.

Methods: RTV-L1, IrisParseNet with ASPP and with PSP, and the bundled Light.
Command: python reproductions/table2.py
Cost: committed scores are checked on 20 images a row, and no GPU is needed. --rerun all measures every image.
Expected: figures/table2.md. On casia-interval, the Hausdorff distance is 5.6 px for ASPP and 3.5 px for RTV-L1.
"""

from functools import partial

from keras_iris.cli.shell import run_app
from keras_iris.experiments.irisparsenet.image_scores import Measurement
from keras_iris.experiments.irisparsenet.methods import ASPP, PSP
from keras_iris.experiments.irisparsenet.paired import SUCCESS_NOTE
from keras_iris.experiments.irisparsenet.report import Column, create_table_app
from keras_iris.experiments.irisparsenet.segmentation_tables import TableSpec, measure_segmentation_table
from keras_iris.experiments.provenance import JsonObject


def get_runtimes(measurement: Measurement) -> JsonObject:
    """Return the seconds per image without the network, and in total."""
    network = measurement.network_seconds
    total = measurement.total_seconds
    return {"runtime": network and total and total - network, "overall_runtime": total}


TABLE = TableSpec(
    name="table2",
    title="Table II. Localization of the inner and outer circles",
    label_type="circles",
    methods=(ASPP, PSP),
    compared_measures=("overall", "success"),
    get_runtimes=get_runtimes,
    columns=(
        Column("inner", "Inner (px)", best="min"),
        Column("outer", "Outer (px)", best="min"),
        Column("overall", "Overall (px)", best="min"),
        Column("runtime", "Runtime (s)", digits=4, best="min"),
        Column("overall_runtime", "Total time (s)", digits=3, best="min"),
    ),
    detail_columns=(Column("success", "Success (%)", best="max"),),
    notes=(
        "Inner and Outer are mean Hausdorff distances between the filled circle found and the filled label.",
        "Failed images gave no circles. As in the paper, the means leave them out; the success curves in the JSON file "
        "(0 to 15 px) keep them.",
        "Runtime is all but the network, for one image; Total time adds the network. Published runtimes of networks "
        "are on a TITAN Xp GPU and an i7-6700.",
        "The paper's 6.08 for RTV-L1 on CASIA is quoted as printed; its inner and outer figures average 5.99.",
        SUCCESS_NOTE,
    ),
)

if __name__ == "__main__":
    run_app(create_table_app(TABLE.name, TABLE.title, partial(measure_segmentation_table, TABLE)))
