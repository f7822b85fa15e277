from tests.api.calls import elementwise, movement, selection
from tests.api.extents import MAX, bools, floats, int32s, raw_bytes
from xpusim.xdnn import Activation_t, VectorParam

VALUES, ONE, TRUTHS = floats(5), floats(1), bools(5)
X, Y, Z, SHAPES = elementwise.X, elementwise.Y, elementwise.Z, elementwise.SHAPES
FUSED = (MAX, MAX, MAX, Activation_t.RELU)
ADAM = (*[VALUES] * 4, ONE, ONE, ONE, *[VALUES] * 3, 0.9, 0.99, 1e-8)
TENSORS = [floats(2), floats(3)]
TABLE, LABELS, LOSSES = floats(2, 3), int32s(2), floats(2)
WITH_Y = "approximate_gelu hard_swish softsign abs square exp sqrt rsqrt reciprocal"

SAMPLES = {
    **dict.fromkeys(["softsign", "log_sigmoid", "fast_swish"], (VALUES, VALUES, 5, MAX, MAX)),
    **dict.fromkeys(["elu", "celu", "mish", "logit"], (VALUES, VALUES, 5, 0.2, MAX, MAX)),
    **dict.fromkeys(["selu", "softplus"], (VALUES, VALUES, 5, 1.5, 2.0, MAX, MAX)),
    "greater_filter_fusion": (VALUES, VALUES, 0.5, 5),
    "prelu": (floats(2, 3, 4), floats(3), floats(2, 3, 4), 2, 3, 4),
    "prelu/shapes": (Z, Y, Z, [2, 4, 3], [4, 1], MAX, MAX),
    **{f"{name}_grad": (*[VALUES] * 4, 5) for name in WITH_Y.split()},
    **{f"{name}_grad": (*[VALUES] * 4, 5, 0.2) for name in ("leaky_relu", "hard_sigmoid", "mish")},
    **{f"{name}_grad": (*[VALUES] * 3, 5) for name in ("fast_swish", "log_sigmoid", "sin", "cos")},
    **{f"{name}_grad": (*[VALUES] * 3, 5, 1.5) for name in ("elu", "celu", "pow")},
    **{f"{name}_grad": (*[VALUES] * 3, 5, 0.5, 1.5) for name in ("selu", "clamp", "clip")},
    "plugin.threshold_grad": (*[VALUES] * 3, 5, 0.5, 1.5),
    "softplus_grad": (*[VALUES] * 4, 5, 1.0, 20.0),
    "gelu_grad_nvidia_highprecision": (*[VALUES] * 3, 5, True),
    "expand_grad": (Z, X, [2, 4, 3], [2, 1, 3]),
    # Single element-wise calls.
    **dict.fromkeys(["exp2", "log1p"], (VALUES, VALUES, 5)),
    **dict.fromkeys(["isnan", "isinf", "isfinite"], (VALUES, TRUTHS, 5)),
    "round": (VALUES, VALUES, 5, 2),
    "nan_to_num": (VALUES, VALUES, 5, 0.0, 9.0, -9.0),
    "clamp": (VALUES, VALUES, 5, -1.0, 1.0),
    "linspace": (VALUES, 1.0, 2.0, 5),
    **dict.fromkeys(["fmod", "remainder", "arctan2"], (VALUES, VALUES, VALUES, 5)),
    **dict.fromkeys(elementwise.COMPARISONS.split(), (VALUES, VALUES, TRUTHS, 5)),
    "bitwise_and_tensor": (int32s(2, 1, 3), int32s(4, 1), int32s(2, 4, 3), *SHAPES),
    **dict.fromkeys(["addcmul", "addcdiv"], (*[VALUES] * 4, 0.5, 5)),
    "lerp": (X, Y, floats(3), Z, *SHAPES, [3]),
    "sum": ([VALUES] * 3, VALUES, 5),
    **{f"{name}_activation_fusion": (VALUES, VALUES, VALUES, 5, *FUSED) for name in ("add", "mul")},
    **{f"{name}_activation_fusion/shapes": (X, Y, Z, *SHAPES, *FUSED) for name in ("add", "mul")},
    "paddle_gather": movement.SAMPLES["gather"],
    "paddle_embedding": movement.SAMPLES["embedding"],
    "where": movement.SAMPLES["select"],
    "where/nonzero": selection.SAMPLES["nonzero_compute"],
    # Optimisers.
    "sgd": (VALUES, VALUES, ONE, VALUES, 5),
    "sparse_sgd": (floats(2, 4), floats(3, 4), ONE, VectorParam([2, 0], 2, int32s(2)), floats(3, 4), 4, 2),
    "momentum": (*[VALUES] * 5, 5, ONE, 1, 0.9, 0.01),
    "adam": (*ADAM, 5),
    "adamw": (*ADAM, 0.01, 5, 0.5, ONE, ONE),
    "adamw/master": (0.9, 0.99, 1e-8, 0.01, 1.0, ONE, 0.0, ONE, 0.0, *[VALUES] * 4, ONE, *[VALUES] * 5, 5),
    "multi_tensor_adam": (*[TENSORS] * 4, [2, 3], 0.1, 0.9, 0.99, 1e-8, 0, 2, 1, 0.0, 0.9, 0.99),
    # Losses and checks.
    "hard_cross_entropy": (TABLE, LABELS, LOSSES, LOSSES, 2, 3, -100),
    "soft_cross_entropy": (TABLE, TABLE, LOSSES, 2, 3),
    "hard_softmax_with_cross_entropy": (TABLE, LABELS, TABLE, LOSSES, -100, 2, 3),
    "soft_softmax_with_cross_entropy": (TABLE, TABLE, TABLE, LOSSES, 2, 3),
    "hard_softmax_with_cross_entropy_grad": (LOSSES, LABELS, TABLE, TABLE, -100, True, 2, 3),
    "soft_softmax_with_cross_entropy_grad": (LOSSES, TABLE, TABLE, TABLE, True, 2, 3),
    "one_hot": (LABELS, TABLE, 2, 3, 1.0, 0.0),
    "accuracy": (int32s(2, 3), LABELS, 2, 3, int32s(1), int32s(1), ONE),
    "square_reduce_sum": (VALUES, ONE, 5, True),
    "check_nan_or_inf": (VALUES, bools(1), 5),
    "check_finite_unscale": (VALUES, VALUES, 5, 0.5, bools(1)),
    # Chance.
    "random": (VALUES, 5, -1.0, 1.0, 7),
    "normal": (VALUES, 0.0, 1.0, 5, 7),
    "dropout": (VALUES, VALUES, VALUES, 7, 5, True, 0.25),
    "dropout_v3": (VALUES, VALUES, raw_bytes(5), 7, 5, True, 0.25),
    "dropout_grad": (VALUES, VALUES, VALUES, 0.25, 5),
}
