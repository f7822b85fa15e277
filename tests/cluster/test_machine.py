"""The machine as another language meets it: a description, and services on addresses and bytes."""

from pathlib import Path

import numpy as np
import pytest
from llvmlite import binding, ir

import xpusim
from tests.support import kinds, ones
from xpusim import empty, runtime, to_device
from xpusim.cluster.machine.arguments import pointer_argument
from xpusim.cluster.machine.description import KernelDescription, Line, Site, SiteKind
from xpusim.cluster.machine.launch import Grid, launch
from xpusim.cluster.machine.machine import Machine, Shape
from xpusim.cluster.machine.vector_families import vector_instructions
from xpusim.device.calls import RUNTIME_CODES, check, perform
from xpusim.device_api.runtime.streams import find_stream
from xpusim.kernels.cluster import addresses, buffers, ranges, scheduler, unwritten
from xpusim.kernels.cluster.addresses import buffer_address
from xpusim.kernels.cluster.layout import ANY_SPACE, FIRST_GROUP, FIRST_LOCAL, FIRST_SHARED, Element, Space
from xpusim.kernels.cluster.stacks import GUARD_BYTES, STACK_BYTES
from xpusim.schema.work import Work

WORD = ir.IntType(64)
TILE, COMMON, TABLE = map(buffer_address, (FIRST_LOCAL, FIRST_SHARED, FIRST_SHARED + 1))
X, Y = map(buffer_address, (1, 2))
GROUP = buffer_address(FIRST_GROUP)
COUNTING = np.arange(128, dtype=np.uint8)
SOURCE = COUNTING.ctypes.data


class Program:
    """The least of compilers: a kernel that is a list of calls. It starts with 96 bytes in each memory."""

    def __init__(self):
        self._module = ir.Module()
        entry = ir.Function(self._module, ir.FunctionType(ir.VoidType(), [WORD]), "entry")
        self._core, self._builder, self._sites = entry.args[0], ir.IRBuilder(entry.append_basic_block()), []
        self(buffers.declare_local, FIRST_LOCAL, 96, Element.uint8)
        self(buffers.declare_shared, FIRST_SHARED, 96, Element.uint8)
        self(buffers.declare_group_shared, FIRST_GROUP, 96, Element.uint8)
        self(buffers.declare_constant, FIRST_SHARED + 1, 8, SOURCE)

    def __call__(self, service, *words):
        words = [
            self._core,
            *(WORD(int(each)) if isinstance(each, int) else each for each in (len(self._sites), *words)),
        ]
        self._sites.append(
            Site("k.xpu", len(self._sites), service.name, SiteKind.ELEMENT, callers=(Line("top.xpu", 9),))
        )
        signature = ir.FunctionType(WORD, [WORD] * service.arity)
        function = self._builder.inttoptr(WORD(service.compiled.address), signature.as_pointer())
        return self._builder.call(function, words)

    def word_at(self, host_address):
        return self._builder.load(self._builder.inttoptr(host_address, WORD.as_pointer()), align=1)

    def keep(self, word):
        """An array that holds the word after the launch."""
        kept = np.zeros(1, np.int64)
        self._builder.store(word, WORD(kept.ctypes.data).inttoptr(WORD.as_pointer()))
        return kept

    def launch(self, *values, cores=1):
        self._builder.ret_void()
        binding.initialize_native_target()
        binding.initialize_native_asmprinter()
        target = binding.Target.from_default_triple().create_target_machine()
        engine = binding.create_mcjit_compiler(binding.parse_assembly(str(self._module)), target)
        names = {FIRST_LOCAL: "tile", FIRST_SHARED: "common", FIRST_SHARED + 1: "table"}
        entry = engine.get_function_address("entry")
        kernel = KernelDescription(
            "k", entry, self._sites, names, shared_count=2, group_shared_count=1, element_bytes={FIRST_LOCAL: 4}
        )

        def submit(call):
            arguments = [
                value if isinstance(value, bytes) else pointer_argument(call, 0, name, Element.uint8, value.ptr)
                for name, value in zip("xy", values)
            ]
            launch(call, find_stream(call, "stream", None), kernel, Grid(1, cores), arguments, Work())

        check(perform("k", RUNTIME_CODES, submit)[0])


