"""The interface of every index, its search result, and the functions that the implementations share."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from keras_iris.index.hits import select_nearest_hits
from keras_iris.utils.parallel import parallel_map
from keras_iris.utils.validation import validate_integer

MISSING_DISTANCE = np.iinfo(np.int32).max  # the distance of a missing neighbour, whose id is -1
MAX_CODE_BYTES = 8192
MAX_QUERIES_PER_TASK = 512
MIN_PARALLEL_NANOSECONDS = 6e5  # Shorter work runs on the calling thread.


class Found(NamedTuple):
    """The neighbours of a batch of queries, in compressed sparse row form.

    Attributes:
        starts: int64 (query_count + 1,). The neighbours of query q are at `starts[q]:starts[q + 1]` of `distances`
            and `ids`, sorted by distance and then by id.
        distances: int32 (neighbour_count,), in bits.
        ids: int64 (neighbour_count,), the row indices of the neighbours.
        examined: (query_count,), the number of codes that each query was compared with in full.
    """

    starts: np.ndarray
    distances: np.ndarray
    ids: np.ndarray
    examined: np.ndarray

    @property
    def queries(self) -> np.ndarray:
        """The query index of each neighbour, as an array (neighbour_count,)."""
        return np.repeat(np.arange(len(self.examined)), np.diff(self.starts))

    def recall(self, exact: Found) -> float:
        """Compute the fraction of the true neighbours that this result contains.

        A neighbour counts as true if it is no farther than the query's farthest neighbour in `exact`.

        Args:
            exact: the result of an exact index for the same queries, `k` and `radius`.

        Returns:
            The recall, from 0 to 1. It is 1 if `exact` has no neighbours.

        Raises:
            ValueError: `exact` has a different number of queries.

        Example:
            >>> from keras_iris import index
            >>> codes = np.array([[0], [15], [255]], np.uint8)
            >>> index.build(codes[:2]).find(codes, k=1).recall(index.build(codes).find(codes, k=1))
            0.6666666666666666
        """
        if len(exact.examined) != len(self.examined):
            raise ValueError(
                f"`exact` must be a result for the same {len(self.examined)} queries. "
                f"Received: a result for {len(exact.examined)}"
            )
        if not len(exact.ids):
            return 1.0
        last_positions = np.where(np.diff(exact.starts), exact.starts[1:] - 1, -1)
        max_distances = np.append(exact.distances, -1)[last_positions]  # -1 for a query without neighbours
        return float((self.distances <= max_distances[self.queries]).sum() / len(exact.ids))


class Index(ABC):
    """A searchable set of binary codes, compared by Hamming distance. `build` creates one.

    An index keeps its own copy of the codes, and any thread may search it.

    Args:
        codes: uint8 (code_count, byte_count), as `np.packbits` returns it. A code's id is its row index.

    Attributes:
        bits: the length of a code in bits.
        exact: whether every result equals that of an exhaustive search, with the lower id first in a tie.

    Raises:
        ValueError: `codes` has the wrong type or shape.
    """

    exact = True

    def __init__(self, codes: np.ndarray) -> None:
        self._code_count, byte_count = _validate_codes("codes", codes).shape
        self.bits = 8 * byte_count

    def __len__(self) -> int:
        return self._code_count

    def __repr__(self) -> str:
        return f"<{type(self).__name__} of {len(self):,} codes of {self.bits} bits>"

    def search(self, queries: np.ndarray, k: int = 1) -> tuple[np.ndarray, np.ndarray]:
        """Find the `k` nearest codes of each query, in the result format of faiss.

        Args:
            queries: uint8 (query_count, byte_count), packed like the codes.
            k: the number of neighbours of each query.

        Returns:
            The int32 distances in bits and the int64 ids, both (query_count, k), the nearest first. A missing
            neighbour has the distance 2³¹ - 1 and the id -1.

        Raises:
            ValueError: `queries` has the wrong type or shape, or `k` is not a positive integer.

        Example:
            >>> from keras_iris import index
            >>> codes = np.array([[0], [15]], np.uint8)
            >>> distances, ids = index.build(codes).search(np.array([[7]], np.uint8), k=3)
            >>> distances.tolist(), ids.tolist()
            ([[1, 3, 2147483647]], [[1, 0, -1]])
        """
        result = self.find(queries, k=validate_integer("k", k, 1))
        query_count = len(result.examined)
        shape = (query_count, k)
        if len(result.ids) == query_count * k:
            return result.distances.reshape(shape), result.ids.reshape(shape)
        rows = result.queries
        columns = np.arange(len(rows)) - result.starts[rows]
        distances = np.full(shape, MISSING_DISTANCE, np.int32)
        distances[rows, columns] = result.distances
        ids = np.full(shape, -1, np.int64)
        ids[rows, columns] = result.ids
        return distances, ids

    def find(self, queries: np.ndarray, *, k: int | None = None, radius: int | None = None) -> Found:
        """Find each query's `k` nearest codes, all codes within `radius`, or the `k` nearest of those.

        Args:
            queries: uint8 (query_count, byte_count), packed like the codes.
            k: the maximum number of neighbours of each query.
            radius: the maximum distance in bits, inclusive.

        Returns:
            The neighbours of every query, and the number of codes that each was compared with.

        Raises:
            ValueError: `queries` has the wrong type or shape, `k` and `radius` are both None, or one of them is not
                an integer in its range.

        Example:
            >>> from keras_iris import index
            >>> codes = np.array([[0], [15], [255]], np.uint8)
            >>> result = index.build(codes).find(np.array([[7], [254]], np.uint8), radius=3)
            >>> result.starts.tolist(), result.ids.tolist(), result.distances.tolist()
            ([0, 2, 3], [1, 0, 2], [1, 3, 1])
        """
        if k is None and radius is None:
            raise ValueError("`k` or `radius` must be an integer. Received: k=None, radius=None")
        k = len(self) if k is None else min(validate_integer("k", k, 1), len(self))
        radius = self.bits if radius is None else min(validate_integer("radius", radius, 0), self.bits)
        queries = _validate_codes("queries", queries)
        if 8 * queries.shape[1] != self.bits:
            raise ValueError(
                f"`queries` must have {self.bits // 8} bytes a row, like the codes. "
                f"Received: queries.shape={queries.shape}"
            )
        if len(self) and len(queries):
            hits, examined = self._find_hits(np.ascontiguousarray(queries), k, radius)
        else:
            hits = np.empty((0, 3), np.int64)
            examined = np.zeros(len(queries), np.int64)
        order = np.lexsort(hits.T[::-1])
        starts, distances, ids = select_nearest_hits(hits, order, len(queries), k, radius)
        return Found(starts, distances, ids, examined)

    @abstractmethod
    def _find_hits(self, queries: np.ndarray, k: int, radius: int) -> tuple[np.ndarray, np.ndarray]:
        """Return unsorted int64 rows of (query, distance, id), and each query's count of examined codes.

        The rows may include hits beyond `k` or `radius`, which `find` discards.
        """


def _validate_codes(name: str, codes: np.ndarray) -> np.ndarray:
    codes = np.asarray(codes)
    if codes.dtype != np.uint8 or codes.ndim != 2 or not 0 < codes.shape[1] <= MAX_CODE_BYTES or len(codes) >= 2**31:
        raise ValueError(
            f"`{name}` must be a uint8 array (count, bytes) of 1 to {MAX_CODE_BYTES} bytes a row, as "
            f"np.packbits(bits, axis=1) returns it. Received: {name}.dtype={codes.dtype}, {name}.shape={codes.shape}"
        )
    return codes


def convert_to_words(codes: np.ndarray) -> np.ndarray:
    """Copy codes into 64-bit words.

    Args:
        codes: uint8 (code_count, byte_count).

    Returns:
        Int64 (code_count, ceil(byte_count / 8)), padded with zeros.
    """
    words = np.zeros((len(codes), -(-codes.shape[1] // 8)), np.int64)
    words.view(np.uint8)[:, : codes.shape[1]] = codes
    return words


def split_range(count: int, part_count: int, max_length: int | None = None) -> list[slice]:
    """Split `range(count)` into consecutive slices.

    Args:
        count: the length of the range.
        part_count: the approximate number of slices.
        max_length: the maximum length of a slice, which takes precedence over `part_count`.

    Returns:
        Slices of equal length, except for the last.
    """
    length = max(1, min(-(-count // part_count), max_length or count))
    return [slice(start, min(start + length, count)) for start in range(0, count, length)]


def run_tasks[T, R](function: Callable[[T], R], tasks: Sequence[T], nanoseconds: float) -> list[R]:
    """Apply a function to tasks, in parallel if they take longer than `MIN_PARALLEL_NANOSECONDS`.

    Args:
        function: a thread-safe function of one task.
        tasks: its arguments.
        nanoseconds: the estimated time of all tasks on one core.

    Returns:
        The results, in the order of `tasks`.
    """
    if nanoseconds > MIN_PARALLEL_NANOSECONDS:
        return parallel_map(function, tasks)
    return [function(task) for task in tasks]
