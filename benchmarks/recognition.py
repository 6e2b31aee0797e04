"""Time and memory of recognition, compared with open-iris.

    python benchmarks/recognition.py --peer PYTHON

PYTHON is the interpreter of a separate environment that has open-iris:
IRIS_ENV=SERVER pip install 'open-iris>=1.11' opencv-python==4.7.0.68
"""

import json
import statistics
import subprocess
import tempfile
from pathlib import Path
from typing import Annotated, Any

import cv2
import numpy as np
import typer
from galleries import KNOWN_SUBJECT, create_random_gallery
from timing import BENCHMARK_DIRECTORY, LATENCY_HEADERS, measure_latency, measure_median_seconds, write_report

import keras_iris
from keras_iris import Eye, Gallery, Template
from keras_iris.datasets.synthetic import render
from keras_iris.evaluation.tables import Table
from keras_iris.images import write_image
from keras_iris.segmentation.segmenter import load_segmenter

EYE_COUNT = 20
CAPTURES_PER_EYE = 2
GALLERY_SIZES = 1000, 10_000, 100_000
EYE_CORNER_OFFSET = 1.9  # iris radii from the iris centre


def _build_open_iris_maps(eye: Eye) -> np.ndarray:
    """Return the eyeball, iris, pupil and eyelash maps. The eyeball is the convex hull of the mask and eye corners."""
    x, y, radius = eye.iris
    corners = [[x - EYE_CORNER_OFFSET * radius, y], [x + EYE_CORNER_OFFSET * radius, y]]
    points = np.vstack([np.argwhere(eye.mask)[:, ::-1], corners])
    hull = cv2.convexHull(points.astype(np.int32))
    eyeball = cv2.fillConvexPoly(np.zeros(eye.mask.shape, np.uint8), hull, (1,)) > 0
    pupil = eye.pupil.as_ellipse().draw_mask(eye.mask.shape) & eyeball
    return np.dstack([eyeball, eye.mask | pupil, pupil, np.zeros_like(pupil)])


def _write_synthetic_images(output_directory: Path) -> list[Path]:
    """Write JPEGs in one directory per eye, each with a .npy file of the maps that open-iris's network would give."""
    paths = []
    for index in range(EYE_COUNT * CAPTURES_PER_EYE):
        identity, capture = divmod(index, CAPTURES_PER_EYE)
        image = render(9_200_000 + identity, capture, iris_radius=105, openness=0.9, glasses=False, hair=0).image
        path = output_directory / str(identity) / f"{capture}.jpg"
        path.parent.mkdir(parents=True, exist_ok=True)
        write_image(path, image)
        np.save(path.with_suffix(".npy"), _build_open_iris_maps(keras_iris.segment(image)))
        paths.append(path)
    return paths


def _time_batch_encoding(paths: list[Path], **options: Any) -> float:
    """Return the milliseconds per image of `encode_all` with `options`."""
    batch = paths * 3
    return 1000 * measure_median_seconds(lambda: keras_iris.encode_all(batch, **options)) / len(batch)


def _time_single_comparison(templates: list[Template]) -> float:
    """Return the milliseconds per pair of `compare`."""
    pairs = [(probe, reference) for probe in templates[:10] for reference in templates]
    return 1000 * measure_median_seconds(lambda: [keras_iris.compare(*pair) for pair in pairs]) / len(pairs)


def _time_batch_comparison(templates: list[Template]) -> float:
    """Return the milliseconds per pair of `compare_all`."""
    batch = templates * 20
    return 1000 * measure_median_seconds(lambda: keras_iris.compare_all(batch, batch)) / len(batch) ** 2


def _compare_with_open_iris(interpreter: Path, paths: list[Path], templates: list[Template]) -> Table:
    command = [interpreter, BENCHMARK_DIRECTORY / "open_iris.py", *paths]
    process = subprocess.run(command, stdout=subprocess.PIPE, check=True)
    open_iris_result = json.loads(process.stdout.splitlines()[-1])
    precision = load_segmenter().precision
    encoding_ms = {
        "From a 640×480 file to a template, with encode": float(measure_latency(keras_iris.encode, paths)[0]),
        f"The same with encode_all, in {precision}": _time_batch_encoding(paths),
        "The same in float32": _time_batch_encoding(paths, precision="float32"),
        f"With gabor-bank, in {precision}": _time_batch_encoding(paths, encoder="gabor-bank"),
    }
    comparison_ms = {
        "One pair, with compare": _time_single_comparison(templates),
        "One pair, with compare_all": _time_batch_comparison(templates),
    }
    rows = []
    for stage, measurements in {"encoding": encoding_ms, "matching": comparison_ms}.items():
        open_iris_ms = 1000 * statistics.median(open_iris_result[stage])
        for name, keras_iris_ms in measurements.items():
            rows.append([name, f"{open_iris_ms:.3g}", f"{keras_iris_ms:.3g}", f"{open_iris_ms / keras_iris_ms:,.0f}×"])
    title = (
        f"Compared with open-iris {open_iris_result['version']} without its network; "
        f"it encoded {len(open_iris_result['encoding'])} of {len(paths)} images"
    )
    return Table(title, ["Operation", "open-iris (ms)", "keras-iris (ms)", "Ratio"], rows, label_column_count=1)


def _measure_identification(directory: Path, paths: list[Path], known_template: Template) -> Table:
    """Time `Gallery.identify` at each of `GALLERY_SIZES`. `paths[1]` must be a mated probe of `known_template`."""
    rows = []
    for size in GALLERY_SIZES:
        gallery_path = directory / f"{size}.db"
        create_random_gallery(gallery_path, size, known_template)
        with Gallery(gallery_path) as gallery:
            subjects = [match.subject for match in gallery.identify(paths[1])]
            if subjects != [KNOWN_SUBJECT]:
                raise ValueError(f"the search of {size} templates must return only {KNOWN_SUBJECT!r}, not {subjects}")
            latency_cells = measure_latency(gallery.identify, paths[:20])
        megabytes = 2 * known_template.encoder.size * size / 2**20
        rows.append([f"{size:,}", f"{megabytes:.0f}", *latency_cells])
    headers = ["Templates", "Packed (MB)", *LATENCY_HEADERS]
    return Table("Gallery.identify, from a 640×480 file to its matches", headers, rows, label_column_count=0)


def main(
    peer: Annotated[Path | None, typer.Option(help="The Python interpreter of an environment with open-iris.")] = None,
) -> None:
    """Time encoding, comparison and identification, and write benchmarks/recognition.md."""
    with tempfile.TemporaryDirectory() as directory:
        paths = _write_synthetic_images(Path(directory, "eyes"))
        templates = [keras_iris.encode(path) for path in paths]
        tables = [_compare_with_open_iris(peer, paths, templates)] if peer else []
        tables.append(_measure_identification(Path(directory), paths, templates[0]))
    notes = [
        "Files are JPEGs of synthetic eyes. Galleries contain random templates. Numba's and Python's caches are warm. "
        "The largest gallery is searched with pre-selection; shortlist.md times that on more realistic templates.",
        "The times of keras-iris include segmentation. open-iris receives precomputed segmentation maps, and its "
        "quality checks are disabled. Each uses its default iris code: open-iris compares 16,384 bits at 31 circular "
        "shifts, and keras-iris 8,192 bits at 45.",
    ]
    write_report("recognition", "Speed of recognition", tables, notes, ["numba", "openvino", "numpy"])


if __name__ == "__main__":
    typer.run(main)
