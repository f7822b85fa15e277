/* Finds or starts CPython, and passes each call to it. */
#define _GNU_SOURCE
#include "loader.h"

#include <dlfcn.h>
#include <fenv.h>
#include <locale.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "clock.h"
#include "python.h"
#include "settings.h"

enum { BAD_SETUP = 2 };

static void* entry; /* bridge.enter */
static pthread_once_t once = PTHREAD_ONCE_INIT;
static pthread_key_t thread_state;
static int attempted, usable, started_python;
static __thread int depth, thread_is_known, forking, gil_before_fork;
static __thread fenv_t floating_point_before_fork;

int xpusim_in_emulator(void) { return depth; }
int xpusim_in_own_python(void) { return started_python && depth; }

static void complain(const char* problem, const char* detail) {
  fprintf(stderr, "xpusim: %s%s; rebuild the SDK with the Python that should run it: xpusim sdk %s\n", problem, detail,
          XPUSIM_SDK);
}

/* Python, LLVM and the kernels need the default rounding, denormals and no traps, and their threads inherit that.
   Returns the program's environment, which fesetenv gives back with its flags as they were. */
static fenv_t use_default_floating_point(void) {
  fenv_t programs;
  fegetenv(&programs);
  fesetenv(FE_DFL_ENV);
  return programs;
}

/* Python runs its own hooks when it forks, but knows nothing of the program's fork(). */
static void before_fork(void) {
  if ((forking = !PyGILState_Check())) {
    depth++;
    floating_point_before_fork = use_default_floating_point();
    gil_before_fork = PyGILState_Ensure();
    PyOS_BeforeFork();
  }
}

static void after_fork(void (*run_hooks)(void)) {
  if (forking) run_hooks(), PyGILState_Release(gil_before_fork), fesetenv(&floating_point_before_fork), depth--;
}

static void after_fork_in_parent(void) { after_fork(PyOS_AfterFork_Parent); }
static void after_fork_in_child(void) { after_fork(PyOS_AfterFork_Child); }

/* Not PyGILState_Release, which looks in thread-local storage that the ending thread may have lost already. */
static void forget_thread(void* state) {
  const fenv_t programs = use_default_floating_point();
  thread_is_known = 0;
  depth++;
  if (Py_IsInitialized()) PyEval_RestoreThread(state), PyThreadState_Clear(state), PyThreadState_DeleteCurrent();
  depth--;
  fesetenv(&programs);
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
  if (!dlsym(RTLD_DEFAULT, "Py_IsInitialized") && !dlopen(XPUSIM_LIBPYTHON, RTLD_NOW | RTLD_GLOBAL))
    return complain("cannot load Python: ", dlerror()), 0;
  if (!bind_python() || strncmp(Py_GetVersion(), XPUSIM_PYTHON_SERIES ".", sizeof XPUSIM_PYTHON_SERIES))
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
  struct sigaction interrupt;
  sigaction(SIGINT, NULL, &interrupt);
  started_python = 1;
  Py_SetProgramName(Py_DecodeLocale(XPUSIM_PYTHON, NULL));
  Py_InitializeEx(0);
  PyImport_ImportModule("_signal"); /* Its first import takes over Ctrl-C, which stays the program's. */
  sigaction(SIGINT, &interrupt, NULL);
  PyEval_SaveThread();
  setlocale(LC_CTYPE, locale);
  free(locale);
  pthread_atfork(before_fork, after_fork_in_parent, after_fork_in_child);
}

static void start(void) {
  attempted = 1;
  if (!(usable = find_python())) return;
  pthread_key_create(&thread_state, forget_thread);
  if (!Py_IsInitialized()) start_python();
}

static void* or_complain(void* result) {
  if (!result) {
    void *type, *error, *traceback;
    PyErr_Fetch(&type, &error, &traceback);
    complain("cannot import xpusim: ", PyUnicode_AsUTF8(PyObject_Repr(error)));
  }
  return result;
}

static void* imported(const char* module_name, const char* name) {
  void* module = PyImport_ImportModule(module_name);
  return or_complain(module ? PyObject_GetAttrString(module, name) : NULL);
}

static int prepare_own_python(void) {
  void* prepare = imported("xpusim.device_api.native.embedded", "prepare");
  return prepare && or_complain(PyObject_CallFunction(prepare, NULL));
}

/* Under the GIL and not in `start`, where a caller that holds the GIL could wait for one that needs it. */
static void connect_to_bridge(void) {
  void* version = imported("xpusim", "__version__");
  if (version && strcmp(PyUnicode_AsUTF8(version), XPUSIM_VERSION))
    complain("this SDK is from xpusim " XPUSIM_VERSION ", but the installed one is ", PyUnicode_AsUTF8(version));
  else if (version && (!started_python || prepare_own_python()) &&
           (entry = imported("xpusim.device_api.native.bridge", "enter")))
    xpusim_explain_crashes();
  usable = entry != NULL;
}

