"""The `onnx.backend` interface."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import onnx
from onnx.backend import base

from xpusim.frontends.lowering.target import tgemm_of
from xpusim.frontends.onnx.accuracy import comparing_with_float32
from xpusim.frontends.onnx.graph import read_graph, typed
from xpusim.frontends.onnx.stages import Stages
from xpusim.frontends.onnx.support import refuse_unsupported
from xpusim.schema.arguments import expect
from xpusim.schema.errors import InvalidArgument


class PreparedModel(base.BackendRep):
    """The first run plans the model and loads its weights. So does one with other shapes, or in another simulation."""

    def __init__(self, model: onnx.ModelProto, tgemm: Any = np.int16, cpu_fallback: bool = False) -> None:
        tgemm = tgemm_of(tgemm)
        self.graph = read_graph(model)
        refuse_unsupported(self.graph, cpu_fallback)
        self._stages = Stages(self.graph, tgemm, cpu_fallback)
        self._outputs = base.namedtupledict("Outputs", self.graph.outputs)

    def run(self, inputs: Any, **kwargs: Any) -> tuple[Any, ...]:
        """`inputs` is one array, a list in the model's order, or a dict. The result indexes by position or name."""
        feeds = self._named(inputs)
        return self._outputs(*self._stages.run(feeds, comparing_with_float32(self.graph, feeds)))

    def _named(self, inputs: Any) -> dict[str, np.ndarray]:
        names = [each.name for each in self.graph.inputs]
        if not isinstance(inputs, Mapping):
            listed = inputs if isinstance(inputs, Sequence) else [inputs]
            expect(len(listed) == len(names), f"the model's inputs are {names}, but {len(listed)} were given")
            inputs = dict(zip(names, listed))
        expect(set(inputs) == set(names), f"the model's inputs are {names}, not {list(inputs)}")
        return {each.name: each.checked(np.asarray(inputs[each.name])) for each in self.graph.inputs}


class Backend(base.Backend):
    @classmethod
    def supports_device(cls, device: str) -> bool:
        """ONNX's tools know only "CPU" and "CUDA", so the first of those means the emulated device too."""
        return device.partition(":")[0].upper() in ("CPU", "XPU")

    @classmethod
    def is_compatible(cls, model: onnx.ModelProto, device: str = "CPU", **kwargs: Any) -> bool:
        try:
            cls.prepare(model, device, **kwargs)
        except InvalidArgument:
            return False
        return True

    @classmethod
    def prepare(
        cls,
        model: onnx.ModelProto,
        device: str = "CPU",
        tgemm: Any = np.int16,
        cpu_fallback: bool = False,
        **kwargs: Any,
    ) -> PreparedModel:
        """`tgemm` is a type or its name. With `cpu_fallback`, onnxruntime runs the nodes that the device cannot.

        Other options are ignored, as ONNX's test runner passes its own.
        """
        expect(cls.supports_device(device), f'device is {device!r}; it must be "CPU" or "XPU"')
        return PreparedModel(model, tgemm, cpu_fallback)

    @classmethod
    def run_node(
        cls, node: onnx.NodeProto, inputs: Any, device: str = "CPU", outputs_info: Any = None, **kwargs: Any
    ) -> tuple[Any, ...]:
        feeds = dict(zip(filter(None, node.input), map(np.asarray, inputs)))
        declared = [typed(name, array) for name, array in feeds.items()]
        results = [onnx.helper.make_empty_tensor_value_info(name) for name in node.output if name]
        opset = onnx.helper.make_opsetid("", kwargs.get("opset_version", onnx.defs.onnx_opset_version()))
        model = onnx.helper.make_model(onnx.helper.make_graph([node], "node", declared, results), opset_imports=[opset])
        return cls.prepare(model, device, **kwargs).run(feeds)
