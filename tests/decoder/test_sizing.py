"""Sizing, held to published parameter counts, to arithmetic, and to runs of every token."""

import json
import re

import numpy as np
import pytest
from msgspec.structs import replace

import xpusim
from tests.support import command, python
from xpusim.analysis.analyse import analyse
from xpusim.cli.sizing import sizing_text
from xpusim.frontends import decoder
from xpusim.schema.checked import KINDS, Checked, Coverage
from xpusim.schema.profile import TGEMMS
from xpusim.schema.profile_files import load_profile, with_values
from xpusim.trace.file import read_trace

LLAMA_8B = dict(
    model_type="llama", hidden_size=4096, intermediate_size=14336, num_hidden_layers=32, num_attention_heads=32,
    num_key_value_heads=8, vocab_size=128256, torch_dtype="bfloat16",
)  # fmt: skip
LLAMA_70B = LLAMA_8B | dict(hidden_size=8192, intermediate_size=28672, num_hidden_layers=80, num_attention_heads=64)
MIXTRAL = LLAMA_8B | dict(model_type="mixtral", vocab_size=32000, num_local_experts=8, num_experts_per_tok=2)
SHALLOW = LLAMA_8B | dict(num_hidden_layers=2, vocab_size=1000)
LOAD = dict(batch=2, prompt=64, generate=8)


def size(config=SHALLOW, device="p800", **options):
    return decoder.estimate(config, device, **LOAD | options)


def with_memory(*regions):
    return with_values(load_profile("p800"), {"memory.regions": list(regions)}, "test")


@pytest.mark.parametrize(
    ("config", "held", "active"), [(LLAMA_8B, 8.03e9, 8.03e9), (MIXTRAL, 46.7e9, 12.9e9)], ids=["llama", "mixtral"]
)
def test_bytes_and_bounds_follow_the_published_parameter_counts(config, held, active):
    sizing = size(config, batch=1, prompt=1024, generate=2)
    table = config["vocab_size"] * 4096
    assert sizing.weight_bytes == pytest.approx(2 * held, rel=0.002)
    assert sizing.kv_cache_bytes == pytest.approx(1026 * 32 * 2 * 1024 * 2, rel=0.02)
    assert sizing.peak_bytes == sizing.weight_bytes + sizing.kv_cache_bytes + sizing.activation_bytes
    read = 2 * (active - table) + sizing.kv_cache_bytes
    assert sizing.bounds["token_ms"] == pytest.approx(read / 2400e6, rel=0.003)
    flops = 2 * 1024 * (active - 2 * table) + 32 * 2 * 1024**2 * 4096
    assert sizing.bounds["first_token_ms"] == pytest.approx(flops / 344e9, rel=0.003)
    assert sizing.bound_by == {"first_token_ms": "matrix", "token_ms": "memory"}
    for key in sizing.bound_by:
        assert sizing.bounds[key] < getattr(sizing, key) < 2 * sizing.bounds[key]
    seconds = (sizing.first_token_ms + sizing.token_ms) / 1e3
    assert (sizing.tokens_per_s, sizing.total_tokens_per_s) == pytest.approx((2 / seconds, 1026 / seconds))


