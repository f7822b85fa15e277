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

// A kernel's symbol has `long long` for int64_t. If libc's header came first, its `long` stays.
#if !defined(_BITS_STDINT_INTN_H) && !defined(_BITS_STDINT_UINTN_H)
#define _BITS_STDINT_INTN_H
#define _BITS_STDINT_UINTN_H
#include <bits/types.h>
typedef signed char int8_t;
typedef short int16_t;
typedef int int32_t;
typedef long long int64_t;
typedef unsigned char uint8_t;
typedef unsigned short uint16_t;
typedef unsigned uint32_t;
typedef unsigned long long uint64_t;
#endif

#include <stddef.h>
#include <stdint.h>

#include <type_traits>

namespace xpu_std {
using namespace std;
}

#include "xpu/xpusim/atomics.h"
#include "xpu/xpusim/control.h"

// The rest of the first layer, which kernels often use with this header alone.
#include "xpu/kernel/xtdk_atomic_sm_xpu3.h"
#include "xpu/kernel/xtdk_io.h"
#include "xpu/kernel/xtdk_math.h"
#include "xpu/kernel/xtdk_simd.h"
#include "xpu/xpusim/assembly.h"
