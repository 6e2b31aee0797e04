"""Multi-index hashing (Norouzi, Punjani and Fleet, TPAMI 2014).

Codes are split into m substrings, each with a hash table. Once every table has been probed to a distance of s - 1 from
the query's substring, and tables 0 to j to a distance of s, every code within s m + j has been examined.
"""

import math
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from keras_iris.index.base import (
    MAX_QUERIES_PER_TASK,
    MIN_PARALLEL_NANOSECONDS,
    Index,
    convert_to_words,
    run_tasks,
    split_range,
)
from keras_iris.index.hits import BOUND, create_states, drop_excess_ties, ensure_capacity, record_hit
from keras_iris.utils.simd import compile_inline, compile_kernel, get_address, popcount, prefetch_address
from keras_iris.utils.system import get_cpu_count
from keras_iris.utils.validation import validate_integer

MAX_SUBSTRING_BITS = 32
VISIT_NANOSECONDS = 45.0  # the approximate cost of reading one bucket or one code
INSERT_NANOSECONDS = 10  # the approximate cost of adding one code to one table


class HashTables(NamedTuple):
    """One hash table for each substring, in compressed sparse row form.

    Attributes:
        boundaries: (table_count + 1,). Table t is keyed by the bits `boundaries[t]:boundaries[t + 1]` of a code.
        bucket_bits: the number of a key's low bits that select its bucket.
        bucket_starts: uint32 (table_count, 2 ** bucket_bits + 1), where each bucket starts in `ids` and `keys`.
        ids: uint32 (table_count, code_count), sorted by bucket.
        keys: uint32 (table_count, code_count), the substrings in that order; or (table_count, 0) if a bucket
            determines the whole substring.
    """

    boundaries: np.ndarray
    bucket_bits: int
    bucket_starts: np.ndarray
    ids: np.ndarray
    keys: np.ndarray


