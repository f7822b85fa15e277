"""The published timings that the built-in profiles are fitted to, each with the way to estimate it."""

import csv
import json
import runpy
from collections import defaultdict
from collections.abc import Callable
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from msgspec.structs import replace

import xpusim
from xpusim.device.current import current_state
from xpusim.frontends import decoder
from xpusim.frontends.layers import read_layers
from xpusim.schema.profile import Profile
from xpusim.schema.profile_files import Device, load_profile
from xpusim.schema.records import CostedRecord, Record, SpanBegin
from xpusim.timing.estimator import Estimator
from xpusim.timing.measurements import Measurement, layer_measurements
from xpusim.timing.timeline import finish_us, replay
from xpusim.trace.file import read_trace

FOLDER = Path(__file__).resolve().parents[2] / "shared" / "data" / "timings"
H100 = FOLDER / "h100-datasheet.toml"
BATCH, TOKENS = 16, 2048

Named = dict[str, Measurement]
"""The first word of a name is its group, such as `copy` or `softmax`."""


def layers(name: str, device: Device) -> Named:
    rows = read_layers(FOLDER / f"{name}.csv", load_profile(device), measured=True)
    return {f"{row.op} {row.name}": measurement for row, measurement in zip(rows, layer_measurements(rows))}


def k200_workloads() -> Named:
    script, found = runpy.run_path(str(FOLDER / "k200_workloads.py")), {}
    for name, (time_us, _, issue) in script["WORKLOADS"].items():
        records = _recorded("k200", issue, device_count=2, checks="off")
        predict = partial(_whole_run_us, records, script["CLOCK_MHZ"].get(name))
        found[name.replace("_", " ")] = Measurement(predict, time_us, _commands(records))
    return found


def r200_models(host: str) -> Named:
    """`host` is x86 or arm."""
    with (FOLDER / "r200-models.csv").open() as file:
        rows = list(csv.DictReader(file))
    return {row["model"]: light_model(row["model"], float(row[f"{host}_host_ms"]) * 1e3) for row in rows}


def light_model(name: str, time_us: float) -> Measurement:
    """One inference of a model from ONNX's own tests."""
    import onnx

    from xpusim.frontends.onnx import prepare
    from xpusim.frontends.onnx.schedule import INFERENCE, inference_us

    model = onnx.load(Path(onnx.__file__).parent / f"backend/test/data/light/light_{name}.onnx")
    records = _recorded("r200", lambda: prepare(model).run(np.zeros((1, 3, 224, 224), np.float32)), suppress="no-data")
    begins = next(index for index, each in enumerate(records) if type(each) is SpanBegin and each.name == INFERENCE)
    return Measurement(partial(inference_us, records), time_us, _commands(records[begins:]))


def p800_serving() -> Named:
    """The time of a token, prompts' tokens included."""
    rows = json.loads((FOLDER / "p800-serving.json").read_text())
    return {row["model"]: _serving(row["config"], row["devices"], 1e6 / row["total_tokens_per_s"]) for row in rows}


def _serving(config: dict[str, object], cards: int, token_us: float) -> Measurement:
    """Sizing anew is too slow for a fit. So each phase's time is scaled as the sum of its sampled commands is."""
    with TemporaryDirectory() as folder:
        path = Path(folder, "trace.jsonl")
        sizing = decoder.estimate(config, "p800", cards=cards, batch=BATCH, prompt=TOKENS, generate=TOKENS, trace=path)
        records = list(read_trace(path).records())
    split = next(index for index, each in enumerate(records) if type(each) is SpanBegin and each.name == "decode")
    phases = [_tally(_commands(part)) for part in (records[:split], records[split:])]

    def device_us(profile: Profile) -> np.ndarray:
        estimate = Estimator(profile).estimate
        return np.array([sum(estimate(each).time_us * count for each, count in phase) for phase in phases])

    phases_us = np.array([sizing.first_token_ms, sizing.token_ms * (TOKENS - 1)]) * 1e3
    weights = phases_us / device_us(load_profile("p800")) / (BATCH * 2 * TOKENS)
    weighted = [(command, weight * count) for phase, weight in zip(phases, weights) for command, count in phase]
    return Measurement(lambda profile: float(weights @ device_us(profile)), token_us, *zip(*weighted))


def _tally(commands: list[CostedRecord]) -> list[tuple[CostedRecord, int]]:
    """One of each set of commands that cost the same, and the set's size."""
    estimate = Estimator(load_profile("p800")).estimate
    alike = defaultdict(list)
    for command in commands:
        alike[command.name, estimate(command)].append(command)
    return [(same[0], len(same)) for same in alike.values()]


def _recorded(device: str, issue: Callable[[], object], **settings: object) -> list[Record]:
    with xpusim.simulate(device, timing_only=True, **settings):
        issue()
        return list(current_state().trace.records())


def _commands(records: list[Record]) -> list[CostedRecord]:
    return [record for record in records if isinstance(record, CostedRecord)]


def _whole_run_us(records: list[Record], clock_mhz: float | None, profile: Profile) -> float:
    return finish_us(replay(records, replace(profile, clock_mhz=clock_mhz or profile.clock_mhz)))
