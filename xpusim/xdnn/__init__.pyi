# Generated from the declarations by `make generate`. Do not edit.
from collections.abc import Sequence
from typing import Self, overload

from xpusim.device_api.arguments import HostPointer, Pointer
from xpusim.device_api.context import Context as Context
from xpusim.device_api.declare.stub_types import typed_as_operator

from xpusim.device_api.enums import Activation_t as Activation_t
from xpusim.device_api.xdnn.attention_parameters import AttnMacMaxPtrType_t as AttnMacMaxPtrType_t
from xpusim.device_api.xdnn.flash_attention import AttnQKVLayout_t as AttnQKVLayout_t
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

ATTN_BLHD: AttnQKVLayout_t
ATTN_PER_BATCH: AttnMacMaxPtrType_t
ATTN_WHOLE_BATCH: AttnMacMaxPtrType_t
AVG_WITHOUT_PAD: Pooling_t
AVG_WITH_PAD: Pooling_t
BIAS_BLL: AttnQKVLayout_t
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
def abs_grad(ctx: Context | None, x: Pointer, y: Pointer, dy: Pointer, dx: Pointer, len: int) -> int:
    """dy sign(x). `y` may be null."""

@typed_as_operator
def accuracy(ctx: Context | None, guesses: Pointer, label: Pointer, m: int, k: int, correct: Pointer, total: Pointer, ratio: Pointer) -> int:
    """How many of `m` rows have their label among their `k` guesses, `m` itself, and the ratio of the two."""

@typed_as_operator
def acosh(ctx: Context | None, x: Pointer, y: Pointer, len: int) -> int:
    """The inverse hyperbolic cosine."""

@typed_as_operator
def adam(ctx: Context | None, grad: Pointer, moment1: Pointer, moment2: Pointer, param: Pointer, beta1_pow: Pointer, beta2_pow: Pointer, lr: Pointer, moment1_out: Pointer, moment2_out: Pointer, param_out: Pointer, beta1: float, beta2: float, eps: float, len: int) -> int:
    """Step t of Adam, counted from 1. `beta1_pow` and `beta2_pow` hold each beta^t, and the caller advances them."""

class _adamw:
    """`adam` at the rate lr lr_ratio, after `param` has shrunk by that rate times `decay`.

    `beta1_pow_out` and `beta2_pow_out` take the powers for the next step."""
    @overload
    def __call__(self, ctx: Context | None, grad: Pointer, moment1: Pointer, moment2: Pointer, param: Pointer, beta1_pow: Pointer, beta2_pow: Pointer, lr: Pointer, moment1_out: Pointer, moment2_out: Pointer, param_out: Pointer, beta1: float, beta2: float, eps: float, decay: float, len: int, lr_ratio: float = 1.0, beta1_pow_out: Pointer = None, beta2_pow_out: Pointer = None) -> int: ...
    @overload
    def __call__(self, ctx: Context | None, beta1: float, beta2: float, eps: float, decay: float, lr_ratio: float, beta1_pow: Pointer, beta1_pow_value: float, beta2_pow: Pointer, beta2_pow_value: float, moment1: Pointer, moment1_out: Pointer, moment2: Pointer, moment2_out: Pointer, lr: Pointer, grad: Pointer, param: Pointer, param_out: Pointer, master: Pointer, master_out: Pointer, len: int) -> int: ...
    def __getitem__(self, types: object) -> Self: ...

adamw: _adamw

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

class _add_activation_fusion:
    """act(x + y). The max of int8 or int16 data is its scale. That of a float `z` is written. `write_len` and `stride` must be -1."""
    @overload
    def __call__(self, ctx: Context | None, x: Pointer, y: Pointer, z: Pointer, len: int, x_max: Pointer, y_max: Pointer, z_max: Pointer, act: Activation_t | int, write_len: int = -1, stride: int = -1) -> int: ...
    @overload
    def __call__(self, ctx: Context | None, x: Pointer, y: Pointer, z: Pointer, xshape: Sequence[int], yshape: Sequence[int], x_max: Pointer, y_max: Pointer, z_max: Pointer, act: Activation_t | int) -> int: ...
    def __getitem__(self, types: object) -> Self: ...

add_activation_fusion: _add_activation_fusion

@typed_as_operator
def add_grad(ctx: Context | None, x: Pointer, y: Pointer, z: Pointer, dz: Pointer, dx: Pointer, dy: Pointer, len: int) -> int:
    """The gradients of `add`. Either gradient may be null, and so may `z` and any input that the formula does not need."""

@typed_as_operator
def addcdiv(ctx: Context | None, w: Pointer, x: Pointer, y: Pointer, z: Pointer, scalar: float, len: int) -> int:
    """w + scalar x / y"""

@typed_as_operator
def addcmul(ctx: Context | None, w: Pointer, x: Pointer, y: Pointer, z: Pointer, scalar: float, len: int) -> int:
    """w + scalar x y"""

@typed_as_operator
def anchor_generator(ctx: Context | None, anchors: Pointer, h: int, w: int, aspect_ratios: Sequence[float], anchor_sizes: Sequence[float], strides: Sequence[float], offset: float) -> int:
    """Faster R-CNN's anchors in pixels: each size for each ratio of height to width. `strides` is (across, down)."""

@typed_as_operator
def approximate_gelu(ctx: Context | None, x: Pointer, y: Pointer, len: int, x_max: Pointer = None, y_max: Pointer = None) -> int:
    """x (1 + tanh(sqrt(2 / pi) (x + 0.044715 x^3))) / 2"""

@typed_as_operator
def approximate_gelu_grad(ctx: Context | None, x: Pointer, y: Pointer, dy: Pointer, dx: Pointer, len: int) -> int:
    """That of `approximate_gelu`. `y` may be null."""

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
def arctan2(ctx: Context | None, x: Pointer, y: Pointer, z: Pointer, len: int) -> int:
    """The angle in radians whose tangent is x / y, in the quadrant of their signs."""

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
def attention_padding_mask(ctx: Context | None, x: Pointer, pad_begin: Pointer, y: Pointer, att_batch: int, att_len: int, src_len: int, src_batch: int, mask: float) -> int:
    """In matrix i of [att_batch, att_len, src_len], the columns from `pad_begin[i % src_batch]` on become `mask`."""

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
def bicubic_resize2d(ctx: Context | None, x: Pointer, y: Pointer, n: int, c: int, xh: int, xw: int, yh: int, yw: int, coordinate_transformation_mode: int, is_nchw: bool, scale_h: float = -1.0, scale_w: float = -1.0) -> int:
    """Resize with the cubic kernel of PyTorch and Paddle, whose coefficient is -0.75."""

@typed_as_operator
def bidirection_embedding_add(ctx: Context | None, table: Pointer, forward: Pointer, backward: Pointer, lod: VectorParam | HostPointer, ids0: VectorParam | HostPointer, ids1: VectorParam | HostPointer, table_len: int, dim: int, padding_idx: int) -> int:
    """Sums of two embeddings, for each direction of a recurrent layer."""

class _bigru_core:
    """`gru_core` forwards on the `fw` operands, and in reverse on the `bw` ones."""
    @overload
    def __call__(self, ctx: Context | None, fw_x: Pointer, bw_x: Pointer, fw_prev: Pointer, bw_prev: Pointer, fw_w: Pointer, bw_w: Pointer, fw_y: Pointer, bw_y: Pointer, batch: int, seq_len: int, hdim: int, fw_x_max: Pointer, bw_x_max: Pointer, fw_prev_max: Pointer, bw_prev_max: Pointer, fw_w_max: Pointer, bw_w_max: Pointer, fw_y_max: Pointer, bw_y_max: Pointer, fw_bias: Pointer, bw_bias: Pointer, act: Activation_t | int = ..., gate_act: Activation_t | int = ..., origin_mode: bool = False) -> int: ...
    @overload
    def __call__(self, ctx: Context | None, fw_x: Pointer, bw_x: Pointer, fw_prev: Pointer, bw_prev: Pointer, fw_w: Pointer, bw_w: Pointer, fw_y: Pointer, bw_y: Pointer, lod: Sequence[int], hdim: int, fw_x_max: Pointer, bw_x_max: Pointer, fw_prev_max: Pointer, bw_prev_max: Pointer, fw_w_max: Pointer, bw_w_max: Pointer, fw_y_max: Pointer, bw_y_max: Pointer, fw_bias: Pointer, bw_bias: Pointer, act: Activation_t | int = ..., gate_act: Activation_t | int = ..., origin_mode: bool = False) -> int: ...
    def __getitem__(self, types: object) -> Self: ...

bigru_core: _bigru_core

@typed_as_operator
def bitwise_and_tensor(ctx: Context | None, x: Pointer, y: Pointer, z: Pointer, xshape: Sequence[int], yshape: Sequence[int]) -> int:
    """`x & y`, for two shapes that broadcast."""

