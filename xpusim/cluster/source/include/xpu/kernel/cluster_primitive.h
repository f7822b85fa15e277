// Casts of whole arrays, and pointers that know their DMAs.
#pragma once
#pragma GCC system_header

#include "xpu/kernel/cluster.h"
#include "xpu/kernel/cluster_partition.h"
#include "xpu/kernel/cluster_simd.h"

namespace xpusim_casts {

template <typename T>
struct is_half : std::integral_constant<bool, std::is_same<T, float16>::value || std::is_same<T, bfloat16>::value> {};

template <typename T>
struct has_vectors
    : std::integral_constant<bool, is_half<T>::value || std::is_same<T, float>::value || std::is_same<T, int>::value> {};

// The elements in one step: 32 if a type is half as wide, and 1 if no vector holds it.
template <typename X, typename Y>
using Block = std::integral_constant<int, !has_vectors<X>::value || !has_vectors<Y>::value ? 1
                                          : is_half<X>::value || is_half<Y>::value        ? 32
                                                                                          : 16>;

template <typename T>
using Vector = typename std::conditional<std::is_same<T, int>::value, int32x16_t, float32x16_t>::type;

template <typename V>
__device__ V convert(V same, V*) { return same; }
static inline __device__ float32x16_t convert(int32x16_t lanes, float32x16_t*) { return vfix2float(lanes); }
static inline __device__ int32x16_t convert(float32x16_t lanes, int32x16_t*) { return xpusim_truncate(lanes); }

}  // namespace xpusim_casts

// It casts whole blocks, so it writes past `n`. Widening runs backwards, so that it works in place.
#define XPUSIM_CAST(name, memory, fence)                                                        \
  namespace xpusim_casts {                                                                      \
  template <typename X, typename Y>                                                             \
  __device__ void block_##memory(const X* x, Y* y, std::integral_constant<int, 1>) {            \
    *y = static_cast<Y>(*x);                                                                    \
  }                                                                                             \
  template <typename X, typename Y>                                                             \
  __device__ void block_##memory(const X* x, Y* y, std::integral_constant<int, 16>) {           \
    Vector<X> lanes = (Vector<X>)vload_##memory##_int32x16(x);                                  \
    vstore_##memory##_int32x16(y, (int32x16_t)convert(lanes, (Vector<Y>*)nullptr));             \
  }                                                                                             \
  template <typename X, typename Y>                                                             \
  __device__ void block_##memory(const X* x, Y* y, std::integral_constant<int, 32>) {           \
    Vector<X> low, high;                                                                        \
    vload2_##memory(x, low, high);                                                              \
    vstore2_##memory(y, convert(low, (Vector<Y>*)nullptr), convert(high, (Vector<Y>*)nullptr)); \
  }                                                                                             \
  }                                                                                             \
  template <typename X, typename Y>                                                             \
  __device__ void name(const X* x, Y* y, int n) {                                               \
    constexpr int step = xpusim_casts::Block<X, Y>::value;                                      \
    bool is_done = std::is_same<X, Y>::value && static_cast<const void*>(x) == y;               \
    for (int done = 0; done < n && !is_done; done += step) {                                    \
      int start = sizeof(X) < sizeof(Y) ? rounddown(n - 1, step) - done : done;                 \
      xpusim_casts::block_##memory(x + start, y + start, xpusim_casts::Block<X, Y>());          \
    }                                                                                           \
    fence();                                                                                    \
  }

XPUSIM_CAST(primitive_cast, lm, mfence_lm)
XPUSIM_CAST(primitive_cast_sm, sm, mfence_sm)
XPUSIM_CAST(primitive_cast_gsm, gsm, mfence_lm_sm)

// Its DMAs count elements.
#define XPUSIM_POINTER(name, in, out)                                                                   \
  template <typename T>                                                                                 \
  struct name {                                                                                         \
    T* ptr;                                                                                             \
    __device__ name(T* start) : ptr(start) {}                                                           \
    __device__ void gm_load(const T* from, int count) const { in(from, ptr, count * sizeof(T)); }       \
    __device__ void gm_load_async(const T* from, int count) const { in##_ASYNC(from, ptr, count * sizeof(T)); } \
    __device__ void gm_store(T* to, int count) const { out(ptr, to, count * sizeof(T)); }               \
    __device__ void gm_store_async(T* to, int count) const { out##_ASYNC(ptr, to, count * sizeof(T)); } \
  };

XPUSIM_POINTER(LmPtr, GM2LM, LM2GM)
XPUSIM_POINTER(SmPtr, GM2SM, SM2GM)
XPUSIM_POINTER(GsmPtr, GM2GSM, GSM2GM)

// A `Pointer` that goes round `Count` buffers, which are `Distance` elements apart.
template <int Count, int Distance, typename Pointer>
struct xpusim_ring : Pointer {
  __device__ xpusim_ring(Pointer start) : Pointer(start), first(start.ptr) {}
  __device__ Pointer next() const {
    return Pointer(this->ptr == first + (Count - 1) * Distance ? first : this->ptr + Distance);
  }
  __device__ void toggle() { this->ptr = next().ptr; }

 private:
  decltype(Pointer::ptr) first;
};

template <int Distance, typename Pointer>
using DoublePtr = xpusim_ring<2, Distance, Pointer>;
template <int Distance, typename Pointer>
using TriplePtr = xpusim_ring<3, Distance, Pointer>;
