"""`xpusim cc`. Its flags are a compiler's, so Typer does not read them."""

from collections.abc import Sequence

SUMMARY = "Compile and link .xpu source."
_HELP = f"""Usage: xpusim cc [FLAGS] FILES

  {SUMMARY}
  FILES may also be C, C++, objects and libraries. Flags that are not below are clang's.

Options:
  -o FILE                 The output. A program is a.out by default.
  -c, -shared, -E, -fsyntax-only, -M, -MD
                          As in clang.
  --xpu-arch=xpu2|xpu3    The generation. The default is xpu2.
  -x xpu                  Take the files after it for .xpu source.
  --xpu-host-only         Compile only the host's side, to launch kernels defined elsewhere.
  --basename NAME         Write NAME.o and NAME.device.bin.o.
  -fxpu-launch-return     A launch gives the runtime's code.
  -mllvm -fix-mfence=all  Take missing fences to be inserted.
  --version               Print the version, and that of the clang in use.
  --help                  Show this message and exit."""


def cc(arguments: Sequence[str]) -> int:
    if "--help" in arguments:
        print(_HELP)
        return 0
    from xpusim.cluster.source.driver import compile_and_link

    return compile_and_link(arguments)
