"""Choosing a device and asking about it."""

from xpusim.device.calls import Call, current_device, failure, require
from xpusim.device.current import current_state
from xpusim.device.settings import MAX_DEVICE_NUM
from xpusim.device_api.arguments import as_integer
from xpusim.device_api.runtime.constants import DeviceModel, XPUDeviceAttr
from xpusim.device_api.runtime.entry import returns_code, returns_value
from xpusim.schema.codes import XPUError_t

_VIRTUAL_SHARES = ("VF_ONE_OF_ONE", "VF_ONE_OF_TWO", "VF_ONE_OF_THREE")


def valid_device(call: Call, name: str, value: int) -> int:
    device, count = as_integer(name, value), len(call.state.settings.visible)
    if not 0 <= device < count:
        raise failure(XPUError_t.XPUERR_INVALID_DEVICE, f"{name} is {device}, but there are {count} device(s)")
    return device


@returns_code
def xpu_set_device(call: Call, devid: int) -> None:
    """Choose this thread's current device. It also takes what `DEVICE_SIMULATOR` makes of an id."""
    simulated = as_integer("devid", devid) - MAX_DEVICE_NUM
    is_simulated = 0 <= simulated < len(call.state.settings.visible)
    call.state.thread.device = simulated if is_simulated else valid_device(call, "devid", devid)


@returns_value
def xpu_current_device(call: Call) -> int:
    """This thread's current device, which starts at 0."""
    return current_device(call)


@returns_value
def xpu_device_count(call: Call) -> int:
    """How many devices are visible."""
    return len(call.state.settings.visible)


@returns_value
def xpu_device_list(call: Call) -> list[int]:
    """The id of each device."""
    return list(range(len(call.state.settings.visible)))


@returns_value
def xpu_device_get_attr(call: Call, attr: int, devid: int) -> int:
    """One `XPUDeviceAttr` of a device."""
    device, profile = valid_device(call, "devid", devid), call.state.profile
    board, on_board = divmod(call.state.settings.visible[device], profile.api.devices_per_card)
    attributes: dict[int, int] = {
        XPUDeviceAttr.XPUATTR_PCI_ADDRESS: board + 1 << 8,
        XPUDeviceAttr.XPUATTR_DEVID: device,
        XPUDeviceAttr.XPUATTR_BOARDID: board,
        XPUDeviceAttr.XPUATTR_ONBOARDID: on_board,
        XPUDeviceAttr.XPUATTR_MODEL: profile.api.model,
        XPUDeviceAttr.XPUATTR_MEM_MAIN_CAPACITY: sum(profile.memory.regions),
        XPUDeviceAttr.XPUATTR_MEM_L3_CAPACITY: sum(profile.l3.regions),
        XPUDeviceAttr.XPUATTR_NUM_CLUSTER: profile.clusters.count,
        XPUDeviceAttr.XPUATTR_NUM_SDNN: profile.matrix.units,
        XPUDeviceAttr.XPUATTR_NUM_DMACH: profile.dma.engines,
        XPUDeviceAttr.XPUATTR_NUM_HWQ: profile.api.hardware_queues,
        # No video or image unit is emulated.
        XPUDeviceAttr.XPUATTR_NUM_ENC: 0,
        XPUDeviceAttr.XPUATTR_NUM_DEC: 0,
        XPUDeviceAttr.XPUATTR_NUM_IMGPROC: 0,
    }
    require(as_integer("attr", attr) in attributes, f"attr is {attr}, which is no XPUDeviceAttr")
    return attributes[attr]


def xpu_get_runtime_version() -> tuple[int, int, int]:
    """The code, then the major and the minor version."""
    return 0, *current_state().profile.api.runtime_version


def xpu_get_driver_version() -> tuple[int, int, int]:
    """The driver ships with the runtime, and has its version."""
    return xpu_get_runtime_version()


def DEVICE_SIMULATOR(devid: int) -> int:
    """The id that asks `xpu_set_device` for the vendor's simulator: 64 more. Here both ids name one device."""
    return as_integer("devid", devid) + MAX_DEVICE_NUM


def xpu_device_model_str(model: int) -> str:
    """The name of a `DeviceModel`, such as "R200-8F"."""
    if as_integer("model", model) not in list(DeviceModel) or model in (DeviceModel.KL2_END, DeviceModel.KL3_END):
        return "Unknown model"
    if model == DeviceModel.R200_DEBUG_BOARD:
        return DeviceModel(model).name
    card, _, function = DeviceModel(model).name.partition("_SRIOV_")
    if function in _VIRTUAL_SHARES:
        card_gigabytes = 16 if card == "R200" else 32
        function = f"VF-{card_gigabytes // (1 + _VIRTUAL_SHARES.index(function))}G"
    return "-".join(filter(None, [*card.split("_"), function]))
