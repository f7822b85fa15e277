"""A row against what the same call records in a simulation."""

import csv
import io
import itertools
from enum import IntEnum

import numpy as np
import pytest

import xpusim
from tests.api.calls import CALLS
from tests.api.extents import DEVICE, mapped
from tests.support import malloc, ok
from xpusim import runtime, xdnn
from xpusim.device_api.declare import Struct
from xpusim.device_api.declare.host import HostArrayParameter
from xpusim.device_api.declare.parameters import PointerParameter
from xpusim.device_api.library import declarations
from xpusim.schema.errors import InvalidArgument
from xpusim.schema.profile_files import load_profile, with_values
from xpusim.schema.records import Copy, Launch
from xpusim.trace.file import read_trace

REFUSED = {"multiclass_nms", "sorted_nms"}


def spelled(value):
    match value:
        case xdnn.Activation_t():
            return xdnn.Activation_t.act_enum(value.type).name
        case IntEnum():
            return value.name
        case list() | tuple() | np.ndarray() if len(value) and not np.isscalar(value[0]):
            return "+".join(map(spelled, value))
        case list() | tuple() | np.ndarray():
            return str(
                [each if isinstance(each, float | np.floating) else int(each) for each in np.array(value).tolist()]
            )
    return "" if value is None else str(value)


def cells_of(parameters, arguments):
    """A sample call, as someone would write it in a row."""
    cells = {}
    for parameter, argument in zip(parameters, arguments):
        if isinstance(argument, Struct):
            cells |= cells_of(argument._members, vars(argument).values())
        elif isinstance(parameter, PointerParameter):
            if parameter.is_list:
                cells[parameter.name] = len(argument)
            elif parameter.role.nullable:
                cells[parameter.name] = argument is not None
        elif isinstance(parameter, HostArrayParameter) and argument is not None:
            arrays = [getattr(each, "cpu", each) for each in (argument if parameter.is_list else [argument])]
            values = arrays if parameter.role.is_visible else [len(each) for each in arrays]
            cells[parameter.name] = spelled(values if parameter.is_list else values[0])
        elif argument is not None:
            cells[parameter.name] = spelled(argument)
    return cells


def sheet(*rows):
    text = io.StringIO()
    writer = csv.DictWriter(text, list(dict.fromkeys(itertools.chain(*rows))))
    writer.writeheader()
    writer.writerows(rows)
    return text.getvalue()


def cost_of(record):
    accesses = [(each.name, each.bytes, each.mode, each.memory) for each in record.operands]
    if isinstance(record, Launch):
        return record.name, record.work, accesses
    return record.name, record.direction, record.bytes, record.blocking, record.pinned, accesses


def recorded(tmp_path, program, device=DEVICE):
    with xpusim.simulate(device, timing_only=True, checks="off", trace=tmp_path / "run.jsonl"):
        program(xdnn.Context())
    return [cost_of(each) for each in read_trace(tmp_path / "run.jsonl").records() if isinstance(each, Launch | Copy)]


def pointer():
    return malloc(1 << 26)


@pytest.mark.parametrize("key", [key for key in CALLS if declarations()[key].is_supported])
def test_a_row_records_what_the_sample_call_does(read, tmp_path, key):
    function = declarations()[key]
    # A row's host arrays have no copy on the device, and `fc` and `conv2d` count no max pointers.
    sample = [mapped_to_host(each) for each in CALLS[key]]
    if key in ("fc", "conv2d"):
        sample = [None if each.name.endswith("_max") else given for each, given in zip(function.parameters, sample)]
    content = sheet({"op": function.name, **cells_of(function.parameters, sample)})
    if key in REFUSED:
        with pytest.raises(InvalidArgument, match=f"a row cannot describe {key}: its work depends on the values"):
            read(content)
        return
    [layer] = read(content)

    def program(ctx):
        ok(function(ctx, *mapped(lambda leaf: malloc(1 << 16) if leaf is ... else leaf, sample)))

    assert list(map(cost_of, layer.records)) == recorded(tmp_path, program)


def mapped_to_host(argument):
    if isinstance(argument, Struct):
        return argument._of([mapped_to_host(each) for each in vars(argument).values()])
    if isinstance(argument, list):
        return [mapped_to_host(each) for each in argument]
    return xdnn.VectorParam(argument.cpu, argument.len) if isinstance(argument, xdnn.VectorParam) else argument


