import numpy as np

import xpusim
from tests.bugs.twins import finds, returns
from tests.support import ok, ones
from xpusim import xdnn


@finds("out-of-bounds", "max_pool2d", "y", "5x5")
def test_trailing_padding_too_large(ctx, bug):
    """Paddle#72618"""
    pad = [0, 2, 0, 2] if bug else [0, 1, 0, 1]
    returns(xdnn.max_pool2d(ctx, ones(4, 4), ones(4, 4), None, 1, 1, 4, 4, [2, 2], [1, 1], pad, True), bug)


@finds("out-of-bounds", "embedding", "ids", "ids[1] is 4")
def test_an_id_past_the_vocabulary(ctx, bug):
    ids = xpusim.to_device(np.int32([0, 4 if bug else 3]))
    returns(xdnn.embedding(ctx, ones(4, 2), ids, ones(2, 2), 4, 2, 2, -1), bug)


@finds("uninitialized-read", "relu", "x")
def test_unwritten_values_travel_with_a_move(ctx, bug):
    joined, piece = xpusim.empty(4), xpusim.empty(2)
    ok(xdnn.concat(ctx, [ones(2), xpusim.empty(2)], joined, [[2, 1], [2, 1]], 1))
    ok(xdnn.strided_slice(ctx, joined, piece, [4], [1 if bug else 0], [4], [2]))
    returns(xdnn.relu(ctx, piece, ones(2), 2), bug)


@finds("overlap", "transpose", "y")
def test_transposing_in_place(ctx, bug):
    x = ones(2, 2)
    ok(xdnn.copy(ctx, x, x, 4))
    returns(xdnn.transpose(ctx, x, x if bug else ones(2, 2), [2, 2], [1, 0]), bug)
