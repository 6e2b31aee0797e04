"""IrisParseNet, Figures 1, 3, 7, 8 and 10 to 15, and the ROC curves of Table IV.

Methods: those of Tables II, IV, V and VI.
Command: python reproductions/figures.py
Cost: that of those tables, whose cached scores it reuses.
Expected: figures/figures.json. Eleven figures are beside it, as .png and .pdf.
"""

from collections.abc import Callable
from contextlib import suppress

import table5
import table6
from matplotlib.figure import Figure

from keras_iris.cli.shell import run_app
from keras_iris.experiments.figures import publish_figures
from keras_iris.experiments.irisparsenet import illustrations, plots
from keras_iris.experiments.irisparsenet.experiment import read_prediction_files
from keras_iris.experiments.irisparsenet.methods import (
    ASPP,
    MASK_UNUSED,
    NO_ATTENTION,
    ONLY_LOCALIZATION,
    PSP,
    RTV,
    MethodCatalog,
)
from keras_iris.experiments.irisparsenet.recognition import measure_recognition_rows
from keras_iris.experiments.irisparsenet.report import create_app
from keras_iris.experiments.irisparsenet.success_curves import measure_success_curves
from keras_iris.experiments.options import SYNTHETIC, NoSuitableDataError, Options
from keras_iris.experiments.provenance import JsonObject
from keras_iris.segmentation.segmenter import load_segmenter
from keras_iris.utils.progress import console

SAVED_KEYS = "subject", "method", "data", "paper_data", "model", "inner_success", "outer_success", "roc"


def write_figures(options: Options) -> None:
    """Measure the curves, and write the figures and figures.json."""
    methods = MethodCatalog(options)
    attention_methods = methods.select_equal_budget(table5.TABLE.variants)
    joint_methods = methods.select_equal_budget(table6.TABLE.variants)
    groups = {  # by the number of the inner circle's figure
        10: ("baselines", methods, [RTV, ASPP, PSP, *methods.extra_names, *read_prediction_files(options)]),
        12: ("attention", attention_methods, [ASPP, PSP, NO_ATTENTION]),
        14: ("joint-training", joint_methods, [ASPP, MASK_UNUSED, ONLY_LOCALIZATION]),
    }
    success_rows = _measure_or_skip(
        lambda: [row for group in groups.values() for row in measure_success_curves(*group)],
        "No set has labelled circles, so Figures 10 to 15 are left out.",
    )
    roc_rows = _measure_or_skip(
        lambda: measure_recognition_rows(methods)[0], "No set has subjects to compare, so the ROC curves are left out."
    )
    network = load_segmenter("irisparsenet-aspp", precision="float32")

    def draw_figures() -> dict[str, Figure]:
        figures = illustrations.draw_figures(network)
        for first_number, (topic, _, names) in groups.items() if success_rows else ():
            rows = [row for row in success_rows if row["subject"] == topic]
            for number, boundary in enumerate(("inner", "outer"), first_number):
                figures[f"figure{number}-{boundary}-{topic}"] = plots.plot_success_curves(rows, names, boundary)
        if roc_rows:
            figures["table4-roc"] = plots.plot_roc_curves(roc_rows)
        return figures

    curves = {"success": success_rows, "roc": roc_rows}
    result = {name: [{key: x[key] for key in SAVED_KEYS if key in x} for x in rows] for name, rows in curves.items()}
    directory = options.get_output_directory(all(row["data"] != SYNTHETIC for row in (*success_rows, *roc_rows)))
    publish_figures(directory, draw_figures, result, options.describe_inputs(), {*methods.input_paths, network.path})


def _measure_or_skip(measure: Callable[[], list[JsonObject]], skip_message: str) -> list[JsonObject]:
    with suppress(NoSuitableDataError):
        if rows := measure():
            return rows
    console.print(skip_message)
    return []


if __name__ == "__main__":
    run_app(create_app("Figures 1, 3, 7, 8 and 10 to 15, and the ROC curves of Table IV", write_figures))
