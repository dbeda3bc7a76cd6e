"""Every key of a config."""

from collections.abc import Iterator
from typing import Any, get_args

from arrayfeed.config.base import Section
from arrayfeed.config.model import Config
from manual.reference.markdown import field_row, table
from manual.reference.source import about

_INTRODUCTION = """\
# Config

```yaml
input: recordings/*.npz
output: out/recordings
features:
  signal: {path: signal, sample_axis: 0, steps: [standardize]}
split:
  fractions: {train: 0.8, test: 0.2}
```

A config is a YAML file or a Python dict. [Features and labels](../guides/features.md) shows how to
write one, and the [recipes](../recipes/README.md) are whole examples. A *place* is one index along
a sample axis, such as a time step. A key that is a link leads to its own keys or to its guide."""

_GUIDES = {
    "input": "../guides/features.md#choose-the-files",
    "path": "formats.md",
    "decode": "formats.md#packed-and-missing-values",
    "steps": "steps.md",
    "each": "../guides/cutting.md#labels",
    "time": "../guides/cutting.md#time",
    "same": "../guides/checks.md#values-that-must-agree",
    "accept": "../guides/checks.md",
    "on_error": "../guides/features.md#skip-bad-files",
    "store": "../guides/disk-space.md",
    "reader": "../guides/your-code.md#a-reader",
    "preprocessing_fn": "../guides/your-code.md#a-preprocessing_fn",
    "reuse_fit": "../guides/new-files.md#convert-a-held-out-set",
    "work_dir": "../guides/running.md#disk-and-memory",
    "until": "../guides/splits.md#split-at-a-date",
    "folds": "../guides/cross-validation.md",
}


def blocks() -> Iterator[str]:
    yield _INTRODUCTION
    yield from _section("The top level", Config)


def _section(title: str, model: type[Section]) -> Iterator[str]:
    """Its keys, and then the sections within it."""
    inner, rows = {}, []
    for name, field in model.model_fields.items():
        key = field.alias or name
        if section := _section_in(field.annotation):
            inner[key] = section
        rows.append(field_row(model, name, f"#{key}" if section else _GUIDES.get(key, "")))
    yield from (f"## {title}", about(model), table(["Key", "Meaning"], rows))
    for key, section in inner.items():
        yield from _section(key, section)


def _section_in(annotation: Any) -> type[Section] | None:
    if type(annotation) is type(Section) and issubclass(annotation, Section):
        return annotation
    return next(filter(None, map(_section_in, get_args(annotation))), None)
