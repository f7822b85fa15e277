"""Has LLVM make one function of a kernel, with its variables in registers where they can be.

It runs no pass that merges or moves code, so each barrier and access stays where it was written. The debug information
that it keeps up to date is ours: a line's number is an index into a list of frames.
"""

from collections.abc import Iterator, Sequence

from llvmlite import binding

from xpusim.cluster.source.ir.debug import Node
from xpusim.cluster.source.ir.model import Frame, Function, Instruction, Place, constant
from xpusim.cluster.source.ir.module import Module
from xpusim.cluster.source.ir.printing import declarations, definition
from xpusim.cluster.source.translator import placeholders
from xpusim.cluster.source.translator.native import parse, pass_builder

# A call through a pointer can be inlined once the pointer is in a register.
_PASSES = (
    *("always_inliner", "sroa", "sccp") * 3,
    "dead_code_elimination",
    "global_dead_code_eliminate",
    "instruction_namer",
)
_DEBUG_HEAD = """
!llvm.dbg.cu = !{!0}
!llvm.module.flags = !{!1}
!0 = distinct !DICompileUnit(language: DW_LANG_C, file: !DIFile(filename: "-", directory: ""))
!1 = !{i32 2, !"Debug Info Version", i32 3}
"""
_FIRST_SCOPE = 2


def flatten(functions: Sequence[Function]) -> Function:
    """The first function, which is the kernel, with all the others inlined."""
    lines: dict[Frame, int] = {}
    module, passes = parse("\n".join(_text(functions, lines))), binding.create_new_module_pass_manager()
    for name in _PASSES:
        getattr(passes, f"add_{name}_pass")()
    passes.run(module, pass_builder(0))
    frames = list(lines)

    def locate(location: Node) -> Place:
        place = []
        while location.number("line"):
            place.append(frames[location.number("line") - 1])
            location = location["inlinedAt"]
        return tuple(place)

    kernel = Module(str(module), locate).function(functions[0].symbol)
    for instruction in kernel:  # What is left undefined would let LLVM run off the end of the code.
        instruction.operands = [
            constant(each.type, 0) if each.text in ("undef", "poison") else each for each in instruction.operands
        ]
    return kernel


def _text(functions: Sequence[Function], lines: dict[Frame, int]) -> Iterator[str]:
    def line(place: Place) -> int:
        return lines.setdefault(place[0], len(lines) + 1)

    yield _DEBUG_HEAD
    for scope, function in enumerate(functions, _FIRST_SCOPE):

        def location(instruction: Instruction, scope: int = scope) -> str:
            return f", !dbg !DILocation(line: {line(instruction.place)}, scope: !{scope})"

        linkage = "" if function is functions[0] else "internal"
        yield from definition(function, linkage, f"alwaysinline nounwind null_pointer_is_valid !dbg !{scope}", location)
        fields = f'line: {line(function.place)}, file: !DIFile(filename: "-", directory: ""), unit: !0'
        yield f"!{scope} = distinct !DISubprogram({fields}, spFlags: DISPFlagDefinition)"
    defined = {function.symbol for function in functions}
    yield from declarations(functions, defined, pure=[placeholders.UNSET])
    instructions = [instruction for function in functions for instruction in function]
    symbols = {symbol for each in instructions for operand in each.operands for symbol in operand.symbols}
    for symbol in sorted(symbols - defined - {each.detail for each in instructions}):
        yield f'@"{symbol}" = external global [0 x i8]'
