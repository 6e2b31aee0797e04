"""Conversion of Keras segmenters to ONNX files and back.

The file stores each Keras weight under its own name, so one file serves both for inference without TensorFlow and for
further training. The graph is written layer by layer, which works on every Keras backend and keeps the height and
width dynamic.
"""

import json
from dataclasses import asdict
from pathlib import Path
from typing import Any

import keras
import numpy as np
import onnx
from keras import layers
from onnx import helper, numpy_helper

from keras_iris import networks
from keras_iris.architecture import Architecture
from keras_iris.networks.attention import BinPooling, BinSpreading
from keras_iris.networks.blocks import AlignedUpsampling
from keras_iris.segmentation.model_file import (
    FLOAT16_FORMAT,
    METADATA_KEY,
    QUANTIZED_FORMAT,
    read_model_file,
    write_model_file,
)
from keras_iris.segmentation.runtime import Network, read_metadata
from keras_iris.training.quantization import MIN_QUANTIZED_SIZE, quantize_kernel

OPSET = 18
PROBE_SIZE = 65, 97
MAX_PROBABILITY_ERROR = 0.02  # allows for the TF32 products of a GPU
SCALE_SUFFIX = ":scale"  # The scales of a quantized kernel have its name and this suffix.
ONNX_KERNEL_AXES = (3, 2, 0, 1)  # transposes a kernel from Keras's layout
KERAS_KERNEL_AXES = (2, 3, 1, 0)  # transposes a kernel from ONNX's layout


def export(
    model: keras.Model,
    architecture: Architecture,
    path: Path,
    training: dict[str, Any] | None = None,
    *,
    quantize: bool = False,
) -> None:
    """Write a segmenter to an ONNX file.

    The graph maps (batch, height, width, channels) to (batch, maps, map height, map width). The height and width must
    have the form 16k + 1, or 32k + 1 for the MFCN-style network, which downsamples once more.

    Args:
        model: A network from `networks.build`.
        architecture: The architecture that `model` was built from.
        path: The file to write. It is compressed if its name ends in .zst.
        training: The training record: JSON-serializable metadata about the recipe and the data.
        quantize: Whether to store large kernels as int8 (format 2), instead of all kernels as float16 (format 1).

    Raises:
        ValueError: If `model` has a layer or an option that cannot be exported, or the graph's output differs from
            that of `model`. No file is written then.
    """
    graph = _Graph(quantize)
    names = {id(model.input): graph.add_node("Transpose", "image", perm=(0, 3, 1, 2))}
    for layer in model.layers[1:]:
        input_names = [names[id(tensor)] for tensor in keras.tree.flatten(layer.input)]
        names[id(layer.output)] = _convert_layer(graph, layer, *input_names)
    graph.nodes[-1].output[0] = "maps"

    def describe_tensor(name: str, *shape: str | int) -> list[onnx.ValueInfoProto]:
        return [helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, ("batch", *shape))]

    inputs = describe_tensor("image", "height", "width", model.input.shape[-1])
    outputs = describe_tensor("maps", len(architecture.maps), "map_height", "map_width")
    proto = helper.make_model_gen_version(
        helper.make_graph(graph.nodes, model.name, inputs, outputs, graph.constants),
        opset_imports=[helper.make_opsetid("", OPSET)],
        producer_name="keras-iris",
    )
    metadata = {
        "format": QUANTIZED_FORMAT if quantize else FLOAT16_FORMAT,
        "architecture": asdict(architecture),
        "parameters": networks.count_parameters(model),
        "training": training or {},
    }
    helper.set_model_props(proto, {METADATA_KEY: json.dumps(metadata)})
    onnx.checker.check_model(proto)
    reference = keras.models.clone_model(model)
    _assign_weights(reference, proto, path)
    _compare_outputs(reference, proto, path)
    write_model_file(Path(path), proto.SerializeToString())


