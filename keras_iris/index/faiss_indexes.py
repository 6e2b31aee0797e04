"""faiss's binary indexes. `Flat` is exact; the others trade recall for speed."""

import math
import sys
from abc import abstractmethod
from typing import Any

import numpy as np

from keras_iris.index.base import Index
from keras_iris.index.multi_index import choose_table_count
from keras_iris.utils.fork import create_fork_safe_lock, register_fork_hooks
from keras_iris.utils.system import get_thread_limit
from keras_iris.utils.validation import validate_integer

MAX_PROBES_PER_QUERY = 20_000_000  # about a second, during which faiss cannot be interrupted
GPU_K_LIMIT = 2048  # A search for this many neighbours or more runs on the CPU.
_SEARCH_LOCK = create_fork_safe_lock()  # faiss counts distance computations in process-wide variables.


def _import_faiss() -> Any:
    try:
        import faiss
    except ImportError as error:
        raise ValueError("the faiss indexes need keras-iris[faiss], or keras-iris[gpu] for a GPU") from error
    if thread_limit := get_thread_limit():
        faiss.omp_set_num_threads(min(thread_limit, faiss.omp_get_max_threads()))
    return faiss


def _disable_inherited_threads() -> None:
    """After a fork, OpenMP would wait for the parent's threads. The setting applies only to the forking thread."""
    if faiss := sys.modules.get("faiss"):
        faiss.omp_set_num_threads(1)


register_fork_hooks(after_in_child=_disable_inherited_threads)


class _FaissIndex(Index):
    exact = False
    _statistics_name = ""  # the attribute of `faiss.cvar` that counts this index type's distance computations

    def __init__(self, codes: np.ndarray) -> None:
        super().__init__(codes)
        self._faiss = _import_faiss()
        if len(self):
            codes = np.ascontiguousarray(codes)
            self._index = self._create_index(codes)
            self._index.add(codes)

    @abstractmethod
    def _create_index(self, codes: np.ndarray) -> Any:
        """Return an empty faiss index, trained on `codes` if its type needs training."""

    def _find_hits(self, queries: np.ndarray, k: int, radius: int) -> tuple[np.ndarray, np.ndarray]:
        statistics = getattr(self._faiss.cvar, self._statistics_name)
        hits = []
        examined = []
        for query_index, query in enumerate(queries[:, None]):  # one at a time, because faiss counts only a total
            with _SEARCH_LOCK:
                statistics.reset()
                hits.append(self._search_index(query, k, radius) + np.array([query_index, 0, 0]))
                examined.append(statistics.ndis)
        return np.concatenate(hits), np.minimum(examined, len(self))

    def _search_index(self, queries: np.ndarray, k: int, radius: int) -> np.ndarray:
        if k < len(self):
            return _search_nearest(self._index, queries, k)
        starts, distances, ids = self._index.range_search(queries, radius + 1)  # faiss's radius is exclusive.
        query_indices = np.repeat(np.arange(len(queries)), np.diff(starts.astype(np.int64)))
        return np.column_stack([query_indices, distances, ids]).astype(np.int64)


class Flat(_FaissIndex):
    """`IndexBinaryFlat`, an exhaustive search.

    A k-nearest search runs on a GPU if faiss has one, the code length is a multiple of 32 bits, and k is under
    `GPU_K_LIMIT`.

    Args:
        codes: uint8 (code_count, byte_count).
    """

    exact = True

    def __init__(self, codes: np.ndarray) -> None:
        super().__init__(codes)
        self._gpu_index = None
        if len(self) and self._faiss.get_num_gpus() and self.bits % 32 == 0:
            self._gpu_resources = self._faiss.StandardGpuResources()
            self._gpu_index = self._faiss.GpuIndexBinaryFlat(self._gpu_resources, self._index)

    def _create_index(self, codes: np.ndarray) -> Any:
        return self._faiss.IndexBinaryFlat(self.bits)

    def _find_hits(self, queries: np.ndarray, k: int, radius: int) -> tuple[np.ndarray, np.ndarray]:
        examined = np.full(len(queries), len(self))
        if self._gpu_index is None or k >= min(len(self), GPU_K_LIMIT):
            return self._search_index(queries, k, radius), examined
        with _SEARCH_LOCK:  # GPU resources are not thread-safe.
            return _search_nearest(self._gpu_index, queries, k), examined


