"""C++ becomes calls of the machine: its values, findings and counts, and what is refused."""

import struct
from pathlib import Path

import numpy as np
import pytest

import xpusim
from tests.cluster.support import define
from tests.cluster.test_cost import recorded
from tests.source.kernels import Kernels
from tests.support import python
from xpusim import runtime
from xpusim.cluster.source import translation_cache
from xpusim.cluster.source.translator.native import LoadedCode
from xpusim.schema.records import Launch

FINDINGS = {
    "overrun": ("out-of-bounds", "it reads values[3], but values has 3 elements"),
    "unset": ("uninitialized-read", "it uses sum, which was never set"),
    "unset_member": ("uninitialized-read", "it uses made, which was never set"),
    "unset_target": ("uninitialized-read", "LM2GM reads value[0], which was never written"),
    "unwritten_copy": ("uninitialized-read", "it uses a copy of a part of values, which was never set"),
    "unwritten_lanes": ("uninitialized-read", "LM2GM reads values[3]"),
    "not_simd": ("misaligned", "vstore_lm_float32x16 uses values, which is not declared __simd__"),
    "out_of_scope": ("use-after-free", "it reads gone"),
    "too_large": ("over-capacity", "values takes 12582912 bytes"),
    "wrong_space": ("address-space", "GM2LM writes values, which is in shared memory"),
    "two_barriers": ("barrier-mismatch", "it waits at this barrier"),
    "race": ("race", "it writes last[0]"),
    "null": ("out-of-bounds", "it reads through a null pointer"),
    "endless": ("endless-kernel", "has not ended"),
}
REFUSALS = {
    "recursive": "this call of factorial is recursive",
    "chosen": "cannot follow this call through a pointer",
    "host_atomic": "cannot check an atomic operation of C++",
    "bad_format": "needs a value of pointer type",
}
TWIN = """
@kernel
def scale(x, y, n):
    buffer = local(64, np.float16)
    start, end = partition(cluster_id() * core_num() + core_id(), cluster_num() * core_num(), n, 32)
    for i in range(start, end, 64):
        length = min(64, end - i)
        GM2LM(x + i, buffer, 2 * length)
        for j in range(0, length, 32):
            low, high = vload2_lm(buffer + j)
            vstore2_lm(buffer + j, svmul_float32x16(3, low), vvadd_float32x16(high, vset_one()))
        mfence()
        LM2GM_ASYNC(buffer, y + i, 2 * length)
        mfence()
    sync_all()
"""


@pytest.fixture(scope="module")
def kernels(sdk, tmp_path_factory):
    source = Path(__file__).with_name("programs").joinpath("translated.xpu").read_text()
    return Kernels(sdk, tmp_path_factory.mktemp("translated"), source)


def launched(kernels, name, cores=1):
    with xpusim.simulate("p800") as sim:
        code = kernels.launch(name, xpusim.to_device(np.zeros(16, np.float32)), 3, grid=(1, cores))
        code = code or runtime.xpu_wait()
        return code, xpusim.last_error(), list(sim.findings)


def test_arguments_of_every_class_arrive(kernels):
    with xpusim.simulate("p800") as sim:
        values, out = xpusim.to_device(np.int32([1, 10])), xpusim.to_device(np.zeros(8, np.float32))
        structs = struct.pack("bh", 1, 300), struct.pack("dq", 0.25, values.ptr), struct.pack("3f", 5, 6, 8)
        others = b"\1", np.arange(40, dtype=np.int32), np.float16(1.5), 77, np.int64(39 << 40), struct.pack("dq", -9, 0)
        assert kernels.launch("arguments", b"\0", *structs, *others, out) == 0, xpusim.last_error()
        assert out.numpy().tolist() == [301, 2.5, -3, 1, 39, 1.5, 77, -9]
    assert sim.findings == []


def test_tables_lambdas_and_partly_set_structs(kernels):
    assert kernels.run("language", np.zeros(5, np.int32), 4)[0].tolist() == [18, ord("e"), 10, 83, 6]


def test_an_arguments_address_is_the_hosts(kernels):
    with xpusim.simulate("p800"):
        x, out = xpusim.to_device(np.int32([4, 5, 6, 7])), xpusim.to_device(np.zeros(3, np.int64))
        table = xpusim.to_device(np.int64([x.ptr, 0]))
        assert kernels.launch("addresses", out, table, x) == 0
        assert [*out.numpy(), table.numpy()[1]] == [x.ptr + 4, 1, 6, x.ptr + 12]


@pytest.mark.parametrize("name", FINDINGS)
def test_a_bug_is_found_at_its_line(kernels, name, monkeypatch):
    monkeypatch.setenv("XPUSIM_MAX_STEPS", "100000")
    *_, (finding,) = launched(kernels, name, cores=2 if name in ("race", "two_barriers") else 1)
    kind, words = FINDINGS[name]
    assert (finding.kind, finding.file, finding.line) == (kind, str(kernels.path), kernels.line(name))
    assert words in str(finding) and finding.severity == ("warning" if name == "not_simd" else "error")


