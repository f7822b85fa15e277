"""How each ONNX operator becomes xdnn calls."""

from xpusim.frontends.onnx.operators import (
    elementwise,
    indexing,
    integer_products,
    layers,
    movement,
    quantisation,
    recurrent,
    resize,
)

_FAMILIES = elementwise, indexing, integer_products, layers, movement, quantisation, recurrent, resize
LOWERINGS = {op: lowering for family in _FAMILIES for op, lowering in family.LOWERINGS.items()}

NEVER_FOLDED = {*layers.LOWERINGS, *recurrent.LOWERINGS, *resize.LOWERINGS, "OneHot"} - {"Gemm", "MatMul"}
"""These run on the device even on constants. ONNX's evaluator gets them wrong in older opsets or with rarer options."""
