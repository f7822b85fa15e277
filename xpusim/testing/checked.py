"""A simulation with assertions: what the `xpu` fixture gives a test."""

import contextlib
from collections import Counter
from collections.abc import Iterator
from typing import Literal

from xpusim.checks.findings import Finding, Pattern
from xpusim.device.session import Simulation
from xpusim.device.state import State


class CheckedSimulation(Simulation):
    def __init__(self, state: State) -> None:
        super().__init__(state)
        self._excused: Counter[int] = Counter()

    @contextlib.contextmanager
    def expect_finding(self, kind: str, *, call: str = "*", match: str = "") -> Iterator[list[Finding]]:
        """The block must cause such a finding, with `match` in its message, and it then does not fail the test.

        The list holds the findings once the block ends. A leak is whatever the block allocated and did not give back.
        """
        __tracebackhide__ = True
        pattern, before = Pattern(kind, call), {id(finding): finding.count for finding in self.findings}
        held_before = self._state.unreturned()
        caught: list[Finding] = []
        yield caught
        if kind == "leak":
            self._state.report_leaks(self._state.unreturned() - held_before)
        for finding in self.findings:
            repeats = finding.count - before.get(id(finding), 0)
            if repeats and pattern.matches(finding) and match in finding.message:
                self._excused[id(finding)] += repeats
                caught.append(finding)
        if not caught:
            seen = "".join(f"\n{finding}" for finding in self.findings) or " none"
            raise AssertionError(f"expected a finding of kind {kind}; the findings are:{seen}")

    def assert_elapsed_at_most(self, microseconds: float) -> None:
        """The estimated time of all the work so far."""
        __tracebackhide__ = True
        if (elapsed := self.elapsed_us) > microseconds:
            raise AssertionError(f"the estimated time is {elapsed:.1f} us, over {microseconds:g} us\n{self.summary()}")

    def assert_peak_memory_at_most(
        self, size: int, *, device: int | None = None, memory: Literal["main", "l3"] = "main"
    ) -> None:
        """The most bytes in use at once so far, in whole pages."""
        __tracebackhide__ = True
        if (peak := self.memory_stats(device, memory).peak) > size:
            raise AssertionError(f"the peak use of {memory} memory is {peak} bytes, over {size}")


def fails_a_test(finding: Finding) -> bool:
    return finding.severity == "error" or finding.kind == "leak"


def take_failures(simulation: CheckedSimulation) -> list[Finding]:
    """The errors and leaks that were neither expected nor taken before."""
    excused = simulation._excused
    failures = [
        finding for finding in simulation.findings if fails_a_test(finding) and finding.count > excused[id(finding)]
    ]
    for finding in failures:
        excused[id(finding)] = finding.count
    return failures
