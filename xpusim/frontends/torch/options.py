"""How torch's operators run. The choices hold for the whole process, since backward may run on another thread."""

import contextlib
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch

from xpusim import xdnn
from xpusim.device_api.codes import XPUError_t
from xpusim.device_api.dtypes import TGEMMS, type_name
from xpusim.device_api.library import operators
from xpusim.frontends.lowering.target import Target
from xpusim.ops.attributes import choice
from xpusim.ops.calling import launch
from xpusim.ops.tensor import Tensor
from xpusim.schema.errors import XpuError

_OPERATORS = operators()


class Unsupported(Exception):
    """The device has the operator, but not with these types or options."""


def require(condition: object, lacking: str) -> None:
    if not condition:
        raise Unsupported(lacking)


@dataclass
class TorchTarget(Target):
    cpu_fallback: bool = False

    def empty(self, shape: Sequence[int], dtype: Any) -> Tensor:
        try:
            return super().empty(shape, dtype)
        except XpuError as error:
            if error.code == -XPUError_t.XPUERR_NOMEM:
                raise torch.OutOfMemoryError(f"xpusim is out of memory: {error}") from None
            raise

    def launch(self, name: str, *arguments: Any, types: tuple[Any, ...] = ()) -> None:
        try:
            launch(_OPERATORS[name][types] if types else _OPERATORS[name], *arguments)
        except TypeError as error:
            raise Unsupported(str(error)) from None


TARGET = TorchTarget()


def configure(*, tgemm: Any = None, cpu_fallback: bool | None = None) -> contextlib.ExitStack:
    """Choose the arithmetic of products, and whether operators that the device lacks run on the CPU.

    It takes effect at once. Used in a `with` statement, it lasts until the block ends.
    """
    undo = contextlib.ExitStack()
    if isinstance(tgemm, torch.dtype):
        tgemm = str(tgemm).removeprefix("torch.")
    if tgemm is not None:
        name = choice("tgemm", tgemm if isinstance(tgemm, str) else type_name(tgemm), *TGEMMS)
        tgemm = getattr(xdnn, name, name)
    for option, value in (("tgemm", tgemm), ("cpu_fallback", cpu_fallback)):
        if value is not None:
            undo.callback(setattr, TARGET, option, getattr(TARGET, option))
            setattr(TARGET, option, value)
    return undo
