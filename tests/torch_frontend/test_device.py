"""Memory, saving, settings, errors and what reaches the trace."""

import copy
import inspect
import io
import sys

import numpy as np
import pytest
import torch
from torch import nn

import xpusim
from tests.support import kinds, python, write_script
from xpusim.frontends.torch import configure, module_spans
from xpusim.schema.records import SpanBegin
from xpusim.trace.file import read_trace


def span_names(path):
    return [record.name for record in read_trace(path).records() if isinstance(record, SpanBegin)]


def small_model():
    return nn.Sequential(nn.Linear(4, 8), nn.Sequential(nn.BatchNorm1d(8), nn.ReLU()))


def test_each_launch_names_its_own_line_even_after_an_operator_has_failed(sim):
    x = torch.ones(2, 4).to("xpusim")
    line = inspect.currentframe().f_lineno
    x[:, :2].neg()
    with pytest.raises(xpusim.InvalidArgument, match="have no product"):
        x.mm(x)
    x.abs()
    assert [launch.site for launch in sim.launches] == [f"{__file__}:{line + step}" for step in (1, 1, 4)]


def test_a_deep_copy_and_a_deprecated_function_name_the_users_line(tmp_path):
    with xpusim.simulate(trace=tmp_path / "run.jsonl"):
        model = nn.Linear(2, 2).to("xpusim")
        copy.deepcopy(model)
        with pytest.warns(FutureWarning, match="deprecated"):
            nn.utils.weight_norm(model)
    sites = {record.site.rpartition(":")[0] for record in read_trace(tmp_path / "run.jsonl").records()}
    assert sites == {__file__}


@pytest.mark.parametrize("shape", [(), (1, 1), (2, 1, 3), (3, 0, 2)])
def test_a_result_is_laid_out_as_on_the_cpu(shape):
    result, expected = torch.ones(shape).to("xpusim").neg(), torch.ones(shape).neg()
    assert (result.stride(), result.untyped_storage().nbytes()) == (expected.stride(), expected.nbytes)


def test_memory_is_the_allocators_and_lasts_as_long_as_a_view(sim):
    view = torch.ones(1 << 20, device="xpusim")[5:7]
    assert sim.memory_stats().used == 4 << 20
    assert view.tolist() == [1, 1]
    del view
    assert sim.memory_stats().used == 0


def test_exhaustion_raises_torchs_error(sim):
    with pytest.raises(torch.OutOfMemoryError, match="out of memory"):
        torch.empty(sim.memory_stats().capacity, device="xpusim")
    with pytest.raises(torch.OutOfMemoryError):
        torch.ones(1 << 20, 1, device="xpusim") + torch.ones(1 << 20, device="xpusim")


def test_saving_loading_and_copying():
    model = small_model()
    on_device, file = copy.deepcopy(copy.deepcopy(model).to("xpusim")), io.BytesIO()
    torch.save(on_device.state_dict(), file)
    for location in (None, "cpu"):
        state = torch.load(io.BytesIO(file.getvalue()), map_location=location)
        assert state["0.weight"].device.type == (location or "xpusim")
        restored = small_model().to("xpusim")
        restored.load_state_dict(state)
        torch.testing.assert_close(restored.cpu().state_dict(), model.state_dict(), rtol=0, atol=0)


@pytest.mark.parametrize("dtype", [torch.float64, torch.bfloat16, torch.float16, torch.uint8, torch.bool])
def test_a_type_survives_the_round_trip(dtype):
    values = (torch.rand(3, 5) * 3).to(dtype)
    assert torch.equal(values.to("xpusim").cpu(), values)
    assert torch.equal(values.T.to("xpusim")[1:, ::2].cpu(), values.T[1:, ::2])


def test_a_copy_may_be_non_blocking():
    assert torch.ones(2).to("xpusim", non_blocking=True).to("cpu", non_blocking=True).tolist() == [1, 1]


