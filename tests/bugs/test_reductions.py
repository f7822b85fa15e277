import numpy as np

from tests.bugs.twins import finds, returns
from tests.support import ones
from xpusim import empty, xdnn


@finds("out-of-bounds", "reduce_sum", "y")
def test_output_sized_for_the_other_axis(ctx, bug):
    returns(xdnn.reduce_sum(ctx, ones(8, 3), empty([3]), [8, 3], [1 if bug else 0]), bug)


@finds("overlap", "reduce_max", "y")
def test_reducing_in_place(ctx, bug):
    x = ones(8, 3)
    returns(xdnn.reduce_max(ctx, x, x if bug else empty([8]), [8, 3], [1]), bug)


@finds("out-of-bounds", "argmax", "y", "int64")
def test_argmax_writes_int64_by_default(ctx, bug):
    positions = empty([8], np.int32 if bug else np.int64)
    returns(xdnn.argmax(ctx, ones(8, 3), positions.ptr, [8, 3], 1), bug)


@finds("uninitialized-read", "batch_norm", "global_mean")
def test_running_statistics_taken_for_plain_outputs(ctx, bug):
    x, running_mean = ones(2, 3), empty([3]) if bug else ones(3)
    returns(xdnn.batch_norm(ctx, x, x, 2, 3, 1, 1, 1e-5, 0.9, *[None] * 4, running_mean, ones(3), True), bug)


@finds("out-of-bounds", "layer_norm", "mean")
def test_layer_statistics_sized_by_columns(ctx, bug):
    x = ones(8, 3)
    returns(xdnn.layer_norm(ctx, x, x, 8, 3, 1e-5, None, None, empty([3 if bug else 8]), None), bug)
