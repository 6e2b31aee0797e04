"""The layers and blocks that the segmentation networks have in common."""

from typing import Any

import keras
from keras import layers, ops

from keras_iris.architecture import Architecture
from keras_iris.networks.replicas import get_replica_count

Tensor = Any


def apply_conv(
    x: Tensor, filters: int, name: str, *, size: int = 3, stddev: float | None = 0.01, **options: Any
) -> Tensor:
    """Apply a zero-padded convolution.

    Args:
        x: The input (batch, height, width, channels).
        filters: The number of output channels.
        name: The layer's name.
        size: The kernel's height and width.
        stddev: The standard deviation of the normal initializer. None selects a uniform one in ±sqrt(3 / fan-in).
        **options: Arguments of `keras.layers.Conv2D`.

    Returns:
        The output, with `filters` channels.
    """
    initializer = "lecun_uniform" if stddev is None else keras.initializers.RandomNormal(stddev=stddev)
    return layers.Conv2D(filters, size, padding="same", kernel_initializer=initializer, name=name, **options)(x)


def apply_conv_bn(x: Tensor, filters: int, name: str, **options: Any) -> Tensor:
    """Apply a convolution and batch normalization.

    Args:
        x: The input (batch, height, width, channels).
        filters: The number of output channels.
        name: The convolution's name, and the prefix of the other layer names.
        **options: Arguments of `apply_conv`.

    Returns:
        The output, with `filters` channels.
    """
    x = apply_conv(x, filters, name, **options)
    is_distributed = get_replica_count() > 1
    return BatchNormalization(momentum=0.95, epsilon=1e-5, synchronized=is_distributed, name=f"{name}_bn")(x)


def apply_cbr(x: Tensor, filters: int, name: str, **options: Any) -> Tensor:
    """Apply a convolution, batch normalization and a ReLU (CBR).

    Args:
        x: The input (batch, height, width, channels).
        filters: The number of output channels.
        name: The convolution's name, and the prefix of the other layer names.
        **options: Arguments of `apply_conv`.

    Returns:
        The output, with `filters` channels.
    """
    return layers.ReLU(name=f"{name}_relu")(apply_conv_bn(x, filters, name, **options))


def apply_head(x: Tensor, architecture: Architecture) -> Tensor:
    """Apply the output layers, in float32. The losses read the layer named "logits".

    Args:
        x: The decoder's features (batch, height, width, channels).
        architecture: Gives the output maps.

    Returns:
        Probabilities (batch, height, width, maps).
    """
    x = apply_conv(x, len(architecture.maps), "logits", size=1, stddev=0.1, dtype="float32")
    return layers.Activation("sigmoid", dtype="float32", name="maps")(x)


@keras.saving.register_keras_serializable("keras_iris")
class BatchNormalization(layers.BatchNormalization):
    """Batch normalization that trains with TensorFlow's fused kernel in float32, which Keras 3 does not use.

    The fused kernel is faster in float32. In bfloat16 it is not vectorized on a CPU, and is slower.
    """

    def call(self, inputs: Tensor, training: bool | None = None) -> Tensor:
        is_fused_faster = keras.backend.backend() == "tensorflow" and self.compute_dtype == "float32"
        if self.synchronized or not (training and self.trainable and is_fused_faster):
            return super().call(inputs, training)
        import tensorflow as tf

        inputs = ops.cast(inputs, self.compute_dtype)
        outputs, mean, unbiased_variance = tf.compat.v1.nn.fused_batch_norm(
            inputs, self.gamma, self.beta, epsilon=self.epsilon
        )
        variance = unbiased_variance * (1 - 1 / ops.cast(ops.size(inputs) // inputs.shape[-1], "float32"))
        for moving, value in (self.moving_mean, mean), (self.moving_variance, variance):
            moving.assign(moving * self.momentum + value * (1 - self.momentum))
        return outputs


def is_xla_enabled() -> bool:
    """Return whether Keras compiles training with XLA: always under JAX, and on a GPU under TensorFlow."""
    if keras.backend.backend() != "tensorflow":
        return keras.backend.backend() == "jax"
    import tensorflow as tf

    return bool(tf.config.get_visible_devices("GPU"))


def _has_static_shape(x: Tensor) -> bool:
    return all(isinstance(size, int) for size in x.shape[1:])


@keras.saving.register_keras_serializable("keras_iris")
class MaxPooling2x2(layers.MaxPooling2D):
    """Keras's 2×2 max pooling with "same" padding. As there, the gradient goes to the first maximum of a window.

    Under XLA it compares slices, because the gradient of a pooling window is a scatter that XLA does not fuse.
    """

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**kwargs | {"pool_size": 2, "strides": 2, "padding": "same"})

    def call(self, inputs: Tensor) -> Tensor:
        if not (is_xla_enabled() and _has_static_shape(inputs)):
            return super().call(inputs)
        _, height, width, channels = inputs.shape
        x = ops.pad(inputs, [(0, 0), (0, height % 2), (0, width % 2), (0, 0)], constant_values=float("-inf"))
        x = ops.reshape(x, (-1, (height + 1) // 2, 2, (width + 1) // 2, 2, channels))
        for axis in 4, 2:
            first, second = ops.unstack(x, 2, axis=axis)
            x = ops.where(first >= second, first, second)
        return x


def _upsample_axis(x: Tensor, axis: int) -> Tensor:
    """Upsample from n to 2n samples: each sample, then its mean with the next. The last sample is repeated."""
    leading_axes = (slice(None),) * axis
    following = ops.concatenate([x[*leading_axes, 1:], x[*leading_axes, -1:]], axis)
    shape = [-1, *x.shape[1:]]
    shape[axis] *= 2
    return ops.reshape(ops.stack([x, (x + following) * 0.5], axis + 1), shape)


@keras.saving.register_keras_serializable("keras_iris")
class AlignedUpsampling(layers.Layer):
    """Bilinear upsampling from n to 2n - 1 samples with aligned corners, which Keras's resizing does not offer.

    Called on `[x, reference]`, where `reference` is the map that `x` was downsampled from. Where a size of `reference`
    is even, the last sample is repeated. Under XLA it interleaves slices, which XLA fuses. Otherwise it uses the
    pooling kernel.
    """

    def call(self, inputs: list[Tensor]) -> Tensor:
        x, reference = inputs
        height, width = ops.shape(reference)[1:3]
        if is_xla_enabled() and _has_static_shape(x):
            return _upsample_axis(_upsample_axis(x, 1)[:, :height], 2)[:, :, :width]
        doubled = ops.repeat(ops.repeat(x, 2, axis=2), 2, axis=1)
        if all(size and size % 2 for size in reference.shape[1:3]):  # Odd sizes, as in training, need no slow crop.
            return ops.average_pool(doubled, 2, strides=1, padding="valid")
        return ops.average_pool(doubled, 2, strides=1, padding="same")[:, :height, :width]

    def compute_output_shape(self, shapes: list[tuple]) -> tuple:
        return (*shapes[1][:3], shapes[0][3])
