"""Time and peak memory of every command on a small and a large input, and an extrapolation to ten million subjects."""

import math
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from itertools import cycle, islice
from pathlib import Path

import cv2
from distributed import LocalCluster
from galleries import create_random_gallery
from timing import PROCESS_HEADERS, measure_median_seconds, measure_process, time_call, write_report

import keras_iris
from keras_iris.datasets import Sample, write_manifest
from keras_iris.datasets.synthetic import render
from keras_iris.evaluation.tables import Table
from keras_iris.gallery import search
from keras_iris.images import write_image
from keras_iris.matching.template_batch import TemplateBatch
from keras_iris.utils.parallel import map_in_threads
from keras_iris.utils.system import get_cpu_count

# The sizes of the small and the large input.
FILE_COUNTS = 150, 1500
TRAINING_FILE_COUNTS = 20, 200
GALLERY_SIZES = 10_000, 100_000
DEDUPLICATION_GALLERY_SIZES = 1000, 10_000

LARGE_EVALUATION_FILE_COUNT = 20_000
EXTRAPOLATED_SUBJECT_COUNT = 10_000_000
TRAINING_OPTIONS = {"segmenter": ["--init", "light", "--synthetic", "0"], "encoder": ["--init", "gabor-net"]}

type ArgumentBuilder = Callable[[int], list[object]]  # from an input size to the command-line arguments


def _write_sample(directory: Path, index: int) -> Sample:
    """Write a synthetic JPEG. Indexes 2n and 2n + 1 are two captures of one eye."""
    identity, capture = divmod(index, 2)
    rendering = render(9_300_000 + identity, capture, iris_radius=105, openness=0.9, glasses=False, hair=0, motion=0)
    labels = rendering.labels
    assert labels.pupil and labels.iris
    path = directory / f"{index}.jpg"
    write_image(path, rendering.image)
    return Sample(path, str(identity), pupil=labels.pupil.as_circle(), iris=labels.iris.as_circle())


def _measure_command(*arguments: object) -> list[str]:
    return measure_process("-m", "keras_iris", *arguments, allowed_exit_status=1)  # An image may be rejected.


def _measure_both_sizes(name: str, unit: str, sizes: tuple[int, int], build_arguments: ArgumentBuilder) -> list[str]:
    """Return a row with a command's time and peak memory on the small and on the large input."""
    row = [name, f"{sizes[0]:,} and {sizes[1]:,} {unit}"]
    for size in sizes:
        row += _measure_command(*build_arguments(size))
    return row


def _measure_image_commands(directory: Path, samples: list[Sample]) -> Iterator[list[str]]:
    """Yield a row for each command whose input size is a number of images."""

    def write_subset(count: int) -> Path:
        manifest_path = directory / f"{count}.csv"
        write_manifest(manifest_path, samples[:count])
        return manifest_path

    def build_training_arguments(model: str, count: int) -> list[object]:
        options = [*TRAINING_OPTIONS[model], "--steps", 10, "--out", directory / f"{model}{count}"]
        return ["train", model, *options, write_subset(count)]

    first_path = samples[0].path
    second_path = samples[1].path
    output_directory = directory / "out"
    photo_path = directory / "photo.jpg"
    write_image(photo_path, cv2.resize(keras_iris.read_image(second_path), (5664, 4248)))
    _measure_command("verify", first_path, second_path)  # Warm Numba's cache.
    yield ["demo", "built-in", *_measure_command("demo", "--out", output_directory), "", ""]
    yield [
        "verify",
        "640×480 and 24 megapixels",
        *_measure_command("verify", first_path, second_path),
        *_measure_command("verify", first_path, photo_path),
    ]

    commands: dict[str, ArgumentBuilder] = {
        "segment": lambda count: ["segment", write_subset(count), "--out", output_directory],
        "quality": lambda count: ["quality", write_subset(count)],
        "enroll": lambda count: ["enroll", directory / f"new{count}.db", write_subset(count)],
        "enroll, repeated": lambda count: ["enroll", directory / f"new{count}.db", write_subset(count)],
        "identify": lambda count: ["identify", directory / f"new{count}.db", write_subset(count)],
        "evaluate": lambda count: ["evaluate", write_subset(count), "--out", output_directory],
        "calibrate": lambda count: ["calibrate", write_subset(count), "--out", directory / "calibrated.json"],
    }
    for name, build_arguments in commands.items():
        yield _measure_both_sizes(name, "files", FILE_COUNTS, build_arguments)
    with LocalCluster(
        n_workers=get_cpu_count(), threads_per_worker=1, host="127.0.0.1", dashboard_address="127.0.0.1:0"
    ) as cluster:
        options = ["--scheduler", cluster.scheduler_address]
        yield _measure_both_sizes(
            "evaluate --scheduler", "files", FILE_COUNTS, lambda count: [*commands["evaluate"](count), *options]
        )
    for model in TRAINING_OPTIONS:
        build_arguments = partial(build_training_arguments, model)
        yield _measure_both_sizes(f"train {model}, 10 steps", "files", TRAINING_FILE_COUNTS, build_arguments)


