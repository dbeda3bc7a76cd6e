"""What is known before TensorFlow is imported."""

import pickle
import subprocess
import sys

import jsonschema
import pytest
from pydantic import ValidationError

from arrayfeed.errors import UsageError
from arrayfeed.schema import FeatureType
from arrayfeed_transforms import FeatureRecipe, Recipe, UserFunction
from tests.transforms.fitting import STEPS

GIVEN = {"mean": [1, 2, 3], "std": 0.5, "per": {"axis": -1}}
VALID = [
    *("log", "log1p", "signed_log1p", "standardize", "minmax", "vocabulary", "one_hot", "argmax"),
    *({"complex": "power"}, {"scale": 2}, {"divide": 0.5}, {"offset": 0}, {"clip": {"min": 0}}),
    *({"log": {"base": 2, "floor": 1e-9}}, {"db": {"factor": 20}}, {"standardize": None}),
    *({"standardize": {"per": {"axis": 0}}}, {"minmax": {"per": "global", "like": "x"}}),
    *({"fill_missing": 0}, {"fill_missing": "mean"}, {"pad_or_crop": [3, None]}, {"one_hot": 4}),
    *("robust_scale", {"minmax": {"within": "sample", "per": {"axis": 0}}}),
    *({"standardize": {"mean": 1, "std": 2}}, {"standardize": GIVEN}),
    *({"vocabulary": ["a", "1"]}, {"vocabulary": [2, 0.5, 2**63]}, {"vocabulary": [True, False]}),
]
INVALID = [
    ("standardise", "Did you mean 'standardize'"),
    ({"standardize": {"mean": 0, "std": 0}}, "`std` of `standardize` cannot take 0"),
    ({"standardize": GIVEN | {"std": [1, 0, 1]}}, "greater than 0"),
    ("db", "`factor` of `db` is required"),
    ({"db": 20}, "named options"),
    ({"db": {"factr": 20}}, "Did you mean 'factor'"),
    ("scale", "needs a value"),
    ({"scale": "2"}, "cannot take '2'"),
    ({"scale": True}, "cannot take True"),
    ({"divide": 0}, "must not be 0"),
    ({"clip": {}}, "`min`, `max` or both"),
    ({"log": {"floor": 0}}, "greater than 0"),
    ({"log": {"base": 1}}, "must not be 1"),
    ({"log1p": 3}, "takes no options"),
    ({"complex": "abs"}, "real_imag"),
    ({"minmax": {"per": 1}}, "{axis: N}"),
    ({"one_hot": 0}, "greater than or equal to 1"),
    ({"pad_or_crop": [-1]}, "cannot take -1"),
    ({"scale": 2, "offset": 1}, "a list item of its own"),
]


def feature(steps=(), dtype="float32", shape=(4, 3), stored=None):
    return FeatureRecipe(FeatureType(dtype, shape), STEPS.validate_python(steps), stored)


def test_steps_survive_json_and_pickle():
    steps = STEPS.validate_python(VALID)
    assert STEPS.validate_json(STEPS.dump_json(steps)) == steps
    assert pickle.loads(pickle.dumps(steps)) == steps
    jsonschema.validate(VALID, STEPS.json_schema())
    jsonschema.validate(STEPS.dump_python(steps, mode="json"), STEPS.json_schema())


@pytest.mark.parametrize(("step", "message"), INVALID, ids=str)
def test_parser_and_schema_refuse_a_bad_step(step, message):
    with pytest.raises(ValidationError) as caught:
        STEPS.validate_python([step])
    assert message in caught.value.errors()[0]["msg"]
    assert not jsonschema.Draft202012Validator(STEPS.json_schema()).is_valid([step])


LIKE_Y = {"standardize": {"like": "y"}}


