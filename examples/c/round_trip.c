/* Sends an array to the device and back on a stream, with the runtime alone.

   xpusim sdk sdk
   cc -g round_trip.c -Isdk/include -Lsdk/lib64 -Wl,-rpath,"$PWD/sdk/lib64" -lxpurt -o round_trip
   xpusim run ./round_trip */
#include <stdio.h>
#include <stdlib.h>

#include "xpu/runtime.h"

enum { COUNT = 1 << 16, BYTES = COUNT * sizeof(int) };

static void check(int code) {
  if (code != XPU_SUCCESS) {
    fprintf(stderr, "the runtime failed: %s\n", xpu_strerror(code));
    exit(1);
  }
}

int main(void) {
  void *sent, *received, *device;
  XPUStream stream;
  check(xpu_host_alloc(&sent, BYTES, 0));
  check(xpu_host_alloc(&received, BYTES, 0));
  check(xpu_malloc(&device, BYTES, XPU_MEM_MAIN));
  check(xpu_stream_create(&stream));
  for (int i = 0; i < COUNT; i++) ((int*)sent)[i] = i;

  check(xpu_memcpy_async(device, sent, BYTES, XPU_HOST_TO_DEVICE, stream));
  check(xpu_memcpy_async(received, device, BYTES, XPU_DEVICE_TO_HOST, stream));
  check(xpu_wait(stream)); /* Without this, `received` does not hold the data yet. */
  const int intact = memcmp(sent, received, BYTES) == 0;
  printf("%d values came back %s\n", COUNT, intact ? "intact" : "changed");

  check(xpu_stream_destroy(stream));
  check(xpu_free(device));
  check(xpu_host_free(received));
  check(xpu_host_free(sent));
  return !intact;
}
