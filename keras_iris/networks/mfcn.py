"""An MFCN-style network, the learned baseline of IrisParseNet's Table I (after Liu et al., ICB 2016).

No layer table is published. This follows the description: six VGG stages, a score map from each, and their sum.
"""

import keras
from keras import layers

from keras_iris.architecture import Architecture
from keras_iris.networks.blocks import AlignedUpsampling, MaxPooling2x2, apply_cbr, apply_conv
from keras_iris.networks.irisparsenet import apply_vgg16


def build_mfcn(architecture: Architecture) -> keras.Model:
    """Build the MFCN-style network with random weights.

    Args:
        architecture: Gives the width.

    Returns:
        A model from RGB images (batch, height, width, 3), from 0 to 255, to probabilities (batch, height, width, 1).
    """
    image = keras.Input((None, None, 3), name="image")
    stages = apply_vgg16(image, architecture)
    x = MaxPooling2x2(name="deepest_pool")(stages[-1])
    for index in 1, 2, 3:
        x = apply_cbr(x, architecture.scale_filter_count(512), f"deepest_{index}")

    # Upsampling is linear, so it can be applied to the running sum. One logit equals a two-class softmax.
    total = apply_conv(x, 1, "score_6", size=1, stddev=0.1, dtype="float32")
    for depth, features in reversed(list(enumerate(stages, 1))):
        score = apply_conv(features, 1, f"score_{depth}", size=1, stddev=0.1, dtype="float32")
        total = AlignedUpsampling(name=f"sum_{depth}_up", dtype="float32")([total, score])
        total = layers.Add(name="logits" if depth == 1 else f"sum_{depth}", dtype="float32")([total, score])
    return keras.Model(image, layers.Activation("sigmoid", dtype="float32", name="maps")(total), name="mfcn")
