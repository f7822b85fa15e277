"""`xpusim cc`: its flags, its outputs and its errors."""

import os
import shutil
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.sdk.building import run, succeed
from xpusim import InvalidArgument, XpuError, __version__
from xpusim.cluster.source import cached_sdk, toolchain
from xpusim.cluster.source.clang import CLANG_VARIABLE, find_clang
from xpusim.cluster.source.options import parse
from xpusim.kernels.base.cache import cache_directory

pytestmark = pytest.mark.slow

CC = sys.executable, "-m", "xpusim", "cc"
HEADER = '#include "xpu/kernel/xtdk.h"\n'
# The stream is no stream, so the launch is a finding whatever the kernel does.
PROGRAM = f"{HEADER}__global__ void k(int n) {{ int v[n]; v[0] = 1; }}\nint main() {{ k<<<1, 1, (void*)8>>>(1); }}\n"


def write(folder, **texts):
    for name, text in texts.items():
        (folder / name.replace("_", ".")).write_text(text)


def test_a_newcomer_needs_no_sdk(clang, tmp_path):
    write(tmp_path, k_xpu=PROGRAM, a_c="int a(void) { int class = 1; return class; }", b_cpp="int b() { return 2; }")
    succeed(*CC, "-std=c++14", "k.xpu", "a.c", "b.cpp", "-o", "k", cwd=tmp_path, XPUSIM_CACHE_DIR=tmp_path / "cache")
    result = run(sys.executable, "-m", "xpusim", "run", "./k", cwd=tmp_path)
    assert result.returncode == 1 and "invalid-handle" in result.stderr and "k.xpu:3 (main)" in result.stderr

    imports = run(
        *CC, "-c", "k.xpu", cwd=tmp_path, XPUSIM_CACHE_DIR=tmp_path / "cache", PYTHONPROFILEIMPORTTIME=1
    ).stderr
    assert "xpusim.cluster.source.passes" in imports and (tmp_path / "k.o").exists()
    assert not [name for name in ("numpy", "numba", "typer") if f" {name}\n" in imports]