def _measure_gallery_commands(directory: Path, samples: list[Sample]) -> Iterator[list[str]]:
    """Yield a row for each command whose input size is the number of templates in a gallery."""

    def ensure_gallery(size: int) -> Path:
        path = directory / f"{size}.db"
        if not path.exists():
            create_random_gallery(path, size, keras_iris.encode(samples[0].path))
        return path

    probe_path = samples[1].path
    new_path = samples[2].path
    _measure_command("identify", ensure_gallery(1000), probe_path, "--shortlist")  # Warm Numba's cache.
    commands: dict[str, ArgumentBuilder] = {
        "identify, one file": lambda size: ["identify", ensure_gallery(size), probe_path],
        "gallery duplicates": lambda size: ["gallery", "duplicates", ensure_gallery(size)],
        "gallery duplicates --shortlist": lambda size: ["gallery", "duplicates", ensure_gallery(size), "--shortlist"],
        "enroll, one file": lambda size: ["enroll", ensure_gallery(size), new_path, "--subject", "new"],
        "gallery list": lambda size: ["gallery", "list", ensure_gallery(size)],
        "gallery remove": lambda size: ["gallery", "remove", ensure_gallery(size), "new"],
    }
    for name, build_arguments in commands.items():
        sizes = DEDUPLICATION_GALLERY_SIZES if name.startswith("gallery duplicates") else GALLERY_SIZES
        yield _measure_both_sizes(name, "templates", sizes, build_arguments)


def _measure_large_evaluation(directory: Path, samples: list[Sample]) -> Table:
    """Measure `evaluate` on `LARGE_EVALUATION_FILE_COUNT` hard links to the samples."""
    linked_samples = []
    for index, sample in enumerate(islice(cycle(samples), LARGE_EVALUATION_FILE_COUNT)):
        link_path = directory / f"link{index}.jpg"
        link_path.hardlink_to(sample.path)
        linked_samples.append(replace(sample, path=link_path))
    manifest_path = directory / "large.csv"
    write_manifest(manifest_path, linked_samples)
    cells = _measure_command("evaluate", manifest_path, "--segments", manifest_path, "--out", directory / "out")
    row = [f"{len(linked_samples):,}", f"{math.comb(len(linked_samples), 2):,}", *cells]
    return Table(
        "evaluate, with precomputed circles", ["Files", "Pairs", *PROCESS_HEADERS], [row], label_column_count=0
    )


def _time_block_search(block: TemplateBatch, use_shortlist: bool, probe_count: int) -> float:
    """Return the seconds to search `block` for its first `probe_count` templates, without building its index."""
    search_function = search.create_block_search(block, len(block), 0.0, use_shortlist)
    jobs = list(islice(search.iter_probe_batches(block, len(block)), probe_count // search.PROBES_PER_PASS))
    search_function(jobs[0])  # warm-up
    _, seconds = time_call(lambda: list(map_in_threads(search_function, jobs)))
    return seconds


def _estimate_large_scale_cost(samples: list[Sample]) -> Table:
    """Time the functions that cluster workers run, on all local cores, and extrapolate to core-hours."""
    paths = [sample.path for sample in samples[:100]]
    image_count = 2 * EXTRAPOLATED_SUBJECT_COUNT
    seconds_per_image = get_cpu_count() * measure_median_seconds(lambda: keras_iris.encode_all(paths)) / len(paths)
    core_hours = image_count * seconds_per_image / 3600
    rows = [
        ["Encoding", f"{image_count:,} images", f"{1000 * seconds_per_image:.1f} ms per image", f"{core_hours:,.0f}"]
    ]

    templates = [result for result in keras_iris.encode_all(paths) if isinstance(result, keras_iris.Template)]
    encoder = templates[0].encoder
    block = TemplateBatch.from_templates(list(islice(cycle(templates), search.TEMPLATES_PER_BLOCK)), encoder)
    pair_count = math.comb(image_count, 2)
    searches = [("Duplicates, exhaustive", False, 24), ("Duplicates, with pre-selection", True, 600)]
    for name, use_shortlist, probe_count in searches:
        seconds_per_pair = (
            get_cpu_count() * _time_block_search(block, use_shortlist, probe_count) / (probe_count * len(block))
        )
        core_hours = pair_count * seconds_per_pair / 3600
        rows.append(
            [name, f"{pair_count:.1e} pairs", f"{1e9 * seconds_per_pair:,.0f} ns per pair", f"{core_hours:,.0f}"]
        )

    gigabytes = 2 * encoder.size * image_count / 1e9
    title = (
        f"Extrapolated to {EXTRAPOLATED_SUBJECT_COUNT:,} subjects, with one image of each eye: "
        f"{gigabytes:.0f} GB of templates"
    )
    return Table(title, ["Job", "Size", "Measured time on one core", "Core-hours"], rows)


def main() -> None:
    """Measure every command, and write benchmarks/commands.md."""
    with tempfile.TemporaryDirectory() as directory_name:
        directory = Path(directory_name)
        samples = list(map_in_threads(partial(_write_sample, directory), range(max(FILE_COUNTS))))
        headers = ["keras-iris", "Small and large input", "Small (s)", "Small (MB)", "Large (s)", "Large (MB)"]
        rows = [*_measure_image_commands(directory, samples), *_measure_gallery_commands(directory, samples)]
        tables = [
            Table("Time and peak memory", headers, rows),
            _measure_large_evaluation(directory, samples),
            _estimate_large_scale_cost(samples),
        ]
    notes = [
        "One run each, from process start to exit, with Numba's and Python's caches warm. Files are 640×480 JPEGs of "
        "synthetic eyes, two per eye; the largest input repeats them. Galleries contain random templates.",
        "The cluster is a local scheduler with one worker per core. Its memory is not counted.",
        "The last table is extrapolated from times measured on this host. No job of that size was run, and the "
        "estimate excludes network and storage costs.",
    ]
    write_report("commands", "Speed of the commands", tables, notes, ["numba", "openvino", "distributed", "tensorflow"])


if __name__ == "__main__":
    main()
