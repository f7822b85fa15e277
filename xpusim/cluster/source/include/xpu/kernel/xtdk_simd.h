// The vector types and instructions.
#pragma once
#pragma GCC system_header

#include "xpu/kernel/xtdk.h"
#include "xpu/xpusim/vectors.h"

static inline __device__ float32x16_t __builtin_xpu2_vload_mask16_mr1(const void* pointer, int offset) {
  return vload_lm_float32x16(static_cast<const char*>(pointer) + offset);
}
