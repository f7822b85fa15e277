"""Models through the PyTorch front end, with int16 products and checks on, beside PyTorch's CPU kernels."""

import copy
import importlib
import sys
from collections.abc import Iterator
from types import ModuleType

import torch

import xpusim
import xpusim.frontends.torch
from benchmarks.harness import THREADS, Case, compare
from benchmarks.networks import resnet50

# Layers, hidden size, heads, key heads, intermediate size and vocabulary.
LLAMAS = {"SmolLM2-135M's size": (30, 576, 9, 3, 1536, 49152), "4 layers of 256": (4, 256, 4, 2, 688, 4096)}
PROMPT_TOKENS = 32
CHECKED_TOKENS = 4


def classifying() -> Case:
    model, images = resnet50().eval(), torch.randn(8, 3, 224, 224)
    # With the default statistics the signal fades from layer to layer, unlike that of a trained model.
    torch.optim.swa_utils.update_bn([images[:2]], model)
    on_device = copy.deepcopy(model).to("xpusim")
    return Case(
        "ResNet-50, batch 8", lambda: on_device(images.to("xpusim")).cpu(), lambda: model(images), round(1 / 1.3, 2)
    )


def transformers() -> ModuleType:
    sys.modules["kernels"] = None  # It would take the checkout's kernels/ folder for an optional package of that name.
    return importlib.import_module("transformers")


def llama(layers: int, hidden: int, heads: int, key_heads: int, intermediate: int, vocabulary: int) -> torch.nn.Module:
    config = transformers().LlamaConfig(
        num_hidden_layers=layers,
        hidden_size=hidden,
        num_attention_heads=heads,
        num_key_value_heads=key_heads,
        intermediate_size=intermediate,
        vocab_size=vocabulary,
    )
    torch.manual_seed(0)
    return transformers().LlamaForCausalLM(config).eval()


def greedy(model: torch.nn.Module) -> Iterator[tuple[int, torch.Tensor]]:
    """Each token and its logits. The cache keeps growing, so every step has shapes that no earlier one had."""
    tokens, cache = torch.arange(PROMPT_TOKENS, device=model.device)[None], transformers().DynamicCache()
    while True:
        logits = model(tokens, None, None, cache).logits[:, -1:]  # The cache's keyword differs between releases.
        tokens = logits.argmax(-1)
        yield tokens.item(), logits


def decoding(size: str) -> Case:
    model = llama(*LLAMAS[size])
    ours, theirs = greedy(copy.deepcopy(model).to("xpusim")), greedy(model)
    for _ in range(CHECKED_TOKENS):
        (token, logits), (expected_token, expected_logits) = next(ours), next(theirs)
        assert token == expected_token
        torch.testing.assert_close(logits.cpu(), expected_logits, rtol=0, atol=0.01 * expected_logits.std().item())
    return Case(f"A token of a Llama, {size}", ours.__next__, theirs.__next__, 0.6)


def cases() -> Iterator[Case]:
    yield classifying()
    yield from map(decoding, LLAMAS)


def main() -> None:
    torch.set_num_threads(THREADS)
    with xpusim.simulate("r200", threads=THREADS, checks="strict") as simulation, torch.no_grad():
        compare(cases(), rounds=6, calls=3)
        assert not simulation.findings


if __name__ == "__main__":
    main()
