/* A host dereference of a device pointer crashes, as on the card. This says which allocation it was first. */
#define _GNU_SOURCE
#include <signal.h>
#include <ucontext.h>
#include <unistd.h>

#include "loader.h"

enum { EXPLAIN_SECONDS = 20, MOST_REGISTERS = 31 };

static void explain(const void* instruction, const void* registers, int count) {
  struct xpusim_slot slots[1 + MOST_REGISTERS] = {{count, XPUSIM_LIST}};
  for (int i = 0; i < count; i++) slots[1 + i].bits = ((const int64_t*)registers)[i];
  alarm(EXPLAIN_SECONDS); /* Python is not safe in a signal handler, and might never return. */
  xpusim_enter_untimed("crash", (const char*)instruction + 1, NULL, slots, 0);
}

static void on_fault(int number, siginfo_t* information, void* context) {
  const mcontext_t* machine = &((ucontext_t*)context)->uc_mcontext;
#if defined(__x86_64__)
  /* An address that no process could map is reported with no address, so the registers have to tell. */
  if (information->si_code == SI_KERNEL) explain((const void*)machine->gregs[REG_RIP], machine->gregs, REG_RSP);
#elif defined(__aarch64__)
  if ((uint64_t)information->si_addr >> 55 & 1) explain((const void*)machine->pc, machine->regs, MOST_REGISTERS);
#endif
  raise(number);
}

/* A program, sanitizer or virtual machine that handles these signals itself keeps them. */
void xpusim_explain_crashes(void) {
  const int signals[] = {SIGSEGV, SIGBUS};
  struct sigaction current, ours = {.sa_sigaction = on_fault, .sa_flags = SA_SIGINFO | SA_RESETHAND};
  for (int i = 0; i < 2; i++)
    if (!sigaction(signals[i], NULL, &current) && current.sa_handler == SIG_DFL) sigaction(signals[i], &ours, NULL);
}