def test_the_cached_sdk_is_built_once_and_again_after_a_change(clang, tmp_path, monkeypatch):
    builds = []
    monkeypatch.setenv("XPUSIM_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setattr(cached_sdk, "_PACKAGE", tmp_path)
    monkeypatch.setattr(toolchain, "build_sdk_with_compiler", lambda to, _: builds.append(succeed("mkdir", "-p", to)))
    with ThreadPoolExecutor(4) as pool:
        (folder,) = set(pool.map(cached_sdk.cached_sdk, [clang] * 4))
    assert len(builds) == 1 and folder.is_relative_to(cache_directory())
    (tmp_path / "device_api").mkdir()
    (tmp_path / "device_api/new.py").touch()
    assert cached_sdk.cached_sdk(clang) == folder and len(builds) == 2


def test_the_extras_clang_serves_where_the_system_has_none(sdk, tmp_path):
    pytest.importorskip("ziglang", reason='needs pip install "xpusim[cc]"')
    (tmp_path / "ld").symlink_to(shutil.which("ld"))
    write(tmp_path, k_xpu=f"#include <vector>\n{PROGRAM}")
    succeed(*CC, f"--xpusim-sdk={sdk}", "-Werror", "k.xpu", cwd=tmp_path, PATH=tmp_path, **{CLANG_VARIABLE: ""})
    assert "k.xpu:4 (main)" in run(tmp_path / "a.out").stderr


def test_a_clang_is_chosen_by_its_version(tmp_path, monkeypatch):
    def install(name, version):
        (tmp_path / name).write_text(f"#!/bin/sh\necho Some clang version {version}.0.1")
        (tmp_path / name).chmod(0o755)

    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.delenv(CLANG_VARIABLE, raising=False)
    monkeypatch.setitem(sys.modules, "ziglang", None)
    install("clang", 14)
    with pytest.raises(XpuError, match=r'^[^\n]*apt install clang-16.*pip install "xpusim\[cc\]"$'):
        find_clang()
    for version, chosen in ((30, 30), (16, 16), (18, 18)):
        install(f"clang-{version}", version)
        assert find_clang().version == chosen
    monkeypatch.setenv(CLANG_VARIABLE, "clang-16")
    assert find_clang().version == 16
    monkeypatch.setenv(CLANG_VARIABLE, "clang")
    with pytest.raises(XpuError, match="is clang 14"):
        find_clang()


def test_the_version_names_both(cc, clang):
    assert cc("--version").stdout.startswith(f"xpusim cc {__version__}\n")
    assert cc("-dumpversion").stdout.startswith(f"{clang.version}.")


def test_a_warning_that_both_passes_find_is_printed_once(cc, tmp_path):
    write(tmp_path, k_xpu=f"{HEADER}#warning mind\n__global__ void k() {{ __SIZE_TYPE__ a = 0; (void)a; int idle; }}")
    said = cc("-Wall", "-fsyntax-only", "k.xpu").stderr
    assert said.count("warning:") == 2 and "k.xpu:2:" in said and "k.xpu:3:" in said
    assert os.listdir(tmp_path) == ["k.xpu"]


@pytest.mark.parametrize(
    ("code", "said"),
    [
        ("missing(1);", "undeclared identifier 'missing'"),
        ('asm volatile("vfancy.rn %0" : : "r"(1));', "does not have the instruction 'vfancy.rn'"),
        ('asm("twice.w %0, mr9" : "=r"(*x));', "does not know the operand 'mr9'"),
        ("declared(__builtin_tanhf(*x));", "the device function 'declared(float)' is called but never defined"),
        ('static_assert(sizeof(size_t) == 8, "narrow");', "narrow"),
    ],
)
def test_an_error_is_at_its_line_and_leaves_no_output(cc, tmp_path, code, said):
    lines = [
        f"{HEADER}#include <stddef.h>",
        "namespace xpusim_asm { inline __device__ void twice_w(int& to, int from) { to = 2 * from; } }",
        "__device__ void declared(float);",
        '__global__ void k(int* x) { asm("twice.w %0, %1"\n : "=r"(*x)\n : "r"(*x));',
        f"{code} }}",
    ]
    write(tmp_path, k_xpu="\n".join(lines))
    (error,) = (line for line in cc("k.xpu", "--basename=k", "-MD", status=1).stderr.splitlines() if "error:" in line)
    assert error.startswith("k.xpu:8:") and said in error and os.listdir(tmp_path) == ["k.xpu"]


def test_an_undefined_function_is_reported_under_its_files_own_name(cc, tmp_path):
    name = "a\\é, b.xpu"
    (tmp_path / name).write_text(f"{HEADER}__device__ void declared();\n__global__ void k() {{ declared(); }}")
    said = cc("-c", name, status=1).stderr
    assert said.startswith(f"{name}:3:") and "never defined" in said


def test_a_failed_link_leaves_no_output(cc, tmp_path):
    write(tmp_path, k_c="int absent(void); int main(void) { return absent(); }")
    assert "absent" in cc("k.c", status=1).stderr and os.listdir(tmp_path) == ["k.c"]


def test_dependencies_cover_both_sides(cc, tmp_path):
    sides = '#ifdef __xpu_on_host__\n#include "host.h"\n#elif __arch_xpu3__\n#include "the device.h"\n#endif\n'
    write(tmp_path, k_xpu=sides, host_h="int host_sees = __xpu_subarch__;", **{"the device_h": ""})
    assert "int host_sees = 2;" in cc("-E", "k.xpu").stdout
    cc("-M", "-MQ", "a $b.o", "-MF", "rule", "--xpu-host-only", "-c", "k.xpu")
    rule = (tmp_path / "rule").read_text()
    assert rule.startswith("a\\ $$b.o: k.xpu") and "prelude.h" in rule and not (tmp_path / "k.o").exists()
    cc("-MMD", "-MP", "--xpu-arch", "xpu3", "-c", "k.xpu", "-oout.o")
    wanted = "out.o: k.xpu \\\n  host.h \\\n  the\\ device.h\n\nhost.h:\n\nthe\\ device.h:\n"
    assert (tmp_path / "out.d").read_text() == wanted and (tmp_path / "out.o").exists()


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        ("k.xpu --xpu-arch=xpu1", "one of xpu2, xpu3"),
        ("k.xpu -o", "needs a value"),
        ("k.xpu -o ./k.xpu", "overwrite"),
        ("-c a.xpu b.xpu -o a.o", "several"),
        ("a.xpu b.xpu --basename a", "several"),
    ],
)
def test_bad_usage_is_refused(arguments, said):
    with pytest.raises(InvalidArgument, match=said):
        parse(arguments.split())
