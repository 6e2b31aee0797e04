"""The lightweight segmenter: IrisParseNet's four maps, from the first block of ResNet-18's first three stages."""

import keras
from keras import layers

from keras_iris.architecture import Architecture
from keras_iris.networks.blocks import AlignedUpsampling, Tensor, apply_cbr, apply_conv_bn, apply_head

CONV_OPTIONS = {"use_bias": False, "stddev": None}


def build_lightweight_segmenter(architecture: Architecture) -> keras.Model:
    """Build the lightweight segmenter with random weights.

    Args:
        architecture: Gives the output maps.

    Returns:
        A model from standardized grey crops (batch, height, width, 1) to probability maps at a stride of 2.
    """
    image = keras.Input((None, None, 1), name="image")
    x = apply_cbr(image, 64, "encoder_conv1", size=7, strides=2, **CONV_OPTIONS)
    skips = [x]
    x = layers.MaxPooling2D(3, strides=2, padding="same", name="encoder_pool")(x)
    for stage, filters in enumerate((64, 128, 256), 1):
        x = apply_residual_block(x, filters, f"encoder_layer{stage}_0")
        skips.append(x)

    # An occluded boundary must be inferred from the opposite side of the iris, so enlarge the receptive field.
    x = apply_cbr(skips.pop(), 96, "context", size=1, **CONV_OPTIONS)
    for index in range(4):
        x = layers.Add(name=f"context_{index}_sum")([x, apply_cbr(x, 96, f"context_{index}", **CONV_OPTIONS)])

    for stage, filters in (3, 64), (2, 32), (1, 16):
        skip = apply_conv_bn(skips.pop(), filters, f"decoder_{stage}_skip", size=1, **CONV_OPTIONS)
        x = apply_conv_bn(x, filters, f"decoder_{stage}_reduce", size=1, **CONV_OPTIONS)
        x = AlignedUpsampling(name=f"decoder_{stage}_up")([x, skip])
        x = layers.Add(name=f"decoder_{stage}_sum")([x, skip])
        x = apply_cbr(layers.ReLU(name=f"decoder_{stage}_sum_relu")(x), filters, f"decoder_{stage}", **CONV_OPTIONS)
    return keras.Model(image, apply_head(x, architecture), name="light")


def apply_residual_block(x: Tensor, filters: int, name: str) -> Tensor:
    """Apply ResNet's basic block. It has a stride of 2 if it changes the number of channels.

    Args:
        x: The input (batch, height, width, channels).
        filters: The number of output channels.
        name: The prefix of the layer names.

    Returns:
        The output, with `filters` channels.
    """
    strides = 1 if filters == x.shape[-1] else 2
    y = apply_cbr(x, filters, f"{name}_conv1", strides=strides, **CONV_OPTIONS)
    y = apply_conv_bn(y, filters, f"{name}_conv2", **CONV_OPTIONS)
    if strides == 2:
        x = apply_conv_bn(x, filters, f"{name}_downsample", size=1, strides=2, **CONV_OPTIONS)
    return layers.ReLU(name=f"{name}_relu")(layers.Add(name=f"{name}_sum")([x, y]))
