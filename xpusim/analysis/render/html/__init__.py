"""A report, or the comparison of two, as one HTML page that needs no other file and no network."""

from pathlib import Path

from xpusim.analysis.diff import operator_changes, span_changes, trust_by_side
from xpusim.analysis.layers import longest_layers, spans_besides_modules, time_outside_layers_us
from xpusim.analysis.render import formatting
from xpusim.analysis.render.html.calls import Calls
from xpusim.analysis.render.html.charts import chart_data
from xpusim.analysis.render.html.roofline import roofline_plot
from xpusim.analysis.render.html.templating import TABLE_ROWS, label, render_page
from xpusim.analysis.report import Report

MAX_LAYERS = 2000
_SCRIPTS = ("data", "view", "tooltip", "lanes", "memory", "details", "timeline", "gestures", "tables")


def render_html(report: Report) -> str:
    layers = longest_layers(report.layers, MAX_LAYERS)
    calls = Calls(report, [operator.name for operator in report.operators[:TABLE_ROWS]], layers)
    return render_page(
        "report.html",
        _SCRIPTS,
        report=report,
        title=_name(report),
        calls=calls,
        layers=layers,
        outside_layers_us=time_outside_layers_us(report),
        spans=list(spans_besides_modules(report).items()),
        roofline=roofline_plot(report),
        charts=chart_data(report, calls),
    )


def render_diff_html(a: Report, b: Report) -> str:
    changes = {"operator": operator_changes(a, b), "span": span_changes(a, b)}
    modules = {span.name: span.module for report in (a, b) for span in report.span_instances}
    title = f"{_name(a)} against {_name(b)}"
    return render_page(
        "diff.html", (), a=a, b=b, title=title, trust=trust_by_side(a, b), changes=changes, modules=modules
    )


def _name(report: Report) -> str:
    return label(Path(report.trace).name) + formatting.and_more(report.traces)
