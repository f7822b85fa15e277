import numpy as np
import pytest
import torch

import xpusim
from xpusim.analysis.analyse import analyse
from xpusim.device.current import current_state
from xpusim.frontends.torch import configure
from xpusim.schema.records import Allocate, CostedRecord
from xpusim.trace.file import read_trace


def program(follows=None):
    host = torch.empty(1024, 1024)
    x = (host.pin_memory() if follows == "pinned" else host).to("xpusim")
    if follows == "autocast":
        x = x.half()
    with configure(tgemm="float16" if follows == "tgemm" else "int16"):
        for _ in range(20):
            x = (x @ x).relu()
            if follows != "drop-wait":
                torch.xpusim.synchronize()
    torch.xpusim.synchronize()


@pytest.mark.parametrize(
    ("kind", "words"),
    [("tgemm", "configure("), ("autocast", "half()"), ("pinned", "pin_memory()"), ("drop-wait", "synchronize()")],
)
def test_a_hint_can_be_followed_in_pytorch(tmp_path, kind, words):
    with xpusim.simulate("r200", timing_only=True, trace=tmp_path / "run.jsonl") as before:
        program()
    with xpusim.simulate("r200", timing_only=True) as after:
        program(follows=kind)
    hints = {hint.kind: hint for hint in reversed(analyse(read_trace(tmp_path / "run.jsonl")).hints)}
    assert hints.keys() == {"tgemm", "autocast", "pinned", "drop-wait"} and words in hints[kind].advice
    assert hints[kind].saving_us == pytest.approx(before.elapsed_us - after.elapsed_us, rel=0.05)


def issuers():
    return [each.frontend for each in current_state().trace.records() if isinstance(each, CostedRecord | Allocate)]


def test_torchs_commands_are_marked_and_the_programs_own_are_not():
    x = torch.ones(1, 1, 4, 4).to("xpusim").requires_grad_()
    torch.nn.functional.interpolate(x, scale_factor=1.5, mode="bicubic").relu().sum().backward()
    torch.nn.functional.cross_entropy(x[0, 0], torch.arange(4, device="xpusim")).backward()
    torch.UntypedStorage([1, 2], device="xpusim").resize_(4)
    x.grad.cpu()
    assert xpusim.xdnn.relu[np.float32](xpusim.xdnn.Context(), x.data_ptr(), x.grad.data_ptr(), 16) == 0
    *torchs, own = issuers()
    assert set(torchs) == {"torch"} and own == ""


def test_the_upload_of_a_meta_tensor_is_marked():
    with xpusim.simulate(timing_only=True):
        torch.empty(4, 4, device="xpusim")[:, :2].copy_(torch.empty(4, 2, device="meta"))
        assert set(issuers()) == {"torch"}
