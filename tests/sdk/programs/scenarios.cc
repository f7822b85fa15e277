// Small programs in one, chosen by name. The tests find a line by the comment that ends it.
#include <pthread.h>
#include <signal.h>
#include <sys/wait.h>

#include <cfenv>
#include <clocale>
#include <stdexcept>
#include <thread>

#include "check.h"
#include "xpu/xdnn.h"
#include "xpu/xpusim.h"

namespace api = baidu::xpu::api;
using Floats = std::vector<float>;

template <typename T>
T* upload(const std::vector<T>& values) {
  void* pointer = nullptr;
  OK(xpu_malloc(&pointer, values.size() * sizeof(T)));  // allocation
  OK(xpu_memcpy(pointer, values.data(), values.size() * sizeof(T), XPU_HOST_TO_DEVICE));
  return static_cast<T*>(pointer);
}

Floats download(const float* pointer, size_t count) {
  Floats values(count);
  OK(xpu_memcpy(values.data(), pointer, count * sizeof(float), XPU_DEVICE_TO_HOST));
  return values;
}

extern "C" void rectify() {
  api::Context* ctx = api::create_context();
  float* x = upload<float>({-1, 2, -3, 4});
  OK(api::relu(ctx, x, x, 4));
  CHECK(download(x, 4) == Floats({0, 2, 0, 4}));
  OK(xpu_free(x));
  destroy_context(ctx);
}

extern "C" int rectify_in_place(float* x, int count) {
  api::Context ctx(api::Device(api::kXPU2, 0));
  return api::relu(&ctx, x, x, count);
}

void overrun() {
  api::Context* ctx = api::create_context();
  float* x = upload(Floats(4));
  for (int repeat = 0; repeat < 3; repeat++) CHECK(api::relu(ctx, x, x, 5) == api::INVALID_PARAM);  // overrun
  OK(api::relu(ctx, x, x, 4) || xpu_free(x));
  destroy_context(ctx);
}

void allocate_twice() {
  void *first, *second;
  OK(xpu_malloc(&first, 64));
  printf("%d\n", xpu_malloc(&second, 64));  // second allocation
  OK(xpu_free(first) || xpu_free(second));
}

void misuse() {
  api::Context* ctx = api::create_context();
  float *x = upload(Floats(4)), host[4] = {};
  CHECK(api::relu(ctx, x, x, 0) == api::INVALID_PARAM);  // empty
  CHECK(api::relu(nullptr, x, x, 4) == api::INVALID_PARAM);
  CHECK(api::relu(ctx, host, x, 4) == api::INVALID_PARAM);
  CHECK(api::relu<std::string>(ctx, nullptr, nullptr, 4) == api::NOT_IMPLEMENT);
  destroy_context(ctx);
  CHECK(api::relu(ctx, x, x, 4) == api::INVALID_PARAM);

  void* block = x;
  OK(xpusim_mark_block(block, 8) || xpusim_release_block(block));
  CHECK(xpusim_release_block(block) == -XPUERR_INVALID_PARAM);
  OK(xpusim_clear_blocks(block));

  int* pinned;
  OK(xpu_host_alloc(reinterpret_cast<void**>(&pinned), 16) || xpu_memcpy_async(x, pinned, 16, XPU_HOST_TO_DEVICE));
  pinned[0] = 7;
  xpu_wait();
  OK(xpu_host_free(pinned));
}

