from tests.api.extents import floats, int32s, spaced_floats

NEW_ROWS, CACHE = spaced_floats(6, 10, 4), spaced_floats(2, 20, 12)

SAMPLES = {
    "plugin.add_rms_norm": (*[floats(3, 5)] * 3, 3, 5, 1e-5, floats(5)),
    "plugin.qk_rms_norm": (spaced_floats(3, 16, 12), 3, 2, 1, 4, 16, 1e-5, floats(4), floats(4)),
    "plugin.store_kv": (NEW_ROWS, NEW_ROWS, CACHE, CACHE, 2, 3, 4, 10, 30, 20),
    "plugin.swiglu": (floats(3, 10), floats(3, 5), 3, 5),
    "plugin.route_experts": (floats(3, 5), floats(3, 2), int32s(3, 2), 3, 5, 2, True),
    "plugin.grouped_fc": (
        *(floats(3, 4), floats(7, 5, 4), floats(3, 2, 5), int32s(3, 2)),
        *(3, 5, 4, 7, 2, None, 128, floats(5)),
    ),
    "plugin.sum_experts": (floats(3, 2, 5), floats(3, 2), floats(3, 5), 3, 2, 5, floats(3, 5), floats(3)),
}
