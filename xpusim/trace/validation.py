"""Refuses records from a file that have the right types but values that no run produces."""

from xpusim.schema.records import Allocate, Copy, Launch, Record

# Above any count of bytes or operations, and small enough that every estimate stays a finite float.
_LARGEST = 2**96


def check_record(record: Record, device_count: int) -> None:
    """Raises a ValueError that names the field."""
    if not isinstance(record, Launch | Copy | Allocate):
        return
    _check("device", record.device, 0, device_count - 1)
    if isinstance(record, Launch):
        _check_launch(record)
    else:
        _check("bytes", record.bytes, 0)
    if isinstance(record, Allocate):
        _check("reserved", record.reserved, record.bytes)
    else:
        for operand in record.operands:
            _check("an operand's bytes", operand.bytes, 0)


def _check_launch(launch: Launch) -> None:
    _check("vector_ops", launch.work.vector_ops, 0)
    for product in launch.work.products:
        for field in ("m", "n", "k", "count", "taps"):
            _check(field, getattr(product, field), 1)
    if launch.matrix_units is not None:
        _check("matrix_units", launch.matrix_units, 1)
    if launch.clusters is not None:
        _check("clusters", launch.clusters, 1)


def _check(field: str, value: int, least: int, most: int = _LARGEST) -> None:
    if value < least:
        raise ValueError(f"{field} must be at least {least}, not {value}")
    if value > most:
        raise ValueError(f"{field} must be at most {most}, not {value}")
