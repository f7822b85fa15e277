# Generated from the declarations by `make generate`. Do not edit.
from collections.abc import Sequence
from typing import Self, overload

from xpusim.device_api.arguments import HostPointer, Pointer
from xpusim.device_api.context import Context as Context
from xpusim.device_api.declare.operator import typed_as_operator

from xpusim.device_api.enums import Activation_t as Activation_t
from xpusim.device_api.xdnn.attention_parameters import AttnMacMaxPtrType_t as AttnMacMaxPtrType_t
from xpusim.device_api.context import BufferMgr as BufferMgr
from xpusim.device_api.context import Device as Device
from xpusim.device_api.enums import DeviceType as DeviceType
from xpusim.schema.codes import Error_t as Error_t
from xpusim.device_api.enums import Pooling_t as Pooling_t
from xpusim.device_api.xdnn.attention_parameters import QuantType as QuantType
from xpusim.device_api.declare.host import VectorParam as VectorParam
from ml_dtypes import bfloat16 as bfloat16
from xpusim.device_api.context import create_context as create_context
from xpusim.device_api.guard import ctx_guard as ctx_guard
from xpusim.device_api.context import destroy_context as destroy_context
from numpy import float16 as float16
from xpusim.device_api.context import get_max_ptr_size as get_max_ptr_size
from xpusim.device_api.dtypes import int_with_ll_t as int_with_ll_t
from xpusim.xdnn import plugin as plugin
from xpusim.device_api.context import set_workspace_l3_size as set_workspace_l3_size
from xpusim.device_api.dtypes import tfloat32 as tfloat32
from xpusim.xdnn import xfa as xfa

ATTN_PER_BATCH: AttnMacMaxPtrType_t
ATTN_WHOLE_BATCH: AttnMacMaxPtrType_t
AVG_WITHOUT_PAD: Pooling_t
AVG_WITH_PAD: Pooling_t
INVALID_PARAM: Error_t
LAST: Pooling_t
MAX_WITHOUT_INDEX: Pooling_t
MAX_WITH_INDEX: Pooling_t
NOT_IMPLEMENT: Error_t
NO_ENOUGH_WORKSPACE: Error_t
RUNTIME_ERROR: Error_t
SUCCESS: Error_t
SUM: Pooling_t
kCPU: DeviceType
kXPU1: DeviceType
kXPU2: DeviceType
kXPU3: DeviceType
kXPU4: DeviceType

class DifSeqAttnParam:
    """Attention whose queries and keys differ in length: `lod` is the offsets of the queries, then those of the keys.

    A size of -1, and an `alpha` of 0, stand for what follows from the other members."""
    lod: VectorParam | HostPointer
    head_num: int
    head_dim: int
    key_value_head_num: int
    zshape: Sequence[int]
    alpha: float
    do_softmax: int
    attn_probs_trans: int
    do_fc_qkv_fusion: bool
    is_train_grad: bool
    def __init__(self, lod: VectorParam | HostPointer, head_num: int, head_dim: int, do_softmax: int = 1, attn_probs_trans: int = 0, zshape: Sequence[int] = (), do_fc_qkv_fusion: bool = False, is_train_grad: bool = False) -> None: ...

class QKVAttnParam:
    """Self-attention over the sequences of `lod`, or over `batch` of `max_seqlen` rows with a mask of shape `zshape`.

    A size of -1, and an `alpha` of 0, stand for what follows from the other members."""
    lod: VectorParam | HostPointer
    batch: int
    max_seqlen: int
    head_num: int
    head_dim: int
    key_value_head_num: int
    hidden_dim: int
    zshape: Sequence[int]
    ldz: int
    alpha: float
    act: Activation_t | int
    last_slice_seq: int
    pad_seqlen: int
    do_fc_qkv_fusion: bool
    is_pre_norm: bool
    is_perchannel: bool
    qkv_shape: int
    max_ptr_type: AttnMacMaxPtrType_t | int
    sqlod: VectorParam | HostPointer
    scale_of_hidden_units: int
    quant_type_: Sequence[QuantType]
    relative_type: int
    max_pos_len: int
    relative_pos: Sequence[Pointer]
    is_smooth_quant: bool
    smooth_scale: Sequence[Pointer]
    ptq_max_value: Sequence[float]
    triangle_mask_autogen: bool
    @overload
    def __init__(self, lod: VectorParam | HostPointer, head_num: int, head_dim: int, act: Activation_t | int = ..., last_slice_seq: int = -1, do_fc_qkv_fusion: bool = False, pad_seqlen: int = -1, hidden_dim: int = -1, is_pre_norm: bool = False, is_perchannel: bool = False, qkv_shape: int = 0, zshape: Sequence[int] = (), max_ptr_type: AttnMacMaxPtrType_t | int = ..., ldz: int = -1, sqlod: VectorParam | HostPointer = None, alpha: float = 0.0, max_seqlen: int = -1) -> None: ...
    @overload
    def __init__(self, batch: int, max_seqlen: int, head_num: int, head_dim: int, zshape: Sequence[int], act: Activation_t | int = ..., last_slice_seq: int = -1, do_fc_qkv_fusion: bool = False, hidden_dim: int = -1, is_pre_norm: bool = False, is_perchannel: bool = False, qkv_shape: int = 0, max_ptr_type: AttnMacMaxPtrType_t | int = ..., ldz: int = -1, alpha: float = 0.0) -> None: ...

@typed_as_operator
def abs(ctx: Context | None, x: Pointer, y: Pointer, len: int) -> int:
    """|x|. The lowest integer stays as it is."""

@typed_as_operator
def acosh(ctx: Context | None, x: Pointer, y: Pointer, len: int) -> int:
    """The inverse hyperbolic cosine."""

@typed_as_operator
def adaptive_avg_pool2d(ctx: Context | None, x: Pointer, y: Pointer, n: int, c: int, xh: int, xw: int, yh: int, yw: int, is_nchw: bool, x_max: Pointer = None, y_max: Pointer = None) -> int:
    """Output row `i` averages the input rows from `floor(i*xh/yh)` up to `ceil((i+1)*xh/yh)`, and columns likewise."""

@typed_as_operator
def adaptive_avg_pool2d_grad(ctx: Context | None, dy: Pointer, dx: Pointer, n: int, c: int, xh: int, xw: int, yh: int, yw: int, is_nchw: bool) -> int:
    """The gradient of `adaptive_avg_pool2d`."""

@typed_as_operator
def adaptive_avg_pool3d(ctx: Context | None, x: Pointer, y: Pointer, n: int, c: int, xd: int, xh: int, xw: int, yd: int, yh: int, yw: int, is_ncdhw: bool, x_max: Pointer = None, y_max: Pointer = None) -> int:
    """`adaptive_avg_pool2d` over volumes."""

@typed_as_operator
def adaptive_avg_pool3d_grad(ctx: Context | None, dy: Pointer, dx: Pointer, n: int, c: int, xd: int, xh: int, xw: int, yd: int, yh: int, yw: int, is_ncdhw: bool) -> int:
    """The gradient of `adaptive_avg_pool3d`."""

