"""POFNet and the DPB layer of IHashNet (arXiv 2012.03881), reconstructed from the paper's prose."""

import keras
from keras import layers, ops
from msgspec.structs import astuple, replace

from keras_iris.encoding.pofnet import POFNet, generate_projection
from keras_iris.networks.blocks import Tensor
from keras_iris.networks.dilobe import DilobeConv, RingCentring


def build_pofnet(network: POFNet, shape: tuple[int, ...]) -> keras.Model:
    """Build the Keras model of a POFNet.

    Args:
        network: The layers, with their weights if they have any.
        shape: The shape of a downsampled normalized image: (rows, columns, 2), for the texture and the mask.

    Returns:
        A model from (batch, *shape) to unit-length embeddings (batch, features).
    """
    image = keras.Input(shape, name="strip")
    x = image[..., :1]
    for number, layer in enumerate(network.layers, 1):
        x = DilobeConv([astuple(dilobe) for dilobe in layer.dilobes], name=f"dilobe{number}")(x)
        x = layers.ReLU(name=f"relu{number}")(x)
        pointwise_convolution = layers.Conv2D(layer.channels, 1, use_bias=False, name=f"mixing{number}")
        x = pointwise_convolution(x)
        if layer.pointwise_kernel:
            pointwise_convolution.set_weights([layer.matrix[None, None]])
        if layer.pool != (1, 1):
            x = layers.MaxPooling2D(layer.pool, name=f"pool{number}")(x)
    valid_fraction = layers.AveragePooling2D(network.pooling, name="shown")(image[..., 1:])
    x = RingCentring(name="centring")([x, valid_fraction])
    return keras.Model(image, layers.UnitNormalization(name="embedding")(layers.Flatten()(x)), name="pofnet")


def build_ihashnet(network: POFNet, shape: tuple[int, ...], *, relaxed: bool = False) -> keras.Model:
    """Build IHashNet: POFNet followed by the DPB layer.

    Args:
        network: The layers, with their weights if they have any, and the code length and seed of the projection.
        shape: The shape of a downsampled normalized image: (rows, columns, 2), for the texture and the mask.
        relaxed: Whether the codes are differentiable, as in `apply_dpb`.

    Returns:
        A model from (batch, *shape) to codes (batch, bits).
    """
    backbone = build_pofnet(network, shape)
    codes = apply_dpb(backbone.output, network.bits, network.seed, relaxed=relaxed)
    return keras.Model(backbone.input, codes, name="ihashnet")


def apply_dpb(embedding: Tensor, bits: int, seed: int, *, relaxed: bool = False) -> Tensor:
    """Apply discrimination-preserving binarization (DPB): the signs of projections on fixed vectors of ±1.

    Args:
        embedding: Unit-length vectors (batch, features). Their projections have a variance of 1.
        bits: The length of a code.
        seed: The seed of the projection vectors.
        relaxed: Whether to return the tanh of each projection, which has a gradient.

    Returns:
        Codes (batch, bits): 1 where the projection is positive and 0 elsewhere, or from -1 to 1 if `relaxed`.
    """
    dense = layers.Dense(bits, use_bias=False, trainable=False, name="projection")
    projected = dense(embedding)
    dense.set_weights([generate_projection(embedding.shape[-1], bits, seed)])
    return layers.Lambda(soft_bits if relaxed else sign_bits, output_shape=(bits,), name="dpb")(projected)


# Saved models refer to the next two functions by name.
@keras.saving.register_keras_serializable("keras_iris")
def sign_bits(projected: Tensor) -> Tensor:
    """Return 1 where `projected` is positive, and 0 elsewhere."""
    return ops.cast(projected > 0, projected.dtype)


@keras.saving.register_keras_serializable("keras_iris")
def soft_bits(projected: Tensor) -> Tensor:
    """Return the differentiable relaxation of the sign of `projected`."""
    return ops.tanh(projected)


def export_pofnet(network: POFNet, model: keras.Model) -> POFNet:
    """Copy a Keras model's weights to a POFNet.

    Args:
        network: The network that `model` was built from.
        model: A model that contains the layers of `build_pofnet`.

    Returns:
        `network` with the model's pointwise kernels, in float16.
    """
    trained_layers = []
    for number, layer in enumerate(network.layers, 1):
        (kernel,) = model.get_layer(f"mixing{number}").get_weights()
        trained_layers.append(replace(layer, pointwise_kernel=kernel.astype("<f2").tobytes()))
    return replace(network, layers=tuple(trained_layers))
