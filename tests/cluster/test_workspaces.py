"""Cores pass their local memory on to one another, and the flags of its bytes are handled in chunks."""

import numba
import numpy as np

import xpusim
from tests.cluster.support import both_modes, run, source_line
from xpusim.cluster import GM2LM, LM2GM, cluster_id, core_id, kernel, local, mfence, sync_all
from xpusim.kernels.cluster.flags import change_flags, flags_within, has_flags


@kernel
def some_return_early(x, y):
    tile, place = local(1, np.int32), 8 * cluster_id() + core_id()
    GM2LM(x + place, tile, 4)
    if (core_id() + cluster_id()) % 3 == 0:
        sync_all()
    LM2GM(tile, y + place, 4)


@both_modes
def test_a_waiting_core_keeps_its_local_memory_while_others_start_and_return(plain):
    x = np.arange(1, 25, dtype=np.int32)
    np.testing.assert_array_equal(run(plain, some_return_early[3, 8], x, 0 * x)[1], x)


@kernel
def only_the_first_writes(y):
    tile = local(2)
    if core_id() == 0:
        tile[0] = 1
    tile[1] = tile[0]
    mfence()
    LM2GM(tile + 1, y + core_id(), 4)


def test_what_one_core_wrote_is_unwritten_for_the_next():
    with xpusim.simulate("r200", checks="warn") as sim:
        only_the_first_writes[1, 2](xpusim.empty(2))
    assert [(each.kind, source_line(each)) for each in sim.findings] == [("uninitialized-read", "tile[1] = tile[0]")]


@kernel
def both_send_what_the_first_wrote(y):
    tile = local(1)
    if core_id() == 0:
        tile[0] = 1
    mfence()
    LM2GM(tile, y, 4)


@both_modes
def test_bytes_left_by_another_core_do_not_excuse_a_race(plain):
    with xpusim.simulate("r200", checks="warn", plain_kernels=plain) as sim:
        both_send_what_the_first_wrote[1, 2](xpusim.empty(1))
    (race,) = (each for each in sim.findings if each.kind == "race")
    assert "put a sync_all() between them" in str(race)


@numba.njit
def inspect_and_change(address, size):
    found = flags_within(address, size), has_flags(address, size, 6)
    change_flags(address, size, 0x0F, 0x40)
    return found


def test_ranges_of_every_size_are_covered_to_their_edges_and_no_further():
    for size in range(200):
        for marked in {0, 1, size // 2, size, size + 1}:
            flags = np.full(size + 2, 0x10, np.uint8)
            flags[marked] = 2
            union, want = np.bitwise_or.reduce(flags[1:-1]), flags.copy()
            want[1:-1] = want[1:-1] & 0x0F | 0x40
            assert inspect_and_change(flags.ctypes.data + 1, size) == (union, bool(union & 6))
            assert flags.tobytes() == want.tobytes()
