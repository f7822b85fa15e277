import ctypes

from tests.sdk.building import build, succeed
from xpusim.device_api.native.lending import _Context

MEMBER_OF_FIELD = {
    "handle": "xpusim_handle",
    "l3_mgr": "_l3_mgr",
    "gm_mgr": "_gm_mgr",
    "device_type": "device_",
    "rest": "destroyed_",
}


def test_a_lent_context_is_laid_out_as_the_compiler_lays_out_its_own(sdk, tmp_path):
    fields = [name for name, _ in _Context._fields_ if name != "device_id"]
    numbers = [*(f"offsetof(Context, {MEMBER_OF_FIELD.get(name, name)})" for name in fields), "sizeof(Context)"]
    printing = "".join(f'printf("%zu ", {number});' for number in numbers)
    source = tmp_path / "layout.cc"
    source.write_text(
        f"#include <cstdio>\n#include <xpu/xdnn.h>\nusing baidu::xpu::api::Context;\nint main() {{ {printing} }}\n"
    )
    program = build(sdk, source, tmp_path / "layout", "-fno-access-control", "-Wno-invalid-offsetof")
    *offsets, size = map(int, succeed(program).stdout.split())
    assert offsets == [getattr(_Context, name).offset for name in fields]
    assert size <= ctypes.sizeof(_Context)
