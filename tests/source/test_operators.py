"""Compiled wrappers: linked in each way, called from Python, and checked as operators."""

import re
import shutil
from pathlib import Path

import numpy as np
import pytest

import xpusim
from tests.sdk.building import succeed
from tests.support import context_on, kinds, new_stream, ok, ones
from xpusim import empty, runtime, to_device, xdnn
from xpusim.analysis.analyse import analyse
from xpusim.cluster import GlobalPtr, custom_operator, load_library
from xpusim.testing import OperatorMismatch, check_operator
from xpusim.trace.file import read_trace

PROGRAMS = Path(__file__).with_name("programs")
KERNELS, WRAPPERS = PROGRAMS / "operators.xpu", PROGRAMS / "operators.cpp"
SKIPS_THE_TAIL, READS_WHOLE_TILES, WRITES_ITS_INPUT, HAS_NO_FENCE = range(1, 5)
elementwise = custom_operator(reads={"x": "n"}, writes={"y": "n"})


def place(source, marker):
    lines = source.read_text().splitlines()
    return f"{source}:{next(n for n, line in enumerate(lines, 1) if line.endswith(f'// {marker}'))}"


def times(x, factor):
    return (x * np.float32(factor)).astype(x.dtype)


@pytest.fixture(scope="module")
def built(sdk, tmp_path_factory):
    folder, compiler = tmp_path_factory.mktemp("operators"), sdk / "xtdk/bin/clang++"
    succeed(compiler, "-c", KERNELS, "-o", folder / "kernels.o")
    succeed(compiler, "-c", WRAPPERS, PROGRAMS / "halving.cc", cwd=folder)
    succeed("ar", "rcs", "plugin.a", "kernels.o", "operators.o", cwd=folder)
    succeed(compiler, "-shared", "kernels.o", "operators.o", "-o", "libplugin.so", cwd=folder)
    return folder


@pytest.fixture(scope="module")
def library(built):
    return load_library(built / "libplugin.so")


@pytest.fixture(scope="module")
def scale(library):
    @elementwise
    @library.wrapper
    def scale(x, y, factor, n, fault=0): ...

    return scale


@pytest.mark.parametrize("inputs", ["kernels.o operators.o", "plugin.a", "./libplugin.so"])
def test_a_programs_kernels_give_right_values_however_they_are_linked(sdk, built, inputs):
    libraries = f"-L{sdk}/lib64", f"-Wl,-rpath,{sdk}/lib64", "-lxpuapi", "-lxpurt"
    succeed("g++", "halving.o", *inputs.split(), *libraries, "-o", "halving", cwd=built)
    result = succeed("./halving", cwd=built)
    assert (list(map(float, result.stdout.split())), result.stderr) == ([i / 2 for i in range(100)], "")


def test_an_archives_extern_c_wrapper_takes_its_types_from_annotations(built, ctx):
    library = load_library(built / "plugin.a")

    @library.wrapper
    def halve(x: GlobalPtr[np.float32], y: GlobalPtr, n: np.int64): ...

    y = empty(3)
    ok(halve(ctx, to_device(np.float32([2, 4, 7])), y.ptr, n=3))
    assert y.numpy().tolist() == [1, 2, 3.5]
    with pytest.raises(TypeError, match='halve is extern "C", so its symbol has no types: annotate x'):
        library.wrapper(lambda x, y, n: ..., name="halve")


@pytest.mark.parametrize("dtype", [np.float32, np.int32])
@pytest.mark.parametrize("reference", [times, "cpu"])
def test_each_instantiation_agrees_with_numpy_and_with_its_cpu_path(scale, dtype, reference):
    assert check_operator(scale, reference, {"factor": [-2.5, 3], "n": range(1, 2000)}, dtype=dtype, cases=15) == 15