@pytest.mark.parametrize(
    ("x", "message"),
    [
        (feature(["standardize"], "complex64"), "step 1: `standardize` needs real numbers"),
        (feature([{"complex": "power"}]), "needs complex numbers"),
        (feature(["log"], "string"), "gets text"),
        (feature([{"minmax": {"per": "element"}}], shape=(None, 3)), "pad_or_crop"),
        (feature([{"minmax": {"per": {"axis": 0}}}], shape=(None, 3)), "shape varies"),
        (feature([{"minmax": {"per": {"axis": 2}}}]), r"axis: 2.*\[4, 3\]"),
        (feature([{"minmax": {"per": "sample"}}], shape=()), "every value 0"),
        (feature([{"minmax": {"per": {"axis": 0}, "within": "sample"}}], shape=(4,)), "value 0"),
        (feature([{"standardize": GIVEN}], shape=(3, 4)), "3 numbers in `mean`.*along axis -1"),
        (feature([{"robust_scale": {"per": "element"}}], shape=(200, 200)), "limit is 16,384"),
        (feature([{"minmax": {"per": "element"}}], shape=(4096, 4096)), "limit is 1,048,576"),
        (feature(["minmax"], shape=(0, 3)), "samples are empty"),
        (feature([{"pad_or_crop": [3]}]), "has 1 axes"),
        (feature([{"pad_or_crop": [10**6, 10**6]}]), "1 GiB"),
        (feature(["argmax"], shape=()), "last axis"),
        (feature(["argmax"], shape=(3, None)), "last axis"),
        (feature([{"vocabulary": [1]}], "string"), "in quotes"),
        (feature([{"vocabulary": [256]}], "uint8"), "lists 256"),
        (feature([{"vocabulary": [1, 1 + 1e-9]}]), "same float32"),
        (feature([{"standardize": {"like": "yy"}}]), "Did you mean 'y'"),
        (feature([{"minmax": {"like": "y"}}]), "no `minmax` steps"),
        (feature([{"standardize": {"like": "x"}}]), "its own constants"),
        (feature([LIKE_Y], shape=(4, 2)), r"\[2\], but those of 'y' have the shape \[3\]"),
        (feature([{"standardize": {"like": "y", "per": "global"}}]), "another `per`"),
        (feature(["log"], stored="float64"), "at most float32"),
        (feature(dtype="complex64", stored="float32"), "imaginary"),
        (feature(dtype="string", stored="int64"), "vocabulary"),
    ],
)
def test_check_refuses_what_cannot_work(x, message):
    y = feature([{"standardize": {"per": {"axis": -1}}}])
    with pytest.raises(UsageError, match=f"Feature 'x'.*{message}"):
        Recipe({"x": x, "y": y}).check()


def test_fitting_reads_only_what_it_needs():
    features = {
        "plain": feature(stored="float16"),
        "fixed": feature(["log", {"minmax": {"per": "sample"}}]),
        "listed": feature([{"vocabulary": [1, 2]}, "one_hot"]),
        "borrower": feature([LIKE_Y]),
    }
    assert not Recipe({"plain": features["plain"]}).has_graph
    assert not Recipe({name: features[name] for name in ("fixed", "listed")}).is_fitted
    features |= {"y": feature(["standardize"]), "ids": feature(["one_hot"])}
    assert Recipe(features).fit_features == ("y", "ids")
    features["chained"] = feature([{"minmax": {"like": "fixed"}}, "standardize"])
    assert Recipe(features).fit_features == ("fixed", "y", "ids", "chained")


@pytest.mark.parametrize(
    ("source", "message"), [("def fn(:", "not valid Python"), ("def other(): ...", "defines other")]
)
def test_check_reads_the_function_without_running_it(source, message):
    with pytest.raises(UsageError, match=message):
        Recipe({"x": feature()}, UserFunction(source, "mine.py", "fn")).check()


def test_checks_and_casts_import_nothing_heavy():
    program = """
import sys
from arrayfeed.schema import FeatureType
from arrayfeed_transforms import FeatureRecipe, Recipe
from arrayfeed_transforms.steps.registry import parse_step
steps = tuple(map(parse_step, [{"vocabulary": [1, 2]}, "one_hot", "standardize"]))
Recipe({"x": FeatureRecipe(FeatureType("int64", ()), steps)}).check()
assert "numpy" not in sys.modules
import numpy as np
from arrayfeed_transforms.apply import Graph
from arrayfeed_transforms.apply.finite import check_finite
graph = Graph.for_writing(Recipe({"x": FeatureRecipe(FeatureType("int64", ()), (), "uint8")}), None)
raw = {"x": np.arange(3)}
check_finite(graph, raw, graph.apply(raw))
assert graph.transform(raw)["x"].dtype == np.uint8 and not graph.warnings and not graph.fitted
assert not {"tensorflow", "apache_beam"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", program], check=True)
