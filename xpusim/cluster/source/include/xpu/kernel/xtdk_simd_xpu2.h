// Both generations have the same vector instructions here.
#pragma once
#pragma GCC system_header

#include "xpu/kernel/xtdk_simd.h"
