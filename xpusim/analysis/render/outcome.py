"""How the run fared, for the top of the terminal's report."""

from xpusim.analysis.render.formatting import left_out, wrapped
from xpusim.analysis.report import Outcome

_MOST_FAILURES = 8
_MOST_FINDINGS = 8


def outcome_lines(outcome: Outcome) -> list[str]:
    lines = []
    if failures := outcome.failures:
        lines.append("This run did not end well, so the report may cover only a part of its work.")
        lines += [line for failure in failures[:_MOST_FAILURES] for line in wrapped(failure, "  ")]
        lines += left_out(len(failures) - _MOST_FAILURES, indent="  ")
    if findings := outcome.findings:
        errors = sum(finding.severity == "error" for finding in findings)
        lines.append(f"Findings of this run: {errors} error(s), {len(findings) - errors} warning(s)")
        for finding in findings[:_MOST_FINDINGS]:
            repeats = f" ({finding.count:,} times)" if finding.count > 1 else ""
            lines += wrapped(f"{finding.site}: {finding.severity}: {finding.kind} in {finding.call}{repeats}", "  ")
            lines += wrapped(finding.message, "    ")
        lines += left_out(len(findings) - _MOST_FINDINGS, indent="  ")
    return lines
