"""How the program that wrote a trace fared: its findings, and the signs that it failed."""

import signal
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

from msgspec.structs import replace

from xpusim.analysis.report import Outcome, RunFinding
from xpusim.schema.text import printable
from xpusim.trace.file import WHY_CUT_SHORT, Trace
from xpusim.trace.notes import Failure, FindingNote, Note

_SIGNAL_NAMES = {number.value: number.name for number in signal.Signals}
_SIGNAL_STATUS = 128
"""By a shell's convention, this plus a signal's number is the status of a program that the signal ended."""
_CUT_SHORT = f"The trace is cut short: {WHY_CUT_SHORT}."


def outcome_of(traces: Sequence[Trace], notes_of_each: Iterable[Sequence[Note]]) -> Outcome:
    """The counts of a finding in several traces add up, and a failure that they share is said once."""
    sharers: defaultdict[str, list[Trace]] = defaultdict(list)
    findings: dict[tuple[str | None, ...], RunFinding] = {}
    for trace, notes in zip(traces, notes_of_each):
        failures = _failures(notes)
        if trace.is_cut_short():
            failures.append("The trace is cut short." if failures else _CUT_SHORT)
        for sentence in failures:
            sharers[sentence].append(trace)
        for note in _findings(notes):
            first = RunFinding(note.kind, note.severity, note.call, note.site, note.message, 0)
            so_far = findings.setdefault(key := (note.kind, note.severity, note.call, note.argument, note.site), first)
            findings[key] = replace(so_far, count=so_far.count + note.count)
    return Outcome(
        tuple(printable(_whose(own) + text if len(traces) > 1 else text) for text, own in sharers.items()),
        tuple(sorted(findings.values(), key=lambda finding: finding.severity != "error")),
    )


def outcome_warnings(traces: Sequence[Trace], notes_of_each: Iterable[Sequence[Note]]) -> Iterator[str]:
    """For an output that has no place for the outcome. Reading the records warns of a trace that is cut short."""
    for trace, notes in zip(traces, notes_of_each):
        for sentence in _failures(notes):
            yield printable(f"{trace.path} is of a run that failed. {sentence}")
        if findings := _findings(notes):
            errors = sum(finding.severity == "error" for finding in findings)
            counts = f"{errors} error(s) and {len(findings) - errors} warning(s)"
            yield printable(f"{trace.path} is of a run whose checks found {counts}, which `xpusim report` lists")


def _findings(notes: Sequence[Note]) -> list[FindingNote]:
    return list({note.id: note for note in notes if isinstance(note, FindingNote)}.values())


def _failures(notes: Sequence[Note]) -> list[str]:
    """One failure may be noted as it leaves a block, as it ends the program, and as an exit status."""
    distinct: dict[tuple[str, int, str], Failure] = {}
    for note in notes:
        if isinstance(note, Failure) and not (note.cause == "exit" and distinct):
            distinct.setdefault((note.cause, note.number, note.message), note)
    return list(map(_sentence, distinct.values()))


def _sentence(failure: Failure) -> str:
    place = f" at {failure.site}" if failure.site else ""
    if failure.cause == "exception":
        return f"The program raised an exception{place}: {failure.message}"
    if failure.cause == "interrupt":
        return f"The program was interrupted by Ctrl-C{place}."
    if failure.cause == "signal":
        return f"The program was ended by the signal {_SIGNAL_NAMES.get(failure.number, failure.number)}."
    exited = f"The program exited with status {failure.number}"
    if name := _SIGNAL_NAMES.get(failure.number - _SIGNAL_STATUS):
        return f"{exited}, which usually stands for the signal {name}."
    return f"{exited}: {failure.message}" if failure.message else f"{exited}."


def _whose(traces: Sequence[Trace]) -> str:
    return f"{traces[0].path.name}{f' and {len(traces) - 1:,} more' if len(traces) > 1 else ''}: "
