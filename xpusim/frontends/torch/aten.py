"""torch's operators by name, where kernels for them are registered, and the types of their arguments."""

from collections.abc import Sequence
from typing import Any

import torch

from xpusim.frontends.torch.internals import decomposition_table

Maybe = torch.Tensor | None
Tensors = Sequence[torch.Tensor]
Ints = Sequence[int]

# A library's registrations last only as long as the object.
ATEN, EVERY_OPERATOR = torch.library.Library("aten", "IMPL"), torch.library.Library("_", "IMPL")


def overload(name: str) -> Any:
    packet, _, variant = name.partition(".")
    return getattr(getattr(torch.ops.aten, packet), variant or "default")


def decomposed(name: str, *arguments: Any, **keywords: Any) -> Any:
    """By torch's own definition in simpler operators."""
    return decomposition_table[overload(name)](*arguments, **keywords)