def test_short_forms_and_defaults(read, tmp_path):
    layers = read(
        sheet(
            dict(op="softmax", m=8, n=100),
            dict(op="reduce_sum", m=8, n=100),
            dict(op="transpose", batch=2, m=3, n=4, k=5),
            dict(op="transpose", m=30, n=4),
            dict(op="max_pool2d", c=4, h=9, w=7, kh=3, kw=2, stride=2),
            dict(op="fc_batched", dtype="fp16", batch=6, m=3, n=4, k=5),
            dict(op="fc_fusion", tw="int16", m=3, n=4, k=5, w_trans="yes", bias="yes", act="GELU"),
            dict(op="layer_norm", m=8, n=100),
            dict(op="concat", xshapes="2x3 + [2, 5]", axis=1),
            dict(op="group_norm", n=2, c=8, h=3, w=3, groups=4),
            dict(op="cast", tx="int64", ty="float32", len="3e6"),
            dict(op="relu_grad", len=9),
        )
    )

    def program(ctx):
        x, w, y, top, half = pointer(), pointer(), pointer(), pointer(), np.float16
        xdnn.softmax(ctx, x, y, [8, 100], 1)
        xdnn.reduce_sum(ctx, x, y, [8, 100], [1])
        xdnn.transpose(ctx, x, y, [2, 3, 4, 5], [0, 2, 1, 3])
        xdnn.transpose(ctx, x, y, [30, 4], [1, 0])
        xdnn.max_pool2d(ctx, x, y, None, 1, 4, 9, 7, [3, 2], [2], [0], False)
        xdnn.fc_batched[half, half, half](ctx, 6, False, False, 3, 4, 5, 1, x, 15, w, 20, 0, y, 12, None, None)
        maxima = top, top, pointer()
        xdnn.fc_fusion[float, np.int16](ctx, x, w, y, 3, 4, 5, False, True, *maxima, 5, 5, 4, 1, 0, top, 4)
        xdnn.layer_norm(ctx, x, y, 8, 100, 1e-5, None, None, None, None)
        xdnn.concat(ctx, [x, w], y, [[2, 3], [2, 5]], 1)
        xdnn.group_norm(ctx, x, y, 2, 8, 3, 3, 4, 1e-5, None, None, None, None, False)
        xdnn.cast[np.int64, float](ctx, x, y, 3_000_000)
        xdnn.relu_grad(ctx, None, x, w, y, 9)

    assert [cost_of(layer.records[0]) for layer in layers] == recorded(tmp_path, program)


def test_copies_record_what_the_runtime_does(read, tmp_path):
    layers = read("op,direction,bytes,pinned\ncopy,H2D,4096,yes\nxpu_memcpy_async,device to host,100\nmemcpy,d2d,64,no")

    def program(ctx):
        runtime.xpu_memcpy(pointer(), runtime.xpu_host_alloc(4096)[1], 4096, runtime.XPU_HOST_TO_DEVICE)
        runtime.xpu_memcpy_async(np.empty(100, np.uint8), pointer(), 100, runtime.XPU_DEVICE_TO_HOST)
        runtime.xpu_memcpy(pointer(), pointer(), 64, runtime.XPU_DEVICE_TO_DEVICE)

    assert [cost_of(layer.records[0]) for layer in layers] == recorded(tmp_path, program)


def test_a_collective_is_priced_by_its_bytes_and_ranks(read):
    profile = with_values(
        load_profile("r200"), {"links.setup_us": 9, "links.latency_us": 1, "links.bandwidth_gbs": 20}, ""
    )
    layers = read("op,bytes,ranks\nall_reduce,8e7,4\nbkcl_all_gather,8e7,4\nbroadcast,8e7,2\nsend,8e7,", profile)
    # Rings pass three quarters of the bytes over three hops, and an all-reduce does so twice.
    assert [layer.time_us(profile) for layer in layers] == pytest.approx([9 + 6 + 6000, 9 + 3 + 3000, 4010, 4010])


