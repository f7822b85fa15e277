"""The names of `xpusim.cluster`."""

from typing import Any

from xpusim.cluster.custom import CustomOperator, custom_operator
from xpusim.cluster.instruction import CompileError, device
from xpusim.cluster.kernels import Kernel, kernel
from xpusim.cluster.language import (
    GM2LM,
    GM2LM_ASYNC,
    GM2SM,
    GM2SM_ASYNC,
    LM2GM,
    LM2GM_ASYNC,
    SM2GM,
    SM2GM_ASYNC,
    GlobalPtr,
    atomicadd,
    atomicmax,
    atomicmin,
    atomicsub,
    cluster_id,
    cluster_num,
    core_id,
    core_num,
    local,
    mfence,
    mfence_lm,
    mfence_sm,
    partition,
    reinterpret_cast,
    roundup_div,
    shared,
    sizeof,
    sync_all,
    sync_cluster,
)
from xpusim.cluster.simd import PATTERNED, vload2_lm, vstore2_lm

__all__ = [
    "GM2LM",
    "GM2LM_ASYNC",
    "GM2SM",
    "GM2SM_ASYNC",
    "LM2GM",
    "LM2GM_ASYNC",
    "SM2GM",
    "SM2GM_ASYNC",
    "CompileError",
    "CustomOperator",
    "GlobalPtr",
    "Kernel",
    "atomicadd",
    "atomicmax",
    "atomicmin",
    "atomicsub",
    "cluster_id",
    "cluster_num",
    "core_id",
    "core_num",
    "custom_operator",
    "device",
    "kernel",
    "local",
    "mfence",
    "mfence_lm",
    "mfence_sm",
    "partition",
    "reinterpret_cast",
    "roundup_div",
    "shared",
    "sizeof",
    "sync_all",
    "sync_cluster",
    "vload2_lm",
    "vstore2_lm",
]
__all__ += sorted(PATTERNED)


def __getattr__(name: str) -> Any:
    if name not in PATTERNED:
        raise AttributeError(f"module 'xpusim.cluster' has no attribute {name!r}")
    return PATTERNED[name]


def __dir__() -> list[str]:
    return __all__