@typed_as_operator
def box_coder_decoder(ctx: Context | None, prior_box: Pointer, target_box: Pointer, prior_box_var: Pointer, variance: Pointer, output: Pointer, row: int, col: int, axis: int = 0, normalized: bool = True) -> int:
    """The boxes for the deltas in `target_box`, [row, col, 4], times variances as in `box_coder_encoder`.

    There is a prior box for each column if `axis` is 0, and for each row if it is 1."""

@typed_as_operator
def box_coder_encoder(ctx: Context | None, prior_box: Pointer, target_box: Pointer, prior_box_var: Pointer, variance: Pointer, output: Pointer, row: int, col: int, normalized: bool = True) -> int:
    """The deltas, [row, col, 4], of each of `row` target boxes from each of `col` prior boxes.

    They are divided by `prior_box_var`, which has four numbers for each prior box, or else by the four of `variance`."""

@typed_as_operator
def box_decoder(ctx: Context | None, prior_box: Pointer, prior_box_var: Pointer, target_box: Pointer, proposals: Pointer, n_boxes: int, normalized: bool, clip: bool = False, im_info: Pointer = None) -> int:
    """Apply `target_box` x `prior_box_var`, as deltas, to each prior box. None grows more than 62.5 times.

    `clip` then brings it within the image, whose height and width are in `im_info`."""

@typed_as_operator
def broadcast(ctx: Context | None, x: Pointer, y: Pointer, xshape: Sequence[int], yshape: Sequence[int]) -> int:
    """Tile `x`: each size of `y` is a multiple of that of `x`. Shapes of different rank line up on the right."""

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
def celu(ctx: Context | None, x: Pointer, y: Pointer, len: int, alpha: float = 1.0, x_max: Pointer = None, y_max: Pointer = None) -> int:
    """alpha (exp(x / alpha) - 1) where x is negative, and x elsewhere."""

@typed_as_operator
def celu_grad(ctx: Context | None, x: Pointer, dy: Pointer, dx: Pointer, len: int, alpha: float) -> int:
    """The gradient of `celu`."""

@typed_as_operator
def check_finite_unscale(ctx: Context | None, x: Pointer, y: Pointer, len: int, factor: float, found: Pointer) -> int:
    """y = x factor, and `check_nan_or_inf` of `x`. `y` may be `x`."""

@typed_as_operator
def check_nan_or_inf(ctx: Context | None, x: Pointer, found: Pointer, len: int) -> int:
    """Write whether any element is NaN or infinite."""

@typed_as_operator
def clamp(ctx: Context | None, x: Pointer, y: Pointer, len: int, min: float, max: float) -> int:
    """The same as `clip`."""

@typed_as_operator
def clamp_grad(ctx: Context | None, x: Pointer, dy: Pointer, dx: Pointer, len: int, min: float, max: float) -> int:
    """dy where min <= x <= max, and 0 elsewhere."""

@typed_as_operator
def clip(ctx: Context | None, x: Pointer, y: Pointer, len: int, min: float, max: float) -> int:
    """Raise x to `min`, then lower it to `max`. NaN stays NaN."""

@typed_as_operator
def clip_box_to_image(ctx: Context | None, boxes: Pointer, clipped_boxes: Pointer, n_boxes: int, h: int, w: int, pixel_offset: bool = True) -> int:
    """Bring every edge within an image of h x w pixels."""

@typed_as_operator
def clip_grad(ctx: Context | None, x: Pointer, dy: Pointer, dx: Pointer, len: int, min: float, max: float) -> int:
    """The older name of `clamp_grad`."""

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
def constant_pad3d(ctx: Context | None, x: Pointer, y: Pointer, n: int, c: int, d: int, h: int, w: int, pad: Sequence[int], value: float, is_ncdhw: bool) -> int:
    """Surround each volume with `value`. `pad` is front, back, top, bottom, left, right."""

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
def correlation(ctx: Context | None, x: Pointer, y: Pointer, z: Pointer, n: int, xc: int, xh: int, xw: int, pad_size: int, kernel_size: int, stride1: int, stride2: int, max_displacement: int, corr_type_multiply: int) -> int:
    """FlowNet's cost volume: the mean product of each patch of `x` and the nearby patches of `y`.

    Patches are `stride1` apart. `z` has a channel for each displacement, in steps of `stride2` down and across."""

@typed_as_operator
def cos(ctx: Context | None, x: Pointer, y: Pointer, len: int) -> int:
    """The cosine of an angle in radians."""

@typed_as_operator
def cos_grad(ctx: Context | None, x: Pointer, dy: Pointer, dx: Pointer, len: int) -> int:
    """The gradient of `cos`. It takes no `y`."""

@typed_as_operator
def cosh(ctx: Context | None, x: Pointer, y: Pointer, len: int) -> int:
    """The hyperbolic cosine."""

@typed_as_operator
def cumsum(ctx: Context | None, x: Pointer, y: Pointer, xshape: Sequence[int], reverse: bool, exclusive: bool, axis: int) -> int:
    """Running sums along `axis`, from its end if `reverse`. If `exclusive`, each leaves out its own element."""

@typed_as_operator
def deformable_conv(ctx: Context | None, x: Pointer, weight: Pointer, offset: Pointer, mask: Pointer, y: Pointer, n: int, c: int, h: int, w: int, f: int, ksize: Sequence[int], stride: Sequence[int], pad: Sequence[int], dilation: Sequence[int], group: int, deformable_group: int, x_max: Pointer, w_max: Pointer, y_max: Pointer, is_nchw: bool) -> int:
    """`conv2d`, with each tap moved by its (row, column) in `offset` and multiplied by its `mask`.

    `offset` is [n, deformable_group, kh, kw, 2, yh, yw], and `mask` is the same without the 2. It takes two launches:
    one samples `x` into scratch, and `conv2d` multiplies that."""

@typed_as_operator
def density_prior_box(ctx: Context | None, boxes: Pointer, img_h: int, img_w: int, feature_h: int, feature_w: int, fixed_sizes: Sequence[float], fixed_ratios: Sequence[float], densities: Sequence[int], step_w: float, step_h: float, offset: float, is_clip: bool) -> int:
    """For each size and each ratio of width to height, density x density boxes spread over the cell.

    They are fractions of the image. If a step is 0, the cells divide the image evenly."""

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
def dropout(ctx: Context | None, x: Pointer, y: Pointer, mask: Pointer, seed: float, len: int, upscale: bool, p: float) -> int:
    """Zero each element with probability `p`. `mask` is 1 for the rest, which `upscale` divides by 1 - p."""

@typed_as_operator
def dropout_grad(ctx: Context | None, mask: Pointer, dy: Pointer, dx: Pointer, p: float, len: int) -> int:
    """dy mask / (1 - p), or zeros if `p` is 1: the gradient of `dropout` with `upscale`."""

@typed_as_operator
def dropout_v3(ctx: Context | None, x: Pointer, y: Pointer, mask: Pointer, seed: float, len: int, upscale: bool, p: float) -> int:
    """`dropout` with a mask of one byte for each element."""

@typed_as_operator
def elu(ctx: Context | None, x: Pointer, y: Pointer, len: int, alpha: float = 1.0, x_max: Pointer = None, y_max: Pointer = None) -> int:
    """alpha (exp(x) - 1) where x is negative, and x elsewhere."""

@typed_as_operator
def elu_grad(ctx: Context | None, x: Pointer, dy: Pointer, dx: Pointer, len: int, alpha: float) -> int:
    """The gradient of `elu`."""

@typed_as_operator
def embedding(ctx: Context | None, table: Pointer, ids: Pointer, y: Pointer, xm: int, n: int, ym: int, padding_idx: int, start_index: float | None = None) -> int:
    """Look up `ym` ids in a table of `xm` rows of width `n`. An id equal to `padding_idx` gives zeros.

    With `start_index`, even 0, the table is the shard that starts at that id, and an id outside it gives zeros too."""

@typed_as_operator
def embedding_grad(ctx: Context | None, dy: Pointer, ids: Pointer, dx: Pointer, xm: int, n: int, ym: int, padding_idx: int, start_index: float | None = None) -> int:
    """Overwrite each row of `dx` with the sum of the rows of `dy` that have its id. `padding_idx` gets zeros.

    With `start_index`, `dx` is a shard as in `embedding`, and an id outside it is passed over."""

@typed_as_operator
def equal(ctx: Context | None, x: Pointer, y: Pointer, z: Pointer, len: int) -> int:
    """`x == y`"""

@typed_as_operator
def erf(ctx: Context | None, x: Pointer, y: Pointer, len: int) -> int:
    """The error function."""

@typed_as_operator
def exp(ctx: Context | None, x: Pointer, y: Pointer, len: int) -> int:
    """e^x"""

@typed_as_operator
def exp2(ctx: Context | None, x: Pointer, y: Pointer, len: int) -> int:
    """2^x"""

@typed_as_operator
def exp_grad(ctx: Context | None, x: Pointer, y: Pointer, dy: Pointer, dx: Pointer, len: int) -> int:
    """dy y. `x` may be null."""

