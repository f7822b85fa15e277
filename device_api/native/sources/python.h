/* The part of CPython's interface that the loader uses. It is bound at run time, so nothing links against it. */
#include <dlfcn.h>
#include <sys/types.h>

#define PYTHON_FUNCTIONS(F)                                   \
  F(int, Py_IsInitialized, void)                              \
  F(const char*, Py_GetVersion, void)                         \
  F(void*, Py_DecodeLocale, const char*, void*)               \
  F(void, Py_SetProgramName, void*)                           \
  F(void, Py_InitializeEx, int)                               \
  F(void, Py_DecRef, void*)                                   \
  F(void*, PyImport_ImportModule, const char*)                \
  F(void*, PyObject_GetAttrString, void*, const char*)        \
  F(void*, PyObject_CallFunction, void*, const char*, ...)    \
  F(void*, PyObject_Repr, void*)                              \
  F(void*, Py_BuildValue, const char*, ...)                   \
  F(void*, PyTuple_New, ssize_t)                              \
  F(int, PyTuple_SetItem, void*, ssize_t, void*)              \
  F(void*, PyLong_FromLongLong, long long)                    \
  F(const char*, PyUnicode_AsUTF8, void*)                     \
  F(long long, PyLong_AsLongLong, void*)                      \
  F(void, PyErr_Fetch, void**, void**, void**)                \
  F(void, PyErr_Restore, void*, void*, void*)                 \
  F(int, PyErr_ExceptionMatches, void*)                       \
  F(void, PyErr_SetInterrupt, void)                           \
  F(int, PyOS_InterruptOccurred, void)                        \
  F(int, PyGILState_Check, void)                              \
  F(int, PyGILState_Ensure, void)                             \
  F(void, PyGILState_Release, int)                            \
  F(void*, PyGILState_GetThisThreadState, void)               \
  F(void*, PyEval_SaveThread, void)                           \
  F(void, PyEval_RestoreThread, void*)                        \
  F(void, PyThreadState_Clear, void*)                         \
  F(void, PyThreadState_DeleteCurrent, void)                  \
  F(void, PyOS_BeforeFork, void)                              \
  F(void, PyOS_AfterFork_Parent, void)                        \
  F(void, PyOS_AfterFork_Child, void)

#define DECLARE(result, name, ...) static result (*name)(__VA_ARGS__);
PYTHON_FUNCTIONS(DECLARE)

static int bind_python(void) {
  int found = 1;
#define BIND(result, name, ...) found &= (name = dlsym(RTLD_DEFAULT, #name)) != NULL;
  PYTHON_FUNCTIONS(BIND)
  return found;
}
