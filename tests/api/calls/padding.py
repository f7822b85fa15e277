from tests.api.extents import floats

IMAGES = floats(1, 2, 3, 4), floats(1, 2, 4, 9), 1, 2, 3, 4, [1, 0, 2, 3]
VOLUMES = floats(1, 2, 2, 3, 4), floats(1, 2, 3, 4, 9), 1, 2, 2, 3, 4, [0, 1, 1, 0, 2, 3]

SAMPLES = {
    "pad2d": (*IMAGES, "reflect", 1.5, True),
    "reflection_pad2d": (*IMAGES, True),
    "constant_pad3d": (*VOLUMES, 1.5, True),
    "reflection_pad3d": (*VOLUMES, False),
    "replication_pad3d": (*VOLUMES, True),
}
