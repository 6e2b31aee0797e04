"""Many templates in one array, and the distances between two such stacks on every core."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import product

import numpy as np

from keras_iris.cluster import map_on
from keras_iris.encoding.encoder import Encoder
from keras_iris.encoding.template import Template
from keras_iris.geometry import wrap_degrees
from keras_iris.machine import cores, share_out

LANES = 64  # bytes that the kernel counts at once; codes are padded to a multiple
PROBES = 4  # in one pass over the other stack: they fit the first cache together
INNER_RING_FRACTION = 3 / 8  # of a code's rings, from the pupil outwards
# The evidence required of the inner rings, relative to that of a match, is GAIN × overlay fraction ** EXPONENT.
INNER_AGREEMENT_GAIN = 3.6
INNER_AGREEMENT_EXPONENT = 0.6
TILE = 8192  # pairs in one thread's task, some 20 ms


@dataclass(frozen=True, eq=False)
class Stack:
    """`packed` is uint8 (count, 2, bytes), each template's code and mask; `redundancy` is float32 (count,).

    `roll_deg` is float64 (count,) and `overlay_fraction` is float32 (count,), each template's own.
    """

    encoder: Encoder
    packed: np.ndarray
    redundancy: np.ndarray
    roll_deg: np.ndarray
    overlay_fraction: np.ndarray

    @classmethod
    def empty(cls, encoder: Encoder, count: int) -> Stack:
        """Room for `count` templates. It takes no memory until it is filled."""
        size = -(-encoder.size // LANES) * LANES
        packed = np.zeros((count, 2, size), np.uint8)
        return cls(encoder, packed, np.ones(count, np.float32), np.zeros(count), np.zeros(count, np.float32))

    @classmethod
    def of(cls, templates: Sequence[Template], encoder: Encoder) -> Stack:
        """Raises `ValueError` unless `encoder` made every template."""
        stack = cls.empty(encoder, len(templates))
        for index, template in enumerate(templates):
            template.require(encoder)
            stack.packed[index, :, : encoder.size], stack.redundancy[index] = template.packed, template.redundancy
            stack.roll_deg[index] = template.roll_deg
            stack.overlay_fraction[index] = template.overlay_fraction
        return stack

    def __len__(self) -> int:
        return len(self.packed)

    def __getitem__(self, rows: slice | np.ndarray) -> Stack:
        arrays = self.packed, self.redundancy, self.roll_deg, self.overlay_fraction
        return Stack(self.encoder, *(np.ascontiguousarray(array[rows]) for array in arrays))


def distances(probes: Stack, others: Stack, *, corrected: bool = True) -> np.ndarray:
    """Float32 (probes, others). Uncorrected, it is the plain share of differing bits, or NaN if none is compared."""
    result = np.empty((len(probes), len(others)), np.float32)
    if result.size < 256:  # Starting threads would take longer.
        return serial_distances(probes, others, corrected=corrected)
    tile = min(TILE, -(-result.size // (2 * cores())))
    width = min(len(others), max(1, tile // min(len(probes), PROBES)))
    height = max(PROBES, tile // width)

    def fill(corner: tuple[int, int]) -> None:
        rows, columns = slice(corner[0], corner[0] + height), slice(corner[1], corner[1] + width)
        result[rows, columns] = serial_distances(probes[rows], others[columns], corrected=corrected)

    share_out(fill, list(product(range(0, len(probes), height), range(0, len(others), width))))
    return result


def serial_distances(probes: Stack, others: Stack, *, corrected: bool = True) -> np.ndarray:
    """`distances` on the calling thread alone."""
    return _scan(probes, others, corrected)[0]


def later_distances(stack: Stack, *, corrected: bool = True, scheduler: str | None = None) -> Iterator[np.ndarray]:
    """For each template in turn, its distances to those after it: SciPy's condensed form, a row at a time."""

    def block(start: int) -> np.ndarray:
        return serial_distances(stack[start : start + PROBES], stack[start + 1 :], corrected=corrected)

    for rows in map_on(scheduler, block, range(0, len(stack), PROBES)):
        yield from (row[index:] for index, row in enumerate(rows))


def alignments(probe: Stack, others: Stack) -> Iterator[tuple[float, float, int, int]]:
    """For each of `others`: its distance, its anticlockwise turn from the one probe in degrees, and the bits that
    differ and that were compared at that turn."""
    found, details = _scan(probe, others, corrected=True, detailed=True)
    degrees = -_turns(probe.encoder) * probe.encoder.degrees
    rolls_deg = (others.roll_deg - probe.roll_deg[0]).tolist()
    for distance, (turn, differing, compared), roll_deg in zip(
        found[0].tolist(), details[0].tolist(), rolls_deg, strict=True
    ):
        yield distance, wrap_degrees(float(degrees[turn]) + roll_deg), differing, compared


def _turns(encoder: Encoder) -> np.ndarray:
    """The shifts to try, in columns, the smallest first."""
    return np.array(sorted(range(-encoder.turns, encoder.turns + 1), key=abs))


@lru_cache(16)
def _build_inner_ring_mask(shape: tuple[int, int, int], byte_count: int) -> np.ndarray:
    """Return `byte_count` bytes of whole or partial columns, with the bits of the inner rings set."""
    filter_count, ring_count, _ = shape
    is_inner = np.arange(ring_count) < math.ceil(INNER_RING_FRACTION * ring_count)
    return np.resize(np.packbits(np.tile(is_inner, filter_count)), byte_count)


def _scan(probes: Stack, others: Stack, corrected: bool, detailed: bool = False) -> tuple[np.ndarray, np.ndarray]:
    from keras_iris.matching.kernel import scan  # imports Numba, which segmentation need not wait for

    encoder = probes.encoder
    if encoder.fingerprint != others.encoder.fingerprint:
        raise ValueError(f"templates of {encoder} cannot be compared with those of {others.encoder}")
    column = encoder.size // encoder.shape[2]
    reach = encoder.turns * column
    unrolled = probes.packed.take(np.arange(-reach, others.packed.shape[2] + reach) % encoder.size, axis=2)
    weights = [(x.redundancy**encoder.caution * np.float32(encoder.typical_bits)) ** -0.5 for x in (probes, others)]
    found = np.empty((len(probes), len(others)), np.float32)
    details = np.empty((*found.shape, 3) if detailed else (0, 0, 3), np.int32)
    inner_masks = unrolled[:, 1] & _build_inner_ring_mask(encoder.shape, unrolled.shape[2])
    gains = [INNER_AGREEMENT_GAIN * x.overlay_fraction**INNER_AGREEMENT_EXPONENT for x in (probes, others)]
    offsets = reach + column * _turns(encoder)
    scan(
        unrolled,
        weights[0],
        others.packed,
        weights[1],
        inner_masks,
        gains[0],
        gains[1],
        offsets,
        corrected,
        found,
        details,
    )
    return found, details
