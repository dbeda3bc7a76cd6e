"""The pieces that the pages share."""

import json
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, Literal, get_args, get_origin

from pydantic import BaseModel
from pydantic.fields import FieldInfo

from manual.reference.source import about


def table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    """Without rows, nothing."""
    lines = [_row(row) for row in rows]
    return "\n".join([_row(header), "|---" * len(header) + "|", *lines]) if lines else ""


def _row(cells: Sequence[str]) -> str:
    return "| " + " | ".join(" ".join(cell.split()) for cell in cells) + " |"


def fenced(language: str, code: str) -> str:
    return f"```{language}\n{code}\n```"


def one_of(words: Sequence[str]) -> str:
    *others, last = words
    return f"{', '.join(others)} or {last}" if others else last


def field_row(model: type[BaseModel], name: str, link: str = "") -> tuple[str, str]:
    """A key as a config writes it, and its meaning, with what its declaration adds to that."""
    field, meaning = model.model_fields[name], about(model, name)
    choices = [f"`{choice}`" for choice in _choices(field.annotation)]
    if not all(choice in meaning for choice in choices):
        meaning += f" It is {one_of(choices)}."
    if "Default:" not in meaning:
        meaning += _default(field)
    key = f"`{field.alias or name}`"
    return f"[{key}]({link})" if link else key, meaning


def _choices(annotation: Any) -> Iterator[str]:
    """The words that it takes, if it takes nothing else."""
    if get_origin(annotation) is Literal:
        yield from map(str, get_args(annotation))
    elif len(forms := [form for form in get_args(annotation) if form is not type(None)]) == 1:
        yield from _choices(forms[0])


def _default(field: FieldInfo) -> str:
    if field.is_required():
        return " Required."
    if not isinstance(field.default, str | int | float):
        return ""
    written = field.default if isinstance(field.default, str) else json.dumps(field.default)
    return f" Default: `{written}`."
