"""Python that a core cannot run gets a short message with the user's line."""

import functools

import numpy as np
import pytest

import xpusim
from tests.cluster.support import both_modes, define, indented
from tests.support import ones
from xpusim.cluster import CompileError, core_id, kernel

SETTING = """
TABLE, SHAPE = np.arange(4), (2, 3)
def undecorated(): return 1
@device
def pair(a, b=1): return a, b

@kernel
def wrong(x, n):
    tile = local(16)
"""

MISTAKES = [
    ("values = [1, 2]", "cannot run `[1, 2]`"),
    ("values = {1: 2}", "cannot run `{1: 2}`"),
    ("tile[0] = TABLE[0]", "TABLE is of type ndarray"),
    ("tile[0] = SHAPE[n]", "its index must be a constant"),
    ("values = np.zeros(4)", "declare a buffer with local("),
    ("part = tile[2:4]", "`buffer + start`"),
    ("tile[0, 1] = 1", "one integer index"),
    ("tile[n / 2] = 1", "a pointer indexed by a float"),
    ("n[0] = 1", "only a pointer can be indexed"),
    ("print(n)", "XPUSIM_PLAIN_KERNELS=1"),
    ("undecorated()", "mark it with @device"),
    ("missing(n)", "missing is not defined"),
    ("n = missing", "missing is not defined"),
    ("n = len(x)", "cannot call len; a pointer has no length"),
    ("n = np.maximum(n, 1)", "use max or min"),
    ("n = float('many')", "cannot run `'many'`"),
    ("n = x.shape[0]", "cannot run `x.shape`; a pointer has no length"),
    ("assert n > 0", "cannot run `assert n > 0`"),
    ("raise ValueError", "cannot run `raise ValueError`"),
    ("import os", "cannot run `import os`"),
    ("return n", "a kernel returns nothing"),
    ("for value in tile: pass", "only over range"),
    ("for tile[0] in range(2): pass", "can only be read or assigned"),
    ("for i in range(n / 2): pass", "`range` cannot take a float"),
    ("GM2LM(x, tile)", "GM2LM(source, destination, size): missing a required argument"),
    ("GM2LM(x, 4, tile)", "needs a pointer as its destination, and this is an integer"),
    ("GM2LM(x, tile, n / 2)", "needs an integer as its size, and this is a float"),
    ("GM2LM(x[0], tile, 4)", "needs a pointer as its source"),
    ("local(np.float32, 4)", "needs an integer as its count"),
    ("local(4, np.float64)", "a core has no float64"),
    ("local(4, 'float32')", "cannot run `'float32'`"),
    ("pair(1, 2, 3)", "pair(a, b): too many"),
    ("a, b, c = pair(1)", "3"),
    ("n = sync_all()", "statement of its own"),
    ("n = core_id + 1", "core_id"),
    ("n = min(tile)", "two or more numbers"),
    ("n = max(tile, 1)", "`max` cannot take a pointer and an integer"),
    ("n = tile * 2", "`*` cannot take a pointer and an integer"),
    ("n = tile > 0", "`>` cannot take a pointer and an integer"),
    ("n = vset_one() + vset_one()", "use the vv and sv instructions"),
    ("vvadd_float32x16(vset_one(), vset_one_int())", "needs a float32x16 vector as its b"),
    ("tile[0] = vset_one()", "needs a number"),
    ("partition(0, 1, tile, 1)", "cannot take a pointer"),
    ("if tile: n = 1", "pointer"),
    ("tile[0] = tile if n else 1", "it must keep one type"),
    ("tile.size = 1", "cannot assign to `tile.size`"),
    ("tile[0] = later; later = 1", "later"),
]


@pytest.mark.parametrize(("statement", "phrase"), MISTAKES, ids=[statement for statement, _ in MISTAKES])
def test_a_mistake(tmp_path, sim, statement, phrase):
    wrong = define(tmp_path, SETTING + indented([statement, "mfence()"]))["wrong"]
    with pytest.raises(CompileError) as error:
        wrong[1, 1](ones(4), 4)
    problem, quoted = str(error.value).splitlines()
    place, _, words = problem.partition(": ")
    assert (place, quoted) == (f"{tmp_path / 'app.py'}:14", f"    14 | {statement}")
    assert phrase in words
    assert len(words) < 130
    assert "_xpu_" not in words


@pytest.mark.parametrize(
    ("statement", "phrase"), [("return a << 1.5", "`<<` cannot take"), ("return helper(a)", "calls itself")]
)
def test_a_mistake_in_a_helper_has_the_helpers_line(tmp_path, sim, statement, phrase):
    source = f"@device\ndef helper(a):\n    {statement}\n@kernel\ndef outer():\n    helper(1)\n"
    with pytest.raises(CompileError, match=f"app.py:7: .*{phrase}"):
        define(tmp_path, source)["outer"][1, 1]()


def test_a_helper_that_its_closure_does_not_hold_yet(sim):
    @kernel
    def early():
        late()

    with pytest.raises(CompileError, match="late is not defined"):
        early[1, 1]()
    late = None


def test_what_cannot_be_a_kernel(sim):
    @functools.wraps(test_what_cannot_be_a_kernel)
    def wrapper():
        pass

    def variadic(*values):
        pass

    def annotated(x: "sim"):
        pass

    for function, phrase in [
        (wrapper, "another decorator"),
        (variadic, r"\*args"),
        (annotated, "an annotation uses sim"),
        (lambda: None, "use def"),
        (print, "plain Python function"),
    ]:
        with pytest.raises(TypeError, match=phrase):
            kernel(function)[1, 1]()
    with pytest.raises(TypeError, match="runs on a core"):
        core_id()


@both_modes
def test_a_pointer_that_was_never_assigned_reaches_no_memory(tmp_path, plain):
    wrong = define(tmp_path, SETTING + indented(["if n: other = tile + 1", "other[0] = 1"]))["wrong"]
    with xpusim.simulate("r200", plain_kernels=plain):
        if plain:
            with pytest.raises(UnboundLocalError):
                wrong[1, 1](ones(4), 0)
        else:
            wrong[1, 1](ones(4), 0)
            assert xpusim.runtime.xpu_wait() == -714


def test_plain_python_prints_and_asserts_and_a_failure_writes_nothing(tmp_path, capsys):
    body = ["GM2LM(x, tile, 8)", "print(f'core {core_id()}:', tile[1] + n)", "LM2GM(tile, x + 2, 4)", "assert n < 0"]
    wrong = define(tmp_path, SETTING + indented(body))["wrong"]
    with xpusim.simulate("r200", plain_kernels=True):
        x = xpusim.to_device(np.float32([1, 2, 3]))
        with pytest.raises(AssertionError) as error:
            wrong[1, 2](x, 4)
        assert x.numpy().tolist() == [1, 2, 3]
    assert error.traceback[-1].lineno + 1 == 17
    assert capsys.readouterr().out == "core 0: 6.0\n"
