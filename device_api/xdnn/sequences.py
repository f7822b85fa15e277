"""Batches of sequences that lie end to end. A `lod` holds the row at which each starts, and then their total."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from xpusim.device_api.declare import (
    HostVectors,
    In,
    Lod,
    Operand,
    OptionalIn,
    Out,
    Real,
    Recipe,
    Size,
    Value,
    operator,
    require,
    unknown_operator,
    vector_work,
)
from xpusim.device_api.dtypes import ALL_TYPES, FLOATS, INDICES, TID, TX, TY, T
from xpusim.kernels import movement, sequences

FAMILY = "movement"
_MOVED = {T: ALL_TYPES, TID: INDICES}
_MOST_RUNS = 1 << 20

# fmt: off


@operator({T: FLOATS, TID: INDICES})
def sequence_pad(
    x: In[T], y: Out[T], lod: Lod[TID], batch: Size, seqlen: Size, dim: Size, pad_value: Real,
    seq_allow_zero: bool = False,
) -> Recipe:
    """Fill each sequence up to `seqlen` rows with `pad_value`. One may be empty, whatever `seq_allow_zero` is."""
    require_batch(lod, batch)
    _require_room(lod, seqlen)
    x.moves(rows=lod.total, dim=dim)
    y.writes(batch=batch, seqlen=seqlen, dim=dim).as_bits()
    return Recipe(vector_work(0), movement.pad_sequences, x, y, lod, Value(pad_value.name, y.type).bits)


@unknown_operator(
    {T: FLOATS, TID: INDICES}, name="sequence_pad", overload="device_lod",
    reason="this form's lod is on the device alone, so it is declared only for its callers to compile; "
    "pass a VectorParam after y",
)
def older_sequence_pad(
    x: In[T], lod: In[TID], y: Out[T], batch: Size, seqlen: Size, dim: Size, pad_value: Real
) -> None:
    """The older form, whose `lod` is on the device alone."""


@operator(_MOVED)
def sequence_unpad(x: In[T], y: Out[T], lod: Lod[TID], seqlen: Size, dim: Size, seq_allow_zero: bool = False) -> Recipe:
    """Put the sequences of `x`, each padded to `seqlen` rows, end to end. It undoes `sequence_pad`."""
    require_batch(lod, lod.batch)
    _require_room(lod, seqlen)
    starts = np.arange(lod.batch) * seqlen
    only_runs(x.moves(rows=lod.batch * seqlen, dim=dim), starts, lod.lengths)
    return _moving_rows(x, y, lod, functools.partial(sequences.rows_of_runs, starts, lod.lengths))


@operator(_MOVED)
def sequence_reverse(x: In[T], y: Out[T], lod: Lod[TID], dim: Size) -> Recipe:
    """Reverse the rows of each sequence."""
    require_batch(lod, lod.batch)
    x.moves(rows=lod.total, dim=dim)
    return _moving_rows(x, y, lod, functools.partial(sequences.reversed_rows, lod.values))


@operator(_MOVED)
def sequence_expand(x: In[T], y: Out[T], x_lod: Lod[TID], y_lod: Lod[TID], ref_lod: Lod[TID], dim: Size) -> Recipe:
    """Repeat each sequence as often as its match in `ref_lod` is long. `y_lod` says where each one's copies start."""
    require_same_batch(x_lod, y_lod, ref_lod)
    require_batch(y_lod, y_lod.batch)
    starts, lengths, repeats = x_lod.values[:-1], x_lod.lengths, ref_lod.lengths
    for index, (length, count, room) in enumerate(zip(lengths.tolist(), repeats.tolist(), y_lod.lengths.tolist())):
        require(room == length * count, f"y_lod gives sequence {index} {room} rows, for {count} copies of {length}")
    only_runs(x.moves(rows=x_lod.total, dim=dim), starts, lengths * (repeats > 0))
    copies = np.where(lengths, repeats, 0)
    return _moving_rows(x, y, y_lod, lambda: sequences.rows_of_runs(starts.repeat(copies), lengths.repeat(copies)))


@operator({T: ALL_TYPES})
def sequence_concat(xs: list[OptionalIn[T]], lengths: HostVectors, y: Out[T], dim: Size) -> Recipe:
    """Sequence i of `y` is sequence i of each input in turn. `lengths` has each input's. An empty one may be null."""
    require(len(xs) == len(lengths), f"xs has {len(xs)} entries, but lengths has {len(lengths)}")
    require(any(map(any, lengths)), "every sequence is empty")
    for index, (x, each) in enumerate(zip(xs, lengths)):
        require(len(each) == len(lengths[0]), f"lengths[{index}] has {len(each)} entries, unlike lengths[0]")
        require(min(each, default=0) >= 0, f"lengths[{index}] holds a negative length")
        (x.required().moves if any(each) else x.ignores)(rows=sum(each), dim=dim)
    y.writes(rows=sum(map(sum, lengths)), dim=dim).as_bits()
    return Recipe(vector_work(0), sequences.interleave, y, lengths, *xs)


@operator({TX: INDICES, TY: ALL_TYPES})
def sequence_mask(lengths: In[TX], y: Out[TY], batch: Size, seqlen: Size) -> Recipe:
    """Row i of `y` is 1 in its first `lengths[i]` columns, and 0 in the rest."""
    y.writes(batch=batch, seqlen=seqlen)
    return Recipe(vector_work(y.size), sequences.mask_lengths, lengths.reads(batch=batch), y)


def require_batch(lod: Lod[Any], batch: int) -> None:
    require(lod.batch == batch, f"batch is {batch}, but {lod.name} describes {lod.batch} sequences")
    require(lod.total, "every sequence is empty")


def require_same_batch(first: Lod[Any], *others: Lod[Any]) -> None:
    for lod in others:
        require(lod.batch == first.batch, f"{lod.name} has {lod.batch} sequences, but {first.name} has {first.batch}")


def only_runs(x: Operand[Any], starts: np.ndarray, lengths: np.ndarray) -> None:
    """Mark only these runs of rows of `x` as touched.

    `only_part` takes runs of one length, so each is cut into runs of the lengths' greatest common divisor. If that
    makes too many, all of `x` counts.
    """
    unit, dim = int(np.gcd.reduce(lengths)), x.shape[1]
    if lengths.sum() < x.shape[0] and lengths.sum() // unit <= _MOST_RUNS:
        steps = sequences.rows_of_runs(np.zeros_like(starts), lengths // unit)
        firsts = np.repeat(starts, lengths // unit) + steps * unit
        x.only_part((firsts * dim).tolist(), (unit * dim,), (1,))


def _require_room(lod: Lod[Any], seqlen: int) -> None:
    require(lod.lengths.max() <= seqlen, f"seqlen is {seqlen}, but a sequence has {lod.lengths.max()} rows")


def _moving_rows(x: In[T], y: Out[T], y_lod: Lod[Any], rows: Callable[[], np.ndarray]) -> Recipe:
    """Gather `rows()` of `x` into `y`. The list may be huge, so it is made only once the checks have passed."""
    y.writes(rows=y_lod.total, dim=x.shape[1]).as_bits()
    return Recipe(vector_work(0), lambda source, target: movement.gather(source, rows(), target, 0, 0, -1), x, y)
