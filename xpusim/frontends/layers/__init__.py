"""Layer lists: calls that a table describes, with no program to run. docs/layer-lists.md gives the format."""

from xpusim.frontends.layers.layer import Layer
from xpusim.frontends.layers.reader import read_layers

__all__ = ["Layer", "read_layers"]
