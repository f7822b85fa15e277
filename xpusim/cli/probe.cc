// Times a spread of operators and copies on a Kunlun card, and prints the list that `xpusim calibrate` reads.
//
// On a card, with XRE and XDNN as the folders of the vendor's runtime and library, and nothing else using the card:
//
//     g++ -std=c++11 -O2 probe.cc -I$XRE/include -I$XDNN/include -L$XRE/so -L$XDNN/so -lxpuapi -lxpurt -o probe
//     LD_LIBRARY_PATH=$XRE/so:$XDNN/so ./probe > timings.csv
//     xpusim calibrate timings.csv --device r200 -o mine.toml
//
// Give --device the built-in profile of the card's generation: k200, r200 or p800. If an older library lacks a function
// that this calls, add -DPROBE_BASIC, which leaves out attention, pinned memory and the newer TGEMMs.
//
// With no card:
//
//     xpusim sdk sdk
//     g++ -std=c++11 probe.cc -Isdk/include -Lsdk/lib64 -Wl,-rpath,"$PWD/sdk/lib64" -lxpuapi -lxpurt -o probe
//     xpusim run --clock simulated --timing-only ./probe > timings.csv
//
// A row's time is the median of several rounds. A round is `repeats` calls back to back and then one wait, and its time
// is divided by `repeats`. A case that the card refuses or has no room for is skipped, with a line on stderr.

#include <xpu/runtime.h>
#include <xpu/xdnn.h>

#include <algorithm>
#include <chrono>
#include <cstdint>
#include <cstdio>
#include <functional>
#include <map>
#include <string>
#include <vector>

namespace xdnn = baidu::xpu::api;

namespace {

// The list.

const char* const kColumns[] = {
    "op", "dtype", "tgemm", "tw", "max_pointers", "batch", "m", "n", "k", "w_trans", "len", "c", "h", "w", "f", "ksize",
    "stride", "pad", "group", "is_nchw", "scale", "bias", "xshape", "yshape", "permute", "rdims", "axis", "index_len",
    "max_seqlen", "head_num", "head_dim", "direction", "bytes", "pinned", "in_l3", "timing", "repeats"};

typedef std::vector<int> Ints;

struct Cell {
  Cell() {}
  Cell(const char* word) : text(word) {}
  Cell(bool flag) : text(flag ? "yes" : "no") {}
  Cell(int number) : text(std::to_string(number)) {}
  Cell(const Ints& shape) {
    for (int size : shape) text += (text.empty() ? "" : "x") + std::to_string(size);
  }
  std::string text;
};

typedef std::map<std::string, Cell> Row;

template <typename T> const char* type_name();
template <> const char* type_name<float>() { return "float32"; }
template <> const char* type_name<float16>() { return "float16"; }
template <> const char* type_name<int8_t>() { return "int8"; }
template <> const char* type_name<int16_t>() { return "int16"; }
template <> const char* type_name<int>() { return "int32"; }
#ifndef PROBE_BASIC
template <> const char* type_name<tfloat32>() { return "tfloat32"; }
#endif

void skip(const Row& row, const char* reason, int code) {
  std::string cells;
  for (const auto& cell : row) cells += " " + cell.first + "=" + cell.second.text;
  std::fprintf(stderr, "probe: skipped%s: %s (code %d)\n", cells.c_str(), reason, code);
}

// Memory.

xdnn::Context* ctx;
XPUMemoryKind placement = XPU_MEM_MAIN;

// What one case allocates. It is all filled with ordinary numbers, whichever type they are read as.
class Memory {
 public:
  Memory() {}
  Memory(const Memory&) = delete;
  ~Memory() {
    xpu_wait();
    for (void* buffer : buffers_) xpu_free(buffer);
  }

  template <typename T> T* get(int64_t count) {
    const int64_t floats = (count * sizeof(T) + 3) / 4;
    void* buffer = nullptr;
    if (error || (error = xpu_malloc(&buffer, floats * 4, placement))) return nullptr;
    buffers_.push_back(buffer);
    error = xdnn::constant<float>(ctx, static_cast<float*>(buffer), floats, 0.7f);
    return static_cast<T*>(buffer);
  }

  float* max(bool is_wanted) { return is_wanted ? get<float>(ctx->max_ptr_size()) : nullptr; }

  int error = 0;

