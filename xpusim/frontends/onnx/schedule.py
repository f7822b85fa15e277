"""A model as a list of xdnn calls on numbered buffers: how it is recorded, loaded and run."""

import collections
import itertools
import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from xpusim.analysis.spans import span_instances
from xpusim.device import sites
from xpusim.device.allocating import allocating_for
from xpusim.device.calls import check
from xpusim.device.memory.small_values import MOST_KEPT_BYTES
from xpusim.device.session import current_simulation, span
from xpusim.device.state import State, current_state
from xpusim.device.tensor import Tensor, empty, to_device
from xpusim.device_api.dtypes import QUANTISED_LIMITS
from xpusim.device_api.runtime.streams import xpu_wait
from xpusim.frontends.lowering.target import Target, operator_named
from xpusim.frontends.onnx.graph import Deferred, blaming
from xpusim.ops.calling import launch
from xpusim.schema.arguments import expect
from xpusim.schema.profile import Profile
from xpusim.schema.records import Record
from xpusim.timing.timeline import finish_us, replay

INFERENCE = "inference"
# A recorded tensor has no memory. Its address is its buffer's number above these bits, so views keep their buffer.
_OFFSET_BITS = 48


class Step(NamedTuple):
    node: str
    function: str
    arguments: tuple[Any, ...]
    types: tuple[Any, ...]

    def buffers(self) -> Iterator[int]:
        for argument in self.arguments:
            for each in argument if isinstance(argument, list) else [argument]:
                if isinstance(each, Tensor) and each.ptr:
                    yield buffer_of(each)


def buffer_of(tensor: Tensor) -> int:
    return tensor.ptr >> _OFFSET_BITS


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
        operator.deduce_types(arguments + (None,) * len(operator.parameters))  # Refuses a type that it lacks.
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

    def _prepared(self, weight: Tensor) -> Tensor:
        maximum = super().new_max(weight)
        self.loading.append(Step(self.node, "findmax", (weight, maximum, weight.size), ()))
        if self.tgemm not in QUANTISED_LIMITS:
            return weight
        quantised = self.empty(weight.shape, self.tgemm)
        self.loading.append(Step(self.node, "quantization", (weight, quantised, weight.size, maximum), ()))
        return self.bounded_by(quantised, weight)


class Schedule:
    def __init__(
        self, recorder: Recorder, inputs: Mapping[str, Tensor], outputs: Sequence[Tensor | np.ndarray]
    ) -> None:
        self._sizes, self._constants, self._loading = recorder.sizes, recorder.constants, recorder.loading
        self._steps = _without_unread_maxima(recorder.steps, recorder.result_maxima)
        self._inputs, self._outputs = inputs, outputs
        self._returned = {buffer_of(each) for each in outputs if isinstance(each, Tensor)}
        self._needed = self._returned.union(*(step.buffers() for step in self._steps))
        self._weights: dict[int, Tensor] = {}
        self._loaded_in: tuple[State, int] | None = None

    @allocating_for("onnx")
    def run(self, feeds: Mapping[str, np.ndarray]) -> list[np.ndarray]:
        state = current_state()
        if self._loaded_in != (state, state.thread.device):
            self._load()
            self._loaded_in = state, state.thread.device
        live = dict(self._weights)
        with span(INFERENCE):
            for name, tensor in self._inputs.items():
                if tensor.size and buffer_of(tensor) in self._needed:
                    live[buffer_of(tensor)] = to_device(feeds[name], memory=_fastest_memory(tensor.nbytes))
            last_uses = _last_uses(self._steps, self._returned)
            for node, steps in itertools.groupby(enumerate(self._steps), lambda numbered: numbered[1].node):
                with span(node):
                    for index, step in steps:
                        if self._copies_a_dying_buffer(step, last_uses[index]):
                            source, copy = step.buffers()
                            live[copy] = live[source]
                        else:
                            self._launch(step, live, may_use_l3=True)
                        for buffer in last_uses[index]:
                            del live[buffer]
            return [_placed(each, live).numpy() if isinstance(each, Tensor) else each.copy() for each in self._outputs]

    def _copies_a_dying_buffer(self, step: Step, freed: list[int]) -> bool:
        """Then the buffer itself serves as the copy, which lets a product add to its residual in place."""
        if step.function != "copy":
            return False
        source, copy = step.buffers()
        return source in freed and source not in self._weights and self._sizes[source] == self._sizes[copy]

    def _load(self) -> None:
        self._weights, self._loaded_in = {}, None
        live: dict[int, Tensor] = {}
        last_uses = _last_uses(self._loading, self._needed)
        with span("load weights"):
            for index, step in enumerate(self._loading):
                self._launch(step, live, may_use_l3=False)
                for buffer in last_uses[index]:
                    del live[buffer]
            for buffer in sorted(self._needed & self._constants.keys() - live.keys()):
                live[buffer] = _upload(self._constants[buffer])
            check(xpu_wait())
        self._weights = live

    def _launch(self, step: Step, live: dict[int, Tensor], may_use_l3: bool) -> None:
        with blaming(f"node {step.node!r}"), sites.within(step.node):
            for buffer in step.buffers():
                if buffer in live:
                    continue
                size = self._sizes[buffer]
                if buffer in self._constants:
                    live[buffer] = _upload(self._constants[buffer])
                else:
                    live[buffer] = empty(size, np.uint8, memory=_fastest_memory(size) if may_use_l3 else "main")
            launch(operator_named(step.function, step.types), *(_placed(each, live) for each in step.arguments))


def inference_us(records: Iterable[Record], profile: Profile) -> float:
    """The estimated time of the latest inference."""
    activities = sorted(replay(records, profile), key=lambda activity: activity.index)
    spans = span_instances(activities, finish_us(activities))
    return min((each for each in reversed(spans) if each.name == INFERENCE), key=lambda each: each.depth).elapsed_us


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
    if isinstance(argument, Tensor) and argument.ptr:
        return live[buffer_of(argument)].view(argument.shape, argument.dtype, argument.ptr % (1 << _OFFSET_BITS))
    return argument


def _fastest_memory(size: int) -> Any:
    return "l3" if size <= current_simulation().memory_stats(memory="l3").largest_free else "main"


def _upload(constant: np.ndarray | Deferred) -> Tensor:
    if current_state().settings.timing_only and math.prod(constant.shape) * constant.dtype.itemsize > MOST_KEPT_BYTES:
        return to_device(np.empty(constant.shape, constant.dtype))  # Pages that nothing touches cost nothing.
    return to_device(constant.compute() if isinstance(constant, Deferred) else constant)
