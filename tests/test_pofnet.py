"""POFNet, the DPB layer, their losses and their training."""

import keras
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace
from scipy import ndimage, spatial

from keras_iris.encoding import pofnet as plain
from keras_iris.networks import triplet_losses
from keras_iris.networks.pofnet import apply_dpb, ihashnet, pofnet, with_weights_of
from keras_iris.training import pofnet_fitting, strips
from keras_iris.training.pofnet_recipes import encoder_recipe, untrained_encoder

SHAPE = 24, 128, 2


def random_strips(count, seed=0):
    rng = np.random.default_rng(seed)
    mask = ndimage.gaussian_filter(rng.normal(size=(count, *SHAPE[:2])), (0, 3, 6), mode="wrap") > -0.03
    texture = ndimage.gaussian_filter(rng.normal(size=mask.shape), (0, 1, 1), mode="wrap")
    return np.stack([4 * texture * mask, mask], axis=3).astype(np.float32)


@pytest.fixture(scope="module")
def network():
    keras.utils.set_random_seed(0)
    untrained = untrained_encoder().network
    return with_weights_of(pofnet(untrained, SHAPE), untrained)


@given(st.floats(-1, 1), st.floats(-2, 2), st.floats(0.1, 10))
def test_a_dilobe_filter_sums_to_zero_and_is_positive_towards_its_lobe(down, along, scale):
    kernel = plain.dilobe_kernels((plain.Dilobe(down, along, scale),))[..., 0]
    y, x = np.mgrid[-1:2, -2:3]
    assert kernel.shape == (3, 5) and abs(kernel.sum()) < 1e-6
    assert (kernel * (y * down + x * along) >= -1e-7).all()


def test_the_layout_is_the_one_that_the_paper_describes(network):
    model = pofnet(network, SHAPE)
    assert [tuple(w.shape[:2]) for w in model.non_trainable_weights] == [(3, 5)] * 3
    assert [tuple(w.shape[:2]) for w in model.trainable_weights] == [(1, 1)] * 3
    assert [x.name for x in model.layers if isinstance(x, keras.layers.MaxPooling2D)] == ["pool2", "pool3"]


def test_the_first_layer_equals_scipys_correlation(network):
    (strip,), first = random_strips(1), network.layers[0]
    padded = np.pad(strip[..., 0], ((1, 1), (0, 0)))
    kernels = plain.dilobe_kernels(first.dilobes).transpose(2, 0, 1)
    responses = np.stack([ndimage.correlate(padded, k, mode="wrap")[1:-1] for k in kernels], axis=2)
    np.testing.assert_allclose(next(plain.activations(network, strip)), responses.clip(0) @ first.matrix, atol=1e-5)


def test_numpy_equals_keras_at_every_turn(network):
    (strip,), turns = random_strips(1), [0, 1, -3, 6, 64, 127]
    turned = np.stack([np.roll(strip, -turn, axis=1) for turn in turns])
    ours = plain.feature_maps(network, strip, turns).reshape(len(turns), -1)
    np.testing.assert_allclose(ours, pofnet(network, SHAPE)(turned), atol=1e-5)
    theirs = np.asarray(ihashnet(network, SHAPE)(turned))
    assert set(theirs.ravel()) == {0, 1}
    assert (plain.bar_codes(ours, network.bits, network.seed) != theirs).mean() < 0.002  # rounding at 0


def test_the_strip_has_no_seam(network):
    (strip,) = random_strips(1)
    upright, turned = (plain.feature_maps(network, np.roll(strip, turn, axis=1))[0] for turn in (0, 40))
    np.testing.assert_allclose(np.roll(upright, 5, axis=1), turned, atol=1e-5)


@pytest.mark.parametrize("bits", [128, 256, 512])
def test_the_hamming_distance_of_bar_codes_tracks_the_angle(bits):
    rng, angles = np.random.default_rng(bits), np.linspace(0, np.pi, 13)
    pairs = np.linalg.qr(rng.normal(size=(200, 300, 2)))[0].astype(np.float32)
    embedding = keras.Input((300,))
    dpb = keras.Model(embedding, apply_dpb(embedding, bits, seed=1))
    assert set(dpb.get_weights()[0].ravel()) == {-1, 1} and not dpb.trainable_weights
    first = np.asarray(dpb(pairs[..., 0]))
    for angle in angles:
        shares = (np.asarray(dpb(pairs @ np.float32([np.cos(angle), np.sin(angle)]))) != first).mean(axis=1)
        deviation = np.sqrt(angle / np.pi * (1 - angle / np.pi) / bits)  # binomial
        assert shares.mean() == pytest.approx(angle / np.pi, abs=0.3 * deviation + 1e-4)
        assert shares.std() == pytest.approx(deviation, rel=0.25, abs=1e-3)


def test_the_projection_depends_on_its_seed_alone_and_fewer_bits_are_a_prefix():
    assert np.array_equal(plain.projection(40, 512, 3)[:, :128], plain.projection(40, 128, 3))
    assert abs((plain.projection(40, 512, 3) * plain.projection(40, 512, 4)).mean()) < 0.03


