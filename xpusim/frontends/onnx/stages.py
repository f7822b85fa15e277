"""Runs a model as a chain of schedules. One ends wherever the host needs a value, or has to run a node itself."""

import contextlib
from collections.abc import Mapping
from typing import Any

import numpy as np

from xpusim.device.issuer import issued_by
from xpusim.device.session import span
from xpusim.device.tensor import Tensor
from xpusim.frontends.lowering.fallback import falling_back
from xpusim.frontends.onnx.graph import Graph, Node, blaming, contributing, model_of
from xpusim.frontends.onnx.host import run_on_host
from xpusim.frontends.onnx.schedule import INFERENCE, Observer
from xpusim.frontends.onnx.scheduler import Remainder, Stage, specialise
from xpusim.schema.arguments import expect


class Stages:
    """Each is planned when it is first reached, and again whenever its feeds no longer suit it."""

    def __init__(self, graph: Graph, tgemm: Any, cpu_fallback: bool) -> None:
        self._graph, self._options = graph, (tgemm, cpu_fallback)
        self._whole = Remainder(contributing(graph.nodes, graph.outputs), graph.initializers, graph.outputs)
        self._planned: list[Stage] = []

    @issued_by("onnx")
    def run(self, feeds: Mapping[str, np.ndarray], observe: Observer | None) -> list[np.ndarray]:
        values: dict[str, Any] = dict(feeds)
        work, index = self._whole, 0
        with contextlib.ExitStack() as inference:
            while not index or work.nodes:
                stage = self._loaded(index, work, values)
                if not index:
                    inference.enter_context(span(INFERENCE))
                values.update(stage.schedule.run(values, observe))
                work, index = stage.rest, index + 1
                if stage.awaited:
                    values[stage.awaited] = _on_host(values[stage.awaited])
                if stage.on_host:
                    values.update(self._fall_back(stage.on_host, {**work.constants, **values}))
                values = {name: values[name] for name in work.reads() if name in values}
            return [_on_host(values[name] if name in values else work.constants[name]) for name in work.outputs]

    def _loaded(self, index: int, work: Remainder, values: dict[str, Any]) -> Stage:
        if index == len(self._planned) or not self._planned[index].serves(values):
            del self._planned[index:]  # The old weights make room for the new.
            self._planned.append(specialise(work, dict(values), *self._options))
        self._planned[index].schedule.load()
        return self._planned[index]

    def _fall_back(self, node: Node, values: Mapping[str, Any]) -> dict[str, np.ndarray]:
        with falling_back(node.op), blaming(f"node {node.name!r} ({node.op})"):
            inputs = {name: _on_host(values[name]) for name in dict.fromkeys(node.inputs) if name}
            results = run_on_host(model_of(node, inputs, self._graph.domains), inputs)
            for name, result in results.items():
                expect(isinstance(result, np.ndarray), f"its output {name!r} is not a tensor")
        return results


def _on_host(value: Tensor | np.ndarray) -> np.ndarray:
    return value.numpy() if isinstance(value, Tensor) else value.copy()
