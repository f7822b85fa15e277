"""Every use of torch's private names. Any release of torch may change these, which is why its version is pinned.

tests/torch_frontend/test_internals.py tries them with no device, so run it first after an upgrade.
"""

from collections.abc import Callable
from functools import partial
from operator import attrgetter
from types import CodeType
from typing import Any

import torch
from torch._C._dynamo.eval_frame import _FrameAction, _FrameExecStrategy, set_code_exec_strategy
from torch._decomp import decomposition_table
from torch._prims_common import ELEMENTWISE_TYPE_PROMOTION_KIND, elementwise_dtypes
from torch.distributed.rendezvous import _rendezvous_handlers
from torch.nn.parallel import DistributedDataParallel
from torch.utils._pytree import tree_leaves, tree_map, tree_map_only
from torch.utils.backend_registration import _setup_privateuseone_for_python_backend

__all__ = [
    "ELEMENTWISE_TYPE_PROMOTION_KIND",
    "decomposition_table",
    "elementwise_dtypes",
    "tree_leaves",
    "tree_map",
    "tree_map_only",
]

_C: Any = torch._C


class Hook:
    """A function of torch's that the device replaces. A plain assignment would not notice that it has gone."""

    def __init__(self, owner: Any, name: str) -> None:
        self._owner, self._name = owner, name
        self.original: Any = getattr(owner, name)

    def replace(self, replacement: object) -> None:
        setattr(self._owner, self._name, replacement)


# The backend.
register_backend = _setup_privateuseone_for_python_backend
DeviceGuard = torch._C._acc.DeviceGuard
DEVICE_TYPE = _C._autograd.DeviceType.PrivateUse1
FORMAT_VALUES = Hook(torch._tensor_str, "_tensor_str")


def accelerator_hook(name: str) -> Hook:
    """What `torch.accelerator` calls in C++."""
    return Hook(_C, f"_accelerator_{name}")


# Tensors and storage.
empty_device_tensor = _C._acc.create_empty_tensor
storage_at = _C._construct_storage_from_data_pointer
swap_data = torch.UntypedStorage._swap_data_ptr_  # type: ignore[attr-defined]
to_dlpack, from_dlpack = _C._to_dlpack, _C._from_dlpack
negated_view = torch._neg_view
version_of = attrgetter("_version")


def viewed_by(tensor: torch.Tensor) -> torch.Tensor:
    """The tensor itself, unless it is a view."""
    return tensor if tensor._base is None else tensor._base


def overlaps_itself(tensor: torch.Tensor) -> bool:
    return torch._debug_has_internal_overlap(tensor) == 1


def is_subclass(tensor: torch.Tensor) -> bool:
    """Whether its class has a `__torch_dispatch__`."""
    return bool(_C._dispatch_keys(tensor).has(_C.DispatchKey.Python))


def convert_tensors(module: torch.nn.Module, convert: Callable[[torch.Tensor], torch.Tensor], recurse: bool) -> Any:
    return module._apply(convert, recurse=recurse)


# The dispatcher.
schema_of = attrgetter("_schema")
takes_numbers_for_tensors = _C._should_allow_numbers_as_tensors
is_in_functorch = _C._are_functorch_transforms_active
below_autograd = _C._AutoDispatchBelowAutograd
_CPU_KEYS = _C.DispatchKeySet(_C.DispatchKey.CPU)
_AUTOCAST_KEYS = _C.DispatchKeySet(_C.DispatchKey.AutocastPrivateUse1)


def cpu_kernel(operator: Any) -> Callable[..., Any]:
    """The operator's kernel for the CPU, whatever its tensors' device. Calling it runs no Python code."""
    return partial(operator._handle.redispatch_boxed, _CPU_KEYS)


def without_autocast() -> Any:
    return _C._ExcludeDispatchKeyGuard(_AUTOCAST_KEYS)


def needs_a_kernel(operator: Any) -> bool:
    """Whether the dispatcher knows it, and has no way to make it of other operators."""
    is_known = _C._dispatch_has_kernel(operator.name())
    return is_known and not operator.has_kernel_for_dispatch_key(_C.DispatchKey.CompositeImplicitAutograd)


# Autograd.
RUN_BACKWARD = Hook(torch.autograd, "_engine_run_backward")
AccumulateGrad = _C._functions.AccumulateGrad
running_node = _C._current_autograd_node
next_node_number = torch.autograd._get_sequence_nr
after_backward = torch.autograd.Variable._execution_engine.queue_callback


def node_number(node: Any) -> int:
    return node._sequence_nr()


def is_in_backward() -> bool:
    return bool(_C._current_graph_task_id() != -1)


# torch.compile.
COMPILE_WITH_INDUCTOR = Hook(torch._TorchCompileInductorWrapper, "__call__")


def never_compile(code: CodeType) -> None:
    """Neither this code nor anything that it calls."""
    set_code_exec_strategy(code, _FrameExecStrategy(_FrameAction.SKIP, _FrameAction.SKIP))


# torch.distributed.
START_DDP = Hook(DistributedDataParallel, "_ddp_init_helper")
check_sends_and_receives = torch.distributed.distributed_c10d._check_p2p_op_list
RENDEZVOUS_BY_SCHEME = _rendezvous_handlers
innermost_store = attrgetter("_underlying_non_prefix_store")
tracked_device = attrgetter("_device")


def local_part(tensor: torch.Tensor) -> torch.Tensor:
    """Of a DTensor, what this rank has."""
    return getattr(tensor, "_local_tensor", tensor)


def dtensor_state_hooks() -> tuple[Hook, Hook]:
    """How DTensor's tracker reads and writes the state of the random numbers. DTensor is slow to import."""
    from torch.distributed.tensor._random import OffsetBasedRNGTracker as Tracker

    return Hook(Tracker, "_get_device_state"), Hook(Tracker, "_set_device_state")
