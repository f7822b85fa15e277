"""A model as a list of xdnn calls on numbered buffers: how it is recorded, loaded and run."""

import collections
import itertools
import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from xpusim.analysis.spans import span_instances
from xpusim.device import sites
from xpusim.device.calls import check
from xpusim.device.current import current_state
from xpusim.device.memory.small_values import MOST_KEPT_BYTES
from xpusim.device.session import current_simulation, span
from xpusim.device.state import State
from xpusim.device.tensor import Tensor, empty, to_device
from xpusim.device_api.context import default_context
from xpusim.device_api.declare import Operator
from xpusim.device_api.declare.host import VectorParam
from xpusim.device_api.dtypes import QUANTISED_LIMITS
from xpusim.device_api.runtime.streams import xpu_wait
from xpusim.frontends.lowering.target import Target, operator_named
from xpusim.frontends.onnx.graph import Deferred, Unsupported, blaming
from xpusim.ops.calling import launch
from xpusim.schema.arguments import expect
from xpusim.schema.profile import Profile
from xpusim.schema.records import Record
from xpusim.timing.timeline import finish_us, replay

INFERENCE, LOADING = "inference", "load weights"
Observer = Callable[[str, str, Tensor], None]
"""Is shown each node's result, with the names of the node and of the value."""
# A recorded tensor has no memory. Its address is its buffer's number above these bits, so views keep their buffer.
_OFFSET_BITS = 48


class Step(NamedTuple):
    node: str
    function: str
    arguments: tuple[Any, ...]
    types: tuple[Any, ...]

    def buffers(self) -> Iterator[int]:
        return itertools.chain.from_iterable(map(_buffers_in, self.arguments))


class _Launch(NamedTuple):
    """A step, with all that is the same at every run worked out."""

    step: Step
    operator: Operator
    arguments: list[Any]
    unplaced: list[int]
    """The positions of the arguments that lie in `buffers`. The others lie in weights, and are placed already."""
    buffers: list[int]


def buffer_of(tensor: Tensor) -> int:
    return tensor.ptr >> _OFFSET_BITS


def _buffers_in(argument: Any) -> Iterator[int]:
    for each in argument if isinstance(argument, list) else [getattr(argument, "xpu", argument)]:
        if isinstance(each, Tensor) and each.ptr:
            yield buffer_of(each)


class Recorder(Target):
    """Notes each launch instead of making it, so that shapes and lifetimes are known before anything runs."""

    def __init__(self, tgemm: Any) -> None:
        super().__init__(tgemm, passes_maxima=True)
        self.node = ""
        self.steps: list[Step] = []
        self.loading: list[Step] = []
        self.sizes = [0]
        self.constants: dict[int, np.ndarray | Deferred] = {}
        self.result_maxima: set[int] = set()
        self.results: dict[int, tuple[str, Tensor]] = {}
        """The value that a node has made, by its last step."""
        self._known_maxima: dict[tuple[float, ...], Tensor] = {}
        self._uploads: dict[tuple[int, bool], Tensor] = {}

    def empty(self, shape: Sequence[int], dtype: Any) -> Tensor:
        tensor = Tensor(tuple(map(int, shape)), np.dtype(dtype), None)
        expect(
            min(shape, default=0) >= 0 and tensor.nbytes < 1 << _OFFSET_BITS, f"no tensor can have shape {tensor.shape}"
        )
        if tensor.size:
            tensor.ptr = len(self.sizes) << _OFFSET_BITS
            self.sizes.append(tensor.nbytes)
        return tensor

    def launch(self, name: str, *arguments: Any, types: tuple[Any, ...] = ()) -> None:
        operator = operator_named(name, types)
        try:
            operator.deduce_types(arguments + (None,) * len(operator.parameters))
        except TypeError as error:
            raise Unsupported(str(error)) from None
        self.steps.append(Step(self.node, name, arguments, types))

    def new_max(self, result: Tensor) -> Tensor | None:
        if maximum := super().new_max(result):
            self.result_maxima.add(buffer_of(maximum))
        return maximum

    def constant(self, value: np.ndarray | Deferred, *, as_weight: bool = False) -> Tensor:
        """A product's weight gets its max as it loads, and is stored quantised if the TGEMM would quantise it."""
        if (tensor := self._uploads.get((id(value), as_weight))) is None:
            tensor = self.empty(value.shape, value.dtype)
            if not tensor.size:
                return tensor
            self.constants[buffer_of(tensor)] = value
            if as_weight:
                tensor = self._prepared(tensor)
            self._uploads[id(value), as_weight] = tensor
        return tensor

    def known_max(self, *maxima: float) -> Tensor:
        """A max pointer that holds a constant, or several in a row."""
        if maxima not in self._known_maxima:
            self._known_maxima[maxima] = self.constant(
                np.repeat(np.array(maxima, np.float32), default_context().max_ptr_size())
            )
        return self._known_maxima[maxima]

    def _prepared(self, weight: Tensor) -> Tensor:
        maximum = super().new_max(weight)
        self.loading.append(Step(self.node, "findmax", (weight, maximum, weight.size), ()))
        if self.tgemm not in QUANTISED_LIMITS:
            return weight
        quantised = self.empty(weight.shape, self.tgemm)
        self.loading.append(Step(self.node, "quantization", (weight, quantised, weight.size, maximum), ()))
        return self.bounded_by(quantised, weight)


