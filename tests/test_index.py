"""Every index against brute force."""

from concurrent.futures import ThreadPoolExecutor
from importlib.util import find_spec

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from keras_iris import index
from keras_iris.index import auto, base, multi_index, scan

NEEDS_FAISS = pytest.mark.skipif(not find_spec("faiss"), reason="needs faiss")
EXACT = ["auto", "scan", "mih", "optimized-mih", "ball-tree", pytest.param("faiss-flat", marks=NEEDS_FAISS)]
APPROXIMATE = [pytest.param(f"faiss-{name}", marks=NEEDS_FAISS) for name in ("ivf", "hnsw", "multihash")]


def hamming(queries, codes):
    return np.bitwise_count(queries[:, None] ^ codes).sum(axis=2, dtype=int)


def flipped(rng, codes, share):
    return codes ^ np.packbits(rng.random((len(codes), 8 * codes.shape[1])) < share, axis=1)


def uniform(rng, count, size=64):
    return rng.integers(0, 256, (count, size), np.uint8)


@st.composite
def problems(draw):
    """Codes around a few centres, so that many tie and some are equal; all-zero and all-one codes among them."""
    rng = np.random.default_rng(draw(st.integers(0, 1000)))
    size, count = draw(st.sampled_from([1, 3, 8, 13, 16, 64, 65])), draw(st.sampled_from([0, 1, 2, 40, 512, 513, 1300]))
    centres = uniform(rng, draw(st.sampled_from([2, 5, 300])), size)
    centres[0], centres[1] = 0, 255
    share = draw(st.sampled_from([0, 0.01, 0.1, 0.5]))
    codes, queries = (flipped(rng, centres[rng.integers(0, len(centres), n)], share) for n in (count, 6))
    return codes, np.concatenate([queries, centres[:2]])


def assert_equals_brute_force(built, codes, queries, k=None, radius=None):
    found, table = built.find(queries, k=k, radius=radius), hamming(queries, codes)
    for number, row in enumerate(table):
        ids = np.argsort(row, kind="stable")
        ids = ids[row[ids] <= (np.inf if radius is None else radius)][:k]
        part = slice(*found.starts[number : number + 2])
        assert found.ids[part].tolist() == ids.tolist()
        assert found.distances[part].tolist() == row[ids].tolist()
        assert len(ids) <= found.examined[number] <= len(codes)
    return found


@pytest.mark.parametrize("method", EXACT)
@given(problems(), st.sampled_from([1, 2, 7, 41, 2000]), st.sampled_from([0, 0.02, 0.2, 0.5, 1, 2]))
def test_an_exact_index_equals_brute_force(method, problem, k, share):
    built, radius = index.build(problem[0], method), round(share * 8 * problem[0].shape[1])
    assert built.exact
    for limits in {"k": k}, {"radius": radius}, {"k": k, "radius": radius}:
        assert_equals_brute_force(built, *problem, **limits)


