import numpy as np

from xpusim.kernels.matrix import scratch as module
from xpusim.kernels.matrix.scratch import scratch

SHAPE = (1 << 20,)


def test_memory_is_reused_only_when_no_view_of_it_is_left():
    first = scratch(SHAPE, np.int32)
    address, view = first.ctypes.data, first.reshape(2, -1)[1].view(np.uint8)
    del first
    second = scratch(SHAPE, np.int32)
    assert not np.shares_memory(view, second)
    del view
    assert scratch(SHAPE, np.int32).ctypes.data == address
    assert address % 64 == 0


def test_what_is_kept_is_bounded():
    held = [scratch((8 << 20,), np.uint8) for _ in range(20)]
    del held
    scratch(SHAPE, np.int32)
    assert sum(loan.block.size for loan in module._loans) <= (64 + 16) << 20
