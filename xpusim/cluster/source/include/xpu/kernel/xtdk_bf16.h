// `bfloat16_t`.
#pragma once
#pragma GCC system_header

#include "xpu/kernel/xtdk.h"

XPUSIM_HALF_TYPE(bfloat16_t, Brain, )

static XPUSIM_ON_BOTH_SIDES float __bfloat162float(bfloat16_t value) { return value; }
static XPUSIM_ON_BOTH_SIDES bfloat16_t __float2bfloat16(float value) { return value; }
static XPUSIM_ON_BOTH_SIDES bfloat16_t __float2bfloat16_rn(float value) { return value; }
