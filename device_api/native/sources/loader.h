#include "xpu/xpusim/slot.h"

/* Run the function `name` for the code at `return_address`. If that lies in a function of the SDK's headers that was
   not inlined, `caller` is where that one returns to. `slots` is the list of its arguments, or null for none.
   Returns its result, or `failure` if it cannot be run. */
int64_t xpusim_enter(const char* name, const void* return_address, const void* caller, const struct xpusim_slot* slots,
                     int failure);

/* The same for what is no call of the program's, and so leaves its simulated clock alone. */
int64_t xpusim_enter_untimed(const char* name, const void* return_address, const void* caller,
                             const struct xpusim_slot* slots, int failure);

/* Other code may come to have the same addresses, so the next call forgets the places that it knew. */
void xpusim_note_unloaded_code(void);

int xpusim_in_emulator(void);

/* Whether this thread is inside a call, in a Python that this library started. */
int xpusim_in_own_python(void);

void xpusim_explain_crashes(void);
