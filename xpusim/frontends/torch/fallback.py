"""Operators that the device lacks: torch's own definition, an error that names them, or a run on the CPU."""

from collections.abc import Callable
from typing import Any

import torch

from xpusim.frontends.lowering.fallback import falling_back
from xpusim.frontends.torch.aten import EVERY_OPERATOR
from xpusim.frontends.torch.decompositions import decompose, is_being_decomposed
from xpusim.frontends.torch.devices import NAME, current_index, on_its_tensors_device
from xpusim.frontends.torch.internals import schema_of, takes_numbers_for_tensors, tree_leaves, tree_map
from xpusim.frontends.torch.options import TARGET
from xpusim.frontends.torch.storage import on_device

_CANNOT_RUN = f"the {NAME} device cannot run "
_ADVICE = ". xpusim.frontends.torch.configure(cpu_fallback=True) runs such operators on the CPU"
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
# The arguments that an operator never reads although its schema does not say so.
_HIDDEN_OUTPUTS = {
    "aten::_copy_from": ["dst"],
    "aten::_cummax_helper": ["values", "indices"],
    "aten::_cummin_helper": ["values", "indices"],
    "aten::rrelu_with_noise": ["noise"],
    "aten::rrelu_with_noise_": ["noise"],
}


def fall_back(operator: Any, arguments: tuple[Any, ...], keywords: dict[str, Any], reason: str = "") -> Any:
    name = schema_of(operator).name
    if name in ("aten::empty", "aten::empty_strided"):
        raise NotImplementedError(f"the {NAME} device cannot hold a tensor{reason}")
    if not TARGET.cpu_fallback:
        raise NotImplementedError(f"{_CANNOT_RUN}{name}{reason}{_ADVICE}")
    with falling_back(name):
        return _run_on_cpu(operator, arguments, keywords)


def _run_on_cpu(operator: Any, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
    name, parameters = schema_of(operator).name, schema_of(operator).arguments
    given = dict(zip((each.name for each in parameters), arguments)) | keywords
    written = [each for each in parameters if each.alias_info and each.alias_info.is_write]
    # Copying an output that was never written would be a finding.
    inputs = [
        given.get(each.name) for each in parameters if not (each.is_out or each.name in _HIDDEN_OUTPUTS.get(name, ()))
    ]
    read = {id(leaf) for leaf in tree_leaves(inputs)}
    copies: dict[int, torch.Tensor] = {}

    def to_host(value: Any) -> Any:
        if on_device(value) and id(value) not in copies:
            copies[id(value)] = value.cpu() if id(value) in read else torch.empty_like(value, device="cpu")
        return torch.device("cpu") if isinstance(value, torch.device) else copies.get(id(value), value)

    on_host = _with_tensors(operator, tree_map(to_host, arguments))
    result = _ON_THE_CPU.get(name, operator)(*on_host, **tree_map(to_host, keywords))
    changed = [given.get(each.name) for each in written] + [given[each] for each in _HIDDEN_WRITES.get(name, ())]
    originals = {id(copies[id(tensor)]): tensor for tensor in tree_leaves(changed) if on_device(tensor)}
    for tensor in originals.values():
        tensor.resize_(copies[id(tensor)].shape).copy_(copies[id(tensor)])

    def to_device(value: Any) -> Any:
        if id(value) in originals:
            return originals[id(value)]
        return value.to(f"{NAME}:{current_index()}") if isinstance(value, torch.Tensor) else value

    return tree_map(to_device, result)


def _with_tensors(operator: Any, arguments: tuple[Any, ...]) -> list[Any]:
    """A number that stands for a tensor reaches Python as a number, but few operators take it back as one."""
    if takes_numbers_for_tensors(operator.overloadpacket.__name__):
        return list(arguments)
    partner = next((each for each in arguments if isinstance(each, torch.Tensor)), False)
    return [
        torch.tensor(value, dtype=torch.result_type(partner, value))
        if isinstance(parameter.type, torch.TensorType) and isinstance(value, int | float)
        else value
        for parameter, value in zip(schema_of(operator).arguments, arguments)
    ]


def _run_missing(operator: Any, *arguments: Any, **keywords: Any) -> Any:
    if is_being_decomposed(operator):  # The outer call gives up, and may go to the CPU with no extra copy.
        raise NotImplementedError(f"{_CANNOT_RUN}{schema_of(operator).name}{_ADVICE}")
    reason = ""
    try:
        if (result := decompose(operator, arguments, keywords)) is not NotImplemented:
            return result
    except NotImplementedError as error:
        step = str(error).removesuffix(_ADVICE).removeprefix(_CANNOT_RUN)
        reason = "" if step == schema_of(operator).name else f" (in torch's definition of it: {step})"
    return fall_back(operator, arguments, keywords, reason)


EVERY_OPERATOR.fallback(on_its_tensors_device(_run_missing), "PrivateUse1")
