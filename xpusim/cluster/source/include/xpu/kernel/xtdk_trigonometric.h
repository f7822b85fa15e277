// Trigonometric functions.
#pragma once
#pragma GCC system_header

#include "xpu/kernel/xtdk.h"

XPUSIM_UNARY(sin)
XPUSIM_UNARY(cos)
XPUSIM_UNARY(tan)
XPUSIM_UNARY(tanh)
