"""Fills a template, and seals the page so that it runs its own script and nothing else."""

import base64
import hashlib
from collections.abc import Sequence
from pathlib import Path

import jinja2

from xpusim.analysis import memory_groups
from xpusim.analysis.render import formatting, wording
from xpusim.schema.text import printable

TABLE_ROWS = 40
PALETTE = ("#3b6fb6", "#c9701a", "#35875b", "#c8504f", "#8767b8", "#22909a", "#bd5593", "#7a8a28", "#9a6f52")
"""For the longest operators. The rest share `OTHER_COLOUR`."""
OTHER_COLOUR = "#748092"
_LONGEST_TEXT = 400
_FOLDER = Path(__file__).parent


def operator_colour(rank: int) -> str:
    return PALETTE[rank] if rank < len(PALETTE) else OTHER_COLOUR


def label(text: str) -> str:
    """A user's text on one line, and short enough to be repeated."""
    return printable(text if len(text) <= _LONGEST_TEXT else text[:_LONGEST_TEXT] + "...")


def render_page(template: str, scripts: Sequence[str], **values: object) -> str:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader([_FOLDER / "templates", _FOLDER / "styles"]),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(
        duration=formatting.duration,
        signed=formatting.signed_duration,
        short_site=formatting.short_site,
        size=formatting.byte_size,
        percent=formatting.percent,
        ranges=formatting.number_ranges,
        count="{:,}".format,
        label=label,
    )
    environment.globals.update(
        rows=TABLE_ROWS,
        wording=wording,
        memory_groups=memory_groups,
        memory_names=formatting.MEMORY_NAMES,
        operator_colour=operator_colour,
        coloured=len(PALETTE),
        relative_change=formatting.relative_change,
    )
    script = "\n".join((_FOLDER / "scripts" / f"{name}.js").read_text("utf-8") for name in scripts)
    digest = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    return environment.get_template(template).render(script=script, script_digest=digest, **values)
