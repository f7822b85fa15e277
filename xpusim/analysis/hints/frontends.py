"""Hints for users of PyTorch and ONNX, who choose types and settings but write no xdnn call."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from functools import partial

from msgspec.structs import replace

from xpusim.analysis.hints.changes import Candidate, Change, Run
from xpusim.analysis.render.formatting import duration
from xpusim.schema.records import Allocate, CostedRecord, Launch
from xpusim.schema.work import Work

_FLOATS = ("float32", "float16", "bfloat16")
_SETTINGS = {"torch": 'configure(tgemm="{}")', "onnx": "--tgemm {}"}
_HOST_BOUND_SHARE = 0.2
"""Every run waits for the host now and then. It is bound by it if the framework takes this share of its time."""


def frontend_sites(run: Run) -> dict[str, str]:
    """The lines whose calls a front end makes, each with its name."""
    owners: dict[int, str] = {}
    sites: dict[str, str] = {}
    records = run.records
    if not any(type(form) is Allocate and form.frontend for form in records.distinct):
        return sites
    for index, form in enumerate(records.forms):
        if type(form) is Allocate and form.frontend:
            owners[records.buffer_of(index)] = sites[form.site] = form.frontend
        elif isinstance(form, CostedRecord):
            sites.update((form.site, owners[buffer]) for buffer in records.buffers_of(index) if buffer in owners)
    return sites


def frontend_candidates(run: Run, sites: Mapping[str, str]) -> Iterator[Candidate]:
    """Each change is to the whole model, and is named after the line that spends most in products."""
    if not sites:
        return
    spent: defaultdict[str, defaultdict[str, float]] = defaultdict(lambda: defaultdict(float))
    for command, estimate in run.critical_commands():
        if type(command) is Launch and command.work.tgemm and sites.get(command.site) in _SETTINGS:
            spent[sites[command.site]][command.site] += estimate.time_us
    for frontend, by_site in spent.items():
        launches = {index: launch for index, launch in run.calls(Launch) if sites.get(launch.site) == frontend}
        guess_us, site = sum(by_site.values()), max(by_site, key=by_site.__getitem__)
        yield Candidate(guess_us, site, partial(_change_tgemm, frontend, launches))
        if frontend == "torch":
            yield Candidate(guess_us, site, partial(_halve, launches))


def host_bound_candidates(run: Run) -> Iterator[Candidate]:
    """One change to all of a framework's calls, named after the line that makes most of them."""
    if run.framework_us > _HOST_BOUND_SHARE * run.elapsed_us:
        issued = {
            activity.index: record
            for activity in run.activities
            if isinstance(record := activity.record, CostedRecord) and record.frontend
        }
        for site, _ in Counter(record.site for record in issued.values()).most_common(1):
            yield Candidate(run.framework_us, site, partial(_call_directly, issued))


def _call_directly(issued: Mapping[int, CostedRecord], run: Run, site: str) -> Change:
    advice = (
        f"The device waits for the host, where the framework adds {duration(run.profile.host.framework_us)} to each "
        "call. Run a larger batch, which takes no more calls, or fuse operators. The saving shown is what the same "
        "calls would gain if a program made them directly."
    )
    return Change("host-bound", advice, len(issued), {key: replace(each, frontend="") for key, each in issued.items()})


def _change_tgemm(frontend: str, launches: Mapping[int, Launch], run: Run, site: str) -> Change | None:
    products = {
        index: launch
        for index, launch in launches.items()
        if launch.work.tgemm and launch.work.dtypes and launch.work.dtypes[0] in _FLOATS
    }
    # bfloat16 data may lie outside the range of float16.
    tgemm = "bfloat16" if any("bfloat16" in launch.work.dtypes for launch in products.values()) else "float16"
    edits = {
        index: replace(launch, work=_in_floats(launch.work, tgemm))
        for index, launch in products.items()
        if launch.work.tgemm != tgemm
    }
    if not edits or tgemm not in run.profile.matrix.rates:
        return None
    setting = _SETTINGS[frontend].format(tgemm)
    gain = "" if run.profile.matrix.scans_floats else " which needs no pass to find a max,"
    advice = f"Run the model's products with {setting},{gain} and check its accuracy."
    return Change("tgemm", advice, len(edits), edits)


def _in_floats(work: Work, tgemm: str) -> Work:
    return replace(work, tgemm=tgemm, scanned=(), unscaled=work.scanned + work.unscaled)


def _halve(launches: Mapping[int, Launch], run: Run, site: str) -> Change | None:
    wide = {index: launch for index, launch in launches.items() if set(launch.work.dtypes) == {"float32"}}
    if not any(launch.work.tgemm for launch in wide.values()):
        return None
    edits = {
        index: replace(launch, operands=tuple(replace(each, bytes=each.bytes // 2) for each in launch.operands))
        for index, launch in wide.items()
    }
    advice = 'Run the model in float16 with model.half(), or under torch.autocast("xpusim"), whose casts save less.'
    return Change("autocast", advice, len(edits), edits)
