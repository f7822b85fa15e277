// Prints what each check of a wrapper gives, and runs a reference path.
#include "xpu/refactor/impl/launch_strategy.h"
#include "xpu/refactor/impl_public/wrapper_check.h"
#include "xpu/refactor/util/vector_util.h"
#include "xpu/xpusim.h"

using namespace baidu::xpu::api;

static_assert(std::is_same<XPUIndexType<int64_t>::type, xpu2::int64_t>::value, "");
static_assert(std::is_same<XPUIndexType<int>::type, int>::value, "");

#define SHOW(...)                                                    \
  {                                                                  \
    const int code = [&]() -> int { __VA_ARGS__ return 0; }();       \
    std::printf("%d|%s\n", code, code ? xpusim_last_error() : "");   \
  }

static int reference(Context* cpu) {
  const int only_logged = 1;
  WRAPPER_DUMP_FUNCTION_T2(cpu, "reference", float, int);
  WRAPPER_DUMP_PARAM2(cpu, only_logged, cpu->_l3_mgr.get_size());
  WRAPPER_DUMP(cpu);
  const float16 x[] = {1.5f, -2.5f};
  int y[2];
  ctx_guard guard(cpu);
  float* wide = guard.alloc_l3_or_gm<float>(4);
  WRAPPER_ASSERT_WORKSPACE(cpu, wide);
  WRAPPER_CHECK_2PTRS(cpu, float, 2, x, wide);
  WRAPPER_ASSERT_SUCCESS(cpu, cast<float16, float>(cpu, x, wide, 2));
  WRAPPER_ASSERT_SUCCESS(cpu, copy(cpu, wide, wide + 2, 2));
  wide[3] *= 3;
  WRAPPER_ASSERT_SUCCESS(cpu, cast(cpu, wide + 2, y, 2));
  assert(y[0] == 1 && y[1] == -7);
  return SUCCESS;
}

int main() {
  Context card(kXPU2), cpu(kCPU), *ctx = &card, *none = nullptr;
  ctx_guard guard(ctx);
  float host[2] = {3, 4}, back[2] = {}, *device = guard.alloc<float>(2), *null = nullptr;
  const std::vector<int> shape = {2, 3, 4};
  int64_t length = 0;
  int narrow = 0;

  SHOW(WRAPPER_CHECK_CTX(ctx) WRAPPER_CHECK_PTR(ctx, float, 99, device) WRAPPER_CHECK_PTR_OR_NULL(ctx, float, 1, null)
       WRAPPER_CHECK_SHAPE(ctx, &length, shape) WRAPPER_CHECK_SHAPE(ctx, &narrow, {length, 2})
       WRAPPER_CHECK_SHAPE(ctx, nullptr, shape) WRAPPER_ASSERT_EQ(ctx, narrow, 48) WRAPPER_ASSERT_NE(ctx, device, nullptr)
       WRAPPER_ASSERT_LE(ctx, 3, shape.size()) WRAPPER_ASSERT_GE(ctx, length, shape.size() * 8))
  SHOW(WRAPPER_CHECK_CTX(none))
  SHOW(WRAPPER_CHECK_3PTRS(ctx, float, 2, device, device, null))
  SHOW(WRAPPER_CHECK_PTR_OR_NULL(ctx, float, 2, host))
  SHOW(WRAPPER_CHECK_PTR(&cpu, float, 2, device))
  SHOW(WRAPPER_CHECK_SHAPE(ctx, &length, {2, 0}))
  SHOW(WRAPPER_CHECK_SHAPE(ctx, &length, {65536, 32768}))
  SHOW(WRAPPER_ASSERT_GT(ctx, length, 24))
  SHOW(WRAPPER_ASSERT_WORKSPACE(ctx, null))
  SHOW(WRAPPER_UNIMPLEMENTED(ctx))
  SHOW(KERNEL_ASSERT_SUCCESS(ctx, xpu_set_device(99)))
  SHOW(WRAPPER_ASSERT_SUCCESS(ctx, relu(&cpu, host, host, 2)))
  SHOW(WRAPPER_ASSERT_SUCCESS(ctx, reference(&cpu)))

  assert(vector_prod(shape) == 24 && id_to_split_id(shape, 18) == std::vector<int>({1, 1, 2}));
  assert(split_id_to_id(shape, {1, 1, 2}) == 18);
  assert(!do_host2device(ctx, host, device, sizeof host) && !do_device2host(ctx, device, back, sizeof back));
  assert(back[0] == 3 && back[1] == 4);
}
