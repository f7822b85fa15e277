"""The kernels in corpus/: each bug gets the findings that its source marks, and the verdict of its Python twin."""

import ctypes
import re
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pytest

import xpusim
from tests.bugs import test_cluster_cooperation as cooperation
from tests.bugs import test_cluster_races as races
from tests.bugs import test_cluster_rules as rules
from tests.bugs import test_cluster_traps as traps
from tests.cluster import test_loaded_pointers as loaded
from tests.support import ones
from xpusim import empty, runtime, to_device
from xpusim.cluster import kernel, load_library

SOURCES = sorted(Path(__file__).with_name("corpus").glob("*.xpu"))
BUILDS = {
    "xpu2": ("r200", []),
    "xpu3": ("p800", ["--xpu-arch=xpu3"]),
    "fixed": ("r200", ["-mllvm", "-fix-mfence=all"]),
}


class Mark(NamedTuple):
    kernel: str
    case: int
    bug: bool
    build: str | None
    verdict: str
    place: str


def marks_in(source):
    waiting, unclaimed = [], []
    for number, line in enumerate(source.read_text().splitlines(), 1):
        code, _, comment = line.partition("//")
        waiting += re.findall(r"\b(bug|twin) (\d+)(?: on (\w+))?: (caller|\w+ [\w-]+)", comment)
        if code.strip():
            unclaimed += [
                (int(n), run == "bug", on or None, what, f"{source}:{number}") for run, n, on, what in waiting
            ]
            waiting = []
        if launcher := re.search(r"(?:LAUNCHER\(|int launch_)(\w+)", code):
            yield from (Mark(launcher[1], *each) for each in unclaimed)
            unclaimed = []
    assert not waiting + unclaimed


MARKS = [mark for source in SOURCES for mark in marks_in(source)]


def floats(values):
    return to_device(np.float32(values))


def zeros(count, dtype=np.float32):
    return to_device(np.zeros(count, dtype))


def with_one_target(case, bug):
    y = zeros(4)
    return floats(range(1, 21)), y, y, case, bug


def from_another_simulation(y):
    with xpusim.simulate():
        return ones(1).ptr


def with_a_table(case, bug):
    x, y, z = floats([7]), zeros(1), zeros(1)
    makers = [*(make for _, make in loaded.BAD.values()), from_another_simulation, lambda y: x.ptr]
    return to_device(np.int64([y.ptr, makers[case](y) if bug else z.ptr])), 2, x, y, z


class Entry(NamedTuple):
    twin: Any
    """A Python kernel, or else what the second argument holds after a clean run."""
    grid: tuple[int, int]
    arguments: Callable[[int, bool], tuple]
    """Those that the kernel has no parameter for are only compared afterwards."""
    cases: dict[str, Iterable[int]]


KERNELS = {
    "copy": Entry(
        traps.copy,
        (2, 4),
        lambda case, bug: (ones(32), zeros(8), None, case, bug),
        {"xpu2": sorted({*range(25)} - {1, 8, 15, 22}), "xpu3": [11, 15]},
    ),
    "fill_shared": Entry([1], (1, 1), lambda case, bug: (ones(1), zeros(1), case, bug), {"xpu2": [0]}),
    "meet": Entry(traps.meet, (2, 4), lambda case, bug: (ones(1), zeros(8), bug, False), {"xpu2": [0]}),
    "between_cores": Entry(
        races.between_cores,
        (2, 4),
        with_one_target,
        {"xpu2": [*range(4), *range(6, 12)], "xpu3": [4, 5], "fixed": [1, 10, 11]},
    ),
    "within_a_core": Entry(
        races.within_a_core,
        (2, 4),
        lambda case, bug: (ones(4), zeros(16), empty(1), case, bug),
        {"xpu2": [*range(9), 10, 11], "xpu3": [9], "fixed": range(9)},
    ),
    "write_one_place": Entry(
        rules.write_one_place, (2, 3), lambda case, bug: (floats(range(17)), ones(8), case, bug), {"xpu3": range(5)}
    ),
    "mirror": Entry(rules.mirror, (1, 4), lambda case, bug: (empty(4), empty(4), case, bug), {"xpu2": range(4)}),
    "use_early": Entry(
        rules.AS_WRITTEN,
        (1, 2),
        lambda case, bug: (ones(4), ones(4), case % 3, case < 3 or not bug, not bug),
        {"xpu2": range(6), "fixed": range(6)},
    ),
    "index_global": Entry(
        rules.index_global,
        (1, 4),
        lambda case, bug: (floats(range(4)), ones(4), *[(0, 1), (1, 1), (-1, 1), (0, 2), (0, 0)][case * bug]),
        {"xpu2": [0], "xpu3": range(5)},
    ),
    "through_groups": Entry(
        cooperation.through_groups,
        (2, 32),
        lambda case, bug: (floats(range(512)), zeros(512), case * bug),
        {"xpu3": range(1, 6)},
    ),
    "relay": Entry(
        cooperation.relay, (2, 3), lambda case, bug: (empty(2), *((3, 6) if bug else (6, 3))), {"xpu3": [0]}
    ),
    "total": Entry(cooperation.total, (2, 4), lambda case, bug: (zeros(2), case, bug), {"xpu3": range(5)}),
    "count_globally": Entry(
        cooperation.count_globally, (3, 4), lambda case, bug: (zeros(3, np.int32), case * bug), {"xpu3": [1, 2, 3]}
    ),
    "follow": Entry(loaded.follow, (1, 2), with_a_table, {"xpu2": range(10)}),
    "add_two": Entry([7], (1, 1), lambda case, bug: (floats([3, 4]), zeros(1), case, bug), {"xpu2": range(15)}),
}
CASES = [(name, build, case) for name, entry in KERNELS.items() for build in entry.cases for case in entry.cases[build]]


