"""The masked Hamming distance over rotations: the one loop behind every comparison and search.

A code is stored angle by angle, with a whole number of bytes for each. Turning it is then an offset into a copy that
is laid out twice, which stays in the processor's first cache while the other codes stream past.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import intrinsic

from keras_iris.jit import compiled, inlined
from keras_iris.matching.stack import LANES

_RUN = 31 * LANES  # the most that byte-wide counters can take: 31 × 8 < 256


@intrinsic
def _count(_: Any, *arguments: Any) -> Any:
    """(differing, compared) bits in `size` bytes at four addresses: code and mask of one, then of the other.

    Numba has no vector types, so this spells out the loop for LLVM. Its byte-wise population count becomes VPOPCNTB on
    AVX-512, CNT on Arm and a table look-up in registers on AVX2.
    """

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        *addresses, size = cgutils.unpack_tuple(builder, values[0])
        vector, wide = ir.VectorType(ir.IntType(8), LANES), ir.VectorType(ir.IntType(32), LANES)

        def call(name: str, result: Any, value: Any) -> Any:
            declared = cgutils.get_or_insert_function(builder.module, ir.FunctionType(result, [value.type]), name)
            return builder.call(declared, [value])

        counters = [cgutils.alloca_once_value(builder, vector(None)) for _ in range(2)]
        with cgutils.for_range_slice(builder, size.type(0), size, size.type(LANES)) as (offset, _):
            pointers = (builder.inttoptr(builder.add(x, offset), vector.as_pointer()) for x in addresses)
            code, mask, other_code, other_mask = (builder.load(pointer, align=1) for pointer in pointers)
            compared = builder.and_(mask, other_mask)
            differing = builder.and_(builder.xor(code, other_code), compared)
            for counter, bits in zip(counters, (differing, compared), strict=True):
                builder.store(builder.add(builder.load(counter), call(f"llvm.ctpop.v{LANES}i8", vector, bits)), counter)
        totals = [
            call(f"llvm.vector.reduce.add.v{LANES}i32", wide.element, builder.zext(builder.load(counter), wide))
            for counter in counters
        ]
        return context.make_tuple(builder, signature.return_type, totals)

    return types.UniTuple(types.int32, 2)(types.StarArgTuple(arguments)), generate


@inlined
def _count_bits(code: int, mask: int, other: int, byte_count: int) -> tuple[int, int]:
    """Return the differing and the compared bits. The arguments are addresses; the other mask follows `other`."""
    differing = compared = 0
    for start in range(0, byte_count, _RUN):
        run_size = min(_RUN, byte_count - start)
        counts: Any = _count(code + start, mask + start, other + start, other + byte_count + start, run_size)
        differing += counts[0]
        compared += counts[1]
    return differing, compared


@compiled
def scan(
    probes: np.ndarray,
    probe_weights: np.ndarray,
    others: np.ndarray,
    other_weights: np.ndarray,
    inner_masks: np.ndarray,
    probe_gains: np.ndarray,
    other_gains: np.ndarray,
    offsets: np.ndarray,
    corrected: bool,
    distances: np.ndarray,
    details: np.ndarray,
) -> None:
    """Fill `distances[p, o]` for the turn whose share h of differing bits is the most deviations under a half.

    With s = √(compared × both weights), the distance is 0.5 - (0.5 - h) × s. For s over 1 that could fall below 0, so
    there it is 0.5 × (2h)ˢ, which has the same slope at 0.5.

    Two captures of one eye agree everywhere, but two eyes under one printed lens or reflection agree only where it is.
    So the distance is at least 0.5 - (0.5 - h) × s / √(both gains), with h and s of the inner rings alone.

    Args:
        probes: uint8 (P, 2, at least n + the largest offset): each code and its mask, repeated.
        others: uint8 (O, 2, n), contiguous like `probes`, with n a multiple of `LANES`. The padding's mask is 0.
        inner_masks: uint8 (P, as many bytes as `probes`): each probe's mask, restricted to the inner rings.
        probe_gains, other_gains: float32 (P,) and (O,). Where one is 0, the inner rings are not checked.
        offsets: where each turn starts in a probe, in bytes. The first wins a tie.
        corrected: if false, the distance is the least differing / compared instead, or NaN if nothing is compared.
        details: int32 (P, O, 3) for the best turn's index, differing bits and compared bits; or empty.
    """
    size, probe_size = others.shape[2], probes.shape[2]
    for o in range(len(others)):
        other = np.intp(others.ctypes.data) + 2 * o * size
        for p in range(len(probes)):
            probe = np.intp(probes.ctypes.data) + 2 * p * probe_size
            best, found = -math.inf, (0, 0, 0)
            for turn in range(len(offsets)):
                code = probe + offsets[turn]
                differing, compared = _count_bits(code, code + probe_size, other, size)
                lead = compared - 2 * differing
                # Corrected, it is the signed square of lead / √compared. Uncorrected, 0 / 0 is NaN, which never wins.
                evidence = lead * abs(lead) / max(compared, 1) if corrected else lead / compared
                if evidence > best:
                    best, found = evidence, (turn, differing, compared)
            plain, scale = found[1] / found[2], math.sqrt(found[2] * np.float64(probe_weights[p]) * other_weights[o])
            if not corrected:
                distances[p, o] = plain
            elif scale > 1:
                distances[p, o] = 0.5 * (2 * min(plain, 0.5)) ** scale
            else:
                distances[p, o] = 0.5 - (0.5 - min(plain, 0.5)) * scale if found[2] else 0.5
            gain = np.float64(probe_gains[p]) * other_gains[o]
            if corrected and gain > 0:
                offset = offsets[found[0]]
                inner_mask = np.intp(inner_masks.ctypes.data) + p * probe_size + offset
                differing, compared = _count_bits(probe + offset, inner_mask, other, size)
                weight = np.float64(probe_weights[p]) * other_weights[o] / gain
                margin = max(compared / 2 - differing, 0) * math.sqrt(weight / max(compared, 1))
                distances[p, o] = max(distances[p, o], 0.5 - margin)
            if details.size:
                details[p, o, 0], details[p, o, 1], details[p, o, 2] = found
