"""A command whose bytes depend on values: those of its ids, or how many results its kernel finds."""

import itertools
from collections.abc import Sequence
from typing import Any

import msgspec
import numpy as np

from xpusim.checks.faults import report_failure
from xpusim.checks.overlap import check_overlap
from xpusim.checks.unwritten import Holes
from xpusim.device.calls import Call, Refused
from xpusim.device.memory.claim import Claim
from xpusim.device.streams import Stream
from xpusim.device.waits import wait_for
from xpusim.device_api.context_state import Units
from xpusim.device_api.declare.command import OperatorCommand, access_of
from xpusim.device_api.declare.compute import compute
from xpusim.device_api.declare.host import HostIndex
from xpusim.device_api.declare.operands import Operand
from xpusim.device_api.declare.price import Price
from xpusim.device_api.declare.steering import run_if_it_steers
from xpusim.kernels.base.threads import set_thread_count
from xpusim.schema.codes import Error_t
from xpusim.trace.writer import encode_operands


class DependentCommand(OperatorCommand):
    parts: list[Claim]
    """`claims`, each cut down to what the call touches of it."""
    on_host: dict[Any, np.ndarray]
    """The values of its host arrays and variables."""
    units: Units

    def run(self, call: Call, stream: Stream, values: Sequence[Any]) -> Sequence[Holes]:
        settings, plan = call.state.settings, self.plan
        if settings.timing_only:
            if not run_if_it_steers(call, plan, self.parts, self.staged, values):
                for variable in plan.host_outputs:
                    variable.give_bound(self.on_host[variable])
            return ()
        for array in plan.host_arrays:
            if array.xpu:
                _check_device_copy(call, array, self.on_host[array], self.views[plan.position[array.xpu]])
        set_thread_count(settings.threads)
        holes = compute(call, plan, self.parts, self.views, self.staged, values)
        if plan.counted:
            self.settle()
            self._price_what_was_found(call)
        return holes

    def settle(self, unknown: Sequence[int] = ()) -> None:
        """Ids that are `unknown` select nothing to read or to race, and leave all of an output written."""
        plan, parts = self.plan, self.parts
        touched = [index for index in plan.touched if index not in unknown and parts[index].extent.starts != b""]
        # In place, since a logged command shares the lists.
        self.touched[:] = [parts[index] for index in touched]  # type: ignore[index]
        self.inputs[:] = [parts[index] for index in plan.inputs if index in touched]  # type: ignore[index]
        self.outputs[:] = [parts[i] for i in plan.outputs if i in touched or i in unknown]  # type: ignore[index]

    def _price_what_was_found(self, call: Call) -> None:
        plan, accesses = self.plan, []
        for index in plan.touched:
            access, part = access_of(plan.traffic[index], self.claims[index]), self.parts[index]
            found = msgspec.structs.replace(access, bytes=part.extent.touched_bytes)
            accesses.append(found if index in plan.counted else access)
        self.price = Price(call.state.profile, plan.work, accesses, self.units)
        self.encoded_accesses = encode_operands(accesses)


def narrowed(call: Call, prepared: OperatorCommand, arguments: Sequence[Any], units: Units) -> DependentCommand:
    """The prepared command, for the values of this call."""
    plan, parts, unknown = prepared.plan, prepared.claims.copy(), []
    on_host: dict[Any, Any] = {each: plan.value_of(each, arguments) for each in (*plan.host_arrays, *plan.host_outputs)}
    for array in plan.host_arrays:
        if array.index_check and array and (problem := array.index_check(on_host[array])):
            call.flag("out-of-bounds", array.name, problem)
    for table, rows in plan.selected.items():
        ids = prepared.views[plan.position[rows.ids]] if isinstance(rows.ids, Operand) else on_host[rows.ids]
        if ids is None:
            unknown.append(table)
        else:
            parts[table] = msgspec.structs.replace(parts[table], extent=rows.narrow(parts[table].extent, ids))

    staged = prepared.staged
    for output, other in itertools.product(plan.outputs, plan.touched):
        is_new_pair = other > output or other not in plan.outputs
        if is_new_pair and plan.selected.keys() & {output, other} and not {output, other}.intersection(unknown):
            may_coincide = plan.operands[other] in plan.operands[output].in_place
            if check_overlap(call, parts[output], parts[other], may_coincide):
                staged = plan.touched
    same = prepared.claims, prepared.views, staged, prepared.price, prepared.encoded_accesses
    command = DependentCommand([], [], [], plan, *same, None, parts, on_host, units)
    command.settle(unknown)
    return command


def wait_for_result(call: Call, stream: Stream) -> None:
    """A call that writes a host variable cannot return before its kernel has ended."""
    wait_for(call, stream)
    try:
        report_failure(call, stream.device)
    except Refused as failure:
        raise Refused(str(failure), Error_t.RUNTIME_ERROR) from None


def _check_device_copy(call: Call, array: HostIndex[Any], host: np.ndarray, device: np.ndarray) -> None:
    """The card may read either. Once the call is flagged, the copy may be unwritten, which has been said."""
    if not call.flagged and not np.array_equal(host, device, equal_nan=host.dtype.kind == "f"):
        name, at = array.name, np.flatnonzero(host != device)[0]
        difference = f"{name}.xpu[{at}] is {device[at]}, but {name}.cpu[{at}] is {host[at]}"
        call.flag("uninitialized-read", array.xpu.name, f"{difference}, so these values were never uploaded")
