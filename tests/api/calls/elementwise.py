from tests.api.extents import MAX, bools, floats

ACTIVATIONS = "relu relu6 sigmoid tanh fast_sigmoid fast_tanh gelu approximate_gelu quick_gelu swish hard_swish"
UNARY = """abs neg square sign floor ceil reciprocal sqrt rsqrt exp log erf sin cos tan arcsin arccos arctan
sinh cosh asinh acosh atanh cast cast_v2"""
PAIRWISE = "add sub mul div max min pow floordiv swish_grad"
BROADCASTING = "add sub mul div max min pow mod floordiv"
COMPARISONS = "equal not_equal less_than less_equal greater_than greater_equal"
VALUES, TRUTHS = floats(5), bools(5)
SHAPES = ([2, 1, 3], [4, 1])
X, Y, Z = floats(2, 1, 3), floats(4, 1), floats(2, 4, 3)

SAMPLES = {
    **dict.fromkeys(ACTIVATIONS.split(), (VALUES, VALUES, 5, MAX, MAX)),
    **dict.fromkeys(["leaky_relu", "hard_sigmoid"], (VALUES, VALUES, 5, 0.2, MAX, MAX)),
    **{f"{name}_grad": (*[VALUES] * 4, 5) for name in ("relu", "relu6", "sigmoid", "tanh", "gelu")},
    "gelu/approximate": (VALUES, VALUES, 5, True),
    "gelu_grad/approximate": (VALUES, VALUES, VALUES, 5, True),
    **dict.fromkeys(UNARY.split(), (VALUES, VALUES, 5)),
    **dict.fromkeys(["clip", "clip_v2"], (VALUES, VALUES, 5, -1.0, 1.0)),
    "scale": (VALUES, VALUES, 5, True, 2.0, 1.0),
    "constant": (VALUES, 5, 1.5),
    "range": (VALUES, 1.0, 0.5, 5),
    **dict.fromkeys(PAIRWISE.split(), (VALUES, VALUES, VALUES, 5)),
    "mse_loss": (VALUES, VALUES, floats(1), 5, 1),
    "logical_not": (TRUTHS, TRUTHS, 5),
    **{f"logical_{name}": (TRUTHS, TRUTHS, TRUTHS, 5) for name in ("and", "or", "xor")},
    **{f"broadcast_{name}": (X, Y, Z, *SHAPES) for name in BROADCASTING.split()},
    **{f"broadcast_{name}": (X, Y, bools(2, 4, 3), *SHAPES) for name in COMPARISONS.split()},
    **{f"{name}_grad": (*[VALUES] * 6, 5) for name in ("add", "sub", "mul", "div")},
    # Here dy comes before dx.
    **{f"broadcast_{name}_grad": (X, Y, Z, Z, Y, X, *SHAPES) for name in ("add", "sub", "mul", "div")},
}