 private:
  std::vector<void*> buffers_;
};

int64_t elements(const Ints& shape) {
  int64_t count = 1;
  for (int size : shape) count *= size;
  return count;
}

// Timing.

struct Method {
  const char* timing;
  int repeats;
  int rounds;
};

// A short kernel is timed alone, since in a run of calls it would hide behind the host's dispatch.
const Method kAlone = {"call", 1, 101};
const Method kRun = {"call", 40, 9};
const Method kShortRun = {"call", 5, 9};
// The clock stops before the wait.
const Method kDispatch = {"dispatch", 8, 51};

void measure(Row row, const Method& method, int setup_error, const std::function<int()>& call) {
  typedef std::chrono::steady_clock Clock;
  if (placement == XPU_MEM_L3) row["in_l3"] = true;
  if (setup_error) return skip(row, "cannot prepare its memory", setup_error);
  const bool is_dispatch = method.timing == kDispatch.timing;
  const bool call_waits = row.count("direction") != 0;
  std::vector<double> times_us;
  for (int round = -1; round < method.rounds; ++round) {  // The first only warms up.
    int code = xpu_wait();
    const Clock::time_point start = Clock::now();
    for (int i = 0; i < method.repeats && !code; ++i) code = call();
    if (!code && !is_dispatch && !call_waits) code = xpu_wait();
    const std::chrono::duration<double, std::micro> elapsed = Clock::now() - start;
    if (code) return skip(row, "the card refuses it", code);
    if (round >= 0) times_us.push_back(elapsed.count() / method.repeats);
  }
  std::sort(times_us.begin(), times_us.end());
  row["timing"] = method.timing;
  row["repeats"] = method.repeats;
  for (const char* column : kColumns) std::printf("%s,", row[column].text.c_str());
  std::printf("%.4f\n", times_us[times_us.size() / 2]);
  std::fflush(stdout);
}

// By the elements that a call moves, which is the same on every card.
const Method& method_for(int64_t moved) { return moved < 200000 ? kAlone : moved < 20000000 ? kRun : kShortRun; }

// One function for each kind of case.

template <typename T, typename TGEMM>
void fc(int m, int n, int k, bool has_max, bool w_trans = true, const Method* method = nullptr) {
  Memory memory;
  T *x = memory.get<T>(elements({m, k})), *w = memory.get<T>(elements({k, n})), *y = memory.get<T>(elements({m, n}));
  float *x_max = memory.max(has_max), *w_max = memory.max(has_max), *y_max = memory.max(has_max);
  measure({{"op", "fc"}, {"dtype", type_name<T>()}, {"tgemm", type_name<TGEMM>()}, {"max_pointers", has_max},
           {"m", m}, {"n", n}, {"k", k}, {"w_trans", w_trans}},
          method ? *method : method_for(elements({m, k}) + elements({k, n}) + elements({m, n})), memory.error,
          [&] { return xdnn::fc<T, T, T, TGEMM>(ctx, x, w, y, m, n, k, false, w_trans, x_max, w_max, y_max); });
}

template <typename T> void fc_batched(int batch, int m, int n, int k) {
  Memory memory;
  T *x = memory.get<T>(elements({batch, m, k})), *w = memory.get<T>(elements({batch, k, n}));
  T* y = memory.get<T>(elements({batch, m, n}));
  measure({{"op", "fc_batched"}, {"dtype", type_name<T>()}, {"tgemm", "int16"}, {"max_pointers", false},
           {"batch", batch}, {"m", m}, {"n", n}, {"k", k}},
          kRun, memory.error, [&] {
            return xdnn::fc_batched<T, T, T, int16_t>(ctx, batch, false, false, m, n, k, 1.0f, x, m * k, w, k * n, 0.0f,
                                                      y, m * n, nullptr, nullptr);
          });
}

// The image and the window are square, and the padding is half the window.
template <typename T> void conv2d(int n, int c, int side, int f, int window, int stride, int group, bool has_max) {
  const int pad = window / 2, out = (side + 2 * pad - window) / stride + 1;
  const int64_t sizes[] = {elements({n, c, side, side}), elements({f, c / group, window, window}),
                           elements({n, f, out, out})};
  const Ints windows(2, window), strides(2, stride), pads(2, pad), dilations(2, 1);
  Memory memory;
  T *x = memory.get<T>(sizes[0]), *w = memory.get<T>(sizes[1]), *y = memory.get<T>(sizes[2]);
  float *x_max = memory.max(has_max), *w_max = memory.max(has_max), *y_max = memory.max(has_max);
  measure({{"op", "conv2d"}, {"dtype", type_name<T>()}, {"tgemm", "int16"}, {"max_pointers", has_max}, {"n", n},
           {"c", c}, {"h", side}, {"w", side}, {"f", f}, {"ksize", window}, {"stride", stride}, {"pad", pad},
           {"group", group}, {"is_nchw", true}},
          method_for(sizes[0] + sizes[1] + sizes[2]), memory.error, [&] {
            return xdnn::conv2d<T, T, T, int16_t>(ctx, x, w, y, n, c, side, side, f, windows, strides, pads, dilations,
                                                  group, x_max, w_max, y_max, true);
          });
}

#ifndef PROBE_BASIC
void attention(int batch, int length, int heads, int dim, bool has_max) {
  typedef float16 T;
  const int64_t size = elements({batch, length, heads, dim});
  Memory memory;
  T *q = memory.get<T>(size), *k = memory.get<T>(size), *v = memory.get<T>(size), *y = memory.get<T>(size);
  float *in_max = memory.max(has_max), *y_max = memory.max(has_max);
  const xdnn::QKVAttnParam param(batch, length, heads, dim, std::vector<int64_t>());
  measure({{"op", "qkv_attention"}, {"dtype", "float16"}, {"tgemm", "int16"}, {"max_pointers", has_max},
           {"batch", batch}, {"max_seqlen", length}, {"head_num", heads}, {"head_dim", dim}},
          method_for(4 * size), memory.error, [&] {
            return xdnn::qkv_attention<T, T, T, T, int16_t>(ctx, q, k, v, y, in_max, in_max, in_max, y_max, param);
          });
}
#endif

// For the operators that take an input and an output of up to `size` elements, and a second input of `other`.
template <typename T> struct Operands {
  Operands(int64_t size, int64_t other = 1) : x(memory.get<T>(size)), y(memory.get<T>(size)), z(memory.get<T>(other)),
                                              method(method_for(2 * size)) {}

  void time(const char* op, Row row, const std::function<int()>& call) {
    row["op"] = op;
    row["dtype"] = type_name<T>();
    measure(row, method, memory.error, call);
  }

  Memory memory;
  T *x, *y, *z;
  Method method;
};

template <typename T> void elementwise(int len, const Method* method = nullptr) {
  Operands<T> on(len, len);
  if (method) on.method = *method;
  on.time("relu", {{"len", len}}, [&] { return xdnn::relu<T>(ctx, on.x, on.y, len); });
  on.time("gelu", {{"len", len}}, [&] { return xdnn::gelu<T>(ctx, on.x, on.y, len); });
  on.time("add", {{"len", len}}, [&] { return xdnn::add<T>(ctx, on.x, on.z, on.y, len); });
}

template <typename T> void bias_add(int m, int n) {
  const Ints shape = {m, n}, row = {1, n};
  Operands<T> on(elements(shape), n);
  on.time("broadcast_add", {{"xshape", shape}, {"yshape", row}},
          [&] { return xdnn::broadcast_add<T>(ctx, on.x, on.z, on.y, shape, row); });
}

template <typename T> void along_rows(int m, int n) {
  const Ints shape = {m, n}, last = {1};
  Operands<T> on(elements(shape));
  float *scale = on.memory.template get<float>(n), *bias = on.memory.template get<float>(n);
  on.time("reduce_sum", {{"xshape", shape}, {"rdims", last}},
          [&] { return xdnn::reduce_sum<T>(ctx, on.x, on.y, shape, last); });
  on.time("softmax", {{"xshape", shape}, {"axis", 1}}, [&] { return xdnn::softmax<T>(ctx, on.x, on.y, shape, 1); });
  on.time("layer_norm", {{"tw", "float32"}, {"m", m}, {"n", n}, {"scale", true}, {"bias", true}},
          [&] { return xdnn::layer_norm<T>(ctx, on.x, on.y, m, n, 1e-5f, scale, bias, nullptr, nullptr); });
}

void batch_norm(int n, int c, int side) {
  Operands<float> on(elements({n, c, side, side}), c);
  const float* z = on.z;
  on.time("batch_norm_infer",
          {{"n", n}, {"c", c}, {"h", side}, {"w", side}, {"scale", true}, {"bias", true}, {"is_nchw", true}}, [&] {
            return xdnn::batch_norm_infer<float>(ctx, on.x, on.y, n, c, side, side, 1e-5f, z, z, z, z, true);
          });
}

template <typename T> void pool(bool is_max, int n, int c, int side, int window, int stride, int pad) {
  const Ints windows(2, window), strides(2, stride), pads(2, pad);
  int* const indices = nullptr;
  Operands<T> on(elements({n, c, side, side}));
  on.time(is_max ? "max_pool2d" : "avg_pool2d",
          {{"n", n}, {"c", c}, {"h", side}, {"w", side}, {"ksize", window}, {"stride", stride}, {"pad", pad},
           {"is_nchw", true}},
          [&] {
            if (is_max) {
              return xdnn::max_pool2d<T>(ctx, on.x, on.y, indices, n, c, side, side, windows, strides, pads, true);
            }
            return xdnn::avg_pool2d<T>(ctx, on.x, on.y, n, c, side, side, windows, strides, pads, false, true);
          });
}

template <typename T> void transpose(const Ints& shape, const Ints& permute) {
  Operands<T> on(elements(shape));
  on.time("transpose", {{"xshape", shape}, {"permute", permute}},
          [&] { return xdnn::transpose<T>(ctx, on.x, on.y, shape, permute); });
}

void gather(int rows, int width, int count) {
  const Ints shape = {rows, width};
  Ints ids(count);
  for (int i = 0; i < count; ++i) ids[i] = static_cast<int>(i * 7919LL % rows);
  Memory memory;
  float *table = memory.get<float>(elements(shape)), *y = memory.get<float>(elements({count, width}));
  int* index = memory.get<int>(count);
  if (!memory.error) memory.error = xpu_wait();
  if (!memory.error) memory.error = xpu_memcpy(index, ids.data(), count * sizeof(int), XPU_HOST_TO_DEVICE);
  measure({{"op", "gather"}, {"dtype", "float32"}, {"xshape", shape}, {"index_len", count}, {"axis", 0}},
          method_for(elements({2, count, width})), memory.error,
          [&] { return xdnn::gather<float, int>(ctx, table, index, y, shape, count, 0); });
}

void copy(const char* direction, int bytes, bool is_pinned, int error, const std::function<int()>& call) {
  measure({{"op", "xpu_memcpy"}, {"direction", direction}, {"bytes", bytes}, {"pinned", is_pinned}},
          bytes < 1000000 ? kAlone : kShortRun, error, call);
}

void host_copies(void* host, int bytes, bool is_pinned, int host_error) {
  Memory memory;
  void* device = memory.get<char>(bytes);
  const int error = host_error ? host_error : memory.error;
  copy("device_to_host", bytes, is_pinned, error, [&] { return xpu_memcpy(host, device, bytes, XPU_DEVICE_TO_HOST); });
  copy("host_to_device", bytes, is_pinned, error, [&] { return xpu_memcpy(device, host, bytes, XPU_HOST_TO_DEVICE); });
}

void peer_copy(const void* source, int bytes, int error) {
  int here = 0, count = 0;
  void* target = nullptr;
  if (xpu_current_device(&here) || xpu_device_count(&count) || count < 2) return;
  const int there = (here + 1) % count;
  if (!error) error = xpu_set_device(there);
  if (!error) error = xpu_malloc(&target, bytes);
  xpu_set_device(here);
  copy("peer", bytes, false, error, [&] { return xpu_memcpy_peer(there, target, here, source, bytes); });
  if (target && !xpu_set_device(there)) xpu_free(target);
  xpu_set_device(here);
}

void copies(int bytes) {
  std::vector<char> pageable(bytes);
  host_copies(pageable.data(), bytes, false, 0);
#ifndef PROBE_BASIC
  void* pinned = nullptr;
  const int error = xpu_host_alloc(&pinned, bytes, 0);
  host_copies(pinned, bytes, true, error);
  if (!error) xpu_host_free(pinned);
#endif
  Memory memory;
  void *source = memory.get<char>(bytes), *target = memory.get<char>(bytes);
  copy("device_to_device", bytes, false, memory.error,
       [&] { return xpu_memcpy(target, source, bytes, XPU_DEVICE_TO_DEVICE); });
  peer_copy(source, bytes, memory.error);
}

// The cases.

void time_the_host() {
  for (const Method* method : {&kDispatch, &kRun}) {
    elementwise<float>(64, method);
    fc<float, int16_t>(16, 16, 16, true, true, method);
  }
}

template <typename T, typename TGEMM> void time_a_tgemm() {
  fc<T, TGEMM>(512, 1024, 1024, true);
  fc<T, TGEMM>(2048, 2048, 2048, true);
  fc<T, TGEMM>(8192, 2048, 4096, true);
}

void time_products() {
  const int usual[][3] = {{16, 64, 64},     {128, 128, 128},   {1, 1000, 2048},   {1, 4096, 4096},  {4096, 1, 1024},
                          {8, 8192, 8192},  {64, 4096, 1024},  {128, 768, 768},   {128, 3072, 768}, {1024, 768, 3072},
                          {100, 1000, 300}, {16384, 64, 256},  {4096, 4096, 64},  {256, 256, 16384}};
  for (const auto& size : usual) fc<float, int16_t>(size[0], size[1], size[2], true);
  const int others[][3] = {{32, 128, 128}, {1, 2048, 1024}, {128, 768, 3072}, {16, 4096, 4096}, {4096, 1024, 1024}};
  for (const auto& size : others) {
    fc<float16, int16_t>(size[0], size[1], size[2], true);
    fc<float16, int16_t>(size[0], size[1], size[2], false);
    fc<float, int16_t>(size[0], size[1], size[2], false, false);
  }
  // A K200 is slower with untransposed weights where k is large.
  fc<float, int16_t>(1024, 768, 3072, true, false);
  fc<float16, int16_t>(2048, 2048, 4096, true, false);
  fc<float, float>(32, 128, 128, false);
  fc<float, float>(1024, 1024, 1024, false);
  time_a_tgemm<float, int16_t>();
  time_a_tgemm<float16, int16_t>();
  time_a_tgemm<int8_t, int8_t>();
  time_a_tgemm<float, int>();
  time_a_tgemm<float, float>();
#ifndef PROBE_BASIC
  time_a_tgemm<float, tfloat32>();
  time_a_tgemm<float16, float16>();
#endif
  fc_batched<float>(12, 128, 128, 64);
  fc_batched<float>(96, 128, 64, 128);
  fc_batched<float16>(64, 512, 512, 64);
}

void time_convolutions() {
  // The batch, channels, side, filters, window and stride.
  const int dense[][6] = {{1, 8, 8, 8, 1, 1},       {1, 16, 14, 32, 3, 1},   {1, 3, 224, 64, 7, 2},
                          {1, 64, 56, 64, 3, 1},    {1, 64, 56, 256, 1, 1},  {1, 1024, 14, 256, 1, 1},
                          {1, 512, 7, 512, 3, 1},   {8, 3, 224, 32, 3, 2},   {8, 256, 56, 512, 1, 2},
                          {8, 128, 28, 128, 3, 1},  {32, 256, 14, 256, 3, 1}, {32, 512, 7, 2048, 1, 1}};
  for (const auto& s : dense) conv2d<float>(s[0], s[1], s[2], s[3], s[4], s[5], 1, true);
  conv2d<float>(1, 256, 14, 256, 3, 1, 1, false);
  conv2d<float>(8, 256, 56, 64, 1, 1, 1, false);
  conv2d<float16>(1, 128, 28, 512, 1, 1, 1, true);
  conv2d<float16>(8, 64, 56, 64, 3, 1, 1, true);
  conv2d<float16>(32, 256, 14, 1024, 1, 1, 1, true);
  conv2d<float16>(16, 512, 28, 512, 3, 1, 1, false);
  // The batch, channels, side, window and stride.
  const int depthwise[][5] = {{1, 16, 7, 3, 1},   {1, 96, 14, 3, 1},  {1, 32, 112, 3, 1},
                              {8, 144, 56, 3, 2}, {8, 672, 14, 5, 1}, {32, 256, 28, 3, 1}};
  for (const auto& s : depthwise) conv2d<float>(s[0], s[1], s[2], s[1], s[3], s[4], s[1], true);
  conv2d<float16>(16, 128, 56, 128, 3, 1, 128, true);
}

void time_attention() {
#ifndef PROBE_BASIC
  attention(1, 16, 2, 64, true);
  attention(1, 64, 8, 64, false);
  attention(1, 128, 12, 64, true);
  attention(8, 128, 12, 64, false);
  attention(64, 32, 12, 64, true);
  attention(8, 384, 16, 64, true);
  attention(2, 512, 16, 128, true);
#endif
}

void time_vectors() {
  for (int len : {256, 50000, 2000000, 32000000}) elementwise<float>(len);
  for (int len : {400000, 16000000}) elementwise<float16>(len);
  bias_add<float>(128, 768);
  bias_add<float16>(4096, 3072);
  // Few and many rows, short and long.
  const int rows[][2] = {{4, 64}, {128, 768}, {1, 32000}, {8, 250000}, {1536, 128}, {262144, 16}, {8192, 2048}};
  for (const auto& size : rows) along_rows<float>(size[0], size[1]);
  along_rows<float16>(16, 4096);
  along_rows<float16>(12288, 512);
}

void time_images() {
  const int images[][3] = {{1, 8, 8}, {1, 256, 14}, {1, 64, 112}, {8, 2048, 7}, {32, 256, 56}};
  for (const auto& size : images) batch_norm(size[0], size[1], size[2]);
  pool<float>(true, 1, 8, 8, 2, 2, 0);
  pool<float>(true, 1, 64, 112, 3, 2, 1);
  pool<float>(true, 32, 64, 112, 3, 2, 1);
  pool<float16>(true, 16, 256, 56, 2, 2, 0);
  pool<float>(false, 1, 1024, 7, 7, 1, 0);
  pool<float>(false, 32, 2048, 7, 7, 1, 0);
  pool<float>(false, 8, 256, 35, 3, 1, 1);
}

void time_movement() {
  const Ints heads = {0, 2, 1, 3}, channels_last = {0, 2, 3, 1};
  transpose<float>({1, 8, 4, 16}, heads);
  transpose<float>({1, 128, 12, 64}, heads);
  transpose<float>({32, 512, 16, 64}, heads);
  transpose<float16>({16, 384, 12, 64}, heads);
  transpose<float>({8, 64, 56, 56}, channels_last);
  transpose<float>({4096, 4096}, {1, 0});
  gather(1000, 64, 8);
  gather(30000, 768, 128);
  gather(30000, 768, 4096);
  gather(1000000, 16, 100000);
  gather(32000, 4096, 4096);
}

// Frameworks keep activations in L3, where arithmetic bounds what memory would otherwise. These fit in 16 MiB.
void time_in_l3() {
  placement = XPU_MEM_L3;
  const int convolutions[][6] = {{1, 3, 224, 64, 7, 2},   {2, 64, 56, 64, 3, 1},    {2, 256, 56, 64, 1, 1},
                                 {2, 128, 28, 512, 1, 1}, {1, 256, 14, 256, 3, 1},  {4, 1024, 14, 256, 1, 1},
                                 {1, 512, 7, 2048, 1, 1}, {2, 256, 56, 512, 1, 2}};
  for (const auto& s : convolutions) conv2d<float>(s[0], s[1], s[2], s[3], s[4], s[5], 1, true);
  conv2d<float>(4, 96, 56, 96, 3, 1, 96, true);
  fc<float, int16_t>(1, 1024, 2048, true);
  fc<float, int16_t>(128, 768, 768, true);
  fc<float, int16_t>(1024, 1024, 1024, false);
  fc<float16, int16_t>(16384, 64, 256, false);
  elementwise<float>(1000000);
  elementwise<float16>(2000000);
  along_rows<float>(2048, 768);
  along_rows<float16>(24576, 128);
  batch_norm(2, 256, 56);
  pool<float>(true, 2, 64, 112, 3, 2, 1);
  transpose<float>({16, 128, 12, 64}, {0, 2, 1, 3});
  placement = XPU_MEM_MAIN;
}

}  // namespace

int main() {
  int count = 0;
  if (xpu_device_count(&count) || count < 1 || !(ctx = xdnn::create_context())) {
    std::fprintf(stderr, "probe: there is no card to use\n");
    return 1;
  }
  for (const char* column : kColumns) std::printf("%s,", column);
  std::printf("time_us\n");
  time_the_host();
  time_products();
  time_convolutions();
  time_attention();
  time_vectors();
  time_images();
  time_movement();
  time_in_l3();
  for (int bytes : {256, 262144, 4194304, 33554432}) copies(bytes);
  xdnn::destroy_context(ctx);
  return 0;
}
