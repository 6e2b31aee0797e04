"""A small convolutional network that corrects the filters' responses and estimates their reliability.

It runs in NumPy; `keras_iris.networks.refiner` builds the same network for training. Its convolutions are circular
and skip no column, so rotating an eye only shifts its code. Matrix products are batches of small ones. For a large one,
BLAS would start threads that compete with the workers.
"""

import math
from functools import lru_cache
from typing import Annotated

import numpy as np
from msgspec import Meta
from numpy.lib.stride_tricks import sliding_window_view

from keras_iris.encoding.record import Record

INPUT_PLANE_COUNT = 3  # the contrast-normalized texture, the brightness and the mask
BASE_GAIN = 3.0  # of a response that the network does not change. A bit is valid where its value is beyond ±1.
MAX_LOG_GAIN = 4.0
MAX_SINGLE_THREAD_FLOPS = 2**18  # multiplications in a product that OpenBLAS computes on one thread

Size = Annotated[int, Meta(ge=1, le=16)]


class Convolution(Record, frozen=True):
    """A convolutional layer. Columns wrap around; rows are zero-padded equally on both sides.

    Attributes:
        channels: The number of output channels.
        kernel: The kernel's rows and columns. The number of columns is odd.
        stride: The number of input rows per output row.
        dilation: The spacing of the kernel's columns.
        weights: Little-endian float16 (rows, columns, inputs, channels), then the biases. Empty before training.
    """

    channels: Annotated[int, Meta(ge=1, le=128)]
    kernel: tuple[Size, Size] = (1, 1)
    stride: Size = 1
    dilation: Size = 1
    weights: bytes = b""

    def __post_init__(self) -> None:
        height, width = self.kernel
        if height < self.stride or (height - self.stride) % 2 or not width % 2:
            raise ValueError(
                "`kernel` must have an odd width, and a height of `stride` plus an even number, or it cannot be "
                f"centred. Received: kernel={self.kernel}, stride={self.stride}"
            )

    @property
    def padding(self) -> tuple[int, int]:
        """The rows and columns that are added on each side of the input."""
        return (self.kernel[0] - self.stride) // 2, self.kernel[1] // 2 * self.dilation

    def decode_weights(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the float32 kernel (rows, columns, inputs, channels) and biases (channels,)."""
        values = np.frombuffer(self.weights, "<f2").astype(np.float32)
        return values[: -self.channels].reshape(*self.kernel, -1, self.channels), values[-self.channels :]


class Refiner(Record, frozen=True):
    """The network. Each layer but the head has a ReLU.

    Attributes:
        stem: Reduces the input planes to one row for each ring.
        merge: Combines the stem's output with the filters' complex responses.
        blocks: Residual layers.
        head: Outputs a correction to each filter's real response, then the logarithm of a gain for each.
        training: The training data and settings, as JSON.
    """

    stem: Annotated[tuple[Convolution, ...], Meta(min_length=1, max_length=4)]
    merge: Convolution
    blocks: Annotated[tuple[Convolution, ...], Meta(max_length=8)]
    head: Convolution
    training: str = ""

    @property
    def layers(self) -> list[Convolution]:
        """All layers, in order."""
        return [*self.stem, self.merge, *self.blocks, self.head]

    def validate_layers(self, row_count: int, column_count: int, ring_count: int, filter_count: int) -> None:
        """Check that the layers fit each other and a filter bank.

        Args:
            row_count: The height of the normalized iris.
            column_count: Its width.
            ring_count: The number of rings of the code.
            filter_count: The number of filters.

        Raises:
            ValueError: A stride, a channel count, a kernel or its weights do not fit.
        """
        strides = [layer.stride for layer in self.layers]
        stem_length = len(self.stem)
        if math.prod(strides[:stem_length]) * ring_count != row_count or max(strides[stem_length:]) > 1:
            raise ValueError(
                f"a refiner's `stem`, and no later layer, must take the {row_count} rows down to the {ring_count} "
                f"rings. Received: strides={strides}"
            )
        channels = [layer.channels for layer in self.layers]
        if self.head.channels != 2 * filter_count or any(x.channels != self.merge.channels for x in self.blocks):
            raise ValueError(
                "a refiner's `blocks` must have the channels of `merge`, and its `head` two for each filter. "
                f"Received: channels={channels}"
            )
        max_padding = max(layer.padding[1] for layer in self.layers)
        if max_padding > column_count:
            raise ValueError(
                f"a refiner's kernels must have a radius of at most {column_count} columns. Received: {max_padding}"
            )
        input_channels = [INPUT_PLANE_COUNT, *channels[:-1]]
        input_channels[stem_length] += 2 * filter_count
        for input_count, layer in zip(input_channels, self.layers, strict=True):
            weight_count = (math.prod(layer.kernel) * input_count + 1) * layer.channels
            has_valid_size = len(layer.weights) in (0, 2 * weight_count)
            if not (has_valid_size and np.isfinite(np.frombuffer(layer.weights, "<f2")).all()):
                raise ValueError(
                    f"a layer of {input_count} inputs and {layer.channels} channels must have {weight_count} "
                    f"finite weights in float16. Received: {len(layer.weights)} bytes"
                )


def apply_refiner(refiner: Refiner, planes: np.ndarray, responses: np.ndarray) -> np.ndarray:
    """Run the refiner.

    Args:
        refiner: The network.
        planes: Float32 (rows, 3, columns).
        responses: Float32 (rings, 2 × filters, columns): the real parts, then the imaginary parts.

    Returns:
        Float32 (rings, filters, columns). The sign is the bit, which is valid where the magnitude is over 1.

    Raises:
        ValueError: `refiner` is untrained.
    """
    if not all(layer.weights for layer in refiner.layers):
        raise ValueError("the encoder's refiner has no weights; run `keras-iris train encoder`")
    x = planes
    for layer in refiner.stem:
        x = apply_rectified_convolution(layer, x)
    x = apply_rectified_convolution(refiner.merge, np.concatenate([x, responses], axis=1))
    for layer in refiner.blocks:
        x += apply_rectified_convolution(layer, x)
    correction, log_gain = np.split(apply_convolution(refiner.head, x), 2, axis=1)
    real_responses = responses[:, : log_gain.shape[1]]
    return BASE_GAIN * (real_responses + correction) * np.exp(np.minimum(log_gain, MAX_LOG_GAIN))


def apply_rectified_convolution(layer: Convolution, x: np.ndarray) -> np.ndarray:
    """Return the ReLU of `apply_convolution`."""
    x = apply_convolution(layer, x)
    return np.maximum(x, 0, out=x)


def apply_convolution(layer: Convolution, x: np.ndarray) -> np.ndarray:
    """Apply a trained layer, without an activation.

    Args:
        layer: The layer.
        x: Float32 (rows, channels, columns).

    Returns:
        Float32 (rows / layer.stride, layer.channels, columns).
    """
    row_count, channel_count, column_count = x.shape
    row_padding, column_padding = layer.padding
    kernel_height, kernel_width = layer.kernel
    padded = np.concatenate([x[..., column_count - column_padding :], x, x[..., :column_padding]], axis=2)
    # With a shifted copy for each column of the kernel, the rows under the kernel form one contiguous matrix.
    shifted = np.zeros((row_count + 2 * row_padding, kernel_width, channel_count, column_count), np.float32)
    for index in range(kernel_width):
        start = index * layer.dilation
        shifted[row_padding : row_padding + row_count, index] = padded[..., start : start + column_count]
    row_size = kernel_width * channel_count
    windows = sliding_window_view(shifted.reshape(-1, column_count), kernel_height * row_size, axis=0)
    windows = windows[:: layer.stride * row_size].swapaxes(1, 2)
    matrix, biases = _build_weight_matrix(layer)
    result = np.empty((len(windows), layer.channels, column_count), np.float32)
    block_width = max(1, MAX_SINGLE_THREAD_FLOPS // matrix.size // 16) * 16
    for start in range(0, column_count, block_width):
        block = np.s_[..., start : start + block_width]
        np.matmul(matrix, windows[block], out=result[block])
    result += biases
    return result


@lru_cache(64)
def _build_weight_matrix(layer: Convolution) -> tuple[np.ndarray, np.ndarray]:
    kernel, biases = layer.decode_weights()
    return kernel.reshape(-1, layer.channels).T.copy(), biases[:, None]
