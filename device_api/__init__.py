"""The C-style API: the runtime, the xdnn operator library and their codes."""
