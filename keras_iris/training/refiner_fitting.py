"""Training a refiner on batches of a few eyes of one camera, several sheets of each."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence

import keras
import numpy as np

from keras_iris.console import progress_bar
from keras_iris.encoding.encoder import Encoder
from keras_iris.encoding.filtering import refiner_inputs
from keras_iris.encoding.refiner import Refiner
from keras_iris.networks.refiner import MatchingLoss, refiner_model, with_weights
from keras_iris.training.devices import in_precision, processor_precision
from keras_iris.training.refiner_recipes import RefinerRecipe

Planes = Sequence[np.ndarray]  # of one image: as it is, then degraded
EyeName = tuple[int, str, str]  # camera, subject and side


class Batches(keras.utils.PyDataset):
    """Mirrored eyes are eyes too, so half of the batches are mirrored."""

    def __init__(
        self, images: Sequence[Planes], names: Sequence[EyeName], encoder: Encoder, recipe: RefinerRecipe
    ) -> None:
        super().__init__()
        cameras: dict[int, dict[EyeName, list[Planes]]] = defaultdict(lambda: defaultdict(list))
        for planes, name in zip(images, names, strict=True):
            cameras[name[0]][name].append(planes)
        paired = ([x for x in eyes.values() if len(x) > 1] for eyes in cameras.values())
        self.cameras = [eyes for eyes in paired if len(eyes) > 1]
        if not self.cameras:
            raise ValueError("training needs an input with two eyes that each have two usable images")
        sizes = np.array([sum(map(len, eyes)) for eyes in self.cameras])
        self.encoder, self.recipe, self.shares = encoder, recipe, sizes / sizes.sum()

    def __len__(self) -> int:
        return self.recipe.steps

    def __getitem__(self, step: int) -> tuple[tuple[np.ndarray, ...], np.ndarray]:
        recipe, rng = self.recipe, np.random.default_rng((self.recipe.seed, step))
        eyes, direction = self.cameras[rng.choice(len(self.cameras), p=self.shares)], rng.choice((1, -1))
        numbers, inputs = np.resize(rng.permutation(len(eyes)), recipe.eyes), []
        for number in numbers:
            for image in np.resize(rng.permutation(len(eyes[number])), recipe.sheets):
                clean, *degraded = eyes[number][image]
                planes = degraded[rng.integers(len(degraded))] if degraded and rng.random() > recipe.clean else clean
                inputs.append(refiner_inputs(planes.astype(np.float32)[..., ::direction], self.encoder))
        arrays = (np.array(x, np.float32).swapaxes(2, 3).copy() for x in zip(*inputs, strict=True))
        return tuple(arrays), numbers.repeat(recipe.sheets).astype(np.float32)


def fit_refiner(encoder: Encoder, images: Sequence[Planes], names: Sequence[EyeName], recipe: RefinerRecipe) -> Refiner:
    """The encoder's refiner, trained on from its weights if it has any."""
    assert encoder.refiner
    batches = Batches(images, names, encoder, recipe)
    keras.utils.set_random_seed(recipe.seed)
    with in_precision(processor_precision()):
        model = refiner_model(encoder.refiner, encoder.sampling.rows, *encoder.shape[1:])
    warmup = recipe.steps // 30
    rate = keras.optimizers.schedules.CosineDecay(0.0, recipe.steps - warmup, 0.01, "rate", recipe.rate, warmup)
    optimizer = keras.optimizers.AdamW(rate, weight_decay=0.02, beta_2=0.99, global_clipnorm=1.0)
    model.compile(optimizer, MatchingLoss(encoder.turns, encoder.caution))
    with progress_bar() as bar:
        task = bar.add_task("Training", total=recipe.steps)
        advance = keras.callbacks.LambdaCallback(on_train_batch_end=lambda batch, logs: bar.advance(task))
        model.fit(batches, shuffle=False, verbose=0, callbacks=[advance])
    return with_weights(encoder.refiner, model)
