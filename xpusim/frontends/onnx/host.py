"""onnxruntime, for what runs on the CPU."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import onnx

from xpusim.schema.errors import InvalidArgument
from xpusim.schema.text import printable

EXACT_INTEGER_PRODUCTS = ("session.x64quantprecision", "1")
"""Without this option of onnxruntime, a product of uint8 by int8 saturates on a CPU that lacks VNNI."""
_INTEGER_PRODUCTS = {"MatMulInteger", "QLinearMatMul", "QLinearConv"}


def run_on_host(model: onnx.ModelProto, feeds: Mapping[str, np.ndarray]) -> dict[str, Any]:
    """Node by node as they are written, with none of onnxruntime's rewrites unless integer products need them."""
    try:
        import onnxruntime  # type: ignore[import-untyped]
    except ImportError:
        raise InvalidArgument("it needs onnxruntime: pip install onnxruntime") from None
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    if any(node.op_type in _INTEGER_PRODUCTS for node in model.graph.node):
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
        options.add_session_config_entry(*EXACT_INTEGER_PRODUCTS)
    options.log_severity_level = 4
    try:
        session = onnxruntime.InferenceSession(model.SerializeToString(), options, ["CPUExecutionProvider"])
        return dict(zip((each.name for each in session.get_outputs()), session.run(None, dict(feeds))))
    except Exception as error:  # Its errors share no narrower base.
        raise InvalidArgument(printable(f"onnxruntime cannot run it: {' '.join(str(error).split())}")) from None
