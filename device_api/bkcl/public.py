"""The library's public names, which `xpusim.bkcl` offers."""

from xpusim.device_api.bkcl.collectives import (
    bkcl_all_gather,
    bkcl_all_reduce,
    bkcl_all_to_all,
    bkcl_all_to_all_v,
    bkcl_barrier,
    bkcl_broadcast,
    bkcl_recv,
    bkcl_reduce,
    bkcl_reduce_scatter,
    bkcl_send,
)
from xpusim.device_api.bkcl.constants import BKCL_UNIQUE_ID_BYTES, BKCLDataType, BKCLOp, BKCLResult_t, BKCLUniqueId
from xpusim.device_api.bkcl.setup import (
    bkcl_comm_abort,
    bkcl_comm_count,
    bkcl_comm_init_all,
    bkcl_comm_user_rank,
    bkcl_destroy_context,
    bkcl_get_unique_id,
    bkcl_group_end,
    bkcl_group_start,
    bkcl_init_rank,
    init_rank_alone,
)

_MEMBERS = {member.name: member for kind in (BKCLResult_t, BKCLDataType, BKCLOp) for member in kind}
globals().update(_MEMBERS)

__all__ = [
    "BKCL_UNIQUE_ID_BYTES",
    "BKCLDataType",
    "BKCLOp",
    "BKCLResult_t",
    "BKCLUniqueId",
    "bkcl_all_gather",
    "bkcl_all_reduce",
    "bkcl_all_to_all",
    "bkcl_all_to_all_v",
    "bkcl_barrier",
    "bkcl_broadcast",
    "bkcl_comm_abort",
    "bkcl_comm_count",
    "bkcl_comm_init_all",
    "bkcl_comm_user_rank",
    "bkcl_destroy_context",
    "bkcl_get_unique_id",
    "bkcl_group_end",
    "bkcl_group_start",
    "bkcl_init_rank",
    "bkcl_recv",
    "bkcl_reduce",
    "bkcl_reduce_scatter",
    "bkcl_send",
    "init_rank_alone",
]
__all__ += _MEMBERS
