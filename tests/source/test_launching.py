"""What arrives in Python when compiled code launches a kernel."""

import pickle
import struct
import textwrap
from pathlib import Path

import pytest
from llvmlite import binding

from tests.sdk.building import run, succeed
from tests.support import python, write_script

PROGRAMS = Path(__file__).with_name("programs")
RECORDING = """
import _ctypes, atexit, ctypes, pickle, shutil, types
from xpusim import runtime
from xpusim.cluster.source import launch

launches = []
def record(call, image, symbol, clusters, cores, stream, arguments):
    launches.append(types.SimpleNamespace(
        name=call.name, site=call.site, image=image, symbol=symbol, shape=(clusters, cores), arguments=arguments,
        is_on_default_stream=stream in call.state.default_streams))
launch.launch_kernel = record
atexit.register(lambda: open("launches", "wb").write(pickle.dumps(launches)))
"""
PLUGIN_FLAGS = "-std=c++11", "-O2", "-fPIC", "-Wall", "-Werror", "--target=x86_64-baidu-linux-gnu", "--sysroot=/"
KERNEL_FLAGS = "--xpu-arch=xpu3", "-D", "__XPU3__", "-fno-builtin", "-mllvm", "-fix-mfence=all"


def recorded(folder, source):
    result = python(write_script(folder, RECORDING + textwrap.dedent(source)), cwd=folder)
    assert (result.returncode, result.stderr) == (0, "")
    return pickle.loads((folder / "launches").read_bytes())


def site(name, marker):
    lines = (PROGRAMS / name).read_text().splitlines()
    return f"{PROGRAMS / name}:{next(n for n, line in enumerate(lines, 1) if line.endswith(f'// {marker}'))} ("


def libraries(sdk):
    return f"-L{sdk}/xre/so", f"-L{sdk}/xhpc/xdnn/so", "-lxpurt", "-lxpuapi", f"-Wl,-rpath,{sdk}/xre/so"


@pytest.fixture(scope="module")
def launches(sdk, tmp_path_factory):
    folder = tmp_path_factory.mktemp("launches")
    succeed(sdk / "xtdk/bin/clang++", "-O2", "-shared", PROGRAMS / "launches.xpu", "-o", folder / "k.so")
    return recorded(folder, "k = ctypes.CDLL('./k.so'); k.arguments(), k.indirectly(), k.in_threads()")


def test_arguments_of_any_size_and_number_arrive_as_bytes(launches):
    mixed, bare, many = launches[:3]
    letter, small, *rest = mixed.arguments
    assert (mixed.name, mixed.shape, letter, struct.unpack("bh", small)) == ("mixed", (4, 8), b"a", (1, 2))
    assert rest == [struct.pack("d", 0.25), struct.pack("300i", *range(300)), b"\1"]
    assert (bare.symbol, bare.arguments, many.arguments) == ("bare", [], [struct.pack("i", 5)] * 200)


def test_each_kernel_is_in_its_image(launches):
    (image,) = {launch.image for launch in launches}
    module = binding.parse_bitcode(image.bitcode)
    assert not any(module.get_function(launch.symbol).is_declaration for launch in launches)
    assert (image.generation, image.fixes_fences) == (2, False)


def test_a_launch_may_be_in_a_macro_through_a_pointer_or_in_anothers_argument(launches):
    macro, pointer, inner, outer = launches[3:7]
    assert [(each.shape, each.arguments[0][0]) for each in (macro, pointer, inner, outer)] == [
        ((1, 2), 1), ((3, 4), 2), ((5, 6), 3), ((7, 8), 4)
    ]  # fmt: skip
    for launch, marker in ((macro, "macro"), (pointer, "pointer"), (outer, "outer")):
        assert launch.site == f"{site('launches.xpu', marker)}indirectly)"


def test_threads_keep_their_launches_apart(launches):
    seen = sorted((launch.shape[0], launch.arguments[0][0]) for launch in launches[7:])
    assert seen == [(thread, thread) for thread in (1, 2, 3, 4) for _ in range(50)]


