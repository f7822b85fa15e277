// Two steps that each upload a table with to_xpu and read it. Arguments: the workspace, and the second step's stream.
#include <string>
#include <vector>

#include "check.h"
#include "xpu/xdnn.h"

namespace api = baidu::xpu::api;

int main(int, char** arguments) {
  const std::string workspace = arguments[1], order = arguments[2];
  api::Context* ctx = api::create_context();
  void *pool = nullptr, *out = nullptr;
  XPUStream streams[2];
  OK(xpu_malloc(&pool, 4096) || xpu_malloc(&out, 32));
  OK(xpu_stream_create(&streams[0]) || xpu_stream_create(&streams[1]));
  if (workspace == "l3") OK(api::set_workspace_l3_size(ctx, 4096));
  if (workspace == "global") OK(ctx->_gm_mgr.set(pool, 4096));

  for (int step = 0; step < 2; step++) {
    ctx->xpu_stream = streams[order == "same" ? 0 : step];
    if (order == "waited") OK(xpu_wait(streams[0]));
    api::ctx_guard guard(ctx);
    const std::vector<float> values(4, float(step + 1));
    const api::VectorParam<float> table{values.data(), 4, nullptr};
    OK(api::relu(ctx, table.to_xpu(guard).xpu, static_cast<float*>(out) + 4 * step, 4));
  }

  std::vector<float> got(8);
  OK(xpu_wait(streams[0]) || xpu_wait(streams[1]) || xpu_memcpy(got.data(), out, 32, XPU_DEVICE_TO_HOST));
  CHECK(got == std::vector<float>({1, 1, 1, 1, 2, 2, 2, 2}));
  api::destroy_context(ctx);
  OK(xpu_stream_destroy(streams[0]) || xpu_stream_destroy(streams[1]) || xpu_free(pool) || xpu_free(out));
}
