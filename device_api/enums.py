"""The operator library's enumerations."""

import ctypes
import math
from enum import IntEnum

from xpusim.device_api.arguments import as_integer


class Pooling_t(IntEnum):
    """The legacy pooling functions' kinds, of which `SUM` and `LAST` are refused.

    The vendor's numeric values are not public, so use the names.
    """

    MAX_WITH_INDEX = 0
    MAX_WITHOUT_INDEX = 1
    AVG_WITH_PAD = 2
    AVG_WITHOUT_PAD = 3
    SUM = 4
    LAST = 5


class act_enum(IntEnum):
    LINEAR = 0
    RELU = 1
    SIGMOID = 2
    TANH = 3
    GELU = 4
    LEAKY_RELU = 5
    ELU = 6
    EXP = 12
    LIMIT_EXP = 13
    HARD_SWISH = 14
    HARD_SIGMOID = 15
    SWISH = 16
    RELU6 = 17
    APPROXIMATE_GELU = 18
    QUICK_GELU = 19
    GELU_GRAD_PHASE1 = 20
    MISH = 22
    SWISH_GLU = 23
    SWISH_GLU_GPT_FC = 24


WITH_REAL_PARAMETER = (act_enum.LEAKY_RELU, act_enum.ELU, act_enum.HARD_SIGMOID)


def _union_field() -> property:
    return property(lambda self: self.parameter, lambda self, value: setattr(self, "parameter", float(value)))


class Activation_t:
    """A fused activation. Where one is expected, a bare member such as `Activation_t.RELU` will do.

    `leaky_alpha` and its like are all `parameter`, as in the vendor's union. Only `LEAKY_RELU`, `ELU`, `HARD_SIGMOID`
    and `LIMIT_EXP` have one, so `==` ignores it for the others. `LIMIT_EXP`, `GELU_GRAD_PHASE1` and both `SWISH_GLU`
    kinds return `NOT_IMPLEMENT`.
    """

    type: int
    parameter: float

    LINEAR = act_enum.LINEAR
    RELU = act_enum.RELU
    SIGMOID = act_enum.SIGMOID
    TANH = act_enum.TANH
    GELU = act_enum.GELU
    LEAKY_RELU = act_enum.LEAKY_RELU
    ELU = act_enum.ELU
    EXP = act_enum.EXP
    LIMIT_EXP = act_enum.LIMIT_EXP
    HARD_SWISH = act_enum.HARD_SWISH
    HARD_SIGMOID = act_enum.HARD_SIGMOID
    SWISH = act_enum.SWISH
    RELU6 = act_enum.RELU6
    APPROXIMATE_GELU = act_enum.APPROXIMATE_GELU
    QUICK_GELU = act_enum.QUICK_GELU
    GELU_GRAD_PHASE1 = act_enum.GELU_GRAD_PHASE1
    MISH = act_enum.MISH
    SWISH_GLU = act_enum.SWISH_GLU
    SWISH_GLU_GPT_FC = act_enum.SWISH_GLU_GPT_FC
    act_enum = act_enum

    leaky_alpha = elu_alpha = hard_sigmoid_slope = exp_sqrt_cnt = _union_field()

    def __init__(self, type: int, parameter: float = 0.0) -> None:
        self.type = as_integer("the activation's type", type)
        self.parameter = float(parameter)

    def __eq__(self, other: object) -> bool:
        if isinstance(other, act_enum):
            other = Activation_t(other)
        if not isinstance(other, Activation_t):
            return NotImplemented
        return self.type == other.type and self._used_parameter() == other._used_parameter()

    def __hash__(self) -> int:
        return hash(self.type)

    def _used_parameter(self) -> float:
        if self.type == act_enum.LIMIT_EXP:
            return math.modf(self.parameter)[1]
        return ctypes.c_float(self.parameter).value if self.type in WITH_REAL_PARAMETER else 0.0

    def __repr__(self) -> str:
        return f"Activation_t({self.type}, {self.parameter})"


class DeviceType(IntEnum):
    kCPU = 0
    kXPU1 = 1
    kXPU2 = 2
    kXPU3 = 3
    kXPU4 = 4