@pytest.fixture(scope="module")
def archive(sdk, tmp_path_factory):
    folder = tmp_path_factory.mktemp("plugin")
    compiler = sdk / "xtdk/bin/clang++", *PLUGIN_FLAGS, "-fxpu-launch-return", "-c"
    succeed(
        *compiler, *KERNEL_FLAGS, "-mllvm", "--xpu-inline-cost", PROGRAMS / "kernels.xpu", "--basename", "k", cwd=folder
    )
    succeed(*compiler, "-x", "xpu", PROGRAMS / "wrapper.cpp", "-fvisibility=hidden", "--xpu-host-only", cwd=folder)
    succeed("ar", "rcs", "plugin.a", "k.device.bin.o", "k.o", "wrapper.o", cwd=folder)
    return folder / "plugin.a"


def test_a_plugin_is_built_as_the_vendors_are(sdk, archive, tmp_path):
    whole = "-Wl,--whole-archive", archive, "-Wl,--no-whole-archive"
    assert (
        succeed("g++", "-shared", *whole, *libraries(sdk), "-Wl,--no-undefined", "-o", tmp_path / "k.so").stderr == ""
    )
    script = "assert ctypes.CDLL('./k.so').wrapped(ctypes.c_void_p(runtime.xpu_stream_create()[1])) == 0"
    (launch,) = recorded(tmp_path, f"import os; os.environ['XPUSIM_CHECKS'] = 'off'\n{script}")
    assert (launch.name, launch.symbol, launch.shape) == ("scale", "_ZN4xpu35scaleIfEEvPT_S1_x", (3, 64))
    assert launch.arguments == [bytes(8), struct.pack("f", 0.5), struct.pack("q", 7)]
    assert launch.site.startswith(site("wrapper.cpp", "wrapped")) and not launch.is_on_default_stream
    assert (launch.image.generation, launch.image.fixes_fences) == (3, True)
    assert 'c"xpusim.group_shared\\00"' in str(binding.parse_bitcode(launch.image.bitcode))


def test_an_executable_gets_a_refused_launchs_code(sdk, archive, tmp_path):
    (tmp_path / "main.c").write_text("int wrapped(void*); int main(void) { return 40 + wrapped((void*)8); }")
    succeed("g++", "-x", "c", "main.c", "-x", "none", archive, *libraries(sdk), cwd=tmp_path)
    result = run(tmp_path / "a.out")
    assert result.returncode == 42 and "invalid-handle" in result.stderr and "the code is -" in result.stderr
    assert site("wrapper.cpp", "wrapped") in result.stderr


def test_a_launch_that_gives_no_code_is_explained(cc, tmp_path):
    (tmp_path / "k.cpp").write_text("__attribute__((global)) void k() {}\nint main() { k<<<1, 1>>>(); }")
    cc("--xpu-host-only", "k.cpp")
    assert f"{tmp_path}/k.cpp:2 (main): launch: this kernel has no device code" in succeed(tmp_path / "a.out").stderr


def test_a_library_may_be_unloaded_and_replaced(cc, tmp_path):
    for version in (1, 2):
        kernel = f"__attribute__((global)) void k(int* x) {{ *x = {version}; }}"
        last_act = "static struct Last { ~Last() { k<<<9, 1>>>(0); } } last;"
        entry = 'extern "C" void go() { k<<<1, 1>>>(0); }'
        (tmp_path / "k.xpu").write_text(kernel + last_act + "\n" * version + entry)
        cc("-shared", "k.xpu", "-o", f"{version}.so")
    first, at_unloading, second, _ = recorded(
        tmp_path,
        """
        for version in (1, 2):
            library = ctypes.CDLL(shutil.move(f"{version}.so", "./k.so"))
            library.go()
            _ctypes.dlclose(library._handle)
        """,
    )
    assert first.site.endswith("k.xpu:2 (go)") and second.site.endswith("k.xpu:3 (go)")
    assert at_unloading.image == first.image != second.image and b"BC" in second.image.bitcode[:2]