class Schedule:
    def __init__(self, recorder: Recorder, inputs: Mapping[str, Tensor], outputs: Mapping[str, Tensor]) -> None:
        self._sizes, self._constants, self._loading = recorder.sizes, recorder.constants, recorder.loading
        self._steps = _without_unread_maxima(recorder.steps, recorder.result_maxima)
        self._inputs, self._outputs, self._results = inputs, outputs, recorder.results
        self._returned = set(map(buffer_of, outputs.values()))
        self._needed = self._returned.union(*(step.buffers() for step in self._steps))
        self._last_uses = _last_uses(self._steps, self._returned)
        self._weights: dict[int, Tensor] = {}
        self._launches: list[_Launch] = []
        self._loaded_in: tuple[State, int] | None = None

    def load(self) -> None:
        """The weights, unless they are on the current device already."""
        state = current_state()
        if self._loaded_in != (state, state.thread.device):
            self._load()
            self._loaded_in = state, state.thread.device

    def run(self, feeds: Mapping[str, np.ndarray | Tensor], observe: Observer | None = None) -> dict[str, Tensor]:
        """A feed that is on the device already is left as it is."""
        live, borrowed = dict(self._weights), set(self._weights)
        for name, tensor in self._inputs.items():
            if tensor.size and (buffer := buffer_of(tensor)) in self._needed:
                if isinstance(feed := feeds[name], Tensor):
                    live[buffer] = feed
                    borrowed.add(buffer)
                else:
                    live[buffer] = to_device(feed, memory=_fastest_memory(tensor.nbytes))
        for node, steps in itertools.groupby(enumerate(self._steps), lambda numbered: numbered[1].node):
            with span(node):
                for index, step in steps:
                    if self._copies_a_dying_buffer(step, self._last_uses[index], borrowed):
                        source, copy = step.buffers()
                        live[copy] = live[source]
                    else:
                        self._launch(self._launches[index], live, may_use_l3=True)
                    if observe and index in self._results and buffer_of((result := self._results[index])[1]) in live:
                        observe(node, result[0], _placed(result[1], live))
                    for buffer in self._last_uses[index]:
                        del live[buffer]
        return {name: _placed(tensor, live) for name, tensor in self._outputs.items()}

    def _copies_a_dying_buffer(self, step: Step, freed: list[int], borrowed: set[int]) -> bool:
        """Then the buffer itself serves as the copy, which lets a product add to its residual in place."""
        if step.function != "copy":
            return False
        source, copy = step.buffers()
        is_whole = step.arguments[0].nbytes == self._sizes[source]
        return source in freed and source not in borrowed and is_whole and self._sizes[source] == self._sizes[copy]

    def _load(self) -> None:
        self._launches, self._weights, self._loaded_in = [], {}, None
        live: dict[int, Tensor] = {}
        last_uses = _last_uses(self._loading, self._needed)
        with span(LOADING):
            for index, step in enumerate(self._loading):
                self._launch(_bound(step, {}), live, may_use_l3=False)
                for buffer in last_uses[index]:
                    del live[buffer]
            for buffer in sorted(self._needed & self._constants.keys() - live.keys()):
                live[buffer] = _upload(self._constants[buffer])
            check(xpu_wait())
        self._weights, self._launches = live, [_bound(step, live) for step in self._steps]

    def _launch(self, bound: _Launch, live: dict[int, Tensor], may_use_l3: bool) -> None:
        step, operator, arguments, unplaced, buffers = bound
        with blaming(f"node {step.node!r}"), sites.within(step.node):
            for buffer in buffers:
                if buffer in live:
                    continue
                size = self._sizes[buffer]
                if buffer in self._constants:
                    live[buffer] = _upload(self._constants[buffer])
                else:
                    live[buffer] = empty(size, np.uint8, memory=_fastest_memory(size) if may_use_l3 else "main")
            arguments = arguments.copy()
            for position in unplaced:
                arguments[position] = _placed(arguments[position], live)
            launch(operator, *arguments)


