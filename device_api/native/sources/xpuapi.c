/* The header's inline functions come here, and go on to the one simulation in libxpurt. */
#include "loader.h"

int64_t xpusim_api_call(const char* name, const struct xpusim_slot* slots, int failure, const void* caller) {
  return xpusim_enter(name, __builtin_return_address(0), caller, slots, failure);
}
