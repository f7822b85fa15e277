"""The process group "bkcl". Processes are slow to start, so each program in `ranks/` makes many checks."""

import json
import os
import socket
import sys
from pathlib import Path

import pytest
import torch
import torch.distributed as dist

import xpusim
from tests.support import command, python
from tests.torch_frontend.ranks import training
from xpusim.analysis.analyse import analyse
from xpusim.schema.records import Collective, Launch
from xpusim.trace.file import read_trace

pytestmark = pytest.mark.slow

ROOT = Path(__file__).resolve().parents[2]
PROGRAMS = "tests.torch_frontend.ranks"
OPTIONS = {"cwd": ROOT, "timeout": 600}


def environment():
    return os.environ | {"GLOO_SOCKET_IFNAME": "lo", "BKCL_TIMEOUT": "300", "OMP_NUM_THREADS": "1"}


def collectives_in(path):
    return [each for each in read_trace(path).records() if isinstance(each, Collective)]


def test_two_ranks_under_torchrun_match_the_cpu_and_leave_a_trace_each(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    torchrun = sys.executable, "-m", "torch.distributed.run", "--master-addr=127.0.0.1", f"--master-port={port}"
    program = "--nproc-per-node=2", "-m", f"{PROGRAMS}.under_torchrun"
    outputs = "--trace", tmp_path / "run.jsonl", "--findings", tmp_path / "findings.json"
    result = command("run", *outputs, *torchrun, *program, env=environment(), **OPTIONS)
    assert (result.returncode, result.stdout.count("passed")) == (0, 2), result.stderr
    assert "no device calls" not in result.stderr
    assert json.loads((tmp_path / "findings.json").read_text()) == []
    traces = sorted(map(collectives_in, tmp_path.glob("run*.jsonl")), key=lambda records: records[0].rank)
    assert [{(each.rank, each.device) for each in records} for records in traces] == [{(0, 0)}, {(1, 1)}]
    assert {each.frontend for records in traces for each in records} == {"torch"}
    first, second = (
        [(each.communicator, each.sequence, each.kind) for each in records if each.kind not in ("send", "recv")]
        for records in traces
    )
    assert first == second


@pytest.fixture(scope="module")
def findings(tmp_path_factory):
    """Those of each case in `forked.py`, by rank."""
    result = python("-m", f"{PROGRAMS}.forked", tmp_path_factory.mktemp("ranks"), env=environment(), **OPTIONS)
    assert result.returncode == 0, result.stderr
    cases = {}
    for name, rank, found in map(json.loads, result.stdout.splitlines()):
        cases.setdefault(name, {})[rank] = found
    return cases


@pytest.mark.parametrize("case", ["correct", "two machines"])
def test_four_ranks_match_the_cpu(findings, case):
    assert findings[case] == {rank: [] for rank in range(4)}


def test_using_a_result_before_the_wait_is_a_race(findings):
    assert [[kind for kind, _ in found] for found in findings["no wait"].values()] == [["race"]] * 4


@pytest.mark.parametrize(("case", "kind"), [("mismatch", "collective-mismatch"), ("circle", "deadlock")])
def test_every_rank_is_told_each_ranks_line(findings, case, kind):
    lines = Path(__file__).with_name("ranks").joinpath("forked.py").read_text().splitlines()
    (line,) = (number for number, text in enumerate(lines, 1) if text.endswith(f"# {case}"))
    for rank in range(4):
        ((found, details),) = findings[case][rank]
        assert found == kind and "BKCL_TIMEOUT" not in details
        assert [each[:6] for each in details.splitlines() if f"forked.py:{line}" in each] == [
            f"rank {each}" for each in range(4)
        ]


@pytest.mark.parametrize(
    ("case", "ranks", "words"),
    [
        ("late", (1, 2, 3), "the process group's timeout"),
        ("3 killed", (0, 1, 2), "rank 3, which was killed"),
        ("0 killed", (1, 2), "rank 0 was killed"),
    ],
)
def test_a_missing_rank_fails_the_others(findings, case, ranks, words):
    for rank in ranks:
        ((kind, details),) = findings[case][rank]
        assert kind == "deadlock" and words in details


@pytest.fixture
def alone(monkeypatch, tmp_path):
    """Start a timing-only run as one rank of a world."""
    monkeypatch.delenv("MASTER_ADDR", raising=False)
    with xpusim.simulate(timing_only=True, trace=tmp_path / "trace") as simulation:

        def start(rank, world_size):
            dist.init_process_group("bkcl", rank=rank, world_size=world_size)
            return simulation

        yield start
        dist.destroy_process_group()
    assert simulation.findings == []


def train_alone(simulation, spread, is_whole=True, width=1024):
    with torch.device("meta"):
        model = training.blocks(width)
    model = spread(model.to_empty(device="xpusim")) if is_whole else spread(model).to_empty(device="xpusim")
    training.train(model, torch.ones(training.STEPS, 2, 512, width, device="xpusim"))
    simulation.close()
    return list(read_trace(simulation._state.trace.path).records())


@pytest.mark.parametrize("rank", [0, 63])
def test_ddp_alone_reduces_its_buckets_beside_the_backward_pass(alone, rank):
    records = train_alone(alone(rank, 64), training.data_parallel)
    sums = [each for each in records if isinstance(each, Collective) and each.kind == "all_reduce"]
    assert {(each.rank, each.ranks) for each in sums} == {(rank, 64)}
    assert sum(each.bytes for each in sums) == training.STEPS * 2 * 4 * (4 * 1024 * 1024 + 3 * 1024)
    between = records[records.index(sums[-2]) : records.index(sums[-1])]
    products = [each for each in between if isinstance(each, Launch) and each.name.startswith("fc")]
    assert products and all(each.stream != sums[-1].stream for each in products)


@pytest.mark.parametrize("spread", [training.data_parallel, training.sharded])
def test_compute_hides_some_of_the_communication(alone, tmp_path, spread):
    train_alone(alone(0, 8), spread)
    communication = analyse(read_trace(tmp_path / "trace")).devices[0].communication
    assert 0 < communication.exposed_us < 0.95 * communication.transfer_us


def test_a_mesh_alone_tells_each_groups_size_and_stride(alone):
    records = train_alone(alone(9, 1024), lambda model: training.sharded_and_split(model, 8), is_whole=False)
    found = {(each.kind, each.rank, each.ranks, each.stride) for each in records if isinstance(each, Collective)}
    assert {("all_reduce", 1, 8, 1), ("all_gather", 1, 128, 8), ("reduce_scatter", 1, 128, 8)} <= found


def test_sync_batch_norm_alone_gathers_forwards_and_sums_backwards(alone, tmp_path):
    alone(0, 64)
    with xpusim.simulate(timing_only=True, trace=tmp_path / "norm") as simulation:
        x = torch.ones(8, 16, 32, 32, device="xpusim", requires_grad=True)
        torch.nn.SyncBatchNorm(16, device="xpusim")(x).sum().backward()
    assert [each.kind for each in collectives_in(tmp_path / "norm")] == ["all_gather", "all_reduce"]
    assert [each.kind for each in simulation.findings] == ["no-data"]  # torch asks which ranks had an empty batch.


def test_alone_every_rank_is_taken_to_do_the_same(alone):
    alone(0, 1024)
    dist.all_reduce(count := torch.tensor([3], device="xpusim"))
    dist.all_gather_object(names := [None] * 1024, "name" * 30)
    dist.all_gather(every := [torch.empty(16, dtype=torch.int64, device="xpusim") for _ in names], count.expand(16))
    assert every[-1].tolist() == [3072] * 16 and count.item() == 3072 and names == ["name" * 30] * 1024
    with pytest.raises(RuntimeError, match="plays one rank alone"):
        dist.new_group(backend="gloo")


def test_a_run_with_values_needs_real_ranks(monkeypatch):
    monkeypatch.delenv("MASTER_ADDR", raising=False)
    with pytest.raises(ValueError, match="MASTER_ADDR"):
        dist.init_process_group("bkcl", rank=0, world_size=2)
