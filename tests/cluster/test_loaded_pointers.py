"""Pointers that a kernel finds in global memory."""

import numpy as np
import pytest

import xpusim
from tests.cluster.support import both_modes, source_line
from tests.support import context_on, kinds, new_stream, ok, ones, upload
from xpusim import empty, runtime, to_device, xdnn
from xpusim.cluster import GM2LM, LM2GM, core_id, global_ptr, kernel, local


@kernel
def follow(table, count, x):
    """Core 0 copies from `x` to each address in the table, and core 1 reads `x`."""
    address, tile = local(1, np.int64), local(1)
    GM2LM(x, tile, 4)
    for index in range(count if core_id() == 0 else 0):
        GM2LM(table + index, address, 8)
        LM2GM(tile, global_ptr(np.float32, address[0]), 4)


def write_to(addresses, x, stream=None):
    follow[1, 2, stream](to_device(np.int64(addresses)), len(addresses), x)


@both_modes
def test_writes_through_loaded_pointers_count_as_any_other(plain):
    with xpusim.simulate("r200", plain_kernels=plain) as sim:
        small, large, x = empty(2), empty(1 << 24), to_device(np.float32([7, 0]))
        write_to([small.ptr + 4, large.ptr + (1 << 25), small.ptr, x.ptr + 4], x)
        assert (small.numpy().tolist(), x.numpy().tolist()) == ([7, 7], [7, 7])
        ok(xdnn.relu(xdnn.Context(), large.ptr + (1 << 25), small, 1))
    assert sim.findings == []
    assert sim.launches[0].bytes == 4 * 8 + 2 * 4 + 4 * 4


def freed():
    address = upload([0])
    ok(runtime.xpu_free(address))
    return address


def on_the_other_device():
    ok(runtime.xpu_set_device(1))
    address = upload([0])
    ok(runtime.xpu_set_device(0))
    return address


def released_scratch():
    context = xdnn.Context()
    with xdnn.ctx_guard(context) as guard:
        return guard.alloc[np.float32](1)


BAD = {
    "freed": ("use-after-free", lambda y: freed()),
    "scratch": ("use-after-free", lambda y: released_scratch()),
    "host": ("host-pointer", lambda y: np.zeros(1).ctypes.data),
    "wild": ("host-pointer", lambda y: -1 << 40),
    "null": ("out-of-bounds", lambda y: 0),
    "past the end": ("out-of-bounds", lambda y: y.ptr + 4),
    "before the start": ("out-of-bounds", lambda y: y.ptr - 4),
    "other device": ("wrong-device", lambda y: on_the_other_device()),
}


@both_modes
@pytest.mark.parametrize("case", BAD)
def test_a_bad_pointer_traps_where_it_is_used(plain, case):
    kind, make = BAD[case]
    with xpusim.simulate("r200", device_count=2, plain_kernels=plain, suppress="leak") as sim:
        y = to_device(np.float32([5]))
        write_to([y.ptr, make(y)], ones(1))
        assert runtime.xpu_wait() == -714
        sim.reset_device()
        assert y.numpy() == 5
    (finding,) = sim.findings
    assert (finding.kind, "global_ptr" in source_line(finding)) == (kind, True)
    assert finding.message.startswith("cluster 0, core 0: ")


@both_modes
def test_a_loaded_pointer_races_with_an_argument_and_with_another_stream(plain):
    with xpusim.simulate("r200", plain_kernels=plain) as sim, new_stream() as first, new_stream() as second:
        x, y = ones(1), ones(1)
        write_to([x.ptr], x)
        write_to([y.ptr], ones(1), first)
        ok(xdnn.memset(context_on(second), y, 0, 4))
        ok(runtime.xpu_wait(first) or runtime.xpu_wait(second))
    assert [(finding.kind, finding.call) for finding in sim.findings] == [("race", "follow"), ("race", "memset")]


@pytest.mark.parametrize(("count", "found"), [(768, []), (769, ["over-capacity"])])
def test_the_most_allocations(sim, count, found):
    targets = [empty(1) for _ in range(count)]
    write_to([each.ptr for each in targets], ones(1))
    assert (kinds(sim), runtime.xpu_wait()) == (found, -714 * len(found))
