"""The calls that a timing-only run still computes: small ones with integer or bool results, which programs steer by."""

from collections.abc import Sequence
from typing import Any

from xpusim.device.calls import Call
from xpusim.device.memory import small_values
from xpusim.device.memory.claim import Claim
from xpusim.device_api.declare.compute import compute
from xpusim.device_api.declare.plan import Plan
from xpusim.kernels.base.threads import set_thread_count


class _Unchecked(Call):
    """Zeros stand for what was not computed, so a check on values could find a bug that is not there."""

    def flag(self, kind: str, argument: str | None, *details: str) -> None:
        pass


def run_if_it_steers(call: Call, plan: Plan, claims: Sequence[Claim], staged: Sequence[int], values: Any) -> bool:
    """Say whether it ran. If not, its outputs read as zero."""
    if plan.writes_only_integers and all(small_values.is_kept(claims[index]) for index in plan.touched):
        inexact = [index for index in (*plan.inputs, *plan.moved) if not small_values.is_exact(claims[index])]
        # Zeros do for integers, such as a token that was never chosen. A count of them would not be the upper bound.
        takes_zeros = not (plan.counted or plan.host_outputs)
        if all(takes_zeros and plan.operands[index].is_integer for index in inexact):
            _run(call, plan, claims, staged, values, exact=not inexact)
            return True
    for index in plan.outputs:
        small_values.lose(claims[index])
    return False


def _run(call: Call, plan: Plan, claims: Sequence[Claim], staged: Sequence[int], values: Any, *, exact: bool) -> None:
    views: list[Any] = [None] * len(claims)
    for index in plan.touched:
        views[index] = plan.operands[index].view(small_values.kept_bytes(claims[index].buffer), claims[index].offset)
    set_thread_count(call.state.settings.threads)
    compute(
        _Unchecked(call.state, call.name, call.site, call.codes, call.flagged), plan, [*claims], views, staged, values
    )
    for index in plan.outputs:
        # The rows that it did not select stay as they were.
        if not (exact and index in plan.selected):
            small_values.mark(claims[index], exact=exact)
