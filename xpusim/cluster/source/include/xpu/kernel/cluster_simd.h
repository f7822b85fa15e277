// Loads and stores of 32 elements as two vectors.
#pragma once
#pragma GCC system_header

#include "xpu/kernel/cluster.h"

template <typename T, typename Vector = typename std::conditional<std::is_integral<T>::value, int32x16_t, float32x16_t>::type>
static inline __device__ Vector vzero() {
  return (Vector)vset_zero();
}

#define XPUSIM_PAIR_OF_WORDS(memory, Element, type)                                                             \
  static inline __device__ void vload2_##memory##_mz(const Element* from, type##_t& low, type##_t& high, int mask = -1) { \
    low = vload_##memory##_##type##_mz(from, mask);                                                             \
    high = vload_##memory##_##type##_mz(from + 16, mask >> 16);                                                 \
  }                                                                                                             \
  static inline __device__ void vload2_##memory(const Element* from, type##_t& low, type##_t& high) {           \
    vload2_##memory##_mz(from, low, high);                                                                      \
  }                                                                                                             \
  static inline __device__ void vstore2_##memory(Element* to, type##_t low, type##_t high) {                    \
    vstore_##memory##_##type(to, low);                                                                          \
    vstore_##memory##_##type(to + 16, high);                                                                    \
  }

#define XPUSIM_PAIR_OF_HALVES(memory, Half)                                                                     \
  static inline __device__ void vload2_##memory##_mz(const Half* from, float32x16_t& low, float32x16_t& high,   \
                                                     int mask = -1) {                                           \
    Half##x32_t both = vload_##memory##_##Half##x32_mz(from, mask);                                             \
    low = xpusim_widen_l(both);                                                                                 \
    high = xpusim_widen_h(both);                                                                                \
  }                                                                                                             \
  static inline __device__ void vload2_##memory(const Half* from, float32x16_t& low, float32x16_t& high) {      \
    vload2_##memory##_mz(from, low, high);                                                                      \
  }                                                                                                             \
  static inline __device__ void vstore2_##memory(Half* to, float32x16_t low, float32x16_t high) {               \
    vstore_##memory##_##Half##x32(to, xpusim_narrow_##Half(low, high));                                         \
  }

#define XPUSIM_PAIRS(memory)                        \
  XPUSIM_PAIR_OF_WORDS(memory, float, float32x16)   \
  XPUSIM_PAIR_OF_WORDS(memory, int, int32x16)       \
  XPUSIM_PAIR_OF_HALVES(memory, float16)            \
  XPUSIM_PAIR_OF_HALVES(memory, bfloat16)

XPUSIM_PAIRS(lm)
XPUSIM_PAIRS(sm)
XPUSIM_PAIRS(gsm)
