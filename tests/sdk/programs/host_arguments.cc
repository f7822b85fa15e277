// Arguments spelled as frameworks spell them. Each result is printed as its name and its values.
#include "check.h"
#include "probes.h"

namespace api = baidu::xpu::api;
namespace xfa = baidu::xpu::xfa;

template <typename T>
T* up(std::initializer_list<T> values) {
  void* device = nullptr;
  OK(xpu_malloc(&device, values.size() * sizeof(T)));
  OK(xpu_memcpy(device, values.begin(), values.size() * sizeof(T), XPU_HOST_TO_DEVICE));
  return static_cast<T*>(device);
}

template <typename T>
void show(const char* name, int code, const T* device, size_t count) {
  OK(code);
  std::vector<T> values(count);
  OK(xpu_memcpy(values.data(), device, count * sizeof(T), XPU_DEVICE_TO_HOST));
  printf("%s", name);
  for (T value : values) printf(" %.17g", double(value));
  printf("\n");
}

static void library(api::Context* ctx, float* y, double* doubles) {
  const float* x = up<float>({1, -2, 0, 4, 5, 6});
  int64_t rows[] = {2, 2}, *points = up<int64_t>({0, 0, 0, 0, 0, 0, 0, 0, 0, 0});
  int shape[] = {3, 2}, lod[] = {0, 1, 3}, *ids = up<int>({0, 1});
  int64_t wide_shape[] = {3, 2};
  OK(api::copy(ctx, x, y, 6));
  show("scatter", api::scatter(ctx, x, y, api::VectorParam<int64_t>{rows, 2, up<int64_t>({2, 2})}, 3, 2, false), y, 6);
  CHECK(api::scatter(ctx, x, y, api::VectorParam<int>{ids, 2, nullptr}, 3, 2, false) == api::INVALID_PARAM);
  show("gather_nd", api::gather_nd<float, int>(ctx, x, ids, y, {shape, 2, nullptr}, {1, 2}), y, 1);
  api::VectorParam<int64_t> wide{wide_shape, 2, up<int64_t>({3, 2})};
  show("gather_nd_rows", api::gather_nd(ctx, x, ids, y, wide, std::vector<int>{2, 1}), y, 4);
  show("set_value", api::set_value<float>(ctx, x, x, y, {3, 2}, {2}, {-1}, {0}, {-1}, {0}), y, 6);
  show("sequence_pad", api::sequence_pad<float, int>(ctx, x, y, {lod, 3, nullptr}, 2, 2, 2, 9), y, 8);
  show("pad2d", api::pad2d<float>(ctx, x, y, 1, 1, 3, 2, {2, 0, 0, 1}, std::string("reflect").c_str()), y, 15);
  show("gelu", api::gelu(ctx, x, y, 6, NULL), y, 6);
  show("gelu_false", api::gelu(ctx, x, y, 6, false), y, 6);
  show("gelu_true", api::gelu<float>(ctx, x, y, 6, true), y, 6);
  show("gelu_grad", api::gelu_grad(ctx, x, x, y, 6, true), y, 6);
  const bool* mask = up<bool>({true, false, false, true, true, false});
  show("masked_select", api::masked_select(ctx, x, mask, y, {6}, {6}, 3), y, 3);
  show("nonzero_compute", api::nonzero_compute(ctx, x, points, {3, 2}, 5), points, 10);
  show("embedding", api::embedding(ctx, x, ids, y, 1, 2, 2, -1, 0), y, 4);
  show("embedding_grad", api::embedding_grad(ctx, x, ids, y, 2, 2, 2, -1, 1), y, 4);
  CHECK(api::embedding(ctx, x, ids, y, 1, 2, 2, -1) == api::INVALID_PARAM);
  show("split", api::split<float>(ctx, x, {nullptr, y}, {3, 2}, {1, 1}, 1), y, 3);
  show("constant", api::constant(ctx, doubles, 2, 0.1), doubles, 2);
  show("cast", api::cast(ctx, doubles, y, 2), y, 2);
  const api::Activation_t relu = api::Activation_t::RELU, sigmoid = api::Activation_t::SIGMOID;
  const int code = api::squeeze_excitation_block<float, float, float>(
      ctx, x, x, x, y, 1, 2, 3, 1, 2, nullptr, nullptr, x + 4, x, x, relu, sigmoid, {api::Activation_t::LEAKY_RELU, 0.25});
  show("squeeze_excitation_block", code, y, 6);
}

static void probes(api::Context* ctx, float* y, double* doubles) {
  int64_t first[] = {1}, second[] = {2, 3};
  std::vector<api::VectorParam<int64_t>> ids = {{first, 1, nullptr}, {second, 2, up<int64_t>({2, 3})}};
  const std::vector<int> lengths = {4, 5};
  show("host_data", xfa::host_data(ctx, doubles, ids, {lengths, lengths}, {0.5f}, ~0ull, 0.1, &ids), doubles, 11);

  int lod[] = {0, 4}, both[] = {0, 1, 0, 2};
  api::DifSeqAttnParam cross({both, 4, nullptr}, 2, 8);
  api::QKVAttnParam own({lod, 2, nullptr}, 2, 8, api::Activation_t::GELU, -1, true, -1, 16, false, false, 0, {},
                        AttnMacMaxPtrType_t::ATTN_PER_BATCH, -1, {}, 0.25f);
  own.quant_type_.assign(1, api::QuantType::NOT_QUANT);
  own.relative_pos.push_back(up<float>({7}));
  own.ptq_max_value = std::vector<float>{1.5f};
  show("with_lod", xfa::structs(ctx, doubles, own, cross), doubles, 16);
  show("with_mask", xfa::structs(ctx, doubles, api::QKVAttnParam(3, 16, 2, 8, lengths), cross), doubles, 13);

  int narrow = -1;
  int64_t wide = -1;
  OK(xfa::positives(ctx, up<float>({1, -1, 2}), y, narrow, 3) || xfa::positives(ctx, y, y + 8, wide, 1));
  CHECK(narrow == 2 && wide == 1);
}

extern "C" void run() {
  api::Context* ctx = api::create_context();
  void *floats, *doubles;
  OK(xpu_malloc(&floats, 256) || xpu_malloc(&doubles, 256));
  library(ctx, static_cast<float*>(floats), static_cast<double*>(doubles));
  probes(ctx, static_cast<float*>(floats), static_cast<double*>(doubles));
  fflush(stdout);
}
