"""Cores that work together through groups, the lock and atomics."""

import numpy as np
import pytest

import xpusim
from tests.cluster.support import both_modes, run, verdicts
from tests.support import kinds
from xpusim import empty, runtime, to_device
from xpusim.cluster import (
    GM2GSM,
    GM2LM,
    GM2SM,
    GSM2GM,
    LM2GM,
    SM2GM,
    REG2SM_atomic,
    SM2REG_atomic,
    amoadd,
    amomax,
    atomicadd,
    atomicand,
    atomiccas,
    atomicdec,
    atomicexch,
    atomicinc,
    atomicor,
    atomicxor,
    cluster_id,
    core_id,
    group_shared,
    kernel,
    local,
    mfence,
    shared,
    sync_all,
    sync_group,
    sync_local,
    ticket_lock_mix,
    ticket_unlock_mix,
)


@kernel
def through_groups(x, y, bug):
    """The first core of a group fills its buffer, and the second adds 1 and sends it on."""
    tile, start = group_shared(16 + (bug == 1) * 8177), 16 * (16 * cluster_id() + core_id() % 16)
    if core_id() < 16 and (bug != 2 or core_id() != 5):
        GM2GSM(x + start, tile, 64)
    if bug == 3 and core_id() == 21:
        sync_local()  # Alone.
    elif bug != 4:
        sync_local()
    if core_id() >= 16:
        for i in range(16):
            tile[i] += 1
        mfence()
        (GSM2GM(tile, y + start, 64) if bug != 5 else SM2GM(tile, y + start, 64))


@both_modes
@pytest.mark.parametrize(
    ("bug", "kind", "phrase"),
    [
        (1, "over-capacity", "group memory to 32772, and a group of r200 has 32768"),
        (2, "uninitialized-read", "core 21: it reads tile[0]"),
        (3, "barrier-mismatch", "while core 5 waits"),
        (4, "race", "put a sync_local() between them"),
        (5, "address-space", "in group memory, where it needs shared memory"),
    ],
)
def test_each_group_has_its_own_memory(plain, bug, kind, phrase):
    x = np.arange(512, dtype=np.float32)
    assert (run(plain, through_groups[2, 32], x, np.zeros_like(x), 0)[1] == x + 1).all()
    with xpusim.simulate("r200", plain_kernels=plain, checks="warn") as sim:
        through_groups[2, 32](to_device(x), empty(512), bug)
    assert set(kinds(sim)) == {kind}
    assert phrase in sim.findings[0].message


@kernel
def relay(y, first, second):
    """Core 2's value reaches core 0 only through barriers that lead there."""
    common = shared(1)
    if core_id() == 2:
        common[0] = 7
    sync_group(first)
    sync_group(second)
    if core_id() == 0:
        SM2GM(common, y + cluster_id(), 4)
    sync_all()


@both_modes
@pytest.mark.parametrize(
    ("first", "second", "found"),
    [(0b101, 0, []), (0b110, 0b011, []), (-1, 0, []), (0b011, 0b110, ["race"]), (0b001, 0b100, ["race"])],
)
def test_group_barriers_order_only_along_a_chain(plain, first, second, found):
    with xpusim.simulate("r200", plain_kernels=plain) as sim:
        y = empty(2)
        relay[2, 3](y, first, second)
        assert found or y.numpy().tolist() == [7, 7]
    assert kinds(sim) == found


def test_the_profile_gives_the_groups(tmp_path):
    (tmp_path / "one.toml").write_text('base = "r200"\nclusters.groups = 1')
    with xpusim.simulate(tmp_path / "one.toml") as sim:
        relay[1, 3](empty(1), 1, 0)
    assert sim.findings == []