@typed_as_operator
def adaptive_max_pool2d(ctx: Context | None, x: Pointer, y: Pointer, indices: Pointer, n: int, c: int, xh: int, xw: int, yh: int, yw: int, is_nchw: bool, x_max: Pointer = None, y_max: Pointer = None) -> int:
    """The largest value of each of the windows that `adaptive_avg_pool2d` averages."""

@typed_as_operator
def adaptive_max_pool2d_grad(ctx: Context | None, x: Pointer, y: Pointer, indices: Pointer, dy: Pointer, dx: Pointer, n: int, c: int, xh: int, xw: int, yh: int, yw: int, is_nchw: bool) -> int:
    """The gradient of `adaptive_max_pool2d`. It needs either `indices`, or `x` and `y`."""

@typed_as_operator
def adaptive_max_pool3d(ctx: Context | None, x: Pointer, y: Pointer, indices: Pointer, n: int, c: int, xd: int, xh: int, xw: int, yd: int, yh: int, yw: int, is_ncdhw: bool, x_max: Pointer = None, y_max: Pointer = None) -> int:
    """`adaptive_max_pool2d` over volumes."""

@typed_as_operator
def adaptive_max_pool3d_grad(ctx: Context | None, x: Pointer, y: Pointer, indices: Pointer, dy: Pointer, dx: Pointer, n: int, c: int, xd: int, xh: int, xw: int, yd: int, yh: int, yw: int, is_ncdhw: bool) -> int:
    """The gradient of `adaptive_max_pool3d`. It needs either `indices`, or `x` and `y`."""

@typed_as_operator
def add(ctx: Context | None, x: Pointer, y: Pointer, z: Pointer, len: int) -> int:
    """x + y"""

@typed_as_operator
def add_grad(ctx: Context | None, x: Pointer, y: Pointer, z: Pointer, dz: Pointer, dx: Pointer, dy: Pointer, len: int) -> int:
    """The gradients of `add`. Either gradient may be null, and so may `z` and any input that the formula does not need."""

@typed_as_operator
def approximate_gelu(ctx: Context | None, x: Pointer, y: Pointer, len: int, x_max: Pointer = None, y_max: Pointer = None) -> int:
    """x (1 + tanh(sqrt(2 / pi) (x + 0.044715 x^3))) / 2"""

@typed_as_operator
def arccos(ctx: Context | None, x: Pointer, y: Pointer, len: int) -> int:
    """The inverse cosine."""

@typed_as_operator
def arcsin(ctx: Context | None, x: Pointer, y: Pointer, len: int) -> int:
    """The inverse sine."""

@typed_as_operator
def arctan(ctx: Context | None, x: Pointer, y: Pointer, len: int) -> int:
    """The inverse tangent."""

@typed_as_operator
def argmax(ctx: Context | None, x: Pointer, y: Pointer, xshape: Sequence[int], axis: int) -> int:
    """The position along `axis` of the first largest value, or of the first NaN."""

@typed_as_operator
def asinh(ctx: Context | None, x: Pointer, y: Pointer, len: int) -> int:
    """The inverse hyperbolic sine."""

@typed_as_operator
def atanh(ctx: Context | None, x: Pointer, y: Pointer, len: int) -> int:
    """The inverse hyperbolic tangent."""

@typed_as_operator
def avg_pool2d(ctx: Context | None, x: Pointer, y: Pointer, n: int, c: int, h: int, w: int, ksize: Sequence[int], stride: Sequence[int], pad: Sequence[int], count_include_pad: bool, is_nchw: bool, x_max: Pointer = None, y_max: Pointer = None) -> int:
    """The mean of each window. `count_include_pad` is the opposite of Paddle's `exclusive`."""

@typed_as_operator
def avg_pool2d_grad(ctx: Context | None, x: Pointer, y: Pointer, dy: Pointer, dx: Pointer, n: int, c: int, h: int, w: int, ksize: Sequence[int], stride: Sequence[int], pad: Sequence[int], count_include_pad: bool, is_nchw: bool) -> int:
    """The gradient of `avg_pool2d`. It reads neither `x` nor `y`."""

@typed_as_operator
def avg_pool3d(ctx: Context | None, x: Pointer, y: Pointer, n: int, c: int, d: int, h: int, w: int, ksize: Sequence[int], stride: Sequence[int], pad: Sequence[int], count_include_pad: bool, is_ncdhw: bool, x_max: Pointer = None, y_max: Pointer = None) -> int:
    """`avg_pool2d` over volumes."""

@typed_as_operator
def avg_pool3d_grad(ctx: Context | None, dy: Pointer, dx: Pointer, n: int, c: int, d: int, h: int, w: int, ksize: Sequence[int], stride: Sequence[int], pad: Sequence[int], count_include_pad: bool, is_ncdhw: bool) -> int:
    """The gradient of `avg_pool3d`. Unlike the 2-D form, it takes no `x` and `y`."""

@typed_as_operator
def batch_norm(ctx: Context | None, x: Pointer, y: Pointer, n: int, c: int, h: int, w: int, eps: float, momentum: float, scale: Pointer, bias: Pointer, batch_mean: Pointer, batch_inv_std: Pointer, global_mean: Pointer, global_var: Pointer, is_nchw: bool, unbiased_global_var: bool = False) -> int:
    """Normalise each channel by the batch's own statistics. `batch_inv_std` is 1 / sqrt(variance + eps).

    The global statistics are **read** too: each becomes `momentum * global + (1 - momentum) * batch`, so PyTorch's
    momentum of 0.1 is 0.9 here. The variance divides by the count, or for `global_var` by one less if it is unbiased."""

@typed_as_operator
def batch_norm_grad(ctx: Context | None, x: Pointer, dy: Pointer, dx: Pointer, n: int, c: int, h: int, w: int, scale: Pointer, batch_mean: Pointer, batch_inv_std: Pointer, dscale: Pointer, dbias: Pointer, is_nchw: bool, global_mean: Pointer = None, global_var: Pointer = None, eps: float = 1e-05) -> int:
    """The gradients of `batch_norm`, from the statistics that it saved.

    Given `global_mean` and `global_var`, they are those of `batch_norm_infer` instead. Only then is `eps` used, and
    the batch's statistics are not."""

@typed_as_operator
def batch_norm_infer(ctx: Context | None, x: Pointer, y: Pointer, n: int, c: int, h: int, w: int, eps: float, scale: Pointer, bias: Pointer, mean: Pointer, var: Pointer, is_nchw: bool) -> int:
    """x * a + b in float32, where each channel has a = scale / sqrt(var + eps) and b = bias - mean * a."""

@typed_as_operator
def broadcast(ctx: Context | None, x: Pointer, y: Pointer, xshape: Sequence[int], yshape: Sequence[int]) -> int:
    """Repeat `x` along its axes of size 1. Shapes of different rank line up on the right."""

@typed_as_operator
def broadcast_add(ctx: Context | None, x: Pointer, y: Pointer, z: Pointer, xshape: Sequence[int], yshape: Sequence[int]) -> int:
    """x + y"""

