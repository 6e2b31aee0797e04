"""IrisParseNet, Table IV: recognition after each method's segmentation.

Methods: RTV-L1, IrisParseNet with ASPP and with PSP, and Light, each with the paper's log-Gabor code; and Light with
    the bundled encoders.
Command: python reproductions/table4.py
Cost: RTV-L1 and Light segment every image on a CPU; IrisParseNet's committed distances are checked on a sample.
Expected: figures/table4.md. On casia-interval, the EER is 0.0063 for ASPP and 0.0016 for RTV-L1.
"""

from collections.abc import Sequence

from keras_iris.cli.shell import run_app
from keras_iris.evaluation.recognition import format_percentage
from keras_iris.evaluation.tables import Report, Table
from keras_iris.experiments.irisparsenet.methods import MethodCatalog
from keras_iris.experiments.irisparsenet.recognition import measure_recognition_rows
from keras_iris.experiments.irisparsenet.report import (
    Column,
    build_models_panel,
    build_published_panel,
    create_table_app,
    describe_measurement,
    describe_networks,
    read_published,
)
from keras_iris.experiments.provenance import JsonObject
from keras_iris.experiments.tables import EMPTY_CELL, Row, format_cell, list_data_notes

TITLE = "Table IV. Iris recognition"
PUBLISHED_COLUMNS = Column("eer", "EER", best="min"), Column("di", "DI", best="max")
NOTES = [
    "All pairs of the images in Table III are compared. EER, missed and rank-1 are generalized: an image with no "
    "template is a non-match in all its pairs. Missed and false are the errors at the equal-error threshold. False "
    "matches, and the rates that set a threshold, are over the completed comparisons. Intervals are 95%, from "
    "resampling subjects.",
    "The paper's pipeline scores the plain Hamming distance of 1-D log-Gabor codes, with Masek's settings: the paper "
    "does not give its own. EER is a share, as published. DI is the decidability of the pairs that have a distance.",
]


def measure_table(methods: MethodCatalog) -> tuple[JsonObject, Report]:
    """Return the table's JSON content and its report."""
    rows, bundled_rows = measure_recognition_rows(methods)
    published = read_published("table4")
    notes = NOTES + [
        f"In {row['data']}, {' and '.join(x['eyes'])} are probably one eye under two names. They stay in the figures, "
        f"and make {x['false_matches']} of {row['encoder']['name']}'s false matches at the default threshold."
        for row in bundled_rows
        for x in row["suspected_label_errors"]
    ]
    published_panel = build_published_panel(PUBLISHED_COLUMNS, published, digits=4)
    panels = [_build_paper_panel(rows), published_panel, _build_bundled_panel(bundled_rows), build_models_panel(rows)]
    content = {"measured": rows, "shipped": bundled_rows, "published": published}
    return content, Report(TITLE, panels, notes + list_data_notes(rows), summary=describe_networks(rows))


def _format_error_counts(row: Row) -> list[str]:
    point = row["at_eer"]
    non_match_count = point["generalized_false_non_matches"]
    false_match_count = point["false_matches"]
    return [
        f"{non_match_count:,} of {row['genuine_pairs']:,}",
        f"{false_match_count:,} of {row['completed_impostor_pairs']:,}",
    ]


def _build_paper_panel(rows: Sequence[Row]) -> Table:
    headers = ["Data", "Method", "Part", "Images", "Failed", "Measured EER,\ngeneralized"]
    headers += ["Interval", "Missed", "False"]
    lines = [
        [
            *(str(row[key]) for key in ("data", "method", "part", "images", "failures")),
            format_cell(row["eer"], 4),
            " – ".join(format_cell(x, 4) for x in row["intervals"]["eer"]),
            *_format_error_counts(row),
            format_cell(row["decidability"], 2),
        ]
        for row in rows
    ]
    title = describe_measurement("Measured, with the paper's pipeline", rows)
    best = {5: "min", 9: "max"}
    return Table(
        title, [*headers, "Measured\nDI"], lines, label_column_count=3, key="measured", best=best, group_column=0
    )


def _build_bundled_panel(rows: Sequence[Row]) -> Table:
    headers = ["Data", "Encoder", "Images", "Failed", "Generalized\nEER", "Interval"]
    headers += ["Missed", "False", "DI", "Missed at\nFMR 1e-4", "Rank-1"]
    headers += ["Missed at the\ndefault threshold", "False\nthere", "Its stated\nrate allows"]
    lines = []
    for row in rows:
        decision = row["at_threshold"]
        lines.append(
            [
                row["data"],
                row["encoder"]["name"],
                str(row["images"]),
                str(row["failures"]),
                format_percentage(row["eer"]),
                " – ".join(map(format_percentage, row["intervals"]["eer"])),
                *_format_error_counts(row),
                format_cell(row["decidability"], 2),
                str(row["generalized_false_non_matches_at_fmr"].get("1e-04", EMPTY_CELL)),
                format_percentage(row["rank1"]),
                f"{decision['generalized_false_non_matches']:,} ({format_percentage(decision['generalized_fnmr'])})",
                str(decision["false_matches"]),
                format_cell(decision["stated_fmr"] * row["completed_impostor_pairs"], 1),
            ]
        )
    title = "Measured, with Light and the shipped encoders; not in the paper"
    best = {4: "min", 8: "max", 9: "min", 10: "max", 11: "min"}
    return Table(title, headers, lines, key="encoders", best=best, group_column=0, is_detail=True)


if __name__ == "__main__":
    run_app(create_table_app("table4", TITLE, measure_table))
