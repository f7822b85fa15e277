// The host's side of depthwise.xpu, as a framework would call it.
#include "xpu/refactor/impl_public/wrapper_check.h"

namespace xpu2 {
using Kernel = void(const float* x, const float* weights, float* y, int height, int width, int channels);
__attribute__((global)) Kernel gpu_style, dma_per_element, tiled, vectorised, double_buffered;
}  // namespace xpu2

using baidu::xpu::api::Context;

int depthwise(Context* ctx, const float* x, const float* weights, float* y, int height, int width, int channels, int step) {
  WRAPPER_CHECK_CTX(ctx);
  WRAPPER_CHECK_SHAPE(ctx, nullptr, {height, width, channels});
  WRAPPER_ASSERT_EQ(ctx, channels % 16, 0);
  WRAPPER_ASSERT_GE(ctx, step, 0);
  WRAPPER_ASSERT_LE(ctx, step, 4);
  xpu2::Kernel* steps[] = {xpu2::gpu_style, xpu2::dma_per_element, xpu2::tiled, xpu2::vectorised, xpu2::double_buffered};
  steps[step]<<<ctx->ncluster(), 64, ctx->xpu_stream>>>(x, weights, y, height, width, channels);
  return baidu::xpu::api::SUCCESS;
}