@typed_as_operator
def expand_grad(ctx: Context | None, dy: Pointer, dx: Pointer, dy_shape: Sequence[int], dx_shape: Sequence[int]) -> int:
    """The gradient of `broadcast`: the sum of `dy` over the axes on which `dx_shape` has a 1."""

@typed_as_operator
def fast_sigmoid(ctx: Context | None, x: Pointer, y: Pointer, len: int, x_max: Pointer = None, y_max: Pointer = None) -> int:
    """The same as `sigmoid` here. The card's is less exact."""

@typed_as_operator
def fast_swish(ctx: Context | None, x: Pointer, y: Pointer, len: int, x_max: Pointer = None, y_max: Pointer = None) -> int:
    """The same as `swish` here. The card's is less exact."""

@typed_as_operator
def fast_swish_grad(ctx: Context | None, x: Pointer, dy: Pointer, dx: Pointer, len: int) -> int:
    """The same as `swish_grad` here. The card's is less exact."""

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
def fc_batched_vsl(ctx: Context | None, x: Pointer, w: Pointer, y: Pointer, m_list: VectorParam | HostPointer, n_list: VectorParam | HostPointer, k_list: VectorParam | HostPointer, x_trans: bool, w_trans: bool, alpha: float, need_softmax: bool) -> int:
    """y[i] = alpha * x[i] w[i], for matrices of differing sizes laid end to end. Then, if asked, a row softmax."""

@typed_as_operator
def fc_fusion(ctx: Context | None, x: Pointer, w: Pointer, y: Pointer, m: int, n: int, k: int, x_trans: bool, w_trans: bool, x_max: Pointer, w_max: Pointer, y_max: Pointer, ldx: int, ldw: int, ldy: int, alpha: float, beta: float, bias: Pointer, act: Activation_t | int, scale: Pointer = None, scale_x: Pointer = None, scale_w: Pointer = None) -> int:
    """act(alpha * scale * xw + beta * y + bias), with a scale and a bias for each column. With beta 0, `y` is not read.

    Each `ld` is the elements from one stored row to the next. `scale_x` and `scale_w` must be null."""

@typed_as_operator
def fc_fusion_norm(ctx: Context | None, x: Pointer, w: Pointer, y: Pointer, m: int, n: int, k: int, x_trans: bool, w_trans: bool, x_max: Pointer, w_max: Pointer, y_max: Pointer, ldx: int, ldw: int, ldy: int, alpha: float, beta: float, bias: Pointer, act: Activation_t | int, normal_value: float, batch_size: int, lod: Sequence[int]) -> int:
    """`fc_fusion` with some normalisation for each sequence."""

class _fc_int16:
    """act(ab) with int16 throughout. Each max is the value that 32767 stands for."""
    @overload
    def __call__(self, ctx: Context | None, a_trans: bool, b_trans: bool, m: int, n: int, k: int, a: Pointer, a_max: float, b: Pointer, b_max: float, c: Pointer, c_max: float, act: Activation_t | int) -> int: ...
    @overload
    def __call__(self, ctx: Context | None, a_trans: bool, b_trans: bool, m: int, n: int, k: int, alpha: float, a: Pointer, b: Pointer, beta: float, c: Pointer, bias: Pointer, act: Activation_t | int) -> int: ...
    @overload
    def __call__(self, ctx: Context | None, a_trans: bool, b_trans: bool, m: int, n: int, k: int, alpha: float, a: Pointer, b: Pointer, b_max: float, beta: float, c: Pointer, bias: Pointer, act: Activation_t | int) -> int: ...
    def __getitem__(self, types: object) -> Self: ...

fc_int16: _fc_int16

@typed_as_operator
def fc_int8(ctx: Context | None, a_trans: bool, b_trans: bool, m: int, n: int, k: int, a: Pointer, a_max: float, b: Pointer, b_max: float, c: Pointer, c_max: float) -> int:
    """`fc` with int8 throughout. Each max is the value that 127 stands for."""

@typed_as_operator
def findmax(ctx: Context | None, x: Pointer, maxptr: Pointer, len: int) -> int:
    """Write the largest magnitude in `x` to a max pointer. NaN counts as infinity."""

@typed_as_operator
def flip(ctx: Context | None, x: Pointer, y: Pointer, xshape: Sequence[int], axis: Sequence[int]) -> int:
    """Reverse the order along each of these axes."""

@typed_as_operator
def floor(ctx: Context | None, x: Pointer, y: Pointer, len: int) -> int:
    """Round down."""

@typed_as_operator
def floordiv(ctx: Context | None, x: Pointer, y: Pointer, z: Pointer, len: int) -> int:
    """x / y, rounded down."""

@typed_as_operator
def fmod(ctx: Context | None, x: Pointer, y: Pointer, z: Pointer, len: int) -> int:
    """The remainder that has the sign of x, as in C."""

@typed_as_operator
def gather(ctx: Context | None, x: Pointer, index: Pointer, y: Pointer, xshape: Sequence[int], index_len: int, axis: int) -> int:
    """Along `axis`, position `i` of `y` is position `index[i]` of `x`."""

@typed_as_operator
def gather_element(ctx: Context | None, x: Pointer, index: Pointer, y: Pointer, xshape: Sequence[int], idxshape: Sequence[int], axis: int) -> int:
    """`y` has the shape of `index`, which says where along `axis` of `x` each element comes from: take-along-axis."""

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
def gelu_grad_nvidia_highprecision(ctx: Context | None, x: Pointer, dy: Pointer, dx: Pointer, len: int, approximate: bool) -> int:
    """The same as `gelu_grad` in its newer form."""

@typed_as_operator
def gen_prior_box(ctx: Context | None, boxes: Pointer, aspect_ratios: VectorParam | HostPointer, min_sizes: VectorParam | HostPointer, max_sizes: VectorParam | HostPointer, height: int, width: int, im_height: int, im_width: int, offset: float, step_height: float, step_width: float, is_clip: bool, min_max_aspect_ratios_order: bool) -> int:
    """SSD's prior boxes, as fractions of the image: for each min size, one for each ratio of width to height.

    `max_sizes`, unless empty, adds a square of side sqrt(min x max) to each. That comes last, or with
    `min_max_aspect_ratios_order` second, after the box of ratio 1."""

@typed_as_operator
def greater_equal(ctx: Context | None, x: Pointer, y: Pointer, z: Pointer, len: int) -> int:
    """`x >= y`"""

@typed_as_operator
def greater_filter_fusion(ctx: Context | None, x: Pointer, y: Pointer, threshold: float, len: int) -> int:
    """x where it is above `threshold`, and 0 elsewhere."""

@typed_as_operator
def greater_than(ctx: Context | None, x: Pointer, y: Pointer, z: Pointer, len: int) -> int:
    """`x > y`"""

@typed_as_operator
def grid_sample(ctx: Context | None, x: Pointer, grid: Pointer, y: Pointer, n: int, c: int, xh: int, xw: int, yh: int, yw: int, is_nearest: bool, align_corners: bool, padding_mode: int, is_nchw: bool) -> int:
    """Read `x` at the (column, row) pairs of `grid`, which is [n, yh, yw, 2] and spans the image from -1 to 1.

    Outside the image, `padding_mode` 0 gives zeros, 1 the border and 2 a reflection."""

@typed_as_operator
def grnn_cell(ctx: Context | None, x: Pointer, h_prev: Pointer, x_weights: Sequence[Pointer], h_weights: Sequence[Pointer], y: Pointer, xdim: int, hdim: int, lod: VectorParam | HostPointer, x_max: Pointer, h_prev_max: Pointer, x_weight_maxes: Sequence[Pointer], h_weight_maxes: Sequence[Pointer], y_max: Pointer) -> int:
    """A gated recurrent layer, with three pairs of weights."""

@typed_as_operator
def group_norm(ctx: Context | None, x: Pointer, y: Pointer, n: int, c: int, h: int, w: int, groups: int, eps: float, scale: Pointer, bias: Pointer, mean: Pointer, var: Pointer, is_nchw: bool, is_rstd: bool = False) -> int:
    """Normalise each of a sample's `groups` of neighbouring channels, then scale and shift each channel.

    The statistics are [n, groups]. `var` takes the variance or, with `is_rstd`, 1 / sqrt(variance + eps)."""

@typed_as_operator
def group_norm_grad(ctx: Context | None, x: Pointer, y: Pointer, dy: Pointer, dx: Pointer, n: int, c: int, h: int, w: int, groups: int, eps: float, scale: Pointer, bias: Pointer, mean: Pointer, var: Pointer, dscale: Pointer, dbias: Pointer, is_nchw: bool, is_rstd: bool = False) -> int:
    """The gradients of `group_norm`, from the statistics that it saved. `y` and `bias` are not read."""

@typed_as_operator
def group_norm_silu_fusion(ctx: Context | None, x: Pointer, y: Pointer, n: int, c: int, h: int, w: int, groups: int, eps: float, scale: Pointer, bias: Pointer, mean: Pointer, var: Pointer, is_nchw: bool, is_rstd: bool = False) -> int:
    """`group_norm`, and then `swish`."""

