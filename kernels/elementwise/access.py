"""Element access for loops that may run in place.

LLVM guards a vector loop with a test that its arrays do not overlap, so an in-place call would drop to the scalar
loop. Exact overlap is harmless here, as each element is read before it is written; these accessors tell LLVM so.
"""

from typing import Any

from numba import types
from numba.extending import intrinsic

from xpusim.kernels.base.ir import array_data


def _input_scope(module: Any) -> Any:
    domain = module.add_metadata(["elementwise"])
    return module.add_metadata([module.add_metadata(["inputs", domain])])


@intrinsic
def read_input(_: Any, array: Any, position: Any) -> Any:
    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        value = builder.load(builder.gep(array_data(context, builder, array, values[0]), [values[1]]), align=1)
        value.set_metadata("alias.scope", _input_scope(builder.module))
        return context.data_model_manager[array.dtype].from_data(builder, value)

    return array.dtype(array, types.intp), emit


@intrinsic
def write_output(_: Any, array: Any, position: Any, value: Any) -> Any:
    def emit(context: Any, builder: Any, _: Any, values: Any) -> None:
        pointer = builder.gep(array_data(context, builder, array, values[0]), [values[1]])
        stored = builder.store(context.data_model_manager[array.dtype].as_data(builder, values[2]), pointer, align=1)
        stored.set_metadata("noalias", _input_scope(builder.module))

    return types.void(array, types.intp, array.dtype), emit
