"""An exhaustive search in bit-sliced codes.

A query q and a code x of n bits differ in n + |q| - s bits, where the score s is 2 |q & x| + (the zeros of x). The zero
count is stored, and |q & x| is the sum of the planes where q has a set bit. So a query reads about half of the planes,
and two queries compute the sum over their common planes, half of those again, only once.
"""

from itertools import product

import numpy as np

from keras_iris.index.base import (
    MAX_QUERIES_PER_TASK,
    MIN_PARALLEL_NANOSECONDS,
    Index,
    convert_to_words,
    run_tasks,
    split_range,
)
from keras_iris.index.hits import BOUND, HIT_COUNT, create_states, ensure_capacity, filter_hits, record_hit
from keras_iris.index.planes import (
    CODES_PER_BLOCK,
    PLANE_BYTES,
    add_planes,
    allocate_planes,
    copy_planes,
    extract_sum,
    find_next_set_bit,
    get_block_address,
    list_plane_offsets,
    prefetch_planes,
    threshold_sums,
    transpose_to_planes,
)
from keras_iris.utils.simd import WORDS_PER_VECTOR, compile_inline, compile_kernel, get_address, has_set_bit, popcount
from keras_iris.utils.system import get_cpu_count

BLOCKS_PER_TILE = 7  # An odd number spreads a block's planes over all cache sets.
CODES_PER_TILE = BLOCKS_PER_TILE * CODES_PER_BLOCK
PLANE_NANOSECONDS = 1.0  # the approximate cost of adding one plane
MEMORY_COST_IN_QUERIES = 4  # Reading the codes from memory takes about as long as this many queries.


