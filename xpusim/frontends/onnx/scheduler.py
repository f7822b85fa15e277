"""Turns nodes and the shapes of their inputs into a schedule, as far as those shapes decide it."""

import collections
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from xpusim.device.current import current_state
from xpusim.device.tensor import Tensor
from xpusim.frontends.onnx.expansion import expansion_of
from xpusim.frontends.onnx.folding import fold, folds
from xpusim.frontends.onnx.fusion import fuse
from xpusim.frontends.onnx.graph import Node, Unsupported, blaming, contributing, supports
from xpusim.frontends.onnx.operators import LOWERINGS, integer_products
from xpusim.frontends.onnx.operators.scope import NeedsValue, Scope, ScopedNode
from xpusim.frontends.onnx.patterns import recognise
from xpusim.frontends.onnx.quantised import on_integers, with_signed_bytes
from xpusim.frontends.onnx.schedule import Recorder, Schedule
from xpusim.frontends.onnx.support import FALLBACK_ADVICE, is_too_old

Feeds = Mapping[str, np.ndarray | Tensor]


class Remainder(NamedTuple):
    """The part of a model that has yet to be planned."""

    nodes: list[Node]
    constants: Mapping[str, np.ndarray]
    outputs: list[str]

    def reads(self) -> list[str]:
        return list(dict.fromkeys([*(name for node in self.nodes for name in node.inputs if name), *self.outputs]))


class Stage(NamedTuple):
    schedule: Schedule
    kinds: dict[str, tuple[Any, ...]]
    """The shape and type of each feed."""
    settings: dict[str, np.ndarray]
    """The feeds whose values shaped the schedule, such as a Reshape's target."""
    awaited: str
    """The value that planning stopped for, if it did."""
    on_host: Node | None
    """The node that planning stopped at, if the host is to run it."""
    rest: Remainder
    simulation_traits: tuple[int, bool]

    def serves(self, feeds: Feeds) -> bool:
        if _kinds(feeds) != self.kinds or _simulation_traits() != self.simulation_traits:
            return False
        return all(np.array_equal(np.asarray(feeds[name]), value) for name, value in self.settings.items())


def specialise(work: Remainder, feeds: Feeds, tgemm: Any, cpu_fallback: bool) -> Stage:
    """A first pass folds the constants and finds every shape, which fusion needs. A second records what is left."""
    first, waiting = Scope(Recorder(tgemm), feeds, work.constants), collections.deque(work.nodes)
    values, awaited, on_host = first.values, "", None
    folded: list[Node] = []
    nodes: list[Node] = []
    while waiting and not awaited and not on_host:
        node = waiting.popleft()
        try:
            if (parts := _evaluate(node, first)) is not None:
                waiting.extendleft(reversed(contributing(parts, node.outputs)))
            else:
                (nodes if any(isinstance(values.get(name), Tensor) for name in node.outputs) else folded).append(node)
        except NeedsValue as needed:
            waiting.appendleft(node)
            (awaited,) = needed.args
        except Unsupported as error:
            if not cpu_fallback:
                raise Unsupported(f"{error}. {FALLBACK_ADVICE}") from None
            on_host = node
    rest = Remainder(list(waiting), {}, work.outputs)
    later = [name for name in (*rest.reads(), *(on_host.inputs if on_host else ())) if name in values]
    results = [name for name in later if isinstance(values[name], Tensor) and name not in feeds]
    rest = rest._replace(constants={name: values[name] for name in later if not isinstance(values[name], Tensor)})
    schedule = _record(_simplified(nodes, folded, values, results), values, feeds, results, tgemm)
    return Stage(schedule, _kinds(feeds), first.settings, awaited, on_host, rest, _simulation_traits())


def _simulation_traits() -> tuple[int, bool]:
    """Those that shape a schedule, so that another simulation can reuse one only if it has the same."""
    state = current_state()
    return state.profile.api.max_ptr_size, state.settings.timing_only


def _kinds(feeds: Feeds) -> dict[str, tuple[Any, ...]]:
    return {name: (value.shape, value.dtype) for name, value in feeds.items()}


def _simplified(nodes: list[Node], folded: list[Node], values: dict[str, Any], results: list[str]) -> list[Node]:
    nodes = contributing(recognise(on_integers(nodes, folded, values), values), results)
    return fuse(with_signed_bytes(nodes, values, results), values, results)


def _record(nodes: list[Node], values: Mapping[str, Any], feeds: Feeds, results: list[str], tgemm: Any) -> Schedule:
    recorder = Recorder(tgemm)
    scope = Scope(recorder, feeds, {name: value for name, value in values.items() if not isinstance(value, Tensor)})
    for node in nodes:
        begun = len(recorder.steps)
        _evaluate(node, scope)
        if len(recorder.steps) > begun and (name := node.outputs[0]):
            recorder.results[len(recorder.steps) - 1] = name, scope.values[name]
    return Schedule(recorder, *({name: scope.values[name] for name in names} for names in (feeds, results)))


def _evaluate(node: Node, scope: Scope) -> list[Node] | None:
    """Adds its results to the scope, or else returns the nodes that it stands for."""
    scoped = ScopedNode(node, scope)
    scope.target.node = node.name
    with blaming(f"node {node.name!r} ({node.op})"):
        is_constant = folds(node, not any(isinstance(scope.values.get(name), Tensor) for name in node.inputs))
        supports(is_constant or not is_too_old(node), f"opset {node.opset}")
        if expand := expansion_of(node, is_constant):
            return expand(scoped)
        supports(is_constant or node.op in LOWERINGS, "the operator")
        lower = integer_products.quantised if "quantised" in node.attributes else LOWERINGS.get(node.op, fold)
        results = fold(scoped) if is_constant else lower(scoped)
        results = results if isinstance(results, list | tuple) else [results]
        supports(not any(node.outputs[len(results) :]), f"more than {len(results)} output(s)")
    scope.values.update((name, result) for name, result in zip(node.outputs, results) if name)
    return None
