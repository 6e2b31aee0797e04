"""The table scripts, as processes."""

import csv
import json
import shutil
from dataclasses import replace

import cv2
import numpy as np
import pytest
from conftest import picture
from methods import ASPP

import keras_iris
from keras_iris.datasets import Sample, read_samples, write_manifest
from keras_iris.encoding.filtering import template_of
from keras_iris.encoding.sheet import unroll
from keras_iris.evaluation.tables import Panel, Report
from keras_iris.images import read_image, write_image
from keras_iris.segmentation.results import read_segments


@pytest.fixture
def table(python, small_clone, tmp_path):
    def run(number, *options):
        done = python(small_clone / f"reproductions/table{number}.py", "--out", tmp_path / "out", *options)
        assert done.returncode == 0, done.stderr
        record = json.loads((tmp_path / f"out/table{number}.json").read_text(encoding="utf-8"))
        return done.stdout, {row.get("method", row["data"]): row for row in record["measured"]}

    return run


def test_without_data_the_table_is_measured_on_synthetic_eyes_and_says_so(python, tmp_path):
    process = python("reproductions/table1.py", "--out", tmp_path)
    assert process.returncode == 0, process.stderr
    lines = process.stdout.splitlines()
    assert "reduced, width 1/8" in lines[0]
    assert len(lines) <= 40 and max(map(len, lines)) <= 120
    assert "runs on synthetic eyes" in process.stderr
    rows = json.loads((tmp_path / "table1.json").read_text(encoding="utf-8"))["measured"]
    methods = ["RTV-L1", "MFCN-style", "IrisParseNet (ASPP)", "IrisParseNet (PSP)", "Light (shipped)"]
    expected = [(method, *data) for data in (("synthetic", 50), ("synthetic-hard", 300)) for method in methods]
    assert [(row["method"], row["data"], row["images"]) for row in rows] == expected
    assert [bool(row["checked_images"]) for row in rows] == [False] * 5 + [True] * 5
    assert rows[4]["miou"] > 85
    assert min(row["miou"] for row in rows[:5]) > 35  # The briefly trained networks miss colour and small irises.
    for row in rows[:5]:
        folded = 0.01 if row["method"] == "MFCN-style" else None  # E1 folds an image that it gets over half wrong.
        assert row["e2"] == pytest.approx(row["e1"] / 2, rel=folded)
    files = [(tmp_path / f"table1.{suffix}").read_text(encoding="utf-8") for suffix in ("md", "tex")]
    for row in rows:
        assert all(f"{row['miou']:.2f}" in text for text in (process.stdout, *files))
    for text, option in zip(files, ("--dataset PATH", "-{}-dataset PATH"), strict=True):  # LaTeX would set a dash.
        assert "generated eyes" in text
        assert option in text


def test_reduced_networks_are_named_and_an_untuned_baseline_is_left_out(table, manifest, tmp_path):
    samples = [replace(sample, split="") for sample in read_samples(manifest, "test")]
    write_manifest(tmp_path / "manifest.csv", samples)
    printed, rows = table(2, "--dataset", tmp_path / "manifest.csv", "--details")
    assert "Networks: reduced, width 1/8, 3,000 steps" in printed.splitlines()[0]
    assert "Models measured" in printed
    assert list(rows) == ["IrisParseNet (ASPP)", "IrisParseNet (PSP)", "Light (shipped)"]


