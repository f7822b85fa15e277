"""Registers kernels with torch's dispatcher, and deals with the operators that have none."""

import collections
import inspect
from collections.abc import Callable
from typing import Any, TypeVar

import torch
from torch.utils._pytree import tree_leaves, tree_map

from xpusim.device.session import span
from xpusim.device.state import current_state
from xpusim.frontends.torch.options import TARGET, Unsupported
from xpusim.frontends.torch.storage import NAME, adopt, dense, on_device, store, torch_type
from xpusim.ops.tensor import Tensor

Kernel = TypeVar("Kernel", bound=Callable[..., Any])

# A library's registrations last only as long as the object.
_ATEN = torch.library.Library("aten", "IMPL")
_EVERY_OPERATOR = torch.library.Library("_", "IMPL")
# Only other backends have these, and the CPU does the same under another name.
_ON_THE_CPU: dict[str, Callable[..., Any]] = {
    "aten::_copy_from": lambda source, out, *_: out.copy_(source),
    "aten::convolution_overrideable": torch.ops.aten.convolution,
    "aten::convolution_backward_overrideable": lambda gradient, x, w, *rest: torch.ops.aten.convolution_backward(
        gradient, x, w, gradient.shape[1:2], *rest
    ),
}
# The arguments that an operator writes although its schema does not say so.
_HIDDEN_WRITES = {"aten::_copy_from": ["dst"], "aten::native_batch_norm": ["running_mean", "running_var"]}


def overload(name: str) -> Any:
    packet, _, variant = name.partition(".")
    return getattr(getattr(torch.ops.aten, packet), variant or "default")


def register(operator: Any, function: Callable[..., Any]) -> None:
    def run(*arguments: Any, **keywords: Any) -> Any:
        try:
            return function(*arguments, **keywords)
        except Unsupported as lacking:
            reason = f" with these arguments ({lacking})"
        return _fall_back(operator, arguments, keywords, reason)

    _ATEN.impl(operator, run, "PrivateUse1")


def exactly(*names: str) -> Callable[[Kernel], Kernel]:
    """Register a function for these overloads alone, with its result as it is."""

    def decorate(function: Kernel) -> Kernel:
        for name in names:
            register(overload(name), function)
        return function

    return decorate


def differentiable(name: str) -> Callable[[Kernel], Kernel]:
    """Register a function made of torch operators, and let autograd work out its gradient from theirs."""

    def decorate(function: Kernel) -> Kernel:
        for key in ("AutogradPrivateUse1", "PrivateUse1"):
            _ATEN.impl(overload(name), function, key)
        return function

    return decorate


def kernel(*names: str) -> Callable[[Kernel], Kernel]:
    """Register a function for these overloads, and for their in-place and `out=` forms.

    It returns dense tensors or new torch tensors. If it has a parameter `out`, that names where the result
    will go, so that it may compute straight into it.
    """

    def decorate(function: Kernel) -> Kernel:
        for name in names:
            functional = overload(name)
            register(functional, lambda *arguments, **keywords: _adopted(function(*arguments, **keywords)))
            for operator in _writing_forms(functional):
                register(operator, _writing(operator, function))
        return function

    return decorate


def _adopted(result: Any) -> Any:
    if isinstance(result, tuple):
        return tuple(map(_adopted, result))
    return adopt(result) if isinstance(result, Tensor) else result


def _writing_forms(functional: Any) -> list[Any]:
    def inputs(operator: Any) -> list[tuple[str, bool]]:
        return [(str(each.type), each.kwarg_only) for each in operator._schema.arguments if not each.is_out]

    name = functional.overloadpacket.__name__
    packets = [getattr(torch.ops.aten, each) for each in (name, f"{name}_") if hasattr(torch.ops.aten, each)]
    return [
        operator
        for packet in packets
        for operator in (getattr(packet, variant) for variant in packet.overloads())
        if operator is not functional
        and operator._schema.is_mutable
        and inputs(operator) == inputs(functional)
        and torch._C._dispatch_has_kernel(operator.name())
        and not operator.has_kernel_for_dispatch_key(torch._C.DispatchKey.CompositeImplicitAutograd)
    ]


