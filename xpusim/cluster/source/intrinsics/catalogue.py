"""Every intrinsic, by the header that declares it."""

from xpusim.cluster.source.intrinsics import atomics, control, vectors

BY_HEADER = {
    "xpu/xpusim/control.h": list(control.intrinsics()),
    "xpu/xpusim/atomics.h": list(atomics.for_all_generations()),
    "xpu/xpusim/shared_atomics.h": list(atomics.on_shared_memory()),
    "xpu/xpusim/vectors.h": list(vectors.intrinsics()),
}
BY_SYMBOL = {each.symbol: each for intrinsics in BY_HEADER.values() for each in intrinsics}
