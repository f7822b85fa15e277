import numpy as np
import pytest

import xpusim
from xpusim import xdnn
from xpusim.frontends.layers import read_layers
from xpusim.frontends.layers.sheets import MAX_SHEET_BYTES
from xpusim.schema.errors import InvalidArgument
from xpusim.schema.profile_files import load_profile

R200 = load_profile("r200")
TOPOLOGY = "Layer name, IFMAP Height, IFMAP Width, Filter Height, Filter Width, Channels, Num Filter, Strides,"
PLAIN = "name,op,dtype,m,n,k,time_us\na,fc,float16,1024,64,32,2.125\nb,fc,float32,8,16,4,1500.5\n"


def product(layer):
    [only] = layer.records[0].work.products
    return only.m, only.n, only.k, only.count


def arithmetic(layer):
    [launch] = layer.records
    return launch.work.tgemm, launch.work.scanned


def test_a_plain_list(read):
    first, second = read(PLAIN)
    assert (first.name, product(first), first.measured_us) == ("a", (1024, 64, 32, 1), 2.125)
    assert [operand.bytes for operand in first.records[0].operands] == [65536, 4096, 131072]
    assert (*arithmetic(second), second.measured_us) == ("int16", ("x", "w"), 1500.5)


@pytest.mark.parametrize(
    "content",
    [
        "\ufeff" + PLAIN.replace("\n", "\r\n"),
        PLAIN.replace("\n", "\r"),
        PLAIN.replace(",", "\t"),
        "sep=;\n" + PLAIN.replace(",", ";").replace(".", ","),
        PLAIN.replace(",", ";").replace(".", ",").replace("1024", "1.024").replace("1500", "1.500"),
        PLAIN.replace("1024", '"1,024"').replace("1500.5", '"1,500.50"'),
        PLAIN.replace("1024", "1.024E+03").replace(",64,", ",64.0,"),
        PLAIN.replace("name,op,dtype,m,n,k,time_us", "Name,OP,DType,M,N,K,Time us").replace("fc,float16", "FC,FP16"),
        "Timings, March\n,,,\n\n" + PLAIN.replace("\nb", "\n,,,,,,\n\nb"),
        PLAIN.replace(",", " , "),
        PLAIN.replace("\n", ",note,,\n"),
    ],
)
def test_lists_as_spreadsheets_save_them(read, content):
    assert read(content) == read(PLAIN)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "line 1: not a layer list"),
        (b"op,m\n\xff\xfe", "line 2: not UTF-8"),
        ("Layer,IFMAP Height,IFMAP Width,Filter Height,Channels,Filters,Strides,\na,9,9,1,1,1,1,", "not a layer list"),
        ("Layer name" + ", IFMAP Height Intraline Factor" * 7 + "\na,1,1,1,1,1,1,1", "SCALE-Sim's layout files"),
        (
            "Layer,IFMAP Height,IFMAP Width,Channels,Filter Height,Filter Width,Filters,Strides\na,9,9,4,3,3,8,1",
            "line 1: the column 'channels' is out of place",
        ),
        (TOPOLOGY.replace("Strides", "Batch") + "\na,9,9,3,3,4,8,2", "line 1: the column 'batch' is out of place"),
        (TOPOLOGY + "Groups\na_DP,9,9,3,3,4,8,1,2", "line 2: group is 2, but DP in the name"),
        ("op,m,n,k\n", "line 1: there are no layers"),
        ("op,m,M,k\nfc,1,1,1", "line 1: there are two columns named m"),
        ("op,m,n,k\n\nrleu,1,1,1", "line 3: op is 'rleu', which is no xdnn function, copy or collective; the nearest"),
        ("name,op,m,n,k\nTotal,,1,1,1", "line 2: op is missing"),
        ("op,m,n\nfc,1,1", "line 2: k is missing"),
        (
            "op,type,c,in_h,in_w,pad_left,pad_right,pad_up,pad_down,win_h,win_w,stride_h\n"
            "pooling_forward,1,1,8,8,0,0,0,0,2,2,2",
            "line 2: stride_w is missing",
        ),
        *((f"op,m,n,k\nfc,{m},1,1", f"line 2: m is '{m}', which is not a whole") for m in (0, -1, 1.5, "nan", "1e999")),
        ("op,m,n,k\nfc,\x1b[2J,1,1", r"line 2: m is '\x1b[2J'"),
        ("op,m,n,k,time_us\nfc,1,1,1,0", "line 2: time_us is '0'"),
        ("op,m,n,k,time_us\nfc,1,1,1,2,5", "line 2: 6 cells under a header of 5"),
        ("op;m;n;k;time_us\nfc;1;1;1;2,125", "line 2: time_us is '2,125', which may mean 2.125 or 2125"),
        ("op,m,n,k,dtype\nfc,1,1,1,int4", "line 2: dtype is 'int4'"),
        ("op,m,n,k,tgemm\nfc,1,1,1,int4", "line 2: the TGEMM on r200 is 'int4'"),
        ("op,c,h,w,f,kh,kw\nconv2d,1,2,2,1,3,3", "line 2: conv2d: the 3x3 window does not fit"),
        ("op,c,h,w,f,kh,kw,groups\nconv2d,4,2,2,3,1,1,2", "line 2: conv2d: f is 3, which 2 groups do not divide"),
        ("op,Batch,c,h,w,f,kh,kw\nconv2d,8,1,2,2,1,1,1", "line 2: n is missing, and the column 'batch' does not"),
        ("op,c,h,w,f,kh,kw,stride h\nconv2d,1,2,2,1,1,1,2", "line 2: stride is missing, and the column 'stride_h'"),
        ('op,m,n,k,note\nfc,1,1,1,"best\nfc,2,2,2,', "line 2: not valid CSV: a quote is never closed"),
        pytest.param("op,m\n" + "x" * 200_000, "line 2: not valid CSV", id="long cell"),
        pytest.param("\n" * (MAX_SHEET_BYTES + 1), "larger than the limit of 4 MiB", id="large"),
    ],
)
def test_a_bad_list_is_refused_in_one_line(read, content, message):
    with pytest.raises(InvalidArgument, match=r"layers\.csv") as caught:
        read(content)
    assert message in str(caught.value) and str(caught.value).isprintable()


