"""A device with round figures, and records for it, so that expected times can be worked out on paper."""

from msgspec.structs import replace

from xpusim.analysis.timed_run import TimedRun
from xpusim.schema.profile import Clusters, Dma, Host, Kernel, Links, Matrix, MemoryPool
from xpusim.schema.profile_files import load_profile
from xpusim.schema.records import Access, Collective, Copy, Launch
from xpusim.schema.work import ClusterWork, CoreWork, Product, Work
from xpusim.timing.parameters import unfitted

SITE = "model.py:7"

ROUND = replace(
    unfitted(load_profile("r200")),
    name="round",
    checked=None,
    clock_mhz=1000.0,
    memory=MemoryPool(regions=(1 << 30,), page_bytes=4096, bandwidth_gbs=100.0),
    l3=MemoryPool(regions=(1 << 20,), page_bytes=4096, bandwidth_gbs=400.0),
    matrix=Matrix(units=4, rows=16, columns=8, rates={"int8": 1.0, "int16": 0.5}),
    clusters=Clusters(count=4, cores=5, local_bytes=1024, shared_bytes=1024, ops_per_cycle=2.0),
    dma=Dma(engines=2, pageable_gbs=1.0, pinned_gbs=2.0, peer_gbs=4.0, device_gbs=10.0, setup_us=1.0),
    kernel=Kernel(launch_us=1.0, floor_us=2.0),
    host=Host(dispatch_us=1.0, wait_us=5.0, queue_depth=64),
    links=Links(4, setup_us=3.0, latency_us=1.0, bandwidth_gbs=4.0, network_latency_us=10.0, network_gbs=2.0),
)


def gemm(m, n, k, tgemm="int8", count=1):
    return Work(tgemm=tgemm, products=(Product(m, n, k, "x", "w", "y", count),))


def launch(time_us, stream=0, device=0, name="relu", work=None, **limits):
    """A memory-bound launch that takes `time_us`, at least 3, on ROUND."""
    operands = (Access("x", 1, (time_us - 3) * 100_000, "read"),)
    return Launch(name, device, stream, SITE, work or Work(), operands, cycles=0, bandwidth_gbs=0.0, **limits)


def copy(size, direction="host_to_device", stream=0, blocking=False, pinned=False):
    return Copy("xpu_memcpy", 0, stream, SITE, direction, size, (), blocking, pinned)


def part(rank, ranks=2, size=40_000, kind="all_reduce", sequence=0, stream=None, communicator="world", **fields):
    """A rank's part, on the device of its own number. As it stands it takes 3 + 2 + 10 us on ROUND."""
    fields = dict(device=rank, parts_here=2 if kind in ("send", "recv") else ranks, operands=(), site=SITE) | fields
    stream = fields["device"] if stream is None else stream
    place = dict(communicator=communicator, rank=rank, ranks=ranks, sequence=sequence, stream=stream)
    return Collective(name=f"bkcl_{kind}", kind=kind, bytes=size, **place, **fields)


def cluster_kernel(clusters=4, cores=5, busy=None, local=256, shared=0, memory="main", stream=0, **counts):
    """A kernel whose busy cores all do the same, and which reads half of its bytes from x and writes half to y.

    On ROUND, in ns: a scalar operation 1, a vector instruction 8, a DMA 10, a byte 1/8, a wait 500, a barrier 100.
    """
    busy = clusters * cores if busy is None else busy
    total = CoreWork(**{field: count * busy for field, count in counts.items()})
    work = Work(cluster=ClusterWork(clusters, cores, busy, local, shared, CoreWork(**counts), total))
    half = total.dma_bytes // 2
    operands = (Access("x", 1, half, "read", memory=memory), Access("y", 2, half, "write", memory=memory))
    return Launch("scale", 0, stream, SITE, work, operands, cycles=0, bandwidth_gbs=0.0)


def launches(records, profile):
    """What `sim.launches` would be for these records."""
    return TimedRun(profile, keeps_launches=True).extend(records).launches()