class Scan(Index):
    """A linear scan, which compares each query with every code.

    Args:
        codes: uint8 (code_count, byte_count).
    """

    def __init__(self, codes: np.ndarray) -> None:
        super().__init__(codes)
        codes = np.asarray(codes)
        digit_count = max(5, (2 * self.bits).bit_length())
        # A block has a plane for each bit, an all-zero plane for padding, and the digits of each code's zero count.
        self._planes = allocate_planes(len(self), self.bits + 1 + digit_count, BLOCKS_PER_TILE)

        def fill_tiles(tiles: slice) -> None:
            words = convert_to_words(codes[tiles.start * CODES_PER_TILE : tiles.stop * CODES_PER_TILE])
            transpose_to_planes(words, self._planes[tiles], 0)
            transpose_to_planes(_count_zeros(words, self.bits), self._planes[tiles], self.bits + 1)

        run_tasks(fill_tiles, split_range(len(self._planes), get_cpu_count(), max_length=4), codes.size)

    def estimate_nanoseconds(self, query_count: int) -> float:
        """Estimate the time of a search.

        Args:
            query_count: the number of queries.

        Returns:
            The time on one core, in nanoseconds.
        """
        block_count = -(-len(self) // CODES_PER_BLOCK)
        return PLANE_NANOSECONDS * block_count * (self.bits / 2 + 64) * (query_count + MEMORY_COST_IN_QUERIES)

    def _find_hits(self, queries: np.ndarray, k: int, radius: int | np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        radii = np.full(len(queries), radius, np.int64)
        examined = np.full(len(queries), len(self))

        def scan_tiles(task: tuple[slice, slice]) -> np.ndarray:
            rows, tiles = task
            planes = self._planes[tiles]
            first_id = tiles.start * CODES_PER_TILE
            code_count = min(len(self) - first_id, len(planes) * CODES_PER_TILE)
            selections, popcounts, used_planes = _select_planes(queries[rows], planes.shape[1])
            offsets, starts = list_plane_offsets(selections, planes.strides[1])
            hits = _scan_blocks(planes, code_count, self.bits, offsets, starts, used_planes, popcounts, radii[rows], k)
            return hits + np.array([rows.start, 0, first_id]) if rows.start or first_id else hits

        nanoseconds = self.estimate_nanoseconds(len(queries))
        if nanoseconds < MIN_PARALLEL_NANOSECONDS and len(queries) <= MAX_QUERIES_PER_TASK:
            return scan_tiles((slice(0, None), slice(0, None))), examined
        thread_count = get_cpu_count()
        should_split_queries = len(queries) >= 16 * thread_count  # Otherwise the threads split the codes.
        query_slices = split_range(len(queries), thread_count if should_split_queries else 1, MAX_QUERIES_PER_TASK)
        tile_slices = split_range(len(self._planes), 1 if should_split_queries else thread_count)
        tasks = list(product(query_slices, tile_slices))
        return np.concatenate(run_tasks(scan_tiles, tasks, nanoseconds)), examined


@compile_kernel
def _count_zeros(words: np.ndarray, code_bits: int) -> np.ndarray:
    zero_counts = np.empty((len(words), 1), np.int64)
    for row in range(len(words)):
        zero_counts[row, 0] = code_bits
        for word in range(words.shape[1]):
            zero_counts[row, 0] -= popcount(words[row, word])
    return zero_counts


@compile_kernel
def _select_planes(queries: np.ndarray, plane_count: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Select the planes that each pair of consecutive queries must add.

    Returns:
        Three rows for each pair: the bits that are set in both queries, only in the first, and only in the second.
        Also each query's number of set bits, and the indices of the planes that any query reads.
    """
    code_bits = 8 * queries.shape[1]
    pair_count = -(-len(queries) // 2)
    selections = np.empty((pair_count * 3, code_bits), np.uint8)
    popcounts = np.zeros(len(queries), np.int64)
    is_used = np.zeros(plane_count, np.uint8)
    for first in range(0, len(queries), 2):
        second = min(first + 1, len(queries) - 1)
        row = first // 2 * 3
        first_popcount = 0
        second_popcount = 0
        for bit in range(code_bits):
            first_bit = queries[first, bit >> 3] >> (bit & 7) & 1
            second_bit = queries[second, bit >> 3] >> (bit & 7) & 1
            selections[row, bit] = first_bit & second_bit
            selections[row + 1, bit] = first_bit & ~second_bit
            selections[row + 2, bit] = second_bit & ~first_bit
            is_used[bit] |= first_bit | second_bit
            first_popcount = first_popcount + first_bit
            second_popcount = second_popcount + second_bit
        popcounts[first] = first_popcount
        popcounts[second] = second_popcount
    used_planes = np.empty(plane_count, np.int64)
    used_count = 0
    for plane in range(plane_count):
        used_planes[used_count] = plane
        used_count += is_used[plane] or plane >= code_bits
    return selections, popcounts, used_planes[:used_count]


@compile_kernel
def _scan_blocks(
    planes: np.ndarray,
    code_count: int,
    code_bits: int,
    offsets: np.ndarray,
    starts: np.ndarray,
    used_planes: np.ndarray,
    popcounts: np.ndarray,
    radii: np.ndarray,
    k: int,
) -> np.ndarray:
    """Return the hits of every query in `planes`, as rows of (query, distance, id)."""
    digit_count = planes.shape[1] - code_bits - 1
    block_count = -(-code_count // CODES_PER_BLOCK)
    pair_sums = np.empty((digit_count, WORDS_PER_VECTOR), np.int64)
    sums = np.empty((digit_count, WORDS_PER_VECTOR), np.int64)
    states = create_states(radii, code_bits)
    hits = np.empty((2 * CODES_PER_BLOCK, 3), np.int64)
    hit_count = 0
    min_scores = np.empty(len(radii), np.int64)  # the lowest score of a hit, for each query
    for query in range(len(radii)):
        min_scores[query] = code_bits + popcounts[query] - radii[query]
    block = 0
    query = 0
    while True:
        block, query = _find_next_hit_block(
            planes, block_count, offsets, starts, used_planes, min_scores, pair_sums, sums, block, query
        )
        if block == block_count:
            return filter_hits(hits, hit_count, states)
        hits = ensure_capacity(hits, hit_count + CODES_PER_BLOCK)
        max_score = code_bits + popcounts[query]
        first_id = block * CODES_PER_BLOCK
        lane = find_next_set_bit(threshold_sums(get_address(sums), digit_count, min_scores[query]), 0)
        while lane < min(CODES_PER_BLOCK, code_count - first_id):
            record_hit(hits, hit_count, states, k, query, max_score - extract_sum(sums, lane), first_id + lane)
            hit_count += 1
            # Ids ascend, so once there are k hits, a later code at the bound would lose the tie.
            min_scores[query] = max_score - states[query, BOUND] + (states[query, HIT_COUNT] >= k)
            lane = find_next_set_bit(threshold_sums(get_address(sums), digit_count, min_scores[query]), lane + 1)
        query += 1


@compile_inline
def _find_next_hit_block(
    planes: np.ndarray,
    block_count: int,
    offsets: np.ndarray,
    starts: np.ndarray,
    used_planes: np.ndarray,
    min_scores: np.ndarray,
    pair_sums: np.ndarray,
    sums: np.ndarray,
    block: int,
    query: int,
) -> tuple[int, int]:
    """Return the first (block, query) from the arguments on that has a hit, and leave its scores in `sums`."""
    digit_count = len(sums)
    stride = planes.strides[1]
    while block < block_count:
        block_address = get_block_address(planes, block)
        if not query and not block % BLOCKS_PER_TILE and block_count > BLOCKS_PER_TILE:
            prefetch_planes(planes, block // BLOCKS_PER_TILE, used_planes, get_address(sums))
        while query < len(min_scores):
            # Planes are added from the second digit on, which doubles them.
            pair_row = query // 2 * 3
            if query % 2 == 0:
                zero_counts_address = block_address + (planes.shape[1] - digit_count) * stride
                copy_planes(zero_counts_address, stride, get_address(pair_sums), digit_count)
                twos_address = get_address(pair_sums) + PLANE_BYTES
                add_planes(
                    block_address, offsets, starts[pair_row], starts[pair_row + 1], twos_address, digit_count - 1
                )
            copy_planes(get_address(pair_sums), PLANE_BYTES, get_address(sums), digit_count)
            query_row = pair_row + 1 + query % 2
            twos_address = get_address(sums) + PLANE_BYTES
            add_planes(block_address, offsets, starts[query_row], starts[query_row + 1], twos_address, digit_count - 1)
            if has_set_bit(threshold_sums(get_address(sums), digit_count, min_scores[query])):
                return block, query
            query += 1
        block += 1
        query = 0
    return block, query
