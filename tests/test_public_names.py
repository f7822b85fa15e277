"""What is public stays so. `make generate` adds new names to public_names.txt, and never takes one out."""

import re

import numpy as np
import pytest

import xpusim
from tests.support import ok, ones
from tools.generate import ROOT
from tools.surface import promised, still_takes, surface
from xpusim import runtime, xdnn

FRONTENDS = "xpusim.frontends."


def broken(current, is_listed):
    listed = {name: parameters for name, parameters in promised().items() if is_listed(name)}
    assert listed
    return [name for name, before in listed.items() if name not in current or not still_takes(current[name], before)]


def test_every_promised_name_still_takes_its_parameters():
    assert not broken(surface(), lambda name: not name.startswith(FRONTENDS))


@pytest.mark.parametrize("frontend", ["onnx", "torch"])
def test_so_does_every_name_of_a_front_end(frontend):
    pytest.importorskip(frontend)
    module = pytest.importorskip(FRONTENDS + frontend)
    assert not broken(surface([module]), lambda name: name.startswith(module.__name__))


@pytest.mark.parametrize(
    ("now", "is_kept"),
    [
        ("a b= * c=", True),
        ("a b= d= * e= c=", True),
        ("a= b= c=", True),
        ("a b * c=", False),
        ("a d= * c=", False),
        ("a d= b= * c=", False),
        ("a * b= c=", False),
        ("a b=", False),
        ("a b= * c= d", False),
    ],
)
def test_parameters_may_only_be_added(now, is_kept):
    assert still_takes(now.split(), ["a", "b=", "*", "c="]) is is_kept


def test_results_keep_their_fields():
    with xpusim.simulate(precision=True) as sim:
        half = xpusim.to_device(np.ones(4, np.float16))
        ok(xdnn.relu(xdnn.Context(), half, half, 4))
        for result, fields in (
            (sim.launches[0], "name cycles time_us bytes bandwidth_gbs bound"),
            (sim.memory_stats(), "used peak free largest_free capacity allocations"),
            (sim.precision[0], "call location span relative_error max_error saturated saturated_operand count"),
            (xpusim.XpuError("why"), "code"),
        ):
            assert set(fields.split()) <= set(dir(result))


def test_objects_show_nothing_that_is_not_public(sim, ctx):
    public = surface()
    runtime.xpu_free(1)
    for thing in (
        sim,
        sim.findings[0],
        ones(1),
        ctx,
        ctx.dev(),
        ctx._l3_mgr,
        xdnn.ctx_guard(ctx),
        xdnn.Activation_t(0),
    ):
        listed = {name.rpartition(".")[2] for name in public if f".{type(thing).__name__}." in name}
        assert {name for name in dir(thing) if name[0] != "_"} <= listed


def test_the_manual_uses_only_public_names():
    prefixes = {"sim": "xpusim.Simulation", "ctx": "xpusim.xdnn.Context", "xpusim": "xpusim"}
    prefixes |= {module: f"xpusim.{module}" for module in ("ops", "runtime", "xdnn")}
    pages = [ROOT / "README.md", *(page for page in (ROOT / "docs").glob("*.md") if page.stem != "architecture")]
    text = "".join(page.read_text() for page in pages)
    used = re.findall(rf"(?<![\w./-])({'|'.join(prefixes)})\.(\w+)(?=[(\[])", text)
    assert len(used) > 20
    assert not {f"{prefixes[owner]}.{name}" for owner, name in used} - {*surface()}
