import numpy as np
import pytest

import xpusim
from tests.reference import attention as reference
from tests.support import assert_close, max_pointer, normal, ok, ones
from xpusim import to_device, xdnn

HEADS, DIM, HIDDEN, LAYERS = 2, 6, 10, 2
SHAPES = [(3 * HEADS * DIM, HIDDEN), None, None, (HIDDEN, HEADS * DIM), (3 * HIDDEN, HIDDEN), (HIDDEN, 3 * HIDDEN)]


class Model:
    def __init__(self, rng):
        self.weights = [shape and normal(rng, *shape) / 4 for shape in SHAPES * LAYERS]
        self.biases = [shape and normal(rng, shape[0]) for shape in SHAPES * LAYERS]
        self.scales, self.shifts = normal(rng, 2, 2 * LAYERS, HIDDEN)
        self.tables = normal(rng, 2, 8, DIM)

    def encode(self, x, is_pre_norm, is_rotary, mask=0):
        """One sequence."""

        def dense(rows, index):
            return rows @ self.weights[index].T.astype(np.float64) + self.biases[index]

        def attend(rows, first):
            q, k, v = dense(rows, first).reshape(len(rows), 3, HEADS, DIM).transpose(1, 2, 0, 3)
            q, k = (reference.rotated(each, *self.tables) if is_rotary else each for each in (q, k))
            return dense(reference.attend(q, k, v, DIM**-0.5, mask).swapaxes(0, 1).reshape(len(rows), -1), first + 3)

        def feed(rows, first):
            return dense(np.maximum(dense(rows, first + 4), 0), first + 5)

        def norm(rows, index):
            standard = (rows - rows.mean(1, keepdims=True)) / np.sqrt(rows.var(1, keepdims=True) + 1e-5)
            return standard * self.scales[index] + self.shifts[index]

        for index, step in enumerate([attend, feed] * LAYERS):
            first = index // 2 * 6
            x = x + step(norm(x, index), first) if is_pre_norm else norm(x + step(x, first), index)
        return x

    def run(self, ctx, x, y, param, mask=None, is_quantised=False):
        weights, maxes = self.weights, []
        if is_quantised:
            axis = 1 if param.is_perchannel else None
            largest = [np.ones(1, np.float32) if w is None else np.abs(w).max(axis, keepdims=True) for w in weights]
            pairs = zip(weights, largest)
            weights = [each if each is None else np.rint(each / top * 32767).astype(np.int16) for each, top in pairs]
            maxes = [to_device(top) if param.is_perchannel else max_pointer(ctx, top.item()) for top in largest]
        weights, biases, scales, shifts, param.relative_pos = (
            [None if each is None else to_device(each) for each in arrays]
            for arrays in (weights, self.biases, self.scales, self.shifts, self.tables)
        )
        param.scale_of_hidden_units, param.do_fc_qkv_fusion, param.hidden_dim = 3, True, HIDDEN
        encoder = xdnn.transformer_encoder[(float, np.int16, np.int16) if is_quantised else (float,) * 3]
        return encoder(ctx, to_device(x), weights, y, [], maxes, biases, scales, shifts, param, mask)


@pytest.mark.parametrize("is_pre_norm, is_rotary", [(False, False), (True, True)])
@pytest.mark.parametrize("output", ["packed", "padded", "first"])
def test_sequences_that_lie_end_to_end(ctx, is_pre_norm, is_rotary, output):
    rng = np.random.default_rng(0)
    model, x = Model(rng), normal(rng, 10, HIDDEN)
    param = xdnn.QKVAttnParam([0, 3, 10], HEADS, DIM, is_pre_norm=is_pre_norm)
    param.relative_type = int(is_rotary)
    results = [model.encode(each, is_pre_norm, is_rotary) for each in (x[:3], x[3:])]
    want = np.concatenate(results)
    if output == "padded":
        param.pad_seqlen, want = 8, np.stack([np.pad(each, [(0, 8 - len(each)), (0, 0)]) for each in results])
    elif output == "first":
        param.last_slice_seq, want = 0, want[[0, 3]]
    y = ones(*want.shape)
    ok(model.run(ctx, x, y, param))
    assert_close(y.numpy(), want)


@pytest.mark.parametrize("is_quantised, tolerance", [(False, 1e-5), (True, 1e-3)])
def test_a_padded_batch_with_a_mask(sim, ctx, is_quantised, tolerance):
    rng = np.random.default_rng(0)
    model, x, mask, y = Model(rng), normal(rng, 2, 7, HIDDEN), normal(rng, 2, 1, 1, 7), ones(2, 7, HIDDEN)
    param = xdnn.QKVAttnParam(2, 7, HEADS, DIM, mask.shape)
    param.relative_type = 1
    ok(model.run(ctx, x, y, param, to_device(mask), is_quantised))
    assert_close(y.numpy(), np.stack([model.encode(rows, False, True, each) for rows, each in zip(x, mask)]), tolerance)
    assert len(sim.launches) == 8 * LAYERS + 2


def test_weights_with_a_max_for_each_output(ctx):
    rng = np.random.default_rng(0)
    model, x, y = Model(rng), normal(rng, 7, HIDDEN), ones(7, HIDDEN)
    ok(model.run(ctx, x, y, xdnn.QKVAttnParam([0, 7], HEADS, DIM, is_perchannel=True), is_quantised=True))
    assert_close(y.numpy(), model.encode(x, False, False), 1e-3)


def test_calibrated_maxima_of_the_scores_are_accepted(ctx):
    rng = np.random.default_rng(0)
    model, x, y = Model(rng), normal(rng, 7, HIDDEN), ones(7, HIDDEN)
    param = xdnn.QKVAttnParam([0, 7], HEADS, DIM)
    param.ptq_max_value = [9.0] * LAYERS
    ok(model.run(ctx, x, y, param, is_quantised=True))
    assert_close(y.numpy(), model.encode(x, False, False), 1e-3)


def test_a_refused_option_launches_nothing(sim, ctx):
    param = xdnn.QKVAttnParam([0, 3], HEADS, DIM, is_perchannel=True)
    rng = np.random.default_rng(0)
    assert Model(rng).run(ctx, normal(rng, 3, HIDDEN), ones(3, HIDDEN), param) == xdnn.NOT_IMPLEMENT
    assert "is_perchannel" in xpusim.last_error() and not sim.launches
