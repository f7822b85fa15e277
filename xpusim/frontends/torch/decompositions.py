"""torch's own definitions of operators in terms of simpler ones, which a missing operator tries first."""

import contextvars
import functools
import inspect
from typing import Any

import torch

from xpusim.frontends.torch.internals import decomposition_table, overlaps_itself, schema_of, tree_leaves, tree_map_only
from xpusim.frontends.torch.storage import on_device

# Definitions end in primitives, which call the operator of the same name again.
_open = contextvars.ContextVar[frozenset[str]]("open", default=frozenset())
# No arithmetic takes it, so each step would go to the CPU by itself.
_HOST_TYPE = torch.float64


def is_being_decomposed(operator: Any) -> bool:
    return _family(operator) in _open.get()


def _family(operator: Any) -> str:
    return schema_of(operator).name.removesuffix("_")


def decompose(operator: Any, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
    """The operator's result, or NotImplemented. NotImplementedError names a step that the device lacks."""
    parameters = schema_of(operator).arguments
    inputs = [each for each in tree_leaves((arguments, keywords)) if on_device(each)]
    # A definition may draw other numbers than the CPU's kernel does.
    is_usable = operator in decomposition_table and torch.Tag.nondeterministic_seeded not in operator.tags
    if not is_usable or any(each.dtype == _HOST_TYPE for each in inputs):
        return NotImplemented
    definition, keywords = decomposition_table[operator], dict(keywords)
    outs = [keywords.pop(each.name) for each in parameters if each.is_out and not _needs(definition, each.name)]
    if outs and not any(map(on_device, tree_leaves(arguments))):
        keywords |= {"dtype": outs[0].dtype, "device": outs[0].device}  # It is a factory.
    token = _open.set(_open.get() | {_family(operator)})
    try:
        result = definition(*arguments, **keywords)
    finally:
        _open.reset(token)
    if result is NotImplemented:
        return result
    if outs:
        return _stored(operator, tree_leaves(result), outs)
    if any(each.alias_info for each in schema_of(operator).returns):
        return result
    return tree_map_only(torch.Tensor, lambda each: _apart_from(inputs, each), result)


@functools.cache
def _needs(definition: Any, name: str) -> bool:
    """Most definitions serve every form of an operator, but a few are for the `out=` form alone."""
    parameter = inspect.signature(definition).parameters.get(name)
    return parameter is not None and parameter.default is parameter.empty


def _stored(operator: Any, results: list[torch.Tensor], outs: list[torch.Tensor]) -> Any:
    for result, out in zip(results, outs):
        if not torch.can_cast(result.dtype, out.dtype):
            raise RuntimeError(f"{operator.name()}: a {result.dtype} result cannot be cast to {out.dtype}")
    for result, out in zip(results, outs):
        out.resize_(result.shape).copy_(result)
    return outs[0] if len(outs) == 1 else tuple(outs)


def _apart_from(inputs: list[torch.Tensor], result: torch.Tensor) -> torch.Tensor:
    """A definition may give a view where the operator promises memory of its own."""
    is_shared = any(result.untyped_storage() is each.untyped_storage() for each in inputs)
    return result.clone() if is_shared or overlaps_itself(result) else result
