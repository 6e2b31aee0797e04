"""scikit-learn's ball tree as an index of binary codes."""

import threading

import numpy as np

from keras_iris.index.base import Index
from keras_iris.utils.validation import validate_integer


class BallTree(Index):
    """A ball tree on unpacked bits, which takes 8 bytes for each bit.

    Its count of examined codes includes the centres of the nodes that a search visits.

    Args:
        codes: uint8 (code_count, byte_count).
        leaf_size: scikit-learn's `leaf_size`: the approximate number of codes in a leaf.

    Raises:
        ValueError: `leaf_size` is not a positive integer.
    """

    def __init__(self, codes: np.ndarray, *, leaf_size: int = 40) -> None:
        from sklearn import neighbors  # Deferred, because the import takes a second.

        super().__init__(codes)
        leaf_size = validate_integer("leaf_size", leaf_size, 1)
        self._lock = threading.Lock()
        if len(self):
            # A centre is a mean of codes. The Manhattan distance extends Hamming's to it; metric="hamming" would not.
            self._tree = neighbors.BallTree(np.unpackbits(codes, axis=1), leaf_size, metric="manhattan")
            _, _, self._nodes, (centres,) = self._tree.get_arrays()
            # The distance from a centre c to a binary query q is linear in q: sum(c) + (1 - 2c) · q.
            self._centre_norms = centres.sum(axis=1)
            self._centre_coefficients = 1 - 2 * centres

    def _find_hits(self, queries: np.ndarray, k: int, radius: int) -> tuple[np.ndarray, np.ndarray]:
        hits = []
        examined = []
        for query_index, query in enumerate(np.unpackbits(queries, axis=1)[:, None]):
            with self._lock:
                max_distance = min(radius, self._tree.query(query, k)[0].max()) if k < len(self) else radius
                search_radius = max_distance + 0.5
                (ids,), (distances,) = self._tree.query_radius(query, search_radius, return_distance=True)
            examined.append(self._count_distance_computations(query[0], search_radius))
            hits.append(np.column_stack([np.full(len(ids), query_index), distances, ids]).astype(np.int64))
        return np.concatenate(hits), np.minimum(examined, len(self))

    def _count_distance_computations(self, query: np.ndarray, search_radius: float) -> int:
        """Replay a range search to count its distance computations, which scikit-learn does not report."""
        nodes = self._nodes
        centre_distances = self._centre_norms + self._centre_coefficients @ query
        is_intersected = centre_distances - nodes["radius"] <= search_radius
        is_contained = centre_distances + nodes["radius"] <= search_radius
        is_scanned = is_intersected & ((nodes["is_leaf"] == 1) | is_contained)
        is_expanded = is_intersected & ~is_scanned
        is_visited = np.ones(len(nodes), bool)
        for level in range(len(nodes).bit_length() - 1):  # The children of node n are 2n + 1 and 2n + 2.
            start = 2**level - 1
            stop = 2 ** (level + 1) - 1
            is_visited[stop : 2 * stop + 1] = (is_visited[start:stop] & is_expanded[start:stop]).repeat(2)
        code_counts = nodes["idx_end"] - nodes["idx_start"]
        return int(is_visited.sum() + code_counts @ (is_visited & is_scanned))
