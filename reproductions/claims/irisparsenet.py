"""IrisParseNet's claims (arXiv 1901.11195)."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
import paired
from ablation_tables import MEAN
from methods import ASPP, MFCN, NO_ATTENTION, ONLY_LOCALIZATION, ONLY_SEGMENTATION, PSP, RTV
from provenance import Record
from report import cell

from claims.claim import Claim, Finding, Results, has_paper_recipe, select

BOTH = ASPP, PSP
SHORT = {ASPP: "ASPP", PSP: "PSP", MEAN: "ASPP"}
PAPER_SETS = "The authors' labelled CASIA-Iris-Distance, UBIRIS.v2 and MICHE-I."


def _case(row: Record) -> str:
    return f"{SHORT[row['method']]} on {row['data']}"


def _ours(results: Results, script: str) -> list[Record]:
    return select(results[script]["measured"], method=BOTH)


def _beside(results: Results, script: str, method: str) -> Iterator[tuple[Record, Record]]:
    """Each IrisParseNet row, with a baseline's on the same set."""
    for row in _ours(results, script):
        yield from ((row, other) for other in select(results[script]["measured"], method=method, data=row["data"]))


def beats(script: str, measure: str, against: str, wanted: str, results: Results) -> Iterator[Finding]:
    """By a table's paired differences. The noise of training is Table V's."""
    for row in select(results[script]["differences"], method=tuple(SHORT), against=against, measure=measure):
        seeds = select(results["table5"]["seeds"], data=row["data"], measure=measure)
        noise = paired.training_noise(seeds[0]["deviation"] if seeds else None, row["runs"], *[1] * (against != RTV))
        verdict = paired.judged(row, noise)
        interval = f"{paired.signed(row['low'])} to {paired.signed(row['high'])}; seeds ±{cell(noise)}"
        text = f"{_case(row)}: {paired.signed(row['difference'])} ({interval})"
        yield Finding(text, None if verdict == paired.NOISE else verdict == wanted)


def _comparison(
    section: str, asserts: str, script: str, measure: str, against: str, wanted: str = paired.BETTER
) -> Claim:
    asserts += f" Measured: the difference in {paired.MEASURES[measure].header}."
    scripts = list(dict.fromkeys([script, "table5"]))
    return Claim(section, asserts, scripts, partial(beats, script, measure, against, wanted))


def reaches(script: str, key: str, slack: float) -> Callable[[Results], Iterator[Finding]]:
    """On the paper's own sets, an error is at most `slack` times the published one."""

    def test(results: Results) -> Iterator[Finding]:
        for row in _ours(results, script):
            published = select(results[script]["published"], method=row["method"])
            for quoted in (x for x in published if _is_on(row, x["data"])):
                holds = row[key] is not None and row[key] <= slack * quoted[key]
                yield Finding(f"{_case(row)}: {cell(row[key], 3)}; published {quoted[key]}", holds)

    return test


def _is_on(row: Record, published: str) -> bool:
    database, _, device = published.partition(":")
    return row["paper_data"] == database and row["data"].endswith(device)


def beats_quoted(results: Results) -> Iterator[Finding]:
    quoted = select(results["table1"]["published"], method=("T. Tan et al.", "Haindl and Krupička"))
    for row in _ours(results, "table1"):
        for other in select(quoted, data=row["paper_data"]):
            text = f"{_case(row)}: {row['e1']:.2f}; {other['method']}, quoted, {other['e1']}"
            yield Finding(text, row["e1"] < other["e1"])


def high_f1(results: Results) -> Iterator[Finding]:
    for row in _ours(results, "table1"):
        holds = None not in (row["f1_mean"], row["f1_std"]) and row["f1_mean"] > 91 and row["f1_std"] < 10
        yield Finding(f"{_case(row)}: {cell(row['f1_mean'])} ± {cell(row['f1_std'])}", holds)


def curves_above(results: Results) -> Iterator[Finding]:
    for row, other in _beside(results, "table2", RTV):
        level = [np.array(row[key]) >= np.array(other[key]) - 0.02 for key in ("inner_success", "outer_success")]
        text = f"{_case(row)}: at {level[0].sum()} (inner) and {level[1].sum()} (outer) of {len(level[0])} thresholds"
        yield Finding(text, all(x.mean() > 0.5 for x in level))


