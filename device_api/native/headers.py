"""Fills in the SDK's sources from the declarations."""

from pathlib import Path
from typing import Any

import jinja2

from xpusim import __version__
from xpusim.device_api import enums
from xpusim.device_api.bkcl import public as bkcl
from xpusim.device_api.declare.structs import ENUMERATIONS, STRUCTS
from xpusim.device_api.library import declarations
from xpusim.device_api.native import prototypes
from xpusim.device_api.native.spelling import comment, cpp_function, cpp_struct
from xpusim.device_api.runtime import public as runtime
from xpusim.schema.codes import Error_t

SOURCES = Path(__file__).with_name("sources")


def render(source: str, **values: Any) -> str:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(SOURCES),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters.update(cpp_function=cpp_function, cpp_struct=cpp_struct, c_string=_c_string, comment=comment)
    shared = {"version": __version__, "runtime": runtime, "prototypes": prototypes, "enums": enums, "Error_t": Error_t}
    declared = {"operators": declarations(), "structs": STRUCTS, "enumerations": ENUMERATIONS}
    return environment.get_template(source).render(bkcl=bkcl, **shared, **declared, **values)


def _c_string(text: object) -> str:
    """Any path as a string literal."""
    plain = b"abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789 /._-"
    encoded = str(text).encode(errors="surrogateescape")
    return '"' + "".join(chr(byte) if byte in plain else f"\\{byte:03o}" for byte in encoded) + '"'
