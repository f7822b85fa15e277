"""Getting models and tensors onto the device: ties, lazy views, the meta device and checkpoints."""

import io

import pytest
import torch
from torch import nn

import xpusim
import xpusim.frontends.torch
from tests.support import kinds


def tied_model():
    torch.manual_seed(0)
    model = nn.Sequential(nn.Embedding(5, 4), nn.Linear(4, 5, bias=False))
    model[1].weight = model[0].weight
    return model


@pytest.fixture
def tiny_gpt(transformers):
    config = transformers.GPT2Config(n_layer=1, n_head=2, n_embd=16, vocab_size=64, bos_token_id=63, eos_token_id=63)
    return transformers.GPT2LMHeadModel(config).eval()


@pytest.mark.parametrize("optimiser_first", [False, True])
def test_tied_weights_train_as_on_the_cpu(optimiser_first):
    def losses(device):
        model = tied_model()
        early = torch.optim.SGD(model.parameters(), lr=0.5)
        model.to(device)
        optimiser = early if optimiser_first else torch.optim.SGD(model.parameters(), lr=0.5)
        x, results = torch.arange(4).to(device), []
        for _ in range(3):
            optimiser.zero_grad()
            loss = nn.functional.cross_entropy(model(x), x + 1)
            loss.backward()
            optimiser.step()
            results.append(loss.item())
        assert model.cpu()[0].weight is model[1].weight
        return results

    assert losses("xpusim") == pytest.approx(losses("cpu"), rel=1e-5)


def test_a_moved_parameter_keeps_its_gradient_and_hooks(sim):
    layer, seen = nn.Linear(2, 1, bias=False), []
    layer.weight.register_hook(seen.append)
    layer(torch.ones(2)).backward()
    layer.to("xpusim")(torch.ones(2, device="xpusim")).backward()
    assert layer.weight.grad.tolist() == [[2, 2]] and len(seen) == 2
    seen.clear()
    layer.cpu()
    assert sim.memory_stats().used == 0


def test_a_negated_view_loads_onto_the_device():
    view, file = torch.randn(4, dtype=torch.complex64).conj().imag, io.BytesIO()
    view = torch._neg_view(torch._neg_view(view).clone())
    torch.save(view, file)
    loaded = torch.load(io.BytesIO(file.getvalue()), map_location="xpusim")
    assert loaded.is_neg() and torch.equal((loaded + 1).cpu(), view + 1)
    assert loaded.tolist() == view.tolist() and loaded[1].item() == view[1].item()


def test_the_imaginary_part_of_a_conjugate_loads_onto_the_device():
    view, file = torch.randn(4, dtype=torch.complex64).conj().imag, io.BytesIO()
    torch.save(view, file)
    assert torch.equal((torch.load(io.BytesIO(file.getvalue()), map_location="xpusim") + 1).cpu(), view + 1)


@pytest.mark.parametrize("devices", [("cpu", "xpusim"), ("xpusim", "cpu"), ("xpusim", "xpusim")])
@pytest.mark.parametrize("negated", [(True, False), (False, True), (True, True)])
@pytest.mark.parametrize("dtype", [torch.float32, torch.float16])
def test_copies_between_negated_views(devices, negated, dtype):
    def copied(devices):
        plain = torch.tensor([1.0, -2, 3]).to(devices[0]), torch.zeros(6, dtype=dtype, device=devices[1])
        source, out = (torch._neg_view(each) if is_negated else each for each, is_negated in zip(plain, negated))
        out[::2].copy_(source)
        return plain[1].tolist()

    assert copied(devices) == copied(("cpu", "cpu"))


@pytest.mark.parametrize("view", [lambda z: z.conj(), lambda z: z.conj().imag])
def test_a_copy_into_a_view_of_complex_numbers_on_the_cpu(view):
    got, want = (torch.ones(3, dtype=torch.complex128) for _ in range(2))
    view(got).copy_(torch.arange(3.0, dtype=torch.float64).to("xpusim"))
    view(want).copy_(torch.arange(3.0))
    assert torch.equal(got, want)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.float64])
