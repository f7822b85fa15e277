// Declares the first generation's products itself, as programs for the K200 do.
#include "check.h"
#include "xpu/xdnn.h"

namespace baidu {
namespace xpu {
namespace api {
int fc_int8(Context*, bool, bool, int, int, int, const int8_t*, float, const int8_t*, float, int8_t*, float);
int fc_int16(Context*, bool, bool, int, int, int, const int16_t*, float, const int16_t*, float, int16_t*, float,
             Activation_t);
int fc_int16(Context*, bool, bool, int, int, int, float, const float*, const float*, float, float*, const float*,
             Activation_t);
int fc_int16(Context*, bool, bool, int, int, int, float, const float16*, const int16_t*, float, float, float16*,
             const float*, Activation_t);
}  // namespace api
}  // namespace xpu
}  // namespace baidu

namespace api = baidu::xpu::api;

template <typename T>
T* upload(api::ctx_guard& guard, std::vector<T> values) {
  T* pointer = guard.alloc<T>(values.size());
  OK(xpu_memcpy(pointer, values.data(), values.size() * sizeof(T), XPU_HOST_TO_DEVICE));
  return pointer;
}

template <typename T>
void print(api::Context* ctx, const T* c) {
  T values[2];
  OK(xpu_wait(ctx->xpu_stream) || xpu_memcpy(values, c, sizeof values, XPU_DEVICE_TO_HOST));
  std::printf("%.1f %.1f\n", float(values[0]), float(values[1]));
}

// Each multiplies [1 2 3] by the transpose of [[4 5 6] [-1 0 -1]], which gives [32 -4].
int main() {
  api::Context ctx(api::kXPU2);
  XPUStream stream;
  OK(xpu_stream_create(&stream));
  ctx.set_stream(stream, true);
  api::ctx_guard guard(&ctx);
  const api::Activation_t leaky(api::Activation_t::LEAKY_RELU, 0.25f);

  int8_t *a8 = upload<int8_t>(guard, {1, 2, 3}), *b8 = upload<int8_t>(guard, {4, 5, 6, -1, 0, -1});
  int8_t* c8 = guard.alloc<int8_t>(2);
  OK(api::fc_int8(&ctx, false, true, 1, 2, 3, a8, 127, b8, 254, c8, 508));
  print(&ctx, c8);

  int16_t *a16 = upload<int16_t>(guard, {1, 2, 3}), *b16 = upload<int16_t>(guard, {4, 5, 6, -1, 0, -1});
  int16_t* c16 = guard.alloc<int16_t>(2);
  OK(api::fc_int16(&ctx, false, true, 1, 2, 3, a16, 32767, b16, 32767, c16, 32767, leaky));
  print(&ctx, c16);

  float *a = upload<float>(guard, {1, 2, 3}), *b = upload<float>(guard, {4, 5, 6, -1, 0, -1});
  float *c = upload<float>(guard, {10, 2}), *bias = upload<float>(guard, {100, -1});
  OK(api::fc_int16(&ctx, false, true, 1, 2, 3, 2, a, b, 0.5f, c, bias, leaky));
  print(&ctx, c);

  float16 *half_a = upload<float16>(guard, {1, 2, 3}), *half_c = upload<float16>(guard, {10, 2});
  OK(api::fc_int16(&ctx, false, true, 1, 2, 3, 3, half_a, b16, 32767, 2, half_c, nullptr, leaky));
  print(&ctx, half_c);

  CHECK(api::fc_int8(nullptr, false, true, 1, 2, 3, a8, 1, b8, 1, c8, 1) == api::INVALID_PARAM);
}
