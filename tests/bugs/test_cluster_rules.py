"""Which verdict a doubtful kernel gets: equal writes, a missing barrier, fences, and global memory without a DMA."""

import numpy as np
import pytest

import xpusim
from tests.cluster.support import both_modes, source_line, verdicts
from tests.support import kinds, ok, ones
from xpusim import empty, runtime, to_device
from xpusim.cluster import (
    GM2LM,
    GM2LM_ASYNC,
    GM2SM,
    GM2SM_ASYNC,
    LM2GM,
    LM2GM_ASYNC,
    SM2GM,
    atomicadd,
    cluster_id,
    core_id,
    device,
    kernel,
    local,
    mfence,
    mfence_gm,
    mfence_lm_gm,
    mfence_lm_sm,
    mfence_sm_gm,
    shared,
    sync_all,
    vload_lm_float32x16,
    vload_sm_float32x16,
    vstore_lm_float32x16,
    vstore_sm_float32x16,
)

RACE, EQUAL, FENCE = ("race", "error"), ("race", "warning"), ("missing-fence", "warning")


@kernel
def write_one_place(x, y, case, differ):
    """Cores 0 and 2 write slot 3. If they `differ`, core 2's bytes are others."""
    tile, common, slot = local(16), shared(128), 7 if core_id() == 1 else 3
    source = x + (differ and core_id() == 2)
    GM2LM(source, tile, 64)
    if case == 0:
        common[slot] = tile[0]
    if case == 1:
        GM2SM(source, common + slot, 4)
    if case == 2:
        vstore_sm_float32x16(common + 16 * slot, vload_lm_float32x16(tile))
    if case == 3:
        LM2GM(tile, y + slot, 4)
    if case == 4:
        y[slot] = tile[0]
    if case == 5:  # Each reads back what it wrote.
        GM2SM(source, common + slot, 4)
        tile[0] = common[slot]


@both_modes
@pytest.mark.parametrize("case", range(6))
@pytest.mark.parametrize("differ", [False, True])
def test_equal_bytes_are_a_warning(plain, case, differ):
    with xpusim.simulate("p800", plain_kernels=plain) as sim:
        write_one_place[2, 3](to_device(np.arange(17, dtype=np.float32)), ones(8), case, differ)
    assert verdicts(sim) == [RACE if differ else EQUAL]
    assert ("the same bytes" in sim.findings[0].message) != differ


@kernel
def equal_but_wrong(case):
    common, tile = shared(1), local(1)
    common[0] = 5
    if case == 0 and core_id() == 1:
        common[0] = 6  # Core 0's 5 may land after it.
    if case == 1 and core_id() == 0:
        common[0] = 6
        tile[0] = common[0]  # It may see core 1's 5.
        common[0] = 5


@both_modes
@pytest.mark.parametrize("case", range(2))
def test_an_equal_write_hides_no_race(plain, case):
    with xpusim.simulate("r200", plain_kernels=plain) as sim:
        equal_but_wrong[1, 2](case)
    assert RACE in verdicts(sim)


@kernel
def mirror(y, scratch, case, bug):
    me, other = core_id(), 3 - core_id()
    common, tile, ids = shared(64), local(16), shared(4, np.int32)
    for i in range(16):
        tile[i] = common[16 * me + i] = ids[me] = me
    mfence()
    LM2GM(tile, scratch + me, 4)
    if not bug:
        sync_all()
    if case == 0:
        tile[0] = common[16 * other]
    if case == 1:
        vstore_lm_float32x16(tile, vload_sm_float32x16(common + 16 * other))
    if case == 2:
        GM2LM(scratch + other, tile, 4)
        tile[0] += 0
    if case == 3:
        SM2GM(common + 16 * other, y + me, 4)
        return
    if case == 4:  # Unwritten, the index is -1, and the core traps before the writer's turn.
        tile[0] = common[16 * ids[other]]
    mfence()
    LM2GM(tile, y + me, 4)


@both_modes
@pytest.mark.parametrize("checks", ["strict", "warn"])
@pytest.mark.parametrize("case", range(5))
def test_a_missing_barrier_is_a_race_though_the_reader_runs_first(plain, checks, case):
    with xpusim.simulate("r200", plain_kernels=plain, checks=checks) as sim:
        y = empty(4)
        mirror[1, 4](y, empty(4), case, False)
        assert (y.numpy().tolist(), sim.findings) == ([3, 2, 1, 0], [])
        mirror[1, 4](y, empty(4), case, True)
        assert runtime.xpu_wait() == (-714 if case == 4 else 0)
    assert set(kinds(sim)) == ({"race", "out-of-bounds"} if case == 4 else {"race"})


@kernel
def start_late(also_unwritten):
    common, tile = shared(2), local(1)
    if core_id() == 1:
        common[0] = 0
    else:
        atomicadd(common, 1)
        if also_unwritten:
            tile[0] = common[1]


@both_modes
@pytest.mark.parametrize("also_unwritten", [False, True])
def test_a_race_excuses_only_the_bytes_that_it_writes(plain, also_unwritten):
    with xpusim.simulate("r200", plain_kernels=plain, checks="warn") as sim:
        start_late[1, 2](also_unwritten)
    assert kinds(sim) == ["uninitialized-read"] * also_unwritten + ["race"]


