"""The xdnn context: which device and stream an operator runs on."""

from xpusim.device.calls import XDNN_CODES, Call, Refused, perform
from xpusim.device.state import current_state
from xpusim.device.streams import Stream
from xpusim.device_api.enums import DeviceType
from xpusim.device_api.runtime.streams import find_stream


class Device:
    def __init__(self, type: DeviceType = DeviceType.kCPU, id: int = 0) -> None:
        self._type, self._id = DeviceType(type), id

    def type(self) -> DeviceType:
        return self._type

    def id(self) -> int:
        return self._id

    def __repr__(self) -> str:
        return f"Device({self._type.name}, {self._id})"


class Context:
    """It belongs to the device that was current when it was made."""

    def __init__(self, device: Device | None = None) -> None:
        self._state = current_state()
        self._device = device or Device(DeviceType(self._state.profile.api.generation), self._state.thread.device)
        self._device_id = self._state.thread.device
        self._destroyed_at: str | None = None
        self.xpu_stream: int | None = None

    def dev(self) -> Device:
        return self._device

    def max_ptr_size(self) -> int:
        """How many floats a max pointer points to."""
        return self._state.profile.api.max_ptr_size

    def launch_stream(self, call: Call) -> Stream:
        return find_stream(call, "ctx.xpu_stream", self.xpu_stream, self._device_id)


def usable_context(call: Call, ctx: Context | None) -> Context:
    if ctx is None:
        raise Refused("ctx is null")
    if not isinstance(ctx, Context):
        raise TypeError(f"{call.name}: ctx must be a Context, not {type(ctx).__name__}")
    if ctx._state is not call.state:
        call.refuse("invalid-handle", "ctx", "ctx belongs to another simulation")
    if ctx._destroyed_at:
        call.refuse("invalid-handle", "ctx", f"ctx was destroyed at {ctx._destroyed_at}")
    return ctx


def create_context() -> Context:
    """A context on the current device's default stream. It leaks unless `destroy_context` ends it."""

    def create(call: Call) -> Context:
        context = Context()
        call.state.handles[context] = (call.name, call.site)
        return context

    return perform("create_context", XDNN_CODES, create)[1]


def destroy_context(ctx: Context | None) -> None:
    """Work that is still queued goes on. Destroying null does nothing."""

    def destroy(call: Call) -> None:
        usable_context(call, ctx)._destroyed_at = call.site
        call.state.handles.pop(ctx, None)

    if ctx is not None:
        perform("destroy_context", XDNN_CODES, destroy, may_postpone=True)


def default_context() -> Context:
    """The context that the layers above share on the current device. It lasts as long as the simulation."""
    state = current_state()
    key = (Context, state.thread.device)
    if key not in state.attachments:
        state.attachments[key] = Context()
    return state.attachments[key]
