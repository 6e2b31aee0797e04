"""Time and memory of segmentation, through the library, the command and the table script."""

import tempfile
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import cv2
import numpy as np
from timing import BENCHMARK_DIRECTORY, LATENCY_HEADERS, PROCESS_HEADERS, measure_latency, measure_process, write_report

import keras_iris
from keras_iris.datasets import find_datasets
from keras_iris.datasets.synthetic import render
from keras_iris.evaluation.tables import Table
from keras_iris.images import write_image
from keras_iris.segmentation.postprocess import locate_boundaries
from keras_iris.segmentation.segmenter import load_segmenter
from keras_iris.segmentation.single_pass import predict_maps

MAX_IMAGES_PER_ROW = 50
BATCH_FILE_COUNTS = 200, 2000
RENDERED_SIZE = 640, 480  # (width, height)


def _measure_postprocessing(images_by_dataset: dict[str, list[np.ndarray]]) -> Table:
    """Time the boundary search on the images for which it succeeds."""
    network = load_segmenter("irisparsenet-aspp")
    rows = []
    for name, images in images_by_dataset.items():
        usable_maps = []
        for image in images:
            with suppress(keras_iris.CaptureError):
                maps = predict_maps(network, image)
                locate_boundaries(maps)
                usable_maps.append(maps)
        rows.append([name, f"{len(usable_maps)} of {len(images)}", *measure_latency(locate_boundaries, usable_maps)])
    title = "Post-processing: from four 640×480 IrisParseNet maps to two circles"
    return Table(title, ["Images", "Timed", *LATENCY_HEADERS], rows)


def _measure_library(paths_by_format: dict[str, list[Path]]) -> Table:
    rows = []
    for name, paths in paths_by_format.items():
        next(keras_iris.segment_all(paths[:1]))  # warm-up
        start_time = time.perf_counter()
        image_count = sum(1 for _ in keras_iris.segment_all(paths * 4))
        ms_per_image = 1000 * (time.perf_counter() - start_time) / image_count
        rows.append([name, *measure_latency(keras_iris.segment, paths), f"{ms_per_image:.1f}"])
    headers = ["Files", *LATENCY_HEADERS, "In segment_all (ms)"]
    return Table("Library: from a file to a mask and two circles", headers, rows, label_column_count=1)


def _measure_processes(paths: Sequence[Path], photo_path: Path, directory: Path) -> Table:
    def measure_command(input_path: Path, run_count: int) -> list[str]:
        arguments = ["segment", input_path, "--out", directory / "out"]
        return measure_process("-m", "keras_iris", *arguments, run_count=run_count)

    program = "import sys, keras_iris; keras_iris.segment(sys.argv[1])"
    rows = [
        ["import and segment, one 640×480 file", *measure_process("-c", program, paths[0], run_count=5)],
        ["keras-iris segment, one 640×480 file", *measure_command(paths[0], run_count=5)],
        ["keras-iris segment, one 24-megapixel file", *measure_command(photo_path, run_count=3)],
    ]
    for file_count in BATCH_FILE_COUNTS:
        batch_directory = directory / str(file_count)
        batch_directory.mkdir()
        for index in range(file_count):
            (batch_directory / f"{index}.jpg").hardlink_to(paths[index % len(paths)])
        rows.append([f"keras-iris segment, {file_count} 640×480 files", *measure_command(batch_directory, run_count=1)])
    script_path = BENCHMARK_DIRECTORY.parent / "reproductions/table1.py"
    script_cells = measure_process(script_path, "--out", directory / "table", KERAS_IRIS_DATA=str(directory / "none"))
    rows.append(["table1.py, without real data sets", *script_cells])
    return Table("From process start to exit", ["Process", *PROCESS_HEADERS], rows, label_column_count=1)


def _write_resized_images(images: Sequence[np.ndarray], size: tuple[int, int], output_directory: Path) -> list[Path]:
    """Write each image as a JPEG of the given (width, height), and return the paths."""
    width = size[0]
    interpolation = cv2.INTER_AREA if width < RENDERED_SIZE[0] else cv2.INTER_LINEAR
    paths = [output_directory / f"{width}-{index}.jpg" for index in range(len(images))]
    for path, image in zip(paths, images, strict=True):
        write_image(path, cv2.resize(image, size, interpolation=interpolation))
    return paths


def main() -> None:
    """Time segmentation, and write benchmarks/segmentation.md."""
    grey_images = [
        render(9_000_000 + index, size=RENDERED_SIZE, openness=0.9).image for index in range(MAX_IMAGES_PER_ROW)
    ]
    colour_images = [
        render(9_100_000 + index, size=RENDERED_SIZE, openness=0.9, colour=True).image for index in range(5)
    ]
    images_by_dataset = {"Synthetic": grey_images}
    for dataset in find_datasets():
        if dataset.name == "casia-lamp":
            samples = dataset.split("val")[::7][:MAX_IMAGES_PER_ROW]
            images_by_dataset["CASIA-Iris-Lamp, val"] = [keras_iris.read_image(sample.path) for sample in samples]
    with tempfile.TemporaryDirectory() as directory_name:
        directory = Path(directory_name)
        paths_by_format = {
            "320×240 grey": _write_resized_images(grey_images, (320, 240), directory),
            "640×480 grey": _write_resized_images(grey_images, (640, 480), directory),
            "2304×1728 grey": _write_resized_images(grey_images[:10], (2304, 1728), directory),
            "5664×4248 colour": _write_resized_images(colour_images, (5664, 4248), directory),
        }
        tables = [
            _measure_postprocessing(images_by_dataset),
            _measure_library(paths_by_format),
            _measure_processes(paths_by_format["640×480 grey"], paths_by_format["5664×4248 colour"][0], directory),
        ]
    notes = [
        "Post-processing is timed only on images in which it finds circles: a failure returns early, and would lower "
        "the times.",
        f"Files are JPEGs of synthetic eyes. The inference precision is {load_segmenter().precision}.",
    ]
    packages = ["openvino", "opencv-python-headless", "numpy"]
    write_report("segmentation", "Speed of segmentation", tables, notes, packages)


if __name__ == "__main__":
    main()
