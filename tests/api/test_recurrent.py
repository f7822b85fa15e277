"""Recurrent layers, against float64 on one sequence at a time, and against PyTorch's LSTM."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import xpusim
from tests.api.test_movement import put
from tests.api.test_rearranging import SEEDS
from tests.api.test_sequences import LENGTHS, lod_of
from tests.support import download, malloc, normal, ok
from xpusim import xdnn
from xpusim.xdnn import Activation_t

pytestmark = pytest.mark.filterwarnings("error")
ARITHMETIC = st.sampled_from([(np.float32, 1e-5), (np.int16, 1e-3)])


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


class Gru:
    """One direction. With int16, its two matrices are quantised under maxima far apart, as Paddle-Lite does it."""

    def __init__(self, ctx, rng, lengths, width, tgemm, has_extras):
        self.lod, self.x = lod_of(lengths), normal(rng, sum(lengths), 3 * width)
        self.weights = normal(rng, width, 2 * width) / width, normal(rng, width, width) / width / 4
        self.initial, self.bias = normal(rng, len(lengths), width) * has_extras, normal(rng, 3 * width) * has_extras
        maxima = [np.abs(each).max() for each in self.weights]
        stored = [
            each if tgemm is np.float32 else np.rint(each / top * 32767) for each, top in zip(self.weights, maxima)
        ]
        self.y, self.y_max = malloc(self.x.nbytes // 3), malloc(4 * ctx.max_ptr_size())
        weight = put(np.concatenate([each.ravel() for each in stored]).astype(tgemm))
        self.data = put(self.x), put(self.initial) if has_extras else None, weight, self.y
        w_max = put(np.repeat(maxima, ctx.max_ptr_size()))
        self.extras = None, None, w_max, self.y_max, put(self.bias) if has_extras else None

    def check(self, tolerance, origin_mode, is_reverse, act=np.tanh):
        width = len(self.bias) // 3
        want = np.empty((len(self.x), width))
        for state, start, stop in zip(np.float64(self.initial), self.lod, self.lod[1:]):
            for row in range(start, stop)[:: -1 if is_reverse else 1]:
                x = self.x[row] + self.bias
                update, reset = sigmoid(x[: 2 * width] + state @ self.weights[0]).reshape(2, width)
                candidate = act(x[2 * width :] + (reset * state) @ self.weights[1])
                want[row] = state = state + (1 - update if origin_mode else update) * (candidate - state)
        got = download(self.y, want.shape)
        np.testing.assert_allclose(got, want, atol=tolerance)
        assert download(self.y_max, 1) == np.abs(got).max()


@given(SEEDS, LENGTHS, st.sampled_from([1, 5]), ARITHMETIC, st.booleans(), st.booleans(), st.booleans(), st.booleans())
def test_grus(ctx, rng, lengths, width, arithmetic, is_even, has_extras, origin_mode, is_reverse):
    (tgemm, tolerance), batch = arithmetic, len(lengths)
    lengths = [max(lengths)] * batch if is_even else lengths
    sizes = (batch, lengths[0], width) if is_even else (lod_of(lengths), width)
    types, options = (float, tgemm, float, tgemm), (Activation_t.TANH, Activation_t.SIGMOID, origin_mode)
    single, forward, backward = (Gru(ctx, rng, lengths, width, tgemm, has_extras) for _ in range(3))
    ok(xdnn.gru_core[types](ctx, *single.data, *sizes, *single.extras, *options, is_reverse))
    single.check(tolerance, origin_mode, is_reverse)

    data = [each for pair in zip(forward.data, backward.data) for each in pair]
    extras = [each for pair in zip(forward.extras, backward.extras) for each in pair]
    ok(xdnn.bigru_core[types](ctx, *data, *sizes, *extras, *options))
    forward.check(tolerance, origin_mode, False)
    backward.check(tolerance, origin_mode, True)

    unit = Gru(ctx, rng, [1] * batch, width, tgemm, has_extras)
    ok(xdnn.gru_unit[types](ctx, *unit.data, batch, width, *unit.extras, Activation_t.RELU, *options[1:]))
    unit.check(tolerance, origin_mode, False, lambda x: np.maximum(x, 0))


def test_a_gru_is_one_launch_that_reports_its_precision():
    with xpusim.simulate(precision=True) as sim:
        ctx = xdnn.Context()
        layer = Gru(ctx, np.random.default_rng(0), [9, 9], 16, np.float32, True)
        for tgemm in (np.int16, np.int8):
            ok(xdnn.gru_core[float, float, float, tgemm](ctx, *layer.data, 2, 9, 16, *layer.extras))
        coarse, fine = (loss.relative_error for loss in sim.precision)
        assert 0 < fine < 1e-4 < coarse < 1e-1 and len(sim.launches) == 2


def test_gru_refusals(ctx):
    layer, acts = Gru(ctx, np.random.default_rng(0), [2], 4, np.int16, False), (Activation_t.TANH, Activation_t.SIGMOID)
    gru = xdnn.gru_core[float, np.int16]
    assert gru(ctx, *layer.data, 1, 2, 4, *layer.extras, *acts, False, False, True) == xdnn.NOT_IMPLEMENT
    assert gru(ctx, *layer.data, 1, 2, 4, *[None] * 5) == 1 and "w_max must give its scale" in xpusim.last_error()
    assert gru(ctx, *layer.data, [0, 2, 1], 4, *layer.extras) == 1 and "never fall" in xpusim.last_error()


@given(SEEDS, ARITHMETIC, st.booleans(), st.booleans(), st.booleans())
def test_lstm_inference(ctx, rng, arithmetic, is_reverse, has_lengths, has_state):
    (tgemm, tolerance), (steps, batch, xdim, hdim) = arithmetic, rng.integers(1, 6, 4).tolist()
    torch.manual_seed(rng.integers(1000))
    layer = torch.nn.LSTM(xdim, hdim, bidirectional=True).requires_grad_(False)
    x, state = normal(rng, steps, batch, xdim), normal(rng, 2, 2, batch, hdim) * has_state
    lengths, side = rng.integers(1, steps + 1, batch) if has_lengths else np.full(batch, steps), int(is_reverse)
    packed = torch.nn.utils.rnn.pack_padded_sequence(torch.from_numpy(x), lengths, enforce_sorted=False)
    packed, last = layer(packed, tuple(torch.from_numpy(state)))
    outputs, _ = torch.nn.utils.rnn.pad_packed_sequence(packed, total_length=steps)
    wants = outputs.chunk(2, -1)[side], last[0][side], last[1][side]

    wx, wh, bx, bh = (put(each.numpy()) for each in layer.all_weights[side])
    initial = [put(each[side]) if has_state else None for each in state]
    results = [malloc(4 * steps * batch * hdim), *(each or malloc(4 * batch * hdim) for each in initial)]
    inputs = put(x), *initial, put(lengths) if has_lengths else None, wx, None, wh, None, bx, bh
    ok(xdnn.lstm_inference[tgemm](ctx, steps, batch, xdim, hdim, is_reverse, *inputs, *results))
    for result, want in zip(results, wants):
        np.testing.assert_allclose(download(result, want.shape), want.numpy(), atol=tolerance)
