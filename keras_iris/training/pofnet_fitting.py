"""POFNet's stages of training: as a classifier, then on triplets with a rising margin, with or without M_com."""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, replace

import keras
import numpy as np
from keras import layers

from keras_iris.console import console, track
from keras_iris.encoding.pofnet import POFNet
from keras_iris.evaluation.error_rates import numbered
from keras_iris.networks import triplet_losses
from keras_iris.networks.pofnet import ihashnet, pofnet, with_weights_of
from keras_iris.training.pofnet_recipes import EncoderRecipe
from keras_iris.training.strips import class_batches, triplet_batches

FIRST_MARGIN, MARGIN_STEP, FEW_HARD = 0.2, 0.05, 0.1
LOGIT_SCALE = 16  # The classifier's logits are cosines times this.


@dataclass(frozen=True)
class Progress:
    """A network, the margin that it has reached, and the steps that it has had."""

    network: POFNet
    margin: float = FIRST_MARGIN
    steps: int = 0


def fit_classifier(
    start: Progress, strips: Sequence[np.ndarray], eyes: Sequence[Hashable], recipe: EncoderRecipe
) -> Progress:
    """Train to tell the `eyes` of the strips apart, by cross-entropy. The classifier's head is then dropped."""
    labels, rng = _labels(eyes), _seeded(start, recipe)
    features = pofnet(start.network, strips[0].shape)
    head = layers.Dense(int(labels.max()) + 1, use_bias=False, kernel_constraint="unit_norm", name="head")
    logits = layers.Rescaling(LOGIT_SCALE)(head(features.output))
    model = keras.Model(features.input, logits)
    model.compile(keras.optimizers.Adam(recipe.rate), keras.losses.SparseCategoricalCrossentropy(from_logits=True))
    batches = class_batches(strips, labels, recipe.batch, rng)
    losses = [_step(model, *next(batches))["loss"] for _ in _steps(recipe.classifier_steps, "Classifier")]
    console.print(f"classifier: {len(losses)} steps, loss {np.mean(losses[-20:]):.3f}")
    return replace(start, network=with_weights_of(model, start.network), steps=start.steps + len(losses))


def fit_triplets(
    start: Progress,
    strips: Sequence[np.ndarray],
    eyes: Sequence[Hashable],
    recipe: EncoderRecipe,
    steps: int,
    *,
    m_com: bool = False,
) -> Progress:
    """Train on the hard ones of each batch's triplets. The margin rises after a batch in which under 10% are hard.

    With `m_com`, the loss is taken on the DPB layer's relaxed codes, and M_com has a tenth of it.
    """
    batches, margin = triplet_batches(strips, _labels(eyes), recipe.batch, _seeded(start, recipe)), start.margin
    shape = strips[0].shape
    model = ihashnet(start.network, shape, relaxed=True) if m_com else pofnet(start.network, shape)
    rate = keras.optimizers.schedules.CosineDecay(recipe.rate * recipe.triplet_rate, steps)
    loss = triplet_losses.triplet_and_m_com if m_com else triplet_losses.triplet_loss
    model.compile(keras.optimizers.Adam(rate), loss, metrics=[triplet_losses.hard_share])
    for _ in _steps(steps, "Triplets and M_com" if m_com else "Triplets"):
        images, triplets = next(batches)
        logs = _step(model, images, np.dstack([triplets, np.full(triplets.shape[:2], margin)]).astype(np.float32))
        margin = round(margin + MARGIN_STEP * (logs["hard_share"] < FEW_HARD), 2)
    console.print(f"triplets{' and M_com' * m_com}: {steps} steps, margin {margin:.2f}")
    return Progress(with_weights_of(model, start.network), margin, start.steps + steps)


def _step(model: keras.Model, images: np.ndarray, labels: np.ndarray) -> dict[str, float]:
    model.reset_metrics()
    logs = {name: float(x) for name, x in model.train_on_batch(images, labels, return_dict=True).items()}
    if not np.isfinite(logs["loss"]):
        raise FloatingPointError(f"the loss is {logs['loss']}; train again at a lower rate")
    return logs


def _steps(count: int, description: str) -> Iterator[int]:
    return track(range(count), description, count)


def _seeded(start: Progress, recipe: EncoderRecipe) -> np.random.Generator:
    """Stages that start from the same point see the same batches."""
    keras.utils.set_random_seed(recipe.seed)
    return np.random.default_rng([recipe.seed, start.steps])


def _labels(eyes: Sequence[Hashable]) -> np.ndarray:
    if (count := len(set(eyes))) < 2:
        raise ValueError(f"training needs images of at least two eyes. Received: {count}")
    return numbered(eyes)
