"""Any number of templates that score against a stranger as real ones do.

Random bits have no long waves, no masks in the usual places and no pattern of a camera's, so they never come near a
probe. These are spliced from arcs of real templates of one camera, and have all three.
"""

from collections.abc import Iterator, Sequence

import numpy as np

from keras_iris.matching.stack import Stack

ARCS = 2
JITTER = 4  # columns by which an arc is turned, either way


def look_alikes(cameras: Sequence[Stack], count: int, seed: int = 0, batch: int = 8192) -> Iterator[Stack]:
    """`count` templates in batches. Each camera has its share of the parents."""
    rng, encoder = np.random.default_rng(seed), cameras[0].encoder
    columns, sizes = encoder.shape[2], np.array([len(stack) for stack in cameras])
    parents = np.concatenate([stack.packed[:, :, : encoder.size] for stack in cameras])
    parents = parents.view(f"V{encoder.size // columns}")  # a column is one item
    redundancy = np.concatenate([stack.redundancy for stack in cameras])
    for start in range(0, count, batch):
        n = min(batch, count - start)
        camera = rng.choice(len(sizes), (n, 1), p=sizes / sizes.sum())
        chosen = (sizes.cumsum() - sizes)[camera] + rng.integers(0, sizes[camera], (n, ARCS))
        arcs = (np.arange(columns) + rng.integers(0, columns, (n, 1))) % columns * ARCS // columns
        turns = np.take_along_axis(rng.integers(-JITTER, JITTER + 1, (n, ARCS)), arcs, axis=1)
        source = np.take_along_axis(chosen, arcs, axis=1), (np.arange(columns) + turns) % columns
        packed = np.stack([parents[:, plane][source] for plane in (0, 1)], axis=1).view(np.uint8)
        yield Stack(
            encoder, packed, redundancy[chosen].mean(axis=1), np.zeros(len(packed)), np.zeros(len(packed), np.float32)
        )
