"""How deep a kernel's source may nest. Lowering, Python's compiler and Numba all recurse on it."""

import ast
import contextlib
import sys
from collections.abc import Iterator

from xpusim.cluster.python.instruction import DeviceFunction, compile_error

MAX_HELPER_DEPTH = 32
MAX_SYNTAX_DEPTH = 200
_FRAMES_NEEDED = 4000


def check_syntax_depth(tree: ast.FunctionDef, file: str) -> None:
    level: list[ast.AST] = [*tree.body]
    for _ in range(MAX_SYNTAX_DEPTH):
        level = [child for node in level for child in ast.iter_child_nodes(node)]
    for node in level:
        if isinstance(node, ast.stmt | ast.expr):
            problem = f"statements and expressions can nest at most {MAX_SYNTAX_DEPTH} deep; split this one up"
            raise compile_error(file, node.lineno, problem)


@contextlib.contextmanager
def room_to_recurse(kernel: DeviceFunction) -> Iterator[None]:
    """Enough for any kernel within the limits, however deep its launch is in the program's own calls."""
    limit = sys.getrecursionlimit()
    sys.setrecursionlimit(limit + _FRAMES_NEEDED)
    try:
        yield
    except RecursionError:
        raise compile_error(kernel.file, kernel.first_line, "this kernel nests too deeply to compile") from None
    finally:
        sys.setrecursionlimit(limit)
