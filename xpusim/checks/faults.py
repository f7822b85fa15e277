"""What injected faults do to a device, and how a failed kernel comes to light."""

from xpusim.checks.triggers import fired
from xpusim.device.calls import Call, Refused
from xpusim.device.memory.claim import Claim
from xpusim.device.state import KernelFailure
from xpusim.schema.codes import XPUError_t

KERNEL_EXCEPTION, TIMEOUT = XPUError_t.XPUERR_KEXCEPTION, XPUError_t.XPUERR_TIMEOUT


def check_launchable(call: Call, device: int) -> None:
    """Refuse work on a device whose failure a wait has reported."""
    failure = call.state.failures.get(device)
    if failure and failure.reported:
        error = call.state.profile.api.error_after_fault
        reason = f"device {device} fails with error {error} until it is reset, because {failure.culprit}"
        raise Refused(reason, call.codes.device_failed or -error)


def kernel_runs(call: Call, device: int) -> bool:
    """False from a kernel that fails until the wait that reports it. Such launches succeed, but write nothing."""
    if trigger := fired(call.state.triggers, ("exception", "timeout"), call.name, call.site):
        timed_out = trigger.fault.kind == "timeout"
        what = f"{'timed out' if timed_out else 'raised a kernel exception'} (injected by {trigger.fault.spec})"
        fail_kernel(call, device, what, TIMEOUT if timed_out else KERNEL_EXCEPTION)
    return device not in call.state.failures


def fail_kernel(call: Call, device: int, what: str, code: int = KERNEL_EXCEPTION) -> None:
    call.state.failures.setdefault(device, KernelFailure(code, f"{call.name} at {call.site} {what}"))


def report_failure(call: Call, device: int) -> None:
    """The part of a wait that can fail. A device recovers from a timeout, but not from an exception."""
    check_launchable(call, device)
    if failure := call.state.failures.get(device):
        failure.reported = True
        if failure.code == TIMEOUT:
            del call.state.failures[device]
        raise Refused(failure.culprit, -failure.code)


def bit_to_flip(call: Call, size: int) -> tuple[int, int] | None:
    """The byte and the mask, if a fault flips a bit in the `size` bytes that this call wrote."""
    trigger = call.state.triggers and fired(call.state.triggers, ("flip",), call.name, call.site)
    if not trigger or call.state.settings.timing_only:
        return None
    bit = trigger.random.randrange(8 * size) if trigger.fault.bit is None else trigger.fault.bit % (8 * size)
    return bit // 8, 1 << bit % 8


def flip_bit(output: Claim, touched_byte: int, mask: int) -> None:
    run, byte = divmod(touched_byte, output.extent.run_length)
    output.buffer.contents()[output.extent.run_starts(output.offset)[run] + byte] ^= mask
