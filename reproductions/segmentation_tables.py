"""What Tables I and II share: each method scored against the labels, with the published figures apart."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import Any

import experiment
import script
from experiment import Result, TableSpec
from report import NONE, PAPER, cell, context, data_notes, models_panel, read_published

from keras_iris.evaluation.tables import Panel, Report


def main(spec: TableSpec) -> None:
    script.main(spec.name, spec.title, partial(measure, spec))


def measure(spec: TableSpec, options: script.Options) -> tuple[dict[str, Any], Report]:
    split = options.split or "test"
    datasets = experiment.choose_datasets(options.datasets, split, options.runs)
    if options.profile == "smoke":
        datasets = [experiment.shortened(x) for x in datasets]
    scored = [(x, samples) for x in datasets if (samples := experiment.scored_samples(x, split, spec.labels))]
    if not scored:
        names = ", ".join(x.name for x in datasets)
        raise ValueError(f"no image in the {split} split of {names} has {spec.labels}; try --dataset synthetic")

    results = []
    for method, segments in options.given.items():
        rows = [r for x in scored for r in experiment.measure_segments(method, segments, *x, spec.labels)]
        if not rows:
            raise ValueError(f"{method} has no {spec.labels} for any image of the {split} split")
        results += rows
    for data, samples in scored:
        sources = (data,) if options.profile == "paper" else tuple(datasets)  # The paper trains one model for each set.
        results += [experiment.measure_network(m, x, data, samples) for m, x in options.networks(sources).items()]
    results.sort(key=lambda result: (result.dataset.name, result.model is None))
    record = record_of(spec, results, split)
    return record, report_of(spec, record)


def record_of(spec: TableSpec, results: Sequence[Result], split: str) -> dict[str, Any]:
    """Everything that the table shows, as it is saved in the JSON file."""
    measured = []
    for result in results:
        figures = {k: None if x != x else x for k, x in (spec.figures(result.scores) or {}).items()}  # NaN: no value
        names = {"method": result.method, "data": result.dataset.name, "paper_data": result.dataset.paper_name}
        measured.append(names | figures | {"model": result.model})
    return (
        {"title": spec.title, "split": split}
        | context()
        | {"measured": measured, "published": read_published(spec.name)}
    )


def report_of(spec: TableSpec, record: dict[str, Any]) -> Report:
    rows = record["measured"]
    quoted = [column for column in spec.columns if column.key in record["published"][0]]
    published = {(row["method"], row["data"]): [cell(row[c.key]) for c in quoted] for row in record["published"]}
    published_headers = [f"Published\n{column.header}" for column in quoted]
    beside = any(row["paper_data"] for row in rows)  # Only the paper's own sets can share a row with its figures.

    measured = Panel(
        f"Measured on the {record['split']} split",
        ["Method", "Data", "Images", "Failed", *(f"Measured\n{c.header}" for c in spec.columns), "Size\n(MB)"]
        + published_headers * beside,
        [
            [row["method"], row["data"], str(row["images"]), str(row["failures"])]
            + [cell(row[column.key], column.digits) for column in spec.columns]
            + [cell(row["model"] and row["model"]["bytes"] / 1e6, 1)]
            + published.get((row["method"], row["paper_data"]), [NONE] * len(quoted)) * beside
            for row in rows
        ],
    )
    paper = Panel(
        PAPER,
        ["Method", "Data", *published_headers],
        [[*names, *cells] for names, cells in published.items()],
    )

    precisions = ", ".join(sorted({row["model"]["precision"] for row in rows if row["model"]}))
    notes = [*spec.notes, f"Measured on {record['hardware']}, in {precisions}. The paper's models take about 100 MB."]
    return Report(spec.title, [measured, models_panel(rows), paper], notes + data_notes(rows))
