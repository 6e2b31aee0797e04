"""POFNet's weights, and its inference and bar codes in NumPy.

`keras_iris.networks.pofnet` builds the same network for training. The paper's layer table is not in our copy of it, so
the layout is reconstructed from its prose; docs/ihashnet.md says how.

Matrix products are batches of small ones. For a large one, BLAS would start threads that compete with the workers.
"""

import hashlib
import math
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import Annotated

import numpy as np
from msgspec import Meta, field
from numpy.lib.stride_tricks import sliding_window_view

from keras_iris.encoding.record import Record

DILOBE_KERNEL_SIZE = 3, 5  # rows and columns of a dilobe filter
RING_MEAN_PRIOR = 0.01  # the weight of a prior mean of 0, which dominates in a masked ring

Factor = Annotated[int, Meta(ge=1, le=8)]


class Dilobe(Record, frozen=True):
    """An ordinal filter: a Gaussian lobe minus its mirror image through the kernel's centre.

    Attributes:
        dy: The positive lobe's offset from the centre, in rows. JSON key `down`.
        dx: Its offset in columns. JSON key `along`.
        scale: Each lobe's σ, in samples.
    """

    dy: Annotated[float, Meta(ge=-1, le=1)] = field(name="down")
    dx: Annotated[float, Meta(ge=-2, le=2)] = field(name="along")
    scale: Annotated[float, Meta(ge=0.1, le=10)]


class Layer(Record, frozen=True):
    """A depthwise convolution with fixed dilobe filters, a ReLU, a 1×1 convolution, and max pooling.

    Attributes:
        dilobes: The filters, each of which is applied to each input channel.
        channels: The number of output channels.
        pool: The pooling size, in rows and columns.
        pointwise_kernel: The 1×1 kernel, little-endian float16 (input channels, dilobes, channels). Empty before
            training. JSON key `mixing`.
    """

    dilobes: Annotated[tuple[Dilobe, ...], Meta(min_length=1, max_length=32)]
    channels: Annotated[int, Meta(ge=1, le=64)]
    pool: tuple[Factor, Factor]
    pointwise_kernel: bytes = field(default=b"", name="mixing")

    @property
    def matrix(self) -> np.ndarray:
        """The 1×1 kernel as float32 (input channels × dilobes, channels)."""
        return np.frombuffer(self.pointwise_kernel, "<f2").astype(np.float32).reshape(-1, self.channels)


class POFNet(Record, frozen=True):
    """The network, and the random projection of its embedding to a bar code.

    Attributes:
        layers: The layers, in order.
        downsampling_factor: The input is the normalized iris averaged over squares of this size. JSON key `shrink`.
        bits: The length of a bar code.
        seed: The seed of the projection.
        rotation_count: A template has the bar codes of this many rotations, with the unrotated one in the middle.
            JSON key `views`.
        step: The shift from one rotation to the next, in columns of the input.
        training: The training data and settings, as JSON.
    """

    layers: Annotated[tuple[Layer, ...], Meta(min_length=1, max_length=8)]
    downsampling_factor: Factor = field(name="shrink")
    bits: Annotated[int, Meta(ge=8, le=1024, multiple_of=8)]
    seed: Annotated[int, Meta(ge=0)]
    rotation_count: Annotated[int, Meta(ge=1, le=63)] = field(name="views")
    step: Factor
    training: str = ""

    def __post_init__(self) -> None:
        input_channels = 1
        for layer in self.layers:
            byte_count = 2 * input_channels * len(layer.dilobes) * layer.channels
            if len(layer.pointwise_kernel) not in (0, byte_count):
                raise ValueError(
                    "a layer's `mixing` must have a weight for each input channel, dilobe and output channel: "
                    f"{byte_count} bytes. Received: {len(layer.pointwise_kernel)} bytes"
                )
            if not np.isfinite(layer.matrix).all():
                raise ValueError("a layer's `mixing` must be finite. Received: NaN or infinity")
            input_channels = layer.channels

    @property
    def pooling(self) -> tuple[int, int]:
        """The input's rows and columns in one cell of the last layer's output."""
        return math.prod(layer.pool[0] for layer in self.layers), math.prod(layer.pool[1] for layer in self.layers)


@lru_cache(32)
def build_dilobe_kernels(dilobes: tuple[Dilobe, ...]) -> np.ndarray:
    """Compute the kernels C G(X; μ, δ) - C G(X; -μ, δ), with each lobe scaled to a sum of 1 on the grid.

    Args:
        dilobes: The offsets μ and scales δ.

    Returns:
        Float32 (3, 5, dilobes).
    """
    y, x = np.indices(DILOBE_KERNEL_SIZE)[..., None] - np.reshape(DILOBE_KERNEL_SIZE, (2, 1, 1, 1)) // 2
    dy, dx, scale = np.array([(dilobe.dy, dilobe.dx, dilobe.scale) for dilobe in dilobes]).T
    lobe = np.exp(-((y - dy) ** 2 + (x - dx) ** 2) / (2 * scale**2))
    lobe /= lobe.sum(axis=(0, 1))
    return (lobe - lobe[::-1, ::-1]).astype(np.float32)


