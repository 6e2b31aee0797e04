"""The gallery, through the library."""

import os
import sqlite3
import stat
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from unicodedata import normalize

import numpy as np
import pytest
from conftest import noisy_copy, picture, random_template
from hypothesis import given
from hypothesis import strategies as st

from keras_iris import CaptureError, Gallery, compare, encode
from keras_iris.gallery import Enrolment


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def gallery(tmp_path):
    with Gallery(tmp_path / "people 100%?#é.db", create=True) as opened:
        yield opened


def change(path, statement):
    with closing(sqlite3.connect(path)) as database, database:
        database.execute(statement)


def test_enrolled_eyes_are_found_from_other_pictures_and_strangers_are_not(gallery):
    assert gallery.identify(picture(0).image) == []
    for identity in range(4):
        for capture in 0, 1:
            assert gallery.enroll(
                picture(identity, capture, rotation_deg=0).image, f"p{identity // 2}", "LR"[identity % 2]
            )
    with Gallery(gallery.path) as again:
        for identity in range(4):
            (match,) = again.identify(picture(identity, 2, rotation_deg=9).image)
            assert match[:2] == (f"p{identity // 2}", "LR"[identity % 2])
            assert match.rotation_deg == pytest.approx(9, abs=2)
        assert again.identify(picture(5).image) == []
        assert [x[:3] for x in again.eyes()] == [("p0", "L", 2), ("p0", "R", 2), ("p1", "L", 2), ("p1", "R", 2)]
    with pytest.raises(CaptureError):
        gallery.enroll(picture(0, openness=0).image, "closed")
    assert len(gallery) == 8


def test_a_borderline_match_is_dropped_as_the_gallery_grows(gallery, rng):
    enrolled = random_template(rng)
    probes = (noisy_copy(rng, enrolled, flipped) for flipped in np.linspace(0.45, 0.48, 300))
    probe = next(x for x in probes if 0.354 < compare(enrolled, x).distance < 0.359)
    gallery.enroll(enrolled, "a")
    assert [(x.subject, x.distance) for x in gallery.identify(probe)] == [("a", compare(enrolled, probe).distance)]
    assert not gallery.threshold().extrapolated
    gallery.add(Enrolment(random_template(rng), str(k)) for k in range(2000))
    assert gallery.identify(probe) == []
    assert gallery.threshold().extrapolated
    assert [x.subject for x in gallery.identify(probe, fmr=0.1)] == ["a"]


def test_a_gallery_encodes_probes_with_its_own_encoder_and_refuses_others(tmp_path):
    path = tmp_path / "old.db"
    with Gallery(path, create=True, encoder="log-gabor") as gallery:
        gallery.enroll(picture(0, rotation_deg=0).image, "a")
    with Gallery(path, create=True) as gallery:
        assert [x.subject for x in gallery.identify(picture(0, 1, rotation_deg=0).image)] == ["a"]
        for call in gallery.identify, lambda template: gallery.enroll(template, "b"):
            with pytest.raises(ValueError, match=r"gabor-net.*cannot be compared.*log-gabor"):
                call(encode(picture(0).image))
    with pytest.raises(ValueError, match="holds templates of log-gabor"):
        Gallery(path, encoder="gabor-bank")


def test_the_file_is_its_owners_alone(tmp_path):
    (tmp_path / "empty.db").touch(0o666)
    before = os.umask(0)
    try:
        for name in "new/new.db", "empty.db":
            Gallery(tmp_path / name, create=True).close()
            assert stat.S_IMODE((tmp_path / name).stat().st_mode) == 0o600
    finally:
        os.umask(before)


def test_removal_leaves_no_byte_of_a_subject_and_every_byte_of_the_others(gallery, rng):
    names = [f"person-{k:04}-{'x' * (k % 50)}" for k in rng.permutation(1200)]
    people = {name: random_template(rng) for name in names}
    for start in range(0, 1200, 100):
        gallery.add(Enrolment(people[name], name, "L", f"/photos/{name}.png") for name in names[start : start + 100])
    gone = names[::3]
    for start in range(0, 400, 100):
        assert gallery.remove(*gone[start : start + 100]) == 100
    assert list(gallery.path.parent.iterdir()) == [gallery.path]
    data = gallery.path.read_bytes()
    for name in names[:150]:
        kept = name not in gone
        assert (name.encode() in data, people[name].packed[0, :24].tobytes() in data) == (kept, kept)
        assert [x.subject for x in gallery.identify(people[name])] == [name] * kept
    assert not any(name.encode() in data for name in gone)


def test_a_step_is_taken_whole_or_not_at_all(gallery, rng):
    left, right = random_template(rng), random_template(rng)
    assert gallery.add([Enrolment(left, "a", "left"), Enrolment(left, " a\xa0", "L"), Enrolment(right, "a", "R")]) == 2
    assert not gallery.enroll(left, "a", "L")
    for subject, side in ("", "L"), (7, "L"), ("two\nlines", ""), ("b", "up"):
        with pytest.raises(ValueError, match="Received"):
            gallery.add([Enrolment(right, "b"), Enrolment(left, subject, side)])
    with pytest.raises(ValueError, match="no template of 'A'; nothing was removed"):
        gallery.remove("a", "A")
    assert len(gallery) == 2
    assert gallery.remove("a", side="R") == 1
    assert [x[:3] for x in gallery.eyes()] == [("a", "L", 1)]


