"""Finds the products that a quantised model means to be taken on integers."""

import collections
from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from xpusim.device.tensor import Tensor
from xpusim.frontends.onnx.fusion import Values, is_per_channel
from xpusim.frontends.onnx.graph import Node, new_constant
from xpusim.frontends.onnx.operators.quantisation import UINT8_MIDDLE

_OF_FLOATS = {"MatMulInteger": "MatMul", "ConvInteger": "Conv"}


def on_integers(nodes: list[Node], folded: list[Node], values: Values) -> list[Node]:
    """Each such product gets the attribute `quantised`, and the inputs that its lowering takes."""
    makers = {node.outputs[0]: node for node in folded}
    rewritten = []
    for node in nodes:
        rewritten.append(_of_dequantised(node, makers, values) or _of_integer_sums(node, makers, values) or node)
        makers[node.outputs[0]] = rewritten[-1]
    return rewritten


def _of_dequantised(node: Node, makers: Mapping[str, Node], values: Values) -> Node | None:
    """A product of two DequantizeLinear. Only the weights may have a scale for each channel of the result."""
    if node.op not in ("Conv", "Gemm", "MatMul") or not all(name in makers for name in node.inputs[:2]):
        return None
    sources, result, get = [makers[name] for name in node.inputs[:2]], values[node.outputs[0]], node.attributes.get
    if any(each.op != "DequantizeLinear" or each.attributes.get("block_size") for each in sources):
        return None
    (x, x_scale, x_zero), (w, w_scale, w_zero) = ([*each.inputs, ""][:3] for each in sources)
    ranks, bias = (values[x].ndim, values[w].ndim), [*node.inputs, ""][2]
    if min(ranks) < 2 or (node.op == "Conv" and ranks[0] > 4) or result.dtype != np.float32:
        return None
    if any(values[name].dtype not in (np.int8, np.uint8) or not values[name].size for name in (x, w)):
        return None
    channels = 0 if node.op == "Conv" or get("transB") else ranks[1] - 1
    is_by_channel = sources[1].attributes.get("axis", 1) % ranks[1] == channels
    if values[x_scale].size != 1 or not (values[w_scale].size == 1 or is_by_channel):
        return None
    is_plain = not get("transA") and get("alpha", 1) == get("beta", 1) == 1
    if node.op == "Gemm" and not (is_plain and (not bias or is_per_channel(values[bias], result, 1))):
        return None
    inputs = [x, w, bias, "", x_scale, x_zero, w_scale, w_zero]
    return replace(node, inputs=inputs, attributes=node.attributes | {"quantised": True})


def _of_integer_sums(node: Node, makers: Mapping[str, Node], values: Values) -> Node | None:
    """The cast to float32 of a product of integers, and then its scale."""
    result = values.get(node.outputs[0])
    if node.op not in ("Cast", "Mul") or not result or result.dtype != np.float32:
        return None
    if node.op == "Cast":
        if not (head := makers.get(node.inputs[0])) or head.op not in _OF_FLOATS:
            return None
        x, w, x_zero, w_zero = [*head.inputs, "", ""][:4]
        inputs, attributes = [x, w, "", "", "", x_zero, "", w_zero], head.attributes | {"quantised": True}
        return replace(head, op=_OF_FLOATS[head.op], inputs=inputs, outputs=node.outputs, attributes=attributes)
    for sums, scale in node.inputs, node.inputs[::-1]:
        if (head := makers.get(sums)) and "quantised" in head.attributes and not head.inputs[6]:
            axis = 1 if head.op == "Conv" else result.ndim - 1
            if values[sums].shape == result.shape and is_per_channel(values[scale], result, axis):
                return replace(head, inputs=[*head.inputs[:6], scale, head.inputs[7]], outputs=node.outputs)
    return None


def with_signed_bytes(nodes: list[Node], values: Values, outputs: list[str]) -> list[Node]:
    """The device multiplies no uint8. So a quantiser gives int8 where every reader takes its zero point off again."""
    readers = collections.defaultdict(list)
    for index, node in enumerate(nodes):
        for slot, name in enumerate(node.inputs):
            readers[name].append((index, slot))
    nodes = [replace(node, inputs=list(node.inputs)) for node in nodes]

    def signed(zero: str) -> str:
        return new_constant(values, np.asarray(values[zero].astype(np.int16) - UINT8_MIDDLE, np.int8))

    for at, node in enumerate(nodes):
        made = node.outputs[0]
        if node.op not in ("QuantizeLinear", "DynamicQuantizeLinear") or not made or made in outputs:
            continue
        zeros = [(index, _zero_slot(nodes[index], slot)) for index, slot in readers[made]]
        if values[made].dtype != np.uint8 or not all(
            slot and any(nodes[i].inputs[slot : slot + 1]) for i, slot in zeros
        ):
            continue
        if node.op == "DynamicQuantizeLinear":
            if node.outputs[2] not in outputs and sorted(zeros) == readers[node.outputs[2]]:
                nodes[at] = replace(node, attributes={"signed": True})
        elif any(node.inputs[2:]):
            zeros.append((at, 2))
            if not any(isinstance(values[nodes[index].inputs[slot]], Tensor) for index, slot in zeros):
                for index, slot in zeros:
                    nodes[index].inputs[slot] = signed(nodes[index].inputs[slot])
    return nodes


def _zero_slot(node: Node, slot: int) -> int:
    """Which input is the zero point of the input at `slot`, or 0 if it has none."""
    if "quantised" in node.attributes:
        return {0: 5, 1: 7}.get(slot, 0)
    return 2 if (node.op, slot) == ("DequantizeLinear", 0) else 0
