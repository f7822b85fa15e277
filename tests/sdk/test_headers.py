"""The headers cover the whole API, and a call through them means what it means in Python."""

import ctypes
import functools
import itertools
import re

import ml_dtypes
import numpy as np
import pytest

import xpusim
from tests.api.calls import CALLS
from tests.api.test_every_operator import PAGE, function_named, with_pointers
from tests.reference.products import TFLOAT32_CASES, as_tfloat32
from tests.sdk.building import PROGRAMS, STRICT, build, run, succeed
from tests.support import malloc
from xpusim import runtime, xdnn
from xpusim.device_api.declare import Struct
from xpusim.device_api.declare.host import HostArrayParameter, HostOutParameter
from xpusim.device_api.declare.host_list import HostListParameter
from xpusim.device_api.declare.parameters import PointerParameter, ValueParameter
from xpusim.device_api.declare.structs import ENUMERATIONS
from xpusim.device_api.library import declarations
from xpusim.device_api.native import prototypes
from xpusim.device_api.native.spelling import cpp_literal
from xpusim.schema.records import Launch
from xpusim.trace.file import read_trace

pytestmark = pytest.mark.slow

ARENA = 32 * PAGE  # The log is compared on the last five digits of each address.
SPELLINGS = dict(float32="float", float64="double", int8="signed char", int16="short", int32="int", int64="long long")
SPELLINGS |= {f"uint{bits}": f"uint{bits}_t" for bits in (8, 16, 32, 64)}
EVERY_OPERATOR = """
#include "xfa/flash_api.h"
#include "xpu/xdnn.h"
namespace api = baidu::xpu::api;
namespace xfa = baidu::xpu::xfa;
int variable;
char* arena;
api::Context* ctx;
%s
int main() {
  xpu_malloc(reinterpret_cast<void**>(&arena), %d);
  ctx = api::create_context();
  %s
}
"""


def label_of(parameter):
    return parameter.kind.label if isinstance(parameter, ValueParameter) else ""


def nulled(pointer):
    """In a list, the first."""
    return [None] * len(pointer[:1]) + pointer[1:] if isinstance(pointer, list) else None


def variants(function, arguments):
    """Each call's types, whether they are written out, and its arguments."""
    usual, last = ({template: allowed[at] for template, allowed in function.templates.items()} for at in (0, -1))
    pairs = zip(function.parameters, arguments)
    nulls = [nulled(each) if isinstance(p, PointerParameter) and p.role.nullable else each for p, each in pairs]
    leaky = xdnn.Activation_t(xdnn.Activation_t.LEAKY_RELU, 0.25)
    other = [leaky if label_of(p) == "Activation_t" else each for p, each in zip(function.parameters, arguments)]
    required = sum(p.default is p.empty for p in function.__signature__.parameters.values()) - 1
    return [(usual, True, nulls), (usual, False, arguments), (usual, False, nulls[:required]), (last, True, other)]


def spelled(name):
    return SPELLINGS.get(name, name)


def listed(values):
    return "{" + ", ".join(listed(each) if isinstance(each, list | tuple) else str(each) for each in values) + "}"


def pointer_in_cpp(pointee, offset):
    return "nullptr" if offset is None else f"({pointee}*)(arena + {offset})"


def vector_param_in_cpp(element, value):
    """Its host values are never freed, since a struct may keep them."""
    value = value if isinstance(value, xdnn.VectorParam) else xdnn.VectorParam(value)
    cpu = "nullptr" if value.cpu is None else f"new {element}[{len(value.cpu)}]{listed(value.cpu)}"
    return f"api::VectorParam<{element}>{{{cpu}, {len(value.cpu or ())}, {pointer_in_cpp(element, value.xpu)}}}"


def struct_in_cpp(value):
    members = {each.name: in_cpp(each, getattr(value, each.name), {}, itertools.repeat("")) for each in value._members}
    required = [members[name] for name, each in value._constructors[0].parameters.items() if each.default is each.empty]
    assigned = "".join(f" made.{name} = {spelling};" for name, spelling in members.items())
    return f"[] {{ api::{type(value).__name__} made({', '.join(required)});{assigned} return made; }}()"