@given(
    st.sampled_from(["007", "1e3", "'; DROP TABLE templates; --", "%", "José", "王"])
    | st.text(st.characters(categories="LNPS"), min_size=1)
)
def test_names_stay_text(tmp_path_factory, name):
    template = random_template(np.random.default_rng(0))
    with Gallery(tmp_path_factory.mktemp("names") / "g.db", create=True) as gallery:
        gallery.add([Enrolment(template, name), Enrolment(template, f"{name}7")])
        assert [x.subject for x in gallery.identify(template)] == [normalize("NFC", x) for x in (name, f"{name}7")]
        assert gallery.remove(normalize("NFD", name)) == 1


def test_an_open_gallery_sees_what_others_enrol_and_remove(gallery, rng):
    templates = [random_template(rng) for _ in range(120)]

    def enrol(k):
        with Gallery(gallery.path, create=True) as own:
            (own if k % 2 else gallery).enroll(templates[k], str(k))
        return gallery.identify(templates[k])[0].subject

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(enrol, range(120))) == [str(k) for k in range(120)]
    with Gallery(gallery.path) as other:
        other.remove("119")
        other.enroll(templates[119], "renamed")  # The count is as before.
    assert [x.subject for x in gallery.identify(templates[119])] == ["renamed"]


def test_duplicates_are_one_eye_under_two_names(gallery, rng):
    a, b, c = (random_template(rng) for _ in range(3))
    gallery.add(Enrolment(random_template(rng), str(k)) for k in range(50))
    rows = [
        (a, "ann", "L"),
        (a, "ann", "L"),
        (a, "zed", ""),
        (b, "bob", "L"),
        (b, "bob", "R"),
        (c, "cy", "L"),
        (c, "cy", ""),
    ]
    gallery.add(Enrolment(noisy_copy(rng, x, 0.2 if x is a else 0.25), *name) for x, *name in rows)
    assert [x[:4] for x in gallery.duplicates()] == [("ann", "L", "zed", ""), ("bob", "L", "bob", "R")]


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda path: change(path, "PRAGMA user_version = 2"), "format 2, newer than 1"),
        (lambda path: change(path, "PRAGMA application_id = 0"), "not a gallery"),
        (lambda path: path.write_bytes(b"\x89PNG" * 999), "not a gallery"),
        (lambda path: path.write_bytes(path.read_bytes()[:70_000]), "damaged"),
        (lambda path: change(path, "UPDATE encoder SET record = replace(record, ': 22', ': 21')"), "damaged"),
        (lambda path: change(path, "DELETE FROM encoder"), "damaged"),
        (lambda path: change(path, "UPDATE templates SET bits = zeroblob(2048)"), "template 1, of 'a', fails"),
        (lambda path: change(path, "UPDATE templates SET subject = 'b'"), "fails its checksum"),
        (lambda path: change(path, "UPDATE templates SET redundancy = 0.01"), "fails its checksum"),
    ],
)
@pytest.mark.parametrize("use", [Gallery.identify, lambda x, y: x.enroll(y, "new"), lambda x, _: x.eyes()])
def test_a_damaged_or_foreign_file_is_named_and_left_alone(gallery, rng, damage, cause, use):
    gallery.enroll(template := random_template(rng), "a")
    gallery.close()
    damage(gallery.path)
    before = gallery.path.read_bytes()
    with pytest.raises(ValueError, match=cause), Gallery(gallery.path, create=True) as opened:
        use(opened, template)
    assert gallery.path.read_bytes() == before


def test_a_mistyped_path_makes_no_gallery(tmp_path):
    with pytest.raises(ValueError, match="there is no gallery at"):
        Gallery(tmp_path / "peple.db")
    with pytest.raises(ValueError, match="named like an input"):
        Gallery(tmp_path / "eye.PNG", create=True)
    assert not list(tmp_path.iterdir())


def test_a_replaced_file_is_not_searched_from_memory(gallery, rng, tmp_path):
    gallery.enroll(template := random_template(rng), "a")
    assert gallery.identify(template)
    Gallery(tmp_path / "restored.db", create=True).close()
    (tmp_path / "restored.db").replace(gallery.path)
    with pytest.raises(OSError, match="has been replaced"):
        gallery.identify(template)


def test_a_failed_capture_in_place_of_a_template_is_named(gallery):
    failure = CaptureError("no iris found")
    for call in gallery.identify, lambda x: gallery.enroll(x, "a"):
        with pytest.raises(CaptureError, match="no iris found"):
            call(failure)
    with pytest.raises(ValueError, match=r"takes a template.*no iris found"):
        gallery.add([Enrolment(failure, "a")])


def test_a_removal_that_cannot_rebuild_the_file_says_what_it_did(gallery, rng, python):
    gallery.add(Enrolment(random_template(rng), str(k)) for k in range(300))
    program = (
        "import resource, sys, keras_iris.cli; size = int(sys.argv.pop()); "
        "resource.setrlimit(resource.RLIMIT_FSIZE, (size, size)); keras_iris.cli.main()"
    )
    done = python("-c", program, "gallery", "remove", gallery.path, "7", gallery.path.stat().st_size)
    assert (done.returncode, "the templates are removed, but" in done.stderr, len(gallery)) == (2, True, 299)
