import json

import numpy as np
import pytest

import xpusim
from tests.support import command


def estimate(tmp_path, content, *flags):
    (tmp_path / "layers.csv").write_text(content)
    return command("estimate", "layers.csv", *flags, cwd=tmp_path)


def test_a_call_timing_is_the_time_of_a_call_and_a_wait(tmp_path):
    with xpusim.simulate("k200", timing_only=True, checks="off") as sim:
        x, w, y = (xpusim.empty((64, 64), np.float32) for _ in range(3))
        xpusim.xdnn.fc(xpusim.xdnn.Context(), x, w, y, 64, 64, 64, False, False, None, None, None)
        xpusim.runtime.xpu_wait()
        elapsed_us = sim.elapsed_us
    call, device = (
        json.loads(estimate(tmp_path, "op,m,n,k\nfc,64,64,64", "--device", "k200", "--json", *flags).stdout)[0]
        for flags in ([], ["--timing", "device"])
    )
    assert call["time_us"] == pytest.approx(elapsed_us)
    assert device["time_us"] == call["device_us"] == pytest.approx(sim.launches[0].time_us)


def test_flags_choose_the_type_and_the_max_pointers(tmp_path):
    result = estimate(tmp_path, "Layer,M,N,K\nQ,8,8,8", "--dtype", "bfloat16", "--max-pointers", "--json")
    [row] = json.loads(result.stdout)
    assert (row["name"], row["bytes"], row["bound"], row["terms"]["scan_us"]) == ("Q", 384, "launch", 0)


def test_the_table_keeps_names_as_text(tmp_path):
    result = estimate(tmp_path, "name,op,m,n,k,time_us\n[red]\x1b[2J,fc,8,8,8,5\nb,fc,8,8,8,")
    assert r"[red]\x1b[2J" in result.stdout and "on r200:" in result.stdout and "mean error" in result.stdout


def test_the_table_says_how_far_to_trust_it(tmp_path):
    said = " ".join(estimate(tmp_path, "op,m,n\nlayer_norm,8,8", "--device", "k200").stdout.split())
    assert "over 39 measurements" in said and said.endswith("100.0% lies outside what was checked: norms.")


def test_a_bad_row_is_one_line_and_status_2(tmp_path):
    result = estimate(tmp_path, "op,m,n,k\nfc,8,8,8\nfc,8,8,")
    assert (result.returncode, result.stdout, result.stderr) == (2, "", "xpusim: layers.csv, line 3: k is missing\n")


def test_the_device_comes_from_the_flag_and_then_from_the_variable(tmp_path, monkeypatch):
    monkeypatch.setenv("XPUSIM_DEVICE", "p800")
    for flags, name in (([], "p800"), (["--device", "k200"], "k200")):
        assert f"on {name}:" in estimate(tmp_path, "op,m,n,k\nfc,8,8,8", *flags).stdout


def test_a_name_on_a_hub_is_told_to_save_the_config(tmp_path):
    named, listed = (command("estimate", name, cwd=tmp_path) for name in ("Qwen/Qwen2.5-32B", "layers.csv"))
    assert named.returncode == listed.returncode == 2
    assert "save its config.json" in named.stderr and "config.json" not in listed.stderr
