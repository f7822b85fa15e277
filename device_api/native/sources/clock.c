/* Each thread's simulated time is kept here, and squared with the timeline at its device calls. So a reading needs no
   Python, and is safe before the first call, in a signal handler and inside an allocator. */
#define _GNU_SOURCE
#include "clock.h"

#include <errno.h>
#include <stdlib.h>
#include <strings.h>

#include "loader.h"

enum { READING = 50, CLOCK_IDS = CLOCK_TAI + 1 };
#define LONGEST_SECONDS INT64_C(4000000000) /* Two such times can be added. */

struct xpusim_thread {
  int64_t host, now, unreported;
  int64_t last_deadline, last_real_deadline;
  int has_called, is_the_emulators;
  void *(*function)(void*), *argument;
  pthread_t id;
  struct xpusim_thread* next;
};

int xpusim_clock_is_simulated;
static int64_t origins[CLOCK_IDS]; /* What each clock showed at simulated time 0, or 0 if it stays real. */
static int64_t host_count = 1;
static struct xpusim_thread first_thread, *unjoined;
static pthread_mutex_t unjoined_lock = PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP; /* An allocator may create threads. */
static __thread struct xpusim_thread *known_self, unseen_self;
static __thread int reading_real_clock;

/* Through a pointer, since libc's header promises the compiler that this function never comes back into this file. */
static int (*const volatile programs_clock_gettime)(clockid_t, struct timespec*) = clock_gettime;

static int64_t new_host(void) { return __atomic_fetch_add(&host_count, 1, __ATOMIC_RELAXED); }

/* A thread that did not come from pthread_create starts at the first thread's time. */
static struct xpusim_thread* self(void) {
  if (!known_self) {
    unseen_self = (struct xpusim_thread){.host = new_host(), .now = first_thread.now};
    known_self = &unseen_self;
  }
  return known_self;
}

int xpusim_in_program(void) { return !reading_real_clock && !xpusim_in_emulator() && !self()->is_the_emulators; }

int64_t xpusim_nanoseconds(const struct timespec* time) {
  if (!time || time->tv_sec < 0 || time->tv_sec > LONGEST_SECONDS) return -1;
  return time->tv_nsec < 0 || time->tv_nsec >= XPUSIM_SECOND ? -1 : time->tv_sec * XPUSIM_SECOND + time->tv_nsec;
}

static struct timespec as_timespec(int64_t time) {
  return (struct timespec){.tv_sec = time / XPUSIM_SECOND, .tv_nsec = time % XPUSIM_SECOND};
}

static int64_t real_time(clockid_t clock) {
  struct timespec time = {0};
  reading_real_clock = 1;
  programs_clock_gettime(clock, &time);
  reading_real_clock = 0;
  return xpusim_nanoseconds(&time);
}

void xpusim_spend(int64_t length) {
  if (length > 0) self()->now += length, self()->unreported += length;
}

int xpusim_read_clock(clockid_t clock, struct timespec* time) {
  if (clock < 0 || clock >= CLOCK_IDS || !origins[clock] || !time) return 0;
  xpusim_spend(READING);
  *time = as_timespec(origins[clock] + self()->now);
  return 1;
}

/* A condition variable does not say which clock it uses, but the calendar's times are decades beyond the others. */
static clockid_t clock_of(int64_t deadline) {
  return deadline > (origins[CLOCK_REALTIME] + origins[CLOCK_MONOTONIC]) / 2 ? CLOCK_REALTIME : CLOCK_MONOTONIC;
}

static int64_t time_until(int64_t deadline) { return deadline - origins[clock_of(deadline)] - self()->now; }

const struct timespec* xpusim_real_deadline(const struct timespec* deadline, struct timespec* real) {
  struct xpusim_thread* thread = self();
  const int64_t simulated = xpusim_nanoseconds(deadline);
  if (simulated < 0) return deadline;
  /* A wait that is woken and resumed must not start afresh. */
  if (simulated != thread->last_deadline || time_until(simulated) <= 0) {
    const int64_t left = time_until(simulated);
    thread->last_deadline = simulated;
    thread->last_real_deadline = left > 0 ? real_time(clock_of(simulated)) + left : 0;
  }
  *real = as_timespec(thread->last_real_deadline);
  return real;
}

void xpusim_reach_deadline(const struct timespec* deadline) {
  const int64_t simulated = xpusim_nanoseconds(deadline);
  if (simulated >= 0) xpusim_spend(time_until(simulated));
}

