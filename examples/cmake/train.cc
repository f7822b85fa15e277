// Trains a network of two layers to tell three spirals apart, with xdnn calls alone.
#include <cmath>
#include <cstdio>
#include <cstdlib>

#include "xpu/xdnn.h"

namespace xdnn = baidu::xpu::api;

const int POINTS = 96, INPUTS = 2, HIDDEN = 32, CLASSES = 3, STEPS = 100, NO_CLASS = -100;
const float RATE = 0.03f, BETA1 = 0.9f, BETA2 = 0.999f, EPS = 1e-8f, DECAY = 0.01f;

static void check(int code) {
  if (code != 0) std::exit(1);  // xpusim has said why.
}

template <typename T>
static T* upload(xdnn::ctx_guard& guard, const std::vector<T>& values) {
  T* device = guard.alloc<T>(values.size());
  check(xpu_memcpy(device, values.data(), values.size() * sizeof(T), XPU_HOST_TO_DEVICE));
  return device;
}

static float download(const float* device) {
  float value;
  check(xpu_memcpy(&value, device, sizeof value, XPU_DEVICE_TO_HOST));
  return value;
}

// A trained tensor, with its gradient and the moments that Adam keeps.
struct Parameter {
  Parameter(xdnn::ctx_guard& guard, int count)
      : size(count), value(zeros(guard)), grad(zeros(guard)), moment1(zeros(guard)), moment2(zeros(guard)) {}
  float* zeros(xdnn::ctx_guard& guard) const { return upload(guard, std::vector<float>(size)); }

  int size;
  float *value, *grad, *moment1, *moment2;
};

// y = act(x w + b), for all the points at once.
struct Dense {
  Dense(xdnn::Context* context, xdnn::ctx_guard& guard, int inputs, int outputs, int seed)
      : ctx(context), k(inputs), n(outputs), w(guard, k * n), b(guard, n),
        y(guard.alloc<float>(POINTS * n)), dy(guard.alloc<float>(POINTS * n)) {
    check(xdnn::random(ctx, w.value, w.size, -1.0f, 1.0f, seed));
  }

  void forward(const float* x, xdnn::Activation_t act) {
    check(xdnn::fc_fusion<float, float, float, float>(ctx, x, w.value, y, POINTS, n, k, false, false, nullptr, nullptr,
                                                      nullptr, k, n, n, /*alpha=*/1, /*beta=*/0, b.value, act));
  }

  // From dy, which is the gradient of x w + b. The first layer needs no dx.
  void backward(const float* x, float* dx) {
    const auto product = xdnn::fc<float, float, float, float>;
    check(product(ctx, x, dy, w.grad, k, n, POINTS, /*x_trans=*/true, false, nullptr, nullptr, nullptr));
    check(xdnn::reduce_sum(ctx, dy, b.grad, {POINTS, n}, {0}));
    if (dx) check(product(ctx, dy, w.value, dx, POINTS, k, n, false, /*w_trans=*/true, nullptr, nullptr, nullptr));
  }

  xdnn::Context* ctx;
  int k, n;
  Parameter w, b;
  float *y, *dy;
};

// Returns the share of the points that the network gets right in the end.
static float train(xdnn::Context* ctx) {
  std::vector<float> points;
  std::vector<int> classes;
  for (int i = 0; i < POINTS; i++) {
    const double radius = 2.0 * (i + 1) / POINTS, angle = 2 * radius + 2.1 * (i % CLASSES);
    points.insert(points.end(), {float(radius * std::cos(angle)), float(radius * std::sin(angle))});
    classes.push_back(i % CLASSES);
  }

  xdnn::ctx_guard guard(ctx);
  const float* x = upload(guard, points);
  const int* label = upload(guard, classes);
  const float* rate = upload<float>(guard, {RATE});
  const float* dloss = upload(guard, std::vector<float>(POINTS, 1.0f / POINTS));  // The gradient of a mean.
  float *beta1_pow = upload<float>(guard, {BETA1}), *beta2_pow = upload<float>(guard, {BETA2});
  float *softmax = guard.alloc<float>(POINTS * CLASSES), *losses = guard.alloc<float>(POINTS);
  float* result = guard.alloc<float>(1);
  Dense hidden(ctx, guard, INPUTS, HIDDEN, /*seed=*/1), output(ctx, guard, HIDDEN, CLASSES, /*seed=*/2);

  for (int step = 0; step < STEPS; step++) {
    hidden.forward(x, xdnn::Activation_t::TANH);
    output.forward(hidden.y, xdnn::Activation_t::LINEAR);
    check(xdnn::hard_softmax_with_cross_entropy(ctx, output.y, label, softmax, losses, NO_CLASS, POINTS, CLASSES));
    if (step % 10 == 0) {
      check(xdnn::reduce_mean(ctx, losses, result, {POINTS}, {0}));
      std::printf("step %3d  loss %.6f\n", step, download(result));
    }

    check(xdnn::hard_softmax_with_cross_entropy_grad(ctx, dloss, label, softmax, output.dy, NO_CLASS,
                                                     /*use_softmax=*/true, POINTS, CLASSES));
    output.backward(hidden.y, hidden.dy);
    check(xdnn::tanh_grad(ctx, nullptr, hidden.y, hidden.dy, hidden.dy, POINTS * HIDDEN));
    hidden.backward(x, nullptr);

    for (const Parameter& p : {hidden.w, hidden.b, output.w, output.b})
      check(xdnn::adamw(ctx, p.grad, p.moment1, p.moment2, p.value, beta1_pow, beta2_pow, rate, p.moment1, p.moment2,
                        p.value, BETA1, BETA2, EPS, DECAY, p.size));
    check(xdnn::scale(ctx, beta1_pow, beta1_pow, 1, true, BETA1, 0));
    check(xdnn::scale(ctx, beta2_pow, beta2_pow, 1, true, BETA2, 0));
  }

  int *guesses = guard.alloc<int>(POINTS), *counts = guard.alloc<int>(2);
  check(xdnn::argmax(ctx, output.y, guesses, {POINTS, CLASSES}, 1));
  check(xdnn::accuracy(ctx, guesses, label, POINTS, 1, counts, counts + 1, result));
  return download(result);
}

int main() {
  xdnn::Context* ctx = xdnn::create_context();
  const float accuracy = train(ctx);
  destroy_context(ctx);
  std::printf("accuracy %.2f\n", accuracy);
  return accuracy > 0.95f ? 0 : 1;
}
