"""A Hugging Face `config.json`: reading the file, and taking checked values from it."""

import json
import math
import os
import reprlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from xpusim.schema.errors import InvalidArgument
from xpusim.schema.text import printable

Config = str | os.PathLike[str] | Mapping[str, Any]
"""The file, the model's folder, or what the file holds."""

_LONGEST_FILE = 4 << 20
_NO_DOWNLOADS = ". xpusim downloads nothing, so for a model on a hub, save its config.json and give that file's path"
_REQUIRED: Any = object()


class Keys:
    """The keys of one JSON object. It remembers which were asked for, and takes a null for a missing key."""

    def __init__(self, values: Mapping[str, Any], source: str, prefix: str = "") -> None:
        self.values, self.source, self._prefix = values, source, prefix
        self._asked: set[str] = set()

    def refusal(self, cause: str) -> InvalidArgument:
        return InvalidArgument(printable(f"{self.source}: {cause}"))

    def wrong(self, key: str, rule: str) -> InvalidArgument:
        return self.refusal(f"{self._prefix}{key} is {reprlib.repr(self.values.get(key))}; {rule}")

    def unasked(self) -> list[str]:
        return [key for key in self.values if key not in self._asked]

    def spelling(self, *names: str) -> str:
        """Of the names that one key has had, the first that is given."""
        self._asked.update(names)
        return next((name for name in names if self.values.get(name) is not None), names[0])

    def get(self, key: str, default: Any = _REQUIRED) -> Any:
        self._asked.add(key)
        value = self.values.get(key)
        if value is None and default is _REQUIRED:
            raise self.refusal(f"the key {self._prefix}{key} is {'null' if key in self.values else 'missing'}")
        return default if value is None else value

    def whole(self, key: str, most: int, default: int = _REQUIRED, least: int = 1) -> int:
        value = self.get(key, default)
        if value is not default and not (type(value) is int and least <= value <= most):
            raise self.wrong(key, f"it must be a whole number from {least} to {most:,}")
        return value

    def positive(self, key: str, default: float = _REQUIRED) -> float:
        value = self.get(key, default)
        if value is not default and not (type(value) in (int, float) and 0 < value < math.ldexp(1, 127)):
            raise self.wrong(key, "it must be a positive number that float32 can hold")
        return float(value)

    def flag(self, key: str, default: bool = False) -> bool:
        if not isinstance(value := self.get(key, default), bool):
            raise self.wrong(key, "it must be true or false")
        return value

    def items(self, key: str, kind: type) -> list[Any]:
        value = self.get(key, [])
        if not isinstance(value, list | tuple) or any(type(item) is not kind for item in value):
            raise self.wrong(key, f"it must be a list of {'names' if kind is str else 'whole numbers'}")
        return list(value)

    def table(self, key: str) -> "Keys":
        if not isinstance(value := self.get(key, {}), Mapping):
            raise self.wrong(key, "it must be an object")
        return Keys(value, self.source, f"{key}.")


def config_file(path: Path) -> Path:
    return path / "config.json" if path.is_dir() else path


def read_keys(config: Config) -> Keys:
    if isinstance(config, Mapping):
        return Keys(config, "config")
    path = config_file(Path(config))
    refusal = Keys({}, str(path)).refusal
    try:
        with path.open("rb") as file:
            text = file.read(_LONGEST_FILE + 1)
    except OSError as error:
        may_be_a_name = isinstance(error, FileNotFoundError) and path.suffix != ".json"
        raise refusal(f"cannot read it: {error.strerror}{_NO_DOWNLOADS * may_be_a_name}") from None
    if len(text) > _LONGEST_FILE:
        raise refusal(f"it is over {_LONGEST_FILE >> 20} MiB long, so it is no model's config.json")
    try:
        values = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise refusal(f"it is not valid JSON: {error}") from None
    if not isinstance(values, dict):
        raise refusal("it holds no JSON object, so it is no model's config.json")
    return Keys(values, str(path))
