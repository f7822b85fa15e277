/* Stands in front of libc's clocks, sleeps, timed waits and joins. With the host clock each only passes the call on.

   Every library holds this, since any may be the one that comes before libc. Only the first of them acts. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <linux/futex.h>
#include <stdarg.h>
#include <string.h>
#include <sys/syscall.h>
#include <sys/time.h>

#include "clock.h"

static const char this_library;
const char* xpusim_first_library = &this_library;

static int acts(void) { return xpusim_clock_is_simulated && xpusim_first_library == &this_library; }
static int simulates(void) { return acts() && xpusim_in_program(); }

static void* find_next(const char* name) {
  /* Before glibc 2.36, dlsym gives the version of this one that is for an older kind of condition variable. */
  void* next = strcmp(name, "pthread_cond_timedwait") ? NULL : dlvsym(RTLD_NEXT, name, "GLIBC_2.3.2");
  if (!next) next = dlsym(RTLD_NEXT, name);
  return next ? next : dlsym(RTLD_DEFAULT, name); /* libc comes first, and only a dlsym on this library leads here. */
}

/* The C name is not libc's, whose headers declare these differently from release to release. The next definition is
   found early, since dlsym is not safe everywhere, or else on demand, for another library's constructor. */
#define NEXT(name) (next_##name ? next_##name : (next_##name = find_next(#name)))
#define REPLACE(result, name, ...)                                                 \
  static result (*next_##name)(__VA_ARGS__);                                       \
  __attribute__((constructor)) static void find_##name(void) { (void)NEXT(name); } \
  result xpusim_##name(__VA_ARGS__) __asm__(#name);                                \
  result xpusim_##name(__VA_ARGS__)

typedef const struct timespec* Time;

/* Readings. */

REPLACE(int, clock_gettime, clockid_t clock, struct timespec* now) {
  return simulates() && xpusim_read_clock(clock, now) ? 0 : NEXT(clock_gettime)(clock, now);
}

REPLACE(int, timespec_get, struct timespec* now, int base) {
  if (simulates() && base == TIME_UTC && xpusim_read_clock(CLOCK_REALTIME, now)) return base;
  return NEXT(timespec_get)(now, base);
}

REPLACE(int, gettimeofday, struct timeval* result, void* zone) {
  struct timespec now;
  if (!simulates() || !result || !xpusim_read_clock(CLOCK_REALTIME, &now)) return NEXT(gettimeofday)(result, zone);
  const int error = zone ? NEXT(gettimeofday)(result, zone) : 0;
  *result = (struct timeval){.tv_sec = now.tv_sec, .tv_usec = now.tv_nsec / 1000};
  return error;
}

REPLACE(time_t, time, time_t* result) {
  struct timespec now;
  if (!simulates() || !xpusim_read_clock(CLOCK_REALTIME, &now)) return NEXT(time)(result);
  if (result) *result = now.tv_sec;
  return now.tv_sec;
}

/* Sleeps. They really sleep too, since the program may be giving another thread or process time. */

REPLACE(int, clock_nanosleep, clockid_t clock, int flags, Time asked, struct timespec* remaining) {
  if (!simulates() || clock < 0 || clock == CLOCK_PROCESS_CPUTIME_ID)
    return NEXT(clock_nanosleep)(clock, flags, asked, remaining);
  struct timespec real, left = {0};
  if (flags & TIMER_ABSTIME) {
    const int error = NEXT(clock_nanosleep)(clock, flags, xpusim_real_deadline(asked, &real), NULL);
    if (!error) xpusim_reach_deadline(asked);
    return error;
  }
  const int64_t length = xpusim_nanoseconds(asked);
  const int error = NEXT(clock_nanosleep)(clock, flags, asked, &left);
  if (length > 0 && (!error || error == EINTR)) xpusim_spend(length - (error ? xpusim_nanoseconds(&left) : 0));
  if (error == EINTR && remaining) *remaining = left;
  return error;
}

REPLACE(int, nanosleep, Time length, struct timespec* remaining) {
  if (!simulates()) return NEXT(nanosleep)(length, remaining);
  const int error = xpusim_clock_nanosleep(CLOCK_MONOTONIC, 0, length, remaining);
  return error ? (errno = error, -1) : 0;
}

REPLACE(int, usleep, unsigned microseconds) {
  const struct timespec length = {.tv_sec = microseconds / 1000000, .tv_nsec = microseconds % 1000000 * 1000};
  return simulates() ? xpusim_nanosleep(&length, NULL) : NEXT(usleep)(microseconds);
}

REPLACE(unsigned, sleep, unsigned seconds) {
  if (!simulates()) return NEXT(sleep)(seconds);
  struct timespec left = {.tv_sec = seconds};
  return xpusim_nanosleep(&left, &left) ? left.tv_sec : 0;
}

/* Timed waits. One that runs out moves the clock to its end, or the caller would see time left and wait again. */

#define WAIT_UNTIL(name, timed_out, ...)                                             \
  if (!simulates()) return NEXT(name)(__VA_ARGS__, deadline);                        \
  struct timespec real;                                                              \
  const int result = NEXT(name)(__VA_ARGS__, xpusim_real_deadline(deadline, &real)); \
  if (timed_out) xpusim_reach_deadline(deadline);                                    \
  return result

#define PTHREAD_WAIT(name, ...) WAIT_UNTIL(name, result == ETIMEDOUT, __VA_ARGS__)
#define SEMAPHORE_WAIT(name, ...) WAIT_UNTIL(name, result && errno == ETIMEDOUT, __VA_ARGS__)
#define REPLACE_BOTH(WAIT, timed, clocked)                                  \
  REPLACE(int, timed, void* object, Time deadline) { WAIT(timed, object); } \
  REPLACE(int, clocked, void* object, clockid_t clock, Time deadline) { WAIT(clocked, object, clock); }

REPLACE_BOTH(PTHREAD_WAIT, pthread_mutex_timedlock, pthread_mutex_clocklock)
REPLACE_BOTH(PTHREAD_WAIT, pthread_rwlock_timedrdlock, pthread_rwlock_clockrdlock)
REPLACE_BOTH(PTHREAD_WAIT, pthread_rwlock_timedwrlock, pthread_rwlock_clockwrlock)
REPLACE_BOTH(SEMAPHORE_WAIT, sem_timedwait, sem_clockwait)

REPLACE(int, pthread_cond_timedwait, void* condition, void* mutex, Time deadline) {
  PTHREAD_WAIT(pthread_cond_timedwait, condition, mutex);
}

REPLACE(int, pthread_cond_clockwait, void* condition, void* mutex, clockid_t clock, Time deadline) {
  PTHREAD_WAIT(pthread_cond_clockwait, condition, mutex, clock);
}

/* std::future and std::counting_semaphore wait on a futex themselves. Like libc's own, this passes six arguments on. */
REPLACE(long, syscall, long number, ...) {
  long words[6];
  va_list arguments;
  va_start(arguments, number);
  for (int i = 0; i < 6; i++) words[i] = va_arg(arguments, long);
  va_end(arguments);
  const int operation = number == SYS_futex ? (int)words[1] & FUTEX_CMD_MASK : -1;
  if ((operation != FUTEX_WAIT && operation != FUTEX_WAIT_BITSET) || !simulates())
    return NEXT(syscall)(number, words[0], words[1], words[2], words[3], words[4], words[5]);
  struct timespec real;
  const Time asked = (Time)words[3], given = operation == FUTEX_WAIT ? asked : xpusim_real_deadline(asked, &real);
  const long result = NEXT(syscall)(number, words[0], words[1], words[2], given, words[4], words[5]);
  if (result < 0 && errno == ETIMEDOUT)
    operation == FUTEX_WAIT ? xpusim_spend(xpusim_nanoseconds(asked)) : xpusim_reach_deadline(asked);
  return result;
}

static int after_polling(int ready, int64_t microseconds) {
  if (!ready && simulates()) xpusim_spend(microseconds * 1000);
  return ready;
}

REPLACE(int, poll, void* files, unsigned long count, int milliseconds) {
  return after_polling(NEXT(poll)(files, count, milliseconds), milliseconds * INT64_C(1000));
}

REPLACE(int, epoll_wait, int file, void* events, int count, int milliseconds) {
  return after_polling(NEXT(epoll_wait)(file, events, count, milliseconds), milliseconds * INT64_C(1000));
}

REPLACE(int, select, int count, void* reading, void* writing, void* failing, struct timeval* timeout) {
  const struct timeval asked = timeout ? *timeout : (struct timeval){0};
  const int ready = NEXT(select)(count, reading, writing, failing, timeout);
  return ready ? ready : after_polling(ready, asked.tv_sec * INT64_C(1000000) + asked.tv_usec);
}

/* Threads. */

REPLACE(int, pthread_create, pthread_t* id, const pthread_attr_t* attributes, void* (*function)(void*),
        void* argument) {
  if (!acts()) return NEXT(pthread_create)(id, attributes, function, argument);
  return xpusim_create_thread(NEXT(pthread_create), id, attributes, function, argument);
}

#define JOIN(call)                                     \
  if (!acts()) return call;                            \
  struct xpusim_thread* other = xpusim_begin_join(id); \
  return xpusim_end_join(other, call)

REPLACE(int, pthread_join, pthread_t id, void** returned) { JOIN(NEXT(pthread_join)(id, returned)); }
REPLACE(int, pthread_tryjoin_np, pthread_t id, void** returned) { JOIN(NEXT(pthread_tryjoin_np)(id, returned)); }

static int join_until(pthread_t id, void** returned, Time deadline);
REPLACE(int, pthread_timedjoin_np, pthread_t id, void** returned, Time deadline) {
  JOIN(join_until(id, returned, deadline));
}

static int join_until(pthread_t id, void** returned, Time deadline) {
  PTHREAD_WAIT(pthread_timedjoin_np, id, returned);
}