@typed_as_operator
def broadcast_add_grad(ctx: Context | None, x: Pointer, y: Pointer, z: Pointer, dz: Pointer, dy: Pointer, dx: Pointer, xshape: Sequence[int], yshape: Sequence[int]) -> int:
    """The gradients of `broadcast_add`. **`dy` comes before `dx`.** Either gradient may be null, and so may `z` and any input that the formula does not need."""

@typed_as_operator
def broadcast_div(ctx: Context | None, x: Pointer, y: Pointer, z: Pointer, xshape: Sequence[int], yshape: Sequence[int]) -> int:
    """x / y. Integers round towards zero."""

@typed_as_operator
def broadcast_div_grad(ctx: Context | None, x: Pointer, y: Pointer, z: Pointer, dz: Pointer, dy: Pointer, dx: Pointer, xshape: Sequence[int], yshape: Sequence[int]) -> int:
    """The gradients of `broadcast_div`. **`dy` comes before `dx`.** Either gradient may be null, and so may `z` and any input that the formula does not need."""

@typed_as_operator
def broadcast_equal(ctx: Context | None, x: Pointer, y: Pointer, z: Pointer, xshape: Sequence[int], yshape: Sequence[int]) -> int:
    """`x == y`"""

@typed_as_operator
def broadcast_floordiv(ctx: Context | None, x: Pointer, y: Pointer, z: Pointer, xshape: Sequence[int], yshape: Sequence[int]) -> int:
    """x / y, rounded down."""

@typed_as_operator
def broadcast_greater_equal(ctx: Context | None, x: Pointer, y: Pointer, z: Pointer, xshape: Sequence[int], yshape: Sequence[int]) -> int:
    """`x >= y`"""

@typed_as_operator
def broadcast_greater_than(ctx: Context | None, x: Pointer, y: Pointer, z: Pointer, xshape: Sequence[int], yshape: Sequence[int]) -> int:
    """`x > y`"""

@typed_as_operator
def broadcast_less_equal(ctx: Context | None, x: Pointer, y: Pointer, z: Pointer, xshape: Sequence[int], yshape: Sequence[int]) -> int:
    """`x <= y`"""

@typed_as_operator
def broadcast_less_than(ctx: Context | None, x: Pointer, y: Pointer, z: Pointer, xshape: Sequence[int], yshape: Sequence[int]) -> int:
    """`x < y`"""

@typed_as_operator
def broadcast_max(ctx: Context | None, x: Pointer, y: Pointer, z: Pointer, xshape: Sequence[int], yshape: Sequence[int]) -> int:
    """The larger of x and y, or NaN if either is."""

@typed_as_operator
def broadcast_min(ctx: Context | None, x: Pointer, y: Pointer, z: Pointer, xshape: Sequence[int], yshape: Sequence[int]) -> int:
    """The smaller of x and y, or NaN if either is."""

@typed_as_operator
def broadcast_mod(ctx: Context | None, x: Pointer, y: Pointer, z: Pointer, xshape: Sequence[int], yshape: Sequence[int]) -> int:
    """The remainder of `floordiv`, which has the sign of y."""

@typed_as_operator
def broadcast_mul(ctx: Context | None, x: Pointer, y: Pointer, z: Pointer, xshape: Sequence[int], yshape: Sequence[int]) -> int:
    """x y. For bools that is x and y."""

@typed_as_operator
def broadcast_mul_grad(ctx: Context | None, x: Pointer, y: Pointer, z: Pointer, dz: Pointer, dy: Pointer, dx: Pointer, xshape: Sequence[int], yshape: Sequence[int]) -> int:
    """The gradients of `broadcast_mul`. **`dy` comes before `dx`.** Either gradient may be null, and so may `z` and any input that the formula does not need."""

@typed_as_operator
def broadcast_not_equal(ctx: Context | None, x: Pointer, y: Pointer, z: Pointer, xshape: Sequence[int], yshape: Sequence[int]) -> int:
    """`x != y`"""

@typed_as_operator
def broadcast_pow(ctx: Context | None, x: Pointer, y: Pointer, z: Pointer, xshape: Sequence[int], yshape: Sequence[int]) -> int:
    """x^y. A negative power of an integer rounds towards zero."""

@typed_as_operator
def broadcast_sub(ctx: Context | None, x: Pointer, y: Pointer, z: Pointer, xshape: Sequence[int], yshape: Sequence[int]) -> int:
    """x - y"""

@typed_as_operator
def broadcast_sub_grad(ctx: Context | None, x: Pointer, y: Pointer, z: Pointer, dz: Pointer, dy: Pointer, dx: Pointer, xshape: Sequence[int], yshape: Sequence[int]) -> int:
    """The gradients of `broadcast_sub`. **`dy` comes before `dx`.** Either gradient may be null, and so may `z` and any input that the formula does not need."""

@typed_as_operator
def cast(ctx: Context | None, x: Pointer, y: Pointer, len: int) -> int:
    """Convert to another type. `y` may be `x` only if the two types have one size.

    A float becomes an integer by rounding towards zero and saturating, and NaN becomes 0. Integers wrap."""

@typed_as_operator
def cast_v2(ctx: Context | None, x: Pointer, y: Pointer, len: int) -> int:
    """The older name of `cast`."""

@typed_as_operator
def ceil(ctx: Context | None, x: Pointer, y: Pointer, len: int) -> int:
    """Round up."""

@typed_as_operator
def clip(ctx: Context | None, x: Pointer, y: Pointer, len: int, min: float, max: float) -> int:
    """Raise x to `min`, then lower it to `max`. NaN stays NaN."""

@typed_as_operator
def clip_v2(ctx: Context | None, x: Pointer, y: Pointer, len: int, min: float, max: float) -> int:
    """The older name of `clip`."""

@typed_as_operator
def col2im(ctx: Context | None, y: Pointer, x: Pointer, n: int, c: int, xh: int, xw: int, ksize: Sequence[int], stride: Sequence[int], pad: Sequence[int], dilation: Sequence[int], is_nchw: bool) -> int:
    """The adjoint of `im2col`: overwrite the image `x` with the sum of the columns `y`."""

@typed_as_operator
def concat(ctx: Context | None, xs: Sequence[Pointer], y: Pointer, xshapes: Sequence[Sequence[int]], axis: int) -> int:
    """Join the tensors along `axis`. Their other dimensions must agree. Leave out any that are empty."""

@typed_as_operator
def constant(ctx: Context | None, x: Pointer, len: int, value: float) -> int:
    """Set every element to `value`."""

@typed_as_operator
def conv2d(ctx: Context | None, x: Pointer, w: Pointer, y: Pointer, n: int, c: int, xh: int, xw: int, f: int, ksize: Sequence[int], stride: Sequence[int], pad: Sequence[int], dilation: Sequence[int], group: int, x_max: Pointer, w_max: Pointer, y_max: Pointer, is_nchw: bool) -> int:
    """2-D convolution. `group == c` makes it depthwise."""

