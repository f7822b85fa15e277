"""The C and C++ faces of the same declarations.

The libraries hold no emulator. Each call packs its arguments into tagged slots and passes them, with the function's
name, to `bridge` in a CPython that `sources/loader.c` finds or starts. `sdk` builds them, with `headers`.
"""
