// Programs that time themselves, chosen by name. Each prints lines of a name and a number of microseconds.
#include <poll.h>
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <sys/wait.h>

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <functional>
#include <future>
#include <map>
#include <string>
#include <thread>

#include "check.h"
#include "xpu/xdnn.h"
#include "xpu/xpusim.h"

namespace api = baidu::xpu::api;
using namespace std::chrono;

const int COUNT = 1 << 20, LAUNCHES = 20;
const milliseconds WAIT(50);

double real_us() {
  timespec now;
  OK(syscall(SYS_clock_gettime, CLOCK_MONOTONIC, &now));
  return now.tv_sec * 1e6 + now.tv_nsec / 1e3;
}

void measure(const char* name, const std::function<void()>& action) {
  const double real = real_us();
  const auto start = steady_clock::now();
  action();
  const double shown = duration<double, std::micro>(steady_clock::now() - start).count();
  printf("%s %f\nreal_%s %f\n", name, shown, name, real_us() - real);
}

struct Card {
  explicit Card(int device) {
    OK(xpu_set_device(device));
    ctx = api::create_context();
    OK(xpu_malloc(reinterpret_cast<void**>(&x), COUNT * sizeof(float)) || api::constant(ctx, x, COUNT, 1.0f));
    OK(xpu_wait());
  }
  ~Card() { OK(xpu_free(x)), destroy_context(ctx); }
  void work() {
    for (int i = 0; i < LAUNCHES; i++) OK(api::relu(ctx, x, x, COUNT));
    OK(xpu_wait());
  }
  api::Context* ctx;
  float* x;
};

void benchmark() {
  const auto before_any_call = system_clock::now();
  Card card(0);
  timeval start, end;
  const double start_us = xpusim_now_us();
  gettimeofday(&start, nullptr);
  measure("chrono", [&] { card.work(); });
  gettimeofday(&end, nullptr);
  printf("gettimeofday %f\n", (end.tv_sec - start.tv_sec) * 1e6 + (end.tv_usec - start.tv_usec));
  printf("now_us %f\n", xpusim_now_us() - start_us);
  measure("no_wait", [&] { OK(api::relu(card.ctx, card.x, card.x, COUNT)); });
  OK(xpu_wait());
  printf("whole %f\n", duration<double, std::micro>(system_clock::now() - before_any_call).count());
}

// The first thread is joined before the others really begin.
void drive(int cards) {
  std::atomic<bool> go(false);
  std::vector<std::thread> threads;
  for (int device = 0; device < cards; device++)
    threads.emplace_back([&go, device] {
      while (device && !go) std::this_thread::yield();
      Card(device).work();
    });
  for (auto& thread : threads) thread.join(), go = true;
}

void threads() {
  measure("first", [] { drive(4); });
  measure("one", [] { drive(1); });
  measure("four", [] { drive(4); });
  measure("nested", [] { std::thread([] { drive(4), drive(4); }).join(); });
}

timespec after_wait(clockid_t clock) {
  timespec time;
  clock_gettime(clock, &time);
  time.tv_nsec += nanoseconds(WAIT).count();
  return {time.tv_sec + time.tv_nsec / 1000000000, time.tv_nsec % 1000000000};
}

void waits() {
  Card(0).work();  // Now the real clocks are far ahead.
  std::mutex mutex;
  std::unique_lock<std::mutex> lock(mutex);
  std::condition_variable condition;
  const auto never = [] { return false; };
  measure("usleep", [] { usleep(microseconds(WAIT).count()); });
  measure("sleep_for", [] { std::this_thread::sleep_for(WAIT); });
  measure("sleep_until", [] { std::this_thread::sleep_until(system_clock::now() + WAIT); });
  measure("clock_nanosleep", [] {
    const timespec deadline = after_wait(CLOCK_MONOTONIC);
    OK(clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &deadline, nullptr));
  });
  measure("sleeping_thread", [] { std::thread([] { std::this_thread::sleep_for(WAIT); }).join(); });
  measure("wait_for", [&] { condition.wait_for(lock, WAIT, never); });
  measure("wait_until", [&] { condition.wait_until(lock, system_clock::now() + WAIT, never); });
  measure("woken_often", [&] {
    std::atomic<bool> over(false);
    std::thread waker([&] {
      while (!over) condition.notify_all(), std::this_thread::yield();
    });
    condition.wait_for(lock, WAIT, never);
    over = true;
    waker.join();
  });
  measure("future", [] { CHECK(std::promise<int>().get_future().wait_for(WAIT) == std::future_status::timeout); });
  measure("timed_mutex", [] {
    std::timed_mutex held;
    std::lock_guard<std::timed_mutex> guard(held);
    std::thread([&] { CHECK(!held.try_lock_for(WAIT)); }).join();
  });
  measure("semaphore", [] {
    sem_t empty;
    const timespec deadline = after_wait(CLOCK_REALTIME);
    CHECK(!sem_init(&empty, 0, 0) && sem_timedwait(&empty, &deadline) == -1 && errno == ETIMEDOUT);
  });
  measure("poll", [] { OK(poll(nullptr, 0, WAIT.count())); });
}

void no_calls() {
  measure("spin", [] {
    for (const auto end = steady_clock::now() + WAIT; steady_clock::now() < end;) continue;
  });
  const time_t start = time(nullptr);
  measure("sleep", [] { sleep(1); });
  printf("time %f\n", difftime(time(nullptr), start) * 1e6);
  measure("interrupted", [] {
    signal(SIGALRM, [](int) {});
    ualarm(microseconds(WAIT).count(), 0);
    CHECK(sleep(1000) > 0);
  });
  measure("answered", [] { std::async(std::launch::async, [] {}).wait_for(seconds(1000)); });
}

void forks() {
  Card card(0);
  if (!fork()) measure("child", [&] { std::thread([&] { card.work(); }).join(); }), fflush(stdout), _exit(0);
  int status;
  CHECK(wait(&status) > 0 && !status);
  measure("parent", [&] { card.work(); });
}

extern "C" int run(const char* name) {
  const std::map<std::string, void (*)()> programs = {
      {"benchmark", benchmark}, {"threads", threads}, {"waits", waits}, {"no_calls", no_calls}, {"forks", forks}};
  programs.at(name)();
  return 0;
}

int main(int, char** arguments) { return run(arguments[1]); }
