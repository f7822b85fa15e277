"""Host wrappers, `int f(Context*, ...)` in a shared library, called from Python."""