def use_early(x, y, case, has_barrier, has_fence):
    tile, common = local(4), shared(4)
    GM2LM(x, tile, 16)
    if core_id() == 0:
        if case == 0:
            GM2LM_ASYNC(x, tile, 16)
        if case == 1:
            GM2SM_ASYNC(x, common, 16)
        if case == 2:
            LM2GM_ASYNC(tile, y, 16)
    if has_fence:
        mfence()
    if has_barrier:
        sync_all()
    if case == 0:
        tile[0] += 1
    if case == 1 and core_id() == 1:
        tile[0] = common[0]
    if case == 2 and core_id() == 1:
        GM2LM(y, tile, 16)
    if not has_fence and case == 3:
        tile[0] = 1
        LM2GM(tile, y + core_id(), 4)


AS_WRITTEN, FIXED = kernel(use_early), kernel(fix_mfence=True)(use_early)


@both_modes
@pytest.mark.parametrize(
    ("case", "has_barrier", "has_fence", "as_written", "fixed"),
    [
        *((case, True, True, [], []) for case in range(4)),
        *((case, True, False, [FENCE], []) for case in range(4)),
        (0, False, False, [RACE], []),
        (1, False, False, [RACE], [RACE]),
        (2, False, False, [RACE], [RACE]),
    ],
)
def test_an_async_target_after_a_barrier_or_a_fence(plain, case, has_barrier, has_fence, as_written, fixed):
    for launch, want in ((AS_WRITTEN, as_written), (FIXED, fixed)):
        with xpusim.simulate("r200", plain_kernels=plain) as sim:
            launch[1, 2](ones(4), ones(4), case, has_barrier, has_fence)
        assert verdicts(sim) == want
    assert not any("fence" in finding.message for finding in sim.findings)


@kernel
def fence_with(x, y, which):
    tile, common = local(1), shared(1)
    tile[0] = 1
    GM2SM_ASYNC(x, common, 4)
    if which == 0:
        mfence_gm()
    if which == 1:
        mfence_sm_gm()
    if which == 2:
        mfence_lm_gm()
    if which == 3:
        mfence_lm_sm()
    common[0] += 1
    LM2GM(tile, y, 4)


@both_modes
@pytest.mark.parametrize("which", range(4))
def test_only_a_fence_on_local_memory_ends_a_store_there(plain, which):
    with xpusim.simulate("r200", plain_kernels=plain) as sim:
        fence_with[1, 1](ones(1), ones(1), which)
    assert verdicts(sim) == [FENCE] * (which < 2)


@device
def element(x, index):
    return x[index]


@device
def doubled(x, index):
    return 2 * element(x, index)


@kernel
def index_global(x, y, offset, step):
    value = doubled(x, core_id())
    y[step * core_id()] = value + doubled(x, core_id() + offset)  # The second call.


@both_modes
def test_generation_3_indexes_global_memory_at_a_dmas_cost(plain):
    with xpusim.simulate("p800", plain_kernels=plain) as sim:
        y = empty(4, np.int16)
        index_global[1, 4](to_device(np.float32([1, 2, 3, 4, 5])), y, 1, 1)
        assert y.numpy().tolist() == [6, 10, 14, 18]
    slowest = sim.launches[0].work.cluster.slowest
    assert (sim.findings, slowest.dmas, slowest.dma_waits, slowest.dma_bytes) == ([], 3, 3, 10)


@both_modes
@pytest.mark.parametrize(
    ("profile", "checks", "offset", "step", "kind", "code", "written"),
    [
        ("r200", "strict", 0, 1, "address-space", -714, [1] * 4),
        ("k200", "strict", 0, 1, "address-space", -714, [1] * 4),
        ("p800", "strict", 1, 1, "out-of-bounds", -714, [1] * 4),
        ("p800", "warn", -1, 1, "out-of-bounds", -714, [1] * 4),
        ("p800", "warn", 0, 2, "out-of-bounds", 0, [0, 1, 4, 1]),
        ("p800", "strict", 0, 0, "race", 0, [12, 1, 1, 1]),
    ],
)
def test_a_mistake_in_indexing_global_memory(plain, profile, checks, offset, step, kind, code, written):
    with xpusim.simulate(profile, plain_kernels=plain, checks=checks) as sim:
        y = ones(4)
        index_global[1, 4](to_device(np.float32([0, 1, 2, 3])), y, offset, step)
        assert runtime.xpu_wait() == code
        sim.reset_device()
        assert y.numpy().tolist() == written
    assert kinds(sim) == [kind]


@both_modes
def test_an_unwritten_global_element_is_found_with_its_callers(plain):
    with xpusim.simulate("p800", plain_kernels=plain) as sim:
        x = empty(2)
        ok(runtime.xpu_memcpy(x.ptr, np.float32([1]), 4, runtime.XPU_HOST_TO_DEVICE))
        with pytest.raises(xpusim.XpuError, match=r"reads x\[1\], which was never written"):
            index_global[1, 1](x, empty(1), 1, 1)
    (finding,) = sim.findings
    assert source_line(finding) == "return x[index]"
    lines = [doubled.first_line + 2, index_global.__wrapped__.__code__.co_firstlineno + 3]
    assert finding.details[1:3] == tuple(f"it was called from {__file__}:{line}" for line in lines)


@device
def meet():
    sync_all()


@kernel(generation=3)
def for_generation_3():
    if cluster_id() == core_id():  # One barrier, whoever calls it.
        meet()
    else:
        meet()


@both_modes
def test_a_kernel_launches_only_on_its_generation(plain):
    with xpusim.simulate("p800", plain_kernels=plain) as sim:
        for_generation_3[1, 2]()
    assert (len(sim.launches), sim.findings) == (1, [])
    with xpusim.simulate("r200", plain_kernels=plain), pytest.raises(xpusim.InvalidArgument, match="such as p800"):
        for_generation_3[1, 2]()
    with pytest.raises(xpusim.InvalidArgument, match="must be 1, 2 or 3"):
        kernel(generation=4)(use_early)
