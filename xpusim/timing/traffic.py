"""The bytes that a launch moves to and from each memory, and the time that they take."""

import math
from collections.abc import Iterable

from xpusim.schema.profile import Matrix, MemoryPool, Profile
from xpusim.schema.records import Access
from xpusim.schema.work import Product

_PARTIAL_SUM_BYTES = 4


class Traffic:
    """Starts as one pass over each operand; products then add their re-reads."""

    __slots__ = ("_multiplied", "_operands", "_profile", "moved", "operand_bytes", "scan_us", "time_us")

    def __init__(self, profile: Profile, operands: Iterable[Access], scanned: tuple[str, ...]) -> None:
        self._profile = profile
        self._operands: dict[str, tuple[Access, float]] = {}
        """By name, each with the time of one pass over it."""
        self._multiplied: set[str] = set()
        self.operand_bytes = 0
        self.moved = {"main": 0.0, "l3": 0.0}
        self.time_us = {"main": 0.0, "l3": 0.0}
        """Scans are left out, as they overlap nothing."""
        self.scan_us = 0.0
        for operand in operands:
            pool = profile.l3 if operand.memory == "l3" else profile.memory
            read_us = reading_us(pool, operand.bytes)
            reads, writes = operand.mode != "write", operand.mode != "read"
            pass_us = read_us * (reads + writes * pool.write_cost)
            size = operand.bytes * (reads + writes)
            self._operands[operand.name] = operand, pass_us
            self.operand_bytes += size
            self.time_us[operand.memory] += pass_us
            if operand.name in scanned:
                self.scan_us += read_us
                size += operand.bytes
            self.moved[operand.memory] += size

    def size(self, name: str) -> int:
        return self._operands[name][0].bytes if name in self._operands else 0

    def add_product(self, product: Product, units: int) -> None:
        """Adds the re-reads of the cheapest way to cut `product` into blocks that fit on chip."""
        if product.left not in self._operands or product.right not in self._operands:
            return
        matrix = self._profile.matrix
        (left, left_us), (right, right_us) = self._operands[product.left], self._operands[product.right]
        cost = matrix.thin_cost if is_thin(product) else matrix.deep_cost if is_deep(matrix, product) else 1.0
        left_cost = matrix.gather_cost if product.gathered else cost

        # Each of a batch's products has the whole buffer in its turn.
        room = matrix.buffer_bytes * units * max(product.count, 1)
        block_side = math.sqrt(matrix.accumulator_bytes * units / _PARTIAL_SUM_BYTES)
        keeping_right = max(1.0, right.bytes / room), 1.0
        keeping_left = 1.0, max(1.0, left.bytes / room)
        keeping_result = max(1.0, product.n / block_side), max(1.0, product.m / block_side)
        left_passes, right_passes = min(
            (keeping_right, keeping_left, keeping_result),
            key=lambda passes: passes[0] * left_us * left_cost + passes[1] * right_us * cost,
        )
        self._add_passes(product.left, left_passes, left_cost)
        self._add_passes(product.right, right_passes, cost)
        if product.result in self._operands:
            self._add_passes(product.result, 1.0, cost)

    def _add_passes(self, name: str, passes: float, cost: float) -> None:
        operand, pass_us = self._operands[name]
        # The pass that every operand starts with serves the first product that uses it.
        counted = name not in self._multiplied
        self._multiplied.add(name)
        self.moved[operand.memory] += operand.bytes * (passes - counted)
        self.time_us[operand.memory] += pass_us * (passes * cost - counted)


def is_thin(product: Product) -> bool:
    return not product.gathered and 1 in (product.m, product.n, product.k)


def is_deep(matrix: Matrix, product: Product) -> bool:
    return product.untransposed and product.k > matrix.deep_k


def reading_us(pool: MemoryPool, size: float) -> float:
    return size / (pool.bandwidth_gbs * pool.efficiency * 1e3)
