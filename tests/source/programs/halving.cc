// Prints what `halve` of operators.cpp makes of 0 to 99.
#include <cstdio>
#include <numeric>

#include "xpu/xdnn.h"

namespace api = baidu::xpu::api;

extern "C" int halve(api::Context* ctx, const float* x, float* y, int64_t n);

int main() {
  float values[100];
  std::iota(values, values + 100, 0.0f);
  api::Context ctx(api::kXPU2);
  api::ctx_guard guard(&ctx);
  float* x = guard.alloc<float>(100);
  if (do_host2device(&ctx, values, x, sizeof values) || halve(&ctx, x, x, 100)) return 3;
  if (do_device2host(&ctx, x, values, sizeof values)) return 4;
  for (float value : values) std::printf("%g\n", value);
}
