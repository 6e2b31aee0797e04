"""Build and search times of the indexes, compared with faiss on the same number of threads.

python benchmarks/indexes.py
"""

import tempfile
from functools import partial
from pathlib import Path
from typing import Annotated

import faiss
import numpy as np
import typer
from near_infrared import open_near_infrared_datasets
from timing import PROCESS_HEADERS, measure_median_seconds, measure_process, time_call, write_report

from keras_iris import index, load_encoder
from keras_iris.encoding.downsampled_iris import get_pofnet
from keras_iris.encoding.extraction import downsample_iris
from keras_iris.encoding.normalization import normalize_iris
from keras_iris.encoding.pofnet import compute_bar_codes, compute_feature_maps
from keras_iris.evaluation.tables import Table
from keras_iris.index.multi_index import choose_table_count
from keras_iris.pipeline import map_eyes
from keras_iris.segmentation.eye import Eye
from keras_iris.segmentation.segmenter import DEFAULT_SEGMENTER, load_segmenter
from keras_iris.utils.progress import track_progress
from keras_iris.utils.system import get_cpu_count

CODE_BITS = 512
CODE_BYTES = CODE_BITS // 8
QUERY_BATCH_SIZE = 200
SINGLE_QUERY_COUNT = 10
SMALL_CODE_COUNT = 10**4
MEDIUM_CODE_COUNT = 2**20
FAR_QUERY_LABEL = "none near"
NEAR_QUERY_LABEL = "at 10% of the bits"
RNG = np.random.default_rng(0)
SEARCH_PROGRAM = """
import numpy as np
from keras_iris import index
codes = np.random.default_rng(0).integers(0, 256, ({code_count}, 64), np.uint8)
index.build(codes).search(~codes[:200])"""


def _generate_uniform_codes(count: int) -> np.ndarray:
    return RNG.integers(0, 256, (count, CODE_BYTES), np.uint8)


def _generate_near_queries(codes: np.ndarray) -> np.ndarray:
    """Return a batch of queries that each differ from one of `codes` in exactly 51 bits."""
    is_flipped = np.arange(CODE_BITS) < CODE_BITS // 10
    flip_masks = RNG.permuted(np.tile(is_flipped, (QUERY_BATCH_SIZE, 1)), axis=1)
    source_indexes = RNG.integers(0, len(codes), QUERY_BATCH_SIZE)
    return codes[source_indexes] ^ np.packbits(flip_masks, axis=1)


def _measure_query_milliseconds(code_index: index.Index | faiss.IndexBinary, batches: list[np.ndarray]) -> float:
    """Return the time per nearest-neighbour query, with one `search` call for each of `batches`."""

    def search_batches() -> None:
        for queries in batches:
            code_index.search(queries, 1)

    return 1000 * measure_median_seconds(search_batches) / sum(map(len, batches))


def _compare_with_flat_index(name: str, codes: np.ndarray, query_sets: dict[str, np.ndarray]) -> list[list[str]]:
    """Return two rows for each query set, batched and single, after checking that the distances equal faiss's."""
    default_index = index.build(codes)
    flat_index = faiss.IndexBinaryFlat(CODE_BITS)
    flat_index.add(codes)
    rows = []
    for query_label, queries in query_sets.items():
        if not np.array_equal(default_index.search(queries)[0], flat_index.search(queries, 1)[0]):
            raise ValueError(f"`index.build` and `faiss.IndexBinaryFlat` returned different distances for {name} codes")
        for batches in [queries], list(queries[:SINGLE_QUERY_COUNT, None]):
            flat_ms = _measure_query_milliseconds(flat_index, batches)
            default_ms = _measure_query_milliseconds(default_index, batches)
            time_cells = f"{flat_ms:.3g}", f"{default_ms:.3g}", f"{flat_ms / default_ms:,.1f}×"
            rows.append([name, query_label, f"{len(codes):,}", str(len(batches[0])), *time_cells])
    return rows