@pytest.mark.parametrize("cards", [1, 2])
@pytest.mark.parametrize("window", [None, 150])
def test_the_samples_give_the_time_of_a_run_of_every_token(cards, window):
    # Sizing gives each card a host of its own, where this run has one thread for all.
    device = with_values(load_profile("p800"), {"host.dispatch_us": 0.0, "host.wait_us": 0.0}, "test")
    config = SHALLOW | dict(model_type="mistral", sliding_window=window, num_hidden_layers=1, tie_word_embeddings=True)
    config |= dict(hidden_size=256, intermediate_size=256, head_dim=32)
    shapes = {f"self_attn.{name}_proj": (256, 256) for name in "kv"}
    shapes |= {"self_attn.q_proj": (1024, 256), "self_attn.o_proj": (256, 1024)}
    shapes |= {f"mlp.{name}_proj": (256, 256) for name in ("gate", "up", "down")}
    shapes |= dict.fromkeys(("input_layernorm", "post_attention_layernorm"), 256)
    shapes = {f"layers.0.{name}": shape for name, shape in shapes.items()} | dict(embed_tokens=(1000, 256), norm=256)
    arrays = {f"model.{name}.weight": np.zeros(shape, np.float32) for name, shape in shapes.items()}

    def elapsed_ms(count):
        with xpusim.simulate(device, device_count=cards, timing_only=True, suppress="no-data") as sim:
            decoder.generate(config, arrays, np.zeros((200, 100), int), count, cards=cards)
        assert sim.findings == []
        return (sim.elapsed_us - sim.launches[0].start_us) / 1e3

    sizing, first_ms = size(config, device, batch=200, prompt=100, generate=101, cards=cards), elapsed_ms(1)
    assert sizing.first_token_ms == pytest.approx(first_ms, rel=0.05)
    assert sizing.token_ms == pytest.approx((elapsed_ms(101) - first_ms) / 100, rel=0.05)


def test_a_long_prompt_costs_more_than_its_length_and_a_window_stops_that():
    windowed = SHALLOW | dict(model_type="mistral", sliding_window=4096)
    short, long = (size(batch=1, prompt=prompt) for prompt in (16384, 131072))
    assert 16 * short.first_token_ms < long.first_token_ms < 1.3 * long.bounds["first_token_ms"]
    short, long = (size(windowed, batch=1, prompt=prompt) for prompt in (16384, 131072))
    assert long.first_token_ms == pytest.approx(8 * short.first_token_ms, rel=0.05)
    assert long.kv_cache_bytes == short.kv_cache_bytes == 2 * 2 * 4096 * 1024 * 2
    assert long.token_ms == pytest.approx(short.token_ms)


def test_weight_types():
    sizings = [size(weights=name) for name in ("float32", "float16", "int8", "int4")]
    parameters, tables = 2 * 4096 * (2 * 4096 + 2 * 1024 + 3 * 14336), 2 * 1000 * 4096
    wanted = [4 * (parameters + tables), *(each * parameters + 2 * tables for each in (2, 1, 0.5 + 4 / 128))]
    assert [each.weight_bytes for each in sizings] == pytest.approx(wanted, rel=0.005)
    assert sizings[0].token_ms > sizings[1].token_ms > sizings[2].token_ms >= sizings[3].token_ms
    assert (size().weights, size(device="k200").weights, sizings[2].activations) == ("bfloat16", "float16", "bfloat16")


def test_a_model_that_does_not_fit_gets_its_bytes_and_the_fewest_cards():
    sizing = size(LLAMA_70B, "r200")
    assert (sizing.fits, sizing.fewest_cards, sizing.token_ms) == (False, 16, None)
    assert sizing.peak_bytes == pytest.approx(2 * 70.55e9, rel=0.002)
    assert not size(LLAMA_70B, "r200", cards=8).fits and size(LLAMA_70B, "r200", cards=16).fits
    assert size(LLAMA_70B, batch=16384, prompt=1 << 24).fewest_cards is None


def test_the_allocator_decides_to_the_page_and_by_regions():
    needed = size().peak_bytes
    assert size(device=with_memory(needed)).fits and not size(device=with_memory(needed - 32768)).fits
    in_pieces = size(device=with_memory(*[128 << 20] * 64))
    assert not in_pieces.fits and in_pieces.peak_bytes < in_pieces.capacity_bytes and in_pieces.fewest_cards == 2


def test_short_memory_gives_smaller_passes():
    roomy = size(prompt=4096)
    tight = size(device=with_memory(roomy.peak_bytes - 32768), prompt=4096)
    assert tight.fits and (roomy.pass_tokens, tight.pass_tokens) == (8192, 4096)


