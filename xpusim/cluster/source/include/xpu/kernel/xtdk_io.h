// A kernel's printf.
#pragma once
#pragma GCC system_header

#include "xpu/kernel/xtdk.h"

extern "C" __device__ int printf(const char* format, ...) __asm__("__xpusim_printf")
    __attribute__((format(printf, 1, 2)));
