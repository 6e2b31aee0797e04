"""The training loop, with checkpoints and progress."""

from __future__ import annotations

import time
from collections.abc import Sequence
from pathlib import Path

import keras
import numpy as np

from keras_iris.console import console, progress_bar
from keras_iris.machine import cores
from keras_iris.networks import JointLoss
from keras_iris.training.batches import Batches
from keras_iris.training.examples import Example
from keras_iris.training.optimizers import optimizer_for
from keras_iris.training.recipes import Recipe

CHECKPOINT_SECONDS = 60  # not a number of steps: a GPU takes hundreds in the time that a large file is written


def trainer_of(model: keras.Model, recipe: Recipe) -> keras.Model:
    """The model up to its logits, with the recipe's loss and optimizer. The two share their weights."""
    trainer = keras.Model(model.input, model.get_layer("logits").output)
    trainer.compile(optimizer_for(recipe), JointLoss(recipe.architecture.maps, recipe.loss_weights))
    trainer.optimizer.build(trainer.trainable_variables)
    return trainer


def fit(model: keras.Model, examples: Sequence[Example], recipe: Recipe, checkpoint: Path) -> None:
    """Train `model` in place to the recipe's last step, going on from `checkpoint` if that file exists."""
    trainer = trainer_of(model, recipe)
    optimizer = trainer.optimizer
    if checkpoint.exists():
        trainer.load_weights(checkpoint)
        console.print(f"Resuming from step {int(optimizer.iterations.numpy())} in {checkpoint}")
    start = int(optimizer.iterations.numpy())
    if start < recipe.steps:
        batches = Batches(examples, recipe, start, workers=max(1, cores() // 2))
        monitor = _Monitor(start, recipe.steps, checkpoint)
        with monitor.bar:
            trainer.fit(batches, shuffle=False, verbose=0, callbacks=[monitor])


class _Monitor(keras.callbacks.Callback):
    """Advances the bar at each step. At each checkpoint it prints the mean loss since the last one."""

    def __init__(self, start: int, steps: int, checkpoint: Path) -> None:
        super().__init__()
        self.start, self.steps, self.checkpoint = start, steps, checkpoint
        self.bar = progress_bar()
        self.task = self.bar.add_task("Training", total=steps, completed=start)
        self.saved_step, self.saved_time = start, time.monotonic()

    def on_train_batch_end(self, batch: int, logs: dict[str, float]) -> None:
        step, loss = self.start + batch + 1, float(logs["loss"])
        if not np.isfinite(loss):
            raise FloatingPointError(f"the loss is {loss} at step {step}; train again at a lower rate")
        self.bar.update(self.task, completed=step)
        if time.monotonic() - self.saved_time >= CHECKPOINT_SECONDS or step == self.steps:
            partial = self.checkpoint.with_name(f"partial.{self.checkpoint.name}")
            self.model.save_weights(partial)
            partial.replace(self.checkpoint)
            self.model.reset_metrics()
            pace = (time.monotonic() - self.saved_time) / (step - self.saved_step)
            console.print(f"step {step}/{self.steps}  loss {loss:.4f}  {pace:.3f} s a step")
            self.saved_step, self.saved_time = step, time.monotonic()
