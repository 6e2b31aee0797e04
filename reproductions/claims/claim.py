"""What a claim is, and how findings become a verdict."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from methods import ASPP, PSP
from provenance import Record

from keras_iris.training.recipes import PROFILES

REPRODUCED, SUPPORTED = "reproduced", "supported on substitute data or a smaller profile"
NOT_SUPPORTED, NOISE, NEEDS_DATA = "not supported", "within noise", "needs data"
MEANINGS = {
    REPRODUCED: "It holds on all the paper's sets, with the paper's recipe.",
    SUPPORTED: "It holds in every case measured, but not on all the paper's sets with its recipe.",
    NOT_SUPPORTED: "It fails in at least one case measured. On other data or models, that does not refute it.",
    NOISE: "It fails in no case, but in at least one the difference could be chance.",
    NEEDS_DATA: "Nothing measured here bears on it.",
}

Results = Mapping[str, Record]  # by script


class Finding(NamedTuple):
    """One case of a claim. `holds` is None if chance could explain what was measured."""

    text: str
    holds: bool | None


@dataclass(frozen=True)
class Claim:
    """`test` reads the results of `scripts`. If it can find nothing there, the claim `needs` something else."""

    section: str
    asserts: str
    scripts: Sequence[str]
    test: Callable[[Results], Iterable[Finding]]
    needs: str = "Results of the script on a set with these labels."

    def judge(self, results: Results) -> tuple[str, list[Finding]]:
        findings = list(self.test(results)) if all(script in results for script in self.scripts) else []
        outcomes = {finding.holds for finding in findings}
        if not findings:
            return NEEDS_DATA, findings
        if outcomes != {True}:
            return NOT_SUPPORTED if False in outcomes else NOISE, findings
        return REPRODUCED if all(is_faithful(results[script]) for script in self.scripts) else SUPPORTED, findings


def is_faithful(record: Record) -> bool:
    """Whether a result is on IrisParseNet's three sets alone, with its networks trained by the published recipe.

    No result of IHashNet is: its network is reconstructed.
    """
    rows = record.get("measured", [])
    networks = select(rows, method=(ASPP, PSP))
    return (
        {row.get("paper_data") for row in rows} == {"CASIA", "UBIRIS", "MICHE"}
        and record.get("split", "test") == "test"
        and all(map(has_paper_recipe, networks))
    )


def has_paper_recipe(row: Record) -> bool:
    recipe = row["model"]["training"]["recipe"]
    return (recipe["profile"], recipe["steps"]) == ("paper", PROFILES["paper"].steps)


def select(rows: Iterable[Record], **wanted: object) -> list[Record]:
    """The rows with these values; a tuple lists several."""
    allowed = {key: value if isinstance(value, tuple) else (value,) for key, value in wanted.items()}
    return [row for row in rows if all(row.get(key) in values for key, values in allowed.items())]
