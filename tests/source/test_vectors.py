"""Every vector instruction of the table, against NumPy and exact fractions."""

import math
import operator
from fractions import Fraction

import numpy as np
import pytest

from tests.source.kernels import Kernels
from xpusim.cluster.machine.vector_families import TYPES, vector_instructions

MASK, SLIDE = 0x5A3C_96E1_B2D4_C768, 128
BITS_AND_LEAST_EXPONENT = {"float32": (24, -126), "float16": (11, -14), "bfloat16": (8, -126)}
ROUNDERS = {"": round, "_rz": math.trunc, "_ru": math.ceil, "_rd": math.floor}
EXACT = {"add": operator.add, "sub": operator.sub, "mul": operator.mul, "mac": lambda a, b, c: a * b + c}
ON_LANES = {"max": np.maximum, "min": np.minimum, "abs": np.abs, "sll": lambda a, b: b << a % (8 * b.itemsize)}
ON_BITS = {"and": np.bitwise_and, "or": np.bitwise_or, "xor": np.bitwise_xor}
TESTS = {"eq": np.equal, "neq": np.not_equal, "lt": np.less, "le": np.less_equal}
PUT = """
template <typename T>
__device__ void put(char*& out, T value) { mfence(); LM2GM(&value, out, sizeof value); out += 64; }
"""
SOURCE_OFFSETS = {name: 64 * index for index, name in enumerate(TYPES, 3)}
ENTRIES = {name: [each for each in vector_instructions() if each.type.name == name] for name in TYPES}


def rounded(exact, element, rounding=""):
    bits, least = BITS_AND_LEAST_EXPONENT[element]
    unit = Fraction(2) ** (max(math.frexp(exact)[1] - 1, least) - bits + 1)
    return float(ROUNDERS[rounding](Fraction(exact) / unit) * unit)


def encode(values, element):
    if element == "bfloat16":
        return (np.float32(values).view(np.uint32) >> 16).astype(np.uint16).view(np.uint8)
    return np.asarray(values).astype(element).view(np.uint8)


def decode(raw, element):
    if element == "bfloat16":
        return (raw.view(np.uint16).astype(np.uint32) << 16).view(np.float32)
    return raw.view(element)


def operands(type):
    rng = np.random.default_rng(1)
    if type.is_float:
        values = rng.standard_normal((3, type.lanes)) * 2.0 ** rng.integers(-5, 5, (3, type.lanes))
        raw = np.array([encode([rounded(each, type.element) for each in row], type.element) for row in values])
    else:
        raw = rng.integers(0, 256, (3, 64), np.uint8)
    raw[1, 24:32], raw[1, 8:12] = raw[0, 24:32], raw[0, :4]  # Some lanes are equal.
    return raw


def statement(entry):
    name, shape, memory = entry.name, entry.family.shape, entry.variant
    mask = ", mask" * bool(entry.masking)
    tail = ", c" * (entry.masking == "_mh") + mask
    first = f"vextract_{entry.type.name}(a)" if entry.variant == "sv" else "a"
    if shape == "load":
        return f"vstore_{memory}_int8x64({memory}, (int8x64_t)b); put(out, {name}({memory}{tail}));"
    if shape == "store":
        prepare = f"vstore_{memory}_int8x64({memory}, (int8x64_t)c)"
        return f"{prepare}; {name}({memory}, b{mask}); put(out, vload_{memory}_int8x64({memory}));"
    arguments = {
        "binary": f"{first}, b{tail}",
        "accumulate": f"{first}, b, c{tail}",
        "compare": f"{first}, b{tail}",
        "extract": "a, 8",
        "slide": f"{SLIDE}, a",
        "unary": "a",
        "convert": f"vload_lm_{entry.family.source}(in + {SOURCE_OFFSETS.get(entry.family.source)})",
        "constant": "",
    }
    return f"put(out, {name}({arguments[shape]}));"


def kernel(name):
    return f"""
KERNEL {name}(const char* inputs, char* out, long long mask) {{
  __simd__ char in[{64 * (3 + len(TYPES))}], lm[64];
  __simd__ __shared__ char sm[64];
  __simd__ __group_shared__ char gsm[64];
  GM2LM(inputs, in, sizeof in);
  {name}_t a = vload_lm_{name}(in), b = vload_lm_{name}(in + 64), c = vload_lm_{name}(in + 128);
  {chr(10).join(map(statement, ENTRIES[name]))}
}}"""


@pytest.fixture(scope="module")
def kernels(sdk, tmp_path_factory):
    return Kernels(sdk, tmp_path_factory.mktemp("vectors"), PUT + "".join(map(kernel, TYPES)))


def arithmetic(entry, a, b, c):
    operation, element = entry.family.operation, entry.type.element
    inputs = (a, b, c)[: {"mac": 3, "abs": 1}.get(operation, 2)]
    if operation in ON_BITS:
        return decode(ON_BITS[operation](encode(a, element), encode(b, element)), element)
    if operation not in EXACT or not entry.type.is_float:
        return (EXACT | ON_LANES)[operation](*inputs)
    exact = [EXACT[operation](*(Fraction(float(each)) for each in lane)) for lane in zip(*inputs)]
    return [rounded(each if entry.rounding else rounded(each, "float32"), element, entry.rounding) for each in exact]


def converted(entry):
    source, lanes = TYPES[entry.family.source], entry.type.lanes
    values = [rounded(float(each), entry.type.element) for each in decode(operands(source)[0], source.element)]
    if entry.variant == "h":
        return values[lanes:] or [0] * (lanes - len(values)) + values
    return (values + [0] * lanes)[:lanes]


def expected(entry, a, b, c):
    shape, operation, lanes = entry.family.shape, entry.family.operation, entry.type.lanes
    is_on = np.array([MASK >> lane & 1 or not entry.masking for lane in range(lanes)], bool)
    a = np.full_like(a, a[0]) if entry.variant == "sv" else a
    if shape == "compare":
        return np.packbits(TESTS[operation](a, b) & is_on, bitorder="little")
    if shape == "extract":
        return encode(a[3:4], "float32" if entry.type.is_float else entry.type.element)
    if shape in ("load", "store"):
        values = b
    elif shape == "slide":
        values = np.pad(a, (0, lanes))[SLIDE * lanes // 512 :][:lanes]
    elif shape == "constant":
        values = np.full(lanes, operation == "one")
    elif operation == "shuffle2":
        values = a.reshape(-1, 2)[:, ::-1].ravel()
    else:
        values = converted(entry) if shape == "convert" else arithmetic(entry, a, b, c)
    return encode(np.where(is_on, values, c if entry.masking == "_mh" else 0), entry.type.element)


@pytest.mark.parametrize("name", TYPES)
def test_every_instruction_of_a_type(kernels, name):
    raw, entries = operands(TYPES[name]), ENTRIES[name]
    inputs = np.concatenate([raw, [operands(each)[0] for each in TYPES.values()]])
    _, results = kernels.run(name, inputs, np.zeros((len(entries), 64), np.uint8), np.int64(MASK))
    for entry, result in zip(entries, results):
        want = expected(entry, *(decode(each, entry.type.element) for each in raw))
        assert result[: len(want)].tolist() == want.tolist(), entry.name
