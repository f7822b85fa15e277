"""Compares each module's output with that of a float32 copy of the model on the CPU."""

import collections
import contextlib
import copy
from collections.abc import Iterator, Mapping
from typing import Any

import torch
from torch.overrides import TorchFunctionMode

from xpusim.checks.layer_errors import LayerLog, peek
from xpusim.device.current import current_state
from xpusim.frontends.lowering.strided import extent
from xpusim.frontends.torch.internals import tree_leaves
from xpusim.frontends.torch.storage import HALVES, on_device


@contextlib.contextmanager
def comparing_with_float32(model: torch.nn.Module, names: Mapping[int, str]) -> Iterator[None]:
    """`names` are the modules', by id. It does nothing unless the precision report is on."""
    if not current_state().settings.precision:
        yield
        return
    exact: dict[str, collections.deque[torch.Tensor | None]] = {}
    is_copy_running = False

    def begin(module: torch.nn.Module, arguments: Any, keywords: Any) -> None:
        nonlocal is_copy_running
        if module is not model:
            return
        exact.clear()
        is_copy_running = True
        try:
            twin, arguments, keywords = _copied_to_cpu(model, arguments, keywords)
            with torch.no_grad(), torch.random.fork_rng(devices=[]):
                twin(*arguments, **keywords)
        except Exception as error:  # A model may raise anything, and the run that is measured must go on.
            exact.clear()
            current_state().notes[__name__] = f"No errors by layer, as the model's float32 copy failed: {error!r}"
        finally:
            is_copy_running = False

    def end_of(name: str) -> Any:
        def end(module: torch.nn.Module, arguments: Any, output: Any) -> None:
            result = _main_result(output)
            if is_copy_running:
                exact.setdefault(name, collections.deque()).append(None if result is None else result.clone())
            elif exact.get(name) and (wanted := exact[name].popleft()) is not None and result is not None:
                current_state().part(LayerLog).add(name, _on_cpu(result).numpy(), wanted.numpy())

        return end

    # The copy takes these hooks along, and so reports under the same names.
    with contextlib.ExitStack() as hooks:
        hooks.enter_context(model.register_forward_pre_hook(begin, with_kwargs=True, prepend=True))
        for module in model.modules():
            hooks.enter_context(module.register_forward_hook(end_of(names[id(module)])))
        yield


def _main_result(output: Any) -> torch.Tensor | None:
    """The first tensor of floats that is no single number, such as a loss."""
    floats = [each for each in tree_leaves(output) if isinstance(each, torch.Tensor) and each.is_floating_point()]
    return next((each for each in floats if each.ndim), floats[0] if floats else None)


def _on_cpu(tensor: torch.Tensor) -> torch.Tensor:
    """With half types as float32, and without a copy in the trace."""
    if not on_device(tensor):
        values = tensor.detach().clone()
    elif not tensor.numel():
        values = torch.empty(tensor.shape, dtype=tensor.dtype)
    else:
        reach = extent(tensor.shape, tensor.stride())
        stored = torch.from_numpy(peek(current_state(), tensor.data_ptr(), reach * tensor.itemsize))
        values = stored.view(tensor.dtype).as_strided(tensor.shape, tensor.stride())
    return values.float() if values.dtype in HALVES else values


class _CopyingToCpu(TorchFunctionMode):
    def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        return _on_cpu(args[0]) if function is torch.Tensor.__deepcopy__ else function(*args, **(kwargs or {}))


def _copied_to_cpu(model: torch.nn.Module, *others: Any) -> Any:
    """Tensors are found wherever they are, as in a cache of keys and values that the call will change."""
    known = {id(each): torch.nn.Parameter(_on_cpu(each), requires_grad=False) for each in model.parameters()}
    with _CopyingToCpu():
        return copy.deepcopy((model, *others), known)
