// Launches a kernel of another file, from the vendor's namespace as plugins do.
#include "xpu/refactor/impl_public/wrapper_check.h"

namespace xpu3 {
template <typename T>
__attribute__((global)) void scale(T* x, T by, int64_t n);
}

namespace baidu { namespace xpu { namespace api { namespace plugin {
int scale(Context* ctx, int64_t n) {
  WRAPPER_ASSERT_LT(ctx, n, sizeof n)
  int code = xpu3::scale<float><<<3, 64, ctx->xpu_stream>>>(nullptr, 0.5f, n);  // wrapped
  KERNEL_ASSERT_SUCCESS(ctx, code);
  return SUCCESS;
}
}}}}

extern "C" __attribute__((visibility("default"))) int wrapped(void* stream) {
  baidu::xpu::api::Context ctx(baidu::xpu::api::kXPU2);
  ctx.xpu_stream = stream;
  return baidu::xpu::api::plugin::scale(&ctx, 7);
}
