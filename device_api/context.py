"""The xdnn context as programs see it: the device, stream, units and workspace that an operator uses."""

from collections import defaultdict
from collections.abc import Callable

from xpusim.device.calls import HOUSEKEEPING_CODES, Call, Refused, perform, require, set_last_error
from xpusim.device.current import current_state
from xpusim.device.releases import perform_release
from xpusim.device.state import State
from xpusim.device_api.arguments import Pointer, as_integer
from xpusim.device_api.context_state import ContextState, Overload, destroy_owned_stream
from xpusim.device_api.enums import DeviceType
from xpusim.device_api.workspace import Workspace


class Device:
    """A generation of the hardware, and a device's id."""

    def __init__(self, type: DeviceType = DeviceType.kCPU, id: int = 0) -> None:
        self._type, self._id = DeviceType(type), id

    def type(self) -> DeviceType:
        return self._type

    def id(self) -> int:
        return self._id

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Device) and (self._type, self._id) == (other._type, other._id)

    def __hash__(self) -> int:
        return hash((self._type, self._id))

    def __repr__(self) -> str:
        return f"Device({self._type.name}, {self._id})"


class BufferMgr:
    """One of a context's two workspaces: `_l3_mgr` or `_gm_mgr`."""

    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace

    def set(self, ptr: Pointer, size: int, free_at_destruction: bool = False) -> int:
        """Use `size` bytes at `ptr`, which must be a multiple of 64. `set(None, 0)` detaches."""
        return perform("BufferMgr.set", HOUSEKEEPING_CODES, self._workspace.attach, ptr, size, free_at_destruction)[0]

    def get_ptr(self) -> int | None:
        """The workspace. The default one in main memory is allocated only when a program asks for it here."""
        workspace = self._workspace
        if workspace.address is None and workspace.size:
            perform("BufferMgr.get_ptr", HOUSEKEEPING_CODES, workspace.make_real, state=workspace.state)
        return workspace.address

    def get_size(self) -> int:
        return self._workspace.size


class Context:
    """It belongs to the device that was current when it was made. One made directly needs no `destroy_context`."""

    _l3_mgr: BufferMgr
    _gm_mgr: BufferMgr

    def __init__(self, device: Device | DeviceType | None = None) -> None:
        simulation = current_state()
        if not isinstance(device, Device):
            generation = DeviceType(simulation.profile.api.generation)
            device = Device(generation if device is None else device, simulation.thread.device)
        self._device = device
        self._profile = simulation.profile
        self._state = ContextState(simulation, device.type())
        self._l3_mgr, self._gm_mgr = BufferMgr(self._state.l3), BufferMgr(self._state.main)

    @property
    def xpu_stream(self) -> int | None:
        """Assign to it to choose the stream of later calls. None is the default stream."""
        return self._state.stream

    @xpu_stream.setter
    def xpu_stream(self, stream: int | None) -> None:
        self._state.stream = stream

    def dev(self) -> Device:
        return self._device

    def max_ptr_size(self) -> int:
        """How many floats a max pointer points to."""
        return self._profile.api.max_ptr_size

    def nsdnn(self) -> int:
        return self._state.units[0] or self._profile.matrix.units

    def ncluster(self) -> int:
        return self._state.ncluster()

    def set_nsdnn(self, n: int) -> int:
        """Limit later launches to `n` matrix units. Returns 0, or -1 if the device has no such count."""
        if not _is_count("set_nsdnn", n, self._profile.matrix.units):
            return -1
        self._state.units = (int(n), self._state.units[1])
        return 0

    def set_ncluster(self, n: int) -> int:
        """Limit later launches to `n` clusters. Returns 0, or -1 if the device has no such count."""
        if not _is_count("set_ncluster", n, self._profile.clusters.count):
            return -1
        self._state.units = (self._state.units[0], int(n))
        return 0

    def get_stream(self) -> int | None:
        return self._state.stream

    def set_stream(self, stream: int | None, destroy_with_context: bool = False) -> None:
        """If the context owns another stream, this destroys that one."""
        replaced = self._state.owned_stream
        self._state.stream = stream
        self._state.owned_stream = stream if destroy_with_context else None
        if replaced and replaced != stream:
            perform_release("set_stream", HOUSEKEEPING_CODES, destroy_owned_stream, replaced)

    def debug_level(self) -> int:
        return self._state.debug

    def set_debug_level(self, level: int) -> int:
        """Returns 0."""
        self._state.debug = as_integer("level", level)
        return 0

    def get_option(self, name: str) -> str | None:
        """What `set_option` gave, or else the variable of that name."""
        return self._state.get_option(name)

    def set_option(self, name: str | None, value: str | None) -> int:
        return perform("set_option", HOUSEKEEPING_CODES, self._state.set_option, name, value)[0]

    def set_overload_alloc(
        self, alloc: Callable[[int], Pointer], free: Callable[[], object], save: Callable[[], object] | None = None
    ) -> None:
        """Guards take main memory from `alloc(bytes)`. Each calls `save()` as it begins and `free()` as it ends."""
        self._state.overload = Overload(alloc, free, save)

    def unset_overload_alloc(self) -> None:
        self._state.overload = None


def _is_count(function: str, n: int, most: int) -> bool:
    valid = 1 <= as_integer("n", n) <= most
    if not valid:
        set_last_error(f"{function}: n is {n}; it must be from 1 to {most}")
    return valid


def state_of(function: str, ctx: Context) -> ContextState:
    if not isinstance(ctx, Context):
        raise TypeError(f"{function}: ctx must be a Context, not {type(ctx).__name__}")
    return ctx._state


def usable_context(call: Call, ctx: Context | None) -> ContextState:
    if ctx is None:
        raise Refused("ctx is null")
    context = ctx._state if type(ctx) is Context else state_of(call.name, ctx)
    if context.simulation is not call.state:
        call.refuse("invalid-handle", "ctx", "ctx belongs to another simulation")
    if context.destroyed_at:
        call.refuse("invalid-handle", "ctx", f"ctx was destroyed at {context.destroyed_at}")
    return context


def create_context() -> Context:
    """A context on the current device's default stream. It leaks unless `destroy_context` ends it."""

    def create(call: Call) -> Context:
        ctx = Context()
        call.state.owed[ctx._state] = (call.name, call.site)
        return ctx

    return perform("create_context", HOUSEKEEPING_CODES, create)[1]


def destroy_context(ctx: Context | None) -> None:
    """Work that is still queued goes on, and nothing waits for it. Destroying null does nothing."""

    def destroy(call: Call) -> None:
        usable_context(call, ctx).destroy(call)

    if ctx is not None:
        perform_release("destroy_context", HOUSEKEEPING_CODES, destroy)


def get_max_ptr_size(ctx: Context) -> int:
    """The older name of `ctx.max_ptr_size()`."""
    return ctx.max_ptr_size()


def set_workspace_l3_size(ctx: Context, size: int) -> int:
    """Give the context an L3 workspace of its own, in place of any that it has."""

    def resize(call: Call) -> None:
        require(as_integer("size", size) >= 0, f"size is {size}; it cannot be negative")
        usable_context(call, ctx).l3.resize(call, int(size))

    return perform("set_workspace_l3_size", HOUSEKEEPING_CODES, resize)[0]


class _DefaultContexts:
    def __init__(self, state: State) -> None:
        self.by_device: defaultdict[int, Context] = defaultdict(Context)


def default_context() -> Context:
    """The context that the layers above share on the current device. It lasts as long as the simulation."""
    state = current_state()
    return state.part(_DefaultContexts).by_device[state.thread.device]