def test_anybodys_predictions_become_a_row(table, command, manifest, tmp_path):
    (tmp_path / "theirs").mkdir()
    with (tmp_path / "theirs/segments.csv").open("w", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(["path", "mask", "pupil_x", "pupil_y", "pupil_r", "iris_x", "iris_y", "iris_r"])
        for x in read_samples(manifest, "test")[1:]:  # the labels, from another machine, with one circle moved
            writer.writerow([f"D:\\eyes\\{x.path.name}", x.mask, *x.pupil, x.iris.x + 5, *x.iris[1:]])
    command("segment", manifest, "--out", tmp_path / "ours")
    options = "--dataset", manifest, "--predictions", tmp_path / "theirs", "--predictions", tmp_path / "ours"

    rows = table(1, *options)[1]
    assert (rows["theirs"]["miou"], rows["theirs"]["failures"]) == (75, 1)
    assert rows["ours"]["miou"] == pytest.approx(rows["Light (shipped)"]["miou"], abs=0.05)
    differences = json.loads((tmp_path / "out/table1.json").read_text(encoding="utf-8"))["differences"]
    (gap,) = (x for x in differences if (x["method"], x["against"], x["measure"]) == (ASPP, "theirs", "miou"))
    assert (gap["difference"], gap["low"]) == (pytest.approx(rows[ASPP]["miou"] - 75), None)  # It is one subject.
    theirs = table(2, *options)[1]["theirs"]
    assert (theirs["inner"], theirs["outer"], theirs["failures"]) == (0, 5, 1)


def test_only_the_authors_set_shares_a_row_with_published_figures(table, manifest, tmp_path):
    folder = tmp_path / "CASIA-Iris-Distance/test"
    for index, sample in enumerate(read_samples(manifest, "test")):
        image = read_image(sample.path)
        layers = image, sample.labels().mask, *sample.regions(image.shape)
        for name, pixels in zip(
            ("image", "SegmentationClass", "pupil_edge_mask", "iris_edge_mask"), layers, strict=True
        ):
            (folder / name).mkdir(parents=True, exist_ok=True)
            write_image(folder / name / f"S4031D0{index}.{'JPEG' if name == 'image' else 'png'}", pixels)
    printed = table(2, "--dataset", folder.parent, "--dataset", manifest)[0].split("Published, on")[0]
    authors, other = (line.split() for line in printed.splitlines() if "(ASPP)" in line)
    assert authors[-5:] == ["4.13", "7.80", "5.96", "0.42", "0.67"]
    assert other[-5:] == ["–"] * 5


def test_mistakes_exit_2_with_their_cause(python, small_clone, manifest, tmp_path):
    (tmp_path / "segments.csv").write_text("path,mask\nother.png,other.png\n")
    shutil.copytree(manifest.parent, tmp_path / "small")
    write_image(read_samples(tmp_path / "small", "test")[0].mask, np.eye(8, dtype=bool))
    for options, cause in [
        (("--dataset", "nowhere"), "nowhere"),
        (("--dataset", manifest, "--profile", "paper"), "add --train"),
        (("--dataset", manifest, "--predictions", tmp_path), "no masks for any image"),
        (("--dataset", tmp_path / "small"), "(8, 8)"),
    ]:
        done = python(small_clone / "reproductions/table1.py", "--out", tmp_path / "out", *options)
        assert done.returncode == 2
        assert cause in done.stderr
        assert "Traceback" not in done.stderr


def test_a_set_that_suits_only_one_half_of_the_figures_gives_that_half(python, small_clone, manifest, tmp_path):
    unlabelled = [Sample(x.path, x.subject, x.side, x.split) for x in read_samples(manifest)]
    write_manifest(tmp_path / "manifest.csv", unlabelled)
    (tmp_path / "RTV-L1").mkdir()
    write_manifest(tmp_path / "RTV-L1/segments.csv", read_samples(manifest, "test"))
    options = "--dataset", tmp_path / "manifest.csv", "--predictions", tmp_path / "RTV-L1", "--out", tmp_path / "out"
    done = python(small_clone / "reproductions/figures.py", *options)
    assert done.returncode == 0 and "Figures 10 to 15 are left out" in done.stderr
    rows = json.loads((tmp_path / "out/figures.json").read_text(encoding="utf-8"))["roc"]
    assert "Tuning RTV-L1 on the val split" in done.stderr
    assert {"RTV-L1", "RTV-L1 (given)"} <= {row["method"] for row in rows}


def test_results_under_an_unknown_status_are_not_taken_for_failures(tmp_path):
    (tmp_path / "segments.csv").write_text("path,status,mask\na.png,OK,a.png\nb.png,closed,\nc.png,success,c.png\n")
    with pytest.raises(ValueError, match=r"line 4.*'success'"):
        read_segments(tmp_path)


def test_names_stay_text(capsys):
    name = r"[red]a|b_1 <i>\input{x} 5% & $"
    report = Report("Title", [Panel("Panel", ["Method", "Data"], [[name, "x"]])], [])
    report.print()
    assert name in capsys.readouterr().out
    assert r"| \[red\]a\|b\_1 \<i\>\\input{x} 5% \& \$ | x |" in report.markdown()
    assert r"\textbackslash{}input\{x\} 5\% \& \$ & x \\" in report.latex()


def test_table4_scores_the_plain_distance_of_the_papers_code(table, manifest, tmp_path):
    manifest = shutil.copytree(manifest.parent, tmp_path / "eyes") / manifest.name
    (blank_path,) = (x.path for x in read_samples(manifest) if x.path.stem == "s0-0003_R_00")
    write_image(blank_path, np.zeros_like(read_image(blank_path)))
    printed, rows = table(4, "--dataset", manifest, "--split", "all", "--predictions", manifest)
    assert list(rows) == ["RTV-L1", "IrisParseNet (ASPP)", "IrisParseNet (PSP)", "Light (shipped)", "manifest.csv"]
    samples = [x for x in read_samples(manifest) if x.path != blank_path]
    eyes = [keras_iris.Eye.given(x.path, x.pupil, x.iris, x.mask) for x in samples]
    encoder = keras_iris.load_encoder("log-gabor")
    # The paper's pipeline has no roll compensation and no quality checks, which reject three of these images.
    templates = [template_of(unroll(read_image(x.path), eye, encoder)) for x, eye in zip(samples, eyes, strict=True)]
    (i, j), names = np.triu_indices(19, 1), np.array([x.subject + x.side for x in samples])
    distances = keras_iris.compare_all(templates, corrected=False)[i, j]
    genuine, impostor = distances[names[i] == names[j]], distances[names[i] != names[j]]
    index = (impostor.mean() - genuine.mean()) / np.sqrt((genuine.var() + impostor.var()) / 2)
    row = rows["manifest.csv"]
    assert row["failures"] == 1
    assert (row["genuine_pairs"], row["impostor_pairs"], row["decidability"]) == (10, 180, pytest.approx(index, 1e-4))
    for text in printed, *((tmp_path / f"out/table4.{x}").read_text(encoding="utf-8") for x in ("md", "tex")):
        assert f"{index:.2f}" in text
        assert f"{row['at_eer']['false_matches']} of {len(impostor)}" in text  # of the completed comparisons
        assert "3.4474" in text.split("Published, on")[1]
        assert "3.4474" not in text.split("Published, on")[0]


def test_without_data_table3_counts_the_synthetic_eyes(table):
    row = table(3)[1]["synthetic"]
    counts = [row[key] for key in ("subjects", "classes", "images", "genuine_pairs", "impostor_pairs")]
    assert counts == [5, 10, 50, 10 * 10, 50 * 49 // 2 - 100]


def test_faces_are_cropped_to_their_eyes_and_a_missed_one_stays_in_the_count(table, tmp_path):
    def eye(identity, capture):
        return picture(identity, capture, size=(760, 700), iris_radius=85, centre=(380, 400), rotation_deg=0).image

    for name in "distance", "miche":
        (tmp_path / name).mkdir()
    for subject, shot in (1, 0), (1, 1), (2, 0), (2, 1):
        right, left = eye(2 * subject, shot), eye(2 * subject + 1, shot)
        face = cv2.copyMakeBorder(np.hstack([right, left]), 500, 528, 400, 432, cv2.BORDER_REPLICATE)
        write_image(tmp_path / f"distance/S400{subject}D0{shot}.jpg", face)
        for device in "IP5", "GS4":
            write_image(tmp_path / f"miche/00{subject}_{device}_IN_F_LI_01_{shot}.jpg", left)
    write_image(tmp_path / "distance/S4002D09.jpg", np.full((1728, 2352), 90, np.uint8))

    rows = table(3, "--dataset", tmp_path / "distance", "--dataset", tmp_path / "miche")[1]
    found = {name: [row[key] for key in ("classes", "images", "missing", "resolution")] for name, row in rows.items()}
    assert found == {"distance": [4, 10, 2, "400×400"]} | {f"miche:{x}": [2, 4, 0, "400×400"] for x in ("GS4", "IP5")}
    for crop in read_samples(tmp_path / "out/runs/crops/distance")[:8]:
        source = eye(2 * int(crop.subject) + (crop.side == "L"), 2)
        assert keras_iris.compare(keras_iris.encode(crop.path), keras_iris.encode(source))
    row = table(4, "--dataset", tmp_path / "distance")[1]["Light (shipped)"]
    assert (row["failures"], row["at_eer"]["generalized_false_non_matches"], row["genuine_pairs"]) == (2, 4, 8)
    assert (row["completed_genuine_pairs"], row["completed_impostor_pairs"]) == (4, 24)
