"""Refuses records from a file that have the right types but values that no run produces."""

from xpusim.schema.records import Allocate, Copy, Launch, Record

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
    for product in launch.work.products:
        for field in ("m", "n", "k", "count", "taps"):
            _check(field, getattr(product, field), 1)
    if launch.matrix_units is not None:
        _check("matrix_units", launch.matrix_units, 1)
    if launch.clusters is not None:
        _check("clusters", launch.clusters, 1)


def _check_operands(command: Launch | Copy) -> None:
    for operand in command.operands:
        _check("an operand's bytes", operand.bytes, 0)


def _check(field: str, value: int, least: int, most: int = _LARGEST) -> None:
    if value < least:
        raise ValueError(f"{field} must be at least {least}, not {value}")
    if value > most:
        raise ValueError(f"{field} must be at most {most}, not {value}")