void context_members() {
  api::Context* ctx = api::create_context();
  CHECK(ctx->dev().type() == api::kXPU2 && ctx->dev().id() == 0);
  CHECK(ctx->max_ptr_size() == 6 && get_max_ptr_size(ctx) == 6);
  CHECK(ctx->nsdnn() == 6 && ctx->set_nsdnn(2) == 0 && ctx->nsdnn() == 2 && ctx->set_nsdnn(7) == -1);
  CHECK(ctx->ncluster() == 8 && ctx->set_ncluster(3) == 0 && ctx->ncluster() == 3);
  CHECK(ctx->dev() == api::Device(api::DeviceType::XPU2) && ctx->dev() != api::Device(api::kXPU2, 1));
  OK(ctx->set_debug_level(0x10000));
  CHECK(ctx->debug_level() == 0x10000 && !ctx->get_option("XPU_SOFTMAX_OPT"));
  ctx->set_debug_level(0);
  OK(ctx->set_option("XPU_SOFTMAX_OPT", "1") || strcmp(ctx->get_option("XPU_SOFTMAX_OPT"), "1"));
  CHECK(ctx->set_option("other", "1") == api::NOT_IMPLEMENT && ctx->set_option(nullptr, "") == api::INVALID_PARAM);

  void* l3;
  OK(xpu_malloc(&l3, 256, XPU_MEM_L3) || ctx->_l3_mgr.set(l3, 256));
  CHECK(ctx->_l3_mgr.get_ptr() == l3 && ctx->_l3_mgr.get_size() == 256 && ctx->_gm_mgr.get_size() == 128 << 20);
  for (int scope = 0; scope < 2; scope++) {
    api::ctx_guard guard(ctx);
    CHECK(guard.alloc_l3<float>(64) == l3 && !guard.alloc_l3<char>(1));
    CHECK(guard.alloc_l3_or_gm<float16>(8) && guard.alloc<int>(8));
    const Floats lengths = {1, 2};
    const api::VectorParam<float> on_host{lengths.data(), 2, nullptr};
    CHECK(download(on_host.to_xpu(guard).xpu, 2) == lengths);
  }
  OK(ctx->_l3_mgr.set(nullptr, 0) || xpu_free(l3) || set_workspace_l3_size(ctx, 4096));
  CHECK(ctx->_l3_mgr.get_size() == 4096);

  void* supplied = nullptr;
  std::string order;
  auto allocate = [&](size_t size) {
    if (size > 64) throw std::bad_alloc();
    return order += "a", xpu_malloc(&supplied, size), supplied;
  };
  OK(ctx->set_overload_alloc(allocate, [&] { order += "f", xpu_free(supplied); }, [&] { order += "s"; }));
  {
    api::ctx_guard guard(ctx);
    void* scratch = guard.alloc<float>(4);
    CHECK(scratch && scratch == supplied && !guard.alloc<float>(100));
  }
  ctx->unset_overload_alloc();
  CHECK(order == "saf");

  float* x = upload<float>({-1, 2});
  OK(xpu_stream_create(&ctx->xpu_stream) || api::relu(ctx, x, x, 2) || xpu_wait(ctx->get_stream()) || xpu_free(x));
  ctx->set_stream(ctx->xpu_stream, true);
  XPUStream replacement;
  OK(xpu_stream_create(&replacement));
  ctx->set_stream(replacement, true);
  destroy_context(ctx);
}

// A 1x1 convolution by -2, spelled as programs spell it.
void spellings() {
  api::Context* ctx = api::create_context();
  float *x = upload<float>({-1, 0, 1, 1}), *w = upload<float>({-2}), *y = upload(Floats(4));
  const std::vector<int> ones = {1, 1};
  const std::vector<int64_t> zeros = {0, 0};
  OK((api::conv2d_fusion<float, float, float, short>(ctx, x, w, y, 1, 1, 2, 2, 1, {1, 1}, ones, zeros, {1}, 1, nullptr,
                                                     NULL, nullptr, true, nullptr, nullptr, api::Activation_t::RELU)));
  const Floats got = download(y, 4), want = {2, 0, 0, 0};
  for (int i = 0; i < 4; i++) CHECK(std::fabs(got[i] - want[i]) < 1e-5f);
  using Act = api::Activation_t;
  CHECK(Act(Act::LIMIT_EXP, 2).exp_sqrt_cnt == 2 && Act(Act::EXP, 2) == Act::EXP && !(Act(Act::RELU) == Act::TANH));
  for (Act::act_enum kind : {Act::LEAKY_RELU, Act::ELU, Act::HARD_SIGMOID, Act::LIMIT_EXP})
    CHECK(Act(kind, 2) == Act(kind, 2) && !(Act(kind, 2) == Act(kind, 3)));

  // Paddle passes operators around like this.
  using Shape = const std::vector<int>&;
  std::function<int(api::Context*, const float*, const float*, float*, Shape, Shape)> add = api::broadcast_add<float>;
  OK(add(ctx, x, w, y, {4}, {1}));
  CHECK(download(y, 4) == Floats({-3, -2, -1, -1}));
  OK(xpu_free(x) || xpu_free(w) || xpu_free(y));
  destroy_context(ctx);
}

extern "C" void threads() {
  std::vector<std::thread> workers;
  for (int index = 0; index < 4; index++) {
    workers.emplace_back([index] {
      int device = -1;
      CHECK(xpu_current_device(&device) == 0 && device == 0);
      OK(xpu_set_device(index % 2));
      for (int repeat = 0; repeat < 20; repeat++) rectify();
      CHECK(xpu_current_device(&device) == 0 && device == index % 2);
    });
  }
  for (std::thread& worker : workers) worker.join();
}

void forks() {
  rectify();
  std::atomic<bool> done(false);
  std::thread busy([&] { while (!done) rectify(); });
  int status = 0;
  if (fork() == 0) overrun(), exit(0);
  CHECK(wait(&status) > 0 && WIFEXITED(status) && WEXITSTATUS(status) == 1);
  CHECK(wait(&status) == -1);  // The library has left no child of its own.
  done = true;
  busy.join();
}

void double_free_in_child() {
  float* x = upload(Floats(4));
  if (fork() == 0) xpu_free(x), xpu_free(x), _exit(0);
  CHECK(wait(nullptr) > 0 && xpu_free(x) == 0);
}

