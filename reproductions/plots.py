"""IrisParseNet's curves: the success rates of Figures 10 to 15, and the ROC of Table IV."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from methods import ASPP, LIGHT, MASK_UNUSED, NO_ATTENTION, ONLY_LOCALIZATION, PSP, RTV, SEEDS
from provenance import Record
from report import Rows
from style import BLUE, COLUMN, GREEN, GREY, ORANGE, PAGE, PURPLE, RED, SKY, with_legend

from keras_iris.evaluation.metrics import THRESHOLDS

LINES: dict[str, dict[str, Any]] = {
    ASPP: {"color": BLUE, "marker": "o"},
    PSP: {"color": RED, "marker": "s", "linestyle": "--"},
    RTV: {"color": GREY, "marker": "^", "linestyle": "-."},
    LIGHT: {"color": GREEN, "marker": "D", "linestyle": ":"},
    NO_ATTENTION: {"color": PURPLE, "marker": "v", "linestyle": "-."},
    ONLY_LOCALIZATION: {"color": ORANGE, "marker": "v", "linestyle": "-."},
    MASK_UNUSED: {"color": SKY, "marker": "x", "linestyle": "--"},
}


def success(rows: Rows, methods: list[str], boundary: str) -> Figure:
    """`boundary` is "inner" or "outer". A band spans the three seeds of ASPP."""
    figure, panels = _panels(rows, f"Hausdorff distance of the {boundary} circle (px)", "Success rate (%)")
    for data, axes in panels.items():
        curves = {x["method"]: 100 * np.array(x[f"{boundary}_success"]) for x in rows if x["data"] == data}
        for name, style in _styled([x for x in methods if x in curves]):
            axes.plot(THRESHOLDS, curves[name], label=f" {name}", **style)
        if len(seeds := [curves[name] for name in SEEDS if name in curves]) > 1:
            band = np.min(seeds, axis=0), np.max(seeds, axis=0)
            axes.fill_between(THRESHOLDS, *band, color=BLUE, alpha=0.18, linewidth=0, label=" ASPP, three seeds")
        axes.set(xlim=(0, THRESHOLDS[-1]), ylim=(0, 102), xticks=THRESHOLDS[::3])
    return with_legend(figure, 2 if len(panels) == 1 else 4)


def roc(rows: Rows) -> Figure:
    figure, panels = _panels(rows, "False-match rate", "Genuine pairs matched (%)")
    styles = dict(_styled(list(dict.fromkeys(row["method"] for row in rows))))
    for row in rows:
        fmr, matched = row["roc"]["fmr"], 100 * np.array(row["roc"]["matched"])
        panels[row["data"]].plot(fmr, matched, label=f" {row['method']}", markevery=0.15, **styles[row["method"]])
    for axes in panels.values():
        axes.set_xscale("log")
        axes.set_ylim(max(axes.get_ylim()[0], -2), None)
    return with_legend(figure, 2 if len(panels) == 1 else 4)


def _styled(methods: list[str]) -> Iterator[tuple[str, Record]]:
    others = [name for name in methods if name not in LINES]
    for name in methods:
        yield name, LINES.get(name) or {"color": f"C{(5 + others.index(name)) % 10}", "marker": "+"}


def _panels(rows: Rows, x: str, y: str) -> tuple[Figure, dict[str, Axes]]:
    """One for each set, three abreast."""
    sets = list(dict.fromkeys(row["data"] for row in rows))
    down, across = math.ceil(len(sets) / 3), min(len(sets), 3)
    figure = Figure((COLUMN if across == 1 else PAGE, 2.3 * down + 0.55))
    panels = {name: figure.add_subplot(down, across, number) for number, name in enumerate(sets, 1)}
    for number, (name, axes) in enumerate(panels.items()):
        axes.set_title(name, parse_math=False)
        axes.set(xlabel=x, ylabel=y * (number % across == 0))
        axes.grid()
    return figure, panels
