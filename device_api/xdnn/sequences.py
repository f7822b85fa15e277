"""Batches of sequences that lie end to end. A `lod` holds the row at which each starts, and then their total."""

from xpusim.device_api.declare import In, Lod, Out, Real, Recipe, Size, Value, operator, require, vector_work
from xpusim.device_api.dtypes import FLOATS, INDICES, TID, T
from xpusim.kernels import movement

# fmt: off


@operator({T: FLOATS, TID: INDICES})
def sequence_pad(
    x: In[T], y: Out[T], lod: Lod[TID], batch: Size, seqlen: Size, dim: Size, pad_value: Real,
    seq_allow_zero: bool = False,
) -> Recipe:
    """Fill each sequence up to `seqlen` rows with `pad_value`. One may be empty, whatever `seq_allow_zero` is."""
    require(lod.batch == batch, f"batch is {batch}, but lod describes {lod.batch} sequences")
    require(lod.total, "every sequence is empty")
    require(lod.lengths.max() <= seqlen, f"seqlen is {seqlen}, but a sequence has {lod.lengths.max()} rows")
    x.moves(rows=lod.total, dim=dim)
    y.writes(batch=batch, seqlen=seqlen, dim=dim).as_bits()
    return Recipe(vector_work(0), movement.pad_sequences, x, y, lod, Value(pad_value.name, y.type).bits)