def test_printing_shows_the_values():
    assert repr(torch.tensor([1.5, 2.0], device="xpusim")) == "tensor([1.5000, 2.0000], device='xpusim:0')"


def test_a_result_never_shares_its_inputs_memory():
    x = torch.ones(1, 3, device="xpusim")
    for result in (x.flip(0), x.cumsum(0), x.clone()):
        result.zero_()
    assert x.tolist() == [[1, 1, 1]]


def test_growing_keeps_the_values():
    assert torch.arange(3, device="xpusim").resize_(9)[:3].tolist() == [0, 1, 2]


def test_a_tensor_can_be_filled_a_column_at_a_time():
    x = torch.empty(3, 2, device="xpusim")
    x[:, 0], x[:, 1] = 1, 2
    assert (x + 1).tolist() == [[2, 3]] * 3


def test_empty_tensors_launch_nothing(sim):
    x, w = torch.ones(0, 3, 5, 5, device="xpusim"), torch.ones(2, 3, 3, 3).to("xpusim")
    assert nn.functional.conv2d(x.relu() + x * 2, w).mT.softmax(1).cpu().shape == (0, 2, 3, 3)
    assert (x > 0).shape == (0, 3, 5, 5)
    assert sim.launches == []


def test_tgemm_can_be_chosen():
    x = torch.randn(16, 64)

    def error(tgemm):
        with configure(tgemm=tgemm):
            return ((x.to("xpusim") @ x.to("xpusim").T).cpu() - x.double() @ x.double().T).abs().max()

    assert error(torch.float32) < error(np.int16) / 10 < error("tfloat32") / 10 < error("int8") / 10
    with pytest.raises(ValueError, match="tgemm is 'int4'"):
        configure(tgemm="int4")


def test_a_missing_operator_or_type_is_named():
    x = torch.ones(3, device="xpusim")
    with pytest.raises(NotImplementedError, match="aten::lgamma"):
        x.lgamma()
    with pytest.raises(NotImplementedError, match=r"aten::exp .*float64"):
        torch.ones(3, dtype=torch.float64).to("xpusim").exp()


def test_the_fallback_is_listed_and_its_copies_are_traced(tmp_path):
    values = torch.rand(5, 3) + 1
    with xpusim.simulate(trace=tmp_path / "trace") as simulation, configure(cpu_fallback=True):
        x = values.to("xpusim")
        before = simulation.elapsed_us
        assert x.lgamma().device.type == "xpusim"
        assert simulation.elapsed_us > before
        assert simulation.launches == []
        for each in (x, values):
            each[:, 1].lgamma_()
            each[each > 1.5] = 0
        assert torch.equal(x.cpu(), values)
        assert torch.equal(x[x > 1].cpu(), values[values > 1])
    assert simulation.findings == []
    assert "aten::lgamma: 2 call(s)" in simulation.summary()
    assert "CPU fallback: aten::lgamma" in span_names(tmp_path / "trace")
    assert "aten::index" not in simulation.summary()


@pytest.mark.parametrize(
    "call",
    [
        lambda x: x.copysign(-1.5),
        lambda x: x & 6,
        lambda x: 2.5 * x.double(),
        lambda x: ~x.byte(),
        lambda x: x.int() + 2**31,
    ],
)
def test_the_fallback_takes_any_number_for_a_tensor(call):
    with configure(cpu_fallback=True):
        torch.testing.assert_close(call(torch.arange(4).to("xpusim")).cpu(), call(torch.arange(4)))


@pytest.mark.parametrize("dtype", [torch.bool, torch.uint8, torch.int16])
@pytest.mark.parametrize(
    "call",
    [
        lambda x, index: x.index_add(0, index, x),
        lambda x, index: x.index_put([index], x, accumulate=True),
        lambda x, index: x.scatter_add(0, index, x),
        lambda x, index: x.scatter_reduce(0, index, x, "amin", include_self=False),
    ],
)
def test_a_scatter_that_combines_narrow_values_needs_the_fallback(call, dtype):
    operands = torch.tensor([0, 1, 2]).to(dtype), torch.tensor([0, 0, 1])
    on_device = [each.to("xpusim") for each in operands]
    with pytest.raises(NotImplementedError, match=f"no arithmetic in {dtype}"):
        call(*on_device)
    with configure(cpu_fallback=True):
        assert torch.equal(call(*on_device).cpu(), call(*operands))