@typed_as_operator
def conv2d_fusion(ctx: Context | None, x: Pointer, w: Pointer, y: Pointer, n: int, c: int, xh: int, xw: int, f: int, ksize: Sequence[int], stride: Sequence[int], pad: Sequence[int], dilation: Sequence[int], group: int, x_max: Pointer, w_max: Pointer, y_max: Pointer, is_nchw: bool, bias: Pointer, branch: Pointer, act: Activation_t | int, branch_max: Pointer = None, scale: Pointer = None, ld_out_f: int = -1) -> int:
    """act(scale * conv2d + bias + branch). `branch` has the shape of `y`, and may be `y`.

    For weights quantised filter by filter, `scale` holds each filter's max and `w_max` is 1."""

@typed_as_operator
def conv2d_grad(ctx: Context | None, x: Pointer, w: Pointer, dy: Pointer, dx: Pointer, dw: Pointer, n: int, c: int, xh: int, xw: int, f: int, ksize: Sequence[int], stride: Sequence[int], pad: Sequence[int], dilation: Sequence[int], group: int, x_max: Pointer, w_max: Pointer, dy_max: Pointer, dx_max: Pointer, dw_max: Pointer, is_nchw: bool) -> int:
    """Overwrite `dx` and `dw`, either of which may be null, with the gradients of `conv2d`."""

@typed_as_operator
def conv2d_transpose(ctx: Context | None, y: Pointer, w: Pointer, x: Pointer, n: int, yc: int, yh: int, yw: int, xc: int, ksize: Sequence[int], stride: Sequence[int], pad: Sequence[int], dilation: Sequence[int], group: int, y_max: Pointer, w_max: Pointer, x_max: Pointer, is_nchw: bool) -> int:
    """2-D transposed convolution of `y` into `x`, given the input's size."""

@typed_as_operator
def conv2d_transpose_fusion(ctx: Context | None, y: Pointer, w: Pointer, x: Pointer, n: int, yc: int, yh: int, yw: int, xc: int, ksize: Sequence[int], stride: Sequence[int], pad: Sequence[int], dilation: Sequence[int], group: int, y_max: Pointer, w_max: Pointer, x_max: Pointer, bias: Pointer, act: Activation_t | int, is_nchw: bool, scale: Pointer = None) -> int:
    """act(scale * conv2d_transpose + bias), with a scale and a bias for each output channel."""

@typed_as_operator
def conv2d_transpose_fusion_v2(ctx: Context | None, y: Pointer, w: Pointer, x: Pointer, n: int, yc: int, xh: int, xw: int, xc: int, ksize: Sequence[int], stride: Sequence[int], pad: Sequence[int], dilation: Sequence[int], group: int, y_max: Pointer, w_max: Pointer, x_max: Pointer, bias: Pointer, act: Activation_t | int, is_nchw: bool, scale: Pointer = None) -> int:
    """`conv2d_transpose_fusion` given the output's size."""

@typed_as_operator
def conv2d_transpose_grad(ctx: Context | None, y: Pointer, w: Pointer, dx: Pointer, dy: Pointer, dw: Pointer, n: int, yc: int, yh: int, yw: int, xc: int, xh: int, xw: int, ksize: Sequence[int], stride: Sequence[int], pad: Sequence[int], dilation: Sequence[int], group: int, y_max: Pointer, w_max: Pointer, dx_max: Pointer, dy_max: Pointer, dw_max: Pointer, is_nchw: bool) -> int:
    """Overwrite `dy` and `dw`, either of which may be null, from the incoming gradient `dx`."""

@typed_as_operator
def conv2d_transpose_v2(ctx: Context | None, y: Pointer, w: Pointer, x: Pointer, n: int, yc: int, xh: int, xw: int, xc: int, ksize: Sequence[int], stride: Sequence[int], pad: Sequence[int], dilation: Sequence[int], group: int, y_max: Pointer, w_max: Pointer, x_max: Pointer, is_nchw: bool) -> int:
    """`conv2d_transpose` given the output's size, which may be up to `stride - 1` larger than the inferred one."""

@typed_as_operator
def conv3d(ctx: Context | None, x: Pointer, w: Pointer, y: Pointer, n: int, c: int, xd: int, xh: int, xw: int, f: int, ksize: Sequence[int], stride: Sequence[int], pad: Sequence[int], dilation: Sequence[int], group: int, x_max: Pointer, w_max: Pointer, y_max: Pointer, is_ncdhw: bool) -> int:
    """3-D convolution."""

@typed_as_operator
def conv3d_fusion(ctx: Context | None, x: Pointer, w: Pointer, y: Pointer, n: int, c: int, xd: int, xh: int, xw: int, f: int, ksize: Sequence[int], stride: Sequence[int], pad: Sequence[int], dilation: Sequence[int], group: int, x_max: Pointer, w_max: Pointer, y_max: Pointer, is_ncdhw: bool, bias: Pointer, branch: Pointer, act: Activation_t | int, branch_max: Pointer = None) -> int:
    """act(conv3d + bias + branch)"""

@typed_as_operator
def conv3d_grad(ctx: Context | None, x: Pointer, w: Pointer, dy: Pointer, dx: Pointer, dw: Pointer, n: int, c: int, xd: int, xh: int, xw: int, f: int, ksize: Sequence[int], stride: Sequence[int], pad: Sequence[int], dilation: Sequence[int], group: int, x_max: Pointer, w_max: Pointer, dy_max: Pointer, dx_max: Pointer, dw_max: Pointer, is_ncdhw: bool) -> int:
    """Overwrite `dx` and `dw`, either of which may be null, with the gradients of `conv3d`."""

@typed_as_operator
def conv3d_transpose(ctx: Context | None, y: Pointer, w: Pointer, x: Pointer, n: int, yc: int, yd: int, yh: int, yw: int, xc: int, ksize: Sequence[int], stride: Sequence[int], pad: Sequence[int], dilation: Sequence[int], group: int, y_max: Pointer, w_max: Pointer, x_max: Pointer, is_ndhwc: bool) -> int:
    """3-D transposed convolution. Unlike every other layout flag, this one is true for channels **last**."""

@typed_as_operator
def conv3d_transpose_grad(ctx: Context | None, y: Pointer, w: Pointer, dx: Pointer, dy: Pointer, dw: Pointer, n: int, yc: int, yd: int, yh: int, yw: int, xc: int, ksize: Sequence[int], stride: Sequence[int], pad: Sequence[int], dilation: Sequence[int], group: int, y_max: Pointer, w_max: Pointer, dx_max: Pointer, dy_max: Pointer, dw_max: Pointer, is_ncdhw: bool) -> int:
    """The gradients of `conv3d_transpose`. Here the layout flag is true for channels first again."""

@typed_as_operator
def copy(ctx: Context | None, x: Pointer, y: Pointer, len: int) -> int:
    """Copy `len` elements from `x` to `y`. The source comes first, unlike that of `memcpy_device`."""

@typed_as_operator
def cos(ctx: Context | None, x: Pointer, y: Pointer, len: int) -> int:
    """The cosine of an angle in radians."""

@typed_as_operator
def cosh(ctx: Context | None, x: Pointer, y: Pointer, len: int) -> int:
    """The hyperbolic cosine."""

@typed_as_operator
def dequantization(ctx: Context | None, x: Pointer, y: Pointer, len: int, maxptr: Pointer) -> int:
    """x * (max / the limit of `TX`)"""

