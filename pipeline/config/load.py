"""From a path or a dict to a validated Config whose locations are absolute."""

import difflib
import os
from collections.abc import Mapping, Sequence
from typing import Any

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from arrayfeed.config.base import Section
from arrayfeed.config.feature import Feature, From, Take
from arrayfeed.config.model import Condition, Config, Window
from arrayfeed.config.split import Split
from arrayfeed.config.yaml_file import read_yaml
from arrayfeed.errors import UsageError

ConfigSource = str | os.PathLike[str] | Mapping[str, Any]


def load_config(
    source: ConfigSource, *, inputs: Sequence[str] = (), output: str | None = None
) -> Config:
    """Validate `source`. `inputs` and `output` replace its own, and start at the current folder."""
    if isinstance(source, Mapping):
        fields, name, folder = source, "The config", os.getcwd()
    elif isinstance(source, str | os.PathLike):
        name = os.path.expanduser(source)
        fields, folder = read_yaml(name), os.path.dirname(os.path.abspath(name))
    else:
        raise UsageError(f"A config is a path or a dict, not {type(source).__name__}.")
    if not isinstance(fields, Mapping):
        raise UsageError(f"{name} must be a mapping with `input`, `output` and `features`.")
    overrides: dict[str, Any] = {"output": absolute(output)} if output else {}
    if inputs:
        overrides["input"] = [absolute(pattern) for pattern in inputs]
    try:
        config = _anchor(Config.model_validate({**fields, **overrides}), folder)
    except ValidationError as error:
        raise UsageError(_message(name, error.errors())) from None
    if inputs and all(f.input for f in config.features.values() if not f.from_):
        raise UsageError(
            f"--input would have no effect: every feature in {name} has an `input` of its own. "
            "Change those."
        )
    return config


def absolute(location: str, folder: str = ".") -> str:
    if location.startswith("file://"):
        location = location.removeprefix("file://")
    if "://" in location:
        return location.rstrip("/")
    return os.path.abspath(os.path.join(folder, os.path.expanduser(location)))


def _anchor(config: Config, folder: str) -> Config:
    def anchored(section: Any, *keys: str, **updates: Any) -> Any:
        for key in keys:
            if isinstance(value := getattr(section, key), tuple):
                updates[key] = tuple(absolute(item, folder) for item in value)
            elif value:
                updates[key] = absolute(value, folder)
        return section.model_copy(update=updates)

    features = {
        name: anchored(f, "input", from_=anchored(f.from_, "table") if f.table else f.from_)
        for name, f in config.features.items()
    }
    keys = ("input", "output", "work_dir", "preprocessing_fn")
    result: Config = anchored(config, *keys, features=features)
    return result


def _message(name: str, errors: list[ErrorDetails]) -> str:
    # A misspelt key also makes the right one missing, which says nothing more.
    errors = [error for error in errors if error["type"] == "extra_forbidden"] or errors
    problems = list(dict.fromkeys(map(_problem, errors)))[:5]
    return f"{name}: " + ("\n  " if problems[1:] else "") + "\n  ".join(problems)


def _problem(error: ErrorDetails) -> str:
    place = [str(part) for part in error["loc"] if part != "[key]"]
    if error["type"] == "extra_forbidden" and (section := _section_at(place[:-1])):
        known = [field.alias or key for key, field in section.model_fields.items()]
        near = difflib.get_close_matches(place[-1].lower(), known, n=1)
        advice = f"Did you mean `{near[0]}`?" if near else f"The keys are {', '.join(known)}."
        return f"unknown key `{'.'.join(place)}`. {advice}"
    if error["type"] == "missing":
        return f"`{'.'.join(place)}` is missing."
    if error["type"] == "value_error":
        text = error["msg"].removeprefix("Value error, ")
    else:
        expected = _EXPECTED.get(error["type"]) or error["msg"].replace("Input should", "it should")
        text = f"{expected}; found {error['input']!r:.80}"
    text = text if text.endswith((".", "?")) else text + "."
    return f"`{'.'.join(place)}`: {text}" if place else text


_EXPECTED = {
    "model_type": "it should be a mapping of keys to values",
    "dict_type": "it should be a mapping of keys to values",
    "tuple_type": "it should be a list",
    "too_short": "it should not be empty",
    "string_pattern_mismatch": "it should be `file.py:function`",
}


def _section_at(place: list[str]) -> type[Section] | None:
    match place:
        case []:
            return Config
        case ["features", _]:
            return Feature
        case ["features", _, "from"]:
            return From
        case ["features", _, "take", _]:
            return Take
        case ["split"]:
            return Split
        case ["window"]:
            return Window
        case ["where", _]:
            return Condition
    return None
