"""The decoder's tokens and logits, held to `transformers`."""

import sys

import numpy as np
import pytest

import xpusim
from tests.support import assert_close
from xpusim.frontends import decoder

SMALL = dict(
    vocab_size=101, hidden_size=32, intermediate_size=42, num_hidden_layers=2, num_attention_heads=4,
    num_key_value_heads=2, max_position_embeddings=64, eos_token_id=None,
)  # fmt: skip
EXPERTS = dict(num_experts=5, num_experts_per_tok=2, moe_intermediate_size=10)
WINDOW = dict(use_sliding_window=True, sliding_window=4, max_window_layers=1)
STRETCH = dict(rope_theta=100.0, factor=4.0, original_max_position_embeddings=16)
LINEAR = dict(rope_type="linear", factor=2.0)
LLAMA3 = dict(rope_type="llama3", low_freq_factor=0.5, high_freq_factor=2.0, **STRETCH)
MODELS = {
    "llama": ("llama", dict(num_key_value_heads=4, tie_word_embeddings=True)),
    "llama, biases": ("llama", dict(attention_bias=True, mlp_bias=True, rope_parameters=LINEAR)),
    "llama 3": ("llama", dict(rope_parameters=LLAMA3)),
    "mistral": ("mistral", dict(sliding_window=4, num_key_value_heads=1)),
    "mistral, a window that decoding reaches": ("mistral", dict(sliding_window=9)),
    "mixtral": ("mixtral", dict(num_local_experts=4, num_experts_per_tok=2)),
    "qwen2": ("qwen2", dict(rope_parameters=dict(rope_type="yarn", **STRETCH), **WINDOW)),
    "qwen2_moe": ("qwen2_moe", dict(shared_expert_intermediate_size=22, **EXPERTS, **WINDOW)),
    "qwen3": ("qwen3", dict(head_dim=12)),
    "qwen3_moe": ("qwen3_moe", dict(head_dim=12, norm_topk_prob=True, mlp_only_layers=[0], **EXPERTS)),
}
PROMPTS = np.random.default_rng(0).integers(0, 101, (3, 7))
COUNT = 5


@pytest.fixture(scope="module")
def transformers():
    with pytest.MonkeyPatch.context() as patch:
        # transformers would take the checkout's kernels/ folder for an optional package of that name.
        patch.setitem(sys.modules, "kernels", None)
        yield pytest.importorskip("transformers")


def random_model(transformers, name, **changes):
    """Biases and norms are random too, where `transformers` would start them at 0 and 1."""
    import torch

    torch.manual_seed(0)
    family, options = MODELS[name]
    config = transformers.AutoConfig.for_model(family, **SMALL | options | changes)
    model = transformers.AutoModelForCausalLM.from_config(config, experts_implementation="eager")
    model.eval().requires_grad_(False)
    for key, parameter in model.named_parameters():
        parameter.normal_(float("norm" in key), 0.2)
    return model


def arrays_of(model):
    return {name: tensor.numpy() for name, tensor in model.state_dict().items()}


def greedy(model, prompts, count):
    import torch

    ids, options = torch.tensor(prompts), dict(output_logits=True, return_dict_in_generate=True, eos_token_id=None)
    out = model.generate(ids, attention_mask=torch.ones_like(ids), max_new_tokens=count, do_sample=False, **options)
    return out.sequences[:, -count:].numpy(), torch.stack(out.logits, 1).numpy()


def generated(config, arrays, prompts=PROMPTS, count=COUNT, cards=1, **options):
    with xpusim.simulate("p800", device_count=cards) as sim:
        result = decoder.generate(config, arrays, prompts, count, cards=cards, keep_logits=True, **options)
    assert sim.findings == []
    return result


def assert_same(got, want, tolerance=1e-4):
    assert got.tokens.tolist() == want[0].tolist()
    assert_close(got.logits, want[1], tolerance)


