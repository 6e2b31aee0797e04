"""Segmentation time of RTV-L1 and of the networks that it is compared with."""

import json
import math
import tempfile
from functools import partial
from pathlib import Path

import msgspec
import numpy as np
from timing import BENCHMARK_DIRECTORY, LATENCY_HEADERS, PROCESS_HEADERS, measure_latency, measure_process, write_report

from keras_iris.datasets import find_datasets
from keras_iris.datasets.synthetic import render
from keras_iris.evaluation.predictions import Method, predict_segmentation
from keras_iris.evaluation.tables import Table
from keras_iris.images import read_image, write_image
from keras_iris.segmentation import rtv_l1
from keras_iris.segmentation.runtime import Network

MAX_IMAGES_PER_ROW = 20
CHECKPOINT_DIRECTORY = BENCHMARK_DIRECTORY.parent / "reproductions/checkpoints"
NETWORK_FILES = {
    "MFCN-style, cpu profile": "reduced/mfcn.onnx",
    "IrisParseNet (ASPP), cpu profile": "reduced/irisparsenet-aspp.onnx",
}
RTV_L1_PROGRAM = f"""
import sys
from {predict_segmentation.__module__} import {predict_segmentation.__name__}
from keras_iris.segmentation import rtv_l1
{predict_segmentation.__name__}(rtv_l1.NIR, sys.argv[1])"""


def _render_images(size: tuple[int, int], colour: bool = False) -> list[np.ndarray]:
    return [
        render(9_200_000 + index, size=size, iris_radius=85, openness=0.9, colour=colour).image
        for index in range(MAX_IMAGES_PER_ROW)
    ]


def _measure_method(method_name: str, method: Method, dataset_name: str, images: list[np.ndarray]) -> list[str]:
    """Return a row with the number of images that are segmented, and the latency."""
    segmented_count = sum(predict_segmentation(method, image).mask is not None for image in images)
    height, width = images[0].shape[:2]
    latency_cells = measure_latency(partial(predict_segmentation, method), images)
    return [method_name, f"{dataset_name}, {width}×{height}", f"{segmented_count} of {len(images)}", *latency_cells]


def _measure_tuned_settings() -> list[list[str]]:
    """Return a row for each installed data set that has tuned RTV-L1 settings and a val split."""
    tuning_results = json.loads((CHECKPOINT_DIRECTORY / "rtv-l1.json").read_text(encoding="utf-8"))
    rows = []
    for dataset in find_datasets():
        if dataset.name in tuning_results and (samples := dataset.split("val")):
            stride = math.ceil(len(samples) / MAX_IMAGES_PER_ROW)
            images = [read_image(sample.path) for sample in samples[::stride]]
            settings = msgspec.convert(tuning_results[dataset.name]["settings"], rtv_l1.Settings)
            rows.append(_measure_method("RTV-L1, tuned", settings, f"{dataset.name} val", images))
    return rows


def _measure_startup(image: np.ndarray) -> Table:
    """Measure a process that segments one file, with a warm and with an empty Numba cache."""
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, "eye.png")
        write_image(path, image)
        warm_cells = measure_process("-c", RTV_L1_PROGRAM, path, run_count=3)
        cold_cells = measure_process("-c", RTV_L1_PROGRAM, path, NUMBA_CACHE_DIR=directory)
    rows = [["Import and one 640×480 file", *warm_cells], ["The same, with JIT compilation", *cold_cells]]
    return Table("RTV-L1, from process start to exit", ["Process", *PROCESS_HEADERS], rows, label_column_count=1)


def main() -> None:
    """Time the segmentation baselines, and write benchmarks/baselines.md."""
    grey_images = _render_images((640, 480))
    colour_images = _render_images((640, 480), colour=True)
    large_images = _render_images((1280, 960))[:5]
    rows = [
        _measure_method("RTV-L1, published for near-infrared", rtv_l1.NIR, "Synthetic", grey_images),
        _measure_method("RTV-L1, published for colour", rtv_l1.VISIBLE, "Synthetic colour", colour_images),
        _measure_method("RTV-L1, published for near-infrared", rtv_l1.NIR, "Synthetic", large_images),
        *_measure_tuned_settings(),
    ]
    for name, relative_path in NETWORK_FILES.items():
        rows.append(_measure_method(name, Network(CHECKPOINT_DIRECTORY / relative_path), "Synthetic", grey_images))
    tables = [
        Table("From an image to a mask and circles", ["Method", "Images", "Segmented", *LATENCY_HEADERS], rows),
        _measure_startup(grey_images[0]),
    ]
    notes = [
        "Images are timed one at a time, including failures: RTV-L1 spends nearly all its time on smoothing, before it "
        "can fail. The IrisParseNet paper reports 2.46 s for its authors' MATLAB code at 640×480, on other hardware."
    ]
    write_report("baselines", "Speed of the baselines", tables, notes, ["numba", "opencv-python-headless", "openvino"])


if __name__ == "__main__":
    main()
