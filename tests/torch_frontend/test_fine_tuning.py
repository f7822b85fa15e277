"""A pretrained language model, used as people use one, with no fallback."""

import copy

import pytest
import torch

from xpusim.frontends.torch import configure

pytestmark = [pytest.mark.slow, pytest.mark.download]
TOKENS = torch.tensor([[464, 2068, 7586, 21831, 18045, 625, 262, 16931]])


@pytest.fixture
def model(pretrained):
    return pretrained("GPT2LMHeadModel", "distilbert/distilgpt2")


def test_distilgpt2_generates_the_cpus_tokens_for_a_padded_batch(model):
    ids, mask = torch.cat([TOKENS, TOKENS.roll(3)]), torch.ones(2, 8, dtype=torch.int64)
    mask[1, :3] = 0

    def generated(device):
        options = dict(attention_mask=mask.to(device), max_new_tokens=6, do_sample=False, pad_token_id=50256)
        return model.to(device).generate(ids.to(device), **options).tolist()

    want = generated("cpu")
    with configure(tgemm="int16"):
        assert generated("xpusim") == want


def test_distilgpt2_fine_tunes_under_autocast(model):
    def losses(model, device):
        """The CPU's are in float32."""
        optimiser, ids, results = torch.optim.AdamW(model.parameters(), 2e-5, fused=True), TOKENS.to(device), []
        model.to(device)
        scaler = torch.amp.GradScaler(device, init_scale=64.0, enabled=device != "cpu")
        for _ in range(3):
            optimiser.zero_grad()
            with torch.autocast(device, torch.float16, enabled=device != "cpu"):
                output = model(ids, labels=ids)
            assert output.logits.dtype == (torch.float32 if device == "cpu" else torch.float16)
            scaler.scale(output.loss).backward()
            scaler.step(optimiser)
            scaler.update()
            results.append(output.loss.item())
        return results

    want = losses(copy.deepcopy(model), "cpu")
    assert losses(model, "xpusim") == pytest.approx(want, abs=0.05) and want[2] < want[0] - 0.5
    assert model.lm_head.weight is model.transformer.wte.weight
