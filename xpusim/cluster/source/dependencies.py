"""The make rule of `-M` and its kin. Each pass may read headers that the other does not, so theirs are merged."""

import re
from collections.abc import Iterable

from xpusim.cluster.source.options import DependencyOptions, quoted_for_make


def merged_rule(rules: Iterable[str], options: DependencyOptions, default_target: str) -> str:
    lists = (rule.partition(":")[2].replace("\\\n", " ") for rule in rules)
    files = list(dict.fromkeys(file for text in lists for file in re.findall(r"(?:\\.|\S)+", text)))
    targets = " ".join(options.targets or [quoted_for_make(default_target)])
    phony = "".join(f"\n{header}:\n" for header in files[1:]) if options.has_phony_targets else ""
    return f"{targets}: " + " \\\n  ".join(files) + "\n" + phony