def _bound(step: Step, weights: Mapping[int, Tensor]) -> _Launch:
    unplaced = [
        position for position, each in enumerate(step.arguments) if not set(_buffers_in(each)) <= weights.keys()
    ]
    arguments = [
        each if position in unplaced else _placed(each, weights) for position, each in enumerate(step.arguments)
    ]
    buffers = [buffer for buffer in step.buffers() if buffer not in weights]
    return _Launch(step, operator_named(step.function, step.types), arguments, unplaced, buffers)


def inference_us(records: Iterable[Record], profile: Profile) -> float:
    """The estimated time of the latest inference, less that of the weights that its later stages had to load."""
    activities = sorted(replay(records, profile), key=lambda activity: activity.index)
    spans = span_instances(activities, finish_us(activities))
    latest = min((each for each in reversed(spans) if each.name == INFERENCE), key=lambda each: each.depth)
    inside = (each for each in spans if each.depth > latest.depth and each.start_us >= latest.start_us)
    return latest.elapsed_us - sum(each.elapsed_us for each in inside if each.name == LOADING)


def _without_unread_maxima(steps: list[Step], maxima: set[int]) -> list[Step]:
    uses = collections.Counter(buffer for step in steps for buffer in step.buffers())
    unread = {buffer for buffer in maxima if uses[buffer] == 1}

    def kept(argument: Any) -> Any:
        return None if isinstance(argument, Tensor) and buffer_of(argument) in unread else argument

    return [step._replace(arguments=tuple(map(kept, step.arguments))) for step in steps]


def _last_uses(steps: list[Step], kept: set[int]) -> list[list[int]]:
    """For each step, the buffers that can be freed after it."""
    freed: list[list[int]] = [[] for _ in steps]
    for buffer, index in {buffer: index for index, step in enumerate(steps) for buffer in step.buffers()}.items():
        if buffer not in kept:
            freed[index].append(buffer)
    return freed


def _placed(argument: Any, live: Mapping[int, Tensor]) -> Any:
    if isinstance(argument, list):
        return [_placed(each, live) for each in argument]
    if isinstance(argument, VectorParam):
        return VectorParam(argument.cpu, argument.len, _placed(argument.xpu, live))
    if isinstance(argument, Tensor) and argument.ptr:
        return live[buffer_of(argument)].view(argument.shape, argument.dtype, argument.ptr % (1 << _OFFSET_BITS))
    return argument


def _fastest_memory(size: int) -> Any:
    return "l3" if size <= current_simulation().memory_stats(memory="l3").largest_free else "main"


def _upload(constant: np.ndarray | Deferred) -> Tensor:
    if current_state().settings.timing_only and math.prod(constant.shape) * constant.dtype.itemsize > MOST_KEPT_BYTES:
        return to_device(np.empty(constant.shape, constant.dtype))  # Pages that nothing touches cost nothing.
    return to_device(constant.compute() if isinstance(constant, Deferred) else constant)
