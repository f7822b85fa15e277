// The same templates as in cluster_primitive.h.
#pragma once
#pragma GCC system_header

#include "xpu/kernel/cluster_primitive.h"