def choose_table_count(code_count: int, code_bits: int) -> int:
    """Choose the number of hash tables that leaves about one code in each bucket.

    Args:
        code_count: the number of codes.
        code_bits: the length of a code in bits.

    Returns:
        code_bits / log₂(code_count), and at least one table for each `MAX_SUBSTRING_BITS`.
    """
    return max(-(-code_bits // MAX_SUBSTRING_BITS), round(code_bits / math.log2(max(code_count, 4))))


class MultiIndex(Index):
    """Multi-index hashing (MIH) that probes every table to the same distance, as the IHashNet paper describes it.

    Args:
        codes: uint8 (code_count, byte_count).
        tables: the number of hash tables. The default and minimum is one for each 32 bits: the paper's 16 for 512.

    Attributes:
        tables: the number of hash tables.

    Raises:
        ValueError: `tables` is under its minimum or over the number of bits.
    """

    _can_stop_at_any_table = False

    def __init__(self, codes: np.ndarray, *, tables: int | None = None) -> None:
        super().__init__(codes)
        min_table_count = -(-self.bits // MAX_SUBSTRING_BITS)
        self.tables = min_table_count if tables is None else validate_integer("tables", tables, min_table_count)
        if self.tables > self.bits:
            raise ValueError(f"`tables` must be at most the code length, {self.bits} bits. Received: tables={tables}")
        self._early_stop_distance = -1
        self._words = convert_to_words(np.asarray(codes))
        # A table has about one bucket for each code, and stores no keys if one more bit covers the whole substring.
        substring_bits = -(-self.bits // self.tables)
        id_bits = len(self).bit_length()
        has_keys = substring_bits > id_bits + 1
        bucket_bits = id_bits if has_keys else substring_bits
        self._hash_tables = HashTables(
            boundaries=np.arange(self.tables + 1) * self.bits // self.tables,
            bucket_bits=bucket_bits,
            bucket_starts=np.zeros((self.tables, 2**bucket_bits + 1), np.uint32),
            ids=np.empty((self.tables, len(self)), np.uint32),
            keys=np.empty((self.tables, len(self) if has_keys else 0), np.uint32),
        )
        nanoseconds = INSERT_NANOSECONDS * self._hash_tables.ids.size
        run_tasks(lambda table: _fill_table(self._words, self._hash_tables, table), range(self.tables), nanoseconds)

    def _find_hits(self, queries: np.ndarray, k: int, radius: int) -> tuple[np.ndarray, np.ndarray]:
        hits, examined, _ = self.probe_tables(queries, k, radius, math.inf, math.inf)
        return hits, examined

    def probe_tables(
        self, queries: np.ndarray, k: int, radius: int, budget_ns: float, initial_budget_ns: float
    ) -> tuple[np.ndarray, ...]:
        """Search the hash tables, abandoning each query that exceeds a time budget.

        Args:
            queries: uint8 (query_count, byte_count).
            k: the number of requested neighbours, at most the number of codes.
            radius: the maximum distance in bits, inclusive.
            budget_ns: the maximum estimated time of one query, in nanoseconds.
            initial_budget_ns: its maximum time while no hit is near enough for it to finish within `budget_ns`.

        Returns:
            The hits, as int64 rows of (query, distance, id), of which an abandoned query has none; each query's count
            of examined codes; and for each query, -1 if it finished, or else a distance bound for its neighbours.
        """
        is_fixed_radius = k == len(self) and self._early_stop_distance < 0  # No hit can end the search sooner.
        plan, visit_counts = _build_probe_plan(
            self.bits,
            self.tables,
            self._hash_tables.bucket_bits,
            len(self),
            self._can_stop_at_any_table,
            radius,
            is_fixed_radius,
        )
        query_words = convert_to_words(queries)

        def probe_slice(rows: slice) -> tuple[np.ndarray, ...]:
            hits, examined, bounds = _probe_tables(
                self._words,
                self._hash_tables,
                query_words[rows],
                plan,
                visit_counts,
                budget_ns / VISIT_NANOSECONDS,
                initial_budget_ns / VISIT_NANOSECONDS,
                k,
                radius,
                self._early_stop_distance,
            )
            return hits + np.array([rows.start, 0, 0]), examined, bounds

        nanoseconds = len(queries) * min(VISIT_NANOSECONDS * visit_counts[radius], initial_budget_ns)
        task_count = get_cpu_count() if nanoseconds > MIN_PARALLEL_NANOSECONDS else 1
        results = run_tasks(probe_slice, split_range(len(queries), task_count, MAX_QUERIES_PER_TASK), nanoseconds)
        return tuple(map(np.concatenate, zip(*results, strict=True)))


class OptimizedMultiIndex(MultiIndex):
    """Multi-index hashing that stops at the first table after which the result is exact.

    It replaces Algorithm 1 of the IHashNet paper.

    Args:
        codes: uint8 (code_count, byte_count).
        tables: as for `MultiIndex`.
        enough: an early-stop distance in bits: a search also stops at the first table that yields a code this near.
            The index is then approximate.

    Raises:
        ValueError: `tables` or `enough` is not an integer in its range.
    """

    _can_stop_at_any_table = True

    def __init__(self, codes: np.ndarray, *, tables: int | None = None, enough: int | None = None) -> None:
        super().__init__(codes, tables=tables)
        if enough is not None:
            self.exact = False
            self._early_stop_distance = min(validate_integer("enough", enough, 0), self.bits)


@lru_cache(64)
def _build_probe_plan(
    code_bits: int,
    table_count: int,
    bucket_bits: int,
    code_count: int,
    can_stop_at_any_table: bool,
    radius: int,
    is_fixed_radius: bool,
) -> tuple[np.ndarray, np.ndarray]:
    """List the steps of a search, each of which probes one table. A fixed-radius search probes each table once.

    Returns:
        The steps, as rows of: the table; the minimum and the maximum number of flipped bits in its substring; and the
        distance within which every code has then been examined, or -1. Also, for each distance up to `radius`, the
        expected number of visits to buckets and to uniformly distributed codes until that distance is covered.
    """
    last_step = radius if can_stop_at_any_table else radius - radius % table_count + table_count - 1
    first_step = max(0, last_step + 1 - table_count) if is_fixed_radius else 0
    steps = []
    visit_counts = []
    for step in range(first_step, last_step + 1):
        max_flips, table = divmod(step, table_count)
        min_flips = 0 if is_fixed_radius else max_flips
        if is_fixed_radius and step != last_step:
            covered_distance = -1
        elif can_stop_at_any_table or table == table_count - 1:
            covered_distance = step
        else:
            covered_distance = step - table - 1
        steps.append((table, min_flips, max_flips, covered_distance))

        substring_bits = (table + 1) * code_bits // table_count - table * code_bits // table_count
        hashed_bits = min(bucket_bits, substring_bits)
        min_bucket_flips = max(0, min_flips - substring_bits + hashed_bits)
        bucket_count = sum(math.comb(hashed_bits, flip_count) for flip_count in range(min_bucket_flips, max_flips + 1))
        visit_counts.append(bucket_count * (1 + code_count / 2**hashed_bits))
    plan = np.array(steps)
    covering_steps = np.searchsorted(plan[:, 3], np.arange(radius + 1))
    return plan, np.cumsum(visit_counts)[covering_steps]


@compile_inline
def _extract_substring(words: np.ndarray, row: int, start: int, length: int) -> int:
    word = start >> 6
    shift = start & 63
    key = words[row, word] >> shift
    if shift + length > 64:
        key = (key & ((1 << (64 - shift)) - 1)) | (words[row, word + 1] << (64 - shift))
    return key & ((1 << length) - 1)


@compile_kernel
def _fill_table(words: np.ndarray, tables: HashTables, table: int) -> None:
    """Fill one hash table by a counting sort."""
    starts = tables.bucket_starts[table]
    ids = tables.ids[table]
    keys = tables.keys[table]
    bucket_mask = (1 << tables.bucket_bits) - 1
    first_bit = tables.boundaries[table]
    substring_bits = tables.boundaries[table + 1] - first_bit
    substrings = np.empty(len(words), np.uint32)
    for code_id in range(len(words)):
        substrings[code_id] = _extract_substring(words, code_id, first_bit, substring_bits)
    for key in substrings:
        starts[key & bucket_mask] += 1
    for bucket in range(1, len(starts)):
        starts[bucket] += starts[bucket - 1]
    for code_id in range(len(words) - 1, -1, -1):
        prefetch_address(get_address(starts) + 4 * (substrings[max(code_id - 32, 0)] & bucket_mask))
        prefetch_address(get_address(ids) + 4 * starts[substrings[max(code_id - 16, 0)] & bucket_mask])
        bucket = substrings[code_id] & bucket_mask
        starts[bucket] -= 1
        ids[starts[bucket]] = code_id
        if len(keys):
            keys[starts[bucket]] = substrings[code_id]


@compile_kernel
def _probe_tables(
    words: np.ndarray,
    tables: HashTables,
    queries: np.ndarray,
    plan: np.ndarray,
    visit_counts: np.ndarray,
    budget: float,
    initial_budget: float,
    k: int,
    radius: int,
    early_stop_distance: int,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The kernel of `MultiIndex.probe_tables`. The budgets are numbers of visits to buckets and codes."""
    examined = np.zeros(len(queries), np.int64)
    abandoned_bounds = np.full(len(queries), -1, np.int64)
    states = create_states(np.full(len(queries), radius), radius)
    hits = np.empty((256, 3), np.int64)
    hit_count = 0
    visited_bitmap = np.zeros(len(words) // 8 + 1, np.uint8)
    candidate_ids = np.empty(len(words), np.uint32)
    buckets = np.empty(1 << tables.bucket_bits, np.uint32)
    for query in range(len(queries)):
        first_hit = hit_count
        candidate_count = 0
        visit_count = 0
        covered_distance = -1
        min_distance = early_stop_distance + 1
        for step in range(len(plan)):
            # If the rest of the search would exceed the budget, only the initial budget applies: a near hit within
            # that would lower the bound, and so the cost.
            covered_cost = visit_counts[covered_distance] if covered_distance >= 0 else 0.0
            max_visit_count = budget
            if visit_counts[states[query, BOUND]] - covered_cost > budget - visit_count:
                max_visit_count = initial_budget if visit_counts[covered_distance + 1] <= initial_budget else -1.0

            table = plan[step, 0]
            min_flips = plan[step, 1]
            max_flips = plan[step, 2]
            substring_bits = tables.boundaries[table + 1] - tables.boundaries[table]
            hashed_bits = min(substring_bits, tables.bucket_bits)
            key = _extract_substring(queries, query, tables.boundaries[table], substring_bits)
            starts = tables.bucket_starts[table]
            ids = tables.ids[table]
            keys = tables.keys[table]

            bucket_count = 0
            if visit_count <= max_visit_count:
                min_bucket_flips = min_flips - substring_bits + hashed_bits
                bucket_count = _list_buckets(starts, key, hashed_bits, min_bucket_flips, max_flips, buckets)
            for i in range(bucket_count):
                visit_count += 1 + int(np.int64(starts[buckets[i] + 1] - starts[buckets[i]]))
                prefetch_address(get_address(ids) + 4 * starts[buckets[i]])
            if visit_count > (budget if bucket_count else max_visit_count):
                hit_count = first_hit
                abandoned_bounds[query] = states[query, BOUND]
                break

            first_candidate = candidate_count
            for i in range(bucket_count):
                for position in range(starts[buckets[i]], starts[buckets[i] + 1]):
                    code_id = ids[position]
                    if len(keys) and not min_flips <= popcount(keys[position] ^ key) <= max_flips:
                        continue
                    if not visited_bitmap[code_id >> 3] >> (code_id & 7) & 1:
                        visited_bitmap[code_id >> 3] |= 1 << (code_id & 7)
                        prefetch_address(get_address(words) + code_id * words.strides[0])
                        candidate_ids[candidate_count] = code_id
                        candidate_count += 1

            hits = ensure_capacity(hits, hit_count + candidate_count - first_candidate)
            for i in range(first_candidate, candidate_count):
                distance = 0
                for word in range(words.shape[1]):
                    distance += popcount(words[candidate_ids[i], word] ^ queries[query, word])
                if distance <= states[query, BOUND]:
                    record_hit(hits, hit_count, states, k, query, distance, candidate_ids[i])
                    hit_count += 1
                    min_distance = min(min_distance, distance)
            covered_distance = plan[step, 3]
            if covered_distance >= states[query, BOUND] or min_distance <= early_stop_distance:
                break
        hit_count = drop_excess_ties(hits, first_hit, hit_count, states[query, BOUND], k)
        examined[query] = candidate_count
        for i in range(candidate_count):
            visited_bitmap[candidate_ids[i] >> 3] = 0
    return hits[:hit_count], examined, abandoned_bounds


@compile_inline
def _list_buckets(
    starts: np.ndarray, key: int, hashed_bits: int, min_flips: int, max_flips: int, buckets: np.ndarray
) -> int:
    """Fill `buckets` with those at `min_flips` to `max_flips` bits from the bucket of `key`, and return their count."""
    bucket_count = 0
    for flip_count in range(max(min_flips, 0), min(max_flips, hashed_bits) + 1):
        mask = (1 << flip_count) - 1
        while mask < 1 << hashed_bits:
            buckets[bucket_count] = (key ^ mask) & ((1 << hashed_bits) - 1)
            prefetch_address(get_address(starts) + 4 * buckets[bucket_count])
            bucket_count += 1
            if not mask:
                break
            ripple = mask + (mask & -mask)  # Gosper's hack: the next integer with the same number of set bits
            mask = ripple | ((ripple ^ mask) >> (2 + popcount(~mask & (mask - 1))))
    return bucket_count
