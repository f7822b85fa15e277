"""The scalar functions, by name. Each is compiled into a loop on first use, once for each element type."""

from collections.abc import Callable
from typing import Any

# Called as f(x, *parameters).
UNARY: dict[str, Callable[..., Any]] = {
    "relu": lambda x: type(x)(0) if x < 0 else x,
}

BINARY: dict[str, Callable[[Any, Any], Any]] = {
    "add": lambda x, y: x + y,
}
