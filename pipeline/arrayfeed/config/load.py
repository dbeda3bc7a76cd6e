"""From a path or a dict to a validated Config whose locations are absolute."""

import difflib
import os
from collections.abc import Collection, Mapping, Sequence
from typing import Any

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from arrayfeed.config.base import Section, listed, plain
from arrayfeed.config.feature import Feature, From, Indices, Take
from arrayfeed.config.locations import LOCATION_KEYS, absolute, shared_folder
from arrayfeed.config.model import Condition, Config
from arrayfeed.config.recordings import Boundaries
from arrayfeed.config.split import Split
from arrayfeed.config.window import Events, Window
from arrayfeed.errors import UsageError

ConfigSource = str | os.PathLike[str] | Mapping[str, Any]


def load_config(
    source: ConfigSource,
    *,
    inputs: Sequence[str] = (),
    output: str | os.PathLike[str] | None = None,
    arrays: Collection[str] = (),
    accept: Sequence[str] = (),
) -> Config:
    """Validate `source`. `inputs` and `output` replace its own, and start at the current folder.

    `arrays` has the keys of arrays in memory, which stand in for its `input`. `accept` adds to
    its own.
    """
    if isinstance(source, Mapping):
        fields, name, folder = plain(source), "The config", os.getcwd()
    elif isinstance(source, str | os.PathLike):
        from arrayfeed.config.yaml_file import read_yaml  # A dict is spared the parser's import.

        name = os.path.expanduser(source)
        fields, folder = read_yaml(name), os.path.dirname(os.path.abspath(name))
    else:
        raise UsageError(f"A config is a path or a dict, not {type(source).__name__}.")
    if not isinstance(fields, Mapping):
        raise UsageError(f"{name} must be a mapping with `input`, `output` and `features`.")
    overrides: dict[str, Any] = {"output": output} if output else {}
    if output and isinstance(output, str | os.PathLike):
        overrides["output"] = absolute(os.fspath(output))
    if inputs or arrays:
        overrides["input"] = [absolute(pattern) for pattern in inputs] or None
    if accept:
        overrides["accept"] = [*listed(fields.get("accept", ())), *listed(accept)]
    try:
        config = _anchor(Config.model_validate({**fields, **overrides}), folder)
    except ValidationError as error:
        raise UsageError(_message(name, error.errors())) from None
    if arrays:
        config = _in_memory(config, arrays)
    read = {key: feature for key, feature in config.features.items() if not feature.from_}
    paired = [key for key, feature in read.items() if feature.input]
    if "input" in overrides and len(paired) == len(read):
        return _moved(config, name)
    if inputs and paired:
        raise UsageError(
            f"--input would pair new files with the old ones of feature "
            f"{paired[0]!r}, which has an `input` of its own. Change both in "
            "the config, or give every feature its own."
        )
    return config


def _in_memory(config: Config, keys: Collection[str]) -> Config:
    """A feature without a `path` goes by its name, and an array wins over a feature's own files."""
    if config.reader:
        raise UsageError("`reader` reads files, so it does not go with arrays=. Drop one of them.")
    features = dict(config.features)
    for name, feature in features.items():
        if not feature.from_ and all(key in keys for key in feature.paths or [name]):
            features[name] = feature.model_copy(
                update={"path": feature.path or name, "input": None}
            )
    on_disk = [name for name, feature in features.items() if feature.input and not feature.from_]
    unused = set(keys) - {p for f in features.values() for p in f.paths} - {*config.cutting_paths}
    if on_disk and (unused := unused - {*(config.same or ())}):
        raise UsageError(
            f"No feature uses the array {min(map(str, unused))!r}, while feature {on_disk[0]!r} "
            "would still be read from its own files. Give the array that name, or leave it out."
        )
    return config.model_copy(update={"features": features})


def _moved(config: Config, name: str) -> Config:
    """Where every feature has its own files, a new `input` is the folder that holds them all."""
    old = shared_folder([pattern for f in config.features.values() for pattern in f.input or ()])
    if not config.input or len(config.input) > 1:
        raise UsageError(
            f"{name} gives every feature an `input` of its own. Give arrays= under the features' "
            f"names, or --input as the one folder that stands for {old}."
        )
    new = config.input[0]
    features = {
        key: f.model_copy(update={"input": f.input and tuple(new + p[len(old) :] for p in f.input)})
        for key, f in config.features.items()
    }
    return config.model_copy(update={"features": features, "input": None})


def _anchor(config: Config, folder: str) -> Config:
    def anchored(section: Any, *keys: str, **updates: Any) -> Any:
        for key in keys:
            if isinstance(value := getattr(section, key), tuple):
                updates[key] = tuple(absolute(item, folder) for item in value)
            elif isinstance(value, str):
                updates[key] = absolute(value, folder)
        return section.model_copy(update=updates)

    features = {
        name: anchored(f, "input", from_=anchored(f.from_, "table") if f.table else f.from_)
        for name, f in config.features.items()
    }
    result: Config = anchored(config, *LOCATION_KEYS, features=features)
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
        if place[-1].endswith(")"):
            advice = "YAML writes lists in [ ], not ( )."
        elif section is Split and isinstance(error["input"], float):
            advice = "The shares go under `fractions`: {fractions: {train: 0.8, test: 0.2}}."
        return f"unknown key `{'.'.join(place)}`. {advice}"
    if error["type"] == "missing":
        return f"`{'.'.join(place)}` is missing."
    if error["type"] == "value_error":
        text = error["msg"].removeprefix("Value error, ")
    else:
        expected = _EXPECTED.get(error["type"]) or error["msg"].replace("Input should", "it should")
        if place[:1] == ["features"] and len(place) < 3:
            expected += ", as in `features: {x: {path: X, sample_axis: 0}}`"
        text = f"{expected}; found {error['input']!r:.80}"
    text = text if text.endswith((".", "?")) else text + "."
    return f"`{'.'.join(place)}`: {text}" if place else text


_EXPECTED = {
    "model_type": "it should be a mapping of keys to values",
    "dict_type": "it should be a mapping of keys to values",
    "tuple_type": "it should be a list",
    "too_short": "it should not be empty",
}


def _section_at(place: list[str]) -> type[Section] | None:
    match place:
        case []:
            return Config
        case ["features", _]:
            return Feature
        case ["features", _, "from"]:
            return From
        case ["features", _, "indices"]:
            return Indices
        case ["features", _, "take", _]:
            return Take
        case ["split"]:
            return Split
        case ["recordings"]:
            return Boundaries
        case ["window"]:
            return Window
        case ["window", "at"]:
            return Events
        case ["where", _]:
            return Condition
    return None
