"""The report as one HTML page that needs no other file and no network."""

from pathlib import Path

import jinja2
from plotly.offline import get_plotlyjs

from xpusim.analysis.render import formatting
from xpusim.analysis.render.html.charts import chart_data
from xpusim.analysis.report import Report

_FOLDER = Path(__file__).parent
TABLE_ROWS = 40


def render_html(report: Report) -> str:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(_FOLDER), autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True
    )
    environment.filters.update(
        duration=formatting.duration,
        short_site=formatting.short_site,
        size=formatting.byte_size,
        percent=formatting.percent,
        ranges=formatting.number_ranges,
        count="{:,}".format,
    )
    return environment.get_template("page.html").render(
        report=report,
        title=Path(report.trace).name + formatting.and_more(report.traces),
        rows=TABLE_ROWS,
        charts=chart_data(report),
        plotly=get_plotlyjs(),
    )
