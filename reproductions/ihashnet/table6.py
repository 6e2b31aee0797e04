"""IHashNet, Table 6: nearest-neighbour search of the same bar codes with every index.

Methods: each of `keras_iris.index.METHODS` that is installed.
Command: python reproductions/ihashnet/table6.py
Cost: the first of IHashNet's scripts segments every image, which takes minutes on a CPU; the others use its cache.
Expected: figures/ihashnet/table6.md. Every exact index has a recall of 100%.
"""

from functools import partial
from importlib.util import find_spec

from keras_iris import index
from keras_iris.cli.shell import run_app
from keras_iris.experiments.ihashnet import retrieval
from keras_iris.experiments.ihashnet.report import IHashNetExperiment, build_protocol_panels, create_app
from keras_iris.experiments.ihashnet.trials import PROTOCOL_NOTES
from keras_iris.experiments.tables import Row

TITLE = "Table 6. Indexes compared"
NOTES = [
    "Each index has its default settings, and returns a query's nearest 512-bit code, so the hit rate is rank-1. "
    "Recall is the share of queries whose true nearest code it returns.",
    "The paper's table quotes other papers, with other data and protocols. These rows share both. At these sizes the "
    "time is mostly overhead; benchmarks/indexes.md has up to ten million codes.",
]


def write_table(experiment: IHashNetExperiment) -> None:
    """Print the table, and write its files."""
    methods = [name for name in index.METHODS if find_spec("faiss") or not name.startswith("faiss")]
    rows = []
    for trial in experiment.trials:
        for method in methods:
            build_index = partial(index.build, method=method)
            metrics = retrieval.measure_search(trial.test, build_index, retrieval.BITS, is_reported=True, k=1)
            rows.append({**trial.identifiers, "method": method, **metrics})
    headers = ["Index", "Exact", *retrieval.HEADERS, "Recall (%)"]
    panels = build_protocol_panels("Measured", headers, rows, _format_row, retrieval.BEST | {"Recall (%)": "max"}, 3)
    faiss_notes = ["faiss is not installed, so its indexes are left out."] if len(methods) < len(index.METHODS) else []
    experiment.write_table(
        6, TITLE, {"measured": rows}, panels, [*NOTES, *faiss_notes, retrieval.NOTE, *PROTOCOL_NOTES]
    )


def _format_row(row: Row) -> list[str]:
    return [row["method"], "yes" if row["exact"] else "no", *retrieval.format_cells(row), f"{100 * row['recall']:.1f}"]


if __name__ == "__main__":
    run_app(create_app(TITLE, write_table))
