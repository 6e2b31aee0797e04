"""Whether a table that was measured afresh agrees with the committed one."""

from __future__ import annotations

from collections.abc import Iterator

from provenance import Record

# Processors round differently, which moves a few pixels and bits. Counts of images and pairs must be equal.
_MASKS = dict.fromkeys(("e1", "e2", "e2_nice", "f1_mean", "f1_std", "miou"), 0.05)
_CIRCLES = dict.fromkeys(("inner", "outer", "overall"), 0.1) | {"success": 0.3}
_DIFFERENCES = dict.fromkeys(("difference", "low", "high", "mean", "deviation"), 0.3)
_SHARES = dict.fromkeys(("eer", "far", "frr", "recall", "rank1", "hit_rate", "penetration", "returned", "floor"), 0.005)
_COUNTS = ["images", "subjects", "classes", "eyes", "genuine_pairs", "impostor_pairs", "stored", "slice", "queries"]
TOLERANCES = _MASKS | _CIRCLES | _DIFFERENCES | _SHARES | dict.fromkeys([*_COUNTS, "fixed", "trainable"], 0)
TOLERANCES |= {"decidability": 0.05, "di": 0.05, "precision": 0.02, "failures": 2, "failed": 2, "radius": 1}
STATED = (
    "0.05 points for E1, E2, F1 and mIOU; 0.1 px for Hausdorff distances; 0.3 for success rates and differences; 0.5 "
    "points for error, hit and penetration rates; 0.05 for DI; two failed images. Counts of images and pairs must be "
    "equal. Times are not compared"
)
_PARTS = "measured", "shipped", "differences", "seeds"
_NAMES = "method", "against", "measure", "data", "subjects", "features", "group", "bits", "layer"


def compare(committed: Record, fresh: Record) -> tuple[int, list[str]]:
    """How many cells of the sets in both were compared, and the ones that disagree."""
    old, new = dict(_rows(committed)), dict(_rows(fresh))
    sets = {row.get("data") for row in new.values()}
    problems = sorted(
        f"{name}: not measured afresh" for name in old.keys() - new.keys() if old[name].get("data") in sets
    )
    count = 0
    for name in (x for x in old if x in new):
        for key, tolerance in TOLERANCES.items():
            was, now = old[name].get(key), new[name].get(key)
            if isinstance(was, str) or (was, now) == (None, None):
                continue
            count += 1
            if was is None or now is None or abs(was - now) > tolerance:
                problems.append(f"{name}: {key} is committed as {_text(was)}, and measured as {_text(now)}")
    return count, problems


def _rows(record: Record) -> Iterator[tuple[str, Record]]:
    for part in _PARTS:
        for row in record.get(part, ()):
            names = [row[key] for key in _NAMES if key in row and (key != "subjects" or isinstance(row[key], str))]
            encoder = [row["encoder"]["name"]] if "encoder" in row else []
            yield ", ".join(map(str, names + encoder)), row


def _text(value: float | None) -> str:
    return "nothing" if value is None else f"{value:.5g}"