class _gru_core:
    """`gru_unit` along each sequence of [batch, seq_len, 3 hdim]. `y` gets every state. `reset_after` must be false."""
    @overload
    def __call__(self, ctx: Context | None, x: Pointer, hidden_prev: Pointer, weight: Pointer, y: Pointer, batch: int, seq_len: int, hdim: int, x_max: Pointer, hidden_prev_max: Pointer, w_max: Pointer, y_max: Pointer, bias: Pointer, act: Activation_t | int = ..., gate_act: Activation_t | int = ..., origin_mode: bool = False, is_reverse: bool = False, reset_after: bool = False) -> int: ...
    @overload
    def __call__(self, ctx: Context | None, x: Pointer, hidden_prev: Pointer, weight: Pointer, y: Pointer, lod: Sequence[int], hdim: int, x_max: Pointer, hidden_prev_max: Pointer, w_max: Pointer, y_max: Pointer, bias: Pointer, act: Activation_t | int = ..., gate_act: Activation_t | int = ..., origin_mode: bool = False, is_reverse: bool = False) -> int: ...
    def __getitem__(self, types: object) -> Self: ...

gru_core: _gru_core

@typed_as_operator
def gru_unit(ctx: Context | None, x: Pointer, hidden_prev: Pointer, weight: Pointer, y: Pointer, batch: int, hdim: int, x_max: Pointer, hidden_prev_max: Pointer, w_max: Pointer, y_max: Pointer, bias: Pointer, act: Activation_t | int = ..., gate_act: Activation_t | int = ..., origin_mode: bool = False) -> int:
    """One step: u, r = gate_act(x + h W + bias), c = act(x + (r h) W + bias), and y = u c + (1 - u) h.

    With `origin_mode`, y = u h + (1 - u) c."""

@typed_as_operator
def hard_cross_entropy(ctx: Context | None, prob: Pointer, label: Pointer, loss: Pointer, matched: Pointer, m: int, n: int, ignore_index: int) -> int:
    """-log(prob[label]) for each row. `matched` takes prob[label]."""

@typed_as_operator
def hard_sigmoid(ctx: Context | None, x: Pointer, y: Pointer, len: int, slope: float, x_max: Pointer = None, y_max: Pointer = None) -> int:
    """slope x + 0.5, clipped to [0, 1]."""

@typed_as_operator
def hard_sigmoid_grad(ctx: Context | None, x: Pointer, y: Pointer, dy: Pointer, dx: Pointer, len: int, slope: float) -> int:
    """slope dy where 0 < y < 1, and 0 elsewhere. `x` may be null."""

@typed_as_operator
def hard_softmax_with_cross_entropy(ctx: Context | None, x: Pointer, label: Pointer, softmax: Pointer, loss: Pointer, ignore_index: int, m: int, n: int) -> int:
    """The softmax of each row of logits, and its `hard_cross_entropy`. `softmax` may be `x`."""

@typed_as_operator
def hard_softmax_with_cross_entropy_grad(ctx: Context | None, dloss: Pointer, label: Pointer, softmax: Pointer, dx: Pointer, ignore_index: int, use_softmax: bool, m: int, n: int) -> int:
    """The logits' gradient, dloss (softmax - one-hot). Without `use_softmax` it is that of `hard_cross_entropy`."""

@typed_as_operator
def hard_swish(ctx: Context | None, x: Pointer, y: Pointer, len: int, x_max: Pointer = None, y_max: Pointer = None) -> int:
    """x relu6(x + 3) / 6"""

@typed_as_operator
def hard_swish_grad(ctx: Context | None, x: Pointer, y: Pointer, dy: Pointer, dx: Pointer, len: int) -> int:
    """The gradient of `hard_swish`. `y` may be null."""

@typed_as_operator
def im2col(ctx: Context | None, x: Pointer, y: Pointer, n: int, c: int, h: int, w: int, ksize: Sequence[int], stride: Sequence[int], pad: Sequence[int], dilation: Sequence[int], is_nchw: bool) -> int:
    """Copy each window of the image `x` into the columns `y`. Padding gives zeros."""

@typed_as_operator
def index_put(ctx: Context | None, x: Pointer, updates: Pointer, index: Pointer, y: Pointer, xshape: Sequence[int], index_shape: Sequence[int], accumulate: bool = False) -> int:
    """`y` is `x` with `updates` assigned or added where `gather_nd` would read with this `index`."""

@typed_as_operator
def instance_norm(ctx: Context | None, x: Pointer, y: Pointer, n: int, c: int, h: int, w: int, eps: float, scale: Pointer, bias: Pointer, saved_mean: Pointer, saved_var: Pointer, is_nchw: bool) -> int:
    """Normalise each plane, then scale and shift each channel. `saved_var` takes **1 / sqrt(variance + eps)**."""

@typed_as_operator
def instance_norm_grad(ctx: Context | None, x: Pointer, dy: Pointer, dx: Pointer, scale: Pointer, mean: Pointer, var: Pointer, dscale: Pointer, dbias: Pointer, n: int, c: int, h: int, w: int, eps: float, is_nchw: bool) -> int:
    """The gradients of `instance_norm`, from the statistics that it saved."""

@typed_as_operator
def interpolate2d(ctx: Context | None, x: Pointer, y: Pointer, n: int, c: int, xh: int, xw: int, yh: int, yw: int, is_nearest: bool, trans_mode: int, is_nchw: bool, x_max: Pointer = None, y_max: Pointer = None, ld_out_c: int = -1) -> int:
    """Resize bilinearly, or take the nearest pixel: the place rounded in mode 0, and its floor in mode 2."""

@typed_as_operator
def interpolate2d_grad(ctx: Context | None, dy: Pointer, dx: Pointer, n: int, c: int, xh: int, xw: int, yh: int, yw: int, is_nearest: bool, trans_mode: int, is_nchw: bool) -> int:
    """Overwrite `dx` with the gradient of `interpolate2d`."""

@typed_as_operator
def isfinite(ctx: Context | None, x: Pointer, y: Pointer, len: int) -> int:
    """Whether x is neither infinite nor NaN."""

@typed_as_operator
def isinf(ctx: Context | None, x: Pointer, y: Pointer, len: int) -> int:
    """Whether x is infinite."""

@typed_as_operator
def isnan(ctx: Context | None, x: Pointer, y: Pointer, len: int) -> int:
    """Whether x is NaN."""

@typed_as_operator
def l2_norm(ctx: Context | None, x: Pointer, y: Pointer, norm: Pointer, xshape: Sequence[int], axis: int, eps: float) -> int:
    """x / norm, where norm is sqrt(eps + the sum of squares along `axis`)."""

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
def leaky_relu_grad(ctx: Context | None, x: Pointer, y: Pointer, dy: Pointer, dx: Pointer, len: int, alpha: float) -> int:
    """dy where x > 0, and alpha dy elsewhere. `y` may be null."""

@typed_as_operator
def lerp(ctx: Context | None, x: Pointer, y: Pointer, w: Pointer, z: Pointer, xshape: Sequence[int], yshape: Sequence[int], wshape: Sequence[int]) -> int:
    """x + w (y - x). The three shapes broadcast."""

@typed_as_operator
def less_equal(ctx: Context | None, x: Pointer, y: Pointer, z: Pointer, len: int) -> int:
    """`x <= y`"""

@typed_as_operator
def less_than(ctx: Context | None, x: Pointer, y: Pointer, z: Pointer, len: int) -> int:
    """`x < y`"""

@typed_as_operator
def linspace(ctx: Context | None, y: Pointer, first: float, last: float, len: int) -> int:
    """Evenly spaced values from `first` to `last`, both included. Integers round towards zero."""

@typed_as_operator
def log(ctx: Context | None, x: Pointer, y: Pointer, len: int) -> int:
    """The natural logarithm."""

@typed_as_operator
def log1p(ctx: Context | None, x: Pointer, y: Pointer, len: int) -> int:
    """log(1 + x), exact for small x too."""

@typed_as_operator
def log_sigmoid(ctx: Context | None, x: Pointer, y: Pointer, len: int, x_max: Pointer = None, y_max: Pointer = None) -> int:
    """log(sigmoid(x))"""

@typed_as_operator
def log_sigmoid_grad(ctx: Context | None, x: Pointer, dy: Pointer, dx: Pointer, len: int) -> int:
    """The gradient of `log_sigmoid`. It takes no `y`."""

@typed_as_operator
def log_softmax(ctx: Context | None, x: Pointer, y: Pointer, xshape: Sequence[int], axis: int) -> int:
    """The logarithm of `softmax`, which stays finite where that would round to zero."""

