"""Nearest-neighbour search in binary codes by Hamming distance. docs/indexes.md compares the methods."""

import inspect
from collections.abc import Callable

import numpy as np

from keras_iris.index import faiss_indexes
from keras_iris.index.auto import Auto
from keras_iris.index.ball_tree import BallTree
from keras_iris.index.base import Found, Index
from keras_iris.index.multi_index import MultiIndex, OptimizedMultiIndex
from keras_iris.index.scan import Scan

__all__ = ["METHODS", "Found", "Index", "build"]

METHODS: dict[str, Callable[..., Index]] = {
    "auto": Auto,
    "scan": Scan,
    "mih": MultiIndex,
    "optimized-mih": OptimizedMultiIndex,
    "ball-tree": BallTree,
    "faiss-flat": faiss_indexes.Flat,
    "faiss-ivf": faiss_indexes.IVF,
    "faiss-hnsw": faiss_indexes.HNSW,
    "faiss-multihash": faiss_indexes.MultiHash,
}


def build(codes: np.ndarray, method: str = "auto", **options: int | None) -> Index:
    """Build an index for Hamming-distance search.

    Args:
        codes: uint8 (code_count, byte_count), as `np.packbits(bits, axis=1)` returns it, with 1 to 8,192 bytes a code.
            The index copies them. A code's id is its row index.
        method: a key of `METHODS`. "auto", "scan", "mih", "optimized-mih", "ball-tree" and "faiss-flat" are exact;
            "faiss-ivf", "faiss-hnsw" and "faiss-multihash" are approximate. "auto" chooses between multi-index
            hashing and a linear scan for each query.
        **options: the keyword arguments of the method's class: `tables` for "mih"; `tables` and `enough` for
            "optimized-mih"; `leaf_size` for "ball-tree"; `lists` and `probes` for "faiss-ivf"; `links` and `effort`
            for "faiss-hnsw"; `tables` and `flips` for "faiss-multihash".

    Returns:
        An immutable index, which any thread may search.

    Raises:
        ValueError: `codes` has the wrong type or shape, `method` or an option is invalid, or the method needs faiss
            and that is not installed.

    Example:
        >>> codes = np.array([[0b00000000], [0b00001111], [0b11111111]], np.uint8)
        >>> queries = np.array([[0b00000111]], np.uint8)
        >>> distances, ids = build(codes).search(queries, k=2)
        >>> distances.tolist(), ids.tolist()
        ([[1, 3]], [[1, 0]])
    """
    if method not in METHODS:
        raise ValueError(f"`method` must be one of {', '.join(METHODS)}. Received: method={method!r}")
    index_class = METHODS[method]
    if options:
        _, *option_names = inspect.signature(index_class).parameters
        if unknown_names := sorted(options.keys() - set(option_names)):
            expected = f"among {', '.join(option_names)}" if option_names else "empty"
            raise ValueError(
                f"`options` must be {expected} for method={method!r}. Received: {', '.join(unknown_names)}"
            )
    return index_class(codes, **options)
