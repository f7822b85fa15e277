"""The time and memory that `xpusim estimate` takes to size Qwen3-235B-A22B on 8 cards."""

import json
import tempfile
from pathlib import Path

from benchmarks.report import measure_command

MOST_SECONDS, MOST_MEGABYTES = 10, 500
QWEN3_235B = {
    "model_type": "qwen3_moe",
    "hidden_size": 4096,
    "num_hidden_layers": 94,
    "num_attention_heads": 64,
    "num_key_value_heads": 4,
    "head_dim": 128,
    "num_experts": 128,
    "num_experts_per_tok": 8,
    "moe_intermediate_size": 1536,
    "norm_topk_prob": True,
    "vocab_size": 151936,
    "torch_dtype": "bfloat16",
}


def main() -> None:
    print("| Batch | Prompt | Generated | Seconds | Peak MB | Target |\n|---|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        config, trace = Path(folder, "config.json"), Path(folder, "run.jsonl")
        config.write_text(json.dumps(QWEN3_235B))
        for batch, prompt, generate in ((16, 2048, 2048), (256, 1000, 1000), (4, 100_000, 8192)):
            load = f"--batch={batch}", f"--prompt={prompt}", f"--generate={generate}", "--device-count=8"
            seconds, megabytes = measure_command("estimate", config, "--device=p800", *load, "--trace", trace)
            trace.unlink()  # A model that did not fit would have written none.
            met = seconds <= MOST_SECONDS and megabytes <= MOST_MEGABYTES
            target = f"{MOST_SECONDS} s, {MOST_MEGABYTES} MB{'' if met else ' MISSED'}"
            print(f"| {batch} | {prompt:,} | {generate:,} | {seconds:.1f} | {megabytes:.0f} | {target} |", flush=True)


if __name__ == "__main__":
    main()
