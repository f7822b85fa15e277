"""How each ONNX operator becomes xdnn calls."""

from xpusim.frontends.onnx.operators import elementwise, layers, movement, resize

LOWERINGS = elementwise.LOWERINGS | layers.LOWERINGS | movement.LOWERINGS | resize.LOWERINGS