def in_cpp(parameter, value, types, vector_styles):
    if isinstance(parameter, PointerParameter | HostArrayParameter):
        element = spelled(types.get(parameter.pointee, parameter.pointee or "int32"))
        element = "int64_t" if parameter.pointee == "int64" else element  # Only a template takes `long long` too.
        one = functools.partial(
            pointer_in_cpp if isinstance(parameter, PointerParameter) else vector_param_in_cpp, element
        )
        return listed(map(one, value)) if parameter.is_list else one(value)
    if isinstance(parameter, HostListParameter):
        return f"*new std::vector<{spelled(types.get(parameter.pointee, parameter.pointee))}>"
    if isinstance(parameter, HostOutParameter):
        return "variable"
    if isinstance(value, Struct):
        return struct_in_cpp(value)
    if isinstance(value, xdnn.Activation_t):
        return f"{{api::Activation_t::act_enum({value.type}), {value.parameter}}}"
    label = label_of(parameter)
    if label in ("vector", "vectors"):
        style = next(vector_styles)
        return (f"std::vector<{style}>" if style and label == "vectors" else style) + listed(value)
    if label == "Activation_t":
        return f"api::Activation_t::act_enum({int(value)})"
    if label and parameter.kind.enumeration:
        scope = "" if label in ENUMERATIONS and ENUMERATIONS[label].is_global else "api::"
        members = [f"{scope}{label}({int(each)})" for each in (value if parameter.kind.is_data else [value])]
        return listed(members) if parameter.kind.is_data else members[0]
    return cpp_literal(value, "float" if label == "floats" else "double")


def in_python(name):
    if name.isdecimal():
        return int(name)
    return getattr(xdnn, name) if name in ("bfloat16", "tfloat32", "int_with_ll_t") else np.dtype(name).type


def logged_calls(path):
    """Each call's types and values, and where in the arena each pointer is."""
    return [re.sub(r"^xdnn #\d+: | at .*|0x\w+(?=\w{5})", "", line) for line in path.read_text().splitlines()]


def test_every_operator_gets_from_cpp_what_it_gets_from_python(sdk, tmp_path, monkeypatch):
    variables = dict(DEVICE="p800", TIMING_ONLY="1", CHECKS="off")
    for name, value in variables.items():
        monkeypatch.setenv(f"XPUSIM_{name}", value)
    monkeypatch.setenv("XPUAPI_DEBUG", "1")
    monkeypatch.setenv("XDNN_LOG_FILE", str(tmp_path / "python.log"))
    styles = itertools.cycle(["", "std::vector<int>", "std::vector<int64_t>"])
    functions, codes = [], []
    in_the_header = {name: call for name, call in CALLS.items() if name not in prototypes.EXPORTED}
    with xpusim.simulate():
        ctx, arena = xdnn.Context(), malloc(ARENA)
        for number, (name, call) in enumerate(in_the_header.items()):
            function, public, statements = declarations()[name], function_named(name), ""
            qualified = ("" if name.startswith("xfa.") else "api::") + function.name.replace(".", "::")
            for types, explicit, arguments in variants(function, call):
                pointers = range(arena, arena + ARENA, PAGE)
                code = public[tuple(map(in_python, types.values()))](ctx, *with_pointers(arguments, pointers))
                codes.append(f"{name} {code:d}")
                offsets = with_pointers(arguments, range(0, ARENA, PAGE))
                values = ", ".join(in_cpp(p, each, types, styles) for p, each in zip(function.parameters, offsets))
                brackets = f"<{', '.join(map(spelled, types.values()))}>" if explicit and types else ""
                statements += f'  printf("{name} %d\\n", {qualified}{brackets}(ctx, {values}));\n'
            assert codes[-3] == f"{name} {0 if function.is_supported else 4}"
            functions.append(f"void call{number}() {{\n{statements}}}\n")
    calls = "".join(f"call{number}();" for number in range(len(functions)))
    (tmp_path / "every.cc").write_text(EVERY_OPERATOR % ("".join(functions), ARENA, calls))
    result = succeed(build(sdk, tmp_path / "every.cc", tmp_path / "every"), XDNN_LOG_FILE=tmp_path / "cpp.log")
    assert result.stdout.splitlines() == codes
    assert logged_calls(tmp_path / "cpp.log") == logged_calls(tmp_path / "python.log")


def test_every_runtime_function_is_declared_and_called():
    in_the_header_alone = {"xpu_strerror", "xpu_device_model_str"}
    public = {name for name in runtime.__all__ if name.startswith("xpu_")}
    assert public - in_the_header_alone == {*prototypes.RUNTIME, *prototypes.RUNTIME_EX}
    called = re.findall(r"(\w+)\(", (PROGRAMS / "runtime.c").read_text())
    assert {*public, *prototypes.FUNCTIONS} <= set(called)