class IVF(_FaissIndex):
    """`IndexBinaryIVF`, an inverted file: it clusters the codes, and searches the clusters nearest to a query.

    Args:
        codes: uint8 (code_count, byte_count).
        lists: the number of clusters (faiss's `nlist`). The default is the square root of the number of codes.
        probes: the number of clusters that a query searches (`nprobe`).

    Raises:
        ValueError: an option is not a positive integer.
    """

    _statistics_name = "indexIVF_stats"

    def __init__(self, codes: np.ndarray, *, lists: int | None = None, probes: int = 8) -> None:
        self._nlist = None if lists is None else validate_integer("lists", lists, 1)
        self._nprobe = validate_integer("probes", probes, 1)
        super().__init__(codes)

    def _create_index(self, codes: np.ndarray) -> Any:
        nlist = min(self._nlist or math.isqrt(len(self)), len(self))
        index = self._faiss.IndexBinaryIVF(self._faiss.IndexBinaryFlat(self.bits), self.bits, nlist)
        index.nprobe = self._nprobe
        index.cp.min_points_per_centroid = 1
        index.cp.max_points_per_centroid = 40
        index.train(codes)
        return index


class HNSW(_FaissIndex):
    """`IndexBinaryHNSW`, a proximity graph. It has no range search, so a radius only filters the `effort` nearest.

    Args:
        codes: uint8 (code_count, byte_count).
        links: the number of graph neighbours of a code (faiss's `M`), at least 2.
        effort: the size of a search's candidate list (`efSearch`).

    Raises:
        ValueError: an option is not an integer in its range.
    """

    _statistics_name = "hnsw_stats"

    def __init__(self, codes: np.ndarray, *, links: int = 16, effort: int = 32) -> None:
        self._m = validate_integer("links", links, 2)
        self._ef_search = validate_integer("effort", effort, 1)
        super().__init__(codes)

    def _create_index(self, codes: np.ndarray) -> Any:
        index = self._faiss.IndexBinaryHNSW(self.bits, self._m)
        index.hnsw.efSearch = self._ef_search
        return index

    def _search_index(self, queries: np.ndarray, k: int, radius: int) -> np.ndarray:
        is_range_search = k >= len(self) and radius != self.bits
        return _search_nearest(self._index, queries, self._ef_search if is_range_search else k)


class MultiHash(_FaissIndex):
    """`IndexBinaryMultiHash`: hash tables on substrings. It finds every code within tables × (flips + 1) - 1 bits.

    Args:
        codes: uint8 (code_count, byte_count).
        tables: the number of hash tables, at least one for each 32 bits. The default is bits / log₂(code_count).
        flips: the Hamming radius to which each table is probed (faiss's `nflip`).

    Raises:
        ValueError: an option is not an integer in its range, or a query would take over `MAX_PROBES_PER_QUERY` probes.
    """

    _statistics_name = "indexBinaryHash_stats"

    def __init__(self, codes: np.ndarray, *, tables: int | None = None, flips: int = 1) -> None:
        self._requested_table_count = tables
        self._nflip = validate_integer("flips", flips, 0)
        super().__init__(codes)

    def _create_index(self, codes: np.ndarray) -> Any:
        table_count = self._requested_table_count
        if table_count is None:
            table_count = choose_table_count(len(self), self.bits)
        min_table_count = -(-self.bits // 32)
        table_count = min(validate_integer("tables", table_count, min_table_count), self.bits)
        substring_bits = self.bits // table_count
        index = self._faiss.IndexBinaryMultiHash(self.bits, table_count, substring_bits)
        index.nflip = min(self._nflip, substring_bits)
        probe_count = table_count * math.comb(substring_bits, min(index.nflip, substring_bits // 2))
        if probe_count > MAX_PROBES_PER_QUERY:
            raise ValueError(
                f"`flips` must give at most {MAX_PROBES_PER_QUERY:,} probes a query. "
                f"Received: flips={self._nflip}, which gives {probe_count:,}"
            )
        return index


def _search_nearest(index: Any, queries: np.ndarray, k: int) -> np.ndarray:
    """Return a faiss index's `k` nearest neighbours as rows of (query, distance, id), without its padding."""
    distances, ids = index.search(queries, k)
    is_present = ids >= 0
    return np.column_stack([np.nonzero(is_present)[0], distances[is_present], ids[is_present]]).astype(np.int64)
