"""The kernel and the calls on top of it, against plain NumPy."""

import math

import numpy as np
import pytest
from conftest import noisy_copy, random_template
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace
from scipy.spatial.distance import squareform

from keras_iris import CaptureError, Template, compare, compare_all, compare_pairs, load_encoder

BANK, MASEK = load_encoder("gabor-bank"), load_encoder("log-gabor")
seeds = st.integers(0, 2**32)


def reference(a, b):
    """For each turn of b from a, the most telling first: the corrected distance, the plain one, and the bits."""
    encoder, rows = a.encoder, []
    for turn in range(-encoder.turns, encoder.turns + 1):
        both = np.roll(a.mask, turn, 2) & b.mask
        if not both.any():
            rows.append((0, 0.5, math.nan, 0))
            continue
        plain = (np.roll(a.code, turn, 2) != b.code)[both].mean()
        scale = math.sqrt(both.sum() / (a.redundancy * b.redundancy) ** (encoder.caution / 2) / encoder.typical_bits)
        corrected = 0.5 * (2 * plain) ** scale if scale > 1 else 0.5 - (0.5 - plain) * scale
        rows.append(((plain - 0.5) * scale, min(corrected, 0.5), plain, both.sum()))
    return np.array(sorted(rows))[:, 1:]


@given(seeds, st.integers(1, 5), st.sampled_from([8, 24, 40]), st.integers(32, 300), st.sampled_from([0.02, 0.5, 1]))
def test_the_kernel_equals_numpy_for_codes_of_any_size(seed, filters, rings, columns, shown):
    sampling = replace(BANK.sampling, columns=columns)
    encoder = replace(BANK, sampling=sampling, filters=BANK.filters[:1] * filters, rings=rings, turns=seed % 17)
    rng = np.random.default_rng(seed)
    a, b = (random_template(rng, encoder, shown) for _ in range(2))
    expected = reference(a, b)
    assert compare_all([a], [b])[0, 0] == pytest.approx(expected[0, 0], abs=1e-6)
    plain = np.fmin.reduce(expected[:, 1])
    assert compare_all([a], [b], corrected=False)[0, 0] == pytest.approx(plain, abs=1e-6, nan_ok=True)


def test_the_byte_counters_do_not_overflow():
    encoder = replace(BANK, rings=64, turns=0)
    ones = np.ones(encoder.shape, bool)
    black, white = (Template.from_bits(encoder, code, ones) for code in (~ones, ones))
    assert compare_all([black, white], [white], corrected=False).tolist() == [[1], [0]]


@given(seeds, st.sampled_from([BANK, MASEK]), st.integers(-8, 8))
def test_a_comparison_gives_the_turn_and_the_bits(seed, encoder, turn):
    rng = np.random.default_rng(seed)
    a = random_template(rng, encoder, 0.4)
    b = noisy_copy(rng, a, 0.35, turn)
    distance, plain, bits = reference(a, b)[0]
    found, back = compare(a, b), compare(b, a)
    assert (found.distance, found.hamming, found.bits) == pytest.approx((distance, plain, bits), abs=1e-6)
    assert found.rotation_deg == pytest.approx(turn * 360 / encoder.sampling.columns)
    assert (back.distance, back.rotation_deg) == (found.distance, -found.rotation_deg)
    assert found.match is bool(found) is True


@given(seeds)
def test_masked_bits_never_count(seed):
    rng = np.random.default_rng(seed)
    a, b = random_template(rng, BANK), random_template(rng, BANK)
    flipped = Template.from_bits(BANK, b.code ^ ~b.mask, b.mask)
    assert compare(a, flipped) == compare(a, b)
    assert not compare(a, b)
    # Nor do the bits that only the other template masks.
    unturned = replace(BANK, turns=0)
    a, b, changed = (
        Template.from_bits(unturned, *x) for x in ((a.code, a.mask), (b.code, b.mask), (b.code ^ ~a.mask, b.mask))
    )
    assert len(set(compare_all([a], [b, changed], corrected=False)[0])) == 1