def test_scale_sim_topologies(read):
    conv, depthwise = read(TOPOLOGY + "\n,,,\nConv1 ,12 ,10 ,3 ,3 ,4 ,8 ,2 ,,,\nConv2_DP,9,9,3,3,32,1,1,\n")
    assert (product(conv), product(depthwise)) == ((5 * 4, 8, 36, 1), (49, 1, 9, 32))
    [gemm] = read("Layer,M,N,K,\r\nQKT,3,4,5,", load_profile("gemmini"))
    assert (gemm.name, product(gemm), *arithmetic(gemm)) == ("QKT", (3, 4, 5, 1), "int8", ())


def test_scale_sim_batches_groups_and_sparsity(read):
    [conv] = read(f"{TOPOLOGY} Batch Size,\nEncoder,\nConv1,5,5,3,3,4,8,1,16,\n")
    assert (conv.name, product(conv)) == ("Conv1", (16 * 9, 8, 36, 1))
    warnings = []
    read(f"{TOPOLOGY}\nConv1,5,5,3,3,4,8,1,2:4,\n", warn=warnings.append)
    assert len(warnings) == 1 and "the column 'sparsity' is ignored" in warnings[0]


def test_a_batch_is_read_after_a_sparsity_ratio(read):
    [conv] = read(f"{TOPOLOGY} Sparsity, Batch Size,\nConv1,5,5,3,3,4,8,1,,16,\n")
    assert product(conv) == (16 * 9, 8, 36, 1)


@pytest.mark.parametrize(
    ("content", "column", "expected"),
    [
        ("op,m,n,k,\nfc,2,3,4,16", 5, (2, 3, 4, 1)),
        ("op,m,,n,k\nfc,2,16,3,4", 3, (2, 3, 4, 1)),
        (f"{TOPOLOGY}\nConv1,12,10,3,3,4,8,2,,,5", 11, (20, 8, 36, 1)),
    ],
)
def test_a_cell_with_no_heading_is_warned_of(read, content, column, expected):
    warnings = []
    [layer] = read(content, warn=warnings.append)
    assert product(layer) == expected
    assert len(warnings) == 1 and f"line 2: column {column} is ignored, as it has no heading" in warnings[0]


@pytest.mark.parametrize(("name", "count"), [("alexnet", 5), ("gpt2", 6), ("Resnet50", 54)])
def test_published_topologies_open_as_they_are(shared, name, count):
    assert len(read_layers(shared / f"data/topologies/{name}.csv", R200, warn=print)) == count


@pytest.mark.parametrize("device", ["k200", "r200", "gemmini"])
@pytest.mark.parametrize("tgemm", ["int16", "float32"])
def test_a_row_costs_what_the_api_records_for_the_call(read, tmp_path, device, tgemm):
    path = tmp_path / "device.toml"
    path.write_text(f'base = "{device}"\nmatrix.rates.int16 = 0.5\nmatrix.rates.float32 = 0.1')
    layers = read(
        "op,tgemm,m,n,k,c,h,w,f,kh,kw,stride,pad,dilation,group\n"
        f"fc,{tgemm},3000,2000,2500\nconv2d,{tgemm},,2,,12,30,20,8,3,2,2,1,2,4\nconv2d,{tgemm},,,,6,9,9,5,1,1,2\n",
        load_profile(path),
    )
    types, nulls = (np.float32, np.float32, np.float32, np.dtype(tgemm).type), (None,) * 3
    with xpusim.simulate(path, timing_only=True, checks="off") as sim:
        ctx = xdnn.Context()
        x, w, y = (xpusim.empty((8_000_000,), np.float32) for _ in range(3))
        xdnn.fc[types](ctx, x, w, y, 3000, 2000, 2500, False, False, *nulls)
        xdnn.conv2d[types](ctx, x, w, y, 2, 12, 30, 20, 8, [3, 2], [2, 2], [1, 1], [2, 2], 4, *nulls, True)
        xdnn.conv2d[types](ctx, x, w, y, 1, 6, 9, 9, 5, [1, 1], [2, 2], [0, 0], [1, 1], 1, *nulls, True)
    estimates = [layer.estimates(load_profile(path))[0] for layer in layers]
    assert [launch.bytes for launch in sim.launches] == [estimate.bytes for estimate in estimates]
    assert [launch.time_us for launch in sim.launches] == pytest.approx([estimate.time_us for estimate in estimates])
