"""verify, enroll, identify, gallery, evaluate, calibrate and demo, as processes."""

import json
import re
import shutil
import subprocess
import sys

import numpy as np
import pytest
from conftest import labelled_eye, picture
from msgspec.structs import replace
from scipy.spatial.distance import squareform

import keras_iris
from keras_iris.datasets import Sample, write_manifest
from keras_iris.datasets.identities import read_identities
from keras_iris.images import read_image, write_image

NAMES = ["ann", "007", "<b>&é"]


@pytest.fixture(scope="module")
def people(tmp_path_factory):
    """NAME/left|right/0|1.png, and beside that folder a third picture of each eye and some that fail."""
    folder = tmp_path_factory.mktemp("commands")
    for identity in range(6):
        (eye := folder / "people" / NAMES[identity // 2] / ["left", "right"][identity % 2]).mkdir(parents=True)
        for capture in 0, 1:
            write_image(eye / f"{capture}.png", picture(identity, capture, rotation_deg=0).image)
        write_image(folder / f"probe{identity}.png", picture(identity, 2, rotation_deg=-7).image)
    write_image(folder / "stranger.png", picture(9).image)
    write_image(folder / "closed.png", picture(0, openness=0).image)
    return folder / "people"


def lines(done):
    return [json.loads(line) for line in done.stdout.splitlines()]


def test_verify_answers_by_its_exit_code(command, people):
    enrolled, probes = people / "ann/left/0.png", people.parent
    done = command("verify", enrolled, probes / "probe0.png", "--json")
    (result,) = lines(done)
    expected = keras_iris.compare(keras_iris.encode(enrolled), keras_iris.encode(probes / "probe0.png"))
    assert (done.returncode, done.stderr, result["match"], result["extrapolated"]) == (0, "", True, False)
    assert (result["distance"], result["threshold"]) == pytest.approx((expected.distance, expected.threshold), abs=0.01)
    assert result["rotation_deg"] == pytest.approx(-7, abs=2)

    done = command("verify", enrolled, probes / "probe1.png", "--fmr", "1e-9")
    assert (done.returncode, done.stdout[:8]) == (1, "No match")
    assert "extrapolated" in done.stdout
    for other, reason in (probes / "closed.png", "no iris found"), (probes / "none.png", "no such file"):
        done = command("verify", enrolled, other, "--json")
        assert (done.returncode, lines(done)[0]["match"]) == (2, None)
        assert reason in lines(done)[0]["status"]
    for option in ("--fmr", "0.35"), ("--encoder", "nope"), ("--side", "up"):
        done = command("verify", enrolled, enrolled, *option)
        assert (done.returncode, done.stdout, done.stderr.count("\n")) == (2, "", 1)


def test_a_closed_pipe_does_not_read_as_no_match(people):
    image = people / "ann/left/0.png"
    with subprocess.Popen(
        [sys.executable, "-m", "keras_iris", "verify", image, image], stdout=subprocess.PIPE
    ) as process:
        process.stdout.close()
    assert process.returncode == 2


def test_from_a_folder_to_identities_and_back(command, people, tmp_path):
    gallery, probes = tmp_path / "g.db", people.parent
    assert lines(command("enroll", gallery, people, "--json"))[0]["added"] == 12
    done = command(
        "enroll", gallery, people / "ann/left", probes / "closed.png", "--subject", "ann", "--side", "L", "--json"
    )
    assert (done.returncode, lines(done)[0]["already_enrolled"], lines(done)[0]["templates"]) == (1, 2, 12)
    assert "closed.png: no iris found" in done.stderr

    images = [*(probes / f"probe{k}.png" for k in range(6)), probes / "stranger.png"]
    done = command("identify", gallery, *images, "--json")
    assert done.returncode == 1
    assert command("identify", gallery, *images[:-1]).returncode == 0
    assert [(x["path"], x["status"]) for x in lines(done)] == [(str(path), "ok") for path in images]
    expected = [[(name, side)] for name in NAMES for side in "LR"] + [[]]
    assert [[(m["subject"], m["side"]) for m in x["matches"]] for x in lines(done)] == expected

    assert command("gallery", "duplicates", gallery).stdout == ""
    command("enroll", gallery, images[2], "--subject", "mallory", "--force")
    assert command("gallery", "duplicates", gallery).stdout.startswith("007 L = mallory (distance 0.")
    assert command("gallery", "remove", gallery, "7").returncode == 2
    assert command("gallery", "remove", gallery, "007", "mallory").stdout == "Erased 5 templates.\n"
    assert {x["subject"] for x in lines(command("gallery", "list", gallery, "--json"))} == {NAMES[0], NAMES[2]}
    done = command("identify", gallery, images[2], probes / "closed.png")
    assert done.returncode == 1
    assert [line.split(": ")[1] for line in done.stdout.splitlines()] == ["no match", "no answer"]


def test_enrolling_never_guesses_or_merges_names(command, people, manifest, tmp_path):
    cases = {
        "no subject": [people / "ann/left"],
        "the inputs name 5": [manifest, "--subject", "ann"],
        "the inputs name 3": [people, "--subject", "ann"],
        "the inputs name both": [people / "ann", "--subject", "ann", "--side", "L"],
    }
    for cause, arguments in cases.items():
        done = command("enroll", tmp_path / "g.db", *arguments)
        assert (done.returncode, cause in done.stderr) == (2, True)
    assert not (tmp_path / "g.db").exists()


@pytest.mark.parametrize(
    ("name", "subject", "side"),
    [
        ("ann/1.png", "ann", ""),
        ("ann/Left/1.png", "ann", "L"),
        ("R/ann/1.png", "ann", "R"),
        ("ann/ann_right_2.png", "ann", "R"),
        ("ann/L3.png", "ann", "L"),
        ("ann/ann_r_smith.png", "ann", ""),
        ("ann/right_eye/1.png", "ann", "R"),
        ("ann/leftEye1.png", "ann", "L"),
        ("ann/img_L_01_a.png", "ann", "L"),
        ("ann/3fa9c2r.png", "ann", ""),
        ("ann/r_smith_1.png", "ann", ""),
        ("ann/bright.png", "ann", ""),
        ("site/ann/1.png", "site/ann", ""),
        ("anything/S1007R01.jpg", "007", "R"),
        ("1_L.png", "", "L"),
    ],
)
def test_a_path_names_its_subject_and_side(tmp_path, name, subject, side):
    (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
    (tmp_path / name).touch()
    assert [(x.subject, x.side) for x in read_identities([tmp_path, tmp_path])] == [(subject, side)]


def test_paths_that_would_merge_people_or_eyes_do_not(tmp_path):
    for name in "sites/paris/001/01_L.bmp", "sites/rome/001/01_L.bmp", "mixed/dan/L/1_R.png":
        (tmp_path / name).parent.mkdir(parents=True)
        (tmp_path / name).touch()
    assert [x.subject for x in read_identities([tmp_path / "sites"])] == ["paris/001", "rome/001"]
    with pytest.raises(ValueError, match="both left and right"):
        read_identities([tmp_path / "mixed"])


def test_evaluate_writes_scores_figures_and_a_page_that_stands_alone(command, people, tmp_path):
    folder = shutil.copytree(people, tmp_path / "people")
    shutil.copy(people.parent / "closed.png", folder / "007/left/2.png")
    (folder / "twin").mkdir()
    shutil.copy(people.parent / "probe0.png", folder / "twin")
    (tmp_path / "out").mkdir()
    (tmp_path / "out/report.html").touch(0o644)
    done = command("evaluate", folder, "--out", tmp_path / "out")
    assert (tmp_path / "out/report.html").stat().st_mode & 0o777 == 0o600
    assert done.returncode == 1, done.stderr
    summary, scores = json.loads((tmp_path / "out/summary.json").read_text()), np.load(tmp_path / "out/scores.npz")
    assert scores["distances"].dtype == np.float32
    expected = keras_iris.compare_all(keras_iris.encode_all(scores["paths"].tolist()))
    np.testing.assert_allclose(scores["distances"], squareform(expected, checks=False), atol=1e-6)
    assert np.isnan(scores["distances"]).sum() == 13
    assert (summary["images"], summary["genuine_pairs"], summary["impostor_pairs"]) == (14, 8, 83)
    assert (summary["eer"], summary["failure_to_enrol"]) == (2 / 8, 1 / 14)
    assert (summary["standard_eer"], summary["failure_to_acquire"]) == (2 / 72, 1 / 14)
    assert (summary["completed_genuine_pairs"], summary["completed_impostor_pairs"]) == (6, 72)
    expected_errors = {"false_matches": 2, "fmr": 2 / 72, "generalized_fmr": 2 / 83}
    expected_errors |= {
        "false_non_matches": 0,
        "fnmr": 0,
        "generalized_false_non_matches": 2,
        "generalized_fnmr": 2 / 8,
    }
    assert expected_errors.items() <= summary["at_threshold"].items()
    assert summary["suspected_label_errors"] == [{"eyes": ["ann L", "twin"], "false_matches": 2}]
    assert [x["path"] for x in summary["failures"]] == [str(folder / "007/left/2.png")]

    page = (tmp_path / "out/report.html").read_text(encoding="utf-8")
    assert [x[:14] for x in re.findall(r'(?:src|href)="(.*?)"', page)] == ["data:image/svg"] * 3 + [
        "data:image/jpe"
    ] * 24
    assert "&lt;b&gt;&amp;é" in page
    assert NAMES[2] not in page
    for text in page, done.stdout:
        assert re.search(r"Generalized EER\D+25\.00%", text)
        assert all(counts in text for counts in ("2 of 72", "2 of 83", "0 of 6", "2 of 8", "13 of 91 pairs"))


def test_own_segments_replace_the_segmenter(command, tmp_path):
    samples, templates = [], []
    for k in range(4):
        image, eye = picture(k // 2, k).image, labelled_eye(picture(k // 2, k))
        write_image(tmp_path / f"{k}.png", image)
        write_image(tmp_path / f"mask{k}.png", eye.mask)
        samples.append(
            Sample(tmp_path / f"{k}.png", str(k // 2), "", "", tmp_path / f"mask{k}.png", eye.pupil, eye.iris)
        )
        templates.append(keras_iris.encode(image, eye))
    write_manifest(tmp_path / "all.csv", samples)
    write_manifest(tmp_path / "some.csv", samples[:3])
    done = command("evaluate", tmp_path / "all.csv", "--segments", tmp_path / "some.csv", "--out", tmp_path, "--json")
    assert "no row for this image" in lines(done)[0]["failures"][0]["reason"]
    expected = keras_iris.compare_pairs([*templates[:3], keras_iris.CaptureError()])
    np.testing.assert_array_equal(np.load(tmp_path / "scores.npz")["distances"], expected)


def test_an_edited_encoder_decides_nothing_until_it_is_calibrated(python, command, people, tmp_path):
    edited, image = tmp_path / "edited.json", people / "ann/left/0.png"
    edited.write_text(replace(keras_iris.load_encoder(), turns=5).to_json())
    done = command("verify", image, image, "--encoder", edited)
    assert (done.returncode, "keras-iris calibrate" in done.stderr) == (2, True)
    assert (
        lines(command("evaluate", people, "--encoder", edited, "--out", tmp_path, "--json"))[0]["at_threshold"] is None
    )

    for k in range(146):
        (folder := tmp_path / f"camera/{k // 2}").mkdir(parents=True, exist_ok=True)
        write_image(folder / f"{k}.png", picture(100 + k // 2, k % 2, size=(200, 150), iris_radius=55).image)
    arguments = "calibrate", "camera", "--encoder", edited, "--out", tmp_path / "mine.json"  # by the set's name
    done = python("-m", "keras_iris", *arguments, KERAS_IRIS_DATA=str(tmp_path))
    assert done.returncode == 0, done.stderr
    mine = keras_iris.load_encoder(tmp_path / "mine.json")
    assert (mine.name, mine.turns, mine.threshold(1e-4).extrapolated) == ("mine", 5, True)
    assert mine.threshold(1e-2).distance > keras_iris.load_encoder().threshold(1e-2).distance  # It tries fewer turns.
    assert command("verify", image, people / "ann/left/1.png", "--encoder", tmp_path / "mine.json").returncode == 0


def test_the_demo_tells_its_eyes_apart_and_draws_them(command, tmp_path):
    done = command("demo", "--out", tmp_path)
    assert done.returncode == 0, done.stderr
    assert re.search(r"same.png: Match.*is synthetic-1.*other.png: No match.*a stranger", done.stdout, re.DOTALL)
    assert read_image(tmp_path / "stages.png").std() > 30


def test_recognition_loads_neither_tensorflow_nor_matplotlib(python, people):
    program = "import sys, keras_iris as k; t = k.encode(sys.argv[1]); k.compare(t, t); print(*sys.modules)"
    loaded = set(python("-c", program, people / "ann/left/0.png").stdout.split())
    assert loaded & {"numba", "keras", "tensorflow", "matplotlib"} == {"numba"}