@typed_as_operator
def div(ctx: Context | None, x: Pointer, y: Pointer, z: Pointer, len: int) -> int:
    """x / y. Integers round towards zero."""

@typed_as_operator
def div_grad(ctx: Context | None, x: Pointer, y: Pointer, z: Pointer, dz: Pointer, dx: Pointer, dy: Pointer, len: int) -> int:
    """The gradients of `div`. Either gradient may be null, and so may `z` and any input that the formula does not need."""

@typed_as_operator
def embedding(ctx: Context | None, table: Pointer, ids: Pointer, y: Pointer, xm: int, n: int, ym: int, padding_idx: int, start_index: float | None = None) -> int:
    """Look up `ym` ids in a table of `xm` rows of width `n`. An id equal to `padding_idx` gives zeros.

    With `start_index`, even 0, the table is the shard that starts at that id, and an id outside it gives zeros too."""

@typed_as_operator
def embedding_grad(ctx: Context | None, dy: Pointer, ids: Pointer, dx: Pointer, xm: int, n: int, ym: int, padding_idx: int, start_index: float | None = None) -> int:
    """Overwrite each row of `dx` with the sum of the rows of `dy` that have its id. `padding_idx` gets zeros.

    With `start_index`, `dx` is a shard as in `embedding`, and an id outside it is passed over."""

@typed_as_operator
def erf(ctx: Context | None, x: Pointer, y: Pointer, len: int) -> int:
    """The error function."""

@typed_as_operator
def exp(ctx: Context | None, x: Pointer, y: Pointer, len: int) -> int:
    """e^x"""

@typed_as_operator
def fast_sigmoid(ctx: Context | None, x: Pointer, y: Pointer, len: int, x_max: Pointer = None, y_max: Pointer = None) -> int:
    """The same as `sigmoid` here. The card's is less exact."""

@typed_as_operator
def fast_tanh(ctx: Context | None, x: Pointer, y: Pointer, len: int, x_max: Pointer = None, y_max: Pointer = None) -> int:
    """The same as `tanh` here. The card's is less exact."""

@typed_as_operator
def fc(ctx: Context | None, x: Pointer, w: Pointer, y: Pointer, m: int, n: int, k: int, x_trans: bool, w_trans: bool, x_max: Pointer, w_max: Pointer, y_max: Pointer) -> int:
    """y[m, n] = x[m, k] times w[k, n]"""

@typed_as_operator
def fc_batched(ctx: Context | None, batch: int, x_trans: bool, w_trans: bool, m: int, n: int, k: int, alpha: float, x: Pointer, stride_x: int, w: Pointer, stride_w: int, beta: float, y: Pointer, stride_y: int, x_max: Pointer, w_max: Pointer) -> int:
    """y[i] = alpha * x[i] w[i] + beta * y[i], with one max for the whole of `x` and one for `w`.

    Strides are in elements, and 0 shares an input among the batch. `y` has no max, so it cannot be quantised."""

@typed_as_operator
def fc_fusion(ctx: Context | None, x: Pointer, w: Pointer, y: Pointer, m: int, n: int, k: int, x_trans: bool, w_trans: bool, x_max: Pointer, w_max: Pointer, y_max: Pointer, ldx: int, ldw: int, ldy: int, alpha: float, beta: float, bias: Pointer, act: Activation_t | int, scale: Pointer = None, scale_x: Pointer = None, scale_w: Pointer = None) -> int:
    """act(alpha * scale * xw + beta * y + bias), with a scale and a bias for each column. With beta 0, `y` is not read.

    Each `ld` is the elements from one stored row to the next. `scale_x` and `scale_w` must be null."""

@typed_as_operator
def fc_fusion_norm(ctx: Context | None, x: Pointer, w: Pointer, y: Pointer, m: int, n: int, k: int, x_trans: bool, w_trans: bool, x_max: Pointer, w_max: Pointer, y_max: Pointer, ldx: int, ldw: int, ldy: int, alpha: float, beta: float, bias: Pointer, act: Activation_t | int, normal_value: float, batch_size: int, lod: Sequence[int]) -> int:
    """`fc_fusion` with some normalisation for each sequence."""

@typed_as_operator
def fc_int16(ctx: Context | None, a_trans: bool, b_trans: bool, m: int, n: int, k: int, a: Pointer, a_max: float, b: Pointer, b_max: float, c: Pointer, c_max: float, act: Activation_t | int) -> int:
    """act(ab) with int16 throughout. Each max is the value that 32767 stands for."""

@typed_as_operator
def fc_int16_float(ctx: Context | None, a_trans: bool, b_trans: bool, m: int, n: int, k: int, alpha: float, a: Pointer, b: Pointer, beta: float, c: Pointer, bias: Pointer, act: Activation_t | int) -> int:
    """act(alpha * ab + beta * c + bias) in int16 arithmetic. In C++ it is an overload of `fc_int16`."""

@typed_as_operator
def fc_int16_half(ctx: Context | None, a_trans: bool, b_trans: bool, m: int, n: int, k: int, alpha: float, a: Pointer, b: Pointer, b_max: float, beta: float, c: Pointer, bias: Pointer, act: Activation_t | int) -> int:
    """`fc_int16_float` for float16 data and quantised weights. In C++ it is an overload of `fc_int16`."""

@typed_as_operator
def fc_int8(ctx: Context | None, a_trans: bool, b_trans: bool, m: int, n: int, k: int, a: Pointer, a_max: float, b: Pointer, b_max: float, c: Pointer, c_max: float) -> int:
    """`fc` with int8 throughout. Each max is the value that 127 stands for."""

@typed_as_operator
def findmax(ctx: Context | None, x: Pointer, maxptr: Pointer, len: int) -> int:
    """Write the largest magnitude in `x` to a max pointer. NaN counts as infinity."""

@typed_as_operator
def floor(ctx: Context | None, x: Pointer, y: Pointer, len: int) -> int:
    """Round down."""

@typed_as_operator
def floordiv(ctx: Context | None, x: Pointer, y: Pointer, z: Pointer, len: int) -> int:
    """x / y, rounded down."""

@typed_as_operator
def gather(ctx: Context | None, x: Pointer, index: Pointer, y: Pointer, xshape: Sequence[int], index_len: int, axis: int) -> int:
    """Along `axis`, position `i` of `y` is position `index[i]` of `x`."""

@typed_as_operator
def gather_grad(ctx: Context | None, dy: Pointer, index: Pointer, dx: Pointer, xshape: Sequence[int], index_len: int, axis: int, overwrite: bool = False) -> int:
    """Write all of `dx`. A position that is named twice gets the sum or, with `overwrite`, the last."""

@typed_as_operator
def gather_nd(ctx: Context | None, x: Pointer, index: Pointer, y: Pointer, xshape: VectorParam | HostPointer, index_shape: Sequence[int]) -> int:
    """The last axis of `index` holds a position along each of the leading axes of `x`, and `y` gets what lies there."""

class _gelu:
    """x (1 + erf(x / sqrt(2))) / 2"""
    @overload
    def __call__(self, ctx: Context | None, x: Pointer, y: Pointer, len: int, x_max: Pointer = None, y_max: Pointer = None) -> int: ...
    @overload
    def __call__(self, ctx: Context | None, x: Pointer, y: Pointer, len: int, approximate: bool) -> int: ...
    def __getitem__(self, types: object) -> Self: ...

