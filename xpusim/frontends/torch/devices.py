"""Which device is meant. torch's current device is the runtime's, and an operator runs on that of its tensors."""

import contextlib
import functools
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import torch

from xpusim.device.current import current_state, open_states
from xpusim.device.state import State, observers
from xpusim.frontends.torch.aten import ATEN

NAME = "xpusim"

_NAMING_KEYS = ("CPU", "PrivateUse1", "AutogradCPU", "AutogradMeta", "AutogradPrivateUse1")
_has_had_several = False
"""Until a simulation has several devices, no operator pays for finding its own."""


def current_index() -> int:
    """Asking starts no simulation."""
    return current_state().thread.device if open_states() else 0


def index_of(device: Any) -> int:
    """None, a negative number and a device with no index all mean the current one."""
    index = device
    if not (device is None or isinstance(device, int)):
        named = torch.device(device)
        if named.type != NAME:
            raise ValueError(f"expected an {NAME} device, but got {named}")
        index = named.index
    state = current_state()
    if index is None or index < 0:
        return state.thread.device
    if index and index >= (count := len(state.settings.visible)):
        raise RuntimeError(
            f"there is no {NAME}:{index}: the simulation has {count} device(s). "
            "Ask for more with simulate(device_count=N) or XPUSIM_DEVICE_COUNT"
        )
    return index


def exchange_device(device: Any) -> int:
    """Make it current, and return the one that was."""
    thread = current_state().thread
    previous, thread.device = thread.device, index_of(device)
    return previous


@contextlib.contextmanager
def using(device: Any) -> Iterator[None]:
    thread, previous = current_state().thread, exchange_device(device)
    try:
        yield
    finally:
        thread.device = previous


def common_index(values: Iterable[Any]) -> int | None:
    """The device of the tensors among `values` and in their lists, if any is on one."""
    found = None
    for value in values:
        if isinstance(value, torch.Tensor):
            index = value.device.index if value.device.type == NAME else None
        else:
            index = common_index(value) if isinstance(value, list | tuple) else None
        if found is None:
            found = index
        elif index not in (None, found):
            raise RuntimeError(f"expected all tensors to be on one device, but found {NAME}:{found} and {NAME}:{index}")
    return found


def on_its_tensors_device(function: Callable[..., Any]) -> Callable[..., Any]:
    """torch's own guard does this for other devices. With no tensor, it goes by the keyword `device`."""

    def run(*arguments: Any, **keywords: Any) -> Any:
        if not _has_had_several:
            return function(*arguments, **keywords)
        index = common_index((arguments, *keywords.values()))
        with using(keywords.get("device") if index is None else index):
            return function(*arguments, **keywords)

    return run


def _to(operator: Any, *arguments: Any, **keywords: Any) -> Any:
    """torch would take a device with no index for device 0, whichever is current."""

    def indexed(value: Any) -> Any:
        is_bare = isinstance(value, torch.device) and value.type == NAME and value.index is None
        return torch.device(NAME, current_index()) if is_bare else value

    return operator.decompose(*map(indexed, arguments), **{name: indexed(each) for name, each in keywords.items()})


def _prepare_for(state: State) -> None:
    global _has_had_several
    if state.settings.device_count > 1 and not _has_had_several:
        _has_had_several = True
        for operator in (torch.ops.aten.to.device, torch.ops.aten.to.dtype_layout):
            for key in _NAMING_KEYS:
                ATEN.impl(operator, functools.partial(_to, operator), key)


observers.append(_prepare_for)
for _state in open_states():
    _prepare_for(_state)