@pytest.fixture
def sim():
    with xpusim.simulate("p800") as simulation:
        yield simulation


@pytest.fixture
def call():
    return Program()


everywhere = pytest.mark.parametrize("place", [TILE, COMMON, X], ids=["local", "shared", "global"])


@everywhere
@pytest.mark.parametrize("size", [1, 2, 4, 8, 12, 64])
@pytest.mark.parametrize("bug", [False, True])
def test_a_range_reads_back_only_what_was_written(sim, call, place, size, bug):
    call(ranges.write_range, place, size, 1, SOURCE + 5)
    first = call.keep(call.word_at(call(ranges.read_range, place + bug, size, 1)))
    if bug:
        with pytest.raises(xpusim.XpuError, match=r"uninitialized-read at k\.xpu:5"):
            call.launch(empty(96, np.uint8))
        assert "it was called from top.xpu:9" in sim.findings[0].details
    else:
        call.launch(empty(96, np.uint8))
        assert (first.view(np.uint8)[:size].tolist(), sim.findings) == (list(range(5, 13))[:size], [])


@everywhere
def test_marks_of_unwritten_bytes_go_through_stores_copies_and_loads(sim, call, place):
    loaded = np.zeros(8, np.uint8)
    call(ranges.fill_range, place, 9, 96)
    call(ranges.store_marked, place, 4, 4, SOURCE, 0b0110)
    call(ranges.copy_range, place + 2, place, 5)
    call(ranges.copy_range, place, place + 1, 8)
    mask = call.keep(call(ranges.load_marked, place, 8, 8, loaded.ctypes.data))
    call.launch(empty(96, np.uint8))
    assert (mask, loaded.tolist(), sim.findings) == (0b1101, [255, 0, 255, 255, 3, 9, 9, 9], [])


def test_unwritten_bytes_copied_to_global_memory_stay_unwritten(sim, call):
    call(ranges.copy_range, TILE, TABLE + 4, 4)
    call(ranges.copy_range, X, TILE, 6)
    call.launch(x := to_device(np.zeros(8, np.uint8)))
    assert sim.findings == []
    assert x.numpy().tolist() == [4, 5, 6, 7, 255, 255, 0, 0]


@pytest.mark.parametrize(
    ("space", "place"), [(Space.LOCAL, TILE), (Space.SHARED, COMMON), (Space.GROUP, GROUP), (ANY_SPACE, X)]
)
def test_a_masked_vector_may_hang_over_the_end(sim, call, space, place):
    whole, tail = np.ones((2, 64), np.uint8)
    call(ranges.store_vector_bytes, space, place, -1, SOURCE, 0)
    call(ranges.store_vector_bytes, space, place + 64, 0xFF0F, SOURCE, 0x1)
    call(ranges.load_vector_bytes, space, place, -1, whole.ctypes.data)
    mask = call.keep(call(ranges.load_vector_bytes, space, place + 64, ~0x2, tail.ctypes.data))
    call.launch(empty(96, np.uint8))
    assert (mask, sim.findings) == (~0xFF0E, [])
    assert whole.tolist() == list(range(64))
    assert tail.tolist() == [255, 0, 2, 3, *[255] * 4, *range(8, 16), *[255] * 48]
    assert sim.launches[0].work.cluster.total.vector_instructions == 4


