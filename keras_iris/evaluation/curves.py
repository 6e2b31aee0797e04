"""The ROC and DET curves and the histograms of an evaluation.

The false-match rate is the standard one. If any comparison failed, a dashed curve has the generalized FNMR.
"""

import math
from statistics import NormalDist

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from keras_iris.evaluation.distributions import compute_error_curve
from keras_iris.evaluation.error_rates import Trials
from keras_iris.evaluation.recognition import Evaluation, format_percentage

GENUINE_COLOUR = "#1f6fb4"
IMPOSTOR_COLOUR = "#d1495b"
GUIDE_COLOUR = "#555555"
MAX_POINT_COUNT = 2000
STANDARD = "Standard"
GENERALIZED = "Generalized"
LINE_STYLES = {STANDARD: "-", GENERALIZED: "--"}


def roc(evaluation: Evaluation) -> Figure:
    """Plot the receiver operating characteristic: 1 - FNMR against the FMR on a logarithmic axis.

    Args:
        evaluation: The comparisons to plot.

    Returns:
        A Matplotlib figure that is independent of pyplot. Save it with `savefig`.
    """
    figure, axes = _create_figure("ROC", "False-match rate", "Genuine pairs that match")
    min_fmr = 1 / max(len(evaluation.trials.completed_impostors), 1)
    max_fnmr = 0.01
    curves = _compute_curves(evaluation.trials)
    for name, (fmr, fnmr) in curves.items():
        axes.step(
            np.maximum(fmr, min_fmr / 10), 1 - fnmr, LINE_STYLES[name], where="post", color=GENUINE_COLOUR, label=name
        )
        max_fnmr = max(max_fnmr, fnmr[fmr <= min_fmr].min())
    axes.set(xscale="log", xlim=(min(min_fmr, 0.1), 1), ylim=(max(-0.01, 1 - 1.1 * max_fnmr), 1 + 0.03 * max_fnmr))
    if GENERALIZED in curves:
        axes.legend(loc="center right", frameon=False)
    return figure


def det(evaluation: Evaluation) -> Figure:
    """Plot the detection error trade-off: the FNMR against the FMR, on normal deviate axes.

    Args:
        evaluation: The comparisons to plot.

    Returns:
        A Matplotlib figure that is independent of pyplot. Save it with `savefig`.

    Example:
        >>> from pathlib import Path
        >>> from keras_iris import load_encoder
        >>> from keras_iris.datasets import Sample
        >>> samples = [Sample(Path(f"{index}.png"), name) for index, name in enumerate(["ann", "ann", "bob"])]
        >>> distances = np.array([0.21, 0.47, 0.45], np.float32)
        >>> figure = det(Evaluation(samples, [None] * 3, load_encoder(), distances=distances))
        >>> figure.axes[0].get_title()
        'DET'
    """
    trials = evaluation.trials
    figure, axes = _create_figure("DET", "False-match rate", "False non-match rate")
    to_normal_deviate = np.vectorize(NormalDist().inv_cdf)
    # A rate of zero has no normal deviate, so it is drawn on the axis, at half of one error.
    min_rates = [0.5 / max(len(distances), 10) for distances in (trials.completed_impostors, trials.completed_genuine)]
    curves = _compute_curves(trials)
    y_max = 0.6
    for name, rates in curves.items():
        x, y = (
            to_normal_deviate(np.clip(rate, min_rate, 1 - min_rate))
            for rate, min_rate in zip(rates, min_rates, strict=True)
        )
        label = name if GENERALIZED in curves else None
        axes.step(x, y, LINE_STYLES[name], where="post", color=GENUINE_COLOUR, linewidth=2, zorder=3, label=label)
        y_max = max(y_max, y[-1] + 0.6)  # Failures can keep the generalized FNMR above 0.5.
    if STANDARD in curves:
        eer = format_percentage(evaluation.summary.standard_eer.value)
        axes.plot([-7, 1], [-7, 1], ":", color=GUIDE_COLOUR, label=f"Standard EER {eer}")
    for axis, min_rate in zip((axes.xaxis, axes.yaxis), min_rates, strict=True):
        ticks = [10.0**exponent for exponent in range(math.ceil(math.log10(min_rate)), 0)] + [0.5]
        tick_labels = [f"{tick:g}" if tick >= 0.01 else f"1e{round(math.log10(tick))}" for tick in ticks]
        axis.set_ticks(to_normal_deviate(ticks), tick_labels)
    axes.set(xlim=(to_normal_deviate(min_rates[0]) - 0.05, 0.6), ylim=(to_normal_deviate(min_rates[1]) - 0.05, y_max))
    if curves:
        axes.legend(loc="upper center", frameon=False)
    return figure


def histograms(evaluation: Evaluation) -> Figure:
    """Plot histograms of the genuine and impostor distances, with the decision threshold if there is one.

    Args:
        evaluation: The comparisons to plot.

    Returns:
        A Matplotlib figure that is independent of pyplot. Save it with `savefig`.
    """
    figure, axes = _create_figure("Distances", "Distance", "Pairs")
    bin_edges = np.linspace(0, 0.55, 111, dtype=np.float32)
    trials = evaluation.trials
    for name, distances, colour in (
        ("Impostor", trials.impostors, IMPOSTOR_COLOUR),
        ("Genuine", trials.genuine, GENUINE_COLOUR),
    ):
        axes.stairs(
            np.diff(np.searchsorted(distances, bin_edges)), bin_edges, fill=True, alpha=0.6, color=colour, label=name
        )
    if evaluation.threshold:
        axes.axvline(evaluation.threshold.distance, linestyle="--", color=GUIDE_COLOUR, label="Threshold")
    axes.set_ylim(0.7, 2 * max(len(trials.impostors), len(trials.genuine)))
    axes.set_yscale("log")
    axes.legend(loc="upper left", frameon=False)
    return figure


def _compute_curves(trials: Trials) -> dict[str, tuple[np.ndarray, np.ndarray]]:
    """Return the FMR and the FNMR at the corners and the far end of each curve that is defined."""
    if not len(trials.completed_impostors):
        return {}
    _, false_match_counts, false_non_match_counts = compute_error_curve(trials.genuine, trials.impostors)
    # The points are densest where the FNMR is lowest.
    offsets = np.geomspace(1, len(false_non_match_counts), MAX_POINT_COUNT).round().astype(int)
    indexes = np.unique(len(false_non_match_counts) - offsets)
    fmr = np.append(false_match_counts[indexes] / len(trials.completed_impostors), 1)
    match_counts = len(trials.genuine) - np.append(false_non_match_counts[indexes], false_non_match_counts[-1])
    curves = {}
    if len(trials.completed_genuine):
        curves[STANDARD] = fmr, 1 - match_counts / len(trials.completed_genuine)
    if trials.failed_pair_count:
        curves[GENERALIZED] = fmr, 1 - match_counts / len(trials.genuine)
    return curves


def _create_figure(title: str, x_label: str, y_label: str) -> tuple[Figure, Axes]:
    figure = Figure((4.4, 3.7))
    axes = figure.add_axes((0.18, 0.14, 0.78, 0.77), title=title, xlabel=x_label, ylabel=y_label)
    axes.grid(alpha=0.25)
    axes.tick_params(labelsize=8)
    return figure, axes