@pytest.mark.parametrize("count", [0, 1, 8, 24])
def test_a_few_equal_bits_are_no_match(count):
    rng = np.random.default_rng(count)
    mask = np.zeros(BANK.shape, bool)
    mask.flat[rng.choice(mask.size, count, replace=False)] = True
    sliver = Template.from_bits(BANK, rng.random(BANK.shape) < 0.5, mask)
    found = compare(sliver, sliver)
    assert (found.match, found.bits) == (False, count)


def test_plain_patterns_do_not_match_even_themselves():
    columns = np.broadcast_to(np.arange(256), BANK.shape)
    for code in columns < 0, columns % 16 < 8, columns < 128:
        template = Template.from_bits(BANK, code, columns >= 0)
        found = compare(template, template)
        assert (found.hamming, found.match) == (0, False)


def test_redundancy_counts_repeated_bits():
    rng = np.random.default_rng(0)
    code, mask = rng.random(BANK.shape) < 0.5, np.ones(BANK.shape, bool)
    independent = Template.from_bits(BANK, code, mask).redundancy
    assert independent == pytest.approx(1.25, abs=0.05)  # The estimate's own noise adds 1 / filters.
    assert Template.from_bits(BANK, code[[0, 0, 0, 0]], mask).redundancy == pytest.approx(2, abs=0.2)
    doubled = Template.from_bits(BANK, code[..., ::2].repeat(2, axis=2), mask).redundancy
    assert doubled / independent == pytest.approx(1 + 2 * 0.5**2, abs=0.15)


@pytest.mark.parametrize(("rows", "columns"), [(1, 1), (1, 700), (300, 1), (37, 41), (0, 3), (3, 0)])
def test_every_shape_of_batch_agrees_with_single_comparisons(rows, columns):
    rng = np.random.default_rng(0)
    pool = [random_template(rng) for _ in range(6)]
    table = np.array([[compare(a, b).distance for b in pool] for a in pool], np.float32)
    top, left = rng.integers(6, size=rows), rng.integers(6, size=columns)
    found = compare_all((pool[i] for i in top), [pool[j] for j in left])
    assert found.dtype == np.float32
    np.testing.assert_array_equal(found, table[np.ix_(top, left)])


@given(st.lists(st.booleans(), max_size=14))
def test_pairs_are_condensed_as_in_scipy_with_nan_for_failures(present):
    rng = np.random.default_rng(0)
    templates = [random_template(rng) if x else CaptureError("no iris") for x in present]
    square = compare_all(templates)
    assert np.array_equal(np.isnan(square), ~np.outer(present, present).astype(bool))
    np.testing.assert_array_equal(compare_pairs(templates), squareform(square, checks=False) if present else [])


@pytest.mark.parametrize(
    "other",
    [
        MASEK,
        replace(BANK, fragile=0.3),
        replace(BANK, sampling=replace(BANK.sampling, crowding=1.0)),
        replace(BANK, calibration=replace(BANK.calibration, step=0.5)),
    ],
)
def test_templates_of_different_encoders_are_refused(other):
    rng = np.random.default_rng(0)
    a, b = random_template(rng, BANK), random_template(rng, other)
    for call in lambda: compare(a, b), lambda: compare_all([a], [a, b]), lambda: compare_pairs([a, b]):
        with pytest.raises(ValueError, match=f"{other.fingerprint}.*cannot be compared.*{BANK.fingerprint}"):
            call()


def test_what_is_no_template_is_named():
    template = random_template(np.random.default_rng(0))
    with pytest.raises(ValueError, match=r"Received: 'a\.png'"):
        compare("a.png", template)
    with pytest.raises(ValueError, match="Received one template"):
        compare_all(template, [template])


def test_a_template_survives_saving_and_damage_is_noticed():
    template = random_template(np.random.default_rng(0), MASEK)
    data = template.to_bytes()
    loaded = Template.from_bytes(data)
    assert (loaded, loaded.redundancy) == (template, template.redundancy)
    unknown_format = data.replace(b'"format":1,', b'"format":4,')
    for damaged in data[:-9], b"", b"[]", data.replace(b'"turns":8', b'"turns":9'), unknown_format:
        with pytest.raises(ValueError, match="template"):
            Template.from_bytes(damaged)
