// As little of Paddle's framework as its XPU kernels need.
#pragma once

#include <algorithm>
#include <numeric>
#include <stdexcept>

#include "xpu/xdnn.h"

namespace xpu = baidu::xpu::api;

#define PADDLE_THROW(error) throw error
#define PADDLE_ENFORCE_EQ(got, want, error) \
  if (int64_t(got) != int64_t(want)) throw error
#define PADDLE_ENFORCE_XDNN_SUCCESS(code, name) PADDLE_ENFORCE_EQ(code, xpu::SUCCESS, std::runtime_error(name))
#define REGISTER_OP_XPU_KERNEL(name, ...) \
  static const auto* name##_kernel = paddle::framework::kernels()[#name] = new __VA_ARGS__

namespace phi {

using DDim = std::vector<int64_t>;

inline DDim slice_ddim(const DDim& dims, int begin, int end) { return DDim(dims.begin() + begin, dims.begin() + end); }

template <typename T>
std::vector<T> vectorize(const DDim& dims) { return std::vector<T>(dims.begin(), dims.end()); }

inline void UpdatePaddingAndDilation(std::vector<int>* paddings, std::vector<int>* dilations,
                                     const std::string& algorithm, const DDim& image, const std::vector<int>& strides,
                                     const std::vector<int>& ksize) {
  if (paddings->size() == 2) *paddings = {(*paddings)[0], (*paddings)[0], (*paddings)[1], (*paddings)[1]};
  if (algorithm == "VALID") *paddings = {0, 0, 0, 0};
  for (int axis = 0; axis < 2 && algorithm == "SAME"; axis++) {
    const int size = int(image[axis]), windows = (size + strides[axis] - 1) / strides[axis];
    const int total = std::max((windows - 1) * strides[axis] + ksize[axis] - size, 0);
    (*paddings)[2 * axis] = total / 2, (*paddings)[2 * axis + 1] = total - total / 2, (*dilations)[axis] = 1;
  }
}

}  // namespace phi

namespace paddle {
namespace platform {

struct XPUPlace {};
struct XPUDeviceContext {
  xpu::Context* context = xpu::create_context();
  ~XPUDeviceContext() { destroy_context(context); }
  xpu::Context* x_context() const { return context; }
};
namespace errors {
using InvalidArgument = std::invalid_argument;
}

}  // namespace platform

namespace framework {

using phi::DDim;

inline std::string GradVarName(const std::string& name) { return name + "@GRAD"; }

struct Tensor {
  DDim shape;
  std::shared_ptr<void> memory;

  const DDim& dims() const { return shape; }
  int64_t numel() const { return std::accumulate(shape.begin(), shape.end(), int64_t(1), std::multiplies<int64_t>()); }
  template <typename T> const T* data() const { return static_cast<const T*>(memory.get()); }
  template <typename T> T* data() { return static_cast<T*>(memory.get()); }
  template <typename T>
  T* mutable_data(platform::XPUPlace) {
    void* pointer;
    PADDLE_ENFORCE_EQ(xpu_malloc(&pointer, numel() * sizeof(T)), XPU_SUCCESS, std::bad_alloc());
    memory.reset(pointer, xpu_free);
    return data<T>();
  }
};

struct Attribute {
  std::string text;
  std::vector<int> numbers;

  void get(std::string& value) const { value = text; }
  void get(std::vector<int>& value) const { value = numbers; }
  template <typename T> void get(T& value) const { value = numbers.at(0); }
};

struct ExecutionContext {
  platform::XPUDeviceContext device;
  std::map<std::string, Attribute> attributes;
  mutable std::map<std::string, Tensor> inputs, outputs;

  template <typename T> const T* Input(const std::string& name) const { return &inputs.at(name); }
  template <typename T> T* Output(const std::string& name) const { return outputs.count(name) ? &outputs[name] : nullptr; }
  template <typename T> const T& device_context() const { return device; }
  platform::XPUPlace GetPlace() const { return {}; }
  template <typename T>
  T Attr(const std::string& name) const {
    T value;
    attributes.at(name).get(value);
    return value;
  }
};

template <typename T>
struct OpKernel {
  virtual void Compute(const ExecutionContext& context) const = 0;
};

inline std::map<std::string, const OpKernel<float>*>& kernels() {
  static std::map<std::string, const OpKernel<float>*> registered;
  return registered;
}

}  // namespace framework

namespace operators {
using Tensor = framework::Tensor;
}

}  // namespace paddle
