// Ways in which frameworks hold the library's functions.
#include "xpu/xdnn.h"

namespace xdnn = baidu::xpu::api;

static_assert(xdnn::is_int8<signed char>() && !xdnn::is_int8<float>(), "is_int8");

template <typename Function>
int apply(Function function, xdnn::Context* ctx, float* x) {
  return function(ctx, x, x, 4);
}

int main() {
  std::shared_ptr<xdnn::Context> ctx(xdnn::create_context(), xdnn::destroy_context);
  xdnn::ctx_guard guard(ctx.get());
  float *x = guard.alloc<float>(4), *bias = guard.alloc<float>(4);
  const float16* scale = guard.alloc<float16>(4);
  std::printf("%d", xdnn::constant(ctx.get(), x, 5, 1));  // overrun
  std::printf(" %d", xdnn::constant(ctx.get(), x, 4, 1) + apply(xdnn::abs<float>, ctx.get(), x));
  std::printf(" %d\n", xdnn::layer_norm(ctx.get(), x, x, 1, 4, 1e-5f, scale, bias, nullptr, nullptr));
}
