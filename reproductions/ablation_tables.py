"""What Tables V and VI share: variants of one budget, set against three seeds of the whole network."""

from __future__ import annotations

import statistics
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import paired
import script
from experiment import Experiment, Result
from methods import ASPP, MASK_UNUSED, SEEDS, Methods
from paired import MEASURES
from provenance import Record
from report import Column, cell, data_notes, figure_panels, models_panel, read_published

from keras_iris.evaluation.tables import Panel, Report
from keras_iris.machine import describe_machine

MEAN = "ASPP, mean of the seeds"
COLUMNS = [
    Column("images", "Images", 0),
    Column("e1", "E1 (%)"),
    Column("e2", "E2 (%)"),
    *(Column(key, x.header) for key, x in MEASURES.items() if key != "e1"),
    Column("failures", "No circles", 0),
]
NOTES = [
    "Every variant has the same data, steps, batches and solver. The measures are those of Tables I and II; Hausdorff "
    f"is the overall one, and leaves out images with no circles. {paired.SUCCESS_NOTE}",
    paired.NOTE,
    "Seed noise is how far training by chance alone could move the difference: Student's t for 95% (4.3, with three "
    "seeds) times its standard error, if every variant varies as ASPP does. A difference is within noise unless it is "
    "larger than that and its interval excludes 0. That does not show the methods to be equal.",
]


@dataclass(frozen=True)
class Ablation:
    """`variants` are the rows beside ASPP's, and `pairs` the methods compared, where `MEAN` stands for ASPP's seeds."""

    name: str
    title: str
    variants: Sequence[str]
    pairs: Sequence[tuple[str, str]]
    notes: Sequence[str]


def main(ablation: Ablation) -> None:
    script.table(ablation.name, ablation.title, partial(measure, ablation))


def measure(ablation: Ablation, methods: Methods) -> tuple[Record, Report]:
    experiment = Experiment(methods)
    rows, spreads, differences = (list[Record]() for _ in range(3))
    for data in experiment.datasets:
        results = {name: experiment.result(name, data) for name in (*SEEDS, *ablation.variants)}
        rows += [row for row in map(_row, results.values()) if row["e1"] is not None or row["success"] is not None]
        runs = {MEAN: [results[name] for name in SEEDS]} | {name: [result] for name, result in results.items()}
        deviations = {row["measure"]: row for row in _spreads(runs[MEAN])}
        spreads += deviations.values()
        for first, second in ablation.pairs:
            counts = () if (first, second) == (ASPP, MASK_UNUSED) else (len(runs[first]), 1)  # Those two are one model.
            for row in paired.differences(first, runs[first], results[second], list(MEASURES)):
                noise = paired.training_noise(deviations[row["measure"]]["deviation"], *counts)
                differences.append(row | {"noise": noise, "verdict": paired.judged(row, noise)})

    published = read_published(ablation.name)
    measured, paper = figure_panels(f"Measured on the {experiment.split} split", COLUMNS, rows, published)
    panels = [measured, _spread_panel(spreads), paired.panel(differences), models_panel(rows), paper]
    notes = [*ablation.notes, *NOTES, f"Measured on {describe_machine()}, in float32.", *data_notes(rows)]
    record = {"split": experiment.split, "measured": rows, "seeds": spreads, "differences": differences}
    return record | {"published": published}, Report(ablation.title, panels, notes)


def _row(result: Result) -> Record:
    counts = {"images": len(result.samples), "failures": result.figures("circles").get("failures")}
    figures = {key: paired.figure(result, key) for key in MEASURES} | {"e2": result.figures("masks").get("e2")}
    return result.names | counts | figures | {"model": result.model}


def _spreads(runs: Sequence[Result]) -> Iterator[Record]:
    for key, measure in MEASURES.items():
        if runs[0].part(measure.labels)[1]:
            found = [x for run in runs if (x := paired.figure(run, key)) is not None]
            mean, deviation = (
                (statistics.mean(found), statistics.stdev(found)) if len(found) == len(runs) else [None] * 2
            )
            yield {"data": runs[0].dataset.name, "measure": key, "mean": mean, "deviation": deviation}


def _spread_panel(rows: Sequence[Record]) -> Panel:
    lines = [[x["data"], MEASURES[x["measure"]].header, cell(x["mean"]), cell(x["deviation"])] for x in rows]
    return Panel("Measured over ASPP's three seeds", ["Data", "Measure", "Mean", "Standard deviation"], lines)
