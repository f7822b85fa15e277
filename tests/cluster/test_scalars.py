"""Operators, functions, conversions, pointers and control flow, against NumPy and Python."""

import itertools
import math

import ml_dtypes
import numpy as np
import pytest

from tests.cluster.support import both_modes, define, indented, run
from xpusim.cluster import (
    GM2LM,
    GM2SM,
    LM2GM,
    SM2GM,
    atomicadd,
    atomicmax,
    atomicmin,
    atomicsub,
    core_id,
    core_num,
    device,
    kernel,
    local,
    mfence,
    partition,
    reinterpret_cast,
    roundup_div,
    shared,
    sizeof,
    sync_all,
    sync_cluster,
)

INTEGERS = np.int64([0, 1, -1, 7, -3, 2**24 + 1, 2**63 - 1, -(2**63)])
FLOATS = np.float32([0, 1, -2.5, 0.1, 7.75, 2**24, 3e38, np.inf, np.nan])
FOR_BOTH = [f"a {symbol} b" for symbol in "+ - * // % < <= > >= == !=".split()]  # noqa: SIM905
FOR_BOTH += ["-a", "+a", "abs(a)", "min(a, b)", "max(a, b, 1)", "not a", "a and b", "a or b", "0 <= a < b"]


def evaluate(folder, plain, values, expressions):
    """For each pair of values, a row of results."""
    pairs = np.array(list(itertools.product(values, values)))
    source = f"""
@kernel
def evaluate(x, y):
    pair, results = local(2, x.dtype), local({len(expressions)}, x.dtype)
    GM2LM(x + 2 * cluster_id(), pair, 2 * sizeof(x.dtype))
    a, b = pair[0], pair[1]
{indented(f"results[{index}] = {expression}" for index, expression in enumerate(expressions))}
    mfence()
    LM2GM(results, y + cluster_id() * {len(expressions)}, {len(expressions) * values.itemsize})
"""
    results = np.zeros((len(pairs), len(expressions)), values.dtype)
    return run(plain, define(folder, source)["evaluate"][len(pairs), 1], pairs, results)


def by_numpy(expression, pairs):
    with np.errstate(all="ignore"):
        return np.array([eval(expression, {"np": np, "a": a, "b": b}) for a, b in pairs]).astype(pairs.dtype)


@both_modes
def test_integer_operators(tmp_path, plain):
    expressions = [*FOR_BOTH, "a & b", "a | b", "a ^ b", "~a", "a << (b & 63)", "a >> (b & 63)", "a + 2**40"]
    expressions += ["a in (1, 7)", "a == abs(b) == 1", "a if a > b else 5"]
    pairs, results = evaluate(tmp_path, plain, INTEGERS, expressions)
    for expression, got in zip(expressions, results.T):
        np.testing.assert_array_equal(got, by_numpy(expression, pairs), expression)


@both_modes
def test_float_operators_and_functions(tmp_path, plain):
    exact = [*FOR_BOTH, "a / b", "a * 0.1 + b", "a == 0.1", "a == 16777217", "a + 16777217", "7 / 2 * a"]
    exact += ["int(a < b) / 4", "min(a, float('-inf'))"]
    exact += ["np.sqrt(a)", "np.floor(a)", "np.ceil(a)", "np.rint(a)", "np.fabs(a)", "np.fmin(a, b)", "np.fmax(a, b)"]
    rounded = {f"math.{name}(a)": f"np.{name}(np.float64(a))" for name in ("exp", "log", "tanh", "sin", "cos")}
    rounded["a ** b"] = "np.float64(a) ** np.float64(b)"
    pairs, results = evaluate(tmp_path, plain, FLOATS, [*exact, *rounded, "math.erf(a)"])
    for expression, got in zip(exact, results.T):
        np.testing.assert_array_equal(got, by_numpy(expression, pairs), expression)
    with np.errstate(over="ignore"):
        for (expression, reference), got in zip(rounded.items(), results.T[len(exact) :]):
            np.testing.assert_allclose(got, by_numpy(reference, pairs), rtol=2e-7, err_msg=expression)
    np.testing.assert_allclose(results[:, -1], [math.erf(a) for a, _ in pairs], rtol=2e-7)


@kernel
def convert(x, y, n):
    source, target = local(n, x.dtype), local(n, y.dtype)
    GM2LM(x, source, n * sizeof(x.dtype))
    for i in range(n):
        target[i] = source[i]
    mfence()
    LM2GM(target, y, n * sizeof(y.dtype))


