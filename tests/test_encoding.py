"""The rubber sheet, its mask and the filters."""

import json

import cv2
import numpy as np
import pytest
from conftest import labelled_eye, picture
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

import keras_iris
from keras_iris import CaptureError, Eye, Sheet, Template, compare, compare_pairs, encode, load_encoder, normalize
from keras_iris.encoding.filtering import template_of
from keras_iris.encoding.sheet import unroll
from keras_iris.images import write_image

NET, BANK, MASEK = map(load_encoder, ["gabor-net", "gabor-bank", "log-gabor"])
Y, X = np.mgrid[:240, :256]


@given(st.floats(110, 140), st.floats(105, 135), st.floats(20, 50), st.floats(-12, 12), st.floats(-12, 12))
def test_samples_lie_evenly_on_rays_from_the_pupil_to_the_iris(x, y, radius, dx, dy):
    ramps = [ramp.astype(np.uint8) for ramp in (X, Y)]  # Each sample's grey is then its coordinate.
    eye = Eye.given(ramps[0], (x, y, radius), (x + dx, y + dy, 85))
    across, down = (normalize(ramp, eye, encoder=MASEK, roll_deg=0).pixels for ramp in ramps)
    rays = (across - x) - 1j * (down - y)
    lengths = rays * np.exp(-2j * np.pi * np.arange(240) / 240)
    assert np.abs(lengths.imag).max() < 0.05
    step = (lengths[-1] - lengths[0]).real / 19
    np.testing.assert_allclose(lengths.real, radius + step * np.arange(1, 21)[:, None], atol=0.06)
    limbus = (radius + 21 * step) * np.exp(2j * np.pi * np.arange(240) / 240)
    np.testing.assert_allclose(np.abs(limbus - complex(dx, -dy)), 85, atol=0.06)


def test_the_sheet_follows_a_pupil_that_is_not_round():
    edge = 40 + 3 * np.cos(2 * np.arctan2(Y - 120, X - 128))
    outside = np.hypot(X - 128, Y - 120) - edge
    image = np.clip(np.clip(outside + 0.5, 0, 1) * (100 + 2 * outside), 0, 255).astype(np.uint8)
    eye = Eye.given(image, (128, 120, 40), (128, 120, 100))
    circular = replace(BANK, sampling=replace(BANK.sampling, harmonics=0))
    assert np.ptp(normalize(image, eye).pixels[2]) < 4 < 30 < np.ptp(normalize(image, eye, encoder=circular).pixels[2])


@given(st.integers(0, 2**32))
def test_the_papers_code_equals_a_direct_sum_over_frequencies(seed):
    rng = np.random.default_rng(seed)
    pixels, mask = rng.uniform(0, 255, (20, 240)), rng.random((20, 240)) < 0.8
    template = encode(Sheet(pixels, mask, mask, MASEK))
    frequencies = np.arange(1, 120) / 240
    gain = np.exp(-(np.log(frequencies * 18) ** 2) / (2 * np.log(0.5) ** 2))
    waves = np.exp(2j * np.pi * np.outer(frequencies, np.arange(240)))
    response = ((np.where(mask, pixels, pixels[mask].mean()) / 255) @ waves.conj().T * gain) @ waves / 240
    parts = np.stack([response.real, response.imag])
    clear = np.abs(parts) > 1.1e-4
    assert template.code.size == 9600
    assert np.array_equal(template.mask[clear], np.stack([mask, mask])[clear])
    assert np.array_equal(template.code[clear & mask], parts[clear & mask] > 0)


@pytest.mark.parametrize("encoder", [BANK, MASEK], ids=lambda x: x.name)
@given(turn=st.integers(-40, 40))
def test_a_shifted_sheet_gives_a_shifted_code(encoder, turn):
    sheet = normalize(picture(0).image, labelled_eye(picture(0)), encoder=encoder)
    rolled = Sheet(*(np.roll(x, turn, 1) for x in (sheet.pixels, sheet.mask, sheet.between_lids)), encoder)
    a, b = encode(sheet), encode(rolled)
    assert np.mean(np.roll(a.code, turn, 2) != b.code) < 1e-3
    assert np.mean(np.roll(a.mask, turn, 2) != b.mask) < 1e-3


