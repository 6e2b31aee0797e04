"""Inference time of the pretrained networks on OpenVINO, which the package uses, and on ONNX Runtime.

Run with: uv run --with onnxruntime python benchmarks/runtimes.py
"""

from functools import partial

import numpy as np
import onnxruntime
from timing import LATENCY_HEADERS, measure_latency, write_report

from keras_iris.evaluation.tables import Table
from keras_iris.segmentation.crops import ROI_SIZE
from keras_iris.segmentation.model_file import read_model_file
from keras_iris.segmentation.segmenter import load_segmenter, model_path
from keras_iris.utils.system import get_cpu_count

INPUT_SHAPES = {"light": (ROI_SIZE, ROI_SIZE, 1), "irisparsenet-aspp": (289, 321, 3)}  # (height, width, channels)
TIMED_CALL_COUNT = 50


def main() -> None:
    """Time a forward pass on each runtime, and write benchmarks/runtimes.md."""
    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = get_cpu_count()
    rows = []
    for name, shape in INPUT_SHAPES.items():
        images = [np.random.default_rng(0).random(shape, np.float32)] * TIMED_CALL_COUNT
        label = f"{name}, {shape[1]}×{shape[0]}"
        networks_by_precision = {
            network.precision: network for network in (load_segmenter(name), load_segmenter(name, precision="float32"))
        }
        for precision, network in networks_by_precision.items():
            rows.append([label, f"OpenVINO, {precision}", *measure_latency(network, images)])
        session = onnxruntime.InferenceSession(read_model_file(model_path(name)), options)
        inputs = [{"image": image[None]} for image in images]
        rows.append([label, "ONNX Runtime, f32", *measure_latency(partial(session.run, None), inputs)])
    table = Table("One forward pass", ["Network", "Runtime", *LATENCY_HEADERS], rows)
    notes = ["OpenVINO also has a 16-bit row if the CPU supports 16-bit arithmetic."]
    write_report("runtimes", "Speed of the two runtimes", [table], notes, ["openvino", "onnxruntime"])


if __name__ == "__main__":
    main()
