"""Turns a kernel's bitcode into machine code that calls the cluster's services. `translation` lists the passes."""
