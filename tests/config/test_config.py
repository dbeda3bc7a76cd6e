import json

import jsonschema
import pytest
from ruamel.yaml import YAML

from arrayfeed import ArrayfeedError
from arrayfeed.config.load import load_config
from arrayfeed.config.model import Config
from tests.support import ROOT

CLEAN = """\
input: data/*.npy
output: out
features:
  no:
    sample_axis: none
    steps:
      - log: {floor: 1e-6}
"""
BASE = {"input": "in", "output": "out", "features": {"x": {}, "y": {}}}
HALVES = {"train": 0.5, "test": 0.5}
OVERLAP = {"size": 4, "stride": 2}


@pytest.fixture
def load(tmp_path):
    def read(content):
        path = tmp_path / "config.yaml"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return load_config(path)

    return read


def test_paths_start_at_the_configs_folder_and_values_keep_their_meaning(load, tmp_path):
    config = load(CLEAN).resolved()
    assert (config["input"], config["output"]) == ([f"{tmp_path}/data/*.npy"], f"{tmp_path}/out")
    assert config["features"]["no"]["steps"][0]["log"]["floor"] == 1e-6


@pytest.mark.parametrize(
    "saved",
    [
        CLEAN.encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "  \n\n"),
        CLEAN.replace("none", "None"),
        "---\n" + CLEAN.rstrip(),
    ],
)
def test_a_config_reads_the_same_however_it_was_saved(load, saved):
    assert load(saved) == load(CLEAN)


def test_names_that_look_like_numbers_or_dates_keep_their_spelling(load):
    config = load(CLEAN + "split: {group_by: file, groups: {test: [007, 2024-01-31, 2024_01, 8]}}")
    assert config.split.groups["test"] == ("007", "2024-01-31", "2024_01", 8)


def test_the_home_folder_is_expanded(monkeypatch, tmp_path):
    monkeypatch.setenv("HOME", str(tmp_path))
    assert load_config({**BASE, "input": "~/a b"}).input == (f"{tmp_path}/a b",)


