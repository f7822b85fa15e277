"""Declarations that use each kind of parameter, and write down what they were given."""

import numpy as np

from xpusim.device_api.declare import (
    Composition,
    Floats,
    HostIndex,
    HostOut,
    HostVectors,
    In,
    Opaque,
    Operator,
    Out,
    Real,
    Recipe,
    Size,
    Value,
    vector_work,
)
from xpusim.device_api.dtypes import INDICES, TID
from xpusim.device_api.xdnn.attention_parameters import DifSeqAttnParam, QKVAttnParam


def _write(y, *values):
    y[:] = np.hstack(values)


def host_data(
    y: Out[np.float64],
    ids: list[HostIndex[TID]],
    lengths: HostVectors,
    weights: Floats,
    seed: Value[np.uint64],
    fraction: Value[np.float64],
    unused: Opaque,
    count: int | None = None,
) -> Recipe:
    values = (
        *lengths,
        weights,
        seed.number.then(lambda bits: int(bits) >> 60),
        fraction.number,
        -1 if count is None else count,
    )
    y.writes(len=sum(each.size for each in ids) + sum(map(len, lengths)) + len(weights) + 3)
    return Recipe(vector_work(0), _write, y, *ids, *values)


def structs(y: Out[np.float64], own: QKVAttnParam, cross: DifSeqAttnParam) -> Recipe:
    values = [own.lod, own.zshape, own.quant_type_, own.ptq_max_value, cross.lod]
    count = own.lod.size + cross.lod.size + sum(map(len, values[1:4]))
    scalars = [own.batch, own.head_num, own.act.type, own.act.parameter, own.alpha, own.max_ptr_type, cross.do_softmax]
    tables = [each.reads(len=1) for each in own.relative_pos]
    return Recipe(vector_work(0), _write, y.writes(len=count + len(scalars + tables)), *values, *scalars, *tables)


STRUCTS = Operator("xfa.structs", structs, {})


def passed_on(y: Out[np.float64], own: QKVAttnParam, cross: DifSeqAttnParam, len: Size) -> Recipe:
    parts = Composition()
    parts.add(STRUCTS, y.writes(len=len).at(1), own, cross)
    return parts


def positives(x: In[np.float32], y: Out[np.float32], kept: HostOut, len: Size) -> Recipe:
    def keep(x, y, kept):
        kept[0] = count = np.count_nonzero(x > 0)
        y[:count] = x[x > 0]
        return count

    return Recipe(vector_work(len), keep, x.reads(len=len), y.writes(len=len).only_found(), kept.at_most(len))


def step_rows(x: In[np.float16], ids: In[np.int32], y: Out[np.float16], rows: Size, step: Real) -> Recipe:
    def step_each(x, ids, y, step):
        y[ids] = x[ids] + step

    x.reads(rows=rows).only_rows(ids.reads(len=2), 0)
    y.writes(rows=rows).only_rows(ids, 0).may_coincide_with(x)
    return Recipe(vector_work(2), step_each, x, ids, y, step)


HOST_DATA = Operator("xfa.host_data", host_data, {TID: INDICES})
PASSED_ON = Operator("xfa.passed_on", passed_on, {})
POSITIVES = Operator("xfa.positives", positives, {})
STEP_ROWS = Operator("xfa.step_rows", step_rows, {})
