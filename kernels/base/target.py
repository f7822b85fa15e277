"""Which instruction set the kernels are shaped for."""

import functools
import os

from xpusim.kernels.base.numba_internals import cpu_features

INSTRUCTION_SETS = ("avx512", "avx2", "portable")


@functools.cache
def instruction_set() -> str:
    """The widest set that Numba generates code for, unless XPUSIM_ISA names one. Any choice runs on any CPU."""
    if chosen := os.environ.get("XPUSIM_ISA"):
        if chosen not in INSTRUCTION_SETS:
            raise ValueError(f"XPUSIM_ISA is {chosen!r}; it must be one of {', '.join(INSTRUCTION_SETS)}")
        return chosen
    present = cpu_features()
    if {"+avx512f", "+avx512bw"} <= present:
        return "avx512"
    return "avx2" if {"+avx2", "+fma"} <= present else "portable"
