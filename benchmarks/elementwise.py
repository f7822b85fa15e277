"""Element-wise operators against PyTorch CPU, on 16M float32 elements."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
import torch

import xpusim
from benchmarks.harness import Case, normal
from xpusim import xdnn

FLOOR = 0.6
SIDE = 4096
SIZE = SIDE * SIDE


def cases() -> Iterator[Case]:
    """Both sides write to outputs that exist already."""
    ctx = xdnn.Context()

    def case(name: str, function: Any, peer: Callable[..., object], inputs: Any, *rest: Any, dtype: Any = "f4") -> Case:
        result = np.zeros((SIDE, SIDE), dtype)
        tensors = [xpusim.to_device(each) for each in (*inputs, result)]

        def ours() -> None:
            if function(ctx, *tensors, *rest):
                raise RuntimeError(xpusim.last_error())

        return Case(name, ours, partial(peer, *map(torch.from_numpy, inputs), out=torch.from_numpy(result)), FLOOR)

    x, y = normal(SIDE, SIDE), normal(SIDE, SIDE)
    positive = np.abs(x)
    peers = {"relu": partial(torch.clamp_min, min=0), "gelu": torch.ops.aten.gelu.out, "swish": torch.ops.aten.silu.out}
    for name in ("relu", "sigmoid", "tanh", "gelu", "swish", "exp", "log", "sqrt", "erf", "sin"):
        values = positive if name in ("log", "sqrt") else x
        yield case(name, getattr(xdnn, name), peers.get(name) or getattr(torch, name), [values], SIZE)
    for name in ("add", "mul", "div", "pow"):
        yield case(name, getattr(xdnn, name), getattr(torch, name), [positive, y], SIZE)
    for name, shape in {"row": (SIDE,), "column": (SIDE, 1), "scalar": (1,)}.items():
        yield case(f"broadcast_add, a {name}", xdnn.broadcast_add, torch.add, [x, normal(*shape)], x.shape, shape)
    yield case("broadcast_less_than", xdnn.broadcast_less_than, torch.lt, [x, y], x.shape, y.shape, dtype=bool)
    for dtype in ("int32", "float16"):
        yield case(f"cast to {dtype}", xdnn.cast, lambda source, out: out.copy_(source), [x], SIZE, dtype=dtype)
