"""The default exact search: multi-index hashing, with a linear scan for the queries where that is faster."""

import numpy as np

from keras_iris.index.base import MAX_QUERIES_PER_TASK, Index
from keras_iris.index.multi_index import OptimizedMultiIndex, choose_table_count
from keras_iris.index.scan import Scan

MIN_INDEXED_CODES = 20_000  # A scan of fewer codes takes about as long as the setup of a hash table search.
INITIAL_BUDGET_FRACTION = 0.1  # of a scan's time: the probing budget of a query that has no near neighbour yet


class Auto(Index):
    """Probes hash tables while that is expected to cost less than a linear scan, and otherwise scans.

    Args:
        codes: uint8 (code_count, byte_count).

    Attributes:
        tables: the number of hash tables, which is 0 for fewer than `MIN_INDEXED_CODES` codes.
    """

    def __init__(self, codes: np.ndarray) -> None:
        super().__init__(codes)
        self.tables = choose_table_count(len(self), self.bits) if len(self) >= MIN_INDEXED_CODES else 0
        self._scan_index = Scan(codes)
        self._hash_index = OptimizedMultiIndex(codes, tables=self.tables) if self.tables else None

    def _find_hits(self, queries: np.ndarray, k: int, radius: int) -> tuple[np.ndarray, np.ndarray]:
        scan_index = self._scan_index
        if self._hash_index is None:
            return scan_index._find_hits(queries, k, radius)
        budget_ns = scan_index.estimate_nanoseconds(len(queries)) / len(queries)
        full_task_ns = scan_index.estimate_nanoseconds(MAX_QUERIES_PER_TASK)
        initial_budget_ns = INITIAL_BUDGET_FRACTION * full_task_ns / MAX_QUERIES_PER_TASK
        hits, examined, bounds = self._hash_index.probe_tables(queries, k, radius, budget_ns, initial_budget_ns)
        abandoned = np.flatnonzero(bounds >= 0)
        if len(abandoned):
            scan_hits, examined[abandoned] = scan_index._find_hits(queries[abandoned], k, bounds[abandoned])
            scan_hits[:, 0] = abandoned[scan_hits[:, 0]]
            hits = np.concatenate([hits, scan_hits])
        return hits, examined
