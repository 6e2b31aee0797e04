"""The Keras model of the refiner in `keras_iris.encoding.refiner`, and its training loss."""

from collections.abc import Sequence
from typing import Any

import keras
import numpy as np
from keras import layers, ops
from msgspec.structs import replace

from keras_iris.encoding.refiner import BASE_GAIN, INPUT_PLANE_COUNT, MAX_LOG_GAIN, Convolution, Refiner
from keras_iris.networks.blocks import Tensor

type Spectrum = tuple[Tensor, Tensor]  # the real and imaginary parts, each (batch, filters, rings, frequencies)


def add_convolution(
    layer: Convolution, x: Tensor, name: str, activation: str | None = "relu", initializer: str = "lecun_normal"
) -> Tensor:
    """Apply a new Keras convolution, with circular padding of the columns and zero padding of the rows.

    Args:
        layer: The convolution's settings, and its weights if it has any.
        x: The input (batch, rows, columns, channels).
        name: The name of the Keras layer.
        activation: The name of the activation, or None.
        initializer: The kernel's initializer, if `layer` has no weights.

    Returns:
        The output (batch, rows / stride, columns, layer.channels).
    """
    row_padding, column_padding = layer.padding
    if column_padding:
        x = ops.concatenate([x[:, :, -column_padding:], x, x[:, :, :column_padding]], axis=2)
    options = {"strides": (layer.stride, 1), "dilation_rate": (1, layer.dilation), "name": name}
    convolution = layers.Conv2D(
        layer.channels, layer.kernel, activation=activation, kernel_initializer=initializer, **options
    )
    x = convolution(layers.ZeroPadding2D((row_padding, 0))(x) if row_padding else x)
    if layer.weights:
        convolution.set_weights(layer.decode_weights())
    return x


def copy_layer_weights(convolutions: Sequence[Convolution], model: keras.Model) -> list[Convolution]:
    """Copy a Keras model's weights to its convolutions.

    Args:
        convolutions: The settings of the layers `layer_0`, `layer_1`, … of `model`.
        model: The source of the weights.

    Returns:
        `convolutions` with those weights, in float16.
    """
    arrays = (model.get_layer(f"layer_{index}").get_weights() for index in range(len(convolutions)))
    packed = [np.concatenate([kernel.ravel(), biases]).astype("<f2").tobytes() for kernel, biases in arrays]
    return [replace(layer, weights=weights) for layer, weights in zip(convolutions, packed, strict=True)]


def build_refiner_model(refiner: Refiner, rows: int, rings: int, columns: int) -> keras.Model:
    """Build the Keras model of a refiner. Without weights, it only scales the filter responses by a constant.

    Args:
        refiner: The layers, with their weights if they have any.
        rows: The number of rows of the normalized image.
        rings: The number of rows of the code.
        columns: The number of columns of both.

    Returns:
        A model with three inputs: planes (batch, rows, columns, 3), filter responses (batch, rings, columns,
        2 × filters), and the 0/1 mask of valid bits (batch, rings, columns, filters). Its output is the refined
        values, in the mask's shape.
    """
    filter_count = refiner.head.channels // 2
    names = (f"layer_{index}" for index in range(len(refiner.layers)))
    planes = keras.Input((rows, columns, INPUT_PLANE_COUNT))
    responses = keras.Input((rings, columns, 2 * filter_count))
    valid_mask = keras.Input((rings, columns, filter_count))

    x = planes
    for layer in refiner.stem:
        x = add_convolution(layer, x, next(names))
    x = add_convolution(refiner.merge, layers.Concatenate()([x, responses]), next(names))
    for layer in refiner.blocks:
        x = layers.Add()([x, add_convolution(layer, x, next(names))])
    x = add_convolution(refiner.head, x, next(names), activation=None, initializer="zeros")
    correction, log_gain = ops.split(ops.cast(x, "float32"), 2, axis=3)
    values = BASE_GAIN * (responses[..., :filter_count] + correction) * ops.exp(ops.minimum(log_gain, MAX_LOG_GAIN))
    return keras.Model([planes, responses, valid_mask], values * valid_mask, name="refiner")


def export_refiner(refiner: Refiner, model: keras.Model) -> Refiner:
    """Copy a Keras model's weights to a refiner.

    Args:
        refiner: The refiner that `model` was built from.
        model: A model from `build_refiner_model`.

    Returns:
        `refiner` with the model's weights, in float16.
    """
    *body, head = copy_layer_weights(refiner.layers, model)
    depth = len(refiner.stem)
    return replace(refiner, stem=tuple(body[:depth]), merge=body[depth], blocks=tuple(body[depth + 1 :]), head=head)


def compute_soft_bits(values: Tensor, sharpness: float) -> tuple[Tensor, Tensor]:
    """Compute the expected code and mask of refined values under additive logistic noise.

    Args:
        values: The refiner's output. A bit is valid where its magnitude exceeds 1.
        sharpness: The inverse of the noise's scale.

    Returns:
        The expected signs, which are 0 where a bit is masked, and the expected mask. Both have the shape of `values`.
    """
    one_probability, zero_probability = (ops.sigmoid(sharpness * (x - 1)) for x in (values, -values))
    mask_at_zero = 2 / (1 + float(np.exp(sharpness)))
    return one_probability - zero_probability, ops.relu(one_probability + zero_probability - mask_at_zero)


