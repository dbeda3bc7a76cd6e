"""A subject that only the files' paths name stays in one split, by default."""

from pathlib import Path

import numpy as np
import pytest

from tests.support import build

SPLIT = {"fractions": {"train": 0.8, "test": 0.2}}
ROWS, WHOLE = {"sample_axis": 0}, {"sample_axis": "none"}
PEOPLE = [f"P{number:02}" for number in range(10)]


def write(folder, rng, people=PEOPLE, trials=range(4)):
    for person in people:
        (folder / "lab" / person).mkdir(parents=True, exist_ok=True)
        for trial in trials:
            name = f"{('sit', 'walk')[trial % 2]}{trial}.npy"
            np.save(folder / "lab" / person / name, rng.normal(size=(20, 3)))


def people_in(data, split):
    files = data.arrays(split, with_origin=True)[:]["_file"]
    return {Path(file).parent.name for file in files}


def assert_apart(data, other="test", sizes=(8, 2)):
    train, held = people_in(data, "train"), people_in(data, other)
    assert ((len(train), len(held)), train & held) == (sizes, set())


@pytest.mark.parametrize(
    "keys",
    [
        {"features": {"x": ROWS}},
        {"features": {"x": WHOLE}},
        {"features": {"x": WHOLE, "subject": {"from": "folder"}}},
        {"features": {"x": ROWS}, "window": {"size": 4, "stride": 2}},
        {"features": {"x": ROWS, "y": {"from": {"name": "^[a-z]+"}}}},
    ],
    ids=["rows", "whole files", "whole files with a subject", "windows", "labelled files"],
)
def test_subjects_stay_apart(tmp_path, rng, keys):
    write(tmp_path, rng)
    data = build(tmp_path, input="lab", split=SPLIT, **keys)
    assert_apart(data)
    assert data.manifest.warnings == ()


def test_they_stay_apart_in_folds_and_through_an_append(tmp_path, rng):
    keys = {"input": "lab", "features": {"x": ROWS}, "split": SPLIT | {"folds": 4}}
    write(tmp_path, rng)
    before = people_in(build(tmp_path, **keys), "test")
    write(tmp_path, rng, trials=[4, 5])
    data = build(tmp_path, options={"append": True}, **keys)
    assert (people_in(data, "test"), data.counts["test"]) == (before, 2 * 6 * 20)
    assert_apart(data)
    for k in range(4):
        assert_apart(data.fold(k), "val", (6, 2))


@pytest.mark.parametrize("label", ["face", "subject"])
def test_subjects_that_are_to_be_recognised_are_all_in_train(tmp_path, rng, label):
    write(tmp_path, rng, trials=range(10))
    steps = ["vocabulary"] if label == "subject" else []
    features = {"x": WHOLE, label: {"from": "folder", "steps": steps}}
    data = build(tmp_path, input="lab", features=features, split=SPLIT)
    assert people_in(data, "train") == set(PEOPLE)


def test_a_table_of_subjects_labels_their_files_and_keeps_them_apart(tmp_path, rng):
    ages = {f"{letter}Z": 20 + n for n, letter in enumerate("ABCDEFGHIJK")}
    rows = "".join(f"{person.lower()},{age}\n" for person, age in ages.items())
    (tmp_path / "people.csv").write_text(f"Participant,Age\n{rows}")
    write(tmp_path, rng, people=list(ages)[:10])
    rule = {"name": "([A-Z]+)/", "key": "Participant", "value": "Age"}
    rule["table"] = tmp_path / "people.csv"
    data = build(tmp_path, input="lab", features={"x": ROWS, "age": {"from": rule}}, split=SPLIT)
    assert people_in(data, "test").isdisjoint(people_in(data, "train"))
    samples = data.arrays(["train", "test"], with_origin=True)[:]
    assert samples["age"].tolist() == [ages[Path(file).parent.name] for file in samples["_file"]]

    write(tmp_path / "later", rng, people=["AZ", "KZ"], trials=[9])
    [batch] = data.read(tmp_path / "later/lab")
    assert batch["age"].tolist() == [20] * 20 + [30] * 20
