/* The simulated time that a program is shown under XPUSIM_CLOCK=simulated. All times are in nanoseconds. */
#include <pthread.h>
#include <stdint.h>
#include <time.h>

#define XPUSIM_SECOND INT64_C(1000000000)

struct xpusim_thread;

/* Whether the process has the simulated clock, and whether the code now running on this thread is to see it. */
extern int xpusim_clock_is_simulated;
int xpusim_in_program(void);

/* Returns 0 for a clock that stays real, such as one of processor time. */
int xpusim_read_clock(clockid_t clock, struct timespec* time);
void xpusim_spend(int64_t length);

/* What a time or a length comes to, or -1 if it is null, invalid or centuries long. */
int64_t xpusim_nanoseconds(const struct timespec* time);

/* The real time that is as far off as a simulated deadline, in `real`. One that cannot be converted is returned. */
const struct timespec* xpusim_real_deadline(const struct timespec* deadline, struct timespec* real);
void xpusim_reach_deadline(const struct timespec* deadline);

typedef int xpusim_thread_creator(pthread_t*, const pthread_attr_t*, void* (*)(void*), void*);
int xpusim_create_thread(xpusim_thread_creator* create, pthread_t* id, const pthread_attr_t* attributes,
                         void* (*function)(void*), void* argument);

/* Around a join. The thread is looked up first, since afterwards its id may already be another's. */
struct xpusim_thread* xpusim_begin_join(pthread_t id);
int xpusim_end_join(struct xpusim_thread* other, int error);

/* Around a device call: tell the timeline what this thread has spent, and learn what the call took. */
void xpusim_report_time(void);
void xpusim_learn_time(void);
