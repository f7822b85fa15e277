// A kernel's printf, with the second layer.
#pragma once
#pragma GCC system_header

#include "xpu/kernel/cluster.h"
#include "xpu/kernel/xtdk_io.h"
