"""The precision report: which launches lose the most accuracy on the card."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

REPORT_ROWS = 25


@dataclass(slots=True)
class Loss:
    """A launch's result against the same call in float32, on the same inputs. Repeats keep the worst."""

    call: str
    location: str
    span: str
    """The innermost `xpusim.span` around it."""
    types: str
    dims: Mapping[str, int | tuple[int, ...]]
    relative_error: float
    """The norm of the error over the norm of the float32 result."""
    max_error: float
    saturated: float
    """The share of `saturated_operand`'s values that lie beyond its max, or beyond the range of float16."""
    saturated_operand: str
    count: int = 1


class LossLog:
    def __init__(self) -> None:
        self._worst: dict[tuple[object, ...], Loss] = {}

    def add(self, loss: Loss) -> None:
        key = (loss.call, loss.location, loss.span, loss.types, *loss.dims.values())
        if earlier := self._worst.get(key):
            loss = max(earlier, loss, key=lambda each: each.relative_error)
            loss.count = earlier.count + 1
        self._worst[key] = loss

    def worst_first(self) -> list[Loss]:
        return sorted(self._worst.values(), key=lambda loss: -loss.relative_error)


def error_sizes(found: np.ndarray, exact: np.ndarray) -> tuple[float, float]:
    """The relative error and the largest one, where `exact` is finite."""
    finite = np.isfinite(exact)
    exact = exact[finite].astype(np.float64)
    errors = np.nan_to_num(np.abs(found[finite].astype(np.float64) - exact), nan=np.inf, posinf=np.inf)
    if not errors.any():
        return 0.0, 0.0
    with np.errstate(divide="ignore"):
        return float(np.linalg.norm(errors) / np.linalg.norm(exact)), float(errors.max())


def precision_table(losses: list[Loss]) -> str:
    from xpusim.analysis.render.formatting import short_site, table

    if not losses:
        return "Precision: no launch was quantised or in half precision."
    rows = [
        (
            f"{loss.call} in {loss.span}" if loss.span else loss.call,
            short_site(loss.location, 22),
            loss.types.replace("float", "f").replace(", ", "/"),
            str(loss.count),
            f"{loss.relative_error:.1e}",
            f"{loss.max_error:.1e}",
            f"{loss.saturated:.2%} {loss.saturated_operand}" if loss.saturated else "",
        )
        for loss in losses[:REPORT_ROWS]
    ]
    headings = ("launch", "at", "types", "calls", "rel. error", "max error", "saturated")
    more = [f"and {len(losses) - REPORT_ROWS} more, in sim.precision"] * (len(losses) > REPORT_ROWS)
    title = "Precision against float32 on the same inputs, worst first"
    return "\n".join([title, *table(headings, rows, left=(1, 2), whole_names=True), *more])
