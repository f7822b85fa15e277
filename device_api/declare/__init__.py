"""Declare an operator once, and its Python function, checks, cost and trace record follow.

A declaration is a function of the operator's own parameters. It sees sizes, types and which pointers are
null, never data, addresses or late values, so its answer is cached. It says what each pointer reads or writes, and
returns the work and the kernel:

    @operator({T: NUMBERS})
    def neg(x: In[T], y: Out[T], len: Size) -> Recipe:
        x.reads(len=len)
        y.writes(len=len).may_coincide_with(x)
        return Recipe(vector_work(len), elementwise.unary, "neg", x, y)
"""

from xpusim.device.calls import Refused, require
from xpusim.device_api.declare.annotations import struct
from xpusim.device_api.declare.composition import Composition
from xpusim.device_api.declare.host import (
    DeviceIndex,
    HostArray,
    HostIndex,
    HostOut,
    Lod,
    OptionalHostArray,
    as_offsets,
)
from xpusim.device_api.declare.host_list import HostList
from xpusim.device_api.declare.kinds import (
    Floats,
    HostVector,
    HostVectors,
    Opaque,
    Shape,
    Shapes,
    Size,
    Vector,
    as_shape,
)
from xpusim.device_api.declare.late import Activation, Late, Real, Value
from xpusim.device_api.declare.maxima import Largest, MaxIn, MaxOut
from xpusim.device_api.declare.operands import NULL, Dims, In, Operand, OptionalIn, OptionalOut, Out
from xpusim.device_api.declare.operator import Operator
from xpusim.device_api.declare.parameters import Known
from xpusim.device_api.declare.planner import not_implemented
from xpusim.device_api.declare.recipe import Recipe, Tgemm, vector_work
from xpusim.device_api.declare.registry import older_name, operator, unknown_operator
from xpusim.device_api.declare.structs import Struct, enumeration

__all__ = [
    "NULL",
    "Activation",
    "Composition",
    "DeviceIndex",
    "Dims",
    "Floats",
    "HostArray",
    "HostIndex",
    "HostList",
    "HostOut",
    "HostVector",
    "HostVectors",
    "In",
    "Known",
    "Largest",
    "Late",
    "Lod",
    "MaxIn",
    "MaxOut",
    "Opaque",
    "Operand",
    "Operator",
    "OptionalHostArray",
    "OptionalIn",
    "OptionalOut",
    "Out",
    "Real",
    "Recipe",
    "Refused",
    "Shape",
    "Shapes",
    "Size",
    "Struct",
    "Tgemm",
    "Value",
    "Vector",
    "as_offsets",
    "as_shape",
    "enumeration",
    "not_implemented",
    "older_name",
    "operator",
    "require",
    "struct",
    "unknown_operator",
    "vector_work",
]
