"""Searching a gallery by shortlist."""

import json

import numpy as np
import pytest
from conftest import labelled_eye, noisy_copy, picture, random_template
from scipy import ndimage

import keras_iris
from keras_iris.gallery import Enrolment
from keras_iris.gallery import gallery as galleries
from keras_iris.index import base, shortlist
from keras_iris.matching.stack import Stack


def encoded(identity, capture=0, encoder="gabor-bank", **changes):
    eye = picture(identity, capture, **changes)
    return keras_iris.encode(eye.image, labelled_eye(eye), encoder=encoder)


def signs(template):
    return np.where(template.mask, 2 * template.code.astype(int) - 1, 0)


def test_scores_equal_their_definition(monkeypatch):
    monkeypatch.setattr(base, "WORTH_THREADS", 0)
    rng, probe = np.random.default_rng(0), encoded(0)
    templates = [random_template(rng, probe.encoder, shown=rng.random()) for _ in range(1100)]
    templates += [
        probe,
        noisy_copy(rng, probe, 1),
        noisy_copy(rng, probe, 0, turn=-21),
        random_template(rng, probe.encoder, shown=0),
    ]
    stack, sketches = Stack.of(templates, probe.encoder), shortlist.Shortlist(probe.encoder, 2000)
    for count in 1, 512, 700, 700, len(stack):
        sketches.update(stack[:count])

    smooth = ndimage.convolve1d(signs(probe), [1, 2, 3, 2, 1], mode="wrap") * probe.mask
    smooth = np.array([np.roll(smooth, -turn, axis=2)[1:, :, ::4] for turn in range(-21, 22, 3)])
    turned = shortlist._sure_signs(Stack.of([probe], probe.encoder), shortlist._layout(probe.encoder))
    turned = turned.reshape(15, 64, 3, 8)[..., ::-1].transpose(0, 2, 3, 1)
    for chosen, values in zip(turned, smooth, strict=True):
        assert (
            np.count_nonzero(chosen) == 384 and (chosen * values)[chosen != 0].min() >= abs(values)[chosen == 0].max()
        )
    kept = np.array([signs(template)[1:, :, ::4] for template in templates])
    filler = (-1) ** np.add.outer(np.arange(8), np.arange(64))
    lead = np.einsum("tfrc,nfrc->nt", turned, np.where(kept, kept, filler)).max(axis=1)
    weights = (np.maximum(abs(kept).sum(axis=(1, 2, 3)), 1) * np.sqrt(stack.redundancy)) ** -0.5
    scores = sketches.scores(Stack.of([probe], probe.encoder), len(stack))
    np.testing.assert_allclose(scores / weights, lead // 2, atol=1e-3)


@pytest.fixture(scope="module", params=["gabor-net", "gabor-bank", "log-gabor", "pofnet"])
def crowd(request, tmp_path_factory):
    """Six eyes among 3,000 random templates, and the first one again under another name."""
    rng, name = np.random.default_rng(1), request.param
    with keras_iris.Gallery(tmp_path_factory.mktemp("crowd") / "people.db", create=True, encoder=name) as gallery:
        gallery.add(Enrolment(random_template(rng, name), f"stranger {k}") for k in range(3000))
        gallery.add(Enrolment(encoded(k, 0, name, rotation_deg=0), f"eye {k}") for k in range(6))
        yield gallery


def test_a_shortlist_gives_the_full_searchs_answers(crowd):
    for k, degrees in enumerate([-9, -5, 0, 3, 7, 10, 0]):
        probe = encoded(k, 1, crowd.encoder, rotation_deg=degrees)
        matches = crowd.identify(probe, shortlist=True)
        assert [match.subject for match in matches] == [f"eye {k}"] * (k < 6)
        assert matches == crowd.identify(probe, shortlist=False)
    assert crowd.identify(random_template(np.random.default_rng(2), crowd.encoder, shown=0), shortlist=True) == []


def test_the_sketches_follow_what_others_enrol_and_remove(crowd):
    probe = encoded(7, 1, crowd.encoder, rotation_deg=0)
    assert crowd.identify(probe, shortlist=True) == []
    with keras_iris.Gallery(crowd.path) as other:
        other.enroll(encoded(7, 0, crowd.encoder, rotation_deg=0), "newcomer")
        assert [match.subject for match in crowd.identify(probe, shortlist=True)] == ["newcomer"]
        other.remove("stranger 5")
        assert [match.subject for match in crowd.identify(probe, shortlist=True)] == ["newcomer"]
        other.remove("newcomer")
    assert crowd.identify(probe, shortlist=True) == []


def test_it_is_the_default_only_in_a_large_gallery_of_a_measured_encoder(crowd, monkeypatch):
    probe = encoded(0, 1, crowd.encoder, rotation_deg=0)
    monkeypatch.setattr(shortlist.Shortlist, "candidates", lambda *_: np.arange(5))
    assert crowd.identify(probe)
    monkeypatch.setattr(galleries, "LARGE", 3000)
    assert bool(crowd.identify(probe)) == (crowd.encoder.name not in ("gabor-net", "gabor-bank"))
    assert crowd.identify(probe, shortlist=False)


def test_duplicates_are_found_by_shortlist(tmp_path, command):
    rng = np.random.default_rng(3)
    with keras_iris.Gallery(tmp_path / "people.db", create=True, encoder="gabor-bank") as gallery:
        assert gallery.duplicates(shortlist=True) == gallery.identify(encoded(0), shortlist=True) == []
        gallery.add(Enrolment(encoded(k % 3, k // 3), f"eye {k}") for k in range(5))
        gallery.add(Enrolment(random_template(rng, gallery.encoder), f"stranger {k}") for k in range(900))
        full = gallery.duplicates()
    assert {(x.subject, x.other_subject) for x in full} == {("eye 0", "eye 3"), ("eye 1", "eye 4")}
    done = command("gallery", "duplicates", tmp_path / "people.db", "--shortlist", "--json")
    assert [json.loads(line) for line in done.stdout.splitlines()] == [x._asdict() for x in full]


@pytest.mark.parametrize("name", ["casia-interval", "iitd"])
def test_real_mates_that_match_are_on_the_shortlist(real_val, name):
    samples = real_val(name)
    templates = keras_iris.encode_all(sample.path for sample in samples)
    stack, eyes = Stack.of(templates, templates[0].encoder), np.array([x.subject + x.side for x in samples])
    sketches = shortlist.Shortlist(stack.encoder, len(stack))
    sketches.update(stack)
    scores = np.array([sketches.scores(stack[i : i + 1], len(stack)) for i in range(len(stack))])
    same = eyes[:, None] == eyes
    matched = same & (keras_iris.compare_all(templates) < stack.encoder.threshold(1e-9).distance)
    np.fill_diagonal(matched, False)
    assert (scores[matched] > np.quantile(scores[~same], 1 - shortlist.SHARE)).mean() > 0.995