def test_a_model_can_be_converted_before_it_is_loaded(dtype):
    layer, trained = nn.utils.skip_init(nn.Conv2d, 2, 3, 2, device="xpusim"), nn.Conv2d(2, 3, 2).to(dtype)
    layer.to(memory_format=torch.channels_last if dtype != torch.float64 else torch.preserve_format).to(dtype)
    layer.load_state_dict(trained.state_dict())
    assert torch.equal(layer.weight.cpu(), trained.weight)


def test_weights_that_were_never_loaded_are_still_found():
    with xpusim.simulate() as simulation, pytest.raises(xpusim.XpuError):
        nn.utils.skip_init(nn.Linear, 2, 2, device="xpusim").half()(torch.ones(1, 2, device="xpusim").half())
    assert kinds(simulation) == ["uninitialized-read"]


def test_a_timing_only_run_generates_the_tokens_asked_for(tiny_gpt):
    with xpusim.simulate(timing_only=True) as simulation:
        model, steps = tiny_gpt.to("xpusim"), []

        def count(*_):
            steps.append(1)
            assert len(steps) <= 3

        model.register_forward_hook(count)
        tokens = model.generate(torch.tensor([[5, 6]]).to("xpusim"), max_new_tokens=3, do_sample=False)
        assert tokens.tolist() == [[5, 6, 0, 0, 0]] and len(steps) == 3
    assert kinds(simulation) == ["no-data"]


@pytest.mark.parametrize("move", [lambda model: model.to("xpusim"), lambda model: model.to_empty(device="xpusim")])
def test_a_timing_only_run_takes_a_model_on_the_meta_device(move):
    def run(model, timing_only):
        with xpusim.simulate(timing_only=timing_only) as simulation:
            move(model) if timing_only else model.to("xpusim")
            model(torch.arange(4).to("xpusim")).sum().backward()
        assert model[0].weight is model[1].weight and simulation.findings == []
        return [(launch.name, launch.cycles) for launch in simulation.launches]

    with torch.device("meta"):
        hollow = tied_model()
    assert run(hollow, timing_only=True) == run(tied_model(), timing_only=False)


def test_a_full_run_refuses_meta_tensors_by_name():
    with pytest.raises(NotImplementedError, match="timing_only"):
        torch.empty(2, device="meta").to("xpusim")
    with pytest.raises(NotImplementedError, match="meta"):
        torch.empty(2, device="meta").cpu()


def test_safetensors_load_onto_the_device(tmp_path):
    safetensors = pytest.importorskip("safetensors")
    path, weight = tmp_path / "model.safetensors", torch.randn(3, 4).bfloat16()
    safetensors.torch.save_file({"w": weight.to("xpusim")}, path)
    loaded = safetensors.torch.load_file(path, device="xpusim")["w"]
    with safetensors.safe_open(path, framework="pt", device="xpusim:0") as file:
        row = file.get_slice("w")[1]
    assert loaded.device.type == row.device.type == "xpusim"
    assert torch.equal(loaded.cpu(), weight) and torch.equal(row.cpu(), weight[1])
    assert safetensors.torch.load_file(path)["w"].is_cpu


def test_a_device_map_loads_a_checkpoint_onto_the_device(tmp_path, tiny_gpt):
    pytest.importorskip("accelerate")
    model, tokens = tiny_gpt, torch.tensor([[5, 6, 7]])
    model.save_pretrained(tmp_path)
    loaded = type(model).from_pretrained(tmp_path, device_map="xpusim", use_kernels=False)
    assert loaded.lm_head.weight is loaded.transformer.wte.weight
    torch.testing.assert_close(loaded(tokens.to("xpusim")).logits.cpu(), model(tokens).logits)
