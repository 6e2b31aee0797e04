"""POFNet's custom layers. Feature maps are (batch, rows, columns, channels), and the columns are circular."""

from collections.abc import Sequence
from typing import Any

import keras
import numpy as np
from keras import layers, ops

from keras_iris.encoding.pofnet import DILOBE_KERNEL_SIZE, RING_MEAN_PRIOR, Dilobe, build_dilobe_kernels
from keras_iris.networks.blocks import Tensor


@keras.saving.register_keras_serializable("keras_iris")
class DilobeConv(layers.Layer):
    """A depthwise convolution with fixed, zero-sum 3×5 filters. Each filter is applied to each channel.

    Attributes:
        dilobes: For each filter, the (dy, dx) offset of its positive lobe and the scale of its lobes, in pixels.
    """

    def __init__(self, dilobes: Sequence[Sequence[float]], **options: Any) -> None:
        super().__init__(**options)
        self.dilobes = [[float(value) for value in dilobe] for dilobe in dilobes]

    def build(self, shape: tuple) -> None:
        self.filters = self.add_weight(
            (*DILOBE_KERNEL_SIZE, len(self.dilobes)), "zeros", trainable=False, name="filters"
        )
        self.filters.assign(build_dilobe_kernels(tuple(Dilobe(*dilobe) for dilobe in self.dilobes)))

    def call(self, x: Tensor) -> Tensor:
        x = ops.concatenate([x[:, :, -2:], x, x[:, :, :2]], axis=2)
        x = ops.pad(x, [(0, 0), (1, 1), (0, 0), (0, 0)])
        # A block-diagonal kernel trains faster on a CPU than a depthwise convolution.
        identity = np.eye(x.shape[-1], dtype=np.float32)[:, :, None]
        return ops.conv(
            x, ops.reshape(self.filters[:, :, None, None] * identity, (*DILOBE_KERNEL_SIZE, x.shape[-1], -1))
        )

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {"dilobes": self.dilobes}


@keras.saving.register_keras_serializable("keras_iris")
class RingCentring(layers.Layer):
    """Masked mean subtraction for each row. Called on `[x, weights]`, where `weights` is each cell's valid fraction.

    It subtracts each row's weighted mean from `x`, and multiplies the result by `weights`.
    """

    def call(self, inputs: list[Tensor]) -> Tensor:
        x, weights = inputs
        row_means = ops.sum(x * weights, axis=2, keepdims=True) / (
            ops.sum(weights, axis=2, keepdims=True) + RING_MEAN_PRIOR
        )
        return (x - row_means) * weights