def test_a_kv_head_is_copied_to_each_card_that_needs_it():
    assert [size(cards=cards, prompt=1016).kv_cache_bytes >> 20 for cards in (1, 8, 32)] == [16, 2, 2]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (dict(model_type="gemma"), "model_type is 'gemma'"),
        (dict(model_type=["llama"]), "model_type is"),
        (dict(architectures=["LlamaForSequenceClassification"]), "architectures is"),
        (dict(hidden_size=None), "hidden_size is null"),
        (dict(hidden_size="4096"), "hidden_size is '4096'"),
        (dict(num_hidden_layers=10**9), "num_hidden_layers is"),
        (dict(num_hidden_layers=True), "num_hidden_layers is True"),
        (dict(num_key_value_heads=5), "must divide"),
        (dict(head_dim=7), "even"),
        (dict(rms_norm_eps=float("nan")), "rms_norm_eps"),
        (dict(quantization_config={"bits": 4}), "quantization_config"),
        (dict(kv_lora_rank=512), "kv_lora_rank"),
        (dict(hidden_act="gelu"), "hidden_act"),
        (dict(num_experts=8), "has no experts"),
        (dict(torch_dtype="float8_e4m3fn"), "torch_dtype"),
        (dict(rope_scaling={"type": "new"}), "rope_scaling.type"),
        (dict(rope_scaling={"type": "yarn"}), "rope_scaling.factor is missing"),
        (dict(rope_parameters={"partial_rotary_factor": 0.5}), "partial_rotary_factor"),
        (dict(layer_types=["linear_attention"] * 2), "layer_types"),
        (dict(model_type="mixtral", num_local_experts=2, num_experts_per_tok=3), "num_experts_per_tok"),
    ],
)
def test_a_config_is_refused_by_name(change, message):
    with pytest.raises(xpusim.InvalidArgument, match=message):
        size(SHALLOW | change)


@pytest.mark.parametrize("key", sorted(MIXTRAL.keys() - {"torch_dtype"}))
def test_a_missing_key_is_named(key):
    with pytest.raises(xpusim.InvalidArgument, match=f"{key} is missing"):
        size({name: value for name, value in MIXTRAL.items() if name != key})


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (dict(cards=3), "over 3 cards; they can over 1, 2, 4, 8, 16, 32"),
        (dict(cards=2.0), "cards is 2.0"),
        (dict(cards="2"), "cards is '2'"),
        (dict(batch=0), "batch is 0"),
        (dict(prompt=10**30), "prompt is"),
        (dict(weights="fp8"), "fp8"),
        (dict(weights="bfloat16", device="k200"), "k200 cannot multiply in bfloat16"),
    ],
)
def test_an_argument_is_refused_by_name(options, message):
    with pytest.raises(xpusim.InvalidArgument, match=message):
        size(**options)


@pytest.mark.parametrize("text", [b"", b"{", b"[]", b"[" * 100_000, b"\xff\x00\x01"], ids=range(5))
def test_a_file_that_is_no_config(text, tmp_path):
    (tmp_path / "config.json").write_bytes(text)
    with pytest.raises(xpusim.InvalidArgument, match=r"config.json: it .*JSON"):
        size(tmp_path)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_other_spellings_give_the_same_sizing(encoding, tmp_path):
    config = SHALLOW | dict(torch_dtype=None, dtype="bfloat16", head_dim=None, rope_scaling=None, bos_token_id=1)
    (tmp_path / "config.json").write_text(json.dumps(config), encoding)
    assert size(tmp_path) == size()


def test_unknown_keys_and_too_long_a_context_are_warned_of():
    unknown, too_long = size(SHALLOW | dict(novelty=2, max_position_embeddings=70)).warnings
    assert unknown.endswith("novelty") and "72 tokens" in too_long