BOMB = "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n}, ' * 9}]\n" for n in range(20))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (CLEAN + "output: other\n", "line 8: duplicate key 'output', first given on line 2"),
        (CLEAN.replace("  no:", "\tno:"), "Use spaces, not tabs"),
        (CLEAN.replace("data/*.npy", "*.npy"), "Put quotes"),
        (CLEAN.replace("out\n", "\u201cout\u201d\n"), "curly quotes"),
        (bytes(range(256)), "is not text"),
        ("features: {x: {path: c{:}.f}}", "Put quotes around a path"),
        (CLEAN.replace("none", ""), "`none`, found nothing"),
        ("features: {x: {shape: (4, 1)}}", r"lists in \[ \]"),
        ("", "is empty"),
        ("- a", "must be a mapping"),
        (BOMB, "expands to over"),
        ("a: &a [*a]", "refers to itself"),
        ("[" * 5000, "nested more than"),
        ("#" * 2**21, "a config's limit"),
    ],
    ids=lambda value: str(value)[-20:],
)
def test_a_bad_file_gets_its_cause(load, content, message):
    with pytest.raises(ArrayfeedError, match=message):
        load(content)


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"split": HALVES}, "go under `fractions`"),
        ({"features": ["x"]}, "{path: X, sample_axis: 0}"),
        ({"featurs": {}}, "unknown key `featurs`. Did you mean `features`"),
        ({"features": {"x": {"sample_axes": 0}}}, "Did you mean `sample_axis`"),
        ({"features": {"x": {"from": {"nam": "a"}}}}, "Did you mean `name`"),
        ({"features": {"x": {"sample_axis": True}}}, "an axis number, a list of them or `none`"),
        ({"features": {"x": {"steps": ["standardise"]}}}, "standardize"),
        ({"features": {"x": {"take": {"axis": 0, "index": "1..3"}}}}, "a slice like"),
        ({"features": {"x": {"dtype": "double"}}}, "'double' is not one of"),
        ({"features": {"_index": {}}}, "cannot name a feature"),
        ({"features": {"x": {"from": "folder"}}}, "at least one must read an array"),
        ({"features": {"x": {}, "y": {"from": "folder", "path": "y"}}}, "takes no `path`"),
        ({"features": {"x": {"path": "x_{split}"}}}, "needs `split: {method: given"),
        ({"where": {"z": {"min": 0}}}, "'z', which is not a feature"),
        ({"where": {"x": {"min": 2, "max": 1}}}, "is above `max`"),
        ({"split": {"fractions": {"train": 80, "test": 20}}}, "sum to 100"),
        ({"split": {"fractions": {"train": 1, "test": 0}}}, "greater than 0"),
        ({"split": {"fractions": {"a/b": 1}}}, "cannot name a split"),
        ({"split": {"groups": {"test": ["a"]}}}, "needs `group_by`"),
        ({"split": {"names": ["train", "test"]}}, "would hold the same samples"),
        ({"split": {"fractions": HALVES, "carve": {"from": "train", "v": 0.1}}}, "given split"),
        ({"split": {"fractions": HALVES, "method": "stable", "stratify_by": "y"}}, "class shares"),
        ({"sample_axis": [0, 0]}, "names an axis twice"),
        ({"features": {"x": {"path": []}}}, "expected an array's name"),
        ({"features": {"x": {}, "y": {"each": "window"}}}, "there is no `window`"),
        ({"features": {"x": {"each": "recording"}}}, "at least one must read an array"),
        ({"window": {"size": [3, 3], "stride": [1]}}, "`stride` has 1 numbers, and `size` has 2"),
        ({"window": {"size": [3, 0]}}, "greater than 0"),
        ({"window": {"size": 2.5}}, "expected a whole number"),
        ({"window": {"size": 3, "offset": -1}}, "needs `at`"),
        ({"window": {"size": 3, "at": {"path": "onsets"}}}, "would shift every window"),
        ({"window": {"size": 3, "stride": 1, "at": {"path": "t", "base": 0}}}, "no `stride`"),
        ({"split": {"fractions": HALVES, "within": "file", "method": "exact"}}, "no other"),
        ({"split": {"until": {"train": 9, "test": 5}}}, "must rise"),
        ({"split": {"until": {"train": "end", "test": 5}}}, "`end` comes last"),
        ({"split": {"until": {"train": 9, "test": "2020-01-01"}}}, "only places or only dates"),
        ({"split": {"until": {"train": 9}, "fractions": HALVES}}, "no `fractions`"),
        ({"split": {"fractions": HALVES, "context": 2}}, "needs `until` or `method: ordered`"),
        ({"split": {"until": {"train": 9}, "context": 2}}, "there is no `window`"),
        ({"recordings": {"end": "e"}}, "Did you mean `ends`"),
        ({"split": {"fractions": HALVES, "counts": {"train": 3}}}, "goes with no `fractions`"),
        ({"split": {"fractions": HALVES, "stratify_by": ["y", "z"]}}, "'z', which is not"),
        ({"reader": "prep.read"}, "`file.py:function`"),
        ({"split": {"fractions": HALVES, "method": "exact"}, "window": OVERLAP}, "would leak"),
        ({"split": {"fractions": HALVES, "method": "stable"}, "window": OVERLAP}, "would leak"),
        ({"split": {"fractions": HALVES, "group_by": "y"}, "window": OVERLAP}, "would leak"),
    ],
)
def test_a_bad_setting_gets_its_cause(keys, message):
    with pytest.raises(ArrayfeedError, match=message) as caught:
        load_config({**BASE, **keys})
    assert caught.value.exit_status == 2


def test_input_moves_features_that_each_have_their_own(tmp_path):
    features = {"x": {"input": "/old/x/*.npy"}, "y": {"input": "/old/y.npy"}}
    config = load_config({**BASE, "features": features}, inputs=["/new"])
    assert (config.inputs_of("x"), config.inputs_of("y")) == (("/new/x/*.npy",), ("/new/y.npy",))


def test_the_published_schema_is_current():
    published = json.loads((ROOT / "configs/schema.json").read_text())
    assert published == Config.model_json_schema(), "arrayfeed schema > configs/schema.json"


@pytest.mark.parametrize("path", sorted((ROOT / "configs").glob("*.yaml")), ids=lambda p: p.stem)
def test_the_schema_and_the_loader_agree(path):
    fields, schema = YAML(typ="safe").load(path), Config.model_json_schema()
    jsonschema.validate(fields, schema)
    assert load_config(load_config(path).resolved()) == load_config(path)
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate({**fields, "sede": 1}, schema)


def test_new_data_is_never_paired_with_old_files_by_accident():
    own = {"images": {"input": "x.npy"}, "labels": {"input": "y.npy"}}
    with pytest.raises(ArrayfeedError, match="No feature uses the array 'image'"):
        load_config({**BASE, "features": own}, arrays=["image", "labels"])
    with pytest.raises(ArrayfeedError, match="old ones of feature 'labels'"):
        load_config({**BASE, "features": {**own, "images": {}}}, inputs=["new.npy"])
