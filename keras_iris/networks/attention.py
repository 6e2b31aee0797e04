"""IrisParseNet's attention modules (Section III-B, Eq. 1-7). One-letter tensor names are the paper's symbols."""

from typing import Any

import keras
from keras import layers, ops

from keras_iris.architecture import Architecture
from keras_iris.networks.blocks import Tensor, apply_cbr, apply_conv


def apply_attention(f: Tensor, architecture: Architecture) -> Tensor:
    """Apply the attention module.

    Args:
        f: F, the backbone's last feature map (batch, height, width, channels).
        architecture: Selects the module, its gate and its width.

    Returns:
        F', the refined features, of the same height and width.
    """
    scale = architecture.scale_filter_count
    if architecture.attention == "none":  # Section V-D1
        return apply_cbr(apply_cbr(f, scale(256), "plain_1"), scale(512), "plain_2")

    p = layers.MaxPooling2D(3, strides=1, padding="same", name="attention_pool")(f)
    h = apply_aspp(p, scale(256)) if architecture.attention == "aspp" else apply_psp(p, scale(128))
    if architecture.gate == "authors":
        h = apply_cbr(h, scale(256), "gate_1")
    m = layers.Activation("sigmoid", name="gate")(apply_conv(h, scale(512), "gate_2"))
    return layers.Concatenate(name="attention")([p, layers.Multiply(name="gated")([p, m])])  # Eq. 7


def apply_aspp(p: Tensor, filters: int) -> Tensor:
    """Apply atrous spatial pyramid pooling (ASPP).

    Args:
        p: The max-pooled features (batch, height, width, channels).
        filters: The number of filters in each of the five branches.

    Returns:
        The concatenated branches (batch, height, width, 5 × filters).
    """
    d1 = apply_cbr(p, filters, "aspp_1x1", size=1, stddev=None)  # Eq. 1
    rates = 6, 12, 18
    dilated = [apply_cbr(p, filters, f"aspp_{rate}", dilation_rate=rate, stddev=None) for rate in rates]  # Eq. 2-4
    g = apply_pooled_branch(p, filters, 1, "aspp_global")  # Eq. 5
    return layers.Concatenate(name="aspp")([d1, *dilated, g])  # Eq. 6


def apply_psp(p: Tensor, filters: int) -> Tensor:
    """Apply PSPNet's pyramid pooling.

    Args:
        p: The max-pooled features (batch, height, width, channels).
        filters: The number of filters in each of the four branches.

    Returns:
        `p` and the branches, concatenated: (batch, height, width, channels + 4 × filters).
    """
    pyramid = [apply_pooled_branch(p, filters, bins, f"psp_{bins}") for bins in (6, 3, 2, 1)]
    return layers.Concatenate(name="psp")([p, *pyramid])


def apply_pooled_branch(p: Tensor, filters: int, bins: int, name: str) -> Tensor:
    """Average-pool to bins × bins, reduce the channels, and upsample to the input's size.

    Args:
        p: Features (batch, height, width, channels).
        filters: The number of output channels.
        bins: The height and width after pooling.
        name: The prefix of the layer names.

    Returns:
        Features (batch, height, width, filters).
    """
    cells = apply_cbr(BinPooling(bins, name=f"{name}_pool")(p), filters, name, size=1)
    return BinSpreading(name=f"{name}_spread")([cells, p])


def _resample_maps(x: Tensor, row_weights: Tensor, column_weights: Tensor) -> Tensor:
    """Multiply the rows and the columns of a batch of maps by weight matrices of shape (output size, input size)."""
    x = ops.einsum("ih,bhwc->biwc", ops.cast(row_weights, x.dtype), x)
    return ops.einsum("jw,biwc->bijc", ops.cast(column_weights, x.dtype), x)


@keras.saving.register_keras_serializable("keras_iris")
class BinPooling(layers.Layer):
    """Average pooling to bins × bins, as in the authors' PSPNet.

    An axis of size S has window = stride = ceil(S / bins). It is centred by zero padding, which counts in the average.

    Attributes:
        bins: The height and width of the output.
    """

    def __init__(self, bins: int, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.bins = bins

    def _compute_weights(self, size: Tensor) -> Tensor:
        window = (size + self.bins - 1) // self.bins
        cell = (ops.arange(size, dtype="int32") + (self.bins * window - size) // 2) // window
        return ops.cast(ops.equal(ops.arange(self.bins)[:, None], cell), "float32") / ops.cast(window, "float32")

    def call(self, x: Tensor) -> Tensor:
        return _resample_maps(x, *map(self._compute_weights, ops.shape(x)[1:3]))

    def compute_output_shape(self, shape: tuple) -> tuple:
        return (shape[0], self.bins, self.bins, shape[3])

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {"bins": self.bins}


@keras.saving.register_keras_serializable("keras_iris")
class BinSpreading(layers.Layer):
    """Bilinear upsampling with aligned corners. Called on `[cells, reference]`.

    It resizes the square map `cells` to the height and width of `reference`.
    """

    def call(self, inputs: list[Tensor]) -> Tensor:
        cells, reference = inputs
        bins = cells.shape[1]

        def compute_weights(size: Tensor) -> Tensor:
            step = (bins - 1) / ops.maximum(ops.cast(size, "float32") - 1, 1)
            position = ops.cast(ops.arange(size, dtype="int32"), "float32") * step
            return ops.relu(1 - ops.abs(position[:, None] - ops.arange(bins, dtype="float32")))

        return _resample_maps(cells, *map(compute_weights, ops.shape(reference)[1:3]))

    def compute_output_shape(self, shapes: list[tuple]) -> tuple:
        return (*shapes[1][:3], shapes[0][3])
