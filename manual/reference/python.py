"""The public names of the Python package."""

import textwrap
from collections.abc import Iterator

import griffe

from manual.reference.markdown import fenced, table
from manual.reference.source import docstring, find

_INTRODUCTION = """\
# Python

```py
import arrayfeed

data = arrayfeed.run("config.yaml")  # later: arrayfeed.open("out/grip")
for emg, force in data.batches("train", 64, shuffle=True, x="emg", y="force"):
    ...
```

Only the names on this page are public. Importing `arrayfeed` and opening a dataset load neither
Beam nor TensorFlow. `arrayfeed.keras` and `arrayfeed.torch` hold the classes that saved models
name. The stages of `arrayfeed.beam` are in [their guide](../guides/beam.md#run-the-stages)."""

PUBLIC = (
    "arrayfeed.inspect",
    "arrayfeed.run",
    "arrayfeed.open",
    "arrayfeed.Dataset",
    "arrayfeed.ArrayfeedError",
    "arrayfeed.beam.ReadSamples",
    "arrayfeed.beam.run_stages",
)
_RESULTS = {
    "The result of inspect": "arrayfeed.inspection.result.Inspection",
    "The result of predict": "arrayfeed.job.predict.Prediction",
    "The origin of a sample": "arrayfeed.dataset.format.sources.Origin",
}
"""Classes that are returned, and never imported, by their headings."""
_WIDTH = 80


def blocks() -> Iterator[str]:
    yield _INTRODUCTION
    for title, path in ({path: path for path in PUBLIC} | _RESULTS).items():
        found = find(path)
        yield f"## {title}"
        yield from _class(found) if found.is_class else _function(found, title)


def _class(found: griffe.Object) -> Iterator[str]:
    members = [
        find(member.path) for name, member in found.members.items() if not name.startswith("_")
    ]
    described = [member for member in members if member.docstring]
    yield docstring(found)
    rows = ([f"`{one.name}`", docstring(one)] for one in described if one.is_attribute)
    yield table(["Attribute", "Meaning"], rows)
    for method in filter(lambda member: member.is_function, described):
        yield f"### {method.name}"
        yield from _function(method, f"{found.name}.{method.name}")


def _function(found: griffe.Object, title: str) -> Iterator[str]:
    assert isinstance(found, griffe.Function)
    call = f"{title}({', '.join(_parameters(found))})"
    yield fenced("py", textwrap.fill(call.replace("'", '"'), _WIDTH, subsequent_indent="    "))
    for section in griffe.Docstring(docstring(found)).parse("google", warnings=False):
        if isinstance(section, griffe.DocstringSectionParameters):
            rows = ([_quoted(one.name), one.description] for one in section.value)
            yield table(["Argument", "Meaning"], rows)
        else:
            yield section.value


def _parameters(function: griffe.Function) -> Iterator[str]:
    """Without their types, whose names are internal."""
    needs_star = True
    for parameter in function.parameters:
        if parameter.kind is griffe.ParameterKind.var_positional:
            needs_star = False
            yield f"*{parameter.name}"
        elif parameter.name != "self":
            if needs_star and parameter.kind is griffe.ParameterKind.keyword_only:
                needs_star = False
                yield "*"
            yield parameter.name + (f"={parameter.default}" if parameter.default else "")


def _quoted(names: str) -> str:
    return ", ".join(f"`{name}`" for name in names.split(", "))
