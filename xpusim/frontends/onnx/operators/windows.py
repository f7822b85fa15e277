"""The sliding window of a convolution or a pool, from its node's attributes."""

from collections.abc import Sequence

from xpusim.frontends.onnx.operators.scope import ScopedNode
from xpusim.ops.attributes import Sliding, integers
from xpusim.schema.arguments import expect


def explicit_window(node: ScopedNode, ksize: Sequence[int]) -> Sliding:
    """The window with the padding of `pads`, whatever `auto_pad` says."""
    rank = len(node.shape(0)) - 2
    expect(len(ksize) == rank > 0, f"the window {list(ksize)} does not suit an input of shape {node.shape(0)}")
    expect(node.get("kernel_shape", list(ksize)) == list(ksize), f"kernel_shape is not the filter's {list(ksize)}")
    strides, dilations = (integers(name, node.get(name, 1), rank) for name in ("strides", "dilations"))
    pads = integers("pads", node.get("pads", 0), 2 * rank, least=0)
    sides = tuple(side for pair in zip(pads[:rank], pads[rank:]) for side in pair)
    return Sliding(tuple(ksize), strides, sides, dilations)


def pads_automatically(node: ScopedNode) -> bool:
    return node.mode("auto_pad", "NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER", "").startswith("SAME")


def split_padding(node: ScopedNode, totals: Sequence[int]) -> tuple[int, ...]:
    """Each axis's total padding as its two sides."""
    step = 1 if node.get("auto_pad") == "SAME_UPPER" else -1
    return tuple(side for total in totals for side in (total // 2, total - total // 2)[::step])


def padded_window(node: ScopedNode, ksize: Sequence[int]) -> Sliding:
    """The window with the padding that `pads` or `auto_pad` asks for."""
    window = explicit_window(node, ksize)
    if not pads_automatically(node):
        return window
    axes = zip(node.shape(0)[2:], window.stride, window.ksize, window.dilation)
    totals = [max((size - 1) // step * step + (taps - 1) * gap + 1 - size, 0) for size, step, taps, gap in axes]
    return window._replace(pad=split_padding(node, totals))
