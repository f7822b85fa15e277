"""How torch's operators run. The choices hold for the whole process."""

import contextlib
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch

from xpusim.device.tensor import Tensor, empty
from xpusim.device_api.context import Context
from xpusim.frontends.lowering.target import Target, tgemm_of
from xpusim.frontends.torch.streams import current_context
from xpusim.schema.codes import XPUError_t
from xpusim.schema.errors import XpuError


class Unsupported(Exception):
    """The device has the operator, but not with these types or options."""


def require(condition: object, lacking: str) -> None:
    if not condition:
        raise Unsupported(lacking)


@dataclass
class TorchTarget(Target):
    cpu_fallback: bool = False
    device_dropout: bool = False

    def empty(self, shape: Sequence[int], dtype: Any) -> Tensor:
        try:
            return empty(shape, dtype)
        except XpuError as error:
            if error.code == -XPUError_t.XPUERR_NOMEM:
                raise torch.OutOfMemoryError(f"xpusim is out of memory: {error}") from None
            raise

    def context(self) -> Context:
        return current_context()

    def launch(self, name: str, *arguments: Any, types: tuple[Any, ...] = ()) -> None:
        try:
            super().launch(name, *arguments, types=types)
        except TypeError as error:
            raise Unsupported(str(error)) from None


TARGET = TorchTarget()


def configure(
    *, tgemm: Any = None, cpu_fallback: bool | None = None, device_dropout: bool | None = None
) -> contextlib.ExitStack:
    """Choose the arithmetic of products, and whether operators that the device lacks run on the CPU.

    With `device_dropout`, the device draws dropout's masks, which then differ from the CPU's.
    It takes effect at once. Used in a `with` statement, it lasts until the block ends.
    """
    undo = contextlib.ExitStack()
    tgemm = None if tgemm is None else tgemm_of(tgemm)
    for option, value in (("tgemm", tgemm), ("cpu_fallback", cpu_fallback), ("device_dropout", device_dropout)):
        if value is not None:
            undo.callback(setattr, TARGET, option, getattr(TARGET, option))
            setattr(TARGET, option, value)
    return undo