@kernel
def total(y, case, bug):
    common, is_wrong = shared(1), bug and core_id() == 2
    if core_id() == 0:
        common[0] = 0
    sync_all()
    if case == 0:  # The lock, beside atomics and a linked load.
        if not is_wrong:
            ticket_lock_mix()
        common[0] += 1
        if not is_wrong:
            ticket_unlock_mix()
        atomicadd(common, 1)
        while REG2SM_atomic(common, SM2REG_atomic(common) + 1):
            pass
    if case == 1:  # Each holds the lock across a pause, so the others have to wait.
        ticket_lock_mix()
        old = common[0]
        if is_wrong:
            sync_all()
        sync_local()
        common[0] = old + 3
        ticket_unlock_mix()
    if case == 2:
        ticket_lock_mix()
        common[0] += 3
        if is_wrong:
            return
        ticket_unlock_mix()
    if case == 3:
        atomicadd(common, 3)
        if is_wrong:
            ticket_unlock_mix()
    if case == 4:  # A barrier breaks the link.
        old = SM2REG_atomic(common)
        sync_all()
        while REG2SM_atomic(common, old + 3):
            old = common[0] if is_wrong else SM2REG_atomic(common)
            SM2REG_atomic(common)
    sync_all()
    if core_id() == 0:
        SM2GM(common, y + cluster_id(), 4)


@both_modes
@pytest.mark.parametrize(
    ("case", "kind", "phrase", "code"),
    [
        (0, "race", "core 2: it reads common[0]", 0),
        (1, "endless-kernel", "core 2 holds that and waits at", -715),
        (2, "endless-kernel", "core 2 holds that and has returned", -715),
        (3, "barrier-mismatch", "does not hold", -714),
        (4, "race", "core 2: it reads common[0]", 0),
    ],
)
def test_the_lock_and_linked_loads(plain, case, kind, phrase, code):
    assert run(plain, total[2, 4], np.zeros(2, np.float32), case, False)[0].tolist() == [12, 12]
    with xpusim.simulate("r200", plain_kernels=plain) as sim:
        total[2, 4](empty(2), case, True)
        assert runtime.xpu_wait() == code
    assert set(verdicts(sim)) == {(kind, "error")}
    assert phrase in sim.findings[0].message


@kernel
def each_atomic(x, olds):
    common, old = shared(10, x.dtype), local(10, x.dtype)
    GM2SM(x, common, 40)
    old[0], old[1], old[2] = atomicinc(common, 6), atomicinc(common + 1, 7), atomicexch(common + 2, -3)
    old[3], old[4] = atomicdec(common + 3, 5), atomicdec(common + 4, 6)
    old[5], old[6] = atomiccas(common + 5, 6, 9), atomiccas(common + 6, 5, 9)
    old[7], old[8], old[9] = atomicand(common + 7, 3), atomicor(common + 8, 3), atomicxor(common + 9, 3)
    mfence()
    SM2GM(common, x, 40)
    LM2GM(old, olds, 40)


@both_modes
@pytest.mark.parametrize(("dtype", "bitwise"), [(np.int32, [2, 7, 5]), (np.float32, [3, 6, 2.0**-126])])
def test_the_shared_atomics(plain, dtype, bitwise):
    x, olds = run(plain, each_atomic[1, 1], np.full(10, 6, dtype), np.zeros(10, dtype))
    assert (x.tolist(), olds.tolist()) == ([0, 7, -3, 5, 5, 9, 6, *bitwise], [6] * 10)


@kernel
def count_globally(counts, bug):
    tile, is_first = local(1, np.int32), cluster_id() == 0 and core_id() == 0
    tile[0] = 0
    mfence()
    if bug == 1 and is_first:
        LM2GM(tile, counts, 4)
    sync_all()
    amomax(amoadd(1, counts), counts + 1)
    if bug == 2 and is_first:
        GM2LM(counts, tile, 4)
    if bug == 3 or cluster_id() == 0:
        ticket_lock_mix()
        GM2LM(counts + 2, tile, 4)
        tile[0] += 1
        mfence()
        LM2GM(tile, counts + 2, 4)
        ticket_unlock_mix()


@both_modes
@pytest.mark.parametrize("bug", [1, 2, 3], ids=["zeroed by one cluster", "read early", "a lock for two clusters"])
def test_global_atomics_race_only_with_plain_accesses(plain, bug):
    assert run(plain, count_globally[3, 4], np.zeros(3, np.int32), 0)[0].tolist() == [12, 11, 4]
    with xpusim.simulate("r200", plain_kernels=plain) as sim:
        count_globally[3, 4](to_device(np.zeros(3, np.int32)), bug)
    assert set(verdicts(sim)) == {("race", "error")}
