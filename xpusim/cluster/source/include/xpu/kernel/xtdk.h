// The kernel language of xpusim, which is independent of the card's vendor.
#pragma once
#pragma GCC system_header

#ifndef __xpu__
#error "this header is for .xpu source: compile it with `xpusim cc`, and with -x xpu if the file has another suffix"
#endif

#define __global__ __attribute__((global))
#define __device__ __attribute__((device))
#define __host__ __attribute__((host))

// All memory is one address space here, so an annotation says which one a variable is in.
#define __shared__ __attribute__((shared, annotate("xpusim.shared")))
#define __group_shared__ __attribute__((shared, annotate("xpusim.group_shared")))
#define __local__
#define __simd__ __attribute__((aligned(64)))

#define __global_ptr__
#define __shared_ptr__
#define __group_shared_ptr__
#define _global_ptr_
#define _shared_ptr_
#define _group_shared_ptr_
