/* Three ranks that are forked processes, and pass the id through a file. The argument says how they end. */
#define _GNU_SOURCE
#include <pthread.h>
#include <signal.h>
#include <sys/wait.h>

#include "bkcl.h"
#include "check.h"

enum { RANKS = 3, COUNT = 1 << 20 };
static const char* ending;
static int32_t values[COUNT];

static int ends_by(const char* how) { return !strcmp(ending, how); }

static BKCLContext_t join(int rank) {
  BKCLUniqueId id;
  BKCLContext_t comm;
  FILE* file;
  if (rank == 0) {
    OK(bkcl_get_unique_id(&id));
    CHECK((file = fopen("id.part", "w")) && fwrite(id.id, BKCL_UNIQUE_ID_BYTES, 1, file));
    OK(fclose(file) || rename("id.part", "id"));
  } else {
    while (access("id", R_OK)) usleep(10000);
    usleep(100000);
    CHECK((file = fopen("id", "r")) && fread(&id, sizeof id, 1, file));
    OK(fclose(file));
  }
  OK(bkcl_init_rank(&comm, rank, RANKS, &id));
  if (rank == 0) OK(remove("id"));
  return comm;
}

static void run_rank(int rank) {
  void* x;
  alarm(100);
  BKCLContext_t comm = join(rank);
  for (int i = 0; i < COUNT; i++) values[i] = i + rank;
  OK(xpu_malloc(&x, sizeof values, XPU_MEM_MAIN) || xpu_memcpy(x, values, sizeof values, XPU_HOST_TO_DEVICE));
  if (ends_by("kill_first") || ends_by("kill_last")) {
    if (rank == (ends_by("kill_first") ? 0 : RANKS - 1)) raise(SIGKILL);
    exit(bkcl_all_reduce(comm, x, x, COUNT, BKCL_INT32, BKCL_ADD, NULL) || xpu_wait(NULL) ? 7 : 0);
  }
  OK(bkcl_all_reduce(comm, x, x, COUNT, BKCL_INT32, BKCL_ADD, NULL) || xpu_wait(NULL));
  if (ends_by("_exit") && rank == 0) _exit(bkcl_destroy_context(comm));
  if (ends_by("exit") && rank) { /* These two meet in the process of rank 0, which is already on its way out. */
    usleep(300000);
    OK(rank == 1 ? bkcl_send(comm, x, 1, 2, BKCL_INT32, NULL) : bkcl_recv(comm, x, 1, 1, BKCL_INT32, NULL));
  }
  OK(xpu_wait(NULL) || xpu_memcpy(values, x, sizeof values, XPU_DEVICE_TO_HOST) || xpu_free(x));
  for (int i = 0; i < COUNT; i++) CHECK(values[i] == 3 * i + 3);
  if (ends_by("pthread_exit")) pthread_exit(NULL);
  exit(0);
}

int main(int count, char** arguments) {
  pid_t ranks[RANKS];
  int status;
  ending = arguments[1];
  if (count > 2) OK(bkcl_group_start() || bkcl_group_end()); /* The children then inherit a running library. */
  for (int rank = 0; rank < RANKS; rank++)
    if (!(ranks[rank] = fork())) run_rank(rank);
  for (int rank = 0; rank < RANKS; rank++) {
    CHECK(waitpid(ranks[rank], &status, 0) > 0);
    printf("%d ", WIFEXITED(status) ? WEXITSTATUS(status) : -WTERMSIG(status));
  }
  return 0;
}
