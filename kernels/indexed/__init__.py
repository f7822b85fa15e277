"""Kernels that combine rows, or single elements, at places that ids name."""

from xpusim.kernels.indexed.combining import Combination, combine_rows, sum_lookups
from xpusim.kernels.indexed.elements import element_numbers, take_elements

__all__ = ["Combination", "combine_rows", "element_numbers", "sum_lookups", "take_elements"]
