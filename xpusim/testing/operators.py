"""Compares a custom operator with a reference over many shapes, and finds the smallest that fails."""

import contextlib
import io
import itertools
import os
import sys
from collections.abc import Callable, Iterator, Mapping
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
from numpy.typing import DTypeLike

from xpusim.checks.findings import Finding
from xpusim.device.calls import failure_count, last_error
from xpusim.device.session import Simulation
from xpusim.device.tensor import empty, to_device
from xpusim.schema.arguments import expect
from xpusim.testing.cases import Case, Cases, call_by_name, shapes_of
from xpusim.testing.trials import trial

if TYPE_CHECKING:
    from xpusim.cluster.custom.operator import CustomOperator

Arrays = dict[str, np.ndarray]
Generator = Callable[[np.random.Generator, tuple[int, ...]], Any]
Reference = Callable[..., Any] | Literal["cpu"]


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
    comparison = _Comparison(operator, reference, inputs or {}, np.dtype(dtype), seed, (rtol, atol))
    allowed = Cases(operator, arguments, where)
    chosen = sorted(itertools.islice(allowed.candidates(cases, seed), cases), key=allowed.size)
    expect(chosen, "none of the calls that were drawn is valid: an extent is empty, or `where` refuses them")
    for case in chosen:
        if problem := comparison.problem(case):
            case, problem = allowed.shrunk(case, problem, comparison.problem)
            call = ", ".join(f"{name}={value!r}" for name, value in case.items())
            raise OperatorMismatch(f"{operator.__name__} fails; the smallest call found is {call}\n{problem}", case)
    for finding in comparison.warnings.values():
        print(finding, file=sys.stderr)
    return len(chosen)


@contextlib.contextmanager
def _quiet_trial() -> Iterator[Simulation]:
    """Each failing call would print its findings, and only the smallest is wanted."""
    with contextlib.redirect_stderr(io.StringIO()), trial(checks="strict", timing_only=False, trace=os.devnull) as sim:
        yield sim


class _Comparison:
    """Runs one call of the operator beside the reference."""

    def __init__(
        self,
        operator: "CustomOperator",
        reference: Reference,
        inputs: Mapping[str, Generator],
        dtype: np.dtype,
        seed: int,
        tolerances: tuple[float, float],
    ) -> None:
        self.operator, self.reference, self.inputs = operator, reference, inputs
        self.pointers, self.dtype, self.seed, self.tolerances = operator._pointers, dtype, seed, tolerances
        self.warnings: dict[tuple[str, str], Finding] = {}
        """The first of each kind and place, which is that of the smallest call."""
        for name in inputs:
            expect(name in self.pointers, f"{name} is none of the operator's pointers: {', '.join(self.pointers)}")

    def _data(self, name: str, shape: tuple[int, ...], dtype: np.dtype, rng: np.random.Generator) -> np.ndarray:
        if name in self.inputs:
            return np.asarray(self.inputs[name](rng, shape)).astype(dtype).reshape(shape)
        least, most = {"b": (0, 2), "u": (0, 100)}.get(dtype.kind, (-100, 100))
        return (rng.integers(least, most, shape) if dtype.kind in "biu" else rng.standard_normal(shape)).astype(dtype)

    def problem(self, case: Case) -> str | None:
        """What is wrong with this call, or None if it agrees with the reference and has no bad finding."""
        from xpusim import runtime, xdnn  # They bring in Numba.
        from xpusim.cluster.wrappers.values import ANY
        from xpusim.device_api.dtypes import storage_type

        rng, shapes = np.random.default_rng(self.seed), shapes_of(self.operator, case)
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
            expected = call_by_name(self.reference, data | case)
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
