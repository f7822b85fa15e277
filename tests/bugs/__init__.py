"""The bug corpus: a file for each kind of finding. Cases with a source are bugs that real XPU programs had."""
