// Operators that are large enough for the kernels' thread pool, whose threads then load or compile them.
#include "xpu/xdnn.h"

namespace api = baidu::xpu::api;

int main() {
  api::Context ctx(api::kXPU2);
  api::ctx_guard guard(&ctx);
  const int count = 1 << 21;
  float* x = guard.alloc<float>(count);
  return api::constant(&ctx, x, count, 1.0f) || api::relu(&ctx, x, x, count);
}
