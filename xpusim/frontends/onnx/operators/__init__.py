"""How each ONNX operator becomes xdnn calls."""

from xpusim.frontends.onnx.operators import elementwise, layers, movement, resize

LOWERINGS = elementwise.LOWERINGS | layers.LOWERINGS | movement.LOWERINGS | resize.LOWERINGS

NEVER_FOLDED = (layers.LOWERINGS.keys() | resize.LOWERINGS.keys()) - {"Gemm", "MatMul"}
"""These run on the device even on constants. ONNX's evaluator gets them wrong in older opsets or with rarer options."""
