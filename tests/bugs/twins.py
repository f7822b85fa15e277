"""Runs a program with its bug and without."""

import pytest

import xpusim
from xpusim import xdnn


def finds(kind, call, argument, *phrases, severity="error", device="r200", **settings):
    """Make a test of `program(ctx, bug)`: exactly this finding with the bug, and none at all without it."""

    def decorate(program):
        @pytest.mark.parametrize("bug", [True, False], ids=["bug", "clean"])
        def test(bug):
            with xpusim.simulate(device, **settings) as sim:
                program(xdnn.Context(), bug)
            found = [(finding.kind, finding.severity, finding.call, finding.argument) for finding in sim.findings]
            assert found == ([(kind, severity, call, argument)] if bug else [])
            for finding in sim.findings:
                assert finding.file == program.__code__.co_filename
                assert [phrase for phrase in phrases if phrase not in finding.message] == []

        return test

    return decorate


def returns(code, bug, failure=1):
    assert code == (failure if bug else 0), xpusim.last_error()