def _writing(operator: Any, function: Callable[..., Any]) -> Callable[..., Any]:
    out_names = [each.name for each in operator._schema.arguments if each.is_out]
    takes_out = "out" in inspect.signature(function).parameters

    def run(*arguments: Any, **keywords: Any) -> Any:
        outs = [keywords.pop(name) for name in out_names] or [arguments[0]]
        results = function(*arguments, **keywords, **({"out": outs[0]} if takes_out else {}))
        for result, out in zip(results if isinstance(results, tuple) else [results], outs):
            if result is None:
                continue
            values = result if isinstance(result, Tensor) else dense(result)
            if not torch.can_cast(torch_type(values.dtype), out.dtype):
                raise RuntimeError(f"{operator.name()}: a {values.dtype} result cannot be cast to {out.dtype}")
            if out_names:
                out.resize_(values.shape)
            store(values, out)
        return outs[0] if len(outs) == 1 else tuple(outs)

    return run


def _fall_back(operator: Any, arguments: tuple[Any, ...], keywords: dict[str, Any], reason: str = "") -> Any:
    name = operator._schema.name
    if name in ("aten::empty", "aten::empty_strided"):
        raise NotImplementedError(f"the {NAME} device cannot hold a tensor{reason}")
    if not TARGET.cpu_fallback:
        raise NotImplementedError(
            f"the {NAME} device cannot run {name}{reason}. "
            "xpusim.frontends.torch.configure(cpu_fallback=True) runs such operators on the CPU"
        )
    with span(f"CPU fallback: {name}"):
        result = _run_on_cpu(operator, arguments, keywords)
    state = current_state()
    counts = state.attachments.setdefault(__name__, collections.Counter())
    counts[name] += 1
    lines = (f"  {each}: {count} call(s)" for each, count in counts.most_common())
    state.notes[__name__] = "\n".join(["Operators that ran on the CPU (only their copies are timed):", *lines])
    return result


def _run_on_cpu(operator: Any, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
    name, parameters = operator._schema.name, operator._schema.arguments
    given = dict(zip((each.name for each in parameters), arguments)) | keywords
    written = [each for each in parameters if each.alias_info and each.alias_info.is_write]
    # Copying an output that was never written would be a finding.
    inputs = [given.get(each.name) for each in parameters if not each.is_out]
    read = {id(leaf) for leaf in tree_leaves(arguments[0] if name == "aten::_copy_from" else inputs)}
    copies: dict[int, torch.Tensor] = {}

    def to_host(value: Any) -> Any:
        if on_device(value) and id(value) not in copies:
            copies[id(value)] = value.cpu() if id(value) in read else torch.empty_like(value, device="cpu")
        return torch.device("cpu") if isinstance(value, torch.device) else copies.get(id(value), value)

    result = _ON_THE_CPU.get(name, operator)(*tree_map(to_host, arguments), **tree_map(to_host, keywords))
    changed = [given.get(each.name) for each in written] + [given[each] for each in _HIDDEN_WRITES.get(name, ())]
    originals = {id(copies[id(tensor)]): tensor for tensor in tree_leaves(changed) if on_device(tensor)}
    for tensor in originals.values():
        tensor.resize_(copies[id(tensor)].shape).copy_(copies[id(tensor)])

    def to_device(value: Any) -> Any:
        if id(value) in originals:
            return originals[id(value)]
        return value.to(NAME) if isinstance(value, torch.Tensor) else value

    return tree_map(to_device, result)


_EVERY_OPERATOR.fallback(lambda operator, *args, **kwargs: _fall_back(operator, args, kwargs), "PrivateUse1")
