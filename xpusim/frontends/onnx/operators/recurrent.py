"""LSTM and GRU. The weights are rearranged on the host, as the model is planned."""

import functools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from xpusim.device.tensor import Tensor
from xpusim.device_api.enums import Activation_t
from xpusim.frontends.lowering.arithmetic import cast, unary
from xpusim.frontends.lowering.layers import linear
from xpusim.frontends.lowering.movement import concat, full, split, take_ranges, transpose, where
from xpusim.frontends.onnx.graph import supports
from xpusim.frontends.onnx.operators.calls import binary
from xpusim.frontends.onnx.operators.scope import Lowerings, ScopedNode
from xpusim.schema.arguments import expect


class _Direction(NamedTuple):
    x: Tensor
    """[steps, batch, width]"""
    lengths: Tensor | None
    initial: list[Tensor | None]
    """Each state, as [batch, hidden]."""
    input_weights: np.ndarray
    state_weights: np.ndarray
    input_bias: np.ndarray
    state_bias: np.ndarray
    is_reverse: bool


Cell = Callable[[ScopedNode, _Direction], list[Tensor]]
"""Returns the output at every step, and then each last state."""


def _layer(node: ScopedNode, cell: Cell, gates: int, states: int, activations: list[str]) -> list[Tensor]:
    target, is_batch_first = node.target, node.get("layout")
    direction = node.mode("direction", "forward", "reverse", "bidirectional")
    reverses = [False, True] if direction == "bidirectional" else [direction == "reverse"]
    given = [name.decode().lower() for name in node.get("activations", [])]
    supports(given in ([], activations * len(reverses)), f"a layer with the activations {given}")
    supports(node.get("clip") is None and not node.get("input_forget"), "`clip` or `input_forget`")
    supports(not node.has(7), "a layer with peepholes")

    def steps_first(index: int) -> Tensor:
        expect(len(node.shape(index)) == 3, f"input {index} has shape {node.shape(index)}, but needs 3 axes")
        return transpose(target, cast(target, node[index], np.float32), (1, 0, 2) if is_batch_first else (0, 1, 2))

    x, hidden, count = steps_first(0), node.shape(2)[-1], len(reverses)
    supports(x.size and node[0].dtype != np.float64, "an empty or float64 input")
    w, r = (node.host(index).astype(np.float32) for index in (1, 2))
    bias = node.host(3).astype(np.float32) if node.has(3) else np.zeros((count, 2 * gates * hidden), np.float32)
    shapes = [(count, gates * hidden, x.shape[2]), (count, gates * hidden, hidden), (count, 2 * gates * hidden)]
    expect([w.shape, r.shape, bias.shape] == shapes, f"the weights and the bias must have the shapes {shapes}")
    lengths, state_shape = node.optional(4), (x.shape[1], hidden)
    initial = [steps_first(index) if node.has(index) else None for index in range(5, 5 + states)]
    expect(
        all(each.shape == (count, *state_shape) for each in initial if each), f"a state must be {(count, *state_shape)}"
    )
    results = []
    for side, is_reverse in enumerate(reverses):
        own = [each and _part_at(each, side) for each in initial]
        if lengths:  # An empty sequence ends with a state of zeros.
            is_filled = cast(target, binary(node, "greater_than", lengths.view((x.shape[1], 1)), 0), np.float32)
            own = [each and binary(node, "mul", each, is_filled) for each in own]
        input_bias, state_bias = np.split(bias[side], 2)
        results.append(cell(node, _Direction(x, lengths, own, w[side], r[side], input_bias, state_bias, is_reverse)))

    def joined(output: int) -> Tensor:
        parts = [each[output].view((*each[output].shape[:-2], 1, *state_shape)) for each in results]
        out = concat(target, parts, -3) if count > 1 else parts[0]
        if is_batch_first:
            out = transpose(target, out, (1, 0, 2) if output else (2, 0, 1, 3))
        return cast(target, out, node[0].dtype)

    return [joined(output) if node.wants(output) else x for output in range(1 + states)]


