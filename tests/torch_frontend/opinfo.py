"""Runs PyTorch's OpInfo database on the device and on the CPU, and prints each entry's outcome as a line of JSON.

It is a program of its own, because importing the database changes the settings of torch and Hypothesis.
"""

import argparse
import functools
import itertools
import json
import warnings

import torch
from torch.testing._internal.common_methods_invocations import op_db
from torch.utils._pytree import tree_leaves, tree_map

import xpusim
from xpusim.frontends.torch import configure

# Samples are spread over an entry's first so many, as later ones take longer to make than to run.
CANDIDATES = 60
# The database wraps each call that draws random numbers in this.
SEEDED = "wrapper_set_seed"


def is_deterministic(entry):
    is_seeded = hasattr(entry.op, "__code__") and SEEDED in entry.op.__code__.co_names
    return not (entry.has_nondeterministic_output or is_seeded)


def samples_of(entry, count):
    tracked = entry.supports_autograd and torch.float32 in entry.supported_backward_dtypes("cpu")
    samples = list(itertools.islice(entry.sample_inputs("cpu", torch.float32, requires_grad=tracked), CANDIDATES))
    if len(samples) <= count:
        return samples
    return [samples[(2 * each + 1) * len(samples) // (2 * count)] for each in range(count)]


def copied_to(device, is_wide, value):
    """With the same strides, and the same memory around it."""
    if isinstance(value, torch.device | str) and str(value) == "cpu":
        return device
    if not isinstance(value, torch.Tensor):
        return value
    if value.layout != torch.strided:
        if device != "cpu":
            raise NotImplementedError("a sparse sample")
        return value.detach()
    memory = value.detach().as_strided([value.untyped_storage().nbytes() // value.itemsize], [1], 0)
    dtype = torch.float64 if is_wide and value.dtype == torch.float32 else value.dtype
    copy = memory.to(device, dtype, copy=True).as_strided(value.shape, value.stride(), value.storage_offset())
    return copy.requires_grad_(value.requires_grad)


def on_host(value):
    if not torch.is_tensor(value):
        return value
    # torch cannot compare the tensor without memory that stands for a gradient of zeros.
    return torch.zeros(value.shape, dtype=value.dtype) if value._is_zerotensor() else value.detach().cpu()


def results_and_gradients(entry, sample, device, is_wide=False):
    place, given = functools.partial(copied_to, device, is_wide), (sample.input, sample.args, sample.kwargs)
    first, arguments, keywords = tree_map(place, given, is_leaf=lambda value: isinstance(value, torch.Size))
    if entry.name == "tensor_split":  # torch wants these indices on the CPU.
        arguments = sample.args
    result = entry(first, *arguments, **keywords)
    inputs, outputs = (
        [each for each in tree_leaves(values) if isinstance(each, torch.Tensor) and each.requires_grad]
        for values in ((first, arguments, keywords), sample.output_process_fn_grad(result))
    )
    gradients = ()
    if inputs and outputs:
        generator = torch.Generator().manual_seed(0)
        seeds = [torch.randn(each.shape, generator=generator).to(each.device, each.dtype) for each in outputs]
        gradients = torch.autograd.grad(outputs, inputs, seeds, allow_unused=True, materialize_grads=True)
    return list(map(on_host, tree_leaves((result, gradients))))


def compare(got, want):
    assert len(got) == len(want), f"{len(got)} results, not {len(want)}"
    for position, (ours, theirs) in enumerate(zip(got, want)):
        tolerance = {}
        if isinstance(theirs, torch.Tensor) and theirs.dtype == torch.float32 and theirs.layout == torch.strided:
            # A sum's rounding error goes with its terms, for which the largest result stands.
            largest = theirs.nan_to_num(0, 0, 0).abs().max().item() if theirs.numel() else 0
            tolerance = {"rtol": 1e-4, "atol": 1e-5 * min(max(largest, 1), 100)}
        torch.testing.assert_close(ours, theirs, equal_nan=True, msg=f"result {position}: {{}}".format, **tolerance)


def check(entry, sample, want):
    got = results_and_gradients(entry, sample, "xpusim")
    try:
        compare(got, want)
    except AssertionError:
        # The rounding may be the CPU's, so its float64 result decides, with the same tolerance.
        exact = results_and_gradients(entry, sample, "cpu", is_wide=True)
        compare(got, [wide.to(each.dtype) if torch.is_tensor(each) else wide for wide, each in zip(exact, want)])


def outcome_of(entry, count):
    """One of passes, missing, wrong and unrun, with the reason. A missing sample hides no wrong one."""
    outcome = "unrun", "the CPU runs no sample"
    for sample in samples_of(entry, count):
        try:
            want = results_and_gradients(entry, sample, "cpu")
        except Exception:
            continue
        with xpusim.simulate("r200") as simulation:
            try:
                check(entry, sample, want)
                assert not simulation.findings, simulation.findings[0]
            except NotImplementedError as error:
                outcome = "missing", str(error).split(". xpusim.")[0]
            except Exception as error:
                return "wrong", f"{type(error).__name__}: {error} with {sample.summary()}"
        if outcome[0] == "unrun":
            outcome = "passes", ""
    return outcome


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="only these entries")
    parser.add_argument("--samples", type=int, default=4, help="for each entry")
    parser.add_argument("--fallback", action="store_true", help="run what the device lacks on the CPU")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    torch.set_num_threads(1)
    configure(tgemm="float32", cpu_fallback=options.fallback)
    for entry in op_db:
        is_wanted = not options.names or entry.full_name in options.names
        if is_wanted and torch.float32 in entry.supported_dtypes("cpu") and is_deterministic(entry):
            print(json.dumps([entry.full_name, *outcome_of(entry, options.samples)]), flush=True)


if __name__ == "__main__":
    main()
