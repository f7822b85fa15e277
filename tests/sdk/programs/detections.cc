// Results that come back in host variables and vectors, with arguments of the types that Paddle-Lite passes.
#include <cstdio>
#include <vector>

#include "xpu/xdnn.h"

namespace api = baidu::xpu::api;

template <typename T>
void print(const std::vector<T>& values) {
  for (T value : values) printf("%g ", static_cast<double>(value));
  printf("\n");
}

int main() {
  const float host[] = {0, 0, 9, 9, 0, 0, 9, 8, 20, 20, 30, 30, /* scores */ 0.5f, 0.75f, 0.25f};
  api::Context* ctx = api::create_context();
  float* boxes = nullptr;
  int* index = nullptr;
  int code = xpu_malloc(reinterpret_cast<void**>(&boxes), sizeof host);
  code |= xpu_malloc(reinterpret_cast<void**>(&index), 3 * sizeof(int));
  code |= xpu_memcpy(boxes, host, sizeof host, XPU_HOST_TO_DEVICE);

  int kept = -1;
  code |= api::sorted_nms<float>(ctx, boxes, index, kept, 3, 0.5f);
  printf("%d\n", kept);

  std::vector<int> no_rois, places(40);
  std::vector<float> rows;
  std::vector<size_t> starts;
  for (float least : {0.1f, 0.9f}) {
    code |= api::multiclass_nms<float, int>(
        ctx, boxes, boxes + 12, no_rois, rows, places, starts, 1, 3, 1, 6, -1, least, -1, 0.5f, -1, true, 1.0f, true, false);
    print(rows), print(places), print(starts);
  }

  std::vector<float> ratios{1}, sizes{4}, no_sizes;
  code |= api::gen_prior_box<float>(
      ctx, boxes, {ratios.data(), 1, nullptr}, {sizes.data(), 1, nullptr}, {no_sizes.data(), 0, nullptr},
      1, 1, 8, 8, 0.5f, 8, 8, false, false);
  std::vector<float> prior(4);
  code |= xpu_memcpy(prior.data(), boxes, 4 * sizeof(float), XPU_DEVICE_TO_HOST);
  print(prior);

  code |= xpu_free(boxes) | xpu_free(index);
  api::destroy_context(ctx);
  return code != 0;
}
