"""Element access for loops that may run in place.

LLVM guards a vector loop with a test that its arrays do not overlap, so an in-place call would drop to the scalar
loop. Exact overlap is harmless here, as each element is read before it is written; these accessors tell LLVM so.
"""

from typing import Any

from numba import types
from numba.extending import intrinsic

from xpusim.kernels.base.ir import array_data
from xpusim.kernels.base.numba_internals import cgutils


def _input_scope(module: Any) -> Any:
    domain = module.add_metadata(["elementwise"])
    return module.add_metadata([module.add_metadata(["inputs", domain])])


def _load(context: Any, builder: Any, array: Any, pointer: Any, position: Any) -> Any:
    value = builder.load(builder.gep(array_data(context, builder, array, pointer), [position]), align=1)
    value.set_metadata("alias.scope", _input_scope(builder.module))
    return context.data_model_manager[array.dtype].from_data(builder, value)


def _store(context: Any, builder: Any, array: Any, pointer: Any, position: Any, value: Any) -> None:
    address = builder.gep(array_data(context, builder, array, pointer), [position])
    stored = builder.store(context.data_model_manager[array.dtype].as_data(builder, value), address, align=1)
    stored.set_metadata("noalias", _input_scope(builder.module))


@intrinsic
def read_input(_: Any, array: Any, position: Any) -> Any:
    return array.dtype(array, types.intp), lambda context, builder, _, values: _load(context, builder, array, *values)


@intrinsic
def write_output(_: Any, array: Any, position: Any, value: Any) -> Any:
    def emit(context: Any, builder: Any, _: Any, values: Any) -> None:
        _store(context, builder, array, *values)

    return types.void(array, types.intp, array.dtype), emit


@intrinsic
def read_each(_: Any, arguments: Any, position: Any) -> Any:
    """The tuple with an array's element in place of the array, and the position itself in place of None."""
    read = types.Tuple([types.intp if each is types.none else getattr(each, "dtype", each) for each in arguments])

    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        def element(kind: Any, value: Any) -> Any:
            if isinstance(kind, types.Array):
                return _load(context, builder, kind, value, values[1])
            return values[1] if kind is types.none else value

        return context.make_tuple(
            builder, read, list(map(element, arguments, cgutils.unpack_tuple(builder, values[0])))
        )

    return read(arguments, types.intp), emit


@intrinsic
def write_each(_: Any, arrays: Any, position: Any, results: Any) -> Any:
    """One result, or a tuple of them, each converted to its array's type."""

    def emit(context: Any, builder: Any, _: Any, values: Any) -> None:
        is_tuple = isinstance(results, types.BaseTuple)
        typed = zip(results, cgutils.unpack_tuple(builder, values[2])) if is_tuple else [(results, values[2])]
        for array, pointer, (kind, result) in zip(arrays, cgutils.unpack_tuple(builder, values[0]), typed, strict=True):
            _store(context, builder, array, pointer, values[1], context.cast(builder, result, kind, array.dtype))

    return types.void(arrays, types.intp, results), emit
