/* Kernels from .xpu source: where each one's device code is, and the launch that a thread is putting together.

   Registering runs as a library loads, and so never starts Python. */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

#include "loader.h"
#include "xpu/runtime.h"

static void* resized(void* memory, size_t size) {
  if (!(memory = realloc(memory, size))) fputs("xpusim: the host is out of memory\n", stderr), abort();
  return memory;
}

struct kernel {
  const void *stub, *image;
  const char* symbol;
};

static struct kernel* kernels;
static size_t kernel_count;
static pthread_mutex_t kernels_lock = PTHREAD_MUTEX_INITIALIZER;

void xpusim_register_kernel(const void* stub, const void* image, const char* symbol) {
  pthread_mutex_lock(&kernels_lock);
  kernels = resized(kernels, (kernel_count + 1) * sizeof *kernels);
  kernels[kernel_count++] = (struct kernel){stub, image, symbol};
  pthread_mutex_unlock(&kernels_lock);
}

void xpusim_forget_image(const void* image) {
  pthread_mutex_lock(&kernels_lock);
  size_t kept = 0;
  for (size_t i = 0; i < kernel_count; i++)
    if (kernels[i].image != image) kernels[kept++] = kernels[i];
  kernel_count = kept;
  pthread_mutex_unlock(&kernels_lock);
  xpusim_note_unloaded_code();
}

/* Several files may instantiate one template, and then share a stub. Linkers keep the first, and so does this. */
static struct kernel find_kernel(const void* stub) {
  struct kernel found = {0};
  pthread_mutex_lock(&kernels_lock);
  for (size_t i = 0; i < kernel_count && !found.stub; i++)
    if (kernels[i].stub == stub) found = kernels[i];
  pthread_mutex_unlock(&kernels_lock);
  return found;
}

/* After these come the address and the size of each argument. */
enum { LIST, IMAGE, SYMBOL, CLUSTERS, CORES, STREAM, FIXED_SLOTS };

/* A stack, since working out an argument may launch another kernel. */
static __thread struct launch {
  struct launch* outer;
  const void* site;
  size_t count;
  struct xpusim_slot slots[];
}* pending;
static __thread int latest_code;

static void append(int64_t bits) {
  pending = resized(pending, sizeof *pending + (pending->count + 1) * sizeof *pending->slots);
  pending->slots[pending->count++] = (struct xpusim_slot){bits, XPUSIM_INTEGER};
}

static void begin(const void* site, int clusters, int cores, void* stream) {
  struct launch* launch = resized(NULL, sizeof *launch);
  launch->outer = pending, launch->site = site, launch->count = 0;
  pending = launch;
  const int64_t fixed[FIXED_SLOTS] = {[CLUSTERS] = clusters, [CORES] = cores, [STREAM] = (int64_t)stream};
  for (int i = 0; i < FIXED_SLOTS; i++) append(fixed[i]);
}

int xpusim_configure_launch(int clusters, int cores, void* stream) {
  begin(__builtin_return_address(0), clusters, cores, stream);
  return 0;
}

/* Through a pointer a kernel can be called with no <<<>>>. That is a launch on no clusters. */
void xpusim_add_argument(const void* value, size_t size) {
  if (!pending) begin(__builtin_return_address(0), 0, 0, NULL);
  append((int64_t)value);
  append((int64_t)size);
}

int xpusim_launch(const void* stub) {
  if (!pending) begin(__builtin_return_address(0), 0, 0, NULL);
  struct launch* launch = pending;
  pending = launch->outer;
  const struct kernel kernel = find_kernel(stub);
  launch->slots[LIST] = (struct xpusim_slot){(int64_t)launch->count - 1, XPUSIM_LIST};
  launch->slots[IMAGE].bits = (int64_t)kernel.image;
  launch->slots[SYMBOL].bits = (int64_t)kernel.symbol;
  latest_code = (int)xpusim_enter("launch", launch->site, launch->site, launch->slots, -XPUERR_UNINIT);
  free(launch);
  return latest_code;
}

int xpusim_launch_code(void) { return latest_code; }