@pytest.mark.parametrize(
    ("name", "degrees"), [("gabor-net", x) for x in (-28, -9, 4)] + [("gabor-bank", 20), ("log-gabor", 10)]
)
def test_a_rotated_image_gives_its_angle(name, degrees):
    image = picture(1, size=(400, 400)).image
    turned = cv2.warpAffine(
        image, cv2.getRotationMatrix2D((200, 200), degrees, 1), (400, 400), borderMode=cv2.BORDER_REFLECT
    )
    found = compare(encode(image, encoder=name), encode(turned, encoder=name))  # OpenCV turns anticlockwise too.
    assert found.match
    assert found.rotation_deg == pytest.approx(degrees, abs=1.5)


@pytest.mark.parametrize("name", ["gabor-net", "gabor-bank", "log-gabor"])
def test_an_eye_matches_itself_and_its_other_pictures_only(name):
    templates = keras_iris.encode_all(
        [picture(i, k, rotation_deg=3 * k).image for i in range(6) for k in (0, 1)], encoder=name
    )
    for i, a in enumerate(templates):
        assert [bool(compare(a, b)) for b in templates] == [j // 2 == i // 2 for j in range(12)]
        assert (compare(a, a).hamming, compare(a, a).rotation_deg) == (0, 0)
        unweighted = Template.from_bits(a.encoder, a.code, a.mask)
        assert compare(unweighted, unweighted).distance < 0.15


@pytest.mark.parametrize("change", ["enlarged", "shrunk", "dimmed", "tinted"])
def test_size_and_light_leave_the_code_alike(change):
    image = picture(2).image
    changed = {
        "enlarged": lambda: cv2.resize(image, None, fx=7, fy=7, interpolation=cv2.INTER_CUBIC),
        "shrunk": lambda: cv2.resize(image, None, fx=0.6, fy=0.6, interpolation=cv2.INTER_AREA),
        "dimmed": lambda: (image * np.linspace(0.3, 0.7, 320)).astype(np.uint8),
        "tinted": lambda: np.dstack([image, image // 2, image // 3]),
    }[change]()
    assert compare(encode(image), encode(changed)).hamming < 0.17


def test_lashes_and_glare_leave_the_mask_and_a_crypt_stays():
    rng = np.random.default_rng(0)
    clean = 120 + 12 * cv2.GaussianBlur(rng.normal(size=X.shape), (0, 0), 1)
    lash, glint, crypt = (np.zeros(X.shape, np.uint8) for _ in range(3))
    cv2.line(lash, (175, 40), (190, 110), 1, 3)
    cv2.circle(glint, (80, 150), 5, 1, -1)
    cv2.circle(crypt, (150, 180), 5, 1, -1)
    image = np.select([lash > 0, glint > 0, crypt > 0], [50, 255, 105], clean).astype(np.uint8)
    ring = Eye.given(image, (128, 120, 35), (128, 120, 100))
    eye = Eye(ring.mask & (Y > 60), ring.pupil, ring.iris)
    plain = replace(BANK, sampling=replace(BANK.sampling, harmonics=0, bands=0.0))
    sheet = normalize(image, eye, encoder=plain, roll_deg=0)
    places = [(unroll(x * 255, eye, plain).pixels > 128) & sheet.between_lids for x in (lash, glint, crypt)]
    assert [sheet.mask[place].mean() for place in places] == [0, 0, 1]
    assert sheet.mask.sum() > 0.93 * sheet.between_lids.sum()


def test_what_is_masked_or_outside_the_image_does_not_reach_the_code():
    sheet = normalize(picture(0).image, labelled_eye(picture(0)))
    scribbled = np.where(sheet.mask, sheet.pixels, np.random.default_rng(0).uniform(0, 255, sheet.mask.shape))
    assert encode(Sheet(scribbled, sheet.mask, sheet.between_lids, NET)) == encode(sheet)
    image = picture(0).image
    cut = normalize(image, Eye.given(image, (0, 120, 30), (0, 120, 80), np.ones(image.shape)), roll_deg=0)
    assert not cut.mask[:, 70:186].any()


@pytest.mark.parametrize("axis", [Y, X], ids=["level", "upright"])
def test_bands_from_the_camera_do_not_make_different_eyes_match(axis):
    def false_matches(encoder):
        templates = []
        for seed in range(12):
            noise = np.random.default_rng(seed).normal(size=X.shape)
            texture = 25 * cv2.GaussianBlur(noise, (0, 0), 1.5) + 70 * cv2.GaussianBlur(noise, (0, 0), 5)
            image = (120 + texture + 6 * np.sin(axis / 2.5)).astype(np.uint8)
            templates.append(template_of(unroll(image, Eye.given(image, (128, 120, 40), (128, 120, 100)), encoder)))
        return np.sum(compare_pairs(templates) < encoder.calibration.threshold(1e-5).distance)

    assert false_matches(BANK) == false_matches(NET) == 0
    assert false_matches(replace(BANK, sampling=replace(BANK.sampling, bands=0.0))) > 30


def test_a_straight_mark_is_not_spread_over_the_sheet_as_if_it_were_a_band():
    image = (120 + 25 * cv2.GaussianBlur(np.random.default_rng(0).normal(size=X.shape), (0, 0), 1.5)).astype(np.uint8)
    image[160:164, 100:156] -= 12
    eye = Eye.given(image, (128, 120, 35), (128, 120, 100))
    plain = replace(BANK, sampling=replace(BANK.sampling, bands=0.0))
    np.testing.assert_array_equal(normalize(image, eye).pixels, normalize(image, eye, encoder=plain).pixels)


def test_the_same_print_across_different_eyes_does_not_match():
    templates = []
    for identity in range(10):
        eye = picture(identity, centre=(160, 120), dilation=0.35)
        printed = eye.image.copy()
        for row in 125, 165:
            cv2.putText(printed, "2027-01-04 15:10:44", (30, row), 0, 0.7, 0, 2, cv2.LINE_AA)
        templates.append(template_of(unroll(printed, labelled_eye(eye), NET)))
    assert compare_pairs(templates).min() > NET.threshold(1e-5).distance


@pytest.mark.parametrize("smear", [(1, 21), (25, 1)])
def test_real_eyes_smeared_alike_do_not_match(real_val, smear):
    firsts = {(x.subject, x.side): x.path for x in real_val("casia-interval")}
    templates = keras_iris.encode_all(cv2.blur(keras_iris.read_image(path), smear) for path in firsts.values())
    assert not np.any(compare_pairs(templates) < NET.threshold(1e-5).distance)


def test_real_eyes_under_one_slanted_shadow_do_not_match(real_val):
    light = 0.8 + 0.2 * np.tanh((np.indices((280, 320)).sum(axis=0) - 300) / 5)
    samples = real_val("casia-interval")[::2]
    images = ((cv2.imread(str(x.path), cv2.IMREAD_GRAYSCALE) * light).astype(np.uint8) for x in samples)
    distances, eyes = (
        keras_iris.compare_all(keras_iris.encode_all(images)),
        np.array([x.subject + x.side for x in samples]),
    )
    assert not np.any(distances[eyes[:, None] != eyes] < NET.threshold(1e-5).distance)


@pytest.mark.parametrize("name", ["casia-interval", "iitd"])
def test_real_eyes_under_one_grey_cover_do_not_match(real_val, name):
    firsts = {(x.subject, x.side): x.path for x in real_val(name) if x.subject not in ("053", "183")}  # one person
    images = [cv2.imread(str(path), cv2.IMREAD_GRAYSCALE) for path in firsts.values()]
    templates = keras_iris.encode_all(np.where(np.arange(320) > 160, np.uint8(np.median(x)), x) for x in images)
    assert not np.any(compare_pairs(templates) < NET.threshold(1e-5).distance)


def test_captures_with_nothing_to_go_by_are_refused_with_the_value_measured():
    image, eye = picture(0).image, labelled_eye(picture(0))
    ring = np.select([eye.pupil.as_ellipse().filled(image.shape), eye.mask], [10, 110], 220).astype(np.uint8)
    sliver = eye.mask & (np.arange(240) > eye.iris.y + 62)[:, None]
    cases = [
        (picture(0, openness=0).image, None, r"no iris found: .*\d"),
        (np.full((240, 320), 128, np.uint8), None, r"no iris found: .*\d"),
        (cv2.blur(image, (1, 41)), eye, r"smeared or striped: its edges are [\d.]+% parallel"),
        (image[::8, ::8].repeat(8, 0).repeat(8, 1), eye, r"pattern covers the iris: it is about \d+%"),
        (ring, eye, r"no texture: it varies by 0\.00"),
        (image, Eye(sliver, eye.pupil, eye.iris), r"hidden: .* \d\.\d% of it, under 10%"),
        (image, Eye(sliver & False, eye.pupil, eye.iris), r"hidden: .* 0\.0%"),
        (image, Eye.given(image, (99, 99, 5), (99, 99, 15)), r"too small: its radius is 15\.0"),
        (image, Eye.given(image, eye.iris, (*eye.iris[:2], 30)), r"not inside the iris: it juts out by 50\.0"),
        (image, Eye.given(image, (-900, 0, 30), (-900, 0, 80)), r"outside the image"),
    ]
    for pixels, given_eye, reason in cases:
        with pytest.raises(CaptureError, match=reason):
            encode(pixels, given_eye)


def test_of_two_eyes_none_is_taken_unasked():
    right, left = (picture(i, iris_radius=60).image for i in (3, 4))
    face = np.hstack([right, left])
    with pytest.raises(CaptureError, match="2 eyes; say which side"):
        encode(face)
    assert compare(encode(face, side="L"), encode(left))
    assert compare(encode(face, side="right"), encode(right))


def test_a_batch_keeps_its_order_and_its_failures(tmp_path):
    write_image(tmp_path / "a.png", picture(0).image)
    first, missing, last = keras_iris.encode_all([tmp_path / "a.png", tmp_path / "b.png", picture(1).image])
    assert isinstance(missing, CaptureError)
    assert compare(first, encode(picture(0).image)).hamming < 0.01
    assert compare(last, encode(picture(1).image)).hamming < 0.01


def test_own_circles_and_masks_are_checked(tmp_path):
    image, eye = picture(0).image, labelled_eye(picture(0))
    write_image(tmp_path / "mask.png", eye.mask)
    for mask in tmp_path / "mask.png", eye.mask * 255, eye.mask.astype(float):
        assert encode(image, Eye.given(image, list(eye.pupil), tuple(eye.iris), mask)) == encode(image, eye)
    assert compare(encode(image, Eye.given(image, eye.pupil, eye.iris)), encode(image, eye))
    for pupil, mask in ((1, 2), None), ((1, 2, -3), None), ((1, np.nan, 3), None), (eye.pupil, eye.mask.T):
        with pytest.raises(ValueError, match="Received"):
            Eye.given(image, pupil, eye.iris, mask)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"ringz": 8}, "unknown field `ringz`"),
        ({"rings": 0}, r"\$\.rings"),
        ({"rings": 3}, "multiple of 8"),
        ({"format": 2}, "format"),
    ],
)
def test_a_mistake_in_an_encoders_file_is_named(tmp_path, change, cause):
    path = tmp_path / "mine.json"
    path.write_text(BANK.to_json(), encoding="utf-8-sig")
    assert load_encoder(path) == BANK
    path.write_text(json.dumps(json.loads(BANK.to_json()) | change))
    with pytest.raises(ValueError, match=f"mine.json.*{cause}"):
        load_encoder(path)


def test_every_stage_can_be_plotted():
    image, eye = picture(0).image, labelled_eye(picture(0))
    sheet = normalize(image, eye)
    template, turned = encode(sheet), encode(picture(0, rotation_deg=picture(0).capture.rotation_deg + 14).image)
    figure = keras_iris.plot([image, eye], sheet, template, found := compare(template, turned))
    pictures = [axes.images[0].get_array() for axes in figure.axes]
    assert [x.shape[:2] for x in pictures] == [(240, 320), (240, 320), (48, 256), (32, 256), (32, 256)]
    assert np.all(pictures[-1] == keras_iris.plotting.DIFFER, axis=2).sum() == round(found.hamming * found.bits)
