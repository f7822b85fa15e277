// Finds where an image gets brighter from left to right, with a fused convolution and ReLU.
#include <cstdlib>

#include "xpu/xdnn.h"

namespace xdnn = baidu::xpu::api;

static void check(int code) {
  if (code != 0) std::exit(1);  // xpusim has said why.
}

static float* upload(xdnn::ctx_guard& guard, const std::vector<float>& values) {
  float* device = guard.alloc<float>(values.size());
  check(xpu_memcpy(device, values.data(), values.size() * sizeof(float), XPU_HOST_TO_DEVICE));
  return device;
}

static std::vector<float> rising_edges(xdnn::Context* ctx, const std::vector<float>& row) {
  xdnn::ctx_guard guard(ctx);
  std::vector<float> edges(row.size() - 1);
  const float* image = upload(guard, row);
  const float* filter = upload(guard, {-1, 1});
  float* output = guard.alloc<float>(edges.size());
  check(xdnn::conv2d_fusion<float, float, float, int16_t>(
      ctx, image, filter, output, /*n=*/1, /*c=*/1, /*h=*/1, /*w=*/row.size(), /*f=*/1, /*ksize=*/{1, 2},
      /*stride=*/{1, 1}, /*pad=*/{0, 0}, /*dilation=*/{1, 1}, /*group=*/1, nullptr, nullptr, nullptr, /*is_nchw=*/true,
      /*bias=*/nullptr, /*branch=*/nullptr, xdnn::Activation_t::RELU));
  check(xpu_memcpy(edges.data(), output, edges.size() * sizeof(float), XPU_DEVICE_TO_HOST));
  return edges;
}

int main() {
  xdnn::Context* ctx = xdnn::create_context();
  const std::vector<float> edges = rising_edges(ctx, {0, 0, 1, 1, 0, 0}), expected = {0, 1, 0, 0, 0};
  destroy_context(ctx);

  bool right = true;
  for (size_t i = 0; i < edges.size(); i++) {
    std::printf("%.2f%c", edges[i], i + 1 < edges.size() ? ' ' : '\n');
    right = right && std::fabs(edges[i] - expected[i]) < 1e-3f;
  }
  return right ? 0 : 1;
}