static void* unpack(const struct xpusim_slot** next) {
  const struct xpusim_slot slot = *(*next)++;
  if (slot.kind == XPUSIM_INTEGER) return PyLong_FromLongLong(slot.bits);
  if (slot.kind == XPUSIM_NULL) return Py_BuildValue("");
  if (slot.kind == XPUSIM_REAL) {
    double real;
    memcpy(&real, &slot.bits, sizeof real);
    return Py_BuildValue("d", real);
  }
  void* tuple = PyTuple_New(slot.bits);
  for (ssize_t i = 0; tuple && i < slot.bits; i++) PyTuple_SetItem(tuple, i, unpack(next));
  return tuple;
}

/* A host Python may be raising an exception, or have a Ctrl-C to act on. Both wait until it is back in control. */
static int64_t call_bridge(const char* name, const void* site, const void* caller, const struct xpusim_slot* slots,
                           int failure) {
  const int gil = PyGILState_Ensure();
  int interrupted = PyOS_InterruptOccurred();
  void *type, *error, *traceback, *returned = NULL;
  PyErr_Fetch(&type, &error, &traceback);
  if (!entry) connect_to_bridge();
  if (entry) {
    returned = PyObject_CallFunction(entry, "snnNi", name, (ssize_t)site, (ssize_t)caller,
                                     slots ? unpack(&slots) : PyTuple_New(0), failure);
    if (!returned) interrupted |= PyErr_ExceptionMatches(*(void**)dlsym(RTLD_DEFAULT, "PyExc_KeyboardInterrupt"));
  }
  const int64_t result = returned ? PyLong_AsLongLong(returned) : failure;
  Py_DecRef(returned);
  PyErr_Restore(type, error, traceback);
  if (interrupted) PyErr_SetInterrupt();
  PyGILState_Release(gil);
  return result;
}

/* Once a host Python has ended, and its simulation with it, these have nothing left to do and so succeed. */
static int is_clean_up(const char* name) {
  const char* words[] = {"_free", "_destroy", "_abort", "_unregister", "_wait", "_set_device"};
  for (size_t i = 0; i < sizeof words / sizeof *words; i++)
    if (strstr(name, words[i])) return 1;
  return 0;
}

/* Python's memory lasts to the end, and a program built with LeakSanitizer must not fail for that. */
__attribute__((weak)) void __lsan_disable(void);
__attribute__((weak)) void __lsan_enable(void);

int64_t xpusim_enter_untimed(const char* name, const void* return_address, const void* caller,
                             const struct xpusim_slot* slots, int failure) {
  const fenv_t programs = use_default_floating_point();
  int64_t result = failure;
  depth++;
  if (__lsan_disable) __lsan_disable();
  pthread_once(&once, start);
  if (usable && Py_IsInitialized()) {
    if (!thread_is_known) know_thread();
    result = call_bridge(name, return_address, caller, slots, failure);
  } else if (usable && is_clean_up(name)) {
    result = 0;
  }
  if (__lsan_enable) __lsan_enable();
  depth--;
  fesetenv(&programs);
  return result;
}

static int code_was_unloaded;

void xpusim_note_unloaded_code(void) { __atomic_store_n(&code_was_unloaded, 1, __ATOMIC_RELAXED); }

int64_t xpusim_enter(const char* name, const void* return_address, const void* caller, const struct xpusim_slot* slots,
                     int failure) {
  if (__atomic_exchange_n(&code_was_unloaded, 0, __ATOMIC_RELAXED))
    xpusim_enter_untimed("forget_sites", NULL, NULL, NULL, 0);
  const int is_timed = xpusim_clock_is_simulated && xpusim_in_program();
  if (is_timed) xpusim_report_time();
  const int64_t result = xpusim_enter_untimed(name, return_address, caller, slots, failure);
  if (is_timed) xpusim_learn_time();
  return result;
}

/* An embedded Python is never finalised, so the run ends here, after the program's static destructors. Only on_exit
   learns the status, and whether it runs before or after the destructors depends on how this library was loaded. */
static int exit_status, exit_steps;

static void finish(void) {
  if (++exit_steps < 2 || !attempted || (entry && !started_python)) return;
  fflush(stdout); /* The program's output comes before the summary. */
  const struct xpusim_slot programs_status[] = {{1, XPUSIM_LIST}, {exit_status & 0xFF, XPUSIM_INTEGER}};
  const int status = (int)xpusim_enter_untimed("exit", NULL, NULL, programs_status, BAD_SETUP);
  if (status && !(exit_status & 0xFF)) fflush(NULL), _exit(status);
}

static void note_status(int status, void* unused) {
  (void)unused;
  exit_status = status;
  finish();
}

__attribute__((constructor)) static void loaded(void) { on_exit(note_status, NULL); }
__attribute__((destructor)) static void unloading(void) { finish(); }