@pytest.mark.parametrize("reference", [times, "cpu"])
def test_a_wrong_result_shrinks_to_the_smallest_call(scale, reference):
    with pytest.raises(OperatorMismatch, match=r"y\[4\] is .* 1 of 5 values differ") as caught:
        check_operator(scale, reference, {"factor": 2, "n": range(1, 2000), "fault": SKIPS_THE_TAIL}, cases=15)
    assert caught.value.arguments["n"] == 5


@pytest.mark.parametrize(
    ("fault", "n", "marker", "phrase"),
    [(READS_WHOLE_TILES, 33, "fetch", "60 bytes past the end"), (WRITES_ITS_INPUT, 1, "scribble", "does not declare")],
)
def test_a_finding_shrinks_and_has_the_kernels_line_and_the_launchs(scale, fault, n, marker, phrase, capfd):
    with pytest.raises(OperatorMismatch) as caught:
        check_operator(scale, times, {"factor": 2, "n": range(1, 2000), "fault": fault}, cases=15)
    assert caught.value.arguments["n"] == n and capfd.readouterr().err == ""
    for part in (f"{place(KERNELS, marker)}: error: out-of-bounds", phrase, place(WRAPPERS, "launch")):
        assert part in str(caught.value)


def test_a_warning_is_printed_once(scale, capfd):
    check_operator(scale, times, {"factor": 2, "n": range(1, 5), "fault": HAS_NO_FENCE})
    assert re.findall(r"(.*): warning: missing-fence", capfd.readouterr().err) == [place(KERNELS, "send")]


def test_a_refusal_is_explained_whether_or_not_the_wrapper_passes_it_on(scale):
    with pytest.raises(OperatorMismatch, match=r"WRAPPER_ASSERT_LT\(n, 100000\) failed"):
        check_operator(scale, times, {"factor": 2, "n": 100000})
    with xpusim.simulate("p800"), pytest.raises(OperatorMismatch, match=r"built for generation 2.* such as r200"):
        check_operator(scale, times, {"factor": 2, "n": 1})


def test_a_library_call_that_changes_an_input_is_found(library):
    operator = elementwise(library.wrapper(lambda x, y, n: ..., name="plugin::clears_its_input"))
    with pytest.raises(OperatorMismatch, match="it changed x"):
        check_operator(operator, lambda x: x, {"n": range(1, 9)})


def test_a_wrapper_of_several_calls_is_one_span_of_the_trace(library, tmp_path):
    @custom_operator(reads={"x": "shape"}, writes={"y": "shape"})
    @library.wrapper
    def doubled_relu(x, y, shape): ...

    assert check_operator(doubled_relu, lambda x: 2 * np.maximum(x, 0), {"shape": [(3,), (5, 7), (2, 3, 40)]}) == 3
    with pytest.raises(xpusim.InvalidArgument, match="doubled_relu fails on a kCPU context"):
        check_operator(doubled_relu, "cpu", {"shape": [(3,)]})
    with xpusim.simulate("r200", trace=tmp_path / "run.jsonl") as sim, new_stream() as stream:
        ok(doubled_relu(context_on(stream), ones(6), empty(6), [2, 3]) or runtime.xpu_wait(stream))
    assert [launch.name for launch in sim.launches] == ["relu", "scale", "scale"] and sim.findings == []
    assert list(analyse(read_trace(tmp_path / "run.jsonl")).spans) == ["doubled_relu"]


def test_the_declared_extents_hold_inside_a_larger_buffer(scale, sim, ctx):
    x, y = ones(64), empty(64)
    assert scale(ctx, x, y, 2, 65) == scale(ctx, x, x.ptr + 4, 2, 8) == xdnn.INVALID_PARAM and not sim.launches
    ok(scale(ctx, x, y, 2, 33, READS_WHOLE_TILES))
    assert (runtime.xpu_wait(), kinds(sim)) == (-714, ["out-of-bounds", "overlap", "out-of-bounds"])
    assert "x is held to its declared extent" in sim.findings[-1].message


