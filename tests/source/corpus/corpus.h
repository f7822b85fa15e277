// Each kernel here makes one mistake for each value of `which`, and none when `bug` is false.
//
// A comment such as "bug 3: error race" marks the line where that finding must be, and "bug 3: caller" a line that it
// must name as a caller. "bug 3 on xpu2" holds only in that build, and "twin 3" is about the run without the mistake.
// Marks on a line of their own are for the next line of code. They belong to the kernel whose launcher comes next.
#pragma once

#include "xpu/kernel/cluster.h"
#include "xpu/kernel/cluster_partition.h"
#include "xpu/kernel/cluster_primitive.h"
#include "xpu/kernel/xtdk_atomic_sm_xpu3.h"

template <typename T>
T next_argument(const long*& words) { return (T)*words++; }

// Clang works out arguments from left to right.
template <typename... Parameters>
int launch(void (*kernel)(Parameters...), int clusters, int cores, const long* words) {
  return kernel<<<clusters, cores>>>(next_argument<Parameters>(words)...);
}

#define LAUNCHER(kernel) \
  extern "C" int launch_##kernel(int clusters, int cores, const long* words) { return launch(kernel, clusters, cores, words); }

static __device__ void barrier_unless(bool bug) {
  if (!bug) sync_all();
}

static __device__ void fence_unless(bool bug) {
  if (!bug) mfence();
}