def _lstm(node: ScopedNode, layer: _Direction) -> list[Tensor]:
    target, (steps, batch, width), hidden = node.target, layer.x.shape, layer.state_weights.shape[1]

    def reordered(values: np.ndarray) -> np.ndarray:
        """ONNX's gates are input, output, forget and cell. The device has the output gate last."""
        return values.reshape(4, -1)[[0, 2, 3, 1]]

    weights = []
    for values in map(reordered, (layer.input_weights, layer.state_weights)):
        weights += [target.constant(values), target.known_max(np.abs(values).max())]
    biases = (target.constant(reordered(each)) for each in (layer.input_bias, layer.state_bias))
    lengths = layer.lengths and cast(target, layer.lengths, np.int64)
    outputs = [target.empty(shape, np.float32) for shape in ((steps, batch, hidden), (batch, hidden), (batch, hidden))]
    sizes = steps, batch, width, hidden, layer.is_reverse
    arguments = *sizes, layer.x, *layer.initial, lengths, *weights, *biases, *outputs
    target.launch("lstm_inference", *arguments, types=(target.tgemm,))
    return outputs


def _gru(node: ScopedNode, layer: _Direction) -> list[Tensor]:
    target, (steps, batch, width), hidden = node.target, layer.x.shape, layer.state_weights.shape[1]
    if layer.lengths or node.get("linear_before_reset"):
        return _gru_by_steps(node, layer)
    rows = transpose(target, layer.x, (1, 0, 2)).view((batch * steps, width))
    gates = _dense(node, layer.input_weights, layer.input_bias + layer.state_bias)(rows)
    matrices = np.split(layer.state_weights, [2 * hidden])
    weight = target.constant(np.concatenate([each.T.ravel() for each in matrices]))
    maxima = None, None, target.known_max(*(np.abs(each).max() for each in matrices)), None
    y = target.empty((batch, steps, hidden), np.float32)
    options = None, Activation_t.TANH, Activation_t.SIGMOID, True, layer.is_reverse
    types = target.product_types(gates, weight)
    target.launch("gru_core", gates, *layer.initial, weight, y, batch, steps, hidden, *maxima, *options, types=types)
    y, last = transpose(target, y, (1, 0, 2)), 0 if layer.is_reverse else steps - 1
    return [y, _part_at(y, last)]


def _gru_by_steps(node: ScopedNode, layer: _Direction) -> list[Tensor]:
    """The device's GRU cannot reset after its product, nor take lengths that are on the device."""
    target, (steps, batch, width), hidden = node.target, layer.x.shape, layer.state_weights.shape[1]
    both = functools.partial(binary, node)
    projected = _dense(node, layer.input_weights, layer.input_bias)(layer.x.view((steps * batch, width)))
    for_gates, for_candidate = split(target, projected.view((steps, batch, 3 * hidden)), [2 * hidden, hidden], 2)
    parts = zip(np.split(layer.state_weights, [2 * hidden]), np.split(layer.state_bias, [2 * hidden]))
    to_gates, to_candidate = (_dense(node, *part) for part in parts)
    state = layer.initial[0] or full(target, (batch, hidden), 0, np.float32)
    outputs = {}
    for step in range(steps)[:: -1 if layer.is_reverse else 1]:
        gates = to_gates(state, branch=_part_at(for_gates, step), activation=Activation_t.SIGMOID)
        update, reset = (take_ranges(target, gates, [range(batch), range(at, at + hidden)]) for at in (0, hidden))
        if node.get("linear_before_reset"):
            recalled = both("mul", reset, to_candidate(state))
        else:
            recalled = to_candidate(both("mul", reset, state))
        candidate = unary(target, "tanh", both("add", _part_at(for_candidate, step), recalled))
        outputs[step] = new = both("add", candidate, both("mul", update, both("sub", state, candidate)))
        if layer.lengths:
            is_inside = both("greater_than", layer.lengths.view((batch, 1)), step)
            outputs[step] = where(target, is_inside, new, node.constant(0, np.float32))
            new = where(target, is_inside, new, state)
        state = new
    return [concat(target, [outputs[step] for step in range(steps)], 0).view((steps, batch, hidden)), state]


def _dense(node: ScopedNode, weights: np.ndarray, bias: np.ndarray) -> Callable[..., Tensor]:
    w = node.target.constant(weights, as_weight=True)
    return functools.partial(linear, node.target, w=w, bias=node.target.constant(bias), transposed=(False, True))


def _part_at(x: Tensor, index: int) -> Tensor:
    """`x[index]`, as a view."""
    return x.view(x.shape[1:], offset=index * x.nbytes // x.shape[0])


LOWERINGS: Lowerings = {
    "LSTM": lambda node: _layer(node, _lstm, 4, 2, ["sigmoid", "tanh", "tanh"]),
    "GRU": lambda node: _layer(node, _gru, 3, 1, ["sigmoid", "tanh"]),
}