static void report(struct xpusim_thread* thread) {
  const struct xpusim_slot slots[] = {{4, XPUSIM_LIST},
                                      {thread->host, XPUSIM_INTEGER},
                                      {__atomic_load_n(&host_count, __ATOMIC_RELAXED), XPUSIM_INTEGER},
                                      {thread->unreported, XPUSIM_INTEGER},
                                      {thread->now, XPUSIM_INTEGER}};
  thread->unreported = 0;
  thread->has_called = 1;
  xpusim_enter_untimed("report_time", NULL, NULL, slots, 0);
}

void xpusim_report_time(void) { report(self()); }

void xpusim_learn_time(void) {
  const int64_t now = xpusim_enter_untimed("learn_time", NULL, NULL, NULL, 0);
  if (now > self()->now) self()->now = now;
}

static struct xpusim_thread* take(pthread_t id) {
  struct xpusim_thread **link = &unjoined, *thread;
  pthread_mutex_lock(&unjoined_lock);
  while (*link && !pthread_equal((*link)->id, id)) link = &(*link)->next;
  if ((thread = *link)) *link = thread->next;
  pthread_mutex_unlock(&unjoined_lock);
  return thread;
}

static void keep(struct xpusim_thread* thread) {
  pthread_mutex_lock(&unjoined_lock);
  thread->next = unjoined;
  unjoined = thread;
  pthread_mutex_unlock(&unjoined_lock);
}

static void* run_thread(void* thread) {
  known_self = thread;
  return known_self->function(known_self->argument);
}

int xpusim_create_thread(xpusim_thread_creator* create, pthread_t* id, const pthread_attr_t* attributes,
                         void* (*function)(void*), void* argument) {
  struct xpusim_thread* thread = malloc(sizeof *thread);
  if (!thread) return EAGAIN;
  *thread = (struct xpusim_thread){.function = function, .argument = argument};
  thread->is_the_emulators = !xpusim_in_program();
  if (!thread->is_the_emulators) thread->host = new_host(), thread->now = self()->now;
  pthread_mutex_lock(&unjoined_lock); /* So that no join misses it. */
  const int error = create(id, attributes, run_thread, thread);
  if (error) {
    free(thread);
  } else {
    thread->id = *id;
    free(take(thread->id)); /* A detached thread that had this id has ended. */
    keep(thread);
  }
  pthread_mutex_unlock(&unjoined_lock);
  return error;
}

struct xpusim_thread* xpusim_begin_join(pthread_t id) { return take(id); }

int xpusim_end_join(struct xpusim_thread* other, int error) {
  if (!other) return error;
  if (error) return keep(other), error;
  if (xpusim_in_program()) {
    if (other->has_called) { /* The trace gets the join itself, so that it holds on other hardware too. */
      const struct xpusim_slot slots[] = {{1, XPUSIM_LIST}, {other->host, XPUSIM_INTEGER}};
      report(other);
      report(self());
      xpusim_enter_untimed("join_thread", NULL, NULL, slots, 0);
      xpusim_learn_time();
    }
    xpusim_spend(other->now - self()->now);
  }
  free(other);
  return 0;
}

static void forget_other_threads(void) {
  unjoined_lock = (pthread_mutex_t)PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;
  unjoined = NULL;
}

/* A bad value is left for the first call to refuse, with the other settings. */
__attribute__((constructor)) static void choose_clock(void) {
  const char* chosen = getenv("XPUSIM_CLOCK");
  if (!chosen || strcasecmp(chosen, "simulated")) return;
  const clockid_t clocks[] = {CLOCK_REALTIME_COARSE, CLOCK_MONOTONIC_COARSE, CLOCK_REALTIME, CLOCK_MONOTONIC,
                              CLOCK_MONOTONIC_RAW,   CLOCK_BOOTTIME,         CLOCK_TAI};
  for (size_t i = 0; i < sizeof clocks / sizeof *clocks; i++) origins[clocks[i]] = real_time(clocks[i]);
  known_self = &first_thread;
  pthread_atfork(NULL, NULL, forget_other_threads);

  /* If libc comes before these libraries, the program's readings never arrive here, and neither does this one. */
  struct timespec unused;
  xpusim_clock_is_simulated = 1;
  programs_clock_gettime(CLOCK_MONOTONIC, &unused);
  xpusim_clock_is_simulated = first_thread.now > 0;
  first_thread.now = first_thread.unreported = 0;
}
