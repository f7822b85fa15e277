// Ranks that are threads. The first argument names the scenario.
#include <chrono>
#include <map>
#include <string>
#include <thread>
#include <vector>

#include "check.h"
#include "xpu/bkcl.h"

namespace {

const int RANKS = 3;
using Floats = std::vector<float>;

template <typename T>
T* uploaded(const std::vector<T>& values) {
  void* pointer;
  OK(xpu_malloc(&pointer, values.size() * sizeof(T)));
  OK(xpu_memcpy(pointer, values.data(), values.size() * sizeof(T), XPU_HOST_TO_DEVICE));
  return static_cast<T*>(pointer);
}

class Buffers {
 public:
  template <typename T>
  T* with(const std::vector<T>& values) {
    held.push_back(uploaded(values));
    return static_cast<T*>(held.back());
  }
  ~Buffers() {
    for (void* pointer : held) xpu_free(pointer);
  }

 private:
  std::vector<void*> held;
};

bool holds(const float* pointer, const Floats& expected) {
  Floats values(expected.size());
  OK(xpu_wait());
  OK(xpu_memcpy(values.data(), pointer, values.size() * sizeof(float), XPU_DEVICE_TO_HOST));
  return values == expected;
}

void on_threads(void (*rank_main)(BKCLContext_t, int)) {
  BKCLUniqueId made;
  OK(bkcl_get_unique_id(&made));
  const BKCLUniqueId id = made;
  std::vector<std::thread> threads;
  for (int rank = 0; rank < RANKS; rank++)
    threads.emplace_back([=] {
      BKCLContext_t comm = nullptr;
      OK(xpu_set_device(rank));
      OK(bkcl_init_rank(&comm, rank, RANKS, &id));
      rank_main(static_cast<BKCLContext_t>(static_cast<void*>(comm)), rank);
      OK(bkcl_destroy_context(comm));
    });
  for (std::thread& thread : threads) thread.join();
}

void every_collective(BKCLContext_t comm, int rank) {
  int answer;
  CHECK(!bkcl_comm_count(comm, &answer) && answer == RANKS);
  CHECK(!bkcl_comm_user_rank(comm, &answer) && answer == rank);
  Buffers buffers;
  const float r = rank;
  const float* x = buffers.with(Floats{10 * r, 10 * r + 1, 10 * r + 2});
  float* y = buffers.with(Floats(3));
  CHECK(!bkcl_all_reduce(comm, x, y, 3, BKCLDataType::BKCL_FLOAT, BKCLOp::BKCL_ADD, 0) && holds(y, {30, 33, 36}));
  CHECK(!bkcl_reduce(comm, x, y, 2, BKCL_FLOAT, BKCL_MAX, 1) && holds(y, rank == 1 ? Floats{20, 21} : Floats{30, 33}));
  CHECK(!bkcl_reduce_scatter(comm, x, y, 1, BKCL_FLOAT, BKCL_ADD, nullptr) && holds(y, {30 + 3 * r}));
  CHECK(!bkcl_broadcast(comm, rank == 2 ? x : nullptr, y, 3, BKCL_FLOAT, 2) && holds(y, {20, 21, 22}));
  CHECK(!bkcl_all_gather(comm, x, 1, y, BKCL_FLOAT) && holds(y, {0, 10, 20}));
  CHECK(!bkcl_all_to_all(comm, x, 1, y, BKCL_FLOAT) && holds(y, {r, 10 + r, 20 + r}));
  const size_t *ones = buffers.with<size_t>({1, 1, 1}), *up = buffers.with<size_t>({0, 1, 2});
  size_t* down = buffers.with<size_t>({2, 1, 0});
  CHECK(!bkcl_all_to_all_v(comm, x, ones, up, BKCL_FLOAT, y, ones, down, BKCL_FLOAT) && holds(y, {20 + r, 10 + r, r}));
  OK(bkcl_group_start());
  OK(bkcl_send(comm, x, 1, (rank + 1) % RANKS, BKCL_FLOAT));
  OK(bkcl_recv(comm, y, 1, (rank + 2) % RANKS, BKCL_FLOAT));
  CHECK(!bkcl_group_end() && holds(y, {10.f * ((rank + 2) % RANKS)}));
  OK(bkcl_barrier(comm));
}

void one_thread() {
  const int devices[] = {2, 0};
  BKCLContext_t comms[2];
  BKCLUniqueId id;
  OK(bkcl_get_unique_id(&id));
  for (bool all_at_once : {true, false}) {
    if (all_at_once) {
      OK(bkcl_comm_init_all(comms, 2, devices));
    } else {
      OK(bkcl_group_start());
      for (int rank : {0, 1}) OK(xpu_set_device(devices[rank]) || bkcl_init_rank(comms + rank, rank, 2, &id));
      OK(bkcl_group_end());
    }
    float* x[2];
    for (int rank : {0, 1}) OK(xpu_set_device(devices[rank])), x[rank] = uploaded(Floats{rank + 2.f});
    OK(bkcl_group_start());
    for (int rank : {0, 1}) OK(bkcl_all_reduce(comms[rank], x[rank], x[rank], 1, BKCL_FLOAT, BKCL_PRODUCT));
    OK(bkcl_group_end());
    for (int rank : {0, 1}) CHECK(!xpu_set_device(devices[rank]) && holds(x[rank], {6}) && !xpu_free(x[rank]));
    OK(bkcl_destroy_context(comms[0]) || bkcl_comm_abort(comms[1]));
  }
}

void bad_arguments() {
  Buffers buffers;
  int* on_device = buffers.with<int>({0});
  BKCLContext_t comm, *no_place = nullptr;
  CHECK(bkcl_get_unique_id(nullptr) == BKCLResult_t::BKCL_INVALID_ARGUMENT);
  CHECK(bkcl_init_rank(&comm, 0, 1, nullptr) == BKCL_INVALID_ARGUMENT && !comm);
  CHECK(bkcl_barrier(comm) == BKCL_INVALID_ARGUMENT);
  CHECK(bkcl_comm_init_all(no_place, 1) == BKCL_INVALID_ARGUMENT);
  CHECK(bkcl_comm_init_all(&comm, 1, on_device) == BKCL_INVALID_ARGUMENT);
  CHECK(bkcl_comm_init_all(&comm, -1) == BKCL_INVALID_ARGUMENT);
  OK(bkcl_comm_init_all(&comm, 1));
  CHECK(bkcl_all_reduce(comm, on_device, on_device, -1, BKCL_INT32, BKCL_ADD) == BKCL_INVALID_ARGUMENT);
  OK(bkcl_destroy_context(comm));
}

void all_receive_first(BKCLContext_t comm, int rank) {
  Buffers buffers;
  float* x = buffers.with(Floats(1));
  if (rank == 0) OK(bkcl_recv(comm, x, 1, 1, BKCL_FLOAT));  // rank 0
  if (rank == 1) OK(bkcl_recv(comm, x, 1, 2, BKCL_FLOAT));  // rank 1
  if (rank == 2) OK(bkcl_recv(comm, x, 1, 0, BKCL_FLOAT));  // rank 2
  CHECK(xpu_wait() != 0);
}

// Rank 0 is late in real time alone.
void timed(BKCLContext_t comm, int rank) {
  const auto began = std::chrono::steady_clock::now();
  for (const clock_t start = clock(); rank == 0 && clock() - start < CLOCKS_PER_SEC / 4;) continue;
  OK(bkcl_barrier(comm));
  printf("%f\n", std::chrono::duration<double>(std::chrono::steady_clock::now() - began).count());
}

}  // namespace

int main(int, char** arguments) {
  const std::map<std::string, void (*)()> scenarios = {
      {"threads", [] { on_threads(every_collective); }},
      {"one_thread", one_thread},
      {"bad_arguments", bad_arguments},
      {"deadlock", [] { on_threads(all_receive_first); }},
      {"timed", [] { on_threads(timed); }},
  };
  scenarios.at(arguments[1])();
}
