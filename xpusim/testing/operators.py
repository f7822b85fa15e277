"""Compares a custom operator with a reference over many shapes, and finds the smallest that fails."""

import contextlib
import inspect
import io
import itertools
import math
import os
import random
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
from numpy.typing import DTypeLike

from xpusim.checks.findings import Finding
from xpusim.device.calls import failure_count, last_error
from xpusim.device.session import Simulation
from xpusim.device.tensor import empty, to_device
from xpusim.schema.arguments import expect
from xpusim.testing.trials import trial

if TYPE_CHECKING:
    from xpusim.cluster.custom.operator import CustomOperator

Case = dict[str, Any]
Arrays = dict[str, np.ndarray]
Generator = Callable[[np.random.Generator, tuple[int, ...]], Any]
Reference = Callable[..., Any] | Literal["cpu"]

_MOST_SHRINKING_RUNS = 2000
_VALUES_TRIED_IN_ORDER = 130
_MOST_VALUES = 10_000_000


class OperatorMismatch(AssertionError):
    """`arguments` holds the scalars of the smallest failing call that was found."""

    def __init__(self, message: str, arguments: Case) -> None:
        super().__init__(message)
        self.arguments = arguments


def check_operator(
    operator: "CustomOperator",
    reference: Reference,
    arguments: Mapping[str, Any],
    *,
    where: Callable[..., bool] | None = None,
    inputs: Mapping[str, Generator] | None = None,
    dtype: DTypeLike = np.float32,
    cases: int = 100,
    seed: int = 0,
    rtol: float = 1e-5,
    atol: float = 1e-6,
) -> int:
    """Run `operator` beside `reference`, and return how many calls agreed. An error finding is a failure too.

    `arguments` gives each scalar one value, or a range or list of them. `reference` and `where` take inputs and scalars
    by name; the first returns the outputs in order, and the second says which calls are valid. `inputs` may give a
    pointer a function `(rng, shape)` in place of random data. Raises `OperatorMismatch` for the smallest failure.
    For a compiled wrapper, the reference "cpu" is the wrapper's own path for a `kCPU` context.
    """
    __tracebackhide__ = True
    expect(hasattr(operator, "_pointers"), f"{operator!r} is no custom operator; make one with @custom_operator")
    is_own = reference == "cpu" and operator._wrapper
    expect(is_own or callable(reference), 'the reference must be a function, or "cpu" for a compiled wrapper')
    check = _Check(operator, reference, arguments, where, inputs or {}, np.dtype(dtype), seed, (rtol, atol))
    chosen = sorted(itertools.islice(check.candidates(cases), cases), key=check.size)
    expect(chosen, "none of the calls that were drawn is valid: an extent is empty, or `where` refuses them")
    for case in chosen:
        if problem := check.problem(case):
            case, problem = check.shrunk(case, problem)
            call = ", ".join(f"{name}={value!r}" for name, value in case.items())
            raise OperatorMismatch(f"{operator.__name__} fails; the smallest call found is {call}\n{problem}", case)
    for finding in check.warnings.values():
        print(finding, file=sys.stderr)
    return len(chosen)


@contextlib.contextmanager
def _quiet_trial() -> Iterator[Simulation]:
    """Each failing call would print its findings, and only the smallest is wanted."""
    with contextlib.redirect_stderr(io.StringIO()), trial(checks="strict", timing_only=False, trace=os.devnull) as sim:
        yield sim


def _call_by_name(function: Callable[..., Any], values: Mapping[str, Any]) -> Any:
    parameters = inspect.signature(function).parameters.values()
    if any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters):
        return function(**values)
    for parameter in parameters:
        has_value = parameter.name in values or parameter.default is not parameter.empty
        expect(has_value, f"{function.__name__} takes {parameter.name}, which is none of {', '.join(values)}")
    return function(**{parameter.name: values[parameter.name] for parameter in parameters if parameter.name in values})


def _ascending(name: str, values: Any) -> Sequence[Any]:
    if isinstance(values, range):
        listed: Sequence[Any] = values if values.step > 0 else values[::-1]
    else:
        listed = sorted({*itertools.islice(values, _MOST_VALUES)}) if isinstance(values, Iterable) else [values]
    expect(len(listed), f"{name} is given no values")
    return listed


