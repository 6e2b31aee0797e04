"""The Keras networks. Importing this package registers their layers, so that saved models load."""

import math

import keras

from keras_iris.architecture import Architecture
from keras_iris.networks import imagenet
from keras_iris.networks.irisparsenet import build_irisparsenet
from keras_iris.networks.light import build_lightweight_segmenter
from keras_iris.networks.losses import JointLoss
from keras_iris.networks.mfcn import build_mfcn
from keras_iris.networks.pofnet import build_ihashnet

__all__ = ["Architecture", "JointLoss", "build", "build_ihashnet", "count_parameters"]


def build(architecture: Architecture, *, pretrained: bool = False) -> keras.Model:
    """Build a segmentation network.

    Args:
        architecture: The network's configuration.
        pretrained: Whether the backbone starts from ImageNet weights, which are downloaded once.

    Returns:
        A model from images (batch, height, width, channels) to one probability map for each of `architecture.maps`.
        The lightweight segmenter takes standardized grey crops and has an output stride of 2. The other networks
        take RGB images from 0 to 255, and keep their height and width.

    Raises:
        OSError: If the ImageNet weights are not cached and cannot be downloaded.

    Example:
        >>> build(Architecture(attention="psp", width=1 / 16)).output_shape
        (None, None, None, 4)
    """
    if architecture.is_lightweight:
        model = build_lightweight_segmenter(architecture)
        if pretrained:
            imagenet.load_resnet18(model, imagenet.download_weights(imagenet.RESNET18))
    else:
        model = build_mfcn(architecture) if architecture.encoder == "mfcn" else build_irisparsenet(architecture)
        if pretrained:
            imagenet.load_vgg16(model, imagenet.download_weights(imagenet.VGG16))
    return model


def count_parameters(model: keras.Model) -> int:
    """Return the number of trainable parameters of `model`."""
    return sum(math.prod(weight.shape) for weight in model.trainable_weights)