@pytest.mark.parametrize("method", ["mih", "optimized-mih"])
@given(problems(), st.floats(0, 1), st.integers(0, 60))
def test_any_number_of_tables_is_exact(method, problem, share, radius):
    bits = 8 * problem[0].shape[1]
    built = index.build(problem[0], method, tables=max(-(-bits // 32), round(share**3 * bits)))
    assert_equals_brute_force(built, *problem, k=3)
    assert_equals_brute_force(built, *problem, radius=radius)


@given(problems(), st.sampled_from([1, 5]), st.sampled_from([0.01, 1, 30, 1000]))
def test_giving_up_and_sharing_out_change_nothing(problem, k, plane_time):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(auto, "FEW", 1)
        patch.setattr(scan, "PLANE_TIME", plane_time)
        for module in base, scan:
            patch.setattr(module, "WORTH_THREADS", 0)
        for module in multi_index, scan:
            patch.setattr(module, "QUERIES", 3)
        built, (codes, queries) = index.build(problem[0]), problem
        for some in queries, queries[:1]:
            assert_equals_brute_force(built, codes, some, k=k)
            assert_equals_brute_force(built, codes, some, radius=10 * k)


@pytest.mark.parametrize("method", EXACT + APPROXIMATE)
@pytest.mark.parametrize("count", [0, 3])
def test_missing_neighbours_are_padded_as_in_faiss(method, count):
    codes = uniform(np.random.default_rng(0), 3)
    distances, ids = index.build(codes[:count], method).search(codes, k=5)
    assert (distances.shape, distances.dtype, ids.shape, ids.dtype) == ((3, 5), np.int32, (3, 5), np.int64)
    assert (ids[:, count:] == -1).all() and (distances[ids < 0] == 2**31 - 1).all()
    assert ids[:count, 0].tolist() == list(range(count))
    assert index.build(codes, method).search(codes[:0], k=2)[1].shape == (0, 2)


def test_auto_probes_for_near_neighbours_and_scans_for_far_ones():
    rng = np.random.default_rng(1)
    codes = uniform(rng, 150_000)
    queries = np.concatenate([flipped(rng, codes[:4], 0.04), uniform(rng, 4)])
    built = index.build(codes)
    examined = assert_equals_brute_force(built, codes, queries, k=1).examined
    assert built.tables == 30  # 512 / log2(150,000)
    assert (examined[:4] < 1000).all() and (examined[4:] == len(codes)).all()


@pytest.mark.parametrize("radius", [0, 15, 16, 70, 135])
def test_mih_examines_just_the_codes_with_a_near_substring(radius):
    rng = np.random.default_rng(2)
    queries = uniform(rng, 5)
    codes = np.concatenate([flipped(rng, queries, share) for share in np.linspace(0, 0.5, 100)])
    parts = np.stack([hamming(queries[:, i : i + 4], codes[:, i : i + 4]) for i in range(0, 64, 4)], axis=2)
    tight = np.where(np.arange(16) <= radius % 16, radius // 16, radius // 16 - 1)
    for method, reach in ("mih", radius // 16), ("optimized-mih", tight):
        examined = index.build(codes, method).find(queries, radius=radius).examined
        assert examined.tolist() == (parts <= reach).any(axis=2).sum(axis=1).tolist()


def test_ties_are_dropped_as_the_search_goes():
    codes = np.zeros((5000, 8), np.uint8)
    hits, *_ = index.build(codes, "optimized-mih").probe(codes[:100], 2, 64, np.inf, np.inf)
    assert sorted(hits[:, 2]) == [0] * 100 + [1] * 100


def test_a_search_that_has_enough_stops_early():
    rng = np.random.default_rng(3)
    codes = uniform(rng, 2000)
    queries, hasty = flipped(rng, codes[:50], 0.28), index.build(codes, "optimized-mih", enough=180)
    found, exact = hasty.find(queries, radius=180), index.build(codes, "optimized-mih").find(queries, radius=180)
    assert not hasty.exact
    assert found.ids.tolist() == list(range(50))
    assert found.examined.sum() < exact.examined.sum() / 20


@pytest.mark.parametrize("method", APPROXIMATE)
def test_an_approximate_index_gives_true_distances_and_its_recall(method):
    rng = np.random.default_rng(4)
    codes = flipped(rng, uniform(rng, 60).repeat(50, axis=0), 0.04)
    queries, built = np.concatenate([flipped(rng, codes[::150], 0.02), uniform(rng, 20)]), index.build(codes, method)
    table = hamming(queries, codes)
    assert not built.exact
    for limits in {"k": 1}, {"radius": 20}:
        found, exact = built.find(queries, **limits), index.build(codes).find(queries, **limits)
        assert found.distances.tolist() == table[found.queries, found.ids].tolist()
        assert found.examined[:20].min() > 0 and found.examined.max() < len(codes) / 2
        right = (found.distances == table.min(axis=1)[found.queries]).sum()
        assert found.recall(exact) == (right / 40 if "k" in limits else len(found.ids) / len(exact.ids))
        assert found.recall(exact) >= 0.45


@pytest.mark.parametrize("method", EXACT)
def test_an_index_keeps_its_own_codes_and_serves_many_threads(method):
    rng = np.random.default_rng(5)
    codes = np.asfortranarray(uniform(rng, 600, 16))
    built, queries = index.build(codes, method), codes[::-1].copy()[::-1]
    codes[:] = 0
    with ThreadPoolExecutor(4) as pool:
        ids = list(pool.map(lambda start: built.search(queries[start : start + 50])[1], range(0, 600, 50)))
    assert np.concatenate(ids).ravel().tolist() == list(range(600))


CODES = np.zeros((4, 8), np.uint8)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: index.build(CODES.astype(bool)), "packbits"),
        (lambda: index.build(CODES[0]), r"\(count, bytes\)"),
        (lambda: index.build(CODES, "tree"), "ball-tree"),
        (lambda: index.build(CODES, "mih", tables=1), "at least 2"),
        (lambda: index.build(CODES, "mih", tables=65), "at most"),
        (lambda: index.build(CODES).search(CODES[:, :4]), "8 bytes"),
        (lambda: index.build(CODES).search(CODES, 0), "at least 1"),
        (lambda: index.build(CODES).find(CODES, radius=0.1), "whole number"),
        (lambda: index.build(CODES).find(CODES), "radius"),
        (lambda: index.build(CODES).search(CODES, True), "whole number"),
        (lambda: index.build(CODES, tables=4), "auto takes no options"),
        (lambda: index.build(CODES, "optimized-mih", table=4), "tables, enough"),
        (lambda: index.build(CODES).find(CODES, k=1).recall(index.build(CODES).find(CODES[:1], k=1)), "4 queries"),
        pytest.param(lambda: index.build(CODES, "faiss-multihash", tables=2, flips=9), "probes", marks=NEEDS_FAISS),
    ],
)
def test_a_bad_argument_is_named(call, message):
    with pytest.raises(ValueError, match=message):
        call()


def test_the_ball_tree_counts_the_centres_and_codes_that_it_reads():
    codes = np.repeat(np.array([[0] * 8, [255] * 8], np.uint8), 100, axis=0)  # two tight balls under the root
    tree = index.build(codes, "ball-tree", leaf_size=10)
    assert tree.find(np.array([[0] * 8, [15] * 8], np.uint8), radius=3).examined.tolist() == [103, 3]
