"""What a declaration returns."""

from collections.abc import Callable
from typing import Any

from xpusim.schema.work import Family, Work


class Recipe:
    """The call's work, and `kernel(*arguments)`, in which each operand or late value stands for its own."""

    def __init__(self, work: Work, kernel: Callable[..., Any] | None = None, *arguments: Any) -> None:
        self.work = work
        self.kernel = kernel
        self.arguments = arguments


class Tgemm(str):
    """The TGEMM, for a kernel that converts some factors itself. The precision report's exact run gets "float32"."""


def vector_work(operations: int, family: Family | None = None, *, chain: int = 0) -> Work:
    """`family` is for an operator that is not of its module's `FAMILY`."""
    return Work(vector_ops=operations, family=family, chain=chain)
