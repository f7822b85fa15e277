import argparse
import importlib

SUITES = (
    "paddle",
    "overheads",
    "sanitizer",
    "products",
    "attention",
    "vectors",
    "training",
    "instruction_sets",
    "cluster",
    "source",
    "sdk",
    "onnx_models",
    "torch_models",
    "calls",
    "sequences",
    "timeline",
    "report",
    "merging",
    "accuracy",
)

parser = argparse.ArgumentParser(prog="python -m benchmarks", description="Time xpusim beside its peers.")
parser.add_argument("suites", nargs="*", metavar="SUITE", help=f"any of {', '.join(SUITES)} (default: all)")
suites = parser.parse_args().suites or SUITES
if unknown := set(suites) - set(SUITES):
    parser.error(f"no such suite: {', '.join(sorted(unknown))}")
for suite in suites:
    print(f"\n## {suite}\n")
    importlib.import_module(f"benchmarks.{suite}").main()
