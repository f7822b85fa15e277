"""Plain words for what a report holds, for the terminal and the page alike."""

from xpusim.analysis.critical_path import DISPATCH
from xpusim.analysis.render.formatting import byte_size, duration, percent
from xpusim.analysis.report import Hint, IdleCause, MemoryUse, MissingRanks, PathPart
from xpusim.schema.work import Bound, Work

IDLE_CAUSES: dict[IdleCause, str] = {
    "collective": "a collective was running",
    "late rank": "a collective was waiting for another rank",
    "copy": "only a copy was running",
    "event": "a stream was waiting for an event",
    "host wait": "the host was in a wait at",
    "dispatch": "the host had not issued the next call",
}
BOUNDS: dict[Bound, str] = {
    "matrix": "the matrix units",
    "vector": "vector arithmetic",
    "memory": "main memory",
    "l3": "L3 bandwidth",
    "link": "the link",
    "dma": "its DMAs",
    "launch": "fixed costs",
    "scalar": "scalar arithmetic",
    "barrier": "its barriers",
}
TERMS = {
    "launch_us": "starting it",
    "floor_us": "a fixed minimum",
    "scan_us": "an extra pass to find each operand's max",
    "ramp_us": "the first load and the last store",
    "chain_us": "steps that must follow one another",
    "matrix_us": "multiplying on the matrix units",
    "vector_us": "vector arithmetic",
    "memory_us": "reading and writing main memory",
    "l3_us": "reading and writing L3",
    "transfer_us": "moving the bytes",
    "scalar_us": "scalar arithmetic",
    "dma_issue_us": "issuing DMAs",
    "dma_wait_us": "waiting for DMAs",
    "barrier_us": "waiting at barriers",
}
"""For each field of `Terms`."""
OUTSIDE_LAYERS = "outside any layer"
NO_HINTS = "No hints: none of the changes tried shortens the run."


def counted(count: int, one: str, many: str) -> str:
    return f"{count:,} {one if count == 1 else many}"


def saving(hint: Hint, elapsed_us: float) -> str:
    return f"Save {duration(hint.saving_us)} ({percent(hint.saving_us, elapsed_us)})"


def hint_calls(hint: Hint) -> str:
    """The words after a hint's source line, which say how many calls it covers."""
    return f", in {hint.count:,} calls" if hint.count > 1 and hint.kind != "l3" else ""


def missing_ranks(missing: MissingRanks) -> str:
    return (
        f"This report lacks {missing.count:,} of the {missing.total:,} ranks. A missing rank is assumed to be ready "
        "in time, so no wait for it shows. If it wrote a trace, give the report that one too."
    )


def peak(use: MemoryUse) -> str:
    """The words after a memory's name, as in "peaks at 2.00 MB (...) after 5.00 us"."""
    share = f"{percent(use.peak, use.capacity)} of {byte_size(use.capacity)}"
    return f"peaks at {byte_size(use.peak)} ({share}) after {duration(use.peak_us)}"


def path_step(part: PathPart) -> str:
    return "host issuing calls" if part.on_host and part.name == DISPATCH else part.name


def layer_name(name: str, module: str) -> str:
    """A model's own span is named after its type, which is then not said twice."""
    return name if not module or name.split(" ")[0] == module else f"{name}: {module}"


def shape(work: Work) -> str:
    if work.cluster:
        return f"{work.cluster.clusters} clusters x {work.cluster.cores} cores"
    sizes = {
        name: size if isinstance(size, int) else f"[{','.join(map(str, size))}]" for name, size in work.dims.items()
    }
    return " ".join(f"{name}={size}" for name, size in sizes.items())
