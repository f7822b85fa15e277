"""Races, missing fences and reads of what was never written, none of which traps on the card."""

import numpy as np
import pytest

import xpusim
from tests.cluster.support import both_modes, source_line
from tests.support import context_on, kinds, new_stream, ok, ones, order_by_event
from xpusim import empty, runtime, to_device, xdnn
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
    mfence_lm,
    mfence_sm,
    shared,
    svadd_float32x16,
    sync_all,
    vload_lm_float32x16,
    vstore_lm_float32x16,
)


@device
def barrier_unless(bug):
    if not bug:
        sync_all()


@device
def fence_unless(bug):
    if not bug:
        mfence()


def assert_finds(sim, kind, severity, mark, core, phrase):
    (finding,) = sim.findings
    assert (finding.kind, finding.severity, finding.file) == (kind, severity, __file__)
    assert source_line(finding).endswith(f"# {mark}")
    assert finding.message.startswith(f"cluster 1, core {core}: ")
    assert phrase in finding.message


@kernel
def between_cores(x, y, same_as_y, case, bug):
    tile, common, core = local(4), shared(4), core_id()
    GM2LM(x + 4 * (cluster_id() + core), tile, 16)  # Equal bytes would be only a warning.
    if core == 0:
        GM2SM(x, common, 16)
    if case == 0 and core == 0 and (bug or cluster_id() == 1):
        LM2GM(tile, y, 4)  # two clusters write
    sync_all()
    if cluster_id() == 0:
        return
    if core == 1:
        if case == 1 or case == 2 or case == 4:
            common[1] = 1
        if case == 3:
            tile[0] = common[1]
        if case == 5:
            atomicadd(common + 1, 1)
        if case == 6:
            GM2SM(x, common, 8)
        if case == 7 or case == 9:
            LM2GM(tile, y + 1, 8)
        if case == 8:
            GM2LM(y, tile, 8)
        if case == 10:
            LM2GM_ASYNC(tile, y, 4)
            fence_unless(bug)
        if case == 11:
            GM2SM_ASYNC(x, common, 4)
            fence_unless(bug)
    barrier_unless(bug and case < 10)
    mfence()
    if core == 2:
        if case == 1:
            tile[0] = common[1]  # read after write
        if case == 2:
            common[1] = 2  # write after write
        if case == 3:
            common[1] = 3  # write after read
        if case == 4:
            atomicadd(common + 1, 1)  # atomic after write
        if case == 5:
            tile[0] = common[1]  # read after atomic
        if case == 6:
            SM2GM(common + 1, y, 8)  # DMA after DMA
        if case == 7:
            LM2GM(tile, y + 2, 8)  # outputs overlap
        if case == 8:
            LM2GM(tile, y + 1, 4)  # input overwritten
        if case == 9:
            GM2LM(same_as_y, tile, 8)  # arguments alias
        if case == 10:
            GM2LM(y, tile, 4)  # barrier is no fence
        if case == 11:
            tile[0] = common[0]  # fence after the barrier


BETWEEN_CORES = [
    ("two clusters write", 0, "no barrier orders two clusters"),
    ("read after write", 2, "reads common[1] while cluster 1, core 1 writes it"),
    ("write after write", 2, "writes common[1] while cluster 1, core 1 writes it"),
    ("write after read", 2, "writes common[1] while cluster 1, core 1 reads it"),
    ("atomic after write", 2, "atomicadd updates common[1]"),
    ("read after atomic", 2, "core 1 updates it"),
    ("DMA after DMA", 2, "SM2GM reads common[1]"),
    ("outputs overlap", 2, "LM2GM writes y[2]"),
    ("input overwritten", 2, "LM2GM writes y[1] while cluster 1, core 1 reads it"),
    ("arguments alias", 2, "GM2LM reads same_as_y[1]"),
    ("barrier is no fence", 2, "a barrier is no fence"),
    ("fence after the barrier", 2, "a barrier is no fence"),
]


@both_modes
@pytest.mark.parametrize("case", range(len(BETWEEN_CORES)), ids=[row[0] for row in BETWEEN_CORES])
def test_a_race_between_cores_refuses_nothing(plain, case):
    with xpusim.simulate("r200", plain_kernels=plain) as sim:
        for bug in (False, True):
            assert sim.findings == []
            y = to_device(np.zeros(4, np.float32))
            between_cores[2, 4](to_device(np.arange(1, 21, dtype=np.float32)), y, y, case, bug)
            assert y.numpy().any() == (case not in (1, 2, 3, 4, 5, 11))
    assert_finds(sim, *(("race", "error") if case < 10 else ("missing-fence", "warning")), *BETWEEN_CORES[case])


