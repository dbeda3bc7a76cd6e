"""Steps as a config writes them: `name`, `name: value` or `name: {options}`."""

import difflib
from collections.abc import Iterable
from typing import Annotated, Any, TypeAlias

from pydantic import GetCoreSchemaHandler, GetJsonSchemaHandler, ValidationError
from pydantic_core import CoreSchema, ErrorDetails, core_schema

from arrayfeed_transforms.steps import STEPS
from arrayfeed_transforms.steps.base import Step

_BY_NAME = {kind.name: kind for kind in STEPS}


def parse_step(written: Any) -> Step:
    """Raises ValueError, which pydantic reports with the place in the config."""
    if isinstance(written, Step):
        return written
    if isinstance(written, str):
        written = {written: None}
    if not isinstance(written, dict) or len(written) != 1:
        raise ValueError(
            f"a step is written `name`, `name: value` or `name: {{options}}`, not {written!r:.80}. "
            "Give each step a list item of its own, and indent its options below its name"
        )
    ((name, value),) = written.items()
    if name not in _BY_NAME:
        hint = suggest(name, _BY_NAME, "steps", likeness=0.76)  # `diff` is no misspelt `ifft`.
        raise ValueError(
            f"there is no step {name!r}. {hint} For other arithmetic, write a `preprocessing_fn`."
        )
    kind = _BY_NAME[name]
    try:
        return kind.model_validate(_options(kind, value))
    except ValidationError as error:
        problems = sorted(error.errors(), key=_least_helpful)
        raise ValueError(_explain(kind, problems[0])) from None


def _least_helpful(problem: ErrorDetails) -> tuple[bool, bool]:
    """An unknown option comes first. Of the forms that an option may take, the one that it has."""
    return problem["type"] != "extra_forbidden", problem["type"].endswith("_type")


def dump_step(step: Step) -> Any:
    options = step.model_dump(mode="json", exclude_defaults=True)
    if not options:
        return step.name
    is_short = step.shorthand and list(options) == [step.shorthand]
    return {step.name: options[str(step.shorthand)] if is_short else options}


def suggest(word: object, known: Iterable[str], plural: str, likeness: float = 0.6) -> str:
    names = list(known)
    close = difflib.get_close_matches(str(word).lower(), names, n=1, cutoff=likeness)
    return f"Did you mean {close[0]!r}?" if close else f"The {plural} are {', '.join(names)}."


def _has_named_form(kind: type[Step]) -> bool:
    return bool(kind.model_fields.keys() - {kind.shorthand})


def _options(kind: type[Step], value: Any) -> Any:
    if value is None:
        return {}
    if kind.shorthand and not (_has_named_form(kind) and isinstance(value, dict)):
        return {kind.shorthand: value}
    if not kind.model_fields:
        raise ValueError(f"`{kind.name}` takes no options, but got {value!r:.80}")
    if not isinstance(value, dict):
        raise ValueError(f"`{kind.name}` takes named options, not {value!r:.80}. {_examples(kind)}")
    return value


def _explain(kind: type[Step], problem: ErrorDetails) -> str:
    option = problem["loc"][0] if problem["loc"] and problem["loc"][0] != kind.shorthand else None
    if problem["type"] == "extra_forbidden":
        hint = suggest(option, kind.model_fields, "options")
        return f"`{kind.name}` has no option {option!r}. {hint}"
    subject = f"`{option}` of `{kind.name}`" if option else f"`{kind.name}`"
    if problem["type"] == "missing":
        said = "is required" if option else "needs a value"
    elif problem["type"] == "value_error":
        said = problem["msg"].removeprefix("Value error, ")
    else:
        said = (
            f"cannot take {problem['input']!r:.80}: {problem['msg'][0].lower()}{problem['msg'][1:]}"
        )
    return f"{subject} {said}. {_examples(kind)}"


def _examples(kind: type[Step]) -> str:
    return f"Example: {', or '.join(kind.examples)}"


def _json_schemas(kind: type[Step]) -> Iterable[dict[str, Any]]:
    """The ways to write one step."""
    options = kind.model_json_schema()
    notes = {"title": kind.name, "description": options.pop("description")}
    value = options["properties"][kind.shorthand] if kind.shorthand else options
    if kind.shorthand and _has_named_form(kind):
        value = {"anyOf": [value, options]}
    try:
        kind()
    except ValidationError:
        value = value if kind.shorthand else {**value, "minProperties": 1}
    else:
        yield {"const": kind.name, **notes}
        value = {"anyOf": [value, {"type": "null"}]} if kind.model_fields else {"type": "null"}
    yield {
        "type": "object",
        "properties": {kind.name: value},
        "required": [kind.name],
        "additionalProperties": False,
        **notes,
    }


class _AsWritten:
    def __get_pydantic_core_schema__(self, source: Any, _: GetCoreSchemaHandler) -> CoreSchema:
        return core_schema.no_info_plain_validator_function(
            parse_step, serialization=core_schema.plain_serializer_function_ser_schema(dump_step)
        )

    def __get_pydantic_json_schema__(self, schema: Any, _: GetJsonSchemaHandler) -> dict[str, Any]:
        return {"anyOf": [form for kind in STEPS for form in _json_schemas(kind)]}


StepSpec: TypeAlias = Annotated[Step, _AsWritten()]
"""The type of a pydantic field that holds one step."""