def compute_z_scores(signs: Tensor, mask: Tensor, max_shift: int, redundancy_exponent: float) -> Tensor:
    """Compute the matcher's z-score for every pair in a batch, differentiably.

    The z-score is the number of agreeing bits minus that of disagreeing bits at the best circular shift, divided by
    the square root of the number of independent bits compared. The correlations at all shifts are products of spectra.

    Args:
        signs: Codes from -1 to 1, and 0 where they are masked: (batch, rings, columns, filters).
        mask: Their masks, from 0 to 1.
        max_shift: The largest circular shift in each direction, in columns.
        redundancy_exponent: That of the encoder.

    Returns:
        The z-scores (batch, batch).
    """
    _, rings, columns, filter_count = signs.shape
    sign_spectrum, mask_spectrum = (ops.rfft(ops.transpose(x, (0, 3, 1, 2))) for x in (signs, mask))
    frequencies = np.arange(columns // 2 + 1)
    # Every frequency but 0 and the Nyquist frequency also represents its negative.
    multiplicity = np.where(2 * frequencies % columns, 2, 1).astype(np.float32)
    angles = 2 * np.pi * np.outer(frequencies, np.arange(-max_shift, max_shift + 1)) / columns
    cos, sin = ((multiplicity[:, None] * basis(angles) / columns).astype(np.float32) for basis in (np.cos, np.sin))

    def compute_correlations(spectrum: Spectrum) -> Tensor:
        """Return the cross-correlations (batch, batch, shifts)."""
        shape = -1, filter_count * rings, len(frequencies)
        real, imaginary = (ops.transpose(ops.reshape(part, shape), (2, 0, 1)) for part in spectrum)
        parts = ops.concatenate([real, imaginary], axis=2)
        real_product = ops.einsum("fic,fjc->fij", parts, parts)
        cross_product = ops.einsum("fic,fjc->fij", real, imaginary)
        imaginary_product = cross_product - ops.transpose(cross_product, (0, 2, 1))
        return ops.einsum("fij,ft->ijt", real_product, cos) + ops.einsum("fij,ft->ijt", imaginary_product, sin)

    agreement_margins = compute_correlations(sign_spectrum)
    compared_counts = compute_correlations(mask_spectrum)
    redundancy = _estimate_redundancy(sign_spectrum, ops.sum(mask, axis=(1, 2, 3)), multiplicity, columns)
    weights = redundancy ** (-redundancy_exponent / 4)
    scores = ops.max(agreement_margins * ops.rsqrt(ops.relu(compared_counts) + 1), axis=2)
    return scores * weights[:, None] * weights[None]


def _estimate_redundancy(spectrum: Spectrum, bit_counts: Tensor, multiplicity: np.ndarray, columns: int) -> Tensor:
    """Compute each template's redundancy by Parseval's theorem.

    A soft sign's square is below 1, so the autocorrelation at zero lag is replaced with 1, as for binary codes.
    """
    rings = spectrum[0].shape[2]
    angles = np.pi * np.outer(np.arange(rings), np.arange(2 * rings)) / rings
    cos, sin = np.cos(angles), np.sin(angles)
    radial_dft = np.block([[cos, -sin], [sin, cos]]).astype(np.float32)
    parts = ops.einsum("bkrf,rs->bkfs", ops.concatenate(spectrum, axis=2), radial_dft)
    power = sum(ops.split(ops.sum(ops.square(parts), axis=1), 2, axis=2)) / (bit_counts[:, None, None] + 1)
    mean, mean_square = (
        ops.sum(x * multiplicity[:, None], axis=(1, 2)) / (2 * rings * columns) for x in (power, power**2)
    )
    return 1 + mean_square - mean**2


@keras.saving.register_keras_serializable("keras_iris")
class MatchingLoss(keras.losses.Loss):
    """A soft hinge loss that separates each mated pair of a batch from the non-mated pairs.

    Scores are measured in standard deviations of the non-mated scores. That deviation is estimated from the fourth
    moment of their upper half, which penalizes a pattern that only a few different eyes have in common.

    Attributes:
        max_shift: The largest circular shift in each direction, in columns.
        redundancy_exponent: That of the encoder.
        sharpness: See `compute_soft_bits`.
        margin: The target score of a mated pair, in deviations above the non-mated mean.
        softness: The width of the hinge, in the same unit.
    """

    def __init__(
        self,
        max_shift: int,
        redundancy_exponent: float,
        sharpness: float = 4,
        margin: float = 9,
        softness: float = 3,
        **kwargs: Any,
    ) -> None:
        super().__init__(dtype="float32", **kwargs)
        self.max_shift = max_shift
        self.redundancy_exponent = redundancy_exponent
        self.sharpness = sharpness
        self.margin = margin
        self.softness = softness

    def call(self, labels: Tensor, values: Tensor) -> Tensor:
        """Return the scalar loss of class `labels` (batch,) and refined `values` (batch, rings, columns, filters)."""
        signs, mask = compute_soft_bits(values, self.sharpness)
        scores = compute_z_scores(signs, mask, self.max_shift, self.redundancy_exponent)
        labels = ops.reshape(labels, (-1, 1))
        is_mated = ops.cast(ops.equal(labels, ops.transpose(labels)), "float32")
        mated_weights, non_mated_weights = (
            pairs / ops.maximum(ops.sum(pairs), 1) for pairs in (ops.triu(is_mated, 1), 1 - is_mated)
        )
        centred_scores = scores - ops.sum(non_mated_weights * scores)
        deviation = (2 / 3 * ops.sum(non_mated_weights * ops.relu(centred_scores) ** 4) + 1e-12) ** 0.25
        return ops.sum(mated_weights * ops.softplus((self.margin - centred_scores / deviation) / self.softness))
