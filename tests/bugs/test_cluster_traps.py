"""Mistakes that stop a kernel on the card. Cluster 1's core 2 makes each, after other cores have written."""

import numpy as np
import pytest

import xpusim
from tests.cluster.support import both_modes, source_line
from tests.support import kinds, ones
from xpusim import runtime, to_device
from xpusim.cluster import (
    GM2LM,
    GM2SM,
    LM2GM,
    SM2GM,
    atomicadd,
    cluster_id,
    core_id,
    device,
    kernel,
    local,
    mfence,
    reinterpret_cast,
    shared,
    sync_all,
    vload_lm_float32x16,
    vstore_lm_float32x16,
)


@device
def scratch(is_returned, other):
    own = local(4)
    return own if is_returned else other


@kernel(max_steps=50_000)
def copy(x, y, nothing, case, bug):
    tile, common = local(32), shared(32)
    me = cluster_id() * 4 + core_id()
    GM2LM(x, tile, 128)
    LM2GM(tile, y + me, 4)
    if me != 6:
        return
    GM2SM(x, common, 128)
    if case == 0:
        local(2048 - 32 + bug)
    if case == 1:
        shared(65536 - 32 + bug)
    if case == 2:
        local(1 - bug)
    if case == 3:
        GM2LM(x, tile, 4 - 4 * bug)
    if case == 4:
        LM2GM(tile, y + me, 4 - 8 * bug)
    if case == 5:
        GM2LM(x + 1 + bug, tile, 124)
    if case == 6:
        GM2LM(x - bug, tile, 4)
    if case == 7:
        GM2LM(x, tile + 1 + bug, 124)
    if case == 8:
        SM2GM(common, y + me + (bug << 62), 4)
    if case == 9:
        tile[31 + bug] = 0
    if case == 10:
        tile[0] = common[-bug]
    if case == 11:
        tile[0] = (x if bug else tile)[0]
    if case == 12:
        (y if bug else tile)[0] = 1
    if case == 13:
        GM2LM(tile if bug else x, x if bug else tile, 4)
    if case == 14:
        GM2LM(x, common if bug else tile, 4)
    if case == 15:
        atomicadd(tile if bug else common, 1)
    if case == 16:
        vload_lm_float32x16(tile + 16 - bug)
    if case == 17:
        reinterpret_cast(np.int32, reinterpret_cast(np.int8, tile) + 4 + bug)[0] = 1
    if case == 18:
        vstore_lm_float32x16(local(16 - bug), vload_lm_float32x16(tile))
    if case == 19:
        vload_lm_float32x16(tile + 16 + 16 * bug)
    if case == 20:
        GM2LM(nothing if bug else x, tile, 4)
    if case == 21:
        scratch(bug, tile)[0] = 1
    if case == 22:
        GM2LM(x, tile, 4 << 60 * bug)
    if case == 23:
        while bug:
            pass
    if case == 24:
        for _ in range(0, 4, 1 - bug):
            pass


TRAPS = [
    ("over-capacity", "local(2048", "local memory to 8196, and a core of r200 has 8192"),
    ("over-capacity", "shared(65536", "shared memory to 262148"),
    ("bad-size", "local(1 - bug)", "0 elements"),
    ("bad-size", "4 - 4 * bug", "GM2LM moves 0 bytes"),
    ("bad-size", "4 - 8 * bug", "LM2GM moves -4 bytes"),
    ("out-of-bounds", "x + 1 + bug", "of x, which has 128: 4 bytes past the end"),
    ("out-of-bounds", "x - bug", "before its start"),
    ("out-of-bounds", "tile + 1 + bug", "of tile, which has 128: 4 bytes past the end"),
    ("out-of-bounds", "bug << 62", "SM2GM writes 4 bytes"),
    ("out-of-bounds", "tile[31 + bug]", "writes tile[32], but tile has 32 elements"),
    ("out-of-bounds", "common[-bug]", "reads common[-1]"),
    ("address-space", "(x if bug else tile)[0]", "global memory only by DMA"),
    ("address-space", "(y if bug else tile)[0]", "writes y, which is in global memory"),
    ("address-space", "GM2LM(tile if bug", "(source, destination, bytes)"),
    ("address-space", "common if bug", "where it needs local memory"),
    ("address-space", "atomicadd", "where it needs shared memory"),
    ("misaligned", "tile + 16 - bug", "byte 60, which is no multiple of 64"),
    ("misaligned", "reinterpret_cast", "byte 5, which is no multiple of 4"),
    ("out-of-bounds", "local(16 - bug)", "4 bytes past the end"),
    ("out-of-bounds", "16 + 16 * bug", "from byte 128 of tile"),
    ("out-of-bounds", "nothing if bug", "null pointer"),
    ("use-after-free", "scratch(bug", "own, a local buffer whose function has returned"),
    ("out-of-bounds", "4 << 60 * bug", "past the end"),
    ("endless-kernel", "while bug", "after 50,000 steps"),
    ("endless-kernel", "range(0, 4, 1 - bug)", "step is 0"),
]


