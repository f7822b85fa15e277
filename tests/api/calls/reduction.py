def pointers(count):
    return (...,) * count


IMAGE = (2, 3, 2, 5)
REDUCTIONS = ("sum", "mean", "max", "min", "prod", "L2", "all", "any")

CALLS = {f"reduce_{name}": (..., ..., [2, 3, 4], [0, -1]) for name in REDUCTIONS} | {
    "argmax": (..., ..., [2, 3, 4], 1),
    "sorted_topk": (*pointers(3), 2, 5, 3, True, False),
    "softmax": (..., ..., [2, 3, 4], 1),
    "softmax_grad": (*pointers(3), [2, 3, 4], -1, 1.0),
    "batch_norm": (..., ..., *IMAGE, 1e-5, 0.9, *pointers(6), True, True),
    "batch_norm_infer": (..., ..., *IMAGE, 1e-5, *pointers(4), False),
    "batch_norm_grad": (*pointers(3), *IMAGE, *pointers(5), True, ..., ..., 1e-5),
    "layer_norm": (..., ..., 3, 5, 1e-5, *pointers(4), False),
    "layer_norm_grad": (*pointers(3), 3, 5, 1e-5, *pointers(5), False),
}
