"""Which device a call is for."""

from xpusim.device.calls import Call, failure
from xpusim.schema.codes import XPUError_t

NO_DEVICE = "XPU_VISIBLE_DEVICES names none of the simulation's devices"


def current_device(call: Call) -> int:
    if not call.state.settings.visible:
        raise failure(XPUError_t.XPUERR_NODEV, NO_DEVICE)
    return call.state.thread.device