def test_values_and_the_context_arrive_as_cpp_sees_them(library):
    @library.wrapper
    def echo(seen, small, large, real, half, flag, mode: int, list): ...

    seen = np.zeros(14)
    with xpusim.simulate("p800", device_count=2):
        ok(runtime.xpu_set_device(1))
        with new_stream() as stream:
            ctx = context_on(stream)
            ok(ctx.set_ncluster(3) or xdnn.set_workspace_l3_size(ctx, 4096))
            assert echo(ctx, seen, -5, 2**32 - 1, 0.1, 1.5, True, 2, [1, 2, 0.25]) == 3
            assert xpusim.last_error() == "echo: the wrapper returned 3"
        of_the_context = [stream % 2**32, xdnn.kXPU3, 1, 3, 4096, ctx._gm_mgr.get_size(), -1]
        assert seen.tolist() == [-5, 2**32 - 1, 0.1, 1.5, 1, 2, 0.25, *of_the_context]
        with pytest.raises(xpusim.InvalidArgument, match="small is 128, which is no int8"):
            echo(ctx, seen, 128, 0, 0, 0, 0, 0, [0])


def test_a_template_of_two_types_needs_its_arguments_named_to_be_an_operator(library, ctx):
    def convert(x, y, n): ...

    y = empty(1, np.int32)
    ok(library.wrapper(convert)(ctx, to_device(np.float32([2.5])), y, 1))
    assert y.numpy() == 2
    with pytest.raises(TypeError, match=r"(?s)one type that varies.*convert<float, int>.*convert<int, float>"):
        elementwise(library.wrapper(convert))
    with pytest.raises(TypeError, match="could be any of these"):
        library.wrapper(convert)(ctx, y.ptr, y.ptr, 1)
    with pytest.raises(TypeError, match="is given int32 x, int32 y, but the library has"):
        library.wrapper(convert)(ctx, y, y, 1)
    assert check_operator(elementwise(library.wrapper(name="convert<int,float>")(convert)), lambda x: x, {"n": 5}) == 1


@pytest.mark.parametrize(
    ("name", "stub", "declaration", "phrase"),
    [
        ("cale", lambda: ..., {}, r"(?s)exports no int cale\(Context\*, ...\).*plugin::scale<float>"),
        ("scale", lambda x, y: ..., {}, "names 2 parameters after the context"),
        ("scale", lambda ctx, x, y, factor, n, fault: ..., {}, "leave ctx out"),
        ("takes_text", lambda text: ..., {}, "text of .* is a std::.*string"),
        ("scale", lambda x, y, factor, n, fault: ..., {"reads": {"x": "n"}}, "y is a pointer, so list it"),
        ("scale", lambda x, y, factor, n, fault: ..., {"reads": {"factor": "n"}}, "factor, which is no pointer"),
        ("scale", lambda x, y, factor, n, fault: ..., {"macs": 1}, "neither macs nor elements"),
    ],
)
def test_a_declaration_that_does_not_fit_says_why(library, name, stub, declaration, phrase):
    with pytest.raises((TypeError, xpusim.InvalidArgument), match=phrase):
        custom_operator(**declaration)(library.wrapper(stub, name=name))


def test_a_library_that_cannot_be_built_or_loaded_says_why(clang, tmp_path):
    (tmp_path / "k.xpu").write_text("\nint f() { return missing; }")
    (tmp_path / "text.so").write_text("no library")
    for name, phrase in {"k.xpu": r"k.xpu:2:\d+: error: .*missing", "text.so": "too short", "no.so": "No such"}.items():
        with pytest.raises(xpusim.InvalidArgument, match=phrase):
            load_library(tmp_path / name)


def test_a_library_that_was_rebuilt_is_loaded_afresh(clang, tmp_path, ctx):
    for version in (1, 2):
        (tmp_path / "f.c").write_text(f"int version(void* ctx) {{ return {version}; }}")
        succeed("gcc", "-shared", "f.c", "-o", "new.so", cwd=tmp_path)
        library = load_library(shutil.move(tmp_path / "new.so", tmp_path / "f.so"))
        assert library.wrapper(lambda: ..., name="version")(ctx) == version