gelu: _gelu

class _gelu_grad:
    """The gradient of `gelu`. `y` may be null."""
    @overload
    def __call__(self, ctx: Context | None, x: Pointer, y: Pointer, dy: Pointer, dx: Pointer, len: int) -> int: ...
    @overload
    def __call__(self, ctx: Context | None, x: Pointer, dy: Pointer, dx: Pointer, len: int, approximate: bool) -> int: ...
    def __getitem__(self, types: object) -> Self: ...

gelu_grad: _gelu_grad

@typed_as_operator
def hard_sigmoid(ctx: Context | None, x: Pointer, y: Pointer, len: int, slope: float, x_max: Pointer = None, y_max: Pointer = None) -> int:
    """slope x + 0.5, clipped to [0, 1]."""

@typed_as_operator
def hard_swish(ctx: Context | None, x: Pointer, y: Pointer, len: int, x_max: Pointer = None, y_max: Pointer = None) -> int:
    """x relu6(x + 3) / 6"""

@typed_as_operator
def im2col(ctx: Context | None, x: Pointer, y: Pointer, n: int, c: int, h: int, w: int, ksize: Sequence[int], stride: Sequence[int], pad: Sequence[int], dilation: Sequence[int], is_nchw: bool) -> int:
    """Copy each window of the image `x` into the columns `y`. Padding gives zeros."""

@typed_as_operator
def layer_norm(ctx: Context | None, x: Pointer, y: Pointer, m: int, n: int, eps: float, scale: Pointer, bias: Pointer, mean: Pointer, var: Pointer, is_rstd: bool = False) -> int:
    """Normalise each of `m` rows, then scale and shift each of the `n` columns.

    `var` takes a row's variance or, with `is_rstd`, 1 / sqrt(variance + eps)."""

@typed_as_operator
def layer_norm_grad(ctx: Context | None, x: Pointer, dy: Pointer, dx: Pointer, m: int, n: int, eps: float, scale: Pointer, mean: Pointer, var: Pointer, dscale: Pointer, dbias: Pointer, is_rstd: bool = False) -> int:
    """The gradients of `layer_norm`, from the statistics that it saved with the same `is_rstd`."""

@typed_as_operator
def leaky_relu(ctx: Context | None, x: Pointer, y: Pointer, len: int, alpha: float, x_max: Pointer = None, y_max: Pointer = None) -> int:
    """alpha x where x is negative, and x elsewhere."""

@typed_as_operator
def log(ctx: Context | None, x: Pointer, y: Pointer, len: int) -> int:
    """The natural logarithm."""

@typed_as_operator
def logical_and(ctx: Context | None, x: Pointer, y: Pointer, z: Pointer, len: int) -> int:
    """x and y. Any byte but zero is true."""

@typed_as_operator
def logical_not(ctx: Context | None, x: Pointer, y: Pointer, len: int) -> int:
    """not x. Any byte but zero is true."""

@typed_as_operator
def logical_or(ctx: Context | None, x: Pointer, y: Pointer, z: Pointer, len: int) -> int:
    """x or y. Any byte but zero is true."""

@typed_as_operator
def logical_xor(ctx: Context | None, x: Pointer, y: Pointer, z: Pointer, len: int) -> int:
    """x or y, but not both. Any byte but zero is true."""

@typed_as_operator
def masked_select(ctx: Context | None, x: Pointer, mask: Pointer, y: Pointer, x_shape: Sequence[int], mask_shape: Sequence[int], true_count: int) -> int:
    """The elements of `x` where `mask` holds, in order. The two have one shape."""

@typed_as_operator
def max(ctx: Context | None, x: Pointer, y: Pointer, z: Pointer, len: int) -> int:
    """The larger of x and y, or NaN if either is."""

@typed_as_operator
def max_pool2d(ctx: Context | None, x: Pointer, y: Pointer, indices: Pointer, n: int, c: int, h: int, w: int, ksize: Sequence[int], stride: Sequence[int], pad: Sequence[int], is_nchw: bool, x_max: Pointer = None, y_max: Pointer = None, xpu1_pad: bool = True, ld_out_c: int = -1) -> int:
    """The largest value of each window. Padding never wins, whatever `xpu1_pad` is. `ld_out_c` must be -1 or `c`."""

@typed_as_operator
def max_pool2d_grad(ctx: Context | None, x: Pointer, y: Pointer, indices: Pointer, dy: Pointer, dx: Pointer, n: int, c: int, h: int, w: int, ksize: Sequence[int], stride: Sequence[int], pad: Sequence[int], is_nchw: bool) -> int:
    """The gradient of `max_pool2d`. It needs either `indices`, or `x` and `y`."""

@typed_as_operator
def max_pool3d(ctx: Context | None, x: Pointer, y: Pointer, indices: Pointer, n: int, c: int, d: int, h: int, w: int, ksize: Sequence[int], stride: Sequence[int], pad: Sequence[int], is_ncdhw: bool, x_max: Pointer = None, y_max: Pointer = None) -> int:
    """`max_pool2d` over volumes."""

@typed_as_operator
def max_pool3d_grad(ctx: Context | None, x: Pointer, y: Pointer, indices: Pointer, dy: Pointer, dx: Pointer, n: int, c: int, d: int, h: int, w: int, ksize: Sequence[int], stride: Sequence[int], pad: Sequence[int], is_ncdhw: bool) -> int:
    """The gradient of `max_pool3d`. It needs either `indices`, or `x` and `y`."""

@typed_as_operator
def memcpy_device(ctx: Context | None, dst: Pointer, src: Pointer, bytes: int) -> int:
    """Copy within the device, in stream order. The target comes first, unlike that of `copy`."""

@typed_as_operator
def memset(ctx: Context | None, p: Pointer, value: int, bytes: int) -> int:
    """Fill `bytes` bytes with the low byte of `value`."""

@typed_as_operator
def min(ctx: Context | None, x: Pointer, y: Pointer, z: Pointer, len: int) -> int:
    """The smaller of x and y, or NaN if either is."""

@typed_as_operator
def mse_loss(ctx: Context | None, x: Pointer, y: Pointer, z: Pointer, len: int, reduction: int = 1) -> int:
    """(x - y)^2. With `reduction` 0, `z` takes each one. With 1 it is one value, their mean, and with 2 their sum."""

@typed_as_operator
def mul(ctx: Context | None, x: Pointer, y: Pointer, z: Pointer, len: int) -> int:
    """x y. For bools that is x and y."""

@typed_as_operator
def mul_grad(ctx: Context | None, x: Pointer, y: Pointer, z: Pointer, dz: Pointer, dx: Pointer, dy: Pointer, len: int) -> int:
    """The gradients of `mul`. Either gradient may be null, and so may `z` and any input that the formula does not need."""

@typed_as_operator
def neg(ctx: Context | None, x: Pointer, y: Pointer, len: int) -> int:
    """-x. The lowest integer stays as it is."""

