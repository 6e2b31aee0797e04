"""IrisParseNet (Wang et al., arXiv 1901.11195, Section III-B and Figure 4)."""

import keras
import numpy as np
from keras import layers

from keras_iris.architecture import Architecture
from keras_iris.networks.attention import apply_attention
from keras_iris.networks.blocks import AlignedUpsampling, MaxPooling2x2, Tensor, apply_cbr, apply_head

VGG16_STAGES = ((64, 2), (128, 2), (256, 3), (512, 3), (512, 3))  # (filters, convolutions)
IMAGENET_MEAN = 255 * np.array([0.485, 0.456, 0.406])
IMAGENET_STD = 255 * np.array([0.229, 0.224, 0.225])


def apply_vgg16(image: Tensor, architecture: Architecture) -> list[Tensor]:
    """Apply the VGG-16 backbone, with batch normalization.

    Args:
        image: RGB images (batch, height, width, 3), from 0 to 255.
        architecture: Gives the width.

    Returns:
        The last feature map of each of the five stages, at strides 1 to 16.
    """
    x = layers.Rescaling((1 / IMAGENET_STD).tolist(), (-IMAGENET_MEAN / IMAGENET_STD).tolist(), name="scale")(image)
    stages = []
    for stage, (filter_count, depth) in enumerate(VGG16_STAGES, 1):
        if stage > 1:
            x = MaxPooling2x2(name=f"encoder_{stage}_pool")(x)
        for index in range(1, depth + 1):
            x = apply_cbr(x, architecture.scale_filter_count(filter_count), f"encoder_{stage}_{index}")
        stages.append(x)
    return stages


def build_irisparsenet(architecture: Architecture) -> keras.Model:
    """Build IrisParseNet with random weights.

    Args:
        architecture: Gives the attention module, the output maps and the width.

    Returns:
        A model from RGB images (batch, height, width, 3), from 0 to 255, to probabilities (batch, height, width, maps).
    """
    scale = architecture.scale_filter_count
    image = keras.Input((None, None, 3), name="image")
    *skips, x = apply_vgg16(image, architecture)
    x = apply_attention(x, architecture)

    for stage in (4, 3, 2, 1):
        skip = skips[stage - 1]
        filter_count, _ = VGG16_STAGES[stage - 1]
        x = AlignedUpsampling(name=f"decoder_{stage}_up")([x, skip])
        x = apply_cbr(x, scale(filter_count), f"decoder_{stage}_1")
        x = apply_cbr(x, scale(filter_count // 2), f"decoder_{stage}_2")
        x = layers.Concatenate(name=f"decoder_{stage}")([x, skip])

    maps = apply_head(apply_cbr(x, scale(32), "head"), architecture)
    return keras.Model(image, maps, name="irisparsenet")