@pytest.mark.parametrize("name", MODELS)
def test_a_random_model_on_1_2_and_4_cards_and_in_chunks(transformers, name):
    model = random_model(transformers, name)
    config, want = model.config.to_dict() | {"dtype": "float32"}, greedy(model, PROMPTS, COUNT)
    for cards, pass_tokens in ((1, 100), (2, 14), (4, 100), (1, 3), (1, 5)):
        assert_same(generated(config, arrays_of(model), cards=cards, pass_tokens=pass_tokens), want)
    assert decoder.estimate(config, batch=1, prompt=2, generate=2).warnings == ()


@pytest.mark.parametrize("name", ["llama", "mixtral", "qwen2_moe"])
def test_a_saved_model(transformers, name, tmp_path):
    model = random_model(transformers, name)
    model.save_pretrained(tmp_path)
    arrays = pytest.importorskip("safetensors.numpy").load_file(tmp_path / "model.safetensors")
    assert_same(generated(tmp_path, arrays, cards=2), greedy(model, PROMPTS, COUNT))


@pytest.mark.parametrize(("weights", "tolerance"), [("float16", 2**-7), ("bfloat16", 2**-4)])
def test_half_types_stay_within_a_few_roundings(transformers, weights, tolerance):
    model = random_model(transformers, "qwen3")
    got = generated(model.config.to_dict(), arrays_of(model), count=1, cards=2, weights=weights)
    assert_close(got.logits, greedy(model, PROMPTS, 1)[1], tolerance)


@pytest.mark.parametrize(("weights", "limit", "block"), [("int8", 127, 1000), ("int4", 7, 128)])
def test_integer_weights_give_the_logits_of_the_rounded_model(transformers, weights, limit, block):
    model = random_model(transformers, "qwen2_moe", shared_expert_intermediate_size=131)
    arrays = {name: array.copy() for name, array in arrays_of(model).items()}
    for name, parameter in model.named_parameters():
        if "_proj" in name and "bias" not in name:
            for part in parameter.split(block, -1):
                step = part.abs().amax(-1, keepdim=True) / limit
                part.copy_((part / step).round() * step)
    got = generated(model.config.to_dict(), arrays, count=1, weights=weights)
    assert_close(got.logits, greedy(model, PROMPTS, 1)[1], 2**-8)  # The activations are float16.


@pytest.mark.download
@pytest.mark.slow
def test_smollm2_on_one_card_and_on_three(transformers):
    name = "HuggingFaceTB/SmolLM2-135M-Instruct"
    try:
        model = transformers.AutoModelForCausalLM.from_pretrained(name, dtype="float32", use_kernels=False).eval()
        tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    except OSError as error:
        pytest.skip(f"no hub answers: {error}")
    prompts = tokenizer(["The capital of France is", "Once upon a time there"])["input_ids"]
    want = greedy(model, prompts, 8)
    for cards in (1, 3):
        assert_same(generated(model.config.to_dict(), arrays_of(model), prompts, 8, cards, weights="float32"), want)


def test_bad_input_is_refused_by_name(transformers):
    model = random_model(transformers, "qwen3")
    good = dict(config=model.config.to_dict(), arrays=arrays_of(model), prompts=PROMPTS, count=1)
    for change, message in [
        (dict(arrays={}), "no model.embed_tokens.weight"),
        (dict(arrays=good["arrays"] | {"model.norm.weight": np.ones(3)}), r"model.norm.weight has the shape \[3\]"),
        (dict(arrays=good["arrays"] | {"model.norm.weight": np.ones(32, np.int8)}), "holds int8"),
        (dict(prompts=[[1, 101]]), "token 101"),
        (dict(prompts=[[1], [1, 2]]), "same length"),
        (dict(prompts=[1, 2]), r"\[batch, length\]"),
        (dict(count=0), "generate is 0"),
        (dict(cards=2), "device_count is 1"),
        (dict(config=good["config"] | {"rope_parameters": {"rope_type": "dynamic"}}), "dynamic can be sized"),
    ]:
        with xpusim.simulate("p800"), pytest.raises(xpusim.InvalidArgument, match=message):
            decoder.generate(**good | change)
