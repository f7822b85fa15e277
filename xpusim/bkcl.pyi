# Generated from the declarations by `make generate`. Do not edit.

from xpusim.device_api.bkcl.constants import BKCLDataType as BKCLDataType
from xpusim.device_api.bkcl.constants import BKCLOp as BKCLOp
from xpusim.device_api.bkcl.constants import BKCLResult_t as BKCLResult_t
from xpusim.device_api.bkcl.constants import BKCLUniqueId as BKCLUniqueId
from xpusim.device_api.bkcl.collectives import bkcl_all_gather as bkcl_all_gather
from xpusim.device_api.bkcl.collectives import bkcl_all_reduce as bkcl_all_reduce
from xpusim.device_api.bkcl.collectives import bkcl_all_to_all as bkcl_all_to_all
from xpusim.device_api.bkcl.collectives import bkcl_all_to_all_v as bkcl_all_to_all_v
from xpusim.device_api.bkcl.collectives import bkcl_barrier as bkcl_barrier
from xpusim.device_api.bkcl.collectives import bkcl_broadcast as bkcl_broadcast
from xpusim.device_api.bkcl.setup import bkcl_comm_abort as bkcl_comm_abort
from xpusim.device_api.bkcl.setup import bkcl_comm_count as bkcl_comm_count
from xpusim.device_api.bkcl.setup import bkcl_comm_init_all as bkcl_comm_init_all
from xpusim.device_api.bkcl.setup import bkcl_comm_user_rank as bkcl_comm_user_rank
from xpusim.device_api.bkcl.setup import bkcl_destroy_context as bkcl_destroy_context
from xpusim.device_api.bkcl.setup import bkcl_get_unique_id as bkcl_get_unique_id
from xpusim.device_api.bkcl.setup import bkcl_group_end as bkcl_group_end
from xpusim.device_api.bkcl.setup import bkcl_group_start as bkcl_group_start
from xpusim.device_api.bkcl.setup import bkcl_init_rank as bkcl_init_rank
from xpusim.device_api.bkcl.collectives import bkcl_recv as bkcl_recv
from xpusim.device_api.bkcl.collectives import bkcl_reduce as bkcl_reduce
from xpusim.device_api.bkcl.collectives import bkcl_reduce_scatter as bkcl_reduce_scatter
from xpusim.device_api.bkcl.collectives import bkcl_send as bkcl_send
from xpusim.device_api.bkcl.setup import init_rank_alone as init_rank_alone

BKCL_ADD: BKCLOp
BKCL_BFLOAT16: BKCLDataType
BKCL_FLOAT: BKCLDataType
BKCL_FLOAT16: BKCLDataType
BKCL_FLOAT64: BKCLDataType
BKCL_INT32: BKCLDataType
BKCL_INT64: BKCLDataType
BKCL_INTERNAL_ERROR: BKCLResult_t
BKCL_INVALID_ARGUMENT: BKCLResult_t
BKCL_MAX: BKCLOp
BKCL_MIN: BKCLOp
BKCL_NUM_OPS: BKCLOp
BKCL_PRODUCT: BKCLOp
BKCL_RUNTIME_ERROR: BKCLResult_t
BKCL_SUCCESS: BKCLResult_t
BKCL_SYSTEM_ERROR: BKCLResult_t
BKCL_UINT8: BKCLDataType
BKCL_UNIQUE_ID_BYTES: int
