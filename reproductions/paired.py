"""Differences between methods on the same images: intervals from resampling subjects, and the noise of training."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from experiment import Labels, Result
from provenance import Record
from report import NONE, cell

from keras_iris.evaluation.error_rates import FEW, numbered
from keras_iris.evaluation.metrics import THRESHOLDS, mask_measures
from keras_iris.evaluation.tables import Panel

RESAMPLES = 4000
STUDENT = 4.303  # t for 95%, with the two degrees of freedom of three seeds
BETTER, WORSE, NOISE = "better", "worse", "within noise"


class Measure(NamedTuple):
    header: str
    labels: Labels
    sign: int  # 1 if more is better


MEASURES = {
    "e1": Measure("E1 (%)", "masks", -1),
    "f1_mean": Measure("F1 (%)", "masks", 1),
    "miou": Measure("mIOU (%)", "masks", 1),
    "overall": Measure("Hausdorff (px)", "circles", -1),
    "success": Measure("Success (%)", "circles", 1),
}
NOTE = (
    "A difference is the first method's figure less the second's, on the same images. Its interval is 95%, from "
    f"{RESAMPLES:,} resamples of the subjects, the same for both methods; it needs more than {FEW} subjects."
)
SUCCESS_NOTE = "Success is the mean height of both circles' success curves from 0 to 15 px. It keeps failed images."


def values(result: Result, key: str) -> np.ndarray:
    """An array (parts, images), NaN where an image is left out. The figure is the mean of the parts' means."""
    if not (found := result.part(MEASURES[key].labels)[1]):
        return np.zeros((0, 0))
    if MEASURES[key].labels == "masks":
        return 100 * mask_measures(found)[key][None]
    distances = np.array(found).T
    if key == "success":
        return 100 * (distances[..., None] <= THRESHOLDS).mean(axis=2)
    return np.where(np.isinf(distances), np.nan, distances)


def weighted_means(parts: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The figure of `values`, for each row of `weights` on the images."""
    with np.errstate(invalid="ignore"):
        return ((weights @ np.nan_to_num(parts).T) / (weights @ ~np.isnan(parts).T)).mean(axis=1)


def figure(result: Result, key: str) -> float | None:
    parts = values(result, key)
    return _number(weighted_means(parts, np.ones((1, parts.shape[1])))[0]) if parts.size else None


def interval(first: np.ndarray, second: np.ndarray, subjects: Sequence[object]) -> Record:
    """The difference between the figures of two arrays of `values`, whose images belong to `subjects`."""
    owners = numbered(subjects)
    count = owners.max() + 1
    draws = np.random.default_rng(0).multinomial(count, np.full(count, 1 / count), RESAMPLES)
    weights = np.vstack([np.ones(len(owners)), draws[:, owners]])
    differences = weighted_means(first, weights) - weighted_means(second, weights)
    drawn = differences[1:][~np.isnan(differences[1:])]
    low, high = np.quantile(drawn, [0.025, 0.975]) if count > FEW and drawn.size else (math.nan, math.nan)
    return {"difference": _number(differences[0]), "low": _number(low), "high": _number(high), "subjects": int(count)}


def differences(name: str, runs: Sequence[Result], other: Result, keys: Sequence[str]) -> Iterator[Record]:
    """The mean of one method's `runs` against another method, by each measure that both have."""
    for key in keys:
        if (second := values(other, key)).size and (first := np.vstack([values(x, key) for x in runs])).size:
            subjects = [x.subject or x.path for x in other.part(MEASURES[key].labels)[0]]
            names = other.names | {"method": name, "runs": len(runs), "against": other.name, "measure": key}
            yield names | interval(first, second, subjects)


def training_noise(deviation: float | None, *runs: int) -> float | None:
    """How far chance alone moves a difference (95%). `runs` are how many each trained method is a mean of."""
    return None if deviation is None else STUDENT * deviation * math.sqrt(sum(1 / count for count in runs))


def judged(row: Record, noise: float | None) -> str:
    """The first method is better or worse only if neither other subjects nor other seeds explain the difference."""
    if noise is None or row["low"] is None or row["low"] <= 0 <= row["high"] or abs(row["difference"]) <= noise:
        return NOISE
    return BETTER if row["difference"] * MEASURES[row["measure"]].sign > 0 else WORSE


def panel(rows: Sequence[Record]) -> Panel:
    """Rows with a `verdict` also show it, and their `noise`."""
    is_judged = any("verdict" in row for row in rows)
    headers = ["First", "Second", "Data", "Measure", "Difference", "Interval"] + [
        "Seed noise",
        "The first is",
    ] * is_judged
    lines = [
        [row["method"], row["against"], row["data"], MEASURES[row["measure"]].header, signed(row["difference"])]
        + [NONE if row["low"] is None else f"{signed(row['low'])} to {signed(row['high'])}"]
        + ([NONE if row["noise"] is None else f"±{cell(row['noise'])}", row["verdict"]] if is_judged else [])
        for row in rows
    ]
    return Panel("Measured differences", headers, lines, labels=4)


def signed(value: float | None) -> str:
    return NONE if value is None else f"{value:+.2f}"


def _number(value: float) -> float | None:
    return None if math.isnan(value) else float(value)