class _Check:
    def __init__(
        self,
        operator: "CustomOperator",
        reference: Reference,
        arguments: Mapping[str, Any],
        where: Callable[..., bool] | None,
        inputs: Mapping[str, Generator],
        dtype: np.dtype,
        seed: int,
        tolerances: tuple[float, float],
    ) -> None:
        self.operator, self.reference, self.where, self.inputs = operator, reference, where, inputs
        self.pointers, self.dtype, self.seed, self.tolerances = operator._pointers, dtype, seed, tolerances
        self.warnings: dict[tuple[str, str], Finding] = {}
        """The first of each kind and place, which is that of the smallest call."""
        scalars = operator._scalars
        for name in arguments:
            expect(name in scalars, f"{name} is none of the operator's scalars: {', '.join(scalars)}")
        for name in inputs:
            expect(name in self.pointers, f"{name} is none of the operator's pointers: {', '.join(self.pointers)}")
        for name, scalar in scalars.items():
            expect(name in arguments or scalar.default is not scalar.empty, f"arguments gives no values for {name}")
        self.values = {name: _ascending(name, arguments.get(name, each.default)) for name, each in scalars.items()}

    def shapes(self, case: Case) -> dict[str, tuple[int, ...]]:
        return {name: pointer.sizes.shape(case) for name, pointer in self.pointers.items()}

    def size(self, case: Case) -> tuple[int, list[Any]]:
        return sum(map(math.prod, self.shapes(case).values())), list(case.values())

    def is_valid(self, case: Case) -> bool:
        if self.where and not _call_by_name(self.where, case):
            return False
        return all(size > 0 for shape in self.shapes(case).values() for size in shape)

    def candidates(self, wanted: int) -> Iterator[Case]:
        """Every call if there are few. Otherwise both corners, then draws that favour small values."""
        draw, lists = random.Random(self.seed), self.values.values()

        def pick(values: Sequence[Any]) -> Any:
            return draw.choice(values) if draw.random() < 0.5 else values[int((len(values) + 1) ** draw.random()) - 1]

        calls: Iterable[tuple[Any, ...]] = itertools.product(*lists) if math.prod(map(len, lists)) <= wanted else ()
        corners = [tuple(values[end] for values in lists) for end in (0, -1)]
        drawn = (tuple(map(pick, lists)) for _ in range(100 * wanted))
        distinct = dict.fromkeys(itertools.chain(calls, corners, drawn))
        return filter(self.is_valid, (dict(zip(self.values, call)) for call in distinct))

    def shrunk(self, case: Case, problem: str) -> tuple[Case, str]:
        """Lower one argument at a time until none can be: its first values in order, and then by bisection."""
        known: dict[tuple[Any, ...], str | None] = {}

        def problem_with(name: str, index: int) -> str | None:
            smaller = case | {name: self.values[name][index]}
            key = tuple(smaller.values())
            if key not in known and len(known) < _MOST_SHRINKING_RUNS:
                is_smaller = self.is_valid(smaller) and self.size(smaller) < self.size(case)
                known[key] = self.problem(smaller) if is_smaller else None
            return known.get(key)

        previous = None
        while case != previous:
            previous = case
            for name, values in self.values.items():
                failing = values.index(case[name])
                passing = min(failing, _VALUES_TRIED_IN_ORDER) - 1
                failing = next((index for index in range(passing + 1) if problem_with(name, index)), failing)
                while failing - passing > 1:
                    middle = (passing + failing) // 2
                    passing, failing = (passing, middle) if problem_with(name, middle) else (middle, failing)
                if values[failing] != case[name]:
                    problem, case = problem_with(name, failing) or problem, case | {name: values[failing]}
        return case, problem

    def _data(self, name: str, shape: tuple[int, ...], dtype: np.dtype, rng: np.random.Generator) -> np.ndarray:
        if name in self.inputs:
            return np.asarray(self.inputs[name](rng, shape)).astype(dtype).reshape(shape)
        least, most = {"b": (0, 2), "u": (0, 100)}.get(dtype.kind, (-100, 100))
        return (rng.integers(least, most, shape) if dtype.kind in "biu" else rng.standard_normal(shape)).astype(dtype)

    def problem(self, case: Case) -> str | None:
        from xpusim import runtime, xdnn  # They bring in Numba.
        from xpusim.cluster.wrappers.values import ANY
        from xpusim.device_api.dtypes import storage_type

        rng, shapes = np.random.default_rng(self.seed), self.shapes(case)
        dtypes = {
            name: self.dtype if pointer.element == ANY else storage_type(pointer.element)
            for name, pointer in self.pointers.items()
        }
        given = [name for name, pointer in self.pointers.items() if pointer.use != "write"]
        outputs = [name for name, pointer in self.pointers.items() if pointer.use != "read"]
        data = {name: self._data(name, shapes[name], dtypes[name], rng) for name in given}
        with _quiet_trial() as sim:
            tensors = {
                name: to_device(data[name]) if name in data else empty(shapes[name], dtypes[name]) for name in shapes
            }
            failures = failure_count()
            refusal = last_error() if self.operator(xdnn.Context(), **tensors, **case) or runtime.xpu_wait() else None
            # A wrapper may return 0 though its launch was refused.
            ignored = f"\nbefore that, a call inside it failed: {last_error()}" * (failure_count() != failures)
            results = {} if refusal else {name: tensor.numpy() for name, tensor in tensors.items()}
        findings = [each for each in sim.findings if each.severity == "error" or each.kind == "uninitialized-read"]
        if refusal or any(each.severity == "error" for each in findings):
            return "\n".join(map(str, findings)) or refusal
        problem = "\n".join(map(str, findings)) or self._wrong_result(case, data, results, outputs)
        if not problem:
            self.warnings = {(each.kind, each.location): each for each in sim.findings} | self.warnings
        return problem and problem + ignored

    def _wrong_result(self, case: Case, data: Arrays, results: Arrays, outputs: list[str]) -> str | None:
        for name, before in data.items():
            if name not in outputs and results[name].tobytes() != before.tobytes():
                return f"it changed {name}, which it declares that it only reads"
        if isinstance(self.reference, str):
            expected = self._on_the_cpu(case, data, results, outputs)
        else:
            expected = _call_by_name(self.reference, data | case)
        expected = expected if isinstance(expected, tuple) else (expected,)
        expect(len(expected) == len(outputs), f"the reference must return the outputs: {', '.join(outputs)}")
        return next(filter(None, map(self._difference, outputs, map(results.__getitem__, outputs), expected)), None)

    def _on_the_cpu(self, case: Case, data: Arrays, results: Arrays, outputs: list[str]) -> tuple[np.ndarray, ...]:
        from xpusim import xdnn

        assert self.operator._wrapper
        arrays = {name: data[name].copy() if name in data else np.zeros_like(results[name]) for name in results}
        with _quiet_trial() as sim:
            code = self.operator._wrapper(xdnn.Context(xdnn.kCPU), **arrays, **case)
            expect(not (code or sim.findings), f"{self.operator.__name__} fails on a kCPU context: {last_error()}")
        return tuple(arrays[name] for name in outputs)

    def _difference(self, name: str, result: np.ndarray, expected: Any) -> str | None:
        wanted = np.asarray(expected)
        if wanted.size != result.size:
            return f"{name} has the shape {list(result.shape)}, and the reference's has {list(wanted.shape)}"
        wanted = wanted.reshape(result.shape)
        if result.dtype.kind in "biu":
            agrees = result == wanted
        else:
            agrees = np.isclose(result.astype(np.float64), wanted.astype(np.float64), *self.tolerances, equal_nan=True)
        if agrees.all():
            return None
        first = tuple(np.argwhere(~agrees)[0].tolist())
        where = f"{name}{list(first)} is {result[first]}, where the reference has {wanted[first]}"
        return f"{where}; {np.count_nonzero(~agrees)} of {result.size} values differ"