@typed_as_operator
def log_softmax_grad(ctx: Context | None, y: Pointer, dy: Pointer, dx: Pointer, xshape: Sequence[int], axis: int) -> int:
    """The gradient of `log_softmax`, from its **output** `y`."""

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
def logit(ctx: Context | None, x: Pointer, y: Pointer, len: int, eps: float, x_max: Pointer = None, y_max: Pointer = None) -> int:
    """log(x / (1 - x)), with x clipped to [eps, 1 - eps] first."""

@typed_as_operator
def lrn(ctx: Context | None, x: Pointer, y: Pointer, n: int, c: int, h: int, w: int, m: int, k: float, alpha: float, beta: float) -> int:
    """x / (k + alpha * the sum of squares over `m` neighbouring channels) ** beta, with channels first.

    `alpha` is not divided by `m`, as PyTorch's is. An even window reaches further up than down."""

@typed_as_operator
def lstm_inference(ctx: Context | None, seq_len: int, batch: int, xdim: int, hdim: int, is_reverse: bool, x: Pointer, init_h: Pointer, init_c: Pointer, x_seq_len: Pointer, wx: Pointer, wx_max: Pointer, wh: Pointer, wh_max: Pointer, bx: Pointer, bh: Pointer, y: Pointer, last_h: Pointer, last_c: Pointer) -> int:
    """One layer and direction of PyTorch's LSTM, with its layout of weights, on [seq_len, batch, xdim].

    A null state starts as zeros. Beyond a sequence's length in `x_seq_len`, `y` is 0 and the state stays as it is."""

@typed_as_operator
def masked_select(ctx: Context | None, x: Pointer, mask: Pointer, y: Pointer, x_shape: Sequence[int], mask_shape: Sequence[int], true_count: int) -> int:
    """The elements of `x` where `mask` holds, in order. The two have one shape."""

@typed_as_operator
def match_matrix_tensor(ctx: Context | None, x: Pointer, y: Pointer, w: Pointer, out: Pointer, dim_in: int, dim_t: int, w_trans: bool, x_lod: VectorParam | HostPointer, y_lod: VectorParam | HostPointer, x_max: Pointer, y_max: Pointer, w_max: Pointer, act: Activation_t | int, xw: Pointer) -> int:
    """Bilinear scores between the rows of two batches of sequences."""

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
def meshgrid(ctx: Context | None, xs: Sequence[Pointer], ys: Sequence[Pointer], xshapes: Sequence[Sequence[int]]) -> int:
    """Each output has an axis for each of the vectors `xs`, and repeats its own vector along all the others."""

@typed_as_operator
def min(ctx: Context | None, x: Pointer, y: Pointer, z: Pointer, len: int) -> int:
    """The smaller of x and y, or NaN if either is."""

@typed_as_operator
def mish(ctx: Context | None, x: Pointer, y: Pointer, len: int, threshold: float = 20.0, x_max: Pointer = None, y_max: Pointer = None) -> int:
    """x tanh(softplus(x))"""

@typed_as_operator
def mish_grad(ctx: Context | None, x: Pointer, y: Pointer, dy: Pointer, dx: Pointer, len: int, threshold: float = 20.0) -> int:
    """The gradient of `mish`. `y` may be null."""

@typed_as_operator
def momentum(ctx: Context | None, param: Pointer, velocity: Pointer, grad: Pointer, param_out: Pointer, velocity_out: Pointer, len: int, lr: Pointer, use_nesterov: int, mu: float, l2_weight_decay: float = 0.0) -> int:
    """With g = grad + decay param, the velocity v becomes mu v + g. The step is lr v, or lr (g + mu v) for Nesterov."""

@typed_as_operator
def mse_loss(ctx: Context | None, x: Pointer, y: Pointer, z: Pointer, len: int, reduction: int = 1) -> int:
    """(x - y)^2. With `reduction` 0, `z` takes each one. With 1 it is one value, their mean, and with 2 their sum."""

@typed_as_operator
def mul(ctx: Context | None, x: Pointer, y: Pointer, z: Pointer, len: int) -> int:
    """x y. For bools that is x and y."""

class _mul_activation_fusion:
    """act(x y). The max of int8 or int16 data is its scale. That of a float `z` is written."""
    @overload
    def __call__(self, ctx: Context | None, x: Pointer, y: Pointer, z: Pointer, len: int, x_max: Pointer, y_max: Pointer, z_max: Pointer, act: Activation_t | int) -> int: ...
    @overload
    def __call__(self, ctx: Context | None, x: Pointer, y: Pointer, z: Pointer, xshape: Sequence[int], yshape: Sequence[int], x_max: Pointer, y_max: Pointer, z_max: Pointer, act: Activation_t | int) -> int: ...
    def __getitem__(self, types: object) -> Self: ...

mul_activation_fusion: _mul_activation_fusion

@typed_as_operator
def mul_grad(ctx: Context | None, x: Pointer, y: Pointer, z: Pointer, dz: Pointer, dx: Pointer, dy: Pointer, len: int) -> int:
    """The gradients of `mul`. Either gradient may be null, and so may `z` and any input that the formula does not need."""

@typed_as_operator
def multi_embedding_fusion(ctx: Context | None, tables: Sequence[Pointer], y: Pointer, ids: Sequence[VectorParam | HostPointer], table_lens: Sequence[int], dim: int, scales: Sequence[float], padding_ids: Sequence[int]) -> int:
    """Row i of `y` is the sum over the tables of scale * table[ids[i]]. A table's padding id adds nothing."""

@typed_as_operator
def multi_tensor_adam(ctx: Context | None, grads: Sequence[Pointer], params: Sequence[Pointer], moments1: Sequence[Pointer], moments2: Sequence[Pointer], lens: Sequence[int], lr: float, beta1: float, beta2: float, eps: float, step: int, mode: int, bias_correction: int, weight_decay: float, beta1_pow: float = 0.9, beta2_pow: float = 0.99) -> int:
    """`adam` in place on several tensors in one launch, with its scalars on the host. `grads` are only read.

    It needs `step` 0, `mode` 2, `bias_correction` 1 and `weight_decay` 0, as Paddle passes them."""

@typed_as_operator
def multiclass_nms(ctx: Context | None, bboxes: Pointer, scores: Pointer, rois_num: Sequence[int], out: list[float] | list[int], out_index: list[float] | list[int], batch_starts: list[float] | list[int], n: int, b: int, class_num: int, out_dim: int, nms_topk: int, score_threshold: float, keep_top_k: int, nms_threshold: float, background_label: int, normalized: bool, nms_eta: float, return_index: bool, is_lod: bool) -> int:
    """Paddle's operator: in each image, suppress within each class, and keep the `keep_top_k` best of what is left.

    `bboxes` is [n, b, 4] and `scores` [n, class_num, b]. With `is_lod` they are [boxes, class_num, 4] and
    [boxes, class_num], and image i has `rois_num[i]` of those boxes. `out` gets a class, a score and a box for each
    detection, `out_index` its place if `return_index`, and `batch_starts` the n + 1 offsets of the images' detections."""

@typed_as_operator
def nan_to_num(ctx: Context | None, x: Pointer, y: Pointer, len: int, nan: float, pos_inf: float, neg_inf: float) -> int:
    """Replace NaN and each infinity with its value."""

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
def normal(ctx: Context | None, y: Pointer, mean: float, std: float, len: int, seed: float) -> int:
    """Values from a normal distribution."""

@typed_as_operator
def not_equal(ctx: Context | None, x: Pointer, y: Pointer, z: Pointer, len: int) -> int:
    """`x != y`"""

@typed_as_operator
def one_hot(ctx: Context | None, x: Pointer, y: Pointer, len: int, depth: int, on_value: float = 1.0, off_value: float = 0.0) -> int:
    """A row of `depth` for each class in `x`, with `on_value` at that class and `off_value` elsewhere."""

@typed_as_operator
def pad(ctx: Context | None, x: Pointer, y: Pointer, xshape: Sequence[int], pad_left: Sequence[int], pad_right: Sequence[int], value: float = 0) -> int:
    """Put that many of `value` before and after `x` on each axis. A negative pad crops."""

@typed_as_operator
def pad2d(ctx: Context | None, x: Pointer, y: Pointer, n: int, c: int, h: int, w: int, pad: Sequence[int], mode: str, value: float = 0, is_nchw: bool = True) -> int:
    """`pad` is top, bottom, left, right. `mode` is "constant", "edge" or "reflect", which does not repeat the edge."""

@typed_as_operator
def paddle_embedding(ctx: Context | None, table: Pointer, ids: Pointer, y: Pointer, xm: int, n: int, ym: int, padding_idx: int, start_index: float | None = None) -> int:
    """The same as `embedding`."""

@typed_as_operator
def paddle_gather(ctx: Context | None, x: Pointer, index: Pointer, y: Pointer, xshape: Sequence[int], index_len: int, axis: int) -> int:
    """The same as `gather`."""

@typed_as_operator
def pixel_shuffle(ctx: Context | None, x: Pointer, y: Pointer, n: int, c: int, h: int, w: int, r: int, is_nchw: bool) -> int:
    """Each r x r consecutive channels of a pixel become a square of pixels, so `y` is [n, c / r^2, h r, w r]."""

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
def pow_grad(ctx: Context | None, x: Pointer, dy: Pointer, dx: Pointer, len: int, exponent: float) -> int:
    """The gradient of x^exponent."""

