"""Bit-sliced storage of binary codes, and bit-sliced arithmetic on 512 codes at once.

A plane is a 512-bit vector with one bit of each code of a block. Sums are stored likewise, with a plane for each binary
digit, the least significant first. Five logical operations then add a plane to all 512 sums (the Harley-Seal population
count), and planes that a query does not need are never read.
"""

import math
from typing import Any

import numpy as np

from keras_iris.utils.simd import (
    WORDS_PER_VECTOR,
    broadcast_bit,
    compile_inline,
    compile_kernel,
    extract_word,
    get_address,
    load_vector,
    popcount,
    store_vector,
)

CODES_PER_BLOCK = 64 * WORDS_PER_VECTOR
PLANE_BYTES = 8 * WORDS_PER_VECTOR
PLANES_PER_GROUP = 16  # that one iteration of `add_planes` adds


def allocate_planes(code_count: int, plane_count: int, blocks_per_tile: int = 1) -> np.ndarray:
    """Allocate zeroed planes, each of which is aligned to one cache line.

    Args:
        code_count: the number of codes to store.
        plane_count: the number of planes of each block.
        blocks_per_tile: the number of blocks whose planes are interleaved. Skipping a plane saves memory bandwidth
            only if it spans several consecutive cache lines.

    Returns:
        Int64 (tile_count, plane_count, blocks_per_tile, 8).
    """
    tile_count = -(-code_count // (CODES_PER_BLOCK * blocks_per_tile))
    shape = (tile_count, plane_count, blocks_per_tile, WORDS_PER_VECTOR)
    word_count = math.prod(shape)
    buffer = np.zeros(word_count + WORDS_PER_VECTOR, np.int64)
    aligned_start = -buffer.ctypes.data % PLANE_BYTES // 8
    return buffer[aligned_start : aligned_start + word_count].reshape(shape)


@compile_kernel
def list_plane_offsets(selections: np.ndarray, stride: int) -> tuple[np.ndarray, np.ndarray]:
    """Convert selections of planes to the lists of byte offsets that `add_planes` takes.

    Each list is padded to a multiple of `PLANES_PER_GROUP` with the plane after the last, which must be all zeros.

    Args:
        selections: (list_count, plane_count), 1 where a list includes a plane and 0 elsewhere.
        stride: the distance between a block's consecutive planes, in bytes.

    Returns:
        The uint32 offsets of all lists, concatenated; and int64 (list_count + 1,), where each list starts.
    """
    offsets = np.empty(selections.size + PLANES_PER_GROUP * len(selections), np.uint32)
    starts = np.zeros(len(selections) + 1, np.int64)
    end = 0
    for row in range(len(selections)):
        for plane in range(selections.shape[1]):
            offsets[end] = plane * stride
            end += selections[row, plane]
        while end % PLANES_PER_GROUP:
            offsets[end] = selections.shape[1] * stride
            end += 1
        starts[row + 1] = end
    return offsets, starts


@compile_inline
def get_block_address(planes: np.ndarray, block: int) -> int:
    """Locate a block in memory.

    Args:
        planes: the result of `allocate_planes`.
        block: the block's index.

    Returns:
        The address of its first plane.
    """
    return get_address(planes) + block // planes.shape[2] * planes.strides[0] + block % planes.shape[2] * PLANE_BYTES


@compile_inline
def prefetch_planes(planes: np.ndarray, tile: int, plane_indices: np.ndarray, sink_address: int) -> None:
    """Read planes of a tile sequentially, which loads them into the cache twice as fast as `add_planes` would.

    Args:
        planes: the result of `allocate_planes`.
        tile: the tile's index.
        plane_indices: the planes to read, in ascending order.
        sink_address: a plane to overwrite with a dummy result, without which the compiler would remove the reads.
    """
    accumulator = broadcast_bit(False)
    stride = planes.strides[1]
    for plane in plane_indices:
        start = get_address(planes) + tile * planes.strides[0] + plane * stride
        for plane_address in range(start, start + stride, PLANE_BYTES):
            accumulator = accumulator | load_vector(plane_address)
    store_vector(sink_address, accumulator)


@compile_kernel
def transpose_to_planes(rows: np.ndarray, planes: np.ndarray, first_plane: int) -> None:
    """Write bit i of word w of each row into plane `first_plane` + 64 w + i, if that plane exists.

    Args:
        rows: int64 (code_count, word_count).
        planes: the result of `allocate_planes`, modified in place.
        first_plane: the plane that receives the lowest bit.
    """
    bit_matrices = np.empty((64, WORDS_PER_VECTOR), np.int64)  # Each column is a 64 × 64 bit matrix.
    for block in range(-(-len(rows) // CODES_PER_BLOCK)):
        for word in range(rows.shape[1]):
            for lane in range(CODES_PER_BLOCK):
                row = block * CODES_PER_BLOCK + lane
                bit_matrices[lane & 63, lane >> 6] = rows[row, word] if row < len(rows) else 0
            width = 32
            low_mask = 0xFFFFFFFF
            while width:  # Swap the off-diagonal quadrants of successively smaller submatrices.
                for i in range(64):
                    if not i & width:
                        _swap_bits(bit_matrices[i], bit_matrices[i + width], width, low_mask)
                width >>= 1
                low_mask ^= low_mask << width
            for i in range(min(64, planes.shape[1] - first_plane - 64 * word)):
                plane = first_plane + 64 * word + i
                store_vector(
                    get_block_address(planes, block) + plane * planes.strides[1],
                    load_vector(get_address(bit_matrices[i])),
                )


@compile_inline
def _swap_bits(upper: np.ndarray, lower: np.ndarray, width: int, low_mask: int) -> None:
    for word in range(WORDS_PER_VECTOR):
        difference = ((upper[word] >> width) ^ lower[word]) & low_mask
        upper[word] ^= difference << width
        lower[word] ^= difference


@compile_inline
def add_planes(
    block_address: int, offsets: np.ndarray, start: int, stop: int, sums_address: int, digit_count: int
) -> None:
    """Add a list of planes to bit-sliced sums, modulo 2 ** digit_count.

    Args:
        block_address: the address of the block's first plane.
        offsets: the byte offsets from `list_plane_offsets`.
        start: the start of the list in `offsets`.
        stop: its end.
        sums_address: the address of the sums, which are modified in place.
        digit_count: the number of planes of the sums, at least 4.
    """
    ones = load_vector(sums_address)
    twos = load_vector(sums_address + PLANE_BYTES)
    fours = load_vector(sums_address + 2 * PLANE_BYTES)
    eights = load_vector(sums_address + 3 * PLANE_BYTES)
    for i in range(start, stop, PLANES_PER_GROUP):
        first_carry, ones, twos, fours = _add_eight_planes(block_address, offsets, i, ones, twos, fours)
        second_carry, ones, twos, fours = _add_eight_planes(block_address, offsets, i + 8, ones, twos, fours)
        carry, eights = _add_bits(eights, first_carry, second_carry)
        for digit_address in range(
            sums_address + 4 * PLANE_BYTES, sums_address + digit_count * PLANE_BYTES, PLANE_BYTES
        ):
            digit = load_vector(digit_address)
            store_vector(digit_address, digit ^ carry)
            carry = digit & carry
    store_vector(sums_address, ones)
    store_vector(sums_address + PLANE_BYTES, twos)
    store_vector(sums_address + 2 * PLANE_BYTES, fours)
    store_vector(sums_address + 3 * PLANE_BYTES, eights)


@compile_inline
def _add_bits(a: Any, b: Any, c: Any) -> tuple[Any, Any]:
    """A full adder on three planes. It returns (carry, sum)."""
    parity = b ^ c
    return (b & c) | (parity & a), parity ^ a


@compile_inline
def _add_four_planes(block_address: int, offsets: np.ndarray, i: int, ones: Any, twos: Any) -> tuple[Any, Any, Any]:
    a = offsets[np.uintp(i)]  # An unsigned index spares Numba the check for a negative one.
    b = offsets[np.uintp(i + 1)]
    c = offsets[np.uintp(i + 2)]
    d = offsets[np.uintp(i + 3)]
    first_carry, ones = _add_bits(ones, load_vector(block_address + a), load_vector(block_address + b))
    second_carry, ones = _add_bits(ones, load_vector(block_address + c), load_vector(block_address + d))
    carry, twos = _add_bits(twos, first_carry, second_carry)
    return carry, ones, twos


@compile_inline
def _add_eight_planes(
    block_address: int, offsets: np.ndarray, i: int, ones: Any, twos: Any, fours: Any
) -> tuple[Any, Any, Any, Any]:
    first_carry, ones, twos = _add_four_planes(block_address, offsets, i, ones, twos)
    second_carry, ones, twos = _add_four_planes(block_address, offsets, i + 4, ones, twos)
    carry, fours = _add_bits(fours, first_carry, second_carry)
    return carry, ones, twos, fours


@compile_inline
def threshold_sums(sums_address: int, digit_count: int, minimum: int) -> Any:
    """Compare bit-sliced sums with a constant.

    Args:
        sums_address: the address of the sums.
        digit_count: the number of their planes.
        minimum: the constant, from 0 to 2 ** digit_count - 1.

    Returns:
        A plane with a set bit for each sum that is at least `minimum`.
    """
    carry = broadcast_bit(True)  # The final carry of sum + ~minimum + 1 is the result.
    for digit in range(digit_count):
        carry, _ = _add_bits(
            carry, load_vector(sums_address + digit * PLANE_BYTES), broadcast_bit(not minimum >> digit & 1)
        )
    return carry


@compile_inline
def update_maxima(maxima_address: int, sums_address: int, digit_count: int) -> None:
    """Compute the elementwise maximum of two sets of bit-sliced numbers, in place.

    Args:
        maxima_address: the address of the first numbers, which receive the result.
        sums_address: the address of the second numbers.
        digit_count: the number of planes of each.
    """
    is_greater = broadcast_bit(False)
    for offset in range(0, digit_count * PLANE_BYTES, PLANE_BYTES):
        is_greater, _ = _add_bits(
            is_greater, load_vector(sums_address + offset), load_vector(maxima_address + offset) ^ broadcast_bit(True)
        )
    for offset in range(0, digit_count * PLANE_BYTES, PLANE_BYTES):
        digit = load_vector(maxima_address + offset)
        store_vector(maxima_address + offset, digit ^ (is_greater & (digit ^ load_vector(sums_address + offset))))


@compile_inline
def copy_planes(source_address: int, source_stride: int, target_address: int, plane_count: int) -> None:
    """Copy planes into contiguous memory.

    Args:
        source_address: the address of the first plane.
        source_stride: the distance between consecutive source planes, in bytes.
        target_address: the address of the first copy.
        plane_count: the number of planes.
    """
    for plane in range(plane_count):
        store_vector(target_address + plane * PLANE_BYTES, load_vector(source_address + plane * source_stride))


@compile_inline
def find_next_set_bit(plane: Any, start: int) -> int:
    """Find the first set bit of a plane from a position on.

    Args:
        plane: a 512-bit vector.
        start: the first position to consider.

    Returns:
        The bit's position, or `CODES_PER_BLOCK` if there is none.
    """
    for word in range(start >> 6, WORDS_PER_VECTOR):
        remaining_bits = extract_word(plane, word) & (-1 << max(start - 64 * word, 0))
        if remaining_bits:
            return 64 * word + popcount(~remaining_bits & (remaining_bits - 1))
    return CODES_PER_BLOCK


@compile_inline
def extract_sum(sums: np.ndarray, lane: int) -> int:
    """Read one code's number from bit-sliced sums.

    Args:
        sums: int64 (digit_count, 8).
        lane: the code's position in its block.

    Returns:
        The number.
    """
    total = 0
    for digit in range(len(sums)):
        total |= (sums[digit, lane >> 6] >> (lane & 63) & 1) << digit
    return total
