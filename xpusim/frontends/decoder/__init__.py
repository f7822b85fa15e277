"""Language models of the Llama, Mistral and Qwen families, on the public xdnn and BKCL calls. It needs no PyTorch.

`estimate` sizes one from its Hugging Face configuration, and `generate` runs one on its weights.
"""

from xpusim.frontends.decoder.generation import Generated, generate
from xpusim.frontends.decoder.sizing import Sizing, estimate

__all__ = ["Generated", "Sizing", "estimate", "generate"]