FLOAT_TYPES = [np.float32, np.float16, ml_dtypes.bfloat16]
INTEGER_TYPES = [np.int8, np.int16, np.int32, np.int64, np.uint8, np.uint16, np.uint32]


@both_modes
def test_a_store_converts_between_every_two_types(plain):
    for source, target in itertools.product([*FLOAT_TYPES, *INTEGER_TYPES, np.bool_], repeat=2):
        x = np.array([0, 1, 2.7, -2.7, 100.3, -300, 40000] if source in FLOAT_TYPES else [0, 1, -2, 300, -40000])
        x = x.astype(source)
        wide = x.astype(np.float64 if source in FLOAT_TYPES else np.int64)
        if source in FLOAT_TYPES and target in INTEGER_TYPES:
            wide = wide.clip(np.iinfo(target).min, np.iinfo(target).max)
        with np.errstate(over="ignore"):
            want = wide.astype(target)
        assert (run(plain, convert[1, 1], x, np.zeros(len(x), target), len(x))[1] == want).all(), (source, target)


SHAPE, HALF = (2, 3), np.float16


@device
def affine(value, scale=2, *, offset=SHAPE[1]):
    return value * scale + offset


@device
def divide(a, b):
    if b == 0:
        return 0, 0
    return a // b, a % b


@kernel
def language(y, absent):
    """Slot `i` of the result is `i` when it is right."""
    out, halves = local(16, np.int32), local(2, HALF)
    rows, columns = SHAPE
    _core = _site = _count = 1
    out[0] = absent is not None or y is None
    out[1] = _core * _site * _count
    out[2], out[3] = divide(17, 7)
    out[4] = affine(offset=1, value=1, scale=3)
    out[5] = affine(1)
    i: int = 6
    out[i], i = rows * columns, SHAPE[-1] + 4
    out[i] = roundup_div(13, 2)
    out[8] = int(-8.9) * np.int8(255)
    halves[0], halves[1] = 1, 0
    out[9] = reinterpret_cast(np.uint8, halves)[1] - 0x3C + 9
    out[10] = 10 * (halves.dtype == np.float16 and y.dtype is np.int32 and y.dtype != HALF)
    out[11], cursor = 0, out
    while cursor < out + 11:
        out[11] += 1
        cursor += 1
    out[12] = 0
    for i in range(9, -1, -1):
        if i % 2 == 0:
            continue
        if i < 5:
            break
        out[12] += i - 3
    else:
        out[12] = -1
    out[13] = np.float16(2049) - 2048 + float(13)
    (1 + out + 15 - 1)[-1] = 14
    total = 0
    for _ in range(6):
        total += 2.5
    out[15] = total
    mfence()
    LM2GM(out, y, 64)


@both_modes
def test_helpers_constants_pointers_and_control_flow(plain):
    assert run(plain, language[1, 1], np.full(16, -1, np.int32), None)[0].tolist() == list(range(16))


@kernel
def tally(totals, tickets):
    common, ticket = shared(4, totals.dtype), local(1, totals.dtype)
    if core_id() == 0:
        GM2SM(totals, common, 16)
    sync_cluster()
    ticket[0] = atomicadd(common, 1)
    atomicsub(common + 1, core_id())
    atomicmax(common + 2, core_id() % 5)
    atomicmin(common + 3, -(core_id() % 7))
    mfence()
    LM2GM(ticket, tickets + core_id(), 4)
    sync_all()
    if core_id() == 0:
        SM2GM(common, totals, 16)


@both_modes
@pytest.mark.parametrize("dtype", [np.float32, np.int32])
def test_atomics(plain, dtype):
    totals, tickets = run(plain, tally[1, 64], np.ones(4, dtype), np.zeros(64, dtype))
    assert totals.tolist() == [65, 1 - sum(range(64)), 4, -6]
    assert sorted(tickets) == list(range(1, 65))


@kernel
def shares(y, length, align):
    bounds = local(2, np.int64)
    bounds[0], bounds[1] = partition(core_id(), core_num(), length, align)
    mfence()
    LM2GM(bounds, y + 2 * core_id(), 16)


@both_modes
def test_partition_deals_out_aligned_blocks_evenly(plain):
    for cores, length, align in itertools.product((1, 7), (0, 5, 112, 1001), (1, 16)):
        blocks = np.array_split(np.arange(math.ceil(length / align)), cores)
        edges = np.minimum(np.cumsum([0, *map(len, blocks)]) * align, length)
        (bounds,) = run(plain, shares[1, cores], np.zeros((cores, 2), np.int64), length, align)
        assert bounds.tolist() == np.c_[edges[:-1], edges[1:]].tolist()
