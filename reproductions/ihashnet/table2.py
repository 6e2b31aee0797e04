"""IHashNet, Table 2: the data sets, and their partition into gallery and queries.

Methods: the bundled segmenter, to count the images that fail.
Command: python reproductions/ihashnet/table2.py
Cost: the first of IHashNet's scripts segments every image, which takes minutes on a CPU; the others use its cache.
Expected: figures/ihashnet/table2.md. About 40% of the images are in the gallery.
"""

from keras_iris.cli.shell import run_app
from keras_iris.evaluation.tables import Table
from keras_iris.experiments.ihashnet.data import ProtocolDataset
from keras_iris.experiments.ihashnet.report import IHashNetExperiment, create_app
from keras_iris.experiments.ihashnet.trials import PROTOCOL_NOTES

TITLE = "Table 2. Data"
NOTE = (
    "The whole of CASIA-Iris-Lamp has 411 subjects. The paper's fourth set, IITK, is not public. Each eye stores at "
    "least one image; one with a single image has no query."
)


def count_images(data: ProtocolDataset) -> dict[str, str | int]:
    """Return the row of `data`. The keys are also the headings."""
    return {
        "data": data.name,
        "subjects": len({sample.subject for sample in data.samples}),
        "eyes": len(set(data.instance_labels)),
        "images": len(data.samples),
        "failed": int((~data.is_encoded).sum()),
        "stored": int(data.is_gallery.sum()),
        "slice": int(data.is_validation.sum()),
        "queries": int((~data.is_gallery).sum()),
        "unseen_queries": int((~data.is_gallery & (data.splits == "test")).sum()),
    }


def write_table(experiment: IHashNetExperiment) -> None:
    """Print the table, and write its files."""
    rows = [count_images(data) for data in experiment.datasets]
    headers = [key.replace("_", " ").capitalize() for key in rows[0]]
    lines = [[x if isinstance(x, str) else f"{x:,}" for x in row.values()] for row in rows]
    panel = Table("Measured", headers, lines, 1, key="counts")
    experiment.write_table(2, TITLE, {"measured": rows}, [panel], [*PROTOCOL_NOTES, NOTE])


if __name__ == "__main__":
    run_app(create_app(TITLE, write_table))
