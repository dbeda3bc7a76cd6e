"""The fitted constants as a dataset's statistics list them, which is all that the steps need."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, TypeAlias, cast

import numpy as np

from arrayfeed.schema import FeatureType, Values
from arrayfeed_transforms.apply.program import Program
from arrayfeed_transforms.layout import Output
from arrayfeed_transforms.recipe import Link, Recipe, StepId, blame, sentence
from arrayfeed_transforms.steps.base import Constants, FittedStep
from arrayfeed_transforms.steps.scaling import Scaler

Report: TypeAlias = dict[str, list[dict[str, Any]]]
"""For each feature that has some, the name, options and constants of its steps that keep any."""

_OPTIONS = {"per", "like"}


def report_of(program: Program) -> Report:
    report: Report = {}
    for link in _keeping(program):
        step = link.step
        entry: dict[str, Any] = {"step": step.name}
        if isinstance(step, Scaler):
            entry |= step.model_dump(include=_OPTIONS, exclude_none=True)
        for key, values in program.constants[link.id].items():
            entry[key] = values.tolist() if values.dtype == object else values
        report.setdefault(link.id[0], []).append(entry)
    return report


def from_report(
    report: Mapping[str, Sequence[Mapping[str, Any]]],
    *,
    recipe: Recipe,
    raw: dict[str, FeatureType],
    types: Mapping[str, FeatureType],
) -> Program:
    """For a dataset without a preprocessing_fn, whose transformed features have these `types`."""
    constants: dict[StepId, Constants] = {}
    for name in raw:
        links = [link for link in recipe.chain(name) if link.keeps_constants]
        for link, entry in zip(links, report.get(name, ()), strict=True):
            keys = entry.keys() - {"step", *_OPTIONS}
            constants[link.id] = {key: _constant(link, key, entry[key]) for key in keys}
    outputs = {
        name: Output(type=replace(kind, dtype=recipe.result(name).dtype), feature=name, port=None)
        for name, kind in types.items()
    }
    dtypes = {name: kind.dtype for name, kind in types.items()}
    return Program(recipe=recipe, constants=constants, raw=raw, outputs=outputs, dtypes=dtypes)


def _constant(link: Link, key: str, value: Any) -> Values:
    """JSON has no types. Labels have that of the step's input, in which floats are float64."""
    is_exact = link.id[1] == 0 or not link.given.dtype.startswith("float")
    return np.array(value, link.given.numpy_dtype if key == "values" and is_exact else None)


def review(program: Program) -> list[str]:
    """Warnings about the steps' options and constants. Raises UsageError if those are unusable."""
    found = [
        sentence(link.id, link.step, remark)
        for name in program.raw
        for link in program.recipe.chain(name)
        for remark in link.step.remarks(link.given)
    ]
    for link in _keeping(program):
        with blame(link.id, link.step):
            remarks = cast(FittedStep, link.step).review(program.constants[link.id])
            found += [sentence(link.id, link.step, remark) for remark in remarks]
    return found


def _keeping(program: Program) -> Iterator[Link]:
    links = (link for name in program.raw for link in program.recipe.chain(name))
    return (link for link in links if link.keeps_constants)