@kernel
def within_a_core(x, y, unwritten, case, bug):
    tile, fresh, common = local(16), local(16), shared(4)
    GM2LM(x, tile, 16)
    LM2GM(tile, y + 4 * cluster_id() + core_id(), 4)
    if cluster_id() != 1 or core_id() != 2:
        return
    if case == 0:
        GM2LM_ASYNC(x, tile, 16)
        fence_unless(bug)
        fresh[0] = tile[1]  # target read early
    if case == 1:
        for i in range(2):
            tile[0] = i  # Paddle#44258
            mfence()
            LM2GM_ASYNC(tile, y + 8 + i, 4)
            fence_unless(bug)
    if case == 2:
        GM2LM_ASYNC(x, tile, 16)
        mfence_sm() if bug else mfence_lm()
        vload_lm_float32x16(tile)  # fence on the other memory
    if case == 3:
        GM2SM_ASYNC(x, common, 16)
        mfence_lm() if bug else mfence_sm()
        fresh[0] = common[0]  # shared target read early
    if case == 4:
        LM2GM_ASYNC(tile, y + 8, 4)
        fence_unless(bug)
        GM2LM(y + 8, fresh, 4)  # own output read early
    if case == 5:
        GM2LM_ASYNC(x, tile, 16)
        sync_all()
        fence_unless(bug)
        LM2GM(tile, y + 8, 4)  # target sent on early
    if case == 6:
        tile[1] = 2
        fence_unless(bug)
        LM2GM(tile, y + 8, 8)  # store then DMA
    if case == 7:
        fresh[0] = tile[1]
        fence_unless(bug)
        GM2LM(x, tile, 8)  # load then DMA
    if case == 8:
        fresh[0] = tile[3 + bug]  # unwritten local
    if case == 9:
        common[bug] = 0
        atomicadd(common, 1)  # unwritten shared
    if case == 10:
        GM2LM(unwritten if bug else x, fresh, 4)
        tile[0] = fresh[0]  # unwritten global
    if case == 11:
        vstore_lm_float32x16(fresh, svadd_float32x16(1, vload_lm_float32x16(tile)))
        mfence()
        LM2GM(fresh, y + 8, 16 + 4 * bug)  # spare lane sent


WITHIN_A_CORE = [
    ("race", "target read early", "reads tile[1] while the GM2LM_ASYNC at"),
    ("race", "Paddle#44258", "writes tile[0] while the LM2GM_ASYNC at"),
    ("race", "fence on the other memory", "is in flight"),
    ("race", "shared target read early", "reads common[0] while the GM2SM_ASYNC at"),
    ("race", "own output read early", "reads y[8] while the LM2GM_ASYNC at"),
    ("missing-fence", "target sent on early", "LM2GM reads tile[0] while the GM2LM_ASYNC at"),
    ("missing-fence", "store then DMA", "tile[1], which the core stored to"),
    ("missing-fence", "load then DMA", "tile[1], which the core loaded"),
    ("uninitialized-read", "unwritten local", "tile[4], which was never written"),
    ("uninitialized-read", "unwritten shared", "common[0], which was never written"),
    ("uninitialized-read", "unwritten global", "came by DMA from global memory"),
    ("uninitialized-read", "spare lane sent", "fresh[4]"),
]


@both_modes
@pytest.mark.parametrize("case", range(len(WITHIN_A_CORE)), ids=[row[1] for row in WITHIN_A_CORE])
def test_a_mistake_within_a_core(plain, case):
    kind, mark, phrase = WITHIN_A_CORE[case]
    with xpusim.simulate("r200", plain_kernels=plain) as sim:
        within_a_core[2, 4](ones(4), ones(16), empty(1), case, False)
        assert sim.findings == []
        y, is_refused = to_device(np.zeros(16, np.float32)), kind == "uninitialized-read"
        if is_refused:
            with pytest.raises(xpusim.XpuError, match="uninitialized-read"):
                within_a_core[2, 4](ones(4), y, empty(1), case, True)
        else:
            within_a_core[2, 4](ones(4), y, empty(1), case, True)
        ok(runtime.xpu_wait())
        assert y.numpy()[:8].tolist() == [0 if is_refused else 1] * 8
    assert_finds(sim, kind, "warning" if kind == "missing-fence" else "error", mark, 2, phrase)


@kernel
def move(x, y, count):
    tile = local(8)
    GM2LM(x, tile, 4 * count)
    LM2GM(tile, y, 4 * count)


@kernel
def read_then_fill(x, count):
    tile = local(8)
    if cluster_id() == 0:
        GM2LM(x, tile, 16)
        GM2LM(x, tile, 4)
    elif count > 4:
        GM2LM(x + 4, tile, 4)
        LM2GM(tile, x + 4, 4)


def test_a_launch_meets_no_access_of_the_one_before(sim):
    for count in (4, 8):
        read_then_fill[2, 1](ones(count), count)
    assert sim.findings == []


@both_modes
@pytest.mark.parametrize("bug", [True, False])
def test_a_copy_of_unwritten_bytes_is_unwritten(plain, bug):
    with xpusim.simulate("r200", plain_kernels=plain) as sim:
        x, y = empty(8), ones(8)
        move[1, 1](ones(4), x, 4)
        move[1, 1](x, y, 4 + bug)
        assert sim.findings == []
        assert xdnn.relu(xdnn.Context(), y, empty(8), 8) == bug
    assert kinds(sim) == ["uninitialized-read"] * bug


@both_modes
@pytest.mark.parametrize("kernel_first", [True, False])
@pytest.mark.parametrize("target", ["x", "y"])
@pytest.mark.parametrize("remedy", [None, "event", "other bytes"])
def test_a_kernel_races_with_another_stream(plain, kernel_first, target, remedy):
    with xpusim.simulate("r200", plain_kernels=plain) as sim, new_stream() as first, new_stream() as second:
        tensors = {"x": ones(8), "y": ones(8)}
        address = tensors[target].ptr + (16 if remedy == "other bytes" else 12)
        steps = [
            lambda stream: move[1, 1, stream](**tensors, count=4),
            lambda stream: ok(xdnn.memset(context_on(stream), address, 0, 4)),
        ]
        steps[not kernel_first](first)
        if remedy == "event":
            order_by_event(first, second)
        steps[kernel_first](second)
        ok(runtime.xpu_wait(first) or runtime.xpu_wait(second))
    found = [(finding.kind, finding.call) for finding in sim.findings]
    assert found == ([] if remedy else [("race", "memset" if kernel_first else "move")])