def restore(path: str | Path) -> keras.Model:
    """Load an exported segmenter as a Keras model.

    Args:
        path: A file that `export` wrote.

    Returns:
        The model, with the stored weights in float32.

    Raises:
        ValueError: If the file's graph is not the one that `networks.build` gives for its architecture.

    Example:
        >>> from keras_iris.segmentation.segmenter import model_path
        >>> restore(model_path("light")).output_shape
        (None, None, None, 4)
    """
    model = networks.build(read_metadata(Path(path)).architecture)
    proto = onnx.load_model_from_string(read_model_file(Path(path)))
    _assign_weights(model, proto, path)
    _compare_outputs(model, proto, path)
    return model


def _assign_weights(model: keras.Model, proto: onnx.ModelProto, path: str | Path) -> None:
    """Set the weights of `model` to the stored, rounded values."""
    arrays = {x.name: numpy_helper.to_array(x) for x in proto.graph.initializer}
    stored_names = {name.removesuffix(SCALE_SUFFIX) for name in arrays if "/" in name}
    if unmatched := sorted(stored_names ^ {weight.path for weight in model.weights}):
        raise ValueError(f"{path} must have the weights of its architecture, and no others. Unmatched: {unmatched}")
    for weight in model.weights:
        array = arrays[weight.path].astype(np.float32) * arrays.get(weight.path + SCALE_SUFFIX, 1)
        weight.assign(array.transpose(KERAS_KERNEL_AXES) if array.ndim == 4 else array)


def _compare_outputs(model: keras.Model, proto: onnx.ModelProto, path: str | Path) -> None:
    """Raise `ValueError` unless `model` and the graph give the same maps for a random image."""
    network = Network(path, precision="float32", model=proto.SerializeToString())
    image = np.random.default_rng(0).uniform(0, 1, (*PROBE_SIZE, model.input.shape[-1])).astype(np.float32)
    image = 4 * image - 2 if network.architecture.is_lightweight else 255 * image
    batch = np.stack([image, image])  # On AVX2, TensorFlow's oneDNN convolution is far slower for a batch of one.
    expected = keras.ops.convert_to_numpy(model(batch, training=False))[0]
    actual = np.dstack(list(network(image).values()))
    error = float(np.abs(actual - expected).max()) if actual.shape == expected.shape else np.inf
    if not error <= MAX_PROBABILITY_ERROR:
        raise ValueError(
            f"the graph of {path} and its Keras model must give the same maps, within {MAX_PROBABILITY_ERROR}. "
            f"Received: a difference of {error:.3g}"
        )


class _Graph:
    """An ONNX graph under construction. Each method returns the name of the value that it adds."""

    def __init__(self, quantize: bool) -> None:
        self.quantize = quantize
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[onnx.TensorProto] = []

    def add_node(self, operator: str, *inputs: str, **attributes: Any) -> str:
        self.nodes.append(helper.make_node(operator, inputs, [f"{operator}_{len(self.nodes)}"], **attributes))
        return self.nodes[-1].output[0]

    def add_constant(self, array: np.ndarray, name: str = "") -> str:
        self.constants.append(numpy_helper.from_array(array, name or f"constant_{len(self.constants)}"))
        return self.constants[-1].name

    def add_integers(self, *values: int) -> str:
        return self.add_constant(np.array(values, np.int64))

    def add_weight(self, weight: keras.Variable) -> str:
        array = np.asarray(weight.numpy(), np.float32)
        if array.ndim == 1:  # Biases and variances are small, and can overflow float16.
            return self.add_constant(array, weight.path)
        if not self.quantize:
            return self._add_kernel(array.astype(np.float16), weight.path)
        if array.size <= MIN_QUANTIZED_SIZE:
            return self._add_kernel(array, weight.path)
        levels, scales = quantize_kernel(array)
        scales_name = self.add_constant(scales.reshape(-1, 1, 1, 1), weight.path + SCALE_SUFFIX)
        return self.add_node("Mul", self._add_kernel(levels, weight.path), scales_name)

    def _add_kernel(self, kernel: np.ndarray, name: str) -> str:
        return self.add_node(
            "Cast", self.add_constant(kernel.transpose(ONNX_KERNEL_AXES), name), to=onnx.TensorProto.FLOAT
        )


