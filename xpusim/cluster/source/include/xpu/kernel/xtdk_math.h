// Scalar mathematics, and `half`.
#pragma once
#pragma GCC system_header

#include "xpu/kernel/xtdk.h"
#include "xpu/xpusim/halves.h"

// Any other type converts to int, as on the card.
static inline __device__ int min(int a, int b) { return b < a ? b : a; }
static inline __device__ int max(int a, int b) { return b > a ? b : a; }

#define XPUSIM_UNARY(name) \
  static inline __device__ float name(float x) { return __builtin_##name##f(x); }
#define XPUSIM_BINARY(name) \
  static inline __device__ float name(float x, float y) { return __builtin_##name##f(x, y); }

XPUSIM_UNARY(sqrt)
XPUSIM_UNARY(exp)
XPUSIM_UNARY(log)
XPUSIM_UNARY(fabs)
XPUSIM_UNARY(floor)
XPUSIM_UNARY(ceil)
XPUSIM_UNARY(rint)
XPUSIM_BINARY(fmin)
XPUSIM_BINARY(fmax)
XPUSIM_BINARY(pow)
static inline __device__ float rsqrt(float x) { return 1 / sqrt(x); }
static inline __device__ float fast_erf(float x) { return __builtin_erff(x); }

#define XPUSIM_ROUNDING(name, result)                                          \
  template <typename N, typename Step>                                         \
  constexpr XPUSIM_ON_BOTH_SIDES auto name(N n, Step step)->decltype(n + step) { \
    return result;                                                             \
  }

XPUSIM_ROUNDING(rounddown_div, n / step)
XPUSIM_ROUNDING(roundup_div, (n + step - 1) / step)
XPUSIM_ROUNDING(rounddown, n / step * step)
XPUSIM_ROUNDING(roundup, (n + step - 1) / step * step)

#define XPUSIM_ROUNDING_TO(name, step)                                 \
  template <typename N>                                                \
  constexpr XPUSIM_ON_BOTH_SIDES auto name##step(N n)->decltype(n + 0) { \
    return name(n, step);                                              \
  }
#define XPUSIM_ROUNDINGS_TO(step)                                            \
  XPUSIM_ROUNDING_TO(rounddown_div, step) XPUSIM_ROUNDING_TO(roundup_div, step) \
  XPUSIM_ROUNDING_TO(rounddown, step) XPUSIM_ROUNDING_TO(roundup, step)

XPUSIM_ROUNDINGS_TO(2)
XPUSIM_ROUNDINGS_TO(4)
XPUSIM_ROUNDINGS_TO(8)
XPUSIM_ROUNDINGS_TO(16)
XPUSIM_ROUNDINGS_TO(32)
XPUSIM_ROUNDINGS_TO(64)
XPUSIM_ROUNDINGS_TO(128)
XPUSIM_ROUNDINGS_TO(256)

XPUSIM_HALF_TYPE(half, Ieee, )

static XPUSIM_ON_BOTH_SIDES float __half2float(half value) { return value; }
static XPUSIM_ON_BOTH_SIDES half __float2half(float value) { return value; }
static XPUSIM_ON_BOTH_SIDES half __float2half_rn(float value) { return value; }
static inline __device__ half hexp(half x) { return exp(float(x)); }
