"""What a kernel takes from outside its source, and how large that source may be."""

import types

import numpy as np
import pytest

import xpusim
from tests.cluster.support import both_modes, define, run
from xpusim import runtime
from xpusim.cluster import LM2GM, CompileError, device, kernel, local, mfence

WIDTH, IN_HELPER, SHAPE = 4, 1, (0, 1)
tuning = types.SimpleNamespace(inner=types.SimpleNamespace(depth=1))


@device
def helper():
    return IN_HELPER


@device
def other_helper():
    return -1


@both_modes
def test_a_launch_sees_constants_as_they_are_now(plain, monkeypatch):
    enclosed = 1

    @kernel
    def constants(y):
        tile = local(5)
        tile[0], tile[1], tile[2], tile[3], tile[4] = WIDTH, helper(), SHAPE[1], tuning.inner.depth, enclosed
        mfence()
        LM2GM(tile, y, 20)

    def seen():
        return run(plain, constants[1, 1], np.zeros(5, np.float32))[0].tolist()

    want = [4, 1, 1, 1, 1]
    assert seen() == want
    for index, names, name, value, result in [
        (0, globals(), "WIDTH", 8, 8),
        (0, globals(), "WIDTH", 4, 4),
        (1, globals(), "IN_HELPER", 2.5, 2.5),
        (1, globals(), "helper", other_helper, -1),
        (2, globals(), "SHAPE", (0, 3), 3),
        (3, vars(tuning.inner), "depth", 6, 6),
    ]:
        monkeypatch.setitem(names, name, value)
        want[index] = result
        assert seen() == want
    enclosed = want[4] = 9
    assert seen() == want


def chain(depth, body="{below}(a) + 1", first_call=""):
    helpers = "".join(f"@device\ndef f{n + 1}(a):\n    return {body.format(below=f'f{n}')}\n" for n in range(1, depth))
    outer = f"@kernel\ndef outer(y, a):\n    {first_call}\n    y[0] = f{depth}(a)\n"
    return f"@device\ndef f1(a):\n    return a + 1\n{helpers}{outer}"


def result_of(folder, source, plain):
    with xpusim.simulate("p800", plain_kernels=plain):
        y = xpusim.empty(1)
        define(folder, source)["outer"][1, 1](y, 0)
        return y.numpy()[0]


@both_modes
def test_helpers_nest_32_deep(tmp_path, plain):
    assert result_of(tmp_path, chain(32), plain) == 32
    for source in (chain(33), chain(400), chain(33, first_call="f20(a)")):
        with pytest.raises(CompileError, match=r"app\.py:\d+: device functions can nest at most 32 deep"):
            result_of(tmp_path, source, plain)


@both_modes
def test_expressions_nest_200_deep(tmp_path, plain):
    assert result_of(tmp_path, chain(2, "{below}(a)" + " + 1" * 195), plain) == 196
    for body, phrase in [("a" + " + 1" * 400, "nest at most 200 deep"), (f"min({'a, ' * 900})", "at most 200 numbers")]:
        with pytest.raises(CompileError, match=rf"app\.py:10: .*{phrase}"):
            result_of(tmp_path, chain(2, body), plain)


def test_a_kernel_with_too_many_paths_to_list_its_callers_still_runs(tmp_path):
    source = chain(25, "{below}(a) if a else {below}(a) + 1").replace("a + 1", "int(a) + 1", 1)
    assert result_of(tmp_path, source, plain=True) == 25


def spin(passes):
    for _ in range(passes):
        pass


@both_modes
@pytest.mark.parametrize(
    ("own", "passes", "advice"),
    [
        (None, 400, None),
        (None, 9000, "or XPUSIM_MAX_STEPS"),
        (20_000, 9000, None),
        (10, 9000, "@kernel(max_steps=...)"),
    ],
)
def test_the_step_limit_is_the_kernels_own_or_else_the_variable(plain, monkeypatch, own, passes, advice):
    monkeypatch.setenv("XPUSIM_MAX_STEPS", "1000")
    with xpusim.simulate("r200", plain_kernels=plain) as sim:
        kernel(max_steps=own)(spin)[1, 1](passes)
        assert runtime.xpu_wait() == (-715 if advice else 0)
    assert not advice or sim.findings[0].details[1].endswith(advice)


@pytest.mark.parametrize("text", ["0", "-1", "1e9", "many"])
def test_a_bad_step_limit(sim, monkeypatch, text):
    monkeypatch.setenv("XPUSIM_MAX_STEPS", text)
    with pytest.raises(xpusim.InvalidArgument, match="XPUSIM_MAX_STEPS is"):
        kernel(spin)[1, 1](1)