def _convert_layer(graph: _Graph, layer: layers.Layer, *inputs: str) -> str:
    """Add `layer` to `graph`. For odd sizes, "same" padding is symmetric, except that 2×2 pooling pads the end."""
    weights = [graph.add_weight(weight) for weight in layer.weights]
    match layer:
        case layers.Conv2D() if layer.activation is keras.activations.linear:
            pads = [layer.dilation_rate[0] * (layer.kernel_size[0] // 2)] * 4
            return graph.add_node(
                "Conv", *inputs, *weights, strides=layer.strides, dilations=layer.dilation_rate, pads=pads
            )
        case layers.BatchNormalization():
            return graph.add_node("BatchNormalization", *inputs, *weights, epsilon=layer.epsilon)
        case layers.MaxPooling2D():
            pads = [(layer.pool_size[0] - 1) // 2] * 2 + [layer.pool_size[0] // 2] * 2
            return graph.add_node("MaxPool", *inputs, kernel_shape=layer.pool_size, strides=layer.strides, pads=pads)
        case layers.Rescaling():
            scale, offset = (np.array(x, np.float32).reshape(-1, 1, 1) for x in (layer.scale, layer.offset))
            scaled = graph.add_node("Mul", *inputs, graph.add_constant(scale))
            return graph.add_node("Add", scaled, graph.add_constant(offset))
        case layers.ReLU() if layer.max_value is None and not (layer.negative_slope or layer.threshold):
            return graph.add_node("Relu", *inputs)
        case layers.Activation() if layer.activation is keras.activations.sigmoid:
            return graph.add_node("Sigmoid", *inputs)
        case layers.Add():
            return graph.add_node("Add", *inputs)
        case layers.Multiply():
            return graph.add_node("Mul", *inputs)
        case layers.Concatenate():
            return graph.add_node("Concat", *inputs, axis=1)
        case AlignedUpsampling() | BinSpreading():
            x, reference = inputs
            batch_and_channels = graph.add_node("Shape", x, end=2)
            height_and_width = graph.add_node("Shape", reference, start=2)
            size = graph.add_node("Concat", batch_and_channels, height_and_width, axis=0)
            return graph.add_node(
                "Resize", x, "", "", size, mode="linear", coordinate_transformation_mode="align_corners"
            )
        case BinPooling():
            return _add_bin_pooling(graph, inputs[0], layer.bins, layer.input.shape[-1])
    raise ValueError(
        f"`model` must have only the layers and options of keras_iris.networks. Received: {layer.get_config()}"
    )


def _add_bin_pooling(graph: _Graph, x: str, bins: int, channels: int) -> str:
    """Add `BinPooling` for a dynamic input size: pad, reshape into windows, and average each window."""
    if bins == 1:
        return graph.add_node("GlobalAveragePool", x)
    size = graph.add_node("Shape", x, start=2)
    window_size = graph.add_node(
        "Div", graph.add_node("Add", size, graph.add_integers(bins - 1)), graph.add_integers(bins)
    )
    padding = graph.add_node("Sub", graph.add_node("Mul", window_size, graph.add_integers(bins)), size)
    leading_padding = graph.add_node("Div", padding, graph.add_integers(2))
    pads = (
        graph.add_integers(0, 0),
        leading_padding,
        graph.add_integers(0, 0),
        graph.add_node("Sub", padding, leading_padding),
    )
    padded = graph.add_node("Pad", x, graph.add_node("Concat", *pads, axis=0))
    height, width = (graph.add_node("Gather", window_size, graph.add_integers(axis)) for axis in (0, 1))
    shape = graph.add_node("Concat", graph.add_integers(-1, bins), height, graph.add_integers(bins), width, axis=0)
    windows = graph.add_node("Reshape", padded, shape)
    means = graph.add_node("ReduceMean", windows, graph.add_integers(2, 4), keepdims=0)
    return graph.add_node("Reshape", means, graph.add_integers(-1, channels, bins, bins))
