"""Compiling and running programs against an SDK."""

import os
import subprocess
from pathlib import Path

PROGRAMS = Path(__file__).with_name("programs")
STRICT = ("-Wall", "-Wextra", "-pedantic", "-Werror")


def run(*command, cwd=None, **variables):
    environment = os.environ | {name: str(value) for name, value in variables.items()}
    return subprocess.run(
        list(map(str, command)), capture_output=True, text=True, cwd=cwd, env=environment, timeout=240
    )


def succeed(*command, **options):
    result = run(*command, **options)
    assert result.returncode == 0, result.stdout + result.stderr
    return result


def build(sdk, source, output, *options):
    """A C program gets libxpurt alone."""
    is_c = source.suffix == ".c"
    compiler, libraries = (["gcc", "-std=c99"], []) if is_c else (["g++", "-std=c++11"], ["-lxpuapi"])
    paths = f"-I{sdk}/include", f"-L{sdk}/lib64", f"-Wl,-rpath,{sdk}/lib64"
    succeed(*compiler, *STRICT, source, *options, "-o", output, *paths, *libraries, "-lxpurt")
    return output


def site(marker, function):
    """The site of the line in scenarios.cc that ends with the comment `marker`."""
    source = PROGRAMS / "scenarios.cc"
    (line,) = (n for n, text in enumerate(source.read_text().splitlines(), 1) if text.endswith(f"// {marker}"))
    return f"{source}:{line} ({function})"
