// The second layer's types. They have the names of those in xdnn.h, so a file cannot include both.
#pragma once
#pragma GCC system_header

#include "xpu/kernel/xtdk.h"
#include "xpu/kernel/xtdk_bf16.h"

// A short gives the bits. Any other number gives the value.
#define XPUSIM_FROM_BITS(name)                                                                         \
  template <typename Bits, typename std::enable_if<std::is_same<Bits, short>::value, int>::type = 0> \
  XPUSIM_ON_BOTH_SIDES name(Bits bits) : val(bits) {}

XPUSIM_HALF_TYPE(float16, Ieee, XPUSIM_FROM_BITS(float16))
XPUSIM_HALF_TYPE(bfloat16, Brain, XPUSIM_FROM_BITS(bfloat16))

// Two four-bit integers.
struct int4_t {
  signed char val;
};

template <typename T>
static inline __device__ T min(T a, T b) {
  return b < a ? b : a;
}

template <typename T>
static inline __device__ T max(T a, T b) {
  return b > a ? b : a;
}