def test_the_command(tmp_path):
    (tmp_path / "config.json").write_text(json.dumps(SHALLOW))
    flags = ["--device=p800", "--device-count=2", *(f"--{name}={value}" for name, value in LOAD.items())]
    result = command("estimate", "config.json", *flags, "--json", "--trace", "run.jsonl", cwd=tmp_path)
    got, want = json.loads(result.stdout), size(cards=2)
    for key in ("fits", "peak_bytes", "first_token_ms", "token_ms", "tokens_per_s", "total_tokens_per_s"):
        assert got[key] == getattr(want, key)
    report = command("report", "run.jsonl", cwd=tmp_path).stdout
    assert all(word in report for word in ("prefill", "decode", "fc_fusion"))

    script = "import sys; sys.modules['torch'] = None; import xpusim.cli; xpusim.cli.main()"
    text = python("-c", script, "estimate", tmp_path, *flags).stdout
    assert all(words in text for words in ("It fits", "Estimate", "Hardware bound", f"{want.tokens_per_s:,.1f}"))


def test_the_command_when_it_does_not_fit_or_is_misused(tmp_path):
    (tmp_path / "config.json").write_text(json.dumps(LLAMA_70B))
    result = command("estimate", ".", "--device=p800", "--trace=run.jsonl", cwd=tmp_path)
    assert result.returncode == 0 and "fewest cards that would do: 2" in result.stdout and "no trace" in result.stderr
    for arguments, message in [
        (["config.json", "--dtype=int8"], "--dtype is for a layer list"),
        (["layers.csv", "--batch=2"], "--batch is for a model"),
        ([".", "--trace=config.json"], "it is the config itself"),
    ]:
        result = command("estimate", *arguments, cwd=tmp_path)
        assert result.returncode == 2 and message in result.stderr


def test_the_share_outside_the_check_weighs_each_phase_by_its_whole_time():
    sizes = dict.fromkeys(KINDS, (0, 2**50))
    limits = "launch", "link", "memory", "matrix.bfloat16"
    covered = Coverage(tgemms=TGEMMS, limits=limits, bytes=sizes, macs_per_byte={"product": (20.0, 1e6)})
    device = replace(load_profile("p800"), checked=Checked(on="x", measurements=3, mean_error=0.07, covered=covered))
    # Only generation and the last token's logits have thin products, so their share grows with the tokens generated.
    short, long = (size(device=device, prompt=2048, generate=count) for count in (2, 2000))
    assert short.trust.outside_share < 0.1 and long.trust.outside_share > 0.6
    text = " ".join(sizing_text(long, device))
    assert "is 7.0%" in text and "matrix products of other shapes" in text
    assert "checked on nothing" in size(device=replace(device, checked=None)).trust.text


def test_serving_rates_do_not_vouch_for_the_time_to_the_first_token(tmp_path):
    sizing = size(batch=16, prompt=2048, generate=2048, trace=tmp_path / "t.jsonl")
    assert sizing.bound_by == {"first_token_ms": "matrix", "token_ms": "memory"}
    # The prompts' arithmetic alone takes this share of their time, even at the peak rate.
    least = sizing.bounds["first_token_ms"] / sizing.first_token_ms
    said = re.search(r"first token alone, ([\d.]+)% lies outside", sizing.trust.text)
    assert float(said[1]) / 100 > least - 0.05 > 0.7
    for trust in sizing.trust, analyse(read_trace(tmp_path / "t.jsonl"), hints=False).trust:
        assert "work limited by the bfloat16 matrix rate" in trust.text


@pytest.mark.parametrize("listed", ["4,5", "", "all"])
def test_the_machines_visible_devices_have_no_bearing(listed, monkeypatch):
    want = size(cards=2)
    monkeypatch.setenv("XPU_VISIBLE_DEVICES", listed)
    assert size(cards=2) == want


def test_the_trace_variable_gets_the_sampled_passes_alone(tmp_path, monkeypatch):
    monkeypatch.setenv("XPUSIM_TRACE", str(tmp_path / "run.jsonl"))
    (tmp_path / "config.json").write_text(json.dumps(SHALLOW))
    assert command("estimate", "config.json", cwd=tmp_path).returncode == 0
    assert [path.name for path in tmp_path.glob("*.jsonl")] == ["run.jsonl"]
    assert "prefill" in (tmp_path / "run.jsonl").read_text()