@lru_cache(4)
def generate_projection(size: int, bits: int, seed: int) -> np.ndarray:
    """Generate the random projection from SHAKE-128, so that no library upgrade changes it.

    Args:
        size: The length of an embedding.
        bits: The length of a bar code. The projection to fewer bits is a prefix of the columns.
        seed: Selects the matrix.

    Returns:
        Float32 (size, bits) of ±1.
    """
    byte_count = -(-size * bits // 8)
    stream = np.frombuffer(hashlib.shake_128(f"dpb {seed}".encode()).digest(byte_count), np.uint8)
    return (np.unpackbits(stream, count=size * bits).reshape(bits, size).astype(np.float32) * 2 - 1).T


def compute_bar_codes(embeddings: np.ndarray, bits: int, seed: int) -> np.ndarray:
    """Hash embeddings to the signs of their projections. At an angle of θ, two differ in about θ/π of their bits.

    Args:
        embeddings: Float32 (count, size).
        bits: The length of a bar code, a multiple of 8.
        seed: The seed of the projection.

    Returns:
        Booleans (count, bits).
    """
    projection_blocks = generate_projection(embeddings.shape[-1], bits, seed).T.reshape(bits // 8, 8, -1)
    return (projection_blocks @ embeddings.T > 0).reshape(bits, -1).T


def iter_activations(network: POFNet, planes: np.ndarray) -> Iterator[np.ndarray]:
    """Run the layers. Pooling drops no column and later filters are dilated instead, so one pass serves every shift.

    Args:
        network: A trained network.
        planes: (rows, columns, 2), the downsampled texture and its mask.

    Yields:
        Each layer's output, float32 (pooled rows, columns, channels).
    """
    x = planes[:, None, :, 0].astype(np.float32)  # (rows, channels, columns), so that a patch is whole rows
    dilation = 1
    for layer in network.layers:
        row_count, channel_count, column_count = x.shape
        pool_height, pool_width = layer.pool
        padded = np.zeros((row_count + 2, channel_count, column_count + 4 * dilation), np.float32)
        padded[1:-1] = x.take(np.arange(-2 * dilation, column_count + 2 * dilation), axis=2, mode="wrap")
        windows = sliding_window_view(padded, (3, column_count), (0, 2))[:, :, ::dilation].swapaxes(2, 3)
        kernels = build_dilobe_kernels(layer.dilobes).reshape(math.prod(DILOBE_KERNEL_SIZE), -1)
        responses = kernels.T @ windows.reshape(row_count, channel_count, -1, column_count)
        x = layer.matrix.T @ np.maximum(responses, 0, out=responses).reshape(row_count, -1, column_count)
        x = x.reshape(-1, pool_height, *x.shape[1:]).max(axis=1)
        x = _stack_shifts(x, pool_width, dilation).max(axis=0)
        dilation *= pool_width
        yield x.swapaxes(1, 2)


def compute_feature_maps(network: POFNet, planes: np.ndarray, shifts: Sequence[int] = (0,)) -> np.ndarray:
    """Compute the embeddings of an input at several rotations.

    Each ring's mean is subtracted, since it depends on the capture device. Masked cells are 0.

    Args:
        network: A trained network.
        planes: (rows, columns, 2), the downsampled texture and its mask.
        shifts: Clockwise rotations, in columns of `planes`.

    Returns:
        Float32 (shifts, pooled rows, pooled columns, channels), of unit length for each shift.
    """
    *_, x = iter_activations(network, planes)
    cell_height, cell_width = network.pooling
    column_count = planes.shape[1]
    weights = planes[..., 1].astype(np.float32).reshape(-1, cell_height, column_count).mean(axis=1)
    weights = _stack_shifts(weights, cell_width, 1).mean(axis=0)[..., None]
    cell_columns = (np.array(shifts)[:, None] + np.arange(0, column_count, cell_width)) % column_count
    x, weights = (array[:, cell_columns].swapaxes(0, 1) for array in (x, weights))
    ring_means = (x * weights).sum(axis=2, keepdims=True) / (weights.sum(axis=2, keepdims=True) + RING_MEAN_PRIOR)
    x = (x - ring_means) * weights
    return x / np.sqrt(np.square(x).sum(axis=(1, 2, 3), keepdims=True) + 1e-12)


def _stack_shifts(x: np.ndarray, count: int, step: int) -> np.ndarray:
    """Stack `count` copies of `x`, each shifted circularly `step` columns further to the left."""
    return np.stack([np.roll(x, -index * step, axis=-1) for index in range(count)])
