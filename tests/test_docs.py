"""The manual's examples run, its links lead somewhere, and its measured figures come from result files."""

import json
import re

import pytest
from conftest import ROOT

from keras_iris.evaluation.recognition import percent

PAGES = [ROOT / "README.md", *ROOT.glob("docs/*.md"), *ROOT.glob("keras_iris/weights/*.md")]
PAGES += [ROOT / "reproductions/checkpoints/README.md"]
RUNNABLE = ["segmentation", "recognition", "gallery", "evaluation", "encoders", "indexes", "synthetic", "training"]
RUNNABLE += ["reproduction", "quality"]


@pytest.mark.parametrize("page", ["README.md", *(f"docs/{name}.md" for name in RUNNABLE)])
def test_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    examples = re.findall(r"```python\n(.*?)```", (ROOT / page).read_text(encoding="utf-8"), re.DOTALL)
    assert examples
    for example in examples:
        exec(example, {})


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_files_and_headings(page):
    for name, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8")):
        target = page.parent / name if name else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.+)", target.read_text(encoding="utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", x).lower().replace(" ", "-") for x in headings]


NUMBER = r"\d[\d,]*(?:\.\d+)?"
MEASURED = re.compile(
    rf"(?<![\w.-])(?:({NUMBER}) (?:ms|s|seconds|minutes|hours|times as|MB|GB|PFLOP)\b"
    rf"|({NUMBER} of {NUMBER})|(\d+\.\d+)(?:%| px| /))"
)
# Constants of the code that look like measurements.
SETTINGS = {
    ("synthetic.md", "1.8"),
    ("recognition.md", "4.5"),
    ("quality.md", "3.5"),
}


def unsupported_figures(page):
    """Times, sizes, counts and rates that no result file holds, among those that their section links to."""
    for section in re.split(r"^#+ ", page.read_text(encoding="utf-8"), flags=re.MULTILINE):
        linked = [(page.parent / name).resolve() for name in re.findall(r"\]\((?!http)([^)#]+\.md)", section)]
        files = [path for path in linked if path.relative_to(ROOT.resolve()).parts[0] in ("figures", "benchmarks")]
        results = " ".join(path.read_text(encoding="utf-8") for path in files)
        for groups in MEASURED.findall(" ".join(section.split())):
            figure = "".join(groups).rstrip(",")
            if not all(re.search(rf"(?<![\d.,]){re.escape(x)}(?!,?\d|\.\d)", results) for x in figure.split(" of ")):
                yield page.name, figure


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_measured_figures_come_from_result_files(page):
    assert set(unsupported_figures(page)) <= SETTINGS


def test_a_figure_with_no_result_behind_it_is_noticed(tmp_path):
    (tmp_path / "page.md").write_text("# Speed\n\nIt takes 27 ms, misses 4 of 932, and has an EER of 0.21%.")
    assert [figure for _, figure in unsupported_figures(tmp_path / "page.md")] == ["27", "4 of 932", "0.21"]


def test_the_readmes_table_has_the_committed_cells():
    def rows(table, part):
        found = json.loads((ROOT / f"figures/table{table}.json").read_text(encoding="utf-8"))[part]
        return {x["data"]: x for x in reversed(found) if x["method"] == "Light (shipped)"}  # the first of each

    masks, circles, readme = rows(1, "measured"), rows(2, "measured"), PAGES[0].read_text(encoding="utf-8")
    for data, row in rows(4, "shipped").items():
        cells = [row["images"], row["failures"], percent(row["eer"])]
        cells.append(f"{row['at_threshold']['generalized_false_non_matches']:,} of {row['genuine_pairs']:,}")
        cells.append(f"{row['at_threshold']['false_matches']:,} of {row['completed_impostor_pairs']:,}")
        cells.append(f"{masks[data]['miou']:.2f}%" if data in masks else "no labels")
        cells.append("{inner:.2f} / {outer:.2f} px".format(**circles[data]) if data in circles else "no labels")
        assert f"| {' | '.join(map(str, cells))} |" in readme
