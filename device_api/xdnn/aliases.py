"""Further names under which callers know an operator."""

from xpusim.device_api.declare import Operator, operator
from xpusim.device_api.xdnn import activation, activation_gradient, gathering, masking, movement, unary


def _alias(name: str, function: Operator, remark: str = "", overload: str = "") -> Operator:
    doc = f"The same as `{function.name}`{remark}."
    return operator(function.templates, name=name, doc=doc, overload=overload)(function.declaration)


fast_swish = _alias("fast_swish", activation.swish, " here. The card's is less exact")
fast_swish_grad = _alias("fast_swish_grad", activation_gradient.swish_grad, " here. The card's is less exact")
precise_gelu_grad = _alias("gelu_grad_nvidia_highprecision", activation_gradient.either_gelu_grad, " in its newer form")
clamp = _alias("clamp", unary.clip)
paddle_gather = _alias("paddle_gather", gathering.gather)
paddle_embedding = _alias("paddle_embedding", gathering.embedding)
where = _alias("where", movement.select)
where_nonzero = _alias("where", masking.nonzero_compute, ", which is what the name first meant", "nonzero")