def _build_faiss_multi_hash(codes: np.ndarray, table_count: int) -> None:
    faiss.IndexBinaryMultiHash(CODE_BITS, table_count, CODE_BITS // table_count).add(codes)


def _measure_build_times(codes: np.ndarray) -> Table:
    rows = []
    for table_count in 16, choose_table_count(len(codes), CODE_BITS):
        _, faiss_seconds = time_call(partial(_build_faiss_multi_hash, codes, table_count))
        mih_seconds = measure_median_seconds(partial(index.build, codes, "optimized-mih", tables=table_count))
        speedup = faiss_seconds / mih_seconds
        rows.append([str(table_count), f"{faiss_seconds:.3g}", f"{mih_seconds:.3g}", f"{speedup:,.0f}×"])
    headers = ["Tables", "IndexBinaryMultiHash (s)", "optimized-mih (s)", "Ratio"]
    return Table(f"Building hash tables for {len(codes):,} uniform codes", headers, rows, label_column_count=0)


def _measure_methods(codes: np.ndarray, queries: np.ndarray) -> Table:
    exact_result = index.build(codes).find(queries, k=1)
    rows = []
    for method in track_progress(index.METHODS, "Methods"):
        code_index, build_seconds = time_call(partial(index.build, codes, method))
        code_index.find(queries[:1], k=1)  # warm-up
        result, search_seconds = time_call(partial(code_index.find, queries, k=1))
        query_ms = 1000 * search_seconds / len(queries)
        examined_percent = 100 * result.examined.mean() / len(codes)
        recall_percent = 100 * result.recall(exact_result)
        rows.append(
            [method, f"{build_seconds:.3g}", f"{query_ms:.3g}", f"{examined_percent:.3g}", f"{recall_percent:.1f}"]
        )
    headers = ["Method", "Build (s)", "Per query in a batch (ms)", "Examined (%)", "Recall (%)"]
    return Table(
        f"Every method with its defaults, on {len(codes):,} of the POFNet codes", headers, rows, label_column_count=1
    )


def _compute_pofnet_codes(fallback_directory: Path) -> tuple[str, np.ndarray]:
    """Return the data sets' names, and the (images, shifts, bytes) codes of all images outside the test splits."""
    encoder = load_encoder("pofnet")
    network = get_pofnet(encoder)
    datasets = open_near_infrared_datasets(fallback_directory)
    samples = [sample for dataset in datasets for sample in dataset.samples if sample.split != "test"]

    def encode_every_shift(image: np.ndarray, eye: Eye) -> np.ndarray:
        network_input = downsample_iris(normalize_iris(image, eye, encoder)).planes
        features = compute_feature_maps(network, network_input, range(network_input.shape[1]))
        bits = compute_bar_codes(features.reshape(len(features), -1), CODE_BITS, network.seed)
        return np.packbits(bits, axis=1)

    results = track_progress(
        map_eyes(encode_every_shift, samples, load_segmenter(DEFAULT_SEGMENTER, parallel=True)),
        "Encoding",
        len(samples),
    )
    codes = np.array([result for result in results if isinstance(result, np.ndarray)])
    return ", ".join(dataset.name for dataset in datasets), codes


def main(
    largest: Annotated[int, typer.Option(help="The number of codes in the largest index. 10^7 need 5 GB.")] = 10**7,
) -> None:
    """Time the indexes, and write benchmarks/indexes.md."""
    faiss.omp_set_num_threads(get_cpu_count())
    code_counts = SMALL_CODE_COUNT, MEDIUM_CODE_COUNT, largest
    search_rows = []
    for codes in map(_generate_uniform_codes, code_counts):
        far_queries = _generate_uniform_codes(QUERY_BATCH_SIZE)
        query_sets = {FAR_QUERY_LABEL: far_queries, NEAR_QUERY_LABEL: _generate_near_queries(codes)}
        search_rows += _compare_with_flat_index("uniform", codes, query_sets)
    build_time_table = _measure_build_times(_generate_uniform_codes(MEDIUM_CODE_COUNT))

    with tempfile.TemporaryDirectory() as directory:
        dataset_names, pofnet_codes = _compute_pofnet_codes(Path(directory))
    probe_codes, gallery_codes = np.split(RNG.permutation(pofnet_codes), [QUERY_BATCH_SIZE])
    unshifted_probes = probe_codes[:, 0]
    unshifted_gallery = gallery_codes[:, 0]
    for codes in unshifted_gallery, gallery_codes.reshape(-1, CODE_BYTES):
        query_sets = {"other images": unshifted_probes, NEAR_QUERY_LABEL: _generate_near_queries(codes)}
        search_rows += _compare_with_flat_index("POFNet", codes, query_sets)

    headers = ["Codes", "Neighbour", "Count", "Queries per call", "IndexBinaryFlat (ms)", "index.build (ms)", "Ratio"]
    process_rows = [
        [f"{count:,}", *measure_process("-c", SEARCH_PROGRAM.format(code_count=count))] for count in code_counts
    ]
    process_title = f"A process that builds an index and runs {QUERY_BATCH_SIZE} queries"
    tables = [
        Table(f"Exact nearest-neighbour search in {CODE_BITS}-bit codes: time per query", headers, search_rows),
        build_time_table,
        _measure_methods(gallery_codes[:, ::8].reshape(-1, CODE_BYTES), unshifted_probes),
        Table(process_title, ["Codes", *PROCESS_HEADERS], process_rows, 0),
    ]
    nearest_distances = index.build(unshifted_gallery).search(unshifted_probes)[0]
    notes = [
        f"Both libraries use {get_cpu_count()} threads; faiss uses one for a single query. The script checks that their "
        "distances are equal.",
        f"POFNet codes are from the pretrained encoder, on {dataset_names} outside the test split. The larger counts "
        "include each image at many circular shifts. Queries by other images are of enrolled eyes, and the median "
        f"distance to their nearest code is {np.median(nearest_distances):.0f} bits.",
    ]
    write_report("indexes", "Speed of the indexes", tables, notes, ["faiss-cpu", "numba", "numpy"])


if __name__ == "__main__":
    typer.run(main)