@pytest.mark.parametrize("dispatch_us", [1, 14, 500])
@pytest.mark.parametrize("repeats", [1, 7])
def test_each_timing_is_what_the_timeline_gives(read, tmp_path, dispatch_us, repeats):
    """The block's launches differ in length, so at the middle dispatch some wait for the host and some do not."""
    (device := tmp_path / "card.toml").write_text(f'base = "r200"\nhost.dispatch_us = {dispatch_us}')
    profile = load_profile(device)
    block = dict(op="squeeze_excitation_block", n=4, c=64, h=56, w=56, r=4, repeats=repeats)
    layers = read(sheet(*(block | {"timing": timing} for timing in ("dispatch", "call", "device"))), profile)
    with xpusim.simulate(device, timing_only=True, checks="off") as sim:
        ctx, operands = xdnn.Context(), [pointer() for _ in range(4)]
        for _ in range(repeats):
            ok(xdnn.squeeze_excitation_block(ctx, *operands, 4, 64, 56, 56, 4, *[None] * 5, 0, 0, 0))
        expected = [sim.now_us]
        runtime.xpu_wait()
        expected += [sim.now_us, sum(launch.time_us for launch in sim.launches)]
    assert len(layers[0].records) > 1
    assert [layer.time_us(profile) * repeats for layer in layers] == pytest.approx(expected)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("op\nfc_fusion_norm", "a row cannot describe fc_fusion_norm: no public source says"),
        ("op,xshape\nsoftmax,8x8", "axis is missing"),
        ('op,xshape,axis\nsoftmax,"8,128",0', "xshape is '8,128', which is not a list of whole numbers such as"),
        ("op,xshape,axis\nsoftmax,8x0,0", "softmax: xshape is [8, 0]; every dimension must be positive"),
        ("op,dtype,m,n\nsoftmax,int8,8,8", "the dtype of softmax is 'int8', which is not one of float32"),
        ("op,m,n,k,w_trans\nfc,8,8,8,maybe", "w_trans is 'maybe', which is not one of yes"),
        ("op,len,len\nrelu,8,9", "there are two columns named len"),
        ("op,xshape,axis,axis\nsoftmax,8,0,0", "there are two columns named axis"),
        ("op,bytes\nmemcpy,8", "direction is missing"),
        ("op,bytes,direction\nxpu_memcpy_peer,8,h2d", "direction is 'h2d', which is not one of peer"),
        ("op,bytes\nall_reduce,8", "ranks is missing"),
        ("op,bytes,direction,timing\nmemcpy,8,h2d,dispatch", "xpu_memcpy waits for the device"),
        ("op,len,timing,repeats\nrelu,8,dispatch,5000", "5000 repeats would fill a queue"),
    ],
)
def test_a_row_that_describes_no_call_is_refused(read, content, message):
    with pytest.raises(InvalidArgument) as caught:
        read(content)
    assert message in str(caught.value)


def test_a_column_that_is_not_used_is_warned_of_once(read):
    warnings = []
    read("op,m,n,k,batch,note\nfc,8,8,8,,a\nfc,8,8,8,4,b\nfc,8,8,8,4,c\nfc_batched,8,8,8,4,d", warn=warnings.append)
    assert [each.partition(", ")[2] for each in warnings] == [
        "line 3: the column 'batch' is ignored, as fc has no such parameter"
    ]


def test_products_that_the_card_would_refuse_are_still_priced(read):
    warnings = []
    rows = "op,dtype,tgemm,m,n,k\nfc,int32,,2,3,4\nfc,bf16,int16,2,3,4\nfc,,,65536,65536,1"
    layers = read(rows, load_profile("k200"), warn=warnings.append)
    launches = [layer.records[0] for layer in layers]
    assert [(each.work.dtypes[0], each.work.scanned, each.operands[2].bytes) for each in launches] == [
        ("int32", (), 24),
        ("bfloat16", ("x", "w"), 12),
        ("float32", ("x", "w"), 2**34),
    ]
    assert len(warnings) == 2 and "k200 has no bfloat16" in warnings[0] and "k200 takes at most" in warnings[1]


def test_operands_that_overfill_l3_are_warned_of(read):
    warnings = []
    rows = f"op,len,in_l3\nrelu,{2**21},yes\nrelu,{2**22},no\nrelu,{2**21 + 1},yes"
    read(rows, load_profile("k200"), warn=warnings.append)
    assert [each.partition(", ")[2] for each in warnings] == [
        "line 4: the operands of this relu do not fit in the 16,777,216 bytes of L3"
    ]


def test_the_h100_list_opens_as_it_is(read, shared):
    timings = shared / "data/timings"
    layers = read((timings / "h100.csv").read_bytes(), load_profile(timings / "h100-datasheet.toml"), measured=True)
    assert (len(layers), len({layer.op for layer in layers})) == (423, 12)