class _prelu:
    """`leaky_relu` on [outer, channels, inner], with a slope for each channel."""
    @overload
    def __call__(self, ctx: Context | None, x: Pointer, slope: Pointer, y: Pointer, outer: int, channels: int, inner: int) -> int: ...
    @overload
    def __call__(self, ctx: Context | None, x: Pointer, slope: Pointer, y: Pointer, xshape: Sequence[int], slope_shape: Sequence[int], x_max: Pointer = None, y_max: Pointer = None) -> int: ...
    def __getitem__(self, types: object) -> Self: ...

prelu: _prelu

class _qk_attention:
    """The first half of `qkv_attention`: its weights, as [batch, heads, most queries, most keys] padded with 0."""
    @overload
    def __call__(self, ctx: Context | None, q: Pointer, k: Pointer, qk: Pointer, max_q: Pointer, max_k: Pointer, max_qk: Pointer, param: QKVAttnParam, mask: Pointer = None) -> int: ...
    @overload
    def __call__(self, ctx: Context | None, q: Pointer, k: Pointer, qk: Pointer, max_q: Pointer, max_k: Pointer, max_qk: Pointer, param: DifSeqAttnParam, mask: Pointer = None) -> int: ...
    def __getitem__(self, types: object) -> Self: ...

qk_attention: _qk_attention

class _qk_v_attention:
    """The second half of `qkv_attention`: the weights times `v`. `gate`, `shift` and `smooth` must be null."""
    @overload
    def __call__(self, ctx: Context | None, qk: Pointer, v: Pointer, qkv: Pointer, max_qk: Pointer, max_v: Pointer, max_qkv: Pointer, param: QKVAttnParam, gate: Pointer = None, shift: Pointer = None, smooth: Pointer = None) -> int: ...
    @overload
    def __call__(self, ctx: Context | None, qk: Pointer, v: Pointer, qkv: Pointer, max_qk: Pointer, max_v: Pointer, max_qkv: Pointer, param: DifSeqAttnParam, gate: Pointer = None, shift: Pointer = None, smooth: Pointer = None) -> int: ...
    def __getitem__(self, types: object) -> Self: ...

qk_v_attention: _qk_v_attention

class _qkv_attention:
    """softmax(alpha q kT + mask) v for each head of each sequence, with `alpha` 1 / sqrt(head_dim) if it is 0.

    `zshape`, the mask's shape, broadcasts to [batch, heads, queries, keys]. With `do_fc_qkv_fusion`, the inputs
    point into rows that hold all three. With a `qkv_shape` of 2 and no `lod`, they are [batch, heads, length, dim].
    `triangle_mask_autogen` hides later keys. The last three pointers must be null."""
    @overload
    def __call__(self, ctx: Context | None, q: Pointer, k: Pointer, v: Pointer, qkv: Pointer, max_q: Pointer, max_k: Pointer, max_v: Pointer, max_qkv: Pointer, param: QKVAttnParam, mask: Pointer = None, max_qk: Pointer = None, v_padding: Pointer = None, gate: Pointer = None) -> int: ...
    @overload
    def __call__(self, ctx: Context | None, q: Pointer, k: Pointer, v: Pointer, qkv: Pointer, max_q: Pointer, max_k: Pointer, max_v: Pointer, max_qkv: Pointer, param: DifSeqAttnParam, mask: Pointer = None, max_qk: Pointer = None, v_padding: Pointer = None, gate: Pointer = None) -> int: ...
    def __getitem__(self, types: object) -> Self: ...

qkv_attention: _qkv_attention

@typed_as_operator
def quantization(ctx: Context | None, x: Pointer, y: Pointer, len: int, maxptr: Pointer) -> int:
    """Scale `x` so that the max becomes the limit of `TY`, clamp it, and round it to nearest even."""

@typed_as_operator
def quick_gelu(ctx: Context | None, x: Pointer, y: Pointer, len: int, x_max: Pointer = None, y_max: Pointer = None) -> int:
    """x sigmoid(1.702 x)"""

@typed_as_operator
def random(ctx: Context | None, y: Pointer, len: int, min: float, max: float, seed: float) -> int:
    """Uniform values from `min` up to `max`, which is left out."""

@typed_as_operator
def range(ctx: Context | None, y: Pointer, begin: float, step: float, len: int) -> int:
    """y[i] = begin + i step, so rounding errors do not build up. Integers wrap."""

@typed_as_operator
def reciprocal(ctx: Context | None, x: Pointer, y: Pointer, len: int) -> int:
    """1 / x"""

@typed_as_operator
def reciprocal_grad(ctx: Context | None, x: Pointer, y: Pointer, dy: Pointer, dx: Pointer, len: int) -> int:
    """-dy y^2. `x` may be null."""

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
def reflection_pad2d(ctx: Context | None, x: Pointer, y: Pointer, n: int, c: int, h: int, w: int, pad: Sequence[int], is_nchw: bool) -> int:
    """`pad2d` in the mode "reflect"."""

@typed_as_operator
def reflection_pad3d(ctx: Context | None, x: Pointer, y: Pointer, n: int, c: int, d: int, h: int, w: int, pad: Sequence[int], is_ncdhw: bool) -> int:
    """As `constant_pad3d`, with the volume's reflections, which do not repeat its faces."""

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
def remainder(ctx: Context | None, x: Pointer, y: Pointer, z: Pointer, len: int) -> int:
    """The same as `broadcast_mod`: the remainder that has the sign of y."""

@typed_as_operator
def remove_small_boxes(ctx: Context | None, boxes: Pointer, im_info: Pointer, index: Pointer, n_keep: Pointer, n_boxes: int, min_size: float, is_scale: bool = True, pixel_offset: bool = True) -> int:
    """The positions, and the count, of the boxes that are at least `min_size` each way.

    With `pixel_offset`, a box's centre must also be within the height and width that `im_info` starts with, and
    `is_scale` divides its size by the scale that follows them."""

@typed_as_operator
def replication_pad3d(ctx: Context | None, x: Pointer, y: Pointer, n: int, c: int, d: int, h: int, w: int, pad: Sequence[int], is_ncdhw: bool) -> int:
    """As `constant_pad3d`, with copies of the volume's faces."""

@typed_as_operator
def resnet50(ctx: Context | None, x: Pointer, weights: Sequence[Pointer], y: Pointer, n: int, c: int, h: int, w: int, x_maxes: Sequence[Pointer], weight_maxes: Sequence[Pointer], y_maxes: Sequence[Pointer], biases: Sequence[Pointer], branch_maxes: Sequence[Pointer], is_nchw: bool) -> int:
    """The whole network in one call."""

@typed_as_operator
def rms_layer_norm(ctx: Context | None, x: Pointer, y: Pointer, m: int, n: int, eps: float, scale: Pointer, bias: Pointer, var: Pointer, is_rstd: bool = False) -> int:
    """Divide each of `m` rows by sqrt(its mean square + eps), then scale and shift each of the `n` columns.

    `var` takes a row's mean square or, with `is_rstd`, the inverse of that root."""

@typed_as_operator
def rms_layer_norm_grad(ctx: Context | None, x: Pointer, dy: Pointer, dx: Pointer, m: int, n: int, eps: float, scale: Pointer, var: Pointer, dscale: Pointer, dbias: Pointer, is_rstd: bool = False) -> int:
    """The gradients of `rms_layer_norm`, from the statistic that it saved with the same `is_rstd`."""

@typed_as_operator
def roi_align(ctx: Context | None, x: Pointer, y: Pointer, rois: Pointer, lod: Pointer, xn: int, c: int, xh: int, xw: int, yn: int, yh: int, yw: int, spatial_scale: float, sampling_ratio: int, is_nchw: bool, mode: int = 0, has_theta: bool = False) -> int:
    """Cut each of `yn` boxes into yh x yw bins, and average bilinear samples of `x` in each bin.

    Image i has the boxes from `lod[i]` to `lod[i + 1]`. A bin has `sampling_ratio` samples a side, or about one a pixel
    if that is not positive. `mode` 1 moves the boxes back by half a pixel, and 0 makes each at least a pixel wide."""

@typed_as_operator
def roll(ctx: Context | None, x: Pointer, y: Pointer, xshape: Sequence[int], shifts: Sequence[int], axis: Sequence[int]) -> int:
    """Move the elements `shifts` places on along these axes. What falls off the end comes back at the start."""

