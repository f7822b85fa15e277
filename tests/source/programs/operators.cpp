// Wrappers of each shape that Python can call, and some that it cannot.
#include "xpu/refactor/impl_public/wrapper_check.h"

namespace xpu2 {
template <typename T>
__attribute__((global)) void scale(const T* x, T* y, float factor, int64_t n, int fault);
}

namespace baidu { namespace xpu { namespace api { namespace plugin {

template <typename T>
int scale(Context* ctx, const T* x, T* y, float factor, int64_t n, int fault) {
  WRAPPER_ASSERT_LT(ctx, n, 100000);
  if (ctx->dev().type() == kCPU) {
    for (int64_t i = 0; i < n; i++) y[i] = T(x[i] * factor);
    return SUCCESS;
  }
  xpu2::scale<T><<<ctx->ncluster(), 4, ctx->xpu_stream>>>(x, y, factor, n, fault);  // launch
  return SUCCESS;
}
template int scale(Context*, const float*, float*, float, int64_t, int);
template int scale(Context*, const int*, int*, float, int64_t, int);

// Scratch, a library call, and a kernel that reads the output back.
int doubled_relu(Context* ctx, const float* x, float* y, const std::vector<int64_t>& shape) {
  const int64_t n = vector_prod(shape);
  ctx_guard guard(ctx);
  float* scratch = guard.alloc_l3_or_gm<float>(n);
  WRAPPER_ASSERT_SUCCESS(ctx, relu(ctx, x, scratch, n));
  WRAPPER_ASSERT_SUCCESS(ctx, scale(ctx, scratch, y, 4, n, 0));
  return scale(ctx, y, y, 0.5f, n, 0);
}

int clears_its_input(Context* ctx, const float* x, float* y, int n) {
  return copy(ctx, x, y, n) || constant(ctx, const_cast<float*>(x), n, 0.0f);
}

template <typename TX, typename TY>
int convert(Context* ctx, const TX* x, TY* y, int n) { return cast<TX, TY>(ctx, x, y, n); }
template int convert(Context*, const float*, int*, int);
template int convert(Context*, const int*, float*, int);

enum class Mode { A, B, C };

int echo(const Context* ctx, double* seen, signed char small, unsigned large, double real, float16 half, bool flag,
         Mode mode, const std::vector<float>& list) {
  const double values[] = {double(small), double(large), real, half, double(flag), double(mode), list.back(),
                           double(uint32_t(int64_t(ctx->xpu_stream))), double(ctx->dev().type()), double(ctx->dev().id()),
                           double(ctx->ncluster()), double(ctx->_l3_mgr.get_size()), double(ctx->_gm_mgr.get_size()),
                           double(ctx->batch_split_type)};
  std::copy(std::begin(values), std::end(values), seen);
  return int(list.size());
}

int takes_text(Context*, const std::string&) { return SUCCESS; }

}}}}

extern "C" int halve(baidu::xpu::api::Context* ctx, const float* x, float* y, int64_t n) {
  return baidu::xpu::api::plugin::scale(ctx, x, y, 0.5f, n, 0);
}
