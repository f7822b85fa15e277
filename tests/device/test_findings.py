import json

import pytest

import xpusim
from xpusim import empty, xdnn


def overrun(times=1):
    ctx, y = xdnn.Context(), empty((2, 3))
    return [xdnn.memset(ctx, y, 0, 28) for _ in range(times)][-1]


FIRST_LINE = overrun.__code__.co_firstlineno


def test_a_finding_prints_once_like_a_compiler_error(sim, capsys):
    overrun(times=3)
    assert capsys.readouterr().err.splitlines() == [
        f"{__file__}:{FIRST_LINE + 2}: error: out-of-bounds in memset, argument p",
        f"    {FIRST_LINE + 2} | return [xdnn.memset(ctx, y, 0, 28) for _ in range(times)][-1]",
        "  the call writes 28 bytes of p, but only 24 are there: 4 bytes past the end",
        f"  note: the 24-byte buffer was allocated at {__file__}:{FIRST_LINE + 1}",
    ]
    (finding,) = json.loads(sim.findings_json())
    assert (finding["kind"], finding["count"], finding["line"]) == ("out-of-bounds", 3, FIRST_LINE + 2)
    assert "(3 times)" in sim.summary()


@pytest.mark.parametrize(
    ("spec", "suppressed"),
    [
        ("out-of-bounds", True),
        ("race", False),
        ("out-of-bounds:mem*", True),
        ("out-of-bounds:relu", False),
        (f"*@test_findings.py:{FIRST_LINE + 2}", True),
        ("@device/test_findings.py", True),
        ("*@test_findings.py:1", False),
        ("*@findings.py", False),
    ],
)
def test_a_suppressed_finding_lets_the_call_go_on(spec, suppressed):
    with xpusim.simulate(suppress=spec) as sim:
        assert (overrun(), len(sim.findings)) == ((0, 0) if suppressed else (1, 1))


def test_suppression_can_start_midway_and_checks_its_kind(sim):
    sim.suppress("out-of-bounds", call="memset")
    assert overrun() == 0
    with pytest.raises(xpusim.InvalidArgument, match="no kind of finding"):
        sim.suppress("overrun")
