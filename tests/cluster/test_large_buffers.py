"""A launch pays for the global memory that it touches, and its checks see no seams between pages."""

import resource
import tracemalloc
from pathlib import Path

import numpy as np
import pytest

import xpusim
from tests.cluster.support import both_modes
from tests.support import download, kinds, ok
from xpusim import runtime
from xpusim.cluster import GM2LM, LM2GM, LM2GM_ASYNC, core_id, kernel, local, mfence
from xpusim.kernels.cluster.layout import PAGE_BYTES

KB, GB = 1 << 10, 1 << 30
TILE = 6000


@kernel
def follow(moves, count, memory):
    """Each row of `moves` is a source, a target and a size."""
    row, tile = local(3, np.int64), local(TILE, np.uint8)
    for index in range(count):
        GM2LM(moves + 3 * index, row, 24)
        source, target, size = row[0], row[1], row[2]
        GM2LM(memory + source, tile, size)
        LM2GM(tile, memory + target, size)


def move(memory, moves):
    follow[1, 1](xpusim.to_device(np.int64(moves)), len(moves), memory)


def write(memory, start, values):
    ok(runtime.xpu_memcpy(memory.ptr + int(start), values, len(values), runtime.XPU_HOST_TO_DEVICE))


def resident_bytes(field):
    (line,) = (line for line in Path("/proc/self/status").read_text().splitlines() if line.startswith(field))
    return int(line.split()[1]) * KB


def cost_of(action):
    """The growth of resident memory at its peak, the peak of Python's own allocations, and the page faults."""
    Path("/proc/self/clear_refs").write_text("5")  # Resets the peak.
    resident, faults = resident_bytes("VmRSS"), resource.getrusage(resource.RUSAGE_THREAD).ru_minflt
    tracemalloc.start()
    try:
        action()
        _, allocated = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    return resident_bytes("VmHWM") - resident, allocated, resource.getrusage(resource.RUSAGE_THREAD).ru_minflt - faults


def leave_unwritten(memory):
    pass


def write_all(memory):
    ok(xpusim.xdnn.memset(xpusim.xdnn.Context(), memory, 1, memory.size))


def write_with_many_gaps(memory):
    for start in range(0, memory.size, 400 * KB):
        write(memory, start + 100, np.ones(500, np.uint8))


PLACES = {"at the start": (0, KB), "from end to end": (1, GB - KB - 1), "to both ends": (2 * KB, 1, GB - KB - 1)}


@both_modes
@pytest.mark.parametrize("fill", [leave_unwritten, write_all, write_with_many_gaps])
def test_a_kilobyte_in_a_gigabyte_costs_what_it_does_in_a_small_buffer(fill, plain):
    with xpusim.simulate("r200", plain_kernels=plain) as sim:
        small, large = xpusim.empty(4 * KB, np.uint8), xpusim.empty(GB, np.uint8)
        fill(small)
        fill(large)
        move(small, [(0, KB, KB)])
        for place, (source, *targets) in PLACES.items():
            moves = [(source, target, KB) for target in targets]
            resident, allocated, faults = cost_of(lambda moves=moves: move(large, moves))
            # The host may back each touched end of the buffer with a huge page.
            assert resident < 8 << 20 and allocated < 100 * KB and faults < 200, place
    assert sim.findings == []


def test_a_launch_gives_back_the_shadows_of_many_pages(sim):
    pages, small = 3000, xpusim.empty(4 * KB, np.uint8)
    memory = xpusim.empty(pages * PAGE_BYTES, np.uint8)
    write_all(memory)
    move(small, [(0, KB, KB)])
    before = resident_bytes("VmRSS")
    move(memory, [(start, start + KB, KB) for start in range(0, memory.size, PAGE_BYTES)])
    assert resident_bytes("VmRSS") - before < pages * 4 * KB


@pytest.mark.parametrize(("plain", "programs"), [(False, 60), (True, 6)], ids=["compiled", "plain"])
def test_moves_across_pages_agree_with_a_copy_on_the_host(plain, programs):
    rng, size = np.random.default_rng(0), 3 * PAGE_BYTES + 1234

    def near_a_seam(length):
        return np.clip(rng.integers(4) * PAGE_BYTES + rng.integers(-TILE, TILE), 0, size - length)

    for _ in range(programs):
        with xpusim.simulate("r200", plain_kernels=plain):
            # Unwritten bytes reach the host as 255, which no written one is.
            memory, want = xpusim.empty(size, np.uint8), np.full(size, 255, np.uint8)
            for length in rng.choice([1, 7, 300, 5000, size], rng.integers(12), p=[0.24] * 4 + [0.04]):
                start, values = near_a_seam(length), rng.integers(0, 255, length, np.uint8)
                write(memory, start, values)
                want[start : start + length] = values
            for _ in range(2):
                moves = [(near_a_seam(each), near_a_seam(each), each) for each in rng.choice([1, 64, 999, TILE], 10)]
                move(memory, moves)
                for source, target, length in moves:
                    want[target : target + length] = want[source : source + length].copy()
            np.testing.assert_array_equal(download(memory.ptr, size, np.uint8), want)


@both_modes
def test_a_trap_undoes_the_writes_to_hundreds_of_pages(plain):
    values = np.random.default_rng(0).integers(0, 256, 300 * PAGE_BYTES, np.uint8)
    moves = [(0, seam - 5, 11) for seam in range(PAGE_BYTES, len(values), PAGE_BYTES)]
    with xpusim.simulate("r200", plain_kernels=plain) as sim:
        memory = xpusim.to_device(values)
        move(memory, [*moves, (0, 0, 0)])
        assert runtime.xpu_wait() == -714
        sim.reset_device()
        assert np.array_equal(memory.numpy(), values)
        move(memory, moves)
        for _, target, size in moves:
            values[target : target + size] = values[:size]
        assert np.array_equal(memory.numpy(), values)


@kernel
def write_twice(x, memory, first, second):
    tile = local(100, np.uint8)
    GM2LM(x, tile, 100)
    LM2GM_ASYNC(tile, memory + (second if core_id() else first), 100)
    mfence()


@both_modes
def test_a_race_past_a_seam_names_its_first_byte(plain):
    with xpusim.simulate("r200", plain_kernels=plain) as sim:
        x, memory = xpusim.to_device(np.zeros(100, np.uint8)), xpusim.empty(2 * PAGE_BYTES, np.uint8)
        write_twice[1, 2](x, memory, PAGE_BYTES + 50, PAGE_BYTES - 50)
        assert sim.findings == []
        write_twice[1, 2](x, memory, PAGE_BYTES + 20, PAGE_BYTES - 50)
    assert kinds(sim) == ["race"]
    assert f"memory[{PAGE_BYTES + 20}]" in str(sim.findings[0])


def test_a_printed_pointer_shows_what_is_unwritten_by_now(capsys):
    @kernel
    def show(memory):
        tile = local(2, np.uint8)
        GM2LM(memory + 2, tile, 2)
        LM2GM(tile, memory, 2)
        print(memory)

    with xpusim.simulate("r200", plain_kernels=True):
        memory = xpusim.empty(5, np.uint8)
        write(memory, 1, np.uint8([7, 8]))
        show[1, 1](memory)
    assert "[  8 255   8 255 255]" in capsys.readouterr().out
