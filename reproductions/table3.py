"""IrisParseNet, Table III: the data of the recognition experiment.

Methods: none; it counts subjects, eyes, images and pairs, after cropping faces with the Viola-Jones detector.
Command: python reproductions/table3.py
Cost: each image is read once, and no network runs.
Expected: figures/table3.md. The test split of casia-interval has 501 images and 1,589 mated pairs.
"""

from keras_iris.cli.shell import run_app
from keras_iris.evaluation.tables import Report, Table
from keras_iris.experiments.irisparsenet.methods import MethodCatalog
from keras_iris.experiments.irisparsenet.recognition_sets import (
    count_images_and_pairs,
    select_recognition_sets,
)
from keras_iris.experiments.irisparsenet.report import PUBLISHED_TITLE, create_table_app, read_published
from keras_iris.experiments.provenance import JsonObject
from keras_iris.experiments.tables import Row, format_cell, list_data_notes

TITLE = "Table III. Settings of the recognition experiment"
COUNTS = {"subjects": "Subjects", "classes": "Classes", "images": "Images"}
EXTRA_COUNTS = {
    "missing": "Unreadable or\nnot cropped",
    "genuine_pairs": "Genuine\npairs",
    "impostor_pairs": "Impostor\npairs",
}
NOTES = [
    "A class is one eye. Every pair of images is compared.",
    "Images of CASIA-Iris-Distance and MICHE-I are cropped to each eye by the Viola-Jones detector. An eye that it "
    "misses stays in the count, and fails in Table IV.",
]


def measure_table(methods: MethodCatalog) -> tuple[JsonObject, Report]:
    """Return the table's JSON content and its report."""
    recognition_sets, _ = select_recognition_sets(methods.options)
    rows: list[Row] = list(map(count_images_and_pairs, recognition_sets))
    published = read_published("table3")
    measured = Table(
        "Measured",
        ["Data", "Part", "Resolution", *(f"Measured\n{x}" for x in COUNTS.values()), *EXTRA_COUNTS.values()],
        [
            [row["data"], row["part"], row["resolution"], *(f"{row[key]:,}" for key in COUNTS | EXTRA_COUNTS)]
            for row in rows
        ],
        label_column_count=3,
        key="measured",
    )
    paper = Table(
        PUBLISHED_TITLE,
        ["Data", "Resolution", *(f"Published\n{x}" for x in COUNTS.values())],
        [[row["data"], row["resolution"], *(format_cell(row[key], 0) for key in COUNTS)] for row in published],
        key="published",
    )
    content = {"measured": rows, "published": published}
    return content, Report(TITLE, [measured, paper], NOTES + list_data_notes(rows))


if __name__ == "__main__":
    run_app(create_table_app("table3", TITLE, measure_table))
