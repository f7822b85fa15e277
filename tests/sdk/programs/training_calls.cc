// Calls spelled as frameworks spell them: deduced types, braces, and functions passed as values. It is only compiled.
#include <functional>

#include "xpu/xdnn.h"

using namespace baidu::xpu::api;
using Dims = std::vector<int64_t>;

template <typename T>
void activations(Context* ctx, const T* x, T* y, bool* flags) {
  std::function<int(Context*, const T*, T*, int, float, float, const float*, float*)> two = softplus<T>;
  std::function<int(Context*, const T*, T*, int, float, const float*, float*)> one = mish<T>;
  std::function<int(Context*, const T*, const T*, const T*, T*, int)> gradient = exp_grad<T>;
  elu(ctx, x, y, 4, 1.0f);
  softplus(ctx, x, y, 4, 1.0f, 20.0f);
  prelu(ctx, x, x, y, 1, 2, 2);
  prelu(ctx, x, x, y, std::vector<int>{2, 2}, std::vector<int>{1, 2});
  baidu::xpu::api::round<T>(ctx, x, y, 4, 0);
  baidu::xpu::api::isnan<T>(ctx, x, flags, 4);
  where<T>(ctx, flags, x, x, y, Dims{4}, Dims{4});
  clamp_grad(ctx, x, x, y, 4, static_cast<T>(0.0f), static_cast<T>(1.0f));
  check_finite_unscale(ctx, x, y, 4, 0.5f, flags);
  dropout(ctx, x, y, y, -1, 4, true, 0.5f);
  random<T>(ctx, y, 4, static_cast<T>(0.0f), static_cast<T>(1.0f), 7);
  sum(ctx, std::vector<const T*>{x, x}, y, 4);
}

template <typename T>
void optimisers(Context* ctx, const T* x, T* y, const float* in, float* out, const int* label) {
  const int64_t rows[] = {0};
  sparse_sgd<T, int64_t>(ctx, x, x, in, VectorParam<int64_t>{rows, 1, nullptr}, y, 4, 1);
  momentum(ctx, x, x, x, y, y, 4, in, true, 0.9f, 0.0f);
  adamw(ctx, x, in, in, x, in, in, in, out, out, y, 0.9f, 0.99f, 1e-8f, 0.01f, 4);
  adamw<T, float, float>(ctx, 0.9f, 0.99f, 1e-8f, 0.01f, 1.0f, nullptr, 0.9f, in, 0.0f, in, out, in, out, in, in, x, y,
                         nullptr, nullptr, 4);
  hard_cross_entropy<T, int>(ctx, x, label, y, nullptr, 2, 2, -100);
  square_reduce_sum<T>(ctx, x, out, 4, false);
}

void call_each(Context* ctx, float* x, float16* half, int8_t* bytes, int* label) {
  activations<float>(ctx, x, x, nullptr);
  activations<float16>(ctx, half, half, nullptr);
  optimisers<float>(ctx, x, x, x, x, label);
  optimisers<float16>(ctx, half, half, x, x, label);
  const std::vector<float*> list{x};
  multi_tensor_adam(ctx, list, list, list, list, Dims{4}, 0.1f, 0.9f, 0.99f, 1e-8f, 0, 2, 1, 0.0f, 0.9f, 0.99f);
  add_activation_fusion<int8_t>(ctx, bytes, bytes, bytes, 4, x, x, x, {Activation_t::LINEAR, 0.000000});
  mul_activation_fusion<int8_t>(ctx, bytes, bytes, bytes, Dims{4}, Dims{4}, x, x, x, {Activation_t::LINEAR, 0.000000});
  paddle_embedding(ctx, x, label, x, 2, 2, 1, -1, 0);
  one_hot<int>(ctx, label, x, 2, 2, 1.0, 0.0);
  linspace<int>(ctx, label, 0, 3, 4);
}
