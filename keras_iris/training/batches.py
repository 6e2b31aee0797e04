"""Training batches. Each is a function of the seed and the step alone, so a resumed run sees the same data."""

from __future__ import annotations

from collections.abc import Sequence
from functools import lru_cache

import keras
import numpy as np

from keras_iris.images import as_rgb, grey
from keras_iris.training.augmentation import augment, target_maps
from keras_iris.training.examples import Example
from keras_iris.training.recipes import Recipe
from keras_iris.training.view_augmentation import training_view


@lru_cache(4)
def _order(seed: int, epoch: int, count: int) -> np.ndarray:
    return np.random.default_rng((seed, 0, epoch)).permutation(count)


class Batches(keras.utils.PyDataset):
    """The batches of `recipe` from step `start` to its last. The examples are shuffled anew for each epoch."""

    def __init__(self, examples: Sequence[Example], recipe: Recipe, start: int = 0, **options: int) -> None:
        super().__init__(**options)
        self.examples, self.recipe, self.start = examples, recipe, start

    def __len__(self) -> int:
        return self.recipe.steps - self.start

    def __getitem__(self, index: int) -> tuple[np.ndarray, np.ndarray]:
        first = (self.start + index) * self.recipe.batch
        images, targets = zip(*map(self._draw, range(first, first + self.recipe.batch)), strict=True)
        return np.array(images, np.float32), np.array(targets, np.float32)

    def _draw(self, number: int) -> tuple[np.ndarray, np.ndarray]:
        recipe, count = self.recipe, len(self.examples)
        example = self.examples[_order(recipe.seed, number // count, count)[number % count]]
        rng = np.random.default_rng((recipe.seed, 1, number))
        if recipe.architecture.is_light:
            return training_view(grey(example.image), example.labels, rng)
        return augment(as_rgb(example.image), target_maps(example.labels, example.image.shape), rng, recipe.crop)
