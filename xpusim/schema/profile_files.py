"""Finds, reads and checks profiles: the built-in ones and users' TOML files."""

import os
import re
import reprlib
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any, get_args

import msgspec
from msgspec.structs import replace

from xpusim.schema.errors import InvalidArgument
from xpusim.schema.profile import TGEMMS, Profile, Rate
from xpusim.schema.text import printable
from xpusim.schema.work import Bound

MAX_PROFILE_BYTES = 64 * 1024
# tomllib's time and memory grow as the square of a dotted key's length.
MAX_LINE_BYTES = 2000

PROFILE_OF_GENERATION = {1: "k200", 2: "r200", 3: "p800"}

_BUILTIN_FOLDER = Path(__file__).with_name("profiles")
_LIMITS = (*get_args(Bound), *(f"matrix.{tgemm}" for tgemm in TGEMMS))
_NOT_ABOUT_TIME = ("name", "description", "api", "calibration", "checked")
_PAIR_ON_FOUR_LINES = re.compile(r"= \[\n +([^,\n]+),\n +([^,\n]+),\n\]$", re.MULTILINE)

Device = str | os.PathLike[str] | Profile
_Table = dict[str, Any]


def builtin_profiles() -> list[str]:
    return sorted(path.stem for path in _BUILTIN_FOLDER.glob("*.toml"))


def load_profile(device: Device) -> Profile:
    """The checked profile for a built-in name in any letter case, a TOML path or a profile."""
    if isinstance(device, Profile):
        # Constructing a Struct checks no ranges.
        check_profile(msgspec.to_builtins(device), f"profile {device.name}")
        return device
    if not isinstance(device, str | os.PathLike):
        raise InvalidArgument(f"device must be a profile, its name or a TOML path, not {type(device).__name__}")
    path = _builtin_path(device) or Path(device)
    source = f"profile {path}"
    table = _read_table(path, source)
    table.setdefault("name", printable(path.stem))
    return _on_its_base(table, source) if "base" in table else check_profile(table, source)


def profile_toml(device: Device) -> str:
    """The whole profile as TOML that loads back. A built-in one keeps its comments, which give the sources."""
    if path := _builtin_path(device):
        return path.read_text(encoding="utf-8")
    table = {key: value for key, value in msgspec.to_builtins(load_profile(device)).items() if value is not None}
    return _PAIR_ON_FOUR_LINES.sub(r"= [\1, \2]", msgspec.toml.encode(table).decode())


def with_values(profile: Profile, values: Mapping[str, object], source: str) -> Profile:
    """The checked profile with new values for some dotted keys, such as `matrix.rates.int16`.

    If they change any time, it no longer says what it was checked on.
    """
    table = msgspec.to_builtins(profile)
    for key, value in values.items():
        *path, last = key.split(".")
        inner = table
        if len(path) == 2 and path[0] == "families":
            table["families"].setdefault(path[1], {})
        for name in path:
            if not isinstance(inner := inner.get(name), dict):
                raise _refusal(source, f"{key}: unknown key")
        inner[last] = value
    changed = check_profile(table, source)
    return changed if changed.checked is None or _times_alike(changed, profile) else replace(changed, checked=None)


def check_profile(table: object, source: str) -> Profile:
    """Turns plain data into a profile, or refuses it in one line that names `source` and the key."""
    try:
        profile = msgspec.convert(table, Profile)
    except msgspec.ValidationError as error:
        raise _refusal(source, _explain(error, table)) from None
    for key, what, names in (("tgemms", "TGEMM", TGEMMS), ("limits", "limit", _LIMITS)):
        for name in getattr(profile.checked.covered, key) if profile.checked else ():
            if name not in names:
                known = ", ".join(names)
                raise _refusal(source, f"checked.covered.{key}: unknown {what} {name!r:.40}; the names are {known}")
    return profile


def _on_its_base(table: _Table, source: str) -> Profile:
    name = table.pop("base")
    if (path := _builtin_path(name)) is None:
        raise _refusal(source, f"base: {reprlib.repr(name)} is not one of {', '.join(builtin_profiles())}")
    inherited = _read_table(path, source)
    base = check_profile(inherited, source)
    # A changed device must not pass for the built-in one in reports.
    inherited |= {"description": f"Based on {path.stem}", "checked": None}
    profile = check_profile(_merged(inherited, table), source)
    return replace(profile, checked=base.checked) if not profile.checked and _times_alike(profile, base) else profile


def _times_alike(one: Profile, other: Profile) -> bool:
    """Whether they differ only in what a command's time does not depend on, such as a name or a memory's size."""
    rest = {key: getattr(other, key) for key in _NOT_ABOUT_TIME}
    for key in ("memory", "l3"):
        pool = getattr(other, key)
        rest[key] = replace(getattr(one, key), regions=pool.regions, page_bytes=pool.page_bytes)
    return replace(one, **rest) == other


def _builtin_path(device: object) -> Path | None:
    if isinstance(device, str) and device.lower() in builtin_profiles():
        return _BUILTIN_FOLDER / f"{device.lower()}.toml"
    return None


def _read_table(path: Path, source: str) -> _Table:
    try:
        with path.open("rb") as file:
            content = file.read(MAX_PROFILE_BYTES + 1)
    except (OSError, ValueError) as error:
        cause = getattr(error, "strerror", error)
        raise _refusal(source, f"{cause}; give a TOML file or one of {', '.join(builtin_profiles())}") from None
    if len(content) > MAX_PROFILE_BYTES:
        raise _refusal(source, f"larger than the limit of {MAX_PROFILE_BYTES // 1024} KiB")
    for number, line in enumerate(content.splitlines(), start=1):
        if len(line) > MAX_LINE_BYTES:
            raise _refusal(source, f"line {number} is longer than the limit of {MAX_LINE_BYTES} bytes")
    try:
        return tomllib.loads(content.decode("utf-8-sig"))
    except (ValueError, RecursionError) as error:
        raise _refusal(source, f"not valid TOML: {error}") from None


def _merged(base: _Table, changes: _Table) -> _Table:
    merged = base | changes
    for key, change in changes.items():
        if isinstance(change, dict) and isinstance(base.get(key), dict):
            merged[key] = _merged(base[key], change)
    return merged


def _explain(error: msgspec.ValidationError, table: Any) -> str:
    """Rewords msgspec's "cause - at `$.table`" as "table.key: cause"."""
    cause, _, location = str(error).partition(" - at `$.")
    key = location.removesuffix("`")
    prefix = f"{key}." if key else ""
    if isinstance(error.__cause__, ValueError):
        return prefix + cause
    if field := re.fullmatch(r"Object (?:contains )?(unknown|missing) (?:required )?field `(.*)`", cause, re.DOTALL):
        return f"{prefix}{field[2]}: {field[1]} key"
    if key == "calibration.timing":
        return f'{key}: expected "device" or "call"'
    if key == "matrix.rates[...]":
        # msgspec does not say which entry of a dict it refused.
        key = next(f"matrix.rates.{name}" for name, rate in table["matrix"]["rates"].items() if not _is_rate(rate))
    cause = cause.replace("Expected", "expected").replace("`object`", "a table").replace("`", "")
    return f"{key}: {cause}" if key else cause


def _is_rate(value: object) -> bool:
    try:
        msgspec.convert(value, Rate)
    except msgspec.ValidationError:
        return False
    return True


def _refusal(source: str, cause: str) -> InvalidArgument:
    return InvalidArgument(printable(f"{source}: {cause}"))
