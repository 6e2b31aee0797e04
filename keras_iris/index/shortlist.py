"""The templates that are worth a full comparison, found from a sketch of their stored bits.

A sketch keeps the filters with long waves, at about three columns a wave. A probe is scored at about four turns a wave,
with its surest quarter of bits: those in the middle of long runs, which a turn by another column would not flip.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from keras_iris.encoding.encoder import Encoder
from keras_iris.index.base import run_tasks, spans
from keras_iris.index.planes import (
    BLOCK,
    PLANE,
    add_planes,
    block_at,
    empty_planes,
    fetch,
    keep_greater,
    plane_lists,
    transpose,
)
from keras_iris.jit import WORDS, address, compiled, filled, load, popcount, store
from keras_iris.machine import cores
from keras_iris.matching.stack import Stack

SHARE = 1 / 512  # of the templates make a shortlist,
FEWEST = 512  # or this many


class _Layout(NamedTuple):
    places: np.ndarray  # the bytes of a packed code that the sketch keeps
    filler: np.ndarray  # for masked bits: they alternate from column to column, and so agree with no wave
    turned: np.ndarray  # (turns, the sketch's bits): the bit of a probe that meets each
    reach: int  # the neighbours on each side that say how sure a probe's bit is
    used: int  # of a probe's bits, at each turn
    tie_breaks: np.ndarray


class Shortlist:
    """Sketches of up to `room` templates. One thread may call `update` while others search."""

    def __init__(self, encoder: Encoder, room: int) -> None:
        self._layout, self._count = _layout(encoder), 0
        self._bits = 8 * len(self._layout.places)
        self._planes, self._weights = empty_planes(room, self._bits + 1), np.empty(room, np.float32)

    def update(self, stack: Stack) -> None:
        """Sketch what has been appended to `stack` since the last call."""
        first = self._count // BLOCK

        def fill(blocks: slice) -> None:
            rows = slice((first + blocks.start) * BLOCK, min((first + blocks.stop) * BLOCK, len(stack)))
            sketches, shown = _sketches(stack.packed[rows], self._layout.places, self._layout.filler)
            transpose(sketches, self._planes[first + blocks.start :], 0)
            # A stranger's score has a deviation in proportion to this; see `template.redundancy_of`.
            self._weights[rows] = (np.maximum(shown, 1) * np.sqrt(stack.redundancy[rows])) ** -0.5

        if new := len(stack) - self._count:
            run_tasks(fill, spans(-(-len(stack) // BLOCK) - first, cores(), 16), new * self._bits)
            self._count = len(stack)

    def scores(self, probe: Stack, count: int) -> np.ndarray:
        """Float32, for the first `count` templates: the higher, the more like the one probe at its best turn."""
        return np.concatenate(self._scored(probe, count, lambda first, scores: scores))

    def candidates(self, probe: Stack, count: int, size: int | None = None) -> np.ndarray:
        """The places of the `size` most likely among the first `count` templates, in rising order."""
        if (wanted := size or max(FEWEST, round(SHARE * count))) >= count:
            return np.arange(count)

        def best(first: int, scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            places = np.argpartition(scores, -min(wanted, len(scores)))[-wanted:]
            return first + places, scores[places]

        places, scores = map(np.concatenate, zip(*self._scored(probe, count, best), strict=True))
        return np.sort(places[best(0, scores)[0]])

    def _scored[T](self, probe: Stack, count: int, then: Callable[[int, np.ndarray], T]) -> list[T]:
        """`then` of the first place and the scores of each core's part."""
        signs = _sure_signs(probe, self._layout)
        offsets, starts = plane_lists(np.stack([signs < 0, signs > 0], axis=1).reshape(-1, self._bits), PLANE)
        middle = int(np.count_nonzero(signs, axis=1).max()) // 2 + 1
        digits, biases = max(4, (2 * middle).bit_length()), middle + -signs.sum(axis=1, dtype=np.int64) // 2

        def part(blocks: slice) -> T:
            weights = self._weights[:count][blocks.start * BLOCK : blocks.stop * BLOCK]
            scores = _score(self._planes[blocks], offsets, starts, biases, digits, middle, weights)
            return then(blocks.start * BLOCK, scores)

        return run_tasks(part, spans(-(-count // BLOCK), cores()), count / BLOCK * starts[-1])


def _sure_signs(probe: Stack, layout: _Layout) -> np.ndarray:
    """(turns, the sketch's bits): the probe's surest bits as ±1, and the others as 0."""
    code, mask = np.unpackbits(probe.packed[0, :, : probe.encoder.size], axis=1, bitorder="little").view(np.int8)
    signs, offsets = (2 * code - mask).reshape(probe.encoder.shape[2], -1), range(-layout.reach, layout.reach + 1)
    smooth = sum((layout.reach + 1 - abs(k)) * np.roll(signs.astype(np.int32), k, axis=0) for k in offsets)
    turned = np.ravel(smooth * (signs != 0)).take(layout.turned)
    sureness = np.abs(turned) + layout.tie_breaks
    least = np.partition(sureness, -layout.used, axis=1)[:, -layout.used, None]
    return np.sign(turned) * (sureness >= least)


@lru_cache(16)
def _layout(encoder: Encoder) -> _Layout:
    filters, rings, columns = encoder.shape
    if encoder.network:  # The upright bar code, against each of the probe's.
        kept, stations, step, reach, share = np.ones(filters, bool), np.array([columns // 2]), 1, 0, 1.0
    elif encoder.refiner:  # Its waves are all short, and most of its bits are masked.
        kept, stations, step, reach, share = np.ones(filters, bool), np.arange(0, columns, 2), 3, 1, 0.15
    else:
        waves = np.array([one.wavelength for one in encoder.filters])
        kept = waves >= waves.max() / 2
        wave = float(waves[kept].min())
        stations = np.arange(0, columns, max(1, round(wave / 3.3)))
        step, reach, share = max(1, round(wave / 4.3)), round(wave / 6.5), 0.25
    within, column = np.flatnonzero(kept.repeat(rings).reshape(-1, 8).any(axis=1)), filters * rings // 8
    places = (stations[:, None] * column + within).ravel()
    filler = np.where(np.arange(len(stations)) % 2, 0x55, 0xAA).astype(np.uint8).repeat(len(within))
    turns = step * np.arange(-(encoder.turns // step), encoder.turns // step + 1)
    turned = ((places + column * turns[:, None])[..., None] % encoder.size * 8 + np.arange(8)).reshape(len(turns), -1)
    tie_breaks = (np.arange(turned.shape[1]) * (math.sqrt(5) - 1) / 2 % 1).astype(np.float32)  # spread evenly
    return _Layout(places, filler, turned, reach, round(share * turned.shape[1]), tie_breaks)


@compiled
def _sketches(packed: np.ndarray, places: np.ndarray, filler: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The sketches in int64 words, and how many of each one's bits are not masked."""
    sketches, shown = np.zeros((len(packed), -(-len(places) // 8) * 8), np.uint8), np.zeros(len(packed), np.int64)
    for row in range(len(packed)):
        total = 0
        for i in range(len(places)):
            code, mask = packed[row, 0, np.uintp(places[i])], packed[row, 1, np.uintp(places[i])]
            sketches[row, i] = code | (filler[i] & ~mask)
            total += popcount(mask)
        shown[row] = total
    return sketches.view(np.int64), shown


@compiled
def _score(
    planes: np.ndarray,
    offsets: np.ndarray,
    starts: np.ndarray,
    biases: np.ndarray,
    digits: int,
    middle: int,
    weights: np.ndarray,
) -> np.ndarray:
    """For each template, the most over the turns of: the bias + its ones under the probe's ones - those under zeros.

    `middle` is taken off, and the rest weighted. `starts` has the lists of each turn's zeros and ones.
    """
    scores = np.empty(len(weights), np.float32)
    sums, best, numbers = (
        np.empty((digits, WORDS), np.int64),
        np.empty((digits, WORDS), np.int64),
        np.empty(BLOCK, np.int32),
    )
    every = np.arange(planes.shape[1])
    for block in range(len(planes)):
        first = block_at(planes, block)
        fetch(planes, block, every, address(sums))
        best.fill(0)
        for turn in range(len(biases)):
            for digit in range(digits):  # ~(~bias + n) is bias - n.
                store(address(sums) + digit * PLANE, filled(not biases[turn] >> digit & 1))
            add_planes(first, offsets, starts[2 * turn], starts[2 * turn + 1], address(sums), digits)
            for where in range(address(sums), address(sums) + digits * PLANE, PLANE):
                store(where, load(where) ^ filled(True))
            add_planes(first, offsets, starts[2 * turn + 1], starts[2 * turn + 2], address(sums), digits)
            keep_greater(address(best), address(sums), digits)
        numbers.fill(0)
        halves = best.view(np.uint32)
        for digit in range(digits):
            for half in range(2 * WORDS):
                word, lanes = halves[digit, half], numbers[32 * half : 32 * half + 32]
                for lane in range(32):
                    lanes[lane] += (1 << digit) if word & np.uint32(1 << lane) else 0
        part, factors = scores[block * BLOCK : (block + 1) * BLOCK], weights[block * BLOCK : (block + 1) * BLOCK]
        for code in range(len(part)):
            part[code] = np.float32(numbers[code] - np.int32(middle)) * factors[code]
    return scores
