import numpy as np

from tests.bugs.twins import finds, returns
from tests.support import ones
from xpusim import empty, xdnn


@finds("out-of-bounds", "broadcast_add_grad", "dx")
def test_broadcast_gradients_given_as_dx_then_dy(ctx, bug):
    dx, dy = empty([8, 3]), empty([3])
    gradients = (dx, dy) if bug else (dy, dx)
    returns(xdnn.broadcast_add_grad(ctx, None, None, None, ones(8, 3), *gradients, [8, 3], [3]), bug)


@finds("overlap", "cast", "y")
def test_narrowing_cast_in_place(ctx, bug):
    x = ones(8)
    returns(xdnn.cast[np.float32, np.float16](ctx, x, x.ptr if bug else empty([8], np.float16), 8), bug)


@finds("overlap", "broadcast_mul", "z")
def test_writing_over_the_operand_that_broadcasts(ctx, bug):
    x, y = ones(8, 3), ones(8, 3)
    returns(xdnn.broadcast_mul(ctx, x, y, y if bug else x, [8, 3], [3]), bug)