@pytest.mark.parametrize("relaxed", [False, True])
def test_a_saved_model_loads_in_safe_mode(network, relaxed, tmp_path, python):
    model, images = ihashnet(replace(network, bits=128), SHAPE, relaxed=relaxed), random_strips(2)
    model.save(tmp_path / "model.keras")
    np.testing.assert_array_equal(
        keras.saving.load_model(tmp_path / "model.keras", safe_mode=True)(images), model(images)
    )
    if relaxed:
        embeddings = np.asarray(pofnet(network, SHAPE)(images))
        np.testing.assert_allclose(model(images), np.tanh(embeddings @ plain.projection(1536, 128, 0)), atol=1e-4)
    else:
        load = f"import keras, keras_iris.networks; keras.saving.load_model({str(tmp_path / 'model.keras')!r})"
        assert python("-c", load).returncode == 0


def batch_of_triplets(margin, size=20):
    eyes = np.arange(30) // 3
    images = [np.full(SHAPE, eye, np.float32) for eye in eyes]
    batch, triplets = next(strips.triplet_batches(images, eyes, size, np.random.default_rng(0)))
    return batch[:, 0, 0, 0].round(), np.dstack([triplets, np.full(triplets.shape[:2], margin)]).astype(np.float32)


@pytest.mark.parametrize("size", [4, 20, 50])
def test_a_batch_has_a_thousand_true_triplets(size):
    eyes, triplets = batch_of_triplets(0.2, size)
    positives, negatives = triplets[..., :2].astype(int).transpose(2, 0, 1)
    assert positives.size == 1000 and (positives != np.arange(size)[:, None]).all()
    assert (eyes[positives] == eyes[:, None]).all() and (eyes[negatives] != eyes[:, None]).all()


def test_the_losses_equal_their_definitions():
    _, triplets = batch_of_triplets(0.1)
    codes = np.tanh(np.random.default_rng(1).normal(size=(20, 128))).astype(np.float32)
    cosine, excess, gaps = spatial.distance.cosine, [], []
    for anchor, row in zip(codes, triplets[..., :2].astype(int), strict=True):
        for pair in codes[row]:
            excess.append(2 * cosine(anchor, pair[0]) - 2 * cosine(anchor, pair[1]) + 0.1)
            parts = [(slice(i, i + 32), other) for i in range(0, 128, 32) for other in pair]
            gaps += [(cosine(anchor[part], other[part]) - cosine(anchor, other)) ** 2 for part, other in parts]
    hard = [x for x in excess if x > 0]
    assert float(triplet_losses.hard_share(triplets, codes)) == pytest.approx(len(hard) / 1000)
    assert float(triplet_losses.triplet_loss(triplets, codes)) == pytest.approx(np.mean(hard), rel=1e-4)
    both = 0.9 * np.mean(hard) + 0.1 * np.mean(gaps)
    assert float(triplet_losses.triplet_and_m_com(triplets, codes)) == pytest.approx(both, rel=1e-4)
    assert float(triplet_losses.m_com(triplets, np.tile(codes[:, :32], 4))) == pytest.approx(0, abs=1e-9)


def test_augmentation_moves_the_strip_round_without_a_seam():
    angles = np.linspace(0, 2 * np.pi, 128, endpoint=False)
    strip = np.broadcast_to(np.stack([np.cos(angles), np.sin(angles)], axis=1), SHAPE)
    results = np.array([strips.augmented(strip, np.random.default_rng(seed)) for seed in range(200)])
    turns = np.degrees(np.angle((results[..., 0] + 1j * results[..., 1]) * np.exp(-1j * angles)))
    assert turns.mean(axis=(1, 2)).std() == pytest.approx(strips.ROTATION / np.sqrt(3), rel=0.15)
    assert np.abs(turns[..., 0] - turns[..., -1]).max() < 0.5


def test_training_changes_the_mixing_alone_and_raises_the_margin_when_few_triplets_are_hard(network, monkeypatch):
    models = []
    monkeypatch.setattr(pofnet_fitting, "with_weights_of", lambda *a: models.append(a[0]) or with_weights_of(*a))
    images, eyes, recipe = random_strips(6), range(6), encoder_recipe("smoke")
    stages = [pofnet_fitting.fit_classifier(pofnet_fitting.Progress(network), images, eyes, recipe)]
    stages.append(pofnet_fitting.fit_triplets(stages[0], images, eyes, recipe, 3))
    stages.append(pofnet_fitting.fit_triplets(pofnet_fitting.Progress(network, 3), images, eyes, recipe, 2, m_com=True))
    assert [stage.margin for stage in stages] == [0.2, 0.35, 3]
    for model, stage in zip(models, stages, strict=True):
        for number, (before, after) in enumerate(zip(network.layers, stage.network.layers, strict=True), 1):
            (filters,) = model.get_layer(f"dilobe{number}").get_weights()
            assert np.array_equal(filters, plain.dilobe_kernels(before.dilobes))
            assert before.mixing != after.mixing
    assert np.array_equal(models[2].get_layer("projection").get_weights()[0], plain.projection(1536, 512, 0))
