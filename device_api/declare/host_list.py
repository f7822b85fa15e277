"""A `std::vector` of the caller's that the call fills. In Python it is a list."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Generic

from xpusim.device_api.declare.host import HostOut
from xpusim.device_api.declare.kinds import CacheKey, no_key
from xpusim.device_api.declare.parameters import Parameter, Pointee, Types
from xpusim.device_api.dtypes import T


class HostList(HostOut, Generic[T]):
    """The kernel assigns to all of it, as in `results[:] = values`, and the host waits for that."""

    is_integer = False
    longest: Callable[[], list[Any]]
    """Makes what a timing-only run gives it. A declaration must set it."""

    def give_bound(self, variable: Any) -> None:
        variable[:] = self.longest()


@dataclass(frozen=True)
class HostListParameter(Parameter):
    pointee: Pointee

    @property
    def cache_key(self) -> CacheKey:
        return no_key

    def accepts(self, argument: Any) -> bool:
        return isinstance(argument, list)

    def convert(self, argument: Any, types: Types) -> HostList[Any]:
        return HostList(self.name, self._list)

    def show(self, argument: Any, types: Types) -> str:
        return "(written)"

    def _list(self, argument: Any) -> list[Any]:
        if not self.accepts(argument):
            raise TypeError(f"{self.name} is filled by the call, so it must be a list")
        return argument
