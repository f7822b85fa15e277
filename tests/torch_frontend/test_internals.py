"""torch's private interfaces on the CPU alone, so that a failure after an upgrade names the one that changed.

One that has gone altogether fails the import of `internals`, at its own line.
"""

import re
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch
import torch.distributed as dist

from xpusim.frontends.torch import internals

aten = torch.ops.aten


def test_a_hook_needs_the_function_that_it_replaces():
    with pytest.raises(AttributeError, match="renamed"):
        internals.Hook(SimpleNamespace(), "renamed")


def test_views_and_versions():
    tensor = torch.ones(2, 1)
    assert internals.viewed_by(tensor[0]) is tensor is internals.viewed_by(tensor)
    assert internals.negated_view(tensor).is_neg()
    assert internals.overlaps_itself(tensor.expand(2, 3)) and not internals.overlaps_itself(tensor)
    before = internals.version_of(tensor)
    tensor[0] = 2
    assert internals.version_of(tensor) > before


def test_a_storage_can_point_at_given_memory_and_swap_it():
    values = torch.tensor([1, 2, 3], dtype=torch.uint8)
    storage = torch.UntypedStorage(0)
    internals.swap_data(storage, internals.storage_at(values.data_ptr(), values.device, 3))
    assert (storage.data_ptr(), storage.tolist()) == (values.data_ptr(), [1, 2, 3])
    assert internals.from_dlpack(internals.to_dlpack(values)).data_ptr() == values.data_ptr()


def test_only_a_class_that_dispatches_is_a_subclass():
    class Dispatching(torch.Tensor):
        @classmethod
        def __torch_dispatch__(cls, *arguments):
            return NotImplemented

    assert internals.is_subclass(Dispatching._make_wrapper_subclass(Dispatching, (1,)))
    assert not internals.is_subclass(torch.nn.Parameter(torch.ones(1)))


def test_what_the_dispatcher_says_of_an_operator():
    assert [each.name for each in internals.schema_of(aten.mm.default).arguments] == ["self", "mat2"]
    assert internals.needs_a_kernel(aten.mm.default) and not internals.needs_a_kernel(aten.linear.default)
    assert internals.takes_numbers_for_tensors("add") and not internals.takes_numbers_for_tensors("mm")
    assert aten.addcmul.default in internals.decomposition_table


def test_a_cpu_kernel_takes_the_operators_arguments():
    assert internals.cpu_kernel(aten.view.default)(torch.arange(4), [2, 2]).tolist() == [[0, 1], [2, 3]]
    assert internals.cpu_kernel(aten._to_copy.default)(torch.ones(1), dtype=torch.int8).dtype == torch.int8


def test_guards_skip_autograd_and_functorch_is_seen():
    with internals.below_autograd():
        assert not (torch.ones(1, requires_grad=True) * 2).requires_grad
    assert torch.vmap(lambda x: x * internals.is_in_functorch())(torch.ones(1)) == 1
    assert not internals.is_in_functorch()


def test_the_backward_pass_says_where_it_is():
    number, seen = internals.next_node_number(), []
    doubled = torch.ones(1, requires_grad=True) * 2
    assert internals.node_number(doubled.grad_fn) == number
    assert isinstance(doubled.grad_fn.next_functions[0][0], internals.AccumulateGrad)

    def note(*_):
        seen.append((internals.is_in_backward(), internals.running_node()))

    doubled.register_hook(lambda _: note() or internals.after_backward(note))
    doubled.backward()
    note()
    assert seen == [(True, doubled.grad_fn), (True, None), (False, None)]


def test_the_hooks_and_stores_of_distributed_are_there():
    store = dist.HashStore()
    assert internals.innermost_store(dist.PrefixStore("a", dist.PrefixStore("b", store))) is store
    assert "env" in internals.RENDEZVOUS_BY_SCHEME
    assert all(callable(hook.original) for hook in internals.dtensor_state_hooks())


def test_no_other_module_reaches_into_torch():
    private = re.compile(
        r"(\btorch(?!\.ops)|c10d)(\.\w+)*\._[A-Za-z]|from torch\S* import .*\b_|\._(schema|base|version)\b"
    )
    sources = Path(internals.__file__).parents[2].rglob("*.py")
    assert {path.name for path in sources if private.search(path.read_text())} == {"internals.py"}
