"""Walks all the declarations, each with its small valid call from `calls`."""

import functools
import itertools

import numpy as np
import pytest

import xpusim
from tests.api.calls import CALLS, EXTENTS
from tests.api.extents import DEVICE, mapped
from tests.support import kinds, ok, upload
from xpusim import xdnn
from xpusim.device.current import current_state
from xpusim.device_api.declare import Struct
from xpusim.device_api.library import declarations
from xpusim.schema.records import Launch

pytestmark = pytest.mark.filterwarnings("error")
PAGE = 32 << 10
SUPPORTED = sorted(key for key, function in declarations().items() if function.is_supported)
every_operator = pytest.mark.parametrize("name", SUPPORTED)


def function_named(key):
    """As a program finds it, so an overload is chosen by the call."""
    return functools.reduce(getattr, key.partition("/")[0].split("."), xdnn)


def with_pointers(arguments, pointers):
    pointers = iter(pointers)
    return mapped(lambda each: next(pointers) if each is ... else each, list(arguments))


def test_every_operator_has_a_call():
    assert set(CALLS) == set(declarations())


@pytest.mark.parametrize("name", sorted(declarations().keys() - SUPPORTED))
def test_a_function_of_unknown_meaning_says_so(sim, ctx, name):
    assert function_named(name)(ctx, *with_pointers(CALLS[name], itertools.repeat(None))) == xdnn.NOT_IMPLEMENT
    assert "declared only for its callers to compile" in xpusim.last_error() and not sim.launches


FAMILIES = {
    "fc_batched": "product",
    "findmax": "reduction",
    "conv2d_grad": "depthwise",  # Its sample has a group for each channel.
    "conv2d_transpose": "convolution",
    "plugin.depthwise_conv2d": "depthwise",
    "qkv_attention": "attention",
    "rope": "elementwise",
    "gelu": "elementwise",
    "log_softmax": "softmax",
    "instance_norm": "norm",
    "batch_norm_infer": "batch_norm",
    "max_pool2d": "pooling",
    "pooling_forward": "pooling",
    "transpose": "movement",
    "embedding": "indexing",
    "sorted_nms": None,
}


@pytest.mark.parametrize(("name", "family"), FAMILIES.items())
def test_a_launch_is_recorded_with_its_family(name, family):
    with xpusim.simulate(DEVICE, timing_only=True):
        pointers = (upload(np.zeros(PAGE), np.uint8) for _ in itertools.count())
        ok(function_named(name)(xdnn.Context(), *with_pointers(CALLS[name], pointers)))
        assert [each.work.family for each in current_state().trace.records() if type(each) is Launch] == [family]


@every_operator
def test_a_buffer_one_element_short_is_caught_for_every_pointer(name):
    function, extents = function_named(name), EXTENTS[name]
    with xpusim.simulate(DEVICE, timing_only=True) as sim:
        ctx = xdnn.Context()

        def call_with(sizes):
            """Each pointer lies that many bytes before the end of a buffer of its own."""
            pointers = (upload(np.zeros(PAGE), np.uint8) + PAGE - size for size in sizes)
            return function(ctx, *with_pointers(CALLS[name], pointers))

        needed = [extent.size for extent in extents]
        ok(call_with(needed))
        launches = sim.launches
        for index, (_, element_bytes) in enumerate(extents):
            assert call_with([*needed[:index], needed[index] - element_bytes, *needed[index + 1 :]]) == 1, index
            excess = "1 byte" if element_bytes == 1 else f"{element_bytes} bytes"
            assert f": {excess} past the end" in xpusim.last_error()
        assert kinds(sim) == ["out-of-bounds"] * len(extents)
        assert len(sim.launches) == len(launches) and all(each.cycles > 0 and each.bytes > 0 for each in launches)
        is_composed = len(launches) > 1
        assert [each.name for each in launches] == [function.name] or is_composed


EXTREMES = [-(1 << 63), -1, 0, 1, 1, 1, 2, 2, 3, 7, 1 << 15, (1 << 31) - 1, 1 << 31, 1 << 62, 1 << 64]


@every_operator
def test_extreme_arguments_and_garbage_data_give_a_code(name):
    """With no checks to help, on pointers that may overlap. Any warning or exception fails it."""
    rng = np.random.default_rng(0)

    def mutated(value):
        if isinstance(value, list | tuple):
            return [mutated(element) for element in value[: len(value) - (rng.random() < 0.03)]]
        if isinstance(value, xdnn.VectorParam | Struct):
            return mapped(lambda leaf: mutated(leaf) if rng.random() < 0.3 else leaf, value)
        if type(value) is float and rng.random() < 0.2:
            return rng.choice([np.nan, np.inf, -1e39, 0.0])
        return EXTREMES[rng.integers(len(EXTREMES))] if type(value) is int and rng.random() < 0.15 else value

    with xpusim.simulate(checks="off"):
        ctx, count = xdnn.Context(), len(EXTENTS[name])
        buffers = [upload(rng.integers(0, 256, PAGE), np.uint8) for _ in range(2 * count)]
        codes = set()
        for _ in range(150):
            pointers = (buffers[index] for index in rng.integers(0, len(buffers), count))
            codes.add(declarations()[name](ctx, *with_pointers(map(mutated, CALLS[name]), pointers)))
    assert 0 in codes and codes <= {0, 1, 4}
