"""What a lowering sees of its node."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from xpusim.device.tensor import Tensor
from xpusim.frontends.onnx.graph import Node
from xpusim.frontends.onnx.schedule import Recorder
from xpusim.ops.attributes import choice


class NeedsValue(Exception):
    """Planning cannot go on until the device has computed the value of this name."""


class Scope:
    """The graph's values by name. A `Tensor` is computed on the device, and anything else is a constant."""

    def __init__(
        self, target: Recorder, feeds: Mapping[str, np.ndarray | Tensor], constants: Mapping[str, Any]
    ) -> None:
        self.target, self.feeds = target, feeds
        self.values: dict[str, Any] = {name: target.empty(array.shape, array.dtype) for name, array in feeds.items()}
        self.values.update(constants)
        self.settings: dict[str, np.ndarray] = {}


class ScopedNode:
    def __init__(self, node: Node, scope: Scope) -> None:
        self.plain, self.scope = node, scope
        self.op, self.inputs, self.outputs = node.op, node.inputs, node.outputs
        self.target, self.opset = scope.target, node.opset

    def get(self, attribute: str, default: Any = None) -> Any:
        return self.plain.attributes.get(attribute, default)

    def mode(self, attribute: str, *choices: str) -> Any:
        """One of `choices`, of which the first is the default."""
        return choice(attribute, self.get(attribute, choices[0]), *choices)

    def has(self, index: int) -> bool:
        return any(self.inputs[index : index + 1])

    def wants(self, output: int) -> bool:
        return any(self.outputs[output : output + 1])

    def value(self, index: int) -> Any:
        return self.scope.values[self.inputs[index]]

    def shape(self, index: int) -> tuple[int, ...]:
        return self.value(index).shape

    def is_constant(self, index: int) -> bool:
        return not isinstance(self.value(index), Tensor)

    def __getitem__(self, index: int) -> Tensor:
        """An input, on the device."""
        return self.target.constant(self.value(index)) if self.is_constant(index) else self.value(index)

    def optional(self, index: int) -> Tensor | None:
        return self[index] if self.has(index) else None

    def tensors(self) -> list[Tensor]:
        return [self[index] for index in range(len(self.inputs))]

    def weight(self, index: int) -> Tensor:
        return self.target.constant(self.value(index), as_weight=True) if self.is_constant(index) else self[index]

    def constant(self, values: Any, dtype: Any) -> Tensor:
        return self.target.constant(np.array(values, dtype))

    def host(self, index: int) -> np.ndarray:
        """An input's values on the host. The schedule then depends on them, and holds only while they stay the same."""
        if self.is_constant(index):
            return self.value(index)
        name = self.inputs[index]
        if not isinstance(feed := self.scope.feeds.get(name), np.ndarray):
            raise NeedsValue(name)
        return self.scope.settings.setdefault(name, feed.copy())

    def setting(self, index: int, attribute: str = "", default: Any = None) -> Any:
        """An input's one value. Older opsets give it as an attribute."""
        return self.host(index).item() if self.has(index) else self.get(attribute, default)

    def ints(self, index: int, attribute: str = "", default: Any = ()) -> list[int]:
        """An input's values. Older opsets give them as an attribute."""
        return self.host(index).ravel().tolist() if self.has(index) else list(self.get(attribute, default))


Lowerings = dict[str, Callable[[ScopedNode], Any]]
"""By operator. Each returns its output, or a sequence of them."""
