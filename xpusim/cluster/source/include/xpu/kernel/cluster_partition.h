// Dealing out work.
#pragma once
#pragma GCC system_header

#include "xpu/kernel/cluster.h"

// A thread's range when `length` elements are dealt out evenly in blocks of `align`. It may be empty.
template <typename Index>
static inline __device__ void partition(int thread, int threads, Index length, int align, Index* start, Index* end) {
  Index blocks = roundup_div(length, align), each = blocks / threads, left_over = blocks % threads;
  Index first = (thread * each + min<Index>(thread, left_over)) * align;
  *start = min<Index>(first, length);
  *end = min<Index>(first + (each + (Index(thread) < left_over)) * align, length);
}

// A thread's share, rounded up to `align`, but no more than `most`.
static inline __device__ int get_1d_buflen(long long length, int threads, int most, int align) {
  return min<long long>(roundup(roundup_div(length, threads), align), most);
}