MISTAKES = [
    ("out-of-bounds", "writes tile[24], but tile has 24 elements", ranges.write_range, TILE + 96, 4, 4, SOURCE),
    ("out-of-bounds", "1 byte past the end", ranges.copy_range, X, COMMON, 5),
    ("out-of-bounds", "32 bytes past the end", ranges.store_vector_bytes, Space.LOCAL, TILE + 64, -1, SOURCE, 0),
    ("out-of-bounds", "table, which is constant", ranges.fill_range, TABLE, 0, 1),
    ("out-of-bounds", "null pointer", ranges.read_range, 8, 4, 4),
    ("out-of-bounds", "wild pointer", ranges.read_range, Y, 4, 4),
    ("host-pointer", "not in device memory", ranges.read_range, SOURCE, 4, 4),
    ("misaligned", "no multiple of 4", ranges.load_marked, TILE + 2, 4, 4, SOURCE),
    ("address-space", "needs shared memory", ranges.load_vector_bytes, Space.SHARED, TILE, -1, SOURCE),
    ("bad-size", "is given -1 bytes", ranges.copy_range, TILE, COMMON, -1),
]


@pytest.mark.parametrize("mistake", MISTAKES, ids=[row[1] for row in MISTAKES])
def test_a_mistake_traps(sim, call, mistake):
    kind, phrase, *words = mistake
    Program().launch(ones(1), ones(1))  # Its second argument must not outlive it.
    call(*words)
    call.launch(ones(1))
    assert (runtime.xpu_wait(), kinds(sim)) == (-714, [kind])
    assert phrase in sim.findings[0].message


@pytest.mark.parametrize("has_ended", [False, True])
def test_a_local_buffer_ends_with_its_scope(sim, call, has_ended):
    call(buffers.end_local, FIRST_LOCAL + (not has_ended))
    call(ranges.fill_range, TILE, 0, 4)
    call.launch()
    assert kinds(sim) == ["use-after-free"] * has_ended


@pytest.mark.parametrize(("differ", "severity"), [(False, "warning"), (True, "error")])
def test_cores_that_fill_one_range(sim, call, differ, severity):
    call(ranges.fill_range, COMMON, call(scheduler.identity, scheduler.Identity.core_id) if differ else 3, 96)
    call.launch(cores=2)
    assert [(finding.kind, finding.severity) for finding in sim.findings] == [("race", severity)]


def test_an_unset_scalar_refuses_the_launch(sim, call):
    call(unwritten.use_unset)
    with pytest.raises(xpusim.XpuError, match=r"uninitialized-read .* it uses use_unset, which was never set"):
        call.launch()


def test_a_kernel_may_trap_itself(sim, call):
    call(scheduler.trap)
    call.launch()
    assert (runtime.xpu_wait(), sim.findings) == (-714, [])
    assert "trapped at k.xpu:4" in xpusim.last_error()


def test_a_pointer_inside_a_struct_and_the_forms_of_an_address(sim, call):
    x, target = ones(4), empty(4, np.uint8)
    call(ranges.write_range, TILE, 8, 8, call(scheduler.argument, 1))
    call(ranges.copy_range, call.word_at(call(ranges.read_range, TILE, 8, 8)), TABLE, 4)
    tagged = call.keep(call(addresses.tagged_address, call(scheduler.argument, 0)))
    raw = call.keep(call(addresses.device_address, X + 4))
    call.launch(x, np.int64(target.ptr).tobytes())
    assert (target.numpy().tolist(), tagged, raw, sim.findings) == ([0, 1, 2, 3], X, x.ptr + 4, [])


def test_a_guard_lies_below_each_stack():
    machine = Machine(Shape(3, 64, 64, 1, 64))
    maps = Path("/proc/self/maps").read_text()
    for start in range(machine.stacks.ctypes.data, machine.stacks.ctypes.data + 3 * STACK_BYTES, STACK_BYTES):
        assert f"-{start + GUARD_BYTES:x} ---p" in maps


def test_the_python_language_has_the_vector_instructions_marked_for_it():
    names = [each.name for each in vector_instructions()]
    marked = {each.name for each in vector_instructions() if each.is_in_python}
    assert len(names) == len(set(names))
    assert marked == set(names) & set(xpusim.cluster.__all__)
    assert {"vvmul_float16x32_mz_rz", "svsll_uint32x16", "vload_gsm_int8x64", "vfp162float_h"} <= set(names) - marked
