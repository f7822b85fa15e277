"""`xpusim sdk`, the build systems, and an SDK that no longer fits its surroundings."""

import re
import shlex
import shutil
import sys
import sysconfig
from pathlib import Path

import pytest

from tests.sdk.building import PROGRAMS, build, run, succeed
from xpusim import InvalidArgument, XpuError, __version__
from xpusim.device_api.native import headers
from xpusim.device_api.native.sdk import build_sdk

pytestmark = pytest.mark.slow

EXAMPLES = Path(__file__).resolve().parents[2] / "examples"
XPUSIM = sys.executable, "-m", "xpusim"


def needs(tool):
    return pytest.mark.skipif(not shutil.which(tool), reason=f"needs {tool}")


def test_paddle_lite_finds_its_layout(sdk):
    for path in ("xre/include/xpu/runtime.h", "xre/so/libxpurt.so", "xdnn/include/xpu/xdnn.h", "xdnn/so/libxpuapi.so"):
        assert (sdk / path).is_file()


@needs("cmake")
def test_the_cmake_example_builds_and_passes_ctest(sdk, tmp_path):
    succeed("cmake", "-S", EXAMPLES / "cmake", "-B", tmp_path, f"-DCMAKE_PREFIX_PATH={sdk}")
    succeed("cmake", "--build", tmp_path)
    assert "100% tests passed" in succeed("ctest", cwd=tmp_path).stdout


@needs("cmake")
def test_cmake_can_ask_for_a_version(sdk, tmp_path):
    requests = {"": 1, "0": 1, f"{__version__} EXACT": 1, "0...99": 1, "99": 0, f"0...<{__version__}": 0}
    lines = ["cmake_minimum_required(VERSION 3.19)", "project(versions NONE)"]
    for request in requests:
        lines += [f"find_package(xpusim {request} QUIET)", 'message(STATUS "found ${xpusim_FOUND}")']
    (tmp_path / "CMakeLists.txt").write_text("\n".join(lines))
    printed = succeed("cmake", "-S", tmp_path, "-B", tmp_path / "build", f"-DCMAKE_PREFIX_PATH={sdk}").stdout
    assert re.findall(r"found (\d)", printed) == list(map(str, requests.values()))


@needs("pkg-config")
def test_the_c_example_builds_with_pkg_config(sdk, tmp_path):
    flags = succeed("pkg-config", "--cflags", "--libs", "xpusim", PKG_CONFIG_PATH=sdk / "lib64/pkgconfig").stdout
    succeed("gcc", EXAMPLES / "c/round_trip.c", *shlex.split(flags), "-o", tmp_path / "app")
    result = succeed(tmp_path / "app")
    assert "came back intact" in result.stdout and result.stderr == ""


def complaint(program):
    result = run(program)
    (line,) = result.stderr.splitlines()
    assert result.returncode == 2
    return line


def test_another_version_is_refused_until_the_sdk_is_rebuilt_in_place(sdk, tmp_path, monkeypatch):
    folder = tmp_path / "größere sdk"
    monkeypatch.setattr(headers, "__version__", "0.0.1")
    build_sdk(folder)
    program = build(folder, PROGRAMS / "runtime.c", tmp_path / "app")
    line = complaint(program)
    assert "from xpusim 0.0.1" in line and line.endswith(f"xpusim sdk '{folder}'")

    (folder / "notes.txt").write_text("mine")
    assert f"-I'{folder}/include'" in succeed(*XPUSIM, "sdk", folder.name, cwd=tmp_path).stdout
    assert (folder / "notes.txt").read_text() == "mine"
    succeed(program, XPUSIM_DEVICE_COUNT=2)


def test_another_libpython_is_refused(sdk, tmp_path):
    (tmp_path / "python.c").write_text(
        'int Py_IsInitialized(void) { return 0; }\nconst char* Py_GetVersion(void) { return "2.7.18"; }\n'
    )
    other = build(sdk, tmp_path / "python.c", tmp_path / "libpython2.7.so", "-shared", "-fPIC")
    line = complaint(build(sdk, PROGRAMS / "runtime.c", tmp_path / "app", "-Wl,--no-as-needed", other))
    assert "links another libpython" in line and "xpusim sdk" in line


def test_an_environment_that_has_changed_is_named(sdk, tmp_path, monkeypatch):
    succeed(sys.executable, "-m", "venv", "--without-pip", tmp_path / "empty vénv")
    monkeypatch.setattr(sys, "executable", str(tmp_path / "empty vénv/bin/python"))
    build_sdk(tmp_path / "sdk")
    program = build(tmp_path / "sdk", PROGRAMS / "runtime.c", tmp_path / "app")
    assert "No module named 'xpusim'" in complaint(program)
    shutil.rmtree(tmp_path / "empty vénv")
    assert "its Python is gone" in complaint(program)


def test_a_missing_compiler_says_what_to_install(tmp_path):
    result = run(*XPUSIM, "sdk", tmp_path / "sdk", PATH="", CC=" ")
    (line,) = result.stderr.splitlines()
    assert result.returncode == 2 and "apt install g++" in line and not (tmp_path / "sdk").exists()


def test_a_missing_libpython_says_what_to_install(sdk, tmp_path, monkeypatch):
    monkeypatch.setitem(sysconfig.get_config_vars(), "LIBDIR", str(tmp_path))
    monkeypatch.setattr(sys, "base_prefix", str(tmp_path))
    with pytest.raises(XpuError, match=r"apt install libpython3\.\d+"):
        build_sdk(tmp_path / "sdk")


@pytest.mark.parametrize(("in_the_way", "reason"), [("lib64/libxpurt.so", "overwrite"), ("xre", "not a folder")])
def test_files_that_are_not_the_sdks_are_left_alone(sdk, tmp_path, in_the_way, reason):
    (tmp_path / in_the_way).parent.mkdir(exist_ok=True)
    (tmp_path / in_the_way).write_text("the vendor's")
    before = set(tmp_path.rglob("*"))
    with pytest.raises(InvalidArgument, match=reason):
        build_sdk(tmp_path)
    assert set(tmp_path.rglob("*")) == before and (tmp_path / in_the_way).read_text() == "the vendor's"