@typed_as_operator
def nonzero_compute(ctx: Context | None, x: Pointer, y: Pointer, xshape: Sequence[int], nonzero_count: int, workspace: Pointer = None) -> int:
    """A row of `y` for the position of each element that is not zero, in order. `workspace` is not used."""

@typed_as_operator
def nonzero_count(ctx: Context | None, x: Pointer, y: Pointer, len: int, workspace: Pointer = None) -> int:
    """Write how many elements are not zero. NaN is one of them. `workspace` is not used."""

@typed_as_operator
def pad(ctx: Context | None, x: Pointer, y: Pointer, xshape: Sequence[int], pad_left: Sequence[int], pad_right: Sequence[int], value: float = 0) -> int:
    """Put that many of `value` before and after `x` on each axis. A negative pad crops."""

@typed_as_operator
def pad2d(ctx: Context | None, x: Pointer, y: Pointer, n: int, c: int, h: int, w: int, pad: Sequence[int], mode: str, value: float = 0, is_nchw: bool = True) -> int:
    """`pad` is top, bottom, left, right. `mode` is "constant", "edge" or "reflect", which does not repeat the edge."""

@typed_as_operator
def pooling_backward(ctx: Context | None, x: Pointer, y: Pointer, y_index: Pointer, dy: Pointer, dx: Pointer, type: Pooling_t | int, c: int, in_h: int, in_w: int, pad_left: int, pad_right: int, pad_up: int, pad_down: int, win_h: int, win_w: int, stride_h: int, stride_w: int, out_h: int, out_w: int) -> int:
    """**Add** the gradient of `pooling_forward` into `dx`, so clear that first.

    Only a max pool without an index needs `x` and `y`. A window's first maximum takes its whole gradient."""

@typed_as_operator
def pooling_forward(ctx: Context | None, x: Pointer, y: Pointer, y_index: Pointer, type: Pooling_t | int, c: int, in_h: int, in_w: int, pad_left: int, pad_right: int, pad_up: int, pad_down: int, win_h: int, win_w: int, stride_h: int, stride_w: int, out_h: int, out_w: int) -> int:
    """Pool `c` planes (batch times channels). The output size is the floor or the ceiling one on each axis.

    The pads are left, right, up, down, unlike those of the newer functions. Only `MAX_WITH_INDEX` uses `y_index`."""

@typed_as_operator
def pow(ctx: Context | None, x: Pointer, y: Pointer, z: Pointer, len: int) -> int:
    """x^y. A negative power of an integer rounds towards zero."""

@typed_as_operator
def quantization(ctx: Context | None, x: Pointer, y: Pointer, len: int, maxptr: Pointer) -> int:
    """Scale `x` so that the max becomes the limit of `TY`, clamp it, and round it to nearest even."""

@typed_as_operator
def quick_gelu(ctx: Context | None, x: Pointer, y: Pointer, len: int, x_max: Pointer = None, y_max: Pointer = None) -> int:
    """x sigmoid(1.702 x)"""

@typed_as_operator
def range(ctx: Context | None, y: Pointer, begin: float, step: float, len: int) -> int:
    """y[i] = begin + i step, so rounding errors do not build up. Integers wrap."""

@typed_as_operator
def reciprocal(ctx: Context | None, x: Pointer, y: Pointer, len: int) -> int:
    """1 / x"""

@typed_as_operator
def reduce_L2(ctx: Context | None, x: Pointer, y: Pointer, xshape: Sequence[int], rdims: Sequence[int]) -> int:
    """The root of the sum of squares. For integers it rounds down and saturates.

    It reduces the axes `rdims`, which come in any order. With none, each element stands alone."""

@typed_as_operator
def reduce_all(ctx: Context | None, x: Pointer, y: Pointer, xshape: Sequence[int], rdims: Sequence[int]) -> int:
    """Whether every value is true, as 1 or 0. Any byte but zero is true.

    It reduces the axes `rdims`, which come in any order. With none, each element stands alone."""

@typed_as_operator
def reduce_any(ctx: Context | None, x: Pointer, y: Pointer, xshape: Sequence[int], rdims: Sequence[int]) -> int:
    """Whether any value is true, as 1 or 0. Any byte but zero is true.

    It reduces the axes `rdims`, which come in any order. With none, each element stands alone."""

@typed_as_operator
def reduce_max(ctx: Context | None, x: Pointer, y: Pointer, xshape: Sequence[int], rdims: Sequence[int]) -> int:
    """The largest value.

    It reduces the axes `rdims`, which come in any order. With none, each element stands alone."""

@typed_as_operator
def reduce_mean(ctx: Context | None, x: Pointer, y: Pointer, xshape: Sequence[int], rdims: Sequence[int]) -> int:
    """The mean. For integers it rounds towards zero.

    It reduces the axes `rdims`, which come in any order. With none, each element stands alone."""

@typed_as_operator
def reduce_min(ctx: Context | None, x: Pointer, y: Pointer, xshape: Sequence[int], rdims: Sequence[int]) -> int:
    """The smallest value.

    It reduces the axes `rdims`, which come in any order. With none, each element stands alone."""

@typed_as_operator
def reduce_prod(ctx: Context | None, x: Pointer, y: Pointer, xshape: Sequence[int], rdims: Sequence[int]) -> int:
    """The product. Floats multiply in float64, and integers wrap.

    It reduces the axes `rdims`, which come in any order. With none, each element stands alone."""

@typed_as_operator
def reduce_sum(ctx: Context | None, x: Pointer, y: Pointer, xshape: Sequence[int], rdims: Sequence[int]) -> int:
    """The sum. Floats add up in float64, and integers wrap.

    It reduces the axes `rdims`, which come in any order. With none, each element stands alone."""

@typed_as_operator
def relu(ctx: Context | None, x: Pointer, y: Pointer, len: int, x_max: Pointer = None, y_max: Pointer = None) -> int:
    """max(x, 0)"""

@typed_as_operator
def relu6(ctx: Context | None, x: Pointer, y: Pointer, len: int, x_max: Pointer = None, y_max: Pointer = None) -> int:
    """min(max(x, 0), 6)"""

@typed_as_operator
def relu6_grad(ctx: Context | None, x: Pointer, y: Pointer, dy: Pointer, dx: Pointer, len: int) -> int:
    """dy where 0 < y < 6, and 0 elsewhere. It reads `x` only if `y` is null."""

@typed_as_operator
def relu_grad(ctx: Context | None, x: Pointer, y: Pointer, dy: Pointer, dx: Pointer, len: int) -> int:
    """dy where y > 0, and 0 elsewhere. It reads `x` only if `y` is null."""

@typed_as_operator
def rsqrt(ctx: Context | None, x: Pointer, y: Pointer, len: int) -> int:
    """1 / sqrt(x)"""

@typed_as_operator
def scale(ctx: Context | None, x: Pointer, y: Pointer, len: int, bias_after_scale: bool, scale: float, bias: float) -> int:
    """x scale + bias, or (x + bias) scale. Integers are scaled in float64, and converted back as by `cast`."""

