// The ways in which frameworks spell their calls: deduced types, braces, and vectors of several integer types.
#include <vector>

#include "xpu/xdnn.h"

namespace api = baidu::xpu::api;

int calls(api::Context* ctx, const float* x, float* y, const int16_t* w, int* ints, int64_t* longs) {
  const std::vector<uint64_t> offsets = {0, 2, 5};
  const std::vector<int> lengths = {2, 3};
  const api::VectorParam<int> lod = {ints, 3, nullptr};
  const api::VectorParam<int64_t> ids = {longs, 5, longs}, on_device = {nullptr, 4, longs};
  const api::Activation_t act = api::Activation_t::RELU;
  std::vector<float*> outputs = {y, y};
  int r = api::unbind(ctx, x, outputs, std::vector<int64_t>{2, 3}, 0);
  r |= api::meshgrid<float>(ctx, {x, x}, outputs, std::vector<std::vector<int>>{{2}, {3}});
  r |= api::sequence_last_pool(ctx, x, y, lod, 2, 4, 0);
  r |= api::sequence_max_pool<float, int>(ctx, x, y, {ints, 3, nullptr}, 2, 4, 0, nullptr);
  r |= api::sequence_softmax<float>(ctx, x, y, lengths, 0, {ints, 3, nullptr});
  r |= api::sequence_concat<float>(ctx, {y, y}, {lengths, lengths}, y, 1);
  r |= api::sequence_pad<float, int>(ctx, y, ints, y, 2, 3, 4, 0);
  r |= api::multi_embedding_fusion<float, float, int64_t>(ctx, {x, x}, y, {ids, ids}, lengths, 4, {1.0f, 1.0f}, {-1, -1});
  r |= api::fc_batched_vsl<float, float, float, int, int16_t>(ctx, x, x, y, lod, lod, {ints, 3, ints}, false, true, 1, true);
  r |= api::scatter_nd<float, int64_t>(ctx, nullptr, x, y, on_device, ids, {2, 2}, false);
  r |= api::gru_core<float, int16_t, float, int16_t>(ctx, x, nullptr, w, y, offsets, 4, nullptr, nullptr, x, nullptr, x,
                                                     act, act, false, true);
  r |= api::gru_core<float, int16_t, float, int16_t>(ctx, x, x, w, y, 1, 5, 4, nullptr, nullptr, x, nullptr, x);
  r |= api::lstm_inference(ctx, 3, 2, 4, 4, false, x, nullptr, nullptr, longs, x, nullptr, x, nullptr, x, x, y, y, y);
  return r | api::resnet50<float, int16_t, int16_t, float16>(ctx, x, {w}, y, 1, 3, 224, 224, {x}, {x}, outputs, {x},
                                                             {nullptr, nullptr, nullptr, nullptr}, true);
}
