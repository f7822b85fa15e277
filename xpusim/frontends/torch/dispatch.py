"""Registers kernels with torch's dispatcher."""

import inspect
from collections.abc import Callable
from typing import Any, TypeVar

import torch

from xpusim.device.issuer import issuer
from xpusim.device.sites import foreign, user_site
from xpusim.device.tensor import Tensor
from xpusim.frontends.torch.aten import ATEN, overload
from xpusim.frontends.torch.devices import on_its_tensors_device
from xpusim.frontends.torch.fallback import fall_back
from xpusim.frontends.torch.internals import cpu_kernel, needs_a_kernel, schema_of
from xpusim.frontends.torch.options import Unsupported
from xpusim.frontends.torch.storage import FLOATS, adopt, dense, store, torch_type

Kernel = TypeVar("Kernel", bound=Callable[..., Any])


def register(operator: Any, function: Callable[..., Any], *, crosses_devices: bool = False) -> None:
    def run(*arguments: Any, **keywords: Any) -> Any:
        outer = foreign.site, issuer.frontend
        try:
            # `standing_for` and `issued_by` would add microseconds to every operator. The site is looked up here, or
            # each allocation and launch would search the stack for it.
            foreign.site, issuer.frontend = user_site(), "torch"
            return function(*arguments, **keywords)
        except Unsupported as lacking:
            reason = f" with these arguments ({lacking})"
        finally:
            foreign.site, issuer.frontend = outer
        return fall_back(operator, arguments, keywords, reason)

    ATEN.impl(operator, run if crosses_devices else on_its_tensors_device(run), "PrivateUse1")


def exactly(*names: str, crosses_devices: bool = False) -> Callable[[Kernel], Kernel]:
    """Register a function for these overloads alone, with its result as it is."""

    def decorate(function: Kernel) -> Kernel:
        for name in names:
            register(overload(name), function, crosses_devices=crosses_devices)
        return function

    return decorate


def as_on_the_cpu(name: str) -> None:
    """For an operator such as a view, whose CPU kernel touches no data and so serves this device too."""
    ATEN.impl(overload(name), cpu_kernel(overload(name)), "PrivateUse1")


def differentiable(name: str) -> Callable[[Kernel], Kernel]:
    """Register a function made of torch operators, and let autograd work out its gradient from theirs."""

    def decorate(function: Kernel) -> Kernel:
        for key in ("AutogradPrivateUse1", "PrivateUse1"):
            ATEN.impl(overload(name), function, key)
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
    if isinstance(result, Tensor):
        return adopt(result)
    return tuple(map(_adopted, result)) if isinstance(result, tuple) else result


def _writing_forms(functional: Any) -> list[Any]:
    def inputs(operator: Any) -> list[tuple[str, bool]]:
        return [(str(each.type), each.kwarg_only) for each in schema_of(operator).arguments if not each.is_out]

    name = functional.overloadpacket.__name__
    packets = [getattr(torch.ops.aten, each) for each in (name, f"{name}_") if hasattr(torch.ops.aten, each)]
    return [
        operator
        for packet in packets
        for operator in (getattr(packet, variant) for variant in packet.overloads())
        if operator is not functional
        and schema_of(operator).is_mutable
        and inputs(operator) == inputs(functional)
        and needs_a_kernel(operator)
    ]


def _writing(operator: Any, function: Callable[..., Any]) -> Callable[..., Any]:
    out_names = [each.name for each in schema_of(operator).arguments if each.is_out]
    takes_out = "out" in inspect.signature(function).parameters
    has_dtype = any(each.name == "dtype" for each in schema_of(operator).arguments)
    takes_only_floats = operator.overloadpacket.__name__ in ("mean", "linalg_vector_norm")

    def run(*arguments: Any, **keywords: Any) -> Any:
        outs = [keywords.pop(name) for name in out_names] or [arguments[0]]
        # A sum, for one, works in its output's type by default.
        if has_dtype and outs[0].dtype in FLOATS and (arguments[0].is_floating_point() or not takes_only_floats):
            keywords["dtype"] = keywords.get("dtype") or outs[0].dtype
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
