"""Refuses records from a file that have the right types but values that no run produces."""

from msgspec.structs import asdict

from xpusim.schema.records import Allocate, Copy, Launch, Record
from xpusim.schema.work import ClusterWork

# Above any count of bytes or operations, and small enough that every estimate stays a finite float.
_LARGEST = 2**96


def check_record(record: Record, device_count: int) -> None:
    """Raises a ValueError that names the field."""
    if type(record) is Launch:
        _check_launch(record)
    elif type(record) is Allocate:
        _check("bytes", record.bytes, 0)
        _check("reserved", record.reserved, record.bytes)
    elif type(record) is Copy:
        _check("bytes", record.bytes, 0)
        _check_operands(record)
    else:
        return
    _check("device", record.device, 0, device_count - 1)


def _check_launch(launch: Launch) -> None:
    _check_operands(launch)
    _check("vector_ops", launch.work.vector_ops, 0)
    _check("macs", launch.work.macs, 0)
    if launch.work.cluster is not None:
        _check_cluster(launch.work.cluster)
    for product in launch.work.products:
        for field in ("m", "n", "k", "count", "taps"):
            _check(field, getattr(product, field), 1)
    if launch.matrix_units is not None:
        _check("matrix_units", launch.matrix_units, 1)
    if launch.clusters is not None:
        _check("clusters", launch.clusters, 1)


def _check_cluster(kernel: ClusterWork) -> None:
    _check("cluster.clusters", kernel.clusters, 1)
    _check("cluster.cores", kernel.cores, 1)
    _check("cluster.busy_cores", kernel.busy_cores, 0, kernel.clusters * kernel.cores)
    _check("cluster.local_bytes", kernel.local_bytes, 0)
    _check("cluster.shared_bytes", kernel.shared_bytes, 0)
    for name, counts in (("slowest", kernel.slowest), ("total", kernel.total)):
        for field, count in asdict(counts).items():
            _check(f"cluster.{name}.{field}", count, 0)


def _check_operands(command: Launch | Copy) -> None:
    for operand in command.operands:
        _check("an operand's bytes", operand.bytes, 0)


def _check(field: str, value: int, least: int, most: int = _LARGEST) -> None:
    if value < least:
        raise ValueError(f"{field} must be at least {least}, not {value}")
    if value > most:
        raise ValueError(f"{field} must be at most {most}, not {value}")
