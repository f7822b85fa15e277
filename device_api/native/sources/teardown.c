/* Keeps Python's extensions alive to the very end of the process.

   They load at the first call, after the program's static objects were made, so exit() would destroy LLVM's statics
   first, and an operator called from a static destructor would crash. Their destructors are never registered instead.
   Every library holds this, since any may be the one that comes before libc. */
#define _GNU_SOURCE
#include <dlfcn.h>

#include "loader.h"

int __cxa_atexit(void (*destructor)(void*), void* object, void* module) {
  if (xpusim_in_own_python()) return 0;
  int (*next)(void (*)(void*), void*, void*) = dlsym(RTLD_NEXT, "__cxa_atexit");
  if (!next) next = dlsym(dlopen("libc.so.6", RTLD_LAZY | RTLD_NOLOAD), "__cxa_atexit");
  return next(destructor, object, module);
}