// Large enough for several threads. Its sums are inexact, overflow, are invalid or are denormal.
Floats awkward_sums() {
  const int count = 1 << 20;
  const float pairs[][2] = {{1, 1e-9f}, {1, -1e-9f}, {3e38f, 3e38f}, {INFINITY, -INFINITY}, {1e-40f, 1e-40f}};
  Floats left(count), right(count);
  for (int i = 0; i < count; i++) left[i] = pairs[i % 5][0], right[i] = pairs[i % 5][1];
  api::Context ctx(api::Device(api::kXPU2, 0));
  float *x = upload(left), *y = upload(right);
  OK(api::add(&ctx, x, y, y, count) || api::constant(&ctx, y, 1, 1e-40f));
  const Floats sums = download(y, count);
  OK(xpu_free(x) || xpu_free(y));
  return sums;
}

void flush_denormals() {
#ifdef __x86_64__
  __builtin_ia32_ldmxcsr(__builtin_ia32_stmxcsr() | 0x8040);
#else
  __builtin_aarch64_set_fpcr(__builtin_aarch64_get_fpcr() | 1 << 24);
#endif
}

// Prints a hash of the results, and checks that the rounding, traps, flags and denormals stay as they were.
void floating_point() {
  auto settings = [] {
    volatile float denormal = 1e-40f;
    const int flags = fetestexcept(FE_ALL_EXCEPT);
    return std::vector<int>{flags, fegetround(), fegetexcept(), denormal == 0};
  };
  const std::vector<int> before = settings();
  const Floats sums = awkward_sums();
  CHECK(settings() == before);
  volatile float small = 1e-7f;
  const std::string bytes(reinterpret_cast<const char*>(sums.data()), sums.size() * sizeof(float));
  printf("%zx %x\n", std::hash<std::string>()(bytes), float16(small).bits);
}

void outlive_main() {
  const pthread_t main_thread = pthread_self();
  std::thread([=] { pthread_join(main_thread, nullptr), awkward_sums(), overrun(); }).detach();
}

void dereference(bool freed) {
  float* x = upload(Floats(4));
  if (freed) OK(xpu_free(x));
  printf("%g\n", x[1]);  // dereference
}

void keeps_its_process() {
  static volatile sig_atomic_t handled;
  signal(SIGINT, [](int) { handled = 1; });
  rectify();
  raise(SIGINT);
  CHECK(handled && !strcmp(setlocale(LC_CTYPE, nullptr), "C") && !getenv("OPENBLAS_NUM_THREADS"));
}

// It is made before Python starts, so it is destroyed after all that Python's extensions made.
struct AtTheEnd {
  std::function<void()> action;
  ~AtTheEnd() {
    if (action) action(), puts("ended");
  }
} at_the_end;

extern "C" void clean_up_after_python() {
  float* x = upload(Floats(4));
  api::Context* ctx = api::create_context();
  at_the_end.action = [=] {
    float host[4];
    CHECK(xpu_memcpy(host, x, 16, XPU_DEVICE_TO_HOST) == -XPUERR_UNINIT && api::relu(ctx, x, x, 4) == api::RUNTIME_ERROR);
    OK(xpu_set_device(0) || xpu_wait() || xpu_free(x));
    destroy_context(ctx);
  };
}

extern "C" int free_when_interrupted() {
  float* x = upload(Floats(4));
  raise(SIGINT);
  return printf("freed: %d\n", xpu_free(x)), fflush(stdout);
}

// As an extension's destructors do while it raises.
extern "C" void free_while_raising(void (*set_error)(void*), void* error) {
  float* x = upload(Floats(4));
  set_error(error);
  OK(xpu_free(x));
}

int main(int count, char** arguments) {
  const std::map<std::string, std::function<void()>> scenarios = {
      {"rectify", rectify},
      {"overrun", overrun},
      {"allocate_twice", allocate_twice},
      {"misuse", misuse},
      {"context_members", context_members},
      {"spellings", spellings},
      {"threads", threads},
      {"forks", forks},
      {"double_free_in_child", double_free_in_child},
      {"floating_point", floating_point},
      {"trap", [] { feenableexcept(FE_ALL_EXCEPT); }},
      {"round_up", [] { fesetround(FE_UPWARD), feraiseexcept(FE_DIVBYZERO); }},
      {"round_down", [] { fesetround(FE_DOWNWARD); }},
      {"flush_denormals", flush_denormals},
      {"outlive_main", outlive_main},
      {"pthread_exit", [] { pthread_exit(nullptr); }},
      {"_exit_0", [] { _exit(0); }},
      {"keeps_its_process", keeps_its_process},
      {"dereference", [] { dereference(false); }},
      {"dereference_freed", [] { dereference(true); }},
      {"dereference_null", [] { *static_cast<volatile int*>(nullptr) = 1; }},
      {"rectify_at_the_end", [] { xpu_wait(), at_the_end.action = rectify; }},
      {"overrun_at_the_end", [] { at_the_end.action = overrun; }},
      {"interrupt", [] { raise(SIGINT); }},
      {"change_directory", [] { OK(chdir("..")); }},
      {"abort", abort},
      {"exit_7", [] { exit(7); }},
  };
  for (int index = 1; index < count; index++) scenarios.at(arguments[index])();
}
