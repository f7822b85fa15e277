"""The runtime's and BKCL's functions as C declares them. A writable pointer to a type is an out-parameter."""

import re
from typing import NamedTuple


class CParameter(NamedTuple):
    type: str
    name: str
    default: str

    @property
    def is_output(self) -> bool:
        return self.type.endswith("*") and self.type != "void*" and not self.type.startswith("const ")


def _parsed(prototypes: str) -> dict[str, list[CParameter]]:
    return {
        name: [CParameter(*fields) for fields in re.findall(r"\s*([\w *]+?) (\w+)(?: = (\w+))?(?:,|$)", parameters)]
        for name, parameters in re.findall(r"(\w+)\(([^)]*)\)", prototypes)
    }


RUNTIME = _parsed("""
    xpu_set_device(int devid)
    xpu_current_device(int* devid)
    xpu_device_count(int* count)
    xpu_device_list(int* devids)
    xpu_device_get_attr(uint64_t* value, XPUDeviceAttr attr, int devid)
    xpu_get_driver_version(uint32_t* major, uint32_t* minor)
    xpu_get_runtime_version(uint32_t* major, uint32_t* minor)
    xpu_malloc(void** ptr, uint64_t size, XPUMemoryKind kind = XPU_MEM_MAIN)
    xpu_free(void* ptr)
    xpu_memcpy(void* dst, const void* src, uint64_t size, XPUMemcpyKind kind)
    xpu_memcpy_async(void* dst, const void* src, uint64_t size, XPUMemcpyKind kind, XPUStream stream = NULL)
    xpu_memcpy_peer(int dst_dev, void* dst, int src_dev, const void* src, uint64_t size)
    xpu_host_alloc(void** ptr, uint64_t size, unsigned flags = 0)
    xpu_host_free(void* ptr)
    xpu_host_register(void* ptr, uint64_t size, unsigned flags = 0)
    xpu_host_unregister(void* ptr)
    xpu_wait(XPUStream stream = NULL)
    xpu_stream_create(XPUStream* stream)
    xpu_stream_destroy(XPUStream stream)
    xpu_stream_wait_event(XPUStream stream, XPUEvent event)
    xpu_event_create(XPUEvent* event)
    xpu_event_record(XPUEvent event, XPUStream stream = NULL)
    xpu_event_wait(XPUEvent event)
    xpu_event_destroy(XPUEvent event)
    xpu_last_kernel_exec_time(uint64_t* ns)
    xpu_profiler_start()
    xpu_profiler_stop()
""")
RUNTIME_EX = _parsed("""
    xpu_malloc_ex(void** ptr, uint64_t size, int kind)
    xpu_memcpy_ex(void* dst, const void* src, uint64_t size, XPUMemcpyKind kind, uint64_t* cycles)
""")
EXTENSIONS = _parsed("""
    xpusim_span_begin(const char* name)
    xpusim_span_end()
    xpusim_mark_block(void* ptr, uint64_t size)
    xpusim_release_block(void* ptr)
    xpusim_clear_blocks(void* ptr)
""")
"""What only xpusim has."""
FUNCTIONS = RUNTIME | RUNTIME_EX | EXTENSIONS

BKCL = _parsed("""
    bkcl_get_unique_id(BKCLUniqueId* id)
    bkcl_init_rank(BKCLContext_t* comm, int rank, int nranks, const BKCLUniqueId* id)
    bkcl_comm_init_all(BKCLContext_t* comms, int count, const int* devices = NULL)
    bkcl_destroy_context(BKCLContext_t comm)
    bkcl_comm_abort(BKCLContext_t comm)
    bkcl_comm_count(BKCLContext_t comm, int* count)
    bkcl_comm_user_rank(BKCLContext_t comm, int* rank)
    bkcl_all_reduce(BKCLContext_t comm, const void* sendbuf, void* recvbuf, size_t count, BKCLDataType type, BKCLOp op,
        XPUStream stream = NULL)
    bkcl_reduce(BKCLContext_t comm, const void* sendbuf, void* recvbuf, size_t count, BKCLDataType type, BKCLOp op,
        int root, XPUStream stream = NULL)
    bkcl_reduce_scatter(BKCLContext_t comm, const void* sendbuf, void* recvbuf, size_t count, BKCLDataType type,
        BKCLOp op, XPUStream stream = NULL)
    bkcl_broadcast(BKCLContext_t comm, const void* sendbuf, void* recvbuf, size_t count, BKCLDataType type, int root,
        XPUStream stream = NULL)
    bkcl_all_gather(BKCLContext_t comm, const void* sendbuf, size_t count, void* recvbuf, BKCLDataType type,
        XPUStream stream = NULL)
    bkcl_all_to_all(BKCLContext_t comm, const void* sendbuf, size_t count, void* recvbuf, BKCLDataType type,
        XPUStream stream = NULL)
    bkcl_all_to_all_v(BKCLContext_t comm,
        const void* sendbuf, const size_t* send_counts, const size_t* send_offsets, BKCLDataType send_type,
        void* recvbuf, const size_t* recv_counts, const size_t* recv_offsets, BKCLDataType recv_type,
        XPUStream stream = NULL)
    bkcl_send(BKCLContext_t comm, const void* sendbuf, size_t count, int peer, BKCLDataType type,
        XPUStream stream = NULL)
    bkcl_recv(BKCLContext_t comm, void* recvbuf, size_t count, int peer, BKCLDataType type, XPUStream stream = NULL)
    bkcl_group_start()
    bkcl_group_end()
    bkcl_barrier(BKCLContext_t comm)
""")

EXPORTED = {
    "fc_int8": "_ZN5baidu3xpu3api7fc_int8EPNS1_7ContextEbbiiiPKafS5_fPaf",
    "fc_int16": "_ZN5baidu3xpu3api8fc_int16EPNS1_7ContextEbbiiiPKsfS5_fPsfNS1_12Activation_tE",
    "fc_int16/float": "_ZN5baidu3xpu3api8fc_int16EPNS1_7ContextEbbiiifPKfS5_fPfS5_NS1_12Activation_tE",
    "fc_int16/half": "_ZN5baidu3xpu3api8fc_int16EPNS1_7ContextEbbiiifPK7float16PKsffPS4_PKfNS1_12Activation_tE",
}
"""The operators that C++ programs declare themselves, by key, and their symbols. The headers leave them out."""

KEPT_CONTEXTS = 1024
"""How many destroyed contexts are kept, here and in the header, so that using one is a finding and no crash."""

CPP_TYPES = {
    "float32": "float",
    "float64": "double",
    "float16": "::float16",
    "bfloat16": "::bfloat16",
    "tfloat32": "::tfloat32",
    "int_with_ll_t": "::int_with_ll_t",
    "bool": "bool",
    "int8": "int8_t",
    "int16": "int16_t",
    "int32": "int32_t",
    "int64": "int64_t",
    "uint8": "uint8_t",
    "uint16": "uint16_t",
    "uint32": "uint32_t",
    "uint64": "uint64_t",
    "void": "void",
}
"""A type crosses the boundary as its position here. Compiled programs hold those numbers, so only ever append."""
