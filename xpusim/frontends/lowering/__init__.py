"""Tensor operators as xdnn calls: what the ONNX and PyTorch front ends share.

Each takes a `Target` and dense tensors, and follows NumPy's rules for shapes. An empty result launches nothing.
"""
