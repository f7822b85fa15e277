ACTIVATIONS = "relu relu6 sigmoid tanh fast_sigmoid fast_tanh gelu approximate_gelu quick_gelu swish hard_swish"
UNARY = """abs neg square sign floor ceil reciprocal sqrt rsqrt exp log erf sin cos tan arcsin arccos arctan
sinh cosh asinh acosh atanh logical_not cast cast_v2"""
PAIRWISE = "add sub mul div max min pow floordiv mse_loss logical_and logical_or logical_xor swish_grad"
BROADCASTING = """add sub mul div max min pow mod floordiv
equal not_equal less_than less_equal greater_than greater_equal"""
SHAPES = ([2, 1, 3], [4, 1])

CALLS = {
    **dict.fromkeys(ACTIVATIONS.split(), (..., ..., 5, ..., ...)),
    **dict.fromkeys(["leaky_relu", "hard_sigmoid"], (..., ..., 5, 0.2, ..., ...)),
    **{f"{name}_grad": (*[...] * 4, 5) for name in ("relu", "relu6", "sigmoid", "tanh", "gelu")},
    **dict.fromkeys(UNARY.split(), (..., ..., 5)),
    **dict.fromkeys(["clip", "clip_v2"], (..., ..., 5, -1.0, 1.0)),
    "scale": (..., ..., 5, True, 2.0, 1.0),
    "constant": (..., 5, 1.5),
    "range": (..., 1.0, 0.5, 5),
    **dict.fromkeys(PAIRWISE.split(), (..., ..., ..., 5)),
    **{f"broadcast_{name}": (..., ..., ..., *SHAPES) for name in BROADCASTING.split()},
    **{f"{name}_grad": (*[...] * 6, 5) for name in ("add", "sub", "mul", "div")},
    **{f"broadcast_{name}_grad": (*[...] * 6, *SHAPES) for name in ("add", "sub", "mul", "div")},
}