def fast(results: Results) -> Iterator[Finding]:
    for row, other in _beside(results, "table2", RTV):
        ours, theirs = row["overall_runtime"], other["overall_runtime"]
        yield Finding(f"{_case(row)}: {ours:.3f} s; RTV-L1 {theirs:.3f} s", ours < min(0.7, theirs))


def slow_post_processing(results: Results) -> Iterator[Finding]:
    for row in _ours(results, "table2"):
        share = row["runtime"] / row["overall_runtime"]
        yield Finding(f"{_case(row)}: {share:.0%} of the time, with the network on a processor", share > 0.5)


def large(results: Results) -> Iterator[Finding]:
    for row in filter(has_paper_recipe, _ours(results, "table1")):
        megabytes = 4 * row["model"]["parameters"] / 2**20
        yield Finding(f"{_case(row)}: {megabytes:.0f} MB in float32", 75 <= megabytes <= 125)


def recognizes_better(key: str, sign: int, digits: int, results: Results) -> Iterator[Finding]:
    """Decided only where the two intervals do not overlap."""
    for row, other in _beside(results, "table4", RTV):
        ours, theirs = (sign * np.array(x["intervals"][key], float) for x in (row, other))
        holds = True if ours.min() > theirs.max() else False if ours.max() < theirs.min() else None
        yield Finding(f"{_case(row)}: {cell(row[key], digits)}; RTV-L1 {cell(other[key], digits)}", holds)


CLAIMS = [
    _comparison("V-C2", "It segments better than RTV-L1.", "table1", "e1", RTV),
    _comparison("V-C2", "It segments better than MFCNs.", "table1", "e1", MFCN),
    _comparison("V-C2", "Its overlap is higher than RTV-L1's.", "table1", "miou", RTV),
    _comparison("V-C2", "Its overlap is higher than MFCNs'.", "table1", "miou", MFCN),
    Claim(
        "V-C2", "Its E1 is lower than Tan et al.'s, and Haindl and Krupička's.", ["table1"], beats_quoted, PAPER_SETS
    ),
    Claim(
        "V-C2",
        "Its E1 (%) is that of Table I; here, within a tenth.",
        ["table1"],
        reaches("table1", "e1", 1.1),
        PAPER_SETS,
    ),
    Claim("V-C2", "Its F1 has a mean over 91% and a deviation under 10%.", ["table1"], high_f1),
    _comparison("V-C2", "It localizes better than RTV-L1.", "table2", "overall", RTV),
    Claim(
        "V-C2",
        "Its Hausdorff distance (px) is that of Table II; here, within a tenth.",
        ["table2"],
        reaches("table2", "overall", 1.1),
        PAPER_SETS,
    ),
    Claim(
        "V-C2",
        "Its success rate is comparable to RTV-L1's or better at most thresholds; here, at most 2 points lower.",
        ["table2"],
        curves_above,
    ),
    _comparison("V-C2", "ASPP segments better than PSP.", "table5", "e1", PSP),
    _comparison("V-C2", "ASPP localizes worse than PSP.", "table5", "overall", PSP, wanted=paired.WORSE),
    Claim("V-C2", "It takes under 0.7 s an image, and less than the classical methods.", ["table2"], fast),
    Claim("V-C2", "Post-processing takes most of that time.", ["table2"], slow_post_processing),
    Claim("V-C2", "A model takes about 100 MB; here, 75 to 125.", ["table1"], large, "A run of the paper profile."),
    Claim(
        "V-C3",
        "Its segmentation gives a lower EER than RTV-L1's.",
        ["table4"],
        partial(recognizes_better, "eer", -1, 4),
    ),
    Claim(
        "V-C3",
        "Its segmentation gives a higher DI than RTV-L1's.",
        ["table4"],
        partial(recognizes_better, "decidability", 1, 2),
    ),
    Claim(
        "V-C3",
        "Its EER is that of Table IV; here, within a tenth.",
        ["table4"],
        reaches("table4", "eer", 1.1),
        "The whole of CASIA-Iris-Distance, UBIRIS.v2 and MICHE-I.",
    ),
    _comparison("V-D1", "Attention improves segmentation.", "table5", "e1", NO_ATTENTION),
    _comparison("V-D1", "Attention improves localization (on two of three sets).", "table5", "overall", NO_ATTENTION),
    _comparison("V-D2", "Joint training improves segmentation.", "table6", "e1", ONLY_SEGMENTATION),
    _comparison("V-D2", "Joint training improves localization.", "table6", "overall", ONLY_LOCALIZATION),
]