def test_the_runtime_works_from_c99_with_libxpurt_alone(runtime_program):
    assert "libxpuapi" not in succeed("ldd", runtime_program).stdout
    result = succeed(runtime_program, XPUSIM_DEVICE_COUNT=2, XPUSIM_SUMMARY=1)
    # C has nowhere to put an unknown code's number.
    texts = [runtime.xpu_strerror(code).removesuffix(f" {code}") for code in range(-820, -689)]
    assert result.stdout.splitlines() == texts
    assert "Findings" not in result.stderr


@pytest.mark.parametrize("scenario", ["context_members", "spellings"])
def test_what_real_programs_rely_on(scenarios, scenario):
    assert "Findings" not in succeed(scenarios, scenario, XPUSIM_SUMMARY=1).stderr


@pytest.mark.parametrize("options", [["-std=c++17", "-fno-exceptions", "-fno-rtti"], ["-std=c++20"]], ids=str)
def test_every_header_is_clean_in_newer_standards(sdk, tmp_path, options):
    """The other tests compile as C++11."""
    includes = "".join(f'#include "{path}"\n' for path in sorted((sdk / "include").rglob("*.h")))
    (tmp_path / "all.cc").write_text(includes + "using namespace baidu::xpu::api;\nfloat16 half = SUCCESS;\n")
    sources = [tmp_path / "all.cc", *[PROGRAMS / "scenarios.cc"] * ("-fno-exceptions" not in options)]
    succeed("g++", *options, *STRICT, "-fsyntax-only", f"-I{sdk}/include", *sources)


@pytest.fixture(scope="module")
def conversions(sdk):
    return ctypes.CDLL(build(sdk, PROGRAMS / "halves.cc", sdk.parent / "halves.so", "-O2", "-shared", "-fPIC"))


@pytest.mark.parametrize("half", [np.float16, ml_dtypes.bfloat16])
def test_half_conversions_match_numpy(conversions, half):
    def check(direction, values, dtype):
        got, want = np.empty(len(values), dtype), values.astype(dtype)
        getattr(conversions, f"{direction}_{half.__name__}")(values.ctypes, got.ctypes, len(values))
        numbers = ~np.isnan(want)
        assert np.isnan(got[~numbers]).all() and got[numbers].tobytes() == want[numbers].tobytes()

    with np.errstate(all="ignore"):
        halves = np.arange(1 << 16, dtype=np.uint16).view(half)
        check("from", halves, np.float32)
        # Every half and every tie between two is among these, and so is the float on each side of it.
        grid = np.arange(1 << 20, dtype=np.uint32) << 12
        check("to", np.concatenate([grid - 1, grid, grid + 1]).view(np.float32), half)


def test_tfloat32_rounds_to_nearest_even(conversions):
    got = np.empty_like(TFLOAT32_CASES)
    conversions.to_tfloat32(TFLOAT32_CASES.ctypes, got.ctypes, len(got))
    np.testing.assert_array_equal(got, as_tfloat32(TFLOAT32_CASES))


def test_the_library_exports_the_products_that_programs_declare_themselves(sdk, tmp_path):
    assert not any("fc_int" in header.read_text() for header in (sdk / "include").rglob("*.h"))
    program = build(sdk, PROGRAMS / "legacy_products.cc", tmp_path / "legacy", "-g")
    result = succeed(program, XPUSIM_TRACE=tmp_path / "run.jsonl", XPUSIM_SUMMARY=1)
    assert result.stdout.splitlines() == ["16.0 -2.0", "32.0 -1.0", "169.0 -2.0", "116.0 -2.0"]
    assert "Findings" not in result.stderr
    launches = [record for record in read_trace(tmp_path / "run.jsonl").records() if isinstance(record, Launch)]
    assert [launch.name for launch in launches] == ["fc_int8", *["fc_int16"] * 3]
    assert all(launch.stream != 0 and "legacy_products.cc:" in launch.site for launch in launches)


@pytest.mark.parametrize("level", ["-O0", "-Og", "-O1", "-O2"])
def test_function_pointers_and_sites_at_every_optimisation_level(sdk, tmp_path, level):
    result = run(build(sdk, PROGRAMS / "habits.cc", tmp_path / "habits", "-g", level), XPUSIM_TIMING_ONLY=1)
    assert result.stdout == "1 0 4\n"
    assert "habits.cc:18 (main): error: out-of-bounds in constant" in result.stderr
