"""How each ONNX operator becomes xdnn calls."""

from xpusim.frontends.onnx.operators import (
    elementwise,
    indexing,
    integer_products,
    movement,
    norms,
    pooling,
    products,
    quantisation,
    recurrent,
    resize,
)

_LAYERS = norms, pooling, products, recurrent, resize
_FAMILIES = elementwise, indexing, integer_products, movement, quantisation, *_LAYERS
LOWERINGS = {op: lowering for family in _FAMILIES for op, lowering in family.LOWERINGS.items()}

NEVER_FOLDED = {"OneHot", *(op for family in _LAYERS for op in family.LOWERINGS)} - {"Gemm", "MatMul"}
"""These run on the device even on constants. ONNX's evaluator gets them wrong in older opsets or with rarer options."""
