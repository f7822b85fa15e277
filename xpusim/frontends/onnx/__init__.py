"""ONNX models on the emulated device. This module is an `onnx.backend`: `prepare(model).run(inputs)`."""

from xpusim.schema.extras import needing_extra

with needing_extra("onnx", "onnx"):
    from xpusim.frontends.onnx.backend import Backend

__all__ = ["is_compatible", "prepare", "run_model", "run_node", "supports_device"]

is_compatible = Backend.is_compatible
prepare = Backend.prepare
run_model = Backend.run_model
run_node = Backend.run_node
supports_device = Backend.supports_device
