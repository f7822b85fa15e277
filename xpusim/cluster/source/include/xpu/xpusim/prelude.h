// `xpusim cc` puts this before each .xpu file. It includes nothing, since a kernel's int64_t is not libc's.
#pragma once
#pragma GCC system_header

// What size_t and ptrdiff_t become in device functions.
typedef unsigned __xpu_size_t;
typedef int __xpu_ptrdiff_t;

// Inline assembly becomes calls of the functions that the kernel headers put here, one for each mnemonic.
namespace xpusim_asm {
typedef int scratch_register __attribute__((ext_vector_type(16)));
}

extern "C" {
// Clang calls this for <<<>>>. Its return address is the launch's place, so two calls must not become one.
__attribute__((nomerge, visibility("default"))) int cudaConfigureCall(int clusters, int cores, void* stream = 0)
    __asm__("xpusim_configure_launch");
__attribute__((visibility("default"))) int xpusim_launch_code();
}

#ifdef __xpu_on_host__
#pragma GCC visibility push(default)
extern "C" {
void xpusim_register_kernel(const void* stub, const void* image, const char* symbol);
void xpusim_forget_image(const void* image);
void xpusim_add_argument(const void* value, __SIZE_TYPE__ size);
int xpusim_launch(const void* stub);
}
#pragma GCC visibility pop

// The code that clang writes calls these by CUDA's names. They are private to the file, so a real CUDA is unharmed.
namespace xpusim_registration {

#define XPUSIM_AS(name, result, ...)              \
  static result name(__VA_ARGS__) __asm__(#name); \
  __attribute__((used)) static result name(__VA_ARGS__)

static const void* image;

XPUSIM_AS(__cudaRegisterFatBinary, void**, void** wrapper) {
  image = wrapper[1];
  return wrapper;
}
XPUSIM_AS(__cudaRegisterFunction, int, void**, void* stub, char* symbol, char*, int, void*, void*, void*, void*, int*) {
  xpusim_register_kernel(stub, image, symbol);
  return 0;
}
XPUSIM_AS(__cudaRegisterVar, void, void**, char*, char*, char*, int, __SIZE_TYPE__, int, int) {}
XPUSIM_AS(cudaSetupArgument, int, void* value, __SIZE_TYPE__ size, __SIZE_TYPE__) {
  xpusim_add_argument(value, size);
  return 0;
}
XPUSIM_AS(cudaLaunch, int, void* stub) { return xpusim_launch(stub); }

// Clang would unregister before static destructors, which may still launch.
XPUSIM_AS(__cudaUnregisterFatBinary, void, void**) {}
__attribute__((destructor(101))) static void forget_image() {
  if (image) xpusim_forget_image(image);
}

#undef XPUSIM_AS

}  // namespace xpusim_registration
#endif
