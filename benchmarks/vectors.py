"""Element-wise operators, reductions, softmax, norms and data movement on 16M elements, against PyTorch CPU."""

import itertools
import statistics

import torch

import xpusim
from benchmarks import elementwise, movement, reduction, sampling
from benchmarks.harness import THREADS, compare


def main() -> None:
    torch.set_num_threads(THREADS)
    with xpusim.simulate(checks="strict", threads=THREADS):
        cases = itertools.chain(elementwise.cases(), reduction.cases(), movement.cases(), sampling.cases())
        ratios = compare(cases, rounds=3, calls=3)
        print()
        compare([movement.global_pool()])
    mean = statistics.geometric_mean(ratios)
    print(f"\nGeometric mean {mean:.2f}x (target 1x), and the lowest {min(ratios):.2f}x (target 0.6x)")