def test_a_float64_model_trains_through_the_fallback():
    model, x = nn.Sequential(nn.Conv2d(2, 3, 2), nn.BatchNorm2d(3), nn.Tanh()), torch.randn(2, 2, 4, 4).double()
    with configure(cpu_fallback=True):
        on_device = copy.deepcopy(model).to("xpusim").double()
        on_device(x.to("xpusim")).sum().backward()
    model.double()(x).sum().backward()
    torch.testing.assert_close(on_device[0].weight.grad.cpu(), model[0].weight.grad)
    torch.testing.assert_close(on_device.cpu().state_dict(), model.state_dict())


def test_an_empty_batch_gives_zero_gradients():
    model = nn.Sequential(nn.Conv2d(2, 3, 2), nn.BatchNorm2d(3), nn.MaxPool2d(2), nn.LayerNorm(2), nn.Linear(2, 2))
    model.to("xpusim")(torch.ones(0, 2, 5, 5, device="xpusim")).sum().backward()
    assert not any(parameter.grad.any() for parameter in model.parameters())


def test_module_names_become_spans(tmp_path):
    with xpusim.simulate(trace=tmp_path / "trace"):
        model = small_model().to("xpusim")
        with module_spans(model):
            model(torch.ones(2, 4, device="xpusim"))
        model(torch.ones(2, 4, device="xpusim"))
    assert span_names(tmp_path / "trace") == ["Sequential", "0", "1", "1.0", "1.1"]


def test_devices_cannot_be_mixed():
    with pytest.raises(RuntimeError, match="one is on cpu"):
        torch.ones(3, device="xpusim") + torch.ones(3)
    with pytest.raises(RuntimeError, match="no xpusim:1"):
        torch.ones(3, device="xpusim:1")


def test_a_batched_product_does_not_broadcast():
    with pytest.raises(ValueError, match="batches"):
        torch.ones(2, 3, 3, device="xpusim").bmm(torch.ones(1, 3, 3, device="xpusim"))


def test_findings_name_the_users_line():
    with xpusim.simulate() as simulation, pytest.raises(xpusim.XpuError):
        torch.empty(3, device="xpusim").exp()
    assert kinds(simulation) == ["uninitialized-read"]
    assert __file__ in simulation.findings[0].location


def test_an_index_is_checked_against_its_own_axis():
    with xpusim.simulate() as simulation, pytest.raises(xpusim.XpuError):
        torch.ones(2, 3, device="xpusim")[[0], [3]]
    assert kinds(simulation) == ["out-of-bounds"]


def test_an_exception_in_a_backward_hook_reaches_the_caller(tmp_path):
    source = """
        import torch, xpusim.frontends.torch
        x = torch.ones(3).to("xpusim").requires_grad_()
        x.register_hook(lambda gradient: 1 / 0)
        try:
            x.backward(x.detach())
        except ZeroDivisionError:
            print("caught")
    """
    result = python(write_script(tmp_path, source))
    assert (result.returncode, result.stdout) == (0, "caught\n"), result.stderr


def test_what_torch_cannot_do_for_a_python_backend_is_explained(capsys):
    for attempt, advice in (
        (lambda: torch.Generator("xpusim"), "use a plain torch.Generator()"),
        (lambda: torch.zeros(3, pin_memory=True), "call the tensor's pin_memory()"),
    ):
        with pytest.raises(NotImplementedError) as caught:
            attempt()
        sys.excepthook(caught.type, caught.value, caught.tb)
        assert advice in capsys.readouterr().err