@typed_as_operator
def scatter(ctx: Context | None, updates: Pointer, y: Pointer, index: VectorParam | HostPointer, rows: int, row_len: int, overwrite: bool) -> int:
    """Row `index[i]` of `y` becomes row `i` of `updates`, and the other rows are not touched.

    A row that is named twice gets the sum of its updates or, with `overwrite`, the last."""

@typed_as_operator
def select(ctx: Context | None, cond: Pointer, x: Pointer, y: Pointer, z: Pointer, cond_shape: Sequence[int], xshape: Sequence[int]) -> int:
    """`z` is `x` where `cond` holds and `y` elsewhere. All three have `xshape`, to which `cond` is broadcast."""

@typed_as_operator
def sequence_pad(ctx: Context | None, x: Pointer, y: Pointer, lod: VectorParam | HostPointer, batch: int, seqlen: int, dim: int, pad_value: float, seq_allow_zero: bool = False) -> int:
    """Fill each sequence up to `seqlen` rows with `pad_value`. One may be empty, whatever `seq_allow_zero` is."""

@typed_as_operator
def set_value(ctx: Context | None, x: Pointer, value: Pointer, y: Pointer, xshape: Sequence[int], value_shape: Sequence[int], starts: Sequence[int], ends: Sequence[int], steps: Sequence[int], axes: Sequence[int], decrease_axes: Sequence[int] = (), none_axes: Sequence[int] = ()) -> int:
    """`y` is `x` with `value` broadcast to a slice of it. If `y` is `x`, only that slice is touched.

    Along each of `axes` the bounds are those of a Python slice. `value` sees the slice without its `decrease_axes`,
    and with an axis of one element before each of `none_axes`. A flat `value` may also list the slice's elements."""

@typed_as_operator
def sigmoid(ctx: Context | None, x: Pointer, y: Pointer, len: int, x_max: Pointer = None, y_max: Pointer = None) -> int:
    """1 / (1 + exp(-x))"""

@typed_as_operator
def sigmoid_grad(ctx: Context | None, x: Pointer, y: Pointer, dy: Pointer, dx: Pointer, len: int) -> int:
    """dy y (1 - y). `x` may be null."""

@typed_as_operator
def sign(ctx: Context | None, x: Pointer, y: Pointer, len: int) -> int:
    """-1, 0 or 1. NaN stays NaN."""

@typed_as_operator
def sin(ctx: Context | None, x: Pointer, y: Pointer, len: int) -> int:
    """The sine of an angle in radians."""

@typed_as_operator
def sinh(ctx: Context | None, x: Pointer, y: Pointer, len: int) -> int:
    """The hyperbolic sine."""

@typed_as_operator
def slice(ctx: Context | None, x: Pointer, y: Pointer, xshape: Sequence[int], starts: Sequence[int], ends: Sequence[int]) -> int:
    """Copy from `starts` up to `ends` on every axis. An end past the axis is cut back; a negative bound is refused."""

@typed_as_operator
def softmax(ctx: Context | None, x: Pointer, y: Pointer, xshape: Sequence[int], axis: int) -> int:
    """exp(x) over its sum along `axis`. A line that holds +inf, or nothing but -inf, becomes NaN."""

@typed_as_operator
def softmax_grad(ctx: Context | None, y: Pointer, dy: Pointer, dx: Pointer, xshape: Sequence[int], axis: int, input_scale: float = 1.0) -> int:
    """The gradient of `softmax`, from its **output** `y`. An `input_scale` other than 1 is not implemented."""

@typed_as_operator
def sorted_topk(ctx: Context | None, x: Pointer, y: Pointer, index: Pointer, m: int, n: int, k: int, largest: bool = True, precision: bool = False) -> int:
    """The `k` largest or smallest values of each of `m` rows, best first, and their positions.

    Equal values keep their order, and a NaN counts as the largest. `precision` is not implemented."""

@typed_as_operator
def split(ctx: Context | None, x: Pointer, ys: Sequence[Pointer], xshape: Sequence[int], sizes: Sequence[int], axis: int) -> int:
    """Cut `x` along `axis` into pieces of these sizes, which add up to that axis.

    A piece whose pointer is null is skipped, and only such a one may be empty."""

@typed_as_operator
def sqrt(ctx: Context | None, x: Pointer, y: Pointer, len: int) -> int:
    """The square root."""

@typed_as_operator
def square(ctx: Context | None, x: Pointer, y: Pointer, len: int) -> int:
    """x^2. Integers wrap."""

@typed_as_operator
def squeeze_excitation_block(ctx: Context | None, x: Pointer, w1: Pointer, w2: Pointer, y: Pointer, n: int, c: int, h: int, w: int, r: int, w1_max: Pointer, w2_max: Pointer, bias1: Pointer, bias2: Pointer, branch: Pointer, act1: Activation_t | int, act2: Activation_t | int, block_act: Activation_t | int, fusion_self_add: bool = False) -> int:
    """block_act(x gate + branch), where each channel's gate is act2(act1(mean w1 + bias1) w2 + bias2).

    `mean` is that of each plane of `x`, `w1` is [c, c / r] and `w2` is [c / r, c]. `fusion_self_add` must be false."""

@typed_as_operator
def strided_slice(ctx: Context | None, x: Pointer, y: Pointer, xshape: Sequence[int], starts: Sequence[int], ends: Sequence[int], strides: Sequence[int], offset: int = 0) -> int:
    """`slice` with a step on each axis. Bounds never count from the end, as Python's do.

    With a negative stride, an end of -1 runs down through element 0. An `offset` is not implemented."""

@typed_as_operator
def sub(ctx: Context | None, x: Pointer, y: Pointer, z: Pointer, len: int) -> int:
    """x - y"""

@typed_as_operator
def sub_grad(ctx: Context | None, x: Pointer, y: Pointer, z: Pointer, dz: Pointer, dx: Pointer, dy: Pointer, len: int) -> int:
    """The gradients of `sub`. Either gradient may be null, and so may `z` and any input that the formula does not need."""

@typed_as_operator
def swish(ctx: Context | None, x: Pointer, y: Pointer, len: int, x_max: Pointer = None, y_max: Pointer = None) -> int:
    """x sigmoid(x)"""

@typed_as_operator
def swish_grad(ctx: Context | None, x: Pointer, dy: Pointer, dx: Pointer, len: int) -> int:
    """The gradient of `swish`. Unlike the other gradients, it takes no `y`."""

@typed_as_operator
def tan(ctx: Context | None, x: Pointer, y: Pointer, len: int) -> int:
    """The tangent of an angle in radians."""

@typed_as_operator
def tanh(ctx: Context | None, x: Pointer, y: Pointer, len: int, x_max: Pointer = None, y_max: Pointer = None) -> int:
    """The hyperbolic tangent."""

@typed_as_operator
def tanh_grad(ctx: Context | None, x: Pointer, y: Pointer, dy: Pointer, dx: Pointer, len: int) -> int:
    """dy (1 - y^2). `x` may be null."""

@typed_as_operator
def transpose(ctx: Context | None, x: Pointer, y: Pointer, xshape: Sequence[int], permute: Sequence[int]) -> int:
    """Axis `i` of `y` is axis `permute[i]` of `x`. It does not work in place."""
