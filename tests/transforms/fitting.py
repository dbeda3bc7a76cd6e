"""Fits a recipe on arrays in memory, with the real Beam stage."""

import pickle
from dataclasses import dataclass

import apache_beam as beam
import numpy as np
from apache_beam.options.pipeline_options import PipelineOptions
from apache_beam.runners.portability.fn_api_runner import FnApiRunner
from pydantic import TypeAdapter

from arrayfeed.schema import FeatureType
from arrayfeed_transforms import FeatureRecipe, Recipe, StepSpec, UserFunction
from arrayfeed_transforms.apply import Graph
from arrayfeed_transforms.apply.embedded import Bundle
from arrayfeed_transforms.apply.rounding import is_too_fine
from arrayfeed_transforms.fit.analyze import FitGraph

STEPS = TypeAdapter(tuple[StepSpec, ...])


def type_of(samples):
    """A list holds samples that vary along every axis where they differ."""
    if not isinstance(samples, list):
        return FeatureType(FeatureType.of(samples).dtype, samples.shape[1:])
    lengths = zip(*(sample.shape for sample in samples), strict=True)
    shape = tuple(axis[0] if len(set(axis)) == 1 else None for axis in lengths)
    return FeatureType(FeatureType.of(samples[0]).dtype, shape)


def make_recipe(data, steps, dtypes=None, source=None):
    features = {
        name: FeatureRecipe(
            type_of(samples), STEPS.validate_python(steps.get(name, [])), (dtypes or {}).get(name)
        )
        for name, samples in data.items()
    }
    recipe = Recipe(features, UserFunction(source, "/absent/mine.py", "fn") if source else None)
    recipe.check()
    return recipe


@dataclass(frozen=True)
class ReadSlices:
    """Batch 0 is empty. Each read leaves a line in the log."""

    path: str
    rows: int

    def __call__(self, number):
        with open(f"{self.path}.log", "a") as log:
            print(number, file=log)
        with open(self.path, "rb") as file:
            data = pickle.load(file)
        part = slice((number - 1) * self.rows, number * self.rows) if number else slice(0)
        return {name: samples[part] for name, samples in data.items()}


def run_fit(folder, recipe, data, rows=7, workers=2):
    folder.mkdir(parents=True, exist_ok=True)
    path = folder / "train.pickle"
    path.write_bytes(pickle.dumps({name: data[name] for name in recipe.fit_features}))
    count = len(next(iter(data.values())))
    numbers = range(-(-count // rows) + 1) if recipe.fit_features else []
    options = PipelineOptions([], direct_num_workers=workers)
    with beam.Pipeline(FnApiRunner(), options) as pipeline:
        stage = FitGraph(recipe, ReadSlices(str(path), rows), str(folder / "temp"), str(folder))
        _ = pipeline | beam.Create(numbers) | stage


def fit(folder, data, steps, dtypes=None, source=None, **options):
    recipe = make_recipe(data, steps, dtypes, source)
    run_fit(folder, recipe, data, **options)
    return Graph.for_writing(recipe, str(folder) if recipe.has_graph else None)


def layer_of(graph, *names, inverse=False, accept=()):
    from arrayfeed.keras import InverseLayer, TransformLayer

    too_fine = [name for name in graph.raw if not accept and is_too_fine(graph, name, {})]
    contents = Bundle.of(graph, names, too_fine, "float64").model_dump_json()
    return (InverseLayer if inverse else TransformLayer)(contents)


def assert_same(actual, expected):
    """Bit for bit, for stacked or listed samples."""
    assert isinstance(actual, list) == isinstance(expected, list)
    pairs = zip(actual, expected, strict=True) if isinstance(actual, list) else [(actual, expected)]
    for ours, theirs in pairs:
        np.testing.assert_array_equal(ours, theirs, strict=True)