@pytest.fixture(scope="module")
def libraries(clang, tmp_path_factory):
    """One compilation for each build."""
    whole = tmp_path_factory.mktemp("corpus") / "corpus.xpu"
    whole.write_text("".join(f'#include "{source}"\n' for source in SOURCES))
    built = {}

    def library(build):
        if build not in built:
            built[build] = load_library(whole, "-std=c++14", "-fxpu-launch-return", *BUILDS[build][1])
        return built[build]

    return library


class Outcome(NamedTuple):
    findings: list
    is_refused: bool
    wait: int
    contents: list
    dmas: list

    def verdict(self):
        found = [(each.severity, each.kind, each.message.partition(":")[0]) for each in self.findings]
        return found, self.is_refused, self.wait, self.dmas, [each.tobytes() for each in self.contents]


def outcome(launch, entry, build, case, bug, checks):
    with xpusim.simulate(BUILDS[build][0], checks=checks, device_count=2, suppress="leak", plain_kernels=True) as sim:
        arguments = entry.arguments(case, bug)
        is_refused, wait, findings = launch(arguments), runtime.xpu_wait(), list(sim.findings)
        sim.reset_device()
        data = [each for each in arguments if isinstance(each, xpusim.Tensor) and each.dtype != np.int64]
        totals = [each.work.cluster.total for each in sim.launches]
        dmas = [(total.dmas, total.dma_bytes, total.dma_waits) for total in totals]
        return Outcome(findings, is_refused, wait, [each.numpy() for each in data], dmas)


def compiled_launch(library, name):
    def launch(arguments):
        words = (ctypes.c_long * len(arguments))(*(getattr(each, "ptr", each or 0) for each in arguments))
        return library.handle[f"launch_{name}"](*KERNELS[name].grid, words) != 0

    return launch


def python_launch(entry, build):
    function = entry.twin.__wrapped__
    twin = kernel(fix_mfence=True)(function) if build == "fixed" else entry.twin

    def launch(arguments):
        try:
            twin[entry.grid](*arguments[: function.__code__.co_argcount])
        except xpusim.InvalidArgument:
            return True
        return False

    return launch


@pytest.mark.parametrize(("name", "build", "case"), CASES)
def test_a_bug_and_its_clean_twin(libraries, monkeypatch, name, build, case):
    monkeypatch.setenv("XPUSIM_MAX_STEPS", "50000")
    entry, launch = KERNELS[name], compiled_launch(libraries(build), name)
    for bug, checks in ((False, "strict"), (True, "strict"), (True, "warn")):
        got = outcome(launch, entry, build, case, bug, checks)
        if checks == "strict":
            marks = [mark for mark in MARKS if mark[:3] == (name, case, bug) and mark.build in (None, build)]
            callers = [mark.place for mark in marks if mark.verdict == "caller"]
            found = {(f"{each.severity} {each.kind}", f"{each.file}:{each.line}") for each in got.findings}
            assert found == {(mark.verdict, mark.place) for mark in marks if mark.verdict != "caller"}
            assert (
                not callers or re.findall(r"it was called from (.*:\d+)", "\n".join(got.findings[0].details)) == callers
            )
        if not isinstance(entry.twin, list):
            assert got.verdict() == outcome(python_launch(entry, build), entry, build, case, bug, checks).verdict()
        elif not bug:
            assert (got.is_refused, got.wait, got.contents[1].tolist()) == (False, 0, entry.twin)


def test_every_mark_is_run_and_every_kind_in_the_manual_is_marked():
    for mark in MARKS:
        assert any((mark.kernel, build, mark.case) in CASES for build in BUILDS if mark.build in (None, build)), mark
    checks = (Path(__file__).parents[2] / "docs/porting.md").read_text().partition("## Checks")[2].partition("\n## ")[0]
    kinds = {
        kind for row in re.findall(r"^\| (`.*?) \|", checks, re.MULTILINE) for kind in row.strip("`").split("`, `")
    }
    assert kinds == {mark.verdict.split()[1] for mark in MARKS if mark.verdict != "caller"}


@pytest.mark.parametrize(("build", "profile", "fitting"), [("xpu2", "p800", "r200"), ("xpu3", "r200", "p800")])
def test_a_kernel_launches_only_on_its_generation(libraries, build, profile, fitting):
    with xpusim.simulate(profile) as sim:
        assert compiled_launch(libraries(build), "meet")((ones(1), zeros(8), False))
        assert f"such as {fitting}" in xpusim.last_error() and not sim.launches
