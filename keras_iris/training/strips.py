"""Batches of strips for POFNet: the paper's augmentation, and its random triplets."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import cv2
import numpy as np

TRIPLETS = 1000  # drawn for each batch
ROTATION = 8.5  # degrees, either way
ZOOM = 0.05  # along the radius, either way
DISTORTION = 0.3, 0.4  # the deviation of each knot, in rows and columns
KNOTS = 3, 8


def augmented(strip: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """A random rotation, zoom and distortion. The eye's rotation shifts the strip round, and nothing leaves it."""
    rows, columns, _ = strip.shape
    knots = rng.normal(0, DISTORTION, (*KNOTS, 2)).astype(np.float32)
    spare = columns // KNOTS[1]  # The first knots come again after the last.
    shifts = cv2.resize(np.concatenate([knots, knots[:, :1]], axis=1), (columns + spare, rows))[:, spare // 2 :]
    y, x = np.indices((rows, columns)) + shifts[:, :columns].transpose(2, 0, 1)
    x += rng.uniform(-ROTATION, ROTATION) * columns / 360
    y = np.clip((y - (rows - 1) / 2) * rng.uniform(1 - ZOOM, 1 + ZOOM) + (rows - 1) / 2, 0, rows - 1)
    maps = x.astype(np.float32), y.astype(np.float32)
    return cv2.remap(strip.astype(np.float32), *maps, cv2.INTER_LINEAR, borderMode=cv2.BORDER_WRAP)


def class_batches(
    strips: Sequence[np.ndarray], eyes: np.ndarray, size: int, rng: np.random.Generator
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Random strips and the numbers of their eyes, without end."""
    while True:
        chosen = rng.integers(0, len(strips), size)
        yield np.stack([augmented(strips[i], rng) for i in chosen]), eyes[chosen]


def triplet_batches(
    strips: Sequence[np.ndarray], eyes: np.ndarray, size: int, rng: np.random.Generator
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Two strips each of random eyes, and 1,000 triplets of them: (size, 1,000 / size, 2), a positive and a negative.

    An eye with one image is paired with another augmentation of it.
    """
    members = [np.flatnonzero(eyes == eye) for eye in np.unique(eyes)]
    while True:
        drawn = np.resize(rng.permutation(len(members)), size // 2)
        chosen = np.concatenate([np.resize(rng.permutation(members[eye]), 2) for eye in drawn])
        negatives = np.array([rng.choice(np.flatnonzero(eyes[chosen] != x), TRIPLETS // size) for x in eyes[chosen]])
        positives = np.broadcast_to(np.arange(size)[:, None] ^ 1, negatives.shape)
        yield np.stack([augmented(strips[i], rng) for i in chosen]), np.stack([positives, negatives], axis=2)
