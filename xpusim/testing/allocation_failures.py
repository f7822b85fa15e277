"""Tests the error paths that only an exhausted card would take."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from xpusim.checks.findings import Finding
from xpusim.device.current import current_state
from xpusim.testing.checked import fails_a_test
from xpusim.testing.trials import trial


@dataclass(frozen=True)
class MishandledFailure:
    """What went wrong when the `nth` allocation, the one at `location`, failed."""

    nth: int
    location: str
    swallowed: bool
    """The function reported success all the same."""
    findings: tuple[Finding, ...]
    """The leaks and errors that a run with no failure does not have."""

    @property
    def leaked(self) -> bool:
        return any(finding.kind == "leak" for finding in self.findings)

    def __str__(self) -> str:
        problems = ["the function reported success"] * self.swallowed + [finding.message for finding in self.findings]
        return f"when allocation {self.nth} at {self.location} fails: {'; '.join(problems)}"


def _is_error_code(result: object) -> bool:
    code = result[0] if isinstance(result, tuple) and result else result
    return code is False or (isinstance(code, int) and code is not True and code != 0)


def check_allocation_failures(
    function: Callable[[], object], *, failed: Callable[[Any], bool] = _is_error_code, **settings: Any
) -> list[MishandledFailure]:
    """Run `function` once for each allocation that it makes, with that one failing, and list the runs that went wrong.

    It reports a failure by raising, or by a result for which `failed` is true: by default False, a non-zero integer
    or a tuple that starts with one. Each run has a fresh simulation with these `settings`.
    """
    with trial(faults="fail:allocation:p=0", **settings) as clean:
        (counter,) = current_state().triggers
        function()
    usual = Counter({_identity(finding): finding.count for finding in clean.findings})

    mishandled = []
    for nth in range(1, counter.calls + 1):
        with trial(faults=f"fail:allocation:nth={nth}", **settings) as simulation:
            (trigger,) = current_state().triggers
            try:
                swallowed = not failed(function())
            except Exception:
                swallowed = False
        findings = tuple(
            finding
            for finding in simulation.findings
            if fails_a_test(finding) and finding.count > usual[_identity(finding)]
        )
        if trigger.firings and (swallowed or findings):
            mishandled.append(MishandledFailure(nth, trigger.first_site, swallowed, findings))
    return mishandled


def _identity(finding: Finding) -> tuple[str, str, str | None, str]:
    return finding.kind, finding.call, finding.argument, finding.location