class _rope:
    """x cos + (-second half, first half) sin for each head, with a row of `cos` and `sin` for each position.

    With `trans` the data is [batch, heads, length, dim]. Otherwise a row holds a token's heads, and rows are `offset`
    apart. The sequences of `lod` may differ in length only with `is_vsl`, and then `trans` must be false."""
    @overload
    def __call__(self, ctx: Context | None, x: Pointer, y: Pointer, cos: Pointer, sin: Pointer, batch: int, head_num: int, head_dim: int, offset: int, lod: Sequence[int], max_pos_len: int = 512, is_vsl: bool = False, trans: bool = True) -> int: ...
    @overload
    def __call__(self, ctx: Context | None, x: Pointer, y: Pointer, cos: Pointer, sin: Pointer, batch: int, head_num: int, head_dim: int, offset: int, lod: VectorParam | HostPointer, max_pos_len: int = 512, is_vsl: bool = False, trans: bool = True) -> int: ...
    def __getitem__(self, types: object) -> Self: ...

rope: _rope

@typed_as_operator
def round(ctx: Context | None, x: Pointer, y: Pointer, len: int, decimals: int) -> int:
    """Round to that many decimal places, which may be negative. A tie goes to the even neighbour."""

@typed_as_operator
def rsqrt(ctx: Context | None, x: Pointer, y: Pointer, len: int) -> int:
    """1 / sqrt(x)"""

@typed_as_operator
def rsqrt_grad(ctx: Context | None, x: Pointer, y: Pointer, dy: Pointer, dx: Pointer, len: int) -> int:
    """-dy y^3 / 2. `x` may be null."""

@typed_as_operator
def scale(ctx: Context | None, x: Pointer, y: Pointer, len: int, bias_after_scale: bool, scale: float, bias: float) -> int:
    """x scale + bias, or (x + bias) scale. Integers are scaled in float64, and converted back as by `cast`."""

@typed_as_operator
def scatter(ctx: Context | None, updates: Pointer, y: Pointer, index: VectorParam | HostPointer, rows: int, row_len: int, overwrite: bool) -> int:
    """Row `index[i]` of `y` becomes row `i` of `updates`, and the other rows are not touched.

    A row that is named twice gets the sum of its updates or, with `overwrite`, the last."""

@typed_as_operator
def scatter_element(ctx: Context | None, x: Pointer, updates: Pointer, index: Pointer, y: Pointer, xshape: Sequence[int], updshape: Sequence[int], idxshape: Sequence[int], axis: int, reduction: int = 0) -> int:
    """`y` is `x` with each update put where `index` says along `axis`. Updates beyond `idxshape` are left out.

    `reduction` is 0 to assign, 1 to add, 2 to multiply, 4 for the max and 5 for the min. 3 is not implemented."""

@typed_as_operator
def scatter_nd(ctx: Context | None, x: Pointer, updates: Pointer, y: Pointer, index: VectorParam | HostPointer, xshape: VectorParam | HostPointer, index_shape: Sequence[int], is_overwrite: bool) -> int:
    """`index_put`, whose index may be on the host, the device or both. With a null `x` it updates `y` as it is.

    Without `is_overwrite`, updates are added to `y` if `x` is null. Otherwise their sum replaces what `x` has there."""

@typed_as_operator
def search_varconv(ctx: Context | None, batch: int, c: int, f: int, kernel_h: int, kernel_w: int, stride_h: int, stride_w: int, x: Pointer, w: Pointer, x_lod: VectorParam | HostPointer, y_lod: VectorParam | HostPointer, y: Pointer, w_max: float, act: Activation_t | int) -> int:
    """A convolution of images of differing sizes."""

@typed_as_operator
def select(ctx: Context | None, cond: Pointer, x: Pointer, y: Pointer, z: Pointer, cond_shape: Sequence[int], xshape: Sequence[int]) -> int:
    """`z` is `x` where `cond` holds and `y` elsewhere. All three have `xshape`, to which `cond` is broadcast."""

@typed_as_operator
def selu(ctx: Context | None, x: Pointer, y: Pointer, len: int, scale: float = 1.050701, alpha: float = 1.6732632, x_max: Pointer = None, y_max: Pointer = None) -> int:
    """scale elu(x)"""

@typed_as_operator
def selu_grad(ctx: Context | None, x: Pointer, dy: Pointer, dx: Pointer, len: int, scale: float, alpha: float) -> int:
    """The gradient of `selu`."""

@typed_as_operator
def sequence_concat(ctx: Context | None, xs: Sequence[Pointer], lengths: Sequence[Sequence[int]], y: Pointer, dim: int) -> int:
    """Sequence i of `y` is sequence i of each input in turn. `lengths` has each input's. An empty one may be null."""

@typed_as_operator
def sequence_expand(ctx: Context | None, x: Pointer, y: Pointer, x_lod: VectorParam | HostPointer, y_lod: VectorParam | HostPointer, ref_lod: VectorParam | HostPointer, dim: int) -> int:
    """Repeat each sequence as often as its match in `ref_lod` is long. `y_lod` says where each one's copies start."""

@typed_as_operator
def sequence_first_pool(ctx: Context | None, x: Pointer, y: Pointer, lod: VectorParam | HostPointer, batch: int, dim: int, pad_value: float) -> int:
    """Each sequence's first row."""

@typed_as_operator
def sequence_last_pool(ctx: Context | None, x: Pointer, y: Pointer, lod: VectorParam | HostPointer, batch: int, dim: int, pad_value: float) -> int:
    """Each sequence's last row."""

@typed_as_operator
def sequence_mask(ctx: Context | None, lengths: Pointer, y: Pointer, batch: int, seqlen: int) -> int:
    """Row i of `y` is 1 in its first `lengths[i]` columns, and 0 in the rest."""

@typed_as_operator
def sequence_max_pool(ctx: Context | None, x: Pointer, y: Pointer, lod: VectorParam | HostPointer, batch: int, dim: int, pad_value: float, max_index: Pointer) -> int:
    """Each column's largest value in each sequence. `max_index` gets the first row of `x` that holds it, or -1."""

class _sequence_pad:
    """Fill each sequence up to `seqlen` rows with `pad_value`. One may be empty, whatever `seq_allow_zero` is."""
    @overload
    def __call__(self, ctx: Context | None, x: Pointer, y: Pointer, lod: VectorParam | HostPointer, batch: int, seqlen: int, dim: int, pad_value: float, seq_allow_zero: bool = False) -> int: ...
    @overload
    def __call__(self, ctx: Context | None, x: Pointer, lod: Pointer, y: Pointer, batch: int, seqlen: int, dim: int, pad_value: float) -> int: ...
    def __getitem__(self, types: object) -> Self: ...

sequence_pad: _sequence_pad

@typed_as_operator
def sequence_reverse(ctx: Context | None, x: Pointer, y: Pointer, lod: VectorParam | HostPointer, dim: int) -> int:
    """Reverse the rows of each sequence."""

@typed_as_operator
def sequence_softmax(ctx: Context | None, x: Pointer, y: Pointer, xshape: Sequence[int], axis: int, lod: VectorParam | HostPointer) -> int:
    """A softmax for each of the pieces into which `lod` cuts `axis`. What lies beyond them is not touched."""

@typed_as_operator
def sequence_sum_pool(ctx: Context | None, x: Pointer, y: Pointer, lod: VectorParam | HostPointer, batch: int, dim: int, pad_value: float) -> int:
    """The sum of each sequence's rows."""

@typed_as_operator
def sequence_topk_avg_pooling(ctx: Context | None, x: Pointer, y: Pointer, y_pos: Pointer, channels: int, row_lod: VectorParam | HostPointer, col_lod: VectorParam | HostPointer, topks: VectorParam | HostPointer) -> int:
    """For each k of `topks`, the sum of each row's k largest values, over k. `y_pos` is not written.

    `x` holds a [channels, rows, columns] for each sequence, and `y` is [all rows, channels, len(topks)]."""

@typed_as_operator
def sequence_unpad(ctx: Context | None, x: Pointer, y: Pointer, lod: VectorParam | HostPointer, seqlen: int, dim: int, seq_allow_zero: bool = False) -> int:
    """Put the sequences of `x`, each padded to `seqlen` rows, end to end. It undoes `sequence_pad`."""

@typed_as_operator
def set_value(ctx: Context | None, x: Pointer, value: Pointer, y: Pointer, xshape: Sequence[int], value_shape: Sequence[int], starts: Sequence[int], ends: Sequence[int], steps: Sequence[int], axes: Sequence[int], decrease_axes: Sequence[int] = (), none_axes: Sequence[int] = ()) -> int:
    """`y` is `x` with `value` broadcast to a slice of it. If `y` is `x`, only that slice is touched.

    Along each of `axes` the bounds are those of a Python slice. `value` sees the slice without its `decrease_axes`,
    and with an axis of one element before each of `none_axes`. A flat `value` may also list the slice's elements."""

@typed_as_operator
def sgd(ctx: Context | None, grad: Pointer, param: Pointer, lr: Pointer, param_out: Pointer, len: int) -> int:
    """param - lr grad"""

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
def sin_grad(ctx: Context | None, x: Pointer, dy: Pointer, dx: Pointer, len: int) -> int:
    """The gradient of `sin`. It takes no `y`."""

@typed_as_operator
def sinh(ctx: Context | None, x: Pointer, y: Pointer, len: int) -> int:
    """The hyperbolic sine."""

