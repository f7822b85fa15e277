"""Batches of sequences of differing lengths, against NumPy on one sequence at a time."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import xpusim
from tests.api.test_movement import put
from tests.api.test_rearranging import SEEDS, holds
from tests.support import assert_close, download, kinds, malloc, normal, ok
from xpusim import xdnn

pytestmark = pytest.mark.filterwarnings("error")
LENGTHS = st.lists(st.integers(0, 5), min_size=1, max_size=5).filter(any)
DIMS = st.sampled_from([1, 3, 37])


def lod_of(lengths):
    return np.cumsum([0, *lengths])


def batch_of(rng, lengths, dim):
    """The sequences, and their rows on the device."""
    sequences = [normal(rng, length, dim) for length in lengths]
    return sequences, put(np.concatenate(sequences)) if any(lengths) else None


def softmax(x, axis):
    powers = np.exp(np.float64(x))
    return powers / powers.sum(axis, keepdims=True)


@given(SEEDS, LENGTHS, DIMS)
def test_unpad_reverse_and_expand(ctx, rng, lengths, dim):
    (sequences, x), lod = batch_of(rng, lengths, dim), lod_of(lengths)
    padded, y = normal(rng, len(lengths), 6, dim), malloc(4 * 75 * dim)
    ok(xdnn.sequence_unpad(ctx, put(padded), y, lod, 6, dim))
    holds(y, np.concatenate([rows[:length] for rows, length in zip(padded, lengths)]))
    ok(xdnn.sequence_reverse(ctx, x, y, lod, dim))
    holds(y, np.concatenate([rows[::-1] for rows in sequences]))
    repeats = rng.integers(0, 3, len(lengths)) + (np.arange(len(lengths)) == np.argmax(lengths))
    ok(xdnn.sequence_expand(ctx, x, y, lod, lod_of(repeats * lengths), lod_of(repeats), dim))
    holds(y, np.concatenate([np.tile(rows, (count, 1)) for rows, count in zip(sequences, repeats)]))


@given(SEEDS, LENGTHS, DIMS)
def test_sequence_concat(ctx, rng, lengths, dim):
    all_lengths = [rng.integers(0, 2, len(lengths)).tolist(), lengths, lengths[::-1]]
    batches, xs = zip(*(batch_of(rng, each, dim) for each in all_lengths))
    want = np.concatenate([rows for turn in zip(*batches) for rows in turn])
    y = malloc(want.nbytes)
    ok(xdnn.sequence_concat(ctx, xs, all_lengths, y, dim))
    holds(y, want)


@given(SEEDS, LENGTHS, DIMS)
def test_pools(ctx, rng, lengths, dim):
    (sequences, x), lod, shape = batch_of(rng, lengths, dim), lod_of(lengths), (len(lengths), dim)
    y, index = malloc(4 * len(lengths) * dim), malloc(4 * len(lengths) * dim)
    for name, pool in {
        "sum": lambda rows: rows.sum(0, np.float64),
        "max": lambda rows: rows.max(0),
        "first": lambda rows: rows[0],
        "last": lambda rows: rows[-1],
    }.items():
        ok(getattr(xdnn, f"sequence_{name}_pool")(ctx, x, y, lod, *shape, 0.5, *[index] * (name == "max")))
        holds(y, np.float32([pool(rows) if len(rows) else [0.5] * dim for rows in sequences]))
    holds(index, np.int32([start + rows.argmax(0) if len(rows) else [-1] * dim for start, rows in zip(lod, sequences)]))


def test_the_first_maximum_wins_and_nan_beats_every_number(ctx):
    x = np.float32([[1, 1, -np.inf], [2, np.nan, -np.inf], [2, 3, -np.inf], [0, np.nan, -np.inf]])
    y, index = malloc(12), malloc(12)
    ok(xdnn.sequence_max_pool(ctx, put(x), y, [0, 4], 1, 3, 0, index))
    holds(y, np.float32([2, np.nan, -np.inf]))
    holds(index, np.int32([1, 1, 0]))


@given(SEEDS, LENGTHS)
def test_topk_avg_pooling(ctx, rng, rows):
    columns, ks = rng.integers(0, 5, len(rows)) + (np.arange(len(rows)) == np.argmax(rows)), [1, 3, 4]
    images = [normal(rng, 2, *sides) for sides in zip(rows, columns)]
    lines = [line for image in images for row in image.swapaxes(0, 1) for line in row]
    want = np.array([[sum(sorted(line, reverse=True)[:k]) / k for k in ks] for line in lines])
    x, y = put(np.concatenate([image.ravel() for image in images])), malloc(4 * want.size)
    ok(xdnn.sequence_topk_avg_pooling(ctx, x, y, malloc(4), 2, lod_of(rows), lod_of(columns), ks))
    assert_close(download(y, want.shape), want)


@given(SEEDS, LENGTHS, st.integers(0, 2), st.integers(0, 1), st.booleans())
def test_sequence_softmax(ctx, rng, lengths, axis, beyond, in_place):
    lod = lod_of(lengths)
    values = np.moveaxis(normal(rng, lod[-1] + beyond, 2, 3), 0, axis)
    x = put(values)
    y = x if in_place else put(values)
    ok(xdnn.sequence_softmax(ctx, x, y, values.shape, axis, lod))
    *pieces, rest = np.split(values, lod[1:], axis)
    assert_close(download(y, values.shape), np.concatenate([*(softmax(each, axis) for each in pieces), rest], axis))


@given(SEEDS, LENGTHS, st.sampled_from([np.float32, np.int64, np.bool_]))
def test_masks(ctx, rng, lengths, dtype):
    mask, x = (
        np.array([[column < length for column in range(4)] for length in lengths]),
        normal(rng, 2, len(lengths), 3, 4),
    )
    y = malloc(x.nbytes)
    ok(xdnn.sequence_mask[np.int64, dtype](ctx, put(np.int64(lengths)), y, len(lengths), 4))
    holds(y, mask.astype(dtype))
    ok(xdnn.attention_padding_mask(ctx, put(x), put(np.int32(lengths)), y, 2 * len(lengths), 3, 4, len(lengths), -9))
    holds(y, np.where(mask[:, None], x, -9))


@given(SEEDS, st.integers(1, 3), DIMS)
def test_multi_embedding_fusion(ctx, rng, count, dim):
    tables = [normal(rng, rng.integers(1, 6), dim) for _ in range(count)]
    ids, scales = [rng.integers(0, len(table), 7) for table in tables], normal(rng, count)
    padding, y = rng.integers(-1, 2, count), malloc(28 * dim)
    ok(xdnn.multi_embedding_fusion(ctx, list(map(put, tables)), y, ids, list(map(len, tables)), dim, scales, padding))
    want = sum(s * table[i] * (i != pad)[:, None] for table, i, s, pad in zip(tables, ids, scales, padding))
    assert_close(download(y, want.shape), want)


@given(
    SEEDS, LENGTHS, st.booleans(), st.booleans(), st.booleans(), st.sampled_from([(np.float32, 1e-5), (np.int16, 1e-3)])
)
def test_fc_batched_vsl(ctx, rng, ms, x_trans, w_trans, need_softmax, arithmetic):
    ms, (tgemm, tolerance) = [*ms, 4], arithmetic
    ns, ks = ([*rng.integers(0, 6, len(ms) - 1), 5] for _ in range(2))
    xs, ws = ([normal(rng, *shape) for shape in zip(*sides)] for sides in ((ms, ks), (ks, ns)))
    products = [0.5 * np.float64(x) @ w for x, w in zip(xs, ws)]
    want = np.concatenate([(softmax(each, 1) if need_softmax else each).ravel() for each in products])
    x, w = (
        put(np.concatenate([each.ravel("F" if flag else "C") for each in side]))
        for side, flag in ((xs, x_trans), (ws, w_trans))
    )
    y = malloc(4 * want.size)
    ok(
        xdnn.fc_batched_vsl[float, float, float, int, tgemm](
            ctx, x, w, y, ms, ns, ks, x_trans, w_trans, 0.5, need_softmax
        )
    )
    assert_close(download(y, want.shape), want, tolerance)


def test_only_the_rows_that_are_needed_are_read_and_costed():
    with xpusim.simulate() as sim:
        ctx, x, y = xdnn.Context(), malloc(4 * 200 * 8), malloc(4 * 5 * 8)
        ok(xdnn.constant(ctx, x, 2 * 8, 1) or xdnn.constant(ctx, x + 4 * 100 * 8, 3 * 8, 1))
        ok(xdnn.sequence_unpad(ctx, x, y, [0, 2, 5], 100, 8) or xdnn.relu(ctx, y, y, 5 * 8))
        ok(xdnn.sequence_first_pool(ctx, x, y, [0, 100, 200], 2, 8, 0) or xdnn.relu(ctx, y, y, 2 * 8))
        ok(xdnn.multi_embedding_fusion(ctx, [x], y, [[101]], [200], 8, [1], [-1]))
        assert [launch.bytes for launch in sim.launches[2::2]] == [2 * 5 * 32, 2 * 2 * 32, 2 * 32]
        ok(xdnn.sequence_last_pool(ctx, x, y, [0, 100, 200], 2, 8, 0))
        assert not sim.findings and xdnn.relu(ctx, y, y, 8) == 1
        assert xdnn.multi_embedding_fusion(ctx, [x], y, [[200]], [200], 8, [1], [-1]) == 1
        assert kinds(sim) == ["uninitialized-read", "out-of-bounds"]


@pytest.mark.parametrize(
    ("name", "arguments", "words"),
    [
        ("sequence_unpad", ([0, 3], 2, 1), "a sequence has 3 rows"),
        ("sequence_reverse", ([0, 3, 2], 1), "never fall"),
        ("sequence_expand", ([0, 2], [0, 5], [0, 2], 1), "5 rows, for 2 copies of 2"),
        ("sequence_sum_pool", ([0, 2], 2, 1, 0), "describes 1 sequences"),
        ("sequence_softmax", ([6], 0, [0, 7]), "lod ends at 7"),
    ],
)
def test_refusals_name_their_cause(ctx, name, arguments, words):
    assert getattr(xdnn, name)(ctx, put(np.ones(6, np.float32)), malloc(64), *arguments) == xdnn.INVALID_PARAM
    assert words in xpusim.last_error()
