"""What a declaration returns."""

from collections.abc import Callable
from typing import Any

from xpusim.schema.work import Work


class Recipe:
    """The call's work, and `kernel(*arguments)`, in which each operand or late value stands for its own."""

    def __init__(self, work: Work, kernel: Callable[..., Any] | None = None, *arguments: Any) -> None:
        self.work = work
        self.kernel = kernel
        self.arguments = arguments


class Tgemm(str):
    """The TGEMM, for a kernel that converts some factors itself. The precision report's exact run gets "float32"."""


def vector_work(operations: int) -> Work:
    return Work(vector_ops=operations)