@typed_as_operator
def slice(ctx: Context | None, x: Pointer, y: Pointer, xshape: Sequence[int], starts: Sequence[int], ends: Sequence[int]) -> int:
    """Copy from `starts` up to `ends` on every axis. An end past the axis is cut back; a negative bound is refused."""

@typed_as_operator
def soft_cross_entropy(ctx: Context | None, prob: Pointer, label: Pointer, loss: Pointer, m: int, n: int) -> int:
    """-sum(label log(prob)) for each row."""

@typed_as_operator
def soft_softmax_with_cross_entropy(ctx: Context | None, x: Pointer, label: Pointer, softmax: Pointer, loss: Pointer, m: int, n: int) -> int:
    """The softmax of each row of logits, and its `soft_cross_entropy`. `softmax` may be `x`."""

@typed_as_operator
def soft_softmax_with_cross_entropy_grad(ctx: Context | None, dloss: Pointer, label: Pointer, softmax: Pointer, dx: Pointer, use_softmax: bool, m: int, n: int) -> int:
    """The logits' gradient, dloss (softmax - label). Without `use_softmax` it is that of `soft_cross_entropy`."""

@typed_as_operator
def softmax(ctx: Context | None, x: Pointer, y: Pointer, xshape: Sequence[int], axis: int) -> int:
    """exp(x) over its sum along `axis`. A line that holds +inf, or nothing but -inf, becomes NaN."""

@typed_as_operator
def softmax_grad(ctx: Context | None, y: Pointer, dy: Pointer, dx: Pointer, xshape: Sequence[int], axis: int, input_scale: float = 1.0) -> int:
    """The gradient of `softmax`, from its **output** `y`. An `input_scale` other than 1 is not implemented."""

@typed_as_operator
def softplus(ctx: Context | None, x: Pointer, y: Pointer, len: int, beta: float = 1.0, threshold: float = 20.0, x_max: Pointer = None, y_max: Pointer = None) -> int:
    """log(1 + exp(beta x)) / beta, or x where beta x is above `threshold`."""

@typed_as_operator
def softplus_grad(ctx: Context | None, x: Pointer, y: Pointer, dy: Pointer, dx: Pointer, len: int, beta: float = 1.0, threshold: float = 20.0) -> int:
    """The gradient of `softplus`. `y` may be null."""

@typed_as_operator
def softsign(ctx: Context | None, x: Pointer, y: Pointer, len: int, x_max: Pointer = None, y_max: Pointer = None) -> int:
    """x / (1 + |x|)"""

@typed_as_operator
def softsign_grad(ctx: Context | None, x: Pointer, y: Pointer, dy: Pointer, dx: Pointer, len: int) -> int:
    """dy / (1 + |x|)^2. `y` may be null."""

@typed_as_operator
def sorted_nms(ctx: Context | None, boxes: Pointer, index: Pointer, n_keep: HostPointer, n_boxes: int, iou_thres: float, pixel_offset: bool = True) -> int:
    """Of boxes in order of merit, keep each whose intersection over union with none kept before exceeds `iou_thres`."""

@typed_as_operator
def sorted_softmax_topk(ctx: Context | None, x: Pointer, y: Pointer, index: Pointer, xshape: Sequence[int], axis: int, k: int) -> int:
    """The `k` largest values of `softmax` along `axis`, best first, and their positions."""

@typed_as_operator
def sorted_topk(ctx: Context | None, x: Pointer, y: Pointer, index: Pointer, m: int, n: int, k: int, largest: bool = True, precision: bool = False) -> int:
    """The `k` largest or smallest values of each of `m` rows, best first, and their positions.

    Equal values keep their order, and a NaN counts as the largest. `precision` is not implemented."""

@typed_as_operator
def sparse_sgd(ctx: Context | None, grad: Pointer, param: Pointer, lr: Pointer, rows: VectorParam | HostPointer, param_out: Pointer, row_len: int, row_count: int) -> int:
    """`sgd` on row `rows[i]` with row `i` of `grad`. A row named twice takes both steps. No other is touched."""

@typed_as_operator
def split(ctx: Context | None, x: Pointer, ys: Sequence[Pointer], xshape: Sequence[int], sizes: Sequence[int], axis: int) -> int:
    """Cut `x` along `axis` into pieces of these sizes, which add up to that axis.

    A piece whose pointer is null is skipped, and only such a one may be empty."""

@typed_as_operator
def sqrt(ctx: Context | None, x: Pointer, y: Pointer, len: int) -> int:
    """The square root."""

@typed_as_operator
def sqrt_grad(ctx: Context | None, x: Pointer, y: Pointer, dy: Pointer, dx: Pointer, len: int) -> int:
    """dy / (2 y). `x` may be null."""

@typed_as_operator
def square(ctx: Context | None, x: Pointer, y: Pointer, len: int) -> int:
    """x^2. Integers wrap."""

@typed_as_operator
def square_grad(ctx: Context | None, x: Pointer, y: Pointer, dy: Pointer, dx: Pointer, len: int) -> int:
    """2 x dy. `y` may be null."""

@typed_as_operator
def square_reduce_sum(ctx: Context | None, x: Pointer, y: Pointer, len: int, is_sqrt: bool = False) -> int:
    """One value: the sum of the squares, or with `is_sqrt` its root."""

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
def sum(ctx: Context | None, x_list: Sequence[Pointer], y: Pointer, len: int) -> int:
    """Add up the arrays, from the left. `y` may be any of them."""

@typed_as_operator
def swish(ctx: Context | None, x: Pointer, y: Pointer, len: int, x_max: Pointer = None, y_max: Pointer = None) -> int:
    """x sigmoid(x)"""

@typed_as_operator
def swish_grad(ctx: Context | None, x: Pointer, dy: Pointer, dx: Pointer, len: int) -> int:
    """The gradient of `swish`. It takes no `y`."""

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
def transformer_encoder(ctx: Context | None, x: Pointer, weights: Sequence[Pointer], y: Pointer, input_maxes: Sequence[Pointer], weight_maxes: Sequence[Pointer], biases: Sequence[Pointer], norm_scales: Sequence[Pointer], norm_biases: Sequence[Pointer], param: QKVAttnParam, mask: Pointer = None) -> int:
    """BERT's layers: self-attention and then two dense layers, each half with a residual sum and a layer norm.

    A layer has two norms and six weights, stored [outputs, inputs]: queries, keys and values in one, two that are
    unused, and then the projection and the dense layers. `y` has the rows of `x`, padded to `pad_seqlen` if that and
    `lod` are given, or with a `last_slice_seq` of 0 only each sequence's first. `relative_type` 1 applies `rope`.
    Each of `weight_maxes` is a max pointer, or with `is_perchannel` holds a max for each of its weight's outputs."""

@typed_as_operator
def transpose(ctx: Context | None, x: Pointer, y: Pointer, xshape: Sequence[int], permute: Sequence[int]) -> int:
    """Axis `i` of `y` is axis `permute[i]` of `x`. It does not work in place."""

@typed_as_operator
def tril(ctx: Context | None, x: Pointer, y: Pointer, xshape: Sequence[int], diagonal: int) -> int:
    """In the last two axes, keep the elements whose column - row is at most `diagonal`. The rest become 0."""

@typed_as_operator
def triu(ctx: Context | None, x: Pointer, y: Pointer, xshape: Sequence[int], diagonal: int) -> int:
    """In the last two axes, keep the elements whose column - row is at least `diagonal`. The rest become 0."""

@typed_as_operator
def unbind(ctx: Context | None, x: Pointer, ys: Sequence[Pointer], xshape: Sequence[int], axis: int = 0) -> int:
    """Each position along `axis` goes to an output of its own."""

class _where:
    """The same as `select`."""
    @overload
    def __call__(self, ctx: Context | None, cond: Pointer, x: Pointer, y: Pointer, z: Pointer, cond_shape: Sequence[int], xshape: Sequence[int]) -> int: ...
    @overload
    def __call__(self, ctx: Context | None, x: Pointer, y: Pointer, xshape: Sequence[int], nonzero_count: int, workspace: Pointer = None) -> int: ...
    def __getitem__(self, types: object) -> Self: ...

where: _where

@typed_as_operator
def yolo_box(ctx: Context | None, x: Pointer, img_size: Pointer, boxes: Pointer, scores: Pointer, n: int, h: int, w: int, anchors: Sequence[int], anchor_num: int, class_num: int, conf_thresh: float, downsample_ratio: int, scale: float = 1.0, bias: float = 0.0, score_transpose: bool = False, iou_aware: bool = False, iou_aware_factor: float = 0.5) -> int:
    """Decode a YOLOv3 head, [n, anchor_num, 5 + class_num, h, w], into clipped boxes and their class scores.

    `img_size` has each image's height and width, and `anchors` each anchor's width and height. A confidence below
    `conf_thresh` gives zeros. With `iou_aware`, each image starts with one more channel for each anchor."""
