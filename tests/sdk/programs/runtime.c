/* Calls every function of the runtime from C99, on two devices. */
#include "check.h"
#include "xpu/runtime_ex.h"
#include "xpu/xpusim.h"

static void devices(void) {
  int count = 0, current = -1, ids[3] = {-1, -1, -1};
  uint32_t major = 0, minor = 0, driver_major = 0, driver_minor = 0;
  uint64_t model = 0;
  OK(xpu_device_count(&count) || xpu_device_list(ids));
  CHECK(count == 2 && ids[0] == 0 && ids[1] == 1 && ids[2] == -1);
  OK(xpu_set_device(DEVICE_SIMULATOR(1)) || xpu_current_device(&current) || xpu_set_device(0));
  CHECK(current == 1 && DEVICE_SIMULATOR(current) == 65);
  OK(xpu_device_get_attr(&model, XPUATTR_MODEL, 1));
  CHECK(model == R200 && !strcmp(xpu_device_model_str((int)model), "R200"));
  CHECK(!strcmp(xpu_device_model_str(R200_8F), "R200-8F") && !strcmp(xpu_device_model_str(99), "Unknown model"));
  OK(xpu_get_runtime_version(&major, &minor) || xpu_get_driver_version(&driver_major, &driver_minor));
  CHECK(major > 0 && major == driver_major && minor == driver_minor);
}

static void copies(void) {
  int sent[4] = {1, 2, 3, 4}, received[4] = {0}, *pinned;
  void *first, *second, *remote;
  uint64_t cycles = 0, nanoseconds = 1;
  XPUStream stream;
  XPUEvent event;
  OK(xpu_profiler_start() || xpusim_span_begin("copies"));
  OK(xpu_malloc(&first, 16, XPU_MEM_MAIN) || xpu_malloc_ex(&second, 16, XPU_MEM_L3));
  OK(xpu_set_device(1) || xpu_malloc(&remote, 16, XPU_MEM_MAIN) || xpu_set_device(0));
  OK(xpu_memcpy(first, sent, 16, XPU_HOST_TO_DEVICE) || xpu_memcpy_peer(1, remote, 0, first, 16));
  OK(xpu_memcpy_peer(0, second, 1, remote, 16) || xpu_memcpy_ex(received, second, 16, XPU_DEVICE_TO_HOST, &cycles));
  CHECK(cycles > 0 && !memcmp(sent, received, 16));
  OK(xpu_stream_create(&stream) || xpu_event_create(&event) || xpu_host_alloc((void**)&pinned, 16, 0));

  /* Pageable memory may be gone after the call, so its copy is over by then. */
  sent[0] = 5;
  OK(xpu_memcpy_async(first, sent, 16, XPU_HOST_TO_DEVICE, stream));
  sent[0] = 6;
  OK(xpu_memcpy_async(received, first, 16, XPU_DEVICE_TO_HOST, stream));
  CHECK(received[0] == 5);

  /* Pinned memory has its data only after a wait. */
  OK(xpu_memcpy_async(pinned, first, 16, XPU_DEVICE_TO_HOST, stream) || xpu_event_record(event, stream));
  CHECK(pinned[0] == -1);
  OK(xpu_event_wait(event));
  CHECK(pinned[0] == 5 && pinned[3] == 4);
  OK(xpu_host_register(received, 16, 0) || xpu_stream_wait_event(NULL, event));
  OK(xpu_memcpy_async(received, first, 16, XPU_DEVICE_TO_HOST, NULL));
  CHECK(received[0] == -1);
  OK(xpu_wait(NULL) || xpu_host_unregister(received));
  CHECK(received[0] == 5);

  OK(xpu_last_kernel_exec_time(&nanoseconds));
  CHECK(nanoseconds == 0);
  OK(xpusim_mark_block(first, 8) || xpusim_release_block(first) || xpusim_clear_blocks(first));
  OK(xpu_host_free(pinned) || xpu_event_destroy(event) || xpu_stream_destroy(stream));
  OK(xpu_free(first) || xpu_free(second) || xpu_free(NULL) || xpu_host_free(NULL));
  OK(xpu_set_device(1) || xpu_free(remote) || xpusim_span_end() || xpu_profiler_stop());
}

static void refusals(void) {
  void* pointer = &pointer;
  CHECK(xpu_malloc(&pointer, (uint64_t)-1, XPU_MEM_MAIN) < 0 && pointer == NULL);
  CHECK(xpu_malloc(NULL, 16, XPU_MEM_MAIN) == -XPUERR_INVALID_PARAM);
  CHECK(xpusim_span_end() == -XPUERR_INVALID_PARAM);
  CHECK(xpu_set_device(2) == -XPUERR_INVALID_DEVICE && strstr(xpusim_last_error(), "devid is 2"));
}

int main(void) {
  int code;
  if (xpu_set_device(0)) return 0; /* The library has said why, and sets the exit status. */
  devices();
  copies();
  refusals();
  for (code = -820; code <= -690; code++) puts(xpu_strerror(code));
  return 0;
}
