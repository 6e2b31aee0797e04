"""Error rates, against scikit-learn and against counting."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import brentq
from scipy.spatial.distance import squareform
from sklearn.metrics import roc_curve

from keras_iris.evaluation import error_rates
from keras_iris.evaluation.error_rates import Trials


def scores(seed, subjects=12, images=4, gap=2.5, failures=0, effect=0.0):
    """Distances, each image's eye, and which pairs are genuine. `effect` makes some subjects harder."""
    rng = np.random.default_rng(seed)
    classes = rng.permutation(np.repeat(np.arange(2 * subjects), images))
    i, j = np.triu_indices(len(classes), 1)
    same = classes[i] == classes[j]
    hardness = effect * rng.normal(size=subjects)[classes[i] // 2]
    distances = (0.45 + 0.02 * (rng.normal(size=len(i)) - (gap + hardness) * same)).astype(np.float32)
    distances[(i < failures) | (j < failures)] = np.nan
    return distances, [(str(k // 2), "LR"[k % 2]) for k in classes], same


@given(st.integers(0, 2**32), st.floats(0, 6), st.integers(0, 3))
def test_the_figures_agree_with_scikit_learn_and_with_counting(seed, gap, failures):
    distances, eyes, same = scores(seed, gap=gap, failures=failures)
    summary = Trials(distances, eyes).summarize([1e-1, 1e-2, 1e-3, 1e-6], [0.41])
    fmr, hits, _ = roc_curve(same, -np.nan_to_num(distances, nan=9), drop_intermediate=False)
    fmr, hits = (x[: -1 if failures else None] for x in (fmr, hits))  # No threshold accepts a failure.
    crossing = brentq(lambda x: 1 - x - np.interp(x, fmr, hits), -1e-9, 1, xtol=1e-12)
    assert summary.eer.value == pytest.approx(crossing, abs=1e-8)
    assert max(summary.at_eer.generalized_fmr.value, summary.at_eer.generalized_fnmr.value) == summary.eer.value
    completed = ~np.isnan(distances)
    fmr, hits, _ = roc_curve(same[completed], -distances[completed], drop_intermediate=False)
    assert {k: x.value for k, x in summary.fnmr_at_fmr.items()} == pytest.approx(
        {rate: 1 - hits[fmr <= rate].max() for rate in (1e-1, 1e-2, 1e-3) if rate * (completed & ~same).sum() >= 1}
    )
    for point in summary.at_eer, summary.at_thresholds[0]:
        matches = distances.astype(float) < point.threshold
        assert (point.fmr.count, point.fmr.total) == ((matches & ~same).sum(), (completed & ~same).sum())
        assert (point.generalized_fnmr.count, point.generalized_fnmr.total) == ((~matches & same).sum(), same.sum())

    genuine, impostor = distances[same].astype(float), distances[~same].astype(float)
    spread = np.sqrt((np.nanvar(genuine) + np.nanvar(impostor)) / 2)
    assert summary.decidability.value == pytest.approx(abs(np.nanmean(genuine) - np.nanmean(impostor)) / spread)
    square = np.nan_to_num(squareform(distances, checks=False), nan=9) + 99 * np.eye(len(eyes))
    assert summary.rank1.count == sum(
        eyes[row.argmin()] == eye and row.min() < 9 for row, eye in zip(square, eyes, strict=True)
    )
    for estimate in summary.eer, summary.rank1, *summary.fnmr_at_fmr.values():
        assert 0 <= estimate.low <= estimate.value <= estimate.high <= 1


def test_intervals_cover_the_truth_where_subjects_differ(monkeypatch):
    monkeypatch.setattr(error_rates, "RESAMPLES", 200)
    found = [
        Trials(*scores(seed, 30, 6, effect=1)[:2]).summarize([], [0.41]).at_thresholds[0].fnmr for seed in range(40)
    ]
    truth = 0.3618  # P(N(0, 2) > 0.5)
    assert np.mean([x.value for x in found]) == pytest.approx(truth, abs=0.03)
    assert sum(x.low <= truth <= x.high for x in found) >= 34
    binomial = 2 * 1.96 * np.sqrt(truth * (1 - truth) / 900)
    assert 2 * binomial < np.mean([x.high - x.low for x in found]) < 4 * binomial


def test_sampling_the_far_impostors_leaves_the_intervals_alike(monkeypatch):
    distances, eyes, _ = scores(0, 40, 4, gap=1.5)
    monkeypatch.setattr(error_rates, "MAX_SAMPLED_PAIRS", 10**6)
    whole = Trials(distances, eyes).summarize([])
    monkeypatch.setattr(error_rates, "MAX_SAMPLED_PAIRS", 4000)
    sampled = Trials(distances, eyes).summarize([])
    assert sampled.eer.value == whole.eer.value
    assert (sampled.eer.low, sampled.eer.high) == pytest.approx((whole.eer.low, whole.eer.high), abs=0.01)


def test_no_errors_still_leave_doubt_and_no_templates_match_nothing():
    distances, eyes, _ = scores(0, gap=20)
    eer = Trials(distances, eyes).summarize([]).eer
    assert (eer.value, eer.low) == (0, 0)
    assert eer.high == pytest.approx(3.84 / (144 + 3.84), abs=1e-3)
    summary = Trials(distances * np.nan, eyes).summarize([0.01])
    assert (summary.eer.value, summary.fnmr_at_fmr, summary.rank1.value) == (1, {}, 0)


def test_sampling_the_near_genuine_pairs_leaves_the_intervals_alike(monkeypatch):
    distances, eyes, same = scores(0, 12, 20, gap=4, effect=0.5)
    monkeypatch.setattr(error_rates, "RESAMPLES", 300)
    monkeypatch.setattr(error_rates, "MAX_SAMPLED_PAIRS", 10**6)
    whole = Trials(distances, eyes)
    monkeypatch.setattr(error_rates, "MAX_SAMPLED_PAIRS", 1000)
    sampled = Trials(distances, eyes)
    assert len(whole.farthest.distance) == same.sum() > 2 * len(sampled.farthest.distance)
    assert sampled.farthest.weight.sum() == pytest.approx(same.sum(), rel=0.1)
    a, b = (x.summarize([], [0.41]).at_thresholds[0].fnmr for x in (whole, sampled))
    assert a.count == b.count and (a.low, a.high) == pytest.approx((b.low, b.high), abs=0.01)
