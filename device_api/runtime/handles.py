"""The integers by which programs name streams, events and communicators."""

from typing import TypeVar

from xpusim.device.calls import Call, Refused
from xpusim.device_api.arguments import as_integer

Handle = TypeVar("Handle")


def find_handle(call: Call, name: str, handle: int | None, kind: type[Handle]) -> Handle:
    """The live object of this `kind` that the argument `name` stands for. Anything else refuses the call."""
    number, handles = 0 if handle is None else as_integer(name, handle), call.state.handles
    if isinstance(found := handles.live.get(number), kind):
        return found
    if number == 0:
        raise Refused(f"{name} is null")
    if site := handles.destroyed_at.get(number):
        call.refuse("invalid-handle", name, f"{name} was destroyed at {site}")
    call.refuse("invalid-handle", name, f"{name} is no live {kind.__name__.lower()} of this simulation")


def create_handle(call: Call, thing: object) -> int:
    """A handle for `thing`. It is a leak unless `destroy_handle` ends it."""
    handle = call.state.handles.add(thing)
    call.state.owed[handle] = (call.name, call.site)
    return handle


def destroy_handle(call: Call, name: str, handle: int, kind: type[Handle]) -> None:
    find_handle(call, name, handle, kind)
    call.state.handles.remove(handle, call.site)
    call.state.owed.pop(handle, None)