@pytest.mark.parametrize(
    ("name", "verdict"), [("refills", ("race", "error")), ("refills_the_same", ("missing-fence", "warning"))]
)
def test_a_store_under_a_dma_is_an_error_only_if_it_changes_the_source(kernels, name, verdict):
    *_, findings = launched(kernels, name)
    assert [(each.kind, each.severity) for each in findings if each.line == kernels.line("refilled")] == [verdict]


def test_a_finding_has_its_callers(kernels):
    *_, (finding,) = launched(kernels, "overrun")
    assert all(
        f"called from {kernels.path}:{kernels.line(each)}" in str(finding) for each in ("caller", "outer caller")
    )


def test_an_unset_pointer_is_named_and_traps(kernels):
    code, _, (first, *_) = launched(kernels, "unset_pointer")
    assert code and first.line == kernels.line("unset_pointer") and "it uses target" in str(first)


def test_a_function_that_lacks_a_return_traps(kernels):
    code, error, _ = launched(kernels, "falls_off")
    assert code and f"trapped at {kernels.path}:{kernels.line('no_return')}" in error


@pytest.mark.parametrize("name", REFUSALS)
def test_what_cannot_be_checked_is_refused_with_its_line(kernels, name):
    code, error, _ = launched(kernels, name)
    assert code and f"{kernels.path}:{kernels.line(name)}: " in error and REFUSALS[name] in error


@pytest.mark.parametrize(
    ("profile", "name", "arguments", "grid", "words"),
    [
        ("r200", "race", (bytes(8), 1), (1, 1), "such as p800"),
        ("p800", "race", (bytes(8), 1), (0, 0), "<<<"),
        ("p800", "race", (bytes(8),), (1, 1), "disagree"),
        ("p800", "race", (bytes(8), np.int64(1)), (1, 1), "8 bytes on the host, but 4"),
        ("p800", "absent", (), (1, 1), "has no absent"),
    ],
)
def test_a_bad_launch_is_refused(kernels, profile, name, arguments, grid, words):
    with xpusim.simulate(profile):
        assert kernels.launch(name, *arguments, grid=grid) and words in xpusim.last_error()


def test_the_python_twin_has_the_same_values_and_counts(kernels, tmp_path):
    x, twin = np.random.default_rng(0).standard_normal(2016).astype(np.float16), define(tmp_path, TWIN)["scale"]
    with xpusim.simulate("p800", trace=tmp_path / "trace"):
        source, ours, theirs = map(xpusim.to_device, (x, 0 * x, 0 * x))
        assert kernels.launch("scale", source, ours, 2016, grid=(2, 4)) == 0
        twin[2, 4](source, theirs, 2016)
        wide = np.float32(x).reshape(-1, 2, 16) * np.float32([[3], [1]]) + np.float32([[0], [1]])
        np.testing.assert_array_equal([ours.numpy(), theirs.numpy()], [np.float16(wide).ravel()] * 2)
    in_source, in_python = (each.work for each in recorded(tmp_path / "trace") if isinstance(each, Launch))
    assert (in_source.dims, in_source.dtypes) == (in_python.dims, in_python.dtypes)
    assert in_source.cluster.total == in_python.cluster.total


def test_a_translation_comes_from_the_disk_unless_it_is_damaged(kernels, tmp_path, monkeypatch):
    monkeypatch.setenv("XPUSIM_CACHE_DIR", str(tmp_path))
    first = translation_cache.translation_of(kernels.image.bitcode, "race")
    (file,) = tmp_path.glob("kernels/*")
    file.write_bytes(file.read_bytes()[:-1])
    assert translation_cache.translation_of(kernels.image.bitcode, "race") == first
    monkeypatch.delattr(translation_cache, "translate")
    assert LoadedCode(translation_cache.translation_of(kernels.image.bitcode, "race").code).entry


def test_a_program_runs_its_kernel(cc, tmp_path):
    (tmp_path / "k.xpu").write_text(
        '#include <math.h>\n#include <stdio.h>\n#include "xpu/kernel/xtdk.h"\n#include "xpu/runtime.h"\n'
        '__global__ void greet(float x) { printf("%d: %.1f\\n", core_id(), sqrt(x + 5 * core_id())); }\n'
        'int main() { printf("%.1f\\n", sqrt(1.0)); greet<<<1, 2>>>(4); return xpu_wait(); }'
    )
    cc("k.xpu", "-o", "k")
    result = python("-m", "xpusim", "run", "./k", cwd=tmp_path)
    assert result.returncode == 0 and result.stdout.startswith("1.0\n0: 2.0\n1: 3.0\n"), result.stderr
