"""The cost of training a segmenter on this host, extrapolated to all steps of each profile."""

import math
import os
import time
from functools import partial

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "1")  # as the commands do

import keras
from timing import LATENCY_HEADERS, measure_latency, write_report

from keras_iris import networks
from keras_iris.datasets.synthetic import render
from keras_iris.evaluation.tables import Table
from keras_iris.training.devices import use_training_devices
from keras_iris.training.segmenter.batches import SegmentationBatches
from keras_iris.training.segmenter.examples import generate_synthetic_examples
from keras_iris.training.segmenter.fitting import build_trainer
from keras_iris.training.segmenter.recipes import MFCN_OVERRIDES, Recipe, get_segmenter_recipe

TIMED_RECIPES = {  # each with the number of steps to time
    "light": (get_segmenter_recipe("light"), 10),
    "cpu": (get_segmenter_recipe("cpu"), 10),
    "cpu, MFCN-style": (get_segmenter_recipe("cpu", **MFCN_OVERRIDES), 10),
    "paper": (get_segmenter_recipe("paper"), 1),
}
FLOPS_PER_WEIGHT_USE = 6  # a multiplication and an addition, in the forward pass and for each of the two gradients


def _count_step_flops(model: keras.Model, input_shape: tuple[int, ...]) -> float:
    """Return the floating-point operations of the convolutions in one training step on a batch of `input_shape`."""
    convolutions = [layer for layer in model.layers if isinstance(layer, keras.layers.Conv2D)]
    feature_model = keras.Model(model.input, [layer.output for layer in convolutions])
    output_shapes = feature_model.compute_output_shape(input_shape)
    return FLOPS_PER_WEIGHT_USE * sum(
        math.prod(output_shape[:3]) * math.prod(layer.kernel.shape)
        for layer, output_shape in zip(convolutions, output_shapes, strict=True)
    )


def _measure_training_cost(name: str, recipe: Recipe, timed_step_count: int) -> list[str]:
    batches = SegmentationBatches(list(generate_synthetic_examples(8, 0, hard=False)), recipe)
    with use_training_devices(recipe) as devices:
        model = networks.build(recipe.architecture)
        trainer = build_trainer(model, recipe)
        trainer.train_on_batch(*batches[0])  # warm-up
        start_time = time.perf_counter()
        for index in range(timed_step_count):
            trainer.train_on_batch(*batches[index])
        seconds_per_step = (time.perf_counter() - start_time) / timed_step_count
    flops_per_step = _count_step_flops(model, batches[0][0].shape)
    return [
        name,
        devices["precision"],
        f"{networks.count_parameters(model):,}",
        f"{recipe.steps:,}",
        f"{flops_per_step / 1e9:,.0f}",
        f"{flops_per_step * recipe.steps / 1e15:.2f}",
        f"{seconds_per_step:.2f}",
        f"{seconds_per_step * recipe.steps / 3600:.2f}",
    ]


def _measure_rendering() -> Table:
    rows = []
    for colour in False, True:
        suffix = ", colour" if colour else ""
        for width, height in (320, 240), (640, 480):
            latency_cells = measure_latency(partial(render, size=(width, height), colour=colour), range(20))
            rows.append([f"{width}×{height}{suffix}", *latency_cells])
    return Table("Rendering a synthetic eye", ["Size", *LATENCY_HEADERS], rows, label_column_count=1)


def main() -> None:
    """Time rendering and training steps, and write benchmarks/training.md."""
    rendering_table = _measure_rendering()
    headers = [
        "Profile",
        "Precision",
        "Parameters",
        "Steps",
        "GFLOP per step",
        "Total PFLOP",
        "Time per step (s)",
        "Total time (hours)",
    ]
    rows = [_measure_training_cost(name, recipe, step_count) for name, (recipe, step_count) in TIMED_RECIPES.items()]
    notes = [
        "The time per step includes augmentation. It is the mean of 10 steps after one warm-up step, or a single step "
        "for the paper profile; the total time is that multiplied by the number of steps. Floating-point operations "
        "are counted from the shapes of the convolutions."
    ]
    tables = [Table("One model", headers, rows), rendering_table]
    write_report("training", "Cost of training", tables, notes, ["keras", "tensorflow"])


if __name__ == "__main__":
    main()
