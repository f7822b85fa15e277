// atomicadd and its kin, which came with generation 3.
#pragma once
#pragma GCC system_header

#include "xpu/kernel/xtdk.h"

#if __xpu_subarch__ >= 3
#include "xpu/xpusim/shared_atomics.h"
#endif
