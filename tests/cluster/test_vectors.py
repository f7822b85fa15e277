"""Every vector instruction against NumPy."""

import operator
import re

import ml_dtypes
import numpy as np
import pytest

from tests.cluster.support import both_modes, define, indented, run
from xpusim import cluster
from xpusim.cluster import GM2LM, LM2GM, kernel, local, mfence, svmul_float32x16, vload2_lm, vstore2_lm

MASK = 0b1010_0000_1111_0110
CHOSEN = (MASK >> np.arange(16) & 1).astype(bool)
OPERATIONS = {
    "add": operator.add,
    "sub": operator.sub,
    "mul": operator.mul,
    "max": np.maximum,
    "min": np.minimum,
    "and": operator.and_,
    "or": operator.or_,
    "xor": operator.xor,
}
COMPARISONS = {"eq": operator.eq, "neq": operator.ne, "lt": operator.lt, "le": operator.le}


def case_for(name, a, b, c):
    """A statement that leaves its result at `out`, which held `c`, and that result."""
    vector = f"{a.dtype}x16"
    if name.startswith("vset"):
        return f"vstore_lm_{vector}(out, {name}())", np.full(16, "one" in name)
    masking = name.partition("x16")[2]
    mask, rest = f", {MASK}" * bool(masking), {"": None, "_mz": 0, "_mh": c}[masking]
    if name.startswith("vload"):
        statement, whole = f"vstore_lm_{vector}(out, {name}({'common' if '_sm_' in name else 'tile'}{mask}))", a
    elif name.startswith("vstore_lm"):
        statement, whole = f"{name}(out, a{mask})", a
    elif name.startswith("vstore_sm"):
        statement = f"vstore_sm_{vector}(common + 32, c); {name}(common + 32, a{mask})"
        statement, whole = f"{statement}; vstore_lm_{vector}(out, vload_sm_{vector}(common + 32))", a
    else:
        prefix, operation = re.match(r"(vv|sv)([a-z]+)", name).groups()
        first, left = ("a", a) if prefix == "vv" else ("3", a.dtype.type(3))
        if operation in COMPARISONS:
            bits = (COMPARISONS[operation](left, b) << np.arange(16)).sum()
            return f"out[0] = {name}({first}, b)", np.r_[bits, c[1:]]
        third = ", c" * (operation == "mac" or masking == "_mh")
        statement = f"vstore_lm_{vector}(out, {name}({first}, b{third}{mask}))"
        whole = left * b.astype(np.float64) + c if operation == "mac" else OPERATIONS[operation](left, b)
    return statement, np.where(CHOSEN, whole, rest) if masking else whole


@both_modes
@pytest.mark.parametrize("dtype", ["float32", "int32"])
def test_every_instruction(tmp_path, plain, dtype):
    rng = np.random.default_rng(0)
    x = (rng.standard_normal((3, 16)) * (4 if dtype == "float32" else 1 << 28)).astype(dtype)
    x[:2, 1], x[0, 2] = 3, x[1, 2]
    names = [name for name in cluster.__all__ if re.search("x16|vset", name) and ("int" in name) == (dtype == "int32")]
    assert len(names) > 50
    statements, expected = zip(*(case_for(name, *x) for name in names))
    source = f"""
@kernel
def every(x, y):
    tile, common, results = local(48, x.dtype), shared(48, x.dtype), local({16 * len(names)}, x.dtype)
    GM2LM(x, tile, 192)
    GM2SM(x, common, 192)
    GM2LM(y, results, {64 * len(names)})
    a, b, c = vload_lm_{dtype}x16(tile), vload_lm_{dtype}x16(tile + 16), vload_lm_{dtype}x16(tile + 32)
{indented(f"out = results + {16 * row}; {statement}" for row, statement in enumerate(statements))}
    mfence()
    LM2GM(results, y, {64 * len(names)})
"""
    _, y = run(plain, define(tmp_path, source)["every"][1, 1], x, np.tile(x[2], (len(names), 1)))
    assert [name for name, got, want in zip(names, y, expected) if (got != want.astype(dtype)).any()] == []


@kernel
def scale(x, y, size):
    tile = local(32, x.dtype)
    GM2LM(x, tile, size)
    low, high = vload2_lm(tile)
    vstore2_lm(tile, svmul_float32x16(1.1, low), svmul_float32x16(-0.3, high))
    mfence()
    LM2GM(tile, y, size)


@both_modes
@pytest.mark.parametrize("dtype", [np.float32, np.float16, ml_dtypes.bfloat16])
@pytest.mark.parametrize("count", [32, 19])
def test_floats_of_any_width_are_computed_in_float32(plain, dtype, count):
    x = np.random.default_rng(1).standard_normal(count).astype(dtype)
    _, y = run(plain, scale[1, 1], x, np.zeros_like(x), x.nbytes)
    assert (y == (x.astype(np.float32) * np.repeat(np.float32([1.1, -0.3]), 16)[:count]).astype(dtype)).all()