def launch_copy(case, bug):
    y = to_device(np.zeros(8, np.float32))
    assert copy[2, 4](ones(32), y, None, case, bug) is None
    return y


@both_modes
@pytest.mark.parametrize("case", range(len(TRAPS)), ids=[f"{kind}: {code}" for kind, code, _ in TRAPS])
def test_a_trap_and_its_clean_twin(plain, case):
    kind, code, phrase = TRAPS[case]
    with xpusim.simulate("r200", plain_kernels=plain) as sim:
        assert launch_copy(case, False).numpy().tolist() == [1] * 8
        assert sim.findings == []
        y = launch_copy(case, True)
        assert runtime.xpu_wait() == (-715 if kind == "endless-kernel" else -714)
        sim.reset_device()
        assert y.numpy().tolist() == [0] * 8
    (finding,) = sim.findings
    assert (finding.kind, finding.severity, finding.call, finding.file) == (kind, "error", "copy", __file__)
    assert code in source_line(finding)
    assert finding.message.startswith("cluster 1, core 2: ")
    assert phrase in finding.message


def test_both_modes_count_a_trapped_launch_alike():
    def work(plain, case):
        with xpusim.simulate("r200", plain_kernels=plain) as sim:
            launch_copy(case, True)
        return sim.launches[0].work

    assert [case for case in range(len(TRAPS)) if work(False, case) != work(True, case)] == []


@both_modes
@pytest.mark.parametrize("checks", ["warn", "off"])
def test_lenient_checks_pass_an_overrun_inside_the_page_but_no_other_trap(plain, checks):
    with xpusim.simulate("r200", plain_kernels=plain, checks=checks) as sim:
        assert launch_copy(5, True).numpy().tolist() == [1] * 8
        launch_copy(8, True)
        assert runtime.xpu_wait() == -714
    assert kinds(sim) == ["out-of-bounds"] * 2 * (checks == "warn")


@kernel
def doubled_window(x, y, start):
    tile = local(4)
    GM2LM(x + start, tile, 16)
    for i in range(4):
        tile[i] *= 2
    mfence()
    LM2GM(tile, y, 16)


@both_modes
@pytest.mark.parametrize("checks", ["strict", "warn"])
@pytest.mark.parametrize("start", [-17, -16, -4, -1, 0, 2, 3])
def test_a_read_around_a_global_buffer_is_one_finding_and_gives_nan(plain, checks, start):
    x = np.float32([1, 2, 3])
    goes_on = checks == "warn" and start >= -16
    with xpusim.simulate("r200", plain_kernels=plain, checks=checks) as sim:
        y = to_device(np.zeros(4, np.float32))
        doubled_window[1, 1](to_device(x), y, start)
        assert runtime.xpu_wait() == (0 if goes_on else -714)
        sim.reset_device()
        window = np.pad(x, 20, constant_values=np.nan)[20 + start :][:4]
        np.testing.assert_array_equal(y.numpy(), 2 * window if goes_on else 0)
    assert kinds(sim) == ["out-of-bounds"]


@kernel
def meet(x, y, barriers_differ, sizes_differ):
    is_odd_one = cluster_id() == 1 and core_id() == 2
    tile = local(1)
    shared(4 + (is_odd_one and sizes_differ))
    GM2LM(x, tile, 4)
    LM2GM(tile, y + cluster_id() * 4 + core_id(), 4)
    mfence()
    if is_odd_one and barriers_differ:
        sync_all()  # Alone.
    else:
        sync_all()


@both_modes
@pytest.mark.parametrize(
    ("bugs", "checks", "found", "code"),
    [
        ((False, False), "strict", [], 0),
        ((True, False), "strict", [("barrier-mismatch", "sync_all()  # Alone.")], -714),
        ((True, False), "warn", [("barrier-mismatch", "sync_all()  # Alone.")], 0),
        ((True, False), "off", [], 0),
        ((False, True), "strict", [("bad-size", "shared(4 + (is_odd_one and sizes_differ))")], -714),
    ],
)
def test_cores_that_disagree(plain, bugs, checks, found, code):
    with xpusim.simulate("r200", plain_kernels=plain, checks=checks) as sim:
        y = to_device(np.zeros(8, np.float32))
        meet[2, 4](ones(1), y, *bugs)
        assert runtime.xpu_wait() == code
        sim.reset_device()
        assert y.numpy().tolist() == [0 if code else 1] * 8
    assert [(finding.kind, source_line(finding)) for finding in sim.findings] == found
    assert all(finding.message.startswith("cluster 1, core 2: ") for finding in sim.findings)


@both_modes
def test_launches_between_a_trap_and_its_wait_write_nothing(plain):
    with xpusim.simulate("r200", plain_kernels=plain) as sim:
        x, y = ones(32), to_device(np.zeros(8, np.float32))
        copy[2, 4](x, y, None, 3, True)
        copy[2, 4](x, y, None, 3, False)
        assert runtime.xpu_wait() == -714
        with pytest.raises(xpusim.XpuError, match="until it is reset"):
            copy[2, 4](x, y, None, 3, False)
        sim.reset_device()
        assert not y.numpy().any()
