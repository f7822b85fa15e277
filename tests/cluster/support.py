"""Shorthands for tests of cluster kernels."""

import linecache
import re
import runpy
import textwrap

import pytest
from msgspec.structs import asdict

import xpusim
from tests.support import write_script

both_modes = pytest.mark.parametrize("plain", [False, True], ids=["compiled", "plain"])

PRELUDE = "import math\nimport numpy as np\nimport xpusim\nfrom xpusim.cluster import *\n"


def define(folder, source):
    """The names of a module with this source. A kernel's has to be in a file."""
    return runpy.run_path(str(write_script(folder, PRELUDE + textwrap.dedent(source))))


def indented(lines):
    return "".join(f"    {line}\n" for line in lines)


def source_line(finding):
    return linecache.getline(finding.file, finding.line).strip()


def run(plain, launch, *arguments):
    """Launch a correct kernel on copies of the arrays, and return what they hold afterwards."""
    with xpusim.simulate("r200", plain_kernels=plain) as sim:
        placed = [xpusim.to_device(each) if getattr(each, "ndim", 0) else each for each in arguments]
        assert launch(*placed) is None
        arrays = [each.numpy() for each in placed if isinstance(each, xpusim.Tensor)]
    assert sim.findings == []
    return arrays


def verdicts(sim):
    return [(finding.kind, finding.severity) for finding in sim.findings]


def counts_by_mark(launch):
    """The counts that are not 0 for each of a kernel's lines, by the comment that ends it."""
    counts = {}
    for source in launch.work.cluster.sources:
        for line in source.lines:
            mark = re.split("# |// ", linecache.getline(source.file, line.line).strip())[-1]
            counts[mark] = {name: count for name, count in asdict(line).items() if count and name != "line"}
    return counts
