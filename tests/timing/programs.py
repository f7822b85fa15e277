"""Seeded programs of several hosts. Their figures are round, so that many things happen at the same moment."""

from msgspec.structs import replace

from tests.timing.samples import ROUND, SITE, copy, gemm, launch, part
from xpusim.schema.records import Access, Advance, Allocate, EventRecord, EventWait, Join, SpanEnd, Wait


def by(host, *records):
    return [replace(record, host=host) for record in records]


def random_profile(rng):
    costs = dict(dispatch_us=rng.choice([0.0, 0.7, 1.0, 1.0]), wait_us=rng.choice([0.0, 5.0, 5.0]))
    costs["framework_us"] = rng.choice([0.0, 2.0, 3.5])
    host = replace(ROUND.host, queue_depth=rng.choice([1, 3, 64]), onnx_in_step=rng.random() < 0.5, **costs)
    return replace(ROUND, host=host, dma=replace(ROUND.dma, device_tick_us=rng.choice([0.0, 16.0])))


def random_call(rng, stream, device, event):
    work = rng.choice([None, None, gemm(1, 1, 1)])
    kernel = launch(rng.randint(3, 9), stream, device, work=work, clusters=rng.randint(1, 4))
    transfer = copy(rng.choice([0, 4000]), rng.choice(["host_to_device", "peer"]), stream, rng.random() < 0.2)
    weighted = [
        (kernel, 10),
        (replace(kernel, frontend=rng.choice(["torch", "onnx"])), 4),
        (replace(transfer, device=device, direction="device_to_device", bytes=40_000), 1),
        (replace(transfer, device=device), 2),
        (replace(transfer, device=device, frontend="onnx"), 1),
        (EventRecord(event, stream, SITE), 3),
        (EventWait(event, stream, SITE), 3),
        (EventWait(event, None, SITE), 1),
        (Wait("xpu_wait", stream, SITE), 1),
        (Advance(rng.choice([0.0, 1.0, 30.0])), 1),
        (SpanEnd(1), 1),
        (Allocate(9, device, "main", 4, 4096, SITE), 1),
    ]
    return rng.choices(*zip(*weighted))[0]


def entangled_program(rng, length, hosts, streams, devices):
    """Hosts take turns of any length. Each mostly keeps to one stream, and now and then meets the others."""
    host = 0
    for _ in range(length):
        if rng.random() < 0.08:
            host = rng.randrange(hosts)
        stream = rng.randrange(streams) if rng.random() < (0.3 if hosts == 1 else 0.05) else host % streams
        record = random_call(rng, stream, stream % devices, rng.choice([host, host, host, 0]))
        if hasattr(record, "operands") and rng.random() < 0.1:
            shared = Access("y", 2, rng.randint(0, 8), rng.choice(["read", "write", "update"]), rng.randrange(24))
            record = replace(record, operands=(*record.operands, shared))
        yield replace(Join(rng.randrange(hosts + 1)) if rng.random() < 0.01 else record, host=host)


def communicating_program(rng, length, hosts, devices):
    """An entangled program with collectives, grouped rings of sends and peer copies. A few parts are lost or differ."""
    for step, record in enumerate(entangled_program(rng, length, hosts, 2 * devices, devices)):
        if getattr(record, "direction", None) == "peer":
            record = replace(record, source_device=(record.device + 1) % devices)
        yield record
        if rng.random() > 0.15:
            continue
        size, first_stream, shape = rng.choice([0, 8000, 40_000]), rng.choice([0, devices]), rng.random()
        for rank in rng.sample(range(devices), devices):
            same = dict(sequence=step, stream=first_stream + rank, host=rank % hosts)
            if shape < 0.2:
                yield part(rank, 1024, size, parts_here=1, communicator=f"of {rank}", **same)
            elif shape < 0.5:
                for kind, peer in (("send", rank + 1), ("recv", rank - 1)):
                    yield part(rank, devices, size, kind, peer=peer % devices, group=step + 1, **same)
            elif rng.random() > 0.01:
                yield part(rank, devices, size, "all_gather" if rng.random() < 0.02 else "all_reduce", **same)
