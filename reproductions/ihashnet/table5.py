"""IHashNet, Table 5: the hit rate, penetration rate and time of the paper's four indexes.

Methods: a ball tree, multi-index hashing (MIH), optimized MIH and M_com MIH; also first-hit MIH and a linear scan.
Command: python reproductions/ihashnet/table5.py
Cost: the first of IHashNet's scripts segments every image, which takes minutes on a CPU; the others use its cache.
Expected: figures/ihashnet/table5.md. On iitd, optimized MIH has a hit rate of 99.6% at a penetration of 28.7%; the
    paper claims under 1.2%.
"""

from functools import partial

from keras_iris.cli.shell import run_app
from keras_iris.evaluation.tables import Table
from keras_iris.experiments.ihashnet import retrieval
from keras_iris.experiments.ihashnet.report import IHashNetExperiment, build_protocol_panels, create_app
from keras_iris.experiments.ihashnet.retrieval import BALL_TREE, FIRST_HIT, M_COM, MIH, OPTIMIZED, PAPER_METHODS, SCAN
from keras_iris.experiments.ihashnet.trials import PROTOCOL_NOTES, Trial
from keras_iris.experiments.provenance import JsonObject
from keras_iris.experiments.tables import Row
from keras_iris.training.encoder.pofnet_recipes import BITS

TITLE = "Table 5. Indexing"
HEADERS = ["Method", "Bits", "Radius", *retrieval.HEADERS, "Returned (%)", "Floor (%)", "Claim"]
PANEL_TITLES = {
    "hits": f"Measured, at the radius fixed for a hit rate of {retrieval.TARGET_HIT_RATE:.0%}",
    "penetration": f"Measured, at the radius fixed for a penetration under {retrieval.CLAIMED_PENETRATION:.1%}",
    "changed": "Measured, with the smallest change found: stop at the first table that yields a code in the radius",
    "shorter": "Measured, with shorter codes",
}
COMPARED = (OPTIMIZED, MIH), (M_COM, OPTIMIZED), (M_COM, MIH), (M_COM, BALL_TREE)
NOTES = [
    "Claim says whether the row has a hit rate over 98% and a penetration under 1.2%. MIH has a table for each 32 "
    "bits.",
    "First-hit MIH is not in the paper. It has the same network, codes and tables as optimized MIH, but is not exact, "
    "and saves nothing on a stranger, who has no near code. Its radius gave the most hits under 1.2% where settings "
    "are fixed.",
    "The paper does not define penetration in our copy. If it means the share returned, the first radius meets its "
    "claim wherever that column is under 1.2 and the hit rate over 98; but every exact index would then have the "
    "same, and the paper's differ.",
    "M_com MIH is optimized MIH on the codes of a network whose last steps had the M_com loss. The other rows' "
    "network had the same steps and batches without it.",
]


def write_table(experiment: IHashNetExperiment) -> None:
    """Print the table, and write its files."""
    groups: dict[str, list[JsonObject]] = {name: [] for name in PANEL_TITLES}
    for trial in experiment.trials:
        for name, rows in _measure_groups(trial).items():
            groups[name] += [row | {"group": name, "meets_claim": retrieval.is_claim_met(row)} for row in rows]
    panels = build_protocol_panels(PANEL_TITLES["hits"], HEADERS, groups["hits"], _format_row, retrieval.BEST)
    panels += [_build_detail_panel(name, groups[name]) for name in ("penetration", "changed")]
    changes = [_compare_penetration(trial, groups["hits"]) for trial in experiment.trials]
    lines = [[x if isinstance(x, str) else f"{100 * x:+.1f}" for x in row.values()] for row in changes]
    headers = ["Data", "Subjects", *(f"{a}\nagainst {b}" for a, b in COMPARED)]
    title = "Measured change in penetration (%), at the first radius"
    panels.append(Table(title, headers, lines, key="savings", is_detail=True))
    panels.append(_build_detail_panel("shorter", groups["shorter"]))
    result = {"measured": [row for rows in groups.values() for row in rows], "changes": changes}
    experiment.write_table(5, TITLE, result, panels, [retrieval.NOTE, *NOTES, *PROTOCOL_NOTES])


def _measure_groups(trial: Trial) -> dict[str, list[JsonObject]]:
    measure = partial(retrieval.measure_at_radius, trial)
    radius = retrieval.find_radius_for_hit_rate(trial)
    return {
        "hits": [measure(method, radius) for method in (*PAPER_METHODS, SCAN)],
        "penetration": [measure(OPTIMIZED, retrieval.find_radius_for_penetration(trial))],
        "changed": [measure(FIRST_HIT, retrieval.find_radius_for_first_hit(trial))],
        "shorter": [measure(OPTIMIZED, retrieval.find_radius_for_hit_rate(trial, bits), bits) for bits in BITS[:-1]],
    }


def _compare_penetration(trial: Trial, rows: list[JsonObject]) -> JsonObject:
    rates = {row["method"]: row["penetration"] for row in rows if trial.identifiers.items() <= row.items()}
    changes = {f"{a} against {b}": rates[a] / rates[b] - 1 if rates[b] else 0.0 for a, b in COMPARED}
    return {**trial.identifiers, **changes}


def _build_detail_panel(name: str, rows: list[JsonObject]) -> Table:
    """Both protocols share the panel, and its rows are not alternatives to rank, so it has no best values."""
    cells = [[row["data"], row["subjects"], *_format_row(row)] for row in rows]
    return Table(PANEL_TITLES[name], ["Data", "Subjects", *HEADERS], cells, 3, key=name, is_detail=True)


def _format_row(row: Row) -> list[str]:
    names = (str(row[key]) for key in ("method", "bits", "radius"))
    rates = (f"{100 * row[key]:.2f}" for key in ("returned", "floor"))
    return [*names, *retrieval.format_cells(row), *rates, "holds" if row["meets_claim"] else "fails"]


if __name__ == "__main__":
    run_app(create_app(TITLE, write_table))
