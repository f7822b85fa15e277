/* Finds or starts CPython, and passes each call to it. Python is bound at run time, so nothing links against it. */
#define _GNU_SOURCE
#include "loader.h"

#include <dlfcn.h>
#include <locale.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "settings.h"

#define PYTHON_FUNCTIONS(F)                     \
  F(int, Py_IsInitialized, void)                \
  F(const char*, Py_GetVersion, void)           \
  F(void*, Py_DecodeLocale, const char*, void*) \
  F(void, Py_SetProgramName, void*)             \
  F(void, Py_InitializeEx, int)                 \
  F(int, PyRun_SimpleString, const char*)       \
  F(int, PyGILState_Check, void)                \
  F(int, PyGILState_Ensure, void)               \
  F(void, PyGILState_Release, int)              \
  F(void*, PyGILState_GetThisThreadState, void) \
  F(void*, PyEval_SaveThread, void)             \
  F(void, PyEval_RestoreThread, void*)          \
  F(void, PyOS_BeforeFork, void)                \
  F(void, PyOS_AfterFork_Parent, void)          \
  F(void, PyOS_AfterFork_Child, void)
#define DECLARE(result, name, ...) static result (*name)(__VA_ARGS__);
#define BIND(result, name, ...) missing |= !(name = dlsym(RTLD_DEFAULT, #name));
PYTHON_FUNCTIONS(DECLARE)

enum { GIL_WAS_NOT_HELD = 1, BAD_SETUP = 2 };

static int64_t (*entry)(const char*, const void*, const int64_t*, int, int);
static pthread_once_t once = PTHREAD_ONCE_INIT;
static pthread_key_t thread_state;
static int attempted, started_python;
static __thread int depth, thread_is_known, forking, gil_before_fork;

int xpusim_in_own_python(void) { return started_python && depth; }

static void complain(const char* problem, const char* detail) {
  fprintf(stderr, "xpusim: %s%s; rebuild the SDK with the Python that should run it: xpusim sdk %s\n", problem, detail,
          XPUSIM_SDK);
}

/* Python runs its own hooks when it forks, but knows nothing of the program's fork(). */
static void before_fork(void) {
  if ((forking = !PyGILState_Check())) {
    gil_before_fork = PyGILState_Ensure();
    PyOS_BeforeFork();
  }
}

static void after_fork_in_parent(void) {
  if (forking) PyOS_AfterFork_Parent(), PyGILState_Release(gil_before_fork);
}

static void after_fork_in_child(void) {
  if (forking) PyOS_AfterFork_Child(), PyGILState_Release(gil_before_fork);
}

static void forget_thread(void* state) {
  thread_is_known = 0;
  if (Py_IsInitialized()) PyEval_RestoreThread(state), PyGILState_Release(GIL_WAS_NOT_HELD);
}

/* A thread keeps one Python thread state, which holds its current device and makes its calls cheap. */
static void know_thread(void) {
  thread_is_known = 1;
  if (!PyGILState_GetThisThreadState()) {
    PyGILState_Ensure();
    pthread_setspecific(thread_state, PyEval_SaveThread());
  }
}

static int find_python(void) {
  int missing = 0;
  if (!dlsym(RTLD_DEFAULT, "Py_IsInitialized") && !dlopen(XPUSIM_LIBPYTHON, RTLD_NOW | RTLD_GLOBAL))
    return complain("cannot load Python: ", dlerror()), 0;
  PYTHON_FUNCTIONS(BIND)
  if (missing || strncmp(Py_GetVersion(), XPUSIM_PYTHON_SERIES ".", sizeof XPUSIM_PYTHON_SERIES))
    return complain("the program links another libpython than the SDK's, ", XPUSIM_PYTHON_SERIES), 0;
  if (!Py_IsInitialized() && access(XPUSIM_PYTHON, X_OK)) return complain("its Python is gone: ", XPUSIM_PYTHON), 0;
  return 1;
}

static void start_python(void) {
  /* The program's PYTHONHOME or PYTHONPATH is not meant for this environment, which the executable's path selects. */
  int* ignore_environment = dlsym(RTLD_DEFAULT, "Py_IgnoreEnvironmentFlag");
  int* utf8_mode = dlsym(RTLD_DEFAULT, "Py_UTF8Mode");
  if (ignore_environment) *ignore_environment = 1;
  if (utf8_mode) *utf8_mode = 1;
  char* locale = strdup(setlocale(LC_CTYPE, NULL));
  started_python = 1;
  Py_SetProgramName(Py_DecodeLocale(XPUSIM_PYTHON, NULL));
  Py_InitializeEx(0);
  PyEval_SaveThread();
  setlocale(LC_CTYPE, locale);
  free(locale);
  pthread_atfork(before_fork, after_fork_in_parent, after_fork_in_child);
}

static void connect_to_bridge(void) {
  char sdk[2 * sizeof XPUSIM_SDK], script[2 * sizeof sdk + 512];
  for (size_t i = 0; XPUSIM_SDK[i]; i++) sprintf(sdk + 2 * i, "%02x", (unsigned char)XPUSIM_SDK[i]);
  snprintf(script, sizeof script,
           "try: __import__('xpusim.device_api.native.bridge', fromlist=['']).connect(%llu, '%s', '%s')\n"
           "except Exception as error: print(f'xpusim: cannot start ({error}); install xpusim and rebuild the SDK: "
           "xpusim sdk', bytes.fromhex('%s').decode(errors='replace'), file=__import__('sys').stderr, flush=True)",
           (unsigned long long)(uintptr_t)&entry, XPUSIM_VERSION, sdk, sdk);
  int gil = PyGILState_Ensure();
  PyRun_SimpleString(script);
  PyGILState_Release(gil);
}

static void start(void) {
  attempted = 1;
  if (!find_python()) return;
  struct sigaction interrupt;
  sigaction(SIGINT, NULL, &interrupt);
  pthread_key_create(&thread_state, forget_thread);
  if (!Py_IsInitialized()) start_python();
  connect_to_bridge();
  if (started_python) sigaction(SIGINT, &interrupt, NULL);
  if (entry) xpusim_explain_crashes();
}

int64_t xpusim_enter(const char* name, const void* return_address, const int64_t* slots, int count, int failure) {
  int64_t result = failure;
  depth++;
  pthread_once(&once, start);
  if (entry && Py_IsInitialized()) {
    if (!thread_is_known) know_thread();
    result = entry(name, return_address, slots, count, failure);
  } else if (entry) {
    result = 0; /* The host Python has ended, and its simulation with it: late clean-up has nothing to do. */
  }
  depth--;
  return result;
}

/* An embedded Python is never finalised, so the run ends here, after the program's static destructors. Only on_exit
   learns the status, and whether it runs before or after the destructors depends on how this library was loaded. */
static int exit_status, exit_steps;

static void finish(void) {
  if (++exit_steps < 2 || !attempted || (entry && !started_python)) return;
  const int64_t unused = 0;
  const int status = entry ? (int)xpusim_enter("exit", NULL, &unused, 0, BAD_SETUP) : BAD_SETUP;
  if (status && !(exit_status & 0xFF)) fflush(NULL), _exit(status);
}

static void note_status(int status, void* unused) {
  (void)unused;
  exit_status = status;
  finish();
}

__attribute__((constructor)) static void loaded(void) { on_exit(note_status, NULL); }
__attribute__((destructor)) static void unloading(void) { finish(); }
