"""The library's types. Their names are the vendor's; no source gives their numbers, so those are ours."""

from enum import IntEnum

BKCL_UNIQUE_ID_BYTES = 128


class BKCLResult_t(IntEnum):
    """What a BKCL function returns."""

    BKCL_SUCCESS = 0
    BKCL_INVALID_ARGUMENT = 1
    BKCL_RUNTIME_ERROR = 2
    BKCL_SYSTEM_ERROR = 3
    BKCL_INTERNAL_ERROR = 4


class BKCLDataType(IntEnum):
    """The type of a collective's elements."""

    BKCL_FLOAT = 0
    BKCL_FLOAT16 = 1
    BKCL_BFLOAT16 = 2
    BKCL_FLOAT64 = 3
    BKCL_INT32 = 4
    BKCL_INT64 = 5
    BKCL_UINT8 = 6


class BKCLOp(IntEnum):
    """How a reduction combines the ranks' elements."""

    BKCL_ADD = 0
    BKCL_PRODUCT = 1
    BKCL_MIN = 2
    BKCL_MAX = 3
    BKCL_NUM_OPS = 4


class BKCLUniqueId(bytes):
    """What the ranks of one communicator share. It is plain bytes, and any copy of them will do."""

    @property
    def id(self) -> bytes:
        return bytes(self)


DTYPE_NAMES = {
    BKCLDataType.BKCL_FLOAT: "float32",
    BKCLDataType.BKCL_FLOAT16: "float16",
    BKCLDataType.BKCL_BFLOAT16: "bfloat16",
    BKCLDataType.BKCL_FLOAT64: "float64",
    BKCLDataType.BKCL_INT32: "int32",
    BKCLDataType.BKCL_INT64: "int64",
    BKCLDataType.BKCL_UINT8: "uint8",
}
