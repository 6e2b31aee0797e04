"""ImageNet weights for the backbones, from the Hugging Face Hub."""

import re

import keras
import numpy as np
from safetensors.numpy import load_file

VGG16 = "timm/vgg16.tv_in1k"
RESNET18 = "timm/resnet18.a1_in1k"


def download_weights(repository: str) -> dict[str, np.ndarray]:
    """Download a model's weights, or read them from the local cache.

    Args:
        repository: The model's name on the Hub.

    Returns:
        The arrays, by their PyTorch names.

    Raises:
        OSError: If the weights are not cached and cannot be downloaded.
    """
    from huggingface_hub import hf_hub_download  # This import installs a logging handler.

    return load_file(hf_hub_download(repository, "model.safetensors"))


def get_backbone_convolutions(model: keras.Model) -> list[keras.layers.Conv2D]:
    """Return the convolutions of the backbone of `model`, in order."""
    convolutions = (layer for layer in model.layers if isinstance(layer, keras.layers.Conv2D))
    return [layer for layer in convolutions if layer.name.startswith("encoder_")]


def load_vgg16(model: keras.Model, tensors: dict[str, np.ndarray]) -> None:
    """Assign the kernels and biases of a VGG-16 backbone.

    A layer with fewer filters than VGG-16 takes those with the largest norm over its selected input channels.

    Args:
        model: IrisParseNet or the MFCN-style network, of any width.
        tensors: The result of `download_weights(VGG16)`.
    """
    indices = sorted({int(key.split(".")[1]) for key in tensors if key.startswith("features.")})
    channels = np.arange(3)
    for layer, index in zip(get_backbone_convolutions(model), indices, strict=True):
        kernel = tensors[f"features.{index}.weight"][:, channels]
        squared_norms = np.square(kernel).sum(axis=(1, 2, 3))
        channels = np.sort(np.argsort(-squared_norms, kind="stable")[: layer.filters])
        layer.set_weights([kernel[channels].transpose(2, 3, 1, 0), tensors[f"features.{index}.bias"][channels]])


def load_resnet18(model: keras.Model, tensors: dict[str, np.ndarray]) -> None:
    """Assign the convolutions and batch normalizations of a ResNet-18 backbone.

    The first kernel is summed over the colour channels, because the input is grey.

    Args:
        model: The lightweight segmenter.
        tensors: The result of `download_weights(RESNET18)`.
    """
    for layer in get_backbone_convolutions(model):
        convolution_key = layer.name.removeprefix("encoder_").replace("_", ".").replace("downsample", "downsample.0")
        normalization_key = re.sub(r"\.0$", ".1", convolution_key.replace("conv", "bn"))
        kernel = tensors[f"{convolution_key}.weight"].transpose(2, 3, 1, 0)
        layer.set_weights([kernel.sum(axis=2, keepdims=True) if convolution_key == "conv1" else kernel])
        model.get_layer(f"{layer.name}_bn").set_weights(
            [tensors[f"{normalization_key}.{part}"] for part in ("weight", "bias", "running_mean", "running_var")]
        )
