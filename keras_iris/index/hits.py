"""Compiled functions that collect search hits and maintain each query's distance bound.

`hits` is an int64 array (capacity, 3) whose rows are (query, distance, id). `states` is an int32 array with a row for
each query, and the columns below.
"""

import numpy as np

from keras_iris.utils.simd import compile_inline, compile_kernel

BOUND = 0  # the largest distance that can still be among the query's k nearest
HIT_COUNT = 1  # the number of its hits within that bound
HISTOGRAM = 2  # from this column on, the number of its hits at each distance


@compile_inline
def create_states(radii: np.ndarray, max_distance: int) -> np.ndarray:
    """Create the search state of each query.

    Args:
        radii: (query_count,), the initial distance bounds.
        max_distance: the largest distance that will be recorded.

    Returns:
        Int32 (query_count, HISTOGRAM + max_distance + 1).
    """
    states = np.zeros((len(radii), HISTOGRAM + max_distance + 1), np.int32)
    for query in range(len(radii)):
        states[query, BOUND] = radii[query]
    return states


@compile_inline
def ensure_capacity(hits: np.ndarray, row_count: int) -> np.ndarray:
    """Grow the array of hits if it is too short.

    Args:
        hits: int64 (capacity, 3).
        row_count: the required number of rows.

    Returns:
        `hits`, or a copy with twice `row_count` rows.
    """
    if row_count <= len(hits):
        return hits
    resized = np.empty((2 * row_count, hits.shape[1]), np.int64)
    source = hits.reshape(-1)
    target = resized.reshape(-1)
    for i in range(len(source)):
        target[i] = source[i]
    return resized


@compile_inline
def record_hit(hits: np.ndarray, row: int, states: np.ndarray, k: int, query: int, distance: int, code_id: int) -> None:
    """Write one hit, and lower the query's bound to the distance of its k-th nearest hit.

    Args:
        hits: int64 (capacity, 3), modified in place.
        row: the row of `hits` to write.
        states: the result of `create_states`, modified in place.
        k: the number of requested neighbours.
        query: the query's index.
        distance: the hit's distance, at most the query's bound.
        code_id: the hit's id.
    """
    hits[row, 0] = query
    hits[row, 1] = distance
    hits[row, 2] = code_id
    states[query, HISTOGRAM + distance] += 1
    states[query, HIT_COUNT] += 1
    while states[query, HIT_COUNT] - states[query, HISTOGRAM + states[query, BOUND]] >= k:
        states[query, HIT_COUNT] -= states[query, HISTOGRAM + states[query, BOUND]]
        states[query, BOUND] -= 1


@compile_inline
def filter_hits(hits: np.ndarray, hit_count: int, states: np.ndarray) -> np.ndarray:
    """Discard the hits that are beyond their query's final bound.

    Args:
        hits: int64 (capacity, 3), compacted in place.
        hit_count: the number of rows that have been written.
        states: the queries' states.

    Returns:
        A view of the remaining rows.
    """
    output_count = 0
    for row in range(hit_count):
        hits[output_count, 0] = hits[row, 0]
        hits[output_count, 1] = hits[row, 1]
        hits[output_count, 2] = hits[row, 2]
        output_count += hits[output_count, 1] <= states[hits[output_count, 0], BOUND]
    return hits[:output_count]


@compile_inline
def drop_excess_ties(hits: np.ndarray, start: int, stop: int, bound: int, k: int) -> int:
    """Discard one query's hits beyond its bound and, if there are many at the bound, those with the highest ids.

    Args:
        hits: int64 (capacity, 3), compacted in place.
        start: the query's first row.
        stop: the end of its rows.
        bound: its final distance bound.
        k: the number of requested neighbours.

    Returns:
        The new end of its rows.
    """
    # Bisect for the lowest id that leaves k hits. A small excess is harmless, and skips the bisection.
    high = 2**31
    low = 0 if stop - start > 2 * k + 32 else high
    while low < high:
        middle = (low + high) >> 1
        remaining_count = 0
        for row in range(start, stop):
            remaining_count += (hits[row, 1] < bound) | ((hits[row, 1] == bound) & (hits[row, 2] <= middle))
        if remaining_count >= k:
            high = middle
        else:
            low = middle + 1
    end = start
    for row in range(start, stop):
        hits[end, 1] = hits[row, 1]
        hits[end, 2] = hits[row, 2]
        end += (hits[end, 1] < bound) | ((hits[end, 1] == bound) & (hits[end, 2] <= low))
    return end


@compile_kernel
def select_nearest_hits(
    hits: np.ndarray, order: np.ndarray, query_count: int, k: int, radius: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Select each query's `k` nearest hits within `radius`.

    Args:
        hits: int64 (hit_count, 3).
        order: (hit_count,), the permutation that sorts `hits` by query, distance and id.
        query_count: the number of queries.
        k: the maximum number of neighbours of a query.
        radius: the maximum distance, inclusive.

    Returns:
        The `starts`, `distances` and `ids` of a `Found`.
    """
    starts = np.empty(query_count + 1, np.int64)
    distances = np.empty(len(hits), np.int32)
    ids = np.empty(len(hits), np.int64)
    starts[0] = 0
    output_count = 0
    position = 0
    for query in range(query_count):
        while position < len(order) and hits[order[position], 0] == query:
            distances[output_count] = hits[order[position], 1]
            ids[output_count] = hits[order[position], 2]
            output_count += distances[output_count] <= radius and output_count - starts[query] < k
            position += 1
        starts[query + 1] = output_count
    return starts, distances[:output_count], ids[:output_count]
