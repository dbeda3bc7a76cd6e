"""What `Dataset` does with its fitted steps besides running them: guards, models and classes."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np

from arrayfeed.dataset.read.contents import Contents
from arrayfeed.dataset.read.selection import choose
from arrayfeed.dataset.read.weights import training_counts
from arrayfeed.errors import UsageError
from arrayfeed.schema import Values
from arrayfeed_transforms.apply.arguments import a_sample
from arrayfeed_transforms.apply.embedded import Bundle
from arrayfeed_transforms.apply.rounding import check_precision
from arrayfeed_transforms.arrays.libraries import library
from arrayfeed_transforms.recipe import Link, StepId
from arrayfeed_transforms.steps.base import Constants
from arrayfeed_transforms.steps.labels import Argmax, Threshold, Vocabulary


def check_tensors(contents: Contents, batches: Any, *, are_raw: bool) -> None:
    """PyTorch and JAX round to float32 unasked, so a signal may be gone before the steps see it."""
    given = batches.items() if isinstance(batches, Mapping) else ()
    tensors = {name: value for name, value in given if library(a_sample(value)) in ("torch", "jax")}
    too_fine = _too_fine(contents, tensors.keys() & contents.manifest.raw.keys())
    raw = contents.manifest.raw if are_raw else {}
    check_precision(too_fine, tensors, raw, "Pass it in its raw type.")


def _too_fine(contents: Contents, names: Collection[str], accept: Sequence[str] = ()) -> list[str]:
    if not names or "rounding" in (*accept, *contents.manifest.config.get("accept", ())):
        return []
    return [name for name in names if contents.is_too_fine(name)]


def bundle(contents: Contents, names: Sequence[str], dtype: Any, accept: Sequence[str]) -> str:
    """The contents of a layer or a module for these features, or for all."""
    if not all(isinstance(name, str) for name in names):
        raise UsageError('Give each name as an argument of its own, as in layer("a", "b").')
    precision = str(getattr(dtype, "__name__", dtype)).removeprefix("torch.")
    if precision not in ("float32", "float64"):
        raise UsageError(f'`dtype` must be "float64" or "float32", not {dtype!r}.')
    program = contents.program
    names = names or tuple(program.types)
    too_fine = _too_fine(contents, program.sources(names), accept)
    narrow = precision == "float32"
    return Bundle.of(program, names, too_fine, "float32" if narrow else "float64").model_dump_json()


def classes(contents: Contents, name: str) -> list[Any]:
    """The step that makes the ids knows the labels, and the arithmetic before it is undone."""
    program = contents.program
    feature = program.outputs[choose("classes", [name], program.outputs)[0]].feature
    links = program.recipe.chain(feature) if feature else []
    chain = [link for link in links if link.step.units != "same"]
    makers = [link for link in chain if link.step.units == "none"]
    vocabularies = [link for link in makers if isinstance(link.step, Vocabulary)]
    if not makers:
        labels, earlier = np.arange(max(training_counts(contents.statistics, name)) + 1), chain
    else:
        maker = vocabularies[-1] if vocabularies else makers[0]
        labels, earlier = _labels(maker, program.constants), chain[: chain.index(maker)]
        if any(link not in makers for link in chain[len(earlier) :]):
            raise UsageError(f"Feature {name!r} computes with its ids, so they name no classes.")
        if maker is not makers[0] or isinstance(maker.step, Threshold | Argmax):
            earlier = []  # Its labels are no values of the input.
    if earlier:
        labels = contents.inverse.undo(earlier, labels.astype(float))
        if "float" not in earlier[0].given.dtype:
            labels = np.rint(labels).astype(np.int64)
    return list(labels.tolist())


def _labels(maker: Link, constants: Mapping[StepId, Constants]) -> Values:
    match maker.step:
        case Vocabulary():
            return np.asarray(constants[maker.id]["values"])
        case Threshold():
            return np.array([False, True])
        case Argmax():
            return np.arange(maker.given.shape[-1] or 0)
    return np.arange(constants[maker.id]["size"])
